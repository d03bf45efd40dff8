"""`train`: from scenes and a recipe to a model."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import keras
import tensorflow as tf

from opd_tf.errors import InputError
from opd_tf.frames.registration import Progress, silent
from opd_tf.inference.model import Model, load
from opd_tf.networks import Network, build_network
from opd_tf.training import checkpoint, loop, sources
from opd_tf.training.baselines import AlignedMean, Bidirectional, Noise2Clean, Noise2Noise
from opd_tf.training.checkpoint import Checkpoint
from opd_tf.training.cluster import Cluster
from opd_tf.training.opd import AlienationLoss, RandomCoupling, SubsetCoupling
from opd_tf.training.patterns import Matching, PairPretraining, Regression
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.training.strategy import Strategy
from opd_tf.zoo.card import Card

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 5
UNITS = ("offset", "scale")
FREE_ON_RESUME = {"minutes", "steps", "description", "data", "terms"}

STRATEGIES: dict[str, type[Strategy]] = {
    "subset": SubsetCoupling,
    "random-coupling": RandomCoupling,
    "alienation": AlienationLoss,
    "noise2noise": Noise2Noise,
    "bidirectional": Bidirectional,
    "noise2clean": Noise2Clean,
    "pairs": PairPretraining,
    "matching": Matching,
    "regression": Regression,
    "mean": AlignedMean,
}


def make_strategy(recipe: Recipe, network: keras.Model) -> Strategy:
    """The recipe's strategy around a network."""
    if recipe.strategy not in STRATEGIES:
        known = ", ".join(STRATEGIES)
        raise InputError(f"The strategy must be one of {known}. Received: {recipe.strategy!r}")
    if STRATEGIES[recipe.strategy] is AlignedMean:
        raise InputError("The plain mean has nothing to train. `opd-tf evaluate` scores it.")
    able = [name for name, kind in STRATEGIES.items() if kind.takes_references]
    if recipe.references and not (recipe.from_photos and recipe.strategy in able):
        raise InputError(f"references needs simulated noise, and one of {', '.join(able)}.")
    try:
        return STRATEGIES[recipe.strategy](network, seed=recipe.seed, **recipe.strategy_settings)
    except (TypeError, ValueError) as error:
        raise InputError(f"Bad strategy_settings for {recipe.strategy}: {error}") from error


def _settled(plan: Recipe, parent: Model | None) -> tuple[Recipe, Network, dict[str, Any]]:
    """The recipe, with what it leaves to its network, its starting model and the default budget.

    Also returns that network, and the units that a starting model is bound to.
    """
    architecture = {"name": "fast", **(parent.card.architecture if parent else plan.network)}
    units = {key: architecture.pop(key) for key in UNITS if key in architecture}
    network = build_network(**architecture)
    completed = load_recipe(
        plan,
        minutes=None if plan.minutes or plan.steps else DEFAULT_MINUTES,
        balance=None if network.unit_free else 0,
        motion=parent.card.motion if parent and plan.motion == "auto" else None,
        terms=parent.card.terms if parent and not plan.terms else None,
    )
    return completed, network, units


def _precision(plan: Recipe, cluster: Cluster) -> str:
    if plan.precision != "auto":
        return plan.precision
    # Workers must agree, so bfloat16 is taken only if it is faster on all.
    halved = cluster.mean(loop.fastest_precision() != "float32") == 1
    return "mixed_bfloat16" if halved else "float32"


def _resumed(run: dict[str, Any], folder: Path | None) -> Checkpoint | None:
    """The folder's checkpoint if it has one, provided that it is of this very run."""
    if folder is None or not (folder / checkpoint.NAME).exists():
        return None
    plan = load_recipe(**run["card"]["recipe"])
    state = Checkpoint.read(folder)
    before = load_recipe(**state.run["card"]["recipe"])
    changed = [k for k, value in plan if k not in FREE_ON_RESUME and getattr(before, k) != value]
    changed += ["the data"] * (state.run["data"] != run["data"])
    if changed:
        raise InputError(
            f"{folder} holds another run (it differs in {', '.join(changed)}). "
            "Delete it, or name another folder for the checkpoints. "
            f"To resume it with its own settings, give {folder / checkpoint.NAME} as the recipe."
        )
    log.info("Resuming at step %d.", state.step)
    return replace(state, run=run)


def _model(state: Checkpoint, which: Literal["best", "last"]) -> Model:
    scores = state.history[state.best_index if which == "best" else -1]
    training = {
        "steps": state.step,
        "minutes": round(state.seconds / 60, 2),
        "precision": state.precision,
        "validation": {key: round(value, 4) for key, value in scores.items()},
    }
    card = Card(**state.run["card"], training=training)
    network = build_network(**card.architecture)
    network.set_weights(getattr(state, which))
    return Model(card, network)


def load_checkpoint(
    folder: str | os.PathLike[str], which: Literal["best", "last"] = "best"
) -> Model:
    """The model of a finished or interrupted run, with its best or its last weights."""
    if which not in ("best", "last"):
        raise InputError(f"which must be 'best' or 'last'. Received: {which!r}")
    return _model(Checkpoint.read(Path(folder)), which)


def prepare(
    scenes: Any,
    plan: Recipe,
    parent: Model | None = None,
    axes: str | None = None,
    rgb: bool | None = None,
    progress: Progress = silent,
) -> sources.Data:
    """Check a recipe, then read, align and split its data."""
    plan, network, units = _settled(plan, parent)
    for stage in plan.staged():
        make_strategy(stage, network)
    if plan.from_photos:
        return sources.from_photos(scenes, plan)
    shared = None if network.unit_free else units
    return sources.from_scenes(scenes, plan, shared, axes, rgb, progress)


def describe(data: sources.Data, plan: Recipe, parent: Model | None, name: str) -> dict[str, Any]:
    """The card of a run, as far as it is known before training."""
    plan, network, units = _settled(plan, parent)
    if not network.unit_free:
        # The sources span about 0 to 1, so the network trains in those units and keeps the user's.
        units = {"offset": data.offset, "scale": data.scale, **units}
    kind = (parent.card.architecture if parent else plan.network).get("name", "fast")
    return {
        "name": name,
        "architecture": {"name": kind, **network.get_config(), **units},
        "margin": network.margin,
        "multiple": network.multiple,
        "colour": data.colour,
        "fuse_rule": make_strategy(plan.staged()[-1], network).fuse_rule,
        **plan.model_dump(include={"motion", "description", "data", "terms"}),
        "recipe": plan.model_dump(mode="json"),
    }


def fit_model(
    data: sources.Data,
    plan: Recipe,
    parent: Model | None = None,
    name: str = "custom",
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
    distribute: tf.distribute.Strategy | None = None,
) -> Model:
    """Train on prepared data, stage by stage. All but the last keep their state in subfolders."""
    card = describe(data, plan, parent, name)
    architecture = {key: value for key, value in card["architecture"].items() if key not in UNITS}
    stages = load_recipe(**card["recipe"]).staged()
    cluster, run = Cluster(distribute), {"card": card, "data": data.signature}
    precision = _precision(plan, cluster)
    weights = parent.network.get_weights() if parent else []
    for number, stage in enumerate(stages, 1):
        subfolder = f"stage-{number}" if number < len(stages) else ""
        folder = None if checkpoints is None else Path(checkpoints, subfolder)
        state = _resumed(run, folder) or Checkpoint(run, precision)
        keras.utils.set_random_seed(plan.seed)
        with cluster.scope():
            network = build_network(**architecture, precision=state.precision)
            strategy = make_strategy(stage, network)
            if weights:
                network.set_weights(weights)
        if plan.stages:
            log.info("Stage %d of %d: %s.", number, len(stages), stage.strategy)
        drawn = data.following(stage)
        both = (drawn.training, drawn.validation)
        finished = loop.run(strategy, both, stage, state, cluster, folder, progress)
        # An early stage trains for what validation does not measure, so it hands on its last.
        weights = network.get_weights() if finished else state.best
    model = _model(state, "best")
    if state.best_index:
        return model
    log.warning(
        "No trained weights validated better while keeping small structures. "
        "Keeping the %s weights.",
        "previous stage's" if len(stages) > 1 else "starting",
    )
    if parent and len(stages) == 1:
        return Model(replace(parent.card, name=name), model.network)
    return model


def train(
    scenes: Any,
    strategy: str | None = None,
    init: str | os.PathLike[str] | Model | None = None,
    minutes: float | None = None,
    *,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    name: str = "custom",
    axes: str | None = None,
    rgb: bool | None = None,
    progress: Progress = silent,
    distribute: tf.distribute.Strategy | None = None,
    **settings: Any,
) -> Model:
    """Train a denoiser on noisy repeats, and return the weights that validated best.

    Args:
        scenes: paths or `(m, H, W[, C])` arrays. A scene is a multi-frame file or a folder of
            frames; other folders are searched. If the recipe simulates noise, clean photos.
        strategy: a key of `STRATEGIES`. The default is `subset`.
        init: a model to start from. Without stages, the result never validates worse than it.
        minutes: the time to train for, 5 by default. `steps=` gives a run that repeats exactly.
        recipe: a built-in name, a TOML file, or a run's `checkpoint.npz`. Arguments override it.
        checkpoints: a folder in which the run keeps its state and its TensorBoard logs.
        distribute: a `MirroredStrategy` or `MultiWorkerMirroredStrategy` to share each batch out.
        **settings: any other setting of a recipe.

    Example:
        >>> model = opd_tf.train("scans/", init="general", minutes=2)
        >>> model.save("my-model")
    """
    if isinstance(recipe, str | os.PathLike) and Path(recipe).name == checkpoint.NAME:
        recipe = load_recipe(**Checkpoint.read(Path(recipe).parent).run["card"]["recipe"])
    origin = init.card.name if isinstance(init, Model) else init and os.fspath(init)
    plan = load_recipe(recipe, strategy=strategy, init=origin, minutes=minutes, **settings)
    parent = init if isinstance(init, Model) else load(plan.init) if plan.init else None
    data = prepare(scenes, plan, parent, axes, rgb, progress)
    return fit_model(data, plan, parent, name, checkpoints, progress, distribute)
