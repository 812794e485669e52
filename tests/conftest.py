import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

import explore
from explore.sweep.executor import LocalExecutor
from measure import ledger
from measure.meter import HOST_DIR_VARIABLE
from tests import forks
from tests.dask import Dask
from tests.helpers import EXPLORE, PATIENCE_SECONDS, TINY_SPACE

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
SLOW_FIXTURES = {"browser", "firefox", "dask", "server"}
# `python -m explore`, with the change that `_no_trial_counts_as_held_up` makes here.
NEVER_HELD_UP = (
    "import measure.ledger, runpy; measure.ledger._HELD_UP_BELOW = 0; "
    "runpy.run_module('explore', run_name='__main__')"
)
SPAWN = LocalExecutor._spawn

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leaves the tests that need a browser, Dask, PostgreSQL or an idle machine to `test-all`."""
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames) or item.get_closest_marker("alone"):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def _a_host_of_our_own(tmp_path_factory):
    """A real sweep on this machine and the tests' own must not share out their energy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(HOST_DIR_VARIABLE, str(tmp_path_factory.mktemp("host")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _forked_workers():
    with pytest.MonkeyPatch.context() as patch:
        if forks.IS_SAFE:
            patch.setattr(LocalExecutor, "_spawn", forks.fork_worker)
        yield


@pytest.fixture(autouse=True)
def _spawned_workers(request, monkeypatch):
    if request.node.get_closest_marker("spawns"):
        monkeypatch.setattr(LocalExecutor, "_spawn", SPAWN)


@pytest.fixture(scope="session", autouse=True)
def _no_trial_counts_as_held_up():
    """Tests share their cores, and must be able to compare a forecast with the ledger."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ledger, "_HELD_UP_BELOW", 0)
        yield


@pytest.fixture
def held_up_trials_count(monkeypatch):
    monkeypatch.setattr(ledger, "_HELD_UP_BELOW", ledger.STARVED_BELOW)


@pytest.fixture
def load(tmp_path):
    """Loads a space from text, or from bytes as an editor saved them."""

    def load(content, overrides=None):
        path = tmp_path / "space.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return explore.load_space(path, overrides)

    return load


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """A folder in which `python -m explore` ran the tiny space to its end. Only read it.

    The sweep is run once, by the first of pytest's processes that needs it.
    """
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    folder, output = shared / "swept", shared / "swept.json"
    with FileLock(shared / "swept.lock"):
        if not output.exists():
            folder.mkdir(exist_ok=True)
            (folder / "tiny.yaml").write_text(TINY_SPACE)
            arguments = [
                sys.executable,
                "-c",
                NEVER_HELD_UP,
                "run",
                "tiny.yaml",
                "--workers=2",
                "--json",
            ]
            done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
            output.write_text(json.dumps({"summary": json.loads(done.stdout), "log": done.stderr}))
    return SimpleNamespace(
        folder=folder, db=folder / "studies.db", **json.loads(output.read_text())
    )


@pytest.fixture
def swept_copy(swept, tmp_path):
    return shutil.copytree(swept.folder, tmp_path / "copy")


def program(variable, *names):
    """Skips the test if there is no such program, unless `variable` is set, as it is in CI."""
    found = next(filter(None, map(shutil.which, [os.environ.get(variable, ""), *names])), None)
    if found is None and variable not in os.environ:
        pytest.skip(f"install {names[0]}, or name it in {variable}")
    assert found, f"{variable} names no program"
    return found


@pytest.fixture(scope="module")
def browser():
    path = program("CHROMIUM", "chromium", "chromium-browser", "google-chrome")
    from playwright.sync_api import sync_playwright  # slow to import

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def firefox(tmp_path):
    """Is Mozilla's own driver, since Playwright needs a patched Firefox."""
    path = program("FIREFOX", "firefox-esr", "firefox")
    from marionette_driver.marionette import Marionette

    with socket.socket() as refusing, socket.socket() as free:
        for each in (refusing, free):
            each.bind(("127.0.0.1", 0))
        # A proxy that refuses everything keeps the browser's own requests on loopback.
        prefs, port = (
            {"network.proxy.type": 1, "network.proxy.failover_direct": False},
            free.getsockname()[1],
        )
        for scheme in ("http", "ssl"):
            prefs[f"network.proxy.{scheme}"], prefs[f"network.proxy.{scheme}_port"] = (
                refusing.getsockname()
            )
        free.close()
        driver = Marionette(
            bin=path, port=port, headless=True, prefs=prefs, gecko_log=str(tmp_path / "gecko.log")
        )
        try:
            driver.start_session()
            driver.timeout.implicit = PATIENCE_SECONDS
            yield driver
        finally:
            driver.cleanup()


@pytest.fixture
def pdflatex():
    return program("PDFLATEX", "pdflatex")


@pytest.fixture
def dask(tmp_path):
    """It has no workers yet."""
    with closing(Dask(tmp_path / "dask")) as cluster:
        yield cluster


@pytest.fixture
def launch(tmp_path):
    """Starts the tiny space on one worker, unless the flags say otherwise."""
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    started = []

    def launch(*flags, **options):
        arguments = [*EXPLORE, "run", "tiny.yaml", "--workers", "1", *map(str, flags)]
        options = {"stdout": subprocess.DEVNULL, "text": True} | options
        started.append(subprocess.Popen(arguments, cwd=tmp_path, **options))
        return started[-1]

    yield launch
    for driver in started:
        with driver:
            driver.kill()
