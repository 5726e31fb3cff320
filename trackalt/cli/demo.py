"""The whole path, on a small simulated site."""

import logging
from pathlib import Path

import click

from trackalt import api
from trackalt.cli.command import PATH, command, show
from trackalt_bridge.overwriting import replacing_only_ours

log = logging.getLogger("trackalt")

# Enough flights to hold some out, and few enough to train in about a minute.
HOURS = 3.0
SEED = 0


@command()
@click.option("-o", "--output", "folder", type=PATH, default="demo", metavar="DIR", help="The folder to write.")
def demo(folder: Path) -> None:
    """Simulate a site, train, convert, stream over a serial line, and report."""
    from trackalt_train.config import CURVES_FILE, RUN_FILE

    site, run, model, report = folder / "site", folder / "run", folder / "demo.trackalt", folder / "report.html"
    with replacing_only_ours(folder, [run / RUN_FILE, run / CURVES_FILE, model, report]):
        _demonstrate(site, run, model, report)


def _demonstrate(site: Path, run: Path, model: Path, report: Path) -> None:
    from trackalt_analysis.recovery import recovery_table
    from trackalt_analysis.report import write_report
    from trackalt_analysis.simulator import simulate_site
    from trackalt_bridge.ports.opening import has_ports
    from trackalt_edge.model.file import load_model
    from trackalt_hardware.harness.trial import run_harness

    log.info("1/6 Simulating a site with four radars.")
    simulate_site(site, SEED, HOURS)
    log.info("2/6 Training on the first day.")
    api.train([site / "train-tracks.csv.gz"], [site / "train-truth.csv.gz"], run, site / "radars.csv")
    log.info("3/6 Converting.")
    log.info(api.convert(run, model).describe())
    log.info("4/6 Streaming the next day to `trackalt run` over a pseudo-terminal.")
    streamed = run_harness(model, site / "test-tracks.csv.gz") if has_ports() else None
    log.info(streamed.summary() if streamed else "Skipped: this step needs Linux.")
    log.info("5/6 Scoring that day.")
    evaluation = api.evaluate(model, [site / "test-tracks.csv.gz"], [site / "test-truth.csv.gz"])
    write_report(evaluation, report, simulated=True)
    log.info("6/6 Moving a radar on a later night, with a receiver attached.")
    recovery = recovery_table(load_model(model), SEED)
    show(f"\nAltitude error on simulated flights that the model never trained on:\n\n{evaluation.table()}\n")
    show(f"{recovery}\n")
    for name, path in (("simulated site", site), ("training run", run), ("model", model), ("report", report)):
        show(f"{name:<16}{path}")
    if streamed and not streamed.passed:
        raise SystemExit(1)


COMMANDS = [demo]
