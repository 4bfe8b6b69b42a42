"""Batch normalization with a momentum that suits small data sets."""

from typing import Any

import keras


def create_batch_norm(name: str, **kwargs: Any) -> keras.layers.BatchNormalization:
    """Return a layer with momentum 0.9. At the default of 0.99, its statistics need about 500 steps to converge."""
    return keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=name, **kwargs)
