"""A temporary file of patch embeddings, which training reads in any order in constant memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedRandom
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from plantkeras.utils.arrays import Indices
from plantkeras.utils.files import get_cache_directory

type Patches = NDArray[np.float16]

MAX_PATCH_BYTES = 2 * 10**9
"""The limit on this file, and separately on the patch embeddings that the cache keeps."""
_KEY_BYTES = 1024
"""An upper bound on what the cache stores for each image beside its patches."""


@dataclass(frozen=True)
class PatchFile:
    """Rows of `shape` (positions, channels). A memory map would count every page that was read as resident."""

    file: BufferedRandom
    shape: tuple[int, int]

    def read_rows(self, rows: Indices) -> Patches:
        """Return an array of shape (len(rows), positions, channels)."""
        result = np.empty((len(rows), *self.shape), np.float16)
        for row, target in zip(rows.tolist(), result, strict=True):
            self.file.seek(row * target.nbytes)
            self.file.readinto(target)
        return result


@contextmanager
def write_patch_file(batches: Iterable[Patches], shape: Sequence[int]) -> Iterator[PatchFile]:
    """Yield a file of `batches`, whose rows have `shape` (grid rows, grid columns, channels), and then delete it."""
    with TemporaryFile(dir=get_cache_directory("patches")) as file:
        file.writelines(batch.data for batch in batches)
        yield PatchFile(file, (math.prod(shape[:-1]), shape[-1]))


def compute_max_row_count(shape: Sequence[int]) -> int:
    """Return the number of images with patches of `shape` that fit in `MAX_PATCH_BYTES`."""
    return MAX_PATCH_BYTES // (math.prod(shape) * np.dtype(np.float16).itemsize + _KEY_BYTES)
