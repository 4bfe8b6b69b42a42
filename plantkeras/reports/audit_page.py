"""Renders audit.html, with thumbnails of the affected images."""

from collections import Counter, defaultdict
from functools import partial
from itertools import chain

from plantkeras.datasets.manifest import SPLITS, Sample
from plantkeras.evaluation.audit.summary import Audit
from plantkeras.reports import audit_text
from plantkeras.reports.html_pages import encode_sample_thumbnail, render_template
from plantkeras.reports.paths import PathShortener
from plantkeras.utils.parallel import map_in_threads

MAX_SETS = 30
MAX_SET_SIZE = 6
MAX_CLASSES = 40
_THUMBNAIL_SIDE = 144


def render_audit_page(audit: Audit) -> str:
    """Return `audit` as a self-contained HTML page."""
    samples, flagged = audit.manifest.included_samples, set(chain(*audit.conflicts, *audit.leaks))
    sets = {
        "conflicts": audit.conflicts,
        "leaks": audit.leaks,
        "duplicates": [members for members in audit.duplicates if members[0] not in flagged],
        "views": [members for members in audit.repeated_views if members[0] not in flagged],
    }
    shown = {name: [_select_members(members) for members in sets[name][:MAX_SETS]] for name in sets}
    examples = _select_class_examples(samples) if audit.background.flagged or audit.size.flagged else {}
    shown_samples = list(set(chain(*chain(*shown.values()), *examples.values())))
    thumbnails = map_in_threads(partial(encode_sample_thumbnail, side=_THUMBNAIL_SIDE), shown_samples)
    return render_template(
        "audit.html",
        title=f"Audit of {', '.join(dict.fromkeys(sample.source for sample in audit.manifest.samples))}",
        audit=audit,
        audit_text=audit_text,
        paths=PathShortener.from_samples(audit.manifest.samples),
        sets=sets,
        shown=shown,
        examples=examples,
        thumbnails=dict(zip(shown_samples, thumbnails, strict=True)),
        splits=[split for split in SPLITS if audit.manifest.get_split(split)],
        strata=[
            (name, len({sample.group for sample in members}), Counter(sample.split for sample in members))
            for name, members in audit.list_strata()
        ],
    )


def _select_members(members: list[Sample]) -> list[Sample]:
    """Return one of `members` for each combination of label, grade and split, then others up to `MAX_SET_SIZE`."""
    representatives = {(sample.label, sample.severity, sample.split): sample for sample in reversed(members)}
    ordered = dict.fromkeys([*sorted(representatives.values(), key=members.index), *members])
    return list(ordered)[: max(MAX_SET_SIZE, len(representatives))]


def _select_class_examples(samples: list[Sample]) -> dict[str, list[Sample]]:
    """Return a few of `samples` by label, to show what differs between the classes besides the disease."""
    classes = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: (sample.label, sample.sha256)):
        classes[sample.label].append(sample)
    return {label: classes[label][:MAX_SET_SIZE] for label in list(classes)[:MAX_CLASSES]}
