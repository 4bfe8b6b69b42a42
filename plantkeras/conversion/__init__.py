"""Conversion of Keras models to the ONNX and LiteRT files that are calibrated and scored."""
