"""What a trainer is given: switches, dotted names, lists and null, as arguments or in a call."""

import argparse
import json

import pytest

import explore
from explore import InputError
from tests.helpers import table


@pytest.fixture
def lines(load):
    """Returns each design's arguments."""

    def lines(words, parameters, more=""):
        space = load(
            f"agent: command\ncommand: t {words}\nparameters: {parameters}\nbudget: 1s\n{more}"
        )
        return sorted(space.program.command_line(space.job(run).parameters)[1:] for run in space)

    return lines


@pytest.mark.parametrize(
    ("words", "parameters", "expected"),
    [
        ("-v {x}", '{x: ["--residual", ""]}', [["-v"], ["-v", "--residual"]]),
        ("{--batch-norm}", "{batch_norm: [true, false]}", [[], ["--batch-norm"]]),
        ("--x {x}", "{x: [true, false]}", [["--x", "false"], ["--x", "true"]]),
        ("--x {x}", '{x: ["", a]}', [["--x", ""], ["--x", "a"]]),
        ("--x {x} -v", "{x: [null, 0.5]}", [["--x", "0.5", "-v"], ["-v"]]),
        ("--x={x}", "{x: [~, a b]}", [[], ["--x=a b"]]),
        ("{--x}", "{x: [null, 2, [3, 4]]}", [[], ["--x", "2"], ["--x", "3", "4"]]),
        ("m.x={m.x}", "{m.x: [null, [1, a]]}", [['m.x=[1,"a"]'], ["m.x=null"]]),
        ("--x {x}", "{x: [[64, 64]]}", [["--x", "64", "64"]]),
        ("{a.b} {{a.b}} {--y} {x}", '{x: "null"}', [["{a.b}", "{{a.b}}", "{--y}", "null"]]),
    ],
)
def test_a_value_becomes_the_arguments_that_programs_expect(lines, words, parameters, expected):
    assert lines(words, parameters) == expected


def test_argparse_gets_the_values_back(lines):
    parser = argparse.ArgumentParser()
    parser.add_argument("--residual", action="store_true")
    parser.add_argument("--layers", type=int, nargs="+")
    parser.add_argument("--model.dropout", type=float)
    axes = "{residual: [true, false], layers: [[8], [8, 4]], model.dropout: [null, 0.5]}"
    given = lines("{--residual} --layers {layers} {--model.dropout}", axes)
    parsed = {json.dumps(list(vars(parser.parse_args(each)).values())) for each in given}
    assert parsed == {
        json.dumps([a, b, c]) for a in (True, False) for b in ([8], [8, 4]) for c in (None, 0.5)
    }


def test_a_dotted_name_serves_in_constraints_conditions_and_overrides(lines, tmp_path):
    axes = "{m.depth: [1, 2, 3], m.act: [null, relu], m.a: {choices: [5, 6], when: {m.act: null}}}"
    found = lines("{m.depth} {m.act} {m.a}", axes, "constraints: [m.depth > 2]")
    assert found == [["3", "5"], ["3", "6"], ["3", "relu", "5"]]
    space = explore.load_space(
        tmp_path / "space.yaml", {"m.depth": [7], "parameters.m.a.choices": [1]}
    )
    assert (space.axes["m.depth"], space.axes["m.a"]) == ([7], [1])


def test_a_store_true_switch_is_swept(sweep, tmp_path):
    code = """
        import argparse
        (parser := argparse.ArgumentParser()).add_argument("--residual", action="store_true")
        result(90 if parser.parse_args().residual else 10)
    """
    sweep(code, '"{residual}"', 'parameters: {residual: ["--residual", ""]}', rating=0)
    assert dict(table(tmp_path, "trials")[["residual", "win_rate"]].values) == {
        "--residual": 0.9,
        "": 0.1,
    }


FUNCTION = """
import json
import numpy as np
from beside import BONUS

def train(parameters, report, *, seed, dir):
    assert type(seed) is int
    with open(f"{dir}/given.json", "w") as file:
        json.dump(parameters, file)
    report(elo=np.float32(1), steps=np.int64(3))
    return BONUS + sum(parameters["model.layers"] or [])

if __name__ == "__main__":
    raise SystemExit("it was run as a script")
"""
SPACE = """\
agent: command
function: train.py:train
parameters: {model.layers: [null, [8, 4], [2]], residual: true, dropout: null}
objective: {metric: elo}
budget: 9s
"""


@pytest.mark.slow
def test_a_function_is_a_trainer_and_its_best_design_runs_again(load, tmp_path):
    (tmp_path / "train.py").write_text(FUNCTION)
    (tmp_path / "beside.py").write_text("BONUS = 100")
    options = {"db": tmp_path / "studies.db", "out": tmp_path, "rating": 0, "quiet": True}
    result = explore.run(load(SPACE), workers=2, **options)
    assert [row["elo"] for row in result["best"]] == [112, 102, 100]
    assert table(tmp_path, "checkpoints").steps.dropna().tolist() == [3] * 3
    given = [json.loads(path.read_text()) for path in tmp_path.rglob("given.json")]
    assert {"model.layers": [8, 4], "residual": True, "dropout": None} in given

    (tmp_path / "best.yaml").write_text((tmp_path / "space" / "best.yaml").read_text())
    again = explore.run(explore.load_space(tmp_path / "best.yaml"), report=False, **options)
    assert again["best"][0]["elo"] == 112

    (tmp_path / "train.py").unlink()  # a report reads none of the user's code
    assert explore.report(db=options["db"], study="space", out=tmp_path)["full_space"][
        "is_complete"
    ]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def trian(parameters, report): ...", "has no def train; did you mean 'trian'"),
        ("def train(config): ...", r"must take \(parameters, report\)"),
        ("def train(parameters, report, epochs): ...", "and then any of: seed"),
        ("def train(", "train.py is not valid Python"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused_at_once(load, tmp_path, code, message):
    (tmp_path / "train.py").write_text(code)
    with pytest.raises(InputError, match=rf"space\.yaml:2: function: .*{message}"):
        load(SPACE)
