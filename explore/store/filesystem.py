"""Writes files safely, and turns the file system's errors into messages that name the fix."""

import contextlib
import errno
import os
import re
from pathlib import Path

from explore.errors import InputError, SweepError

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A FUSE file system may be local, but most that hold a study are not.
_NETWORK_TYPES = re.compile(
    "nfs|cifs|smb|afs|afp|lustre|gpfs|beegfs|ceph|glusterfs|panfs|wekafs|ocfs2|gfs2|9p|virtiofs"
    "|vboxsf|webdav|fuse"
)


def make_folder(path: Path) -> None:
    """Creates the folder `path` and its parents, unless they exist."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS:
            raise write_error(path, error) from None
        raise InputError(f"{path}: cannot make this folder: {error.strerror}") from None


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Writes all of `content` to `path` or none of it, and if `durable` flushes it to the disk.

    A killed process may leave a file that ends in `.partial` beside `path`.
    """
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise write_error(path, error) from None
    if not durable:
        return
    with contextlib.suppress(OSError):  # not every system can flush a folder
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_error(path: object, error: OSError) -> SweepError:
    """Returns the error to raise when writing to `path` failed with `error`."""
    if error.errno in _DISK_FULL_ERRNOS:
        return disk_full_error(path, error.strerror)
    return SweepError(f"{path}: cannot be written: {error.strerror}")


def disk_full_error(path: object, cause: object) -> SweepError:
    """Returns the error to raise when there is no room for `path`, quoting the system's `cause`."""
    return SweepError(
        f"{path}: cannot be written: {cause}. The disk is full, or past a quota or a limit on file "
        "size. Nothing that was finished is lost: make room, and give the same command again."
    )


def network_file_system(path: Path) -> str | None:
    """Returns the type of the network file system that holds `path`, or None if it is local."""
    import psutil  # `--help` has no need of it

    path = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return str(nearest.fstype) if nearest and _NETWORK_TYPES.match(nearest.fstype) else None
