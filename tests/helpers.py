import numpy as np

from opd_tf import metrics
from opd_tf.arrays import blur

TINY = {"network": {"name": "fast", "widths": [16, 16, 16]}, "precision": "float32", "patch": 32}


def noisy(rng, clean, m=None, sigma=25):
    shape = np.shape(clean) if m is None else (m, *np.shape(clean))
    return (clean + rng.normal(0, sigma, shape)).astype(np.float32)


def as_bytes(image):
    return np.rint(image).clip(0, 255).astype(np.uint8)


def psnr(clean, image):
    return metrics.psnr(clean, image, 255)


def views(scene, shifts, size=160, origin=100):
    """Crops in which the scene has moved by each (dx, dy)."""
    return np.stack([scene[origin - dy :, origin - dx :][:size, :size] for dx, dy in shifts])


def star_field(rng, size, count=60):
    points = np.zeros((size, size), np.float32)
    points[tuple(rng.integers(size, size=(2, count)))] = rng.uniform(1e3, 2e4, count)
    return 100 + blur(points, 1.5)
