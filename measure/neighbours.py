"""The sweeps that share a host, and so its meter, whatever their databases or users.

Each leaves a card in a folder that all can see. Together they claim at most the whole meter.
"""

import contextlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

FOLDER_VARIABLE = "AZ_EXPLORE_HOST_DIR"
_IN_MEMORY = Path("/dev/shm")  # unlike the temporary folder, the same for all jobs on a node
_CARD, _MOST_CARD_BYTES = "az-explore-{}.sweep", 4096


class Card(NamedTuple):
    process: int
    born: float  # process numbers are used again
    cores: int
    gpus: Sequence[str]

    @property
    def is_alive(self) -> bool:
        try:
            process = psutil.Process(self.process)
            is_same: bool = abs(process.create_time() - self.born) < 2  # the clock may be set
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class Neighbourhood:
    def __init__(self, cores: int, gpus: Sequence[str]) -> None:
        usual = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else tempfile.gettempdir()
        folder = Path(os.environ.get(FOLDER_VARIABLE) or usual)
        self.own = Card(os.getpid(), psutil.Process().create_time(), cores, gpus)
        self._path = folder / _CARD.format(uuid.uuid4().hex)

    def join(self) -> None:
        """Raises OSError if the others cannot be told."""
        self._path.write_text(json.dumps(self.own))
        self._path.chmod(0o644)

    def leave(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def others(self) -> Iterator[Card]:
        for path in set(self._path.parent.glob(_CARD.format("*"))) - {self._path}:
            with contextlib.suppress(OSError, ValueError, TypeError, OverflowError, psutil.Error):
                if not path.is_file() or path.stat().st_size > _MOST_CARD_BYTES:
                    continue
                process, born, cores, gpus = json.loads(path.read_text())
                card = Card(int(process), float(born), max(1, int(cores)), list(gpus))
                if card.is_alive:
                    yield card
                else:
                    path.unlink()

    def claims(self) -> dict[str, float]:
        """The largest share of each component's energy that this sweep may be charged."""
        own, cards = self.own, [self.own, *self.others()]
        of_cores = own.cores / sum(card.cores for card in cards)
        holders = max((sum(gpu in card.gpus for card in cards) for gpu in own.gpus), default=1)
        return {"cpu": of_cores, "ram": of_cores, "gpu": 1 / holders}
