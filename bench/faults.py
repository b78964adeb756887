"""Real programs' page faults by function: Saccade's samples, beside perf's record of every one.

Usage, as root: python3 bench/faults.py [--seconds 15] [WORKLOAD ..]
"""
import argparse
import json
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from commands import run
from elf_file import address_of, debug_file
from perf_script import FIRST_KERNEL_ADDRESS
from stack_record import SACCADE, perf_command, perf_flags, perf_record, watched
from stack_samples import PERF_FRAME, code_files
from stack_workloads import WORKLOADS

Function = tuple[str, str]  # its module and name

# Functions with fewer faults than this would mostly agree by having no samples.
NOTABLE_SHARE = 0.001
ELSEWHERE = ("", "generated code, or within exec")


@dataclass
class Tally:
    compared: int = 0
    misses: list[str] = field(default_factory=list)

    def add(self, name: str, truth: float, figure: dict[str, float], scale: float = 1) -> None:
        low, high = scale * figure["low"], scale * figure["high"]
        self.compared += 1
        if not low <= truth <= high:
            self.misses.append(f"{name}: {truth:.0f} is outside {low:.0f} to {high:.0f}")

    def __str__(self) -> str:
        return f"{self.compared - len(self.misses)} of {self.compared}"


@dataclass(frozen=True)
class Comparison:
    samples: int
    unblurred: float  # the share of the time in functions with such a figure
    well_sampled: float  # the same, of those with at least five samples of time
    counted: float  # by perf stat
    total: dict[str, float]
    counts: Tally
    rates: Tally
    unseen: float  # the share of perf's faults in functions that have no row


def name_functions(path: Path, offsets: list[int]) -> list[str]:
    """Saccade's own names, so that only the counts are compared."""
    addresses = [address_of(path, offset) or 0 for offset in offsets]
    found = run(SACCADE.parents[1] / "tools/functions_of", debug_file(path) or path,
                input="".join(f"{address:x}\n" for address in addresses))
    demangled = run("c++filt", "--no-verbose", input=found).splitlines()
    return [name or f"{path.name}+0x{int(start, 16) or address:x}"
            for address, (start, _, name) in zip(addresses, (s.partition(" ") for s in demangled))]


def read_perf(folder: Path) -> Counter[Function]:
    perf, data = perf_command(folder), folder / "faults"
    files = code_files(perf, data)
    script = run(*perf, "script", "-i", data, "-F", "pid,ip,sym,dso", "--no-inline")
    by_offset: dict[str, Counter[int]] = defaultdict(Counter)
    for text in filter(str.strip, script.split("\n\n")):
        user = [(Path(path).name, int(offset, 16)) for offset, _, path in PERF_FRAME.findall(text)
                if int(offset, 16) < FIRST_KERNEL_ADDRESS]
        module, offset = user[0] if user else ("", 0)
        by_offset[module][offset] += 1
    faults: Counter[Function] = Counter()
    for module, counts in by_offset.items():
        if module not in files:
            faults[ELSEWHERE] += counts.total()
            continue
        for name, count in zip(name_functions(files[module], list(counts)), counts.values()):
            # perf goes on naming the old program's code once the new one is being loaded.
            faults[ELSEWHERE if name.endswith("execve") else (module, name)] += count
    return faults


def compare(folder: Path) -> Comparison:
    answer = json.loads(run(SACCADE, "report", folder / "saccade", "--format=json",
                            "--weight=page-faults"))
    rows: dict[Function, Any] = {(row["module"], row["function"]): row for row in answer["rows"]}
    theirs = read_perf(folder)
    counts, rates = Tally(), Tally()
    for function in rows.keys() & theirs.keys():
        row, count = rows[function], theirs[function]
        if count < NOTABLE_SHARE * theirs.total():
            continue
        counts.add(function[1], count, row["weight:count"])
        if row["metrics"]["faults_per_ms"]["value"] is not None:
            rates.add(function[1], count, row["metrics"]["faults_per_ms"],
                      1000 * row["cpu_seconds"])
    [counted] = [float(line.split(",")[0]) for line in (folder / "stat").read_text().splitlines()
                 if ",page-faults" in line]
    sharp = [row for row in rows.values()
             if row["metrics"]["faults_per_ms"].get("blurred") is False]
    unseen = sum(theirs[function] for function in theirs.keys() - rows.keys() - {ELSEWHERE})
    return Comparison(answer["samples"], sum(row["share"] for row in sharp),
                      sum(row["share"] for row in sharp if row["samples"] >= 5), counted,
                      answer["events"]["page-faults"], counts, rates, unseen / theirs.total())


def measure(name: str, seconds: float) -> Comparison:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as results:
        folder = Path(results)
        # One frame on each side of the kernel's border is all that is needed.
        every_fault = perf_record(folder, "faults", "-e", "page-faults/max-stack=1/", "-c", 1,
                                  "--call-graph=fp", "--user-callchains")
        total = [*perf_command(folder), "stat", "-x,", "-o", folder / "stat",
                 *perf_flags("-e", "page-faults")]
        with watched(WORKLOADS[name](Path(home), seconds), Path(home), folder,
                     [every_fault, total]):
            return compare(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("workloads", nargs="*", default=["redis", "node", "gcc", "python"])
    options = parser.parse_args()
    for name in options.workloads:
        c = measure(name, options.seconds)
        print(f"{name}: {c.samples} samples\n"
              f"  time with an unblurred figure: {c.unblurred:.1%}; "
              f"from five samples or more: {c.well_sampled:.1%}\n"
              f"  faults: {c.total['value']:.0f} [{c.total['low']:.0f}, {c.total['high']:.0f}], "
              f"perf stat {c.counted:.0f}; {c.unseen:.1%} are in functions without a row\n"
              f"  functions with {NOTABLE_SHARE:.1%} of them or more: "
              f"{c.counts} counts and {c.rates} rates agree with perf")
        print(*(f"    {line}\n" for line in c.counts.misses + c.rates.misses), sep="", end="",
              flush=True)


if __name__ == "__main__":
    main()
