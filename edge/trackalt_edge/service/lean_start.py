"""Load the service's compiled code in little memory.

A process keeps all that compiling takes, some 150 MB for the engine alone. So short-lived copies of this one fill
Numba's cache, and this one only loads from it.
"""

import ctypes
import gc
import logging
import mmap
import os
import re
import signal
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from numba.core import event

Loaded = TypeVar("Loaded")

# A copy that has grown this large starts on no further function.
_GROWN_KB = 220_000
# M_MMAP_THRESHOLD and M_TRIM_THRESHOLD of mallopt(3). Left alone, they rise in a flood, whose memory then stays.
_MALLOC_SETTINGS = {-3: 2**20, -1: 2**21}
# In proc_pid_smaps(5): a read-only part of LLVM, none of which differs from its file.
_CLEAN_LLVM = re.compile(r"(?m)^(\w+)-(\w+) r-.p .*/libllvmlite\.so\n(?:(?!Anonymous:).*\n)*Anonymous: +0 kB")


class _NotCached(BaseException):
    """Names a function that has yet to be compiled. Numba would catch an `Exception`."""


class _Outermost(event.Listener):
    """Calls a function before each event that is not within another."""

    def __init__(self, before: Callable[[event.Event], object]) -> None:
        self._before, self._depth = before, 0

    def on_start(self, started: event.Event) -> None:
        if not self._depth:
            self._before(started)
        self._depth += 1

    def on_end(self, _ended: event.Event) -> None:
        self._depth -= 1


def load_lean(load: Callable[[], Loaded]) -> Loaded:
    """Call `load`, which must do nothing that cannot be done again, until it finds all its code in the cache."""
    release_llvm, missed = _llvm_releaser(), set()
    while True:
        try:
            with (
                event.install_listener("numba:compile", _Outermost(_refuse)),
                event.install_listener("numba:compiler_lock", _Outermost(lambda _: release_llvm())),
            ):
                loaded = load()
            release_llvm()
            for setting, size_bytes in _MALLOC_SETTINGS.items():
                ctypes.CDLL(None).mallopt(setting, size_bytes)
            return loaded
        except _NotCached as miss:
            function = miss.args
        if function in missed:  # the copy failed, and doing it here says why
            return load()
        missed.add(function)
        gc.collect()
        release_llvm()
        if not (copy := os.fork()):
            _compile_some(load)
        os.waitpid(copy, 0)


def _refuse(compiling: event.Event) -> None:
    raise _NotCached(compiling.data["dispatcher"], compiling.data["args"])


def _compile_some(load: Callable[[], object]) -> NoReturn:
    import resource

    def stop_if_grown(_compiling: event.Event) -> None:
        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _GROWN_KB:
            os._exit(0)

    try:
        logging.disable()
        signal.set_wakeup_fd(-1)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # or it would hold the ports if the service were killed
        gc.freeze()
        gc.enable()
        with event.install_listener("numba:compile", _Outermost(stop_if_grown)):
            load()
    finally:
        os._exit(0)


def _llvm_releaser() -> Callable[[], object]:
    """Loading touches 70 MB of LLVM's own code, which answering never runs. Linux reads it again if it is needed."""
    madvise, found = ctypes.CDLL(None).madvise, _CLEAN_LLVM.findall(Path("/proc/self/smaps").read_text())
    spans = [(ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(int(end, 16) - int(start, 16))) for start, end in found]
    return lambda: [madvise(*span, mmap.MADV_DONTNEED) for span in spans]
