"""Finds the user's networks that a space names, and checks each with the designs that have it."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from engines.agents import agent_of
from engines.games import spec_of
from engines.jobs import TrialSpec
from engines.nets import BUILD_PARAMETERS, BUILT_IN, NETWORK, NetworkSettings
from engines.settings import declared_settings, settings_from
from engines.tables import Manifest, RecordTable, identifier
from engines.user_code import ContractError
from explore.errors import InputError
from explore.space.document import SourceLocation, resolve_path
from explore.space.games import read_code, split_file_and_call
from explore.space.space import Run, Space

_MAX_TRIED_DESIGNS = 256


class _NetworkFile(NamedTuple):
    written: str  # as the user named it
    path: Path
    function: str
    text: str


class NetworkLoader:
    """Reads the files that the values of `network` name.

    A value becomes a label, such as `mynet.py:build`. A study's `stored` manifests, which are by
    the text that named them, stand in for their files.
    """

    def __init__(self, stored: Mapping[str, RecordTable] | None = None) -> None:
        self._stored, self._files = stored or {}, dict[str, _NetworkFile]()

    def parse(self, location: SourceLocation, text: str) -> str:
        """Returns the label of the network that `text` names. Raises ValueError."""
        if identifier(text := text.strip()) == BUILT_IN:
            return BUILT_IN
        if text in self._stored:
            return str(self._stored[text])
        file, function = split_file_and_call(text)
        if not function.isidentifier():
            fix = f"write {BUILT_IN} for ours, or a file and a function like 'mynet.py:build'"
            raise ValueError(f"unknown value {text!r}; {fix}")
        path = resolve_path(Path(file), location)
        found = _NetworkFile(text, path.resolve(), function, read_code(path))
        label = f"{found.path.name}:{function}"
        if self._files.setdefault(label, found).path != found.path:
            raise ValueError(f"two files are called {found.path.name}; rename one")
        return label

    def manifests(self, jobs: Iterable[TrialSpec]) -> dict[str, Manifest]:
        """Runs each file, and checks its network with the `jobs` that have it. Raises InputError.

        Returns the manifests, by the text that named them.
        """
        if not self._files:
            return {}
        from engines.nets.custom import network_manifest  # PyTorch is slow to import

        uses = [
            (
                spec_of(job.game).shape(job.parameters),
                settings_from(NetworkSettings, job.parameters),
            )
            for job in jobs
        ]
        manifests = {}
        for label, file in self._files.items():
            own = (use for use in uses if use[1].network == label)
            try:
                with redirect_stdout(sys.stderr):  # the user's prints are not our result
                    manifests[file.written] = network_manifest(*file[1:], own)
            except ContractError as error:
                raise InputError(f"{file.written}: {error}") from None
        return manifests


def architecture_jobs(space: Space) -> Iterable[TrialSpec]:
    """Yields a job for each network that `space` builds, or for a sample if there are many."""
    game = space.game_spec
    names = {NETWORK, *BUILD_PARAMETERS, *declared_settings(game.encoding_settings)}
    names |= {*declared_settings(game.rule_settings), "player", *(f"az_{name}" for name in names)}
    for index in range(len(space.values_of(NETWORK))):
        only = (NETWORK, index) if NETWORK in space.axes else None
        for design in space.grid.weighted_designs(names, _MAX_TRIED_DESIGNS, only):
            if agent_of(job := space.job(Run(design, 0))).learns:
                yield job
