"""Whole stacks and named leaves: Saccade beside perf with frame pointers and with DWARF.

Usage, as root: /usr/bin/python3 bench/stacks.py [--seconds 4] [--explain] [WORKLOAD..]

All three attach to a workload's PID before it starts, follow its children, and sample CPU time 499
times a second. The same rules then judge each one's samples:

- A sample has no user context if its kernel stack is in do_exit or load_elf_binary. It is left out
  of both shares. perf has few: its events end as a task begins to exit.
- A stack is whole if its outermost user frame in known code is a thread's root: the entry code of
  the program or loader; libc's clone, clone3, start_thread, __libc_start_main or
  __libc_start_call_main; or Go's goexit, mstart, rt0_go, clone, mcall or morestack. Roots are found
  by address, from ELF headers, libc's debug file and unstripped twins, never by a profiler's names
  or marks. The rule cannot see frames that a walk skipped on its way there.
- A leaf is named if the innermost user frame has a name, right or wrong.

"Unmarked" counts Saccade's stacks that are not whole and yet lack [cut]. "Only perf names" counts
its nameless leaves at an address where perf had a named one, which is free of sampling error.

The status is 1 if under 95% of Saccade's stacks are whole, or if its share of named leaves is below
that of perf's better mode by more than 3 standard errors of the difference.
"""
import argparse
import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from commands import need
from stack_record import perf_command, recorded
from stack_rules import Roots, has_context, is_named, outermost
from stack_samples import Frame, Sample, batch_reader, code_files, read_perf, read_saccade
from stack_workloads import STANDARD, WORKLOADS

MIN_WHOLE = 0.95
# With 2, one of ten rows would often fail by chance.
STANDARD_ERRORS = 3
MIN_SAMPLES = 100
SACCADE = "Saccade"
COLUMNS = ["Workload", "Profiler", "Samples", "No user context", "Whole stacks", "Named leaves",
           "Unmarked", "Only perf names"]


@dataclass(frozen=True)
class Score:
    samples: int
    judged: int  # those with user context
    broken: list[Sample]
    nameless: list[Sample]
    names: dict[tuple[str, int | None], str]  # of the leaves in files, by place

    @property
    def whole(self) -> int:
        return self.judged - len(self.broken)

    @property
    def named(self) -> int:
        return self.judged - len(self.nameless)


def score(samples: list[Sample], roots: Roots) -> Score:
    judged = list(filter(has_context, samples))
    return Score(len(samples), len(judged), [s for s in judged if not roots.is_whole(s)],
                 [s for s in judged if not is_named(s)],
                 {(leaf.module, leaf.address): leaf.name for s in judged for leaf in s.user[:1]
                  if leaf.name and leaf.address is not None})


def only_perf_names(scores: dict[str, Score]) -> list[str]:
    names = scores["perf fp"].names | scores["perf dwarf"].names
    return [name for s in scores[SACCADE].nameless for leaf in s.user[:1]
            if (name := names.get((leaf.module, leaf.address)))]


def measure(name: str, seconds: float, dwarf_bytes: int) -> dict[str, Score]:
    batches = batch_reader()
    need("protoc", "protobuf-compiler")
    # Two folders, as a workload's may be another user's, and perf's data holds copies of stacks.
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as private:
        folder = Path(private)
        perf = perf_command(folder)
        workload = WORKLOADS[name](Path(home), seconds)
        with recorded(workload, Path(home), folder, dwarf_bytes):
            files = code_files(perf, folder / "fp")
            roots = Roots(files, workload.twins)
            return {SACCADE: score(read_saccade(batches, folder / "saccade", files), roots),
                    "perf fp": score(read_perf(perf, folder / "fp", files), roots),
                    "perf dwarf": score(read_perf(perf, folder / "dwarf", files), roots)}


def share(part: int, total: int) -> str:
    return f"{part / total:.1%} ({part})" if total else "none"


def shortfalls(scores: dict[str, Score]) -> list[str]:
    if few := [tool for tool, s in scores.items() if s.judged < MIN_SAMPLES]:
        return [f"under {MIN_SAMPLES} samples to judge from {', '.join(few)}"]
    ours = scores[SACCADE]
    best = max((s for tool, s in scores.items() if tool != SACCADE),
               key=lambda s: s.named / s.judged)
    pooled = (ours.named + best.named) / (ours.judged + best.judged)
    allowed = STANDARD_ERRORS * math.sqrt(
        pooled * (1 - pooled) * (1 / ours.judged + 1 / best.judged))
    found = []
    if ours.whole < MIN_WHOLE * ours.judged:
        found.append(f"{share(ours.whole, ours.judged)} of stacks are whole, under {MIN_WHOLE:.0%}")
    if ours.named / ours.judged < best.named / best.judged - allowed:
        found.append(f"{share(ours.named, ours.judged)} of leaves are named, against perf's "
                     f"{share(best.named, best.judged)}; chance allows {100 * allowed:.1f} points")
    return found


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_scores(name: str, scores: dict[str, Score]) -> None:
    for tool, s in scores.items():
        unmarked = sum(not sample.marked_cut for sample in s.broken)
        print_row(name if tool == SACCADE else "", tool, s.samples,
                  share(s.samples - s.judged, s.samples), share(s.whole, s.judged),
                  share(s.named, s.judged),
                  *((unmarked, len(only_perf_names(scores))) if tool == SACCADE else ("", "")))


def describe(frame: Frame | None) -> str:
    if not frame:
        return "no known frame"
    # An address outside known code may be a word of the stack's data, and is never shown.
    place = frame.name or ("" if frame.address is None else hex(frame.address))
    return f"{frame.module} {place}".strip()


def explain(name: str, scores: dict[str, Score]) -> None:
    for function, count in Counter(only_perf_names(scores)).most_common(6):
        print(f"{name}: only perf names {function[:90]}, {count} times", file=sys.stderr)
    for tool, s in scores.items():
        ends = Counter(describe(outermost(sample)) + " [cut]" * sample.marked_cut
                       for sample in s.broken)
        leaves = Counter(sample.user[0].module or "[unknown]" if sample.user else "no user frame"
                         for sample in s.nameless)
        for title, counts in ("broken stacks end in", ends), ("nameless leaves are in", leaves):
            if counts:
                print(f"{name}, {tool}: {title}", file=sys.stderr)
            for place, count in counts.most_common(6):
                print(f"{count:8} {place[:90]}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", default=STANDARD,
                        help=f"of {', '.join(WORKLOADS)}; by default all but python")
    parser.add_argument("--seconds", type=float, default=4, help="of each workload")
    parser.add_argument("--dwarf-bytes", type=int, default=8192,
                        help="how much of the stack perf copies, up to 65528")
    parser.add_argument("--explain", action="store_true",
                        help="list where broken stacks end and nameless leaves are")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload {', '.join(unknown)}; there are {', '.join(WORKLOADS)}")
    if os.geteuid() != 0:
        sys.exit("run this as root")

    failures = []
    print_row(*COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    for name in options.workloads:
        try:
            scores = measure(name, options.seconds, options.dwarf_bytes)
        except (OSError, subprocess.TimeoutExpired) as error:
            sys.exit(f"{name}: {error}")
        print_scores(name, scores)
        if options.explain:
            explain(name, scores)
        failures += [f"{name}: {shortfall}" for shortfall in shortfalls(scores)]
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
