"""Model export to SavedModel, LiteRT and ONNX, with int8 quantization and a parity check."""
