"""Simulated repeated views of real images, and scenes in which different leaves share a background."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from plantkeras.images.codec import RGBImage, decode_image, resize_image
from plantkeras.utils.csv_io import read_csv

VIEW_KINDS = ("burst", "tilt", "crop", "handheld", "augmented")
BACKGROUNDS = ("paper", "ruler", "wood", "gravel", "grass")


def simulate_view(pixels: RGBImage, kind: str, rng: np.random.Generator, border: int = cv2.BORDER_CONSTANT) -> RGBImage:
    """Return one view of `pixels`, padded by the OpenCV mode `border`. `kind` is one of `VIEW_KINDS`."""
    size = np.array(pixels.shape[1::-1])
    max_degrees, max_shift, min_crop, max_crop = {
        "burst": (2, 0.02, 0.84, 0.84),
        "tilt": (15, 0.05, 0.84, 0.84),
        "crop": (0, 0.08, 0.6, 0.84),
        "handheld": (8, 0.05, 0.75, 0.9),
        "augmented": (180, 0.08, 0.8, 1.1),
    }[kind]
    matrix = cv2.getRotationMatrix2D((size / 2).tolist(), rng.uniform(-max_degrees, max_degrees), 1)
    output_size = (size * rng.uniform(min_crop, max_crop)).astype(int)
    matrix[:, 2] += (output_size - size) / 2 + rng.uniform(-max_shift, max_shift, 2) * size
    view = cv2.warpAffine(pixels, matrix, output_size.tolist(), flags=cv2.INTER_CUBIC, borderMode=border)
    levels = np.arange(256) / 255 * rng.uniform(0.9, 1.1)
    if kind == "handheld":
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * output_size
        moved = corners + rng.uniform(-0.03, 0.03, (4, 2)) * output_size
        perspective = cv2.getPerspectiveTransform(corners.astype(np.float32), moved.astype(np.float32))
        view = cv2.warpPerspective(view, perspective, output_size.tolist(), borderMode=cv2.BORDER_REPLICATE)
        view = cv2.GaussianBlur(view, (0, 0), rng.uniform(0.001, 0.003) * size.min())
        left_gain, right_gain = rng.uniform(0.8, 1.15, 2)
        illumination = np.linspace(left_gain, right_gain, view.shape[1])[:, None] * rng.uniform(0.95, 1.05, 3)
        view = (view * illumination + rng.normal(0, 3, view.shape)).clip(0, 255).astype(np.uint8)
    if kind == "augmented":
        view = cv2.flip(view, 1) if rng.random() < 0.5 else view
        levels = levels ** rng.uniform(0.75, 1.3) * rng.uniform(0.8, 1.15)
    return np.asarray(cv2.LUT(view, (255 * levels).clip(0, 255).astype(np.uint8)), np.uint8)


def compose_scenes(data_directory: Path, background: str, count: int) -> Iterator[RGBImage]:
    """Yield `count` different apple leaves, 20 to 50% as wide as the frame, near the center of one fixed background."""
    rng = np.random.default_rng(1)
    scene = draw_background(background, rng)
    paths = {row["group"]: Path(row["path"]) for row in read_csv(data_directory / "apple.csv")}
    for path in list(paths.values())[:: len(paths) // count][:count]:
        masked_path = data_directory / "plantvillage/raw/segmented" / path.parent.name / f"{path.stem}_final_masked.jpg"
        side = int(512 * rng.uniform(0.2, 0.5))
        leaf = resize_image(decode_image(masked_path.read_bytes()), side, side)
        top, left = (512 - side) // 2 + rng.integers(-20, 21, 2)
        pixels = scene.copy()
        np.copyto(pixels[top : top + side, left : left + side], leaf, where=leaf.max(axis=2, keepdims=True) > 30)
        yield pixels


def draw_background(background: str, rng: np.random.Generator) -> RGBImage:
    """Draw a 512 by 512 background of `BACKGROUNDS`. All but paper have a ruler and a green label."""
    color, cells = {
        "paper": ((235, 235, 230), (1, 1)),
        "ruler": ((235, 235, 230), (1, 1)),
        "wood": ((170, 120, 70), (90, 14)),
        "gravel": ((130, 128, 125), (70, 70)),
        "grass": ((70, 120, 50), (60, 80)),
    }[background]
    texture = cv2.resize(rng.normal(1, 0.2, cells), (512, 512), interpolation=cv2.INTER_CUBIC) if cells[0] > 1 else 1
    scene = (np.ones((512, 512, 3)) * color * np.asarray(texture)[..., None]).clip(0, 255).astype(np.uint8)
    if background != "paper":
        cv2.rectangle(scene, (40, 410), (470, 460), (230, 210, 90), -1)
        for index, x in enumerate(range(50, 460, 40)):
            cv2.line(scene, (x, 410), (x, 428), (20, 20, 20), 2)
            cv2.putText(scene, str(index), (x - 6, 452), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (20, 20, 20), 2)
        cv2.rectangle(scene, (50, 50), (250, 110), (90, 190, 110), -1)
        cv2.putText(scene, "TRIAL 27 B", (58, 92), cv2.FONT_HERSHEY_SIMPLEX, 1, (20, 20, 20), 3)
    return scene
