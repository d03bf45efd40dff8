"""What a network costs to run."""

import math

import keras
import tensorflow as tf

SIDE = 64


def multiply_adds(network: keras.Model) -> int:
    """The multiply-adds that a network's convolutions spend on each pixel, in one pass."""
    run = tf.function(lambda image: network(image, training=False), autograph=False)
    total = 0
    for op in run.get_concrete_function(tf.TensorSpec((1, SIDE, SIDE, 3))).graph.get_operations():
        if op.type in ("Conv2D", "Conv2DBackpropInput"):
            # The whole kernel meets each position of the smaller side, which a transposed
            # convolution reads and an ordinary one writes.
            smaller = op.outputs[0] if op.type == "Conv2D" else op.inputs[2]
            total += math.prod(smaller.shape[1:3]) * math.prod(op.inputs[1].shape)
    return round(total / SIDE**2)
