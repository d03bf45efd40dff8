"""Finds a model's folder from a zoo name or a path."""

import os
from pathlib import Path

from opd_tf.errors import InputError
from opd_tf.files.atomic import check_free
from opd_tf.zoo.card import CARD

_PACKAGED = Path(__file__).with_name("models")
ZOO = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "zoo"


def list_models() -> list[str]:
    """The names that `load` accepts."""
    return sorted({card.parents[1].name for card in ZOO.glob(f"*/*/{CARD}")})


def _versions(folder: Path) -> list[Path]:
    found = [card.parent for card in folder.glob(f"*/{CARD}") if card.parent.name.isdecimal()]
    return sorted(found, key=lambda version: int(version.name))


def releases(name: str | None) -> dict[str, Path]:
    """Every version of a zoo model, by names such as `oct/1`. Other names have none."""
    folders = _versions(ZOO / name) if name and name in list_models() else []
    return {f"{name}/{folder.name}": folder for folder in folders}


def find(model: str | os.PathLike[str]) -> Path:
    """The folder of a zoo name, of a model, or of the newest of a model's numbered versions."""
    folder = ZOO / model if model in list_models() else Path(model)
    if not folder.exists():
        folder = releases(folder.parent.name).get(os.fspath(model), folder)
    if (folder / CARD).is_file():
        return folder.absolute()
    if versions := _versions(folder):
        return versions[-1].absolute()
    raise InputError(
        f"No model {os.fspath(model)!r}: give one of {', '.join(list_models())}, "
        f"or a folder that holds a {CARD}."
    )


def check_destination(folder: Path, overwrite: bool) -> None:
    """Only an empty folder or, with `overwrite`, another model may make way for a model."""
    if folder.is_dir() and not any(folder.iterdir()):
        return
    check_free(folder, overwrite)
    if folder.exists():
        ours = {CARD, "saved_model.pb", "fingerprint.pb", "variables", "assets", "model.tflite"}
        if not (folder / CARD).is_file() or {entry.name for entry in folder.iterdir()} - ours:
            raise InputError(f"{folder} holds more than a model, so it is never replaced.")
