"""The strategies that the one-pot denoising paper compares itself with."""

from typing import Any

import keras
from keras import ops

from opd_tf import losses
from opd_tf.networks.base import Tensor
from opd_tf.training.strategy import Logs, Strategy, unpack


def _pairs(bursts: Tensor) -> tuple[Tensor, Tensor]:
    """Frames 0, 2, 4... and their partners 1, 3, 5...; an odd last frame has none."""
    return bursts[:, :-1:2], bursts[:, 1::2]


class Noise2Noise(Strategy):
    """Eq. 4: fixed pairs, whose input and target trade places with probability `swap`."""

    def __init__(self, network: keras.Model, swap: float = 0.0, **settings: Any) -> None:
        if not 0 <= swap <= 1:
            raise ValueError(f"swap must be a probability from 0 to 1. Received: {swap}")
        super().__init__(network, **settings)
        self.swap = swap

    def train_step(self, data: Any) -> Logs:
        (even, odd), (even_targets, odd_targets) = map(_pairs, unpack(data))
        swapped = self.uniform((*ops.shape(even)[:2], 1, 1, 1)) < self.swap
        return self.supervise(
            ops.where(swapped, odd, even), ops.where(swapped, even_targets, odd_targets)
        )


class Bidirectional(Strategy):
    """Fixed pairs, each learned in both directions at every step."""

    def train_step(self, data: Any) -> Logs:
        (even, odd), (even_targets, odd_targets) = map(_pairs, unpack(data))
        return self.supervise(
            ops.concatenate([even, odd], axis=1),
            ops.concatenate([odd_targets, even_targets], axis=1),
        )


class Noise2Clean(Strategy):
    """Eq. 2: every frame against the mean of its burst.

    Feed `(frames, references)`, with references `(batch, H, W, C)`, to use true clean images.
    """

    takes_references = True

    def train_step(self, data: Any) -> Logs:
        frames, targets = unpack(data)
        return self.supervise(frames, ops.mean(targets, axis=1, keepdims=True))


class AlignedMean(Strategy):
    """Eq. 1: the plain mean of the frames. It learns nothing, and validates like the rest."""

    def __init__(self, network: keras.Model | None = None, **settings: Any) -> None:
        super().__init__(keras.layers.Identity(), **settings)

    def train_step(self, data: Any) -> Logs:
        return {"loss": losses.mean_square_alienation(unpack(data)[0])}
