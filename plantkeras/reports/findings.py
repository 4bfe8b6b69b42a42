"""What a report says about its data, including how far its test images are known to be independent of training."""

from collections.abc import Sequence
from dataclasses import dataclass

from plantkeras.datasets.manifest import Sample
from plantkeras.deduplication.grouping import format_default_group
from plantkeras.utils.text import format_count


@dataclass(frozen=True)
class Independence:
    """The comparison of the test images with the training images.

    Attributes:
        is_checked: Whether the training images were known, so that they and their groups are not in the test.
        unchecked: A sentence on each way in which a test image may still depend on a training image.
    """

    is_checked: bool
    unchecked: Sequence[str]


UNKNOWN_TRAINING_DATA = Independence(
    False,
    [
        "Not checked: whether the model was trained on these images. A model file outside its run does not record "
        "its training images, so none is left out, and the metrics may be inflated. Evaluate the run directory instead."
    ],
)


@dataclass(frozen=True)
class Findings:
    """The sentences on a data set that accompany its metrics.

    Attributes:
        independence: The comparison of the test images with the training images.
        shortcuts: A warning for each shortcut that the audit found.
        audit: The audit's summary and its other findings. They name no file.
        messages: Notes on how the source was read and split.
    """

    independence: Independence = UNKNOWN_TRAINING_DATA
    shortcuts: Sequence[str] = ()
    audit: Sequence[str] = ()
    messages: Sequence[str] = ()

    @property
    def notes(self) -> list[str]:
        """`audit` and `messages`, without those that `independence` repeats."""
        return [line for line in (*self.audit, *self.messages) if line not in self.independence.unchecked]


def describe_independence(
    test: Sequence[Sample], training: Sequence[Sample], messages: Sequence[str] = ()
) -> Independence:
    """Return the independence of a test from which the groups of `training` were excluded.

    Args:
        test: The grouped samples that are scored, on their labels or their masks.
        training: The grouped training and validation samples.
        messages: Further limits of the comparison, from `find_prior_splits`.
    """
    unchecked = []
    if any(sample.group in ("", format_default_group(sample)) for sample in (*test, *training)):
        unchecked.append(
            "Not checked: whether a test leaf was also photographed for training, from another side or on another "
            "day. That needs a group, such as a leaf or plant id, for every training and test image."
        )
    masked_hashes = {sample.sha256 for sample in test if sample.label_mask_path}
    if count := len(masked_hashes & {sample.sha256 for sample in training}):
        unchecked.append(
            f"The model learned the labels, though not the masks, of {format_count(count, 'image')} with a test mask."
        )
    return Independence(True, [*unchecked, *messages])
