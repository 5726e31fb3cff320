"""A simulated night on which a radar moves, as a device with a receiver lives through it."""

from itertools import pairwise

import numpy as np

from trackalt_analysis.replay import Replay
from trackalt_analysis.scores import rms
from trackalt_analysis.simulator import BiasStep, Scenario, simulate
from trackalt_edge.model.file import Model

MOVE = BiasStep(radar_id=1, after_s=3600.0, step_deg=0.2, tilt_deg=0.06)
# The table's rows end at these minutes from the move.
_MINUTES = (-60, 0, 2, 10, 30, 60, 120)


def recovery_table(model: Model, seed: int) -> str:
    """`model` is of the simulated site with this seed. Errors are against the simulator's exact altitudes."""
    scenario = Scenario(seed=seed, day=3, hours=(_MINUTES[-1] - _MINUTES[0]) / 60, bias_step=MOVE)
    night = simulate(scenario)
    replay, minute = Replay(model, night.truth), (night.updates["time"] - scenario.start - MOVE.after_s) / 60
    lines = [
        f"A simulated night with live truth. At minute 0, radar {MOVE.radar_id} is raised by {MOVE.step_deg}°:\n",
        f"{'minutes':<12}{'tracker':>10}{'corrected':>12}{'bound held':>12}{'shift found':>13}",
    ]
    for start, end in pairwise(_MINUTES):
        rows = (minute >= start) & (minute < end)
        answers, true_alt_m = replay.answer(night.updates[rows]), night.true_alt_m[rows]
        errors_m = answers["corrected_alt_m"] - true_alt_m
        shift_deg = replay.engine.health().radar_shift_deg.get(str(MOVE.radar_id), np.nan)
        lines.append(
            f"{f'{start} to {end}':<12}{rms(night.updates['alt_m'][rows] - true_alt_m):>8.1f} m{rms(errors_m):>10.1f} m"
            f"{np.mean(abs(errors_m) <= answers['bound95_m']):>12.1%}{shift_deg:>+12.2f}°"
        )
    return "\n".join(lines)
