"""Reads Saccade's and perf's recordings into one form."""
import functools
import importlib
import re
import sys
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from commands import run
from elf_file import address_of
from perf_script import FIRST_KERNEL_ADDRESS

LateNames = dict[tuple[str, int], str]

MARKS = {"[unknown]", "[exec]", "[cut]"}
# Saccade's own limit; perf would stop unwinding at 127.
MAX_DEPTH = 1024
PERF_FRAME = re.compile(r"\t *([0-9a-f]+) (.*) \((.*)\)")
PERF_CODE_FILE = re.compile(r"PERF_RECORD_MMAP2 .*: r-xp (/[^/].*)")


@dataclass(frozen=True)
class Frame:
    module: str
    address: int | None  # as the module's symbols count; None outside the code of an ELF file
    name: str  # empty if there is none


@dataclass(frozen=True)
class Sample:
    kernel: list[str]
    user: list[Frame]  # the innermost first
    marked_cut: bool = False


def batch_reader() -> Any:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/e2e"))
    try:
        batches = importlib.import_module("batches")
        importlib.import_module("google.protobuf")
    except ImportError as error:
        sys.exit(f"{error}; use /usr/bin/python3, with the Debian packages python3-protobuf, "
                 "python3-zstandard and python3-pytest")
    return batches


def saccade_sample(batch: Any, node: int, files: dict[str, Path], late: LateNames) -> Sample:
    kernel, user, cut = [], [], False
    while True:
        function = batch.stacks.function[node]
        module = batch.modules[batch.functions.module[function]]
        start = batch.functions.start[function]
        name = batch.functions.name[function] or late.get((module.id, start), "")
        address = start + batch.stacks.offset[node]
        if name == "[cut]":
            cut = True
        elif module.kernel:
            kernel.append(name)
        else:
            user.append(Frame(module.name, address if module.name in files else None,
                              "" if name in MARKS else name))
        if not batch.stacks.caller_distance[node]:
            return Sample(kernel, user, cut)
        node -= batch.stacks.caller_distance[node]


def read_saccade(batches: Any, recording: Path, files: dict[str, Path]) -> list[Sample]:
    decoded = [batches.decode(piece) for piece in batches.split(recording.read_bytes())]
    # As in a report, a later batch can name generated code.
    late = {(batch.modules[module].id, start): name for batch in decoded
            for module, start, name in
            zip(batch.functions.module, batch.functions.start, batch.functions.name)
            if name and batch.modules[module].id.startswith("jit:")}
    return [saccade_sample(batch, node, files, late)
            for batch in decoded for node in batch.samples.stack]


def code_files(perf: list[object], data: Path) -> dict[str, Path]:
    """The files that the workload mapped as code, by base name, which is all that a batch has."""
    events = run(*perf, "script", "-i", data, "-F", "pid", "--show-mmap-events")
    paths = map(Path, set(PERF_CODE_FILE.findall(events)))
    return {path.name: path for path in paths if path.is_file()}


def read_perf(perf: list[object], data: Path, files: dict[str, Path]) -> list[Sample]:
    @functools.cache
    def user_frame(offset: str, name: str, path: str) -> Frame:
        module = Path(path).name
        address = address_of(files[module], int(offset, 16)) if module in files else None
        return Frame(module, address, "" if name in MARKS else name)

    script = run(*perf, "script", "-i", data, "-F", "pid,ip,sym,dso", "--no-inline",
                 "--max-stack", MAX_DEPTH)
    samples = []
    for text in filter(str.strip, script.split("\n\n")):
        frames = PERF_FRAME.findall(text)
        kernel = [name for _, name, _ in
                  takewhile(lambda frame: int(frame[0], 16) >= FIRST_KERNEL_ADDRESS, frames)]
        samples.append(Sample(kernel, [user_frame(*frame) for frame in frames[len(kernel):]]))
    return samples
