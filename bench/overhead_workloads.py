"""Workloads that keep every CPU busy, without end or in slices of equal work."""
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import usage
from commands import Process, need, started
from perf_events import CPUS
from servers import Site
from stack_workloads import C_FUNCTION, C_HEADERS, await_server

SLICE_SECONDS = 0.03
WARM_SLICES = 15
PERL = 'my %h; while (1) { $h{int rand 50000} .= "x"; %h = () unless ++$n % 1e6 }'

# Gives the worker's arguments for one CPU.
Setup = Callable[[contextlib.ExitStack, Path, int], list[object]]


def pinned(stack: contextlib.ExitStack, cpu: int, *command: object) -> Process:
    process = stack.enter_context(started(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    os.sched_setaffinity(process.pid, {cpu})
    return process


def redis(stack: contextlib.ExitStack, folder: Path, cpu: int) -> list[object]:
    socket = folder / "socket"
    server = pinned(stack, cpu, need("redis-server", "redis-server"), "--port", 0, "--unixsocket",
                    socket, "--save", "", "--dir", folder, "--logfile", "/dev/null")
    await_server(server, need("redis-cli", "redis-tools"), "-s", socket, "ping")
    return ["redis", socket, server.pid]


def compile_one(stack: contextlib.ExitStack, folder: Path, cpu: int) -> list[object]:
    (folder / "unit.c").write_text(C_HEADERS + "".join(C_FUNCTION % (i, 31 + i) for i in range(3)))
    return ["run", need("gcc", "gcc"), "-O2", "-pipe", "-c", folder / "unit.c",
            "-o", folder / "unit.o"]


SETUPS: dict[str, Setup] = {
    "spin": lambda *_: ["spin"],
    "redis": redis,
    "compile": compile_one,
    "storm": lambda *_: ["run", need("true", "coreutils")],
    "faults": lambda *_: ["fault"],
}


class Workers:
    """One on each CPU."""

    def __init__(self, stack: contextlib.ExitStack, site: Site, name: str) -> None:
        self.processes = []
        for cpu in CPUS:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=site.folder)))
            self.processes.append(pinned(stack, cpu, site.build / "workloads/worker",
                                         *SETUPS[name](stack, folder, cpu)))
        # CPU time leaves out the profilers' own processes, which are counted apart.
        self.column = 1 if usage.interrupts_are_booked_apart() else 0
        self.units = 1
        for _ in range(WARM_SLICES):
            self.units = max(1, round(self.units * SLICE_SECONDS * len(CPUS) / self.slice()))

    def order(self, units: int) -> None:
        for process in self.processes:
            print(units, file=process.stdin, flush=True)

    def slice(self) -> float:
        """The seconds that the same work as always took, summed over the CPUs."""
        self.order(self.units)
        answers = [process.stdout.readline() for process in self.processes if process.stdout]
        if not all(answers):
            sys.exit("a worker failed")
        return sum(int(answer.split()[self.column]) for answer in answers) / 1e9


@contextlib.contextmanager
def running(site: Site, name: str) -> Iterator[None]:
    """One of SETUPS, or "mix", which is long-lived and has no units of work."""
    with contextlib.ExitStack() as stack:
        if name == "mix":
            xz = ["sh", "-c", 'exec "$0" </dev/urandom >/dev/null', need("xz", "xz-utils")]
            for cpu, command in zip(CPUS, cycle([xz, [need("perl", "perl-base"), "-e", PERL]])):
                pinned(stack, cpu, *command)
        else:
            Workers(stack, site, name).order(sys.maxsize)
        yield
