"""Trains to a budget of steps or minutes, keeping the best weights and a checkpoint."""

import json
import logging
import math
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import keras
import tensorflow as tf

from opd_tf.errors import InputError
from opd_tf.frames.quality import keeps_structures
from opd_tf.frames.registration import Progress, silent
from opd_tf.training.board import Board
from opd_tf.training.bursts import Source
from opd_tf.training.checkpoint import Checkpoint
from opd_tf.training.cluster import Cluster
from opd_tf.training.muon import Muon
from opd_tf.training.recipe import Recipe
from opd_tf.training.strategy import Strategy
from opd_tf.training.validation import Validation

log = logging.getLogger(__name__)

VALIDATIONS = 8
CHECKING_SHARE = 0.15
CHECKPOINT_SECONDS = 30
WARM_UP_STEPS = 30


class Diverged(InputError):
    """The loss stopped being finite before any weights had improved."""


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
    if recipe.schedule == "constant":
        return peak
    if recipe.schedule == "drops":
        return peak * 10 ** -(0.5 * (progress >= 4 / 6) + 0.5 * (progress >= 5 / 6))
    return peak * min(1, (step + 1) / WARM_UP_STEPS, max(0, 1 - progress) / 0.8)


def make_optimizer(recipe: Recipe, precision: str) -> keras.Optimizer:
    """The recipe's optimiser. Its learning rate is set at every step."""
    if recipe.optimizer == "adam":
        return keras.optimizers.AdamW(weight_decay=recipe.weight_decay, epsilon=1e-8)
    return Muon(weight_decay=recipe.weight_decay, matrix_dtype=precision.removeprefix("mixed_"))


class _Run:
    """A run between its steps: it validates, keeps the best weights, saves and reports."""

    def __init__(
        self,
        strategy: Strategy,
        check: Validation,
        recipe: Recipe,
        state: Checkpoint,
        folder: Path | None,
    ) -> None:
        self.strategy, self.check, self.recipe, self.state = strategy, check, recipe, state
        self.folder, self.board, self.saved = folder, Board(folder), time.monotonic()

    def progress(self) -> float:
        by_steps = self.state.step / (self.recipe.steps or math.inf)
        return min(1, max(by_steps, self.state.seconds / 60 / (self.recipe.minutes or math.inf)))

    def train(
        self, step: Callable[[float, float], tuple[float, float]], bar: Iterator[int]
    ) -> bool:
        """Take steps until the budget is spent. Returns False if the loss stops being finite."""
        state, origin = self.state, time.monotonic() - self.state.seconds
        losses, percent, checking, checked = [], 0, 0.0, False
        while (before := self.progress()) < 1:
            rate = learning_rate(self.recipe, state.step, before)
            loss, seconds = step(rate, time.monotonic() - origin)
            if not math.isfinite(loss):
                return False
            losses.append(loss)
            checking += checked * (seconds - state.seconds)
            state.step, state.seconds = state.step + 1, seconds
            after = self.progress()
            due = int(after * VALIDATIONS) > int(before * VALIDATIONS)
            # With a slow network, validation would eat a budget in minutes.
            affordable = not self.recipe.minutes or checking < CHECKING_SHARE * seconds
            if checked := after >= 1 or (due and affordable):
                self.validate()
            if due or time.monotonic() - self.saved > CHECKPOINT_SECONDS:
                self.save()
            if percent < int(100 * after):
                self.board.curves("training", state.step, {"loss": fmean(losses), "rate": rate})
                losses.clear()
            while percent < int(100 * after):
                percent = next(bar, 100)
        return True

    def validate(self) -> None:
        state, score = self.state, self.check.score()
        state.record(score)
        better = score.error < state.history[state.best_index]["error"]
        safe = not self.recipe.guard or keeps_structures(score.kept, state.history[0]["kept"])
        if not state.best or (better and safe):
            state.best = self.strategy.network.get_weights()
            state.best_index = len(state.history) - 1
        log.info(
            "step %d: estimated PSNR %.2f dB on one frame; fusion %+.2f dB over the plain mean; "
            "%.0f%% of small structures kept",
            *(state.step, score.psnr, score.gain, 100 * score.kept),
        )
        if self.folder:
            curves = {name: getattr(score, name) for name in ("psnr", "gain", "kept")}
            self.board.curves("validation", state.step, curves)
            self.board.pictures(state.step, self.check.pictures())

    def rescore(self) -> None:
        """A new budget brings other crops, so the best weights must be scored on those."""
        self.strategy.network.set_weights(self.state.best)
        self.state.history[self.state.best_index].update(asdict(self.check.score()))
        self.strategy.network.set_weights(self.state.last)
        self.validate()
        self.save()

    def save(self) -> None:
        if self.folder:
            self.state.last = self.strategy.network.get_weights()
            self.state.optimizer = [v.numpy() for v in self.strategy.optimizer.variables]
            self.state.write(self.folder)
        self.saved = time.monotonic()


def run(
    strategy: Strategy,
    sources: tuple[Source, Source],
    recipe: Recipe,
    state: Checkpoint,
    cluster: Cluster,
    folder: Path | None = None,
    progress: Progress = silent,
) -> bool:
    """Train on the first source and validate on the second, from `state` and updating it.

    The strategy must have been made in the cluster's scope. Only the chief writes to `folder`.
    Returns False if the run diverged, but had improved before that.
    """
    cluster.check(recipe, zlib.crc32(json.dumps([state.run, state.step]).encode()))
    with cluster.scope():
        optimizer = make_optimizer(recipe, state.precision)
        strategy.compile(optimizer=optimizer, jit_compile=False, auto_scale_loss=False)
        optimizer.build(strategy.learned)
        if state.last:
            strategy.network.set_weights(state.last)
            optimizer.set_weights(state.optimizer)
    check = Validation(strategy, sources[1], recipe)
    current = _Run(strategy, check, recipe, state, folder if cluster.is_chief else None)
    if not state.history:
        current.validate()
    elif state.history[state.best_index].get("crops") != check.size:
        current.rescore()
    diverged = current.progress() < 1 and not current.train(
        cluster.stepper(strategy, sources[0], recipe, state.step),
        iter(progress(range(100), "Training")),
    )
    if diverged and not state.best_index:
        raise Diverged(f"Training diverged at step {state.step}. Lower the learning_rate.")
    if diverged:
        log.warning("Training diverged at step %d. Keeping the best earlier weights.", state.step)
    return not diverged
