"""The benchmark's traffic as a vendor would write it, and as a receiver would hear it."""

import dataclasses

import numpy as np
import pandas as pd

from trackalt_bridge.records import UPDATE, Floats, Updates, track_ids
from trackalt_bridge.units import FOOT_M
from trackalt_bridge.wire.formats import CSV

VENDOR_MAPPING = """[tracks]
time = "Timestamp"
track_id = "TrackNo"
lat_deg = "Latitude"
lon_deg = "Longitude"
alt_m = { column = "Height", unit = "ft" }
v_east_mps = { column = "Vx", unit = "km/h" }
v_north_mps = { column = "Vy", unit = "km/h" }
v_up_mps = { column = "Climb", unit = "ft/min" }
alt_sigma_m = "HeightSigma"
radar_id = "Sensor"
snr_db = "SNR"
plot_alt_m = { column = "PlotHeight", unit = "ft" }
plot_time = { column = "PlotTime", unit = "ms" }
"""


def _vendor_table(updates: Updates) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Type": "TRK",
            "TrackNo": track_ids(updates).astype(str),
            "Timestamp": np.datetime_as_string(np.rint(1000 * updates["time"]).astype("M8[ms]"), timezone="UTC"),
            "Height": (updates["alt_m"] / FOOT_M).round(1),
            "HeightSigma": updates["alt_sigma_m"],
            "Longitude": updates["lon_deg"],
            "Latitude": updates["lat_deg"],
            "Vx": (3.6 * updates["v_east_mps"]).round(1),
            "Vy": (3.6 * updates["v_north_mps"]).round(1),
            "Climb": (60 / FOOT_M * updates["v_up_mps"]).round(),
            "Quality": 7,
            "Sensor": updates["radar_id"].astype(int),
            "SNR": updates["snr_db"],
            "PlotHeight": (updates["plot_alt_m"] / FOOT_M).round(1),
            "PlotTime": np.rint(1000 * updates["plot_time"]).astype(np.int64),
        }
    )


def _vendor_lines(updates: Updates) -> bytes:
    return str(_vendor_table(updates).to_csv(sep=";", header=False, index=False, lineterminator="\r\n")).encode()


_VENDOR_HEADER = ";".join(_vendor_table(np.zeros(1, UPDATE))) + "\r\n"
VENDOR = dataclasses.replace(CSV, encode=_vendor_lines, reset=_VENDOR_HEADER.encode())


def truth_lines(updates: Updates, true_alt_m: Floats) -> bytes:
    """Every aircraft is heard, at half as many places as its track has."""
    heard = np.random.default_rng(0).random(len(updates)) < 0.5
    table = pd.DataFrame({"time": updates["time"], "aircraft_id": track_ids(updates).astype(str)})
    table = table.assign(lat_deg=updates["lat_deg"], lon_deg=updates["lon_deg"], alt_m=true_alt_m)
    return str(table[heard].to_csv(header=False, index=False)).encode()
