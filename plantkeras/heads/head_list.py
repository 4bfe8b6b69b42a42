"""The heads of one model, whose logits and targets are concatenated in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.intervals import Metrics
from plantkeras.heads.base import Head, ModelOutputs
from plantkeras.heads.labeled_predictions import LabeledPredictions
from plantkeras.heads.logit_head import LogitHead
from plantkeras.predictions import STATUSES, Prediction
from plantkeras.utils.arrays import Floats, Indices


@dataclass(frozen=True)
class HeadList:
    """Each method combines those of `Head` or `LogitHead`. The first head gives the strata, weights and correctness."""

    heads: tuple[Head, ...]

    def __iter__(self) -> Iterator[Head]:
        return iter(self.heads)

    @property
    def first(self) -> Head:
        return self.heads[0]

    @cached_property
    def logit_heads(self) -> list[tuple[LogitHead, slice]]:
        """Each head that has logits, with its columns of the logits and of the targets."""
        heads = [head for head in self if isinstance(head, LogitHead)]
        offsets = accumulate((head.logit_count for head in heads), initial=0)
        return list(zip(heads, starmap(slice, pairwise(offsets)), strict=True))

    @property
    def logit_count(self) -> int:
        return sum(head.logit_count for head in self)

    @property
    def metadata(self) -> dict[str, Any]:
        return {key: value for head in self for key, value in head.metadata.items()}

    def encode_targets(self, samples: Sequence[Sample]) -> Floats:
        targets = np.empty((len(samples), self.logit_count), np.float32)
        for head, columns in self.logit_heads:
            targets[:, columns] = head.encode_targets(samples)
        return targets

    def encode_strata(self, targets: Floats) -> Indices:
        return self.first.encode_strata(targets[:, : self.first.logit_count])

    def compute_sample_weights(self, targets: Floats, *, balance: bool) -> Floats:
        head, columns = self.logit_heads[0]
        return head.compute_sample_weights(targets[:, columns], balance=balance)

    def compute_loss(self, targets: Any, logits: Any, label_smoothing: float = 0) -> tuple[Any, Any]:
        (loss, is_correct), *others = (
            head.compute_loss(targets[..., columns], logits[..., columns], label_smoothing)
            for head, columns in self.logit_heads
        )
        return sum((other_loss for other_loss, _ in others), loss), is_correct

    def decode_outputs(self, outputs: ModelOutputs) -> Prediction:
        """Return the prediction for one image. A model of format 1 has no `ood_score`."""
        fields = {name: value for head in self for name, value in head.decode_outputs(outputs).items()}
        extra = {name: fields.pop(name) for name in list(fields) if name not in Prediction.__dataclass_fields__}
        ood_score = float(outputs["ood_score"]) if "ood_score" in outputs else None
        return Prediction(status=STATUSES[outputs["status"]], ood_score=ood_score, extra=extra, **fields)

    def list_explained_scores(self, prediction: Prediction) -> dict[str, Floats]:
        return {
            name: np.pad(weights, (columns.start, self.logit_count - columns.stop))
            for head, columns in self.logit_heads
            for name, weights in head.list_explained_scores(prediction).items()
        }

    def compute_metrics(self, predictions: LabeledPredictions) -> Metrics:
        return {key: value for head, _ in self.logit_heads for key, value in head.compute_metrics(predictions).items()}

    def select_scored(self, metrics: Metrics) -> list[Head]:
        """Return the heads whose own metrics are among a split's `metrics`."""
        return [head for head in self if head.is_scored(metrics)]
