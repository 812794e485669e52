import io
import types
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines import players
from engines.games.hive import HIVE
from engines.games.hive.display import position_key
from engines.games.hive.uhp import MAX_LINE_BYTES, UhpEngine
from engines.jobs import Evaluation
from engines.player_specs import LoadedCheckpoint, MinimaxBaseline, RandomBaseline, UctBaseline
from engines.players import SearchPlayer
from engines.search import guided
from engines.search.guided import make_search
from tests.engines.toy_game import know_nothing
from tests.helpers import children, labelled_positions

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
        *("ThreefoldRepetition;bool;False;False", "ok"),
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

    def open_ended(self):
        return self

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


def test_alpha_beta_deepens_until_its_time_is_up(monkeypatch):
    slow = Slow(counts_plies=True)
    monkeypatch.setattr(players, "time", types.SimpleNamespace(monotonic=lambda: slow.now[0]))
    playing = engine(slow)
    started = slow.now[0]
    playing.reply("bestmove time 00:01:05")
    assert 64.9 < slow.now[0] - started < 65 and slow.finished[-1] == 7


def test_a_network_uses_its_whole_time_in_one_search(monkeypatch):
    now, starts = [0.0], []

    def evaluate(positions):
        now[0] += 0.01
        return know_nothing(positions)

    def factory(game, evaluation, rng, on_progress):
        starts.append(now[0])
        return SearchPlayer(make_search(game, evaluation.search_settings(), batch_size=1), evaluate)

    for module in (players, guided):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    engine(LoadedCheckpoint(factory, Evaluation(search="gumbel"))).reply("bestmove time 00:00:05")
    _, started = starts  # the first only loaded its code
    assert 4.9 < now[0] - started < 5


SHUFFLE = ["wQ \\wS1", "bQ bS1\\", "wQ -wS1", "bQ bS1-"]
REPEATED = ["wS1", "bS1 wS1-", "wQ -wS1", "bQ bS1-", *SHUFFLE, *SHUFFLE]


@pytest.mark.parametrize(("value", "ending"), [("True", "Draw"), ("false", "InProgress")])
def test_the_third_repetition_is_a_draw_if_the_option_says_so(value, ending):
    playing = engine(position="Base;InProgress;Black[1];wS1")
    line = playing.reply(f"options set ThreefoldRepetition {value}")
    assert line == playing.reply("options get threefoldrepetition") == playing.reply("options")
    assert line[0] == f"ThreefoldRepetition;bool;{value.title()};False"
    states = [playing.reply(f"play {move}")[0].split(";")[1] for move in REPEATED[1:]]
    assert states == ["InProgress"] * 10 + [ending]
    assert playing.reply("undo")[0].startswith("Base;InProgress;Black[6]")


def test_a_game_that_another_engine_drew_by_repetition_is_read():
    playing = engine()
    assert playing.reply(f"newgame Base;Draw;White[7];{';'.join(REPEATED)}")[0].startswith("Base;")
    assert playing.reply(f"newgame Base;Draw;White[5];{';'.join(REPEATED[:8])}")[0].startswith(
        "err"
    )


@given(st.integers(0, 2**32))
def test_the_rule_draws_just_when_a_position_has_come_up_three_times(seed):
    game, rng = HIVE.game({"threefold_repetition": True}), np.random.default_rng(seed)
    states = [game.replay(REPEATED[:4])]
    while np.isnan(game.outcome(states[-1])):
        options = children(game, states[-1])
        seen = [position_key(state) for state in states[-64:]]
        own = slice(0, 11) if len(states) % 2 else slice(11, 22)
        back = options[(options[:, own] == states[max(0, len(states) - 4)][own]).all(1)]
        states.append(rng.choice(back if len(back) and rng.random() < 0.8 else options))
        is_third = seen.count(position_key(states[-1])) == 2
        if np.isnan(HIVE.game({}).outcome(states[-1][:23].copy())):
            assert (game.outcome(states[-1]) == 0) == is_third
