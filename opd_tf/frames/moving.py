"""Finds the parts of aligned frames that move on their own."""

from collections.abc import Sequence

import cv2
import numpy as np

from opd_tf.arrays import Array, blur
from opd_tf.frames.consensus import level, zeroed
from opd_tf.frames.features import sample

GRAIN = 1.2
REGION = 4.0
DOUBTFUL, LIKELY, CERTAIN = 2.5, 4.5, 8.0
LEAST_SPREAD, MOST_SPREAD = 0.015, 0.14
WHITE = 0.44
"""A little above the ratio that white noise gives."""


def moving_parts(frames: Sequence[Array], mean: Array) -> Array:
    """From 0 where a few `(H, W, C)` frames show one still scene to 1 where it moves, `(H, W, 1)`.

    Motion makes frames differ in coarser detail than noise does. The usual ratio of coarse to
    fine differences, and its spread, are read from the quietest third of the image. If the noise
    is white and the spread too wide for it, even that third moves: its quietest part counts.
    """
    coarse, fine = np.zeros((2, *mean.shape[:2], 1), np.float32)
    for frame in frames:
        deviation = frame - mean
        deviation = zeroed(deviation - level(deviation))
        # A mirrored border would make the noise there look coarse.
        smooth = cv2.GaussianBlur(deviation, (0, 0), GRAIN, borderType=cv2.BORDER_CONSTANT)
        smooth = smooth.reshape(deviation.shape)
        coarse += np.square(smooth).sum(axis=2, keepdims=True)
        fine += np.square(deviation - smooth).sum(axis=2, keepdims=True)
    coarse, fine = blur(coarse, REGION), blur(fine, REGION)
    # The cube root of a mean of squares is close to Gaussian.
    ratio = np.cbrt(coarse / (fine + 0.01 * np.median(sample(fine)) + 1e-30))
    noisy = sample(ratio)[sample(fine) > 0]
    if not noisy.size:
        return np.zeros_like(ratio)
    low, third = np.quantile(noisy, (0.067, 0.31))
    widest = MOST_SPREAD * low / (len(frames) - 1) ** 0.5 if low < WHITE else np.inf
    spread = max(min(third - low, widest), LEAST_SPREAD * low, 1e-30)
    excess = (ratio - low) / spread - 1.5
    weight = ((excess - DOUBTFUL) / (LIKELY - DOUBTFUL)).clip(0, 1).astype(np.float32)
    # Weak evidence counts only where it touches strong evidence.
    regions = cv2.connectedComponents((weight > 0).astype(np.uint8))[1][..., None]
    weight *= np.isin(regions, np.unique(regions[excess > CERTAIN]))
    return blur(cv2.dilate(weight, np.ones((5, 5), np.uint8)), 1.5)[..., None]
