"""Random small structures, added to every frame of a crop so that a network learns to keep them.

Real repeats differ a little, so a network that sees only them learns that small things are
noise, and erases lesions while its PSNR looks fine.
"""

import cv2
import numpy as np

from opd_tf.arrays import Array

PIXELS_PER_STRUCTURE = 800


def draw_structures(rng: np.random.Generator, height: int, width: int) -> Array:
    """Bright and dark ellipses, arcs and blots, `(H, W, 1)`, in units of one frame's noise."""
    canvas = np.zeros((height, width), np.float32)
    for _ in range(1 + rng.poisson(height * width / PIXELS_PER_STRUCTURE)):
        contrast = float(rng.choice((-1, 1)) * rng.uniform(0.8, 2.5))
        x, y = int(rng.integers(width)), int(rng.integers(height))
        angle, kind = rng.uniform(0, 360), rng.random()
        if kind < 0.4:
            axes = tuple(np.exp(rng.uniform(0.5, 1.9, 2)).astype(int).tolist())
            cv2.ellipse(canvas, (x, y), axes, angle, 0, 360, contrast, -1)
        elif kind < 0.6:
            axes = tuple(rng.integers(3, 14, 2).tolist())
            arc, thickness = rng.uniform(60, 200), int(rng.integers(1, 3))
            cv2.ellipse(canvas, (x, y), axes, angle, 0, arc, contrast, thickness)
        else:
            field = cv2.GaussianBlur(rng.standard_normal((15, 15), np.float32), (0, 0), 1.3)
            field = field / field.std() - np.hypot(*np.ogrid[-7:8, -7:8]) ** 2 / 20
            blot = field > np.quantile(field, rng.uniform(0.7, 0.93))
            window = canvas[y : y + 15, x : x + 15]
            window[blot[: window.shape[0], : window.shape[1]]] = contrast
    if rng.random() < 0.4:
        canvas[:] = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.4, 1.2))
    return canvas[..., None]


def draw_texture(rng: np.random.Generator, height: int, width: int) -> Array:
    """A patch of faint, soft mottling, such as vessels give. `(H, W, 1)`, in units of the noise."""
    grain = rng.uniform(1.5, 4)
    white = rng.standard_normal((2, height, width), np.float32)
    mottle = cv2.GaussianBlur(white[0], (0, 0), grain * rng.uniform(1, 2), sigmaY=grain)
    patch = cv2.GaussianBlur(white[1], (0, 0), 12)
    extent = (0.5 + (patch - patch.mean()) / patch.std()).clip(0, 1)
    return (rng.uniform(0.2, 0.6) * extent * mottle / mottle.std())[..., None]


def draw_spots(rng: np.random.Generator, height: int, width: int) -> Array:
    """A few hot pixels or stars, `(H, W, 1)`, of 10 to 100,000 times the noise."""
    canvas, count = np.zeros((height, width), np.float32), int(rng.integers(1, 4))
    places = rng.integers(height, size=count), rng.integers(width, size=count)
    canvas[places] = 10 ** rng.uniform(1, 5, count)
    if rng.random() < 0.5:
        canvas[:] = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.4, 1.5))
    return canvas[..., None]
