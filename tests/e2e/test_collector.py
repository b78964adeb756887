"""The collector over HTTP."""
import concurrent.futures
import http.client as client
import json
import os
import signal
import struct

import pytest

import batches
from harness import COLLECTOR, ask, http, one_line, run, saccade


@pytest.fixture
def pieces(recording):
    return batches.split(recording.read_bytes())


def post(collector, body):
    status, text = http(collector.url + "/v1/batches", body)
    return status, json.loads(text)


def without_range(answer):
    """And without what a collector knows only while it runs."""
    return {key: value for key, value in answer.items()
            if key not in ("since", "until", "agent_upgrades")}


def test_a_collector_answers_as_the_recording_does(collector, recording, pieces):
    for piece in pieces:
        assert post(collector, piece) == (200, {"schema": 1, "duplicate": False})
    for query in (["fleet"], ["report"], ["overhead"], ["labels"],
                  ["report", "--by", "leaf,region", "--label", "host=~web-.+"],
                  ["report", "--step", "1s", "--sort", "faults_per_ms"]):
        assert without_range(ask(*query, collector.url)) == without_range(ask(*query, recording))
    by_variable = saccade("labels", env={**os.environ, "SACCADE_URL": collector.url + "/"})
    assert by_variable.stdout == saccade("labels", recording).stdout


def test_a_resent_batch_is_stored_once_even_at_once_or_after_a_crash(start_collector, pieces):
    collector = start_collector()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: post(collector, pieces[0]), range(8)))
    assert sorted(answer["duplicate"] for _, answer in answers) == [False] + [True] * 7
    collector.stop(signal.SIGKILL, status=-signal.SIGKILL)

    collector = start_collector()
    assert post(collector, pieces[0])[1]["duplicate"]
    assert ask("report", collector.url)["samples"] == len(batches.decode(pieces[0]).samples.stack)


def test_bad_batches_are_refused_with_the_reason_and_it_carries_on(collector, pieces):
    good = pieces[0]
    dangling = batches.decode(good)
    dangling.samples.stack[0] = 1 << 30
    cases = [
        (b"", 400, "empty"),
        (b"hello", 400, "not a batch"),
        (good[:-9], 400, "cut batch"),
        (good[:-9] + bytes(9), 400, "damaged batch"),
        (good + good, 400, "one at a time"),
        (batches.seal(b"\xff" * 9), 400, "does not parse"),
        (batches.encode(dangling), 400, "a stack"),
        (good[:12] + struct.pack("<I", 2) + good[16:], 400, "format version 2"),
        (batches.seal(bytes(65 << 20)), 413, "64 MiB decompressed"),
        (bytes(17 << 20), 413, "16 MiB compressed"),
        (iter([bytes(1 << 20)] * 17), 413, "16 MiB compressed"),
    ]
    for body, status, reason in cases:
        answer = post(collector, body)
        assert answer[0] == status and reason in answer[1]["error"]
    assert ask("fleet", collector.url)["hosts"] == []
    assert post(collector, good)[0] == 200
    metrics = http(collector.url + "/metrics")[1]
    assert f'saccade_batches_total{{result="refused"}} {len(cases)}\n' in metrics
    assert 'saccade_batches_total{result="stored"} 1\n' in metrics


def test_a_huge_upload_is_refused_before_it_is_sent(collector):
    connection = client.HTTPConnection(collector.address, timeout=10)
    connection.request("POST", "/v1/batches", headers={"Content-Length": str(1 << 40)})
    assert connection.getresponse().status == 413
    connection.close()


def test_what_a_newer_agent_adds_is_accepted(collector, pieces):
    batch = batches.decode(pieces[0])
    batch.overhead.add(kind="rotation", cpu=0, count=1, time_ns=5)
    unknown_field = b"\xa0\x06\x01"
    assert post(collector, batches.seal(batch.SerializeToString() + unknown_field))[0] == 200
    assert "rotation" in saccade("overhead", collector.url).stdout


def test_a_full_disk_is_a_503_that_stores_nothing(start_collector, pieces):
    start_collector().stop()
    collector = start_collector(prefix=("prlimit", "--fsize=40000"))
    assert post(collector, pieces[0])[0] == 503
    assert ask("report", collector.url)["samples"] == 0
    collector.stop()
    assert post(start_collector(), pieces[0]) == (200, {"schema": 1, "duplicate": False})


def test_routes_and_wrong_questions(collector):
    assert http(collector.url + "/healthz") == (200, "ok\n")
    assert "/v1/report" in http(collector.url + "/v1/")[1]
    assert http(collector.url + "/v1/nothing")[0] == 404
    assert http(collector.url + "/v1/batches")[0] == 405
    assert http(collector.url + "/v1/report?host=%ff")[0] == 400
    one_line(saccade("report", collector.url, "--since", "soon", status=2), "'soon'")
    one_line(saccade("report", collector.url + "/wrong", status=1), "404")
    collector.stop()
    one_line(saccade("report", collector.url, status=1), "check the URL")


def test_a_wrong_token_fails_and_the_right_one_works_however_it_is_saved(collector, tmp_path):
    token = tmp_path / "data/admin.token"
    assert token.stat().st_mode & 0o077 == 0
    copy = tmp_path / "copy"
    copy.write_bytes(b"\xef\xbb\xbf" + token.read_bytes().strip() + b" \r\n\r\n")
    saccade("fleet", collector.url, "--token-file", copy)
    copy.write_text("guess")
    one_line(saccade("fleet", collector.url, "--token-file", copy, status=1), "wrong token")
    copy.write_text("two\nlines")
    one_line(saccade("fleet", collector.url, "--token-file", copy, status=1), "one word")


def test_a_port_or_folder_in_use_gets_one_line(collector, tmp_path):
    one_line(run(COLLECTOR, "--listen", collector.address, "--data", tmp_path / "other", status=1),
             "Address already in use", "--listen")
    one_line(run(COLLECTOR, "--listen", "127.0.0.1:0", "--data", tmp_path / "data", status=1),
             "another collector", "--data")


def test_a_wrong_url_is_quoted_without_its_password(tmp_path):
    for flag in ("--debuginfod", "--pyroscope"):
        said = run(COLLECTOR, "--data", tmp_path, flag, "htps://me:secret@a", status=2).stderr
        assert "is not a server's URL" in said and "secret" not in said
