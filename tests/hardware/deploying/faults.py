"""Runs the agent, and fails the step that FAULT names. A step changes a name on the card, or runs a program."""

import errno
import os
import runpy
import sys
import time
from pathlib import Path

kind, _, step = os.environ.get("FAULT", "none 0").partition(" ")
left = int(step)


def is_step(event, arguments):
    if event == "subprocess.Popen":
        return "show" not in arguments[1]
    if event == "os.remove":
        return os.path.isabs(arguments[0]) and os.path.lexists(arguments[0])  # noqa: PTH117
    return event in ("os.rename", "shutil.rmtree")


def hook(event, arguments):
    global left
    if is_step(event, arguments) and (left := left - 1) == 0:
        Path(os.environ["DEVICE"], "fault").write_text(f"{event} {arguments}")
        if kind == "power":
            os._exit(255)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


# A killed process loses no unwritten data, so flushing every disk of the host would prove nothing.
os.sync = lambda: None
# The stand-in service feeds the watchdog every 0.05 s, so the agent may look more often.
sleep = time.sleep
time.sleep = lambda seconds: sleep(seconds / 4)
if kind == "clock":
    real = time.monotonic
    time.monotonic = lambda: real() * int(step)
else:
    sys.addaudithook(hook)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
