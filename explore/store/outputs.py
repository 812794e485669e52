"""Keeps a program's log and files in its trial's folder."""

from pathlib import Path

from engines.command import folders
from engines.events import Output
from explore.store.location import unwritable


def keep_output(folder: Path, attempt: int, output: Output) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / f"attempt-{attempt}.log").open("ab") as log:
            log.write(output.text)
        if output.files:
            folders.unpack(output.files, folder / folders.NAME)
    except OSError as error:
        raise unwritable(folder, error) from None
