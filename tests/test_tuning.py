import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pytest
import tifffile
from PIL import Image

import opd_tf
from opd_tf import InputError
from opd_tf.training import load_recipe, trainer
from opd_tf.training.checkpoint import Checkpoint
from opd_tf.training.loop import Diverged
from opd_tf.tuning import DenoiserHyperModel, Trial
from opd_tf.tuning.objective import Objective
from opd_tf.tuning.results import Fault
from opd_tf.zoo import registry
from tests.helpers import noisy, psnr

ROOT = Path(__file__).parents[1]
SMALL = {"max_cost": 2000, "patch": 32, "precision": "float32", "motion": "none"}
TEXT = 'Zoë\'s "scans"\\ $x$\n[table]'
DIVERGING = {**SMALL, "steps": 120, "trials": 2, "learning_rate": 1e9, "description": TEXT}


@pytest.fixture(scope="module")
def scenes(grey, tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("scenes")
    for y in (100, 200, 300):
        frames = noisy(rng, grey[y : y + 96, 150:350], 5)
        tifffile.imwrite(folder / f"{y}.tif", frames, photometric="minisblack")
    return folder


@pytest.fixture(scope="module")
def space(scenes):
    return DenoiserHyperModel(scenes, steps=15, **SMALL)


def start(scenes, folder, **environment):
    """`tune` in a process of its own, which prints whether it got a result."""
    call = f"opd_tf.tune({str(scenes)!r}, folder={str(folder)!r}, **{DIVERGING!a})"
    return subprocess.Popen(
        [sys.executable, "-c", f"import opd_tf; print({call} is not None)"],
        env={**os.environ, "no_grpc_proxy": "127.0.0.1", **environment},
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
    )


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.02)


@pytest.fixture(scope="module")
def resumed(scenes, tmp_path_factory):
    """A search whose first trial diverges, and which is killed in its second."""
    folder = tmp_path_factory.mktemp("search")
    with start(scenes, folder) as process:
        try:
            wait_for(lambda: len(list(folder.glob("checkpoints/*_0.003_*/*.npz"))), process)
        finally:
            process.kill()
    return opd_tf.tune(scenes, folder=folder, **DIVERGING), folder


def test_a_search_survives_a_diverging_trial_and_a_kill(resumed, grey, rng):
    search, _ = resumed
    assert [trial.fault for trial in search.trials] == [Fault.DIVERGED, Fault.NONE]
    assert [search.trials[1].steps, search.final.steps] == [30, 60]
    assert search.winner is search.final
    frames = noisy(rng, grey[:128, :128], 4)
    assert np.std(search.model.fuse(frames) - grey[:128, :128]) < 0.92 * np.std(
        frames.mean(0) - grey[:128, :128]
    )


def test_the_report_holds_a_table_a_plot_and_a_recipe_that_reruns(resumed, scenes):
    search, folder = resumed
    with (folder / "trials.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    notes = [(row["trial"], row["note"]) for row in rows]
    assert notes == [("final", "winner"), ("2", ""), ("1", "diverged")]
    assert float(rows[0]["PSNR"]) == pytest.approx(search.winner.psnr, abs=0.006)
    assert int(rows[0]["cost"]) <= 2000
    assert np.std(Image.open(folder / "trials.png")) > 10
    assert load_recipe(folder / "recipe.toml").description == TEXT
    again = opd_tf.train(scenes, recipe=folder / "recipe.toml")
    weights = (model.network.get_weights() for model in (again, search.model))
    for first, second in zip(*weights, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-4)
    with pytest.raises(InputError, match="exists"):
        search.report(folder)


def test_a_folder_refuses_other_scenes(resumed, scenes):
    with pytest.raises(InputError, match=r"differs in the scenes\)"):
        opd_tf.tune(sorted(scenes.iterdir())[:2], folder=resumed[1], **DIVERGING)


def test_a_chief_and_two_workers_find_what_one_process_does(resumed, scenes, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    chief = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": port}
    names = ("chief", "tuner0", "tuner1")
    processes = [start(scenes, tmp_path, KERASTUNER_TUNER_ID=name, **chief) for name in names]
    try:
        answers = [process.communicate(timeout=600)[0].strip() for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert answers == ["True", "False", "False"]
    assert (tmp_path / "recipe.toml").read_bytes() == (resumed[1] / "recipe.toml").read_bytes()
    trials = json.loads((tmp_path / "trials.json").read_text())["trials"]
    assert trials[0]["metrics"]["fault"] == Fault.DIVERGED
    assert trials[1]["metrics"]["psnr"] == pytest.approx(resumed[0].trials[1].psnr, abs=0.01)


def test_stock_hyperband_trains_on_a_trial_and_loads_the_best(space, tmp_path):
    fixed = keras_tuner.HyperParameters()
    fixed.Fixed("strategy", "alienation")
    fixed.Fixed("batch", 4)
    fixed.Float("learning_rate", 6e-3, 8e-3)
    tuner = keras_tuner.Hyperband(
        space, space.objective, 2, 2, seed=1, hyperparameters=fixed, directory=tmp_path
    )
    tuner.oracle.max_trials = 3
    tuner.search(verbose=0)
    trials = list(tuner.oracle.trials.values())
    assert [trial.metrics.get_last_value("steps") for trial in trials] == [15, 15, 30]
    values = space.space.declare(trials[2].hyperparameters)
    state = Checkpoint.read(space.folder(values))
    assert {15, 30} <= {entry["step"] for entry in state.history}
    assert state.run["card"]["recipe"]["strategy_settings"]["weight"] == values["alienation_weight"]
    assert all(
        map(np.array_equal, tuner.get_best_models()[0].get_weights(), state.best, strict=True)
    )


@pytest.mark.parametrize(
    ("use", "rule"), [("fuse", "mean-input"), ("fuse", "mean-output"), ("single", "mean-input")]
)
def test_the_objective_matches_the_truth_for_the_use_and_the_rule(use, rule, photo, rng):
    clean = photo[60:188, 160:288].mean(axis=2)
    plan = load_recipe(steps=1, guard=0, texture=0, motion="none")
    data = trainer.prepare([noisy(rng, clean, 8) for _ in range(2)], plan)
    objective, card = Objective(data, plan, use), opd_tf.load("gaussian").card
    model = opd_tf.Model(replace(card, fuse_rule=rule), registry.find("gaussian"))
    frames = noisy(rng, clean, 7 if use == "fuse" else 1)
    plain, true = (psnr(clean, x) for x in (frames.mean(axis=0), model.fuse(frames)))
    assert objective.psnr(model) - objective.plain == pytest.approx(true - plain, abs=0.5)


def test_a_trial_that_erases_structures_scores_below_the_worst_other(space, monkeypatch):
    monkeypatch.setattr(Objective, "psnr", lambda *args: 99.0)
    monkeypatch.setattr(Objective, "kept", lambda *args: 0.3)
    hp = keras_tuner.HyperParameters()
    metrics = space.fit(hp, space.build(hp))
    assert (metrics["fault"], metrics["psnr"]) == (Fault.ERASES, 99)
    assert metrics["score"] < space.metrics(Trial({}, 1, Fault.NONE, psnr=-99))["score"]


def test_the_command_adapts_a_model_and_writes_its_results_again(resumed, scenes, cli, monkeypatch):
    resumed[0].model.save("start")
    Path("small.toml").write_text("patch = 32")
    options = ("--minutes", 0.01, "--init", "start", "--recipe", "small.toml", "--use", "single")
    output = cli("tune", scenes, "-o", "m", "--tuner", "bayesian", *options)
    assert re.search(r"^(1|final) +\d\d\.\d\d .* winner$", output, re.M)
    assert opd_tf.load("m").card.architecture["widths"] == [8, 12, 16]
    assert load_recipe("m.search/recipe.toml").init == "start"
    assert "m exists" in cli("tune", scenes, "-o", "m", *options, fails=True)
    shutil.move("m", "first")
    assert "differs in tuner)" in cli("tune", scenes, "-o", "m", *options, fails=True)
    table = Path("m.search/trials.csv").read_text()
    monkeypatch.setattr(keras.Model, "fit", None)
    assert cli("tune", scenes, "-o", "m", "--tuner", "bayesian", "-q", *options) == ""
    assert Path("m.search/trials.csv").read_text() == table


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"minutes": 0}, "minutes must be a positive"),
        ({"minutes": float("nan")}, "minutes must be a positive"),
        ({"minutes": 1, "steps": 5}, "not both"),
        ({"trials": 0}, "trials must be"),
        ({"tuner": "grid"}, "hyperband, bayesian, random"),
        ({"use": "both"}, "'fuse' or 'single'"),
        ({"max_cost": 1000, "init": "gaussian"}, r"at least \d{5} multiply-adds"),
        ({"strategy": "mean"}, "nothing to train"),
        ({"stages": [{"strategy": "subset"}]}, "cannot have stages"),
        ({"colour": 3}, "Bad training setting colour"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(options, cause, scenes, tmp_path):
    with pytest.raises(InputError, match=cause):
        opd_tf.tune(scenes, folder=tmp_path / "search", **options)
    assert not list(tmp_path.iterdir())


def test_bad_places_and_roles_are_refused(scenes, cli, monkeypatch):
    assert "lie apart" in cli("tune", scenes, "-o", "m", "--search", "m/s", fails=True)
    assert "would be read" in cli("tune", ".", "-o", "m", fails=True)
    monkeypatch.setenv("KERASTUNER_ORACLE_IP", "127.0.0.1")
    assert "KERASTUNER_ORACLE_PORT and" in cli("tune", scenes, "-o", "m", fails=True)


def test_a_full_disk_ends_the_search_at_once(scenes, monkeypatch):
    def full(*args):
        raise OSError("No space left on device")

    monkeypatch.setattr(trainer, "fit_model", full)
    with pytest.raises(OSError, match="No space"):
        opd_tf.tune(scenes, **SMALL)


def test_a_search_with_no_usable_trial_says_why(scenes, monkeypatch):
    def diverge(*args):
        raise Diverged("Training diverged at step 1.")

    monkeypatch.setattr(trainer, "fit_model", diverge)
    with pytest.raises(InputError, match=r"No trial can win \(diverged: 4\)"):
        opd_tf.tune(scenes, steps=8, trials=4, **SMALL)


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/search.md").read_text("utf-8"), re.S)
    exec(code, {})
    assert opd_tf.load("my-model").card.training["steps"] == 40


def test_a_search_never_returns_a_model_that_is_worse_than_none(resumed, scenes, tmp_path):
    folder = shutil.copytree(resumed[1], tmp_path / "search")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Objective, "_psnr", lambda *args: 99.0)
        with pytest.raises(InputError, match="no better than using none"):
            opd_tf.tune(scenes, folder=folder, **DIVERGING)
