"""Assignment of fitted heads to the layers of a network."""

import keras
import numpy as np

from plantkeras.models.factory import get_embedding_norm_layer
from plantkeras.training.probe.inputs import ProbeTransform
from plantkeras.training.probe.patch_head import PatchFit
from plantkeras.training.probe.ridge import LinearHead
from plantkeras.utils.arrays import Floats


def assign_head_weights(
    network: keras.Model, transform: ProbeTransform, linear: LinearHead, patch: PatchFit | None, patch_scale: Floats
) -> None:
    """Make `network` compute the head `linear`, on the coordinates of `transform`, plus `patch_scale` × `patch`."""
    linear_kernel, bias = transform.restore_kernel(linear.kernel), linear.bias
    if norm_layer := get_embedding_norm_layer(network):
        _assign_standardization(norm_layer, transform.mean, transform.std)
    else:
        linear_kernel = linear_kernel / transform.std[:, np.newaxis]
        bias = bias - transform.mean @ linear_kernel
    logits_layer = network.get_layer("logits")
    if not bias.size:  # No head has logits.
        return
    kernel = np.zeros(logits_layer.kernel.shape, np.float32)
    kernel[: len(linear_kernel)] = linear_kernel
    if patch:
        _assign_standardization(network.get_layer("patch_norm"), patch.mean, patch.std)
        network.get_layer("patch_dense").set_weights(patch.dense)
        kernel[len(linear_kernel) :], bias = patch_scale * patch.head.kernel, bias + patch_scale * patch.head.bias
    logits_layer.set_weights([kernel, bias])


def restore_features(network: keras.Model, transform: ProbeTransform, standardized: Floats) -> Floats:
    """Return the output of the layer `features`, given the leading columns of `standardized` embeddings."""
    columns = slice(standardized.shape[1])
    is_standardized = get_embedding_norm_layer(network) is not None
    return standardized if is_standardized else standardized * transform.std[columns] + transform.mean[columns]


def _assign_standardization(layer: keras.layers.BatchNormalization, mean: Floats, std: Floats) -> None:
    gamma = np.sqrt(std**2 + layer.epsilon) / std  # Cancels the layer's epsilon.
    layer.set_weights([gamma, np.zeros_like(mean), mean, std**2])
