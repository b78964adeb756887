"""The spool, and the order and pace of delivery."""
import contextlib
import os
import re
import shutil
import signal
import time

import pytest

import batches
import rig
from harness import AGENT, ROOT, WORKLOADS, ask, one_line, run, tool, wait_for
from relay import POSTMARK, Relay, away
from rig import metrics, spooled

QUICK = ("--interval", "100ms", "--listen", "127.0.0.1:0", "--host", "web-1")


@pytest.fixture
def relay():
    with Relay() as server:
        yield server


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def spooling(start_agent, relay, state):
    return lambda *flags: start_agent(relay.url, *QUICK, "--state-dir", state, *flags)


def kill(agent):
    agent.stop(signal.SIGKILL, -signal.SIGKILL)


def come_back(relay):
    relay.script = lambda upload: None


def test_a_batch_is_on_disk_from_before_it_is_sent_until_its_200(relay, spooling, state):
    on_disk, others = [], [(204, {}, "")]

    def script(upload):
        on_disk.append(spooled(state)[upload.id].read_bytes() == upload.body)
        return others.pop() if others else None

    relay.script = script
    agent = spooling()
    one_line(run(AGENT, "--collector", relay.url, status=1,
                 env=dict(os.environ, STATE_DIRECTORY=f"{state}:/other")), "another agent")
    wait_for(lambda: len(relay.taken()) >= 3)
    agent.stop()
    assert on_disk == [True] * len(relay.uploads)
    assert relay.uploads[0].id in relay.taken() and not spooled(state)


def test_a_page_that_is_not_the_collectors_costs_no_batch(relay, spooling):
    pages = [(200, {}, "<html>Please log in"), (400, {}, "plain HTTP was sent to an HTTPS port")]
    relay.script = lambda upload: pages.pop(0) if pages else None
    agent = spooling()
    wait_for(lambda: len(relay.uploads) > 2)
    agent.stop()
    assert {upload.id for upload in relay.uploads[:2]} <= {
        upload.id for upload in relay.uploads[2:]}
    assert agent.output().count("not a collector's answer") == 2 and not relay.drops()


def test_a_slow_disk_holds_up_sending_and_not_sampling(profiling, relay, start, state):
    agent = start(tool("strace"), "-Dfo", "/dev/null", "--seccomp-bpf", "--trace=fdatasync",
                  "--inject=fdatasync:delay_exit=600000", AGENT, "--collector", relay.url, *QUICK,
                  "--state-dir", state, "--budget", "100%", "--memory-limit", "4GiB")
    wait_for(lambda: metrics(agent)["batches_saving"] >= 3)
    wait_for(relay.taken)
    batch = relay.uploads[0].batch
    sent_ns = int(re.search(r"sent=(\d+)", relay.uploads[0].headers[POSTMARK])[1])
    assert sent_ns - batch.start_unix_ns - batch.duration_ns > 0.6e9
    kill(agent)


def test_a_full_spool_drops_the_oldest_and_says_so_everywhere(relay, spooling, state, start):
    start(WORKLOADS / "turns", 1)
    relay.script = away
    agent = spooling("--spool-size", "32KiB", "--rate", "99")
    wait_for(lambda: metrics(agent)["batches_dropped_total"] >= 4)
    assert metrics(agent)["spool_bytes"] <= 32 << 10
    come_back(relay)
    wait_for(lambda: relay.drops() and metrics(agent)["batches_waiting"] == 0)
    seen = metrics(agent)
    agent.stop()
    dropped = len(relay.drops())
    assert set(relay.drops().values()) == {"spool_full"} and (seen["run"], 0) in relay.drops()
    assert sorted([*relay.drops(), *relay.taken()]) == [
        (seen["run"], sequence) for sequence in range(dropped + len(relay.taken()))]
    assert seen['drops_total{reason="spool_full"}'] == dropped
    assert agent.output().count("(spool_full)") == dropped
    assert not relay.uploads[-1].drops
    assert relay.lost_samples() == seen["samples_total"] - sum(
        upload.samples for (_, sequence), upload in relay.taken().items()
        if sequence < seen["batches_sealed_total"]) > 0


def test_a_damaged_file_costs_only_its_batch(relay, spooling, state):
    relay.script = away
    agent = spooling()
    wait_for(lambda: len(spooled(state)) >= 9)
    kill(agent)
    files = list(spooled(state).items())[:8]
    cut, emptied, changed, foreign, pipe, folder, whole, _ = (path for _, path in files)
    cut.write_bytes(cut.read_bytes()[:-1])
    emptied.write_bytes(b"")
    changed.write_bytes(changed.read_bytes()[:-4] + b"abcd")
    foreign.write_bytes(whole.read_bytes())
    pipe.unlink(), os.mkfifo(pipe)
    folder.unlink(), folder.mkdir()
    (state / "spool.1/ledger").write_text("not a ledger")
    (state / "spool.1/notes.txt").write_text("someone's")
    assert ask("fleet", whole)["hosts"][0]["batches"] == 1

    come_back(relay)
    agent = spooling()
    wait_for(lambda: len(relay.drops()) >= 6)
    agent.stop()
    assert {batch: relay.drops().get(batch) for batch, _ in files if batch not in relay.taken()
            } == {batch: "damaged" for batch, _ in files[:6]}
    assert "ledger is damaged" in agent.output() and "notes.txt is not a" in agent.output()
    assert sorted(path.name for path in (state / "spool.1").iterdir()) == ["ledger", "notes.txt"]


def test_a_full_disk_costs_nothing_while_the_collector_answers(relay, start_agent, tmp_path):
    with rig.small_disk(tmp_path / "disk", "256k") as disk:
        rig.fill(disk)
        agent = start_agent(relay.url, *QUICK, "--state-dir", disk / "state")
        agent.says("No space left on device; keeping batches in memory")
        wait_for(lambda: len(relay.taken()) >= 2)
        relay.script = away
        wait_for(lambda: metrics(agent)["batches_in_memory"] >= 3)
        rig.empty(disk)
        agent.says("the spool is taking batches again")
        wait_for(lambda: metrics(agent)["batches_in_memory"] == 0)
        come_back(relay)
        agent.stop()
    assert sorted(sequence for _, sequence in relay.taken()) == list(range(len(relay.taken())))
    assert not relay.drops()


def test_clones_and_a_wiped_folder_count_nothing_twice(relay, spooling, state, start_agent,
                                                       collector, tmp_path):
    relay.collector, relay.script = collector.url, away
    agent = spooling()
    wait_for(lambda: len(spooled(state)) >= 4)
    kill(agent)
    shared = list(spooled(state))[:3]
    shutil.copytree(state, tmp_path / "clone")
    come_back(relay)
    agents = [spooling(), start_agent(relay.url, *QUICK, "--state-dir", tmp_path / "clone")]
    wait_for(lambda: [upload.id for upload in relay.uploads if upload.status == 200].count(
        shared[-1]) == 2)
    state.rename(tmp_path / "wiped")
    wait_for((state / "spool.1/ledger").exists)
    one_line(run(AGENT, "--collector", relay.url, "--state-dir", state, status=1), "another agent")
    for agent in agents:
        agent.stop()
    assert set(shared) <= set(relay.taken()) and len({run for run, _ in relay.taken()}) == 3
    assert ask("fleet", collector.url)["hosts"][0]["batches"] == len(relay.taken())


def test_what_the_first_release_left_unsent_is_imported_whole(relay, spooling, state):
    recording = (ROOT / "tests/e2e/released/recording").read_bytes()
    state.mkdir()
    (state / "unsent.sacc").write_bytes(recording)
    relay.script = away
    agent = spooling()
    wait_for(lambda: not (state / "unsent.sacc").exists())
    kill(agent)
    come_back(relay)
    spooling().stop()
    assert set(batches.split(recording)) <= {upload.body for upload in relay.taken().values()}


def test_retry_after_is_honoured_and_then_fresh_data_goes_first(relay, spooling):
    answers = [(429, {"Retry-After": "1"}, ""), (503, {"Retry-After": "2"}, "")]
    relay.script = lambda upload: answers.pop(0) if answers else None
    agent = spooling()
    wait_for(lambda: relay.taken() and metrics(agent)["batches_waiting"] == 0)
    first, second, third, *rest = relay.uploads
    assert second.time - first.time > 0.99 and third.time - second.time > 1.99
    backlog = [upload for upload in rest if upload.id < third.id]
    assert len(backlog) > 10
    assert backlog[-1].time - backlog[0].time > 0.02 * len(backlog)


def test_a_batch_that_always_fails_blocks_nothing_and_is_given_up(relay, spooling):
    relay.script = lambda upload: (500, {}, "") if upload.id[1] == 1 else None
    agent = spooling()
    wait_for(relay.drops, 60)
    agent.stop()
    [((run_id, sequence), reason)] = relay.drops().items()
    assert (sequence, reason) == (1, "undeliverable")
    assert set(relay.taken()) == {(run_id, n) for n in range(len(relay.taken()) + 1) if n != 1}


class Case:
    """An agent, and the time from the end of its trouble until all that waited had arrived."""

    def __init__(self, agent, relay, look=metrics):
        self.agent, self.relay, self.look = agent, relay, look

    def recover(self):
        self.since = time.monotonic()
        seen = self.look(self.agent)
        self.backlog = {(seen["run"], n) for n in range(int(seen["batches_sealed_total"]))
                        } - set(self.relay.taken())

    def took(self):
        wait_for(lambda: self.backlog <= set(self.relay.taken()))
        return max(self.relay.taken()[batch].time for batch in self.backlog) - self.since


def test_the_backlog_arrives_within_15_s_of_an_outage_or_a_restart(profiling, start, start_agent,
                                                                   start_collector, tmp_path):
    """All kinds of trouble at once, so as to wait out the ten seconds only once."""
    def flags(name):
        return "--interval", "250ms", "--listen", "0", "--state-dir", tmp_path / name

    def in_namespace(agent):
        return network.within(network.near, lambda: metrics(agent))

    with contextlib.ExitStack() as stack:
        collector, network = start_collector(), rig.Network(stack)
        names = ("collector restarts", "agent restarts", "uploads hang")
        relays = {name: stack.enter_context(Relay(collector.url)) for name in names}
        cases = {name: Case(start_agent(relays[name].url, *flags(name)), relays[name])
                 for name in names}
        far = stack.enter_context(
            network.within(network.far, lambda: Relay(collector.url, network.FAR)))
        cases["partition"] = Case(start(*network.prefix, AGENT, "--collector", far.url, "--budget",
                                        "100%", "--memory-limit", "4GiB", *flags("partition")),
                                  far, in_namespace)
        wait_for(lambda: all(case.relay.taken() for case in cases.values()))

        network.split()
        relays["uploads hang"].script = lambda upload: "hang"
        kill(collector)
        time.sleep(10)
        start_collector(collector.address)
        for case in cases.values():
            case.recover()
        network.heal()
        come_back(relays["uploads hang"])
        kill(cases["agent restarts"].agent)
        cases["agent restarts"].backlog &= set(spooled(tmp_path / "agent restarts"))
        again = start_agent(relays["agent restarts"].url, *flags("agent restarts"))

        took = {name: round(case.took(), 1) for name, case in cases.items()}
        print(took, {name: len(case.backlog) for name, case in cases.items()})
        assert max(took.values()) < 15
        assert min(len(case.backlog) for case in cases.values()) >= 10
        for agent in (again, *(case.agent for case in cases.values())):
            agent.process.kill()
