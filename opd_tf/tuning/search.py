"""`tune`: from scenes and a budget to a recipe and its model."""

import hashlib
import logging
import os
import shutil
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from opd_tf.errors import InputError
from opd_tf.frames.registration import Progress, silent
from opd_tf.inference.model import Model, load
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.tuning import roles
from opd_tf.tuning.budget import Budget
from opd_tf.tuning.folder import CHECKPOINTS, IDENTITY, ORACLE, TRIALS, SearchFolder
from opd_tf.tuning.hypermodel import DenoiserHyperModel
from opd_tf.tuning.objective import Use
from opd_tf.tuning.oracles import ORACLES, Budgeted
from opd_tf.tuning.results import Search, Trial, best
from opd_tf.tuning.space import carried_rate, point
from opd_tf.zoo import registry

log = logging.getLogger(__name__)

FINAL = "final"
ADVICE = "Search for longer in a new folder, or start from a model such as general."


def tune(
    scenes: Any,
    minutes: float | None = None,
    *,
    tuner: str = "hyperband",
    use: Use = "fuse",
    max_cost: float | None = None,
    init: str | os.PathLike[str] | Model | None = None,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    folder: str | os.PathLike[str] | None = None,
    steps: int | None = None,
    trials: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Search | None:
    """Search for the recipe that denoises these scenes best, and train it.

    Half of the budget goes to short trials, and the rest to the best of them. A worker of a
    distributed search returns None.

    Args:
        scenes: as for `train`.
        minutes: the time for it all, 10 by default. `steps=` gives a search that repeats exactly.
        tuner: `hyperband`, `bayesian` or `random`.
        use: `fuse` scores a fusion of frames; `single` scores one denoised frame.
        max_cost: the most multiply-adds that the network may spend on a pixel.
        init: a model that every trial starts from.
        recipe: the first trial, and the source of all settings that are not searched.
        folder: where the search keeps its state, from which it resumes, and writes its report.
        trials: run at most this many, and divide their half of the budget by it.
        **settings: `name`, `axes`, `rgb` or any setting of a recipe, as for `train`.

    Example:
        >>> search = opd_tf.tune("scans/", minutes=10, folder="my-search")
        >>> search.model.save("my-model")
    """
    budget, role = Budget.of(minutes, steps, trials), roles.role()
    if tuner not in ORACLES:
        raise InputError(f"tuner must be one of {', '.join(ORACLES)}. Received: {tuner!r}")
    if folder is None and role != "alone":
        raise InputError("A chief and its workers need a folder that they share.")
    with tempfile.TemporaryDirectory() if folder is None else nullcontext(folder) as path:
        store = SearchFolder(Path(path))
        space = DenoiserHyperModel(
            scenes,
            use,
            init=_first_parent(init or load_recipe(recipe).init, store) or init,
            recipe=recipe,
            max_cost=max_cost,
            checkpoints=store.path / CHECKPOINTS,
            progress=progress,
            **{budget.unit: budget.epoch, **settings},
        )
        identity: dict[str, Any] = {
            "recipe": space.space.base.model_dump(mode="json"),
            "budget": vars(budget),
            "tuner": tuner,
            "use": use,
            "max_cost": max_cost and float(max_cost),
            "starting weights": space.parent and _digest(space.parent),
        }
        # Once before the scenes are aligned, which can take minutes, and once after.
        store.check(identity)
        identity["the scenes"] = space.data.signature
        oracle = ORACLES[tuner](space.space, budget, store)
        if role == "worker":
            _work(oracle, space, identity)
            return None
        store.claim(identity)
        if not store.has(TRIALS):
            _lead(oracle, space, role)
        search = _finish(space, budget, store, progress)
        if folder is not None:
            search.report(folder, overwrite=True)
        return search


def _digest(model: Model) -> str:
    return hashlib.sha256(b"".join(w.tobytes() for w in model.network.get_weights())).hexdigest()


def _first_parent(init: str | os.PathLike[str] | Model | None, store: SearchFolder) -> Model | None:
    """The version of a zoo model that a stored search began with, though the zoo has moved on."""
    if not (isinstance(init, str) and store.has(IDENTITY)):
        return None
    with store.reading(IDENTITY) as stored:
        digest = stored.get("starting weights")
    versions = map(load, registry.releases(init).values())
    return next((model for model in versions if _digest(model) == digest), None)


def _work(oracle: Budgeted, space: DenoiserHyperModel, identity: dict[str, Any]) -> None:
    store = oracle.folder
    if roles.await_chief(store):
        if not store.has(IDENTITY):
            raise InputError(f"{store.path} is not the chief's folder, which workers must share.")
        store.check(identity)
        roles.Runner(oracle, space).work()
    log.info("The search has no more trials. The chief writes its results.")


def _lead(oracle: Budgeted, space: DenoiserHyperModel, role: str) -> None:
    """Have the trials run, and store their results."""
    if oracle.folder.has(ORACLE):
        oracle.reload()
    runner = roles.Runner(oracle, space)
    if role == "chief":
        runner.serve()
    else:
        runner.work()
    results = [{"values": trial.values, "metrics": trial.metrics()} for trial in oracle.results()]
    oracle.folder.write(TRIALS, {"spent": oracle.spent, "trials": results})


def _finish(
    space: DenoiserHyperModel, budget: Budget, store: SearchFolder, progress: Progress
) -> Search:
    """Give the best trial's settings the rest of the budget, and keep the better of the two."""
    with store.reading(TRIALS) as stored:
        trials = [Trial.from_metrics(**trial) for trial in stored["trials"]]
        epochs = (budget.total - stored["spent"]) / budget.epoch
    winner = best(trials)
    if winner is None:
        causes = Counter(trial.fault.text for trial in trials if trial.fault)
        counts = ", ".join(f"{cause}: {n}" for cause, n in causes.items())
        raise InputError(f"No trial can win ({counts}). {ADVICE}")
    for other in {space.folder(trial.values) for trial in trials} - {space.folder(winner.values)}:
        shutil.rmtree(other, ignore_errors=True)

    final = model = None
    if epochs > winner.epochs:
        rate = carried_rate(*(space.plan(winner.values, n) for n in (winner.epochs, epochs)))
        log.info("Training the best of %d trials for the rest of the budget.", len(trials))
        values = point({**winner.values, "learning_rate": rate})
        final, model = space.train(values, epochs, space.checkpoints / FINAL, progress)
    if final and best([final]) and (final.psnr or 0) >= (winner.psnr or 0):
        winner = final
    else:
        if final:
            log.warning("The long run did worse than the best trial, so the model is the trial's.")
        _, model = space.run(winner.values, winner.epochs)
    if model is None:
        raise InputError(f"The best trial's weights are no longer in {space.checkpoints}.")
    if (winner.psnr or 0) <= space.scorer.plain:
        raise InputError(f"The best model scores no better than using none. {ADVICE}")
    recipe = load_recipe(space.plan(winner.values, 1), steps=round(winner.steps or 1))
    return Search(model, recipe, trials, final, winner, space.use, space.scorer.plain)
