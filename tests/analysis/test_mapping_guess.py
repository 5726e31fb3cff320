import pyarrow as pa
import pyarrow.parquet
import pytest

from trackalt_analysis.inspection import inspect_file
from trackalt_analysis.readers.recordings import read_tracks
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.columns.map_file import load_column_map
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed

NOON = 1772366400  # 2026-03-01T12:00:00Z


def guess_for(folder, header, row):
    """`row` has {n} for the number of each."""
    (folder / "log").write_text(header + "\n" + "".join(row.format(n=n) + "\n" for n in range(4)))
    with pytest.raises(InputError, match="Start from this guess") as refusal:
        inspect_file(folder / "log")
    return str(refusal.value).partition("\n")[2]


def feed_of(folder, guess):
    (folder / "map.toml").write_text(guess)
    return Feed(columns=load_column_map(folder / "map.toml"))


@pytest.mark.parametrize(
    ("header", "row", "datum"),
    [
        (
            "time(millisecond),datetime(local),datetime(utc),latitude,longitude,height_above_takeoff(feet),"
            "ground_elevation(feet),max_altitude(feet),altitude_above_seaLevel(feet),satellites",
            "{n}000,2026-03-01 13:00:0{n},2026-03-01 12:00:0{n},56.000{n},11.5,{n},9{n},99{n},100{n},12",
            "msl",
        ),
        (
            "GIMBAL.timeStamp,CUSTOM.updateTime,HOME.latitude,OSD.latitude,OSD.longitude,OSD.height [m]",
            "{n},2026/03/01 12:00:0{n}.000,55.0,56.000{n},11.5,304.8{n}",
            "takeoff",
        ),
        (
            "sep=,\nCUSTOM.date [local], CUSTOM.updateTime [local], OSD.flyTime [s], BATTERY.goHomeTime [s], "
            "OSD.latitude, OSD.longitude, OSD.heightMax [ft], OSD.height [ft]",
            "3/1/2026,1:00:0{n}.00 PM,1{n}.5,3{n},56.000{n},11.5,200{n},100{n}",
            "takeoff",
        ),
        (
            "Flight log;;;;;\nDatum;Uhrzeit;Latitude;Longitude;GPS Höhe (m);Satellites",
            "01.03.2026;12:00:0{n};56,000{n};11,5;304,8{n};9",
            "unstated",
        ),
        (
            "timestamp,time_utc_usec,latency,lat,lon,alt,alt_ellipsoid,fix_type,hdop",
            "9{n}000,177236640{n}000000,3,56000{n}000,115000000,26{n}000,3048{n}0,3,1",
            "wgs84",
        ),
    ],
    ids=["airdata", "dji", "dji-local", "german", "px4"],
)
def test_the_guess_for_a_drones_log_reads_it_rightly_as_printed(tmp_path, header, row, datum):
    truth = read_truth([tmp_path / "log"], None, feed_of(tmp_path, guess_for(tmp_path, header, row)))
    assert truth.points[["time", "lat_deg", "lon_deg", "alt_m"]][0].tolist() == pytest.approx(
        (NOON, 56, 11.5, 304.8), 1e-12
    )
    assert (len(truth.points), truth.datum) == (4, datum)


def test_the_guess_takes_the_track_and_not_the_plot_or_the_sensor(tmp_path):
    header = "LogTime,SensorLat,SensorLon,PlotLat,PlotLon,PlotAlt,TrackTime,TrackNo,TrackLat,TrackLon,TrackAlt_ft"
    guess = guess_for(tmp_path, header, "177236641{n},1,2,3.{n},4.{n},5{n},177236640{n},7,56.{n},11.{n},100{n}")
    update = read_tracks([tmp_path / "log"], None, feed_of(tmp_path, guess))[0]
    assert update[["time", "lat_deg", "lon_deg", "alt_m"]].tolist() == (NOON, 56, 11, 304.8)


def test_the_guess_for_polar_columns_waits_for_the_sensor(tmp_path):
    guess = guess_for(tmp_path, "Time,ID,Range (km),Az (rad),El (deg)", "177236640{n},7,1.{n},0.{n},9{n}e-0")
    assert "# elevation_deg" in guess  # 91° is no elevation
    guess = guess_for(tmp_path, "Time,ID,Range (km),Az (rad),El (deg)", "177236640{n},7,1.{n},0.{n},90")
    with pytest.raises(InputError, match="where the radar stands"):
        feed_of(tmp_path, guess)
    feed = feed_of(tmp_path, guess + "\nsensor = { lat_deg = 56, lon_deg = 11, alt_m = 20 }")
    assert read_tracks([tmp_path / "log"], None, feed)["alt_m"][0] == pytest.approx(1020)


def test_no_column_is_proposed_whose_values_do_not_fit(tmp_path):
    guess = guess_for(tmp_path, "time_s,track,lat,lon,altitude,height", "{n},1{n}.5,5600.{n},E,high,0")
    assert [line.split()[0] for line in guess.splitlines()] == ["[tracks]", "#", "#", "#", "#", "track_id"]
    assert 'track_id = { value = "1" }' in guess


@pytest.mark.parametrize("entry", ['"Height (feet)"', '{ column = "Height (feet)", unit = "m" }'])
def test_a_mapping_that_contradicts_the_title_is_refused(tmp_path, entry):
    (tmp_path / "log").write_text("time,aircraft_id,lat_deg,lon_deg,Height (feet)\n1,a,5,5,100\n")
    with pytest.raises(InputError, match="says feet"):
        read_truth([tmp_path / "log"], None, feed_of(tmp_path, f"[truth]\nalt_m = {entry}"))


def test_the_guess_does_not_choose_between_two_readings_of_a_date(tmp_path):
    guess = guess_for(tmp_path, "When,Lat,Lon,Alt,Sats", "03/01/2026 12:00:0{n},56.{n},11,9{n},8")
    with pytest.raises(InputError, match="2026-01-03 or 2026-03-01"):
        read_truth([tmp_path / "log"], None, feed_of(tmp_path, guess))


def test_a_parquet_file_with_a_list_among_its_columns_gets_a_guess(tmp_path):
    table = pa.table({"utc": [NOON], "lat": [56.5], "lon": [11.5], "alt_ft": [900], "hits": [[1, 2]]})
    pyarrow.parquet.write_table(table, tmp_path / "log")
    with pytest.raises(InputError, match='column = "alt_ft", unit = "ft"'):
        inspect_file(tmp_path / "log")


@pytest.mark.parametrize("header", ["Date,Time,Lat,Lon,Height (m),Sats", "Date,Time,Lat,Lon,GAlt(m),Sats,Alt(m)"])
def test_a_title_that_looks_like_ours_still_gets_its_line(tmp_path, header):
    row = "2026-03-01,12:00:0{n},56.{n},11.5,8{n},9" + ",{n}" * header.endswith(",Alt(m)")
    truth = read_truth([tmp_path / "log"], None, feed_of(tmp_path, guess_for(tmp_path, header, row)))
    assert truth.points[["time", "alt_m"]][0].tolist() == (NOON, 80)


@pytest.mark.parametrize(
    ("header", "row", "name"),
    [
        ("Time,Track,Lat,Lon,Alt (m)", "12000{n}.00,1,56.{n},11,8{n}", "time"),
        ("Time (UTC+2),Track,Lat,Lon,Alt (m)", "2026-03-01 12:00:0{n},1,56.{n},11,8{n}", "time"),
        ("time_cet,Track,Lat,Lon,Alt (m)", "2026-03-01 12:00:0{n},1,56.{n},11,8{n}", "time"),
        ("Stamp,Track,Lat,Lon,Alt [100 ft]", "177236640{n},1,56.{n},11,8{n}", "alt_m"),
        ("Stamp,Track,Lat,Lon,Alt (furlongs)", "177236640{n},1,56.{n},11,8{n}", "alt_m"),
        ("Stamp,Track,Lat,Lon,E/W,Alt (m)", "177236640{n},1,56.{n},11,W,8{n}", "lon_deg"),
        ("Stamp,Track,Lat,Lon,Alt (m)", "177236640{n},1,5600000{n},11000000,8{n}", "lat_deg"),
        ("Stamp,Track,Range (m),az_mil,El (deg)", "177236640{n},1,56{n},11{n},{n}", "azimuth_deg"),
    ],
)
def test_what_the_guess_does_not_understand_is_named_and_does_not_load(tmp_path, header, row, name):
    guess = guess_for(tmp_path, header, row)
    assert any(line.startswith(f"# {name} =") and "NOT UNDERSTOOD" in line for line in guess.splitlines())
    with pytest.raises(InputError):
        read_tracks([tmp_path / "log"], None, feed_of(tmp_path, guess))


def test_an_abbreviated_local_time_is_to_be_checked(tmp_path):
    guess = guess_for(tmp_path, "Lcl Date,Lcl Time,Lat,Lon,AltGPS", "2026-03-01,12:00:0{n},56.{n},11,8{n}")
    assert "CHECK utc_offset" in guess


def test_the_guess_for_an_adsb_table_leaves_out_the_ground_and_expects_pressure_altitude_in_feet(tmp_path):
    header = "timestamp,icao24,latitude,longitude,altitude,groundspeed,onground"
    feed = feed_of(tmp_path, guess_for(tmp_path, header, "177236640{n},abc123,56.00{n},11,100{n},140,False"))
    with (tmp_path / "log").open("a") as log:
        log.write("1772366404,abc123,56.004,11,1004,140,True\n")
    truth = read_truth([tmp_path / "log"], None, feed)
    assert (len(truth.points), truth.points["alt_m"][0], truth.datum) == (4, 304.8, "pressure")


def test_logs_under_the_guesss_constant_id_are_different_aircraft(tmp_path):
    feed = feed_of(tmp_path, guess_for(tmp_path, "stamp,lat,lon,alt (m),sats", "177236640{n},56.000{n},11,8{n},9"))
    (tmp_path / "other").write_text((tmp_path / "log").read_text().replace(",11,", ",12,"))
    assert len(read_truth([tmp_path / "log", tmp_path / "other"], None, feed).aircraft_ids) == 2
