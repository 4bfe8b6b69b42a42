"""Random data augmentation, by name.

A transform takes the views of one image, each uint8 of shape (height, width, 3), and a random generator.
It applies the same random parameters to every view, so that the views stay aligned, and keeps their shape.
"""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from plantkeras.datasets.manifest import Sample
from plantkeras.errors import make_unknown_name_error
from plantkeras.images.codec import RGBImage
from plantkeras.images.preprocessing import LUMA, SEGMENTED_INPUT
from plantkeras.segmentation.leaf_cutout import compute_foreground_mask
from plantkeras.training.input_pipeline.background_compositing import BackgroundCompositor

type Transform = Callable[[list[RGBImage], Generator], list[RGBImage]]
type ReferenceImageLoader = Callable[[], Sequence[RGBImage]]

BLUR_STEPS = np.linspace(-1, 1, 5)
REFERENCE_IMAGE_COUNT = 200


class Augmenter:
    """Applies the augmentations `names` in order.

    Args:
        names: Keys of `AUGMENTATIONS`.
        load_references: Returns training images. Called only by the augmentations that need them.
    """

    def __init__(self, names: Sequence[str], load_references: ReferenceImageLoader) -> None:
        for name in names:
            if name not in AUGMENTATIONS:
                raise make_unknown_name_error("augmentation", name, AUGMENTATIONS)
        self.transforms = [AUGMENTATIONS[name](load_references) for name in names]

    def __call__(self, views: list[RGBImage], rng: Generator) -> list[RGBImage]:
        for transform in self.transforms:
            views = transform(views, rng)
        return views


def select_reference_samples(train_samples: Sequence[Sample]) -> list[Sample]:
    """Return the samples whose images an `Augmenter` takes as references, whatever the order of `train_samples`."""
    return sorted(train_samples, key=lambda sample: sample.sample_id)[:REFERENCE_IMAGE_COUNT]


def uses_source_mask(input_names: Sequence[str], seed: int | None) -> bool:
    """Return whether the augmentation `seed` selects the source's own mask. Half do, so a model learns it and ours."""
    return SEGMENTED_INPUT in input_names and seed is not None and seed % 2 == 0


def add_noise(views: list[RGBImage], rng: Generator) -> list[RGBImage]:
    """Add Gaussian noise with a standard deviation of 3 to 12 levels to `views`."""
    noise = rng.standard_normal(views[0].shape, np.float32) * rng.uniform(3, 12)
    return _apply_to_foreground(views, lambda view: cv2.add(view, noise, dtype=cv2.CV_8U))


def jitter_color(views: list[RGBImage], rng: Generator) -> list[RGBImage]:
    """Scale the brightness, contrast and saturation of `views`, each by up to 20%."""
    brightness, contrast, saturation = rng.uniform(0.8, 1.2, 3)
    return _adjust_color(views, rng, brightness=brightness, contrast=contrast, saturation=saturation)


def create_pca_jitter(load_references: ReferenceImageLoader) -> Transform:
    """Return AlexNet's lighting noise: a color shift along the principal axes of the pixels of `load_references()`."""
    colors = np.concatenate([image[::4, ::4].reshape(-1, 3) for image in load_references()])
    variances, axes = np.linalg.eigh(np.cov(colors, rowvar=False))
    deviations = np.sqrt(variances.clip(min=0))
    return lambda views, rng: _apply_color_matrix(views, np.eye(3), axes @ (deviations * rng.normal(0, 0.1, 3)))


def add_rotation_blur(views: list[RGBImage], rng: Generator) -> list[RGBImage]:
    """Blur `views` as if the camera rotated by 2 to 6 degrees during the exposure."""
    return _blur_views(views, [_make_affine(views[0], degrees=angle) for angle in BLUR_STEPS * rng.uniform(1, 3)])


def add_zoom_blur(views: list[RGBImage], rng: Generator) -> list[RGBImage]:
    """Blur `views` as if the camera zoomed by 4 to 10% during the exposure."""
    return _blur_views(views, [_make_affine(views[0], zoom=1 + step) for step in BLUR_STEPS * rng.uniform(0.02, 0.05)])


def flip_randomly(views: list[RGBImage], rng: Generator) -> list[RGBImage]:
    """Apply a random rotation and flip that keeps the shape of `views`: one of eight if square, else one of four."""
    views = _rotate_quarters(views, rng, quarters=int(rng.integers(4)))
    return _flip_horizontally(views, rng) if rng.integers(2) else views


def warp_randomly(views: list[RGBImage], rng: Generator) -> list[RGBImage]:
    """Apply `flip_randomly` to `views`, then rotate by up to 20 degrees, zoom by 0.9 to 1.2 and shift by up to 6%."""
    views = flip_randomly(views, rng)
    affine = _make_affine(views[0], degrees=rng.uniform(-20, 20), zoom=rng.uniform(0.9, 1.2))
    affine[:, 2] += rng.uniform(-0.06, 0.06, 2) * min(views[0].shape[:2])
    return [_apply_affine(view, affine) for view in views]


def create_lin_transform(load_references: ReferenceImageLoader) -> Transform:
    """Return a transform that picks one of the five augmentations of Lin et al. (2019)."""
    return _choose_one(add_noise, jitter_color, create_pca_jitter(load_references), add_rotation_blur, add_zoom_blur)


def create_yan_transform(load_references: ReferenceImageLoader) -> Transform:
    """Return a transform that picks one of the ten variants of Yan et al. (2020). The first is the identity."""
    return _choose_one(
        *(partial(_rotate_quarters, quarters=quarters) for quarters in range(4)),
        _flip_horizontally,
        *(partial(_adjust_color, brightness=factor) for factor in (0.8, 1.2)),
        *(partial(_adjust_color, contrast=factor) for factor in (0.8, 1.2)),
        add_noise,
    )


AUGMENTATIONS: dict[str, Callable[[ReferenceImageLoader], Transform]] = {
    "lin": create_lin_transform,
    "noise": lambda _: add_noise,
    "colour-jitter": lambda _: jitter_color,
    "pca-jitter": create_pca_jitter,
    "rotation-blur": lambda _: add_rotation_blur,
    "scaling-blur": lambda _: add_zoom_blur,
    "yan": create_yan_transform,
    "flips": lambda _: flip_randomly,
    "geometric": lambda _: warp_randomly,
    "foliage": lambda load_references: BackgroundCompositor(load_references()),
}


def _choose_one(*transforms: Transform) -> Transform:
    return lambda views, rng: transforms[rng.integers(len(transforms))](views, rng)


def _rotate_quarters(views: list[RGBImage], rng: Generator, *, quarters: int) -> list[RGBImage]:
    if views[0].shape[0] != views[0].shape[1]:
        quarters -= quarters % 2  # An odd count would swap the height and the width.
    return [np.ascontiguousarray(np.rot90(view, quarters)) for view in views]


def _flip_horizontally(views: list[RGBImage], rng: Generator) -> list[RGBImage]:
    return [np.asarray(cv2.flip(view, 1)) for view in views]


def _adjust_color(
    views: list[RGBImage], rng: Generator, *, brightness: float = 1, contrast: float = 1, saturation: float = 1
) -> list[RGBImage]:
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array(LUMA)
    mean_level = np.dot(LUMA, cv2.mean(views[0])[:3])
    shift = np.full(3, brightness * (1 - contrast) * mean_level)
    return _apply_color_matrix(views, brightness * contrast * mixing, shift)


def _apply_color_matrix(views: list[RGBImage], mixing: NDArray, shift: NDArray) -> list[RGBImage]:
    matrix = np.column_stack([mixing, shift])
    return _apply_to_foreground(views, lambda view: cv2.transform(view, matrix))


def _make_affine(view: RGBImage, *, degrees: float = 0, zoom: float = 1) -> NDArray:
    height, width = view.shape[:2]
    return cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, zoom)


def _apply_affine(view: RGBImage, affine: NDArray) -> RGBImage:
    return np.asarray(cv2.warpAffine(view, affine, view.shape[1::-1], borderMode=cv2.BORDER_REFLECT))


def _blur_views(views: list[RGBImage], affines: Sequence[NDArray]) -> list[RGBImage]:
    def average_warps(view: RGBImage) -> ArrayLike:
        total = np.sum([_apply_affine(view, affine) for affine in affines], axis=0, dtype=np.uint16)
        return cv2.convertScaleAbs(total, alpha=1 / len(affines))

    return _apply_to_foreground(views, average_warps)


def _apply_to_foreground(views: list[RGBImage], transform: Callable[[RGBImage], ArrayLike]) -> list[RGBImage]:
    """Apply `transform` to `views` and restore their black pixels, so that a segmented view keeps its background."""
    results = [np.asarray(transform(view), np.uint8) for view in views]
    for view, result in zip(views, results, strict=True):
        cv2.copyTo(view, (~compute_foreground_mask(view)).view(np.uint8), result)
    return results
