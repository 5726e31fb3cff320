"""How per-update code is compiled, and how the machine code is kept between runs."""

import functools
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code allocates nothing: callers pass every buffer in. So it needs no reference counts, which would cost
# more than the arithmetic. The "numpy" error model gives inf and NaN where Python would raise.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """For a function that only other compiled functions call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS))


def entry_point(function: Function) -> Function:
    """For a function that Python calls. Its machine code is cached on disk."""
    # Numba notices a change to the function's own file only. Its cache files are named after the function, so a
    # name that depends on all the code it may call keeps stale machine code from being loaded.
    function.__qualname__ += f"_{_fingerprint(Path(inspect.getfile(function)).parent):08x}"
    return cast(Function, numba.njit(function, cache=True, **_OPTIONS))


@functools.cache
def _fingerprint(package: Path) -> int:
    """A checksum of the record layouts and of the package's compiled modules."""
    sources = (path.read_bytes() for path in sorted(package.glob("*.py")))
    layouts = Path(__file__).with_name("records.py").read_bytes()
    return zlib.crc32(layouts + b"".join(source for source in sources if b"jit import" in source))
