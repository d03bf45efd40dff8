"""The recurring-patterns model: its scores, moving parts, and its cost."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

import opd_tf
from opd_tf.arrays import Array
from opd_tf.frames.noise import centre
from tools.benchmark.common import Figures, images, noisy, one_frame, score

PAPER = {25: 31.24, 35: 29.64, 50: 28.06, 75: 26.39}
PART = 112
MEMORY = """
import re, numpy, opd_tf
opd_tf.load("patterns").denoise(numpy.random.default_rng(0).random((512, 768, 3)))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def scores(data: Path) -> Figures:
    """Tables I and II."""
    model, matcher = opd_tf.load("patterns"), opd_tf.load("patterns", match_only=True)
    cbsd = images(data / "photos/test/cbsd68")
    for sigma, target in ((25, "30.8"), (50, "27.6")):
        yield f"CBSD68, sigma {sigma}, match only, dB", one_frame(matcher, cbsd, sigma), target
    for sigma, full in PAPER.items():
        yield f"CBSD68, sigma {sigma}, dB", one_frame(model, cbsd, sigma), f"{full - 0.15:.2f}"
    for label, folder in (("Kodak500", "kodak24"), ("McMaster", "mcmaster")):
        photos = [centre(photo, 500) for photo in images(data / "photos/test" / folder)]
        for sigma in (25, 50):
            yield f"{label}, sigma {sigma}, dB", one_frame(model, photos, sigma), ""


def with_moving_parts(rng: np.random.Generator, photo: Array, other: Array) -> tuple[Array, Array]:
    """Eight frames in which two discs, cut from another photo, drift and turn on their own.

    Also returns where the discs lie in the first frame.
    """
    frames, size = np.stack([photo] * 8), photo.shape[1::-1]
    disc = np.hypot(*(np.indices((PART, PART)) - PART / 2)) < PART / 2 - 1
    inside = np.zeros(photo.shape[:2], bool)
    for corner in (30, len(photo) - PART - 30):
        part = np.dstack([other[corner : corner + PART, corner : corner + PART], disc])
        angle, speed, spin = rng.uniform((0, 0.5, -1), (2 * np.pi, 3, 1))
        for time_step, frame in enumerate(frames):
            move = cv2.getRotationMatrix2D((PART / 2, PART / 2), spin * time_step, 1)
            move[:, 2] += corner + speed * time_step * np.array([np.cos(angle), np.sin(angle)])
            moved = cv2.warpAffine(part.astype(np.float32), move, size, flags=cv2.INTER_CUBIC)
            cover = moved[..., 3:].clip(0, 1)
            frame += cover * (moved[..., :3] - frame)
            inside |= (cover[..., 0] > 0.5) & (time_step == 0)
    return frames, inside


def moving(data: Path) -> Figures:
    """Twelve Kodak photos at sigma 25. The parts move by 0.5 to 3 pixels and up to 1 degree."""
    patterns, gaussian = opd_tf.load("patterns"), opd_tf.load("gaussian")
    photos = [centre(photo, 352) for photo in images(data / "photos/test/kodak24")]
    rng, found = np.random.default_rng(0), []
    for photo, other in zip(photos[::2], photos[1::2], strict=True):
        clean, inside = with_moving_parts(rng, photo, other)
        burst = noisy(rng, clean, 1)[0]
        results = (
            patterns.fuse(burst),
            gaussian.fuse(burst, insist=True),
            gaussian.window(burst, 8)[0],
            gaussian.denoise(burst[0]),
        )
        found.append([[score(clean[0][m], x[m]) for m in (inside, ~inside)] for x in results])
    names = ("patterns, fused", "gaussian, fused", "gaussian, window of 8", "gaussian, one frame")
    means = np.mean(found, axis=0)
    for name, (parts, rest) in zip(names, means, strict=True):
        yield f"{name}, in the parts, dB", parts, ""
        yield f"{name}, elsewhere, dB", rest, ""
    yield "patterns over gaussian's fusion, in the parts, dB", means[0, 0] - means[1, 0], "1"


def memory(data: Path) -> Figures:
    kibibytes = subprocess.check_output([sys.executable, "-c", MEMORY])
    yield "768x512, peak MB", int(kibibytes) * 1024 / 1e6, "2000"
