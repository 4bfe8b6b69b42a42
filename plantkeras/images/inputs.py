"""The images that `predict` and `measure` accept: files, directories, encoded bytes and arrays."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from plantkeras.errors import InputError
from plantkeras.images.codec import RGBImage, decode_image, read_image_bytes
from plantkeras.images.discovery import filter_image_files, list_files
from plantkeras.utils.files import PathLike

type ImageInput = PathLike | RGBImage | bytes

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
"""The last two are refused with advice, which an attempt to decode them would not give."""


def get_image_path(image: ImageInput) -> str | None:
    """Return the path of `image` as provided, or None for encoded bytes or an array."""
    return None if isinstance(image, bytes | np.ndarray) else os.fspath(image)


def read_pixels(image: ImageInput) -> RGBImage:
    """Return `image` upright at full resolution. Raise `ImageDecodeError` if it cannot be read."""
    content = read_image(image)
    return decode_image(content) if isinstance(content, bytes) else np.ascontiguousarray(content)


def read_image(image: ImageInput) -> bytes | RGBImage:
    """Return the encoded bytes of `image`, or the array itself once its type and shape are checked."""
    if not isinstance(image, np.ndarray):
        return image if isinstance(image, bytes) else read_image_bytes(Path(image).expanduser())
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(
            f"an array must be uint8 RGB from 0 to 255 with shape (height, width, 3), "
            f"not {image.dtype} with shape {image.shape}. The model does its own scaling."
        )
    return image


def iterate_images(images: ImageInput | Iterable[ImageInput]) -> Iterator[ImageInput]:
    """Yield each image of the arbitrarily nested `images`, with each directory replaced by its image files."""
    is_image_array = isinstance(images, np.ndarray) and images.ndim < 4 and images.dtype.kind not in "OU"
    if isinstance(images, str | os.PathLike) and Path(images).expanduser().is_dir():
        if not (paths := filter_image_files(list_files(Path(images).expanduser()))):
            raise InputError(f"{images} contains no images. Give image files, or a directory of them.")
        yield from paths
    elif isinstance(images, str | bytes | os.PathLike) or (isinstance(images, np.ndarray) and is_image_array):
        yield images
    elif isinstance(images, Iterable):
        for image in images:
            yield from iterate_images(image)
    else:
        raise InputError(f"an image is a path, encoded bytes or a uint8 RGB array, not {type(images).__name__}.")


def is_table(image: ImageInput) -> bool:
    """Return whether `image` is a path with one of `TABLE_SUFFIXES`, and not a directory."""
    path = get_image_path(image) or ""
    return path.lower().endswith(TABLE_SUFFIXES) and not Path(path).expanduser().is_dir()


def detect_tables(images: ImageInput | Iterable[ImageInput]) -> tuple[Iterable[ImageInput], bool]:
    """Return the items of `iterate_images(images)`, and whether any is a table.

    An iterator is consumed only up to its first array or encoded bytes, so that it need not fit in memory.
    """
    remaining, consumed = iterate_images(images), []
    for image in remaining:
        consumed.append(image)
        if get_image_path(image) is None and not isinstance(images, Sequence):
            break
    return chain(consumed, remaining), any(map(is_table, consumed))
