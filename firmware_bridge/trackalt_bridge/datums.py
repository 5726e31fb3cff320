"""What altitudes are measured from."""

from trackalt_bridge.errors import InputError

DATUMS = ("wgs84", "msl", "takeoff", "pressure")
UNSTATED = "unstated"


def datum_warning(model_datum: str, truth_datum: str) -> str | None:
    """Refuses to compare a model with truth that is known to be in another datum."""
    if model_datum == truth_datum:
        return None
    both = f"model's altitudes are in the datum {model_datum} and the truth's in {truth_datum}"
    if UNSTATED not in (model_datum, truth_datum):
        raise InputError(f"the {both}, and datums cannot be mixed. Give truth in {model_datum}, or train again.")
    return f"The {both}. If they differ, so much is added to the error. State a log's datum with --truth-datum."


def to_ellipsoid_m(datum: str, geoid_m: float | None) -> float:
    """What to add to a model's altitudes for an output whose heights are above the ellipsoid."""
    if datum == "wgs84" or (datum == "msl" and geoid_m is not None):
        return (geoid_m or 0.0) if datum == "msl" else 0.0
    cures = {
        "msl": "Give the output the geoid's height at the site, in metres, as in &geoid=47",
        UNSTATED: "Train again with --truth-datum wgs84 or msl, whichever the truth log has",
    }
    cure = cures.get(datum, "Train on truth in wgs84 or msl, or use format=tracks")
    raise InputError(
        f"CAT062 and CoT give heights above the ellipsoid (wgs84), but the model's datum is {datum}. {cure}."
    )
