"""Other denoisers, timed in the same run. They live in an environment of their own."""

import os
import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import opd_tf
from tools.benchmark.common import Figures, images, noisy, score

BM3D = """
import time, bm3d, numpy as np
image = np.load("noisy.npy") / 255
start = time.perf_counter()
result = bm3d.bm3d_rgb(image, 25 / 255)
print(time.perf_counter() - start)
np.save("result.npy", result * 255)
"""


def bm3d(data: Path) -> Figures:
    """The first Kodak image at sigma 25. `PEER_PYTHON` names a Python with the `bm3d` package."""
    if "PEER_PYTHON" not in os.environ:
        print("bm3d: skipped, since PEER_PYTHON is not set")
        return
    clean = images(data / "photos/test/kodak24")[0]
    image = noisy(np.random.default_rng(0), clean, 1)[0]
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, "noisy.npy"), image)
        command = [str(Path(os.environ["PEER_PYTHON"]).absolute()), "-c", BM3D]
        theirs = float(subprocess.check_output(command, cwd=scratch))
        yield "BM3D, told sigma, dB", score(clean, np.load(Path(scratch, "result.npy"))), ""
    yield "BM3D, s", theirs, ""
    for name, target in (("gaussian", "50"), ("patterns", "4")):
        denoise = partial(opd_tf.load(name).denoise, image)
        yield f"{name}, dB", score(clean, denoise()), ""
        ours = min(timeit.repeat(denoise, number=1, repeat=3))
        yield f"{name}, s", ours, ""
        yield f"BM3D's time over that of {name}", theirs / ours, target
