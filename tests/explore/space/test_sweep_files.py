"""`init --from`: the sweep files of Weights & Biases and of Hydra."""

import pytest

import explore
from explore import InputError
from tests.helpers import command

WANDB = """\
program: fit.py
project: go
method: bayes
run_cap: 40
metric: {name: val/Loss, goal: minimize, target: 0.1}
early_terminate: {type: hyperband, min_iter: 3}
parameters:
  Batch-Size: {values: [32, 64]}
  lr: {distribution: log_uniform_values, min: 1e-4, max: 0.1}
  decay: {distribution: log_uniform, min: -2.302585092994046, max: 0}
  blocks: {min: 1, max: 9}
  width: {distribution: q_uniform, min: 16, max: 64, q: 16}
  residual: {values: [true, false]}
  tag: {value: "1.10"}
  seed: {values: [1, 2, 3]}
  mix: {distribution: beta, a: 1, b: 2}
  model:
    parameters:
      layers: {values: [[8, 8], null]}
command: ["${env}", "${interpreter}", "${program}", --fast, "${args_no_boolean_flags}"]
"""
HYDRA = """\
defaults:
  - override hydra/sweeper: optuna
  - override hydra/launcher: submitit_slurm
hydra:
  sweeper:
    direction: maximize
    n_trials: 20
    params:
      model.lr: tag(log, interval(1e-4, 0.1))
      model.Depth: int(interval(2, 8))
      +model.layers: "[8, 8],[4]"
      batch: range(16, 64, 16)
      act: choice(relu, 'a,b', null)
      db: glob(*)
"""


def converted(tmp_path, text):
    (tmp_path / "sweep.yaml").write_text(text)
    said = command("init", "--from", "sweep.yaml", cwd=tmp_path).stdout
    return explore.load_space(tmp_path / "sweep-space.yaml"), " ".join(said.split())


def ranges(space):
    return {
        n: tuple(a.continuous_range)[:3] for n, a in space.grid.axes.items() if a.continuous_range
    }


def test_a_wandb_sweep_becomes_a_space(tmp_path):
    space, said = converted(tmp_path, WANDB)
    assert (space.strategy, space.repeats) == ("tpe", 3)
    assert (
        space.objective._asdict().items() >= {"metric": "val/Loss", "direction": "minimize"}.items()
    )
    assert ranges(space) == {
        "lr": (1e-4, 0.1, True),
        "decay": (0.1, 1, True),
        "blocks": (1, 9, False),
    }
    assert space.axes["width"] == [16, 32, 48, 64]
    values = {"residual": True, "model.layers": "[8,8]", "seed": 5}
    assert space.program.command_line(values) == [
        *("python", "fit.py", "--fast", "--Batch-Size=32", "--lr=0.0001", "--decay=0.1"),
        *(
            "--blocks=1",
            "--width=16",
            "--residual",
            "--tag=1.10",
            "--seed=5",
            "--model.layers=[8,8]",
        ),
    ]
    for lost in ("mix is left out", "early_terminate", "--max-trials 40", "project", "no budget"):
        assert lost in said


def test_a_hydra_sweep_becomes_a_space(tmp_path):
    space, said = converted(tmp_path, HYDRA)
    assert (space.strategy, space.objective.direction) == ("tpe", "maximize")
    assert ranges(space) == {"model.lr": (1e-4, 0.1, True), "model.depth": (2, 8, False)}
    assert (space.axes["batch"], space.axes["act"]) == ([16, 32, 48], ["relu", "a,b", "null"])
    assert space.program.command_line({"act": "null"})[2:] == [
        *("model.lr=0.0001", "model.Depth=2", "+model.layers=[8,8]", "batch=16", "act=null")
    ]
    assert all(
        lost in said for lost in ("db is left out", "--max-trials 20", "launcher", "no metric")
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("game: hive", "neither W&B's"),
        ("method: grid\nparameters: {lr: [1, 2]}", "lr needs `value`"),
        ("method: grid\nparameters: {lr: {values: [1, 1]}}", "1 is listed twice"),
        ("hydra: {sweeper: {}}", "has no `params`"),
        ("method: [grid", "not valid YAML"),
    ],
)
def test_a_file_that_makes_no_space_is_refused(tmp_path, text, message):
    (file := tmp_path / "sweep.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        explore.init_from(file, folder=tmp_path)
    assert list(tmp_path.iterdir()) == [file]


def test_a_metric_with_no_name_is_refused(tmp_path):
    (tmp_path / "sweep.yaml").write_text(WANDB.replace("name: val/Loss, ", ""))
    assert (
        "metric needs a name"
        in command("init", "--from", "sweep.yaml", cwd=tmp_path, status=2).stderr
    )
