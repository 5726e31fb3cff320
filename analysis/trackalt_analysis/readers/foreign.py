"""Name the well-known formats that are not read, and say what to do instead."""

import re

from trackalt_analysis.readers.files import Head

_UNPACK = "Unpack it, and give the files or their folder"
_EXPORT = "Export the data as CSV"
_TO_GPX = "Export the flight as GPX or CSV, with the time of each point"
# By how a file starts: what it is, and what to do.
_FOREIGN = {
    rb"\xff\xfe(.\0){4}|\xfe\xff(\0.){4}": ("UTF-16, not UTF-8 text", "Save it in UTF-8"),
    rb"%PDF-": ("a PDF document", _EXPORT),
    rb"\{\\rtf": ("a text document in RTF", "Save it as plain text"),
    rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]|GIF8[79]a": ("a picture", _EXPORT),
    rb"....ftyp(isom|mp4|qt|avc)": ("a video", "Give the flight's log"),
    rb"SQLite format 3\0": ("an SQLite database", _EXPORT),
    rb"MATLAB \d\.\d MAT-file": ("a MATLAB file", _EXPORT),
    rb"\x89HDF\r\n|CDF[\x01\x02]\0": ("an HDF5 or NetCDF file", _EXPORT),
    rb"\x93NUMPY|ARROW1\0": ("a NumPy or Arrow file", _EXPORT),
    rb"#ROSBAG|\x89MCAP": ("a ROS bag", _EXPORT),
    rb"BZh\d1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd": ("packed with bzip2, xz or zstd", "Unpack it, or pack it with gzip"),
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]": ("a 7z, RAR or tar archive", _UNPACK),
    rb"\x1f\x8b\x08|PAR1\x15|PK\x03\x04|\xd0\xcf\x11\xe0": ("a packed file inside a gzip", "Unpack it once"),
    rb"version https://git-lfs": ("a pointer of Git LFS, not the data", "Fetch the data with git lfs pull"),
    rb"[^<]{0,9}<.*<kml\b": ("KML, not GPX", _TO_GPX),
    rb"(?i)[^<]{0,9}<(!doctype html|html)": ("a web page", "Download the data itself, or save its table as CSV"),
    rb"[^<]{0,9}<(\?xml|\w+ xmlns)": ("XML, but not GPX", _EXPORT),
}
# By the name of a member.
_FOREIGN_ZIPS = {
    r"\.kml$": ("KMZ, which is packed KML", _TO_GPX),
    r"^(word|ppt)/|^content\.xml$": ("a text document or a presentation", _EXPORT),
    r"\.npy$": ("an archive of NumPy arrays, as a training run is", "For a run, make a model with trackalt convert"),
    r"": ("a zip archive", _UNPACK),
}
# Frames of Mode A/C, short and long Mode S. Within one, the byte that starts it is doubled.
_BEAST = re.compile(rb"(?:\x1a(?:1B{9}|2B{14}|3B{21})){3}".replace(b"B", rb"(?:[^\x1a]|\x1a\x1a)"))
_PLAY_IT = (
    "which holds undecoded Mode S messages. Play it through readsb, and give what that writes on its "
    "--net-json-port. readsb dates what it hears by the computer's clock, so set that to the time of the recording"
)
# Text that is a log, but cannot serve as it is.
_REFUSED = {
    r'(?m)^(?:[\d.:TZ +-]{1,40}[,;\s])?"?(?:[*@%<][0-9A-Fa-f]{14,44};|8[DdFf][0-9A-Fa-f]{26})"?\s*$': (
        f"a raw receiver log (AVR text), {_PLAY_IT}"
    ),
    r"(?m)^(?:HFDTE(?:DATE:)? ?\d{6}|B\d{13}[NS]\d{8}[EW][AV])": (
        "a glider's IGC log. Convert it to GPX with its GNSS altitude, for example with GPSBabel, "
        "and keep only the track GNSSALTTRK"
    ),
    r"(?is)\bTimestamp\W+UTC\W+Callsign\W+Position\W+Altitude\b|\A\s*<.*<kml.*flightradar24"
    r'|"altitudeFiltered"\s*:|"identification"\s*:.*"trail"\s*:': (
        "a Flightradar24 export, which has only pressure altitude. That differs from true height by up to hundreds "
        "of metres. Give a log with geometric (GNSS) altitude, such as readsb's or OpenSky's"
    ),
    r'\A\s*\{\s*("[^"]*"\s*:\s*\{\s*"\d+"\s*:[^{\[,]*,\s*"\d+"\s*:|"0"\s*:\s*\{|'
    r'"columns"\s*:\s*\[[^{\]]*\]\s*,\s*"(index|data)")': (
        'JSON by columns or by index, as pandas writes it. Save it with to_json(orient="records"), or as CSV'
    ),
    r"(?m)^FMT, ?128, ?89, ?FMT,": "an ArduPilot log converted to text. Give the .bin file that it was made from",
}


def what_it_is(head: Head) -> str | None:
    """The words that follow "FILE is", with the cure."""
    if _BEAST.search(head.start):
        return f"a raw receiver log (Beast), {_PLAY_IT}"
    if logs := [what for sign, what in _REFUSED.items() if re.search(sign, head.text)]:
        return logs[0]
    if head.is_model:
        return "a trackalt model, not data. Check the order of the arguments"
    if head.is_zip:
        found = [each for sign, each in _FOREIGN_ZIPS.items() if any(re.search(sign, name) for name in head.members)]
        found.append(("a zip archive or a workbook that is cut short", "Copy it again"))
    else:
        found = [each for sign, each in _FOREIGN.items() if re.match(sign, head.start, re.DOTALL)]
    return ". ".join(found[0]) if found else None
