import json
import re

import pytest

from explore import InputError, doctor
from explore.api.doctor import counter_advice
from explore.space.profiles import load_node_profile
from tests.helpers import NODE_PROFILES, command

CLEAN = "power: {idle: 90W, busy: 1200W}\npue: 1.2\ncountry: NLD\nprice: {kwh: 0.25}\n"


@pytest.fixture
def profile(tmp_path):
    def profile(content):
        (tmp_path / "node.yaml").write_bytes(
            content if type(content) is bytes else content.encode()
        )
        return load_node_profile(tmp_path / "node.yaml")

    return profile


@pytest.mark.parametrize("path", NODE_PROFILES, ids=lambda path: path.stem)
def test_the_shipped_profiles_give_power_carbon_and_money(path):
    found = load_node_profile(path)
    joules = 3600 * found.watts(1, found.gpus or 0)
    assert min(found.co2_kg(joules), found.money(3600, joules)) > 0


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("1200W", "1.2 kW").replace("90W", "90"),
        CLEAN.replace("pue", "PUE").replace("kwh", "kWh"),
        *(CLEAN.replace("NLD", name) for name in ("nl", "netherlands", "The Netherlands")),
    ],
)
def test_a_profile_as_people_type_it_is_the_clean_one(profile, typed):
    assert profile(typed) == profile(CLEAN)


def test_a_grid_is_a_countrys_or_is_given(profile):
    norway, poland = profile("country: NO"), profile("country: Poland")
    assert norway.country == "Norway"
    assert norway.grid_intensity < 60 < 500 < poland.grid_intensity
    assert profile("country: PL\ngrid_intensity: 12 gCO2e/kWh").co2_kg(3.6e9) == 12
    assert profile("grid_intensity: 0").co2_kg(3.6e9) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("country: Atlantis", "unknown country 'Atlantis'"),
        ("country: germny", "did you mean 'Germany'"),
        ("pue: 0.9", "pue: 0.9 is out of range; use 1 to 10"),
        ("pue: 1,2", "decimals with a point"),
        ("cores: 0", "out of range"),
        ("power: {busy: 300Wh}", "'300Wh' is not a power"),
        ("power: {idle: 30W}", "'busy' is missing"),
        ("power: {idle: 90W, busy: 30W}", "swap them"),
        ("price: {kwh: -1}", "out of range"),
        ("kwh: 0.2", "belongs under 'price'"),
        ("just words", "not a node profile"),
    ],
)
def test_a_bad_profile_is_named_with_its_line(profile, text, message):
    with pytest.raises(InputError, match=f"node.yaml:1: .*{re.escape(message)}"):
        profile(text)


def test_doctor_says_what_is_guessed_and_what_a_profile_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("CODECARBON_PUE", "9")
    plain = json.loads(command("doctor", "--json", cwd=tmp_path).stdout)
    parts = {part["component"]: part for part in plain["components"]}
    assert parts["cpu"]["watts"] > 0
    is_counted = parts["cpu"]["method"] == "measured"
    assert any("RAPL" in advice for advice in plain["advice"]) != is_counted
    assert "CODECARBON_PUE" in plain["advice"][-1]

    (tmp_path / "node.yaml").write_text("power: {busy: 77W}")
    monkeypatch.setattr("measure.counters.POWERCAP", tmp_path)  # whatever this machine has
    cpu = doctor(node=tmp_path / "node.yaml")["components"][0]
    assert (cpu["component"], cpu["source"]) == ("cpu", "the node profile, memory included")
    assert cpu["watts"] == pytest.approx(77, rel=0.05)


def test_a_missing_counter_is_told_from_a_closed_one(tmp_path):
    assert "modprobe" in counter_advice(tmp_path, "linux")
    (tmp_path / "intel-rapl:0").mkdir()
    (tmp_path / "intel-rapl:0" / "energy_uj").write_text("1")
    assert "chmod" in counter_advice(tmp_path, "linux")


def test_a_node_may_draw_nothing_when_idle(tmp_path):
    (path := tmp_path / "node.yaml").write_text("power: {idle: 0W, busy: 100W}")
    assert load_node_profile(path).idle_watts == 0
