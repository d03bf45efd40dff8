"""Each zoo model's exports: their difference from Python, what they lose, and their speed.

The last check installs `ai-edge-litert` into a new environment, so it needs a package index.
"""

import subprocess
import sys
import tempfile
import time
import timeit
import venv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import opd_tf
from opd_tf.arrays import Array
from opd_tf.frames.noise import centre
from tools.benchmark.common import Figures, frames, images, noisy, score

SIDE = 256
SIZES = ((37, 53, 3), (97, 131, 1), (255, 201, 3))
MOST_LOST = {"float16": "0.02", "int8": "0.2"}
ALONE = """
import sys
import numpy as np
from ai_edge_litert.interpreter import Interpreter

for path in sys.argv[1:]:
    run = Interpreter(path).get_signature_runner()
    for shape in ((1, 1, 1, 1), (1, 64, 64, 3), (2, 97, 131, 1), (1, 5, 333, 4)):
        result = run(image=np.random.default_rng(0).random(shape, np.float32))["denoised"]
        print(int(result.shape == shape and np.isfinite(result).all()))
"""

Pairs = list[tuple[Array, Array]]


def _test_sets(name: str, data: Path, photos: list[Array]) -> Iterator[tuple[str, Pairs]]:
    """The middles of references and noisy images of the kind that a model was made for."""
    rng = np.random.default_rng(0)

    def middles(references: list[Array], inputs: list[Array]) -> Pairs:
        return [(centre(a, SIDE), centre(b, SIDE)) for a, b in zip(references, inputs, strict=True)]

    if name.startswith("oct"):
        files = sorted((data / "oct/test").glob("*.tif"))
        references = [frames(data / f"oct/reference/{file.stem}.png")[0] for file in files]
        yield "OCT", middles(references, [frames(file)[0] for file in files])
    elif name.startswith("poisson"):
        yield "Kodak, lambda 30", [(x, rng.poisson(30 * x / 255) * 255 / 30) for x in photos]
    else:
        yield "Kodak, sigma 25", [(x, noisy(rng, x, 1)[0]) for x in photos]
    if name == "gaussian":
        yield "Kodak, mean of 8", [(x, noisy(rng, x, 8).mean(axis=0)) for x in photos]
    if name == "general":
        for folder in ("microscopy/fmd", "camera"):
            yield folder, middles(*(images(data / folder / x) for x in ("reference", "noisy")))


def _one_model(name: str, data: Path, photos: list[Array], scratch: Path) -> Figures:
    from opd_tf.export import onnx, samples, session, tflite

    model, rng, written = opd_tf.load(name), np.random.default_rng(0), {}
    for kind in ("float32", *MOST_LOST, "onnx", "serving"):
        format, precision = (kind, None) if kind in ("onnx", "serving") else ("tflite", kind)
        try:
            report = model.export(scratch / f"{name}-{kind}.{format}", format, precision=precision)
        except opd_tf.InputError as error:
            yield f"{name}, {kind}, refused ({error})", np.nan, ""
        else:
            written[kind] = report.path
            yield f"{name}, {kind}, MB", report.size / 1e6, ""

    lite = {
        k: tflite.runner(p.read_bytes(), 1) for k, p in written.items() if p.suffix == ".tflite"
    }
    batches = [noisy(rng, photos[0][:h, :w, :c], 1) for h, w, c in SIZES]
    expected = samples.in_keras(model, batches)
    with session.served(written["serving"]) as predict:
        exact = {
            "TFLite": lite["float32"],
            "serving": lambda x: predict(session.request("serving_default", image=x))["denoised"],
        }
        if "onnx" in written:
            exact["ONNX"] = onnx.runner(written["onnx"].read_bytes())
        for label, run in exact.items():
            worst = max(
                np.abs(run(x) - y).max() / np.ptp(x) for x, y in zip(batches, expected, strict=True)
            )
            yield f"{name}, float32 {label} against Keras, share of the range", worst, "1e-4"

    for label, pairs in _test_sets(name, data, photos):
        scores = {
            kind: np.mean([score(clean, run(x[None].astype(np.float32))[0]) for clean, x in pairs])
            for kind, run in lite.items()
        }
        for kind in (kind for kind in MOST_LOST if kind in lite):
            lost = float(scores["float32"] - scores[kind])
            yield f"{name}, {kind}, {label}, dB lost", lost, MOST_LOST[kind]

    if "int8" in lite:
        large = noisy(rng, np.tile(photos[0], (2, 3, 1)), 1)
        slow, fast = (
            min(timeit.repeat(partial(lite[kind], large), timer=time.process_time, number=1))
            for kind in ("float32", "int8")
        )
        yield f"{name}, float32, 768x512 on one thread, s", slow, ""
        yield f"{name}, int8, times faster", slow / fast, "1.5"


def _with_only_litert(paths: list[Path], scratch: Path) -> float:
    """The share of sizes at which the files run in a new environment."""
    venv.create(scratch / "env", symlinks=True)
    python = scratch / "env/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", str(python)]
    subprocess.run([*pip, "install", "-q", "ai-edge-litert"], check=True, capture_output=True)
    done = subprocess.run([python, "-I", "-c", ALONE, *paths], check=True, capture_output=True)
    return float(np.mean([int(word) for word in done.stdout.split()]))


def exports(data: Path) -> Figures:
    photos = [centre(photo, SIDE) for photo in images(data / "photos/test/kodak24")]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in opd_tf.list_models():
            yield from _one_model(name, data, photos, scratch)
        paths = sorted(scratch.glob("*.tflite"))
        share = _with_only_litert(paths, scratch)
        yield f"{len(paths)} TFLite files with only LiteRT, sizes that run, %", 100 * share, "100"
