"""Has Saccade and perf watch one execution of a workload."""
import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from commands import Process, find_perf, started
from stack_workloads import Workload

SACCADE = Path(__file__).resolve().parents[1] / "build/bin/saccade"
RATE = 499
END_SECONDS = 60
# Holds the workload back until every profiler is attached to its PID.
GATE = ["sh", "-c", 'read -r _ && exec "$@"', "gate"]


def perf_command(folder: Path) -> list[object]:
    # What is cached in the home folder could give perf names that the host does not have.
    return [find_perf(), "--buildid-dir", folder / "cache"]


@contextlib.contextmanager
def profiler(command: list[object], ready: str) -> Iterator[None]:
    """Enters once the profiler has said `ready`, and leaves once it has ended with its target."""
    with started(*command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stderr
        # Only perf reads this.
        with contextlib.suppress(BrokenPipeError):
            print("enable", file=process.stdin, flush=True)
        said = ""
        while ready not in said:
            said += process.stderr.readline() or sys.exit(f"{command[0]} failed: {said.strip()}")
        yield
        status = process.wait(END_SECONDS)
        said = process.stderr.read()
        if status != 0:
            sys.exit(f"{command[0]} failed: {said.strip()}")
        sys.stderr.writelines(line for line in said.splitlines(True) if "lost" in line.lower())


def finish(workload: Workload, process: Process) -> None:
    print(file=process.stdin, flush=True)
    workload.drive(process)
    process.communicate(timeout=END_SECONDS)
    if process.returncode != 0:
        raise ChildProcessError(f"status {process.returncode}")


def perf_flags(*flags: object) -> list[object]:
    """For a perf that watched() starts."""
    return [*flags, "--delay=-1", "--control=fd:0"]


def perf_record(folder: Path, name: str, *flags: object) -> list[object]:
    return [*perf_command(folder), "record", "-o", folder / name, "--mmap-pages=16M",
            # perf would keep the gate's libc mapped after the exec, and misread the new.
            "--synth=no", "--no-buildid", "--no-buildid-cache", *perf_flags(*flags)]


@contextlib.contextmanager
def watched(workload: Workload, home: Path, folder: Path, perfs: list[list[object]],
            saccade: Path = SACCADE, rate: int = RATE) -> Iterator[None]:
    """Writes saccade in the folder, and runs each perf. The workload's perf map lasts the block."""
    if not os.access(saccade, os.X_OK):
        sys.exit(f"{saccade} is missing; run scripts/build")
    with contextlib.ExitStack() as cleanup:
        log = cleanup.enter_context(open(folder / "log", "w+"))
        process = cleanup.enter_context(
            started(*GATE, *workload.command, cwd=home, stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE, stderr=log, **workload.options))
        cleanup.callback(Path(f"/tmp/perf-{process.pid}.map").unlink, missing_ok=True)
        with contextlib.ExitStack() as profilers:
            profilers.enter_context(profiler(
                [saccade, "record", "-o", folder / "saccade", "--rate", rate, "-p", process.pid],
                "recording with"))
            for perf in perfs:
                profilers.enter_context(profiler([*perf, "-p", process.pid], "Events enabled"))
            try:
                finish(workload, process)
            except (ChildProcessError, BrokenPipeError, subprocess.TimeoutExpired) as error:
                log.seek(0)
                sys.exit(f"{workload.command[0]} failed: {error}\n{log.read().strip()}")
        yield


def recorded(workload: Workload, home: Path, folder: Path,
             dwarf_bytes: int) -> contextlib.AbstractContextManager[None]:
    """Writes saccade, fp and dwarf in the folder."""
    return watched(workload, home, folder, [
        perf_record(folder, name, "-e", "cpu-clock", "-F", RATE, "--call-graph", mode)
        for name, mode in (("fp", "fp"), ("dwarf", f"dwarf,{dwarf_bytes}"))])
