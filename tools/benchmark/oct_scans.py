"""Real OCT scans: PSNR inside the tissue, and how much of a small lesion survives."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import opd_tf
from opd_tf.arrays import Array, blur
from opd_tf.files import read_image
from opd_tf.files.reader import expand
from opd_tf.frames.transforms import AScanShift
from opd_tf.metrics import psnr
from tools.benchmark.common import Figures, frames

CONTRAST = 50
HEIGHT_ABOVE_BAND = 30
SPACING = 50
Y, X = np.ogrid[-7:8, -7:8]

Shape = Callable[[np.random.Generator], Array]


def disc(rng: np.random.Generator) -> Array:
    """A bright disc of radius 3."""
    return (np.hypot(Y, X) <= 3).astype(np.float32)


def angular(rng: np.random.Generator) -> Array:
    """A bright or dark cross, L, triangle or bar of 30 to 60 pixels. Training draws none."""
    while True:
        angle, size = rng.uniform(0, 2 * np.pi), rng.uniform(3, 6)
        u, v = X * np.cos(angle) + Y * np.sin(angle), Y * np.cos(angle) - X * np.sin(angle)
        square = np.maximum(abs(u), abs(v)) <= size
        mask = (
            square & (np.minimum(abs(u), abs(v)) <= 1.5),
            square & (np.maximum(u, v) > size - 3),
            square & (u > v),
            square & (abs(v) <= 2),
        )[rng.integers(4)]
        if 30 <= mask.sum() <= 60:
            return mask * np.float32(rng.choice((-1, 1)))


def lesions(scan: Array, shape: Shape, rng: np.random.Generator) -> Array:
    """A row of shapes above the brightest band of an `(H, W, 1)` scan."""
    canvas, band = np.zeros_like(scan), blur(scan, 4)[..., 0].argmax(axis=0)
    for x in range(SPACING, scan.shape[1] - SPACING, SPACING):
        y = int(np.clip(band[x] - HEIGHT_ABOVE_BAND, 7, scan.shape[0] - 8))
        canvas[y - 7 : y + 8, x - 7 : x + 8, 0] = CONTRAST * shape(rng)
    return canvas


def _follow(added: Array, move: object) -> Array:
    """Put structures drawn on the first frame where that tissue lies in another."""
    if not isinstance(move, AScanShift):
        return added
    back = AScanShift(-move.sideways, -np.roll(move.axial, move.sideways))
    return np.nan_to_num(back.apply(added))


def kept(model: opd_tf.Model, bursts: list[Array], shape: Shape, m: int) -> float:
    """The share of contrast that `fuse` keeps of shapes added to each of the first `m` frames."""
    rng, shares = np.random.default_rng(0), []
    for burst in (burst[:m] for burst in bursts):
        added = lesions(burst[0], shape, rng)
        marked = burst + [_follow(added, move) for move in model.register(burst).transforms]
        change = model.fuse(marked) - model.fuse(burst)
        shares.append(np.sum(change * added) / np.sum(added**2))
    return float(np.mean(shares))


def reference(data: Path, file: Path) -> tuple[Array, Array]:
    """A test retina's many-frame average, and where its tissue is."""
    average, tissue = (data / f"oct/reference/{file.stem}{end}.png" for end in ("", "-tissue"))
    return read_image(average), read_image(tissue) > 0


def scores(data: Path, name: str = "oct") -> Figures:
    model, files = opd_tf.load(name), expand([data / "oct/test"])
    bursts = [frames(file) for file in files]
    for m, label, *targets in (
        (1, "1 frame", "26.6", "55"),
        (5, "5 frames", "26.9", "80"),
    ):
        values = []
        for file, burst in zip(files, bursts, strict=True):
            average, tissue = reference(data, file)
            values.append(psnr(average[tissue], model.fuse(burst[:m])[tissue], 255))
        least_psnr, least_kept = (target * (name == "oct") for target in targets)
        yield f"tissue PSNR, {label}, dB", float(np.mean(values)), least_psnr
        yield f"discs kept, {label}, %", 100 * kept(model, bursts, disc, m), least_kept
        yield f"angular shapes kept, {label}, %", 100 * kept(model, bursts, angular, m), least_kept
