"""Geometric leaves with exactly known areas, for the tests of `measure` and `--per-leaf`."""

import cv2
import numpy as np

WHITE, BLUE, BLACK = (240, 240, 236), (40, 90, 200), (6, 6, 6)
GREEN, YELLOW, BROWN = (66, 120, 44), (214, 196, 60), (96, 56, 30)


def create_paper(color=WHITE, height=240, width=320):
    return np.full((height, width, 3), color, np.uint8)


def draw_ellipse(image, center, axes, color=GREEN, angle=0):
    """Draw a filled ellipse on `image`, and return its mask."""
    mask = cv2.ellipse(np.zeros(image.shape[:2], np.uint8), center, axes, angle, 0, 360, 1, cv2.FILLED) > 0
    image[mask] = color
    return mask


def draw_spotted_leaf(paper_color=WHITE):
    """Return an image of a leaf with three brown lesions, and the masks of the leaf and the lesions."""
    image = create_paper(paper_color)
    leaf_mask = draw_ellipse(image, (160, 120), (130, 70))
    lesions = [draw_ellipse(image, (x, 120), (18, 18), BROWN) for x in (100, 160, 220)]
    return image, leaf_mask, np.any(lesions, axis=0)


def draw_two_leaves():
    """Return a sheet with a healthy leaf at (20, 70, 121, 61), touched by one on its right that is 25% lesion."""
    image = create_paper()
    draw_ellipse(image, (80, 100), (60, 30))
    draw_ellipse(image, (198, 100), (60, 40))
    draw_ellipse(image, (198, 100), (30, 20), BROWN)
    return image
