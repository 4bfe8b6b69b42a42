"""`plantkeras audit`: checks a data set without training on it."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from plantkeras import sources
from plantkeras.datasets.manifest import Sample
from plantkeras.evaluation.audit.summary import Audit, audit_manifest
from plantkeras.reports.audit_page import render_audit_page
from plantkeras.reports.audit_text import format_audit_summary, list_checks, list_findings, list_unchecked
from plantkeras.reports.html_pages import wrap_in_iframe
from plantkeras.reports.text import format_skipped_samples
from plantkeras.sources.label_masks import exclude_invalid_masks
from plantkeras.utils import console
from plantkeras.utils.files import PathLike, check_output_path, get_cache_directory, write_atomically, write_json
from plantkeras.utils.text import make_printable


@dataclass(frozen=True, repr=False)
class AuditReport(Audit):
    """An `Audit` with its text and its files.

    Attributes:
        summary: The counts and shortcuts, in one line.
        findings: A short paragraph on each problem.
        unchecked: A sentence on each thing that could not be checked.
        page: The path of audit.html. audit.json is in the same directory.
    """

    summary: str
    findings: list[str]
    unchecked: list[str]
    page: Path

    def as_dict(self) -> dict[str, Any]:
        """Return the contents of audit.json."""
        optional = {"masks": len(self.manifest.masked_samples), "label_sets": self.label_sets, "grades": self.grades}
        return {
            "count": self.count,
            "classes": self.classes,
            **{key: value for key, value in optional.items() if value},
            "skipped": self.manifest.skipped,
            "duplicates": _list_paths(self.duplicates),
            "conflicts": _list_paths(self.conflicts),
            "leaks": _list_paths(self.leaks),
            "repeated_views": _list_paths(self.repeated_views),
            "has_given_split": self.has_given_split,
            "checks": {kind: asdict(check) for kind, check in self.checks.items()},
            "unchecked": self.unchecked,
            "background_accuracy": self.background.accuracy,
            "size_accuracy": self.size.accuracy,
            "chance_accuracy": self.background.chance,
            "background_shortcut": self.background.flagged,
            "size_shortcut": self.size.flagged,
        }

    def __repr__(self) -> str:
        paragraphs = [
            [self.summary],
            [f"{len(samples):>9,}  {name}" for name, samples in self.list_strata()],
            ["Checked:", *(f"  {line}" for line in list_checks(self))],
            self.unchecked,
            self.findings,
            format_skipped_samples(self.manifest),
            [f"Report with the affected images: {self.page}"],
        ]
        return make_printable("\n\n".join("\n".join(lines) for lines in paragraphs if lines))

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.page)


def audit(source: sources.Sources, *, out: PathLike | None = None, **source_options: Any) -> AuditReport:
    """Look for unreadable files, duplicates, repeated views, label conflicts, leaks and shortcuts.

    Args:
        source: One source or several, as for `train`.
        out: A new directory for audit.html and audit.json. The default is in the cache, never in `source`.
        **source_options: The fields of `SourceOptions`.

    Returns:
        The results, with the path of audit.html.
    """
    output_directory = None if out is None else check_output_path(out)
    with console.suppress_native_logs():
        manifest, fingerprints = sources.load_dataset(source, sources.SourceOptions(**source_options))
        manifest = exclude_invalid_masks(manifest)
        for message in manifest.messages:
            console.log_info(message)
        results = audit_manifest(manifest, fingerprints)
        page = render_audit_page(results).encode()
    output_directory = output_directory or get_cache_directory("audits", hashlib.sha256(page).hexdigest()[:12])
    output_directory.mkdir(parents=True, exist_ok=True)
    summary, findings, unchecked = format_audit_summary(results), list_findings(results), list_unchecked(results)
    page_path = output_directory / "audit.html"
    report = AuditReport(**vars(results), summary=summary, findings=findings, unchecked=unchecked, page=page_path)
    write_json(output_directory / "audit.json", report.as_dict())
    with write_atomically(page_path) as partial:
        partial.write_bytes(page)
    return report


def _list_paths(sets: list[list[Sample]]) -> list[list[str]]:
    return [[str(sample.path) for sample in members] for members in sets]
