"""Denoising without clean training data.

`load(name).denoise(image)` and `.fuse(frames)` need no TensorFlow. It is imported on first use
of `train`, `tune`, `training`, `tuning`, `losses`, `networks` or a model's `network`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from opd_tf import metrics
from opd_tf.errors import InputError
from opd_tf.inference.estimate import estimate_psnr
from opd_tf.inference.fusion import NotOneScene
from opd_tf.inference.model import Model, load
from opd_tf.zoo.registry import list_models

if TYPE_CHECKING:
    from opd_tf.training import train
    from opd_tf.tuning import tune

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "Model",
    "NotOneScene",
    "estimate_psnr",
    "list_models",
    "load",
    "metrics",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name == "train":
        return importlib.import_module("opd_tf.training").train
    if name == "tune":
        return importlib.import_module("opd_tf.tuning").tune
    if name in ("training", "tuning", "losses", "networks"):
        return importlib.import_module(f"opd_tf.{name}")
    raise AttributeError(f"module 'opd_tf' has no attribute {name!r}")
