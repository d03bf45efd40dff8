"""Fusion of simulated bursts: under motion, against the plain mean, and its own estimates."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np

import opd_tf
from opd_tf.arrays import Array, blur
from opd_tf.metrics import psnr
from opd_tf.training.noise import NOISE_MODELS
from tools.benchmark.common import Figures, images, noisy, score

BORDER = 32
OBJECT = 64
NOISES = (
    ("gaussian", 2),
    ("gaussian", 25),
    ("poisson", 1),
    ("poisson", 30),
    ("detector", 30),
    ("correlated", 15),
    ("rows", 15),
    ("speckle", 1),
    ("linear-speckle", 1),
    ("compressed", 15),
    ("camera", 1000),
)


def shaken(rng: np.random.Generator, photo: Array, subpixel: bool) -> Array:
    """Eight views of a photo's middle, crossed by a patch cut from its corner."""
    height, width, _ = photo.shape
    views = []
    for index in range(8):
        angle, shift = rng.uniform(-1, 1) * subpixel, rng.uniform(-15, 15, 2)
        matrix: Array = cv2.getRotationMatrix2D((width / 2, height / 2), angle if index else 0, 1)
        matrix[:, 2] += (shift if subpixel else shift.round()) * (index > 0)
        view = cv2.warpAffine(photo, matrix, (width, height), flags=cv2.INTER_LANCZOS4)
        view = view[BORDER:-BORDER, BORDER:-BORDER]
        x = index * (view.shape[1] - OBJECT) // 7
        view[height // 2 :][:OBJECT, x : x + OBJECT] = 255 - photo[:OBJECT, :OBJECT]
        views.append(noisy(rng, view, 1)[0])
    return np.array(views)


def motion_losses(photos: list[Array]) -> Array:
    """For each photo, the dB lost to whole-pixel shake and to sub-pixel shake with rotation."""
    model, rng, losses = opd_tf.load(), np.random.default_rng(0), []
    for photo in photos:
        clean = photo[BORDER:-BORDER, BORDER:-BORDER]
        still = score(clean, model.fuse(noisy(rng, clean, 8)))
        losses.append(
            [still - score(clean, model.fuse(shaken(rng, photo, fine))) for fine in (False, True)]
        )
    return np.array(losses)


def motion(data: Path) -> Figures:
    losses = motion_losses(images(data / "photos/test/kodak24"))
    for column, (label, target) in enumerate((("shaken", "0.5"), ("sub-pixel and rotated", "1.5"))):
        yield f"{label}, with a passing object, mean loss, dB", losses[:, column].mean(), target
        yield f"{label}, with a passing object, worst loss, dB", losses[:, column].max(), ""


def scenes(photos: list[Array]) -> dict[str, Array]:
    """256 x 256 scenes from 0 to 1, several of them unlike anything in training."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:256, :256]
    grain = rng.standard_normal((256, 256, 3), np.float32)
    photo = photos[0][100:356, 100:356] / 255
    found = {
        "photo": photo,
        "grey photo": photos[1][100:356, 100:356, 1:2] / 255,
        "static grain": 0.5 + 0.12 * grain[..., :1],
        "colour grain": 0.5 + 0.12 * grain,
        "half grain": photo + 0.1 * grain * (x > 128)[..., None],
        "faint grain": 0.5 + 0.02 * grain[..., :1],
        "checks": 0.4 + 0.2 * ((x // 2 + y // 2) % 2)[..., None],
        "ramp": (x + y)[..., None] / 510,
        "stars": 0.05 + blur(6 * grain[..., :1].clip(0) * (grain[..., 1:2] > 2.8), 1.2),
    }
    return {name: scene.clip(0, 1).astype(np.float32) for name, scene in found.items()}


def gains(photos: list[Array]) -> Iterator[tuple[float, str]]:
    """dB over the plain mean for each scene, noise and count of frames, with the models in turn."""
    models = {
        "default": opd_tf.load(),
        **{name: opd_tf.load(name) for name in ("gaussian", "general", "oct", "poisson")},
    }
    cases = product(scenes(photos).items(), NOISES, (2, 4, 16))
    for index, ((scene, clean), (noise, level), m) in enumerate(cases):
        name, model = list(models.items())[index % len(models)]
        burst = NOISE_MODELS[noise](np.random.default_rng(index), clean, m, level)
        gain = psnr(clean, model.fuse(burst), 1) - psnr(clean, burst.mean(axis=0), 1)
        yield gain, f"{scene}, {noise} {level}, {m} frames, {name}"


def never_worse(data: Path) -> Figures:
    found = sorted(gains(images(data / "photos/test/kodak24")))
    yield f"median gain of {len(found)} cases, dB", found[len(found) // 2][0], ""
    misses = [(gain, case) for gain, case in found if gain < -0.1]
    yield "cases below -0.1 dB", len(misses), "0"
    for gain, case in misses[1:]:
        yield f"{case}, dB", gain, "-0.1"
    yield f"worst gain ({found[0][1]}), dB", found[0][0], "-0.1"


def estimate(data: Path) -> Figures:
    model, rng, errors = opd_tf.load("general"), np.random.default_rng(0), []
    for index, photo in enumerate(images(data / "photos/test/kodak24")[:12]):
        clean = photo[:512, :512] / 255
        clean = clean[..., 1:2] if index % 2 else clean
        noise, level = (("gaussian", 25), ("poisson", 30), ("correlated", 15))[index % 3]
        burst = NOISE_MODELS[noise](rng, clean, 8, level)
        truths = [psnr(clean, model.fuse(burst[:m]), 1) for m in (1, 7)]
        found = [opd_tf.estimate_psnr(model, burst, 1, fused=fused) for fused in (False, True)]
        errors.append(np.abs(np.subtract(found, truths)))
    for label, column in zip(("one frame", "fused"), np.transpose(errors), strict=True):
        yield f"{label}, mean error, dB", column.mean(), "0.3"
        yield f"{label}, worst error, dB", column.max(), "0.3"
