"""How per-update code is compiled, and how the machine code is kept between runs."""

import functools
import importlib
import inspect
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code allocates nothing: callers pass every buffer in. So it needs no reference counts, which would make the
# parsers three times slower. The "numpy" error model gives inf and NaN where Python would raise.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
_APPROXIMATE_OPTIONS: dict[str, Any] = _INNER_OPTIONS | {"fastmath": {"reassoc", "contract", "arcp", "nsz"}}


def compiled(function: Function) -> Function:
    """For a function that only other compiled functions call."""
    return cast(Function, numba.njit(function, **_INNER_OPTIONS))


def approximate(function: Function) -> Function:
    """The same, for arithmetic whose last bits do not matter. It may be regrouped, but NaN and infinity still work."""
    return cast(Function, numba.njit(function, **_APPROXIMATE_OPTIONS))


def entry_point(function: Function) -> Function:
    """For a function that Python calls. Its machine code is cached on disk."""
    # Numba notices a change to the function's own file only. Its cache files are named after the function, so a
    # name that depends on all the code it may call keeps stale machine code from being loaded.
    function.__qualname__ += f"_{_fingerprint(function.__module__.partition('.')[0]):08x}"
    return cast(Function, numba.njit(function, nogil=True, cache=True, **_OPTIONS))


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The Python behind a compiled function. Where that is plain arithmetic, it also takes arrays and tensors."""
    return cast(Callable[..., Any], cast(Any, function).py_func)


@functools.cache
def _fingerprint(package: str) -> int:
    """A checksum of all the package's source, and of that of our packages that it imports."""
    paths = sorted(Path(inspect.getfile(importlib.import_module(package))).parent.rglob("*.py"))
    code = b"".join(path.read_bytes() for path in paths)
    imported = {name.decode() for name in re.findall(rb"(?m)^ *(?:from|import) (trackalt_\w+)", code)} - {package}
    return zlib.crc32(code, sum(map(_fingerprint, imported)) & 0xFFFFFFFF)
