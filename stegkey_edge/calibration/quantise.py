"""Writing symmetric INT8 Q/DQ pairs around a graph's convolutions, as TensorRT takes them."""

import threading
from collections.abc import Mapping

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from stegkey_edge.runtimes.onnx_runtime import OnnxSession

# For each operator, the axis of its weights that counts output channels.
_CHANNEL_AXIS = {"Conv": 0, "ConvTranspose": 1}
_LARGEST = 127
# A float's leading bits make a histogram with 32 bins an octave, whatever the range.
_SHIFT = 18
_BINS = 0x7F800000 >> _SHIFT


def convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The convolutions that have trained FP32 weights."""
    weights = {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    return [
        node for node in graph.node if node.op_type in _CHANNEL_AXIS and node.input[1] in weights
    ]


class Observer:
    """A session that also counts the magnitudes of everything that enters a convolution."""

    runtime = "cpu"

    def __init__(self, graph: bytes) -> None:
        model = onnx.load_from_string(graph)
        self._graph = graph
        self._outputs = [output.name for output in model.graph.output]
        self.layers = len(convolutions(model.graph))
        taps = dict.fromkeys(node.input[0] for node in convolutions(model.graph))
        self._counts = {name: np.zeros(_BINS, np.int64) for name in taps}
        model.graph.output.extend(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in taps
            if name not in self._outputs
        )
        self._session = OnnxSession(model.SerializeToString(), "cpu")
        self._lock = threading.Lock()

    def run(self, feed: Mapping[str, NDArray]) -> dict[str, NDArray]:
        with self._lock:
            tensors = self._session.run(feed)
            for name, counts in self._counts.items():
                bins = np.abs(tensors[name]).ravel().view(np.int32) >> _SHIFT
                counts += np.bincount(bins, minlength=_BINS)[:_BINS]
        return {name: tensors[name] for name in self._outputs}

    def close(self) -> None:
        self._session.close()

    def quantised(self) -> bytes:
        """The graph in INT8, scaled for what it has seen so far."""
        return quantise(self._graph, {name: best_range(n) for name, n in self._counts.items()})


def best_range(counts: NDArray[np.int64]) -> float:
    """The largest magnitude to keep, such that rounding and clipping together err least."""
    (bins,) = np.nonzero(counts[1:])
    if not len(bins):
        return 1.0
    tops = ((bins + 2) << _SHIFT).astype(np.int32).view(np.float32).astype(np.float64)
    limit = tops[:, None]
    rounding = np.minimum(tops**2, (limit / _LARGEST) ** 2 / 12)
    errors = np.where(tops > limit, (tops - limit) ** 2, rounding) @ counts[bins + 1]
    return float(tops[errors.argmin()])


def quantise(graph: bytes, ranges: Mapping[str, float]) -> bytes:
    """Quantise each convolution's input to its range in `ranges`, and its weights by channel.

    Biases and outputs stay float. Each convolution gets pairs of its own, so whatever else reads
    the same tensor still sees it exactly.
    """
    model = onnx.load_from_string(graph)
    body = model.graph
    weights = {tensor.name: tensor for tensor in body.initializer}
    chosen = {node.output[0] for node in convolutions(body)}
    nodes = []
    for node in body.node:
        if node.output[0] in chosen:
            axis = _CHANNEL_AXIS[node.op_type]
            weight = np.abs(numpy_helper.to_array(weights[node.input[1]]))
            peaks = weight.swapaxes(0, axis).reshape(weight.shape[axis], -1).max(1)
            nodes += _pair(body, node, 0, np.array(ranges[node.input[0]]), None)
            nodes += _pair(body, node, 1, peaks, axis)
        nodes.append(node)
    whole = helper.make_graph(nodes, body.name, body.input, body.output, body.initializer)
    body.CopyFrom(whole)
    return model.SerializeToString(deterministic=True)


def _pair(
    graph: onnx.GraphProto, node: onnx.NodeProto, index: int, peaks: NDArray, axis: int | None
) -> list[onnx.NodeProto]:
    """Route input `index` of `node` through a new Q/DQ pair, and return the pair."""
    scale, zero, q, dq = (
        f"{node.output[0]}_{index}_{part}" for part in ("scale", "zero", "q", "dq")
    )
    steps = np.asarray(np.maximum(peaks / _LARGEST, 1e-12), np.float32)
    graph.initializer.append(numpy_helper.from_array(steps, scale))
    graph.initializer.append(numpy_helper.from_array(np.zeros(steps.shape, np.int8), zero))
    source, node.input[index] = node.input[index], dq
    return [
        helper.make_node("QuantizeLinear", [source, scale, zero], [q], q, axis=axis),
        helper.make_node("DequantizeLinear", [q, scale, zero], [dq], dq, axis=axis),
    ]
