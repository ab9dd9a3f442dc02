"""Names the code in a git work tree: its commit, and a digest of whatever differs from that."""

import hashlib
import os
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from greenroom.cli.exits import BAD_INPUT, Stop


def _git(folder: Path, *arguments: str, fine: Collection[int] = (0,)) -> str:
    # A git hook sets these for its own repository, and they would hold in a submodule too.
    variables = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
    try:
        command = ["git", "--no-optional-locks", *arguments]
        done = subprocess.run(command, cwd=folder, env=variables | {"LC_ALL": "C"}, capture_output=True, check=False)
    except OSError as error:
        raise Stop(BAD_INPUT, f"The code's revision comes from git, which cannot be run: {error.strerror}.") from None
    if b"not a git repository" in done.stderr:
        raise Stop(BAD_INPUT, f"The code's revision comes from git, and {folder} is in no repository. Run `git init`.")
    if done.returncode not in fine:
        raise Stop(BAD_INPUT, "git cannot tell the code's revision:", *os.fsdecode(done.stderr).splitlines())
    return os.fsdecode(done.stdout).removesuffix("\n")


def _listed(folder: Path, *arguments: str) -> list[str]:
    return _git(folder, *arguments, "-z").split("\0")[:-1]


def _is_own_output(file: Path) -> bool:
    """As in `greenroom test --json > result.json`."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), file.lstat()):
                return True
    return False


@dataclass(frozen=True)
class WorkTree:
    root: Path
    left_out: frozenset[Path]

    def _counts(self, name: str) -> bool:
        file = self.root / name
        return not ("__pycache__" in name.split("/") or file in self.left_out or _is_own_output(file))

    def _nested(self, file: Path) -> "WorkTree | None":
        return WorkTree(file, self.left_out) if not file.is_symlink() and (file / ".git").exists() else None

    def _changed(self) -> Iterator[str]:
        status = ("status", "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
        yield from (entry[3:] for entry in _listed(self.root, *status))
        # git does not look at a file marked assume-unchanged or skip-worktree, so it may hold anything.
        for entry in _listed(self.root, "ls-files", "-v"):
            if (entry[0].islower() or entry[0] == "S") and os.path.lexists(self.root / entry[2:]):
                yield entry[2:]

    def _content(self, file: Path) -> str:
        if file.is_symlink():
            return f"link {file.readlink()}"
        if nested := self._nested(file):
            return f"repository {nested.revision()}"
        if not file.is_file():
            return "gone"
        with file.open("rb") as opened:
            return f"file {file.stat().st_mode & 0o100} {hashlib.file_digest(opened, 'sha256').hexdigest()}"

    def revision(self) -> str:
        commit = _git(self.root, "rev-parse", "--verify", "--quiet", "HEAD", fine=(0, 1)) or "uncommitted"
        changed = sorted(filter(self._counts, set(self._changed())))
        try:
            listing = "".join(f"{name}\0{self._content(self.root / name)}\0" for name in changed)
        except OSError as error:
            raise Stop(BAD_INPUT, f"Cannot read {error.filename} for the code's revision: {error.strerror}.") from None
        return f"{commit}+{hashlib.sha256(os.fsencode(listing)).hexdigest()[:16]}" if changed else commit

    def stamps(self) -> dict[Path, tuple[int, ...]]:
        """For each file that the revision covers, a value that any write moves, even one that is then undone."""
        found: dict[Path, tuple[int, ...]] = {}
        for name in filter(self._counts, _listed(self.root, "ls-files", "--cached", "--others", "--exclude-standard")):
            file = self.root / name
            if nested := self._nested(file):
                found |= nested.stamps()
                continue
            with suppress(FileNotFoundError, NotADirectoryError):
                status = file.lstat()
                found[file] = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return found


def work_tree_here(left_out: Collection[Path]) -> WorkTree:
    root = Path(_git(Path.cwd(), "rev-parse", "--show-toplevel")).resolve()
    return WorkTree(root, frozenset(file.resolve() for file in left_out))
