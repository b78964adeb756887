"""What a loop that spins on the clock loses, seen directly in the clock's gaps."""
import bisect
import contextlib
import math
import re
import statistics
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from overhead_profilers import DEFAULT_RATE
from overhead_switch import Figure
from overhead_workloads import pinned
from perf_events import CPUS
from servers import Site

# Well under the shortest period, so that every timer is seen before it fires.
LOOK_SECONDS = 0.5 / DEFAULT_RATE
LATENESS_NS = 30_000
# A gap this long is the hypervisor's running something else.
STALL_NS = 500_000
LEAST_INTERRUPTS = 10
TIMER = re.compile(r"^cpu: (\d+)|perf_swevent_hrtimer.*\n # expires at (\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Gap:
    start: int
    end: int
    preempted: int

    @property
    def ns(self) -> int:
        return self.end - self.start

    @property
    def is_interrupt(self) -> bool:
        return not self.preempted and self.ns < STALL_NS


@dataclass(frozen=True)
class Spin:
    """Each by CPU."""
    seconds: float
    gaps: dict[int, list[Gap]]
    expiries: dict[int, set[int]]

    def lost_share(self) -> float:
        """To all interrupts, of the time in which the loops had their CPUs."""
        gaps = [gap for gaps in self.gaps.values() for gap in gaps]
        away = sum(gap.ns for gap in gaps if not gap.is_interrupt)
        lost = sum(gap.ns for gap in gaps if gap.is_interrupt)
        return lost / (self.seconds * 1e9 * len(CPUS) - away)

    def interrupt_seconds(self) -> Figure:
        """The mean of the gaps in which a profiler's timer was due."""
        costs: list[float] = []
        for cpu, gaps in self.gaps.items():
            ends = [gap.end for gap in gaps]
            held: dict[Gap, int] = defaultdict(int)
            for due in self.expiries[cpu]:
                i = bisect.bisect(ends, due)
                if i < len(gaps) and gaps[i].start < due + LATENESS_NS and gaps[i].is_interrupt:
                    held[gaps[i]] += 1
            costs += (gap.ns / n / 1e9 for gap, n in held.items() for _ in range(n))
        if len(costs) < LEAST_INTERRUPTS:
            sys.exit("too few of the timers in /proc/timer_list met a gap")
        return Figure(statistics.mean(costs),
                      1.96 * statistics.stdev(costs) / math.sqrt(len(costs)))


def due_timers() -> list[tuple[int, int]]:
    """The CPU and the next expiry of each cpu-clock event that samples, whoever's it is."""
    timers, cpu = [], 0
    for heading, due in TIMER.findall(Path("/proc/timer_list").read_text()):
        if heading:
            cpu = int(heading)
        else:
            timers.append((cpu, int(due)))
    return timers


def spin(site: Site, seconds: float) -> Spin:
    expiries: dict[int, set[int]] = defaultdict(set)
    with contextlib.ExitStack() as stack:
        loops = {cpu: pinned(stack, cpu, site.build / "workloads/gaps", seconds) for cpu in CPUS}
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for cpu, due in due_timers():
                expiries[cpu].add(due)
            time.sleep(LOOK_SECONDS)
        gaps = {cpu: [Gap(*map(int, line.split())) for line in loop.communicate()[0].splitlines()]
                for cpu, loop in loops.items()}
    if any(loop.returncode for loop in loops.values()):
        sys.exit("a spinning loop failed")
    return Spin(seconds, gaps, expiries)
