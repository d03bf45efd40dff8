"""ONNX, in float32."""

from pathlib import Path

import onnx
import onnxruntime
import tf2onnx

from opd_tf.export import check, files, samples
from opd_tf.inference.model import Model
from opd_tf.quiet import quiet
from opd_tf.zoo import store

OPSET = 18
AXES = ("batch", "height", "width", "channels")


def runner(content: bytes) -> check.Run:
    """An ONNX file in ONNX Runtime."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return lambda image: session.run(["denoised"], {"image": image})[0]


def write(model: Model, path: Path, overwrite: bool) -> check.Report:
    """Convert, run in ONNX Runtime, and write."""
    files.check_destination(path, overwrite)
    batches = samples.odd_sizes(model)
    expected = samples.in_keras(model, batches)
    function = store.serving_function(model.network, model.card.colour)
    with check.converting("ONNX"), quiet():
        proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=OPSET)
        for end in (*proto.graph.input, *proto.graph.output):
            for size, name in zip(end.type.tensor_type.shape.dim, AXES, strict=True):
                size.dim_param = name
        onnx.helper.set_model_props(proto, {"name": model.card.name, "terms": model.card.terms})
        onnx.checker.check_model(proto)
        content = proto.SerializeToString()
        run = runner(content)
        results, speed = [run(batch) for batch in batches], check.speed(run)
    found = check.compare("ONNX", batches, expected, results, check.EXACT)
    files.publish(content, path, overwrite)
    return check.Report(path, "ONNX Runtime", len(content), *speed, {"serving_default": found})
