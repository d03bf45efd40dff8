"""`train`: from scenes and a recipe to a model."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import keras

from opd_tf.errors import InputError
from opd_tf.frames.registration import Progress, silent
from opd_tf.inference.model import Model, load
from opd_tf.networks import Network, build_network
from opd_tf.training import checkpoint, loop, sources
from opd_tf.training.baselines import AlignedMean, Bidirectional, Noise2Clean, Noise2Noise
from opd_tf.training.checkpoint import Checkpoint
from opd_tf.training.opd import AlienationLoss, RandomCoupling, SubsetCoupling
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
    "mean": AlignedMean,
}


def _strategy(recipe: Recipe, network: keras.Model) -> Strategy:
    if recipe.strategy not in STRATEGIES:
        known = ", ".join(STRATEGIES)
        raise InputError(f"The strategy must be one of {known}. Received: {recipe.strategy!r}")
    if STRATEGIES[recipe.strategy] is AlignedMean:
        raise InputError("The plain mean has nothing to train. `opd-tf evaluate` scores it.")
    if recipe.references and not (recipe.simulate and recipe.strategy == "noise2clean"):
        raise InputError("references needs simulated noise and the noise2clean strategy.")
    try:
        return STRATEGIES[recipe.strategy](network, seed=recipe.seed, **recipe.strategy_settings)
    except (TypeError, ValueError) as error:
        raise InputError(f"Bad strategy_settings for {recipe.strategy}: {error}") from error


def _completed(plan: Recipe, network: Network, parent: Model | None) -> Recipe:
    """Fill in what a recipe leaves to its network, its starting model and the default budget."""
    return load_recipe(
        plan,
        minutes=None if plan.minutes or plan.steps else DEFAULT_MINUTES,
        balance=None if network.unit_free else 0,
        motion=parent.card.motion if parent and plan.motion == "auto" else None,
        terms=parent.card.terms if parent and not plan.terms else None,
    )


def _state(run: dict[str, Any], plan: Recipe, folder: Path | None) -> Checkpoint:
    """The folder's checkpoint if it has one, provided that it is of this very run."""
    if folder is None or not (folder / checkpoint.NAME).exists():
        automatic = plan.precision == "auto"
        return Checkpoint(run, loop.fastest_precision() if automatic else plan.precision)
    state = Checkpoint.read(folder)
    before = load_recipe(**state.run["card"]["recipe"])
    changed = [k for k, value in plan if k not in FREE_ON_RESUME and getattr(before, k) != value]
    changed += ["the data"] * (state.run["data"] != run["data"])
    if changed:
        raise InputError(
            f"{folder} holds another run (it differs in {', '.join(changed)}). "
            "Delete it, or name another folder for the checkpoints."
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


def train(
    scenes: Any,
    strategy: str | None = None,
    init: "str | os.PathLike[str] | Model | None" = None,
    minutes: float | None = None,
    *,
    recipe: "str | os.PathLike[str] | Recipe | None" = None,
    checkpoints: str | os.PathLike[str] | None = None,
    name: str = "custom",
    axes: str | None = None,
    rgb: bool | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train a denoiser on noisy repeats, and return the weights that validated best.

    Args:
        scenes: paths or `(m, H, W[, C])` arrays. A scene is a multi-frame file or a folder of
            frames; other folders are searched. If the recipe simulates noise, clean photos.
        strategy: a key of `STRATEGIES`. The default is `subset`.
        init: a model to start from. The result never validates worse than it.
        minutes: the time to train for, 5 by default. `steps=` gives a run that repeats exactly.
        recipe: a built-in recipe's name, or a TOML file. Arguments override it.
        checkpoints: a folder in which the run keeps its state, and from which it resumes.
        **settings: any other setting of a recipe.

    Example:
        >>> model = opd_tf.train("scans/", init="general", minutes=2)
        >>> model.save("my-model")
    """
    origin = init.card.name if isinstance(init, Model) else init and os.fspath(init)
    plan = load_recipe(recipe, strategy=strategy, init=origin, minutes=minutes, **settings)
    parent = init if isinstance(init, Model) else load(plan.init) if plan.init else None
    architecture = {"name": "fast", **(parent.card.architecture if parent else plan.network)}
    units = {key: architecture.pop(key) for key in UNITS if key in architecture}
    keras.utils.set_random_seed(plan.seed)
    network = build_network(**architecture)
    plan = _completed(plan, network, parent)
    fuse_rule = _strategy(plan, network).fuse_rule

    if plan.simulate:
        data = sources.from_photos(scenes, plan)
    else:
        shared = None if network.unit_free else units
        data = sources.from_scenes(scenes, plan, shared, axes, rgb, progress)
    if not network.unit_free:
        # The sources span about 0 to 1, so the network trains in those units and keeps the user's.
        units = {"offset": data.offset, "scale": data.scale, **units}
    card = {
        "name": name,
        "architecture": {**architecture, **network.get_config(), **units},
        "margin": network.margin,
        "multiple": network.multiple,
        "colour": data.colour,
        "fuse_rule": fuse_rule,
        **plan.model_dump(include={"motion", "description", "data", "terms"}),
        "recipe": plan.model_dump(mode="json"),
    }
    folder = None if checkpoints is None else Path(checkpoints)
    state = _state({"card": card, "data": data.signature}, plan, folder)

    network = build_network(**architecture, precision=state.precision)
    if parent:
        network.set_weights(parent.network.get_weights())
    both = (data.training, data.validation)
    loop.run(_strategy(plan, network), both, plan, state, folder, progress)
    model = _model(state, "best")
    if parent and not state.best_index:
        return Model(replace(parent.card, name=name), model.network)
    return model
