"""The kernel's costs that go with what a workload does, and not with the rate."""
import contextlib
import fcntl
from collections.abc import Iterator
from dataclasses import dataclass

import perf_events
from overhead_switch import Figure, Switch, compare
from overhead_workloads import Workers
from perf_events import CPUS, DISABLE, ENABLE, NEVER, Tally, counting_faults, feed
from servers import Agent, Site

COUNTING_SLICES = 10


@dataclass(frozen=True)
class Activity:
    """For each second of a workload."""
    faults: float
    records: float


@dataclass(frozen=True)
class Prices:
    """In seconds."""
    fault: Figure
    record: Figure
    process: Figure
    records_a_process: float


def activity(workers: Workers) -> Activity:
    faults, records, seconds = Tally(), Tally(), 0.0
    for _ in range(COUNTING_SLICES):
        with feed(records), counting_faults(faults):
            seconds += workers.slice()
    return Activity(faults.total / seconds, records.total / seconds)


def prices(site: Site, seconds: float) -> Prices:
    """The events are opened and closed, since disabled ones still leave the kernel some work."""
    faults, records, slices = Tally(), Tally(), Tally()

    @contextlib.contextmanager
    def fed() -> Iterator[None]:
        slices.total += 1
        with feed(records):
            yield

    with contextlib.ExitStack() as stack:
        counted = compare(Workers(stack, site, "faults"),
                          {"on": lambda: counting_faults(faults)}, seconds / 3)
    with contextlib.ExitStack() as stack:
        storm = Workers(stack, site, "storm")
        tracked = compare(storm, {"on": fed}, seconds)
    lost = tracked.losses["on"] * tracked.seconds["on"]
    processes = slices.total * storm.units * len(CPUS)
    return Prices(counted.losses["on"] * (counted.seconds["on"] / faults.total),
                  lost * (1 / records.total), lost * (1 / processes), records.total / processes)


def overflow_price(site: Site, seconds: float) -> Figure:
    """What an overflow that the agent's program does not pick adds to a counted page fault."""
    with contextlib.ExitStack() as stack:
        workers = Workers(stack, site, "faults")
        agent = Agent(stack, site, "--metrics", "faults_per_ms", "--event-rate", 1)
        # The agent stays stopped, or it would lengthen the period again.
        switch = Switch(stack, agent.process, workers)
        fds = list(switch.events.values())

        def slice_counts() -> list[int]:
            before = [perf_events.count(fd) for fd in fds]
            for fd in fds:
                fcntl.ioctl(fd, ENABLE)
            workers.slice()
            for fd in fds:
                fcntl.ioctl(fd, DISABLE)
            return [perf_events.count(fd) - n for fd, n in zip(fds, before)]

        # The others are clocks, which count nanoseconds.
        counts = slice_counts()
        counters = [fd for fd, n in zip(fds, counts) if n < max(counts) / 10]
        overflows = Tally()

        @contextlib.contextmanager
        def every(period: int, tally: Tally) -> Iterator[None]:
            tally.total -= sum(map(perf_events.count, counters))
            for fd in counters:
                perf_events.set_period(fd, period)
                fcntl.ioctl(fd, ENABLE)
            yield
            for fd in counters:
                fcntl.ioctl(fd, DISABLE)
            tally.total += sum(map(perf_events.count, counters))

        # At a period of 1 the kernel takes a short cut, which it seldom can for the agent.
        period = 2
        outcome = compare(workers, {"on": lambda: every(period, overflows)}, seconds,
                          lambda: every(NEVER, Tally()))
    return outcome.losses["on"] * (outcome.seconds["on"] * period / overflows.total)
