"""Keeps the flux of stars, beads and other compact sources through a fusion.

The estimate with the least error spreads a faint source into its surroundings, by 10% and more.
People measure such sources, so the correction may not change their radial profile or centroid.
"""

from functools import cache

import cv2
import numpy as np

from opd_tf.arrays import Array, blur, magnitude, robust_std, shrink
from opd_tf.frames.features import sample

SIGNIFICANT = 4.5
ROUNDNESS = 0.18
BUSY = 0.15
MOSTLY_ROUND = 0.3
REACH = 26
WIDTHS = (2.0, 4.0, 8.0)


def _compact(image: Array) -> Array:
    """At half size, what stands above its surroundings within a dozen pixels."""
    smooth = blur(image, 1.2)
    return smooth - blur(smooth, 3.5)


def find_sources(mean: Array, probe: Array) -> Array:
    """The `(y, x)` of round, bright sources on a quiet ground, from the faintest up."""
    unit = magnitude(probe)
    compact, chance = (_compact(shrink(x, 2).mean(axis=2) / unit) for x in (mean, probe))
    least = SIGNIFICANT * robust_std(sample(chance))
    # In a photo or a tissue, bright peaks are texture, and have no flux of their own.
    if np.mean(np.abs(compact) > least) > BUSY:
        return np.zeros((0, 2), int)
    xx, yy, xy = (cv2.Sobel(compact, cv2.CV_32F, *order) for order in ((2, 0), (0, 2), (1, 1)))
    bright, rounded = compact > least, xx * yy - xy**2 > ROUNDNESS * (xx + yy) ** 2
    # So are those among layers and fibres, where most of what stands out is not round.
    if np.count_nonzero(bright & rounded) < MOSTLY_ROUND * np.count_nonzero(bright):
        return np.zeros((0, 2), int)
    sources = bright & rounded & (compact == cv2.dilate(compact, np.ones((5, 5), np.uint8)))
    return 2 * np.argwhere(sources)[np.argsort(compact[sources])]


@cache
def _profiles() -> Array:
    """Orthonormal rows that span the smooth radial profiles, and small shifts of them."""
    # A source found at half size lies between two pixels.
    y, x = np.mgrid[-REACH : REACH + 2, -REACH : REACH + 2] - 0.5
    # More widths would hold the flux closer, but would draw the noise as rings around each source.
    bells = [np.exp(-(x**2 + y**2) / (2 * width**2)) for width in WIDTHS]
    shapes = np.reshape([*bells, bells[1] * x, bells[1] * y], (-1, x.size))
    return np.linalg.qr(shapes.T)[0].T.astype(np.float32)


def keep_flux(correction: Array, sources: Array) -> Array:
    """The correction, less the part that would change an aperture's sum around any source."""
    if not len(sources):
        return correction
    padded, profiles = np.pad(correction, ((REACH, REACH + 2),) * 2 + ((0, 0),)), _profiles()
    # Neighbours disturb each other, so each is visited twice.
    for y, x in [*sources, *sources]:
        stamp = padded[y : y + 2 * REACH + 2, x : x + 2 * REACH + 2]
        amounts = profiles @ stamp.reshape(-1, stamp.shape[2])
        stamp -= (profiles.T @ amounts).reshape(stamp.shape)
    return padded[REACH : -REACH - 2, REACH : -REACH - 2]
