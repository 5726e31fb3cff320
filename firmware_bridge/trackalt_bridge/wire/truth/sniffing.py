"""Tell from bytes that could not be read which format of truth they are in."""

import re

from trackalt_bridge.wire.sniffing import is_text, repeats_block

_ADSB = 21
_TEXT_FORMATS = {
    "sbs": re.compile(rb"(?m)^(MSG|MLAT),[1-8],"),
    "readsb": re.compile(rb'"hex"\s*:'),
    "csv": re.compile(rb"(?m)^\d[^,\n]{0,40},[^,\n]{1,64}(, ?-?[\d.]+){3}\r?$"),
}
# Mode S messages as they were received, on ports 30002 and 30005.
_UNDECODED = re.compile(rb"(?m)^[*@][0-9A-Fa-f]{14,40};|(\x1a[23][\0-\xff]{14,28}){3}")


def likely_truth_format(sample: bytes) -> str | None:
    if is_text(sample):
        return next((name for name, pattern in _TEXT_FORMATS.items() if pattern.search(sample)), None)
    if _UNDECODED.search(sample):
        return None
    return "asterix" if any(repeats_block(sample, at) for at, byte in enumerate(sample) if byte == _ADSB) else None


def what_to_give(sample: bytes, tried: str) -> str:
    if (likely := likely_truth_format(sample)) not in (None, tried):
        return f"It looks like {likely}: give its port ?format={likely}"
    if _UNDECODED.search(sample):
        return "It looks like raw Mode S messages. Take readsb's --net-json-port instead, with ?format=readsb"
    if tried == "csv" and is_text(sample):
        return "Send time, aircraft_id, lat_deg, lon_deg and alt_m, in that order or under a header with those names"
    return "Check its port's format= (csv, readsb, sbs or asterix), and a serial line's baud= and parity="
