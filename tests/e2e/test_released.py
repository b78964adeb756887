"""What earlier releases wrote must open whole, with the figures that they gave.

released/ holds a recording and a collector's store of the workload `turns`, whose build IDs,
addresses and thread IDs are made up. Beside each are that release's answers to some queries.
released/schema-4/ has the same with roll-ups, event samples, totals and pushed settings; the state
folder of an agent that was killed; and a calibration file with a made-up latency.
"""
import gzip
import json
import tarfile

import pytest

import batches
from harness import ROOT, ask, http, wait_for

RELEASED = ROOT / "tests/e2e/released"
ALWAYS = ("--since", "2020-01-01T00:00:00Z", "--until", "2100-01-01T00:00:00Z")


def assert_holds(now, then):
    """An answer may gain fields, and must keep those that it had."""
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        assert len(now) == len(then)
        for pair in zip(now, then):
            assert_holds(*pair)
    else:
        assert now == pytest.approx(then, rel=1e-9)


def assert_answers_as_released(name, *source):
    for query, answer in json.loads((RELEASED / f"{name}.json").read_text()).items():
        assert_holds(ask(*query.split(), *source, *ALWAYS), answer)


@pytest.fixture
def upgraded(start_collector, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/saccade.db").write_bytes(
        gzip.decompress((RELEASED / "store.gz").read_bytes()))
    return start_collector()


def unpack(name, folder):
    with tarfile.open(RELEASED / name) as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.parametrize("name", ["recording", "schema-4/recording"])
def test_a_released_recording_gives_the_same_answers(name):
    assert_answers_as_released(name, RELEASED / name)


def test_a_store_with_rollups_gives_the_same_answers_and_settings(start_collector, tmp_path):
    url = start_collector(data=unpack("schema-4/store.tar.gz", tmp_path / "data")).url
    assert_answers_as_released("schema-4/store", url)
    [version] = ask("config", "status", url)["current"]
    assert (version["version"], version["settings"]) == (1, {"event-rate": "29"})


def test_a_released_spool_is_delivered_whole_under_its_pushed_settings(collector, start_agent,
                                                                       tmp_path):
    agent = start_agent(collector.url, "--host", "later", "--state-dir",
                        unpack("schema-4/spool.tar.gz", tmp_path / "state"))
    agent.says("running version 1 of the pushed settings")
    wait_for(lambda: [(host["batches"], host["samples"]) for host in ask(
        "fleet", collector.url, "--host", "web-2", *ALWAYS)["hosts"]] == [(3, 40 + 34 + 41)])


def test_a_released_calibration_file_gives_its_latency():
    answer = ask("report", RELEASED / "schema-4/recording", "--calibration",
                 RELEASED / "schema-4/calibration.json")
    assert [(found["event"], found["value"]) for found in answer["definitions"]["cost"][
        "latencies"]] == [("MEM_INST_RETIRED.STLB_HIT_LOADS", 7.25)]


def test_a_released_store_gives_the_same_answers(upgraded):
    assert_answers_as_released("store", upgraded.url)


def test_a_released_store_takes_old_and_new_batches(upgraded, start_collector):
    for piece in batches.split((RELEASED / "recording").read_bytes()):
        new = batches.decode(piece)
        new.run_id, new.labels[0].value = bytes(16), "new"
        new.sampling.metrics.add(name="minor_share", formula="minor-faults / page-faults")
        for body in (piece, batches.encode(new)):
            assert http(upgraded.url + "/v1/batches", body)[0] == 200
    upgraded.stop()

    url = start_collector().url
    assert_answers_as_released("store", url, "--host", "web-2")
    assert_answers_as_released("recording", url, "--host", "web-1")
    hosts = {row["host"]: row for row in ask("report", url, "--by", "host", *ALWAYS)["rows"]}
    assert hosts["new"]["metrics"]["minor_share"]["value"] == pytest.approx(1, abs=0.05)
    assert hosts["web-2"]["metrics"]["minor_share"]["value"] is None
    together = ask("report", url, "--by", "service", *ALWAYS)["rows"][0]
    assert together["metrics"]["faults_per_ms"]["value"] == pytest.approx(
        sum(row["share"] * row["metrics"]["faults_per_ms"]["value"] for row in hosts.values()),
        rel=1e-3)
    assert "formulas" not in together["metrics"]["faults_per_ms"]
