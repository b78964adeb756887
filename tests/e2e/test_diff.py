"""`saccade diff` as a command, and on real programs."""
import csv
import io
import json
import os
import socket
import time

import pytest

import batches
from harness import ROOT, SACCADE, WORKLOADS, http, one_line, run, saccade, tool

RELEASED = ROOT / "tests/e2e/released/recording"
EVIL = "=cmd|<b>\x1b[2J"


def diff(*arguments, status):
    return json.loads(saccade("diff", *arguments, "--format", "json", status=status).stdout)


def flagged(answer):
    return [row["function"] for row in answer["rows"] if row["regression"]]


def story(version, start, worse=False):
    """Twelve seconds of one batch over and over. If worse, no_faults weighs three times as much."""
    model = batches.decode(batches.split(RELEASED.read_bytes())[0])
    function = list(model.functions.name).index("no_faults")
    model.functions.name[function], model.run_id = EVIL, os.urandom(16)
    model.labels.add(name="version", value=version)
    for i, stack in enumerate(model.samples.stack):
        model.samples.period_us[i] *= 3 if worse and model.stacks.function[stack] == function else 1
    for model.sequence in range(12):
        model.start_unix_ns = start * 10**9 + model.sequence * model.duration_ns
        yield batches.encode(model)


@pytest.fixture
def pair(tmp_path):
    (tmp_path / "a").write_bytes(b"".join(story("1", 1700000000)))
    (tmp_path / "b").write_bytes(b"".join(story("2", 1700000600, worse=True)))
    return tmp_path / "a", tmp_path / "b"


def test_the_status_can_gate_a_job_and_names_stay_text(pair):
    a, b = pair
    assert flagged(diff(a, b, status=3)) == [EVIL]
    assert diff(a, a, status=0)["result"] == diff(b, a, status=0)["result"] == "no_regression"
    assert flagged(diff(a, b, "--threshold", "300%", status=0)) == []
    assert "neither side" in saccade("diff", a, b, "--function", "absent", status=4).stderr

    table = saccade("diff", a, b, status=3).stdout
    assert "\x1b" not in table and "! more_cpu" in table and "Compared per unit of time" in table
    assert "per request" in saccade("diff", a, b, "--work-before", 1, "--work-after", 3).stdout
    rows = csv.DictReader(io.StringIO(saccade("diff", a, b, "--format", "csv", status=3).stdout))
    assert (row := next(rows))["function"].startswith("'=cmd")
    assert float(row["change"]) == pytest.approx(2)


def test_a_collector_compares_by_range_time_or_label(collector, pair):
    now = int(time.time())
    for piece in [*story("1", now - 1200), *story("2", now - 600, worse=True)]:
        assert http(collector.url + "/v1/batches", piece)[0] == 200
    expected = diff(*pair, status=3)["rows"][0]
    for flags in (("--at", "15m"), ("--before", "1h..15m", "--after", "15m..now"),
                  ("--before-label", "version=1", "--after-label", "version=2")):
        row = diff(collector.url, *flags, status=3)["rows"][0]
        assert (row["function"], row["change"]["value"], row["cores_after"]) == (
            EVIL, pytest.approx(2), pytest.approx(expected["cores_after"]))

    local = saccade("diff", collector.url, "--before", "2024-01-01..2024-01-02 06:00", "--after",
                    "1h..", "--format", "json", env={**os.environ, "TZ": "XXX-9"}, status=4)
    assert json.loads(local.stdout)["before"]["until"] == "2024-01-01T21:00:00Z"
    assert "version=3" in saccade("diff", collector.url, "--before-label", "version=1",
                                  "--after-label", "version=3", status=4).stderr
    one_line(saccade("diff", collector.url, "--before", "1h", "--after", "5m..", status=2), "'1h'")


def test_wrong_sources_are_named(pair):
    a, b = pair
    one_line(saccade("diff", a, status=2), "nothing to compare")
    one_line(saccade("diff", a, b, a, status=2), "two recordings")
    one_line(saccade("diff", a, "http://127.0.0.1:1", status=2), "both be recordings")
    one_line(saccade("diff", a, b, "-o", b, status=2), "would overwrite")
    one_line(saccade("diff", a, f"{b}x", status=1), f"{b}x")


@pytest.mark.accuracy
def test_a_function_whose_work_doubled_is_flagged_and_no_other(profiling, start, tmp_path):
    for recorder in [start(SACCADE, "record", "-o", tmp_path / name, "--", WORKLOADS / "paced", 12,
                           factor) for name, factor in (("a", 1), ("b", 2))]:
        recorder.wait()
    answer = diff(tmp_path / "a", tmp_path / "b", status=3)
    print([(row["function"], row["verdict"], row["change"]) for row in answer["rows"][:3]])
    assert flagged(answer) == ["parse"]
    assert answer["rows"][0]["change"]["value"] == pytest.approx(1, abs=0.35)


class Redis:
    """A server with 50 hashes of 400 fields, under HGET from clients that each ask at one pace."""

    def __init__(self, start, folder, entries):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.start = start
        self.server = start(tool("redis-server"), "--bind", "127.0.0.1", "--port", self.port,
                            "--save", "", "--hash-max-listpack-entries", entries, cwd=folder)
        self.server.says("Ready to accept")
        fields = " ".join(f"field-{n} value-{n}" for n in range(400))
        run(tool("redis-cli"), "-p", self.port,
            input="".join(f"HSET hash-{n} {fields}\n" for n in range(50)))

    def record(self, path, batches_a_second, seconds=5):
        """Returns the requests served. Each write is as large, so it costs the same."""
        requests = b"".join(b"HGET hash-%d field-%d\r\n" % (n % 50, 100 + n) for n in range(300))
        recorder = self.start(SACCADE, "record", "-o", path, "--rate", 1999, "-p", self.server.pid)
        recorder.says("recording with")
        with socket.create_connection(("127.0.0.1", self.port)) as link:
            answers, began = link.makefile("rb"), time.monotonic()
            for n in range(seconds * batches_a_second):
                time.sleep(max(0, began + n / batches_a_second - time.monotonic()))
                link.sendall(requests)
                assert answers.read(300 * len(b"$9\r\nvalue-100\r\n")).endswith(b"value-399\r\n")
        recorder.stop(2)
        return 300 * seconds * batches_a_second


@pytest.mark.accuracy
def test_redis_per_request_passes_more_traffic_and_finds_lpfind(profiling, start, tmp_path):
    tables, lists = Redis(start, tmp_path, 128), Redis(start, tmp_path, 512)
    usual = ("--work-before", tables.record(tmp_path / "usual", 150))
    busy = ("--work-after", tables.record(tmp_path / "busy", 300))
    slow = ("--work-after", lists.record(tmp_path / "slow", 150))

    passed = diff(tmp_path / "usual", tmp_path / "busy", *usual, *busy, status=0)
    found = diff(tmp_path / "usual", tmp_path / "slow", *usual, *slow, status=3)
    print(passed["change"], found["change"], flagged(found), found["rows"][0]["share_after"])
    assert passed["after"]["cores"] > 1.2 * passed["before"]["cores"]
    assert "lpFind" in flagged(found)
