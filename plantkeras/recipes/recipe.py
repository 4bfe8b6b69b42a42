"""Every setting of a training run, with its type and range."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, json

type View = Literal["colour", "grey", "segmented"]
type LiteRTPrecision = Literal["float32", "int8-weights", "int8"]

VIEWS = get_args(View.__value__)

Count = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
NonNegativeFloat = Annotated[float, Meta(ge=0, le=1e9)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Fraction = Annotated[float, Meta(gt=0, lt=1)]

_FROZEN_KEYS = {"penalty", "copies"}
_END_TO_END_KEYS = {
    *("epochs", "batch_size", "patience", "precision", "optimizer", "learning_rate", "momentum", "weight_decay"),
    *("schedule", "decay_steps", "decay_rate", "warmup_epochs", "clip_norm"),
}


class Recipe(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The hyperparameters of a run. Field names are the keys of TOML files, `--set` and config.json."""

    name: str = ""
    description: str = ""

    model: str
    """A builder in `plantkeras.models`."""
    network: dict[str, Any] = {}
    """Further arguments of that builder."""
    image_size: Annotated[int, Meta(ge=1, le=512)] = 224
    """The side of the square whose area the model's input has."""
    aspect_ratio: Annotated[float, Meta(ge=0, le=4)] = 1.0
    """The input's width over its height, at least 1. 0 takes it from the data."""
    views: Annotated[tuple[View, ...], Meta(min_length=1, max_length=2)] = ("colour",)
    pretrained: bool = False
    init_from: str = ""
    """An earlier run whose weights initialize the model."""

    frozen: bool = False
    """Freeze the backbone, and fit a linear probe on cached embeddings."""
    penalty: NonNegativeFloat = 0.0
    """The linear probe's L2 penalty. 0 chooses it by cross-validation."""

    mask_steps: NonNegativeInt = 0
    """The number of batches that train the decoder of `--masks`. 0 takes it from the number of masks."""

    epochs: Count = 30
    batch_size: Count = 32
    """The global batch size, over all replicas."""
    optimizer: Literal["sgd", "adam"] = "adam"
    learning_rate: Rate = 1e-4
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 0.0
    """Adds weight_decay / 2 × Σw² over every kernel to the mean loss."""
    schedule: Literal["constant", "step", "cosine"] = "constant"
    decay_steps: Count = 3000
    decay_rate: Rate = 0.1
    warmup_epochs: NonNegativeFloat = 0.0
    clip_norm: NonNegativeFloat = 0.0
    """The largest global gradient norm. 0 does not clip."""
    patience: NonNegativeInt = 0
    """Stop after this many epochs without a better validation score. 0 never stops early."""

    augment: tuple[str, ...] = ()
    """Augmentations from `plantkeras.training.input_pipeline.augmentation`, applied in order to training images."""
    copies: NonNegativeInt = 0
    """The number of augmented variants of each image that the linear probe also trains on."""
    balance: bool = True
    """Weight each class inversely to its frequency."""

    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    val_share: Fraction = 0.1
    test_share: Fraction = 0.2

    max_error: Fraction = 0.01
    """The target error rate among `ok` predictions, on in-distribution images."""
    familiar_share: Fraction = 0.975
    """The fraction of in-distribution images that the OOD threshold accepts."""

    precision: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"] = "auto"
    litert: LiteRTPrecision = "float32"
    """The precision of model.onnx, the file that is calibrated and scored, and of model.tflite."""
    tensorboard: bool = False

    def uses_key(self, key: str) -> bool:
        """Return whether `key` has any effect, given the other settings."""
        if self.frozen and key in ("augment", "copies"):
            return bool(self.augment and self.copies)
        return key not in (_END_TO_END_KEYS if self.frozen else _FROZEN_KEYS)


DEFAULTS: dict[str, Any] = json.decode(json.encode(Recipe(model="")))
"""The default value of each key, as config.json stores it."""
