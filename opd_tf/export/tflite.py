"""TFLite in float32, float16 or int8, with built-in ops only."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import cv2
from ai_edge_litert.interpreter import Interpreter

from opd_tf.arrays import Array
from opd_tf.errors import InputError
from opd_tf.export import check, files, float16, int8, samples
from opd_tf.inference.model import Model
from opd_tf.quiet import quiet
from opd_tf.zoo.card import TFLITE

LIMITS = {"float32": check.EXACT, "float16": check.Difference(worst=5e-3), "int8": check.CLOSE}
NOTICEABLE = 0.15

log = logging.getLogger("opd_tf")


def runner(content: bytes, threads: int) -> check.Run:
    """A TFLite file's signature in LiteRT."""
    signature = Interpreter(model_content=content, num_threads=threads).get_signature_runner()
    return lambda image: signature(image=image)["denoised"]


def _convert(model: Model, precision: str, crops: list[Array], folder: Path) -> bytes:
    if precision == "int8":
        return int8.convert(model, crops or samples.simulated(model), folder)
    model.save(folder)
    content = (folder / TFLITE).read_bytes()
    return float16.halved(content) if precision == "float16" else content


def write(
    model: Model,
    path: Path,
    overwrite: bool,
    precision: str = "float32",
    calibrate: Any = None,
    axes: str | None = None,
) -> check.Report:
    """Convert, run in LiteRT, and write. int8 is checked on the images it was calibrated on."""
    if precision not in LIMITS:
        raise InputError(f"precision must be one of {', '.join(LIMITS)}. Received: {precision!r}")
    if calibrate is not None and precision != "int8":
        raise InputError(f"Only int8 is calibrated. Received the precision {precision}.")
    if axes and calibrate is None:
        raise InputError("axes describes the images to calibrate on, and none are given.")
    files.check_destination(path, overwrite)
    label = f"{precision} TFLite"
    crops = [] if calibrate is None else samples.from_user(calibrate, axes)
    batches = crops or samples.odd_sizes(model)
    with tempfile.TemporaryDirectory() as scratch, check.converting(label):
        content = _convert(model, precision, crops, Path(scratch, "model"))
        with quiet():
            run = runner(content, cv2.getNumberOfCPUs())
            results, speed = [run(batch) for batch in batches], check.speed(run)
    expected = samples.in_keras(model, batches)
    found = check.compare(label, batches, expected, results, LIMITS[precision])
    if precision == "int8" and found.typical > NOTICEABLE:
        log.warning("int8 costs this model some quality on such images. float16 would keep it.")
    files.publish(content, path, overwrite)
    return check.Report(path, "LiteRT", len(content), *speed, {"serving_default": found})
