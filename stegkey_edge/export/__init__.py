"""From a torch network to a model folder: ONNX graphs in each precision, checked against torch."""
