"""Time and memory. Run these on a quiet machine."""

import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from opd_tf.files import read_image
from opd_tf.files.reader import expand
from tools.benchmark.common import Figures, eight_bit, noisy

# The child reads its own high-water mark, since `getrusage` would count the parent's too.
MEASURED = """
import re, sys
from opd_tf.cli.main import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def run_denoise(source: Path, *options: str) -> tuple[float, float]:
    """Seconds and peak megabytes of one `opd-tf denoise`, start-up included. Linux only."""
    out = source.with_name("out" + source.suffix)
    command = [sys.executable, "-c", MEASURED, "denoise", str(source), "-o", str(out), *options]
    start = time.perf_counter()
    kibibytes = subprocess.check_output([*command, "--overwrite", "-q"])
    return time.perf_counter() - start, int(kibibytes) * 1024 / 1e6


def first_photo(data: Path) -> np.ndarray:
    """The first Kodak photo."""
    return read_image(expand([data / "photos/test/kodak24"])[0]).astype(np.float32)


def long_stack(data: Path) -> Figures:
    rng, clean = np.random.default_rng(0), first_photo(data)[:512, :512, 1] * 10 + 1000
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{count}.tif") for count in (40, 400)]
        for path in paths:
            tifffile.imwrite(path, noisy(rng, clean, int(path.stem), 250).clip(0).astype(np.uint16))
        for label, options in (("fused", ()), ("--each", ("--each",))):
            (short, small), (long, large) = (run_denoise(path, *options) for path in paths)
            yield f"{label}, 400 frames, s", long, ""
            yield f"{label}, 400 frames, peak MB", large, ""
            yield f"{label}, memory of 400 over 40", large / small, "1.3"
            yield f"{label}, time of 400 over 40", long / short, "10"


def large_image(data: Path) -> Figures:
    tile = eight_bit(noisy(np.random.default_rng(0), first_photo(data), 1)[0]).astype(np.uint8)
    image = np.tile(tile, (20, 20, 1))[:10_000, :10_000]
    with tempfile.TemporaryDirectory() as scratch:
        tifffile.imwrite(path := Path(scratch, "large.tif"), image)
        seconds, peak = run_denoise(path)
    yield "100 megapixels of RGB, s", seconds, ""
    yield "peak beyond the 8-bit input and output, MB", peak - 2 * image.nbytes / 1e6, "2000"


def start_up(data: Path) -> Figures:
    """A whole command on one 768x512 file, against importing TensorFlow and nothing else."""
    image = eight_bit(noisy(np.random.default_rng(0), first_photo(data), 1)[0]).astype(np.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        Image.fromarray(image).save(path := Path(scratch, "one.png"))
        ours = min(run_denoise(path)[0] for _ in range(4))
    command = [sys.executable, "-c", "import tensorflow"]
    importing = partial(subprocess.run, command, check=True, capture_output=True)
    theirs = min(timeit.repeat(importing, number=1, repeat=4))
    yield "the command, s", ours, ""
    yield "the command's time over that of importing TensorFlow", ours / theirs, "0.33"
