"""pprof's format, as `go tool pprof` reads it: from a report, and on its way to Pyroscope."""
import base64
import collections
import gzip
import http.server
import re
import threading
import time

import pytest
from google.protobuf.internal.decoder import _DecodeVarint

import story
from harness import COLLECTOR, ask, one_line, run, saccade, tool, wait_for
from harness import http as fetch


def pprof(path, *flags):
    return run(tool("go"), "tool", "pprof", "-symbolize=none", *flags, path).stdout


def top(path, measure):
    """Each function's own amount, and its amount with its callees."""
    unit = ["-unit=ns"] if measure == "cpu" else []
    text = pprof(path, "-top", "-nodefraction=0", f"-sample_index={measure}", *unit)
    lines = re.findall(r"(?m)^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+%  (.*)$", text)
    return {name: (int(flat), int(whole)) for flat, whole, name in lines}


def test_pprof_reads_a_real_recording_with_the_same_totals(recording, tmp_path):
    path = tmp_path / "turns.pb.gz"
    saccade("report", recording, "--format", "pprof", "-o", path)
    report = ask("report", recording, "--by", "leaf", "--inclusive", "--weight", "page-faults")
    samples, cpu, faults = (top(path, name) for name in ("samples", "cpu", "page-faults"))
    assert sum(flat for flat, _ in samples.values()) == report["samples"]
    assert sum(flat for flat, _ in cpu.values()) == pytest.approx(1e9 * report["cpu_seconds"])
    assert sum(flat for flat, _ in faults.values()) == pytest.approx(
        report["events"]["page-faults"]["value"], abs=1)
    [dense] = [row for row in report["rows"] if row["leaf"] == "dense_faults"]
    assert samples["dense_faults"][1] == dense["samples"]
    assert faults["dense_faults"][1] == pytest.approx(dense["weight:count"]["value"], rel=0.001)


def test_every_counter_is_a_sample_type_and_labels_become_tags(tmp_path):
    source, path = tmp_path / "fleet.sacc", tmp_path / "fleet.pb.gz"
    source.write_bytes(b"".join(story.deploy(1700000000, 3)))
    saccade("report", source, "--format", "pprof", "--by", "version", "-o", path)
    raw = pprof(path, "-raw")
    assert all(f"{name}/count" in raw for name in story.COUNTERS) and "\x1b" not in raw
    assert "version:[2]" in raw
    assert top(path, "instructions")["parse"][0] / top(path, "cycles")["parse"][0] == (
        pytest.approx(2.5, rel=0.01))
    assert "no samples match" in saccade("report", source, "--format", "pprof", "--service", "x",
                                         "-o", path).stderr
    assert top(path, "cpu") == {}


def fields(message):
    """By number, so that the test shares no schema with the collector."""
    found, at = collections.defaultdict(list), 0
    while at < len(message):
        tag, at = _DecodeVarint(message, at)
        value, at = _DecodeVarint(message, at)
        if tag & 7 == 2:
            value, at = message[at:at + value], at + value
        found[tag >> 3].append(value)
    return found


class Pyroscope(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.requests.append((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def pyroscope():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pyroscope) as server:
        server.statuses, server.requests = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def forwarded(collector, result):
    text = fetch(collector.url + "/metrics")[1]
    return int(re.search(rf'pyroscope_profiles_total{{result="{result}"}} (\d+)', text)[1])


def profiles_in(request):
    """Holds them to push.v1.PushRequest, and to what a server checks by default."""
    unpacked_bytes = 0
    for series in map(fields, fields(request)[1]):
        pairs = [(pair[1][0].decode(), pair[2][0].decode()) for pair in map(fields, series[1])]
        labels, [sample] = dict(pairs), map(fields, series[2])
        assert len(labels) == len(pairs) <= 30 and labels["service_name"]
        assert all(re.fullmatch(r"[a-zA-Z]\w*|__name__", name, re.A) for name in labels)
        assert max(map(len, labels.values())) <= 2048 and labels["__name__"] == "process_cpu"
        assert re.fullmatch(rb"[-0-9a-f]{36}", sample[2][0])
        unpacked_bytes += len(unpacked := gzip.decompress(sample[1][0]))
        profile = fields(unpacked)
        strings = [text.decode() for text in profile[6]]
        assert strings[0] == "" and len(profile[2]) <= 16000 and unpacked_bytes < 2 << 20
        assert all(re.fullmatch(r"\w+", strings[kind[1][0]]) for kind in map(fields, profile[1]))
        yield labels, sample[1][0], len(profile[2])


def test_pyroscope_gets_each_batch_once_through_an_outage(start_collector, pyroscope, tmp_path):
    (tmp_path / "password").write_text("secret\n")
    collector = start_collector(flags=(
        "--pyroscope", pyroscope.url + "/prefix/", "--pyroscope-tenant", "team-a",
        "--pyroscope-user", "me", "--pyroscope-token-file", tmp_path / "password"))
    pyroscope.statuses += [503, 429]
    many = {f"app.io/name-{n}": "x" for n in range(32)}
    story.send(collector.url, 2 * list(story.run_of(
        story.second_of("web-1", **{"__name__": "mine"}, **many), time.time() - 9, 3)))
    wait_for(lambda: forwarded(collector, "sent") == 6)

    paths = []
    for route, headers, body in pyroscope.requests:
        assert route == "/prefix/push.v1.PusherService/Push"
        assert (headers["Content-Type"], headers["X-Scope-OrgID"], headers["Authorization"]) == (
            "application/proto", "team-a", "Basic " + base64.b64encode(b"me:secret").decode())
        for labels, packed, _ in profiles_in(body):
            assert (labels["host"], labels["app_io_name_0"]) == ("web-1", "x")
            if labels["service_name"] == "api":
                paths.append(tmp_path / f"{len(paths)}.pb.gz")
                paths[-1].write_bytes(packed)
    assert len(paths) == 3 and top(paths[0], "cpu")["serve"] == (0, 55 * 10**7)
    assert top(paths[0], "page_faults")["grow"][0] == pytest.approx(20000, rel=0.01)
    assert "HTTP 503" in collector.output() and "secret" not in collector.output()


def test_a_large_profile_is_split_and_a_refusal_blocks_nothing(start_collector, pyroscope):
    collector = start_collector(flags=("--pyroscope", pyroscope.url))
    pyroscope.statuses.append(400)
    story.send(collector.url, story.run_of(story.second_of("a", {("x", "f"): (1, 1, 0, 0, 0)}),
                                           time.time() - 9, 1))
    wait_for(lambda: forwarded(collector, "refused") == 1)
    wide = {("api", "main", f"f{n}"): (1, 1, 0, 0, 0) for n in range(17000)}
    story.send(collector.url, story.run_of(story.second_of("b", wide), time.time() - 9, 1))
    collector.stop()
    stacks = [count for *_, body in pyroscope.requests for *_, count in profiles_in(body)]
    assert len(stacks) > 1 and sum(stacks) == 17000


@pytest.mark.parametrize("flags, words", [
    (["--pyroscope", "pyroscope:4040"], "http://pyroscope:4040"),
    (["--pyroscope-tenant", "a"], "need --pyroscope"),
    (["--pyroscope", "http://127.0.0.1:1", "--pyroscope-tenant", "a\r\nX: b"], "use letters"),
    (["--pyroscope", "http://127.0.0.1:1", "--pyroscope-user", "me"], "password"),
    (["--metrics-functions", "-1"], "--metrics-functions"),
    (["--metrics-functions", "1000"], "20000 at most")])
def test_wrong_flags_are_named(flags, words, tmp_path):
    one_line(run(COLLECTOR, "--data", tmp_path, "--listen", "127.0.0.1:0", *flags, status=2), words)
