"""The sentences that describe an audit, for the terminal, the audit page and the run report."""

from plantkeras.deduplication.grouping import CONFLICT, LEAK, index_images
from plantkeras.evaluation.audit.shortcut_probes import MAX_LABELS, Probe
from plantkeras.evaluation.audit.summary import Audit
from plantkeras.reports.text import format_percent
from plantkeras.utils.text import format_count

_CHECK_TITLES = {
    "duplicates": "Duplicates, by content and file name",
    "pixels": "Repeated views, by pixels",
    "capture_time": "Bursts, by camera and capture time",
    "file_name": "Bursts and edits, by file name",
    "given_group": "Given groups",
}


def format_audit_summary(audit: Audit) -> str:
    """Return the counts and shortcuts of `audit` in one line."""
    counts = [
        f"{len(audit.manifest.samples) - audit.count:,} excluded",
        f"{format_count(len(audit.duplicates), 'set')} of duplicates",
        f"{format_count(len(audit.repeated_views), 'set')} of repeated views",
        format_count(len(audit.conflicts), "label conflict"),
    ]
    if audit.has_given_split:
        counts.append(format_count(len(audit.leaks), "leak") if audit.leaks else "no leak found in the given split")
    shortcuts = ", ".join(
        f"{name} shortcut ({format_percent(probe.accuracy, 0)}, chance {format_percent(probe.chance, 0)})"
        for name, probe in (("background", audit.background), ("size", audit.size))
        if probe.flagged
    )
    samples = audit.manifest.included_samples
    size = format_count(len(index_images(samples)), "image")
    for word, count, singular, plural in (
        ("with", sum(sample.box is not None for sample in samples), "box", "boxes"),
        ("with", len(audit.manifest.masked_samples), "mask", "masks"),
        ("in", len(audit.classes), "class", "classes"),
        ("and", len(audit.manifest.separate_grades), "grade", "grades"),
    ):
        size += f" {word} {format_count(count, singular, plural)}" if count else ""
    shortcuts = shortcuts or ("shortcuts not checked" if _describe_inconclusive_probes(audit) else "no shortcut found")
    summary = f"{size}; {', '.join(counts)}; {shortcuts}."
    if count := audit.count_unchecked("given_group"):
        summary += f" Not checked: other views of the same leaf, for {format_count(count, 'image')} without a group."
    return " ".join([summary, *describe_small_images(audit.count_unchecked("pixels"))])


def list_checks(audit: Audit) -> list[str]:
    """Return one line for each check of `audit`: how many images it applied to, and how many sets it found."""
    lines = []
    for kind, check in audit.checks.items():
        result = f"{format_count(check.set_count, 'set')} among {format_count(check.image_count, 'image')}"
        lines.append(f"{_CHECK_TITLES[kind]}: {result if check.image_count else 'no data'}")
    return lines


def list_unchecked(audit: Audit) -> list[str]:
    """Return a sentence on each thing that `audit` could not check."""
    sentences = [] if audit.has_given_split else ["No split was given, so there is none to check for leaks."]
    if count := audit.count_unchecked("given_group"):
        sentences.append(
            f"No group was given for {format_count(count, 'image')}, so other views of the same leaf (moved, "
            "turned over, or on another day) cannot be recognized. If there are any, give a group column."
        )
    sentences += describe_small_images(audit.count_unchecked("pixels"))
    if sentence := _describe_inconclusive_probes(audit):
        sentences.append(sentence)
    elif len(audit.manifest.independent_labels) > MAX_LABELS:
        sentences.append(f"Only the {MAX_LABELS} most frequent labels were checked for shortcuts.")
    return sentences


def describe_small_images(count: int) -> list[str]:
    """Return a sentence on `count` images that have no thumbnail to compare, or nothing if `count` is 0."""
    return [f"Too small or narrow to check for repeated views: {format_count(count, 'image')}."] if count else []


def list_findings(audit: Audit) -> list[str]:
    """Return a short paragraph on each problem that `audit` found."""
    return [*list_shortcuts(audit), *list_data_findings(audit)]


def list_shortcuts(audit: Audit) -> list[str]:
    """Return a short paragraph on each shortcut that `audit` found."""
    findings = []
    if audit.background.flagged:
        findings.append(
            f"The border of an image predicts {_format_accuracy(audit.background)}. A model can learn the "
            "background or the lighting instead of the disease, so test it on images taken elsewhere."
        )
    if audit.size.flagged:
        findings.append(
            f"The size of an image predicts {_format_accuracy(audit.size)}. The classes were probably "
            "photographed or cropped in different ways, which a model can learn instead of the disease."
        )
    return findings


def list_data_findings(audit: Audit) -> list[str]:
    """Return a short paragraph on the conflicts, leaks, duplicates and repeated views that `audit` found."""
    findings = []
    if count := audit.count_excluded(CONFLICT):
        findings.append(f"{count:,} images are duplicates with different labels or grades, and are excluded.")
    if count := audit.count_excluded(LEAK):
        findings.append(
            "The given split puts duplicates, repeated views or images of one group on both sides. To avoid "
            f"inflated metrics, it is used without {format_count(count, 'validation or test image')}."
        )
    if count := sum(max(0, sum(not sample.excluded for sample in members) - 1) for members in audit.duplicates):
        findings.append(
            f"Found {format_count(count, 'duplicate')} of other images. Each stays in its original's split."
        )
    if audit.repeated_views:
        findings.append(
            f"{sum(map(len, audit.repeated_views)):,} images are repeated views, such as bursts, crops or augmented "
            f"variants, in {format_count(len(audit.repeated_views), 'set')}. Each set stays in one split."
        )
    return findings


def _describe_inconclusive_probes(audit: Audit) -> str:
    """Return why a probe of `audit` could not have found a shortcut, or "" if both could."""
    if audit.background.is_conclusive and audit.size.is_conclusive:
        return ""
    if not any(sample.label for sample in audit.manifest.included_samples):
        return "No image has a label, so none was checked for shortcuts."
    return "There are too few classes, or too few groups in a class, to check for shortcuts."


def _format_accuracy(probe: Probe) -> str:
    accuracy, chance = format_percent(probe.accuracy, 0), format_percent(probe.chance, 0)
    return f"{probe.target or 'its label'} {accuracy} of the time, where chance is {chance}"
