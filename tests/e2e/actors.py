"""Builds and directs tests/workloads/actor.c, and records what it does.

A thread's name says which code it is running, so it is the truth that names are checked against.
"""
import collections
import contextlib
import functools
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import batches
from harness import ROOT, SACCADE, ask, run, tool, wait_for

NOBODY = 65534
NAMES = ("alpha", "omega")
LIBRARY = """
static void NAME(long turns) { while (turns--) __asm__ volatile(""); }
void (*loop)(long) = NAME;
"""
BUILT = tempfile.TemporaryDirectory()


@functools.cache
def built(name, flags, source=None):
    path = Path(tempfile.mkdtemp(dir=BUILT.name)) / name
    run(tool("gcc"), "-O2", "-D_GNU_SOURCE", f"-DNAME={name}", "-I", ROOT, "-pthread", "-o", path,
        *flags.split(), "-xc", "-" if source else ROOT / "tests/workloads/actor.c", input=source)
    return path


def put(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    return Path(shutil.copy(source, path))


def program(path, name="alpha", flags=""):
    put(built(name, flags), path)
    # Its first page faults are sampled at once, and a file under a clock tick old is not trusted.
    time.sleep(0.02)
    return path


def library(path, name="alpha", flags=""):
    return put(built(name, f"-shared -fPIC {flags}", LIBRARY), path)


def offset_of(path, name="alpha"):
    """In these small files, code is as far from the start as its address says."""
    return int(re.search(rf"(\w+) [tT] {name}\n", run("nm", path).stdout)[1], 16)


def with_only(*capabilities):
    names = "-all," + ",".join(f"+{name}" for name in capabilities)
    return tool("setpriv"), f"--bounding-set={names}", f"--inh-caps={names}"


class Actor:
    """Has reached its first `wait`."""

    def __init__(self, *command, **options):
        self.process = subprocess.Popen([str(word) for word in command], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        self.listen()

    def listen(self):
        line = self.process.stdout.readline()
        if line:
            self.pid, self.address = (int(word, 0) for word in line.split())
        else:
            assert self.process.wait(20) == 0

    def go(self):
        """Until its next `wait`, or its end."""
        print(file=self.process.stdin, flush=True)
        self.listen()


class Profile:
    def __init__(self, path):
        report = ask("report", path, "--by", "thread,function", "--limit", 0)
        self.path, self.losses = path, report["losses"]
        self.unreadable = self.losses.get("unreadable_files", 0)
        self.threads = collections.defaultdict(collections.Counter)
        for row in report["rows"]:
            self.threads[row["thread"]][row["function"]] += row["samples"]

    def share(self, thread, function):
        functions = self.threads[thread]
        assert functions.total() >= 10, self.threads
        return functions[function] / functions.total()

    def never(self, thread, *functions):
        for function in functions:
            assert self.share(thread, function) == 0, self.threads[thread]

    def right_or_absent(self, *threads):
        for thread in threads:
            self.never(thread, *set(NAMES) - {thread})

    def named(self, *threads, function=None, least=0.8):
        for thread in threads:
            assert self.share(thread, function or thread) >= least, self.threads[thread]
            self.never(thread, *set(NAMES) - {function or thread})


class Recorder:
    """Profiles this process's descendants, also those that are already running."""

    def __init__(self, start, path, *flags, prefix=()):
        self.path = path
        self.daemon = start(*prefix, SACCADE, "record", "-o", path, "-p", os.getpid(),
                            "--interval", "200ms", *flags)
        self.daemon.says("recording with")

    @contextlib.contextmanager
    def late(self):
        """It learns of what happens here only afterwards, as it may on a busy host."""
        self.daemon.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.daemon.process.send_signal(signal.SIGCONT)

    def catch_up(self):
        """Until it has sealed a batch that ends after now."""
        now = time.time_ns()

        def sealed():
            last = [batches.decode(piece) for draft in self.path.parent.iterdir()
                    for piece in batches.split(draft.read_bytes())[-1:]]
            return any(batch.start_unix_ns + batch.duration_ns > now for batch in last)
        wait_for(sealed, 15)

    def stop(self):
        self.daemon.stop(signal.SIGINT)
        return Profile(self.path)


class Stage:
    """A folder that any user can enter, and what a test starts and mounts."""

    def __init__(self, start, tmp_path, cleanup):
        self.start, self.output, self.cleanup = start, tmp_path / "output", cleanup
        self.output.mkdir()
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)

    def __truediv__(self, name):
        return self.folder / name

    def record(self, *flags, prefix=()):
        return Recorder(self.start, self.output / "r", *flags, prefix=prefix)

    def actor(self, *command, **options):
        actor = Actor(*command, **options)
        self.cleanup.enter_context(actor.process)
        self.cleanup.callback(actor.process.kill)
        return actor

    def mount(self, name, *arguments, **options):
        (self / name).mkdir(exist_ok=True)
        run("mount", *arguments, self / name, **options)
        self.cleanup.callback(subprocess.run, ["umount", "-lqc", self / name])
        return self / name


@pytest.fixture
def stage(profiling, start, tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield Stage(start, tmp_path, cleanup)
