"""Runs a SavedModel as TF Serving does: requests go into a session, with none of our code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog, PredictLog

from opd_tf.arrays import Array

WARMUP = "assets.extra/tf_serving_warmup_requests"


def request(signature: str, **inputs: Any) -> PredictRequest:
    """The message that a gRPC client sends, less the model's name."""
    message = PredictRequest(inputs={key: tf.make_tensor_proto(x) for key, x in inputs.items()})
    message.model_spec.signature_name = signature
    return message


def write_warmup(folder: Path, requests: list[PredictRequest]) -> None:
    """Store the requests that the server runs before it takes any from clients."""
    (folder / WARMUP).parent.mkdir()
    with tf.io.TFRecordWriter(str(folder / WARMUP)) as writer:
        for message in requests:
            writer.write(PredictionLog(predict_log=PredictLog(request=message)).SerializeToString())


def read_warmup(folder: Path) -> list[PredictRequest]:
    """The stored requests, in their order."""
    records = tf.data.TFRecordDataset(str(folder / WARMUP)).as_numpy_iterator()
    return [PredictionLog.FromString(record).predict_log.request for record in records]


@contextmanager
def served(folder: Path) -> Iterator[Callable[[PredictRequest], dict[str, Array]]]:
    """Load one version's folder on the CPU, and yield the function that answers a request."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    try:
        graph = tf.compat.v1.saved_model.load(session, [tf.saved_model.SERVING], str(folder))

        def predict(message: PredictRequest) -> dict[str, Array]:
            ends = graph.signature_def[message.model_spec.signature_name or "serving_default"]
            feeds = {ends.inputs[key].name: tf.make_ndarray(x) for key, x in message.inputs.items()}
            return dict(session.run({key: x.name for key, x in ends.outputs.items()}, feeds))

        yield predict
    finally:
        session.close()
