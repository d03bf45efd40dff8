"""The objective: PSNR estimated from held-out frames, on crops that are the same for all trials."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import keras
import numpy as np

from opd_tf.errors import InputError
from opd_tf.metrics import decibels
from opd_tf.training.bursts import Burst, Source
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.training.sources import Data
from opd_tf.training.strategy import Strategy
from opd_tf.training.validation import Validation

Use = Literal["fuse", "single"]

TRIALS_WORTH_OF_CROPS = 20


def check_use(use: str) -> None:
    """Refuse a use that cannot be scored."""
    if use not in get_args(Use):
        raise InputError(f"use must be 'fuse' or 'single'. Received: {use!r}")


@dataclass(frozen=True)
class _Shuffled:
    """Validation holds out a burst's first frame. Shuffling gives every frame its turn."""

    source: Source

    def draw(self, rng: np.random.Generator, count: int) -> list[Burst]:
        return [replace(b, frames=rng.permutation(b.frames)) for b in self.source.draw(rng, count)]


class Objective:
    """Scores networks for one use.

    Attributes:
        plain: the PSNR with no network: of the mean of all frames but one, or of one frame.
    """

    def __init__(self, data: Data, recipe: Recipe, use: Use) -> None:
        # A trial's own validation has few crops. Telling trials apart takes those of a long run.
        self._recipe = load_recipe(recipe, steps=round(TRIALS_WORTH_OF_CROPS * recipe.length))
        self._source, self._use = _Shuffled(data.validation), use
        drawn = self._validation(keras.layers.Identity(), "mean-input").drawn
        noise = [
            burst.frames.var(axis=0, ddof=1).mean() / (len(burst.frames) - 1) ** (use == "fuse")
            for bursts in drawn
            for burst in bursts
        ]
        self.plain = decibels(1, max(float(np.mean(noise)), 1e-30))

    def _validation(self, network: keras.Model, fuse_rule: str) -> Validation:
        strategy = Strategy(network)
        strategy.fuse_rule = fuse_rule
        return Validation(strategy, self._source, self._recipe)

    def measure(self, network: keras.Model, fuse_rule: str) -> tuple[float, float]:
        """The estimated PSNR, and the share of small structures' contrast that is kept."""
        score = self._validation(network, fuse_rule).score()
        return self.plain + score.gain if self._use == "fuse" else score.psnr, score.kept
