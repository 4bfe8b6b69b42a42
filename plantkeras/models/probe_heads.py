"""The layers after a backbone that has patches: a linear head on its embedding, and a head on each patch."""

from collections.abc import Sequence

from keras import KerasTensor, layers

from plantkeras.layers import SquareRoot
from plantkeras.layers.batch_norm import create_batch_norm
from plantkeras.models.parts import logits

PATCH_HEAD_COUNT, PATCH_UNITS = 5, 64
"""The patch head is an ensemble, with a member for each fold of the cross-validation."""


def add_probe_heads(
    ood_parts: Sequence[KerasTensor], other_parts: Sequence[KerasTensor], patches: KerasTensor, num_classes: int
) -> KerasTensor:
    """Return the logits, shape (batch, num_classes), which are the sum of both heads.

    Args:
        ood_parts: The start of the embedding, which is all that the OOD detector reads. Each is (batch, dimension).
        other_parts: The rest. Cross-validation weights each of these, and the former as one.
        patches: The input of the patch head, shape (batch, rows, columns, channels).
        num_classes: The number of logits.
    """
    parts = [layers.Concatenate(name="ood_features")(ood_parts), *other_parts]
    features = create_batch_norm("features")(layers.Concatenate(name="pool")(parts))
    patch_features = pool_patches(create_batch_norm("patch_norm")(patches))
    return logits(layers.Concatenate(name="head_features")([features, patch_features]), num_classes)


def pool_patches(patches: KerasTensor) -> KerasTensor:
    """Apply a dense layer to standardized `patches`. Return its means, then its maxima: (batch, 2 × all units)."""
    x = layers.Dense(PATCH_HEAD_COUNT * PATCH_UNITS, activation="relu", name="patch_dense")(patches)
    means = SquareRoot(name="patch_root")(layers.GlobalAveragePooling2D(name="patch_mean")(x))
    return layers.Concatenate(name="patch_features")([means, layers.GlobalMaxPooling2D(name="patch_max")(x)])
