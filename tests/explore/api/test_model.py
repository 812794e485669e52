"""`load_model`, `export model` and the agent `best`."""

import json
import subprocess
import sys

import pytest
import safetensors
import torch

import explore
from tests.helpers import CONNECT_FOUR, QUICK, ROOT, TRANSFORMER, command, sweep

PLAYER = CONNECT_FOUR.with_name("play_onnx.py")


def test_best_is_a_trial_of_the_recommended_design(swept):
    best = explore.match("hive", "Best, simulations=3", "tiny/best@0", games=2, db=swept.db)
    number = int(best["agent"].removeprefix("trial:").removesuffix(",simulations=3"))
    assert best["opponent"] == f"tiny/trial:{number}@0"
    parameters = explore.load_model(db=swept.db).description["parameters"]
    assert swept.summary["recommendation"]["parameters"].items() & parameters.items() >= {
        (axis, parameters[axis]) for axis in ("board", "depth")
    }


def test_a_loaded_model_has_the_stored_weights_and_gives_each_legal_move_a_probability(swept):
    model = explore.load_model("trial:1@1", db=swept.db)
    path = (
        swept.folder
        / explore.export("checkpoints", db=swept.db)
        .query("trial == 1 and checkpoint == 1")
        .weights.item()
    )
    with safetensors.safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["az-explore"]) == model.description
        assert all(
            torch.equal(v, file.get_tensor(k)) for k, v in model.network.state_dict().items()
        )
    assert isinstance(model, torch.nn.Module) and not model.training
    shares = model.probabilities("Base;InProgress;White[2];wS1;bS1 wS1-")
    assert shares == model.probabilities(["wS1", "bS1 wS1-"])
    assert len(shares) == 15 and sum(shares.values()) == pytest.approx(1)  # 5 kinds on 3 cells
    assert [*shares.values()] == sorted(shares.values(), reverse=True)
    assert model.value() == pytest.approx(model(**model.encode())[1].item())
    with pytest.raises(ValueError, match="move 2"):
        model.encode(["wS1", "wS1"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model"], "give the file to write"),
        (["model", "--onnx", "studies.db"], "ends in .onnx"),
        (["model", "--onnx", "a.onnx", "--agent", "random"], "names no network"),
        (["model", "--onnx", "a.onnx", "--agent", "trial:99"], "has no trial 99"),
        (["model", "--onnx", "a.onnx", "--agent", "other/best"], "no study 'other'"),
        (["trials", "--onnx", "a.onnx"], "are for `explore export model`"),
    ],
)
def test_an_export_that_cannot_be_made_writes_nothing(swept, arguments, message):
    assert message in command("export", *arguments, cwd=swept.folder, status=2).stderr
    assert not list(swept.folder.glob("*.onnx*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        {"board": "signed", "action_encoding": "landing"},
        {"heads": "dense", "action_encoding": "landing"},
        {"network": f"{TRANSFORMER}:build"},
    ],
)
def test_a_script_that_imports_nothing_of_ours_picks_the_same_moves(tmp_path, load, design):
    sweep(load(f"game: {CONNECT_FOUR}", QUICK | design), tmp_path)
    done = command("export", "model", "--onnx", "best.onnx", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["agent"] == "trial:0@1"
    assert "explore" not in PLAYER.read_text().replace("az-explore", "").replace(
        "explore export", ""
    )
    script = [sys.executable, PLAYER, tmp_path / "best.onnx"]
    moves = subprocess.check_output(script, text=True, cwd=ROOT.parent).splitlines()[0].split()
    model = explore.load_model(db=tmp_path / "studies.db")
    assert moves == [next(iter(model.probabilities(moves[:ply]))) for ply in range(len(moves))]
    assert len(moves) >= 7
