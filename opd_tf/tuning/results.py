"""What a search found."""

import csv
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from tomli_w import dumps

from opd_tf.files.atomic import atomic_path, check_free
from opd_tf.inference.model import Model
from opd_tf.training.recipe import Recipe
from opd_tf.tuning.space import Values

TABLE, PLOT, RECIPE = "trials.csv", "trials.png", "recipe.toml"
COLUMNS = (
    *("trial", "PSNR", "kept", "strategy", "weight", "rate", "batch", "widths"),
    *("cost", "steps", "seconds", "note"),
)


class Fault(IntEnum):
    """Why a trial cannot win. The numbers are stored."""

    NONE = 0
    DIVERGED = 1
    ERASES = 2
    UNTRAINED = 3
    OUT_OF_MEMORY = 4

    @property
    def text(self) -> str:
        """The cause, in words."""
        return ("", "diverged", "erases small structures", "learned nothing", "out of memory")[self]


@dataclass(frozen=True)
class Trial:
    """One training run, and how it scored. One that broke off has no measurements.

    Attributes:
        epochs: its length, with that of the trials that it continues.
        psnr: estimated on held-out frames, for the search's use.
        kept: the share of small structures' contrast that survives.
        cost: multiply-adds a pixel.
    """

    values: Values
    epochs: float
    fault: Fault
    psnr: float | None = None
    kept: float | None = None
    cost: float | None = None
    steps: float | None = None
    minutes: float | None = None

    def metrics(self) -> dict[str, float]:
        """All but the values, as plain numbers."""
        return {k: float(v) for k, v in vars(self).items() if k != "values" and v is not None}

    @classmethod
    def from_metrics(cls, values: Values, metrics: Mapping[str, float]) -> Trial:
        """The inverse of `metrics`."""
        known: dict[str, Any] = {k: v for k, v in metrics.items() if k in cls.__annotations__}
        return cls(values, **{**known, "fault": Fault(round(metrics["fault"]))})


def continued(trials: Sequence[Trial], index: int) -> bool:
    """Whether a later trial trained this one on, and so speaks for it."""
    return any(later.values == trials[index].values for later in trials[index + 1 :])


def best(trials: Sequence[Trial]) -> Trial | None:
    """The trial with the highest PSNR among those that may win."""
    able = [t for index, t in enumerate(trials) if not t.fault and not continued(trials, index)]
    return max(able, key=lambda trial: trial.psnr or 0, default=None)


@dataclass(frozen=True)
class Search:
    """A finished search.

    Attributes:
        model: the winner's.
        recipe: what `train` needs to make that model again.
        trials: in the order in which they began.
        final: the best trial's settings, trained anew for the rest of the budget, if any was left.
        winner: `final`, unless the best trial scored better.
        plain: the PSNR with no network.
    """

    model: Model
    recipe: Recipe
    trials: Sequence[Trial]
    final: Trial | None
    winner: Trial
    use: str
    plain: float

    def table(self) -> list[Sequence[str]]:
        """A heading, and a row for each trial, from the highest PSNR down."""
        named = [(str(n + 1), t, continued(self.trials, n)) for n, t in enumerate(self.trials)]
        named += [("final", self.final, False)] if self.final else []
        named.sort(key=lambda row: (bool(row[1].fault), -(row[1].psnr or 0)))
        return [COLUMNS, *(self._row(*row) for row in named)]

    def _row(self, name: str, trial: Trial, went_on: bool) -> Sequence[str]:
        def shown(value: Any, layout: str = "") -> str:
            return "" if value is None else format(value, layout)

        settings = ("strategy", "alienation_weight", "learning_rate", "batch", "widths")
        return (
            name,
            shown(trial.psnr, ".2f"),
            shown(trial.kept, ".0%"),
            *(shown(trial.values.get(setting)) for setting in settings),
            shown(trial.cost, ".0f"),
            shown(trial.steps, ".0f"),
            shown(trial.minutes and 60 * trial.minutes, ".0f"),
            "winner" if trial is self.winner else trial.fault.text or "continued" * went_on,
        )

    def report(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `trials.csv`, `trials.png` and `recipe.toml` into a folder."""
        from opd_tf.tuning.plot import draw

        def table(path: Path) -> None:
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(self.table())

        settings = self.recipe.model_dump(mode="json", exclude_none=True)
        writers: dict[str, Callable[[Path], object]] = {
            RECIPE: lambda path: path.write_text(dumps(settings), encoding="utf-8"),
            TABLE: table,
            PLOT: lambda path: draw(self).savefig(path, dpi=120),
        }
        for name in writers:
            check_free(Path(folder, name), overwrite)
        for name, write in writers.items():
            with atomic_path(Path(folder, name), overwrite) as draft:
                write(draft)
