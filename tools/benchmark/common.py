"""What the checks share."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from opd_tf import Model
from opd_tf.arrays import Array
from opd_tf.files import open_stack, read_image
from opd_tf.files.reader import expand
from opd_tf.metrics import psnr

Figures = Iterator[tuple[str, float, str]]
"""Each figure's label, value and target."""
Check = Callable[[Path], Figures]


def images(folder: Path) -> list[Array]:
    """A folder's images, as float32."""
    return [read_image(path).astype(np.float32) for path in expand([folder])]


def frames(path: Path) -> Array:
    """The `(m, H, W, C)` frames of a file or folder, as float32."""
    return np.array(list(open_stack([path]).repeats({})), np.float32)


def noisy(rng: np.random.Generator, clean: Array, m: int, sigma: float = 25) -> Array:
    """`m` copies under white Gaussian noise, not clipped."""
    return clean + sigma * rng.standard_normal((m, *clean.shape), np.float32)


def eight_bit(image: Array) -> Array:
    """Rounded and clipped, as in an 8-bit file."""
    return np.rint(image).clip(0, 255)


def score(clean: Array, result: Array) -> float:
    """PSNR of a result clipped to the 8-bit range."""
    return psnr(clean, result.clip(0, 255), 255)


def one_frame(model: Model, photos: Sequence[Array], sigma: float) -> float:
    """The mean `score` of photos denoised from one frame each, under seeded noise."""
    rng = np.random.default_rng(0)
    results = (model.denoise(noisy(rng, clean, 1, sigma)[0]) for clean in photos)
    return float(np.mean([score(*pair) for pair in zip(photos, results, strict=True)]))
