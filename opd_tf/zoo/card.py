"""A model's card: what the network is, how it fuses, where it came from, and its files' hashes."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from opd_tf.errors import InputError

FORMAT = 1
CARD = "card.json"
TFLITE = "model.tflite"
WEIGHTS = ("variables/variables.index", "variables/variables.data-00000-of-00001")
FILES = ("saved_model.pb", *WEIGHTS, TFLITE)


@dataclass(frozen=True)
class Card:
    """The contents of `card.json`.

    Attributes:
        architecture: the network's name and settings.
        margin: the context, in pixels, that a tile needs.
        multiple: the stride that tiles start on.
        colour: whether RGB is denoised as one image. Otherwise every channel is on its own.
        fuse_rule: `mean-input` denoises the frames' mean; `mean-output` averages their outputs.
        motion: how frames are aligned unless the user says otherwise.
        training: steps, time, precision and validation scores.
        scores: results on test sets, by the name of the check.
    """

    name: str
    architecture: dict[str, Any]
    margin: int
    multiple: int
    colour: bool = True
    fuse_rule: str = "mean-input"
    motion: str = "auto"
    description: str = ""
    data: str = ""
    terms: str = ""
    recipe: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        """Write the card into a model folder."""
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=2)
        (folder / CARD).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Card:
        """Read a model folder's card, and check its format version."""
        try:
            fields = dict(json.loads((folder / CARD).read_bytes()))
            version = fields.pop("format")
            if version == FORMAT:
                return cls(**fields)
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise InputError(f"{folder / CARD} is not a model card: {error}") from error
        raise InputError(
            f"{folder} has model format {version}, and this release reads format {FORMAT}. "
            "Upgrade opd_tf."
        )

    def verify(self, folder: Path) -> None:
        """Refuse a folder whose files are not the ones that the card was written for."""
        for name in FILES:
            if not (folder / name).is_file():
                raise InputError(f"The model {folder} is incomplete: {name} is missing.")
            if file_hash(folder / name) != dict(self.hashes).get(name):
                raise InputError(f"The model {folder} is damaged: {name} does not match its hash.")

    def read_files(self, folder: Path) -> dict[str, bytes]:
        """The contents of a folder's files, by name, once they are verified."""
        self.verify(folder)
        return {name: (folder / name).read_bytes() for name in FILES}


def file_hash(path: Path) -> str:
    """SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
