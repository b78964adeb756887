#!/usr/bin/python3
"""What counting adds to a context switch: `saccade stat` beside `perf stat`, by cgroups counted.

Run as root on a quiet host, after scripts/build. Two processes in two cgroups take turns on one
CPU. Each tool is started and stopped many times, in random order, and compared with the time just
before. The status is 1 if ours grows with the number of cgroups, or is not the lower at 100.
"""
import contextlib
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from commands import Process, find_perf, started
from overhead_switch import Figure, trimmed_mean
from servers import BUILD

EVENTS = "task-clock,context-switches,cpu-migrations,page-faults"
SIZES = (1, 10, 100)
ROUNDS = 15
SHARERS = 16
SACCADE = BUILD / "bin/saccade"

Command = list[object]


def make_cgroups(stack: contextlib.ExitStack) -> tuple[Path, list[str]]:
    found = re.search(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.M)
    mount = Path(found[1] if found else sys.exit("this needs cgroup v2"))
    names = [f"saccade-bench-{os.getpid()}-{i:03}" for i in range(max(SIZES))]
    for name in names:
        (mount / name).mkdir()
        stack.callback((mount / name).rmdir)
    stack.callback(time.sleep, 0.2)
    return mount, names


def arms(mount: Path, names: list[str], folder: Path) -> dict[str, list[Command]]:
    """Each command's own says when it counts."""
    ready = ["--", "sh", "-c", "echo; exec sleep 60"]
    found: dict[str, list[Command]] = {}
    for size in SIZES:
        ours = [word for name in names[:size] for word in ("-G", mount / name)]
        found[f"saccade, {size}"] = [
            [SACCADE, "stat", "-e", EVENTS, "-o", os.devnull, *ours, *ready]]
        found[f"perf, {size}"] = [[find_perf(), "stat", "-e", EVENTS, "-o", os.devnull, "-a",
                                   "--for-each-cgroup", ",".join(names[:size]), *ready]]
    found[f"{SHARERS} runs of saccade on other processes"] = SHARERS * [
        [SACCADE, "stat", "-e", EVENTS, "-o", os.devnull, *ready]]
    found["the agent's totals"] = [
        [SACCADE, "record", "-a", "--totals", "--rate", 1, "-o", folder / "recording", *ready]]
    return found


def switch_ns(pingpong: Process) -> float:
    assert pingpong.stdout
    print(file=pingpong.stdin, flush=True)
    return float(pingpong.stdout.readline())


def added_ns(pingpong: Process, commands: list[Command]) -> tuple[float, float]:
    """And the time without."""
    before = switch_ns(pingpong)
    with contextlib.ExitStack() as stack:
        tools = [stack.enter_context(started(*command, stdout=subprocess.PIPE,
                                             stderr=subprocess.DEVNULL)) for command in commands]
        for tool in tools:
            if not (tool.stdout and tool.stdout.readline()):
                sys.exit(f"it did not start: {' '.join(map(str, commands[0]))[:200]}")
        time.sleep(0.1)
        during = switch_ns(pingpong)
        for tool in tools:
            os.killpg(tool.pid, signal.SIGTERM)
            tool.wait()
    # perf's hooks in the scheduler stay on for a second after its last event.
    time.sleep(1.2 if commands[0][0] != SACCADE else 0.1)
    return during - before, before


def measure() -> tuple[dict[str, Figure], Figure]:
    with contextlib.ExitStack() as stack:
        mount, names = make_cgroups(stack)
        todo = arms(mount, names, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        pingpong = stack.enter_context(started(
            BUILD / "workloads/pingpong", mount / names[0], mount / names[1],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        seen: dict[str, list[tuple[float, float]]] = {name: [] for name in todo}
        for _ in range(ROUNDS):
            for name in random.sample(list(todo), len(todo)):
                seen[name].append(added_ns(pingpong, todo[name]))
    return ({name: trimmed_mean([added for added, _ in pairs]) for name, pairs in seen.items()},
            trimmed_mean([bare for pairs in seen.values() for _, bare in pairs]))


def main() -> int:
    costs, bare = measure()
    print(f"A switch with its pipe takes {bare:.0f} ns. Counting adds, in ns:")
    for name, cost in costs.items():
        print(f"  {name:40} {cost:.0f}")
    for size in SIZES:
        print(f"saccade over perf, {size:3} cgroups: "
              f"{costs[f'saccade, {size}'].over(costs[f'perf, {size}']):.2f}")
    # With one cgroup, only every other switch has an account to pay.
    growth = costs["saccade, 100"] - costs["saccade, 10"]
    print(f"saccade from 10 to 100 cgroups: {growth:+.0f} ns".replace("±+", "±"))
    return int(growth.value > growth.error
               or costs["saccade, 100"].value >= costs["perf, 100"].value)


if __name__ == "__main__":
    sys.exit(main())
