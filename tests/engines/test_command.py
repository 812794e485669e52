"""The parts of `agent: command` that need no process."""

import pytest

from engines.command import pack_folder, unpack_folder
from engines.command.output import ResultParser


def test_a_folder_arrives_whole_but_for_links_that_lead_outside(tmp_path):
    (sent := tmp_path / "sent" / "deep").mkdir(parents=True)
    (sent / "model é").write_bytes(b"\0weights")
    (sent / "latest").symlink_to("model é")
    (sent / "outside").symlink_to(tmp_path)
    (got := tmp_path / "got").mkdir()
    (got / "stale").touch()
    unpack_folder(pack_folder(sent.parent), got)
    assert {path.name for path in got.rglob("*")} == {"deep", "model é", "latest"}
    assert (got / "deep" / "latest").read_bytes() == b"\0weights"


@pytest.mark.parametrize("chunk_size", [1, 2, 7, 1000])
def test_results_are_found_however_the_output_is_cut(chunk_size):
    output = '\ufeff{"wins": 1, "losses": 2, "é": 0}\r\n50%\r{"Wins": 3, "losses": 4}\n'.encode()
    output += b'\xff\n{"wins": 5, "draws": 6, "losses": 7, "note": "\xff"}'
    chunks = [output[at : at + chunk_size] for at in range(0, len(output), chunk_size)]
    parser = ResultParser()
    found = [result.counts for chunk in [*chunks, b""] for result in parser.feed(chunk)]
    assert found == [(1, 0, 2), (3, 0, 4), (5, 6, 7)]


def results_in(text):
    parser = ResultParser()
    return [result for chunk in (text.encode(), b"") for result in parser.feed(chunk)]


def counts_in(text):
    return [result.counts for result in results_in(text)]


@pytest.mark.parametrize(
    ("text", "opponents"),
    [
        ('{"wins": 2, "losses": 8}', [None]),
        ('{"opponent": "mcts", "wins": 2, "losses": 8}', ["mcts"]),
        ('{"opponent": "RandomPlayer", "wins": 9, "losses": 1}', ["random"]),
        ('vs rand: {"wins": 9, "losses": 1}\nvs uct: {"wins": 1, "losses": 9}', ["random", "uct"]),
        ('{"vs": "minimax", "wins": 2, "losses": 8}', ["minimax"]),
    ],
)
def test_a_result_may_name_its_opponent(text, opponents):
    assert [result.opponent for result in results_in(text)] == opponents


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ('{"wins": 30, "ties": 60, "losses": 10}', [(30, 60, 10)]),
        ('{"wins": 30, "losses": 10, "games": 100}', [(30, 60, 10)]),
        ('{"Won": 30, "num_draws": 60, "total": 100, "loss": 0.3}', [(30, 60, 10)]),
        ('testing... {"wins": 90, "losses": 10}', [(90, 0, 10)]),
        ('\r 33%|###3  | 1/3 [{a}]{"wins": 90, "losses": 10}\x1b[A', [(90, 0, 10)]),
        ('INFO:root:{"wins": 1, "losses": 2} {"wins": 2, "losses": 1}.', [(1, 0, 2), (2, 0, 1)]),
        ("#" * 100_000 + '{"wins": 90, "losses": 10}', [(90, 0, 10)]),
        ('{"rewards": {"wins": 1}}', []),
    ],
    ids=lambda value: str(value)[-50:],
)
def test_a_result_is_read_wherever_it_is_clear(text, counts):
    assert counts_in(text) == counts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"wins": 30, "games": 100}', "losses cannot be told from the draws"),
        ('{"wins": 3, "draws": 0, "losses": 1, "games": 9}', "add up to 4, but games is 9"),
        ('{"wins": 3, "draws": 1, "ties": 2, "losses": 1}', "one count of draws"),
        ('{"eval": {"wins": 9, "losses": 1}}', "not inside another object"),
        ("step 3: {'wins': 3, 'losses': 1}", "a result is JSON"),
        ('{"wins": 3, "los 50%|## | ses": 1', "a result is JSON"),
        ('{"wins": 3, "losses": 1, "log": "' + "x" * 100_000 + '"}', "line of over"),
    ],
    ids=lambda value: value[:50],
)
def test_an_unclear_result_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        counts_in(text)
