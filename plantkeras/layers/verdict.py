"""The output layer of every exported model: the outputs of its heads, and the status."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from plantkeras.predictions import STATUSES

OK, UNCERTAIN, UNFAMILIAR = map(STATUSES.index, ("ok", "uncertain", "unfamiliar"))


@keras.saving.register_keras_serializable("plantkeras")
class Verdict(keras.layers.Layer):
    """Converts embeddings and logits to calibrated outputs and a status.

    - Each head that has logits adds its weights to this layer, and computes its own outputs.
    - Out-of-distribution (OOD) detection: the OOD score is the standardized embedding's residual from the nearest of
      the per-class PCA subspaces (`centres`, `directions`). Above `max_distance`, the status is `unfamiliar` (2).
    - Selective classification: otherwise the model abstains, with `uncertain` (1), if the output `confidence`, or
      else the highest probability, is below `min_confidence`.

    Until it is calibrated, the status is always `ok` (0).
    The class name, and the order of the weights, are stored in model.keras and must not change.

    Args:
        classes: The name of each of the `probabilities`.
        rank: The number of principal components for each class.
        dimension: The number of leading columns of the embedding that the OOD score reads. 0 reads all.
        has_ood_score: False in format 1, whose stored graphs refer to the other two outputs by index.
        **kwargs: The `name`, `trainable` and `dtype` of any layer, and the rest of the heads' `metadata`.

    Inputs:
        A list of the embeddings, shape (batch, dimension), and the logits, shape (batch, logit_count).

    Outputs:
        A dict of the heads' outputs, including `probabilities` of shape (batch, num_classes), int32 `status` of shape
        (batch,), and `ood_score` of shape (batch,), which is divided by `max_distance`.
    """

    def __init__(
        self, classes: Sequence[str], rank: int = 1, dimension: int = 0, has_ood_score: bool = True, **kwargs: Any
    ) -> None:
        from plantkeras.heads import restore_heads

        layer_arguments = {key: kwargs.pop(key) for key in ("name", "trainable", "dtype") if key in kwargs}
        super().__init__(**{"dtype": "float32"} | layer_arguments)
        self.rank, self.dimension, self.has_ood_score = rank, dimension, has_ood_score
        self.classes, self.heads = tuple(classes), restore_heads({"classes": classes, **kwargs})

    @property
    def metadata(self) -> dict[str, Any]:
        """What an exported model states about its outputs."""
        calibrated = (head.get_calibrated_metadata(self) for head, _ in self.heads.logit_heads)
        return self.heads.metadata | {key: value for each in calibrated for key, value in each.items()}

    def build(self, input_shapes: Sequence[tuple[Any, ...]]) -> None:
        dimension, subspace_count = self.dimension or input_shapes[0][-1], self.heads.first.stratum_count

        def add_constant(name: str, value: Any) -> keras.Variable:
            initializer = np.asarray(value, np.float32)
            return self.add_weight(initializer.shape, lambda *_, **__: initializer, trainable=False, name=name)

        self.temperature = add_constant("temperature", 1)
        self.min_confidence = add_constant("min_confidence", 0)
        self.max_distance = add_constant("max_distance", 1e30)
        self.mean = add_constant("mean", np.zeros(dimension))
        self.scale = add_constant("scale", np.ones(dimension))
        self.centres = add_constant("centres", np.zeros((subspace_count, dimension)))
        self.directions = add_constant("directions", np.zeros((subspace_count * self.rank, dimension)))
        for head, _ in self.heads.logit_heads:
            for name, value in head.output_weights.items():
                setattr(self, name, add_constant(name, value))

    def compute_ood_score(self, embeddings: Any) -> Any:
        """Return the mean squared residual, shape (batch,), of `embeddings` from the nearest class subspace."""
        z = (embeddings[:, : self.mean.shape[0]] - self.mean) * self.scale
        bases = ops.reshape(self.directions, (self.centres.shape[0], self.rank, -1))
        origins = ops.sum(bases * ops.expand_dims(self.centres, 1), axis=-1)
        projections = ops.reshape(ops.matmul(z, ops.transpose(self.directions)), (-1, *bases.shape[:2])) - origins
        squared_distances = (
            ops.sum(ops.square(z), axis=-1, keepdims=True)
            - 2 * ops.matmul(z, ops.transpose(self.centres))
            + ops.sum(ops.square(self.centres), axis=-1)
        )
        return ops.min(squared_distances - ops.sum(ops.square(projections), axis=-1), axis=-1) / z.shape[-1]

    def call(self, inputs: Sequence[Any]) -> dict[str, Any]:
        embeddings, logits = inputs
        return self.apply_thresholds(logits, self.compute_ood_score(embeddings))

    def apply_thresholds(self, logits: Any, ood_scores: Any) -> dict[str, Any]:
        """Return the layer's outputs for `logits`, shape (batch, logit_count), and `ood_scores`, shape (batch,)."""
        outputs = {"probabilities": ops.reshape(ops.ones_like(ood_scores), (-1, 1))}  # Unless a head has classes.
        for head, columns in self.heads.logit_heads:
            outputs |= head.compute_outputs(self, logits[:, columns])
        confidence = outputs["confidence"] if "confidence" in outputs else ops.max(outputs["probabilities"], axis=-1)
        is_confident = confidence >= self.min_confidence
        is_in_distribution = ood_scores <= self.max_distance
        status = ops.where(is_in_distribution, ops.where(is_confident, OK, UNCERTAIN), UNFAMILIAR)
        outputs["status"] = ops.cast(status, "int32")
        return outputs | ({"ood_score": ood_scores / self.max_distance} if self.has_ood_score else {})

    def get_config(self) -> dict[str, Any]:
        config = {"rank": self.rank, "dimension": self.dimension, "has_ood_score": self.has_ood_score}
        return super().get_config() | config | self.heads.metadata

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Verdict:
        defaults: dict[str, Any] = {"has_ood_score": False}
        return cls(**defaults | config)
