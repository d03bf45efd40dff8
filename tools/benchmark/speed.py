"""Seconds through each interface, for RGB. Run these on a quiet machine."""

import tempfile
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tifffile

import opd_tf
from opd_tf.arrays import Array
from opd_tf.export import check, onnx, session, tflite
from opd_tf.inference import tiling
from tools.benchmark.common import Figures, eight_bit, noisy
from tools.benchmark.resources import first_photo, run_denoise

SMALL, USUAL, LARGE = (256, 256), (512, 768), (4000, 6000)
LONG_ENOUGH = 3.0

Runners = dict[str, check.Run]


def _seconds(call: Callable[[], object]) -> float:
    """The best of three, or of fewer for slow calls."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < LONG_ENOUGH:
        times.append(timeit.timeit(call, number=1))
    return min(times)


def _burst(photo: Array, size: tuple[int, int], count: int) -> Array:
    """8-bit frames at sigma 25, each up to five whole pixels from the first."""
    rng, (height, width) = np.random.default_rng(0), size
    scene = cv2.resize(photo, (width + 5, height + 5), interpolation=cv2.INTER_CUBIC)
    burst = np.empty((count, height, width, 3), np.uint8)
    for frame, (y, x) in zip(burst, rng.integers(6, size=(count, 2)), strict=True):
        frame[:] = eight_bit(noisy(rng, scene[y : y + height, x : x + width], 1)[0])
    return burst


@contextmanager
def _exported(model: opd_tf.Model, scratch: Path) -> Iterator[Runners]:
    def written(format: str, precision: str = "float32") -> Path:
        return model.export(scratch / f"{precision}.{format}", format, precision=precision).path

    precisions = ("float32",) if model.matches else ("float32", "int8")
    runners: Runners = {
        f"TFLite {kind}": tflite.runner(written("tflite", kind).read_bytes(), cv2.getNumberOfCPUs())
        for kind in precisions
    }
    runners["ONNX"] = onnx.runner(written("onnx").read_bytes())
    with session.served(written("serving")) as predict:
        request = partial(session.request, "serving_default")
        runners["serving"] = lambda x: predict(request(image=x))["denoised"]
        yield runners


def _tiled(model: opd_tf.Model, run: check.Run, image: Array) -> None:
    """An export is given tiles, since a large image in one piece would fill the memory."""
    geometry = tiling.TILE, model.card.margin, model.card.multiple
    tiling.run_tiled(lambda x: run(x[None])[0], image, np.empty(image.shape, np.float32), geometry)


def _times(
    data: Path, name: str, sizes: Sequence[tuple[int, int]], counts: Sequence[int]
) -> Figures:
    model, photo = opd_tf.load(name), first_photo(data)
    with tempfile.TemporaryDirectory() as scratch, _exported(model, Path(scratch)) as runners:
        for size in sizes:
            burst, label = _burst(photo, size, max(counts)), f"{name}, {size[1]}x{size[0]}"
            for count in counts:
                times = {"Python": _seconds(partial(model.fuse, burst[:count]))}
                tifffile.imwrite(path := Path(scratch, "in.tif"), burst[:count], photometric="rgb")
                times["command"] = _seconds(partial(run_denoise, path, "--model", name))
                for interface, seconds in times.items():
                    yield f"{label}, {count} frames, {interface}, s", seconds, ""
                if count == 1:
                    single = times["Python"]
                elif count == 8:
                    target = "3" * (size == USUAL and name == "gaussian")
                    yield f"{label}, fuse of 8 over denoise", times["Python"] / single, target
            for kind, run in runners.items():
                yield f"{label}, {kind}, s", _seconds(partial(_tiled, model, run, burst[0])), ""


def sizes(data: Path) -> Figures:
    """`gaussian`, from small to large. The largest case needs 5 GB of disk and 20 of memory."""
    return _times(data, "gaussian", (SMALL, USUAL, LARGE), (1, 8, 64))


def models(data: Path) -> Figures:
    """The other models, at the usual size."""
    for name in opd_tf.list_models():
        if name != "gaussian":
            yield from _times(data, name, (USUAL,), (1, 8))
