"""What profiling costs a busy host: Saccade, its floor, perf and bpftrace, at one rate.

Run as root on a quiet host, after scripts/build. The agent has no budget, so that
it keeps the rate and all its features. The parts are:
  prices      the kernel's cost for each page fault counted, overflow, and record of the feed
  cold        what a period takes from a spinning loop at the default rate, from the loop's gaps
  warm        what a period takes from each workload at higher rates, by switching on and off
  steady      each profiler's own process at the default rate: time, memory and bytes
  total       all of the above, added up
  sampling    the agent's `sampling` record against the truth
  tracking    the agent's `tracking` record against the truth
"""
import argparse
import contextlib
import functools
import sys
from collections.abc import Iterable
from pathlib import Path

import usage
from overhead_bill import print_sampling, print_tracking
from overhead_gaps import due_timers
from overhead_interrupts import Field, Switched, agent_window_ns, cold_period, warm_periods
from overhead_prices import Prices, overflow_price, prices
from overhead_profilers import (BPFTRACE, DEFAULT_RATE, FLOOR, PEERS, PERF_DWARF, SACCADE,
                                peers_that_run)
from overhead_steady import Steady, agent_steady, peers_steady
from overhead_switch import Figure, pooled
from servers import BUILD, Site, open_site

PARTS = ["prices", "cold", "warm", "steady", "total", "sampling", "tracking"]
WORKLOADS = ["spin", "redis", "compile", "storm", "mix"]


def row(head: str, cells: Iterable[str], width: int = 15) -> None:
    print(f"{head:22}", *(f"{cell:>{width}}" for cell in cells), flush=True)


def ratio(a: Figure, b: Figure) -> str:
    return f"{a.over(b):.2f}" if b.value > b.error else "unresolved"


class Bench:
    """Each part is measured and printed once, when it is first needed."""

    def __init__(self, site: Site, args: argparse.Namespace) -> None:
        self.site, self.seconds, self.rates = site, args.seconds, args.rates
        self.workloads: list[str] = args.workloads
        self.wanted_peers: list[str] = args.peers

    @functools.cached_property
    def field(self) -> Field:
        return Field(self.site, peers_that_run(self.site, self.wanted_peers),
                     agent_window_ns(self.site))

    @functools.cached_property
    def prices(self) -> Prices:
        price = prices(self.site, 2 * self.seconds)
        print("\nThe kernel's prices, in ns")
        print(f"  a page fault that is counted: {price.fault * 1e9:.0f}")
        print("  on top, an overflow that the agent does not pick: "
              f"{overflow_price(self.site, self.seconds / 2) * 1e9:.0f}")
        print(f"  a record of the feed: {price.record * 1e9:.0f}, "
              f"with {price.records_a_process:.1f} to a process of the fork storm", flush=True)
        return price

    @functools.cached_property
    def cold(self) -> dict[str, Figure]:
        periods = {name: cold_period(self.field, name, self.seconds * 0.6)
                   for name in self.field.names}
        print(f"\nWhat a period takes from the spinning loop at {DEFAULT_RATE} a second")
        row("", periods)
        row("µs", (f"{period * 1e6:.1f}" for period in periods.values()))
        row("% of the host", (f"{p * (100 * DEFAULT_RATE):.3f}" for p in periods.values()))
        return periods

    @functools.cached_property
    def warm(self) -> dict[str, list[Switched]]:
        field, price = self.field, self.prices
        # The loop is always needed, to tell how much colder the default rate is.
        runs: dict[str, list[Switched]] = {name: [] for name in ("spin", *self.workloads)
                                           if name != "mix"}
        print("\nWhat a period takes at higher rates, in µs; then Saccade's event samples for each "
              "of time, and its losses")
        row("", field.names)
        for workload, done in runs.items():
            for rate in self.rates:
                done.append(run := warm_periods(field, workload, rate, self.seconds, price))
                row(f"{workload} at {rate}",
                    [*(f"{run.periods[name] * 1e6:.1f}" for name in field.names),
                     f"{run.events_a_sample:.2f} {run.losses or ''}"])
        return runs

    @functools.cached_property
    def steady(self) -> dict[str, dict[str, Steady]]:
        peers, found = self.field.peers, {}
        print(f"\nThe profilers' processes at {DEFAULT_RATE} a second, once warm, in % of the host "
              "(goals: 0.04%, 64 MiB; 50 bytes for redis, 130 for a compile)")
        row("", ["process", "perf script", "peak MiB", "samples", "bytes each", "with events"], 13)
        for workload in self.workloads:
            found[workload] = {SACCADE: agent_steady(self.site, workload, 3 * self.seconds)}
            if peers and workload != "mix":
                found[workload] |= peers_steady(self.site, peers, workload, 3 * self.seconds)
            for name, s in found[workload].items():
                row(f"{workload} {name}",
                    [f"{100 * s.process:.4f}", f"{s.naming * 100:.3f}" if "perf" in name else "-",
                     f"{s.peak_mib:.1f}", str(s.samples), f"{s.bytes_each:.1f}",
                     f"{s.bytes_each / (1 + s.events_a_sample):.1f}" if name == SACCADE else "-"],
                    13)
        return found

    def shares(self, workload: str, name: str) -> dict[str, Figure]:
        """A contender's bill at the default rate."""
        def period(of: str) -> Figure:
            return pooled([run.periods[name] for run in self.warm[of]])

        nothing, busy = Figure(0), self.warm[workload][0].activity
        own = self.steady[workload].get(name)
        # Caches are taken to cool by the same factor as they do for the loop.
        cold = (self.cold[name] if workload == "spin"
                else self.cold[name].times(period(workload).over(period("spin"))))
        return {"samples": cold * DEFAULT_RATE,
                "counting faults": self.prices.fault * busy.faults if name == SACCADE else nothing,
                "feed": nothing if name in (FLOOR, BPFTRACE) else self.prices.record * busy.records,
                "process and names": Figure(own.process) + own.naming if own else nothing}

    def print_total(self, workload: str) -> None:
        bills = {name: self.shares(workload, name) for name in self.field.names
                 if name == FLOOR or name in self.steady[workload]}
        totals = {name: sum(bill.values(), Figure(0)) for name, bill in bills.items()}
        ours, made = bills[SACCADE], self.steady[workload]
        print(f"\n{workload} at {DEFAULT_RATE} a second, in % of the host")
        row("", bills)
        for item in ours:
            row(item, (f"{bill[item] * 100:.3f}" for bill in bills.values()))
        row("total", (f"{total * 100:.3f}" for total in totals.values()))
        row("saccade's over it", ("" if name == SACCADE else ratio(totals[SACCADE], total)
                                  for name, total in totals.items()))
        unread = totals[FLOOR] + ours["counting faults"] + ours["feed"]
        print(f"  over the floor: {ratio(totals[SACCADE], totals[FLOOR])} (goal: 1.5); over the "
              f"floor with counting and the feed unread: {ratio(totals[SACCADE], unread)}")
        if PERF_DWARF in totals:
            fewer = made[PERF_DWARF].bytes_each / made[SACCADE].bytes_each
            print(f"  over perf with DWARF: {ratio(totals[SACCADE], totals[PERF_DWARF])} of the "
                  f"time (goal: 0.5), and 1/{fewer:.0f} of the bytes (goal: 1/50)")
        costs: dict[str, dict[str, float]] = {
            "less time": {name: total.value for name, total in totals.items()},
            "less memory": {name: s.peak_mib for name, s in made.items()},
            "fewer bytes": {name: s.bytes_each for name, s in made.items()}}
        for what, cost in costs.items():
            if winners := [name for name in made if cost[name] < cost[SACCADE]]:
                print(f"  {what} than Saccade: {', '.join(winners)}")

    def run(self, part: str) -> None:
        if part == "total":
            for needed in PARTS[:PARTS.index(part)]:
                self.run(needed)
            for workload in self.workloads:
                if workload in self.warm:
                    self.print_total(workload)
        elif part == "sampling":
            print_sampling(self.site, self.rates, self.seconds)
        elif part == "tracking":
            print_tracking(self.site, self.prices, self.seconds / 2)
        else:
            getattr(self, part)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="all by default")
    parser.add_argument("--seconds", type=float, default=10, help="scales every measurement")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--rates", nargs="+", type=int, default=[999, 1999, 2999])
    parser.add_argument("--build", type=Path, default=BUILD)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")

    if due_timers():
        print("Another profiler is running, and will be in these figures.")
    if usage.interrupts_are_booked_apart():
        print("This kernel keeps interrupts out of CPU time, so slices are timed by the wall, and "
              "the profilers' processes count twice.", file=sys.stderr)
    with contextlib.ExitStack() as stack:
        bench = Bench(open_site(stack, args.build), args)
        for part in args.parts or PARTS:
            bench.run(part)
    return 0
