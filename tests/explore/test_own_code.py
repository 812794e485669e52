"""Studies of a user's boards and networks: what they can do, and how they meet an edit."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import explore
from explore import InputError
from tests.helpers import (
    BREAKTHROUGH,
    CONNECT_FOUR,
    ONE_BOARD,
    QUICK,
    ROOT,
    TINY_SPACE,
    TRANSFORMER,
    command,
    command_process,
    edited,
    sweep,
    table,
)

# A network for any grid, with batch norm, dropout and a dense policy.
DENSE = """
import torch
from torch import nn

class Dense(nn.Module):
    def __init__(self, shape, width):
        super().__init__()
        inputs = shape.planes * shape.height * shape.width
        layers = nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.1)
        self.body = nn.Sequential(nn.Flatten(), *layers)
        self.policy, self.value = nn.Linear(width, shape.actions), nn.Linear(width, 1)

    def forward(self, planes):
        hidden = self.body(planes)
        return self.policy(hidden), self.value(hidden).tanh()

def build(shape, filters):
    return Dense(shape, filters)
"""
# The same for Hive's cells and for the draft's hand.
OTHERS = """
class Cells(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.layer = nn.Linear(shape.features, shape.action_planes)
    def forward(self, cells, links, pools):
        policy = self.layer(links @ cells)
        return policy, (pools.mT @ policy).mean((1, 2)).tanh()

class Hand(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.layer = nn.Linear(len(shape.piece_features), shape.planes)
    def forward(self, planes, features, pieces):
        policy = torch.einsum("bpc,bchw->bphw", self.layer(pieces), planes)
        return policy, policy.mean((1, 2, 3)).tanh()
"""
WITH_AN_ACTOR = pytest.param({"actors": 1}, marks=pytest.mark.spawns)


@pytest.fixture
def network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where an override's file is sought

    def write(more=""):
        (tmp_path / "net.py").write_text(f"{DENSE}\n{more}\n")
        return f"{tmp_path / 'net.py'}:build"

    write()
    return write


def places(folder):
    return {"db": folder / "studies.db", "out": folder}


@pytest.mark.slow
def test_check_counts_a_networks_weights_and_flops(tmp_path, network):
    found = explore.check(str(CONNECT_FOUR), network=network(), parameters={"filters": 10})
    products = 84 * 10 + 10 * 43 + 10
    weights = products + 10 + 43 + 1 + 2 * 10
    assert found["network"] == {"name": "net.py:build", "weights": weights, "flops": 2 * products}


def returning(outputs):
    return f"def forward(self, x): h = self.body(x); return {outputs}\nDense.forward = forward"


LINE = r".*\(net.py, line \d+\)"
BROKEN = {
    "del build": "it has no function build",
    "import nowhere": f"loading it raised ModuleNotFoundError{LINE}",
    "def build(shape, width): pass": f"must take a shape, and then any of depth.*'width'{LINE}",
    "def build(shape): return 3": "must return a torch.nn.Module, not 3",
    "def build(shape): return nn.ReLU()": "must have weights to train",
    "def build(shape): return Dense(shape, 4).double()": "must be float32",
    "def build(shape): return Dense(shape._replace(planes=1), 4)": f"RuntimeError: mat1{LINE}",
    returning("h"): f"must return two tensors{LINE}",
    returning("h, h[:, 0]"): r"must be \[3, 2, 6, 7\] or \[3, 43\], not \[3, 16\]",
    returning("self.policy(h), h"): r"the value must be \[3\], not \[3, 16\]",
    returning("self.policy(h), self.value(h)"): "must end in tanh",
    returning("self.policy(h).detach(), h[:, 0].tanh()"): "the policy must have a gradient",
    returning("self.policy(h) / 0, h[:, 0].tanh()"): "the policy must be finite",
    returning("self.policy(h), (0 * h[:, 0]).sqrt()"): "the value must have a finite gradient",
    returning("self.policy(h - h.mean(0)), h[:, 0].tanh()"): "neither on its batch nor on chance",
}


@pytest.mark.parametrize(("fault", "rule"), BROKEN.items(), ids=range(len(BROKEN)))
def test_a_broken_network_is_named_before_anything_is_spent(load, network, fault, rule):
    network(fault)
    with pytest.raises(InputError, match=f"space.yaml:3: network: net.py:build: .*{rule}"):
        load(f"game: {CONNECT_FOUR}\nbudget: 1s\nparameters: {{network: [grid, 'net.py:build']}}")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"network": "net.py"}, "a file and a function like 'mynet.py:build'"),
        ({"network": "nowhere.py:build"}, "nowhere.py"),
        ({"depth": "[1, 2]"}, "depth: no network's function takes it"),
    ],
)
def test_a_space_that_misuses_a_network_is_refused(load, network, overrides, message):
    with pytest.raises(InputError, match=message):
        load("game: hive\nbudget: 1s\nparameters: {network: 'net.py:build'}", overrides)


@pytest.mark.parametrize(
    "statement",
    ["import sizes", "def later(): from . import sizes", "from nets.sizes import WIDTH"],
)
def test_a_networks_digest_covers_the_users_modules_that_it_imports(tmp_path, load, statement):
    (folder := tmp_path / "nets").mkdir()
    (folder / "net.py").write_text(f"{DENSE}\n{statement}")
    contents = set()
    for width in (3, 44):
        (folder / "sizes.py").write_text(f"WIDTH = {width}")
        space = load("game: hive\nbudget: 1s", {"network": f"{folder}/net.py:build"})
        contents.add(space.manifests["net.py:build"].content)
    assert len(contents) == 2 and not {"sizes", "nets", "nets.sizes"} & sys.modules.keys()


def test_a_larger_network_gets_less_work_for_a_reference_time(load, network):
    from engines.alphazero.workload import unit_prices

    text = "game: hive\nbudget: {reference_time: 1s}\nparameters: {filters: [4, 1024]}"
    space = load(text, {"network": network()})
    prices = {run.design["filters"]: unit_prices(space.job(run))["train"] for run in space}
    assert prices[1024] > 3 * prices[4]


@pytest.mark.slow
def test_a_network_gets_finals_ratings_a_forecast_and_more_training(tmp_path, load, network):
    space = load(TINY_SPACE, {"network": "[grid, 'net.py:build']", "depth": 1, "repeats": 2})
    found = sweep(space, tmp_path, rating="60%", report=True)
    assert found["complete"] == 8 and found["finals"] >= 3 and not found["failed"]
    assert set(table(tmp_path, "trials").network) == {"grid", "net.py:build"}
    own = table(tmp_path, "trials").query("network != 'grid'").trial.iloc[0]
    assert explore.match("hive", f"trial:{own}", "best", games=2, **places(tmp_path))["games"] == 2
    assert explore.rate(workers=1, quiet=True, **places(tmp_path))["games"]["ladder"]
    wider = load(TINY_SPACE, {"network": "net.py:build", "depth": 1, "filters": "[4, 512]"})
    price = explore.forecast(wider, db=tmp_path / "studies.db", probe="2s", workers=1, quiet=True)
    assert 0 < price["node_hours_low"] < price["node_hours_high"]

    only_own = {"name": "own", "network": "net.py:build", "depth": 1}
    recipe = sweep(load(TINY_SPACE, only_own), tmp_path, report=True)["space_file"]
    assert explore.load_space(recipe).grid.fixed["network"] == "net.py:build"
    longer = explore.train("{iterations: 1}", study="own", quiet=True, **places(tmp_path))
    assert longer["complete"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"average_steps": 4, "gate_threshold": 0.5}, WITH_AN_ACTOR])
def test_a_network_goes_on_from_a_snapshot_to_the_same_weights(tmp_path, load, network, more):
    def weights(name, iterations, **options):
        changes = QUICK | more | {"network": network(), "budget": {"iterations": iterations}}
        space = load(f"name: {name}\ngame: {CONNECT_FOUR}", changes)
        assert sweep(space, tmp_path, **options)["complete"] == 1
        return (tmp_path / table(tmp_path, "checkpoints", name).weights.iloc[-1]).read_bytes()

    first = weights("extended", 2)
    extended, whole = weights("extended", 2, extend_budget=4), weights("whole", 4)
    assert first != extended and (extended == whole or "actors" in more)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "design", "function"),
    [("hive", {"board": "cells", "max_plies": 12}, "Cells"), ("draft", {}, "Hand")],
)
def test_a_network_may_be_for_cells_or_for_a_hand(tmp_path, load, network, game, design, function):
    network(OTHERS)
    space = load(f"game: {game}", QUICK | design | {"network": f"{tmp_path}/net.py:{function}"})
    assert sweep(space, tmp_path)["complete"] == 1
    shares = explore.load_model(db=tmp_path / "studies.db").probabilities()
    assert sum(shares.values()) == pytest.approx(1) and len(set(shares.values())) > 1


@pytest.mark.slow
def test_an_edit_to_a_network_or_to_what_it_imports_is_noticed(tmp_path, load, network):
    def space(**changes):
        return load(f"game: {CONNECT_FOUR}", QUICK | {"network": name} | changes)

    (tmp_path / "sizes.py").write_text("WIDTH = 3")
    name = network("import sizes")
    (tmp_path / "nets.yaml").write_text(
        f"name: space\ngame: {CONNECT_FOUR}\n" + "".join(f"{k}: {v}\n" for k, v in QUICK.items())
    )
    run = "run", "nets.yaml", "--set", f"network={name}", "--rating=0", "--no-report"
    sweep(space(), tmp_path)
    (tmp_path / "sizes.py").write_text("WIDTH = 44")
    refusal = command_process(*run, "--set", "repeats=2", cwd=tmp_path, status=2).stderr
    assert "another version of the network net.py:build" in refusal
    network("# a comment")
    with pytest.raises(InputError, match="changed since it was trained"):
        explore.load_model(**places(tmp_path))
    assert sweep(space(repeats=2), tmp_path, accept_edits=True)["complete"] == 2
    assert explore.load_model("trial:0", **places(tmp_path)).probabilities()


@pytest.mark.slow
def test_a_network_that_fails_in_training_loses_only_its_own_trials(tmp_path, load, network):
    def space():
        return load(f"game: {CONNECT_FOUR}", QUICK | {"network": f"[grid, '{name}']"})

    name = network(returning("self.policy(h), h[:, 99 * (len(x) > 9)].tanh()"))
    found = sweep(space(), tmp_path)
    assert found["complete"] == 1 and "(net.py, line 20)" in found["failures"][0]["failure"]
    network()
    assert sweep(space(), tmp_path, retry_failed=True)["complete"] == 2


@pytest.mark.slow
def test_reading_a_study_runs_nobodys_code(tmp_path, load, network):
    trace = f"open({str(tmp_path / 'ran')!r}, 'w')"
    changes = {"network": f"[grid, '{network(trace)}']", "board": "[planes, signed]"}
    sweep(load(f"game: {edited(tmp_path, trace)}", QUICK | changes), tmp_path)
    (tmp_path / "ran").unlink()
    for line in ("report", "status", "export trials", "replay --seeds=1 --spend=50%"):
        command_process(*line.split(), cwd=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_cluster_gets_the_network_with_its_jobs(tmp_path, load, dask):
    dask.add_workers(0)
    path = Path(shutil.copy(TRANSFORMER, tmp_path))
    space = load(TINY_SPACE, {"network": f"{path}:build", "board": "simple"})
    path.unlink()
    found = sweep(space, tmp_path, cluster=dask.profile, rating="20%", workers=None)
    assert found["complete"] == 2 and "ladder" in set(table(tmp_path, "matches").purpose)


@pytest.mark.slow
def test_a_study_takes_a_new_board_and_notices_an_edit_to_one_that_it_used(tmp_path, load):
    def space(more, **changes):
        return load(f"game: {edited(tmp_path, more)}", QUICK | changes)

    sweep(space("", board="[planes]"), tmp_path)
    grown = "BOARDS['signed'] = BOARDS['other'] = lambda state: -signed(state)"
    assert sweep(space(grown, board="[planes, other]"), tmp_path)["complete"] == 2
    for more, part in [
        ("BOARDS['other'] = signed", "board"),
        (f"{grown}\nACTION_ENCODINGS['column'] = by_landing, 1", "action_encoding"),
        (f"{grown}\ndel SYMMETRIES", "symmetry"),
    ]:
        with pytest.raises(InputError, match=f"another version of the {part}, so"):
            sweep(space(more, board="[planes]"), tmp_path)
    edited(tmp_path, "BOARDS['other'] = signed")
    assert (
        "no longer has the board"
        in command_process("match", "mine.py", "trial:1", "random", cwd=tmp_path, status=2).stderr
    )


@pytest.mark.slow
def test_files_with_other_boards_are_compared_and_play_each_other(tmp_path, load):
    for name in ("planes", "signed"):
        path = edited(tmp_path, f"{ONE_BOARD}\nobserve = {name}", name=f"{name}.py")
        sweep(load(f"name: {name}\ngame: {path}", QUICK), tmp_path)
    results = [
        explore.match(str(tmp_path / file), "planes/best", "signed/best", **places(tmp_path))
        for file in ("planes.py", "signed.py")
    ]
    assert results[0] == results[1] and results[0]["wins"] and results[0]["losses"]
    verdict = explore.report(compare=["planes", "signed"], **places(tmp_path))["answer"][0]["text"]
    assert verdict.startswith("The best design of")


@pytest.mark.slow
def test_a_network_that_trained_on_a_small_board_is_tested_on_the_large_one(tmp_path):
    changes = {"board": "planes", "action_encoding": "by_target", "budget": "{iterations: 12}"}
    changes |= {"objective": "{}", "evaluate.checkpoints": 1}
    sweep(explore.load_space(BREAKTHROUGH.parent, changes), tmp_path)
    rates = table(tmp_path, "checkpoints").pivot(index="size", columns="checkpoint")
    assert (rates.win_rate_low[1] > rates.win_rate[0]).all() and len(rates) == 2
    assert set(table(tmp_path, "matches").rules.str.contains("size=6")) == {True}
    small = table(tmp_path, "trials").query("size == 5").trial.item()
    model = explore.load_model(f"trial:{small}", **places(tmp_path))
    assert model.encode()["planes"].shape == (1, 2, 5, 5)


@pytest.mark.slow
def test_a_study_of_the_first_release_plays_and_goes_on_with_more_boards(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "data" / "own-game-0005", tmp_path / "copy")
    run = "run", "space.yaml", "--rating=0", "--no-report", "--mix-nodes", "--mix-scoring", "--json"
    path = edited(folder, ONE_BOARD, name="game.py")
    assert explore.report(**places(folder))["best"]
    assert explore.match(path, "best", "random", games=2, db=folder / "studies.db")["games"] == 2
    assert json.loads(command(*run, "--set=repeats=2", cwd=folder).stdout)["complete"] == 2
    edited(folder, "del ACTION_ENCODINGS, SYMMETRIES", name="game.py")
    wider = command(*run, "--set=repeats=2", "--set=board=[planes, signed]", cwd=folder)
    assert json.loads(wider.stdout)["complete"] == 4
    assert table(folder, "trials").board.tolist() == ["planes"] * 2 + ["signed"] * 2


def test_a_game_that_cannot_be_read_is_the_only_mistake_named(tmp_path):
    (tmp_path / "game.py").write_text("")
    (file := tmp_path / "space.yaml").write_text(
        "game: game.py\nbudget: 1s\nparameters: {board: [planes, signed]}"
    )
    with pytest.raises(explore.InputError, match=r"space\.yaml:1: game") as caught:
        explore.load_space(file)
    assert "unknown value" not in str(caught.value)
