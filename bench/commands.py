"""Finds and runs the programs that a benchmark needs."""
import contextlib
import glob
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

Process = subprocess.Popen[str]


def need(program: str, package: str, folder: str | None = None) -> str:
    return (shutil.which(program, path=folder)
            or sys.exit(f"{program} is missing; install the Debian package {package}"))


def find_perf() -> str:
    return (glob.glob("/usr/lib/linux-tools/*/perf") or [need("perf", "linux-perf")])[0]


def run(*command: object, **options: Any) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          errors="replace", **options)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr.strip()}")
    return str(done.stdout)


@contextlib.contextmanager
def started(*command: object, **options: Any) -> Iterator[Process]:
    """A process with its own group, which is killed if the process outlasts the block."""
    process = subprocess.Popen([str(word) for word in command], text=True, start_new_session=True,
                               **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
