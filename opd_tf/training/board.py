"""A run's curves and sample pictures, for TensorBoard."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from opd_tf.arrays import Array

NAME = "tensorboard"


class Board:
    """Writes under a run's folder, or nowhere if it has none."""

    def __init__(self, folder: Path | None) -> None:
        self._writer = (
            tf.summary.create_file_writer(str(folder / NAME))
            if folder
            else tf.summary.create_noop_writer()
        )

    def curves(self, group: str, step: int, values: Mapping[str, float]) -> None:
        """Add a point to each curve."""
        with self._writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)
        self._writer.flush()

    def pictures(self, step: int, strips: Array) -> None:
        """Add `(n, H, W, 3)` pictures, each stretched on its own."""
        low, high = np.quantile(strips, (0.005, 0.995), axis=(1, 2, 3), keepdims=True)
        shown = ((strips - low) / (high - low + 1e-30)).clip(0, 1)
        with self._writer.as_default(step):
            tf.summary.image("frame, denoised, mean, fused", shown, max_outputs=len(shown))
        self._writer.flush()
