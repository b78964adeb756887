"""A made-up fleet with hardware counters, in which every figure is known."""
import math
import os

import batches
from harness import http

MARKUP = '</script><img src=x onerror="document.title=1337">\\"}\n{{x}}; =1+1\x1b[2J'
GHZ = 2
PERIOD_US = 10000
WINDOW_NS = 100000
COUNTERS = ("cycles", "instructions", "cache-misses", "branch-misses", "page-faults")
FORMULAS = {"ipc": "instructions / cycles", "cache_mpki": r"1000 * cache\-misses / instructions",
            "branch_mpki": r"1000 * branch\-misses / instructions",
            "faults_per_ms": r"page\-faults / duration_time / 1000"}
# A service and a stack; its samples a second, IPC, cache and branch MPKI, and faults a millisecond.
USUAL = {("api", "main", "serve", "parse"): (20, 2.5, 0.2, 2, 0),
         ("api", "main", "serve", "look_up"): (15, 1.5, 2, 1, 0),
         ("api", "main", "serve", "render", "grow"): (10, 1.0, 1, 1, 200),
         ("api", "main", "serve", "render", "render", MARKUP): (10, 1.2, 1, 20, 0),
         (MARKUP, "main", "compact"): (25, 2.0, 1, 1, 10)}
# As many instructions as before, three times as slowly.
WORSE = USUAL | {("api", "main", "serve", "look_up"): (45, 0.5, 30, 1, 0)}


def counts_of(ns, ipc, cache_mpki, branch_mpki, faults_per_ms):
    instructions = GHZ * ns * ipc
    return (GHZ * ns, instructions, instructions * cache_mpki / 1000,
            instructions * branch_mpki / 1000, faults_per_ms * ns / 1e6)


def empty_batch(host, labels):
    batch = batches.schema().Batch(duration_ns=10**9, agent_version="0.1.0")
    how = batch.sampling
    how.engine, how.trigger, how.window_ns, how.cpus = "pair", "cycles", WINDOW_NS, 4
    how.rate = how.effective_rate = how.event_rate = 1e6 / PERIOD_US
    how.counts_kernel, how.budget_cores = True, 0.02
    group = how.groups.add(share=1)
    for name in COUNTERS:
        group.counters.add(name=name, precision="exact", weight=1)
    for name, formula in FORMULAS.items():
        how.metrics.add(name=name, formula=formula)
    for name, value in {"host": host, "cpu_model": "Made-up 9000", **labels}.items():
        batch.labels.add(name=name, value=value)
    batch.overhead.add(kind="sampling", cpu=0, count=80, time_ns=4000000)
    batch.modules.add(id="ab" * 20, name="server")
    return batch


def add_stack(batch, known, frames):
    """known has the numbers of the functions and of the stacks so far."""
    if frames not in known:
        caller = add_stack(batch, known, frames[:-1]) if frames[1:] else None
        if frames[-1] not in known:
            known[frames[-1]] = len(batch.functions.name)
            batch.functions.module.append(0)
            batch.functions.start.append(16 * len(batch.functions.name))
            batch.functions.name.append(frames[-1])
        known[frames] = node = len(batch.stacks.function)
        batch.stacks.caller_distance.append(0 if caller is None else node - caller)
        batch.stacks.function.append(known[frames[-1]])
        batch.stacks.offset.append(0)
    return known[frames]


def append(table, **columns):
    for name, value in columns.items():
        getattr(table, name).append(value)


def add_totals(batch, services, profile):
    """They agree with the samples. The first service is throttled for a quarter of the time."""
    batch.totals.names.extend(("cpu-clock", *COUNTERS, "throttled"))
    batch.totals.steal_ns, batch.totals.wanted_ns = 10**7, 10**9
    for label_set, service in enumerate(services):
        stacks = [(1000 * PERIOD_US * count, rates)
                  for (name, *_), (count, *rates) in profile.items() if name == service]
        amounts = map(sum, zip(*((ns, *counts_of(ns, *rates)) for ns, rates in stacks)))
        for name, amount in enumerate((*amounts, 0 if label_set else 250 * 10**6)):
            append(batch.totals, label_set=label_set, name=name, amount=round(amount), unknown_ns=0)


def second_of(host, profile=USUAL, **labels):
    batch, known = empty_batch(host, labels), {}
    services = list(dict.fromkeys(service for service, *_ in profile))
    for service in services:
        batch.label_sets.add().labels.add(name="service", value=service)
    samples = sum(count for count, *_ in profile.values())
    for (service, *frames), (count, *rates) in profile.items():
        where = dict(label_set=services.index(service), group=0,
                     stack=add_stack(batch, known, tuple(frames)))
        for _ in range(count):
            append(batch.samples, time_step_us=999999 // samples, tid=1, period_us=PERIOD_US,
                   verdict=0, length_ns=WINDOW_NS, **where)
            batch.samples.counts.extend(map(round, counts_of(WINDOW_NS, *rates)))
            for counter, weight in enumerate(counts_of(1000 * PERIOD_US, *rates)):
                if weight:
                    append(batch.events, time_step_us=999999 // samples // len(COUNTERS),
                           counter=counter, log_weight=round(256 * math.log2(weight)), **where)
    add_totals(batch, services, profile)
    return batch


def run_of(batch, start, seconds):
    """That batch for each second."""
    batch.run_id = os.urandom(16)
    for batch.sequence in range(seconds):
        batch.start_unix_ns = int(start * 1000) * 10**6 + batch.sequence * 10**9
        yield batches.encode(batch)


def deploy(start, seconds=15):
    """Two hosts run version 1 for that long, and then version 2, in which look_up stalls."""
    for host in ("web-1", "web-2"):
        yield from run_of(second_of(host, USUAL, version="1"), start, seconds)
        yield from run_of(second_of(host, WORSE, version="2"), start + seconds, seconds)


def send(url, pieces, headers=None):
    for piece in pieces:
        status, text = http(url + "/v1/batches", piece, headers)
        assert status == 200, text
