"""ClickHouse servers for the tests, collectors on them, and whether two stores answer alike."""
import contextlib
import json
import math
import re
import time
import urllib.parse
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import batches
import clickhouse
import story
from callers import batch_of
from harness import http, require, wait_for
from servers import timestamp

QUESTIONS = [
    *(("report", {"by": by}) for by in ("function", "service", "host,version", "leaf", "module",
                                        "stack", "thread,process", "cpu_model", "odd")),
    ("report", {"service": "api", "step": "1m"}),
    ("report", {"service": story.MARKUP, "inclusive": ""}),
    ("report", {"host": "web-1", "step": "7s", "estimator": "events"}),
    ("report", {"label": "host=~web-[12]|real", "focus": "serve"}),
    ("report", {"label": "odd=' OR 1 --\\", "weight": "page-faults"}),
    ("report", {"label": "version!=1", "by": "service", "sort": "ipc"}),
    ("report", {"label": "odd=", "by": "host"}),
    ("flame", {}), ("flame", {"service": "api", "metric": "cache_mpki"}),
    ("timeline", {}), ("timeline", {"by": "host", "label": "service!~a.i"}),
    ("overhead", {}), ("overhead", {"by": "host,cpu", "step": "1m", "service": "api"}),
    ("profile", {}), ("profile", {"by": "host", "step": "5s", "limit": 40}),
    ("labels", {}), ("labels", {"label": "version=2"}),
    ("fleet", {}), ("fleet", {"label": "thread=~.+"}),
]
# These go by the collector's own clock, or by what it has heard since it started.
OF_THE_MOMENT = {"silent", "silent_since", "agent_upgrades"}


def need_debian():
    require(clickhouse.DEBIAN_SERVER.exists() and clickhouse.ZOOKEEPER.exists(),
            "ClickHouse and ZooKeeper; run scripts/clickhouse")


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    need_debian()
    with clickhouse.Debian(tmp_path_factory.mktemp("debian")) as server:
        yield [[server]]


@pytest.fixture(scope="session")
def current(tmp_path_factory):
    require(clickhouse.CHDB.exists(), "chDB; run scripts/clickhouse")
    with clickhouse.Current(tmp_path_factory.mktemp("current")) as server:
        yield [[server]]


@pytest.fixture
def replicated(tmp_path):
    """Two shards of two replicas."""
    need_debian()
    with contextlib.ExitStack() as stack:
        keeper = stack.enter_context(clickhouse.Keeper(tmp_path / "keeper"))
        yield [[stack.enter_context(clickhouse.Debian(tmp_path / f"db-{shard}{copy}", keeper))
                for copy in "ab"] for shard in (1, 2)]


@pytest.fixture
def join(start_collector, tmp_path):
    """Starts a collector on the test's own database. The one named "a" is the judge."""
    def launch(shards, name="a", *flags, judge=("--judge", "a"), **options):
        daemon = start_collector(
            flags=(*clickhouse.store_flags(shards, launch.database), "--name", name, *judge,
                   "--insert-every", "100ms", *flags),
            **{"data": tmp_path / name / "data"} | options)
        daemon.folder = tmp_path / name
        return daemon
    launch.database = f"test_{uuid.uuid4().hex}"
    return launch


def metric(collector, name):
    return float(re.search(rf"^saccade_{name} (\S+)", http(collector.url + "/metrics")[1], re.M)[1])


def rolled_up(collector):
    """The count lags, so it has to stay at nothing."""
    def is_done():
        return all(time.sleep(0.5) or not metric(collector, "rollup_pending_batches")
                   for _ in range(6))
    wait_for(is_done, 90)


def mixed_fleet(start):
    """Hosts that differ in their counters and labels, over some minutes and with a gap."""
    pieces = [*story.deploy(start + 50, 12),
              *story.run_of(story.second_of(story.MARKUP, odd="' OR 1 --\\"), start + 115, 10)]
    del pieces[5]
    for i in range(4):
        real = batch_of("real", time.time() - start - 40 * i)
        real.losses.add(reason="ring_full", count=i + 1, samples=True)
        pieces.append(batches.encode(real))
    return pieces


def send_all(url, pieces):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda piece: story.send(url, [piece]), pieces))


def answer(collector, route, **parameters):
    status, text = http(f"{collector.url}/v1/{route}?{urllib.parse.urlencode(parameters)}")
    assert status == 200, text
    return json.loads(text)


def assert_alike(a, b, path):
    if isinstance(a, dict) and isinstance(b, dict):
        assert a.keys() == b.keys(), path
        for key in a.keys() - OF_THE_MOMENT:
            assert_alike(a[key], b[key], f"{path}.{key}")
    elif isinstance(a, list) and isinstance(b, list):
        assert len(a) == len(b), path
        for i, (one, other) in enumerate(zip(a, b)):
            assert_alike(one, other, f"{path}.{i}")
    elif isinstance(a, float) and isinstance(b, (int, float)):
        assert math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-6), f"{path}: {a} and {b}"
    else:
        assert a == b, path


def assert_same_answers(one, other, start):
    """On every query route that the collector lists, for what mixed_fleet(start) sent."""
    within = {"since": timestamp(start + 3), "until": timestamp(start + 200)}
    halves = {name: f"{timestamp(start + at)}..{timestamp(start + at + 12)}"
              for name, at in (("before", 50), ("after", 62))}
    asked = [*((route, own | within) for route, own in QUESTIONS), ("diff", halves)]
    assert {route for route, _ in asked} == set(
        re.findall(r"GET +/v1/(\w+) ", http(one.url + "/v1/")[1])) - {"config"}
    for route, parameters in asked:
        expected = answer(one, route, **parameters)
        assert expected.get("samples") != 0, parameters
        assert_alike(expected, answer(other, route, **parameters), f"{route} {parameters}")
