"""JPEG and PNG decoding with EXIF orientation, in TensorFlow ops. A parity test compares it with `images.codec`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from plantkeras.images.preprocessing import DECODE_MARGIN

ORIENTATION_TAG = 0x0112
JPEG_REDUCTIONS = (1, 2, 4, 8)
PNG_WHITE_LEVELS = tuple(2.0**bits - 1 for bits in (8, 10, 12, 14, 16))


def decode_and_resize(data: tf.Tensor, shape: tuple[int, int]) -> tf.Tensor:
    """Decode the scalar string `data` to uint8 RGB of shape (*shape, 3), oriented as `Preprocessor` orients it."""
    is_jpeg = tf.io.is_jpeg(data)
    pixels, exif = tf.cond(is_jpeg, lambda: _read_jpeg(data, shape), lambda: _read_png(data))
    size = tf.cond(is_jpeg, lambda: tf.io.extract_jpeg_shape(data), lambda: tf.shape(pixels))
    orientation = _read_orientation(exif)
    transpose, flip = orientation > 4, (orientation - 1) % 4
    rotate = tf.where(transpose, size[1] > size[0], size[0] > size[1]) & (shape[0] != shape[1])
    # Downscaling comes first, which is cheaper, so it targets the shape that the transpositions turn into `shape`.
    pixels = tf.raw_ops.ResizeArea(images=pixels[tf.newaxis], size=tf.where(transpose ^ rotate, shape[::-1], shape))[0]
    pixels = _transpose_and_flip(tf.cast(tf.round(pixels), tf.uint8), transpose, flip >= 2, (flip == 1) | (flip == 2))
    return tf.ensure_shape(_transpose_and_flip(pixels, rotate, rotate, False), (*shape, 3))


def _transpose_and_flip(pixels: tf.Tensor, transpose: Any, flip_rows: Any, flip_columns: Any) -> tf.Tensor:
    """Apply to `pixels`, in this order, each operation whose scalar boolean argument is true."""
    pixels = tf.transpose(pixels, tf.where(transpose, (1, 0, 2), (0, 1, 2)))
    pixels = tf.where(flip_rows, tf.reverse(pixels, [0]), pixels)
    return tf.where(flip_columns, tf.reverse(pixels, [1]), pixels)


def _read_jpeg(data: tf.Tensor, shape: tuple[int, int]) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the pixels, downscaled by the decoder to no less than `DECODE_MARGIN` × `shape`, and the EXIF block."""
    size = tf.io.extract_jpeg_shape(data)[:2]
    max_ratio = tf.minimum(tf.reduce_min(size) // shape[0], tf.reduce_max(size) // shape[1]) // DECODE_MARGIN
    halvings = tf.reduce_sum(tf.cast(max_ratio >= JPEG_REDUCTIONS[1:], tf.int32))
    decode = partial(tf.io.decode_jpeg, data, channels=3, dct_method="INTEGER_ACCURATE")
    pixels = tf.switch_case(halvings, [partial(decode, ratio=ratio) for ratio in JPEG_REDUCTIONS])

    def is_exif(offset: tf.Tensor) -> tf.Tensor:
        return (_read_bytes(data, offset, 2) == b"\xff\xe1") & (_read_bytes(data, offset + 4, 6) == b"Exif\0\0")

    def is_in_header(offset: tf.Tensor) -> tf.Tensor:
        return (_read_bytes(data, offset, 1) == b"\xff") & (_read_bytes(data, offset + 1, 1) != b"\xda")

    def skip_segment(offset: tf.Tensor) -> tf.Tensor:
        is_padding = _read_bytes(data, offset + 1, 1) == b"\xff"
        return tf.where(is_padding, offset + 1, offset + 2 + _read_uint(data, offset + 2, 2))

    offset = _scan_offsets(2, lambda offset: is_in_header(offset) & ~is_exif(offset), skip_segment)
    return pixels, tf.where(is_exif(offset), _read_bytes(data, offset + 10, _read_uint(data, offset + 2, 2)), b"")


def _read_png(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the pixels, composited on white, and the EXIF block."""
    with tf.control_dependencies([tf.Assert(_read_bytes(data, 1, 3) == b"PNG", ["Send a JPEG or PNG image."])]):
        rgba = tf.cast(tf.io.decode_png(data, channels=4, dtype=tf.uint16), tf.float32)
    color, alpha = tf.split(rgba, (3, 1), axis=-1)
    # Where a file of under 8 bits has no transparency, TensorFlow returns an alpha channel that is not opaque.
    has_alpha = (_read_uint(data, 25, 1) >= 4) | (_read_png_chunk(data, b"tRNS") != b"")
    max_value = PNG_WHITE_LEVELS[-1]
    # Scientific cameras put 10, 12 or 14 bits into 16 without scaling them.
    white = tf.reduce_min(tf.where(tf.reduce_max(color) <= PNG_WHITE_LEVELS, PNG_WHITE_LEVELS, max_value))
    white = tf.where((_read_uint(data, 24, 1) == 16) & ~has_alpha, white, max_value)
    darkness = (1 - color / white) * tf.where(has_alpha, alpha / max_value, 1.0)
    return tf.cast(tf.round(255 * (1 - darkness)), tf.uint8), _read_png_chunk(data, b"eXIf")


def _read_png_chunk(data: tf.Tensor, chunk_type: bytes) -> tf.Tensor:
    """Return the content of the chunk `chunk_type`, or b"" if none precedes the pixel data."""

    def is_other_chunk(offset: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(_read_bytes(data, offset + 4, 4) != [chunk_type, b"IDAT", b""])

    offset = _scan_offsets(8, is_other_chunk, lambda offset: offset + 12 + _read_uint(data, offset, 4))
    content = _read_bytes(data, offset + 8, _read_uint(data, offset, 4))
    return tf.where(_read_bytes(data, offset + 4, 4) == chunk_type, content, b"")


def _read_orientation(exif: tf.Tensor) -> tf.Tensor:
    """Return the orientation in the first TIFF directory of `exif`, or 1 if it is absent or invalid."""
    read_uint = partial(_read_uint, exif, little_endian=_read_bytes(exif, 0, 2) == b"II")
    first = read_uint(4, 4) + 2
    end = first + 12 * read_uint(first - 2, 2)
    entry = _scan_offsets(first, lambda i: (i < end) & (read_uint(i, 2) != ORIENTATION_TAG), lambda i: i + 12)
    is_long = read_uint(entry + 2, 2) == 4  # The standard asks for two bytes, but some cameras write four.
    value = tf.where(is_long, read_uint(entry + 8, 4), read_uint(entry + 8, 2))
    return tf.where((entry < end) & (value >= 1) & (value <= 8), value, tf.ones_like(value))


def _scan_offsets(start: tf.Tensor | int, condition: Callable, step: Callable) -> tf.Tensor:
    """Apply `step` to an offset from `start` while `condition` holds. Callers only advance, so any file terminates."""
    return tf.while_loop(condition, lambda i: [tf.reshape(step(i), ())], [tf.cast(start, tf.int64)])[0]


def _read_bytes(data: tf.Tensor, offset: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Return `length` bytes of `data` from `offset`, truncated at its end."""
    offset = tf.minimum(tf.cast(offset, tf.int64), tf.cast(tf.strings.length(data), tf.int64))
    return tf.reshape(tf.strings.substr(data, offset, tf.cast(length, tf.int64)), ())


def _read_uint(data: tf.Tensor, offset: tf.Tensor | int, width: int, little_endian: Any = False) -> tf.Tensor:
    """Return the unsigned integer of `width` bytes at `offset` in `data`."""
    digits = tf.cast(tf.io.decode_raw(_read_bytes(data, offset, width), tf.uint8, fixed_length=width), tf.int64)
    multipliers = [256**index for index in range(width)]
    return tf.reduce_sum(digits * tf.where(little_endian, tf.constant(multipliers, tf.int64), multipliers[::-1]))
