"""Converts the label cells of all sources to classes. `train` and `review` both read labels through it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from plantkeras.datasets.manifest import Manifest, Sample, map_labels, replace_labels
from plantkeras.deduplication.index_sets import index_by_key
from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.predictions import LABEL_SEPARATOR, NO_LABELS
from plantkeras.sources.labels import label_sets
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.class_names import resolve_class_names, translate_options
from plantkeras.sources.tables.header_detection import LABEL_HEADINGS
from plantkeras.sources.tables.reader import SourceContent, unify_spellings
from plantkeras.sources.tables.row_labels import is_healthy_label
from plantkeras.utils.text import format_count, make_spelling_key, normalize_header, normalize_text, quote_names

MAX_CLASSES = 5_000


def interpret_labels(
    contents: list[SourceContent], options: SourceOptions, *, has_only_grades: bool
) -> tuple[Manifest, bool]:
    """Give the samples of `contents` their final labels, from all tables together, since a test table may lack some.

    Returns:
        The samples in their order, without those of `options.drop`, and whether the labels of the rows of one image
        must be joined.
    """
    messages = [message for content in contents for message in content.manifest.messages]
    rows = unify_spellings([sample for content in contents if content.has_rows for sample in content.manifest.samples])
    if not options.is_multilabel and not has_only_grades:
        rows, compound_messages = label_sets.exclude_compound_labels(rows, options.rename)
        messages += compound_messages
    in_order = iter(rows)
    parts = [[next(in_order) if each.has_rows else sample for sample in each.manifest.samples] for each in contents]
    parts = [[label_sets.convert_to_task(sample, options) for sample in part] for part in parts]

    # A map of disease names does not apply under --label-column severity.
    has_classes = not has_only_grades and normalize_header(options.label_column or "label") in LABEL_HEADINGS
    if has_classes and not options.keep_class_ids:
        all_names: dict[str, str] = {}
        for indices in index_by_key(tuple(content.class_maps) for content in contents).values():
            labels = {name for index in indices for s in parts[index] if not s.excluded for name in s.class_names}
            names, map_messages = resolve_class_names(set(map(str.strip, labels)), contents[indices[0]].class_maps)
            for index in indices if names else ():
                parts[index] = [
                    map_labels(s, {name: names.get(name.strip(), name) for name in s.class_names}) for s in parts[index]
                ]
            all_names |= names
            messages += map_messages
        options = translate_options(options, all_names)
    samples = [sample for part in parts for sample in part]
    # In a table with one row per label, no row has several labels.
    join_labels = options.is_multilabel and all(len(sample.class_names) < 2 for sample in samples)
    return _normalize_labels(Manifest(samples, messages), options), join_labels


def _normalize_labels(manifest: Manifest, options: SourceOptions) -> Manifest:
    """Apply `options.rename` and `options.drop` to `manifest`.

    Labels that differ only in what `make_spelling_key` ignores, such as case, take their most frequent spelling.
    A multi-label sample loses each dropped label, and is removed if it had no other. `NO_LABELS` names the empty set,
    and so do `healthy` and its synonyms, unless `options.keep_healthy` is set.
    """
    counts = Counter(label for sample in manifest.samples for label in _list_labels(sample) if label)
    if len(counts) > MAX_CLASSES:
        raise InputError(
            f"found {len(counts):,} classes ({quote_names(counts, 3)}), and the limit is {MAX_CLASSES:,}. "
            "Check --label-column or --label-depth."
        )
    for names, known_labels in (options.rename, [*counts]), (options.drop, [*counts, *options.rename.values()]):
        known = {make_spelling_key(label): normalize_text(label) for label in known_labels}
        if unknown := [name for name in names if make_spelling_key(name) not in known]:
            raise make_unknown_name_error("label", unknown[0], known.values())
    renames = {make_spelling_key(old): new for old, new in options.rename.items()}
    drops = {make_spelling_key(label) for label in options.drop}

    classes = defaultdict(list)
    for label, _ in counts.most_common():
        classes[make_spelling_key(renames.get(make_spelling_key(label), label))].append(label)
    new_names = {make_spelling_key(new): new for new in renames.values()}
    class_names, messages = {"": ""}, list(manifest.messages)
    for key, labels in classes.items():
        name = normalize_text(new_names.get(key, labels[0]))
        kept = [label for label in labels if not drops & {key, make_spelling_key(label)}]
        class_names |= dict.fromkeys(kept, name)
        if len(kept) > 1:
            messages.append(f'The labels {quote_names(kept)} are one class, "{name}".')

    if manifest.is_multilabel and not options.keep_healthy:
        healthy = sorted(label for label, name in class_names.items() if is_healthy_label(name))
        class_names |= dict.fromkeys(healthy, NO_LABELS)
        messages += _describe_healthy_labels(manifest, healthy, class_names)
    if manifest.is_multilabel and (joined := [name for name in class_names.values() if LABEL_SEPARATOR in name]):
        raise InputError(
            f'the label "{joined[0]}" contains "{LABEL_SEPARATOR}", which separates the labels of one image. Give it '
            f"another name with --rename, or split it with --label-separator '{LABEL_SEPARATOR}'."
        )
    samples, reduced_count = [], 0
    for sample in manifest.samples:
        if kept := [label for label in _list_labels(sample) if label in class_names]:
            reduced_count += len(kept) < len(sample.class_names)
            new = [class_names[label] for label in kept]
            samples.append(replace(sample, label=new[0]) if sample.labels is None else replace_labels(sample, new))
    if dropped_count := len(manifest.samples) - len(samples):
        if not any(sample.label for sample in samples):
            raise InputError("--drop leaves no images. Keep at least one label.")
        messages.append(f"Dropped {format_count(dropped_count, 'image')} labeled {quote_names(options.drop)}.")
    if reduced_count:
        count = format_count(reduced_count, "image")
        messages.append(f"Removed {quote_names(options.drop)} from the labels of {count} that have others.")
    return Manifest(samples, messages)


def _describe_healthy_labels(manifest: Manifest, healthy: list[str], class_names: Mapping[str, str]) -> list[str]:
    """Return a note on the `healthy` labels of `manifest`, which `class_names` maps to `NO_LABELS`."""
    if not (healthy := [label for label in healthy if label != NO_LABELS]):
        return []
    message = f'{quote_names(healthy)} means no disease, and is read as "{NO_LABELS}". To keep it, give --keep-healthy.'
    diseases = {label for label, name in class_names.items() if name != NO_LABELS}
    label_sets = ((sample, set(sample.class_names)) for sample in manifest.included_samples)
    if conflicts := [sample for sample, labels in label_sets if labels & diseases and labels.intersection(healthy)]:
        count = format_count(len(conflicts), "image")
        message += f" It is ignored beside a disease in {count}, such as {conflicts[0].path.name}."
    return [message]


def _list_labels(sample: Sample) -> tuple[str, ...]:
    return sample.class_names or (NO_LABELS,)
