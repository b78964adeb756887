"""Several collectors on one ClickHouse store."""
import contextlib
import http.client as client
import itertools
import json
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import story
from databases import answer, metric, rolled_up
from harness import AGENT, ROOT, WORKLOADS, ask, http, run, saccade, wait_for
from pushes import Operator, poll_of
from test_late_names import SOURCES, nameless, places, send, shared  # noqa: F401

pytestmark = pytest.mark.clickhouse
SAMPLES = sum(count for count, *_ in story.USUAL.values())


class Senders:
    """Hosts that send until a batch is taken, to each collector in turn, and some twice."""

    def __init__(self, urls, hosts):
        self.urls, self.stop = urls, threading.Event()
        self.start = time.time() // 3600 * 3600 - 7200
        self.taken = {f"web-{i}": 0 for i in range(hosts)}
        self.retries = 0

    def deliver(self, piece, urls):
        for url in urls:
            with contextlib.suppress(OSError, client.HTTPException):
                status, text = http(url + "/v1/batches", piece)
                assert status in (200, 503), text
                if status == 200:
                    return
            self.retries += 1
            time.sleep(0.1)

    def run(self, host):
        urls = itertools.cycle(self.urls)
        for number, piece in enumerate(story.run_of(story.second_of(host), self.start, 10**6)):
            if self.stop.is_set():
                return
            if number % 4 == 0:
                with ThreadPoolExecutor(2) as both:
                    list(both.map(lambda url: self.deliver(piece, itertools.chain([url], urls)),
                                  self.urls))
            else:
                self.deliver(piece, urls)
            self.taken[host] += 1

    def advance(self):
        before = dict(self.taken)
        wait_for(lambda: all(self.taken[host] > count + 3 for host, count in before.items()), 60)

    def check(self, collector):
        """From roll-ups, from samples, and from the batches' own rows."""
        wait_for(lambda: not answer(collector, "labels")["partial"])
        for by in ("host", "host,thread"):
            assert {row["host"]: row["samples"] for row in answer(
                collector, "report", by=by, since="4h")["rows"]} == {
                    host: SAMPLES * count for host, count in self.taken.items()}
        assert answer(collector, "report", since="4h")["samples"] == SAMPLES * sum(
            self.taken.values())
        assert {host["host"]: (host["batches"], host["batches_lost"])
                for host in answer(collector, "fleet", since="4h")["hosts"]} == {
                    host: (count, 0) for host, count in self.taken.items()}


def test_killing_collectors_and_replicas_loses_nothing_and_doubles_nothing(replicated, join):
    both = {name: join(replicated, name) for name in "ab"}
    senders = Senders([collector.url for collector in both.values()], hosts=8)
    with ThreadPoolExecutor(len(senders.taken)) as pool:
        running = [pool.submit(senders.run, host) for host in senders.taken]
        try:
            for name, replica in (("b", replicated[0][0]), ("a", replicated[1][1])):
                senders.advance()
                both[name].stop(signal.SIGKILL, -signal.SIGKILL)
                senders.advance()
                both[name] = join(replicated, name, address=both[name].address)
                senders.advance()
                replica.kill()
                senders.advance()
                replica.start()
                both[name].says(f"{replica.address} is in use again", 60)
            senders.advance()
            replicated[1][0].process.send_signal(signal.SIGSTOP)
            senders.advance()
            replicated[1][0].process.send_signal(signal.SIGCONT)
            for collector in both.values():
                collector.says(f"{replicated[1][0].address} is in use again", 60)
            senders.advance()
            # These never come back, so the others must have all that was acknowledged.
            for shard in replicated:
                shard[0].kill()
            senders.advance()
        finally:
            senders.stop.set()
    for task in running:
        task.result()
    senders.check(both["b"])
    rolled_up(both["a"])
    assert all(int(shard[1].sql(f"SELECT count() FROM {join.database}.turns"))
               for shard in replicated)
    for collector in both.values():
        senders.check(collector)
        collector.stop()
    print(sum(senders.taken.values()), "batches,", senders.retries, "retries")
    assert senders.retries


def test_an_agent_fails_over_and_loses_nothing(debian, join, start_agent, start, tmp_path):
    start(WORKLOADS / "turns", 60)
    a, b = join(debian), join(debian, "b")
    (tmp_path / "agent.yaml").write_text(f"collectors:\n- {b.url}\n- {a.url}\n")
    assert f"{b.url},{a.url}" in run(AGENT, "--config", tmp_path / "agent.yaml",
                                     "--print-config").stdout
    agent = start_agent(f"{b.url}, {a.url}", "--host", "web-1", "--interval", "500ms")
    wait_for(lambda: metric(b, 'batches_total{result="stored"}') > 2)
    assert metric(a, 'batches_total{result="stored"}') == 0
    b.stop(signal.SIGKILL, -signal.SIGKILL)
    agent.says(f"batches now go to {a.url}")
    op = Operator(a.url, a.folder)
    op.push("rate: 29\n")
    wait_for(lambda: op.versions() == {"web-1": 1})
    agent.stop()
    [host] = ask("fleet", a.url)["hosts"]
    assert (host["batches_lost"], host["gaps"]) == (0, []) and host["batches"] > 3


@pytest.fixture
def fleet_on(start_agent, start):
    def launch(*collectors):
        """Under the sanitizers, any change takes so much memory that it is rolled back."""
        start(WORKLOADS / "turns", 200)
        return {f"web-{i}": start_agent(collector.url, "--host", f"web-{i}", "--interval", "1s",
                                        program=ROOT / "build/bin/saccade-agent")
                for i, collector in enumerate(collectors)}
    return launch


def test_a_push_through_one_reaches_the_agents_of_another_with_one_verdict(debian, join, fleet_on):
    a, b, c = (join(debian, name) for name in "abc")
    agents, op = fleet_on(c, c, c), Operator(b.url, a.folder)
    wait_for(lambda: op.versions() == dict.fromkeys(agents, 0))
    time.sleep(4)
    canary = ("--canary", "34%", "--bake", "6s", "--wait", "--max-overhead")
    costly = op.pushed("rate: 4000\n", *canary, "0.3%", status=3)
    # That rate takes both more time and more memory, and either can show first.
    assert costly["state"] == "rolled_back" and re.search("overhead|memory", costly["reason"])
    wait_for(lambda: op.versions() == dict.fromkeys(agents, 0))
    assert [name for name, agent in agents.items()
            if "running version 1" in agent.output()] == costly["canaries"]
    assert op.pushed("rate: 9\n", *canary, "50%")["hosts"]["applied"] == 3
    wait_for(lambda: answer(a, "config/history") == answer(b, "config/history") == answer(
        c, "config/history"))
    assert [sum("is rolled back" in line for line in collector.output().splitlines())
            for collector in (a, b, c)] == [1, 0, 0]

    assert "line 1" in op.push("rate: fast\n", status=2).stderr
    a.stop()
    wait_for(lambda: metric(b, "cluster_has_judge") == 0)
    assert "nothing has changed" in op.push("rate: 11\n", status=1).stderr
    assert op.versions() == dict.fromkeys(agents, 2)
    c.stop()
    c = join(debian, "c", judge=("--judge", "c"), address=c.address)
    wait_for(lambda: metric(b, "cluster_has_judge") == 1)
    saccade("config", "rollback", b.url, "--token-file", c.folder / "data/admin.token")
    wait_for(lambda: op.versions() == dict.fromkeys(agents, 0))


def test_two_that_would_judge_never_both_do(current, join):
    alone, second = join(current, "x", judge=()), join(current, "y", judge=())
    named = join(current)
    named.says("another collector, named x, has been judging")
    time.sleep(3)
    assert [metric(c, "cluster_judging") for c in (alone, second, named)] == [1, 0, 0]
    alone.stop(signal.SIGKILL, -signal.SIGKILL)
    wait_for(lambda: metric(named, "cluster_judging"))
    named.stop()
    second.says("the judge is not running")
    time.sleep(1)
    assert metric(second, "cluster_judging") == 0


def test_the_judges_tokens_hold_everywhere_and_can_be_rotated(debian, join, tmp_path):
    def status(token):
        return http(b.url + "/v1/labels", headers=token and {"Authorization": f"Bearer {token}"})[0]

    (tmp_path / "read").write_text("first-token\n")
    (tmp_path / "own").write_text("own-token\n")
    a = join(debian, "a", "--read-token-file", tmp_path / "read")
    b = join(debian, "b", "--ingest-token-file", tmp_path / "own")
    assert [status(None), status("first-token"), status("own-token")] == [401, 200, 403]
    assert http(b.url + "/v1/poll", poll_of("web-1"))[0] == 401
    assert not (b.folder / "data/admin.token").exists()
    (tmp_path / "read").write_text("second-token\n")
    a.process.send_signal(signal.SIGHUP)
    wait_for(lambda: [status("first-token"), status("second-token")] == [401, 200])
    assert "-token" not in debian[0][0].sql(f"SELECT * FROM {join.database}.papers")


def test_without_a_judge_nobody_is_an_admin(debian, join):
    assert http(join(debian, "b").url + "/v1/config/push", b"rate: 29")[0] == 401


@pytest.mark.parametrize("engine", ["debian", "current"])
def test_debug_files_reach_every_collector(engine, request, join, shared):  # noqa: F811
    shards = request.getfixturevalue(engine)
    a, b = join(shards), join(shards, "b")
    send(a, nameless(shared))
    with open(shared.debug, "ab") as file:
        file.write(bytes(range(256)) * 70000)
    for collector, path in ((b, shared.debug), (a, shared.dwz)):
        saccade("symbols", "upload", collector.url, path, "--token-file",
                a.folder / "data/admin.token")
    for collector in (a, b, join(shards, "later")):
        wait_for(lambda: places(collector.url) == SOURCES)


def test_one_batch_through_two_collectors_at_once_counts_once(current, join):
    both, start = [join(current, name) for name in "ab"], time.time() - 600
    pieces = list(story.run_of(story.second_of("web-1"), start, 40))
    with ThreadPoolExecutor(80) as pool:
        said = list(pool.map(lambda pair: http(pair[1].url + "/v1/batches", pair[0])[1],
                             itertools.product(pieces, both)))
    # Both were told that it was new, so only the tables can have kept it from counting twice.
    assert sum(not json.loads(text)["duplicate"] for text in said) > len(pieces)
    for _ in range(2):
        assert answer(both[1], "report")["samples"] == SAMPLES * len(pieces)
        assert answer(both[1], "overhead")["batches"] == len(pieces)
        rolled_up(both[0])
