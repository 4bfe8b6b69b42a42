"""Grade normalization: merges the spellings of one grade, and checks that the grades can be ordered."""

from dataclasses import replace

from plantkeras.datasets.grades import GradeOrderError, order_grades, unify_grades
from plantkeras.datasets.manifest import Manifest
from plantkeras.errors import InputError
from plantkeras.utils.text import format_count, quote_names

MAX_GRADES = 101
"""Every whole percentage."""


def normalize_grades(manifest: Manifest, *, has_only_grades: bool) -> Manifest:
    """Give each grade of `manifest` its most frequent spelling, and log their order.

    Args:
        manifest: Samples whose labels have their final spelling.
        has_only_grades: Whether each label is a grade, which `rename` may have changed.

    Raises:
        InputError: If a grade cannot be ordered, or there are more than `MAX_GRADES`.
    """
    samples = [replace(each, severity=each.label) for each in manifest.samples] if has_only_grades else manifest.samples
    if not (graded := [sample for sample in samples if sample.severity and not sample.excluded]):
        return manifest
    try:
        spellings = unify_grades(sample.severity for sample in graded)
    except GradeOrderError as error:
        sample = next(sample for sample in graded if sample.severity == error.grade)
        raise InputError(f"{sample.origin or sample.path}: {error}") from None
    grades = order_grades(spellings.values())
    if len(grades) > MAX_GRADES:
        raise InputError(
            f"found {len(grades):,} grades ({quote_names(grades, 3)}), and the limit is {MAX_GRADES}. "
            "Check --severity-column, or bin the values into ranges such as 5-10%."
        )
    samples = [replace(sample, severity=spellings.get(sample.severity, sample.severity)) for sample in samples]
    if has_only_grades:
        samples = [replace(sample, label=sample.severity) for sample in samples]
    message = f"Grades, from the lowest: {quote_names(grades, 12)}."
    if ungraded_count := len(manifest.included_samples) - len(graded):
        message += f" No grade is given for {format_count(ungraded_count, 'image')}."
    return Manifest(samples, [*manifest.messages, message])
