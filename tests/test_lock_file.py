import sys
from importlib.metadata import distributions
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name


def test_locked_releases_accept_this_python():
    """uv ignores an upper bound in Requires-Python, but pip rejects the release."""
    locked = set((Path(__file__).parents[1] / "requirements.lock").read_text().split())
    bounds = {
        pin: SpecifierSet(each.metadata.get("Requires-Python") or "")
        for each in distributions()
        if (pin := f"{canonicalize_name(each.name)}=={each.version}") in locked
    }
    assert len(bounds) > 50
    python_version = ".".join(map(str, sys.version_info[:3]))
    assert [pin for pin, bound in bounds.items() if python_version not in bound] == []
