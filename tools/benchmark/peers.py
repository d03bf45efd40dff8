"""The `bm3d` package, timed in the same run. `PEER_PYTHON` names a Python that has it."""

import os
import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import opd_tf
from opd_tf.arrays import Array
from opd_tf.files.reader import expand
from opd_tf.metrics import psnr
from tools.benchmark import oct_scans
from tools.benchmark.common import Figures, frames, images, noisy

BM3D = """
import sys, time, bm3d, numpy as np
image, sigma = np.load("noisy.npy") / 255, float(sys.argv[1]) / 255
start = time.perf_counter()
result = bm3d.bm3d_rgb(image, sigma) if image.shape[2] == 3 else bm3d.bm3d(image[..., 0], sigma)
print(time.perf_counter() - start)
np.save("result.npy", result.reshape(image.shape) * 255)
"""


def peer_python() -> str:
    """The peers' Python, as a path that holds in any folder."""
    return str(Path(os.environ["PEER_PYTHON"]).absolute())


def run_bm3d(image: Array, sigma: float) -> tuple[Array, float]:
    """BM3D's result for an `(H, W, 1 or 3)` image, and its seconds without start-up."""
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, "noisy.npy"), image)
        printed = subprocess.check_output([peer_python(), "-c", BM3D, str(sigma)], cwd=scratch)
        return np.load(Path(scratch, "result.npy")), float(printed)


def bm3d(data: Path) -> Figures:
    """The first Kodak image at sigma 25, and the first OCT scan. BM3D is told the noise."""
    if "PEER_PYTHON" not in os.environ:
        print("bm3d: skipped, since PEER_PYTHON is not set")
        return
    clean, file = images(data / "photos/test/kodak24")[0], expand([data / "oct/test"])[0]
    photo, scan = noisy(np.random.default_rng(0), clean, 1)[0], frames(file)[0]
    average, tissue = oct_scans.reference(data, file)
    speckle = float(np.std((scan - average)[tissue]))
    for label, image, sigma, reference, scored, targets in (
        ("Kodak", photo, 25.0, clean, clean >= 0, {"gaussian": "50", "patterns": "4"}),
        ("OCT", scan, speckle, average, tissue, {"oct": "50"}),
    ):
        results = {"BM3D": run_bm3d(image, sigma)}
        for name in targets:
            denoise = partial(opd_tf.load(name).denoise, image)
            results[name] = denoise(), min(timeit.repeat(denoise, number=1, repeat=3))
        for name, (result, seconds) in results.items():
            score = psnr(reference[scored], result.clip(0, 255)[scored], 255)
            yield f"{label}, {name}, dB", score, ""
            yield f"{label}, {name}, s", seconds, ""
        for name, target in targets.items():
            yield f"BM3D's time over that of {name}", results["BM3D"][1] / results[name][1], target
