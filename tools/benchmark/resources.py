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
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import opd_tf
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


def _denoise(source: Path, *options: str) -> tuple[float, float]:
    """Seconds and peak megabytes of one `opd-tf denoise`, start-up included. Linux only."""
    out = source.with_name("out" + source.suffix)
    command = [sys.executable, "-c", MEASURED, "denoise", str(source), "-o", str(out), *options]
    start = time.perf_counter()
    kibibytes = subprocess.check_output([*command, "--overwrite", "-q"])
    return time.perf_counter() - start, int(kibibytes) * 1024 / 1e6


def _photo(data: Path) -> np.ndarray:
    return read_image(expand([data / "photos/test/kodak24"])[0]).astype(np.float32)


def long_stack(data: Path) -> Figures:
    rng, clean = np.random.default_rng(0), _photo(data)[:512, :512, 1] * 10 + 1000
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{count}.tif") for count in (40, 400)]
        for path in paths:
            tifffile.imwrite(path, noisy(rng, clean, int(path.stem), 250).clip(0).astype(np.uint16))
        for label, options in (("fused", ()), ("--each", ("--each",))):
            (short, small), (long, large) = (_denoise(path, *options) for path in paths)
            yield f"{label}, 400 frames, s", long, ""
            yield f"{label}, 400 frames, peak MB", large, ""
            yield f"{label}, memory of 400 over 40", large / small, "1.3"
            yield f"{label}, time of 400 over 40", long / short, "10"


def large_image(data: Path) -> Figures:
    tile = eight_bit(noisy(np.random.default_rng(0), _photo(data), 1)[0]).astype(np.uint8)
    image = np.tile(tile, (20, 20, 1))[:10_000, :10_000]
    with tempfile.TemporaryDirectory() as scratch:
        tifffile.imwrite(path := Path(scratch, "large.tif"), image)
        seconds, peak = _denoise(path)
    yield "100 megapixels of RGB, s", seconds, ""
    yield "peak beyond the 8-bit input and output, MB", peak - 2 * image.nbytes / 1e6, "2000"


def speed(data: Path) -> Figures:
    model, photo, rng = opd_tf.load("gaussian"), _photo(data), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        model.export(exported := Path(scratch, "model.tflite"))
        lite = Interpreter(str(exported), num_threads=2).get_signature_runner()
        for clean in (photo[:256, :256], photo, np.tile(photo, (4, 4, 1))):
            burst, size = eight_bit(noisy(rng, clean, 8)), "{1}x{0}".format(*clean.shape)
            calls = {
                "denoise": partial(model.denoise, burst[0]),
                "fuse of 8": partial(model.fuse, burst),
                "TFLite": partial(lite, image=burst[:1]),
            }
            for name, call in calls.items():
                yield f"{size}, {name}, s", min(timeit.repeat(call, number=1, repeat=3)), ""
            Image.fromarray(burst[0].astype(np.uint8)).save(path := Path(scratch, "one.png"))
            yield f"{size}, command, one PNG, s", min(_denoise(path)[0] for _ in range(2)), ""
            tifffile.imwrite(path := Path(scratch, "eight.tif"), burst.astype(np.uint8))
            yield f"{size}, command, TIFF of 8, s", min(_denoise(path)[0] for _ in range(2)), ""


def start_up(data: Path) -> Figures:
    """A whole command on one 768x512 file, against importing TensorFlow and nothing else."""
    image = eight_bit(noisy(np.random.default_rng(0), _photo(data), 1)[0]).astype(np.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        Image.fromarray(image).save(path := Path(scratch, "one.png"))
        ours = min(_denoise(path)[0] for _ in range(4))
    command = [sys.executable, "-c", "import tensorflow"]
    importing = partial(subprocess.run, command, check=True, capture_output=True)
    theirs = min(timeit.repeat(importing, number=1, repeat=4))
    yield "the command, s", ours, ""
    yield "the command's time over that of importing TensorFlow", ours / theirs, "0.33"
