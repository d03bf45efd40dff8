"""The search space, and the recipe that a point in it stands for."""

from itertools import islice
from typing import Any

from keras_tuner import HyperParameters

from opd_tf.errors import InputError
from opd_tf.networks import build_network
from opd_tf.training import loop
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.tuning.cost import multiply_adds

Values = dict[str, Any]

NETWORKS = ("fast", "unet")
STRATEGIES = ("subset", "random-coupling", "alienation")
BATCHES = (2, 4, 8, 16)
RATE_SPAN = 5
WIDTHS = ("96-144-192", "64-96-128", "48-72-96", "32-48-64", "24-32-48", "16-24-32", "8-12-16")
SIZES = 3


def usual_rate(recipe: Recipe) -> float:
    """The peak learning rate that `train` picks for a run of this kind and length."""
    unset = recipe.model_copy(update={"learning_rate": None})
    return loop.learning_rate(unset, loop.WARM_UP_STEPS, 0)


def carried_rate(trial: Recipe, long: Recipe) -> float:
    """The learning rate that a short trial suggests for a longer run.

    Short runs favour rates that are too high for long ones. So the trial's lead over `train`'s
    own rate counts for less, the shorter the trial was.
    """
    lead = (trial.learning_rate or usual_rate(trial)) / usual_rate(trial)
    return usual_rate(long) * lead ** ((trial.length / long.length) ** 0.5)


def point(values: Values) -> Values:
    """A trial's values without Hyperband's own, rounded so that they read well in a recipe."""
    return {
        name: float(f"{value:.3g}") if isinstance(value, float) else value
        for name, value in sorted(values.items())
        if not name.startswith("tuner/")
    }


def _joined(widths: Any) -> str:
    return "-".join(map(str, widths))


class Space:
    """Learning rate, batch, strategy, alienation weight and widths, around a starting recipe.

    The widths are searched only for a `fast` network whose architecture is not `given` by a
    starting model.
    """

    def __init__(self, base: Recipe, given: dict[str, Any] | None, max_cost: float | None) -> None:
        architecture = {"name": "fast", **(given or base.network)}
        architecture.update(build_network(**architecture).get_config())
        if architecture["name"] not in NETWORKS:
            names = " or ".join(NETWORKS)
            raise InputError(
                f"A search takes a {names} network. Received: {architecture['name']!r}"
            )
        if base.stages:
            raise InputError("A search varies the strategy, so its recipe cannot have stages.")
        self.base, self.architecture = base, architecture
        # True references are of use to one strategy only.
        rivals = () if base.references else STRATEGIES
        self.strategies = list(dict.fromkeys((base.strategy, *rivals)))

        def affordable(values: Values) -> bool:
            return max_cost is None or self.cost(values) <= max_cost

        self.widths: list[str] = []
        cheapest: Values = {}
        if architecture["name"] == "fast" and not given:
            ladder = (widths for widths in WIDTHS if affordable({"widths": widths}))
            own = [_joined(architecture["widths"])] * affordable({})
            self.widths = sorted({*islice(ladder, SIZES), *own}, key=_numbers)
            cheapest = {"widths": WIDTHS[-1]}
        if not self.widths and not affordable(cheapest):
            raise InputError(
                f"max_cost must be at least {self.cost(cheapest)} multiply-adds a pixel, the cost "
                f"of the smallest network that this search can try. Received: {max_cost:g}"
            )

    def declare(self, hp: HyperParameters) -> Values:
        """Register the space in `hp`, and return the point that `hp` holds."""
        usual, start = usual_rate(self.base), self._values(self.base)
        span = (usual / RATE_SPAN, usual * RATE_SPAN)
        hp.Float("learning_rate", *span, sampling="log", default=start["learning_rate"])
        hp.Choice("batch", sorted({*BATCHES, self.base.batch}), default=start["batch"])
        hp.Choice("strategy", self.strategies)
        if "alienation" in self.strategies:
            with hp.conditional_scope("strategy", ["alienation"]):
                hp.Float("alienation_weight", -1, 1, default=start.get("alienation_weight", 1.0))
        if self.widths:
            hp.Choice("widths", self.widths, default=start["widths"])
        return point(hp.values)

    def starts(self) -> list[Values]:
        """The points to try first: the starting recipe's, then those of `train`'s defaults."""
        own = self._values(self.base)
        usual = self._values(
            Recipe(**self.base.model_dump(include={"init", "optimizer", "minutes", "steps"}))
        )
        return [own] if usual == own or usual["strategy"] not in self.strategies else [own, usual]

    def _values(self, recipe: Recipe) -> Values:
        """A recipe as a point. A network that costs too much gives way to the largest allowed."""
        rate = recipe.learning_rate or usual_rate(recipe)
        values: Values = {"learning_rate": rate, "batch": recipe.batch, "strategy": recipe.strategy}
        if recipe.strategy == "alienation":
            values["alienation_weight"] = float(recipe.strategy_settings.get("weight", 1))
        if self.widths:
            widths = _joined(build_network(**recipe.network).get_config()["widths"])
            values["widths"] = widths if widths in self.widths else self.widths[-1]
        return point(values)

    def network(self, values: Values) -> dict[str, Any]:
        """The arguments of `build_network` at a point."""
        sized = {"widths": _numbers(values["widths"])} if "widths" in values else {}
        return {**self.architecture, **sized}

    def cost(self, values: Values) -> int:
        """The multiply-adds a pixel of the network at a point."""
        return multiply_adds(build_network(**self.network(values)))

    def recipe(self, values: Values, **budget: Any) -> Recipe:
        """The starting recipe with a point's values, and perhaps other `minutes` or `steps`."""
        weighted = "alienation_weight" in values
        return load_recipe(
            self.base,
            learning_rate=values["learning_rate"],
            batch=values["batch"],
            strategy=values["strategy"],
            strategy_settings={"weight": values["alienation_weight"]} if weighted else None,
            network=self.network(values) if "widths" in values else None,
            **budget,
        )


def _numbers(widths: str) -> list[int]:
    return [int(width) for width in widths.split("-")]
