"""Image decoding, resizing and encoding. The format is detected from the contents, and EXIF rotation is applied."""

import io
import re
import stat
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from plantkeras.errors import ImageDecodeError
from plantkeras.images.metadata import strip_metadata
from plantkeras.utils.arrays import RGBImage

MAX_FILE_BYTES = 500_000_000
MAX_PIXELS = 150_000_000
MAX_JPEG_PIXELS = 250_000_000
"""Higher, because a JPEG can be decoded at reduced size."""
MAX_PAGES = 1000
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF")
_SCALE_FLAGS = {8: cv2.IMREAD_REDUCED_GRAYSCALE_8, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4, 2: cv2.IMREAD_REDUCED_GRAYSCALE_2}
_STRIP_HEIGHT = 64
_AUXILIARY_SUBFILE_BITS = 0b101
"""In a TIFF frame's NewSubfileType: a reduced-resolution copy, or a transparency mask."""
_CORRUPT_REASON = "the image is corrupt or truncated"
_WARNING_FILTER = ("ignore", None, Warning, re.compile(r"PIL\..+"), 0)
_pixel_limit_lock = threading.Lock()


def read_image_bytes(path: Path, byte_count: int | None = None) -> bytes:
    """Read `path`, or its first `byte_count` bytes. Raise `ImageDecodeError` for a bad, special or oversized file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ImageDecodeError("not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            raise ImageDecodeError(f"the file is over the limit of {MAX_FILE_BYTES // 10**6} MB; save it smaller")
        with path.open("rb") as file:
            return file.read(byte_count)
    except OSError as error:
        raise ImageDecodeError(f"the file cannot be opened: {error.strerror}") from error


def read_image_size(data: bytes) -> tuple[int, int]:
    """Return the (height, width) of the encoded image `data` after EXIF rotation, from its header only."""
    with open_image(data) as image:
        return (image.width, image.height) if read_orientation(image) > 4 else (image.height, image.width)


def count_pages(data: bytes) -> int:
    """Return the number of pages of the encoded image `data`, which is 1 unless it is a TIFF file."""
    with open_image(data, 0) as image:
        return len(_list_page_frames(image))


def decode_image(
    data: bytes, *, min_side: int | None = None, min_long_side: int = 0, page_index: int | None = None
) -> RGBImage:
    """Decode an image, apply its EXIF rotation, and composite any transparency onto white.

    Args:
        data: The contents of an image file.
        min_side: If given, a JPEG may be decoded at 1/2, 1/4 or 1/8 scale, with no side shorter than this.
        min_long_side: A further minimum for the longer side of such a JPEG.
        page_index: The page of a TIFF file, from 0. Without it, the file must have one page.

    Returns:
        uint8 RGB of shape (height, width, 3).

    Raises:
        ImageDecodeError: If the image is corrupt, unsupported or over a pixel limit, or its page is not determined.
    """
    with open_image(data, page_index) as image:
        if image.mode in ("F", "I"):
            raise ImageDecodeError(f"unsupported image mode {image.mode!r}; expected unsigned channels of 8 or 16 bits")
        orientation = read_orientation(image)
        # OpenCV reads no HEIC, and drops transparency. Pillow clips 16-bit grayscale.
        if image.format in ("HEIF", "AVIF", "GIF") or (image.has_transparency_data and image.mode != "I;16"):
            pixels = _decode_with_pillow(image)
        else:
            pixels = _decode_with_opencv(data, _choose_scale_flag(image, min_side, min_long_side), image.tell())
    return apply_orientation(pixels, orientation)


def resize_image(pixels: RGBImage, height: int, width: int) -> RGBImage:
    """Resize `pixels` to shape (`height`, `width`, 3) by area averaging, as training and prediction both do."""
    rows, columns = pixels.shape[:2]
    if (rows - height) * (columns - width) < 0:  # OpenCV stops averaging if either side grows.
        pixels = resize_image(pixels, min(rows, height), min(columns, width))
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def encode_for_storage(data: bytes, min_side: int = 512) -> bytes:
    """Return the encoded image `data` as records store it: an upright 8-bit JPEG or PNG without metadata.

    A small, portable file keeps its pixels. Any other becomes a JPEG whose shorter side is at most `min_side`.
    """
    max_side = 8 * min_side
    with open_image(data) as image:
        is_small = min(image.size) <= 1.5 * min_side and max(image.size) <= max_side
        if is_small and len(data) <= 2 * min_side**2 and _is_portable(image, data):
            return strip_metadata(data)
    pixels = decode_image(data, min_side=min_side)
    height, width, _ = pixels.shape
    scale = min(1, min_side / min(height, width), max_side / max(height, width))
    pixels = resize_image(pixels, max(1, round(height * scale)), max(1, round(width * scale)))
    no_subsampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 95, *no_subsampling])[1].tobytes()


@contextmanager
def open_image(data: bytes, page_index: int | None = None) -> Iterator[Image.Image]:
    """Yield a Pillow image with only the header of `data` read, once it has passed the pixel limits.

    A TIFF file is positioned at `page_index`. Without that, it must have one page.

    Pillow's warnings are ignored inside the block. Its global pixel limit is raised, under a lock, only for an image
    that it has rejected. Both are restored on exit.

    Raises:
        ImageDecodeError: In place of any exception from a decoder or from the block.
    """
    if not data:
        raise ImageDecodeError("the file is empty")
    limit = MAX_JPEG_PIXELS if data.startswith(b"\xff\xd8") else MAX_PIXELS
    try:
        with ExitStack() as stack:
            stack.enter_context(_ignore_pillow_warnings())
            try:
                image = stack.enter_context(_read_header(data))
            except Image.DecompressionBombError:  # By default from 179 megapixels, which some phones exceed.
                stack.enter_context(_pixel_limit_lock)
                stack.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
                Image.MAX_IMAGE_PIXELS = MAX_JPEG_PIXELS
                image = stack.enter_context(_read_header(data))
            frames = _list_page_frames(image)
            if page_index is None and len(frames) > 1:
                raise ImageDecodeError(f"the TIFF file has {len(frames):,} pages; save each page as a file of its own")
            if image.format == "TIFF":
                image.seek(frames[page_index or 0])
            if image.width * image.height > limit:
                raise Image.DecompressionBombError
            yield image
    except ImageDecodeError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageDecodeError(f"the image is over the limit of {limit // 10**6} megapixels; resize it") from error
    except UnidentifiedImageError as error:
        raise ImageDecodeError("not a JPEG, PNG, WebP, TIFF, BMP, GIF, HEIC or AVIF image") from error
    except MemoryError as error:
        raise ImageDecodeError("too large for the free memory; save it smaller") from error
    except Exception as error:
        raise ImageDecodeError(_CORRUPT_REASON) from error


@contextmanager
def _ignore_pillow_warnings() -> Iterator[None]:
    """Add one warning filter for the duration. `catch_warnings` replaces the whole list, so it is not thread-safe."""
    filters = cast(list[object], warnings.filters)
    filters.insert(0, _WARNING_FILTER)
    try:
        yield
    finally:
        with suppress(ValueError):  # Another thread has called `resetwarnings`.
            filters.remove(_WARNING_FILTER)


def _read_header(data: bytes) -> Image.Image:
    if data[4:8] == b"ftyp" and b"avi" not in data[8 : int.from_bytes(data[:4])]:  # No brand is avif or avis.
        from pillow_heif import HeifImageFile

        try:
            return HeifImageFile(io.BytesIO(data))
        except SyntaxError as error:
            raise UnidentifiedImageError from error
    return Image.open(io.BytesIO(data), formats=_FORMATS)


def _list_page_frames(image: Image.Image) -> list[int]:
    """Return the indices of the frames of `image` that are pages, and not thumbnails, pyramid levels or masks."""
    if image.format != "TIFF":
        return [0]
    frames = []
    for index, frame in enumerate(ImageSequence.Iterator(image)):
        if index >= MAX_PAGES:
            raise ImageDecodeError(f"the file is over the limit of {MAX_PAGES:,} pages; split it")
        if not frame.getexif().get(ExifTags.Base.NewSubfileType, 0) & _AUXILIARY_SUBFILE_BITS:
            frames.append(index)
    return frames or [0]


def read_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, 1 to 8, still to apply to `image`. The TIFF and HEIC decoders apply their own."""
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))
        orientation = int(exif.get(ExifTags.Base.Orientation, 1))
    except Exception:  # Malformed EXIF does not invalidate the pixels.
        return 1
    return orientation if 1 <= orientation <= 8 else 1


def _is_portable(image: Image.Image, data: bytes) -> bool:
    """Return whether `image` is an opaque, upright, 8-bit JPEG or PNG, which every decoder reads identically."""
    is_8_bit = image.format == "JPEG" or (image.format == "PNG" and data[24] == 8)  # Byte 24 is the bit depth.
    return is_8_bit and image.mode in ("RGB", "L") and not image.has_transparency_data and read_orientation(image) == 1


def _choose_scale_flag(image: Image.Image, min_side: int | None, min_long_side: int) -> int:
    """Return the OpenCV flag for the smallest scale at which `image` keeps both minimum sides, or 0 for full scale."""
    if not min_side or image.format not in ("JPEG", "MPO"):
        return 0
    max_factor = min(min(image.size) // min_side, max(image.size) // max(min_side, min_long_side))
    return next((flag for factor, flag in _SCALE_FLAGS.items() if factor <= max_factor), 0)


def _decode_with_opencv(data: bytes, scale_flag: int, frame_index: int) -> RGBImage:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION | scale_flag
    buffer = np.frombuffer(data, np.uint8)
    if frame_index:
        pixels = next(iter(cv2.imdecodemulti(buffer, flags, None, (frame_index, frame_index + 1))[1]), None)
    else:
        pixels = cv2.imdecode(buffer, flags)
    if pixels is None:
        raise ImageDecodeError(_CORRUPT_REASON)
    if pixels.dtype == np.uint16:
        # Scientific cameras store 10, 12 or 14 bits in 16 without scaling them.
        brightest = int(pixels.max())
        max_value = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits)
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / max_value)
    return np.asarray(pixels, np.uint8)


def _decode_with_pillow(image: Image.Image) -> RGBImage:
    """Decode and close `image`. It is converted in strips, because each conversion copies all of its input."""
    image.load()
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _STRIP_HEIGHT):
        strip = image.crop((0, top, image.width, min(top + _STRIP_HEIGHT, image.height)))
        if strip.has_transparency_data:
            rgba, strip = strip.convert("RGBA"), Image.new("RGB", strip.size, "white")
            strip.paste(rgba, mask=rgba)
        pixels[top : top + _STRIP_HEIGHT] = np.asarray(strip.convert("RGB"))
    image.close()
    return pixels


def apply_orientation(pixels: RGBImage, orientation: int) -> RGBImage:
    if orientation > 4:
        pixels = np.asarray(cv2.transpose(pixels), np.uint8)
    if flip := (orientation - 1) % 4:  # A transposed copy is flipped in place.
        pixels = np.asarray(cv2.flip(pixels, {1: 1, 2: -1, 3: 0}[flip], pixels if orientation > 4 else None), np.uint8)
    return pixels
