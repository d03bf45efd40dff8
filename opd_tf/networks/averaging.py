"""Eq. 2 of the recurring-patterns paper: each group of a patch, averaged over its matches.

Reference patches are taken at a stride, and a block of them shares one set of candidates, so
that averaging is a matrix product for each group.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from keras import ops

from opd_tf.networks import subbands
from opd_tf.networks.base import Tensor, mirror
from opd_tf.networks.filters import LOCAL_MEAN, box, in_units_of, noise_level, within
from opd_tf.networks.matcher import CONTEXT, GROUPS, Matcher
from opd_tf.networks.subbands import PATCH, SCALES, SCALING

MOST_DETAIL = 32.0
MOST_COEFFICIENT = 96.0
PAIRS_AT_ONCE = 28_000
STEPS_AT_ONCE = 32


@dataclass(frozen=True)
class Search:
    """Where references and their candidates lie.

    Attributes:
        window: each reference is compared with at least the `window` x `window` patches around
            it. At the image's edge the window slides inwards.
        stride: the pixels from one reference to the next.
        block: `block` x `block` references pool their windows.
    """

    window: int
    stride: int
    block: int

    def __post_init__(self) -> None:
        for name, most in (("window", 63), ("stride", PATCH), ("block", 8)):
            value = getattr(self, name)
            if not (isinstance(value, int) and 1 <= value <= most):
                raise ValueError(f"{name} must be from 1 to {most}. Received: {value!r}")
        if self.window % 2 == 0:
            raise ValueError(f"window must be odd. Received: {self.window}")

    @property
    def pitch(self) -> int:
        """The pixels from one block to the next."""
        return self.stride * self.block

    @property
    def span(self) -> int:
        """The side of a block's square of candidates."""
        return self.window + self.pitch - self.stride

    @property
    def lead(self) -> int:
        """Patch `(y, x)` starts this many pixels above and left of pixel `(y, x)`."""
        return (PATCH - self.stride) // 2

    def padded(self, image: Tensor, context: int = 0) -> Tensor:
        """The image, mirrored so that it holds as many patches as it had pixels."""
        return mirror(image, self.lead + context, PATCH - 1 - self.lead + context)


class Patches(NamedTuple):
    """What is known of an image's patches. Only references have queries."""

    image: Tensor
    noise: Tensor
    queries: Tensor
    keys: Tensor


def describe(matcher: Matcher, search: Search, image: Tensor) -> Patches:
    """Compute the features of every patch, once."""
    noise = noise_level(image)
    detail = in_units_of(noise, image - box(image, LOCAL_MEAN), MOST_DETAIL)
    contexts = search.padded(detail, (CONTEXT - PATCH) // 2)
    return Patches(image, noise, *matcher.roles(contexts, search.stride))


def _to_blocks(grid: Tensor, block: int) -> Tensor:
    """From `(batch, rows, columns, C)` of references to `(blocks, block * block, C)`."""
    _, _, columns, channels = ops.shape(grid)
    rows = ops.reshape(grid, (-1, block, columns // block, block * channels))
    return ops.reshape(ops.transpose(rows, (0, 2, 1, 3)), (-1, block**2, channels))


def _to_grid(blocks: Tensor, block: int, shape: Sequence[Tensor]) -> Tensor:
    rows = ops.reshape(blocks, (-1, shape[2] // block, block, block * blocks.shape[-1]))
    return ops.reshape(ops.transpose(rows, (0, 2, 1, 3)), (*shape[:3], blocks.shape[-1]))


def _corners(search: Search, shape: Sequence[Tensor], extra: int) -> Tensor:
    """Each block's first candidate, as a row of a flattened image that is `extra` pixels larger."""
    batch, height, width = shape[:3]
    ys, xs = (
        ops.clip(ops.arange(size // search.pitch) * search.pitch - search.window // 2, 0, last)
        for size, last in ((height, height - search.span), (width, width - search.span))
    )
    rows = ops.arange(batch)[:, None] * (height + extra) + ys
    return ops.reshape(ops.reshape(rows, (-1, 1)) * (width + extra) + xs, (-1,))


def _squares(table: Tensor, corners: Tensor, side: int, width: Tensor) -> Tensor:
    """`(blocks, side * side, C)` from a flattened image."""
    down, across = np.indices((side, side), np.int32).reshape(2, -1)
    return ops.take(table, corners[:, None] + (across + width * ops.convert_to_tensor(down)), 0)


def _in_steps(function: Callable[..., Tensor], parts: Sequence[Tensor], size: int) -> Tensor:
    """Apply a function to `size` rows at a time, so that its arrays stay in the CPU's cache.

    There are two loops, since TFLite copies all of a loop's results at each of its steps.
    """
    known = parts[0].shape[0]  # None in an export, whose inner loop must have a fixed length
    steps = STEPS_AT_ONCE if known is None else min(STEPS_AT_ONCE, -(-known // size))
    count, chunk = ops.shape(parts[0])[0], size * steps
    rows = ops.minimum(ops.arange((count + chunk - 1) // chunk * chunk), count - 1)
    rows = ops.reshape(rows, (-1, steps, size))

    def step(some: Tensor) -> Tensor:
        return function(*(ops.take(part, some, axis=0) for part in parts))

    results = ops.map(lambda many: ops.map(step, many), rows)
    return ops.reshape(results, (-1, *results.shape[3:]))[:count]


def _weighted_sums(scores: Tensor, planes: Tensor, span: int) -> Tensor:
    """For each reference, 192 sums of candidates' coefficients, then 30 sums of scores.

    Args:
        scores: `(blocks, references, candidates, 30)`.
        planes: `(blocks, pixels, 30)`, each group's wavelet at every pixel under the candidates.
    """
    scores, side = ops.transpose(scores, (0, 3, 1, 2)), span + PATCH - 1
    planes = ops.reshape(ops.transpose(planes, (0, 2, 1)), (-1, GROUPS, side, side))
    sums = []
    for size, groups in SCALES.items():
        some = planes[:, groups]
        shifted = [some[:, :, y : y + span, x : x + span] for y, x in subbands.places(size)]
        count = some.shape[1]
        coefficients = ops.reshape(ops.concatenate(shifted, 2), (-1, count, len(shifted), span**2))
        product = ops.matmul(scores[:, groups], ops.transpose(coefficients, (0, 1, 3, 2)))
        shape = (-1, scores.shape[2], count * len(shifted))
        sums.append(ops.reshape(ops.transpose(product, (0, 2, 1, 3)), shape))
    return ops.concatenate([*sums, ops.transpose(ops.sum(scores, axis=3), (0, 2, 1))], axis=2)


def vote(
    matcher: Matcher, search: Search, own: Patches, other: Patches | None, training: bool
) -> Tensor:
    """Sums over the candidates in a reference's `own` image, or in an `other` frame.

    For each reference: the sum of `m_ij * (s_j - s_i)` for 192 coefficients, then that of `m_ij`
    for 30 groups. Votes from several frames add up.
    """
    source, stride, span = other or own, search.stride, search.span
    shape, dtype = ops.shape(own.image), matcher.compute_dtype
    grid = subbands.analyse(search.padded(own.image), stride)
    noises, own_keys = (part[:, ::stride, ::stride] for part in (own.noise, own.keys))
    references, noises, queries, own_keys = (
        _to_blocks(part, search.block) for part in (grid, noises, own.queries, own_keys)
    )
    # A block is measured from its own level, and bright spots are cut off.
    scaling = references[:, :, -3:]
    level, noise = scaling[:, search.block**2 // 2][:, None], ops.mean(noises, 1, keepdims=True)
    own_levels = matcher.levels(scaling - level, noise)
    queries = queries - own_levels + (matcher.elsewhere() if other else 0.0)

    keys = ops.reshape(source.keys, (-1, source.keys.shape[-1]))
    wide = mirror(source.image, search.lead, 2 * (PATCH - 1) - search.lead)
    planes = ops.reshape(ops.conv(wide, subbands.WAVELETS), (-1, GROUPS))

    def measured(coefficients: Tensor, level: Tensor, noise: Tensor) -> Tensor:
        levels = ops.pad(level, ((0, 0), (0, 0), (coefficients.shape[-1] - 3, 0)))
        return within(coefficients - levels, MOST_COEFFICIENT * noise)

    def average(queries: Tensor, level: Tensor, noise: Tensor, *corners: Tensor) -> Tensor:
        side = span + PATCH - 1
        near = measured(_squares(planes, corners[1], side, shape[2] + PATCH - 1), level, noise)
        scaling = ops.reshape(near[:, :, SCALING], (-1, side, side, 3))[:, :span, :span]
        levels = matcher.levels(ops.reshape(scaling, (-1, span**2, 3)), noise)
        candidates = _squares(keys, corners[0], span, shape[2]) + levels
        scores = matcher.compare(queries[:, :, None], candidates[:, None])
        return ops.cast(_weighted_sums(scores, ops.cast(near, dtype), span), "float32")

    parts = (queries, level, noise, *(_corners(search, shape, n) for n in (0, PATCH - 1)))
    size = max(1, PAIRS_AT_ONCE // (search.block * span) ** 2)
    sums = average(*parts) if training else _in_steps(average, parts, size)
    sums, weights = sums[:, :, :-GROUPS], sums[:, :, -GROUPS:]
    change = sums - subbands.for_each_coefficient(weights) * measured(references, level, noise)
    if not other:
        # A reference lies among its block's candidates, but is no candidate of its own.
        itself = matcher.compare(queries, own_keys + own_levels)
        weights = weights - ops.cast(itself, "float32")
    return _to_grid(ops.concatenate([change, weights], axis=2), search.block, ops.shape(grid))


def changes(votes: Tensor) -> Tensor:
    """Eq. 2, as what it adds to each reference's coefficients."""
    sums, weights = votes[:, :, :, :-GROUPS], votes[:, :, :, -GROUPS:]
    return sums / (1.0 + subbands.for_each_coefficient(weights))


def first_estimate(search: Search, image: Tensor, votes: Tensor) -> Tensor:
    """The image, assembled from its averaged patches."""
    _, height, width, _ = ops.shape(image)
    change = subbands.assemble(changes(votes), search.stride)
    return image + change[:, search.lead : search.lead + height, search.lead : search.lead + width]
