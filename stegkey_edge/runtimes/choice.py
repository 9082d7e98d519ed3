"""Choosing the runtime for a graph."""

from stegkey_edge.files import StrPath
from stegkey_edge.models import Model, Precision, graph_file
from stegkey_edge.runtimes.onnx_runtime import OnnxSession
from stegkey_edge.runtimes.session import RuntimeName, Session


def open_session(
    model: Model,
    graph: str,
    runtime: RuntimeName = "auto",
    *,
    precision: Precision | None = None,
    engines: StrPath | None = None,
    threads: int = 0,
) -> Session:
    """Load `graph`. A named runtime works or fails; `precision=None` takes the runtime's best."""
    data = model.read(graph_file(graph, precision or "fp32"))
    return OnnxSession(data, "cpu" if runtime == "auto" else runtime, threads)
