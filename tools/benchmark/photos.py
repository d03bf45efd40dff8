"""Simulated noise on the standard photo sets."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile

import opd_tf
from opd_tf.arrays import Array
from opd_tf.frames.noise import centre
from tools.benchmark.common import (
    FRAMES,
    Figures,
    eight_bit,
    images,
    noisy,
    noisy_scenes,
    one_frame,
    score,
)

Draw = Callable[[np.random.Generator, Array], Array]


def _one_and_eight(
    model: opd_tf.Model, label: str, folder: Path, draw: Draw, targets: tuple[str, str] = ("", "")
) -> Figures:
    rng, scores = np.random.default_rng(0), []
    for clean in images(folder):
        burst = draw(rng, clean)
        scores.append((score(clean, model.denoise(burst[0])), score(clean, model.fuse(burst))))
    one, eight = np.mean(scores, axis=0)
    yield f"{label}, 1 frame, dB", one, targets[0]
    yield f"{label}, 8 frames, dB", eight, targets[1]


def _white(rng: np.random.Generator, clean: Array) -> Array:
    return noisy(rng, clean, FRAMES)


def _clipped(rng: np.random.Generator, clean: Array) -> Array:
    return eight_bit(_white(rng, clean))


def _photons(rng: np.random.Generator, clean: Array) -> Array:
    return rng.poisson(30 * clean / 255, (FRAMES, *clean.shape)) * 255 / 30


def gaussian(data: Path) -> Figures:
    model, test = opd_tf.load("gaussian"), data / "photos/test"
    cbsd, grey = images(test / "cbsd68"), [photo[..., :1] for photo in images(test / "set12")]
    for label, photos, sigma, target in (
        ("CBSD68", cbsd, 15, "33.9"),
        ("CBSD68", cbsd, 25, "31.25"),
        ("CBSD68", cbsd, 50, "28.0"),
        ("Kodak500", [centre(photo, 500) for photo in images(test / "kodak24")], 25, "32.2"),
        ("McMaster", images(test / "mcmaster"), 25, "32.35"),
        ("Set12, grey", grey, 25, "30.3"),
    ):
        yield f"{label}, sigma {sigma}, dB", one_frame(model, photos, sigma), target
    kodak = test / "kodak24"
    yield from _one_and_eight(model, "Kodak, sigma 25", kodak, _white, ("", "37.5"))
    yield from _one_and_eight(model, "Kodak, sigma 25, 8-bit", kodak, _clipped, ("", "36.8"))


def compact_gaussian(data: Path, name: str) -> Figures:
    """The one-pot paper's Kodak column."""
    kodak = data / "photos/test/kodak24"
    return _one_and_eight(opd_tf.load(name), "Kodak, sigma 25, 8-bit", kodak, _clipped)


def poisson(data: Path, name: str = "poisson") -> Figures:
    kodak, targets = data / "photos/test/kodak24", ("31.7" * (name == "poisson"), "")
    return _one_and_eight(opd_tf.load(name), "Kodak, lambda 30", kodak, _photons, targets)


def counts(data: Path) -> Figures:
    """How far one denoised frame of a flat field of photon counts moves from its mean."""
    for name in ("general", "gaussian"):
        model = opd_tf.load(name)
        for rate in (0.02, 0.3, 5):
            frame = np.random.default_rng(0).poisson(rate, (256, 256))
            change = 100 * float(model.denoise(frame).mean() / frame.mean() - 1)
            yield f"{name}, {rate} counts, change in the mean, %", change, ""


def one_minute(data: Path) -> Figures:
    """The command from scratch, on the middles of eight training photos drawn at random."""
    with tempfile.TemporaryDirectory() as scratch:
        scenes, folder = Path(scratch, "scenes"), Path(scratch, "model")
        scenes.mkdir()
        for index, frames in enumerate(noisy_scenes(data, 8)):
            tifffile.imwrite(scenes / f"{index}.tif", frames, photometric="rgb")
        start = time.perf_counter()
        command = ["-m", "opd_tf", "train", str(scenes), "-o", str(folder), "--minutes", "1", "-q"]
        subprocess.run([sys.executable, *command], check=True)
        yield "the whole command, s", time.perf_counter() - start, ""
        model = opd_tf.load(folder)
    kodak = images(data / "photos/test/kodak24")
    yield "Kodak, sigma 25, 1 frame, dB", one_frame(model, kodak, 25), "29.5"
