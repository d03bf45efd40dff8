"""The folder that TF Serving reads: `models.config` beside `<name>/<version>/` for each model."""

import re
import shutil
from contextlib import ExitStack
from pathlib import Path

from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from opd_tf.errors import InputError
from opd_tf.export.session import WARMUP
from opd_tf.files.atomic import atomic_path, check_free
from opd_tf.zoo.card import WEIGHTS

CONFIG = "models.config"
MOUNT = "/models"
ABOUT = "assets.extra/opd_tf.json"
OURS = {"saved_model.pb", "fingerprint.pb", *WEIGHTS, WARMUP, ABOUT}


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def _config_with(root: Path, name: str) -> str | None:
    """The text of a `models.config` that lists the model, or None if the present one does."""
    path, config = root / CONFIG, ModelServerConfig()
    if path.exists():
        try:
            text = path.read_text("utf-8")
            text_format.Parse(text, config)
        except (text_format.ParseError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is not a TF Serving configuration: {error}") from error
        if any(entry.name == name for entry in config.model_config_list.config):
            return None
        if text != text_format.MessageToString(config) or config.HasField("custom_model_config"):
            raise InputError(
                f"{path} was edited, so it is never rewritten. Add {name} to it first."
            )
    elif any(not entry.is_dir() for entry in root.rglob("*")):
        raise InputError(f"{root} holds other files and no {CONFIG}. Name a new or empty folder.")
    config.model_config_list.config.add(
        name=name, base_path=f"{MOUNT}/{name}", model_platform="tensorflow"
    )
    return str(text_format.MessageToString(config))


def check_destination(root: Path, name: str, version: int, overwrite: bool) -> None:
    """Refuse before any work is spent. Only an earlier export of this version may be replaced."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]{0,99}", name, re.ASCII):
        raise InputError(
            "A served model's name is part of a URL, so it takes only A-Z, a-z, 0-9, _ and -. "
            f"Give one with --name (name=). Received: {name!r}"
        )
    if type(version) is not int or not 0 <= version < 2**63:
        raise InputError(f"The version must be a whole number from 0 up. Received: {version!r}")
    folder = root / name / str(version)
    if folder.exists() and _files(folder) != OURS:
        raise InputError(f"{folder} holds something other than an export, so it is never replaced.")
    if folder.exists() and not overwrite:
        raise InputError(
            f"{folder} exists. Use --model-version (version=) to add another version, "
            "or --overwrite (overwrite=True) to replace this one."
        )
    check_free(folder, overwrite)
    _config_with(root, name)


def publish(draft: Path, root: Path, name: str, version: int, overwrite: bool) -> Path:
    """Add a version. A running server sees it appear whole, and before the config names it."""
    check_destination(root, name, version, overwrite)
    folder, config = root / name / str(version), _config_with(root, name)
    with ExitStack() as writes:
        if config:
            writes.enter_context(atomic_path(root / CONFIG, True)).write_text(config, "utf-8")
        shutil.copytree(draft, writes.enter_context(atomic_path(folder, overwrite)))
    return folder
