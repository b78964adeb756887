"""Starts each profiler on the whole host, and reads what it has made."""
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import usage
from commands import Process, find_perf, run, started
from perf_events import CPUS
from servers import Agent, Site

DEFAULT_RATE = 19
DEFAULT_INTERVAL = 10
FLOOR, SACCADE, PERF_FP, PERF_DWARF, BPFTRACE = ("floor", "saccade", "perf-fp", "perf-dwarf",
                                                 "bpftrace")
PEERS = [PERF_FP, PERF_DWARF, BPFTRACE]
START_SECONDS = 30


class DidNotRun(Exception):
    pass


def start_agent(stack: contextlib.ExitStack, site: Site, rate: int, *flags: object) -> Agent:
    """Under a budget it could look cheap by doing less."""
    return Agent(stack, site, "--engine", "timer", "--rate", rate, "--budget", "100%", *flags)


def has_events(pid: int) -> bool:
    with contextlib.suppress(OSError):
        links = [os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()]
        return links.count("anon_inode:[perf_event]") > len(CPUS)
    return False


def perf_command(site: Site) -> list[object]:
    return [find_perf(), "--buildid-dir", site.folder / "cache"]


def peer_command(site: Site, name: str, rate: int, output: Path, interval: int) -> list[object]:
    if name == BPFTRACE:
        # Like the agent, it names and hands over its stacks once an interval.
        return [shutil.which("bpftrace") or "bpftrace", "-o", output, "-e",
                f"profile:hz:{rate} /pid/ {{ @[comm, ustack, kstack] = count(); }} "
                f"interval:s:{interval} {{ print(@); clear(@); }}"]
    # With its own size of buffer it would drop samples at high rates, which is cheap.
    room = [] if rate == DEFAULT_RATE else ["--mmap-pages=8M"]
    return [*perf_command(site), "record", "-a", "-e", "cpu-clock", "-F", rate, *room, "-o", output,
            "--call-graph", name.removeprefix("perf-"), "--no-buildid", "--no-buildid-cache",
            "--delay=-1", "--control=fd:0"]


def start_peer(stack: contextlib.ExitStack, site: Site, name: str, rate: int,
               output: Path = Path(os.devnull), interval: int = DEFAULT_INTERVAL) -> Process:
    log = stack.enter_context(tempfile.NamedTemporaryFile(dir=site.folder))
    try:
        process = stack.enter_context(started(*peer_command(site, name, rate, output, interval),
                                              stdin=subprocess.PIPE, stdout=log, stderr=log))
        if name != BPFTRACE:
            print("enable", file=process.stdin, flush=True)
    except OSError as error:
        raise DidNotRun(error) from error
    end = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < end:
        if (has_events(process.pid) if name == BPFTRACE
                else "Events enabled" in Path(log.name).read_text()):
            time.sleep(0.2)
            if process.poll() is None:
                return process
        time.sleep(0.02)
    raise DidNotRun(Path(log.name).read_text().strip())


def stop_peers(processes: list[Process]) -> None:
    for process in processes:
        process.send_signal(signal.SIGINT)
    for process in processes:
        process.wait()


def peers_that_run(site: Site, wanted: list[str]) -> list[str]:
    peers = []
    for name in wanted:
        try:
            with contextlib.ExitStack() as stack:
                start_peer(stack, site, name, DEFAULT_RATE)
            peers.append(name)
        except DidNotRun as reason:
            print(f"{name} did not run, and nothing below is about it: {reason}")
    return peers


def perf_samples(site: Site, recording: Path) -> int:
    return len(run(*perf_command(site), "script", "-i", recording, "-F", "tid", "-G").split())


def perf_naming(site: Site, recording: Path) -> tuple[float, float]:
    """The CPU seconds and peak MiB that names and stacks take; like ours, without inlines."""
    with started(*perf_command(site), "script", "-i", recording, "--no-inline", "-F",
                 "comm,tid,ip,sym,dso", stdout=subprocess.DEVNULL,
                 stderr=subprocess.DEVNULL) as process:
        peak = 0.0
        # The peak that wait4() gives would include this process's, from before the exec.
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with contextlib.suppress(IndexError):  # it has just let go of its memory
                peak = usage.peak_mib(process.pid)
            time.sleep(0.01)
        _, process.returncode, used = os.wait4(process.pid, 0)
    if process.returncode != 0:
        sys.exit(f"perf script failed on {recording.name}")
    return used.ru_utime + used.ru_stime, peak


def bpftrace_samples(text: bytes) -> int:
    return sum(map(int, re.findall(rb"\]: (\d+)$", text, re.MULTILINE)))
