"""Resampling of rows, for estimators that take no sample weights."""

import numpy as np
from numpy.typing import NDArray


def oversample_rows(is_minority: NDArray[np.bool]) -> NDArray[np.intp]:
    """Return every row index, with those of `is_minority` repeated until they are about half of the result."""
    repeat_count = max(1, int(np.sum(~is_minority)) // max(1, int(np.sum(is_minority))))
    return np.repeat(np.arange(len(is_minority)), np.where(is_minority, repeat_count, 1))
