"""Writes a model for another runtime."""

from dataclasses import dataclass
from pathlib import Path

from opd_tf.errors import InputError
from opd_tf.files.atomic import atomic_path
from opd_tf.inference.model import Model
from opd_tf.zoo.card import TFLITE


@dataclass(frozen=True)
class Report:
    """What an export wrote."""

    size: int


def export(model: Model, path: Path, format: str = "tflite", *, overwrite: bool = False) -> Report:
    """Write the network as one float32 TFLite file."""
    if format != "tflite":
        raise InputError(f"format must be 'tflite'. Received: {format!r}")
    with atomic_path(path, overwrite) as draft:
        model.save(draft.with_name(".model"))
        (draft.with_name(".model") / TFLITE).rename(draft)
    return Report(path.stat().st_size)
