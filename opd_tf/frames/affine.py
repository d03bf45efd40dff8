"""Registration by translation or affine motion, from coarse to fine."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from opd_tf.arrays import Array, shrink
from opd_tf.frames.features import detail, without_stripes
from opd_tf.frames.refine import Fit, Refiner
from opd_tf.frames.search import Search
from opd_tf.frames.transforms import Affine

SEARCH_PIXELS = 256**2
FINEST_PIXELS = 1500**2
NEGLIGIBLE = 0.06
SURE = 0.02
"""The uncertainty, in pixels, below which finer levels will not change a whole-pixel shift."""


def _scaling(factor: int) -> Array:
    """From the coordinates of an image shrunk by `factor` to those of the original."""
    half = (factor - 1) / 2
    return np.array([[factor, 0, half], [0, factor, half], [0, 0, 1]])


class AffineAligner:
    """Finds how grey frames have moved against a reference. No evidence of motion means none."""

    def __init__(self, reference: Array, rotate: bool = True) -> None:
        self.shape, self.rotate = reference.shape, rotate
        self.factors = [1]
        while (
            reference.size / self.factors[0] ** 2 > SEARCH_PIXELS
            and min(self.shape) >= 64 * self.factors[0]
        ):
            self.factors.insert(0, 2 * self.factors[0])
        self.factors[1:] = [f for f in self.factors[1:] if reference.size / f**2 <= FINEST_PIXELS]
        levels = list(self._levels(reference))
        self.search, self.refiners = Search(levels[0]), [Refiner(level) for level in levels]

    def _levels(self, image: Array) -> Iterator[Array]:
        finest = self.factors[-1]
        image = without_stripes(shrink(image, finest))
        return (detail(shrink(image, factor // finest)) for factor in self.factors)

    def align(self, image: Array) -> Affine | None:
        """The frame's move, or None if nothing in it matches the reference."""
        levels = self._levels(image)
        match = self.search.find(coarsest := next(levels), self.rotate)
        if match is None:
            return None
        up = _scaling(self.factors[0])
        best = Fit(up @ match.matrix @ np.linalg.inv(up), np.full(2, self.factors[0]))
        levels = chain([coarsest], levels)
        for factor, refiner, level in zip(self.factors, self.refiners, levels, strict=True):
            up = _scaling(factor)
            down = np.linalg.inv(up)
            start = down @ best.matrix @ up
            fit = refiner.fit(level, start, self.rotate)
            # A soft, noisy scene is placed better at a coarse level than at a fine one, and
            # an unsure fit that has gone far has only followed the noise.
            origin, end = (Affine(level.shape, move).shift for move in (start, fit.matrix))
            travel = np.subtract(end, origin)
            strayed = np.abs(travel).max() > 3 and fit.uncertainty.max() > 0.1
            if not strayed and factor * fit.uncertainty.sum() < 1.5 * best.uncertainty.sum():
                best = Fit(up @ fit.matrix @ down, factor * fit.uncertainty)
            move = self._simplified(best)
            whole = np.array_equal(move.matrix, move.matrix.round())
            if whole and factor <= 2 and best.uncertainty.max() < SURE:
                break
        return move

    def _simplified(self, fit: Fit) -> Affine:
        """Drop what cannot be told from no motion, or from a shift that needs no resampling."""
        move = Affine(self.shape, fit.matrix)
        bend = np.abs(fit.matrix[:2, :2] - np.eye(2)) @ np.array(self.shape[::-1]) / 2
        if bend.max() > 0.2 + 4 * fit.uncertainty.max():
            return move
        shift, matrix = np.array(move.shift), np.eye(3)
        shift[np.abs(shift) < 4.5 * fit.uncertainty] = 0
        whole = np.abs(shift - shift.round()) < np.maximum(NEGLIGIBLE, 3 * fit.uncertainty)
        matrix[:2, 2] = np.where(whole, shift.round(), shift)
        return Affine(self.shape, matrix)
