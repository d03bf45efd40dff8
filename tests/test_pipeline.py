import numpy as np
import pytest
import tifffile

import opd_tf
from opd_tf.training import datasets, load_recipe, pipeline, sources
from opd_tf.training.noise import NOISE_MODELS
from opd_tf.training.recipe import RECIPES
from tests.helpers import as_bytes, noisy, views


@pytest.mark.parametrize("name", NOISE_MODELS)
@pytest.mark.parametrize("channels", [1, 3])
def test_noise_is_independent_between_frames_and_centred_on_the_scene(rng, name, channels):
    level = {"camera": 1000, "speckle": 2, "linear-speckle": 2}.get(name, 20)
    frames = NOISE_MODELS[name](rng, np.full((64, 64, channels), 0.4, "f4"), 4, level)
    assert (frames.shape, frames.dtype) == ((4, 64, 64, channels), np.float32)
    assert frames.mean() == pytest.approx(0.4, abs=0.015)
    assert abs(np.corrcoef(frames[0].ravel(), frames[1].ravel())[0, 1]) < 0.2


def test_noise_levels_mean_what_the_paper_means(rng):
    clean = np.full((128, 128, 1), 0.6, "f4")
    assert NOISE_MODELS["gaussian"](rng, clean, 2, 25).std() == pytest.approx(25 / 255, rel=0.02)
    assert NOISE_MODELS["poisson"](rng, clean, 2, 30).var() == pytest.approx(0.6 / 30, rel=0.03)


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_every_recipe_gives_finite_bursts(rng, photo, grey, path):
    recipe = load_recipe(path.stem, batch=2)
    scenes = [as_bytes(photo), as_bytes(grey)] if recipe.from_photos else [noisy(rng, grey, 3)]
    for frames, targets in datasets(scenes, recipe)[0].take(10).as_numpy_iterator():
        assert targets.shape == (frames[:, :1] if recipe.references else frames).shape
        assert frames.shape[2:] == (recipe.patch, recipe.patch, 3)
        assert np.isfinite(frames).all()


def test_only_inputs_are_clipped(photo):
    simulate = [{"noise": "gaussian", "level": 50, "clipped": 1}]
    frames, targets = next(
        datasets([as_bytes(photo)] * 2, simulate=simulate)[0].as_numpy_iterator()
    )
    assert targets.min() < 0 == frames.min()
    np.testing.assert_allclose(frames, targets.clip(0, 1), atol=0.002)


def test_batches_depend_on_the_seed_and_step_alone(rng, grey):
    source = sources.from_scenes([noisy(rng, grey[:99, :99], 3)], load_recipe()).training

    def batch(skip, first_step=0, seed=0):
        dataset = pipeline.make_dataset(source, load_recipe(seed=seed), first_step)
        return next(dataset.skip(skip).as_numpy_iterator())[0]

    np.testing.assert_array_equal(batch(3), batch(1, first_step=2))
    assert not np.array_equal(batch(3), batch(3, seed=1))


def test_uneven_scenes_are_all_used_and_the_rest_named(rng, tmp_path, grey, photo, caplog):
    stacks = {
        "long": noisy(rng, grey[:100, :80], 9),
        "small": noisy(rng, grey[:20, :30], 2),
        "spare": noisy(rng, grey[:70, :70], 4),
        "single": noisy(rng, grey[:70, :70], 1),
        "copies": noisy(rng, grey[:70, :70], 1).repeat(3, axis=0),
        "tiny": noisy(rng, grey[:9, :9], 5),
    }
    for name, frames in stacks.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", frames, photometric="minisblack")
    (tmp_path / "colour").mkdir()
    for index, frame in enumerate(noisy(rng, photo[:64, :64], 3)):
        np.save(tmp_path / "colour" / f"{index}.npy", frame)
    data = sources.from_scenes(tmp_path, load_recipe())
    training, validation = (
        {scene.name for scene in part.scenes} for part in (data.training, data.validation)
    )
    assert (len(training), len(validation), len(training | validation)) == (3, 1, 4)
    for name, why in (("single", "one frame"), ("copies", "copies"), ("tiny", "under 16")):
        assert any(f"{name}.tif" in line and why in line for line in caplog.messages)
    shapes = {data.training.draw(rng, 4)[-1].frames.shape[:2] for _ in range(60)}
    assert shapes == {(scene.count, min(scene.side, 64)) for scene in data.training.scenes}


def test_frames_are_aligned_and_share_the_added_structures(rng, grey):
    frames = noisy(rng, views(grey, [(0, 0), (9, -4), (-6, 7)]), sigma=5)
    plain, guarded = (
        sources.from_scenes([frames], load_recipe(guard=guard)).training.draw(
            np.random.default_rng(1), 1
        )[0]
        for guard in (0, 1)
    )
    assert plain.frames.std(axis=0, ddof=1).mean() < 1.1 * plain.noise
    added = guarded.frames - plain.frames
    assert np.abs(added).max() > 0.5 * plain.noise
    assert np.ptp(added, axis=0).max() < 1e-5


def test_a_lone_scene_holds_out_a_strip(rng, grey):
    data = sources.from_scenes(noisy(rng, grey[:64, :200], 3), load_recipe())
    assert (data.training.scenes[0].columns, data.validation.scenes[0].columns) == (
        range(160),
        range(160, 200),
    )


@pytest.mark.parametrize(
    "text",
    ["\ufeffsteps = 7\r\nbatch = 2\r\n", "steps=7 # µ\nbatch = '2'"],
)
def test_recipe_files_read_as_people_save_them(tmp_path, text):
    (tmp_path / "mine.toml").write_bytes(text.encode())
    assert load_recipe(tmp_path / "mine.toml") == load_recipe(steps=7, batch=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stepz = 1", "stepz"),
        ("batch = 0", "batch"),
        ("", "no settings"),
        ("steps =", "TOML"),
        ("minutes = nan", "minutes"),
        ("simulate = [{noise = 'pink', level = 1}]", "gaussian, poisson"),
    ],
)
def test_bad_recipes_name_the_cause(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(opd_tf.InputError, match=cause):
        load_recipe(tmp_path / "mine.toml")
