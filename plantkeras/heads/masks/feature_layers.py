"""The recipes that can learn masks, and the layers that their decoder reads."""

from plantkeras.errors import InputError
from plantkeras.recipes.recipe import Recipe

type FeatureLayers = tuple[tuple[str, ...], ...]
"""The names of the layers at strides 2, 4, 8 and 16."""

_MOBILENET_WIDE: FeatureLayers = (
    ("block_0_0",),
    ("block_1_1_residual",),
    ("block_2_2_residual",),
    ("block_3_3_residual", "block_4_1_residual"),
)
_VGG16: FeatureLayers = (("block2_conv2",), ("block3_conv3",), ("block4_conv3",), ("block5_conv3",))
FEATURE_LAYERS: dict[str, FeatureLayers] = {
    "mobilenet_dinov2": _MOBILENET_WIDE,
    "mobilenet_dinov2_peaks": _MOBILENET_WIDE,
    "mobilenet_v3_wide": _MOBILENET_WIDE,
    "mobilenet_v3": (("block_0_0",), ("block_1_1",), ("block_2_2",), ("block_3_3", "block_4_1")),
    "resnet34": (("stem",), ("stage1_block3",), ("stage2_block4",), ("stage3_block6",)),
    "vgg16": _VGG16,
    "vgg16_gap": _VGG16,
}


def require_mask_support(recipe: Recipe) -> None:
    """Raise `InputError` unless a decoder can be added to the network of `recipe`."""
    if recipe.model not in FEATURE_LAYERS or recipe.views != ("colour",):
        raise InputError(
            f"--masks needs views=colour and one of the models {', '.join(FEATURE_LAYERS)}, not model={recipe.model} "
            f"with views={','.join(recipe.views)}. Use --recipe accurate or --recipe fast."
        )
