"""The parts of `agent: command` that need no process."""

import pytest

from engines.command import pack_folder, unpack_folder
from engines.command.trial import _ResultParser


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
    parser = _ResultParser()
    found = [result.counts for chunk in [*chunks, b""] for result in parser.feed(chunk)]
    assert found == [(1, 0, 2), (3, 0, 4), (5, 6, 7)]
