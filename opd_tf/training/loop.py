"""Runs `fit` to a budget of steps or minutes, keeping the best weights and a checkpoint."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from opd_tf.errors import InputError
from opd_tf.frames.quality import keeps_structures
from opd_tf.frames.registration import Progress, silent
from opd_tf.training.bursts import Source
from opd_tf.training.checkpoint import Checkpoint
from opd_tf.training.muon import Muon
from opd_tf.training.pipeline import make_dataset
from opd_tf.training.recipe import Recipe
from opd_tf.training.strategy import Strategy
from opd_tf.training.validation import Validation

log = logging.getLogger(__name__)

VALIDATIONS = 8
CHECKPOINT_SECONDS = 30
WARM_UP_STEPS = 30


def fastest_precision() -> str:
    """Time a convolution both ways: bfloat16 is 2x faster on some CPUs, 15x slower on others."""

    def seconds(dtype: tf.DType) -> float:
        images, kernel = tf.ones((8, 32, 32, 64), dtype), tf.ones((3, 3, 64, 64), dtype)
        convolve = tf.function(lambda x, k: tf.nn.conv2d(x, k, 1, "SAME"), autograph=False)
        times = []
        for _ in range(8):
            start = time.perf_counter()
            convolve(images, kernel).numpy()
            times.append(time.perf_counter() - start)
        return min(times)

    return "mixed_bfloat16" if seconds(tf.bfloat16) < 0.85 * seconds(tf.float32) else "float32"


def learning_rate(recipe: Recipe, step: int, progress: float) -> float:
    """The rate at a step, with `progress` running from 0 to 1."""
    # Long runs and runs from trained weights are limited by the noise of the updates.
    usual = 7e-4 if recipe.init or recipe.optimizer == "adam" else 3e-3
    peak = recipe.learning_rate or usual * min(1, 2000 / recipe.length) ** 0.3
    if recipe.schedule == "halving":
        # The paper halves the rate every 10 of its 300 epochs.
        return peak * 0.5 ** int(30 * progress)
    if recipe.schedule == "drops":
        return peak * 10 ** -(0.5 * (progress >= 4 / 6) + 0.5 * (progress >= 5 / 6))
    return peak * min(1, (step + 1) / WARM_UP_STEPS, max(0, 1 - progress) / 0.8)


class _Steering(keras.callbacks.Callback):
    """Sets the learning rate, validates, saves, and stops when the budget is spent."""

    def __init__(
        self,
        recipe: Recipe,
        state: Checkpoint,
        check: Validation,
        folder: Path | None,
        bar: Iterator[int],
    ) -> None:
        super().__init__()
        self.recipe, self.state, self.check = recipe, state, check
        self.folder, self.bar = folder, bar
        self.clock = self.saved = time.monotonic()
        self.diverged, self.percent = False, 0

    def progress(self) -> float:
        by_steps = self.state.step / (self.recipe.steps or math.inf)
        return min(1, max(by_steps, self.state.seconds / 60 / (self.recipe.minutes or math.inf)))

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        rate = learning_rate(self.recipe, self.state.step, self.progress())
        self.model.optimizer.learning_rate.assign(rate)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            self.diverged = self.model.stop_training = True
            return
        before, now = self.progress(), time.monotonic()
        self.state.step += 1
        self.state.seconds += now - self.clock
        self.clock = now
        after = self.progress()
        due = int(after * VALIDATIONS) > int(before * VALIDATIONS)
        if due:
            self.validate()
        if self.folder and (due or now - self.saved > CHECKPOINT_SECONDS):
            self.save(self.folder)
        while self.percent < int(100 * after):
            self.percent = next(self.bar, 100)
        self.model.stop_training = after >= 1

    def validate(self) -> None:
        state, score = self.state, self.check.score()
        state.record(score)
        better = score.error < state.history[state.best_index]["error"]
        safe = not self.recipe.guard or keeps_structures(score.kept, state.history[0]["kept"])
        if not state.best or (better and safe):
            state.best, state.best_index = self.model.network.get_weights(), len(state.history) - 1
        log.info(
            "step %d: estimated PSNR %.2f dB on one frame; fusion %+.2f dB over the plain mean; "
            "%.0f%% of small structures kept",
            *(state.step, score.psnr, score.gain, 100 * score.kept),
        )

    def rescore(self) -> None:
        """A new budget brings other crops, so the best weights must be scored on those."""
        self.model.network.set_weights(self.state.best)
        self.state.history[self.state.best_index].update(asdict(self.check.score()))
        self.model.network.set_weights(self.state.last)
        self.validate()
        if self.folder:
            self.save(self.folder)

    def save(self, folder: Path) -> None:
        self.state.last = self.model.network.get_weights()
        self.state.optimizer = [variable.numpy() for variable in self.model.optimizer.variables]
        self.state.write(folder)
        self.saved = time.monotonic()


def make_optimizer(recipe: Recipe, precision: str) -> keras.Optimizer:
    """The recipe's optimiser. Its learning rate is set at every step."""
    if recipe.optimizer == "adam":
        return keras.optimizers.AdamW(weight_decay=recipe.weight_decay, epsilon=1e-8)
    return Muon(weight_decay=recipe.weight_decay, matrix_dtype=precision.removeprefix("mixed_"))


def run(
    strategy: Strategy,
    sources: tuple[Source, Source],
    recipe: Recipe,
    state: Checkpoint,
    folder: Path | None = None,
    progress: Progress = silent,
) -> None:
    """Train on the first source and validate on the second, from `state` and updating it."""
    optimizer = make_optimizer(recipe, state.precision)
    strategy.compile(optimizer=optimizer, jit_compile=False, auto_scale_loss=False)
    optimizer.build(strategy.learned)
    if state.last:
        strategy.network.set_weights(state.last)
        optimizer.set_weights(state.optimizer)
    check = Validation(strategy, sources[1], recipe)
    steering = _Steering(recipe, state, check, folder, iter(progress(range(100), "Training")))
    steering.set_model(strategy)
    if not state.history:
        steering.validate()
    elif state.history[state.best_index].get("crops") != check.size:
        steering.rescore()
    if steering.progress() < 1:
        dataset = make_dataset(sources[0], recipe, state.step)
        strategy.fit(dataset, steps_per_epoch=2**31, callbacks=[steering], verbose=0, shuffle=False)
    if steering.diverged and not state.best_index:
        raise InputError(f"Training diverged at step {state.step}. Lower the learning_rate.")
    if steering.diverged:
        log.warning("Training diverged at step %d. Keeping the best earlier weights.", state.step)
    elif not state.best_index:
        log.warning(
            "No trained weights validated better while keeping small structures. "
            "Keeping the starting weights."
        )
