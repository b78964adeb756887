"""Each function's IPC on the emulated PMU: the truth, Saccade's engines, and perf.

Usage, after scripts/test guest: /usr/bin/python3 bench/counters.py

The emulator gives every instruction the same cycles, so this is user instructions over all cycles,
which time in the kernel lowers as a stall would.
"""
import importlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perf_script import totals_by_function

# An instruction takes 4 cycles, and a call of the workload about 750,000.
SHIFT = 2
RATE = 997
ROUNDS = 350
# perf needs calls of many periods to be right, and a period that dwarfs its own interrupt.
WINDOW = 100_000
LONG_CALLS = "ratios run 25 10"
IPC = "--formula user_ipc=instructions:u/cycles -M user_ipc"
# The guest is some 25 times slower than a server, so this costs it what the default does there.
EVENT_RATE = 19
TRUTH = "LD_PRELOAD=/lib/quirks.so QUIRK_KERNEL_STALLS=1 ratios count"

Profile = dict[str, float]


@dataclass(frozen=True)
class Run:
    ipc: Profile
    file_bytes: int


def saccade(name: str, flags: str, workload: str) -> dict[str, str]:
    return {name: f"saccade record {IPC} --event-rate {EVENT_RATE} {flags} -o {name} "
                  f"-- {workload} && saccade report {name} --format json"}


def perf(name: str, period: int, workload: str, flags: str = "") -> dict[str, str]:
    return {name: f"perf record -qN -g {flags} -o {name} -e '{{cycles,instructions:u}}:S' "
                  f"-c {period} -- {workload} && "
                  f"perf script -i {name} -F period,event,ip,sym >{name}.txt"}


def commands(engines: list[str]) -> dict[str, str]:
    interleaved = f"ratios run {ROUNDS}"
    # A guest is so slow that the kernel would lower its limit, and throttle perf.
    found = {"unthrottle": "echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent", "truth": TRUTH}
    if "module" in engines:
        found["insmod"] = "insmod /lib/saccade.ko"
    for engine in engines:
        found |= saccade(engine, f"--engine {engine} --rate {RATE}", interleaved)
    return (found | perf("perf", 10**9 // RATE, interleaved)
            | saccade("windows", f"--engine pair --window {WINDOW}cycles", LONG_CALLS)
            | perf("perf-short", WINDOW, LONG_CALLS))


def read_perf(script: str) -> Profile:
    totals = totals_by_function(script)
    return {name: totals["instructions"][name] / n for name, n in totals["cycles"].items()}


def read_saccade(answer: str) -> Profile:
    return {row["function"]: row["metrics"]["user_ipc"]["value"]
            for row in json.loads(answer)["rows"]}


def read_truth(counts: str) -> Profile:
    return {name: c["instructions"] / c["cycles"] for name, c in json.loads(counts).items()}


def measure(guest: Any, kernel: str, more: dict[str, str]) -> tuple[Profile, dict[str, Run]]:
    engines = ["module"] * (kernel in guest.module_kernels()) + ["pair", "timer"]
    todo = commands(engines) | more
    names = [name for name in todo if name not in ("unthrottle", "truth", "insmod")]
    done = guest.run_all(kernel, todo, shift=SHIFT, perf=True,
                         fetch=names + [f"{name}.txt" for name in names if "perf" in name])
    for name, result in done.items():
        if result.status != 0:
            raise RuntimeError(f"{name} failed on Linux {kernel}: {result.err}")
    return read_truth(done["truth"].out), {
        name: Run(read_perf(done.files[f"{name}.txt"].decode()) if "perf" in name
                  else read_saccade(done[name].out), len(done.files[name]))
        for name in names}


def worst_error(truth: Profile, run: Run) -> float:
    return max(abs(run.ipc[name] / true - 1) for name, true in truth.items())


def main() -> None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/guest"))
    guest = importlib.import_module("guest_machine")
    compressed = perf("perf-zstd", WINDOW, LONG_CALLS, "-z")
    for kernel in guest.kernels():
        truth, runs = measure(guest, kernel, compressed)
        print(f"Linux {kernel}\n{'':11}" + "".join(f"{name:>12}" for name in truth)
              + f"{'worst':>8}{'bytes':>10}")
        print(f"{'truth':11}" + "".join(f"{true:12.4f}" for true in truth.values()))
        for name, run in runs.items():
            print(f"{name:11}" + "".join(f"{run.ipc[function]:12.4f}" for function in truth)
                  + f"{worst_error(truth, run):8.1%}{run.file_bytes:10}")
        for name in ("perf-short", "perf-zstd"):
            print(f"{name} wrote {runs[name].file_bytes / runs['windows'].file_bytes:.0f} times "
                  f"the bytes of windows of {WINDOW} cycles")
        print(flush=True)


if __name__ == "__main__":
    main()
