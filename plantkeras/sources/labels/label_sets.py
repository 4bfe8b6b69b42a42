"""Task inference for labels in text, and conversion of all samples to one label or to a set of labels."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from plantkeras.datasets.manifest import Sample, replace_labels
from plantkeras.errors import InputError
from plantkeras.predictions import LABEL_SEPARATOR
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.row_labels import HEALTHY, format_multiple_labels_reason, split_labels
from plantkeras.sources.tables.schema_inference import is_multilabel_count
from plantkeras.utils.text import format_count, make_match_key, quote_names, strip_zero_decimal

_CERTAIN_SEPARATORS = (";", "|", LABEL_SEPARATOR)
"""Unlike commas and spaces, these are not part of the name of a class."""


def infer_separator(rows: Sequence[Sample], options: SourceOptions) -> str | None:
    """Return the separator of the labels in `rows`, the samples of all tables, or None if each cell is one label.

    Without `options.task`, only a separator that is certain and frequent counts.

    Raises:
        InputError: If the cells could be either one label or several.
    """
    cells = [row for row in rows if row.labels is None and not row.excluded]
    if options.task == "multiclass" or options.label_separator:
        return options.label_separator
    compounds, phrases = _find_compound_labels(cells, options.rename)
    if options.task:
        certain = (each for each in _CERTAIN_SEPARATORS if any(each in row.label for row in cells))
        if separator := next(certain, None):
            return separator
        compounds |= phrases
    multiple = [row for row in cells if row.label in compounds]
    if not multiple or not (options.task or is_multilabel_count(len(multiple), len(cells))):
        return None
    separator = Counter(_find_separator(row.label) for row in multiple).most_common(1)[0][0]
    if options.task:
        # With spaces between labels, "leaf rust" would become two.
        is_certain = all((separator in row.label.strip()) == (row.label in compounds) for row in cells)
    else:
        is_certain = separator in _CERTAIN_SEPARATORS
    if is_certain:
        return separator
    example = next(row for row in multiple if _find_separator(row.label) == separator)
    raise InputError(
        f'{example.origin}: "{example.label}" could be one class or several labels, as in '
        f"{format_count(len(multiple), 'row')} of {len(cells):,}. To learn several labels for each image, give "
        f"--task multilabel --label-separator '{separator}'. To leave those rows out, give --task multiclass."
    )


def convert_to_task(sample: Sample, options: SourceOptions) -> Sample:
    """Return `sample` with `labels` for the multilabel task, and otherwise with one `label`, which may be `HEALTHY`."""
    if (options.is_multilabel or options.label_separator) and sample.labels is None and sample.label.strip():
        sample = replace_labels(sample, split_labels(sample.label, options.label_separator))
    if options.is_multilabel or sample.labels is None:
        return sample
    if len(sample.labels) > 1:
        return _exclude_sample(replace(sample, label="", labels=None), sample.labels)
    return replace(sample, label=sample.label if sample.labels else HEALTHY, labels=None)


def exclude_compound_labels(rows: Sequence[Sample], literal_labels: Collection[str]) -> tuple[list[Sample], list[str]]:
    """Exclude the `rows` whose label is several labels, unless it is in `literal_labels`. Return them, and notes."""
    compounds, phrases = _find_compound_labels(rows, literal_labels)
    messages = []
    if labels := [row.label for row in rows if row.label in compounds and not row.excluded]:
        messages.append(
            f"Left out {format_count(len(labels), 'row')} with several labels, such as {quote_names(labels[:1])}. "
            f'If that is one class, keep it with --rename "{labels[0]}={labels[0]}". To learn several labels for '
            "each image, give --task multilabel."
        )
    if phrases:
        messages.append(
            f"Each of these is one class, although its words are labels too: {quote_names(sorted(phrases), 3)}. "
            "If they are several labels, give --task multilabel."
        )
    return [_exclude_sample(row, compounds[row.label]) if row.label in compounds else row for row in rows], messages


def describe_label_sets(samples: Sequence[Sample]) -> list[str]:
    """Return a note on the task of the multi-label `samples`."""
    included = [sample for sample in samples if not sample.excluded]
    sizes = Counter(min(2, len(sample.class_names)) for sample in included)
    return [
        f"The task is multilabel: of {format_count(len(included), 'image')}, {sizes[2]:,} with several labels and "
        f"{sizes[0]:,} with none. For one label for each image, give --task multiclass."
    ]


def _find_compound_labels(
    samples: Sequence[Sample], literal_labels: Collection[str]
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Find the labels of `samples`, except `literal_labels`, that are others joined by spaces, `,`, `;` or `|`.

    Returns:
        The parts of each such label, and separately those of each frequent phrase of plain words, which is more
        likely one class: "Apple scab" beside "Apple" and "scab".
    """
    counts = Counter(make_match_key(sample.label) for sample in samples)
    keys = counts.keys() - {""}
    parts = {key: _split_label(key, keys) for key in keys - set(map(make_match_key, literal_labels))}
    # "complex" may occur only beside other labels. "leaf rust" beside "rust" has only one known part.
    known = keys | {part for split in parts.values() if len(keys.intersection(split)) > 1 for part in split}
    compounds, phrases = dict[str, list[str]](), dict[str, list[str]]()
    for label in {sample.label for sample in samples}:
        split = parts.get(key := make_match_key(label), [])
        if len(split) > 1 and len(known.intersection(split)) >= (1 if re.search("[;|]", key) else 2):
            is_phrase = not re.search("[;|,_]", key) and counts[key] >= max(3, min(counts[part] for part in split) / 2)
            (phrases if is_phrase else compounds)[label] = split
    return compounds, phrases


def _exclude_sample(sample: Sample, labels: Sequence[str]) -> Sample:
    return replace(sample, excluded=sample.excluded or format_multiple_labels_reason(sample.path.name, labels))


def _find_separator(label: str) -> str:
    return next((separator for separator in (*_CERTAIN_SEPARATORS, ",") if separator in label), " ")


def _split_label(label: str, labels: set[str]) -> list[str]:
    """Split `label` at its highest-priority separator. At spaces, the longest match in `labels` stays one part."""
    for separator in ";|,":
        if separator in label and strip_zero_decimal(label) == label:
            return [part.strip() for part in label.split(separator) if part.strip()]
    words, parts = label.split(), list[str]()
    while words:
        lengths = range(min(len(words) - (not parts), 8), 1, -1)
        length = next((length for length in lengths if " ".join(words[:length]) in labels), 1)
        parts.append(" ".join(words[:length]))
        words = words[length:]
    return parts
