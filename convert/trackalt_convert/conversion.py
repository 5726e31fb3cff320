"""From a training run to a model: convert, choose the stages, calibrate the bounds, and measure."""

import logging
from collections.abc import Callable

import numpy as np

from trackalt_analysis.runs import Ints, Mask
from trackalt_analysis.scores import rms, rmse_gain_interval, score
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import ANSWER, Answers, Floats
from trackalt_convert.edge_tpu import compiled_for_coral
from trackalt_convert.trial import Converted, Trial
from trackalt_edge.engine import Engine
from trackalt_edge.guard import OUTSIDE_WIDENING
from trackalt_edge.manifest import Manifest, StageScore
from trackalt_edge.model_file import Model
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
# Resampling many flights can make a trifle look certain. A stage must also lower the RMSE by this share.
LEAST_GAIN = 0.005
SELF_TEST_UPDATES = 256
COVERAGE = 0.95


def choose_stage(errors_m: dict[Stage, Floats], group: Ints, names: dict[Stage, str]) -> tuple[Stage, str]:
    """The simplest stage that no other clearly beats, and why."""
    beaten = ""
    for stage, own_m in errors_m.items():
        gains = {
            other: rmse_gain_interval(own_m, other_m, group) for other, other_m in errors_m.items() if other > stage
        }
        clear = [
            other
            for other, (low_m, _) in gains.items()
            if low_m > 0 and rms(errors_m[other]) < (1 - LEAST_GAIN) * rms(own_m)
        ]
        if not clear:
            rest = ["nothing more complex clearly does better"] * bool(gains)
            return stage, ", and ".join([beaten] * bool(beaten) + rest)
        low_m, high_m = gains[clear[0]]
        interval = f"{low_m:.1f} to {high_m:.1f} m (95% interval over held-out flights)"
        beaten = f"{names[clear[0]]} beats {names[stage]} by {interval}"
    raise AssertionError("the most complex stage has no rival")


def _bound_scale(error_m: Floats, bound_m: Floats) -> float:
    """What the bounds must be multiplied by to hold 95 errors in 100."""
    return max(float(np.quantile(np.abs(error_m) / bound_m, COVERAGE, method="higher")), 0.1) if len(error_m) else 1.0


def _judge(
    run: Run, final: Converted, names: dict[Stage, str], forced: Stage | None, manifest: Manifest
) -> dict[str, float]:
    """Fill in the manifest's figures, and return the site's settings."""
    examples = run.examples
    models = [Converted.of(fit, run.config) for fit in run.fold_fits] or [final]
    trials = [Trial(model, examples.updates) for model in models]
    held_out = [fold.choose | fold.report for fold in run.folds]
    choose, report = (np.any([getattr(fold, part) for fold in run.folds], axis=0) for part in ("choose", "report"))

    def pooled(answers_of: Callable[[Trial, Mask], Answers]) -> Answers:
        """Each held-out update's answer from the model that never saw it."""
        answers = np.zeros(len(examples), ANSWER)
        for trial, rows in zip(trials, held_out, strict=True):
            answers[rows] = answers_of(trial, rows)[rows]
        return answers

    def int8(**settings: float) -> Answers:
        return pooled(lambda trial, _: trial.answers(trial.int8_outputs, **settings))

    def errors_m(answers: Answers) -> Floats:
        return np.asarray(examples.correction_m - np.nan_to_num(answers["correction_m"]))

    candidates = {stage: errors_m(int8(stage=stage))[choose] for stage in names}
    manifest.candidates = [StageScore(names[stage], round(rms(own_m), 2)) for stage, own_m in candidates.items()]
    stage, manifest.reason = (
        (forced, "set with --stages") if forced is not None else choose_stage(candidates, run.group[choose], names)
    )

    answers = int8(stage=stage)
    usable = np.sum(
        [np.where(rows, trial.estimates["usable_stage"], 0) for trial, rows in zip(trials, held_out, strict=True)],
        axis=0,
    )
    usual = report & (usable == Stage.NETWORK)
    settings = {"stage": stage, "bound_scale": _bound_scale(errors_m(answers)[usual], answers["bound95_m"][usual])}
    floats = pooled(lambda trial, rows: trial.answers(trial.float_outputs(rows), **settings))
    answers = pooled(lambda trial, _: trial.fallback_answers(stage=stage))
    fallback = report & (usable != Stage.NONE)
    settings["fallback_bound_scale"] = _bound_scale(
        errors_m(answers)[fallback], answers["bound95_m"][fallback] / OUTSIDE_WIDENING
    )

    scores = score(examples.updates, int8(**settings), np.where(report, examples.true_alt_m, np.nan))
    manifest.tracker_rmse_m, manifest.int8_rmse_m = scores.tracker_rmse_m, scores.corrected_rmse_m
    manifest.float_rmse_m, manifest.mean_bound95_m = rms(errors_m(floats)[report]), scores.mean_bound95_m
    manifest.error_r2, manifest.window_r2 = scores.error_r2, scores.window_r2
    return settings


def convert(run: Run, stages: str | None = None, coral: bool = False) -> Model:
    """The model to ship. `stages` overrides the choice that held-out flights would make."""
    names = STAGE_NAMES if run.config.physics else PLAIN_STAGE_NAMES
    forced = {name: stage for stage, name in names.items()}.get(stages or "")
    if stages and forced is None:
        raise InputError(f"This run has no stages called {stages!r}. Give one of {', '.join(names.values())}.")
    log.info("Converting to int8, and measuring on held-out flights.")
    final = Converted.of(run.fit, run.config)
    for_coral = compiled_for_coral(final.fixed_shape()) if coral else []
    manifest = Manifest(stages="", reason="set with --stages", datum=run.training.datum, training=run.training)
    settings: dict[str, float] = {"stage": forced or Stage.NONE, "validated": forced is not None}
    if run.folds:
        settings = _judge(run, final, names, forced, manifest)
    elif forced is None:
        manifest.reason = "no correction could be checked, so every answer is `outside`"
    site_model = run.fit.site_model.copy()
    for name, value in settings.items():
        site_model.site[name] = value
    manifest.stages = names[Stage(int(settings["stage"]))]

    updates = run.examples.updates[-SELF_TEST_UPDATES:]
    model = Model(manifest, site_model, final.cnn_lstm, final.svm, updates[:0], np.zeros(0, ANSWER), *for_coral)
    model.test_updates, model.test_answers = updates, Engine(model).answer(updates)
    return model
