"""The largest input that is accepted. Anything larger is refused before memory is spent on it."""

import math

from opd_tf.errors import InputError

MOST_VALUES = 2**30
MOST_FUSED_VALUES = 2**28
MOST_CHANNELS = 4096
MOST_FRAMES = 10**6


def check_size(name: str, shape: tuple[int, ...], frames: int = 1) -> None:
    """Refuse `frames` frames of shape `(H, W, C)` if they are empty or past the limits."""
    size = "x".join(map(str, shape))
    if not math.prod(shape) or not frames:
        raise InputError(f"{name} is empty: {frames} frames of {size}.")
    if math.prod(shape) > MOST_VALUES or shape[2] > MOST_CHANNELS:
        raise InputError(
            f"{name} has frames of {size}. The limit is {MOST_VALUES:,} values "
            f"and {MOST_CHANNELS:,} channels in a frame."
        )
    if frames > MOST_FRAMES:
        raise InputError(f"{name} has {frames:,} frames. The limit is {MOST_FRAMES:,}.")


def check_fusable(shape: tuple[int, ...]) -> None:
    """Refuse `(H, W, C)` frames that are too large to fuse, which needs dozens of copies of one."""
    if math.prod(shape) > MOST_FUSED_VALUES:
        raise InputError(
            f"Frames of {'x'.join(map(str, shape))} are too large to fuse. The limit is "
            f"{MOST_FUSED_VALUES:,} values in a frame. Crop them, or denoise each on its own."
        )
