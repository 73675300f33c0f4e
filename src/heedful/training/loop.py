"""The one training loop: update, validate now and then, keep the best model, and save to resume."""

import math
import signal
import time
from collections.abc import Sequence
from typing import Any

from heedful.checkpoints import saved
from heedful.errors import HeedfulError
from heedful.stopping import deferred_signals
from heedful.training.recipes import rate_factor
from heedful.training.report import Report
from heedful.training.run import Run
from heedful.training.team import overwrite, whole

_SAVE_SECONDS = 300  # the most work that a crash can lose
_AVERAGED = 5  # the classic recipe's last checkpoints, from the last fifth of the run


def progress(run: Run, ahead: float = 0.0) -> float:
    """The share of the budget that is spent, `ahead` steps from now."""
    plan, position = run.plan, run.position
    steps = min(plan.get("steps", math.inf), plan.get("epochs", math.inf) * run.steps_per_epoch)
    seconds = position.seconds + ahead * position.seconds / max(1, position.step)
    return max((position.step + ahead) / steps, seconds / (60 * plan.get("minutes", math.inf)))


def fit(run: Run, examples: Sequence[Any], report: Report) -> None:
    """Train until the budget is spent. The leader validates on `examples`."""
    plan, position, team = run.plan, run.position, run.team
    began, last_save = time.monotonic() - position.seconds, position.seconds
    if progress(run) < 0.8:  # a larger budget has moved the end
        run.average, position.averaged = {}, 0
    if run.folder.replaced.exists():
        report.say(f"The earlier model stays in {run.folder.replaced} until this run has finished.")
    with deferred_signals() as caught:  # a signal waits for the step and the save
        while (before := progress(run)) < 1:
            loss, norm = run.gradients(run.next_records())
            if not math.isfinite(loss + norm):
                kept = (
                    "The best model so far is kept"
                    if run.folder.weights.exists()
                    else "No model was saved"
                )
                raise HeedfulError(
                    f"The loss stopped being a finite number at step {position.step + 1}. {kept}. "
                    f"{_advice(run)}"
                )
            factor = rate_factor(plan, position.step + 1, progress(run, ahead=0.5))
            position.step += 1
            run.optimizer.update(position.step, factor)
            # All go by the leader's clock, and all stop if one is told to.
            position.seconds, stop = team.add_up(
                [(time.monotonic() - began) * team.leads, len(caught)]
            )
            now = min(1.0, progress(run))
            report.step(position, now, loss, factor)
            marks = 4 * (_AVERAGED + 1)
            if plan.get("recipe") == "classic" and int(now * marks) > max(
                int(before * marks), marks - _AVERAGED
            ):
                _add_to_average(run)
            if int(now * plan["validations"]) > int(before * plan["validations"]):
                _validate(run, examples, report)
            if stop or now == 1 or position.seconds - last_save > _SAVE_SECONDS:
                run.save_state()
                last_save = position.seconds
            if stop and now < 1:
                if team.add_up([team.leads and not run.folder.weights.exists()])[0]:
                    run.save_model({"step": position.step})
                report.say(f"Stopped and saved at step {position.step}. Go on with --resume.")
                team.wait()
                caught[:] = caught or [signal.SIGTERM]
                return
        if team.add_up([team.leads and not run.folder.weights.exists()])[0]:
            _validate(run, examples, report)
        if position.averaged > 1:
            for name, parameter in run.learner.named_parameters():
                overwrite(parameter, run.average[name] / position.averaged)
            _validate(run, examples, report, averaged=position.averaged)
        team.wait()
        if team.leads:
            run.folder.tidy_up()


def _advice(run: Run) -> str:
    rates = "--learning-rate" + " and --muon-rate" * (run.plan["optimizer"] == "muon")
    return f"Lower {rates}, and go on from the last save with --resume."


def _add_to_average(run: Run) -> None:
    run.position.averaged += 1
    for name, parameter in run.learner.named_parameters():
        run.average[name] = whole(parameter) + run.average.get(name, 0)


def _validate(run: Run, examples: Sequence[Any], report: Report, **more: Any) -> None:
    """Measure, and save the model if it is the best so far."""
    measures, scores = run.validation_losses()
    if not math.isfinite(measures["loss"]):
        raise HeedfulError(f"The validation loss is not a finite number. {_advice(run)}")
    if run.model.config.predicts_tokens:
        measures["perplexity"] = math.exp(min(700, measures["loss"]))
    better, samples = False, []
    if run.team.leads:
        if not run.plan.get("shard"):  # no one process holds a sharded model to decode with
            try:
                judged = run.objective.judge_scored(examples, scores)
            except Exception:
                run.save_state()
                raise
            measures |= {key: value for key, value in judged.items() if isinstance(value, float)}
            samples = run.objective.samples(examples) if report.visible else []
        best = (
            saved.read_notes(run.folder.weights).get("measures")
            if run.folder.weights.exists()
            else None
        )
        better = best is None or run.objective.rank(measures) > run.objective.rank(best)
        report.validation(run.position, measures | more, samples, better)
    if run.team.add_up([better])[0]:
        run.save_model({"step": run.position.step, "measures": measures})
