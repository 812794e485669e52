"""An engine for the Universal Hive Protocol, which Hive's viewers and referees speak.

Each command is a line. Its reply is any number of lines and then `ok`. A rejected command gets one
line that starts with `err` or `invalidmove`, and changes nothing.
"""

import io
import re
import sys
from collections.abc import Iterator
from typing import BinaryIO, TextIO

import numpy as np

from engines.arrays import State
from engines.events import JobFailure
from engines.games.display import NotationError
from engines.games.game import Game
from engines.games.hive import HIVE
from engines.games.hive.display import UniversalHiveNotation, normalise_move, read_move
from engines.player_specs import PlayerSpec
from engines.players import Turn, best_move, move_at_depth, move_in_time

MAX_LINE_BYTES = 256 * 1024  # counted in characters, since the protocol is ASCII
_REPETITION = "ThreefoldRepetition"  # the one option
_MAX_ERROR_LENGTH = 300  # characters: an error may quote what it was sent
_COUNT = re.compile(r"[0-9]{1,9}")
_CLOCK = re.compile(r"([0-9]{1,2}):([0-9]{1,2}):([0-9]{1,2}(?:\.[0-9]+)?)")
_COMMANDS = "info, newgame, play, pass, validmoves, bestmove, undo, options and exit"


class _InvalidMove(ValueError):
    """Raised for a move that the protocol answers with `invalidmove`, and not `err`."""


class UhpEngine:
    """Answers the protocol's commands with one player's moves.

    It plays the base game with no ply limit, since ending a long game is up to the referee.
    """

    def __init__(self, name: str, player_spec: PlayerSpec, rng: np.random.Generator) -> None:
        """Prepares the player of `player_spec`, which draws on `rng`. `info` reports `name`."""
        self._name, self._player_spec, self._rng = name, player_spec, rng
        self._game, self._notation = _unlimited_game(False), UniversalHiveNotation()
        self._states: list[State] = []  # one more than the moves, once a game has begun
        self._moves: list[str] = []
        self._has_repetition = False
        start = self._notation.parse_position(self._game, "Base")
        move_in_time(player_spec, Turn(self._game, start, []), 0, rng)  # loads its code beforehand

    def serve(self, commands: BinaryIO, replies: TextIO) -> None:
        """Writes the reply to each line of `commands` to `replies`, until the end or `exit`."""
        print(*self.reply("info"), sep="\n", file=replies, flush=True)
        text = io.TextIOWrapper(commands, "utf-8-sig", "replace", newline="\n")
        try:
            for line in _read_lines(text):
                if line.lower() == "exit":
                    return
                if line:
                    print(*self.reply(line), sep="\n", file=replies, flush=True)
        finally:
            text.detach()  # leaves `commands` open

    def reply(self, line: str) -> list[str]:
        """Executes the command in `line`, and returns the lines of its reply."""
        try:
            return [*self._execute(line), "ok"]
        except (ValueError, JobFailure) as error:
            kind = "invalidmove" if isinstance(error, _InvalidMove) else "err"
            reason = str(error).encode("ascii", "backslashreplace").decode()
            return [f"{kind} {reason[:_MAX_ERROR_LENGTH]}", "ok"]

    def _execute(self, line: str) -> list[str]:
        if len(line) > MAX_LINE_BYTES:
            raise ValueError(f"the line is longer than the limit of {MAX_LINE_BYTES} bytes")
        command, *words = line.split()
        match command.lower(), words:
            case "info", []:
                return [f"id {self._name}"]
            case "newgame", _:
                self._states, moves = self._notation.replay(self._game, " ".join(words) or "Base")
                self._moves = list(map(normalise_move, moves))
            case "play", [_, *_]:
                self._play(" ".join(words))
            case "pass", []:
                self._play("pass")
            case "undo", [] | [_]:
                self._undo(*words)
            case "validmoves", []:
                state = self._unfinished_state()
                legal = self._game.legal_moves(state)
                return [";".join(self._notation.format_move(state, move) for move in legal)]
            case "bestmove", _:
                state = self._unfinished_state()
                return [self._notation.format_move(state, self._best_move(state, words))]
            case "options", _:
                return [self._option(words)]
            case "info" | "play" | "pass" | "undo" | "validmoves", _:
                raise ValueError(f"the wrong number of arguments for {command}")
            case _:
                raise ValueError(f"unknown command {command!r}; there are {_COMMANDS}")
        return [";".join(["Base", self._notation.header(self._game, self._state()), *self._moves])]

    def _option(self, words: list[str]) -> str:
        """Sets the option if `words` say so, and returns its line."""
        match [word.lower() for word in words]:
            case ["set", name, "true" | "false" as value] if name == _REPETITION.lower():
                game = _unlimited_game(value == "true")
                if self._states:
                    self._states = self._notation.replay_moves(game, self._moves)
                self._game, self._has_repetition = game, value == "true"
            case other if other not in ([], ["get", _REPETITION.lower()]):
                raise ValueError(f"write 'options set {_REPETITION} True', or False, or 'get' it")
        return f"{_REPETITION};bool;{self._has_repetition};False"

    def _state(self) -> State:
        if not self._states:
            raise ValueError("no game has begun; send newgame")
        return self._states[-1]

    def _unfinished_state(self) -> State:
        if not np.isnan(self._game.outcome(self._state())):
            raise ValueError("the game is over; send newgame or undo")
        return self._state()

    def _play(self, move: str) -> None:
        try:
            self._states.append(self._game.play_text(self._unfinished_state(), move))
        except NotationError as error:
            raise _InvalidMove(error) from None
        self._moves.append(normalise_move(move))

    def _undo(self, count: str = "1") -> None:
        self._state()
        if not (_COUNT.fullmatch(count) and 1 <= int(count) <= len(self._moves)):
            raise ValueError(f"cannot undo {count!r} of the {len(self._moves)} moves made")
        del self._states[-int(count) :], self._moves[-int(count) :]

    def _best_move(self, state: State, words: list[str]) -> int:
        played = zip(self._states, self._moves, strict=False)
        turn = Turn(self._game, state, [read_move(*pair) for pair in played])
        player_spec, rng = self._player_spec, self._rng
        match [word.lower() for word in words]:
            case []:
                return best_move(player_spec, turn, rng)
            case ["depth", depth] if _COUNT.fullmatch(depth):
                return move_at_depth(player_spec, turn, int(depth), rng)
            case ["time", limit] if clock := _CLOCK.fullmatch(limit):
                hours, minutes, seconds = map(float, clock.groups())
                seconds += (hours * 60 + minutes) * 60
                return move_in_time(player_spec, turn, seconds, rng)
        raise ValueError("write 'bestmove depth 2' or 'bestmove time 00:00:05'")


def _unlimited_game(has_repetition: bool) -> Game:
    return HIVE.game({"max_plies": sys.maxsize, "threefold_repetition": has_repetition})


def _read_lines(stream: TextIO) -> Iterator[str]:
    """Yields stripped lines. Of a line past the limit, only enough is kept to reject it."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        if len(line) <= MAX_LINE_BYTES:
            yield line.strip()
            continue
        rest = line
        while rest and not rest.endswith("\n"):
            rest = stream.readline(MAX_LINE_BYTES)
        yield line
