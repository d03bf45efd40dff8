"""KerasTuner's oracles, made to keep to a budget and to survive a kill."""

import logging
import time
import warnings
from copy import deepcopy
from typing import Any, ClassVar

import keras_tuner
from keras_tuner.engine.trial import Trial as TunerTrial
from keras_tuner.engine.trial import TrialStatus

from opd_tf.tuning.budget import Budget
from opd_tf.tuning.folder import ORACLE, SearchFolder
from opd_tf.tuning.hypermodel import DenoiserHyperModel
from opd_tf.tuning.results import Trial
from opd_tf.tuning.space import Space, Values, point

log = logging.getLogger(__name__)

ENDLESS = 10**6
GRACE_MINUTES = 0.5


def _epochs(values: Values) -> int:
    """How long a trial has left to train, if it continues another."""
    return int(values.get("tuner/epochs", 1) - values.get("tuner/initial_epoch", 0))


def _bare(trial: TunerTrial) -> TunerTrial:
    """Keep only the values: KerasTuner 1.4.8 prints each condition that it sends to a worker."""
    values, trial.hyperparameters = trial.hyperparameters.values, keras_tuner.HyperParameters()
    trial.hyperparameters.values = values
    return trial


def _result(trial: TunerTrial) -> Trial:
    metrics = {name: trial.metrics.get_last_value(name) for name in trial.metrics.metrics}
    return Trial.from_metrics(point(trial.hyperparameters.values), metrics)


class Budgeted(keras_tuner.Oracle):
    """Tries the space's starting points first, and hands out only trials that will end in time.

    KerasTuner rewrites its state in place, in many files, and a kill can leave them empty or
    at odds. Here the state is one file, which is replaced atomically.
    """

    options: ClassVar[dict[str, Any]]

    def __init__(self, space: Space, budget: Budget, folder: SearchFolder) -> None:
        hyperparameters = keras_tuner.HyperParameters()
        space.declare(hyperparameters)
        super().__init__(
            objective=DenoiserHyperModel.objective,
            hyperparameters=hyperparameters,
            # KerasTuner takes a seed of 0 to mean none.
            seed=space.base.seed + 1,
            **self.options,
        )
        self.max_trials, self.verbose = budget.trials, 0
        self.starts, self.budget, self.folder = space.starts(), budget, folder
        self.minutes_before = 0.0
        self.began: float | None = None
        self.turned_away = False

    @property
    def spent(self) -> float:
        """Steps handed out, or minutes since the first trial, less any time between runs."""
        if self.budget.unit == "steps":
            trials = self.trials.values()
            return self.budget.epoch * sum(_epochs(t.hyperparameters.values) for t in trials)
        return self.minutes_before + ((time.monotonic() - self.began) / 60 if self.began else 0)

    @keras_tuner.synchronized
    def create_trial(self, tuner_id: str) -> TunerTrial:
        self.began = self.began or time.monotonic()
        trial = super().create_trial(tuner_id)
        self.turned_away |= trial.status == TrialStatus.STOPPED
        return _bare(trial)

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        before = deepcopy(self.get_state())
        with warnings.catch_warnings():
            # A Gaussian process on a dozen points often stops at a bound, to no harm.
            warnings.filterwarnings("ignore", module="sklearn")
            answer = super().populate_space(trial_id)
        if answer["status"] != TrialStatus.RUNNING:
            return answer
        values, needed = answer["values"], _epochs(answer["values"]) * self.budget.epoch
        if self.trials and self.spent + needed > self.budget.for_trials:
            self.set_state(before)
            return {"status": TrialStatus.STOPPED}
        if len(self.trials) < len(self.starts):
            own = {name: value for name, value in values.items() if name not in point(values)}
            answer["values"] = {**own, **self.starts[len(self.trials)]}
        return answer

    @keras_tuner.synchronized
    def end_trial(self, trial: TunerTrial) -> None:
        # A worker may outlive the chief, and report to the next what that one meant to retry.
        self._retry_queue: list[str] = [i for i in self._retry_queue if i != trial.trial_id]
        super().end_trial(trial)
        result = _result(self.trials[trial.trial_id])
        log.info(
            "Trial %d (%s): %s",
            self.start_order.index(trial.trial_id) + 1,
            ", ".join(f"{name} {value}" for name, value in result.values.items()),
            result.fault.text or f"{result.psnr:.2f} dB",
        )

    @keras_tuner.synchronized
    def results(self) -> list[Trial]:
        """The trials that have ended, in the order in which they began."""
        trials = (self.trials[trial_id] for trial_id in self.start_order)
        return [_result(trial) for trial in trials if trial.status == TrialStatus.COMPLETED]

    @keras_tuner.synchronized
    def over(self) -> bool:
        """Whether a chief should stop waiting: its workers are done, or too late to count."""
        if self.turned_away and not self.tuner_ids:
            return True
        limit = self.budget.for_trials + max(GRACE_MINUTES, self.budget.epoch)
        return self.budget.unit == "minutes" and bool(self.end_order) and self.spent > limit

    def save(self) -> None:
        state = self.get_state()
        # KerasTuner saves before it lets go of a trial that has ended.
        running = state["ongoing_trials"].items()
        state["ongoing_trials"] = {who: i for who, i in running if i not in self.end_order}
        trials = [trial.get_state() for trial in self.trials.values()]
        self.folder.write(ORACLE, {"spent": self.spent, "oracle": state, "trials": trials})

    def _save_trial(self, trial: TunerTrial) -> None:
        """Do nothing: `save` holds the trials."""

    def reload(self) -> None:
        with self.folder.reading(ORACLE) as stored:
            trials = (_bare(TunerTrial.from_state(state)) for state in stored["trials"])
            self.trials: dict[str, TunerTrial] = {trial.trial_id: trial for trial in trials}
            self.set_state(stored["oracle"])
            self.minutes_before = float(stored["spent"])
        self._retry_queue += [trial.trial_id for trial in self.ongoing_trials.values()]
        self.ongoing_trials: dict[str, TunerTrial] = {}
        log.info("Resuming the search after %d trials.", len(self.end_order))


class Hyperband(Budgeted, keras_tuner.oracles.HyperbandOracle):
    """Trains nine points for an epoch, the best three for three, and so on."""

    options: ClassVar = {"max_epochs": 9, "factor": 3, "hyperband_iterations": ENDLESS}


class Bayesian(Budgeted, keras_tuner.oracles.BayesianOptimizationOracle):
    """Fits a Gaussian process to the scores, from the sixth trial on."""

    options: ClassVar = {"num_initial_points": 5, "alpha": 1e-2}


class Random(Budgeted, keras_tuner.oracles.RandomSearchOracle):
    """Draws every point at random."""

    options: ClassVar = {}


ORACLES: dict[str, type[Budgeted]] = {
    "hyperband": Hyperband,
    "bayesian": Bayesian,
    "random": Random,
}
