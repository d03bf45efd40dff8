"""Holds a network's correction to the noise that the frames really show.

A blind network cannot tell fine static texture from noise, and erases it. The frames can. Let
the network take `removed` from their mean, whose noise is `n`. Taking `a * removed` instead
changes the squared error by `a^2 <removed, removed> - 2 a <removed, n>`. The last product is
unknown, but equals the network's response to a fresh sample of the noise, dotted with that
sample (Stein's lemma). So the best `a` can be found for each neighbourhood, and at that `a`
the result is never worse than the mean.
"""

from dataclasses import dataclass

import numpy as np

from opd_tf.arrays import Array, blur, grow, magnitude, shrink

BLOCK = 4
NEIGHBOURHOOD = 2.5
BENEFIT_OF_DOUBT = 1.2
PRIOR = 0.05
LEVEL = 3.0


@dataclass(frozen=True)
class Held:
    """The correction to subtract, and the estimated squared errors of the mean and the result.

    `trust` is the share of the network's correction that is noise, over the whole image.
    """

    correction: Array
    mean_error: float
    error: float
    trust: float


def _level(image: Array) -> Array:
    return blur(shrink(image, BLOCK), LEVEL)


def _without_level(change: Array) -> Array:
    """The mean's broad levels are all but free of noise, so a network may not move them."""
    return change - grow(_level(change), BLOCK, change.shape)


def hold(removed: Array, probe: Array, response: Array, probed: Array) -> Held:
    """Scale `removed` by how much of it is noise.

    Args:
        removed: the mean less the network's output.
        probe: an independent sample of the mean's noise.
        response: the change in `removed` for each unit of `probe` added to the frames.
        probed: where `probe` is known.
    """
    removed, response = _without_level(removed), _without_level(response)
    unit = max(magnitude(removed), magnitude(probe))
    scaled, probe, response = removed / unit, probe / unit, response / unit

    def blocks(product: Array) -> Array:
        return shrink(product, BLOCK).mean(axis=2, keepdims=True)

    known = blocks(probed.astype(np.float32))
    noise, power = blocks(response * probe), blocks(scaled**2 * probed)
    overall = np.clip(noise.sum() / max(power.sum(), 1e-30), 0, 1)
    # Where one frame stands alone, the rest of the image speaks for it.
    doubt = PRIOR * blur(blocks(scaled**2), NEIGHBOURHOOD) * (1 - known) + 1e-30
    share = (blur(noise, NEIGHBOURHOOD) + overall * doubt) / (blur(power, NEIGHBOURHOOD) + doubt)
    share = (BENEFIT_OF_DOUBT * share).clip(0, 1)

    scale = unit**2 / max(float(known.mean()), 1e-30)
    mean_error = float(blocks(probe**2).mean()) * scale
    change = float(np.mean(share**2 * power - 2 * share * noise)) * scale
    share = share.astype(np.float32)
    weight = grow(share, BLOCK, removed.shape)
    # Shares that vary with the noise would move the level again.
    drift = _level(weight * removed) / (blur(share, LEVEL) + 1e-3)
    correction = weight * (removed - grow(drift, BLOCK, removed.shape))
    return Held(correction, mean_error, max(mean_error + change, 0.01 * mean_error), float(overall))
