"""Fixtures for any test that runs the programs on this host."""
import os
import signal
import subprocess

import pytest

import harness


@pytest.fixture(scope="session", autouse=True)
def environment():
    # A shell's background job ignores this, and so would every script that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in ("SACCADE_URL", "COLUMNS"):
        os.environ.pop(name, None)
        os.unsetenv(name)  # readline sets COLUMNS without os.environ knowing
    status = f"exitcode={harness.SANITIZER_STATUS}"
    os.environ.update(no_proxy="*", G_SLICE="always-malloc", ASAN_OPTIONS=status,
                      UBSAN_OPTIONS=status, TSAN_OPTIONS=status)


@pytest.fixture(scope="session")
def profiling():
    harness.require(os.geteuid() == 0, "root")
    harness.require(os.path.exists("/sys/kernel/btf/vmlinux"), "a kernel with BTF")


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
