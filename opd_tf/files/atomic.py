"""Writes that either finish or leave everything as it was."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opd_tf.errors import InputError


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse a destination that is taken or cannot be made, before any work is spent on it."""
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists. Use --overwrite (overwrite=True) to replace it.")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}: {parent} is not a writable folder.")


@contextmanager
def atomic_path(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and move it to `path` on success."""
    check_free(path, overwrite)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".opd-tf-", dir=path.parent) as scratch:
        draft, former = Path(scratch, "new", path.name), Path(scratch, "old")
        draft.parent.mkdir()
        yield draft
        check_free(path, overwrite)
        try:
            if path.is_dir() and draft.is_dir():
                path.rename(former)
            draft.replace(path)
        finally:
            if former.exists() and not path.exists():
                former.rename(path)
