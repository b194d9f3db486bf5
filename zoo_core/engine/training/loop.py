"""The training loop. Every decision that depends on the clock is the first process's."""

import math
import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import broadcast_object_list

from zoo_core.engine.evaluate import score_items
from zoo_core.engine.processes import Team
from zoo_core.engine.training import run_folder
from zoo_core.engine.training.batches import Batches
from zoo_core.engine.training.learner import Learner, rate_at
from zoo_core.engine.training.run_folder import RunState
from zoo_core.engine.training.teacher import Teacher
from zoo_core.messages import ZooError, progress, say
from zoo_core.models.checkpoint import Config
from zoo_core.models.executor import Executor
from zoo_core.models.model import Model
from zoo_core.models.torch_runtime import TorchRuntime
from zoo_core.tasks.dataset import Item

_SAVE_SECONDS = 60
_TRIAL_STEPS = 3  # in each precision
_LOG_ROWS = 50
_SPACING = 15  # training takes about this many times as long as validation


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, so that the step can end and be saved. The second stops at once."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def handle(number: int, frame: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, previous)


@dataclass
class Run:
    folder: Path
    config: Config
    state: RunState
    learner: Learner
    batches: Batches
    teacher: Teacher | None
    val: list[Item]  # if empty, the last weights are kept
    val_name: str
    views: dict[str, Any]
    team: Team
    began: float  # on the monotonic clock, less the time of earlier sittings
    losses: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    seconds_per_picture: float = 0.0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def _validation_seconds(self) -> float:
        return self.state.validation_seconds or 0.5 * self.seconds_per_picture * len(self.val) / self.batches.processes

    def _validation_is_due(self, done: float, seconds_since: float) -> bool:
        """With epochs, the clock has no say: an unbroken run and a resumed one choose among the same weights."""
        steps, epoch = self.state.step - self.state.validated_step, self.batches.steps_per_epoch
        if done >= 1 or not self.val or steps < max(epoch, 10):
            return done >= 1 and bool(self.val)
        if self.state.minutes is None:
            return steps >= epoch * math.ceil(_SPACING / 2 * len(self.val) / len(self.batches.sampler))
        return done < 0.9 and seconds_since > _SPACING * self._validation_seconds()

    def _progress(self, loop_began: float) -> float:
        if self.state.minutes is None:
            return self.state.step / math.ceil((self.state.epochs or 1) * self.batches.steps_per_epoch)
        closing = (1.1 + 1.5 * len(self.config.recipe["metrics"])) * self._validation_seconds() + 1.5
        room = 60 * self.state.minutes - closing - loop_began
        return (self.seconds - loop_began) / room if room > 0 else 1.0

    def _precision(self) -> bool:
        """Whether this step uses bfloat16. The first steps try both, and the clearly faster one stays."""
        state = self.state
        if state.bfloat16 is None and len(state.step_seconds.get("bfloat16", [])) == _TRIAL_STEPS:
            state.bfloat16 = min(state.step_seconds["bfloat16"]) < 0.85 * min(state.step_seconds["float32"])
            say(f"Training in {'bfloat16' if state.bfloat16 else 'float32'}, which is the faster here.")
        return state.step >= _TRIAL_STEPS if state.bfloat16 is None else state.bfloat16

    def _log(self, done: float, scores: dict[str, float]) -> None:
        state, settings = self.state, self.learner.settings
        row = {"step": state.step, "epoch": state.step / self.batches.steps_per_epoch, "seconds": self.seconds}
        row["lr"] = settings.lr * rate_at(done, settings.warmup)
        row |= {f"loss_{name}": sum(values) / len(values) for name, values in self.losses.items()}
        row |= {f"val_{name}": value for name, value in scores.items()}
        state.history.append({name: value if math.isfinite(value) else None for name, value in row.items()})
        self.losses.clear()

    def _validate(self, done: float) -> None:
        started, accelerator, average = self.seconds, self.learner.accelerator, self.learner.average
        runtime = TorchRuntime(average, accelerator.device, bool(self.state.bfloat16))
        model = Model(Executor.in_training(self.config, average, runtime)).viewed(**self.views)
        scores = score_items(model, self.val, done >= 1, self.team).metrics
        self._log(done, scores)
        better = self.state.best is None or scores[model.task.main_metric] >= self.state.best
        if better and self.team.is_first:
            provenance = self.config.provenance.with_scores(scores, self.val_name)
            run_folder.save_checkpoint(self.folder, replace(self.config, provenance=provenance), average.state_dict())
        self.state.best = scores[model.task.main_metric] if better else self.state.best
        self.state.validation_seconds, self.state.validated_step = self.seconds - started, self.state.step
        shown = "  ".join(f"{name} {value:.3f}" for name, value in scores.items())
        say(f"epoch {self.state.history[-1]['epoch']:.1f}, {self.seconds:.0f} s: {shown}{'  (best)' * better}")

    def _save(self) -> None:
        self.state.seconds = self.seconds
        if self.team.is_first:
            unscored = (self.config, self.learner.average.state_dict()) if self.state.best is None else None
            run_folder.save_progress(self.folder, self.state, self.learner.state(), unscored)

    def _step(self, batch_source: Iterator, done: float, bfloat16: bool) -> float:
        batch, state = next(batch_source), self.state
        if self.teacher:
            batch.targets["teacher"] = self.teacher.targets(batch)
        torch.manual_seed((state.seed * 1_000_003 + state.step) * self.batches.processes + self.batches.rank)
        started = self.seconds
        losses = self.learner.step(batch, state.step, done, bfloat16)
        if losses is None:
            kept = f"The last good checkpoint is kept in {self.folder}" if state.step else "Nothing was saved"
            raise ZooError(f"The loss turned NaN at step {state.step + 1}. {kept}. Try a lower train.lr.")
        taken = self.seconds - started
        self.seconds_per_picture = min(self.seconds_per_picture or math.inf, taken / len(batch.images))
        if state.bfloat16 is None:
            state.step_seconds.setdefault("bfloat16" if bfloat16 else "float32", []).append(taken)
        for name, value in losses.items():
            self.losses[name].append(value)
        state.step += 1
        return sum(losses.values())

    def train(self) -> None:
        state, on_cpu = self.state, self.learner.accelerator.device.type == "cpu"
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = 0 if on_cpu else min(8, max(0, cores - 1))
        done = 0.0
        batch_source = self.batches.starting_at(state.step, lambda: done, workers)
        loop_began = state.setup_seconds = state.setup_seconds or self.seconds
        validated = saved = self.seconds
        logged, first_step = 0.0, state.step
        with _deferred_interrupt() as interrupted, progress("Training", 1) as update:
            while True:
                done = min(1.0, self._progress(loop_began)) if state.step else 0.0
                validate = self._validation_is_due(done, self.seconds - validated)
                save = self.seconds - saved > _SAVE_SECONDS or state.step == 1
                done, validate, save, stop, bfloat16, state.bfloat16 = broadcast_object_list(
                    [done, validate, save, interrupted.is_set(), self._precision(), state.bfloat16]
                )
                if validate and not stop:
                    self._validate(done)
                    validated = self.seconds
                elif self.losses and (done - logged >= 1 / _LOG_ROWS or done >= 1):
                    self._log(logged := done, {})
                if done >= 1 or ((validate or save or stop) and state.step > first_step):
                    self._save()
                    saved = self.seconds
                if stop:
                    say(f"Stopped at step {state.step}. Add --resume to the same command to go on.")
                    raise KeyboardInterrupt
                if done >= 1:
                    break
                loss = self._step(batch_source, done, bfloat16)
                update(done, f"epoch {state.step / self.batches.steps_per_epoch:.1f}  loss {loss:.3f}")
        if self.team.is_first:
            run_folder.save_curves(self.folder, state.history)
        self.learner.accelerator.wait_for_everyone()
