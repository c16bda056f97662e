"""Fixtures for every test. What they start is stopped when the test ends, and its output is shown if the test fails."""

import importlib
import os
import pkgutil
import shutil
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import hatch_build
from tests.support.broker import Mosquitto, PlainSubscriber
from tests.support.daemon import Daemon
from tests.support.processes import ASCDUMP, ROOT, Process

hatch_build.build_in_place()  # before anything loads what it builds

settings.register_profile(
    "steady", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")
# Hypothesis also draws constants from the project's modules that are loaded. With all of them loaded from the start,
# examples do not depend on test order.
for module in pkgutil.walk_packages([str(ROOT / "collector")], "collector."):
    if module.name != "collector.__main__":
        importlib.import_module(module.name)

_OUTSIDE = (
    "ASCDUMP_",
    "ASCEND_",
    "NOTIFY_SOCKET",
    "WATCHDOG_",
    "JOURNAL_STREAM",
    "CREDENTIALS_DIRECTORY",
    "FORCE_COLOR",
    "PYTHONDONTWRITEBYTECODE",  # or each of some hundred processes would compile the package anew
)


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """No test, and no process that it starts, sees the user's or the system's settings."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & ignores it, and children would inherit that
    empty = tmp_path_factory.mktemp("config")
    (empty / "ascdump").mkdir()
    (empty / "ascdump" / "ascdump.toml").touch()  # found before the one in /etc
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(_OUTSIDE)]:
            patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(empty))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.mktemp("run")))
        yield


@pytest.fixture
def shared():
    """The folder of reference material beside the checkout; the captures are in its `conformance`."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "conformance").is_dir():
        pytest.skip("the captures are not beside this checkout")
    return folder


@pytest.fixture
def scratch():
    """A folder apart from `tmp_path`, with a path short enough for a unix socket."""
    folder = Path(tempfile.mkdtemp(prefix="ascdump-"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def cleanup(scratch):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_broker(scratch, cleanup):
    """`start_broker(*lines of mosquitto.conf)`"""
    return lambda *lines: cleanup.enter_context(Mosquitto(scratch, *lines)).start()


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def spawn(scratch, cleanup):
    """`spawn(program, *args, env=..., cwd=...)` starts a Process."""
    return lambda *command, **options: cleanup.enter_context(Process(command, scratch, **options))


@pytest.fixture
def start_ascdump(spawn):
    """`start_ascdump("tail", ...)` starts the installed command. To run one to its end, see `processes.ascdump`."""
    return lambda *args, **options: spawn(ASCDUMP, *args, **options)


@pytest.fixture
def start_daemon(scratch, cleanup):
    """`start_daemon("--watch", folder, "--broker", broker.url)` returns once the daemon is ready.

    Unless the flags or a `--config` say otherwise, it serves no HTTP, and all of a test's daemons of one `--name`
    share a state folder: starting another is a restart.
    """
    return lambda *args, **options: cleanup.enter_context(Daemon(args, scratch, **options)).wait_ready()


@pytest.fixture
def plain_subscriber(cleanup):
    """`plain_subscriber(broker, topic="ascdump/#")` returns once it is subscribed."""
    return lambda broker, *args, **options: cleanup.enter_context(PlainSubscriber(broker.port, *args, **options))


@pytest.fixture
def receiver(scratch, cleanup):
    from tests.support.receiving import Receiver  # it loads what is built above

    return cleanup.enter_context(Receiver(scratch))


@pytest.fixture
def collector(scratch, cleanup):
    """`collector(url, host=..., limits=...)`. Another of the same host is a restart."""
    from tests.support.publishing import Collector

    return lambda *args, **options: cleanup.enter_context(Collector(scratch, *args, **options))
