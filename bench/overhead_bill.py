"""Compares what the agent says that it costs with what workloads really lose."""
import contextlib
import time
from typing import Any

import usage
from overhead_gaps import spin
from overhead_prices import Prices
from overhead_profilers import DEFAULT_RATE, start_agent
from overhead_workloads import running
from servers import Site


def reported_seconds(bill: Any, kind: str) -> float | None:
    times = [record["time_ns"] for record in bill["records"] if record["kind"] == kind]
    return sum(times) / 1e9 if times else None


def print_sampling(site: Site, rates: list[int], seconds: float) -> None:
    print("\nReported `sampling` against the spinning loop's loss, % of the host (goal: 0.75-1.25)")
    print(f"{'rate':>8} {'reported':>10} {'lost':>10} {'ratio':>7}")
    background = spin(site, seconds / 2).lost_share()
    for rate in DEFAULT_RATE, *rates:
        with contextlib.ExitStack() as stack:
            agent = start_agent(stack, site, rate)
            spun = spin(site, seconds if rate == DEFAULT_RATE else seconds / 2)
            agent.stop()
        # At the default rate the background's drift would swamp it, so each gap is picked out.
        lost = (spun.interrupt_seconds().value * 2 * rate if rate == DEFAULT_RATE
                else spun.lost_share() - background)
        bill = agent.ask("overhead")
        said = (reported_seconds(bill, "sampling") or 0) / bill["capacity_seconds"]
        print(f"{rate:8} {100 * said:10.4f} {100 * lost:10.4f} {said / lost:7.2f}", flush=True)


def print_tracking(site: Site, price: Prices, seconds: float) -> None:
    with running(site, "storm"), contextlib.ExitStack() as stack:
        agent = start_agent(stack, site, DEFAULT_RATE)
        before = usage.forks()
        time.sleep(seconds)
        agent.stop()
        processes = usage.forks() - before
    said = reported_seconds(agent.ask("overhead"), "tracking")
    print("\nReported `tracking` against the fork storm's loss, µs a process (goal: 0.5-2)")
    print(f"  lost {price.process * 1e6:.1f}; ", end="")
    if said is None:
        print("the agent's record is missing")
    else:
        print(f"reported {1e6 * said / processes:.1f}; "
              f"ratio {said / processes / price.process.value:.2f}")
