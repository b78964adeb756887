"""A collector under more than it can take."""
import concurrent.futures
import contextlib
import re
import resource
import select
import socket
import sqlite3
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest

import batches
from callers import answer_on, assert_refused, batch_of, begin_post, tiny_batch
from harness import require, wait_for

MIB = 1 << 20


def allow_files(count):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    require(hard > count + 100, f"{count} open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def answered(links):
    poll = select.poll()
    for link in links:
        poll.register(link, select.POLLIN)
    ready = dict(poll.poll(0))
    return [link for link in links if link.fileno() in ready]


def post(site, body):
    link = begin_post(site.socket(), len(body))
    link.sendall(body)
    return link


def test_a_stalled_store_fills_the_queue_and_stalls_nothing_else(start_site, tmp_path):
    allow_files(600)
    site = start_site()
    bodies = [batches.encode(tiny_batch(f"web-{i}")) for i in range(560)]
    with contextlib.closing(sqlite3.connect(tmp_path / "data/saccade.db")) as rival:
        rival.execute("BEGIN IMMEDIATE")
        links = [post(site, body) for body in bodies]
        wait_for(lambda: site.refused("busy") >= len(bodies) - 512 - 8)
        assert site.ask("/healthz").status == site.ask("/v1/labels").status == 200
    answers = [answer_on(link) for link in links]
    refusals = [answer for answer in answers if answer.status != 200]
    for answer in refusals:
        assert_refused(answer, 503)
    assert any("512 waiting batches" in answer.text for answer in refusals)
    assert 0 < len(refusals) < 100
    assert site.ask("/v1/fleet").text.count('"engine"') == len(answers) - len(refusals)


def test_slow_queries_fill_their_own_queue_and_stall_no_batch(start_site):
    site = start_site()
    batch = batch_of("web-1")
    for labels in batch.label_sets:
        labels.labels.add(name="tough", value="a" * 40 + "!")
    assert site.ask("/v1/batches", batches.encode(batch)).status == 200
    path = "/v1/report?" + urlencode([("label", "tough!~(a|aa)+")] * 4)
    links = [site.socket() for _ in range(60)]
    for link in links:
        link.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    wait_for(lambda: site.refused("busy"))
    assert site.ask("/healthz").status == site.send("web-2").status == 200
    assert len(answered(links)) < len(links)
    assert_refused(answer_on(links[0]), 400, "backtracks too much")
    site.daemon.stop()
    texts = [answer_on(link).text for link in links[1:]]
    assert any("32 waiting queries" in text for text in texts)
    assert any("stopping" in text for text in texts)


def test_the_rate_is_limited_for_each_host_and_for_each_reader(start_site):
    site = start_site("--max-rate", 1)
    for ask in (site.send, lambda: site.ask("/v1/labels")):
        answers = [ask() for _ in range(40)]
        assert [answer.status for answer in answers[:10]] == [200] * 10
        assert_refused(next(answer for answer in answers if answer.status != 200), 429,
                       "1 a second", "--max-rate")
    assert site.send("web-2").status == site.ask("/healthz").status == 200
    time.sleep(1)
    assert site.send().status == 200
    assert site.refused("rate") > 0


def test_a_request_past_a_limit_is_told_which(start_site):
    site = start_site()
    for params, limit in (([("since", "1h")] * 65, "parameters: the limit is 64"),
                          ([("label", "a=b")] * 33, "32 matchers"),
                          ([("by", ",".join(["host"] * 33))], "32 keys"),
                          ([("label", "a=~" + "(" * 65 + ")" * 65)], "64 groups")):
        assert_refused(site.ask("/v1/report?" + urlencode(params)), 400, limit)
    assert site.ask("/v1/report?" + urlencode({"label": "a=~" + r"\(" * 65})).status == 200
    assert_refused(site.ask("/", headers={"X": "x" * 13000}), 431, "12 KiB")
    assert site.ask("/", headers={"X": "x" * 40000}).status == 431
    assert [site.refused(reason) for reason in ("bad_query", "headers", "bad_http")] == [4, 1, 1]


def with_samples(count):
    """Each in a thread of its own, which costs the collector most."""
    batch = tiny_batch("large")
    batch.functions.module[:], batch.functions.start[:], batch.functions.name[:] = [0], [0], ["f"]
    for column in (batch.stacks.caller_distance, batch.stacks.function, batch.stacks.offset):
        column.append(0)
    samples = batch.samples
    for column, value in ((samples.time_step_us, 0), (samples.label_set, 0), (samples.stack, 0),
                          (samples.period_us, 1), (samples.verdict, 3), (samples.group, 0),
                          (samples.length_ns, 0)):
        column.extend([value] * count)
    samples.tid.extend(range(count))
    return batches.encode(batch)


def test_a_batch_that_needs_much_memory_is_still_stored(start_site):
    site = start_site()
    assert site.ask("/v1/batches", with_samples(30000)).status == 200
    assert '"samples":30000' in site.ask("/v1/report").text


def open_idle(site, count):
    """Each has made a request, so that its buffers are in use."""
    context, links = site.ca and site.context(), []
    for _ in range(count):
        links.append(site.socket(context))
        links[-1].sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert links[-1].recv(999).startswith(b"HTTP/1.1 200")
    return links


def open_slow(site):
    """Headers and bodies that never end, and large bodies that stop just short."""
    headers, bodies, hogs = ([site.socket() for _ in range(n)] for n in (50, 50, 8))
    for link in headers:
        link.sendall(b"GET /healthz HTTP/1.1\r\nX: ")
    for link in bodies:
        begin_post(link, 9999)
    for link in hogs:
        with contextlib.suppress(OSError):
            begin_post(link, 16 * MIB).sendall(bytes(16 * MIB - 99))
    return headers, bodies, hogs


def memory_mib(site, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{site.daemon.pid}/status").read_text())
               [1]) // 1024


@pytest.mark.accuracy
@pytest.mark.parametrize("tls", [False, True])
def test_bombs_slow_clients_and_idle_connections_leave_it_serving(start_site, tls):
    allow_files(10200)
    site = start_site(tls=tls)
    head = batch_of("bomb").SerializeToString()
    bombs = [batches.seal(bytes(256 * MIB)), batches.seal(bytes(64 * MIB)),
             batches.seal(head + b"\x3a\x00" * (30 * MIB)),  # 30 million empty labels
             batches.seal(head + b"\x2a\x80\x80\x80\x1f" + b"x" * (62 * MIB))]
    heavy = with_samples(400000)
    idle = [socket.create_connection(("127.0.0.1", site.port)) for _ in range(5800 * tls)]
    idle += open_idle(site, 10000 - len(idle))
    # On a slow host, some of them meet a deadline before they have to give way.
    assert len(answered(idle)) >= 10000 - 4096 and site.refused("crowded") > 0
    before = site.refused("slow")
    headers, bodies, hogs = open_slow(site)

    with concurrent.futures.ThreadPoolExecutor(13) as pool:
        blasts = [pool.submit(site.ask, "/v1/batches", body) for body in [heavy] + bombs * 3]
        deadline = time.monotonic() + 40
        while site.refused("slow") < before + 100 or not all(blast.done() for blast in blasts):
            assert time.monotonic() < deadline
            assert site.ask("/healthz").status == site.ask("/v1/labels").status == 200
            assert site.send().status == 200
            for link in headers + bodies:
                with contextlib.suppress(OSError):
                    link.send(b"x")
            time.sleep(0.3)
    assert blasts[0].result().status == 200
    assert {blast.result().status for blast in blasts[1:]} == {400, 413}
    wait_for(lambda: site.refused("slow") == before + len(headers + bodies + hogs))
    print(f"peak {memory_mib(site, 'VmHWM')} MiB, then {memory_mib(site, 'VmRSS')} MiB")
    assert memory_mib(site, "VmHWM") < 512
    assert len(site.daemon.output().splitlines()) < 60


@pytest.mark.accuracy
def test_a_stalled_sender_gives_way_and_is_told_so(start_site):
    site = start_site()
    hogs = [begin_post(site.socket(), MIB) for _ in range(64)]
    for link in hogs:
        link.sendall(bytes(MIB - 1))
    time.sleep(2.5)
    assert site.send().status == 200
    assert_refused(answer_on(hogs[0]), 408, "others needed the memory")
    assert answered(hogs[1:]) == []
