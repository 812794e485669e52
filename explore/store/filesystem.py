"""Moved definitions."""

import errno
import re
from pathlib import Path

from explore.errors import InputError, SweepError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A FUSE file system may be local, but most that hold a study are not.
_NETWORKED = re.compile(
    "nfs|cifs|smb|afs|afp|lustre|gpfs|beegfs|ceph|glusterfs|panfs|wekafs|ocfs2|gfs2|9p|virtiofs"
    "|vboxsf|webdav|fuse"
)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise write_error(path, error) from None
        raise InputError(f"{path}: cannot make this folder: {error.strerror}") from None


def write_error(path: object, error: OSError) -> SweepError:
    if error.errno in _NO_ROOM:
        return disk_full_error(path, error.strerror)
    return SweepError(f"{path}: cannot be written: {error.strerror}")


def disk_full_error(path: object, cause: object) -> SweepError:
    return SweepError(
        f"{path}: cannot be written: {cause}. The disk is full, or past a quota or a limit on file "
        "size. Nothing that was finished is lost: make room, and give the same command again."
    )


def network_file_system(path: Path) -> str | None:
    """Its kind, if the path is on one."""
    import psutil  # `--help` has no need of it

    place = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if place.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return str(nearest.fstype) if nearest and _NETWORKED.match(nearest.fstype) else None
