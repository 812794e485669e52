"""A program's folder as one piece, so that it can travel where no disk is shared."""

import io
import shutil
import tarfile
from pathlib import Path

NAME = "files"  # within its trial's folder
MOST_BYTES = 2**30


def packed(folder: Path) -> bytes:
    """Raises ValueError if it is too large."""
    size = sum(path.lstat().st_size for path in folder.rglob("*"))
    if size > MOST_BYTES:
        raise ValueError(f"{folder} has {size >> 20:,} MiB, past the limit of {MOST_BYTES >> 20:,}")
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as writer:
        writer.add(folder, ".")
    return archive.getvalue()


def unpack(archive: bytes, folder: Path) -> None:
    """In place of what is there. Whatever would lead outside the folder is left out."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    if archive:
        with tarfile.open(fileobj=io.BytesIO(archive)) as reader:
            reader.extractall(folder, filter=_if_safe)


def _if_safe(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, folder)
    except tarfile.FilterError:
        return None
