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
