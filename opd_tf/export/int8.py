"""Marks the convolutions of a network's `body` for int8, with ranges measured on images.

TFLite's own calibration would quantise the image too, and 256 levels cannot hold both a
16-bit scene and its noise. Here the converter is told each range instead, so that all before
the body's first convolution and from its last one on stays in float.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from opd_tf.arrays import Array
from opd_tf.errors import InputError
from opd_tf.export.samples import in_keras
from opd_tf.inference.model import Model
from opd_tf.networks import Network, build_network
from opd_tf.networks.fast import PixelShuffle
from opd_tf.quiet import quiet
from opd_tf.zoo import store

TAIL = 1e-4
"""The share of a tensor's values, at each end, that its range need not hold."""
COVERED = 0.9
"""The share of the images that the range must suit."""
FOLDED = (layers.BatchNormalization, layers.ReLU, PixelShuffle)
"""Layers whose input needs no range: they merge into the convolution before, or move values."""


class Range(keras.Layer):
    """Notes its input's extent while run eagerly. In a graph, it rounds to 8 bits of that."""

    def __init__(self) -> None:
        super().__init__()
        self.extents = np.zeros((0, 2))

    def compute_output_shape(self, shape: Any) -> Any:
        return shape

    def call(self, x: tf.Tensor) -> tf.Tensor:
        if tf.executing_eagerly():
            self.extents = np.vstack([self.extents, np.quantile(x, (TAIL, 1 - TAIL)) * (-1, 1)])
            return x
        below, above = np.quantile(self.extents, COVERED, axis=0)
        return tf.quantization.fake_quant_with_min_max_args(x, -max(below, 0), max(above, 1e-6))


def _with_ranges(body: keras.Model) -> keras.Model:
    marked = {id(tensor): tensor for tensor in body.inputs}

    def mark(tensor: Any) -> Any:
        if id(tensor) not in marked:
            marked[id(tensor)] = Range()(tensor)
        return marked[id(tensor)]

    def call(layer: keras.Layer, x: Any, **settings: Any) -> Any:
        inputs = x if isinstance(layer, FOLDED) else keras.tree.map_structure(mark, x)
        return layer(inputs, **settings)

    return keras.models.clone_model(
        body, body.input, clone_function=lambda layer: layer, call_function=call
    )


def _unit(detail: tf.Tensor) -> tf.Tensor:
    """Each image's scale. The peak alone would starve faint noise, and the mean clip edges."""
    size = tf.abs(detail)
    peak, mean = (f(size, (1, 2, 3), keepdims=True) for f in (tf.reduce_max, tf.reduce_mean))
    return tf.sqrt(peak) * tf.sqrt(mean) + 1e-30


def _calibrated(model: Model, batches: Sequence[Array]) -> Network:
    """A copy of the network that the TFLite converter turns into int8.

    The body of a unit-free network has no bias, so it may see every image at the same scale.
    """
    if not isinstance(getattr(model.network, "body", None), keras.Model):
        raise InputError(
            f"int8 TFLite cannot hold the {model.card.architecture['name']} network, which is "
            "more than a stack of convolutions. Use float16 or float32."
        )
    network = build_network(**model.card.architecture)
    network.set_weights(model.network.get_weights())
    body = _with_ranges(network.body)

    def rescaled(detail: tf.Tensor, **settings: Any) -> tf.Tensor:
        unit = _unit(detail)
        return body(detail / unit, **settings) * unit

    # Keras forbids new layers in a built model, so the body goes in as a plain function.
    network.body = rescaled if network.unit_free else lambda x, **settings: body(x, **settings)
    in_keras(Model(model.card, network), batches)
    return network


def convert(model: Model, batches: Sequence[Array], scratch: Path) -> bytes:
    """An int8 TFLite file, calibrated on the batches. `scratch` is a folder to make."""
    network = _calibrated(model, batches)
    with quiet():
        store.save_graph(network, store.serving_function(network, model.card.colour), scratch)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(scratch))
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        return bytes(converter.convert())
