"""Writes a model for another runtime: TF Serving, LiteRT (TFLite) or ONNX Runtime.

An export is built in a temporary folder, and run there against Python. Only one that passes
reaches its destination.
"""

import importlib
from pathlib import Path
from typing import Any

from opd_tf.errors import InputError
from opd_tf.export.check import Difference, Report
from opd_tf.inference.model import Model

FORMATS = {
    "serving": ("name", "version"),
    "tflite": ("precision", "calibrate", "axes"),
    "onnx": (),
}
"""Each format's options. The module of the same name has its `write`."""


def export(
    model: Model, path: Path, format: str = "tflite", *, overwrite: bool = False, **options: Any
) -> Report:
    """Write one file, or for `serving` add a version of the model to a folder of models.

    Options:
        precision: `float32`, or for TFLite also `float16` or `int8`.
        calibrate: noisy images, as paths or arrays, for int8. The default is simulated ones.
        axes: the axes of those files, where they do not say.
        name: what TF Serving calls the model. The default is the card's name.
        version: its version number there. The default is 1.

    Example:
        >>> report = opd_tf.load("oct").export("oct.tflite", precision="int8")
        >>> report.size < 2e6
        True
    """
    if format not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}. Received: {format!r}")
    given = {key: value for key, value in options.items() if value is not None}
    if given.get("precision") == "float32":
        del given["precision"]
    if foreign := [key for key in given if key not in FORMATS[format]]:
        takes = ", ".join(FORMATS[format]) or "none"
        raise InputError(f"The {format} format has no option {foreign[0]}. Its options: {takes}.")
    report: Report = importlib.import_module(f"{__name__}.{format}").write(
        model, path, overwrite, **given
    )
    return report


__all__ = ["FORMATS", "Difference", "Report", "export"]
