#!/usr/bin/python3
"""The agent's memory and descriptors, beside huge binaries and a great many short-lived ones.

Run as root, after scripts/build. Ends with status 1 if the agent takes 64 MiB, if its descriptors
keep growing, or if a binary lacks its names.
"""
import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from commands import Process, need, run, started

LIMIT_MIB = 64
RATES = (19, 499)
# The files that the agent may hold open, and some for what else runs on the host.
SPARE_DESCRIPTORS = 128 + 32
NAME = "warehouse_inventory_detail_" * 4
BUILD_ID = "5acc" * 10

SPINNER = """
#include <stdlib.h>
#include <time.h>
void spin(long turns) { while (turns--) __asm__ volatile(""); }
int main(int argc, char **argv)
{
    for (clock_t end = clock() + atol(argv[1]) * 1000; clock() < end;)
        spin(300000);
}
"""
# It calls them at random, which is the worst that a program can do to a cache of addresses.
CALLER = """
extern char first[];
int main(void)
{
    for (unsigned long x = 1;; x = x * 6364136223846793005 + 1)
        ((void (*)(void))(first + (x >> 33) % FUNCTIONS * 128))();
}
"""
FUNCTIONS = rf"""
.section .note.GNU-stack,"",%progbits
.text
.macro function
.balign 128
.type {NAME}\@,%function
{NAME}\@: .cfi_startproc
.nops 96
ret
.cfi_endproc
.size {NAME}\@,.-{NAME}\@
.endm
.balign 128
.globl first
first:
.rept FUNCTIONS
function
.endr
"""


@dataclass
class Agent:
    rate: int
    process: Process
    descriptors: list[int] = field(default_factory=list)

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def look(self) -> str:
        self.descriptors.append(len(os.listdir(f"/proc/{self.process.pid}/fd")))
        return f"{self.peak_mib():14.1f} {self.descriptors[-1]:12}"


def compile_c(path: Path, source: str, *flags: object) -> Path:
    run(need("gcc", "gcc"), "-O2", "-fno-inline", "-o", path, *flags, "-xc", "-", input=source)
    return path


def build_big(folder: Path, functions: int, size: int) -> dict[Path, str]:
    """Each with the start of its functions' names."""
    (folder / "many.s").write_text(FUNCTIONS.replace("FUNCTIONS", str(functions)))
    big = {compile_c(folder / "padded", SPINNER, "-Wl,--build-id"): "spin",
           compile_c(folder / "padded-no-id", SPINNER, "-Wl,--build-id=none"): "spin",
           compile_c(folder / "functions", CALLER, f"-DFUNCTIONS={functions}", "-Wl,--build-id",
                     folder / "many.s"): NAME}
    for path in big:
        with open(path, "ab") as file:
            while file.tell() < size:
                file.write(bytes(1 << 20))
    return big


def show(what: str, agents: list[Agent]) -> None:
    print(f"{what:28}", *(agent.look() for agent in agents), flush=True)


def run_short_lives(folder: Path, count: int, agents: list[Agent]) -> None:
    """Static, so that each has the symbols and rules of a real program."""
    content = compile_c(folder / "model", SPINNER, "-static",
                        f"-Wl,--build-id=0x{BUILD_ID}").read_bytes()
    for n in range(1, count + 1):
        path = folder / "short-lived"
        path.write_bytes(content.replace(bytes.fromhex(BUILD_ID), n.to_bytes(20, "big")))
        path.chmod(0o755)
        run(path, 5)
        path.unlink()
        if n % (count // 10) == 0:
            show(f"{n} short-lived", agents)


def named_share(saccade: Path, url: str, agent: Agent, thread: str, name: str) -> float:
    rows = json.loads(run(saccade, "report", url, "--host", agent.rate, "--label",
                          f"thread={thread}", "--limit", 0, "--format", "json"))["rows"]
    return float(sum(row["share"] for row in rows if row["function"].startswith((name, "main"))))


def says(log: Path, pattern: str) -> str:
    for _ in range(300):
        if found := re.search(pattern, log.read_text()):
            return found[1]
        time.sleep(0.1)
    sys.exit(f"it did not start: {log.read_text()}")


def start_all(stack: contextlib.ExitStack, bin: Path, folder: Path) -> tuple[str, list[Agent]]:
    def start(pattern: str, *command: object) -> tuple[Process, str]:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as log:
            process = stack.enter_context(started(*command, stderr=log, stdout=subprocess.DEVNULL))
        return process, says(Path(log.name), pattern)

    url = start(r"listening on (\S+)", bin / "saccade-collector", "--listen", "127.0.0.1:0",
                "--data", folder / "data")[1]
    # The budget would lower the rate.
    return url, [Agent(rate, start("(profiling) with", bin / "saccade-agent", "--collector", url,
                                   "--rate", rate, "--host", rate, "--budget", "2cores")[0])
                 for rate in RATES]


def misses_of(agent: Agent) -> list[str]:
    misses = []
    if agent.peak_mib() >= LIMIT_MIB:
        misses.append(f"at {agent.rate} a second, the agent took {agent.peak_mib():.1f} MiB")
    if max(agent.descriptors) > agent.descriptors[0] + SPARE_DESCRIPTORS:
        misses.append(f"at {agent.rate} a second, it held {max(agent.descriptors)} descriptors")
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--functions", type=int, default=2000000, help="in one of the huge ones")
    parser.add_argument("--binaries", type=int, default=10000, help="short-lived ones")
    parser.add_argument("--seconds", type=float, default=15, help="for each huge one")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        big = build_big(folder, args.functions, 1 << 30)
        url, agents = start_all(stack, args.build / "bin", folder)
        print(" " * 28, *(f"{f'peak MiB at {rate}':>15} descriptors" for rate in RATES))
        show("at the start", agents)
        for path in big:
            with started(path, 10**7):
                time.sleep(args.seconds)
                show(f"{path.name}, 1 GiB", agents)
                if path.name == "functions":
                    run_short_lives(folder, args.binaries, agents)
        misses = [miss for agent in agents for miss in misses_of(agent)]
        for agent in agents:
            agent.process.terminate()
            agent.process.wait()
            for path, function in {**big, folder / "short-lived": "spin"}.items():
                share = named_share(args.build / "bin/saccade", url, agent, path.name, function)
                print(f"{path.name} at {agent.rate}: {share:.1%} in its own functions, by name")
                if path in big and share < 0.9:
                    misses.append(f"at {agent.rate} a second, {path.name} lacks names")
    for miss in misses:
        print("missed:", miss, file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
