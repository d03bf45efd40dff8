import io
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from PIL import Image
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import opd_tf
from opd_tf.export import aligned, repository, session
from opd_tf.inference.model import Model
from opd_tf.zoo import registry, store
from tests.helpers import as_bytes, noisy, psnr

REPLAY = """
import sys
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

records = list(tf.data.TFRecordDataset(sys.argv[1] + "/assets.extra/tf_serving_warmup_requests"))
requests = [PredictionLog.FromString(record.numpy()).predict_log.request for record in records]
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    signatures = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1]).signature_def
    for request in requests:
        ends = signatures[request.model_spec.signature_name]
        feeds = {ends.inputs[key].name: tf.make_ndarray(x) for key, x in request.inputs.items()}
        outputs = session.run({key: x.name for key, x in ends.outputs.items()}, feeds)
        print(*outputs, *request.inputs)
assert "opd_tf" not in sys.modules
"""


@pytest.fixture(scope="module")
def general():
    return opd_tf.load("general")


@pytest.fixture(scope="module")
def folder(general, tmp_path_factory):
    return general.export(tmp_path_factory.mktemp("models"), "serving").path


@pytest.fixture(scope="module")
def ask(folder):
    with session.served(folder) as predict:
        yield lambda name, **inputs: predict(session.request(name, **inputs)).popitem()[1]


def served_models(root):
    config = text_format.Parse((root / "models.config").read_text(), ModelServerConfig())
    return {c.name: (c.base_path, c.model_platform) for c in config.model_config_list.config}


def test_the_config_names_the_folder_of_versions(folder):
    assert folder.parts[-2:] == ("general", "1")
    assert served_models(folder.parents[1]) == {"general": ("/models/general", "tensorflow")}


def test_the_warm_up_replays_without_this_package_or_onednn(folder):
    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0"}
    command = [sys.executable, "-c", REPLAY, folder]
    printed = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert set(printed) == {"denoised image", "denoised frames", "denoised_bytes image_bytes"}


def test_the_graph_holds_only_stock_float32_ops(folder):
    (meta,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    functions = meta.graph_def.library.function
    nodes = [*meta.graph_def.node, *(node for function in functions for node in function.node_def)]
    ops = {node.op for node in nodes}
    assert "Conv2D" in ops
    assert not [op for op in ops if not hasattr(tf.raw_ops, op) or "PyFunc" in op or "Xla" in op]
    assert not [node for node in nodes if node.attr["_XlaMustCompile"].b or "GPU" in node.device]
    assert not [node for node in nodes if node.attr["T"].type == tf.bfloat16.as_datatype_enum]


@pytest.mark.parametrize("shape", [(1, 1, 1), (37, 53, 3), (97, 131, 1), (5, 33, 2)])
def test_arrays_of_any_size_match_python(ask, general, rng, shape):
    batch = rng.random((2, *shape), np.float32)
    expected = [general.denoise(image) for image in batch]
    np.testing.assert_allclose(ask("serving_default", image=batch), expected, atol=1e-4)
    np.testing.assert_allclose(ask("frames", frames=batch[:, None]), expected, atol=1e-4)
    copies = ask("frames", frames=np.stack([batch, batch], axis=1))
    np.testing.assert_allclose(copies, batch, atol=1e-4)


@pytest.mark.parametrize(("m", "channels", "gain"), [(2, 3, 1), (5, 1, 1e-8), (8, 2, 1e6)])
def test_frames_fuse_as_well_as_in_python(ask, general, rng, photo, m, channels, gain):
    clean = photo[100:197, 200:331, :channels]
    frames = noisy(rng, clean, m)
    fused = ask("frames", frames=np.float32(gain) * frames[None])[0] / gain
    assert psnr(clean, fused) > psnr(clean, general.fuse(frames, motion="none")) - 0.1


def test_frames_keep_static_grain(ask, general, rng):
    clean = noisy(rng, np.full((96, 96, 1), 128))
    frames = noisy(rng, clean, 8, 5)
    plain = psnr(clean, frames.mean(axis=0))
    assert psnr(clean, general.denoise(frames.mean(axis=0))) < plain - 3
    assert psnr(clean, ask("frames", frames=frames[None])[0]) > plain - 0.1


def test_frames_follow_the_rule_that_averages_outputs(general, rng, photo):
    model = Model(replace(general.card, fuse_rule="mean-output"), registry.find("general"))
    frames, network = noisy(rng, photo[100:164, 200:264], 4), general.network
    fuse = aligned.signature(lambda x: store.any_channels(network, x, True), "mean-output")
    result = fuse(frames[None])["denoised"][0]
    own, other = (psnr(m.fuse(frames, motion="none"), result) for m in (model, general))
    assert own > max(45, other + 6)


def test_encoded_images_keep_their_size_depth_and_alpha(ask, general, rng, photo):
    rgba = np.dstack([as_bytes(noisy(rng, photo[100:137, 200:253])), as_bytes(photo[:37, :53, 0])])
    deep = rng.poisson(2, (20, 31)).astype(np.uint16)
    deep[9, 9] = 65535
    pictures = [rgba, rgba[..., :3], rgba[..., 2:], rgba[:5, :1, 0], deep, rgba * np.uint16(200)]
    pictures.append(rgba[..., :1].repeat(3, axis=2))
    files = [imagecodecs.png_encode(np.ascontiguousarray(picture)) for picture in pictures]
    for format, mode in (("JPEG", "RGB"), ("PNG", "P")):
        Image.fromarray(rgba[..., :3]).convert(mode).save(file := io.BytesIO(), format)
        files.append(file.getvalue())
        pictures.append(np.array(Image.open(file).convert("RGB")))
    for picture, answer in zip(pictures, ask("encoded", image_bytes=files), strict=True):
        result = imagecodecs.png_decode(answer)
        assert (result.shape, result.dtype) == (picture.shape, picture.dtype)
        expected = np.atleast_3d(picture).astype(np.float32)
        colours = expected[..., : 1 if expected.shape[2] < 3 else 3]
        colours[:] = general.denoise(colours).clip(0, np.iinfo(picture.dtype).max)
        np.testing.assert_allclose(np.atleast_3d(result), expected, atol=0.6)


def test_a_broken_or_vast_picture_is_an_error_for_that_request_alone(ask):
    whole = imagecodecs.png_encode(np.eye(64, dtype=np.uint8))
    vast = imagecodecs.png_encode(np.zeros((6000, 6000), np.uint8), level=1)
    for content in (b"", b"text", whole[:60], vast):
        with pytest.raises(tf.errors.InvalidArgumentError):
            ask("encoded", image_bytes=[content])
    assert imagecodecs.png_decode(ask("encoded", image_bytes=[whole])[0]).shape == (64, 64)


def test_the_command_adds_a_model_beside_the_others(cli, folder, tmp_path):
    root = shutil.copytree(folder.parents[1], tmp_path / "models")
    command = ("--format", "serving", "-o", "models")
    assert "--model-version" in cli("export", "general", *command, fails=True)
    printed = cli("export", "oct", *command, "--name", "retina", "--model-version", "7")
    assert all(word in printed for word in ("retina/7", "frames", "encoded", "research only"))
    assert list(served_models(root)) == ["general", "retina"]
    assert "research only" in (root / "retina/7" / repository.ABOUT).read_text()


def test_nothing_but_an_earlier_export_is_replaced(general, folder, tmp_path):
    root = tmp_path / "models"
    for version, overwrite in ((1, False), (1, True)):
        repository.publish(folder, root, "a", version, overwrite)
    edited = "# mine\n" + (root / "models.config").read_text()
    (root / "models.config").write_text(edited)
    repository.publish(folder, root, "a", 2, False)
    (root / "a/2/notes.txt").write_text("keep")
    general.save(root / "a/3")
    before = sorted(tmp_path.rglob("*"))
    for place, name, version, cause in (
        (root, "b", 1, "was edited"),
        (root, "a", 2, "never replaced"),
        (root, "a", 3, "never replaced"),
        (root / "a/3", "a", 1, "holds other files"),
        (root / "models.config", "a", 1, "not a writable folder"),
    ):
        with pytest.raises(opd_tf.InputError, match=cause):
            general.export(place, "serving", name=name, version=version, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before
    assert (root / "models.config").read_text() == edited
