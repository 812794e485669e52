"""Reads an agent as people write one: `random`, `uct:simulations=500` or `trial:7@0`.

The parsers raise ValueError with what is wrong and the likely fix.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from engines.alphazero.settings import INIT_FROM, NO_CHECKPOINT
from engines.games import GAMES
from engines.games.spec import GameSpec
from engines.jobs import Evaluation
from engines.player_specs import Baseline, PlayerSpec, baseline_name
from engines.settings import Setting, Value, Values, declared_settings, settings_from
from engines.tables import identifier
from explore.errors import suggestion
from explore.space.document import Reader, SourceLocation
from explore.units import parse_name, parse_setting
from measure.text import format_params

_CHECKPOINT = re.compile(r"(\d{1,9})(?:@(\d{1,9}))?")
_TRIAL_SETTINGS = {
    key: declared_settings(Evaluation)[key] for key in ("search", "simulations", "c_puct")
}


class TrialRef(NamedTuple):
    trial: int
    checkpoint: int | None  # None is the last
    search_overrides: Values  # what differs from the study's evaluation

    def __str__(self) -> str:
        at = "" if self.checkpoint is None else f"@{self.checkpoint}"
        settings = "".join(
            f",{key}={value}" for key, value in sorted(self.search_overrides.items())
        )
        return f"trial:{self.trial}{at}{settings}"


def parse_player(game: GameSpec, text: str) -> Baseline | TrialRef:
    kind, *rest = re.split(r"[\s:,]+", re.sub(r"\s*([=@])\s*", r"\1", text).strip().rstrip(":,"))
    kind = identifier(kind)
    if baseline := game.baselines.get(kind):
        return settings_from(baseline, _settings(kind, rest, declared_settings(baseline)))
    if homes := [name for name, other in GAMES.items() if kind in other.baselines]:
        raise ValueError(f"{kind} plays only {' and '.join(homes)}")
    if kind != "trial":
        raise ValueError(
            f"unknown agent {text!r}; {suggestion(kind, [*game.baselines, 'trial:7'])}"
        )
    if not (rest and (numbers := _CHECKPOINT.fullmatch(rest[0]))):
        raise ValueError(f"{text!r} names no trial; write one like trial:7 or trial:7@0")
    checkpoint = None if numbers[2] is None else int(numbers[2])
    return TrialRef(int(numbers[1]), checkpoint, _settings(kind, rest[1:], _TRIAL_SETTINGS))


def parse_opponent(game: GameSpec, text: str) -> str:
    """A classic opponent's name, in the one form that studies store."""
    agent = parse_player(game, text)
    if isinstance(agent, TrialRef):
        kinds = ", ".join(game.baselines)
        raise ValueError(f"a trial cannot be a study's opponent; use one of: {kinds}")
    return baseline_name(agent)


def is_lone_setting(text: str) -> bool:
    return re.match(r"[\w-]+\s*=", text) is not None


def _settings(kind: str, pairs: list[str], known: dict[str, Setting]) -> Values:
    if pairs and not known:
        raise ValueError(f"{kind} has no settings; write just {kind}")
    values: dict[str, Value] = {}
    for pair in pairs:
        written, equals, value = pair.partition("=")
        key = identifier(written)
        if not equals:
            example = next(f"{name}={each.default}" for name, each in known.items())
            raise ValueError(f"{pair!r} is not a setting of {kind}; write one like {example}")
        if key not in known:
            raise ValueError(f"{kind} has no setting {written!r}; {suggestion(key, known)}")
        if key in values:
            raise ValueError(f"{kind}'s {key} is set twice; keep only one")
        try:
            values[key] = parse_setting(value, known[key])
        except ValueError as error:
            raise ValueError(f"{kind}'s {key}: {error}") from None
    return values


# What `init_from` points at: `trial:7@2` or `twin:newcomers=0`, in this study or after `STUDY/`.
#
# A design's twin has the same values and the same repeat, but for the changes that are listed, and
# starts from nothing.

_POINTER = re.compile(
    r"(?:(?P<study>.+?)\s*/\s*)?(?:trial[\s:]*(?P<trial>[0-9]{1,9})|twin)"
    r"(?:\s*@\s*(?P<checkpoint>[0-9]{1,9}))?(?:[\s:,]+(?P<changes>.+=.*))?",
    re.IGNORECASE,
)


class CheckpointRef(NamedTuple):
    study: str | None  # None is the trial's own
    trial: int | None  # None is the twin
    checkpoint: int | None  # None is the last
    changes: Values

    def __str__(self) -> str:
        who = "twin" if self.trial is None else f"trial:{self.trial}"
        at = "" if self.checkpoint is None else f"@{self.checkpoint}"
        changes = f":{format_params(dict(sorted(self.changes.items())))}".removesuffix(":")
        return f"{f'{self.study}/' if self.study else ''}{who}{at}{changes}"


def pointer_reader(known: Mapping[str, Setting], readers: Mapping[str, Reader]) -> Reader:
    """Gives the one way to write a pointer."""

    def read(place: SourceLocation, text: str) -> str:
        def value(name: str, text: str) -> Value:
            return (
                readers[name](place, text) if name in readers else parse_setting(text, known[name])
            )

        return str(_parse(text, known, value) or NO_CHECKPOINT)

    return read


def checkpoint_ref_in(parameters: Values, known: Mapping[str, Setting]) -> CheckpointRef | None:
    """Of a space that has been read."""

    def value(name: str, text: str) -> Value:
        return parse_setting(text, known[name])

    return _parse(str(parameters.get(INIT_FROM, NO_CHECKPOINT)), known, value)


def _parse(
    text: str, known: Mapping[str, Setting], value: Callable[[str, str], Value]
) -> CheckpointRef | None:
    if identifier(text) == NO_CHECKPOINT:
        return None
    found = _POINTER.fullmatch(text.strip())
    if not found or (found["trial"] and found["changes"]):
        forms = (
            f"{NO_CHECKPOINT}, STUDY/trial:7, STUDY/trial:7@2, STUDY/twin or 'twin:NAME=VALUE ...'"
        )
        raise ValueError(f"{text!r} names no checkpoint; write {forms}")
    changes: dict[str, Value] = {}
    names = [name for name in known if name != INIT_FROM]
    for pair in filter(None, re.split(r"[\s,]+(?=[\w-]+\s*=)", found["changes"] or "")):
        written, _, given = pair.partition("=")
        if (name := identifier(written)) not in names:
            raise ValueError(f"unknown parameter {written!r}; {suggestion(name, names)}")
        if name in changes:
            raise ValueError(f"the twin's {name} is set twice; keep only one")
        try:
            changes[name] = value(name, given)
        except ValueError as error:
            raise ValueError(f"the twin's {name}: {error}") from None
    trial, checkpoint = (
        int(found[part]) if found[part] else None for part in ("trial", "checkpoint")
    )
    return CheckpointRef(found["study"] and parse_name(found["study"]), trial, checkpoint, changes)


class NamedPlayer(NamedTuple):
    name: str  # the one way to write it
    player_spec: PlayerSpec
    evaluation: Evaluation | None  # its study's, if it is a trial
