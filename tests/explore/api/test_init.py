"""What a new user meets: shipped spaces, `init`, the schema, and a notebook's functions."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from matplotlib.figure import Figure
from ruamel.yaml import YAML

import explore
from explore import InputError
from explore.shipped import EXAMPLES, SPACES, shipped_files
from explore.space.models import space_schema
from explore.store.study import RESERVED_COLUMNS
from tests.helpers import command, table

NAMES = [*shipped_files(SPACES), *shipped_files(EXAMPLES)]


def faults(text):
    validator = jsonschema.Draft7Validator(space_schema())
    return [error.message for error in validator.iter_errors(YAML(typ="safe").load(text))]


def test_a_shipped_space_is_found_from_any_folder_unless_the_user_has_one(tmp_path):
    def runs(name):
        return json.loads(command("plan", name, "--json", cwd=tmp_path).stdout)["runs"]

    assert runs("hive") == runs("spaces/hive.yaml") == 240
    assert "did you mean 'hive'" in command("plan", "hiev", cwd=tmp_path, status=2).stderr
    (tmp_path / "hive.yaml").write_text("game: hive\nbudget: 1s\n")
    assert runs("hive") == 1


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_is_the_same_space_and_fits_the_schema_beside_it(tmp_path, name):
    (copy,) = (Path(path) for path in explore.init(name, folder=tmp_path) if path.endswith(".yaml"))
    assert explore.load_space(copy).fingerprint() == explore.load_space(name).fingerprint()
    schema = copy.with_name(re.match(r"# yaml-language-server: \$schema=(.*)", copy.read_text())[1])
    assert json.loads(schema.read_text()) == space_schema()
    assert faults(copy.read_text()) == []


def test_init_lists_what_it_has_and_overwrites_nothing(tmp_path):
    assert {"hive,", "slurm", "trainer"} <= {*command("init", cwd=tmp_path).stdout.split()}
    assert command("init", "slurm", cwd=tmp_path).stdout == "slurm.yaml\n"
    (tmp_path / "slurm.yaml").write_text("mine")
    assert "already there" in command("init", "slurm", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "slurm.yaml").read_text() == "mine"
    with pytest.raises(InputError, match="did you mean 'checkers'"):
        explore.init("chekers", folder=tmp_path)


@pytest.mark.parametrize(
    "mistake",
    ["parameters: {depht: 2}", "parameters: {depth: [0]}", "parameters: {board: round}", "sead: 1"],
)
def test_the_schema_refuses_what_plan_does(load, mistake):
    jsonschema.Draft7Validator.check_schema(space_schema())
    text = f"game: hive\nbudget: 1s\n{mistake}"
    assert faults(text)
    with pytest.raises(InputError):
        load(text)


def test_no_parameter_of_a_command_can_displace_a_column(swept):
    columns = {*table(swept.folder, "trials"), *table(swept.folder, "checkpoints")}
    assert (
        columns - {*explore.load_space(swept.folder / "tiny.yaml").declarations} <= RESERVED_COLUMNS
    )


def test_a_notebook_gets_the_front_and_the_figures_of_the_report(swept):
    front = explore.front(db=swept.db)
    assert front.node_hours.tolist() == [row["node_hours"] for row in swept.summary["pareto"]]
    figures = explore.figures(db=swept.db)
    assert {*figures} == {path.stem for path in swept.folder.glob("out/tiny/figures/*.png")}
    assert isinstance(figures["pareto"], Figure)
    assert figures["pareto"]._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="did you mean 'node_hours'"):
        explore.front("nodehours", db=swept.db)
