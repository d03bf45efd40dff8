"""What a run under JAX hands to the next one, and to TensorFlow."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opd_tf.arrays import Array


@dataclass(frozen=True)
class Result:
    """A network's weights, and the steps and seconds that each stage has `taken`."""

    weights: list[Array]
    architecture: dict[str, Any]
    taken: list[tuple[int, float]]
    device: str

    def write(self, path: Path) -> None:
        """Write an `.npz` file."""
        run = {key: value for key, value in vars(self).items() if key != "weights"}
        np.savez(path, *self.weights, run=json.dumps(run))

    @classmethod
    def read(cls, path: Path) -> Result:
        """Read an `.npz` file."""
        with np.load(path) as stored:
            weights = [stored[key] for key in stored.files if key != "run"]
            return cls(weights, **json.loads(str(stored["run"])))
