"""The `sample` source: procedurally generated leaf images, for trying plantkeras without a dataset."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.errors import make_unknown_name_error
from plantkeras.images.codec import RGBImage
from plantkeras.segmentation.masks import BACKGROUND, LEAF, LESION, LabelMask
from plantkeras.utils.cache import ensure_cache_entry
from plantkeras.utils.parallel import map_in_threads

type Field = NDArray[np.floating]

DISEASES = ("leaf_spot", "powdery_mildew", "rust")
LABELS = ("healthy", *DISEASES)
IMAGES_PER_LABEL = 40
NOTE = "The sample leaves are synthetic: they show how plantkeras works, and say nothing about real plants."

_CACHE_NAME = "sample-1"  # Increment when the pixels change, to invalidate existing caches.
_BACKGROUNDS = ((228, 226, 220), (176, 172, 182), (205, 196, 184), (150, 156, 168))


def ensure_synthetic_directory() -> Path:
    """Return the cached class directories of the synthetic dataset, generating them on first use."""
    return ensure_cache_entry(_CACHE_NAME, _write_dataset)


def _write_dataset(directory: Path) -> None:
    def write_class(label: str) -> None:
        rng = np.random.default_rng(LABELS.index(label))
        (directory / label).mkdir()
        for index in range(IMAGES_PER_LABEL):
            _, jpeg = cv2.imencode(".jpg", draw_leaf(label, rng)[..., ::-1])
            (directory / label / f"{label}_{index:02}.jpg").write_bytes(jpeg.tobytes())

    list(map_in_threads(write_class, LABELS))


def draw_leaf(label: str, rng: np.random.Generator, size: int = 256) -> RGBImage:
    """Return a uint8 RGB image of shape (size, size, 3) of a leaf with `label`, one of `LABELS`.

    Its shape, pose, lighting and background depend on `rng` alone.
    """
    return draw_masked_leaf({} if label == "healthy" else {label: 1}, rng, size)[0]


def draw_masked_leaf(
    intensities: Mapping[str, float], rng: np.random.Generator, size: int = 256
) -> tuple[RGBImage, LabelMask]:
    """Return a uint8 RGB image of shape (size, size, 3) of a leaf, and its label mask of shape (size, size).

    `intensities` has, for each of the leaf's `DISEASES`, its number of lesions relative to `draw_leaf`.
    """
    along, across = _sample_pose(rng, size)
    blade = _draw_blade(along, across, rng)
    stalk = _soften_edge(np.minimum(0.018 - abs(across), 0.17 - abs(along + 1.1)), 0.012)

    leaf = np.empty((3, size, size), np.float32)  # Channels first: faster to composite.
    leaf.T[:] = rng.uniform((48, 104, 38), (84, 138, 66))
    _blend_color(leaf, (112, 156, 72), 0.5 * _soften_edge(_make_noise(rng, size, 5), 2.5))
    _blend_color(leaf, (168, 196, 120), _draw_veins(along, across, rng))
    is_lesion = np.zeros((size, size), bool)
    for disease, intensity in intensities.items():
        is_lesion |= _add_symptoms(leaf, disease, intensity, blade, rng)
    leaf *= 1 + 0.03 * _make_noise(rng, size, 64) + rng.uniform(-0.07, 0.07) * np.tanh(20 * across)

    image = np.empty_like(leaf)
    image.T[:] = rng.choice(_BACKGROUNDS) + rng.uniform(-6, 6, 3)
    shadow = np.roll(blade, np.rint(rng.uniform(-0.025, 0.025, 2) * size).astype(int), (0, 1))
    _blend_color(image, (30, 30, 36), 0.4 * cv2.blur(shadow, (size // 20 + 1,) * 2))
    _blend_color(image, (128, 132, 70), stalk)
    image += (leaf - image) * blade
    image *= rng.uniform(0.92, 1.08) + 0.04 * _make_noise(rng, size, 2)
    mask = np.where(blade > 0.5, np.where(is_lesion, LESION, LEAF), BACKGROUND).astype(np.uint8)
    return np.stack(list(image.clip(0, 255).astype(np.uint8)), axis=-1), mask


def _sample_pose(rng: np.random.Generator, size: int) -> tuple[Field, Field]:
    """Return each pixel's leaf coordinates: along the midrib (-1 at the stalk, 1 at the tip), and across it."""
    axis = np.linspace(-1, 1, size, dtype=np.float32) / rng.uniform(0.74, 0.9)
    x, y = axis[None, :] + rng.uniform(-0.08, 0.08), axis[:, None] + rng.uniform(-0.08, 0.08)
    angle = rng.uniform(0, 2 * np.pi)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    along = x * cos + y * sin
    return along, y * cos - x * sin + rng.uniform(-0.2, 0.2) * (along**2 - 0.4)


def _draw_blade(along: Field, across: Field, rng: np.random.Generator) -> Field:
    """Return the mask of an ovate blade with a toothed margin, in the coordinates `along` and `across`."""
    position = ((along + 1) / 2).clip(0, 1)
    profile = abs(np.sin(np.pi * position ** rng.uniform(0.6, 0.95))) ** rng.uniform(0.75, 1.1)
    teeth = 1 + rng.uniform(0.02, 0.07) * (position * rng.uniform(16, 28) % 1)
    width = rng.uniform(0.45, 0.66) * profile * teeth * (1 + 0.04 * _make_noise(rng, len(along), 5))
    return _soften_edge(width - abs(across) - 0.01, 0.015)


def _draw_veins(along: Field, across: Field, rng: np.random.Generator) -> Field:
    """Return the opacity of a tapering midrib and its side veins, in the coordinates `along` and `across`."""
    midrib = _soften_edge(0.012 - 0.008 * along - abs(across), 0.015)
    sweep = along - rng.uniform(0.6, 1.0) * abs(across) - 0.5 * across**2
    phase = (sweep * rng.uniform(2.8, 4.2) + rng.uniform(0.1, 0.5) * (across > 0)) % 1
    return np.maximum(0.8 * midrib, 0.45 * _soften_edge(0.025 - abs(phase - 0.5), 0.06))


def _add_symptoms(
    leaf: Field, disease: str, intensity: float, blade: Field, rng: np.random.Generator
) -> NDArray[np.bool]:
    """Draw the lesions of `disease` on `leaf`, and return where they are, with their yellow halos."""

    def draw_lesions(min_count: int, max_count: int, radius: float) -> Field:
        """Return each pixel's noisy distance, in lesion radii, from the nearest lesion on `blade`."""
        count = max(1, round(intensity * int(rng.integers(min_count, max_count, endpoint=True))))
        size = len(blade)
        axis, squared = np.arange(size, dtype=np.float32), np.full_like(blade, np.inf)
        for row, column in rng.choice(np.argwhere(blade > 0.5), count).tolist():
            scale = radius * size * rng.uniform(0.6, 1.3)
            np.minimum(squared, ((axis[:, None] - row) / scale) ** 2 + ((axis - column) / scale) ** 2, out=squared)
        return np.sqrt(squared) * (1 + 0.1 * _make_noise(rng, size, 28))

    match disease:
        case "leaf_spot":
            spots = draw_lesions(5, 10, radius=0.04)
            _blend_color(leaf, (190, 186, 70), 0.7 * _soften_edge(1.4 - spots, 0.9))
            _blend_color(leaf, (66, 38, 30), _soften_edge(1 - spots, 0.2))
            _blend_color(leaf, (160, 128, 92), _soften_edge(0.55 - spots, 0.3))
            return spots < 1.4
        case "powdery_mildew":
            patches = draw_lesions(6, 11, radius=0.075)
            dust = 0.72 + 0.12 * _make_noise(rng, len(blade), 110)
            _blend_color(leaf, (232, 236, 228), dust * _soften_edge(0.9 - patches, 1.1))
            return patches < 0.9
        case "rust":
            pustules = draw_lesions(30, 59, radius=0.014)
            _blend_color(leaf, (214, 190, 60), 0.7 * _soften_edge(1.7 - pustules, 1.4))
            _blend_color(leaf, (214, 104, 24), _soften_edge(1 - pustules, 0.5))
            return pustules < 1.7
    raise make_unknown_name_error("sample disease", disease, DISEASES)


def _make_noise(rng: np.random.Generator, size: int, cells: int) -> Field:
    """Return smooth noise of shape (size, size), upsampled from a grid of `cells` by `cells`."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)


def _soften_edge(inside: Field, softness: float) -> Field:
    """Return a mask that rises from 0 to 1 over a width of `softness` where `inside` crosses zero."""
    return (inside / softness + 0.5).clip(0, 1)


def _blend_color(canvas: Field, color: tuple[int, int, int], opacity: Field) -> None:
    for plane, level in zip(canvas, color, strict=True):
        plane += (level - plane) * opacity
