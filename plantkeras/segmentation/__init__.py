"""Leaf and lesion segmentation without a model, and the files and measurements of masks."""

from plantkeras.segmentation.leaf_cutout import cut_out as cut_out
