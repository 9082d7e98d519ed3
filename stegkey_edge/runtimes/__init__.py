"""Running a model's graphs, on ONNX Runtime or TensorRT, behind one protocol."""
