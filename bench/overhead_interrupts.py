"""What one period of each contender takes from a workload."""
import contextlib
import functools
import time
from dataclasses import dataclass

from overhead_gaps import spin
from overhead_prices import Activity, Prices, activity
from overhead_profilers import DEFAULT_RATE, FLOOR, SACCADE, start_agent, start_peer
from overhead_switch import Arm, Figure, Switch, compare
from overhead_workloads import Workers
from perf_events import timer_pairs
from servers import Site

SETTLE_SECONDS = 0.3


@dataclass(frozen=True)
class Field:
    """Who takes part."""
    site: Site
    peers: list[str]
    window_ns: int

    @property
    def names(self) -> list[str]:
        return [FLOOR, SACCADE, *self.peers]


def agent_window_ns(site: Site) -> int:
    with contextlib.ExitStack() as stack:
        agent = start_agent(stack, site, DEFAULT_RATE)
        time.sleep(SETTLE_SECONDS)
        agent.stop()
    return int(agent.ask("fleet")["hosts"][0]["window_ns"])


def cold_period(field: Field, name: str, seconds: float) -> Figure:
    """At the default rate, on the spinning loop. Each runs alone, or they would warm each other."""
    with contextlib.ExitStack() as stack:
        if name == FLOOR:
            stack.enter_context(timer_pairs(DEFAULT_RATE, field.window_ns))
        elif name == SACCADE:
            start_agent(stack, field.site, DEFAULT_RATE)
        else:
            start_peer(stack, field.site, name, DEFAULT_RATE)
        spun = spin(field.site, seconds)
    return spun.interrupt_seconds() * (1 if name in field.peers else 2)


@dataclass(frozen=True)
class Switched:
    periods: dict[str, Figure]  # in seconds
    activity: Activity
    events_a_sample: float  # the agent's
    losses: dict[str, int]


def warm_periods(field: Field, workload: str, rate: int, seconds: float, price: Prices) -> Switched:
    with contextlib.ExitStack() as stack:
        workers = Workers(stack, field.site, workload)
        busy = activity(workers)
        agent = start_agent(stack, field.site, rate)
        switches = {SACCADE: Switch(stack, agent.process, workers)}
        for name in field.peers:
            switches[name] = Switch(stack, start_peer(stack, field.site, name, rate), workers)
        arms: dict[str, Arm] = {FLOOR: functools.partial(timer_pairs, rate, field.window_ns),
                                **{name: switch.on for name, switch in switches.items()}}
        losses = compare(workers, arms, seconds).losses
        for switch in switches.values():
            switch.check()
        switches[SACCADE].release()
        agent.stop()
    bill = agent.ask("overhead")
    # Counting is switched with the rest, but does not go with the rate.
    losses[SACCADE] -= price.fault * busy.faults
    return Switched({name: loss * (1 / rate) for name, loss in losses.items()}, busy,
                    agent.events_a_sample(), bill["losses"])
