"""Undoes the bias that clipping gives a mean, where the frames prove that they were clipped.

Noise cut off at black makes the mean of dark pixels too bright, however many frames there are.
A photon counter's zeros look alike but bias nothing, so the correction is made only for noise of
one strength at all levels, and only if that predicts how often the frames hit each limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from opd_tf.arrays import Array, mosaic
from opd_tf.frames.consensus import zeroed

TABLE = 2**14
LEAST_HITS = 200
CLEARANCE = 2.5
SAME_STRENGTH = 0.06
SAME_HITS = 0.12


@dataclass(frozen=True)
class Clipping:
    """Gaussian noise of strength `sigma`, cut off at `low` and `high`."""

    low: float
    high: float
    sigma: float

    def undo(self, mean: Array) -> Array:
        """The levels whose clipped frames would have this mean. They stay within the limits."""
        levels = np.linspace(self.low, self.high, 512)

        def excess(over: Array) -> Array:
            z = over / self.sigma
            return self.sigma * (z * ndtr(z) + np.exp(-(z**2) / 2) / (2 * np.pi) ** 0.5)

        seen = levels + excess(self.low - levels) - excess(levels - self.high)
        # An even table of the bias is several times faster to look up than to interpolate.
        even = np.linspace(seen[0], seen[-1], TABLE)
        bias = (np.interp(even, seen, levels) - even).astype(np.float32)
        inside = mean.clip(float(seen[0]), float(seen[-1]))
        index = zeroed(inside - float(seen[0])) * ((TABLE - 1) / float(np.ptp(seen))) + 0.5
        return inside + bias.take(index.astype(np.intp), mode="clip")


def find_clipping(frames: Sequence[Array], result: Array) -> Clipping | None:
    """Test a few aligned frames, given their denoised mean."""
    stack = np.stack([mosaic(frame, 32, 8).ravel() for frame in frames])
    whole = ~np.isnan(stack).any(axis=0)
    if not whole.any():
        return None
    stack, levels = stack.compress(whole, axis=1), mosaic(result, 32, 8).ravel()[whole]
    low, high = float(stack.min()), float(stack.max())
    hits = np.array([np.count_nonzero(stack == limit) for limit in (low, high)])
    if hits.max() < LEAST_HITS or low == high:
        return None
    variance = stack.var(axis=0, ddof=1).astype(np.float64)
    clearance = np.minimum(levels - low, high - levels)
    sigma = float(variance[clearance >= np.quantile(clearance, 0.7)].mean()) ** 0.5
    clear = clearance > CLEARANCE * sigma
    if not sigma or clear.sum() < 10 * LEAST_HITS:
        return None
    thirds = np.array_split(variance[clear][np.argsort(levels[clear])], 3)
    if np.ptp([third.mean() ** 0.5 for third in thirds]) > SAME_STRENGTH * sigma:
        return None
    clipping = Clipping(low, high, sigma)
    restored = clipping.undo(levels)
    expected = len(stack) * ndtr(np.array([low - restored, restored - high]) / sigma).sum(axis=1)
    return clipping if np.abs(expected - hits).sum() < SAME_HITS * hits.sum() else None
