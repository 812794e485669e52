import io
import types
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from engines import players
from engines.games.hive.uhp import MAX_LINE_BYTES, UhpEngine
from engines.player_specs import MinimaxBaseline, RandomBaseline, UctBaseline
from tests.helpers import labelled_positions

OPENING = "Base;InProgress;White[2];wS1;bS1 wS1-"


def engine(player_spec=None, position=OPENING):
    started = UhpEngine("test v1", player_spec or RandomBaseline(), np.random.default_rng(0))
    assert started.reply(f"newgame {position}") == [position, "ok"]
    return started


def converse(sent):
    replies = io.StringIO()
    UhpEngine("test v1", RandomBaseline(), np.random.default_rng(0)).serve(
        io.BytesIO(sent), replies
    )
    return replies.getvalue().splitlines()


def test_a_conversation():
    lines = ["validmoves", "newgame", "validmoves", "play wS1", "play bS1 wS1-", "undo 2"]
    assert converse("\n".join([*lines, "options", "exit", "info"]).encode()) == [
        *("id test v1", "ok"),
        *("err no game has begun; send newgame", "ok"),
        *("Base;NotStarted;White[1]", "ok"),
        *("wS1;wB1;wG1;wA1", "ok"),
        *("Base;InProgress;Black[1];wS1", "ok"),
        *(OPENING, "ok"),
        *("Base;NotStarted;White[1]", "ok"),
        "ok",
    ]


def test_commands_as_people_type_them():
    typed = "\ufeffNewGame  base\r\n\r\n  PLAY WS1 \r\nplay\tbs1   WS1-\r\n".encode()
    assert converse(typed) == converse(b"newgame Base\nplay wS1\nplay bS1 wS1-")


def test_bytes_that_are_no_command_get_one_short_refusal_each():
    sent = (
        b"\xff\xfe\x00\x0b\xe2\x80\xa8x\n"
        + b"play " * MAX_LINE_BYTES
        + b"\n"
        + b"z" * 9999
        + b"\ninfo"
    )
    replies = converse(sent)[2:]
    assert [line.split()[0] for line in replies] == ["err", "ok"] * 3 + ["id", "ok"]
    assert all(line.isascii() and len(line) < 400 for line in replies)
    assert "limit" in replies[2]


def test_recorded_positions_have_their_moves_and_results():
    for position in labelled_positions("hive"):
        playing = engine(position=position["game_string"])
        moves = playing.reply("validmoves")[0]
        if position["state"] not in ("InProgress", "NotStarted"):
            assert moves.startswith("err the game is over")
            assert playing.reply("bestmove depth 1")[0] == playing.reply("pass")[0] == moves
            continue
        assert len(moves.split(";")) == position["legal_moves"]
        last = moves.split(";")[-1]
        assert playing.reply("pass" if last == "pass" else f"play {last}")[0].endswith(f";{last}")
        assert playing.reply("undo")[0].split(";")[2:] == position["game_string"].split(";")[2:]


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("play wQ wS1-", "invalidmove"),
        ("play bQ bS1-", "invalidmove"),
        ("play wX9 wS1-", "invalidmove"),
        ("play wQ -wS1;bQ bS1-", "invalidmove"),
        ("pass", "invalidmove"),
        ("play", "err"),
        ("undo 3", "err"),
        ("undo 0", "err"),
        ("undo -1", "err"),
        ("undo ²", "err"),
        ("newgame Base+MLP", "err"),
        ("newgame Base;InProgress;White[2];wS1;bQ wS1-", "err"),
        ("bestmove depth 0", "err"),
        ("bestmove depth 999999", "err"),
        ("bestmove time soon", "err"),
        ("options set Threads 2", "err"),
        ("resign", "err"),
    ],
)
def test_a_refusal_leaves_the_game_as_it_was(line, start):
    playing = engine()
    refusal, ok = playing.reply(line)
    assert (refusal.split()[0], ok) == (start, "ok")
    assert playing.reply("play wQ -wS1")[0] == "Base;InProgress;Black[2];wS1;bS1 wS1-;wQ -wS1"


def test_no_ply_limit_ends_a_game():
    playing = engine()
    for _ in range(210):
        position = playing.reply(f"play {playing.reply('bestmove')[0]}")[0]
    assert position.startswith("Base;InProgress;White[107]")


@pytest.mark.parametrize("player_spec", [MinimaxBaseline(), UctBaseline(3)])
@pytest.mark.parametrize("limit", ["", "depth 2", "time 00:00:00", "time 0:0:0.2"])
def test_the_best_move_is_legal_and_is_not_played(player_spec, limit):
    playing = engine(player_spec)
    assert playing.reply(f"bestmove {limit}")[0] in playing.reply("validmoves")[0].split(";")


@dataclass
class Slow:
    """Takes a hundredth of a second for each simulation, or 3^plies of them, on its own clock."""

    counts_plies: bool
    effort: int = 16
    finished: list = field(default_factory=list)
    now: list = field(default_factory=lambda: [0.0])

    def with_effort(self, effort):
        return replace(self, effort=effort)

    def player(self, game, rng, on_progress):
        for _ in range(3**self.effort if self.counts_plies else self.effort):
            self.now[0] += 0.01
            on_progress(0)
        self.finished.append(self.effort)
        return RandomBaseline().player(game, rng, on_progress)


@pytest.mark.parametrize(("counts_plies", "effort"), [(False, 48), (True, 3)])
def test_depth_multiplies_simulations_or_counts_plies(counts_plies, effort):
    slow = Slow(counts_plies)
    engine(slow).reply("bestmove depth 3")
    assert slow.finished[-1] == effort


@pytest.mark.parametrize(("counts_plies", "least"), [(False, 3000), (True, 7)])
def test_the_clock_is_used_and_kept_to(monkeypatch, counts_plies, least):
    slow = Slow(counts_plies)
    monkeypatch.setattr(players, "time", types.SimpleNamespace(monotonic=lambda: slow.now[0]))
    playing = engine(slow)
    started = slow.now[0]
    playing.reply("bestmove time 00:01:05")
    assert 45 < slow.now[0] - started < 65
    assert slow.finished[-1] >= least
