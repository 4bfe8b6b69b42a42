"""Label normalization: applies `rename` and `drop`, and merges the spellings of one label."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from plantkeras.datasets.manifest import Manifest, Sample, map_labels, replace_labels
from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.predictions import LABEL_SEPARATOR, NO_LABELS
from plantkeras.sources.options import SourceOptions
from plantkeras.sources.tables.row_labels import is_healthy_label
from plantkeras.utils.text import format_count, make_spelling_key, normalize_text, quote_names

MAX_CLASSES = 5_000


def normalize_labels(manifest: Manifest, options: SourceOptions) -> Manifest:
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
    _require_known_labels(options.rename, counts)
    _require_known_labels(options.drop, [*counts, *options.rename.values()])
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
    if manifest.is_multilabel and (
        name := next((each for each in class_names.values() if LABEL_SEPARATOR in each), "")
    ):
        raise InputError(
            f'the label "{name}" contains "{LABEL_SEPARATOR}", which separates the labels of one image. Give it '
            f"another name with --rename, or split it with --label-separator '{LABEL_SEPARATOR}'."
        )
    samples, reduced_count = [], 0
    for sample in manifest.samples:
        if kept := [label for label in _list_labels(sample) if label in class_names]:
            reduced_count += len(kept) < len(sample.class_names)
            new_labels = map(class_names.__getitem__, kept)
            samples.append(
                map_labels(sample, class_names) if sample.labels is None else replace_labels(sample, new_labels)
            )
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


def _require_known_labels(names: Iterable[str], labels: Iterable[str]) -> None:
    known = {make_spelling_key(label): normalize_text(label) for label in labels}
    for name in names:
        if make_spelling_key(name) not in known:
            raise make_unknown_name_error("label", name, known.values())
