"""A SavedModel for TF Serving, with three signatures and a warm-up request for each."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import imagecodecs
import numpy as np
import tensorflow as tf

from opd_tf.export import aligned, check, encoded, repository, samples, session
from opd_tf.inference.model import Model
from opd_tf.networks import Network
from opd_tf.quiet import quiet
from opd_tf.zoo import store
from opd_tf.zoo.card import Card

BURST = (4, 63, 71, 3)


def _save(network: Network, card: Card, folder: Path) -> None:
    default = store.serving_function(network, card.colour)

    def denoise(image: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(default(image)["denoised"], [None] * 4)

    signatures = {
        "serving_default": default,
        "frames": aligned.signature(denoise, card.fuse_rule),
        "encoded": encoded.signature(denoise),
    }
    store.save_graph(network, signatures, folder)


def write(
    model: Model, path: Path, overwrite: bool, name: str | None = None, version: int = 1
) -> check.Report:
    """Save, replay the warm-up requests in a session, and add the model to the folder `path`."""
    name = model.card.name if name is None else name
    repository.check_destination(path, name, version, overwrite)
    network, batches, burst = model.network, samples.odd_sizes(model), samples.repeats(model, BURST)
    picture = np.rint(np.interp(burst[0], (burst.min(), burst.max()), (0, 255))).astype(np.uint8)
    *expected, smooth = samples.in_keras(model, [*batches, picture[None].astype(np.float32)])
    requests = [
        session.request("frames", frames=burst[None]),
        session.request("encoded", image_bytes=[imagecodecs.png_encode(picture)]),
        *(session.request("serving_default", image=batch) for batch in batches),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "model")
        with check.converting("TF Serving"), quiet():
            _save(network, model.card, draft)
            session.write_warmup(draft, requests)
            with session.served(draft) as predict:
                fused, png, *answers = map(predict, session.read_warmup(draft))
                speed = check.speed(lambda x: predict(session.request("", image=x))["denoised"])
        results = [answer["denoised"] for answer in answers]
        found = {
            "serving_default": check.compare("TF Serving", batches, expected, results, check.EXACT),
            "frames": check.compare(
                "TF Serving's frames signature",
                [burst[0]],
                [model.fuse(burst, motion="none", insist=True)],
                list(fused["denoised"]),
                check.CLOSE,
            ),
            "encoded": check.compare(
                "TF Serving's encoded signature",
                [picture],
                list(smooth.clip(0, 255)),
                [imagecodecs.png_decode(content) for content in png["denoised_bytes"]],
                check.Difference(worst=1 / 255),
            ),
        }
        about = {key: value for key, value in asdict(model.card).items() if key != "hashes"}
        (draft / repository.ABOUT).write_text(json.dumps(about, indent=2) + "\n", "utf-8")
        size = sum(file.stat().st_size for file in draft.rglob("*") if file.is_file())
        folder = repository.publish(draft, path, name, version, overwrite)
    return check.Report(folder, "A TensorFlow session", size, *speed, found)
