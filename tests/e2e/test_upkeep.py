"""The collector's retention, quotas and backups."""
import concurrent.futures
import gzip
import json
import os
import re
import stat
import threading

import pytest

import batches
import rig
from callers import batch_of
from harness import COLLECTOR, ROOT, ask, http, one_line, run, saccade, wait_for


def post(collector, batch):
    status, text = http(collector.url + "/v1/batches", batches.encode(batch))
    return status, json.loads(text)


def metric(collector, name):
    return int(re.search(rf"^saccade_{name} (\d+)$", http(collector.url + "/metrics")[1], re.M)[1])


def with_new_names(batch, count=1):
    for _ in range(count):
        batch.modules.add(id=os.urandom(20).hex(), name="plugin.so")
    return batch


def test_an_expired_batch_stays_in_hourly_sums_and_is_refused_when_resent(start_collector):
    collector = start_collector(flags=("--retention", "3s"))
    assert "keeping batches for 3s and hourly sums for 90d, within" in collector.output()
    batch = batch_of("web-1", age=7200)
    assert post(collector, batch)[0] == 200
    whole = ("report", collector.url, "--since", "1d")
    before = ask(*whole)
    assert not before["partial"]

    wait_for(lambda: metric(collector, "expired_batches_total") == 1)
    status, answer = post(collector, batch)
    assert status == 422 and "too old to be checked for a duplicate" in answer["error"]
    after = ask(*whole)
    assert after["partial"] and after["detail_since"] > after["since"]
    assert after["rows"] == before["rows"] != []
    stacks = saccade(*whole, "--format", "folded")
    assert stacks.stdout == "" and "has removed its batches from before" in stacks.stderr
    [host] = ask("fleet", collector.url)["other_hosts"]
    assert host["drops"] == {"too_old": 1}
    assert post(collector, batch_of("web-1", age=2))[0] == 200


def test_the_oldest_go_when_the_store_passes_its_size(start_collector):
    collector = start_collector(flags=("--max-size", "16MiB"))
    heavy = batch_of("")
    for _ in range(8000):
        heavy.overhead.add(kind="k" + os.urandom(15).hex(), count=1)
    for number in range(40):
        heavy.run_id, heavy.labels[0].value = os.urandom(16), f"web-{number:02}"
        heavy.start_unix_ns += 10**9
        assert post(collector, heavy)[0] == 200
    wait_for(lambda: metric(collector, "expired_batches_total") > 0 and
             metric(collector, "store_bytes") <= metric(collector, "store_limit_bytes") == 16 << 20)
    kept = [host["host"] for host in ask("fleet", collector.url)["hosts"]]
    assert 10 < len(kept) < 40 and kept == [f"web-{n:02}" for n in range(40 - len(kept), 40)]


def test_a_host_past_its_quota_is_refused_and_counted_and_others_are_not(start_collector):
    collector = start_collector(flags=("--max-new-names", "500"))
    assert post(collector, with_new_names(batch_of("noisy"), 600))[0] == 200
    status, answer = post(collector, with_new_names(batch_of("noisy")))
    assert status == 422 and "500 new names" in answer["error"]
    assert "--max-new-names" in answer["error"]
    assert post(collector, with_new_names(batch_of("calm")))[0] == 200
    assert [(host["batches_lost"], host["drops"]) for host in ask("fleet", collector.url)["hosts"]
            ] == [(0, {}), (1, {"too_many_names": 1})]


def test_an_upgraded_store_has_only_the_limits_that_are_given(start_collector, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/saccade.db").write_bytes(
        gzip.decompress((ROOT / "tests/e2e/released/store.gz").read_bytes()))
    for flags, policy in (((), "for ever and hourly sums for ever, with no --max-size"),
                          (("--max-size", "2TiB"), "for ever and hourly sums for ever, within 2"),
                          (("--rollup-retention", "30d"), "for 30d and hourly sums for 30d, with")):
        collector = start_collector(flags=flags)
        assert "keeping batches " + policy in collector.output()
        collector.stop()


@pytest.mark.parametrize("flags, words", [
    (("--retention", "7"), "--retention"), (("--retention", "0s"), "the shortest is 1s"),
    (("--retention", "9d", "--rollup-retention", "8d"), "shorter than --retention"),
    (("--max-size", "1MiB"), "from 16MiB"), (("--max-new-labels", "0"), "--max-new-labels"),
    (("backup",), "name one new folder")])
def test_wrong_limits_are_refused_before_anything_is_made(flags, words, tmp_path):
    one_line(run(COLLECTOR, *flags, "--data", tmp_path / "data", status=2), words)
    assert not (tmp_path / "data").exists()


def test_a_backup_under_load_has_all_that_was_acknowledged_before(start_collector, tmp_path):
    collector, sent, enough = start_collector(), [], threading.Event()
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    run("gcc", "-g", tmp_path / "a.c", "-o", tmp_path / "a")
    saccade("symbols", "upload", collector.url, tmp_path / "a", "--token-file",
            tmp_path / "data/admin.token")

    def send():
        while not enough.is_set():
            assert post(collector, batch := batch_of(f"web-{len(sent)}"))[0] == 200
            sent.append(batch)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        try:
            before = wait_for(lambda: len(sent) > 10 and len(sent))
            run(COLLECTOR, "backup", "--data", tmp_path / "data", f"{tmp_path}/copy/")
        finally:
            enough.set()
        sending.result()

    assert stat.S_IMODE((tmp_path / "copy").stat().st_mode) == 0o700
    for path in [tmp_path / "data/admin.token", *(tmp_path / "data/symbols").iterdir()]:
        copy = tmp_path / "copy" / path.relative_to(tmp_path / "data")
        assert copy.read_bytes() == path.read_bytes()
    restored = start_collector(data=tmp_path / "copy")
    count = len(ask("fleet", restored.url)["hosts"])
    assert before <= count <= len(sent)
    assert ask("report", restored.url)["samples"] == count * len(sent[0].samples.stack)
    assert post(restored, sent[0])[1]["duplicate"]


def test_a_backup_that_fails_says_why_and_leaves_nothing(profiling, collector, tmp_path):
    backup = (COLLECTOR, "backup", "--data")
    assert post(collector, batch_of("web-1"))[0] == 200
    one_line(run(*backup, tmp_path / "none", tmp_path / "copy", status=1), "--data")
    one_line(run(*backup, tmp_path / "data", tmp_path / "data", status=1), "replaces nothing")
    with rig.small_disk(tmp_path / "small", "32k") as disk:
        one_line(run(*backup, tmp_path / "data", disk / "copy", status=1), "full")
        assert not list(disk.iterdir())
    assert not list(tmp_path.glob("copy*"))
    collector.stop()
    run(*backup, tmp_path / "data", tmp_path / "copy")
