"""The grouped, stratified split into train, val and test."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample
from plantkeras.deduplication.index_sets import index_by_key
from plantkeras.errors import InputError
from plantkeras.predictions import NO_LABELS
from plantkeras.utils.text import format_count, quote_names

MIN_TRAIN_GROUPS = 10
"""An individual label or a grade in fewer training groups gets a message."""


class _Target(NamedTuple):
    """An individual label or a grade. Combinations of labels are not stratified, so a rare one is harmless."""

    kind: str
    name: str


type Stratum = tuple[str, _Target]
"""A source and a target."""


@dataclass(eq=False)
class _Group:
    name: str
    samples: list[Sample]
    strata: Counter[Stratum]
    targets: set[_Target]
    split: str
    allowed_splits: Set[str] = frozenset()
    """The held-out splits that the group may be moved to."""


def assign_splits(
    manifest: Manifest,
    *,
    seed: int = 0,
    val_share: float = 0.1,
    test_share: float = 0.2,
    prior_splits: Mapping[str, str] = {},
    train_sources: Set[str] = frozenset(),
) -> Manifest:
    """Assign every included sample to a split, by group, stratified by source, individual label and grade.

    Args:
        manifest: Grouped samples. Splits that the source provides are kept.
        seed: Determines the order in which groups are assigned.
        val_share: The target fraction of each stratum in val.
        test_share: The target fraction of each stratum in test.
        prior_splits: The split that an earlier run used each group in. Such a group stays in that split or in train.
        train_sources: The sources whose groups are all assigned to train.

    Returns:
        The same samples in the same order, with `split` set.

    Raises:
        InputError: If there are fewer than two classes or grades, or too few groups for three splits.
    """
    _require_two_classes(manifest)
    if {sample.split for sample in manifest.included_samples} != set(SPLITS):
        kept = {sample.group: "train" for sample in manifest.included_samples if sample.source in train_sources}
        manifest = _fill_splits(manifest, seed, {"test": test_share, "val": val_share}, {**prior_splits, **kept})
    _require_every_split(manifest, manifest.grades)
    return replace(manifest, messages=manifest.messages + _describe_rare_targets(manifest))


def split_training_fold(
    samples: Sequence[Sample], test_samples: Set[Sample], train_groups: Set[str], seed: int, val_share: float
) -> Manifest:
    """Return `samples` with `test_samples` in test, and the others in train or in a new validation split.

    That split is from the tested sources if they have other samples, and has none of `train_groups`. Grades are not
    stratified, so a fold may test every sample of a rare one. Raises `InputError` if train lacks a class.
    """
    samples = [replace(each, split="test" if each in test_samples else "train") for each in samples]
    sources = {each.source for each in test_samples}
    is_pooled = sources.isdisjoint(each.source for each in samples if each.split == "train")
    groups = _build_groups(samples, seed, lambda s: [("" if is_pooled else s.source, t) for t in _list_labels(s)])
    for group in groups:
        if group.name not in train_groups and (is_pooled or all(each.source in sources for each in group.samples)):
            group.allowed_splits = {"val"}
    splits = _SplitAllocator(groups, {"val": val_share}).allocate_groups()
    manifest = Manifest([replace(each, split=splits[each.group]) for each in samples])
    _require_every_split(manifest)
    return manifest


def shuffle_groups(names: Iterable[str], seed: int) -> list[str]:
    """Return the group `names` in an order that depends only on them and on `seed`."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{seed} {name!a}".encode()).digest())


def _list_labels(sample: Sample) -> list[_Target]:
    return [_Target("label", name) for name in sample.class_names] or [_Target("empty", "")]


def _list_targets(sample: Sample) -> list[_Target]:
    return [*_list_labels(sample), _Target("grade", sample.severity)] if sample.severity else _list_labels(sample)


def _fill_splits(
    manifest: Manifest, seed: int, fractions: dict[str, float], prior_splits: Mapping[str, str]
) -> Manifest:
    """Move groups from train to the held-out splits that their sources do not provide."""
    manifest = _use_val_as_test(manifest)
    samples, source_splits = manifest.included_samples, defaultdict[str, set[str]](set)
    for sample in samples:
        source_splits[sample.source].add(sample.split)
    has_test = any("test" in splits for splits in source_splits.values())
    groups = _build_groups(samples, seed, lambda sample: [(sample.source, each) for each in _list_targets(sample)])
    for group in groups:
        provided = [source_splits[sample.source] for sample in group.samples]
        if not (has_test and {"train"} in provided):
            allowed_splits = {prior_splits[group.name]} & set(fractions) if group.name in prior_splits else fractions
            group.allowed_splits = set(allowed_splits).difference(*provided)
    _require_enough_groups(groups)

    splits = _SplitAllocator(groups, fractions).allocate_groups()
    moved = Counter(splits[sample.group] for sample in samples if sample.split == "train" != splits[sample.group])
    messages = manifest.messages + [
        f"There was no {split} split, so it takes {format_count(count, 'image')} from the given train split."
        for split, count in sorted(moved.items())
    ]
    return Manifest([s if s.excluded else replace(s, split=splits[s.group]) for s in manifest.samples], messages)


def _use_val_as_test(manifest: Manifest) -> Manifest:
    """Rename val to test in each source of `manifest` that has a val split but no test split."""
    sources = {sample.source for sample in manifest.get_split("val")}
    sources -= {sample.source for sample in manifest.get_split("test")}
    message = "There was no test split, so the given val split serves as the test: nothing is tuned on it."
    samples = [replace(s, split="test") if s.split == "val" and s.source in sources else s for s in manifest.samples]
    return Manifest(samples, [*manifest.messages, message]) if sources else manifest


def _build_groups(samples: list[Sample], seed: int, list_strata: Callable[[Sample], list[Stratum]]) -> list[_Group]:
    """Return the shuffled groups of `samples`. Each is in the first split that a sample has, or else in train."""
    indices, groups = index_by_key(sample.group for sample in samples), []
    for name in shuffle_groups(indices, seed):
        members = [samples[index] for index in indices[name]]
        strata = Counter(stratum for sample in members for stratum in list_strata(sample))
        split = min({sample.split for sample in members} & set(SPLITS), key=SPLITS.index, default="train")
        groups.append(_Group(name, members, strata, {target for _, target in strata}, split))
    return groups


class _SplitAllocator:
    """Moves groups out of train until each held-out split has its target fraction of every stratum."""

    def __init__(self, groups: list[_Group], fractions: dict[str, float]) -> None:
        self.groups, self.fractions = groups, fractions
        self.totals: Counter[Stratum] = Counter()
        self.counts: dict[str, Counter[Stratum]] = {split: Counter() for split in SPLITS}
        self.train_group_counts: Counter[_Target] = Counter()
        self.by_target: defaultdict[_Target, list[_Group]] = defaultdict(list)
        for group in groups:
            self.totals.update(group.strata)
            self.counts[group.split].update(group.strata)
            for target in group.targets:
                self.by_target[target].append(group)
                self.train_group_counts[target] += group.split == "train"

    def allocate_groups(self) -> dict[str, str]:
        """Move the groups, and return the split of each by its name."""
        rarest_first = sorted(self.by_target, key=lambda target: (len(self.by_target[target]), target))
        for split in self.fractions:
            for target in rarest_first:
                self._ensure_one_group(self.by_target[target], split)
        for stratum in sorted(self.totals):
            self._ensure_one_group([group for group in self.by_target[stratum[1]] if stratum in group.strata], "test")
        for split in self.fractions:
            for group in self.groups:
                if self._can_move(group, split) and self._compute_gain(group, split) > 0:
                    self._move_group(group, split)
        return {group.name: group.split for group in self.groups}

    def _ensure_one_group(self, groups: list[_Group], split: str) -> None:
        """Ensure that one of `groups` is in `split`: the first within the target size, else the smallest."""
        movable = [group for group in groups if self._can_move(group, split)]
        if movable and not any(group.split == split for group in groups):
            target_size = self.fractions[split] * sum(len(group.samples) for group in groups)
            self._move_group(min(movable, key=lambda group: max(len(group.samples), target_size)), split)

    def _can_move(self, group: _Group, split: str) -> bool:
        keeps_every_class = all(self.train_group_counts[target] > 1 for target in group.targets)
        return group.split == "train" and split in group.allowed_splits and keeps_every_class

    def _compute_gain(self, group: _Group, split: str) -> float:
        """Return how much moving `group` to `split` would reduce the squared error of the stratum counts."""
        gain = 0.0
        for stratum, count in group.strata.items():
            missing = self.fractions[split] * self.totals[stratum] - self.counts[split][stratum]
            gain += (missing**2 - (missing - count) ** 2) / self.totals[stratum]
        return gain

    def _move_group(self, group: _Group, split: str) -> None:
        group.split = split
        self.counts[split].update(group.strata)
        self.train_group_counts.subtract(group.targets)


def _require_two_classes(manifest: Manifest) -> None:
    if not manifest.included_samples:
        reason = f" The first was excluded because: {manifest.samples[0].excluded}." if manifest.samples else ""
        raise InputError(f"no image can be used.{reason} Run `plantkeras audit` on the source to list them.")
    if len(grades := manifest.grades) == 1:
        raise InputError(f'there is only one grade, "{grades[0]}". Add images of another, or omit --severity-column.')
    if len(classes := manifest.classes) < 2:
        advice = "check --label-depth and --label-column"
        if manifest.is_multilabel:
            advice = "give --task multiclass, under which the healthy images are a class"
        raise InputError(
            f'there is only one class, "{classes[0] if classes else NO_LABELS}", and a classifier needs two or more. '
            f"Add images of another class, or {advice}."
        )
    if constant := set(classes).intersection(*(sample.class_names for sample in manifest.included_samples)):
        raise InputError(
            f'every image has the label "{min(constant)}", so it cannot be learned. '
            f'Add images without it, or remove it with --drop "{min(constant)}".'
        )


def _require_enough_groups(groups: list[_Group]) -> None:
    """Raise `InputError` if a class without a provided split has fewer `groups` than there are splits."""
    pairs = [(name, group) for group in groups for kind, name in group.targets if kind == "label"]
    counts = Counter(label for label, _ in pairs)
    presplit = {label for label, group in pairs if "test" not in group.allowed_splits}
    if small := sorted(label for label in counts.keys() - presplit if counts[label] < len(SPLITS)):
        listed = ", ".join(f'"{label}" ({counts[label]})' for label in small[:5])
        more = f" and {len(small) - 5:,} more" if len(small) > 5 else ""
        raise InputError(
            f"too few independent groups to split in {listed}{more}. "
            f"A class needs {len(SPLITS)}, and duplicates or images of one group count as one. "
            f'Add images, or leave the class out with --drop "{small[0]}".'
        )


def _require_every_split(manifest: Manifest, grades: Iterable[str] = ()) -> None:
    """Raise `InputError` if a split of `manifest` is empty, or if train lacks a class or one of `grades`."""
    train = Manifest(manifest.get_split("train"))
    if missing := sorted(set(manifest.classes) - set(train.classes)):
        raise InputError(
            f'class "{missing[0]}" has no training images in the given split. '
            f'Move some to train, or leave the class out with --drop "{missing[0]}".'
        )
    if missing := sorted(set(grades) - set(train.grades)):
        raise InputError(
            f'grade "{missing[0]}" has no training images in the given split. '
            "Move some to train, or merge it into a neighboring grade with --rename-grade."
        )
    for split in ("test", "val"):
        if not manifest.get_split(split):
            raise InputError(f"too few independent groups for a {split} split. Add images, or use finer groups.")


def _describe_rare_targets(manifest: Manifest) -> list[str]:
    """Return messages on the individual labels and the grades that are rare in train, or absent from a split."""
    groups = {(t, sample.split, sample.group) for sample in manifest.included_samples for t in _list_targets(sample)}
    counts = Counter((target, split) for target, split, _ in groups)
    messages = []
    for kind, names in ("label", sorted(manifest.independent_labels)), ("grade", manifest.grades):
        sizes = {name: [counts[_Target(kind, name), split] for split in SPLITS] for name in names}
        if rare := [name for name, each in sizes.items() if each[0] < MIN_TRAIN_GROUPS or not all(each)]:
            train_count, val_count, test_count = sizes[rarest := min(rare, key=sizes.__getitem__)]
            messages.append(
                f'Too few examples to learn and test each {kind} reliably: {quote_names(rare)}. "{rarest}" has '
                f"{train_count} train, {val_count} val and {test_count} test groups. Add images, or merge rare {kind}s."
            )
    return messages
