"""The `frames` signature: aligned repeats in, one image out.

It takes the plain mean, applies the model's rule for fusing, and holds the correction to the
noise that the frames show. `opd_tf.inference.hold` explains that step; this is its form in
TensorFlow ops, for frames with no pixel missing.
"""

import cv2
import numpy as np
import tensorflow as tf

from opd_tf.export.check import Run
from opd_tf.inference.fusion import PROBE_STEP
from opd_tf.inference.hold import BENEFIT_OF_DOUBT, BLOCK, LEVEL, NEIGHBOURHOOD


def _blur(blocks: tf.Tensor, sigma: float) -> tf.Tensor:
    taps = cv2.getGaussianKernel(2 * round(4 * sigma) + 1, sigma).astype(np.float32)
    kernel, planes = (taps * taps.T)[..., None, None], tf.transpose(blocks, (0, 3, 1, 2))
    flat = tf.reshape(planes, (-1, tf.shape(planes)[2], tf.shape(planes)[3], 1))
    total, weight = (tf.nn.conv2d(x, kernel, 1, "SAME") for x in (flat, tf.ones_like(flat[:1])))
    return tf.transpose(tf.reshape(total / weight, tf.shape(planes)), (0, 2, 3, 1))


def _held(removed: tf.Tensor, probe: tf.Tensor, response: tf.Tensor) -> tf.Tensor:
    size = tf.shape(removed)[1:3]

    def local(image: tf.Tensor, sigma: float) -> tf.Tensor:
        blocks = tf.image.resize(image, (size + BLOCK - 1) // BLOCK, "area")
        return tf.image.resize(_blur(blocks, sigma), size)

    def pooled(product: tf.Tensor) -> tf.Tensor:
        joint = tf.reduce_mean(product, axis=3, keepdims=True)
        return local(tf.where(tf.shape(product)[3] == 3, joint, product), NEIGHBOURHOOD)

    removed, response = (change - local(change, LEVEL) for change in (removed, response))
    unit = tf.reduce_max(tf.abs(removed) + tf.abs(probe), (1, 2, 3), keepdims=True) + 1e-30
    noise, power = pooled(response / unit * (probe / unit)), pooled((removed / unit) ** 2)
    share = tf.clip_by_value(BENEFIT_OF_DOUBT * noise / (power + 1e-30), 0, 1)
    return share * (removed - local(share * removed, LEVEL) / (local(share, LEVEL) + 1e-3))


def _mean_and_probe(frames: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean, and the difference between even and odd frames scaled to the mean's noise."""
    count = tf.cast(tf.shape(frames)[1], tf.float32)
    even, odd = (tf.reduce_mean(frames[:, start::2], axis=1) for start in (0, 1))
    gain = tf.sqrt(tf.floor(count / 2) * tf.math.ceil(count / 2)) / count
    return tf.reduce_mean(frames, axis=1), gain * (even - odd)


def signature(denoise: Run, fuse_rule: str) -> tf.types.experimental.PolymorphicFunction:
    """`frames`, float32 `(batch, m, H, W, C)`, to `denoised`. One frame is simply denoised."""

    def fuse(frames: tf.Tensor) -> tf.Tensor:
        mean, probe = _mean_and_probe(frames)
        if fuse_rule == "mean-output":
            outputs = tf.map_fn(denoise, frames, parallel_iterations=1)
            result, passed = _mean_and_probe(outputs)
        else:
            result = denoise(mean)
            passed = (denoise(mean + PROBE_STEP * probe) - result) / PROBE_STEP
        return mean - _held(mean - result, probe, probe - passed)

    return tf.function(
        lambda frames: {
            "denoised": tf.cond(
                tf.shape(frames)[1] > 1, lambda: fuse(frames), lambda: denoise(frames[:, 0])
            )
        },
        input_signature=[tf.TensorSpec([None] * 5, tf.float32, name="frames")],
        autograph=False,
    )
