"""The `encoded` signature: PNG or JPEG in, PNG out."""

import tensorflow as tf

from opd_tf.export.check import Run

PNG = b"\x89PNG"
PNG_DEPTH_AT = 24
MOST_PIXELS = 2**25
"""A small file can hold a vast image, and the graph does not tile."""


def _denoised(denoise: Run, pixels: tf.Tensor) -> tf.Tensor:
    """Alpha passes through, and grey that was saved as three equal channels stays grey."""
    fits = tf.size(pixels[..., 0]) <= MOST_PIXELS
    with tf.control_dependencies([tf.Assert(fits, [f"Send at most {MOST_PIXELS} pixels."])]):
        colours = tf.where(tf.shape(pixels)[2] < 3, 1, 3)
    image = tf.cast(pixels[..., :colours], tf.float32)
    grey = tf.reduce_all(image == image[..., :1])
    result = denoise(image[None, ..., : tf.where(grey, 1, colours)])[0]
    rounded = tf.saturate_cast(tf.round(tf.broadcast_to(result, tf.shape(image))), pixels.dtype)
    return tf.io.encode_png(tf.concat([rounded, pixels[..., colours:]], axis=2))


def signature(denoise: Run) -> tf.types.experimental.PolymorphicFunction:
    """`image_bytes` to `denoised_bytes`. The REST API sends only `_bytes` outputs as base64."""

    def one(content: tf.Tensor) -> tf.Tensor:
        head = tf.io.decode_raw(content, tf.uint8, fixed_length=PNG_DEPTH_AT + 1)
        deep = tf.reduce_all(head[: len(PNG)] == list(PNG)) & (head[PNG_DEPTH_AT] == 16)
        # decode_jpeg reads PNG too. Unlike decode_image, it can be told not to cut corners.
        return tf.cond(
            deep,
            lambda: _denoised(denoise, tf.io.decode_png(content, dtype=tf.uint16)),
            lambda: _denoised(denoise, tf.io.decode_jpeg(content, dct_method="INTEGER_ACCURATE")),
        )

    return tf.function(
        lambda image_bytes: {"denoised_bytes": tf.map_fn(one, image_bytes, parallel_iterations=1)},
        input_signature=[tf.TensorSpec([None], tf.string, name="image_bytes")],
        autograph=False,
    )
