import functools
import os
import signal
import subprocess

import pytest

pytest.register_assert_rewrite("harness", "actors", "callers", "databases", "pushes")

import callers  # noqa: E402
import harness  # noqa: E402
from actors import stage  # noqa: E402, F401
from databases import current, debian, join, replicated  # noqa: E402, F401


@pytest.fixture(scope="session", autouse=True)
def environment():
    # A shell's background job ignores this, and so would every script that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in ("SACCADE_URL", "COLUMNS"):
        os.environ.pop(name, None)
        os.unsetenv(name)  # readline sets COLUMNS without os.environ knowing
    status = f"exitcode={harness.SANITIZER_STATUS}"
    os.environ.update(no_proxy="*", G_SLICE="always-malloc", ASAN_OPTIONS=status,
                      UBSAN_OPTIONS=status)


@pytest.fixture(scope="session")
def profiling():
    harness.require(os.geteuid() == 0, "root")
    harness.require(os.path.exists("/sys/kernel/btf/vmlinux"), "a kernel with BTF")


@pytest.fixture(scope="session")
def recording(profiling, tmp_path_factory):
    """Three seconds of the workload `turns`."""
    path = tmp_path_factory.mktemp("recording") / "turns.sacc"
    harness.saccade("record", "-o", path, "--host", "web-1", "--label", "region=eu", "--",
                    harness.WORKLOADS / "turns", 3)
    return path


@pytest.fixture
def start(tmp_path):
    """Starts processes, and ends those that the test leaves running."""
    daemons = []

    def launch(*command, **options):
        daemons.append(harness.Daemon(command, tmp_path / f"{len(daemons)}.log", **options))
        return daemons[-1]

    yield launch
    for daemon in reversed(daemons):
        daemon.process.terminate()
        try:
            assert daemon.process.wait(20) != harness.SANITIZER_STATUS, daemon.output()
        except subprocess.TimeoutExpired:
            daemon.process.kill()
            raise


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
    def launch(url, *flags, ceilings=("--budget", "100%", "--memory-limit", "4GiB")):
        """Short intervals and the sanitizers would each break the usual ceilings."""
        daemon = start(harness.AGENT, "--collector", url, *ceilings, *flags)
        daemon.says("profiling with engine")
        return daemon
    return launch


@pytest.fixture
def start_site(start, tmp_path):
    return functools.partial(callers.Site, start, tmp_path)
