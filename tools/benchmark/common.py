"""What the checks share."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from opd_tf import Model
from opd_tf.arrays import Array
from opd_tf.files import open_stack, read_image
from opd_tf.files.reader import expand
from opd_tf.frames.noise import centre
from opd_tf.metrics import psnr

Figures = Iterator[tuple[str, float, str]]
"""Each figure's label, value and target."""
Check = Callable[[Path], Figures]
Burst = tuple[Array, Array]
"""A clean image, and its noisy frames."""

FRAMES = 8


def images(folder: Path) -> list[Array]:
    """A folder's images, as float32."""
    return [read_image(path).astype(np.float32) for path in expand([folder])]


def frames(path: Path) -> Array:
    """The `(m, H, W, C)` frames of a file or folder, as float32."""
    return np.array(list(open_stack([path]).repeats({})), np.float32)


def noisy(rng: np.random.Generator, clean: Array, m: int, sigma: float = 25) -> Array:
    """`m` copies under white Gaussian noise, not clipped."""
    return clean + sigma * rng.standard_normal((m, *clean.shape), np.float32)


def noisy_scenes(data: Path, count: int = 24) -> list[Array]:
    """Noisy repeats of the middles of training photos drawn at random."""
    rng, files = np.random.default_rng(0), expand([data / "photos/train/cid22"])
    chosen = (read_image(files[i]) for i in rng.choice(len(files), count, replace=False))
    return [noisy(rng, centre(photo, 256).astype(np.float32), FRAMES) for photo in chosen]


def kodak_bursts(data: Path, side: int) -> list[Burst]:
    """The middle of each Kodak photo, and noisy repeats of it."""
    rng = np.random.default_rng(1)
    middles = (centre(photo, side) for photo in images(data / "photos/test/kodak24"))
    return [(clean, noisy(rng, clean, FRAMES)) for clean in middles]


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
