"""Stores the weights of a float32 TFLite file in float16.

The converter's own option rounds every constant. That turns the 1e-30 that guards a division
into zero, and spoils the offset and scale of 16-bit data. Here the small constants stay exact.
"""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

LEAST_BYTES = 1024
DEQUANTIZE = schema.BuiltinOperator.DEQUANTIZE


def halved(content: bytes) -> bytes:
    """Each large constant becomes the output of a DEQUANTIZE op, as the converter lays it out."""
    model: Any = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    model.operatorCodes.append(
        schema.OperatorCodeT(builtinCode=DEQUANTIZE, deprecatedBuiltinCode=DEQUANTIZE, version=3)
    )
    large = {
        index
        for index, buffer in enumerate(model.buffers)
        if buffer.data is not None and len(buffer.data) >= LEAST_BYTES
    }
    done = set()
    for graph in model.subgraphs:
        for index, tensor in enumerate(list(graph.tensors)):
            if tensor.type != schema.TensorType.FLOAT32 or tensor.buffer not in large:
                continue
            if tensor.buffer not in done:
                buffer = model.buffers[tensor.buffer]
                buffer.data = np.frombuffer(buffer.data, "<f4").astype("<f2").view(np.uint8)
                done.add(tensor.buffer)
            half = schema.TensorT(tensor.shape, schema.TensorType.FLOAT16, tensor.buffer)
            widen = schema.OperatorT(len(model.operatorCodes) - 1, [len(graph.tensors)], [index])
            graph.tensors.append(half)
            graph.operators.insert(0, widen)
            tensor.buffer = 0
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
