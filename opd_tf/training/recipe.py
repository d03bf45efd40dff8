"""Recipes: every setting of a training run, read from a TOML file and recorded on the card."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from opd_tf.errors import InputError
from opd_tf.frames.registration import Motion
from opd_tf.training.content import CONTENTS, GENERATED
from opd_tf.training.noise import NOISE_MODELS

RECIPES = Path(__file__).with_name("recipes")
STEPS_PER_MINUTE = 1500

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Schedule = Literal["linear", "constant", "halving", "drops"]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Simulation(_Table):
    """One kind of simulated burst. `level` is a number, or a range drawn from on a log scale."""

    noise: str
    level: Positive | tuple[Positive, Positive]
    content: str = "photo"
    weight: Positive = 1.0
    grey: Share = 0.0
    clipped: Share = 0.0
    clip_targets: bool = False

    @field_validator("noise", "content")
    @classmethod
    def _known(cls, name: str, info: Any) -> str:
        table = NOISE_MODELS if info.field_name == "noise" else CONTENTS
        if name not in table:
            raise ValueError(f"must be one of {', '.join(table)}")
        return name


class Stage(_Table):
    """One part of a run, which starts from the weights of the part before."""

    strategy: str
    share: Positive = 1.0
    strategy_settings: dict[str, Any] = {}
    learning_rate: Positive | None = None
    schedule: Schedule | None = None
    batch: int | None = None
    patch: int | None = None
    frames: int | None = None


class Recipe(_Table):
    """The settings of a run. docs/training.md describes each."""

    description: str = "Trained on the user's own frames."
    data: str = ""
    terms: str = ""
    init: str | None = None
    network: dict[str, Any] = {"name": "fast"}
    strategy: str = "subset"
    strategy_settings: dict[str, Any] = {}
    minutes: Positive | None = None
    steps: Annotated[int, Field(gt=0)] | None = None
    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: Positive | None = None
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    schedule: Schedule = "linear"
    precision: Literal["auto", "float32", "mixed_bfloat16"] = "auto"
    batch: Annotated[int, Field(ge=1, le=4096)] = 8
    patch: Annotated[int, Field(ge=16, le=2048)] = 64
    frames: Annotated[int, Field(ge=2, le=256)] = 16
    guard: Share = 0.35
    texture: Share = 0.2
    spots: Share = 0.0
    balance: Share = 0.65
    validation: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    motion: Motion = "auto"
    references: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    simulate: tuple[Simulation, ...] = ()
    real: Share = 0.0
    stages: tuple[Stage, ...] = ()

    @model_validator(mode="after")
    def _mixable(self) -> Recipe:
        if self.real and any(kind.content not in GENERATED for kind in self.simulate):
            raise ValueError(f"beside real scenes, content must be one of {', '.join(GENERATED)}")
        return self

    @property
    def from_photos(self) -> bool:
        """Whether the run's inputs are clean photos, not noisy scenes."""
        return bool(self.simulate) and not self.real

    def staged(self) -> list[Recipe]:
        """A recipe for each stage, with its share of the budget."""
        total, plans = sum(stage.share for stage in self.stages), []
        for stage in self.stages:
            share, own = stage.share / total, stage.model_dump(exclude={"share"}, exclude_none=True)
            steps = self.steps and max(1, round(share * self.steps))
            minutes = self.minutes and share * self.minutes
            plans.append(load_recipe(self, **own, stages=(), steps=steps, minutes=minutes))
        return plans or [self]

    @property
    def length(self) -> float:
        """The number of steps, or a guess at it for a budget in minutes."""
        return self.steps or STEPS_PER_MINUTE * (self.minutes or 1)


def load_recipe(source: str | os.PathLike[str] | Recipe | None = None, **changes: Any) -> Recipe:
    """Read a built-in recipe by name, or a TOML file, and apply the changes that are not None."""
    if isinstance(source, Recipe):
        settings = source.model_dump()
    else:
        settings = {} if source is None else _read(os.fspath(source))
    changes = {key: value for key, value in changes.items() if value is not None}
    try:
        return Recipe(**_overridden(settings, changes))
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise InputError(f"Bad training settings: {first['msg']}.") from error
        where = ".".join(map(str, first["loc"]))
        raise InputError(
            f"Bad training setting {where}: {first['msg']}. Received: {first['input']!r}"
        ) from error


def _overridden(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A new budget replaces the whole old one, and a new strategy what belonged to the old."""
    dropped = {"minutes", "steps"} if changes.keys() & {"minutes", "steps"} else set()
    if "strategy" in changes:
        dropped.add("stages")
    if changes.get("strategy") not in (None, settings.get("strategy", "subset")):
        dropped.add("strategy_settings")
    return {**{key: settings[key] for key in settings if key not in dropped}, **changes}


def _read(name: str) -> dict[str, Any]:
    built_in = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = built_in.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"No recipe {name!r}: give a TOML file or one of {', '.join(built_in)}.")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not a UTF-8 TOML file: {error}") from error
    if not settings:
        raise InputError(f"The recipe {path} holds no settings.")
    if "extends" not in settings:
        return settings
    if (base := str(settings.pop("extends"))) not in built_in:
        raise InputError(f"extends must be one of {', '.join(built_in)}. Received: {base!r}")
    return _overridden(_read(base), settings)
