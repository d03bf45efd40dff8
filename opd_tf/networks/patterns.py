"""The recurring-patterns denoiser (Xia and Chakrabarti, WACV 2020): match, average, regress."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf
from keras import layers, ops

from opd_tf.arrays import Array
from opd_tf.networks import averaging, subbands
from opd_tf.networks.averaging import MOST_DETAIL, Patches, Search
from opd_tf.networks.base import Network, Tensor
from opd_tf.networks.filters import LOCAL_MEAN, box, in_units_of, widen
from opd_tf.networks.matcher import Matcher

DILATIONS = (1, 2, 3, 4, 3, 2)
RESIDUAL_GAIN = 0.1
"""The residual is far below the noise. At full gain, training silences the regression instead."""
REACH = 24
"""How far beyond the search a pixel still has an effect that can be seen."""


class DilatedConv(layers.Conv2D):
    """Keras's TensorFlow backend dilates by regrouping pixels, which costs TFLite gigabytes.

    TensorFlow's direct form has no gradient on some CPUs, so it serves only for inference.
    The layer is 3x3, and takes no bias or activation.
    """

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if training or keras.backend.backend() != "tensorflow":
            return super().call(inputs)
        kernel = ops.convert_to_tensor(self.kernel)
        # ONNX Runtime refuses "SAME" beside a dilation.
        padding = [(0, 0), *((rate, rate) for rate in self.dilation_rate), (0, 0)]
        return tf.nn.conv2d(inputs, kernel, 1, padding, dilations=self.dilation_rate)


def _regression(width: int, precision: str) -> keras.Model:
    """Seven dilated layers, as in IRCNN. The last starts at zero, and so changes nothing."""
    shared = {"kernel_size": 3, "padding": "same", "use_bias": False, "dtype": precision}
    x = both = keras.Input((None, None, 6))
    for rate in DILATIONS:
        x = DilatedConv(width, dilation_rate=rate, kernel_initializer="he_normal", **shared)(x)
        x = layers.LeakyReLU(0.1, dtype=precision)(x)
    return keras.Model(both, layers.Conv2D(3, kernel_initializer="zeros", **shared)(x))


def spare_spots(own: Patches, estimate: Tensor) -> Tensor:
    """The estimate, except beside contrast too high for the networks: there the image stays."""
    detail = in_units_of(own.noise, own.image - box(own.image, LOCAL_MEAN), 2 * MOST_DETAIL)
    beyond = ops.relu(ops.max(ops.abs(detail), axis=3, keepdims=True) / MOST_DETAIL - 1)
    return estimate + box(widen(beyond, 13), 3) * (own.image - estimate)


class PatternNet(Network):
    """Averages each patch's sub-bands over learned matches, and refines that by regression.

    The defaults are the paper's sizes. Both networks see detail in units of the local noise, so
    the whole is blind, and indifferent to gain and offset.

    Args:
        features: widths of the matcher's eight spatial layers.
        joined: the width of its six 1x1 layers.
        comparison: widths of its fully connected layers, before the 30 scores.
        regression: the width of the regression network.
        window, stride, block: see `Search`. The same weights serve any.
        match_only: return the first estimate, without the regression.
        precision: the Keras dtype policy of the layers.
    """

    unit_free = True

    def __init__(
        self,
        features: Sequence[int] = (16, 24, 48, 96, 64, 64, 32, 32),
        joined: int = 64,
        comparison: Sequence[int] = (256, 128, 64, 32),
        regression: int = 64,
        window: int = 31,
        stride: int = 1,
        block: int = 1,
        match_only: bool = False,
        precision: str = "float32",
    ) -> None:
        if len(features) != 8 or not comparison:
            raise ValueError(
                "The matcher takes eight feature widths, and at least one for comparison. "
                f"Received: {features} and {comparison}"
            )
        sizes = {"features": tuple(features), "joined": joined, "comparison": tuple(comparison)}
        search = {"window": window, "stride": stride, "block": block}
        super().__init__(**sizes, regression=regression, **search, match_only=match_only)
        self.search, self.match_only = Search(window, stride, block), match_only
        self.multiple, self.least = self.search.pitch, self.search.span
        self.margin = (
            math.ceil((window // 2 + self.multiple + REACH) / self.multiple) * self.multiple
        )
        self.matcher = Matcher(features, joined, comparison, precision)
        self.regression = _regression(regression, precision)

    def describe(self, image: Tensor) -> Patches:
        """The features of every patch of an image that `extended` has prepared."""
        return averaging.describe(self.matcher, self.search, image)

    def vote(self, own: Patches, other: Patches | None = None, training: bool = False) -> Tensor:
        """See `averaging.vote`. In training, all blocks are taken at once."""
        return averaging.vote(self.matcher, self.search, own, other, training)

    def refine(self, own: Patches, estimate: Tensor, training: bool) -> Tensor:
        """Add the regression's residual to a first estimate."""
        both = [estimate - box(estimate, LOCAL_MEAN), own.image - estimate]
        seen = in_units_of(own.noise, ops.concatenate(both, axis=-1), MOST_DETAIL)
        residual = ops.cast(self.regression(seen, training=training), "float32")
        return estimate + RESIDUAL_GAIN * own.noise * residual

    def scores_around(
        self, image: Array, y: int, x: int
    ) -> tuple[Array, Array, tuple[int, int], tuple[int, int]]:
        """The scores of the patch centred on a pixel of an `(H, W, 1 or 3)` image.

        Returns the image with its mirrored rim, the `(window, window, 30)` scores, and the top
        left corners in that image of the patch and of the first candidate.
        """
        search, matcher = Search(self.search.window, 1, 1), self.matcher
        own = averaging.describe(matcher, search, self.extended(image[None], 1, search.span))
        padded, side = search.padded(own.image), search.span
        scaling = subbands.analyse(padded, 1)[0, :, :, -3:]
        top, left = (
            min(max(0, centre - side // 2), size - side)
            for centre, size in zip((y, x), own.image.shape[1:3], strict=True)
        )
        window = slice(top, top + side), slice(left, left + side)
        levels = matcher.levels(scaling[window] - scaling[y, x], own.noise[0, y, x])
        scores = matcher.compare(own.queries[0, y, x], own.keys[0][window] + levels)
        return ops.convert_to_numpy(padded[0]), ops.convert_to_numpy(scores), (y, x), (top, left)

    def denoise_rgb(self, image: Tensor, training: bool) -> Tensor:
        own = self.describe(image)
        estimate = averaging.first_estimate(self.search, image, self.vote(own, None, training))
        refined = estimate if self.match_only else self.refine(own, estimate, training)
        return spare_spots(own, refined)
