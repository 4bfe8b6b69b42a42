"""A static-shape intermediate representation: translated from TensorFlow, optimized, and written as ONNX or LiteRT."""
