#!/usr/bin/python3
"""How the agent's time and memory go with the size and the age of a host.

Run as root on a quiet host, after scripts/build. Ends with status 1 if a goal is missed. Its parts:
  processes, binaries, stacks   about the same busy time, over some and over ten times as many
  cpus                          the flow of samples from 256 busy CPUs, through the real ring
  idle                          how often the agent's threads wake
  soak                          memory and descriptors under lasting churn; only if it is named
"""
import argparse
import contextlib
import itertools
import os
import random
import shlex
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import usage
from binaries import distinct_programs, install
from commands import Process, need, run, started
from memory import LIMIT_MIB
from overhead_profilers import DEFAULT_RATE
from overhead_workloads import PERL
from perf_events import CPUS
from servers import BUILD, Agent, Site, open_site

ROOT = Path(__file__).resolve().parents[1]
GROWTH = 10
# High enough to meet most of what there is.
RATE = 499
# For the agent to take what is left in its buffers.
DRAIN_SECONDS = 1.5
GATE = ["sh", "-c", 'kill -STOP $$; exec "$@"', "gate"]
GATE_SECONDS = 0.5
MANY_CPUS = 256
BINARIES_OF_MANY_CPUS = 32
MOST_WAKES = 2
SOAK_LOOKS = 30
SOAK_WARM_UP = 1 / 3
# What may be gained from the warm-up to the end, and still be called flat.
FLAT = {"MiB": 2, "descriptors": 8}

Command = list[object]
Misses = Iterator[str]


def unbound_agent(stack: contextlib.ExitStack, site: Site, rate: float) -> Agent:
    return Agent(stack, site, "--rate", rate, "--event-rate", rate, "--budget", "100%")


def varied_programs(site: Site) -> Iterator[bytes]:
    return distinct_programs(site.folder, (ROOT / "bench/helpers/varied.c").read_text(),
                             "-D_GNU_SOURCE", f"-I{ROOT}", "-pthread",
                             "-fno-optimize-sibling-calls")


@contextlib.contextmanager
def together(commands: list[Command]) -> Iterator[Process]:
    """In one session, since the scheduler may share time by session before it looks at nice."""
    script = "".join(f"{shlex.join(map(str, command))} >/dev/null &\n" for command in commands)
    with started("nice", "-n", 19, "sh", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        assert shell.stdin and shell.stdout
        print(f"{script}echo; wait; exit", file=shell.stdin, flush=True)
        shell.stdout.readline()
        yield shell


def run_together(commands: list[Command]) -> None:
    with together(commands) as shell:
        shell.wait()


def race(commands: list[Command], seconds: float) -> None:
    """Holds each back until all are there, or the first would slow the start of the rest."""
    with together([[*GATE, *command] for command in commands]) as shell:
        time.sleep(GATE_SECONDS)
        os.killpg(shell.pid, signal.SIGCONT)
        time.sleep(seconds)


# Each prepares a load of n things that lasts so many seconds.
Load = Callable[[Site, int, float], Callable[[], None]]


def many_processes(site: Site, n: int, seconds: float) -> Callable[[], None]:
    return lambda: race([[site.build / "workloads/varied", 2000 * seconds]] * n, seconds)


def many_binaries(site: Site, n: int, seconds: float) -> Callable[[], None]:
    programs = varied_programs(site)

    def load() -> None:
        for content in itertools.islice(programs, n):
            run(install(site.folder / "varied", content), 1000 * seconds / n, 1, len(CPUS))
    return load


def many_stacks(site: Site, n: int, seconds: float) -> Callable[[], None]:
    return lambda: run_together([[site.build / "workloads/varied", 1000 * seconds, n]] * len(CPUS))


LOADS: dict[str, tuple[Load, int]] = {"processes": (many_processes, 100),
                                      "binaries": (many_binaries, 100),
                                      "stacks": (many_stacks, 1000)}


def growth(site: Site, what: str, seconds: float) -> Misses:
    prepare, few = LOADS[what]
    times = []
    print(f"\n{what:>10} {'CPU ms':>9} {'peak MiB':>9} {'samples':>9}  losses, at {RATE} a second")
    for n in few, GROWTH * few:
        load = prepare(site, n, seconds)
        with contextlib.ExitStack() as stack:
            agent = unbound_agent(stack, site, RATE)
            before = usage.cpu_seconds(agent.pid)
            load()
            time.sleep(DRAIN_SECONDS)
            times.append(usage.cpu_seconds(agent.pid) - before)
            peak = usage.peak_mib(agent.pid)
            agent.stop()
        bill = agent.ask("overhead")
        print(f"{n:10} {1000 * times[-1]:9.0f} {peak:9.1f} {bill['samples']:9}  "
              f"{bill['losses'] or 'none'}", flush=True)
        if peak >= LIMIT_MIB:
            yield f"with {n} {what}, the agent took {peak:.1f} MiB"
    print(f"{GROWTH} times the {what} took {times[1] / times[0]:.2f} times the time")
    if times[1] > GROWTH * times[0]:
        yield f"time grows faster than {what}"


def many_cpus(site: Site, seconds: float) -> Misses:
    rate = DEFAULT_RATE * MANY_CPUS / len(CPUS)
    limit: Command = ["timeout", "--foreground", 2 * seconds]
    kinds: list[Command] = [[install(site.folder / f"varied-{i}", content), 2000 * seconds, 1000]
                            for i, content in zip(range(BINARIES_OF_MANY_CPUS),
                                                  varied_programs(site))]
    real: list[Command] = [[*limit, need("perl", "perl-base"), "-e", PERL],
                           [*limit, need("xz", "xz-utils"), "-0", "-c", "/dev/urandom"]]
    kinds += real * (BINARIES_OF_MANY_CPUS // 4)
    with contextlib.ExitStack() as stack:
        agent = unbound_agent(stack, site, rate)
        before = usage.cpu_seconds(agent.pid)
        race(list(itertools.islice(itertools.cycle(kinds), MANY_CPUS)), seconds)
        cores = (usage.cpu_seconds(agent.pid) - before) / seconds
        peak = usage.peak_mib(agent.pid)
        agent.stop()
    bill, host = agent.ask("overhead"), agent.ask("fleet")["hosts"][0]
    print(f"\n{MANY_CPUS} CPUs, as {rate:g} a second on each of {len(CPUS)}: {bill['samples']} "
          f"samples of time, and {agent.events_a_sample():.2f} of events for each")
    print(f"  {cores:.3f} cores, or {100 * cores / MANY_CPUS:.3f}% of such a host; {peak:.1f} MiB")
    print(f"  lost samples: {bill['lost']}; all losses: {bill['losses'] or 'none'}", flush=True)
    if host["effective_rate"] < rate * 0.99:
        yield f"the agent took only {host['effective_rate']:g} samples a second"
    if bill["lost"] or bill["losses"] or host["batches_lost"]:
        yield f"the flow of {MANY_CPUS} CPUs had losses"


def idle(site: Site, seconds: float) -> Misses:
    with contextlib.ExitStack() as stack:
        agent = Agent(stack, site)
        time.sleep(seconds / 2)
        before = usage.sleeps(agent.pid)
        time.sleep(2 * seconds)
        wakes = [(n - before.get(thread, 0)) / (2 * seconds)
                 for thread, n in usage.sleeps(agent.pid).items()]
        agent.stop()
    bill = agent.ask("overhead")
    print(f"\nOn a host that was {bill['samples'] / DEFAULT_RATE / bill['capacity_seconds']:.0%} "
          f"busy, the agent woke {sum(wakes):.2f} times a second; by thread:",
          *(f"{n:.2f}" for n in wakes), flush=True)
    if sum(wakes) > MOST_WAKES:
        yield f"the agent woke {sum(wakes):.2f} times a second"


def churn(site: Site, programs: Iterator[bytes]) -> None:
    """A moment of new binaries, processes, threads and stacks."""
    run_together([[install(site.folder / f"varied-{random.randrange(10**6)}", next(programs)),
                   random.choice((5, 50, 200)), 1000, random.randint(1, 8),
                   random.randrange(1 << 24)] for _ in range(2 * len(CPUS))]
                 + [[need("true", "coreutils")]] * 10)
    for path in site.folder.glob("varied-*"):
        path.unlink()


def soak(site: Site, minutes: float) -> Misses:
    programs = varied_programs(site)
    looks: list[dict[str, float]] = []
    print(f"\n{'minutes':>8} {'MiB':>8} {'descriptors':>12} {'processes':>10}")
    with contextlib.ExitStack() as stack:
        agent = unbound_agent(stack, site, RATE / 5)
        began, forks = time.monotonic(), usage.forks()
        for look in range(1, SOAK_LOOKS + 1):
            # Both rise and fall with each batch, so a look is the median since the last.
            seen: list[tuple[float, int]] = []
            while not seen or time.monotonic() < began + 60 * minutes * look / SOAK_LOOKS:
                churn(site, programs)
                seen.append((usage.resident_mib(agent.pid), usage.descriptors(agent.pid)))
            mib, descriptors = (statistics.median(column) for column in zip(*seen))
            now = (time.monotonic() - began) / 60
            looks.append({"minutes": now, "MiB": mib, "descriptors": descriptors})
            print(f"{now:8.1f} {mib:8.1f} {descriptors:12.0f} {usage.forks() - forks:10}",
                  flush=True)
        peak = usage.peak_mib(agent.pid)
        agent.stop()
    print(f"Peak: {peak:.1f} MiB; losses: {agent.ask('overhead', '--since', '7d')['losses']}")
    if peak >= LIMIT_MIB:
        yield f"in the soak, the agent took {peak:.1f} MiB"
    warm = looks[int(SOAK_WARM_UP * SOAK_LOOKS):]
    times = [look["minutes"] for look in warm]
    for what, allowed in FLAT.items():
        slope = statistics.linear_regression(times, [look[what] for look in warm]).slope
        print(f"From minute {times[0]:.1f} on: {slope:+.3f} {what} a minute")
        if slope * (times[-1] - times[0]) > allowed:
            yield f"the agent gains {slope:.2f} {what} a minute"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=[*LOADS, "cpus", "idle"])
    parser.add_argument("--seconds", type=float, default=10, help="of each load")
    parser.add_argument("--minutes", type=float, default=30, help="of the soak")
    parser.add_argument("--build", type=Path, default=BUILD)
    args = parser.parse_args()

    with contextlib.ExitStack() as stack:
        site = open_site(stack, args.build)
        parts = {**{what: growth(site, what, args.seconds) for what in LOADS},
                 "cpus": many_cpus(site, args.seconds), "idle": idle(site, args.seconds),
                 "soak": soak(site, args.minutes)}
        if unknown := set(args.parts) - set(parts):
            parser.error(f"no such part: {', '.join(sorted(unknown))}")
        misses = [miss for part in args.parts for miss in parts[part]]
    for miss in misses:
        print("missed:", miss, file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
