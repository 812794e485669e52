"""A program's folder on its way between hosts."""

from engines.command.program import pack_folder, unpack_folder


def test_it_arrives_whole_but_for_links_that_lead_outside(tmp_path):
    (sent := tmp_path / "sent" / "deep").mkdir(parents=True)
    (sent / "model é").write_bytes(b"\0weights")
    (sent / "latest").symlink_to("model é")
    (sent / "outside").symlink_to(tmp_path)
    (got := tmp_path / "got").mkdir()
    (got / "stale").touch()
    unpack_folder(pack_folder(sent.parent), got)
    assert {path.name for path in got.rglob("*")} == {"deep", "model é", "latest"}
    assert (got / "deep" / "latest").read_bytes() == b"\0weights"
