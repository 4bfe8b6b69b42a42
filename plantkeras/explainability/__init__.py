"""Grad-CAM, guided backpropagation and deconvolution."""
