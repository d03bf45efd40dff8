"""The orthonormal colour and Haar transform of 8x8 RGB patches, and its 30 groups.

Groups run from the finest scale to the coarsest, then the scaling coefficients. Within a scale
they run by orientation, and within that by colour.
"""

import numpy as np
from keras import ops

from opd_tf.arrays import Array
from opd_tf.networks.base import Tensor

PATCH = 8
COLOURS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
ORIENTATIONS = {"horizontal": (0, 1), "vertical": (1, 0), "diagonal": (1, 1)}
"""Along which axes, down and across, each orientation takes a difference."""
SCALES = {2: slice(0, 9), 4: slice(9, 18), 8: slice(18, 30)}
"""The groups whose wavelets are this many pixels a side."""
SCALING = slice(27, 30)


def _wavelets() -> Array:
    """One wavelet for each group, in the corner of a patch: `(8, 8, 3, 30)`."""
    kinds = [(side, kind) for side in SCALES for kind in ORIENTATIONS.values()] + [(PATCH, (0, 0))]
    wavelets = []
    for side, (down, across) in kinds:
        signs = np.repeat([[1, 1], [1, -1]], side // 2, axis=1)
        plane = np.pad(np.outer(signs[down], signs[across]) / side, (0, PATCH - side))
        wavelets += [plane[..., None] * colour for colour in COLOURS]
    return np.stack(wavelets, axis=-1).astype(np.float32)


def places(side: int) -> list[tuple[int, int]]:
    """Where in a patch the wavelets of one size lie."""
    return [(y, x) for y in range(0, PATCH, side) for x in range(0, PATCH, side)]


WAVELETS = _wavelets()
_COEFFICIENTS = [
    (group, place)
    for side, groups in SCALES.items()
    for group in range(groups.start, groups.stop)
    for place in places(side)
]
BASIS = np.stack([np.roll(WAVELETS[..., g], place, (0, 1)) for g, place in _COEFFICIENTS], axis=-1)
"""The whole transform as a convolution kernel, `(8, 8, 3, 192)`."""
GROUP_OF = np.array([group for group, _ in _COEFFICIENTS], np.int32)
"""The group of each coefficient."""


def analyse(image: Tensor, stride: int) -> Tensor:
    """The 192 coefficients of the patches at every `stride` pixels."""
    return ops.conv(image, BASIS, stride)


def assemble(coefficients: Tensor, stride: int) -> Tensor:
    """Undo `analyse`: each pixel is the even average of its estimates from all patches."""
    cover = np.ones((PATCH, PATCH, 1, 1), np.float32)
    counts = ops.conv_transpose(ops.ones_like(coefficients[:1, :, :, :1]), cover, stride)
    return ops.conv_transpose(coefficients, BASIS, stride) / counts


def for_each_coefficient(groups: Tensor) -> Tensor:
    """Repeat a value for each of the 30 groups, on the last axis, for its coefficients."""
    return ops.take(groups, GROUP_OF, axis=-1)
