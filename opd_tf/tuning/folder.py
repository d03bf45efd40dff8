"""A search's folder: JSON files that are replaced atomically, under a format version."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opd_tf.errors import InputError
from opd_tf.files.atomic import atomic_path, check_free
from opd_tf.training.recipe import Recipe

FORMAT = 1
IDENTITY = "search.json"
"""The format, the settings and the data's signature. It never changes."""
ORACLE = "oracle.json"
"""KerasTuner's state, while trials go on."""
TRIALS = "trials.json"
"""The trials' results, once they are over."""
CHECKPOINTS = "checkpoints"


def _flat(identity: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe that an earlier release stored gets the defaults of settings that it lacks."""
    recipe = Recipe(**identity["recipe"]).model_dump(mode="json", exclude={"minutes", "steps"})
    return {**recipe, **{key: value for key, value in identity.items() if key != "recipe"}}


@dataclass(frozen=True)
class SearchFolder:
    """Where one search keeps its state and its report."""

    path: Path

    def has(self, name: str) -> bool:
        """Whether a file of the search is there."""
        return (self.path / name).is_file()

    def write(self, name: str, content: Mapping[str, Any]) -> None:
        """Replace a file."""
        with atomic_path(self.path / name, overwrite=True) as draft:
            draft.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")

    @contextmanager
    def reading(self, name: str) -> Iterator[dict[str, Any]]:
        """A file's content. Whatever the block finds missing or malformed is the file's fault."""
        try:
            yield dict(json.loads((self.path / name).read_bytes()))
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path / name} is damaged: {error!r}") from error

    def check(self, identity: Mapping[str, Any]) -> None:
        """Refuse a folder unless it is free, or its search agrees with all that `identity` says."""
        if not self.has(IDENTITY):
            check_free(self.path / IDENTITY, overwrite=False)
            if self.path.is_dir() and any(p.name[0] != "." for p in self.path.iterdir()):
                raise InputError(
                    f"{self.path} holds other files. Name a new folder for the search."
                )
            return
        with self.reading(IDENTITY) as stored:
            if (version := stored["format"]) != FORMAT:
                raise InputError(
                    f"{self.path} has search format {version}, and this release reads format "
                    f"{FORMAT}. Upgrade opd_tf."
                )
            before = _flat(stored)
        if changed := [key for key, value in _flat(identity).items() if before.get(key) != value]:
            raise InputError(
                f"{self.path} holds another search (it differs in "
                f"{', '.join(changed)}). Delete it, or name another folder for the search."
            )

    def claim(self, identity: Mapping[str, Any]) -> None:
        """Check the folder, and if it is free, make it this search's."""
        self.check(identity)
        if not self.has(IDENTITY):
            self.write(IDENTITY, {"format": FORMAT, **identity})
