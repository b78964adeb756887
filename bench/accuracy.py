"""Each function's fault rate and share: the truth, Saccade, and perf, from one run.

Usage, as root: python3 bench/accuracy.py [--seconds 15] [--runs 1]
"""
import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from commands import find_perf, run
from perf_script import totals_by_function

BUILD = Path(__file__).resolve().parents[1] / "build"
RATE = 499
# The arguments of the workload `turns`, after its duration.
WORKLOADS = {
    "turns of 400 us": ["400"],
    "turns of 200 us": ["200"],
    "turns of 400 us, dense ones a fixed 200 faults": ["400", "200"],
}


@dataclass(frozen=True)
class Figure:
    share: float
    faults_per_ms: float


Profile = dict[str, Figure]


def read_saccade(recording: Path) -> Profile:
    answer = json.loads(run(BUILD / "bin/saccade", "report", recording, "--format=json",
                            "--label=process=turns"))
    return {row["function"]: Figure(row["share"], row["metrics"]["faults_per_ms"]["value"])
            for row in answer["rows"]}


def read_perf(perf: str, data: Path) -> Profile:
    totals = totals_by_function(run(perf, "script", "-i", data, "-F", "period,event,ip,sym"))
    time = totals["cpu-clock"]
    return {name: Figure(ns / time.total(), 1e6 * totals["page-faults"][name] / ns)
            for name, ns in time.items()}


def measure(seconds: float, arguments: list[str]) -> tuple[Profile, Profile, Profile]:
    perf = find_perf()
    with tempfile.TemporaryDirectory() as folder:
        recording, data = Path(folder, "sacc"), Path(folder, "perf")
        printed = run(BUILD / "bin/saccade", "record", "-o", recording, "--rate", RATE, "--",
                      perf, "record", "-qN", "-o", data, "-g", "-c", 10**9 // RATE, "-e",
                      "{cpu-clock,page-faults}:S", "--",
                      BUILD / "workloads/turns", seconds, *arguments)
        truth = {name: Figure(**figure) for name, figure in json.loads(printed).items()}
        return truth, read_saccade(recording), read_perf(perf, data)


def beside(measured: float, true: float) -> str:
    return f"{measured:7.1f} {f'({measured / true:.2f}x)' if true else '':7}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--runs", type=int, default=1)
    options = parser.parse_args()
    for title, arguments in list(WORKLOADS.items()) * options.runs:
        print(f"{title}\n{'':15}{'faults per ms':^39}{'share, %':^24}", flush=True)
        print(f"{'':15}{'truth':>7}{'saccade':>8}{'perf':>16}"
              f"{'truth':>16}{'saccade':>8}{'perf':>8}")
        truth, ours, theirs = measure(options.seconds, arguments)
        for name, true in truth.items():
            rates = " ".join(beside(side[name].faults_per_ms, true.faults_per_ms)
                             for side in (ours, theirs))
            shares = "".join(f"{100 * side[name].share:8.1f}" for side in (truth, ours, theirs))
            print(f"{name:15}{true.faults_per_ms:7.1f} {rates}{shares}")
        print()


if __name__ == "__main__":
    main()
