"""The command that scores a model against truth."""

import json
import logging
from pathlib import Path

import click

from trackalt import api
from trackalt.cli.command import INPUT, OUTPUT, command, show
from trackalt.cli.options import feed_options, json_option, truth_datum_option, truth_option
from trackalt.cli.progress import show_progress
from trackalt_bridge.feed import Feed

log = logging.getLogger("trackalt")


@command()
@click.argument("model", type=INPUT)
@click.argument("tracks", nargs=-1, required=True, type=INPUT)
@truth_option
@truth_datum_option
@feed_options
@json_option
@click.option("--report", type=OUTPUT, metavar="FILE.html", help="Also write a report: one page that opens offline.")
@click.option("--pairs", type=OUTPUT, metavar="FILE.csv", help="Also write each matched update beside its truth.")
@click.option("--live", is_flag=True, help="Hear two thirds of the aircraft as live truth, and score the rest.")
@click.option("--against", type=INPUT, metavar="OLD", help="Compare with this model, on the same flights.")
def evaluate(
    model: Path,
    tracks: tuple[Path, ...],
    truth: tuple[Path, ...],
    feed: Feed,
    truth_datum: str | None,
    as_json: bool,
    report: Path | None,
    pairs: Path | None,
    live: bool,
    against: Path | None,
) -> None:
    """Score MODEL on TRACKS against a truth log.

    The exit status is 1 if the model does harm, does not fit, has bounds that clearly fail, or is clearly worse
    than OLD.
    """
    from trackalt_analysis.judging.comparison import comparison_of
    from trackalt_analysis.judging.figures import figures_of
    from trackalt_analysis.judging.verdict import verdict_of
    from trackalt_analysis.pairs_file import write_pairs

    show_progress()
    evaluation = api.evaluate(model, tracks, truth or None, feed, truth_datum, live=live, against=against)
    compared = comparison_of(evaluation)
    verdict = verdict_of(evaluation, compared)
    if as_json:
        show(json.dumps(figures_of(evaluation, compared, verdict)))
    else:
        table = evaluation.table()
        unsaid = [sentence for sentence in verdict.sentences if sentence not in table]
        show("\n".join([table, "", "FAILED. " * (not verdict.passed) + verdict.headline, *unsaid]))
    if pairs:
        write_pairs(evaluation, pairs)
        log.info("Wrote %s.", pairs)
    if report:
        from trackalt_analysis.report import write_report

        write_report(evaluation, report, compared=compared)
        log.info("Wrote %s.", report)
    if not verdict.passed:
        raise SystemExit(1)


COMMANDS = [evaluate]
