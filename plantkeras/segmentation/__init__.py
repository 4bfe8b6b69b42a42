"""Leaf and lesion segmentation without a model, and the files and measurements of masks.

`masks` has the primitives of both leaf segmenters. `leaf_cutout` computes a model's `segmented` input: it is fast,
needs only OpenCV, and must not change. `foreground` serves `measure` and `--per-leaf`: it keeps necrotic margins,
rejects other objects and busy backgrounds, and may improve.
"""

from plantkeras.segmentation.leaf_cutout import cut_out as cut_out
