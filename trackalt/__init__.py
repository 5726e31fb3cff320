"""Learn a multiradar tracker's altitude error, and correct it. See docs/reference/python.md."""

from typing import TYPE_CHECKING, Any

from trackalt.api import convert, evaluate, load, train
from trackalt_bridge.errors import InputError

if TYPE_CHECKING:
    from trackalt.corrector import Answer, Corrector, Update

__all__ = ["Answer", "Corrector", "InputError", "Update", "convert", "evaluate", "load", "train"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The types bring in NumPy and Numba, so they are imported when first named."""
        if name not in __all__:
            raise AttributeError(f"module 'trackalt' has no attribute {name!r}")
        from trackalt import corrector

        return getattr(corrector, name)
