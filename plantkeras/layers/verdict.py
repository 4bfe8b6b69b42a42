"""The output layer of every exported model: temperature scaling, selective classification and OOD detection."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from plantkeras.predictions import STATUSES

OK, UNCERTAIN, UNFAMILIAR = map(STATUSES.index, ("ok", "uncertain", "unfamiliar"))
CONFIDENCE_TOLERANCE = 0.01
"""Label smoothing keeps a clear label's probability short of 1. An exact bound would then prevent `ok` at 1% errors."""


@keras.saving.register_keras_serializable("plantkeras")
class Verdict(keras.layers.Layer):
    """Converts embeddings and logits to calibrated probabilities and a status.

    - Temperature scaling: `probabilities` is the softmax of the logits divided by `temperature`.
    - Out-of-distribution (OOD) detection: the OOD score is the standardized embedding's residual from the nearest of
      the per-class PCA subspaces (`centres`, `directions`). Above `max_distance`, the status is `unfamiliar` (2).
    - Selective classification: otherwise the model abstains, with `uncertain` (1), if no probability reaches
      `min_confidence`.

    A `multilabel` task has a sigmoid, a Platt scaling and a threshold for each label in place of the softmax. Its
    confidence is the probability that every label is decided correctly: their product, with a Platt scaling of its
    own because labels are not independent. It exceeds the probability of the least certain decision by
    `CONFIDENCE_TOLERANCE` at most. With `grades`, the last logits are the log odds of each grade against the one below.
    A `severity` task has only those, and its classes are the grades.

    Until it is calibrated, the layer is a plain softmax whose status is always `ok` (0).
    The class name, and the names and order of the weights, are stored in model.keras and must not change.

    Args:
        classes: The name of each of the `probabilities`.
        rank: The number of principal components for each class.
        dimension: The number of leading columns of the embedding that the OOD score reads. 0 reads all.
        has_ood_score: False in format 1, whose stored graphs refer to the other two outputs by index.
        task: `multiclass`, `multilabel`, `severity`, or `segmentation`, whose only class has the probability 1.
        grades: The severity grades, from the lowest.
        bounds_confidence: False in stored models whose thresholds were set on a confidence without that bound.

    Inputs:
        A list of the embeddings, shape (batch, dimension), and the logits, shape (batch, logit_count).

    Outputs:
        A dict of `probabilities`, shape (batch, num_classes), int32 `status`, shape (batch,), and `ood_score`,
        shape (batch,), which is divided by `max_distance`: above 1, the status is `unfamiliar`. A `multilabel`
        task adds int32 `labels`, 0 or 1 with shape (batch, num_classes), and `confidence`, shape (batch,).
        `grades` add `severity_probabilities`, shape (batch, num_grades).
    """

    def __init__(
        self,
        classes: Sequence[str],
        rank: int = 1,
        dimension: int = 0,
        has_ood_score: bool = True,
        task: str = "multiclass",
        grades: Sequence[str] = (),
        bounds_confidence: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32"} | kwargs)
        self.classes, self.rank, self.dimension, self.has_ood_score = tuple(classes), rank, dimension, has_ood_score
        self.task, self.grades, self.bounds_confidence = task, tuple(grades), bounds_confidence
        self.subspace_count = len(self.classes) + (task == "multilabel")  # One more for images without a label.

    @property
    def metadata(self) -> dict[str, Any]:
        """What an exported model states about its outputs."""
        metadata = {"classes": list(self.classes)} | self._get_task_config()
        return metadata | ({"thresholds": self.thresholds.numpy().tolist()} if self.task == "multilabel" else {})

    def build(self, input_shapes: Sequence[tuple[Any, ...]]) -> None:
        dimension, num_classes = self.dimension or input_shapes[0][-1], len(self.classes)

        def add_constant(name: str, shape: tuple[int, ...], value: float) -> keras.Variable:
            return self.add_weight(shape, keras.initializers.Constant(value), trainable=False, name=name)

        self.temperature = add_constant("temperature", (), 1)
        self.min_confidence = add_constant("min_confidence", (), 0)
        self.max_distance = add_constant("max_distance", (), 1e30)
        self.mean = add_constant("mean", (dimension,), 0)
        self.scale = add_constant("scale", (dimension,), 1)
        self.centres = add_constant("centres", (self.subspace_count, dimension), 0)
        self.directions = add_constant("directions", (self.subspace_count * self.rank, dimension), 0)
        if self.task == "multilabel":
            self.logit_scale = add_constant("logit_scale", (num_classes,), 1)
            self.logit_bias = add_constant("logit_bias", (num_classes,), 0)
            self.thresholds = add_constant("thresholds", (num_classes,), 0.5)
            self.confidence_scale = add_constant("confidence_scale", (), 1)
            self.confidence_bias = add_constant("confidence_bias", (), 0)
        if self.grades:
            self.grade_scale = add_constant("grade_scale", (len(self.grades) - 1,), 1)
            self.grade_bias = add_constant("grade_bias", (len(self.grades) - 1,), 0)

    def compute_ood_score(self, embeddings: Any) -> Any:
        """Return the mean squared residual, shape (batch,), of `embeddings` from the nearest class subspace."""
        z = (embeddings[:, : self.mean.shape[0]] - self.mean) * self.scale
        bases = ops.reshape(self.directions, (self.subspace_count, self.rank, -1))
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
        outputs = self._compute_probabilities(logits)
        confidence = outputs["confidence"] if "confidence" in outputs else ops.max(outputs["probabilities"], axis=-1)
        is_confident = confidence >= self.min_confidence
        is_in_distribution = ood_scores <= self.max_distance
        status = ops.where(is_in_distribution, ops.where(is_confident, OK, UNCERTAIN), UNFAMILIAR)
        outputs["status"] = ops.cast(status, "int32")
        return outputs | ({"ood_score": ood_scores / self.max_distance} if self.has_ood_score else {})

    def _compute_probabilities(self, logits: Any) -> dict[str, Any]:
        if self.task == "segmentation":
            return {"probabilities": ops.ones_like(logits)}
        outputs = {}
        if grade_count := len(self.grades):
            log_odds = logits[:, 1 - grade_count :] * self.grade_scale + self.grade_bias
            cumulative_sums = ops.matmul(log_odds, np.tri(grade_count, grade_count - 1, -1, np.float32).T)
            outputs["severity_probabilities"] = ops.softmax(cumulative_sums)
            if self.task == "severity":
                return outputs | {"probabilities": outputs["severity_probabilities"]}
            logits = logits[:, : len(self.classes)]
        if self.task != "multilabel":
            return outputs | {"probabilities": ops.softmax(logits / self.temperature)}
        probabilities, is_predicted, log_odds = self.decide_labels(logits)
        confidence = ops.sigmoid(log_odds * self.confidence_scale + self.confidence_bias)
        if self.bounds_confidence:
            least_certain = ops.min(ops.where(is_predicted, probabilities, 1 - probabilities), axis=-1)
            confidence = ops.minimum(confidence, least_certain + CONFIDENCE_TOLERANCE)
        labels = ops.cast(is_predicted, "int32")
        return outputs | {"probabilities": probabilities, "labels": labels, "confidence": confidence}

    def decide_labels(self, logits: Any) -> tuple[Any, Any, Any]:
        """Return each label's probability, whether it is predicted, and the log odds that all are correct."""
        probabilities = ops.sigmoid(logits * self.logit_scale + self.logit_bias)
        is_predicted = probabilities >= self.thresholds
        log_product = ops.sum(ops.log(ops.where(is_predicted, probabilities, 1 - probabilities)), axis=-1)
        return probabilities, is_predicted, log_product - ops.log(ops.maximum(1 - ops.exp(log_product), 1e-6))

    def compute_output_spec(self, inputs: Sequence[Any]) -> dict[str, keras.KerasTensor]:
        shape = (inputs[1].shape[0], len(self.classes))
        outputs = {"probabilities": keras.KerasTensor(shape), "status": keras.KerasTensor(shape[:1], "int32")}
        if self.task == "multilabel":
            outputs |= {"labels": keras.KerasTensor(shape, "int32"), "confidence": keras.KerasTensor(shape[:1])}
        if self.grades:
            outputs["severity_probabilities"] = keras.KerasTensor((shape[0], len(self.grades)))
        return outputs | ({"ood_score": keras.KerasTensor(shape[:1])} if self.has_ood_score else {})

    def get_config(self) -> dict[str, Any]:
        config = {"classes": list(self.classes), "rank": self.rank, "dimension": self.dimension}
        config |= {"has_ood_score": self.has_ood_score, "bounds_confidence": self.bounds_confidence}
        return super().get_config() | config | self._get_task_config()

    def _get_task_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {} if self.task == "multiclass" else {"task": self.task}
        return config | ({"grades": list(self.grades)} if self.grades else {})

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Verdict:
        defaults: dict[str, Any] = {"has_ood_score": False, "bounds_confidence": False}
        return cls(**defaults | config)
