"""Parses the text that refers to a player or a checkpoint.

A player is `random`, `uct:simulations=500`, `uhp:depth=4,command=nokamute uhp`, or a checkpoint:
`trial:7@0` or `best`, in the command's study or after `STUDY/`.

The checkpoint in `init_from` is
`trial:7@2` or `twin:newcomers=0`, in this study or after `STUDY/`. A design's twin has the same
values and the same repeat, but for the changes that are listed, and starts from random weights.

The parsers raise ValueError with what is wrong and the likely fix.
"""

import difflib
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from engines.alphazero import INIT_FROM, NO_CHECKPOINT
from engines.games import GAMES
from engines.games.spec import GameSpec
from engines.jobs import SEARCH_SETTINGS, Evaluation
from engines.player_specs import COMMAND, Baseline, PlayerSpec, baseline_name
from engines.settings import Setting, Value, Values, declared_settings, settings_from
from engines.tables import identifier
from explore.errors import suggestion
from explore.units import parse_duration, parse_name, parse_setting
from measure.text import format_params

_Parsers: TypeAlias = Mapping[str, Callable[[str], Value]]

_SEPARATOR = r"[\s:,]+"
_TRIAL_NUMBERS = re.compile(r"(\d{1,9})(?:@(\d{1,9}))?")
BEST = "best"  # the strongest trial of the design that a study recommends
_TRIAL_REF = re.compile(
    rf"(?:(?P<study>.+)/\s*)?(?:trial\b|{BEST}(?P<best>\s*@\s*\d{{1,9}}|)\b)(?P<rest>[^/]*)",
    re.IGNORECASE,
)
_CHECKPOINT_REF = re.compile(
    r"(?:(?P<study>.+?)\s*/\s*)?(?:trial[\s:]*(?P<trial>[0-9]{1,9})|twin)"
    rf"(?:\s*@\s*(?P<checkpoint>[0-9]{{1,9}}))?(?:{_SEPARATOR}(?P<changes>.+=.*))?",
    re.IGNORECASE,
)
TIME = "time"  # a player's, for each move
_TRIAL_SETTINGS = {key: declared_settings(Evaluation)[key] for key in SEARCH_SETTINGS}
_TRIAL_SETTINGS[TIME] = Setting("20ms")


class TrialRef(NamedTuple):
    """A trial's checkpoint as a player."""

    trial: int | None  # None for the best
    checkpoint: int | None  # None for the last
    search_overrides: Values  # settings that differ from the study's evaluation, and any TIME
    study: str | None = None  # None for the command's

    def __str__(self) -> str:
        at = "" if self.checkpoint is None else f"@{self.checkpoint}"
        overrides = sorted(self.search_overrides.items())
        study = f"{self.study}/" if self.study else ""
        trial = BEST if self.trial is None else f"trial:{self.trial}"
        return f"{study}{trial}{at}" + "".join(f",{k}={v}".lower() for k, v in overrides)


class CheckpointRef(NamedTuple):
    """The checkpoint that a trial starts from. Its text is the one way to write it."""

    study: str | None  # None for the trial's own
    trial: int | None  # None for the twin
    checkpoint: int | None  # None for the last
    changes: Values  # the parameters in which the twin differs

    def __str__(self) -> str:
        study = f"{self.study}/" if self.study else ""
        trial = "twin" if self.trial is None else f"trial:{self.trial}"
        at = "" if self.checkpoint is None else f"@{self.checkpoint}"
        changes = f":{format_params(dict(sorted(self.changes.items())))}" if self.changes else ""
        return f"{study}{trial}{at}{changes}"


class NamedPlayer(NamedTuple):
    """A player that a command was asked for."""

    name: str  # the one way to write it
    player_spec: PlayerSpec
    evaluation: Evaluation | None  # its study's, if it is a trial


def parse_player(game: GameSpec, text: str) -> Baseline | TrialRef:
    """Returns the baseline of `game`, or the trial, that `text` names."""
    written, rest = _split_first(_compact(text))
    kind = identifier(written)
    if program := game.programs.get(kind):
        return _parse_program(program, _split_first(text.strip())[1])
    if ref := parse_trial_ref(text):
        return ref
    if baseline := game.baselines.get(kind):
        return settings_from(baseline, _parse_pairs(rest, kind, declared_settings(baseline)))
    if games := [
        name for name, each in GAMES.items() if kind in {**each.baselines, **each.programs}
    ]:
        raise ValueError(f"{kind} plays only {' and '.join(games)}")
    kinds = [*game.baselines, *game.programs, BEST]
    fix = f"use one of: {', '.join(kinds)}, trial:NUMBER"
    for close in difflib.get_close_matches(kind, [*kinds, "trial"], n=1):
        fix = f"did you mean '{close}{f':{rest}' if rest else ''}'?"
    raise ValueError(f"unknown agent {text!r}; {fix}")


def parse_trial_ref(text: str) -> TrialRef | None:
    """Returns the checkpoint that `text` names as a player, or None if it is of another kind."""
    if not (named := _TRIAL_REF.fullmatch(text.strip())):
        return None
    trial, rest = None, _compact(named["rest"]).lstrip(" :,")
    checkpoint = (named["best"] or "").strip().removeprefix("@")
    if named["best"] is None:
        written, rest = _split_first(rest)
        if not (numbers := _TRIAL_NUMBERS.fullmatch(written)):
            raise ValueError(f"{text!r} names no trial; write one like trial:7 or trial:7@0")
        trial, checkpoint = int(numbers[1]), numbers[2]
    owner = BEST if trial is None else "trial"
    overrides = _parse_pairs(rest, owner, _TRIAL_SETTINGS, {TIME: parse_duration})
    if TIME in overrides and ("simulations" in overrides or overrides.get("search") == "gumbel"):
        raise ValueError(f"{text!r}: a time needs PUCT, and no limit on its simulations")
    study = named["study"] and parse_name(named["study"])
    return TrialRef(trial, int(checkpoint) if checkpoint else None, overrides, study)


def _compact(text: str) -> str:
    return re.sub(r"\s*([=@])\s*", r"\1", text).strip().rstrip(":,")


def _parse_program(program: type[Baseline], text: str) -> Baseline:
    """Returns an outside engine, from its settings and then its command."""
    kind, settings = program.kind, declared_settings(program)
    pairs, *command = re.split(rf"\b{COMMAND}\s*=", text, maxsplit=1, flags=re.IGNORECASE)
    usage = f"write one like '{kind}:depth=4,{COMMAND}=nokamute uhp', with the {COMMAND} last"
    try:
        words = shlex.split("".join(command))
    except ValueError as error:
        raise ValueError(f"{kind}'s {COMMAND}: {str(error).lower()}") from None
    if not words:
        raise ValueError(f"{kind} names no program; {usage}")

    def seconds_of(name: str) -> Callable[[str], Value]:
        def parse(text: str) -> Value:
            if (seconds := parse_duration(text)) % 1:
                raise ValueError("the protocol counts in whole seconds")
            return parse_setting(f"{seconds:.0f}", settings[name])

        return parse

    durations = {name: seconds_of(name) for name in (TIME, "timeout")}
    as_text = settings | {name: Setting("1s") for name in durations}  # which may hold a space
    values = _parse_pairs(pairs.strip(" :,"), kind, as_text, durations)
    if ("depth" in values) == (TIME in values):
        raise ValueError(f"{kind} needs either a depth or a time; {usage}")
    if words[0].startswith("~/"):
        words[0] = str(Path(words[0]).expanduser())
    return settings_from(program, {**values, COMMAND: shlex.join(words)})


def parse_opponent(game: GameSpec, text: str) -> str:
    """Returns the baseline of `game` that `text` names, in the one form that studies store."""
    player = parse_player(game, text)
    if isinstance(player, TrialRef):
        kinds = ", ".join(game.baselines)
        raise ValueError(f"a trial cannot be a study's opponent; use one of: {kinds}")
    return baseline_name(player)


def parse_checkpoint_ref(
    text: str, declarations: Mapping[str, Setting], parsers: _Parsers | None = None
) -> CheckpointRef | None:
    """Returns the checkpoint that a value of `init_from` names, or None for `none`.

    `declarations` has the parameters in which a twin may differ, and `parsers` reads those whose
    text has a meaning of its own, such as a file's name.
    """
    if identifier(text) == NO_CHECKPOINT:
        return None
    match = _CHECKPOINT_REF.fullmatch(text.strip())
    if not match or (match["trial"] and match["changes"]):
        forms = "STUDY/trial:7, STUDY/trial:7@2, STUDY/twin or 'twin:NAME=VALUE ...'"
        raise ValueError(f"{text!r} names no checkpoint; write {NO_CHECKPOINT}, {forms}")
    changeable = {name: each for name, each in declarations.items() if name != INIT_FROM}
    changes = _parse_pairs(match["changes"] or "", "the twin", changeable, parsers)
    trial, checkpoint = (int(match[k]) if match[k] else None for k in ("trial", "checkpoint"))
    return CheckpointRef(match["study"] and parse_name(match["study"]), trial, checkpoint, changes)


def _parse_pairs(
    text: str, owner: str, declarations: Mapping[str, Setting], parsers: _Parsers | None = None
) -> Values:
    """Returns the values of `key=value` pairs, between which are commas, colons or spaces.

    A value that is text may itself hold those, up to the next key. Messages name the `owner`.
    """
    if text and not declarations:
        raise ValueError(f"{owner} has no settings; write just {owner}")
    values: dict[str, Value] = {}
    while text:
        if not (match := re.match(r"(?!\d)([^:,=]*?)\s*=\s*", text)):
            example = next(f"{name}={each.default}" for name, each in declarations.items())
            stray = _split_first(text)[0]
            raise ValueError(f"{stray!r} is not a setting of {owner}; write one like {example}")
        if (key := identifier(match[1])) not in declarations:
            fix = suggestion(key, declarations)
            raise ValueError(f"{owner} has no setting {match[1]!r}; {fix}")
        if key in values:
            raise ValueError(f"{owner}'s {key} is set twice; keep only one")
        is_text = isinstance(declarations[key].default, str)
        end = rf"{_SEPARATOR}(?=[\w-]+\s*=)" if is_text else _SEPARATOR
        written, text = _split_first(text[match.end() :], end)
        try:
            if parsers and key in parsers:
                values[key] = parsers[key](written)
            else:
                values[key] = parse_setting(written, declarations[key])
        except ValueError as error:
            raise ValueError(f"{owner}'s {key}: {error}") from None
    return values


def _split_first(text: str, separator: str = _SEPARATOR) -> tuple[str, str]:
    first, *rest = re.split(separator, text, maxsplit=1)
    return first, "".join(rest)
