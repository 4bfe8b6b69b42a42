"""Git partial clone and sparse checkout: fetches selected paths of a large repository."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from plantkeras.errors import InputError

_REF = "refs/heads/wanted"  # Existing caches store this name.
# These override the user's configuration, which is still read for its proxies and credentials.
_SETTINGS = (
    f"core.attributesFile={os.devnull}",
    f"core.hooksPath={os.devnull}",
    "core.autocrlf=false",
    "core.fsmonitor=",
    "core.longpaths=true",
    "core.symlinks=false",
    "core.sparseCheckout=true",
    "core.sparseCheckoutCone=false",
    "maintenance.auto=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
    "protocol.version=2",  # Earlier versions fetch only advertised objects.
)
_IGNORED_VARIABLES = re.compile(
    r"GIT_(INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|SHALLOW_FILE|NAMESPACE|NO_LAZY_FETCH)"
)
"""Variables that redirect git to another repository's files, as inside a hook, or that disable partial clones."""
_MISSING_REVISION = re.compile(r"not our ref|couldn't find remote ref|unadvertised object|want \w+ not valid")


class GitError(InputError):
    """Git is missing or failed. The message is the reason."""


class MissingRevisionError(GitError):
    """The server responded, and does not offer the requested revision."""


def init_repository(repository: Path, url: str) -> None:
    """Initialize the directory `repository` with `url` as its origin."""
    _run_git(repository, "init", "--template=", "--object-format=sha1")
    _run_git(repository, "remote", "add", "--", "origin", url)


def fetch_commit(repository: Path, revision: str) -> str:
    """Fetch the commit and trees of `revision`, without blobs, and return the commit's hash."""
    _run_git(repository, "fetch", "--filter=blob:none", "--no-tags", "--depth=1", "origin", f"{revision}:{_REF}")
    return _run_git(repository, "rev-parse", _REF).strip()


def list_directories(repository: Path) -> list[str]:
    """Return the relative paths of all directories in the commit that `repository` has fetched."""
    return _run_git(repository, "ls-tree", "-rdz", "--name-only", _REF).split("\0")[:-1]


def fetch_files(repository: Path, paths: Sequence[str]) -> None:
    """Check out only the files and directories `paths` in `repository`.

    A sparse checkout fetches their blobs in one batch, whereas `git restore` makes one request per blob.
    """
    patterns = repository / ".git/info/sparse-checkout"
    patterns.parent.mkdir(exist_ok=True)
    patterns.write_bytes(os.fsencode("".join(f"/{re.escape(path)}\n" for path in paths)))
    _run_git(repository, "read-tree", "--reset", "-u", _REF)


def _run_git(repository: Path, *arguments: str) -> str:
    if not shutil.which("git"):
        raise GitError("git is not installed")
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    command = ["git", "--git-dir=.git", "--work-tree=.", *settings, *arguments]
    environment = {name: value for name, value in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(name)}
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ATTR_NOSYSTEM": "1", "LC_ALL": "C"}
    result = subprocess.run(command, cwd=repository, env=environment, input=b"", capture_output=True)
    if result.returncode:
        causes = re.findall(r"(?m)^(?:fatal|error):.*", result.stderr.decode(errors="replace"))
        error_type = MissingRevisionError if any(map(_MISSING_REVISION.search, causes)) else GitError
        raise error_type(causes[0].strip() if causes else f"git ended with status {result.returncode}")
    return os.fsdecode(result.stdout)
