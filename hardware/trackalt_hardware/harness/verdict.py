"""Judge a finished replay: which checks failed, and the figures."""

import numpy as np

from trackalt_analysis.scores import Scores
from trackalt_bridge.ports.serial import LineSettings
from trackalt_hardware.harness.conversation import Conversation, WrongModel
from trackalt_hardware.harness.ledger import Ledger
from trackalt_hardware.harness.link import DeviceFailed
from trackalt_hardware.harness.report import HarnessReport, Requirement, printable

# Beyond what a UART's clock error and our own timing explain.
_IMPOSSIBLE_SHARE = 1.05
_NOTABLY_BEHIND_S = 1.0


def bytes_per_s(settings: LineSettings, baud: int) -> float:
    """What a line can carry: each byte has a start bit, 8 data bits, any parity bit, and its stop bits."""
    return baud / (9 + (settings.parity != "none") + settings.stop_bits)


def verdict(
    replay: Conversation,
    ledger: Ledger,
    stopped: DeviceFailed | None,
    *,
    model_id: str,
    format_name: str,
    pace: float | None,
    faults_sent: int | None,
    capacities: tuple[float | None, float | None],
    accuracy: Scores | None,
    warnings: list[str],
) -> HarnessReport:
    """`capacities` are the bytes a second that fit the line to the device and the line back, where they are serial."""
    timed = replay.duration_s > 0
    shares = [
        round(count / replay.duration_s / capacity, 4) if timed and capacity else None
        for count, capacity in zip((replay.sent_bytes, replay.received_bytes), capacities, strict=True)
    ]
    warnings = list(warnings)
    if any(share and share > _IMPOSSIBLE_SHARE for share in shares):
        warnings.append("This port ignores its baud rate, as virtual ports do. A real line would not carry this pace.")
    if replay.behind_s > _NOTABLY_BEHIND_S:
        warnings.append(f"The pace was not kept: updates were sent up to {replay.behind_s:.1f} s late.")
    p50_ms, p95_ms, p99_ms, max_ms = (
        (np.percentile(ledger.latencies_s, [50, 95, 99, 100]) * 1000).round(3).tolist() if timed else [None] * 4
    )
    checks = _checks(replay, ledger, stopped, bool(faults_sent))
    if faults_sent is not None:
        checks += _fault_checks(replay, ledger, stopped, faults_sent)
    failures = [check.failure for check in checks if check.failure]
    return HarnessReport(
        passed=not failures,
        model_id=model_id,
        device_model_id=replay.last_status.model_id if replay.last_status else None,
        format=format_name,
        pace=pace,
        tolerance=ledger.tolerance,
        sent=ledger.sent,
        answered=ledger.answered,
        identical=ledger.identical,
        lost=ledger.sent - ledger.answered,
        mismatched=ledger.mismatched,
        garbled=ledger.garbled,
        unasked=ledger.unasked,
        faults_sent=faults_sent,
        device_unreadable=_unreadable(replay),
        largest_difference_m=ledger.largest_difference_m,
        latency_p50_ms=p50_ms,
        latency_p95_ms=p95_ms,
        latency_p99_ms=p99_ms,
        latency_max_ms=max_ms,
        duration_s=round(replay.duration_s, 3),
        updates_per_s=round(ledger.answered / replay.duration_s, 1) if timed else None,
        line_share_updates=shares[0],
        line_share_answers=shares[1],
        accuracy=accuracy,
        checks=checks,
        failures=failures,
        warnings=[printable(warning) for warning in warnings],
    )


def _checks(replay: Conversation, ledger: Ledger, stopped: DeviceFailed | None, with_faults: bool) -> list[Requirement]:
    causes = _causes(replay, with_faults)
    lost, began, wrong_model = ledger.sent - ledger.answered, ledger.sent > 0, isinstance(stopped, WrongModel)
    findings = [
        ("responds", True, stopped and not wrong_model, str(stopped)),
        ("model", replay.last_status is not None, wrong_model, str(stopped)),
        ("loss", began, lost, f"Updates with no answer: {lost:,}. The first: {ledger.first_lost()}.{causes}"),
        ("damage", began, ledger.garbled, f"Damaged records: {ledger.garbled:,}. Check the cable and the baud rate."),
        ("extras", began, ledger.unasked, f"Answers to no update that was awaiting one: {ledger.unasked:,}."),
        (
            "answers",
            ledger.answered > 0,
            ledger.mismatched,
            f"Answers unlike the host's: {ledger.mismatched:,}. The first: {ledger.first_mismatch}.",
        ),
    ]
    return [Requirement(name, ran, printable(sentence) if found else "") for name, ran, found, sentence in findings]


def _fault_checks(replay: Conversation, ledger: Ledger, stopped: DeviceFailed | None, sent: int) -> list[Requirement]:
    """A device that stays out of step fails `loss`, since a whole update follows each fault."""
    counted, finished = _unreadable(replay) or 0, not stopped
    answered = f"Damaged records seem to get answers: {ledger.unasked:,} answers were to no whole update."
    uncounted = f"Of {sent:,} damaged records, the device counted only {counted:,} as unreadable."
    if not sent:
        uncounted = "The recording is too short to hold a fault. Give one with at least 50 updates."
    return [
        Requirement("faults_refused", sent > 0, answered if sent and ledger.unasked else ""),
        Requirement("faults_counted", finished, uncounted if finished and not 0 < sent <= counted else ""),
    ]


def _unreadable(replay: Conversation) -> int | None:
    first, last = replay.first_status, replay.last_status
    return last.unreadable - first.unreadable if first and last else None


def _causes(replay: Conversation, with_faults: bool) -> str:
    """What the device's own counts say about a loss."""
    first, last, causes = replay.first_status, replay.last_status, ""
    if with_faults:
        causes += " If it passes without --faults, it does not get back in step after damage."
    elif (unreadable := _unreadable(replay) or 0) > 0:
        causes += f" The device could not read {unreadable:,}, so its later answers may differ: check the line to it."
    if first and last and (dropped := last.dropped - first.dropped) > 0:
        causes += f" The device dropped {dropped:,}: its output is too slow for this pace."
    return causes
