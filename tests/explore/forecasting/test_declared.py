import json

import pytest

from explore import InputError, forecast, load_space
from tests.helpers import ROOT, command

PAPER = ROOT / "spaces" / "hive-paper.yaml"
HEAD = "game: hive\nbudget: {iterations: 2}\nparameters:\n"
SMALL = HEAD + "  depth: [1, 3]\n  learning_rate: [0.1, 0.2]\n"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_published_space_comes_to_the_published_cost(tmp_path):
    found = json.loads(command("forecast", PAPER, "--json", cwd=tmp_path).stdout)
    assert (found["runs"], found["basis"]) == (324_000, "declared")
    assert found["node_hours"] * 60 == pytest.approx(198_360_000)
    assert round(found["node_years"], 1) == 377.4
    assert found["node_years_low"] == found["node_years"] == found["node_years_high"]
    assert found["energy_mwh"] == pytest.approx(598.5)
    assert round(found["person_years"]) == 100
    printed = command("forecast", PAPER, cwd=tmp_path).stdout
    assert all(part in printed for part in ("324,000 runs", "377.4", "598.5 MWh", "--probe 2m"))
    assert not list(tmp_path.iterdir())


def test_each_axis_multiplies_the_bill_by_what_leaving_it_out_would_save():
    whole = forecast(load_space(PAPER))
    assert [effect["axis"] for effect in whole["axes"][:2]] == ["simulations", "episodes"]
    for effect in whole["axes"]:
        without = forecast(load_space(PAPER, {effect["axis"]: effect["cheapest"]}))
        assert effect["multiplies_by"] == pytest.approx(whole["node_hours"] / without["node_hours"])


def test_a_profile_turns_time_into_energy_carbon_money_and_days(load, tmp_path):
    (tmp_path / "node.yaml").write_text(
        "power: {busy: 500W}\npue: 1.5\ngrid_intensity: 200\nprice: {node_hour: 2, kwh: 0.1}"
    )
    space = load(SMALL + "cost: {node_hours: 3 * iterations * depth}\nmultiplier: 10\nrepeats: 2")
    found = forecast(space, node="node.yaml", nodes=8, person_year="360 kWh")
    expected = {"runs": 80, "node_hours": 960, "energy_mwh": 0.72, "co2_kg": 144}
    expected |= {"money": 1992, "calendar_days": 5, "person_years": 2}
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert forecast(space, nodes=10**6)["calendar_days"] == 18 / 24  # the longest run
    assert forecast(space)["energy_mwh"] is forecast(space)["money"] is None


def test_under_a_constraint_like_designs_are_compared(load):
    axes = "  filters: [4, 64, 4096]\n  episodes: [4, 400]\n  depth: [1, 9]\n"
    rules = (
        "constraints: [filters * episodes * depth < 2000]\ncost: {node_hours: episodes + filters}"
    )
    effects = {effect["axis"]: effect for effect in forecast(load(HEAD + axes + rules))["axes"]}
    assert (effects["filters"]["cheapest"], effects["filters"]["dearest"]) == (4, 64)
    assert effects["filters"]["multiplies_by"] == pytest.approx((8 + 8 + 404 + 68) / (8 + 8 + 404))
    assert effects["depth"]["run_ratio"] == 1


def test_gpus_draw_power_only_for_work_that_uses_them(load):
    node, text = ROOT / "configs" / "gpu-server.yaml", SMALL + "cost: {node_hours: 1}"
    cpu, cuda = (forecast(load(text, {"device": each}), node=node) for each in ("cpu", "cuda"))
    assert (cpu["energy_mwh"], cuda["energy_mwh"]) == pytest.approx((2.52e-3, 8.12e-3))


def test_a_budget_that_the_formula_cannot_price_leaves_it_out():
    space = load_space(PAPER, {"budget": "20s"})
    with pytest.raises(InputError, match="left out: this budget has no iterations"):
        forecast(space)


def test_a_huge_space_is_summed_exactly_if_the_formula_reads_few_axes(load):
    names = ["depth", "filters", "episodes", "simulations", "epochs", "batch_size"]
    text = HEAD + "".join(f"  {name}: {{low: 1, high: 100, step: 1}}\n" for name in names)
    exact = forecast(load(text + "cost: {node_hours: depth * filters, power: 1kW}"))
    assert exact["node_hours_low"] == exact["node_hours"] == pytest.approx(50.5**2 * 10**12)
    assert exact["energy_mwh"] == pytest.approx(exact["node_hours"] / 1000)
    sampled = forecast(load(text + f"cost: {{node_hours: {' * '.join(names)}}}"))
    assert sampled["is_sampled"]
    assert sampled["node_hours_low"] < 5050**6 < sampled["node_hours_high"] < 1.1 * 5050**6


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ("{node_hours: \"__import__('os').getcwd()\"}", "not plain arithmetic"),
        ("{node_hours: (1).real}", "not plain arithmetic"),
        ("{node_hours: depth.real}", "'depth.real'"),
        ("{node_hours: depth ^ 2}", "not plain arithmetic"),
        ("{node_hours: 2 * dpeth}", "did you mean 'depth'"),
        ("{node_hours: depth > 2}", "not an amount"),
        ("{node_hours: board}", "not an amount"),
        ("{node_hours: 2 * board}", "treats as a number"),
        ("{node_hours: 2 - depth}", "comes to -1 at depth=3"),
        ("{node_hours: 1 / (depth - 1)}", "comes to inf at depth=1"),
        ("{node_hours: 9 ** 9 ** 9}", "comes to inf"),
        ("{node_hours: 1, node_minutes: 60}", "one of node_seconds"),
        ("{energy: 1kWh}", "one of node_seconds"),
        ("{node_hours: 1, energy: 5 kg}", "'5 kg' is not an energy"),
        ("{node_hours: 1, power: 5 kWh}", "'5 kWh' is not a power"),
        ("{node_hours: 1, energy: 1kWh, power: 5W}", "not both"),
    ],
)
def test_a_bad_cost_is_named_with_its_line(load, cost, message):
    with pytest.raises(InputError, match=f"space.yaml:6: .*{message}"):
        forecast(load(f"{SMALL}cost: {cost}"))
