import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import tomli_w

import opd_tf
from opd_tf.training import load_checkpoint, load_recipe, loop
from opd_tf.training.checkpoint import Checkpoint
from opd_tf.training.validation import Score, Validation
from tests.helpers import TINY, noisy, psnr, views


@pytest.fixture
def scenes(rng, grey):
    return [noisy(rng, grey[y : y + 96, 200:296], 4) for y in (50, 150, 250, 350)]


def same_weights(first, second):
    return all(map(np.array_equal, first, second, strict=True))


def test_training_from_noisy_frames_alone_denoises(rng, scenes, grey, tmp_path):
    clean = grey[100:228, 50:178]
    frame = noisy(rng, clean)
    model = opd_tf.train(scenes, steps=150, learning_rate=0.01, **TINY)
    assert psnr(clean, model.denoise(frame)) > psnr(clean, frame) + 6
    model.save(tmp_path / "mine")
    np.testing.assert_allclose(
        opd_tf.load(tmp_path / "mine").denoise(frame), model.denoise(frame), atol=1e-3
    )
    # It has seen no colour, so it must not mix channels.
    assert not model.denoise(np.dstack([frame, 0 * frame, frame.T]))[..., 1].any()


def test_an_alienation_model_fuses_by_averaging_its_outputs(rng, scenes, grey):
    model = opd_tf.train(scenes, "alienation", steps=80, learning_rate=0.01, **TINY)
    clean = grey[100:228, 50:178]
    frames = noisy(rng, clean, 4)
    averaged = np.mean([model.denoise(frame) for frame in frames], axis=0)
    assert model.card.fuse_rule == "mean-output"
    assert psnr(clean, model.fuse(frames)) == pytest.approx(psnr(clean, averaged), abs=0.3)
    assert psnr(clean, averaged) > psnr(clean, frames.mean(axis=0)) + 2


def test_the_papers_recipe_trains_in_the_photos_units(rng, photo, tmp_path):
    small = {"name": "unet", "down": [8] * 6, "up": [8] * 5}
    photos = [photo.astype(np.uint8)] * 2
    model = opd_tf.train(
        photos,
        recipe="paper-rc",
        network=small,
        steps=150,
        batch=4,
        patch=64,
        frames=2,
        schedule="linear",
    )
    model.save(tmp_path / "unet")
    frame = noisy(rng, photo[:70, 200:290])
    result = opd_tf.load(tmp_path / "unet").denoise(frame)
    np.testing.assert_allclose(result, model.denoise(frame), atol=0.02)
    assert psnr(photo[:70, 200:290], result) > 12
    assert result.mean() == pytest.approx(frame.mean(), rel=0.3)


def test_the_papers_schedule_halves_every_tenth_of_300_epochs():
    recipe = opd_tf.training.load_recipe("paper-rc")
    rates = [loop.learning_rate(recipe, 0, epoch / 300) for epoch in (0, 9.9, 10.1, 25)]
    assert rates == [7.2e-3, 7.2e-3, 3.6e-3, 1.8e-3]


def test_a_killed_run_resumes_exactly(scenes, tmp_path, monkeypatch):
    opd_tf.train(scenes, steps=16, checkpoints=tmp_path / "whole", **TINY)
    rate = loop.learning_rate

    def die_midway(recipe, step, progress):
        if step == 9:
            raise KeyboardInterrupt
        return rate(recipe, step, progress)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "learning_rate", die_midway)
        with pytest.raises(KeyboardInterrupt):
            opd_tf.train(scenes, steps=16, checkpoints=tmp_path / "cut", **TINY)
    for which in ("best", "last"):
        assert load_checkpoint(tmp_path / "cut", which).card.training["steps"] == 8
    with pytest.raises(opd_tf.InputError, match="batch, the data"):
        opd_tf.train(scenes[1:], steps=16, batch=3, checkpoints=tmp_path / "cut", **TINY)
    opd_tf.train(scenes, steps=16, checkpoints=tmp_path / "cut", **TINY)
    whole, cut = (Checkpoint.read(tmp_path / name) for name in ("whole", "cut"))
    assert same_weights(
        whole.last + whole.best + whole.optimizer, cut.last + cut.best + cut.optimizer
    )
    assert [entry["error"] for entry in whole.history] == [entry["error"] for entry in cut.history]


def test_a_checkpoint_of_the_first_release_opens_and_trains_on(tmp_path):
    """Version 0.1.0 wrote the stored file, and gave these three values. Never rewrite either."""
    y, x = np.mgrid[:48, :48]
    noise = {n: np.random.RandomState(n).normal(0, 10, (4, 48, 48)) for n in (3, 4, 5)}
    waves = [100 + 40 * np.sin(x / n) * np.cos(y / 5) + noise[n] for n in noise]
    shutil.copy(Path(__file__).with_name("stored") / "checkpoint.npz", tmp_path)
    result = load_checkpoint(tmp_path).denoise(waves[0][0])
    np.testing.assert_allclose(result[5, 5:8], [141.19, 136.692, 130.684], atol=0.01)
    settings = {**TINY, "network": {"name": "fast", "widths": [4, 4, 4]}, "guard": 0}
    opd_tf.train(waves, steps=44, learning_rate=0.02, checkpoints=tmp_path, **settings)
    assert [entry["step"] for entry in Checkpoint.read(tmp_path).history][-3:] == [35, 40, 44]
    opd_tf.train(waves, steps=45, recipe=tmp_path / "checkpoint.npz", checkpoints=tmp_path)
    assert [entry["step"] for entry in Checkpoint.read(tmp_path).history][-3:] == [40, 44, 45]


def test_a_recipe_extends_a_built_in_one(tmp_path):
    (path := tmp_path / "mine.toml").write_text('extends = "gaussian"\nminutes = 2\nbatch = 2')
    expected = load_recipe("gaussian", minutes=2, batch=2)
    assert (load_recipe(path), expected.steps) == (expected, None)
    path.write_text('extends = "mine.toml"')
    with pytest.raises(opd_tf.InputError, match="extends must be one of gaussian"):
        load_recipe(path)


def test_adapting_never_returns_a_worse_model(scenes, caplog):
    parent = opd_tf.load("gaussian")
    model = opd_tf.train(
        scenes, init=parent, steps=4, learning_rate=3, patch=32, precision="float32"
    )
    assert same_weights(model.network.get_weights(), parent.network.get_weights())
    assert "Keeping the starting weights" in caplog.text


def test_weights_that_erase_small_structures_are_not_chosen(scenes, tmp_path, monkeypatch):
    scores = iter([(1, 0.8), (0.5, 0.7), (0.1, 0.2)])
    monkeypatch.setattr(Validation, "score", lambda self: Score((s := next(scores))[0], 0, 0, s[1]))
    assert opd_tf.train(scenes, steps=2, **TINY).card.training["validation"]["step"] == 1


def test_divergence_is_an_error(scenes):
    with pytest.raises(opd_tf.InputError, match="diverged"):
        opd_tf.train(scenes, steps=50, learning_rate=1e9, **TINY)


def test_half_empty_scenes_with_holes_train(rng, scenes):
    for scene in scenes:
        scene[:, :, :48] = 0
        scene[:, 10:20, 60:70] = np.nan
    model = opd_tf.train([*scenes, rng.poisson(0.01, (4, 64, 64))], steps=30, **TINY)
    assert model.card.training["validation"]["step"] > 0


def test_bad_training_input_names_the_cause(scenes, grey):
    unrelated = np.stack([grey[y : y + 128, 150:278] for y in (0, 130, 300)])
    for arguments, cause in (
        ({"scenes": [scenes[0][:1].repeat(4, axis=0)]}, "copies of one another"),
        ({"scenes": [views(scenes[0][0], [(0, 0), (2, 1)], 80, 5)]}, "copies of one another"),
        ({"scenes": [unrelated]}, "not repeats"),
        ({"scenes": []}, "no image files"),
        ({"scenes": scenes, "strategy": "best"}, "subset, random-coupling"),
        ({"scenes": scenes, "strategy_settings": {"colour": 1}}, "colour"),
        ({"scenes": scenes, "minutes": -1}, "minutes"),
    ):
        with pytest.raises(opd_tf.InputError, match=cause):
            opd_tf.train(**arguments)


def test_the_command_reports_progress_and_no_chatter(cli, scenes, tmp_path_factory):
    Path("scans").mkdir()
    for index, scene in enumerate(scenes):
        tifffile.imwrite(f"scans/{index}.tif", scene, photometric="minisblack")
    recipe = tmp_path_factory.mktemp("recipe") / "small.toml"
    recipe.write_text(tomli_w.dumps({**TINY, "learning_rate": 0.01}))
    options = ["-o", "mine", "--steps", "60", "--recipe", recipe]
    command = [sys.executable, "-m", "opd_tf", "train", "scans", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert "estimated PSNR" in done.stdout
    assert "over the plain mean" in done.stdout
    assert sorted(path.name for path in Path().iterdir()) == ["mine", "scans"]
    assert "the mine model" in cli("denoise", "scans/0.tif", "-o", "out.tif", "--model", "mine")
    assert "never replaced" in cli("train", "scans", "-o", "scans", "--overwrite", fails=True)
