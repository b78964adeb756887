"""What each profiler's own process takes at the default rate once it is warm, and what it makes.

The first interval is the warm-up, and whole ones follow it.
"""
import contextlib
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import usage
from commands import Process
from overhead_profilers import (BPFTRACE, DEFAULT_INTERVAL, DEFAULT_RATE, bpftrace_samples,
                                perf_naming, perf_samples, start_agent, start_peer, stop_peers)
from overhead_switch import Figure
from overhead_workloads import running
from perf_events import CPUS
from servers import Site, timestamp

# After an interval's end, for its stacks to be handed over.
DELIVERY_SECONDS = 1.5
SCRIPT_RUNS = 5


@dataclass(frozen=True)
class Steady:
    process: float  # as a share of the host
    naming: Figure  # likewise, if another process does that
    peak_mib: float
    bytes: int
    samples: int
    events_a_sample: float = 0

    @property
    def bytes_each(self) -> float:
        return self.bytes / self.samples if self.samples else float("nan")


def intervals(seconds: float) -> tuple[int, int]:
    """The length of one, and of all that are measured."""
    interval = min(DEFAULT_INTERVAL, max(3, round(seconds)))
    return interval, interval * max(1, round(seconds / interval))


def agent_steady(site: Site, workload: str, seconds: float) -> Steady:
    """It runs alone, or it would have the peers' large libraries to name."""
    interval, span = intervals(seconds)
    with running(site, workload), contextlib.ExitStack() as stack:
        agent = start_agent(stack, site, DEFAULT_RATE, "--interval", f"{interval}s")
        warm = time.time() + interval
        time.sleep(interval + DELIVERY_SECONDS)
        before = usage.cpu_seconds(agent.pid)
        time.sleep(span)
        share = (usage.cpu_seconds(agent.pid) - before) / span / len(CPUS)
        peak = usage.peak_mib(agent.pid)
    # It was killed, so there is no last, short batch.
    since = "--since", timestamp(warm + DELIVERY_SECONDS)
    bill = agent.ask("overhead", *since)
    return Steady(share, Figure(0), peak, bill["bytes"], bill["samples"],
                  agent.events_a_sample(*since))


def least(times: list[float]) -> Figure:
    """Noise only adds time, and perf's start-up is far longer than what is looked for."""
    first, second, *_ = sorted(times)
    return Figure(first, second - first)


def perf_steady(site: Site, whole: Path, start: Path, share: float, peak_mib: float) -> Steady:
    """Takes off what a recording of the warm-up alone needs, so that perf too is judged warm."""
    runs = [(perf_naming(site, whole), perf_naming(site, start)) for _ in range(SCRIPT_RUNS)]
    samples = perf_samples(site, whole) - perf_samples(site, start)
    seconds = least([of_whole[0] for of_whole, _ in runs]) - least([of[0] for _, of in runs])
    return Steady(share, seconds * (DEFAULT_RATE / samples), max(peak_mib, runs[0][0][1]),
                  whole.stat().st_size - start.stat().st_size, samples)


def peers_steady(site: Site, peers: list[str], workload: str, seconds: float) -> dict[str, Steady]:
    interval, span = intervals(seconds)
    perfs, found = [name for name in peers if name != BPFTRACE], {}
    with tempfile.TemporaryDirectory(dir=site.folder) as path:
        folder = Path(path)
        with running(site, workload), contextlib.ExitStack() as stack:
            def start(name: str, file: str) -> Process:
                return start_peer(stack, site, name, DEFAULT_RATE, folder / file, interval)

            processes = {name: start(name, name) for name in perfs}
            starts = [start(name, f"{name}.start") for name in perfs]
            # It comes last, since its intervals count from its start.
            if BPFTRACE in peers:
                processes[BPFTRACE] = start(BPFTRACE, BPFTRACE)
            time.sleep(interval + DELIVERY_SECONDS)
            before = {name: usage.cpu_seconds(p.pid) for name, p in processes.items()}
            printed = (folder / BPFTRACE).stat().st_size if BPFTRACE in peers else 0
            end = time.monotonic() + span
            stop_peers(starts)
            time.sleep(max(0, end - time.monotonic()))
            for name in [name for name, p in processes.items() if p.poll() is not None]:
                print(f"{name} ended early on {workload}, with {processes.pop(name).returncode}")
            shares = {name: (usage.cpu_seconds(p.pid) - before[name]) / span / len(CPUS)
                      for name, p in processes.items()}
            peaks = {name: usage.peak_mib(p.pid) for name, p in processes.items()}
            if BPFTRACE in processes:
                text = (folder / BPFTRACE).read_bytes()[printed:]
                found[BPFTRACE] = Steady(shares[BPFTRACE], Figure(0), peaks[BPFTRACE], len(text),
                                         bpftrace_samples(text))
            perfs = [name for name in perfs if name in processes]
            stop_peers([processes[name] for name in perfs])
        for name in perfs:
            found[name] = perf_steady(site, folder / name, folder / f"{name}.start", shares[name],
                                      peaks[name])
    return {name: found[name] for name in peers if name in found}
