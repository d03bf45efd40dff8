"""The methods that do not learn, each told the noise."""

from pathlib import Path

import numpy as np
from skimage.restoration import denoise_nl_means

from opd_tf.arrays import Array
from tools.benchmark.peers import run_bm3d
from tools.one_pot.data import cases, scores

METHODS = ("input and mean", "non-local means", "BM3D")
OCT_STRENGTHS = (1.0, 1.4)


def _filtered(method: str, image: Array, sigma: float) -> Array:
    if method == "BM3D":
        return run_bm3d(image, sigma)[0]
    smooth = denoise_nl_means(image, 5, 8, 0.55 * sigma, sigma=sigma, channel_axis=-1)
    return np.reshape(smooth, image.shape)


def classical(data: Path, noise: str, level: float, method: str) -> dict[str, float]:
    """Poisson noise goes through Anscombe's transform. OCT gets the better of two strengths."""
    sets = cases(data, noise, level)

    def scored(sigma: float) -> dict[str, float]:
        def fuse(frames: Array) -> Array:
            mean = frames.mean(axis=0)
            if method == METHODS[0]:
                return mean
            if noise != "poisson":
                return _filtered(method, mean, sigma / len(frames) ** 0.5)
            photons = level * len(frames) / 255
            steady = _filtered(method, 2 * np.sqrt(photons * mean + 3 / 8), 1)
            return (steady**2 / 4 - 1 / 8) / photons

        return scores(sets, lambda one: fuse(one)[None], fuse)

    if noise != "oct":
        return scored(level)
    spread = np.mean([c.frames.var(axis=0, ddof=1)[c.scored].mean() for c in sets["OCT"]]) ** 0.5
    tried = [scored(float(strength * spread)) for strength in OCT_STRENGTHS]
    return {name: max(found[name] for found in tried) for name in tried[0]}
