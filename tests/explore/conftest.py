import json
import shutil
from types import SimpleNamespace

import pytest

from tests.helpers import TINY_SPACE, command


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """A folder in which the tiny space was run to its end, by the command line. Only read it."""
    folder = tmp_path_factory.mktemp("swept")
    (folder / "tiny.yaml").write_text(TINY_SPACE)
    done = command("run", "tiny.yaml", "--workers", 2, "--json", cwd=folder)
    return SimpleNamespace(
        folder=folder, db=folder / "studies.db", summary=json.loads(done.stdout), log=done.stderr
    )


@pytest.fixture
def swept_copy(swept, tmp_path):
    return shutil.copytree(swept.folder, tmp_path / "copy")
