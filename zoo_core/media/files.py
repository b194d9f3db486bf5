"""Finding users' files, and reading their text."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo_core.limits import MAX_TEXT_BYTES
from zoo_core.messages import ZooError

PICTURE_SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm"]
)
VIDEO_SUFFIXES = frozenset(
    [".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".wmv", ".3gp", ".ogv"]
)


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def natural_order(name: str) -> list[str]:
    """A sort key that puts frame2 before frame10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_litter(path.name))


def walk(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files below `folder` with one of the suffixes, in natural order. Links are followed, but not in circles."""
    found: list[Path] = []
    for root, folders, names in os.walk(folder, followlinks=True):
        here = Path(root)
        real = here.resolve()
        folders[:] = sorted(f for f in folders if not is_litter(f) and not real.is_relative_to((here / f).resolve()))
        wanted = [name for name in names if name[name.rfind(".") :].lower() in suffixes and not is_litter(name)]
        found += [here / name for name in sorted(wanted, key=natural_order)]
    return found


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    if path.stat().st_size > limit:
        raise ZooError(f"{path} is larger than the limit of {limit >> 20} MiB.")
    return path.read_bytes()


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ZooError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to. It replaces `path` once it is whole and on the disk, or is removed."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
