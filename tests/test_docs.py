"""The manual's commands run, or at least parse where they need hardware, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from trackalt.cli.main import cli
from trackalt_analysis.simulator import simulate_site

ROOT = Path(__file__).parents[1]
PAGES = [
    *(ROOT / folder / "README.md" for folder in (".", "hardware", "firmware_bridge", "benchmarks")),
    *sorted(ROOT.glob("docs/**/*.md")),
]


def commands(page):
    blocks = re.findall(r"^ *```.*?\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    lines = "\n".join(blocks).replace("\\\n", " ").splitlines()
    return [
        shlex.split(re.split(r" [<>|]", line)[0], comments=True)[1:] for line in lines if re.match(r" *trackalt ", line)
    ]


def test_the_steps_for_getting_started_run_as_shown(trackalt, tmp_path):
    simulate_site(tmp_path, hours=0.5)
    steps = [words for words in commands(ROOT / "docs/getting-started.md") if words[0] != "record"]
    assert {words[0] for words in steps} == {"inspect", "train", "convert", "evaluate", "correct", "harness"}
    for words in steps:
        done = trackalt(*words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert all((tmp_path / name).stat().st_size for name in ("report.html", "answers.csv", "run/learning-curves.png"))


def test_every_command_shown_is_one_that_trackalt_takes():
    shown = [words for page in PAGES for words in commands(page)]
    assert len(shown) > 20
    for name, *arguments in shown:
        cli.commands[name].make_context(name, arguments)


def test_every_command_is_in_the_manual():
    page = (ROOT / "docs/reference/commands.md").read_text()
    assert set(re.findall(r"`([a-z]+) [-A-Z\[]", page)) >= set(cli.commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
