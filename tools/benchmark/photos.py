"""Simulated noise on the standard photo sets."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

import opd_tf
from opd_tf.files import read_image
from opd_tf.files.reader import expand
from tools.benchmark.common import Figures, eight_bit, images, noisy, score


def gaussian(data: Path) -> Figures:
    model = opd_tf.load("gaussian")
    for label, folder, clipped, targets in (
        ("CBSD68, sigma 25", "cbsd68", False, ("30.8", "36.5")),
        ("Kodak, sigma 25, 8-bit", "kodak24", True, ("31.6", "36.3")),
    ):
        rng, scores = np.random.default_rng(0), []
        for clean in images(data / "photos/test" / folder):
            burst = eight_bit(noisy(rng, clean, 8)) if clipped else noisy(rng, clean, 8)
            scores.append((score(clean, model.denoise(burst[0])), score(clean, model.fuse(burst))))
        for count, value, target in zip(
            ("1 frame", "8 frames"), np.mean(scores, 0), targets, strict=True
        ):
            yield f"{label}, {count}, dB", value, target


def poisson(data: Path) -> Figures:
    model, rng = opd_tf.load("poisson"), np.random.default_rng(0)
    scores = [
        score(clean, model.denoise(rng.poisson(30 * clean / 255) * 255 / 30))
        for clean in images(data / "photos/test/kodak24")
    ]
    yield "Kodak, lambda 30, 1 frame, dB", float(np.mean(scores)), "30.9"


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
    rng = np.random.default_rng(0)
    files = expand([data / "photos/train/cid22"])
    with tempfile.TemporaryDirectory() as scratch:
        scenes, folder = Path(scratch, "scenes"), Path(scratch, "model")
        scenes.mkdir()
        for index in rng.choice(len(files), 8, replace=False):
            clean = read_image(files[index])[128:384, 128:384].astype(np.float32)
            tifffile.imwrite(scenes / f"{index}.tif", noisy(rng, clean, 8), photometric="rgb")
        start = time.perf_counter()
        command = ["-m", "opd_tf", "train", str(scenes), "-o", str(folder), "--minutes", "1", "-q"]
        subprocess.run([sys.executable, *command], check=True)
        yield "the whole command, s", time.perf_counter() - start, ""
        model = opd_tf.load(folder)
    kodak = images(data / "photos/test/kodak24")
    scores = [score(clean, model.denoise(noisy(rng, clean, 1)[0])) for clean in kodak]
    yield "Kodak, sigma 25, 1 frame, dB", float(np.mean(scores)), "29.5"
