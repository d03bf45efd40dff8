"""A run's whole state in one file, replaced atomically, with nothing pickled."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from opd_tf.arrays import Array
from opd_tf.errors import InputError
from opd_tf.files.atomic import atomic_path
from opd_tf.training.validation import Score

FORMAT = 1
NAME = "checkpoint.npz"
GROUPS = ("last", "best", "optimizer")


@dataclass
class Checkpoint:
    """Where a run stands.

    Attributes:
        run: what must not change between a run and its resumption: recipe, network and data.
        history: each validation's step, seconds and score. The first is of the starting weights.
        best_index: the entry of `history` that the `best` weights earned.
    """

    run: dict[str, Any]
    precision: str
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    best_index: int = 0
    last: list[Array] = field(default_factory=list)
    best: list[Array] = field(default_factory=list)
    optimizer: list[Array] = field(default_factory=list)

    def record(self, score: Score) -> None:
        """Add a validation to the history."""
        self.history.append({"step": self.step, "seconds": self.seconds, **asdict(score)})

    def write(self, folder: Path) -> None:
        """Replace the folder's checkpoint."""
        state = {key: value for key, value in vars(self).items() if key not in GROUPS}
        arrays: dict[str, Any] = {
            f"{group}/{index}": array
            for group in GROUPS
            for index, array in enumerate(getattr(self, group))
        }
        with atomic_path(folder / NAME, overwrite=True) as path:
            np.savez(path, state=json.dumps({"format": FORMAT, **state}), **arrays)

    @classmethod
    def read(cls, folder: Path) -> Checkpoint:
        """Open the folder's checkpoint."""
        try:
            with np.load(folder / NAME, allow_pickle=False) as stored:
                state = json.loads(str(stored["state"]))
                version = state.pop("format")
                for group in GROUPS:
                    state[group] = [stored[k] for k in stored.files if k.startswith(group + "/")]
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{folder / NAME} is not a readable checkpoint: {error}") from error
        if version != FORMAT:
            raise InputError(f"{folder} has checkpoint format {version}; this release reads 1.")
        return cls(**state)
