"""The model registry: the builders that a recipe's `model` can name."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import keras
import msgspec

from plantkeras.errors import InputError, make_unknown_name_error

type Builder = Callable[..., keras.Model]


class ModelSpec(NamedTuple):
    """A registry entry.

    Attributes:
        builder: Takes the number of classes by position and the keywords `image_size` and `views`, and returns a flat
            Functional model. Its inputs are `photo` and, for a segmented view, `segmented`: RGB from 0 to 255, shape
            (batch, height, width, 3). Its output is the Dense layer `logits`, shape (batch, num_classes),
            which reads the layer `features`, shape (batch, dimension). Without the keyword `aspect_ratio`, its
            inputs are always square.
        min_size: The smallest valid `image_size`, and the smallest height of a landscape input.
        tiny: Keyword arguments that make the model small enough for tests.
        scales_columns: Whether a frozen recipe scales each column of the embedding to unit variance. Otherwise the
            columns of each concatenated part share one scale.
    """

    builder: Builder
    min_size: int
    tiny: Mapping[str, Any]
    scales_columns: bool = True


REGISTRY: dict[str, ModelSpec] = {}


def register[B: Builder](*, min_size: int, tiny: Mapping[str, Any], scales_columns: bool = True) -> Callable[[B], B]:
    """Return a decorator that registers a builder under its own name. See `ModelSpec` for the arguments.

    The decorated builder validates its keyword arguments against their annotations.
    """

    def register_builder(builder: B) -> B:
        @functools.wraps(builder)
        def build_model(*args: Any, **kwargs: Any) -> keras.Model:
            _validate_arguments(builder, kwargs, min_size)
            return builder(*args, **kwargs)

        REGISTRY[builder.__name__] = ModelSpec(build_model, min_size, tiny, scales_columns)
        return cast(B, build_model)

    return register_builder


def create_model(name: str, num_classes: int, **arguments: Any) -> keras.Model:
    """Build the registered model `name` with `num_classes` logits, passing `arguments` to its builder."""
    return _get_spec(name).builder(num_classes, **arguments)


def get_max_aspect_ratio(name: str, image_size: int) -> float:
    """Return the largest `aspect_ratio` that the registered model `name` accepts at `image_size`."""
    spec = _get_spec(name)
    is_supported = "aspect_ratio" in inspect.signature(spec.builder).parameters
    return max(1, (image_size / spec.min_size) ** 2) if is_supported else 1


def _get_spec(name: str) -> ModelSpec:
    if name not in REGISTRY:
        raise make_unknown_name_error("model", name, REGISTRY)
    return REGISTRY[name]


def _validate_arguments(builder: Builder, arguments: Mapping[str, Any], min_size: int) -> None:
    name, parameters = builder.__name__, inspect.signature(builder).parameters
    if "aspect_ratio" in arguments and "aspect_ratio" not in parameters:
        raise InputError(
            f"{name} takes square inputs only, not aspect_ratio={arguments['aspect_ratio']}. Use aspect_ratio=1."
        )
    for key, value in arguments.items():
        if key not in parameters:
            raise make_unknown_name_error(f"{name} argument", key, parameters)
        try:
            msgspec.convert(value, parameters[key].annotation)
        except msgspec.ValidationError as error:
            default = parameters[key].default
            advice = "" if default is inspect.Parameter.empty else f" The default is {default!r}."
            raise InputError(f"{key}={value!r} is invalid for {name}. {error}.{advice}") from None
    aspect_ratio = arguments.get("aspect_ratio", 1)
    required_size = math.ceil(min_size * math.sqrt(aspect_ratio))
    if (size := arguments.get("image_size", required_size)) < required_size:
        condition = "" if aspect_ratio == 1 else f" at aspect_ratio={aspect_ratio:g}"
        raise InputError(f"image_size={size} is too small for {name}{condition}. Use {required_size} or more.")
