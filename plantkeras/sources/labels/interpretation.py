"""Converts the label cells of all sources to classes. `train` and `review` both read labels through it."""

from plantkeras.datasets.manifest import Manifest, map_labels
from plantkeras.sources.labels import label_sets
from plantkeras.sources.labels.normalization import normalize_labels
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.class_names import resolve_class_names, translate_options
from plantkeras.sources.tables.reader import SourceContent, unify_spellings
from plantkeras.sources.tables.schema_inference import is_label_heading


def interpret_labels(
    contents: list[SourceContent], options: SourceOptions, *, has_only_grades: bool
) -> tuple[Manifest, bool]:
    """Give the samples of `contents` their final labels.

    Returns:
        The samples in their order, without those of `options.drop`, and whether the labels of the rows of one image
        must be joined.
    """
    manifest, options = _join_sources(contents, options, has_only_grades=has_only_grades)
    # In a table with one row per label, no row has several labels.
    join_labels = options.is_multilabel and all(len(sample.class_names) < 2 for sample in manifest.samples)
    return normalize_labels(manifest, options), join_labels


def _join_sources(
    contents: list[SourceContent], options: SourceOptions, *, has_only_grades: bool
) -> tuple[Manifest, SourceOptions]:
    """Concatenate `contents`, interpreting the labels of all tables together, since a test table may lack some.

    Returns:
        The manifest, and `options` with numeric labels replaced by their class names.
    """
    messages = [message for content in contents for message in content.manifest.messages]
    rows = unify_spellings([sample for content in contents if content.has_rows for sample in content.manifest.samples])
    if not options.is_multilabel and not has_only_grades:
        rows, compound_messages = label_sets.exclude_compound_labels(rows, options.rename)
        messages += compound_messages
    in_order = iter(rows)
    parts = [[next(in_order) if each.has_rows else sample for sample in each.manifest.samples] for each in contents]
    if options.is_multilabel or options.label_separator:
        parts = [label_sets.convert_to_multilabel(part, options.label_separator) for part in parts]
    if not options.is_multilabel:
        parts = list(map(label_sets.convert_to_multiclass, parts))

    # A map of disease names does not apply under --label-column severity.
    if not options.keep_class_ids and not has_only_grades and is_label_heading(options.label_column or "label"):
        all_names: dict[str, str] = {}
        for maps in {tuple(content.class_maps): content.class_maps for content in contents}.values():
            indices = [index for index, content in enumerate(contents) if content.class_maps == maps]
            labels = {name for index in indices for s in parts[index] if not s.excluded for name in s.class_names}
            names, map_messages = resolve_class_names(set(map(str.strip, labels)), maps)
            for index in indices if names else ():
                parts[index] = [
                    map_labels(s, {name: names.get(name.strip(), name) for name in s.class_names}) for s in parts[index]
                ]
            all_names |= names
            messages += map_messages
        options = translate_options(options, all_names)
    return Manifest([sample for part in parts for sample in part], messages), options
