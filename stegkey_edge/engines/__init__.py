"""From ONNX graphs to TensorRT engines, and the folder that keeps them."""
