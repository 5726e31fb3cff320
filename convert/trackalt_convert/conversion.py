"""From a training run to a model: convert, choose the stages, calibrate the bounds, and measure."""

import logging

import numpy as np

from trackalt_analysis import progress
from trackalt_analysis.by_track import Ints
from trackalt_analysis.scores import rms, rmse_gain_interval, score
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import ANSWER, Answers, Floats
from trackalt_convert.bounds import OTHER_DAY_WIDENING, SHIPPED_WIDENING, bound_scales, flat_bound_m
from trackalt_convert.edge_tpu import compiled_for_coral
from trackalt_convert.trial import Converted, Trial
from trackalt_edge.inference.networks import Networks
from trackalt_edge.model.file import Model
from trackalt_edge.model.manifest import Manifest, StageScore
from trackalt_edge.site_model import Stage
from trackalt_train.run_folder import Run

log = logging.getLogger("trackalt")

STAGE_NAMES = {
    Stage.NONE: "none",
    Stage.CONSTANT: "constant",
    Stage.PHYSICS: "physics",
    Stage.NETWORK: "physics+cnn-lstm",
}
PLAIN_STAGE_NAMES = {Stage.NONE: "none", Stage.CONSTANT: "constant", Stage.NETWORK: "cnn-lstm"}
PRESSURE_STAGE_NAMES = {stage: STAGE_NAMES[stage] for stage in (Stage.PHYSICS, Stage.NETWORK)}
# Resampling many flights can make a trifle look certain. A stage must also lower the RMSE by this share.
LEAST_GAIN = 0.005
# The CNN-LSTM only refines a physics stage that has proved itself, and each fold's is weaker than the one that ships.
# So less evidence will do for it.
CONFIDENCE, REFINING_CONFIDENCE = 0.95, 0.8
SAMPLE_UPDATES = 256
# A bound that follows the model must be this much narrower on average than one for all, which cannot run wild.
FLAT_PREFERENCE = 1.1
# What follows the folds' trials takes about as long as this many of them.
MEASURING_TRIALS = 4


def _gains_without_any_flight(own_m: Floats, other_m: Floats, flight: Ints) -> bool:
    """Whether the other stage is better by `LEAST_GAIN` on all the flights, and still is with any one left out."""
    gains_m2 = np.bincount(np.unique(flight, return_inverse=True)[1], ((1 - LEAST_GAIN) * own_m) ** 2 - other_m**2)
    return bool(gains_m2.sum() > gains_m2.max(initial=0) * (len(gains_m2) > 1))


def choose_stage(
    errors_m: dict[Stage, Floats], group: Ints, flight: Ints, names: dict[Stage, str]
) -> tuple[Stage, str]:
    """The simplest stage that no other clearly beats, and why. A group is a flight, or a stretch of one."""
    beaten = ""
    for stage, own_m in errors_m.items():
        confidence = REFINING_CONFIDENCE if stage == Stage.PHYSICS else CONFIDENCE
        gains = {
            other: rmse_gain_interval(own_m, other_m, group, confidence=confidence)
            for other, other_m in errors_m.items()
            if other > stage
        }
        clear = [
            other
            for other, (low_m, _) in gains.items()
            if low_m > 0 and _gains_without_any_flight(own_m, errors_m[other], flight)
        ]
        if not clear:
            rest = ["nothing more complex clearly does better"] * bool(gains)
            return stage, ", and ".join([beaten] * bool(beaten) + rest)
        low_m, high_m = gains[clear[0]]
        interval = f"{low_m:.1f} to {high_m:.1f} m ({confidence:.0%} interval over held-out flights)"
        beaten = f"{names[clear[0]]} beats {names[stage]} by {interval}"
    raise AssertionError("the most complex stage has no rival")


def _judge(
    run: Run, final: Converted, names: dict[Stage, str], forced: Stage | None, manifest: Manifest, reach: progress.Reach
) -> dict[str, float]:
    """Fill in the manifest's figures, and return the site's settings."""
    examples, held_out = run.examples, np.any(run.split.folds, axis=0)
    trials, count = [], len(run.fold_fits)
    for done, fit in enumerate(run.fold_fits, 1):
        trials.append(Trial(Converted.of(fit, run.config), run))
        reach(done / (count + MEASURING_TRIALS))
    folds = list(zip(trials, run.split.folds, strict=True))

    def pooled(settings: list[dict[str, float]], in_float: bool = False) -> Answers:
        """Each update's answer from the model that never saw it."""
        answers = np.zeros(len(examples), ANSWER)
        for (trial, rows), own in zip(folds, settings, strict=True):
            answers[rows] = trial.answers(trial.float_outputs(rows) if in_float else trial.int8_outputs, **own)[rows]
        return answers

    def errors_m(answers: Answers) -> Floats:
        return np.asarray(examples.correction_m - np.nan_to_num(answers["correction_m"]))[held_out]

    candidates = {stage: errors_m(pooled([{"stage": stage}] * len(folds))) for stage in names}
    manifest.candidates = [StageScore(names[stage], round(rms(own_m), 2)) for stage, own_m in candidates.items()]
    if forced is not None:
        stage, manifest.reason = forced, "set with --stages"
    elif run.air:  # what the CNN-LSTM adds here is small beside each aircraft's own offset, and hard to prove
        stage = min(candidates, key=lambda stage: rms(candidates[stage]))
        manifest.reason = "the physics is the atmosphere, and this has the lower RMSE on held-out flights"
    else:
        stage, manifest.reason = choose_stage(candidates, run.split.group[held_out], run.split.flight[held_out], names)

    widening = 1.0 if run.split.across_days else OTHER_DAY_WIDENING
    if run.air:  # a receiver checks these bounds all the time, so they need no room for another day
        widening = 1 / SHIPPED_WIDENING
    settings: list[dict[str, float]] = [{"stage": stage} for _ in range(1 + len(folds))]
    final_trial = Trial(final, run)
    for name, fallback in (("bound_scale", False), ("fallback_bound_scale", True)):
        scale, fold_scales = bound_scales(final_trial, folds, examples.correction_m, stage, fallback)
        for own, value in zip(settings, [scale, *fold_scales], strict=True):
            own[name] = widening * value
    # Where the finer stages were of no use, their idea of the error may be none either.
    flat_m = widening * flat_bound_m(candidates[stage])
    if stage <= Stage.CONSTANT and flat_m < FLAT_PREFERENCE * pooled(settings[1:])["bound95_m"][held_out].mean():
        settings = [own | {"flat_bound_m": flat_m} for own in settings]

    reach((count + MEASURING_TRIALS / 2) / (count + MEASURING_TRIALS))
    scores = score(examples.updates, pooled(settings[1:]), np.where(held_out, examples.true_alt_m, np.nan))
    manifest.held_out = run.split.flights_in(held_out, examples.updates["time"])
    manifest.tracker_rmse_m, manifest.int8_rmse_m = scores.tracker_rmse_m, scores.corrected_rmse_m
    manifest.float_rmse_m, manifest.mean_bound95_m = rms(errors_m(pooled(settings[1:], True))), scores.mean_bound95_m
    if run.air:  # the error levels here are of what the atmosphere leaves, and say nothing of the device's
        manifest.tracker_rmse_m = rms((examples.correction_m + run.air.lift_m)[held_out])
    else:
        manifest.error_r2, manifest.window_r2 = scores.error_r2, scores.window_r2
    return settings[0]


def convert(run: Run, stages: str | None = None, coral: bool = False) -> Model:
    """The model to ship. `stages` overrides the choice that held-out flights would make."""
    names = PRESSURE_STAGE_NAMES if run.air else STAGE_NAMES if run.config.physics else PLAIN_STAGE_NAMES
    forced = {name: stage for stage, name in names.items()}.get(stages or "")
    if stages and forced is None:
        raise InputError(f"This run has no stages called {stages!r}. Give one of {', '.join(names.values())}.")
    log.info("Converting to int8, and measuring on held-out flights.")
    final = Converted.of(run.fit, run.config)
    for_coral = compiled_for_coral(final.fixed_shape()) if coral else []
    manifest = Manifest(stages="", reason="set with --stages", datum=run.training.datum, training=run.training)
    settings: dict[str, float] = {"stage": forced or Stage.NONE, "validated": forced is not None}
    if run.split.folds:
        with progress.step("Converting") as reach:
            settings = _judge(run, final, names, forced, manifest, reach)
    elif forced is None:
        manifest.reason = "no correction could be checked, so every answer is `outside`"
        settings["flat_bound_m"] = flat_bound_m(run.examples.correction_m[run.examples.labelled])
    site_model = run.fit.site_model.copy()
    for name, value in settings.items():
        site_model.site[name] = value
    manifest.stages = (STAGE_NAMES | names)[Stage(int(settings["stage"]))]

    probes = Networks(site_model, final.cnn_lstm, final.svm).probes()
    sample = run.examples.updates[-SAMPLE_UPDATES:]
    return Model(manifest, site_model, final.cnn_lstm, final.svm, sample, probes, *for_coral)
