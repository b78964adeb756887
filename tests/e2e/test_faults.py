"""Seeded faults against a real agent and collector, and then a count of every batch.

SACCADE_FAULTS is how many, and SACCADE_FAULT_SEED draws others. Which batches were closed is known
from the agent's metrics, its folder and the wire; which were acknowledged, from the wire alone.
"""
import collections
import contextlib
import glob
import os
import random
import sqlite3
import time

import pytest

import rig
from harness import ROOT, ask, require, wait_for
from relay import Relay

FAULTS = int(os.environ.get("SACCADE_FAULTS", 22))
SEED = int(os.environ.get("SACCADE_FAULT_SEED", 1))
# The optimised programs: libfaketime and the sanitizers each need to be loaded first.
PROGRAMS = ROOT / os.environ.get("SACCADE_FAULT_BUILD", "build") / "bin"
AROUND_NOW = ("--since", "3h", "--until", "2100-01-01T00:00:00Z")
DROP_REASONS = {"spool_full", "disk_full", "damaged"}


class Site:
    """Each fault is a method. One that lasts returns what ends it."""

    def __init__(self, stack, start, folder):
        library = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
        require(library, "libfaketime")
        require((PROGRAMS / "saccade-agent").exists(), "scripts/build")
        self.start, self.random = start, random.Random(SEED)
        self.disks = {side: stack.enter_context(rig.small_disk(folder / side, size))
                      for side, size in (("agent", "1m"), ("collector", "128m"))}
        self.clocks = {side: rig.Clock(folder / f"{side}.clock", library[0]) for side in self.disks}
        self.state, self.data = self.disks["agent"] / "state", self.disks["collector"] / "data"
        self.full, self.armed = set(), collections.deque()
        self.closed, self.samples = set(), {}
        self.network = rig.Network(stack)
        self.relay = stack.enter_context(
            self.network.within(self.network.far, lambda: Relay(host=rig.Network.FAR)))
        self.relay.script = lambda upload: self.armed.popleft() if self.armed else None
        self.start_collector()
        self.start_agent()

    def start_collector(self):
        address = (self.relay.collector or "127.0.0.1:0").removeprefix("http://")
        self.collector = self.start(PROGRAMS / "saccade-collector", "--listen", address, "--data",
                                    self.data, env=self.clocks["collector"].environment)
        self.relay.collector = self.collector.says(r"listening on (\S+)")[1]

    def start_agent(self):
        self.agent = self.start(
            *self.network.prefix, PROGRAMS / "saccade-agent", "--collector", self.relay.url,
            "--state-dir", self.state, "--spool-size", "96KiB", "--interval", "150ms", "--rate",
            "499", "--budget", "100%", "--memory-limit", "1GiB", "--host", "web-1", "--listen",
            "127.0.0.1:0", env=self.clocks["agent"].environment)
        self.agent.says("profiling with")

    def watch(self):
        for side in self.full:
            rig.fill(self.disks[side])
        seen = self.network.within(self.network.near, lambda: rig.metrics(self.agent))
        if "run" in seen:
            closed = int(seen["batches_sealed_total"] - seen["batches_saving"])
            self.closed |= {(seen["run"], sequence) for sequence in range(closed)}
            if not seen["batches_saving"]:
                self.samples[seen["run"]] = seen["samples_total"]
        self.closed |= set(rig.spooled(self.state))
        return seen

    def pause(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))
            self.watch()

    def kill_agent(self):
        self.watch()
        time.sleep(self.random.uniform(0, 0.15))
        self.agent.stop(9, -9)
        self.start_agent()

    def kill_collector(self):
        self.collector.stop(9, -9)
        self.pause(self.random.uniform(0, 0.5))
        self.free("collector")
        self.start_collector()

    def cut_connection(self):
        self.armed.append(self.random.choice(("cut", "cut the body")))

    def lose_acknowledgement(self):
        self.armed.append("lose the answer")

    def free(self, side):
        self.full.discard(side)
        rig.empty(self.disks[side])

    def fill(self, side):
        self.full.add(side)
        rig.fill(self.disks[side])
        return lambda: self.free(side)

    def fill_agents_disk(self):
        return self.fill("agent")

    def fill_collectors_disk(self):
        return self.fill("collector")

    def step_agents_clock(self):
        self.clocks["agent"].step(self.random.randint(-3600, 3600))

    def step_collectors_clock(self):
        self.clocks["collector"].step(self.random.randint(-3600, 3600))

    def partition(self):
        self.network.split()
        return self.network.heal

    def kill_agent_with_batches_in_memory(self):
        self.partition()
        self.fill("agent")
        wait_for(lambda: (seen := self.watch())["batches_in_memory"] > seen["batches_saving"])
        self.kill_agent()
        self.free("agent")
        self.network.heal()

    def kill_agent_with_drops_to_report(self):
        self.partition()
        before = self.watch()["batches_dropped_total"]
        wait_for(lambda: self.watch()["batches_dropped_total"] > before + 1)
        self.kill_agent()
        self.network.heal()

    def suffer(self, count):
        """Faults overlap: one that lasts ends one or two faults later."""
        kinds = [self.kill_agent, self.kill_collector, self.cut_connection,
                 self.lose_acknowledgement, self.fill_agents_disk, self.fill_collectors_disk,
                 self.step_agents_clock, self.step_collectors_clock, self.partition,
                 self.kill_agent_with_batches_in_memory, self.kill_agent_with_drops_to_report]
        played, endings = collections.Counter(), collections.defaultdict(list)
        for turn in range(count):
            if turn % len(kinds) == 0:
                self.random.shuffle(kinds)
            fault = kinds[turn % len(kinds)]
            played[fault.__name__] += 1
            if ending := fault():
                endings[turn + self.random.randint(0, 2)].append(ending)
            self.pause(self.random.uniform(0.2, 0.8))
            for ending in endings.pop(turn, []):
                ending()
        for ending in sum(endings.values(), []):
            ending()
        return played

    def settle(self):
        wait_for(lambda: self.watch()["batches_waiting"] <= 1 and not self.armed)
        delivered = self.watch()["batches_delivered_total"]
        wait_for(lambda: self.watch()["batches_delivered_total"] >= delivered + 3)
        self.agent.stop()
        self.closed |= {upload.id for upload in self.relay.uploads}
        self.collector.stop(9, -9)
        self.start_collector()

    def stored(self):
        with contextlib.closing(sqlite3.connect(f"file:{self.data}/saccade.db?mode=ro",
                                                uri=True)) as store:
            return [(run.hex(), sequence)
                    for run, sequence in store.execute("SELECT run, sequence FROM batches")]


@pytest.fixture
def site(profiling, start, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(stack, start, tmp_path)


def test_every_closed_batch_is_stored_once_or_counted_as_dropped(site):
    played = site.suffer(FAULTS)
    site.settle()

    rows, uploads, drops = site.stored(), site.relay.uploads, site.relay.drops()
    stored, acknowledged = set(rows), set(site.relay.taken())
    lost = set(drops) - stored
    [host] = ask("fleet", site.relay.collector, *AROUND_NOW)["hosts"]
    report = ask("report", site.relay.collector, *AROUND_NOW)
    samples = {upload.id: upload.samples for upload in uploads}
    print(f"seed {SEED}: {FAULTS} faults {dict(played)}; {len(site.closed)} closed, "
          f"{len(acknowledged)} acknowledged, {len(stored)} stored, {len(lost)} dropped "
          f"{dict(collections.Counter(drops[batch] for batch in lost))}; {len(uploads)} uploads "
          f"{dict(collections.Counter(upload.status for upload in uploads))}; "
          f"{report['samples']} samples stored, {report['lost']} counted as lost")

    assert len(rows) == len(stored), "stored twice"
    assert not acknowledged - stored, "acknowledged, and lost"
    assert not site.closed - stored - lost, "closed, and neither stored nor counted"
    assert not rig.spooled(site.state)
    assert {"spool_full", "disk_full"} <= set(drops.values()) <= DROP_REASONS
    assert report["samples"] == sum(samples[batch] for batch in stored) > 0
    assert report["samples"] + report["lost"] >= sum(site.samples.values())
    assert (host["batches"], host["batches_lost"]) == (len(stored), len(lost))
    assert host["batches_waiting"] == 0
