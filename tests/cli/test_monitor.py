"""`run --monitor` on a pseudo-terminal."""

import os
import pty
import select
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

from trackalt_bridge.records import track_ids
from trackalt_bridge.wire.csv.encoder import UPDATE_HEADER, encode_updates

ENTER, LEAVE, SHOW_CURSOR = b"\x1b[?1049h", b"\x1b[?1049l", b"\x1b[?25h"


@pytest.fixture
def terminal():
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (30, 100))
    yield screen, device
    os.close(device)
    os.close(screen)


@pytest.fixture
def start(model_path, terminal):
    started = []

    def run(stdout=subprocess.DEVNULL):
        command = [sys.executable, "-m", "trackalt", "run", model_path, "--in", "-", "--monitor"]
        streams = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": terminal[1]}
        started.append(subprocess.Popen(command, **streams, env=os.environ | {"TERM": "xterm"}, process_group=0))
        return started[-1]

    yield run
    for process in started:
        with process, suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def shown_until(terminal, text):
    shown = b""
    while text not in shown:
        assert select.select([terminal[0]], [], [], 200)[0] and len(shown) < 2**18, shown[-3000:]
        shown += os.read(terminal[0], 2**16)
    return shown


def answers_in(output):
    return [line for line in output.splitlines() if not line.startswith("#")]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ids_stay_text_and_the_terminal_is_restored(start, terminal, updates, ending):
    update = updates[:1].copy()
    track_ids(update)[0] = "[red]a\u009b2J:smile:".encode()
    process = start()
    process.stdin.write(UPDATE_HEADER + encode_updates(update))
    process.stdin.flush()
    assert ENTER in shown_until(terminal, rb"[red]a\u009b2J:smile:")
    # Ctrl-C reaches the whole group.
    (os.killpg if ending == signal.SIGINT else os.kill)(process.pid, ending)
    shown = shown_until(
        terminal, b"Stopped: 1 updates, 0 unreadable, 0 dropped.\r\n" if ending == signal.SIGINT else LEAVE
    )
    assert LEAVE in shown and SHOW_CURSOR in shown
    assert process.wait() == (0 if ending == signal.SIGINT else -ending)


def test_a_stalled_terminal_or_none_changes_no_answer(start, terminal, updates, trackalt, model_path):
    feed = UPDATE_HEADER + encode_updates(updates) * 5
    termios.tcflow(terminal[1], termios.TCOOFF)
    process = start(subprocess.PIPE)
    output = process.communicate(feed, timeout=200)[0].decode()
    assert process.returncode == 0
    termios.tcflow(terminal[1], termios.TCOON)
    assert LEAVE in shown_until(terminal, b"0 dropped.\r\n")

    plain = trackalt("run", model_path, "--in", "-", "--monitor", input=feed.decode())
    assert "Running without --monitor" in plain.stderr and "\x1b" not in plain.stderr
    assert answers_in(output) == answers_in(plain.stdout)
    assert len(answers_in(output)) >= 5 * len(updates)


def test_answers_on_the_same_terminal_are_refused(start, terminal):
    process = start(terminal[1])
    assert ENTER not in shown_until(terminal, b"needs the terminal to itself")
    assert process.wait() == 2
