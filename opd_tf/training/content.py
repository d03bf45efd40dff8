"""Clean scenes for simulated noise: crops of photos, and scenes that photos lack."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from opd_tf.arrays import Array, blur
from opd_tf.training.generated import layers, shapes
from opd_tf.training.noise import log_uniform

Content = Callable[[Generator, Array, int], Array]


def _crop(rng: Generator, image: Array, size: int, zoom: float) -> Array:
    """A random square, magnified by `zoom`, turned or mirrored, as float32 in [0, 1]."""
    span = min(max(4, round(size / zoom)), *image.shape[:2])
    y, x = (int(rng.integers(extent - span + 1)) for extent in image.shape[:2])
    patch: Array = image[y : y + span, x : x + span].astype(np.float32)
    if image.dtype.kind != "f":
        patch /= np.iinfo(image.dtype).max
    if span != size:
        method = cv2.INTER_AREA if span > size else cv2.INTER_CUBIC
        patch = cv2.resize(patch, (size, size), interpolation=method).reshape(size, size, -1)
    return np.ascontiguousarray(np.rot90(patch[:: rng.choice((-1, 1))], int(rng.integers(4))))


def photo(rng: Generator, image: Array, size: int) -> Array:
    """A crop at full size or reduced. Of two candidates, the more textured is usually taken."""
    crops = [_crop(rng, image, size, rng.choice((1, 1, 0.7, 0.5))) for _ in range(2)]
    patch = max(crops, key=np.std) if rng.random() < 0.6 else crops[0]
    return patch[..., rng.permutation(patch.shape[2])] if rng.random() < 0.25 else patch


def recoloured(rng: Generator, image: Array, size: int) -> Array:
    """A photo with other saturation, tints and gamma, so that few photos teach many palettes."""
    patch = photo(rng, image, size)
    grey, channels = patch.mean(axis=2, keepdims=True), patch.shape[2]
    vivid = (grey + log_uniform(rng, 0.7, 2) * (patch - grey)).clip(0, 1)
    tint, gamma = np.exp(rng.normal(0, 0.2, (2, channels))).astype(np.float32)
    return (tint * vivid ** (gamma * log_uniform(rng, 0.7, 1.4))).clip(0, 1)


def magnified(rng: Generator, image: Array, size: int) -> Array:
    """A soft crop, as from a sensor that resolves more than its lens."""
    return _crop(rng, image, size, log_uniform(rng, 0.9, 3.5)).clip(0, 1) * rng.uniform(0.5, 1)


def fluorescence(rng: Generator, image: Array, size: int) -> Array:
    """One stain: glowing edges, fibres and spots on a dark ground, behind a microscope's blur."""
    grey = _crop(rng, image, size, log_uniform(rng, 0.4, 2)).mean(axis=2, keepdims=True).clip(0)
    ridges = (grey - blur(grey, rng.uniform(1, 5))).clip(0)
    glow = rng.random() * grey ** rng.uniform(1, 4) + rng.uniform(0, 4) * ridges
    if rng.random() < 0.3:
        spots = rng.random(grey.shape) < log_uniform(rng, 0.001, 0.03)
        glow += spots * rng.exponential(1.0, grey.shape)
    background = log_uniform(rng, 0.002, 0.1)
    return (blur(glow, log_uniform(rng, 0.6, 2.2)) * rng.uniform(0.3, 1) + background).clip(0, 1)


def stars(rng: Generator, image: Array, size: int) -> Array:
    """Points over four decades of brightness, on a faint sky with some nebulosity."""
    sky = _crop(rng, image, size, log_uniform(rng, 1, 6)).mean(axis=2, keepdims=True).clip(0)
    points = np.zeros_like(sky)
    count = 1 + int(size**2 * log_uniform(rng, 3e-4, 1e-2))
    flux = np.minimum(0.1 * rng.random(count) ** -rng.uniform(1, 2.5), 1e3)
    points[rng.integers(size, size=count), rng.integers(size, size=count), 0] = flux
    seeing = log_uniform(rng, 0.4, 2.5)
    field = 0.85 * blur(points, seeing) + 0.15 * blur(points, 2.5 * seeing)
    return field * seeing + log_uniform(rng, 0.005, 0.2) * sky + 0.05


GENERATED: dict[str, Content] = {"shapes": shapes, "layers": layers}
CONTENTS: dict[str, Content] = {
    **GENERATED,
    "photo": photo,
    "recoloured": recoloured,
    "magnified": magnified,
    "fluorescence": fluorescence,
    "stars": stars,
}
