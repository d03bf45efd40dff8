"""The experiments' frames. Each is drawn once, since fresh noise would hide what pairing does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import opd_tf
from opd_tf.arrays import Array
from opd_tf.files import read_image
from opd_tf.files.reader import expand
from opd_tf.frames.missing import filled
from opd_tf.frames.noise import centre
from opd_tf.metrics import psnr
from opd_tf.training.bursts import ALL, Burst
from opd_tf.training.noise import NOISE_MODELS
from tools.benchmark import oct_scans
from tools.benchmark.common import eight_bit, frames, images

SETS = {"BSD300": "bsd300", "Kodak": "kodak24", "Set14": "set14"}
SCENES, SCENE_SIDE, TEST_SIDE, PATCH, TEST_FRAMES = 32, 96, 128, 40, 8

Denoise = Callable[[Array], Array]
"""From images `(n, H, W, C)` to the same, in grey levels."""


def noisy(rng: np.random.Generator, clean: Array, noise: str, level: float, m: int) -> Array:
    """`m` frames, rounded and clipped to 8 bits as in the paper."""
    return eight_bit(255 * NOISE_MODELS[noise](rng, clean / 255, m, level))


def _rgb(image: Array, side: int) -> Array:
    return np.broadcast_to(centre(image, side), (side, side, 3)).astype(np.float32)


@dataclass(frozen=True)
class FixedBursts:
    """Turned and mirrored crops of fixed `(m, H, W, 3)` frames, and of their targets."""

    scenes: Sequence[tuple[Array, Array]]

    def draw(self, rng: np.random.Generator, count: int, part: slice = ALL) -> list[Burst]:
        def burst(scene: int, y: int, x: int, turns: int, mirrored: int) -> Burst:
            crops = (
                np.rot90(stack[:, y : y + PATCH, x : x + PATCH], turns, (1, 2))
                for stack in self.scenes[scene]
            )
            inputs, targets = (crop[:, :: 1 - 2 * mirrored] / 255 for crop in crops)
            return Burst(inputs, targets, 0.0)

        places = SCENE_SIDE - PATCH + 1
        draws = rng.integers((len(self.scenes), places, places, 4, 2), size=(count, 5))
        return [burst(*draw) for draw in draws[part]]


def training(data: Path, noise: str, level: float, m: int, seed: int, clean: bool) -> FixedBursts:
    """The middles of training photos. The seed picks them, and their noise."""
    rng, files = np.random.default_rng(seed), expand([data / "photos/train/cid22"])
    chosen = rng.choice(len(files), SCENES, replace=False)
    photos = [_rgb(read_image(files[index]), SCENE_SIDE) for index in chosen]
    bursts = [noisy(rng, photo, noise, level, m) for photo in photos]
    targets = [photo[None] for photo in photos] if clean else bursts
    return FixedBursts(list(zip(bursts, targets, strict=True)))


@dataclass(frozen=True)
class Case:
    """Aligned test frames `(m, H, W, C)`, their reference, and the pixels that are scored."""

    frames: Array
    reference: Array
    scored: Array

    def score(self, result: Array) -> float:
        """The PSNR of a result."""
        return psnr(self.reference[self.scored], result.clip(0, 255)[self.scored], 255)


@cache
def _middles(folder: Path) -> list[Array]:
    return [_rgb(photo, TEST_SIDE) for photo in images(folder)]


@cache
def cases(data: Path, noise: str, level: float) -> dict[str, list[Case]]:
    """The test sets of one kind of noise. The last is also scored on all its frames."""
    if noise == "oct":
        return {"OCT": [_retina(data, file) for file in expand([data / "oct/test"])]}
    rng = np.random.default_rng(100)
    return {
        name: [
            Case(noisy(rng, x, noise, level, TEST_FRAMES if name == "Kodak" else 1), x, x >= 0)
            for x in _middles(data / "photos/test" / SETS[name])
        ]
        for name in ("BSD300", "Set14", "Kodak")
    }


def _retina(data: Path, file: Path) -> Case:
    burst = list(frames(file))
    aligned = np.array(list(opd_tf.load("oct").register(burst).apply(burst)))
    whole = np.where(np.isnan(aligned), filled(np.nanmean(aligned, axis=0)), aligned)
    return Case(whole, *oct_scans.reference(data, file))


def scores(sets: dict[str, list[Case]], denoise: Denoise, fuse: Denoise) -> dict[str, float]:
    """Mean PSNR on one frame of each set, and on all frames of the last."""
    found = {
        name: float(np.mean([case.score(denoise(case.frames[:1])[0]) for case in some]))
        for name, some in sets.items()
    }
    *_, last = sets.values()
    return {**found, "fused": float(np.mean([case.score(fuse(case.frames)) for case in last]))}
