#!/usr/bin/python3
"""The agent's memory and descriptors, beside huge binaries and a great many short-lived ones.

Run as root, after scripts/build. Ends with status 1 if the agent takes 64 MiB, if its descriptors
keep growing, or if a binary lacks its names.
"""
import argparse
import contextlib
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import usage
from binaries import compile_c, distinct_programs, install
from commands import run, started
from servers import BUILD, Agent, Site, open_site

LIMIT_MIB = 64
RATES = (19, 499)
# The files that the agent may hold open, and some for what else runs on the host.
SPARE_DESCRIPTORS = 128 + 32
NAME = "warehouse_inventory_detail_" * 4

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
class Watched:
    rate: int
    agent: Agent
    descriptors: list[int] = field(default_factory=list)

    def peak_mib(self) -> float:
        return usage.peak_mib(self.agent.pid)

    def look(self) -> str:
        self.descriptors.append(usage.descriptors(self.agent.pid))
        return f"{self.peak_mib():14.1f} {self.descriptors[-1]:12}"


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


def show(what: str, agents: list[Watched]) -> None:
    print(f"{what:28}", *(agent.look() for agent in agents), flush=True)


def run_short_lives(folder: Path, count: int, agents: list[Watched]) -> None:
    for n, content in zip(range(1, count + 1), distinct_programs(folder, SPINNER)):
        path = install(folder / "short-lived", content)
        run(path, 5)
        path.unlink()
        if n % (count // 10) == 0:
            show(f"{n} short-lived", agents)


def named_share(agent: Agent, thread: str, name: str) -> float:
    rows = agent.ask("report", "--label", f"thread={thread}", "--limit", 0)["rows"]
    return float(sum(row["share"] for row in rows if row["function"].startswith((name, "main"))))


def start_agents(stack: contextlib.ExitStack, site: Site) -> list[Watched]:
    # The budget would lower the rate.
    return [Watched(rate, Agent(stack, site, "--rate", rate, "--budget", "2cores"))
            for rate in RATES]


def misses_of(agent: Watched) -> list[str]:
    misses = []
    if agent.peak_mib() >= LIMIT_MIB:
        misses.append(f"at {agent.rate} a second, the agent took {agent.peak_mib():.1f} MiB")
    if max(agent.descriptors) > agent.descriptors[0] + SPARE_DESCRIPTORS:
        misses.append(f"at {agent.rate} a second, it held {max(agent.descriptors)} descriptors")
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--functions", type=int, default=2000000, help="in one of the huge ones")
    parser.add_argument("--binaries", type=int, default=10000, help="short-lived ones")
    parser.add_argument("--seconds", type=float, default=15, help="for each huge one")
    args = parser.parse_args()

    with contextlib.ExitStack() as stack:
        site = open_site(stack, args.build)
        folder = site.folder
        big = build_big(folder, args.functions, 1 << 30)
        agents = start_agents(stack, site)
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
            agent.agent.stop()
            for path, function in {**big, folder / "short-lived": "spin"}.items():
                share = named_share(agent.agent, path.name, function)
                print(f"{path.name} at {agent.rate}: {share:.1%} in its own functions, by name")
                if path in big and share < 0.9:
                    misses.append(f"at {agent.rate} a second, {path.name} lacks names")
    for miss in misses:
        print("missed:", miss, file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
