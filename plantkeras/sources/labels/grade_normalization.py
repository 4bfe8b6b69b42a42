"""Grade normalization: merges the spellings of one grade, and checks that the grades can be ordered."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from plantkeras.datasets.grades import (
    GradeOrderError,
    is_range,
    order_grades,
    parse_grade_value,
    restore_range,
    unify_grades,
)
from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.errors import InputError
from plantkeras.utils.text import format_count, quote_names

MAX_GRADES = 101
"""Every whole percentage."""


def normalize_grades(manifest: Manifest, *, has_only_grades: bool) -> Manifest:
    """Give each grade its most frequent spelling, and log their order. With `has_only_grades`, labels are grades.

    Raises:
        InputError: If grades cannot be ordered, which it names, or there are more than `MAX_GRADES`.
    """
    samples = [replace(each, severity=each.label) for each in manifest.samples] if has_only_grades else manifest.samples
    if not (graded := [sample for sample in samples if sample.severity and not sample.excluded]):
        return manifest
    try:
        spellings = read_grade_spellings([sample.severity for sample in graded])
    except GradeOrderError as error:
        raise _create_order_error(error.reasons, graded) from None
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
    if restored := _restore_ranges(spellings):
        message += (
            f" The dates {quote_names(restored)} are read as the ranges {quote_names(restored.values())}, "
            "which a spreadsheet converts to them."
        )
    return Manifest(samples, [*manifest.messages, message])


def read_grade_spellings(cells: Sequence[str]) -> dict[str, str]:
    """Map each of `cells` to the spelling of its grade. Raise `GradeOrderError` with the reason of each invalid one."""
    names = dict.fromkeys(cells)
    restored, reasons = _restore_ranges(names), _find_ambiguous_fractions(names)
    try:
        unified = unify_grades(restored.get(cell, cell) for cell in cells)
    except GradeOrderError as error:
        reasons |= {name: reason for name in names if (reason := error.reasons.get(restored.get(name, name)))}
    if reasons:
        raise GradeOrderError(reasons)
    return {name: unified[restored.get(name, name)] for name in names}


def _restore_ranges(names: Collection[str]) -> dict[str, str]:
    # Beside another range, the date 5-Jan was the range 1-5. Elsewhere it may have been the number 1.5.
    return {name: text for name in names if (text := restore_range(name))} if any(map(is_range, names)) else {}


def _find_ambiguous_fractions(names: Collection[str]) -> dict[str, str]:
    """Return a reason for each of `names` that may be a percentage whose number format was lost: `1` for `100%`."""
    numbers = {
        name: parse_grade_value(name) or 0 for name in names if re.fullmatch(r"[\d.,\N{FULLWIDTH FULL STOP}]+", name)
    }
    percentages = {parse_grade_value(name) for name in names if re.match(r"[\W\d]*%", name)}
    if not percentages or max(numbers.values(), default=0) > 1:
        return {}
    return {
        name: f"beside percentages, it could be {value:g}% or {100 * value:g}%"
        for name, value in numbers.items()
        if value and value not in percentages
    }


def _create_order_error(reasons: Mapping[str, str], samples: Sequence[Sample]) -> InputError:
    """Return an error that lists the grades in `reasons`, each with the first of `samples` that has it."""
    origins = {sample.severity: sample.origin or sample.path for sample in reversed(samples)}
    lines = [f'  "{name}" ({origins[name]}): {reason}' for name, reason in reasons.items()]
    if len(lines) > MAX_GRADES:
        lines[MAX_GRADES:] = ["  … Check --severity-column."]
    name = next(iter(reasons))
    return InputError(
        f"{format_count(len(reasons), 'grade')} cannot be ordered:\n{'\n'.join(lines)}\n"
        f'Correct the cells, or give --rename-grade for each, as in --rename-grade="{name}=NEW". NEW is a number (2), '
        "a range (5-10%), an ordered word (mild), a rank and any word (3 wilted), or NA for no grade."
    )
