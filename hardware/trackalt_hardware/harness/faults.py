"""Put damaged copies of updates into a script. A sound device gives the same answers as without them."""

import itertools
from random import Random

from trackalt_bridge.wire.protocol import UpdateFormat
from trackalt_hardware.harness.line_faults import Fault, damaged, faults_for
from trackalt_hardware.harness.script import Step

# The first steps stay whole, which shows the device that checksums are in use.
_STEPS_PER_FAULT = 5


class Saboteur:
    """The faults are the same in every run, so that a failure can be repeated."""

    def __init__(self, wire: UpdateFormat) -> None:
        self._wire, self._chance = wire, Random(0)
        self._faults = itertools.chain([Fault.OVERLONG], itertools.cycle(faults_for(wire)))

    def sabotage(self, steps: list[Step]) -> list[Step]:
        return [step if (step.number + 1) % _STEPS_PER_FAULT else self._with_fault(step) for step in steps]

    @staticmethod
    def faults_within(steps: int) -> int:
        """How many faults the first `steps` steps hold."""
        return steps // _STEPS_PER_FAULT

    def _with_fault(self, step: Step) -> Step:
        return step._replace(sent=damaged(step.sent, next(self._faults), self._wire, self._chance) + step.sent)
