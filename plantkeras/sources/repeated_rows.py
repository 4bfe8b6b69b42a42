"""Merges the rows and sources that list the same image into one sample."""

from collections import defaultdict
from dataclasses import replace

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample, replace_labels
from plantkeras.sources.tables.row_labels import MULTIPLE_LABELS_REASON
from plantkeras.utils.text import format_count, quote_names


def merge_repeated_rows(manifest: Manifest, *, join_labels: bool = False) -> Manifest:
    """Merge the samples that have the same path and box, in order of first occurrence, with notes on what was merged.

    An image with conflicting labels or grades is excluded, one in several splits stays in the earliest of train, val
    and test, and one in several groups joins them. Labels must have their final spelling. With `join_labels`, each
    row gives one of its image's labels, so that they cannot conflict.
    """
    by_image, has_boxes = defaultdict(list), any(sample.box for sample in manifest.samples)
    for index, sample in enumerate(manifest.samples):
        # A row without a path points at a directory, and one with an invalid box has none.
        is_named = not sample.excluded or (bool(sample.path.suffix) and not has_boxes)
        by_image[(sample.path, sample.box, sample.byte_range) if is_named else index].append(sample)
    repeated = [rows for rows in by_image.values() if len(rows) > 1]
    if not repeated:
        return manifest

    joined: dict[str, set[str]] = {}
    for rows in repeated:
        if len(groups := {row.group for row in rows} - {""}) > 1:
            union = groups.union(*(joined.get(group, ()) for group in groups))
            joined |= dict.fromkeys(union, union)
    names = {group: min(union) for group, union in joined.items()}
    samples = [_merge_rows(rows, join_labels) if len(rows) > 1 else rows[0] for rows in by_image.values()]
    samples = [replace(sample, group=names[sample.group]) if sample.group in names else sample for sample in samples]

    messages = [f"Counted once: {format_count(len(repeated), 'image')} that several rows or sources name."]
    outcomes = {
        "label": "Each has the labels of all its rows" if join_labels else "They are left out",
        "severity": "They are left out",
        "split": "Each is only in the first of its splits (train, val, test)",
        "group": "Those groups are joined",
    }
    for field, outcome in outcomes.items():
        if conflicts := [rows for rows in repeated if len({getattr(row, field) for row in rows} - {""}) > 1]:
            messages.append(
                f"Rows disagree on the {field} of {format_count(len(conflicts), 'image')}, "
                f"such as {conflicts[0][0].path.name}. {outcome}."
            )
    return Manifest(samples, manifest.messages + messages)


def _merge_rows(rows: list[Sample], join_labels: bool) -> Sample:
    """Merge the `rows` of one image into a sample, which is excluded if their labels or grades conflict."""
    usable = [row for row in rows if not row.excluded]
    multiple = [row for row in rows if MULTIPLE_LABELS_REASON in row.excluded]
    sample = (multiple or usable or rows)[0]
    labels, grades = sorted({row.label for row in usable}), sorted({row.severity for row in usable} - {""})
    if join_labels and usable:
        sample = replace_labels(sample, (label for row in usable for label in row.class_names))
    for name, values in ("label", [] if join_labels else labels), ("grade", grades):
        if not sample.excluded and len(values) > 1:
            sample = replace(sample, excluded=f"its rows disagree on the {name}: {quote_names(values)}. Give it one")
    split = min({row.split for row in usable or rows} - {""}, key=SPLITS.index, default="")
    group = min({row.group for row in rows} - {""}, default="")
    return replace(sample, severity=min(grades, default=sample.severity), split=split, group=group)
