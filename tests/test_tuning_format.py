"""A search that format 1 stored must go on in every later release. Never rewrite this text."""

import numpy as np

import opd_tf
from opd_tf.training import load_recipe
from opd_tf.tuning import Trial
from opd_tf.tuning.budget import Budget
from opd_tf.tuning.folder import SearchFolder
from opd_tf.tuning.oracles import Hyperband
from opd_tf.tuning.results import Fault
from opd_tf.tuning.space import Space
from tests.helpers import noisy
from tests.test_tuning_oracles import POOR, exhaust

ORACLE = """
{"spent":10, "oracle":{"ongoing_trials":{}, "hyperparameters":{"space":[{"class_name":"Float",
"config":{"name":"learning_rate", "default":1e-05, "conditions":[],
"min_value":0.0006000000000000001, "max_value":0.015, "step":null, "sampling":"log"}},
{"class_name":"Choice", "config":{"name":"batch", "default":1, "conditions":[], "values":[1, 2, 4,
8, 16], "ordered":true}}, {"class_name":"Choice", "config":{"name":"strategy",
"default":"noise2noise", "conditions":[], "values":["noise2noise", "subset", "random-coupling",
"alienation"], "ordered":false}}, {"class_name":"Float", "config":{"name":"alienation_weight",
"default":1.0, "conditions":[{"class_name":"Parent", "config":{"name":"strategy",
"values":["alienation"]}}], "min_value":-1.0, "max_value":1.0, "step":null, "sampling":"linear"}}],
"values":{"learning_rate":1e-05, "batch":1, "strategy":"noise2noise"}}, "start_order":["0000"],
"end_order":["0000"], "run_times":{"0000":1}, "retry_queue":[], "seed":1, "seed_state":4,
"tried_so_far":["0ff9d26f2aed8c362b733ff2b294c950"],
"id_to_hash":{"0000":"0ff9d26f2aed8c362b733ff2b294c950"}, "display":{"search_start":null,
"trial_start":{}, "trial_number":{}}, "hyperband_iterations":1000000, "max_epochs":9,
"min_epochs":1, "factor":3, "brackets":[{"bracket_num":2, "rounds":[[{"past_id":null,
"id":"0000"}], [], []]}], "current_bracket":2, "current_iteration":0},
"trials":[{"trial_id":"0000", "hyperparameters":{"space":[], "values":{"tuner/epochs":1,
"tuner/initial_epoch":0, "tuner/bracket":2, "tuner/round":0, "batch":1, "learning_rate":1e-05,
"strategy":"noise2noise"}}, "metrics":{"metrics":{"score":{"direction":"max",
"observations":[{"value":[30.801], "step":0}]}, "psnr":{"direction":"min",
"observations":[{"value":[30.801], "step":0}]}, "epochs":{"direction":"min",
"observations":[{"value":[1.0], "step":0}]}, "fault":{"direction":"min",
"observations":[{"value":[0.0], "step":0}]}}}, "score":30.801, "best_step":0, "status":"COMPLETED",
"message":null}]}
"""


def test_a_search_of_format_1_goes_on(tmp_path):
    (tmp_path / "oracle.json").write_text(ORACLE)
    space = Space(load_recipe(**POOR, steps=10), {"name": "fast", "widths": [8, 8, 8]}, None)
    oracle = Hyperband(space, Budget(380, "steps"), SearchFolder(tmp_path))
    oracle.reload()
    assert oracle.results() == [Trial(POOR, 1, Fault.NONE, 30.801)]
    assert [trial.epochs for trial in exhaust(oracle)] == [1] * 9 + [3] * 3


def test_a_search_goes_on_from_the_version_that_it_began_with(rng, grey, tmp_path):
    scenes = [noisy(rng, grey[y : y + 48, 200:248], 3) for y in (100, 200)]
    settings = {"steps": 4, "trials": 1, "batch": 1, "patch": 32, "precision": "float32"}
    first, again = (
        opd_tf.tune(scenes, init=init, folder=tmp_path, motion="none", **settings).model
        for init in (opd_tf.load("oct/1"), "oct")
    )
    np.testing.assert_array_equal(first.denoise(scenes[0][0]), again.denoise(scenes[0][0]))
