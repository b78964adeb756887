"""Cgroups that a test makes, and removes again."""
import contextlib
import os
import re
from pathlib import Path

from harness import require, wait_for


def mount(controller=None):
    kind = rf"cgroup \S*\b{controller}\b" if controller else "cgroup2 "
    found = re.search(rf"^\S+ (\S+) {kind}", Path("/proc/mounts").read_text(), re.M)
    return found and Path(found[1])


@contextlib.contextmanager
def made(top, *names):
    """Gives the folder that they are in."""
    require(top, "that hierarchy of cgroups")
    folders = [top / f"saccade-test-{os.getpid()}" / name for name in ("", *names)]
    for folder in folders:
        folder.mkdir()
    try:
        yield folders[0]
    finally:
        for folder in filter(Path.exists, reversed(folders)):
            wait_for(lambda: not (folder / "cgroup.procs").read_text())
            folder.rmdir()


def inside(*folders):
    """Goes before a command."""
    return "sh", "-c", "".join(f"echo 0 >{f}/cgroup.procs; " for f in folders) + 'exec "$@"', "sh"
