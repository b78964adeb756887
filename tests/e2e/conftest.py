import functools

import pytest

pytest.register_assert_rewrite("harness", "actors", "callers", "daemons", "databases", "pushes")

import callers  # noqa: E402
import harness  # noqa: E402
from actors import stage  # noqa: E402, F401
from daemons import environment, profiling, start  # noqa: E402, F401
from databases import current, debian, join, replicated  # noqa: E402, F401


@pytest.fixture(scope="session")
def recording(profiling, tmp_path_factory):
    """Three seconds of the workload `turns`."""
    path = tmp_path_factory.mktemp("recording") / "turns.sacc"
    harness.saccade("record", "-o", path, "--host", "web-1", "--label", "region=eu", "--",
                    harness.WORKLOADS / "turns", 3)
    return path


@pytest.fixture
def start_collector(start, tmp_path):
    def launch(address="127.0.0.1:0", prefix=(), flags=(), data=tmp_path / "data"):
        daemon = start(*prefix, harness.COLLECTOR, "--listen", address, "--data", data, *flags)
        daemon.url = daemon.says(r"listening on (\S+)")[1]
        daemon.address = daemon.url.removeprefix("http://")
        return daemon
    return launch


@pytest.fixture
def collector(start_collector):
    return start_collector()


@pytest.fixture
def start_agent(profiling, start):
    def launch(url, *flags, program=harness.AGENT,
               ceilings=("--budget", "100%", "--memory-limit", "4GiB")):
        """Short intervals and the sanitizers would each break the usual ceilings."""
        daemon = start(program, "--collector", url, *ceilings, *flags)
        daemon.says("profiling with engine")
        return daemon
    return launch


@pytest.fixture
def start_site(start, tmp_path):
    return functools.partial(callers.Site, start, tmp_path)
