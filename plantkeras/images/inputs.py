"""The images that `predict` and `measure` accept: files, directories, encoded bytes and arrays."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from plantkeras.errors import ImageDecodeError, InputError
from plantkeras.images.codec import TIFF_SIGNATURES, RGBImage, count_pages, decode_image, read_image_bytes
from plantkeras.images.discovery import MASK_DIRECTORY, OVERLAY_DIRECTORY, filter_image_files, list_files
from plantkeras.utils.files import PathLike

type ImageInput = PathLike | RGBImage | bytes | ImagePart

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
"""The last two are refused with advice, which an attempt to decode them would not give."""


@dataclass(frozen=True)
class ImagePart:
    """One page of a TIFF file, or a box in an image.

    Attributes:
        file: A path or encoded bytes.
        page_index: The page, from 0.
        box: The x, y, width and height of the part in the upright image.
    """

    file: PathLike | bytes
    page_index: int | None = None
    box: tuple[int, int, int, int] | None = None


def get_page_index(image: ImageInput) -> int | None:
    """Return the page of `image` in its file, or None if that has one page."""
    return image.page_index if isinstance(image, ImagePart) else None


def get_image_path(image: ImageInput) -> str | None:
    """Return the path of `image` as provided, or None for encoded bytes or an array."""
    if isinstance(image, ImagePart):
        return get_image_path(image.file)
    return None if isinstance(image, bytes | np.ndarray) else os.fspath(image)


def read_pixels(image: ImageInput) -> RGBImage:
    """Return `image` upright at full resolution. Raise `ImageDecodeError` if it cannot be read."""
    content = read_image(image)
    return decode_image(content) if isinstance(content, bytes) else np.ascontiguousarray(content)


def read_image(image: ImageInput) -> bytes | RGBImage:
    """Return the encoded bytes of `image`, the pixels of a part, or an array itself once it is checked."""
    if isinstance(image, ImagePart):
        pixels = decode_image(_read_file(image.file), page_index=image.page_index)
        x, y, width, height = image.box or (0, 0, *pixels.shape[1::-1])
        return np.ascontiguousarray(pixels[y : y + height, x : x + width])
    if not isinstance(image, np.ndarray):
        return _read_file(image)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(
            f"an array must be uint8 RGB from 0 to 255 with shape (height, width, 3), "
            f"not {image.dtype} with shape {image.shape}. The model does its own scaling."
        )
    return image


def _read_file(file: PathLike | bytes, byte_count: int | None = None) -> bytes:
    return file[:byte_count] if isinstance(file, bytes) else read_image_bytes(Path(file).expanduser(), byte_count)


def list_pages(image: ImageInput) -> list[ImageInput]:
    """Return a part for each page of `image` if it is a TIFF file with several, or else `[image]`."""
    if not isinstance(image, np.ndarray | ImagePart):
        with suppress(ImageDecodeError):  # Decoding the image reports the error.
            if _read_file(image, 4) in TIFF_SIGNATURES and (page_count := count_pages(_read_file(image))) > 1:
                return [ImagePart(image, index) for index in range(page_count)]
    return [image]


def iterate_pages(images: ImageInput | Iterable[ImageInput]) -> Iterator[ImageInput]:
    """Like `iterate_images`, with each multi-page TIFF file replaced by its pages."""
    return chain.from_iterable(map(list_pages, iterate_images(images)))


def iterate_images(images: ImageInput | Iterable[ImageInput]) -> Iterator[ImageInput]:
    """Yield each image of the arbitrarily nested `images`, with each directory replaced by its image files."""
    if isinstance(images, str | os.PathLike) and (directory := Path(images).expanduser()).is_dir():
        # Subdirectories with these names hold files that were derived from images, as by an earlier `measure --out`.
        derived = MASK_DIRECTORY, OVERLAY_DIRECTORY
        files = (path for path in list_files(directory) if path.parent == directory or path.parent.name not in derived)
        if not (paths := filter_image_files(files)):
            raise InputError(f"{images} contains no images. Give image files, or a directory of them.")
        yield from paths
    elif isinstance(images, str | bytes | os.PathLike | ImagePart) or (
        isinstance(images, np.ndarray) and images.ndim < 4 and images.dtype.kind not in "OU"
    ):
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
