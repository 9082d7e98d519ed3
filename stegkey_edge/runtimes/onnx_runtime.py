"""ONNX Runtime, on the CPU or through CUDA."""

from collections.abc import Mapping

import onnxruntime
from numpy.typing import NDArray

from stegkey_edge.errors import UnavailableError

_CUDA = "CUDAExecutionProvider"


class OnnxSession:
    """A graph on ONNX Runtime. `threads` is how many one call may use; 0 means all cores."""

    def __init__(self, graph: bytes, runtime: str, threads: int = 0) -> None:
        if runtime == "cuda" and _CUDA not in onnxruntime.get_available_providers():
            raise UnavailableError(
                "This ONNX Runtime has no CUDA provider.", "Run `stegkey-edge doctor` for the cure."
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # TF32 would round the products that compute bit offsets.
        provider = (_CUDA, {"use_tf32": "0"}) if runtime == "cuda" else "CPUExecutionProvider"
        self._session = onnxruntime.InferenceSession(graph, options, providers=[provider])
        if runtime == "cuda" and _CUDA not in self._session.get_providers():
            raise UnavailableError(
                "ONNX Runtime could not start CUDA.", "Run `stegkey-edge doctor` for the cure."
            )
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.runtime = runtime

    def run(self, feed: Mapping[str, NDArray]) -> dict[str, NDArray]:
        return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))

    def close(self) -> None:
        self._session = None
