from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
import tifffile
from ai_edge_litert.interpreter import Interpreter

import opd_tf
from opd_tf.export import check, onnx, samples, tflite
from opd_tf.networks import Network, build_network
from opd_tf.zoo.card import Card
from tests.helpers import noisy, psnr, star_field

SHAPES = ((1, 1, 1), (64, 64, 3), (97, 131, 1), (5, 33, 4))


@pytest.fixture(scope="module")
def general():
    return opd_tf.load("general")


@pytest.fixture(scope="module")
def shrunk(general, tmp_path_factory):
    paths = {p: tmp_path_factory.mktemp(p) / "model.tflite" for p in ("float16", "int8")}
    return {p: general.export(path, precision=p) for p, path in paths.items()}


def lite(report):
    run = tflite.runner(report.path.read_bytes(), 1)
    return lambda image: run(np.atleast_3d(image)[None].astype(np.float32)).reshape(image.shape)


def as_model(network, name="fast"):
    settings = {"name": name, **network.get_config()}
    return opd_tf.Model(Card("mine", settings, network.margin, network.multiple), network)


@pytest.fixture(scope="module")
def unet():
    """The paper's network, for 16-bit data, with statistics in its normalisation layers."""
    keras.utils.set_random_seed(0)
    network = build_network("unet", down=[8] * 6, up=[8] * 5, offset=1000.3, scale=90000.0)
    for weight in network.weights:
        if len(weight.shape) == 1:
            weight.assign(weight + np.random.default_rng(0).uniform(0, 0.1, weight.shape))
    return as_model(network, "unet")


def test_the_command_writes_onnx_that_matches_python_at_any_size(cli, general, rng, tmp_path):
    printed = cli("export", "general", "--format", "onnx", "-o", "modèle 1.onnx")
    assert all(word in printed for word in (" MB", " ms", "differs from Python", "Apache-2.0"))
    run = onnx.runner((tmp_path / "modèle 1.onnx").read_bytes())
    for shape in SHAPES:
        batch = rng.random((2, *shape), np.float32)
        np.testing.assert_allclose(run(batch), [general.denoise(x) for x in batch], atol=1e-4)


@pytest.mark.parametrize(
    ("precision", "loss", "size"), [("float16", 0.02, 0.55), ("int8", 0.2, 0.35)]
)
def test_a_smaller_file_keeps_the_quality_in_any_units(
    general, shrunk, rng, grey, precision, loss, size
):
    run, clean = lite(shrunk[precision]), grey[100:297, 200:431]
    assert shrunk[precision].size < size * 4 * general.network.count_params()
    image = noisy(rng, clean)
    best = psnr(clean, general.denoise(image))
    for gain, offset in ((1, 0), (1e-8, 0), (1e6, 0), (16, -30000)):
        assert psnr(clean, (run(gain * image + offset) - offset) / gain) > best - loss
    for shape in SHAPES:
        np.testing.assert_allclose(run(np.full(shape, 7.0)), 7, atol=1e-4)


def test_int8_keeps_stars_far_above_the_noise(general, shrunk, rng):
    clean = star_field(rng, 192)
    image = rng.poisson(clean).astype(np.float32)
    assert psnr(clean, lite(shrunk["int8"])(image)) > psnr(clean, general.denoise(image)) - 0.2


def test_int8_runs_its_convolutions_in_integers_and_built_in_ops(general, shrunk):
    interpreter = Interpreter(str(shrunk["int8"].path))
    types = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    ops = [(op["op_name"], types[op["inputs"][0]]) for op in interpreter._get_ops_details()]
    inner = sum(isinstance(layer, keras.layers.Conv2D) for layer in general.network.body.layers) - 2
    assert ops.count(("CONV_2D", np.int8)) == inner
    assert not [name for name, _ in ops if name.startswith(("Flex", "CUSTOM"))]


def test_int8_is_calibrated_on_the_users_files(cli, general, shrunk, rng, grey, tmp_path):
    clean = 40 * grey[100:260, 200:380]
    frames = noisy(rng, clean, 3, 900)
    frames[0, :9, :9] = np.nan
    (tmp_path / "scans").mkdir()
    tifffile.imwrite(tmp_path / "scans/a.tif", frames[:2], photometric="minisblack")
    options = ("--format", "tflite", "--precision", "int8", "--calibrate", "scans")
    cli("export", "general", *options, "-o", "mine.tflite")
    report = replace(shrunk["int8"], path=tmp_path / "mine.tflite")
    assert report.path.read_bytes() != shrunk["int8"].path.read_bytes()
    assert psnr(clean, lite(report)(frames[2])) > psnr(clean, general.denoise(frames[2])) - 0.2


def test_calibration_takes_arrays_and_keeps_stains_apart(rng, tmp_path):
    tifffile.imwrite(
        tmp_path / "stains.tif",
        rng.random((3, 20, 30), "f4"),
        imagej=True,
        metadata={"axes": "CYX"},
    )
    for images, shapes in (
        (rng.random((20, 30)), {(1, 20, 30, 1)}),
        (rng.random((99, 20, 30, 3)), {(1, 20, 30, 3)}),
        ([rng.random((300, 30, 3)), rng.random((9, 9, 2))], {(1, 128, 30, 3), (1, 9, 9, 1)}),
        (tmp_path / "stains.tif", {(1, 20, 30, 1)}),
    ):
        assert {crop.shape for crop in samples.from_user(images, None)} == shapes


def test_the_papers_network_exports_in_its_own_units(unet, rng, grey, tmp_path):
    image = 1000 + 200 * noisy(rng, grey[200:271, 200:245, None])
    expected = unet.denoise(image)
    run = onnx.runner(unet.export(tmp_path / "a", "onnx").path.read_bytes())
    np.testing.assert_allclose(run(image[None])[0], expected, atol=1e-4 * np.ptp(image))
    run = lite(unet.export(tmp_path / "b", precision="float16"))
    np.testing.assert_allclose(run(image), expected, atol=5e-3 * np.ptp(image))
    run = lite(unet.export(tmp_path / "c", precision="int8"))
    assert np.abs(run(image) - expected).mean() < 0.2 * expected.std()


def test_patterns_takes_float16_with_its_constants_whole_and_refuses_int8(rng, tmp_path):
    keras.utils.set_random_seed(0)
    sizes = {"features": [8] * 8, "joined": 8, "comparison": [8], "regression": 8}
    model = as_model(build_network("patterns", **sizes, window=7, stride=4, block=2), "patterns")
    with pytest.raises(opd_tf.InputError, match="int8 TFLite cannot hold the patterns network"):
        model.export(tmp_path / "out", precision="int8")
    run = lite(model.export(tmp_path / "out", precision="float16"))
    image = noisy(rng, np.full((30, 41, 3), 30000))
    np.testing.assert_allclose(run(image), model.network(image[None])[0], atol=0.5)
    np.testing.assert_array_equal(run(np.zeros((9, 9))), 0)


class Exotic(Network):
    multiple, margin, unit_free = 1, 0, False

    def denoise_rgb(self, image, training):
        return tf.math.bessel_i0e(image)


def test_a_format_that_cannot_hold_a_model_says_so_and_writes_nothing(tmp_path):
    model = as_model(Exotic(), "exotic")
    for options in ({"format": "onnx"}, {"precision": "float32"}, {"precision": "int8"}):
        with pytest.raises(opd_tf.InputError, match="cannot hold"):
            model.export(tmp_path / "new/out", **options)
    assert not any(tmp_path.iterdir())


def test_an_export_that_differs_from_python_replaces_nothing(general, tmp_path, monkeypatch):
    real = tflite.runner
    monkeypatch.setattr(tflite, "runner", lambda *args: lambda x: real(*args)(x) + 0.1)
    (tmp_path / "out").write_text("keep")
    with pytest.raises(opd_tf.InputError, match="differs from Python"):
        general.export(tmp_path / "out", overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["keep"]


def test_results_that_are_not_finite_never_pass(rng):
    images = [rng.random((1, 9, 9, 1))]
    for expected, results in ((images, [np.nan * images[0]]), ([np.nan * images[0]], images)):
        with pytest.raises(opd_tf.InputError, match="Nothing was written"):
            check.compare("It", images, expected, results, check.CLOSE)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"format": "coreml"}, "one of serving, tflite, onnx"),
        ({"precision": "int4"}, "one of float32, float16, int8"),
        ({"format": "onnx", "precision": "int8"}, "no option precision"),
        ({"name": "x"}, "no option name"),
        ({"calibrate": [np.eye(9)]}, "Only int8"),
        ({"precision": "int8", "axes": "TYX"}, "none are given"),
        ({"precision": "int8", "calibrate": []}, "missing or flat"),
        ({"precision": "int8", "calibrate": [np.ones((9, 9))]}, "missing or flat"),
        ({"precision": "int8", "calibrate": [np.full((9, 9), np.nan)]}, "missing or flat"),
        ({"precision": "int8", "calibrate": "nowhere"}, "does not exist"),
        ({"format": "serving", "name": "../up"}, "part of a URL"),
        ({"format": "serving", "name": 'a" }'}, "part of a URL"),
        ({"format": "serving", "version": -1}, "whole number"),
    ],
)
def test_bad_options_are_named(general, tmp_path, options, cause):
    with pytest.raises(opd_tf.InputError, match=cause):
        general.export(tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())


def test_only_a_plain_file_is_replaced_and_only_when_asked(cli, general, tmp_path):
    general.save(tmp_path / "mine")
    (tmp_path / "old.tflite").write_text("old")
    command = ("export", "mine", "--format", "tflite", "-o")
    assert "--overwrite" in cli(*command, "old.tflite", fails=True)
    assert "is a folder" in cli(*command, "mine", "--overwrite", fails=True)
    assert "part of the model" in cli(*command, "mine/model.tflite", "--overwrite", fails=True)
    assert cli(*command, "old.tflite", "--overwrite", "-q") == ""
    assert (tmp_path / "old.tflite").read_bytes() == (tmp_path / "mine/model.tflite").read_bytes()
