"""A model's ONNX form, for scoring on a CPU."""
