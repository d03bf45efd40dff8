"""The Siamese network that scores how alike two noisy patches are, for each of 30 groups."""

from collections.abc import Sequence
from itertools import pairwise

import keras
from keras import layers, ops

from opd_tf.networks.base import Tensor
from opd_tf.networks.filters import in_units_of

CONTEXT = 16
GROUPS = 30
MOST_LEVEL = 64.0


def _features(widths: Sequence[int], joined: int, first: int, precision: str) -> keras.Model:
    """From each 16x16 context, through fourteen convolutions, to a query and a key.

    The paper's convolutions are valid, and its skips cropped. Cropping once, at the end, gives
    the same numbers and lets TFLite keep all layers in one piece.
    """

    def conv(x: Tensor, width: int, size: int) -> Tensor:
        shared = {"activation": "relu", "kernel_initializer": "he_normal", "dtype": precision}
        return layers.Conv2D(width, size, padding="same", **shared)(x)

    image = keras.Input((None, None, 3))
    spatial = [conv(image, widths[0], 2)]
    for width in widths[1:]:
        spatial.append(conv(spatial[-1], width, 3))
    x = layers.Concatenate(dtype=precision)([spatial[n - 1] for n in (4, 6, 8)])
    for _ in range(2):
        deeper = conv(conv(conv(x, joined, 1), joined, 1), joined, 1)
        x = layers.Concatenate(dtype=precision)([x, deeper])
    roles = [layers.Conv2D(first, 1, use_bias=bias, dtype=precision)(x) for bias in (True, False)]
    return keras.Model(image, roles)


class Matcher(keras.Layer):
    """Features for each patch, then fully connected layers for each pair.

    The first of those layers is applied once to each patch, as a reference (`query`) and as a
    candidate (`key`). A pair then costs only a sum and the narrower layers.

    The features are blind to a patch's level, so that units do not matter. The difference of two
    patches' levels enters the first layer instead, as does a candidate's being in another frame.
    """

    def __init__(
        self, features: Sequence[int], joined: int, comparison: Sequence[int], precision: str
    ) -> None:
        super().__init__(dtype=precision, autocast=False)

        def dense(inputs: int, outputs: int, **settings: object) -> layers.Dense:
            layer = layers.Dense(outputs, dtype=precision, **settings)
            layer.build((None, inputs))
            return layer

        first = comparison[0]
        self.features = _features(features, joined, first, precision)
        self.level = dense(3, first, use_bias=False)
        self.other_frame = self.add_weight((first,), "zeros")
        self.hidden = [
            dense(inputs, outputs, activation="relu", kernel_initializer="he_normal")
            for inputs, outputs in pairwise(comparison)
        ]
        self.last = dense(comparison[-1], GROUPS, activation="sigmoid")
        self.built = True
        self._start_as_distance()

    def _start_as_distance(self) -> None:
        """Make the first scores fall with the L1 distance between two patches' features.

        From plain random weights, finding that shape takes thousands of steps.
        """
        query, key = self.features.layers[-2:]
        for layer in (query, self.level):
            # A unit and its negative, each through a ReLU, add up to an absolute value.
            both = ops.concatenate([layer.kernel[..., ::2], -layer.kernel[..., ::2]], axis=-1)
            layer.kernel.assign(both[..., : layer.kernel.shape[-1]])
        key.kernel.assign(-query.kernel)
        for layer in self.hidden:
            layer.kernel.assign(0.5 * layer.kernel + 1 / layer.kernel.shape[0])
        self.last.kernel.assign(0.3 * self.last.kernel - 2 / self.last.kernel.shape[0])

    def roles(self, image: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        """The queries of the 16x16 contexts at every `stride` pixels, and the keys of all."""
        queries, keys = self.features(image)
        first, last = CONTEXT // 2 - 1, -CONTEXT // 2
        return queries[:, first:last:stride, first:last:stride], keys[:, first:last, first:last]

    def levels(self, scaling: Tensor, noise: Tensor) -> Tensor:
        """What scaling coefficients, less a common level, add to a key or take from a query."""
        return self.level(in_units_of(noise, scaling, MOST_LEVEL) / 8)

    def elsewhere(self) -> Tensor:
        """What being in another frame adds to a key. The gain lets one vector learn quickly."""
        return 16 * ops.cast(self.other_frame, self.compute_dtype)

    def compare(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Scores from 0 to 1, with the groups on the last axis. Other axes broadcast."""
        x = ops.relu(queries + keys)
        shape, x = ops.shape(x)[:-1], ops.reshape(x, (-1, x.shape[-1]))
        for layer in (*self.hidden, self.last):
            x = layer(x)
        return ops.reshape(x, (*shape, GROUPS))
