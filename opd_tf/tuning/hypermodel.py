"""The `keras_tuner.HyperModel`: trains a point of the space with the trainer, and scores it."""

import logging
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import keras_tuner
import tensorflow as tf

from opd_tf.errors import InputError
from opd_tf.frames.quality import keeps_structures
from opd_tf.frames.registration import Progress, silent
from opd_tf.inference.model import Model, load
from opd_tf.networks import Network, build_network
from opd_tf.training import trainer
from opd_tf.training.checkpoint import Checkpoint
from opd_tf.training.loop import Diverged
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.training.sources import Data
from opd_tf.tuning.cost import multiply_adds
from opd_tf.tuning.objective import Objective, Use, check_use
from opd_tf.tuning.results import Fault, Trial
from opd_tf.tuning.space import Space, Values

EPOCH_MINUTES = 0.5
FLOOR_DB = 4.0


@contextmanager
def _hushed() -> Iterator[None]:
    """A trial's own validations and warnings are not news, nor is it that each one traces anew."""
    loggers = (logging.getLogger("opd_tf.training"), tf.get_logger())
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


class DenoiserHyperModel(keras_tuner.HyperModel):
    """A space of denoisers for any KerasTuner tuner, scored with no clean image.

    The scenes are aligned once, and `tuner.search()` takes no data. The `objective` is the
    estimated PSNR. A trial that diverges or erases small structures scores below all others.
    It is not failed, since KerasTuner ends a search after a few trials that fail.

    Args:
        scenes: as for `train`.
        use: `fuse` scores a fusion, by each strategy's own rule; `single` scores one frame.
        init: a model that every trial starts from. Its size is then not searched.
        recipe: the settings that are not searched, and the defaults of those that are.
        max_cost: the most multiply-adds that a network may spend on a pixel.
        minutes, steps: the length of one of the tuner's epochs, half a minute by default.
        checkpoints: a folder for the trials' state, from which they go on when promoted or
            resumed. The default is a temporary one.
        **settings: any other setting of a recipe.

    Example:
        >>> space = DenoiserHyperModel("scans/", minutes=0.25)
        >>> tuner = keras_tuner.Hyperband(space, space.objective, max_epochs=9)
        >>> tuner.search()
        >>> model = space.model(tuner.get_best_hyperparameters()[0])
    """

    objective = keras_tuner.Objective("score", "max")

    def __init__(
        self,
        scenes: Any,
        use: Use = "fuse",
        *,
        init: str | os.PathLike[str] | Model | None = None,
        recipe: str | os.PathLike[str] | Recipe | None = None,
        max_cost: float | None = None,
        minutes: float | None = None,
        steps: int | None = None,
        checkpoints: str | os.PathLike[str] | None = None,
        name: str = "custom",
        axes: str | None = None,
        rgb: bool | None = None,
        progress: Progress = silent,
        **settings: Any,
    ) -> None:
        super().__init__(name)
        check_use(use)
        if minutes is None and steps is None:
            minutes = EPOCH_MINUTES
        origin = init.card.name if isinstance(init, Model) else init and os.fspath(init)
        plan = load_recipe(recipe, init=origin, minutes=minutes, steps=steps, **settings)
        self.parent = init if isinstance(init, Model) else load(plan.init) if plan.init else None
        given = self.parent.card.architecture if self.parent else None
        with _hushed():
            self.space = Space(plan, given, max_cost)
        self.use, self._reading = use, (scenes, plan, self.parent, axes, rgb, progress)
        if checkpoints is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="opd-tf-")
            checkpoints = self._scratch.name
        self.checkpoints = Path(checkpoints)

    @cached_property
    def data(self) -> Data:
        """The aligned scenes and their split, which all trials share."""
        return trainer.prepare(*self._reading)

    @cached_property
    def scorer(self) -> Objective:
        """The held-out crops that all trials are scored on."""
        return Objective(self.data, self.space.base, self.use)

    @cached_property
    def _kept_at_start(self) -> float:
        return self.scorer.kept(self.parent) if self.parent else 1.0

    def build(self, hp: keras_tuner.HyperParameters) -> Network:
        """The trial's network, untrained. `fit` gives it its weights."""
        card = trainer.describe(self.data, self.recipe(hp), self.parent, self.name)
        return build_network(**card["architecture"])

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: Network,
        epochs: int = 1,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        **unused: Any,
    ) -> dict[str, float]:
        """Train until `epochs` epochs are done in all, and return the trial's metrics."""
        trial, trained = self.run(self.space.declare(hp), epochs)
        if trained:
            model.set_weights(trained.network.get_weights())
        logs = self.metrics(trial)
        # Tuners store a trial's weights from a callback, at the end of an epoch.
        listeners = keras.callbacks.CallbackList(list(callbacks), model=model)
        listeners.on_train_begin()
        listeners.on_epoch_begin(epochs - 1)
        listeners.on_epoch_end(epochs - 1, logs)
        listeners.on_train_end(logs)
        return logs

    def metrics(self, trial: Trial) -> dict[str, float]:
        """What a tuner is told of a trial."""
        # A short trial may trail the plain mean and still be the one to train on.
        floor = self.scorer.plain - FLOOR_DB
        score = floor - 1 if trial.fault or trial.psnr is None else max(trial.psnr, floor)
        return {self.objective.name: score, **trial.metrics()}

    def recipe(self, hp: keras_tuner.HyperParameters) -> Recipe:
        """The recipe of a trial, at its length."""
        return self.plan(self.space.declare(hp), hp.values.get("tuner/epochs", 1))

    def model(self, hp: keras_tuner.HyperParameters) -> Model:
        """A trial's model, which is trained now unless its checkpoint is at hand."""
        trial, trained = self.run(self.space.declare(hp), hp.values.get("tuner/epochs", 1))
        if trained is None or trial.fault:
            raise InputError(f"This trial has no usable model: {trial.fault.text}.")
        return trained

    def plan(self, values: Values, epochs: float) -> Recipe:
        """The recipe that trains a point for so many epochs."""
        minutes, steps = self.space.base.minutes, self.space.base.steps
        return self.space.recipe(
            values, minutes=minutes and epochs * minutes, steps=steps and round(epochs * steps)
        )

    def folder(self, values: Values) -> Path:
        """A point's checkpoints. Its values name it, so a promoted trial finds its own past."""
        return self.checkpoints / "_".join(str(value) for _, value in sorted(values.items()))

    def run(self, values: Values, epochs: float) -> tuple[Trial, Model | None]:
        """Train a point quietly, and score it."""
        with _hushed():
            return self.train(values, epochs, self.folder(values))

    def train(
        self, values: Values, epochs: float, folder: Path, progress: Progress = silent
    ) -> tuple[Trial, Model | None]:
        """Train a point on from whatever `folder` holds, and score it. Failing is a result."""
        plan, failed = self.plan(values, epochs), Trial(values, epochs, Fault.DIVERGED)
        data = self.data.following(plan)
        try:
            model = trainer.fit_model(data, plan, self.parent, self.name, folder, progress)
        except tf.errors.ResourceExhaustedError:
            return replace(failed, fault=Fault.OUT_OF_MEMORY), None
        except Diverged:
            return failed, None
        state = Checkpoint.read(folder)
        # The trainer stops short of its budget for one reason.
        if state.step < (plan.steps or math.inf) and state.seconds / 60 < (
            plan.minutes or math.inf
        ):
            return failed, None
        with _hushed():
            psnr, kept = self.scorer.psnr(model), self.scorer.kept(model)
            fault, cost = self._fault(state, kept), multiply_adds(model.network)
        if not math.isfinite(psnr + kept):
            return failed, None
        return Trial(values, epochs, fault, psnr, kept, cost, state.step, state.seconds / 60), model

    def _fault(self, state: Checkpoint, kept: float) -> Fault:
        untrained = not state.best_index and not self.parent
        # The trainer withholds weights that erase structures, and hands back earlier ones.
        if not keeps_structures(
            state.history[-1]["kept"] if untrained else kept, self._kept_at_start
        ):
            return Fault.ERASES
        return Fault.UNTRAINED if untrained else Fault.NONE
