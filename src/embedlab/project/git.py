"""What Git knows of the working folder."""

import subprocess
from pathlib import Path


def current_commit() -> str | None:
    return _git("rev-parse", "--verify", "HEAD")


def tracks(path: Path) -> bool:
    return bool(_git("--literal-pathspecs", "ls-files", "--", str(path)))


def first_commit_with(text: str, file: Path) -> str | None:
    """The commit that brought `text` into `file`."""
    log = ("log", "--format=%H", "--reverse", f"-S{text}", "--", file.name)
    return next(iter((_git("-C", str(file.parent), *log) or "").split()), None)


def _git(*arguments: str) -> str | None:
    """Git's answer, or None outside a repository or without Git."""
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode(errors="replace").strip()
