import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import opd_tf
from opd_tf.training import SubsetCoupling, load_recipe
from opd_tf.training.recipe import RECIPES
from opd_tf.zoo import registry
from tests.helpers import noisy

ROOT = Path(__file__).parents[1]


def test_every_form_of_a_model_gives_the_same_result(zoo_model, rng, photo, tmp_path):
    zoo_model.export(tmp_path / "model.tflite", format="tflite")
    lite = Interpreter(str(tmp_path / "model.tflite")).get_signature_runner("serving_default")
    saved = tf.saved_model.load(registry.find(zoo_model.card.name))
    for height, width, channels in ((64, 64, 3), (97, 131, 1), (5, 33, 2)):
        batch = noisy(rng, photo[:height, 200 : 200 + width, :channels], 2)
        expected = [zoo_model.denoise(image) for image in batch]
        for run in (lite, saved.signatures["serving_default"]):
            np.testing.assert_allclose(run(image=batch)["denoised"], expected, atol=0.02)
        if channels == 1:
            np.testing.assert_allclose(zoo_model.network(batch), expected, atol=0.02)


def test_each_card_holds_its_recipe_and_scores(zoo_model):
    card = zoo_model.card
    built_in = [load_recipe(path) for path in RECIPES.glob(f"{card.name}*.toml")]
    assert load_recipe(**card.recipe) in built_in
    assert not card.recipe["references"]
    assert card.scores


def test_the_default_is_the_general_model(model, tmp_path):
    model.save(tmp_path / "copy")
    assert opd_tf.load(tmp_path / "copy").card == opd_tf.load("general").card


def test_training_the_network_in_place_changes_the_model(rng, grey, tmp_path):
    model, frames = opd_tf.load("gaussian"), noisy(rng, grey[:32, 200:232, None], 3)
    before = model.denoise(frames[0])
    assert isinstance(model.network, keras.Model)
    strategy = SubsetCoupling(model.network)
    strategy.compile(optimizer="adam")
    strategy.fit(frames[None], verbose=0)
    after = model.denoise(frames[0])
    assert np.abs(after - before).max() > 0.1
    model.save(tmp_path / "tuned")
    tuned = opd_tf.load(tmp_path / "tuned")
    np.testing.assert_allclose(tuned.denoise(frames[0]), after, atol=0.01)
    assert not tuned.card.scores


def test_threads_share_a_model(model, rng):
    images = [rng.random((20 + 9 * n, 40)) for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.denoise, images))
    assert all(map(np.array_equal, results, map(model.denoise, images), strict=True))


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.tflite", lambda data: data[:-1], "model.tflite does not match"),
        ("variables/variables.index", lambda data: data + b"0", "index does not match"),
        ("card.json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "format 2"),
        ("card.json", lambda data: data[:50], "not a model card"),
    ],
)
def test_a_damaged_model_is_refused(model, tmp_path, name, damage, cause):
    model.save(tmp_path)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(opd_tf.InputError, match=cause):
        opd_tf.load(tmp_path)


def test_a_version_can_be_pinned(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = [opd_tf.load(name).card.training["steps"] for name in ("oct/1", "oct/2")]
    assert steps == [2500, 10000]
    with pytest.raises(opd_tf.InputError, match="No model 'oct/0'"):
        opd_tf.load("oct/0")
    model.save("oct/1")
    assert opd_tf.load("oct/1").card.name == "general"


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(opd_tf.InputError, match="gaussian, gaussian-al, gaussian-rc, general, oct"):
        opd_tf.load("retina")


def test_saving_replaces_only_a_model_and_only_when_asked(model, tmp_path):
    opd_tf.load("oct").save(tmp_path / "mine")
    with pytest.raises(opd_tf.InputError, match="overwrite"):
        model.save(tmp_path / "mine")
    model.save(tmp_path / "mine", overwrite=True)
    assert opd_tf.load(tmp_path / "mine").card.name == "general"
    (tmp_path / "mine/notes.txt").write_text("keep")
    with pytest.raises(opd_tf.InputError, match="never replaced"):
        model.save(tmp_path / "mine", overwrite=True)


def test_the_wheel_carries_the_zoo_and_works_elsewhere(tmp_path):
    skipped = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=skipped)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {"opd_tf/cli/report.html", "opd_tf/training/recipes/oct.toml"} <= set(
            wheel.namelist()
        )
    code = (
        "import opd_tf as o; print(o.load('oct').denoise([[3]])[0, 0], o.zoo.registry.find('oct'))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path / "site", text=True
    )
    assert printed.split() == ["3.0", str(tmp_path / "site/opd_tf/zoo/models/oct/2")]
