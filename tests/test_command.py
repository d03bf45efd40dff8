"""Modes, safety and messages of the command."""

import errno
import json
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from opd_tf.arrays import blur
from tests.helpers import as_bytes, noisy, psnr, views


def save(name, frames):
    tifffile.imwrite(name, frames, photometric="minisblack")


def listing():
    return sorted(str(path) for path in Path().rglob("*"))


@pytest.fixture
def burst(cli, rng, grey):
    frames = as_bytes(
        noisy(rng, 40 + 0.7 * views(grey, [(0, 0), (4, 1), (-3, 6), (2, 2), (0, -5)]), sigma=12)
    )
    save("in.tif", frames)
    return frames


def test_demo_prints_scores_and_draws_them(cli):
    one, ours, mean, fused = map(float, re.findall(r"([\d.]+) dB", cli("demo")))
    assert one < mean < ours < fused
    assert Image.open("opd-tf-demo.png").width == 4 * 320


def test_models_lists_the_zoo_with_its_terms(cli):
    assert re.search(r"(?s)gaussian.*general.*oct.*research.*poisson", cli("models"))


def test_denoising_imports_no_tensorflow_and_prints_no_chatter(burst):
    code = (
        "import sys, opd_tf.cli.main as m; m.main(sys.argv[1:]);"
        "assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "denoise", "in.tif", "-o", "out.tif"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stderr == ""
    assert re.search(
        r"Fused 5 frames into one image with the \w+ model, chosen on held-out", done.stdout
    )


def test_a_folder_is_read_in_natural_order_without_junk(cli):
    names = [
        "frame1.tif",
        "frame2.TIF",
        "Frame3.tif",
        "frame4 é.tiff",
        "frame10.tif",
        "frame11.tif",
        "frame100.tif",
    ]
    Path("my scans").mkdir()
    for level, name in enumerate(names):
        save(Path("my scans", name), np.full((20, 24), 30 * level, np.uint8))
    for junk in ("Thumbs.db", "._frame1.tif", ".DS_Store", "notes.txt"):
        Path("my scans", junk).write_bytes(b"junk")
    cli("denoise", "my scans", "-o", "all.tif", "--each")
    assert tifffile.imread("all.tif")[:, 0, 0].tolist() == list(range(0, 210, 30))
    for folder, mode in (("each", ["--each"]), ("window", ["--window", 3])):
        cli("denoise", "my scans", "-o", folder, *mode)
        assert [tifffile.imread(Path(folder, name))[0, 0] for name in names] == list(
            range(0, 210, 30)
        )


def test_unrelated_images_are_never_averaged(cli, photo):
    Path("in").mkdir()
    for index in range(3):
        Image.fromarray(as_bytes(photo[150 * index :][:128, 150:278])).save(f"in/{index}.png")
    for out in ("out.png", "out"):
        assert re.search("--each.*--window", cli("denoise", "in", "-o", out, fails=True))
    cli("denoise", "in", "-o", "out.png", "--fuse")
    Image.fromarray(as_bytes(photo[:50, :60])).save("in/3.png")
    assert "--each" in cli("denoise", "in", "-o", "other.png", fails=True)
    cli("denoise", "in", "-o", "out", "--each")
    assert Image.open("out/3.png").size == (60, 50)


def test_each_slice_keeps_its_mean(cli, rng):
    slices = rng.poisson(np.array([5, 500, 5])[:, None, None], (3, 96, 96)).astype(np.uint16)
    save("in.tif", slices)
    cli("denoise", "in.tif", "-o", "out.tif", "--each")
    np.testing.assert_allclose(
        tifffile.imread("out.tif").mean((1, 2)), slices.mean((1, 2)), rtol=0.01
    )


def test_a_movie_cut_in_two_gives_the_same_frames(cli, rng, grey):
    movie = rng.poisson(np.arange(1, 7)[:, None, None] * grey[100:164, 200:264]).astype(np.uint16)
    results = []
    for part in (movie, movie[:3], movie[3:]):
        save("in.tif", part)
        cli("denoise", "in.tif", "-o", "out.tif", "--each", "--model", "poisson", "--overwrite")
        results.append(tifffile.imread("out.tif"))
    np.testing.assert_array_equal(results[0], np.concatenate(results[1:]))


def test_a_spot_is_kept_frame_by_frame_and_reported_when_fused(cli, rng):
    frames = noisy(rng, np.full((64, 64), 100), 8, sigma=5)
    frames[0, 30:33, 30:33] = 1000
    save("in.tif", frames)
    for index, mode in enumerate((["--each"], ["--window", 5])):
        cli("denoise", "in.tif", "-o", f"{index}.tif", *mode)
        np.testing.assert_allclose(
            tifffile.imread(f"{index}.tif")[:2, 31, 31], (1000, 100), rtol=0.05
        )
    assert "Left out" in cli("denoise", "in.tif", "-o", "fused.tif")
    assert tifffile.imread("fused.tif").max() < 110


@pytest.mark.parametrize("shape", [(96, 96), (6, 96, 96)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_photon_counts_are_not_rounded_away(cli, rng, shape, dtype):
    counts = rng.poisson(0.3, shape).astype(dtype)
    save("in.tif", counts)
    assert "float32" in cli("denoise", "in.tif", "-o", "out.tif")
    assert tifffile.imread("out.tif").mean() == pytest.approx(counts.mean(), rel=0.02)
    assert ".tif" in cli("denoise", "in.tif", "-o", "out.png", fails=True)
    assert "Warning" in cli("denoise", "in.tif", "-o", "out.png", "--dtype", "uint16")


def test_a_saturated_spot_is_written_unwrapped(cli, rng):
    image = rng.integers(0, 4, (64, 64)).astype(np.uint16)
    image[20, 20] = 65535
    save("in.tif", image)
    cli("denoise", "in.tif", "-o", "out.tif", "--dtype", "uint16")
    second, first = np.sort(tifffile.imread("out.tif"), axis=None)[-2:]
    assert second <= 4 < 65400 < first


def test_a_clean_picture_stays_a_picture(cli, photo):
    Image.fromarray(as_bytes(photo)).save("in.png")
    cli("denoise", "in.png", "-o", "out.png")
    assert psnr(photo, Image.open("out.png")) > 38


def test_a_clean_8_bit_scan_keeps_its_type(cli, grey):
    save("in.tif", as_bytes(grey))
    assert "as uint8" in cli("denoise", "in.tif", "-o", "out.tif")


def test_nothing_is_overwritten_unasked(cli, burst):
    before = Path("in.tif").read_bytes()
    Path("out.html").write_text("mine")
    assert "--overwrite" in cli("denoise", "in.tif", "-o", "in.tif", fails=True)
    assert "--overwrite" in cli("denoise", "in.tif", "-o", ".", fails=True)
    assert "--overwrite" in cli("denoise", "in.tif", "-o", "out.tif", "--report", fails=True)
    assert (Path("in.tif").read_bytes(), listing()) == (before, ["in.tif", "out.html"])
    cli("denoise", "in.tif", "-o", "in.tif", "--overwrite")
    assert tifffile.imread("in.tif").shape == burst.shape[1:]


@pytest.mark.parametrize(
    ("fault", "status"), [(OSError(errno.ENOSPC, "No space left"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(burst, monkeypatch, fault, status):
    from opd_tf.cli.main import main

    def write_half(stack, path):
        path.write_bytes(b"half")
        raise fault

    monkeypatch.setattr("opd_tf.files.tiff.write", write_half)
    Path("out.tif").write_text("old")
    assert main(["denoise", "in.tif", "-o", "out.tif", "--overwrite"]) == status
    assert (Path("out.tif").read_text(), listing()) == ("old", ["in.tif", "out.tif"])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["gone\x1b[2J.tif", "-o", "out.tif"], r"gone\x1b[2J.tif does not exist"),
        (["in.tif", "-o", "out.xyz"], ".fits"),
        (["in.tif", "-o", "out.png", "--each"], "5 frames"),
        (["in.tif", "-o", "out.tif", "--model", "octt"], "general, oct"),
        (["in.tif", "-o", "out.tif", "--window", "0"], "at least one"),
        (["in.tif", "-o", "in.tif/out.tif"], "not a writable folder"),
        (["in.tif", "in.tif", "-o", "out"], "Rename"),
    ],
)
def test_bad_arguments_name_the_cause(cli, burst, args, cause):
    assert cause in cli("denoise", *args, fails=True)
    assert listing() == ["in.tif"]


@pytest.mark.parametrize("mode", [[], ["--each"]])
def test_a_longer_stack_needs_no_more_memory(cli, rng, grey, mode):
    peaks = []
    for count in (12, 12, 120):
        save("in.tif", noisy(rng, grey[100:228, 200:328], count))
        tracemalloc.start()
        cli("denoise", "in.tif", "-o", "out.tif", "--overwrite", "--model", "gaussian", *mode)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4 * 2**20


def test_the_report_is_one_page_and_names_stay_text(cli, burst):
    name = Path("in.tif").rename("<img src=x>$rows.tif")
    cli("denoise", name, "-o", "out.tif", "--report")
    page = Path("out.html").read_text()
    assert "&lt;img src=x&gt;$rows.tif" in page
    assert re.findall(r'src="(.{10})', page) == ["data:image"] * 4
    assert "<td>2<td>-3.00<td>6.00" in page
    assert "Estimated gain over the mean" in page


def test_inspect_finds_drift_noise_and_duplicates(cli, burst):
    save("in.tif", burst[[0, 1, 2, 1, 3, 4]])
    facts = json.loads(cli("inspect", "in.tif", "--json"))
    assert facts["shifts"][2] == [-3, 6]
    assert facts["noise"][0]["sigma"] == pytest.approx(12, rel=0.03)
    assert (facts["noise"][0]["kinds"], facts["duplicates"]) == (["white"], [[1, 3]])
    assert (facts["one_scene"], facts["correlated_frames"]) == (True, False)
    assert "3 repeats 1" in cli("inspect", "in.tif")


def test_inspect_names_the_kind_of_noise(cli, rng, grey):
    def inspect(frames):
        save("in.tif", frames.astype(np.float32))
        return json.loads(cli("inspect", "in.tif", "--json"))

    scene = grey[60:220, 150:310]
    white = noisy(rng, 0 * scene, 8)
    for kind, frames in {
        "signal-dependent": rng.poisson(scene, white.shape),
        "spatially correlated": scene + [blur(frame, 1) for frame in white],
        "row noise": scene + white + rng.normal(0, 10, (8, 160, 1)),
    }.items():
        assert inspect(frames)["noise"][0]["kinds"] == [kind]
    assert inspect(scene + white[1:] + white[:-1])["correlated_frames"]
    assert inspect(as_bytes(scene + white))["clipped_low"] > 0.02
    assert inspect(scene + white[0])["noise"][0]["sigma"] == pytest.approx(25, rel=0.1)


def test_evaluate_agrees_with_itself_without_a_reference(cli, burst, grey):
    save("clean.tif", 40 + 0.7 * views(grey, [(0, 0)])[0])
    options = ["in.tif", "--data-range", 255, "--json"]
    (known,) = json.loads(cli("evaluate", *options, "--reference", "clean.tif"))
    (blind,) = json.loads(cli("evaluate", *options))
    for row in ("input", "denoised"):
        assert blind["scores"][row]["psnr"] == pytest.approx(known["scores"][row]["psnr"], abs=0.5)
    assert known["scores"]["fused"]["ssim"] > known["scores"]["mean"]["ssim"]
    assert "data range" in cli("evaluate", "in.tif")
    assert "--reference" in cli("evaluate", "clean.tif", fails=True)
