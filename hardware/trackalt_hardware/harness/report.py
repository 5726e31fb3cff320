"""The harness's verdict, for a person and as JUnit XML."""

from xml.etree import ElementTree

import msgspec

from trackalt_analysis.scores import Scores


class Requirement(msgspec.Struct):
    """One thing that a device must get right. `failure` is empty if it did, or if the test never got that far."""

    name: str
    ran: bool
    failure: str


class HarnessReport(msgspec.Struct):
    """Latency runs from queuing an update to reading its answer, so it includes waiting behind those in flight."""

    passed: bool
    model_id: str
    device_model_id: str | None
    format: str
    pace: float | None  # a multiple of the recorded speed; None is the line's limit
    tolerance: float  # a share of each answer's bound
    sent: int
    answered: int
    identical: int
    lost: int
    mismatched: int
    garbled: int
    unasked: int
    faults_sent: int | None  # damaged records, with --faults
    device_unreadable: int | None  # what the device counted during the test
    largest_difference_m: float
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    latency_p99_ms: float | None
    latency_max_ms: float | None
    duration_s: float
    updates_per_s: float | None
    line_share_updates: float | None
    line_share_answers: float | None
    accuracy: Scores | None
    checks: list[Requirement]
    failures: list[str]
    warnings: list[str]

    def summary(self) -> str:
        """The report in a few lines, for a person."""
        lines = [
            f"{'Passed' if self.passed else 'FAILED'}: {self.sent:,} updates sent, {self.answered:,} answered, "
            f"{self.lost:,} lost, {self.mismatched:,} different from the host's."
        ]
        if self.answered:
            pace = "the line's limit" if self.pace is None else f"{self.pace:g} times the recorded pace"
            close = self.answered - self.identical - self.mismatched
            lines += [
                f"{self.identical:,} answers were identical"
                + (f", and {close:,} within another runtime's rounding" if close else "")
                + (
                    f"; the largest difference was {self.largest_difference_m} m." if self.largest_difference_m else "."
                ),
                f"{self.updates_per_s:,.1f} updates/s at {pace}; latency {self.latency_p50_ms:.2f} ms median, "
                f"{self.latency_p99_ms:.2f} ms p99, {self.latency_max_ms:.2f} ms at most.",
            ]
        if self.faults_sent is not None:
            lines.append(
                f"{self.faults_sent:,} damaged records were sent too; "
                f"the device counted {self.device_unreadable or 0:,} as unreadable."
            )
        shares = (("updates", self.line_share_updates), ("answers", self.line_share_answers))
        if used := [f"{share:.1%} for {name}" for name, share in shares if share is not None]:
            lines.append(f"Share of the line used: {', '.join(used)}.")
        if (scores := self.accuracy) and scores.matched:
            lines.append(
                f"Against the truth log, on {scores.matched:,} of the device's answers: RMSE "
                f"{scores.tracker_rmse_m:.1f} m from the tracker, {scores.corrected_rmse_m:.1f} m corrected; "
                f"the 95% bound held for {scores.coverage95:.1%}."
            )
        return "\n".join(lines + self.warnings + self.failures)

    def junit_xml(self, title: str) -> bytes:
        """One test case for each check, with the figures as properties."""
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=printable(title),
            tests=str(len(self.checks)),
            failures=str(len(self.failures)),
            errors="0",
            skipped=str(sum(not check.ran for check in self.checks)),
            time=f"{self.duration_s:.3f}",
        )
        properties = ElementTree.SubElement(suite, "properties")
        figures = msgspec.to_builtins(self)
        for name, value in (figures | (figures["accuracy"] or {})).items():
            if isinstance(value, str | int | float):
                ElementTree.SubElement(properties, "property", name=name, value=printable(str(value)))
        for check in self.checks:
            case = ElementTree.SubElement(suite, "testcase", classname="trackalt.harness", name=check.name)
            if check.failure:
                ElementTree.SubElement(case, "failure", message=check.failure).text = check.failure
            elif not check.ran:
                ElementTree.SubElement(case, "skipped", message="The test stopped before this.")
        ElementTree.SubElement(suite, "system-out").text = self.summary()
        ElementTree.indent(root)
        return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"


def printable(text: str) -> str:
    """With escapes for what XML cannot hold or a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
