"""The recurring-patterns network, held against the paper's equations."""

from itertools import product

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import opd_tf
from opd_tf import losses, training
from opd_tf.arrays import blur
from opd_tf.frames.moving import moving_parts
from opd_tf.networks import averaging, build_network, subbands
from opd_tf.training.checkpoint import Checkpoint
from opd_tf.training.loop import learning_rate
from opd_tf.training.noise import camera
from tests.helpers import noisy, psnr

SMALL = {"features": [4] * 8, "joined": 4, "comparison": [8, 8], "regression": 8}
SEARCH = {"window": 5, "stride": 4, "block": 2}


@pytest.fixture
def short_loops(monkeypatch):
    """Images here are tiny, and must still take several steps of both loops."""
    monkeypatch.setattr(averaging, "PAIRS_AT_ONCE", 700)
    monkeypatch.setattr(averaging, "STEPS_AT_ONCE", 2)


pytestmark = pytest.mark.usefixtures("short_loops")


def small(**settings):
    keras.utils.set_random_seed(0)
    return build_network("patterns", **{**SMALL, **SEARCH, **settings})


def test_the_transform_is_orthonormal_and_has_30_groups():
    matrix = subbands.BASIS.reshape(192, 192)
    np.testing.assert_allclose(matrix.T @ matrix, np.eye(192), atol=1e-5)
    assert np.bincount(subbands.GROUP_OF).tolist() == [16] * 9 + [4] * 9 + [1] * 12
    # Grey stripes one pixel wide lie in one detail group: the finest, horizontal, luminance.
    stripes = np.broadcast_to((-1.0) ** np.arange(8)[:, None], (8, 8, 3))
    assert set(subbands.GROUP_OF[np.abs(stripes.ravel() @ matrix) > 1e-5]) == {0}


@pytest.mark.parametrize("stride", [1, 3, 8])
def test_assembly_inverts_the_transform(rng, stride):
    image = rng.random((2, 32, 8 + 2 * stride, 3), np.float32)
    back = subbands.assemble(subbands.analyse(image, stride), stride)
    np.testing.assert_allclose(back, image, atol=1e-5)


def test_zero_scores_return_the_input(rng):
    network, image = small(), rng.random((1, 21, 30, 3), np.float32)
    assert np.abs(network(image) - image).max() > 0.1
    network.matcher.last.bias.assign(np.full(30, -1e4))
    np.testing.assert_array_equal(network(image), image)


def test_an_untrained_matcher_already_prefers_a_patch_itself(rng, photo):
    network = small(features=[16] * 8, comparison=[32, 16], window=9)
    _, scores, patch, first = network.scores_around(noisy(rng, photo[90:130, 200:240]), 20, 20)
    best = np.unravel_index(scores.mean(axis=2).argmax(), (9, 9))
    assert tuple(np.add(best, first)) == patch


def by_the_formula(network, frames):
    """Eq. 2 and the even average of patches, one reference and one candidate at a time."""
    search, matcher, matrix = network.search, network.matcher, subbands.BASIS.reshape(192, 192)
    described = [network.describe(frame[None]) for frame in frames]
    queries, noise = described[0].queries[0].numpy(), described[0].noise[0].numpy()
    keys = [patches.keys[0].numpy() for patches in described]
    rim = [(search.lead, 7 - search.lead)] * 2 + [(0, 0)]
    padded = [np.pad(frame, rim, "symmetric") for frame in frames]
    total, count = np.zeros((2, *padded[0].shape))
    size = frames[0].shape[:2]

    def coefficients(frame, y, x):
        return padded[frame][y : y + 8, x : x + 8].ravel() @ matrix

    for y, x in product(*(range(0, extent, search.stride) for extent in size)):
        block = [place - place % search.pitch for place in (y, x)]
        starts = np.clip(np.subtract(block, search.window // 2), 0, np.subtract(size, search.span))
        rows, columns = (slice(start, start + search.pitch, search.stride) for start in block)
        own, unit = coefficients(0, y, x), noise[rows, columns].mean()
        places = product(range(len(frames)), *(range(n, n + search.span) for n in starts))
        candidates = [place for place in places if place != (0, y, x)]
        others = np.array([coefficients(*place) for place in candidates])
        levels = matcher.levels(others[:, -3:] - own[-3:], unit).numpy()
        theirs = [keys[f][v, u] + (f > 0) * matcher.elsewhere().numpy() for f, v, u in candidates]
        scores = matcher.compare(queries[y // search.stride, x // search.stride], theirs + levels)
        weights = scores.numpy()[:, subbands.GROUP_OF]
        estimate = (own + (weights * others).sum(axis=0)) / (1 + weights.sum(axis=0))
        total[y : y + 8, x : x + 8] += (matrix @ estimate).reshape(8, 8, 3)
        count[y : y + 8, x : x + 8] += 1
    inner = tuple(slice(search.lead, search.lead + extent) for extent in size)
    return total[inner] / count[inner]


@pytest.mark.parametrize(
    "search",
    [SEARCH, {"window": 7, "stride": 3, "block": 1}, {"window": 3, "stride": 2, "block": 3}],
)
def test_the_blocked_path_equals_a_plain_loop(rng, photo, search):
    network = small(**search, match_only=True)
    network.matcher.last.bias.assign(np.zeros(30))
    image = noisy(rng, photo[90:114, 200:224] / 3)  # too faint for any clip on contrast
    expected = by_the_formula(network, [image])
    assert np.abs(expected - image).mean() > 10
    for training_mode in (True, False):
        np.testing.assert_allclose(
            network(image[None], training=training_mode)[0], expected, atol=2e-3
        )


def test_votes_from_other_frames_join_the_same_formula(rng, photo):
    network, frames = small(), noisy(rng, photo[90:106, 200:224] / 3, 3)
    network.matcher.other_frame.assign(rng.normal(0, 0.05, 8))
    own, *others = (network.describe(frame[None]) for frame in frames)
    votes = sum(network.vote(own, other) for other in (None, *others))
    estimate = averaging.first_estimate(network.search, own.image, votes)[0]
    np.testing.assert_allclose(estimate, by_the_formula(network, frames), atol=2e-3)


def test_features_see_exactly_their_16_by_16_context():
    matcher, image = (
        small(features=[16] * 8).matcher,
        tf.random.stateless_normal((1, 20, 20, 3), (0, 0)),
    )
    with tf.GradientTape() as tape:
        tape.watch(image)
        key = matcher.roles(image, 1)[1][0, 1, 3]
    rows, columns = np.nonzero(np.abs(tape.gradient(key, image)[0]).sum(axis=2))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (1, 16, 3, 18)


def test_the_pair_loss_of_a_noisy_target_is_that_of_the_clean_one(rng):
    clean, other, score = rng.normal(0, 2, (3, 10**5)).astype(np.float32)
    own, partner, score = noisy(rng, clean, sigma=1), noisy(rng, other, sigma=1), np.abs(score) % 1
    written = np.mean(((own - clean) ** 2 + score**2 * (partner - clean) ** 2) / (1 + score) ** 2)
    assert float(losses.pair_loss(own, partner, clean, score)) == pytest.approx(written, 1e-4)
    found = losses.pair_loss(own, partner, noisy(rng, clean, sigma=2), score, 4.0)
    assert float(found) == pytest.approx(written, 0.02)


def test_no_target_frame_is_among_the_candidates(rng):
    """On pure noise, a matcher shown its target would beat the error of predicting zero."""
    network = small(window=1, block=1)
    network.matcher.last.bias.assign(np.full(30, 1e4))
    strategy = training.Matching(network, assembled=True, bursts=4, helpers=9)
    strategy.descend = lambda objective: float(objective())
    strategy.compile(optimizer="sgd")
    # One frame against the mean of three, then twice the mean of three against one.
    loss = strategy.train_step(tf.constant(noisy(rng, np.zeros((4, 32, 32, 3)), 4, 1)))
    assert loss == pytest.approx(3 * (1 + 1 / 3), rel=0.03)


def test_each_stage_trains_its_own_part_and_resumes(rng, grey, tmp_path):
    scenes = [noisy(rng, grey[y : y + 32, 200:264], 3) for y in (100, 200)]
    stages = [
        {"strategy": "pairs"},
        {"strategy": "matching", "strategy_settings": {"bursts": 1}},
        {"strategy": "regression"},
    ]
    network = {"name": "patterns", **SMALL, **SEARCH}
    settings = {"network": network, "stages": stages, "patch": 16, "batch": 2, "guard": 0}
    settings |= {"steps": 12, "learning_rate": 0.1, "precision": "float32", "checkpoints": tmp_path}
    model = opd_tf.train(scenes, **settings)
    states = [Checkpoint.read(tmp_path / name) for name in ("stage-1", "stage-2", "")]
    assert [state.step for state in states] == [4, 4, 4]
    count, before = len(model.network.matcher.weights), small().get_weights()
    for state, part in zip(states, ("matcher", "matcher", "regression"), strict=True):
        moved = [not np.array_equal(a, b) for a, b in zip(before, state.last, strict=True)]
        assert (any(moved[:count]), any(moved[count:])) == (part == "matcher", part != "matcher")
        before = state.last
    again = opd_tf.train(scenes, **settings)
    assert all(
        map(np.array_equal, again.network.get_weights(), model.network.get_weights(), strict=True)
    )


def test_the_papers_recipe_has_its_sizes_and_schedule():
    recipe = training.load_recipe("paper-patterns")
    matcher = build_network(**recipe.network).matcher
    assert [layer.units for layer in (*matcher.hidden, matcher.last)] == [128, 64, 32, 30]
    assert [w.shape for w in matcher.features.weights if w.ndim == 4][-1] == (1, 1, 320, 256)
    pairs, matching, regression = recipe.staged()
    assert (pairs.steps, matching.steps, regression.steps) == (100_000, 600_000, 600_000)
    rates = [learning_rate(matching, 0, step / 600) for step in (399, 401, 501)]
    assert rates == pytest.approx([1e-3, 10**-3.5, 1e-4])


def test_the_stages_refuse_another_network(rng):
    with pytest.raises(opd_tf.InputError, match="only the patterns network"):
        opd_tf.train([rng.random((3, 32, 32))], "matching")


@pytest.fixture(scope="module")
def patterns():
    return opd_tf.load("patterns")


def sliding(photo, step):
    """Six frames in which one square of a photo slides over another."""
    frames = np.stack([photo[330:458, 30:158]] * 6)
    for index, frame in enumerate(frames):
        frame[40:88, 30 + step * index :][:, :48] = photo[80:128, 190:238]
    return frames


@pytest.mark.parametrize("channels", [slice(None), 1])
def test_parts_that_move_are_matched_across_frames(patterns, rng, photo, channels):
    clean, part = sliding(photo, 2)[..., channels], (slice(40, 88), slice(30, 78))
    frames = noisy(rng, clean)
    fusion = patterns.fusion(frames, motion="none")
    found = psnr(clean[0][part], fusion.image.reshape(clean[0].shape)[part])
    assert 0.1 < fusion.matched < 0.4
    assert found > psnr(clean[0][part], patterns.denoise(frames[0])[part]) + 1
    assert found > psnr(clean[0][part], opd_tf.load("gaussian").fuse(frames, insist=True)[part]) + 1


def test_motion_nearly_everywhere_is_found_and_camera_noise_is_not(rng, photo):
    texture = blur(rng.normal(0, 90, (192, 200, 3)), 1.5)
    drifting = np.stack([texture[:, step : 192 + step] for step in range(8)])
    drifting[:, :72, :72] = 0
    still = camera(rng, photo[:192, 160:352] / 255, 8, 2000).astype(np.float32)
    for frames, share in ((noisy(rng, drifting), 1), (still, 0)):
        weight = moving_parts(list(frames), frames.mean(axis=0))
        assert weight[80:].mean() == pytest.approx(share, abs=0.1)
        assert weight[:48, :48].mean() < 0.1


def test_a_still_burst_is_not_matched(patterns, rng, photo):
    assert patterns.fusion(noisy(rng, sliding(photo, 0))).matched < 1e-3


def test_the_search_can_be_set_and_is_kept(patterns, rng, grey, tmp_path):
    clean = grey[100:148, 200:248]
    frame, narrow = noisy(rng, clean), opd_tf.load("patterns", window=7, stride=6, match_only=True)
    result = narrow.denoise(frame)
    assert psnr(clean, frame) + 3 < psnr(clean, result) < psnr(clean, patterns.denoise(frame))
    narrow.save(tmp_path)
    np.testing.assert_allclose(opd_tf.load(tmp_path).denoise(frame), result, atol=0.01)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("patterns", {"window": 8}, "odd"),
        ("patterns", {"window": 1001}, "1 to 63"),
        ("patterns", {"stride": 0}, "1 to 8"),
        ("gaussian", {"match_only": True}, "Only a patterns model"),
    ],
)
def test_a_bad_search_names_the_cause(name, settings, cause):
    with pytest.raises(opd_tf.InputError, match=cause):
        opd_tf.load(name, **settings)


def test_scores_follow_an_edge(patterns, rng):
    edge = noisy(rng, np.repeat([50, 200], 32)[None, :, None].repeat(64, axis=0))
    _, scores, patch, first = patterns.network.scores_around(edge, 30, 31)
    column = patch[1] - first[1]
    assert scores.shape == (21, 21, 30)
    assert scores[:, column, 27].mean() > 10 * scores[:, column + 5, 27].mean()


def test_the_command_draws_scores(cli, rng, grey):
    np.save("in.npy", noisy(rng, grey[:40, :60]))
    cli("matches", "in.npy", "--at", 59, 0, "-o", "scores.png")
    assert Image.open("scores.png").size == (900, 840)
    assert "60 wide" in cli("matches", "in.npy", "--at", 0, 59, "-o", "other.png", fails=True)


def test_onnx_holds_the_dilated_layers(patterns, tmp_path):
    report = patterns.export(tmp_path / "out", "onnx")
    assert report.differences["serving_default"].worst < 1e-4
