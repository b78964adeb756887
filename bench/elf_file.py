"""Facts about an ELF file, from binutils and so independent of any profiler."""
import functools
import re
import sys
from pathlib import Path

from commands import need, run

# The instructions, on x86-64 and arm64, after which execution does not go on to the next.
LAST_INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(?:hlt|jmpq?|retq?|b|br)(?:\s|$)", re.MULTILINE)
MAX_ENTRY_BYTES = 256


def binutil(name: str, *arguments: object) -> str:
    return run(need(name, "binutils"), *arguments, env={"LC_ALL": "C"})


@functools.cache
def headers(path: Path) -> str:
    return binutil("readelf", "--wide", "--file-header", "--segments", "--notes", path)


@functools.cache
def code_segments(path: Path) -> list[list[int]]:
    found = re.findall(r"LOAD +(\S+) (\S+) \S+ (\S+) \S+ R.E", headers(path))
    return [[int(number, 16) for number in segment] for segment in found]


def address_of(path: Path, offset: int) -> int | None:
    for start, address, size in code_segments(path):
        if start <= offset < start + size:
            return address + offset - start
    return None


def entry_code(path: Path) -> range:
    """From the entry point to its last instruction: it may have neither symbol nor unwind table."""
    entry = int(re.findall(r"Entry point address: +(\S+)", headers(path))[0], 16)
    last = LAST_INSTRUCTION.search(binutil(
        "objdump", "--disassemble", "--no-show-raw-insn", f"--start-address={entry}",
        f"--stop-address={entry + MAX_ENTRY_BYTES}", path))
    if not last:
        sys.exit(f"cannot tell where the entry code of {path} ends")
    return range(entry, int(last[1], 16) + 1)


def debug_file(path: Path) -> Path | None:
    for folder, rest in re.findall(r"Build ID: (\w\w)(\w+)", headers(path)):
        found = Path("/usr/lib/debug/.build-id", folder, f"{rest}.debug")
        if found.is_file():
            return found
    return None


def functions(path: Path) -> list[tuple[str, range]]:
    found = re.findall(r"^(\w+) (\w+) [tTwW] (.*)", binutil("nm", "--print-size", path),
                       re.MULTILINE)
    return [(name, range(int(start, 16), int(start, 16) + int(size, 16)))
            for start, size, name in found]
