"""Denoises the moving parts of a burst from matches in every frame."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from opd_tf.arrays import Array
from opd_tf.frames.missing import filled
from opd_tf.frames.registration import Progress, silent
from opd_tf.networks.averaging import first_estimate
from opd_tf.networks.patterns import PatternNet, spare_spots

TILE = 288
CONTEXT = 12

Box = tuple[slice, slice]


def _boxes(wanted: Array) -> Iterator[Box]:
    """In each tile, the rectangle around its wanted pixels."""
    for top in range(0, wanted.shape[0], TILE):
        for left in range(0, wanted.shape[1], TILE):
            ys, xs, _ = np.nonzero(wanted[top : top + TILE, left : left + TILE])
            if ys.size:
                rows = slice(top + ys.min(), top + ys.max() + 1)
                yield rows, slice(left + xs.min(), left + xs.max() + 1)


class BurstMatcher:
    """Eq. 2 for the first frame's patches, with candidates from all frames, one at a time."""

    def __init__(self, network: PatternNet) -> None:
        traced = partial(tf.function, autograph=False)
        image = tf.TensorSpec((1, None, None, 3))
        self.network = network
        self._describe = traced(lambda x: network.describe(network.extended(x)), [image])
        patches = self._describe.get_concrete_function().structured_outputs
        spec = tf.nest.map_structure(tf.TensorSpec.from_tensor, patches)
        self._within, self._across = traced(network.vote, [spec]), traced(network.vote, [spec] * 2)

    def _estimate(self, frames: Sequence[Array], box: Box, colour: bool) -> Array:
        def patches(frame: Array) -> Any:
            crop = filled(frame[box])
            planes = crop[None] if colour else crop.transpose(2, 0, 1)[..., None].repeat(3, axis=3)
            return [self._describe(plane[None]) for plane in planes]

        owns = patches(first := frames[0])
        votes = [self._within(own) for own in owns]
        for index in range(1, len(frames)):
            pairs = zip(votes, owns, patches(frames[index]), strict=True)
            votes = [total + self._across(own, other) for total, own, other in pairs]
        (height, width, _), search = first[box].shape, self.network.search
        results = [
            spare_spots(own, first_estimate(search, own.image, total))[0, :height, :width]
            for own, total in zip(owns, votes, strict=True)
        ]
        return np.asarray(results[0]) if colour else np.mean(results, axis=3).transpose(1, 2, 0)

    def __call__(
        self, frames: Sequence[Array], wanted: Array, colour: bool, progress: Progress = silent
    ) -> Array:
        """The estimate of `frames[0]` wherever `wanted` is not 0, and NaN far from there."""
        result: Array = np.full(frames[0].shape, np.nan, np.float32)
        boxes, reach = list(_boxes(wanted)), self.network.search.window // 2 + CONTEXT
        for index in progress(range(len(boxes)), "Matching"):
            rows, columns = box = boxes[index]
            top, left = max(0, rows.start - reach), max(0, columns.start - reach)
            around = slice(top, rows.stop + reach), slice(left, columns.stop + reach)
            estimate = self._estimate(frames, around, colour and result.shape[2] == 3)
            result[box] = estimate[rows.start - top :, columns.start - left :][
                : rows.stop - rows.start, : columns.stop - columns.start
            ]
        return result
