"""Clean scenes drawn from nothing: what photos have too little of, and what they lack."""

import cv2
import numpy as np
from numpy.random import Generator

from opd_tf.arrays import Array, blur, resize
from opd_tf.training.noise import log_uniform


def _mottle(rng: Generator, shape: tuple[int, int], grain: float, stretch: float = 1) -> Array:
    """A smooth random field `(H, W, 1)` of about unit strength, with `grain` pixels a bump."""
    rows, columns = 2 + int(shape[0] / grain), 2 + int(shape[1] / grain / stretch)
    coarse = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def _pattern(rng: Generator, side: int) -> Array:
    """Stripes, a grid, or one motif repeated in perspective: `(side, side, 1)` from 0 to 1."""
    count = int(rng.integers(2, 9))
    motif = rng.random((1 if rng.random() < 0.55 else count, count), np.float32)
    motif = motif.round() if rng.random() < 0.5 else motif
    angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.normal(0, 0.04)
    angle += rng.integers(2) * np.pi / 2
    cos, sin = np.array([np.cos(angle), np.sin(angle)]) * count / log_uniform(rng, 6, 60)
    view = np.array([[cos, sin, 0], [-sin, cos, 0], [*rng.uniform(-0.2, 0.2, 2) / side, 1]])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    tiled = cv2.warpPerspective(motif, view, (side, side), flags=flags, borderMode=cv2.BORDER_WRAP)
    return tiled[..., None]


def shapes(rng: Generator, image: Array, size: int) -> Array:
    """Overlapping sharp polygons, plain or patterned, with lines and lettering, as in a street."""
    side, palette = 2 * size, rng.random() * rng.uniform(0, 0.5)

    def colour() -> Array:
        return (rng.random() + palette * rng.standard_normal(3)).clip(0, 1).astype(np.float32)

    canvas = np.tile(colour(), (side, side, 1))
    for layer in range(int(rng.integers(2, 9))):
        mask, centre = np.zeros((side, side), np.uint8), rng.integers(side, size=2)
        corners = (centre + rng.normal(0, side / (1 + layer), (4, 2))).astype(np.int32)
        if (kind := rng.random()) < 0.7:
            cv2.fillConvexPoly(mask, cv2.convexHull(corners), 1)
        elif kind < 0.85:
            cv2.polylines(mask, [corners], False, 1, int(rng.integers(1, 6)))
        else:
            text = "".join(map(chr, rng.integers(48, 123, 12)))
            cv2.putText(mask, text, (0, int(centre[1])), 0, rng.uniform(0.6, 2), 1, 2)
        fill = base = colour()
        if kind < 0.45:
            fill = base + rng.uniform(0.1, 1) * (colour() - base) * _pattern(rng, side)
        np.copyto(canvas, fill, where=mask[..., None] > 0)
    picture = resize(blur(canvas, log_uniform(rng, 0.4, 1.6)), (size, size))
    light = sum(log_uniform(rng, 0.005, 0.07) * _mottle(rng, (size, size), g) for g in (2, 8, 40))
    return (picture * (1 + light)).clip(0, 1)


def layers(rng: Generator, image: Array, size: int) -> Array:
    """A cross-section of tissue: curved bands, vessels and their shadows, at any sampling."""
    stretch, zoom = log_uniform(rng, 1, 4), log_uniform(rng, 0.6, 2)

    def along(grain: float) -> Array:
        return _mottle(rng, (1, size), grain * zoom * stretch)

    y, x = np.mgrid[:size, :size, :1][:2].astype(np.float32)
    depth = y + rng.normal(0, 0.3 / stretch) * x + rng.uniform(0, 6) * along(40)
    level, edge = rng.uniform(0.15, 0.6), -20.0
    tissue = np.full_like(y, level)
    while (edge := edge + zoom * log_uniform(rng, 2.5, 45)) < 1.3 * size:
        step = float(np.clip(level + rng.normal(0, 0.14), 0.12, 0.85)) - level
        below = (depth - edge - rng.uniform(0, 1.5) * along(12)) / log_uniform(rng, 0.7, 8)
        tissue, level = tissue + step * (0.5 + below).clip(0, 1), level + step
    bright = (tissue - tissue.min() + 0.05).clip(0, 0.3)
    for grain in (2.5, 6, 14):
        field = _mottle(rng, (size, size), grain * zoom, stretch**0.5)
        vessels = np.tanh(3 * field) if rng.random() < 0.3 else field
        tissue += log_uniform(rng, 0.02, 0.25) * bright * vessels
    shadows = (along(4) - 1.3).clip(0, 0.6) * (depth > rng.uniform(-size, size))
    return blur(tissue - shadows * bright, log_uniform(rng, 0.4, 1.1)).clip(0, 1)
