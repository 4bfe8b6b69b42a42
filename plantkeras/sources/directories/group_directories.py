"""Group inference from the directories of images, as in `rust/leaf7/day1.jpg`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import median_high

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample
from plantkeras.utils.text import is_id_like, is_mostly, make_match_key, quote_names

_INDIVIDUAL = re.compile(r"(leaf|plant|tree|vine|specimen|individual|video)[\W_]*(id|no)?[\W_]*[a-z]?\d.*")
# Times and camera directories, in each of which the same leaves may recur.
_SESSION = re.compile(
    r"(day|week|wk|month|year|date|stage|time(point)?|session|visit|round|da[ipt]|[dh]pi|cam(era)?)[\W_]*\d[\d\W_]*"
    r"|\d+[\W_]*(days?|weeks?|da[ipt]|[dh]pi)|20\d\d([\W_]?[01]\d[\W_]?[0-3]\d|-[01]\d)|(\d\d?[\W_]){2}20\d\d"
    r"|dcim|\d{3}(apple|canon|nikon|media|andro|msdcf|olymp|gopro|_pana|_fuji)"
)
# Fewer directories with words for names are more likely weekdays, or the diseases of a crop.
_MIN_WORD_DIRECTORIES = 8


def group_by_directory(manifest: Manifest, directories: Sequence[Sequence[str]], *, is_table: bool = False) -> Manifest:
    """Make each directory below a class a group, with a note, where they can identify individual leaves or plants.

    One name under two classes is one group, since a leaf can change class and joining two leaves cannot leak.

    Args:
        manifest: Samples without groups.
        directories: For each sample, the names of its directories below the class level, outermost first.
        is_table: Whether a table gives the labels. A directory may then hold several, so one rule groups all classes.
    """
    samples = manifest.samples
    keys = [[key for key in map(make_match_key, levels) if not _SESSION.fullmatch(key)] for levels in directories]
    names = [levels[0] if levels else "" for levels in keys]
    individuals = [next(filter(_INDIVIDUAL.fullmatch, levels), "") for levels in keys]
    if not (distinct := set(names) - {""}):
        return manifest
    counts = Counter(label for label, name in set(zip((each.label for each in samples), names, strict=True)) if name)
    minimum = len(SPLITS) if is_mostly(map(is_id_like, distinct)) else _MIN_WORD_DIRECTORIES
    class_counts = [counts[label] for label in {sample.label for sample in samples}]
    has_enough = (max(class_counts) if is_table else median_high(class_counts)) >= minimum
    # In P01/leaf1 to P40/leaf3, the leaf numbers are positions within a plant.
    are_positions = len(set(individuals) - {""}) < len(distinct)

    def get_group(sample: Sample, name: str, individual: str) -> str:
        if "___" in sample.path.name:  # PlantVillage's names identify the leaf, whatever the directory.
            return ""
        if individual and (individual == name or not are_positions):
            return individual
        if name and has_enough and (is_table or counts[sample.label] >= len(SPLITS)):
            return f"{sample.split}/{name}" if sample.split else name  # A number may recur in each split.
        return individual

    groups = list(map(get_group, samples, names, individuals, strict=True))
    quoted = quote_names(sorted(set(groups) - {""}), 3)
    note = f"Each of the directories {quoted} is one group, even across classes. --group-column none disables this."
    grouped = [replace(sample, group=group) for sample, group in zip(samples, groups, strict=True)]
    return Manifest(grouped, [*manifest.messages, note]) if quoted else manifest


def group_by_parent(manifest: Manifest) -> Manifest:
    """Group a table's `manifest`, which has no groups, by a directory named like `leaf7`, unless it holds them all."""
    parents = {sample.path.parent for sample in manifest.included_samples}
    shared = set.intersection(*(set(parent.parts) for parent in parents))

    @cache
    def list_levels(parent: Path) -> list[str]:
        """Return the directory names from the one above the first like `leaf7`, which may be its plant, or []."""
        keys = [make_match_key(name) for name in parent.parts if name not in shared]
        keys = [key for key in keys if not _SESSION.fullmatch(key)]
        first = next((index for index, key in enumerate(keys) if _INDIVIDUAL.fullmatch(key)), None)
        return [] if first is None else keys[max(0, first - 1) :]

    if len(parents) < len(SPLITS):
        return manifest
    return group_by_directory(manifest, [list_levels(each.path.parent) for each in manifest.samples], is_table=True)
