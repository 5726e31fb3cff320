"""Fetching recordings, from a folder that stands for a device."""

import pytest

from trackalt_bridge.errors import InputError
from trackalt_bridge.recording.file import EntryKind, entry_bytes, file_header
from trackalt_hardware import fetch as fetching
from trackalt_hardware.deploy import Device
from trackalt_hardware.fetch import Fetched, fetch

PI = Device("user@device")


def recording(start, count=100):
    """A longer one with the same start is the same recording, grown."""
    times = range(1791061249 + start * 10_000, 1791061249 + start * 10_000 + count)
    entries = (entry_bytes(EntryKind.STREAM, time, b"%d,17,55.3,8.7,11639.2\n" % time) for time in times)
    return file_header("csv") + b"".join(entries)


@pytest.fixture
def feed(blank, models):
    """The device's folder, with two recordings."""
    blank.install(blank.payload(models[0][0], arguments=["--in", "in", "--record", "/var/lib/trackalt/my feed"]))
    (folder := blank.root / "var/lib/trackalt/my feed").mkdir(parents=True)
    for number in (1, 2):
        (folder / f"trackalt-{number:08d}.rec").write_bytes(recording(number))
    return folder


@pytest.fixture
def here(tmp_path):
    return tmp_path / "site"


def held(folder):
    return [path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file()]


def test_only_what_is_new_is_copied_and_each_update_is_read_once(feed, here, trackalt):
    done = trackalt("fetch", "device", "-o", here)
    assert done.returncode == 0 and "2 new" in done.stdout, done.stderr
    (feed / "trackalt-00000002.rec").write_bytes(recording(2, 150))
    (feed / "trackalt-00000003.rec").write_bytes(recording(3))
    assert fetch(PI, here) == Fetched(1, 1, 1, len(recording(2, 150)))
    assert held(here) == held(feed) == [recording(1), recording(2, 150), recording(3)]
    assert "350, of which 350 usable" in trackalt("inspect", here).stdout


def test_a_new_card_a_shortened_file_and_new_names_lose_nothing_and_double_nothing(feed, here):
    fetch(PI, here)
    min(here.iterdir()).rename(here / "april.rec")
    (feed / "trackalt-00000001.rec").rename(feed / "$(kept)\n..")
    (feed / "trackalt-00000001.rec").write_bytes(recording(7))
    (feed / "trackalt-00000002.rec").write_bytes(recording(2, 90))
    (feed / "z copy.rec").write_bytes(recording(7))
    (feed / "notes.txt").write_text("not a recording " * 9)
    (feed / "trackalt-00000003.rec").touch()
    assert fetch(PI, here) == Fetched(1, 0, 3, len(recording(7)))
    assert held(here) == [recording(1), recording(2), recording(7)]


def test_a_copy_that_differs_is_kept_once_where_train_does_not_look(feed, here, caplog):
    fetch(PI, here)
    (feed / "trackalt-00000002.rec").write_bytes(damaged := recording(2)[:-9] + bytes(20))
    assert (fetch(PI, here).new, fetch(PI, here).new) == (1, 0) and "differs" in caplog.text
    assert held(here) == [recording(1), recording(2)] and held(here / ".differing") == [damaged]


def test_files_that_are_rotated_away_meanwhile_do_not_stop_it(feed, here, monkeypatch):
    (feed / "trackalt-00000003.rec").write_bytes(recording(3))
    say = fetching._Link.say

    def rotate_and_say(link, request):
        for number in (1, 2):
            (feed / f"trackalt-{number:08d}.rec").unlink(missing_ok=True)
        say(link, request)

    monkeypatch.setattr(fetching._Link, "say", rotate_and_say)
    fetch(PI, here)
    assert held(here) == [recording(1), recording(3)]


def test_a_cut_connection_leaves_whole_files_and_the_next_fetch_finishes(feed, here, monkeypatch):
    fetch(PI, here)
    (feed / "trackalt-00000002.rec").write_bytes(recording(2, 500))
    command = Device.ssh_command

    def cut(device, script, argument):
        # The limit is past the offers and inside the new bytes.
        limited = 'exec 3<&0; "$@" <&3 | dd bs=1 count=3000 2>/dev/null &'
        return ["sh", "-c", limited, "sh", *command(device, script, argument)]

    with monkeypatch.context() as patch, pytest.raises(InputError, match="cut short"):
        status = PI.status()
        patch.setattr(Device, "status", lambda _: status)
        patch.setattr(Device, "ssh_command", cut)
        fetch(PI, here)
    assert held(here) == [recording(1), recording(2)]
    assert fetch(PI, here).grown == 1 and held(here) == held(feed)


def test_a_device_with_nothing_to_give_says_why(feed, here, blank):
    feed.rename(feed.with_name("gone"))
    with pytest.raises(InputError, match="no recordings yet"):
        fetch(PI, here)
    (blank.home / "current/settings.json").write_text('{"arguments": [], "python": "3.11"}')
    with pytest.raises(InputError, match="--record feed"):
        fetch(PI, here)
