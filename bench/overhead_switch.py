"""Measures what a workload loses to something, by switching that on and off within one run."""
import contextlib
import fcntl
import math
import os
import random
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from commands import Process
from overhead_workloads import Workers
from perf_events import DISABLE, ENABLE, borrow, count

LEAST_ROUNDS = 10
TRIM = 0.2
LOOK_SLICES = 3

# Switches something on for a block.
Arm = Callable[[], contextlib.AbstractContextManager[None]]


@dataclass(frozen=True)
class Figure:
    """With half the width of its 95% interval. Errors are taken as independent."""
    value: float
    error: float = 0

    def __add__(self, other: "Figure") -> "Figure":
        return Figure(self.value + other.value, math.hypot(self.error, other.error))

    def __sub__(self, other: "Figure") -> "Figure":
        return self + other * -1

    def __mul__(self, factor: float) -> "Figure":
        return Figure(self.value * factor, self.error * abs(factor))

    def times(self, other: "Figure") -> "Figure":
        return self * other.value + Figure(0, self.value * other.error)

    def over(self, other: "Figure") -> "Figure":
        return self.times(Figure(1 / other.value, other.error / other.value ** 2))

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ±{self.error:{spec}}"


def trimmed_mean(values: list[float]) -> Figure:
    """A few slices meet a stall of the whole machine. The interval is Tukey and McLaughlin's."""
    cut = int(TRIM * len(values))
    kept = sorted(values)[cut:len(values) - cut]
    spread = statistics.stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    freedom = len(kept) - 1
    student = 1.96 + 2.4 / freedom + 4.5 / freedom ** 2
    return Figure(statistics.mean(kept), student * spread * math.sqrt(len(values)) / len(kept))


def pooled(figures: list[Figure]) -> Figure:
    """Of several measures of one thing. The interval widens as far as they disagree."""
    weights = [figure.error ** -2 for figure in figures]
    mean = sum(w * f.value for w, f in zip(weights, figures)) / sum(weights)
    scatter = sum(w * (1.96 * (f.value - mean)) ** 2 for w, f in zip(weights, figures))
    return Figure(mean, math.sqrt(max(1, scatter / max(1, len(figures) - 1)) / sum(weights)))


@dataclass(frozen=True)
class Outcome:
    losses: dict[str, Figure]  # each as a share of the workload's time while it is on
    seconds: dict[str, float]  # that time


def compare(workers: Workers, arms: Mapping[str, Arm], seconds: float,
            off: Arm = contextlib.nullcontext) -> Outcome:
    """Each round has a slice under each arm and one under none, in random order."""
    turns: list[tuple[str, Arm]] = [*arms.items(), ("", off)]
    times: dict[str, list[float]] = {name: [] for name, _ in turns}
    end = time.monotonic() + seconds
    while time.monotonic() < end or len(times[""]) < LEAST_ROUNDS:
        random.shuffle(turns)
        for name, arm in turns:
            with arm():
                times[name].append(workers.slice())
    return Outcome({name: trimmed_mean([1 - a / b for a, b in zip(times[""], times[name])])
                    for name in arms}, {name: sum(times[name]) for name in arms})


class Switch:
    """Holds a profiler still, with its events off, except while it is `on`.

    Its process is stopped too, or it would mend its events, and disturb the others' slices. Events
    that count nothing stay on: they are feeds, which cost the same at any rate.
    """

    def __init__(self, stack: contextlib.ExitStack, process: Process, workers: Workers) -> None:
        self.process = process
        with contextlib.ExitStack() as look:
            before = {key: count(fd) for key, fd in borrow(look, process.pid).items()}
        for _ in range(LOOK_SLICES):
            workers.slice()
        self.events = {key: fd for key, fd in borrow(stack, process.pid).items()
                       if key in before and count(fd) > before[key]}
        if not self.events:
            sys.exit(f"{process.args!r} has no running events")
        self.hold()

    def hold(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        state = os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if not state or state.si_code != os.CLD_STOPPED:
            sys.exit(f"{self.process.args!r} ended early")
        for fd in self.events.values():
            fcntl.ioctl(fd, DISABLE)

    def release(self) -> None:
        for fd in self.events.values():
            fcntl.ioctl(fd, ENABLE)
        self.process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def on(self) -> Iterator[None]:
        self.release()
        yield
        self.hold()

    def check(self) -> None:
        with contextlib.ExitStack() as look:
            if self.events.keys() - borrow(look, self.process.pid).keys():
                sys.exit(f"{self.process.args!r} reopened its events, and so escaped the switch")
