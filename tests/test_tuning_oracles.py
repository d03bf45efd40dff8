"""The search's rules, on made-up results: nothing here trains."""

import json

import pytest
from keras_tuner import HyperParameters

from opd_tf import InputError
from opd_tf.networks import build_network
from opd_tf.training import load_recipe
from opd_tf.tuning import Trial, multiply_adds, oracles
from opd_tf.tuning.budget import Budget
from opd_tf.tuning.folder import SearchFolder
from opd_tf.tuning.results import Fault, best
from opd_tf.tuning.space import Space, carried_rate, point, usual_rate

POOR = {"strategy": "noise2noise", "learning_rate": 1e-5, "batch": 1}
TEN_MINUTES = Budget(10, "minutes")


@pytest.fixture(scope="module")
def space():
    return Space(load_recipe(**POOR, minutes=0.25), {"name": "fast", "widths": [8, 8, 8]}, None)


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 1.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(oracles, "time", Clock())
    return oracles.time


def finish(oracle, trial, clock=None):
    """Report a trial. A rate near 2e-3 scores best, and longer is better."""
    values = trial.hyperparameters.values
    epochs = values.get("tuner/epochs", 1)
    psnr = 30 + epochs - 100 * abs(values["learning_rate"] - 2e-3)
    if clock:
        clock.now += 60 * oracle.budget.epoch * (epochs - values.get("tuner/initial_epoch", 0)) + 3
    oracle.update_trial(trial.trial_id, {"score": psnr, "psnr": psnr, "epochs": epochs, "fault": 0})
    trial.status = "COMPLETED"
    oracle.end_trial(trial)


def exhaust(oracle, clock=None):
    while (trial := oracle.create_trial("tuner0")).status == "RUNNING":
        finish(oracle, trial, clock)
    return oracle.results()


@pytest.mark.parametrize(
    ("tuner", "minutes"), [("hyperband", 10), ("random", 10), ("bayesian", 2.3)]
)
def test_trials_begin_with_the_recipe_and_the_defaults_and_end_in_time(
    tuner, minutes, space, clock, tmp_path
):
    oracle = oracles.ORACLES[tuner](space, Budget(minutes, "minutes"), SearchFolder(tmp_path))
    trials = exhaust(oracle, clock)
    assert trials[0].values == POOR
    assert trials[1].values == {"strategy": "subset", "learning_rate": 3e-3, "batch": 8}
    assert len(trials) > 5
    assert 0.4 * minutes < oracle.spent < 0.5 * minutes + 0.06


def test_hyperband_trains_on_the_best_third(space, clock, tmp_path):
    trials = exhaust(oracles.Hyperband(space, TEN_MINUTES, SearchFolder(tmp_path)), clock)
    assert [trial.epochs for trial in trials] == [1] * 9 + [3] * 3
    leaders = sorted(trials[:9], key=lambda trial: -trial.psnr)[:3]
    assert [trial.values for trial in trials[9:]] == [trial.values for trial in leaders]


@pytest.mark.parametrize("ended", [False, True])
def test_a_search_resumes_as_if_unbroken(ended, space, clock, tmp_path):
    whole = exhaust(oracles.Hyperband(space, TEN_MINUTES, SearchFolder(tmp_path / "a")), clock)
    first, second = (oracles.Hyperband(space, TEN_MINUTES, SearchFolder(tmp_path)) for _ in "12")
    for _ in range(4):
        finish(first, first.create_trial("tuner0"), clock)
    trial = first.create_trial("tuner0")
    if ended:
        finish(first, trial, clock)
    spent = first.spent
    clock.now += 86400
    second.reload()
    assert second.spent == spent
    assert exhaust(second, clock) == whole


def test_a_chief_waits_for_a_lost_worker_only_until_the_time_is_up(space, clock, tmp_path):
    oracle = oracles.Random(space, TEN_MINUTES, SearchFolder(tmp_path))
    clock.now += 3600
    assert not oracle.over()
    lost = oracle.create_trial("lost")
    assert oracle.create_trial("lost") is lost
    trials = exhaust(oracle, clock)
    assert not oracle.over()
    assert POOR not in [trial.values for trial in trials]
    clock.now += 60
    assert oracle.over()


def test_a_worker_may_report_to_a_restarted_chief(space, tmp_path):
    budget = Budget(40, "steps", trials=2)
    first, second = (oracles.Random(space, budget, SearchFolder(tmp_path)) for _ in "12")
    trial = first.create_trial("tuner0")
    second.reload()
    finish(second, trial)
    assert second.create_trial("tuner0").trial_id != trial.trial_id


def test_only_a_sound_trial_that_was_not_continued_wins():
    sound = Trial({"batch": 2}, 1, Fault.NONE, 30.0)
    erasing = Trial({"batch": 4}, 1, Fault.ERASES, 40.0)
    promising, ruined = (
        Trial({"batch": 8}, 1, Fault.NONE, 35.0),
        Trial({"batch": 8}, 3, Fault.DIVERGED),
    )
    assert best([erasing, promising, sound, ruined]) is sound
    assert best([erasing, ruined]) is None


def test_cost_counts_every_convolution():
    levels = 6 * 6 * 3 * 8 / 4 + 9 * 8 * 8 * (4 / 4 + 4 / 16 + 2 / 64) + 9 * 8 * 12 / 4
    between = 2 * 4 * 8 * 8 * (1 / 16 + 1 / 64)
    cost = multiply_adds(build_network(widths=(8, 8, 8)))
    assert cost == pytest.approx(levels + between, abs=2)


def test_no_point_costs_more_than_the_limit():
    space, hp = Space(load_recipe(steps=10), None, 20000), HyperParameters()
    assert space.declare(hp)["widths"] == "32-48-64"
    assert space.widths == ["16-24-32", "24-32-48", "32-48-64"]
    assert 10000 < space.cost(point(hp.values)) <= 20000


def test_a_point_becomes_a_recipe_that_keeps_the_other_settings():
    base = load_recipe(steps=10, patch=48, strategy_settings={"max_inputs": 1})
    space, values = Space(base, None, None), {"learning_rate": 1e-3, "batch": 2, "widths": "8-9-10"}
    subset = space.recipe({**values, "strategy": "subset"})
    assert (subset.patch, subset.batch, subset.strategy_settings) == (48, 2, {"max_inputs": 1})
    assert subset.network["widths"] == [8, 9, 10]
    weighted = space.recipe({**values, "strategy": "alienation", "alienation_weight": -0.5})
    assert weighted.strategy_settings == {"weight": -0.5}


def test_a_long_run_takes_a_rate_between_the_trials_and_the_default():
    long, eager = load_recipe(minutes=5), load_recipe(minutes=0.8, learning_rate=1.2e-2)
    assert carried_rate(load_recipe(minutes=0.8), long) == usual_rate(long)
    assert usual_rate(long) < carried_rate(eager, long) < 2 * usual_rate(long)
    assert carried_rate(eager, eager) == pytest.approx(1.2e-2)


def test_a_folder_takes_only_its_own_search(tmp_path):
    folder, identity = SearchFolder(tmp_path), {"recipe": {"seed": 1}, "use": "fuse", "data": ["a"]}
    folder.claim(identity)
    stored = (tmp_path / "search.json").read_text()
    assert json.loads(stored)["format"] == 1
    folder.claim({**identity, "recipe": load_recipe(seed=1).model_dump()})
    for change, cause in (({"use": "single"}, "use"), ({"recipe": {"seed": 2}}, "seed")):
        with pytest.raises(InputError, match=rf"another search \(it differs in {cause}\)"):
            folder.claim({**identity, **change})
    assert (tmp_path / "search.json").read_text() == stored
    for text, cause in (('{"format": 2}', "format 2.*Upgrade"), (stored[:20], "damaged")):
        (tmp_path / "search.json").write_text(text)
        with pytest.raises(InputError, match=cause):
            folder.claim(identity)
    (tmp_path / "search.json").rename(tmp_path / "notes.txt")
    with pytest.raises(InputError, match="holds other files"):
        folder.claim(identity)
