"""Prediction through ONNX Runtime or LiteRT, without TensorFlow."""
