"""The objective: PSNR estimated from held-out frames, on crops that are the same for all trials."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from opd_tf.arrays import Array
from opd_tf.errors import InputError
from opd_tf.frames.quality import held_out_error
from opd_tf.inference.model import Model
from opd_tf.metrics import decibels
from opd_tf.networks import build_network
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.training.sources import Data
from opd_tf.training.strategy import Strategy
from opd_tf.training.trainer import UNITS
from opd_tf.training.validation import Validation

Use = Literal["fuse", "single"]

SIDE = 128
LEAST_CROPS, MOST_CROPS = 8, 96
STEPS_PER_CROP = 12


def check_use(use: str) -> None:
    """Refuse a use that cannot be scored."""
    if use not in get_args(Use):
        raise InputError(f"use must be 'fuse' or 'single'. Received: {use!r}")


def _result(model: Model, frames: Array) -> Array:
    """What a user gets from these frames, with the bias of clipping that held-out ones have."""
    if len(frames) == 1:
        return model.denoise(frames[0])
    fusion = model.fusion(frames, motion="none", insist=True)
    return fusion.image - fusion.unclipped


class Objective:
    """Scores models for one use, through the calls that users make.

    A fusion holds the network's correction to the noise, so the bare network's error, which
    training validates on, would rank briefly trained models wrongly.

    Attributes:
        plain: the PSNR with no network: of the mean of all frames but one, or of one frame.
    """

    def __init__(self, data: Data, recipe: Recipe, use: Use) -> None:
        self._data, self._recipe, self._use = data, recipe, use
        rng = np.random.default_rng([recipe.seed, 0, 2])
        source = data.following(load_recipe(recipe, patch=SIDE)).validation
        count = int(np.clip(recipe.length // STEPS_PER_CROP, LEAST_CROPS, MOST_CROPS))
        # Shuffled, so that every frame has its turn at being held out.
        self._crops = [rng.permutation(source.draw(rng, 1)[0].frames) for _ in range(count)]
        self.plain = self._psnr(lambda frames: frames.mean(axis=0))

    def _psnr(self, denoise: Callable[[Array], Array]) -> float:
        errors, noises = [], []
        for frames in self._crops:
            given, held_out = np.split(frames, [len(frames) - 1 if self._use == "fuse" else 1])
            noise = frames.var(axis=0, ddof=1) / len(given)
            error = held_out_error(denoise(given), given.mean(axis=0), held_out.mean(axis=0), noise)
            errors.append(error.mean())
            noises.append(noise.mean())
        return decibels(1, max(float(np.mean(errors)), 1e-3 * float(np.mean(noises)), 1e-30))

    def psnr(self, model: Model) -> float:
        """The estimated PSNR. Crops span about 0 to 1, and the model takes the user's units."""
        offset, scale = np.float32(self._data.offset), np.float32(self._data.scale)
        if model.network.unit_free:
            return self._psnr(lambda frames: _result(model, frames))
        return self._psnr(lambda frames: (_result(model, frames * scale + offset) - offset) / scale)

    def kept(self, model: Model) -> float:
        """The share of small structures' contrast that the network keeps, as training has it."""
        settings = {k: v for k, v in model.card.architecture.items() if k not in UNITS}
        network = build_network(**settings)
        network.set_weights(model.network.get_weights())
        return Validation(Strategy(network), self._data.validation, self._recipe).score().kept
