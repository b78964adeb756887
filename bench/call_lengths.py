"""The error of each estimator, and of Saccade's choice, for calls from 1 us to 1 ms.

Usage, as root: python3 bench/call_lengths.py [--seconds 15] [--runs 1] [CALL_US ..]
"""
import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from commands import run

BUILD = Path(__file__).resolve().parents[1] / "build"
MIXES = {"thirds": 0, "none has 80%": 3}
ESTIMATORS = {"windows": ["--estimator=windows"], "events": ["--estimator=events"], "choice": []}


def figures(recording: Path, flags: list[str]) -> dict[str, Any]:
    answer = json.loads(run(BUILD / "bin/saccade", "report", recording, "--format=json", *flags))
    return {row["function"]: row["metrics"]["faults_per_ms"] for row in answer["rows"]
            if row["module"] == "calls"}


def worst_error(measured: dict[str, Any], truth: dict[str, float]) -> str:
    """The function without faults errs by its share of the rate of the one with few."""
    if any(measured[name]["value"] is None for name in truth):
        return "null"
    worst = max(abs(measured[name]["value"] - true) / (true or truth["sparse"])
                for name, true in truth.items())
    return f"{'~' if any(measured[name]['blurred'] for name in truth) else ''}{worst:.1%}"


def measure(seconds: float, call_us: float, majority: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "recording")
        printed = run(BUILD / "bin/saccade", "record", "-o", recording, "--",
                      BUILD / "workloads/calls", seconds, call_us, majority)
        measured = {name: figures(recording, flags) for name, flags in ESTIMATORS.items()}
    truth = {name: true["faults_per_ms"] for name, true in json.loads(printed).items()}
    chosen = " ".join(measured["choice"][name].get("estimator", "-") for name in truth)
    return "".join(f"{worst_error(each, truth):>10}" for each in measured.values()) + f"  {chosen}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("lengths", type=float, nargs="*", default=[1, 4, 16, 64, 250, 1000])
    options = parser.parse_args()
    print("The worst error of three functions' fault rates; ~ if one is marked blurred.")
    print(f"{'call, us':>8}  {'time':14}" + "".join(f"{name:>10}" for name in ESTIMATORS))
    for call_us in options.lengths:
        for mix, majority in list(MIXES.items()) * options.runs:
            errors = measure(options.seconds, call_us, majority)
            print(f"{call_us:8g}  {mix:14}{errors}", flush=True)


if __name__ == "__main__":
    main()
