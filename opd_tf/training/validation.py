"""Scores a run on held-out scenes, with no clean image."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import tensorflow as tf

from opd_tf.arrays import Array
from opd_tf.frames.quality import contrast_kept, discs
from opd_tf.metrics import decibels
from opd_tf.training.bursts import LEAST_NOISE, Burst, collate, loss_gain
from opd_tf.training.recipe import Recipe
from opd_tf.training.strategy import Strategy

LEAST_BATCHES, MOST_BATCHES = 4, 48
TRAINED_PER_BATCH = 3200
BURSTS = 8
PICTURES = 4


@dataclass(frozen=True)
class Score:
    """Estimated quality on the validation crops.

    Attributes:
        error: squared error as a share of the noise, over one frame and a fusion.
        psnr: of one denoised frame.
        gain: dB by which a fusion of all frames but one beats their plain mean.
        kept: the share of small discs' contrast that survives.
        crops: how many crops were scored.
    """

    error: float
    psnr: float
    gain: float
    kept: float
    crops: int = 0


class Drawn(Protocol):
    """What validation needs of a source."""

    def draw(self, rng: np.random.Generator, count: int) -> list[Burst]: ...


class Validation:
    """Fixed crops of the held-out scenes, scored the same way every time. Longer runs get more."""

    def __init__(self, strategy: Strategy, source: Drawn, recipe: Recipe) -> None:
        rng = np.random.default_rng([recipe.seed, 0, 1])
        trained = recipe.length * recipe.batch
        count = int(np.clip(trained // TRAINED_PER_BATCH, LEAST_BATCHES, MOST_BATCHES))
        self.drawn = [source.draw(rng, BURSTS) for _ in range(count)]
        self.size = count * BURSTS
        shape = [tf.TensorSpec((None, None, None, None, 3))]
        self._fuse = tf.function(strategy.call, input_signature=shape, autograph=False)
        self._errors = partial(strategy.errors, fuse=self._fuse)
        self._averages_outputs = strategy.fuse_rule == "mean-output"

    def pictures(self) -> Array:
        """For a few crops, side by side: a frame, its result, the mean, and the fusion."""
        frames = collate(self.drawn[0][:PICTURES])[0]
        panels = [frames[:, 0], self._fuse(frames[:, :1]), frames.mean(axis=1), self._fuse(frames)]
        return np.concatenate(panels, axis=2)

    def score(self) -> Score:
        """Score the network's present weights."""
        errors, weights, kept = [], [], []
        for bursts in self.drawn:
            frames, _ = collate(bursts)
            found = self._errors(frames)
            variance = found["plain"] * (frames.shape[1] - 1)
            errors.append([found["single"], variance, found["fused"], found["plain"]])
            noise = np.array([max(burst.noise, LEAST_NOISE) for burst in bursts], np.float32)
            weights.append([loss_gain(burst, 0.5) ** 2 for burst in bursts])
            added = noise[:, None, None, None] * discs(*frames.shape[2:4])
            kept.append(
                contrast_kept(lambda x: np.asarray(self._fuse(x[:, None])), frames[:, 0], added)
            )
        # Bursts count alike whatever their noise and contrast, except in the PSNR.
        table = np.concatenate(errors, axis=1, dtype=float)
        single, variance, fused, plain = (table @ np.concatenate(weights) + 1e-30).tolist()
        # A real fusion holds its correction, and so is never worse than the plain mean.
        both = [min(fused / plain, 1), single / variance]
        shares = [fused / plain] if self._averages_outputs else both
        return Score(
            error=float(np.mean(shares)),
            psnr=decibels(1, max(table[0].mean(), 1e-3 * table[1].mean(), 1e-30)),
            gain=decibels(plain, max(fused, 1e-3 * plain)),
            kept=float(np.mean(kept)),
            crops=self.size,
        )
