"""Writes a network as a SavedModel and a TFLite file, and reads its weights back."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from opd_tf.errors import InputError
from opd_tf.networks import Network, build_network
from opd_tf.zoo.card import FILES, TFLITE, Card, file_hash


def any_channels(network: Network, image: tf.Tensor, colour: bool) -> tf.Tensor:
    """Denoise `(batch, H, W, C)` for any C: three channels as RGB if `colour`, others one by one.

    It is written with index arithmetic, since a branch would keep TFLite off its fast path.
    """
    batch, height, width, channels = tf.unstack(tf.shape(image))
    # Multiplying by a constant zero instead would break the TFLite converter's shapes.
    rgb = tf.cast(channels == (3 if colour else -1), tf.int32)
    triples = tf.range(channels - 2 * rgb)[:, None] + rgb * tf.range(3)
    planes = tf.gather(tf.transpose(image, (0, 3, 1, 2)), tf.reshape(triples, [-1]), axis=1)
    images = tf.transpose(tf.reshape(planes, (-1, 3, height, width)), (0, 2, 3, 1))
    results = tf.transpose(network(images, training=False), (0, 3, 1, 2))
    joint = tf.cast(rgb, tf.float32)
    results = joint * results + (1 - joint) * tf.reduce_mean(results, axis=1, keepdims=True)
    planes = tf.reshape(results[:, : 1 + 2 * rgb], (batch, channels, height, width))
    return tf.transpose(planes, (0, 2, 3, 1))


def serving_function(network: Network, colour: bool) -> tf.types.experimental.PolymorphicFunction:
    """The `serving_default` signature: `image` to `denoised`, float32 with every size free."""
    return tf.function(
        lambda image: {"denoised": any_channels(network, image, colour)},
        input_signature=[tf.TensorSpec([None] * 4, tf.float32, name="image")],
        autograph=False,
    )


def _check_conversion(network: Network, card: Card, path: Path) -> None:
    """Run the new TFLite file against Keras, so that a faulty one is never saved."""
    image = np.random.default_rng(0).random((1, 37, 53, 3), np.float32)
    expected = any_channels(network, tf.constant(image), card.colour).numpy()
    result = Interpreter(str(path)).get_signature_runner()(image=image)["denoised"]
    if not np.abs(result - expected).max() <= 1e-3 * max(1, np.abs(expected).max()):
        raise InputError("The weights are not finite, or TFLite does not reproduce them.")


def save_graph(network: Network, signatures: Any, folder: Path) -> None:
    """Write a SavedModel of the network's weights, and one function or a dict of them by name."""
    module = tf.Module()
    module.weights = [variable.value for variable in network.weights]
    module.serve = signatures
    tf.saved_model.save(module, str(folder), signatures=signatures)
    shutil.rmtree(folder / "assets")


def write(network: Network, card: Card, folder: Path) -> None:
    """Make a new model folder."""
    save_graph(network, serving_function(network, card.colour), folder)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    (folder / TFLITE).write_bytes(converter.convert())
    _check_conversion(network, card, folder / TFLITE)
    replace(card, hashes={name: file_hash(folder / name) for name in FILES}).write(folder)


def read(card: Card, folder: Path) -> Network:
    """Rebuild the network from its card. Only numbers are read: the saved graph is never run."""
    card.verify(folder)
    network = build_network(**card.architecture)
    stored = tf.train.load_checkpoint(str(folder / "variables" / "variables"))
    for index, variable in enumerate(network.weights):
        variable.assign(stored.get_tensor(f"weights/{index}/.ATTRIBUTES/VARIABLE_VALUE"))
    return network
