"""What the formats that are a single file share."""

from pathlib import Path

from opd_tf.errors import InputError
from opd_tf.files.atomic import atomic_path, check_free
from opd_tf.zoo.card import CARD, FILES


def check_destination(path: Path, overwrite: bool) -> None:
    """An export may replace a file, unless a model folder depends on it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, and this format is one file.")
    real = path.resolve()
    for folder in real.parents[:2]:
        if (folder / CARD).is_file() and real in (folder / name for name in (CARD, *FILES)):
            raise InputError(f"{path} is part of the model {folder}, so it is never replaced.")
    check_free(path, overwrite)


def publish(content: bytes, path: Path, overwrite: bool) -> None:
    """Write the whole file, or nothing."""
    with atomic_path(path, overwrite) as draft:
        draft.write_bytes(content)
