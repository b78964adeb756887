"""One collector on ClickHouse: its answers, its start, its outages, and moving in from SQLite."""
import json
import os
import re
import shutil
import subprocess
import time

import pytest

import batches
import clickhouse
import story
from callers import SERVER, batch_of, certificate
from databases import answer, assert_alike, assert_same_answers, metric, mixed_fleet, \
    need_debian, rolled_up, send_all
from harness import BUILD, COLLECTOR, ROOT, WORKLOADS, http, one_line, run, saccade, wait_for
from pushes import Operator

pytestmark = pytest.mark.clickhouse
ENGINES = ("debian", "current")


def minutes_ago(minutes):
    return (time.time() // 60 - minutes) * 60


def refused(tmp_path, flags, *words, status=1):
    one_line(run(COLLECTOR, "--listen", "127.0.0.1:0", "--data", tmp_path / "refused", *flags,
                 status=status), *words)


@pytest.mark.parametrize("suite", ["store", "bill", "counting", "retention", "rollups"])
@pytest.mark.parametrize("engine", ENGINES)
def test_the_suite_of_the_store_passes(engine, suite, request):
    [[server]] = request.getfixturevalue(engine)
    done = subprocess.run([BUILD / f"unit/test_{suite}"], capture_output=True, text=True, env={
        **os.environ, "SACCADE_TEST_STORE": f"clickhouse+http://{server.address}",
        "SACCADE_TEST_CREDENTIALS": server.credentials})
    assert done.returncode == 0 and "SKIPPED" not in done.stdout, done.stdout + done.stderr
    made = [name for name in server.sql("SHOW DATABASES").split()
            if re.fullmatch(r"test_\d+_\w+", name)]
    assert made
    for name in made:
        server.sql(f"DROP DATABASE {name}")


@pytest.mark.parametrize("engine", [*ENGINES, "replicated"])
def test_every_route_answers_as_on_sqlite(engine, request, join, collector):
    shards, start = request.getfixturevalue(engine), minutes_ago(10)
    follower, pieces = join(shards, "b"), mixed_fleet(start)
    send_all(collector.url, pieces)
    send_all(follower.url, pieces)
    assert_same_answers(collector, follower, start)
    rolled_up(judge := join(shards))
    assert all(int(shard[0].sql(f"SELECT count() FROM {join.database}.sums")) for shard in shards)
    assert_same_answers(collector, judge, start)


def test_a_current_release_gets_codecs_and_syncs_its_inserts(current, debian, join):
    for shards, name in ((current, "a"), (debian, "b")):
        join(shards, name)
        table = shards[0][0].sql(f"SHOW CREATE TABLE {join.database}.slices")
        for word in ("ZSTD", "LowCardinality", "fsync_after_insert"):
            assert (word in table) == (shards is current)


def test_what_stops_a_start_is_named(debian, join, tmp_path):
    [[server]] = debian
    flags = clickhouse.store_flags(debian, join.database)
    refused(tmp_path, [f"--store=clickhouse+http://127.0.0.1:{clickhouse.free_port()}"],
            "cannot reach http://127.0.0.1:")
    refused(tmp_path, flags[:1], "refuses the credentials")
    (tmp_path / "login").write_text(f"{clickhouse.USER}:hunter2")
    done = run(COLLECTOR, "--listen", "127.0.0.1:0", "--data", tmp_path / "refused", flags[0],
               "--store-credentials", tmp_path / "login", status=1)
    assert "refuses the credentials" in done.stderr and "hunter2" not in done.stderr
    refused(tmp_path, clickhouse.store_flags(debian, "system"), "another program's")
    refused(tmp_path, [f"--store=clickhouse+http://{join(debian, 'b').address}"], "answered HTTP")
    server.sql(f"INSERT INTO {join.database}.papers VALUES ('store', 'schema', {2**62},"
               " '{\"version\": 99}')")
    refused(tmp_path, flags, "a newer release", "upgrade")


@pytest.mark.parametrize("flags, words", [
    (["--store=clickhouse+http://me:secret@127.0.0.1"], "--store-credentials"),
    (["--store=clickhouse://127.0.0.1"], "write sqlite, or like"),
    (["--store=clickhouse+http://127.0.0.1/a;b"], "database's name"),
    (["--store=clickhouse+http://127.0.0.1,127.0.0.1:8123"], "named twice"),
    (["--store=clickhouse+http://127.0.0.1/a", "--store=clickhouse+http://127.0.0.2/b"], "same"),
    (["--judge=a"], "share a ClickHouse"),
    (["--store=clickhouse+http://127.0.0.1", "--judge=http://a"], "not its URL"),
])
def test_a_wrong_flag_is_named(flags, words, tmp_path):
    refused(tmp_path, flags, words, status=2)


@pytest.mark.parametrize("form", ["\ufeff{}\r\n", "# The collectors' user\n\n  {}  ", "{}\r"])
def test_credentials_are_read_as_people_save_them(form, debian, join, tmp_path):
    (tmp_path / "login").write_text(form.format(f"{clickhouse.USER}:{clickhouse.PASSWORD}"))
    assert metric(join(debian, "a", "--store-credentials", tmp_path / "login"), "cluster_judging")


def test_https_needs_a_certificate_that_is_trusted(start_collector, tmp_path):
    need_debian()
    ca = certificate(tmp_path / "ca", "ca")
    own = certificate(tmp_path / "db", "localhost", ca, SERVER, ["localhost"])
    with clickhouse.Debian(tmp_path / "server", tls=(own.cert, own.key)) as server:
        flags = [f"--store=clickhouse+https://localhost:{server.tls_port}",
                 f"--store-credentials={server.credentials}"]
        refused(tmp_path, flags, "certificate")
        collector = start_collector(flags=[*flags, "--store-ca-file", ca.cert])
        story.send(collector.url, [batches.encode(batch_of("web-1"))])
        assert answer(collector, "report")["samples"]
        collector.stop()


@pytest.mark.parametrize("engine", ENGINES)
def test_an_older_schema_gains_what_it_lacks(engine, request, join):
    [[server]] = shards = request.getfixturevalue(engine)
    story.send((first := join(shards)).url, [batches.encode(batch_of("web-1"))])
    samples = answer(first, "report")["samples"]
    first.stop()
    server.sql(f"ALTER TABLE {join.database}.batches DROP COLUMN event_rate")
    server.sql(f"DROP TABLE {join.database}.drops")
    story.send((second := join(shards)).url, [batches.encode(batch_of("web-2"))])
    assert [host["samples"] for host in answer(second, "fleet")["hosts"]] == [samples] * 2


def test_while_a_shard_is_away_its_batches_wait_and_queries_fail(debian, join, tmp_path):
    with clickhouse.Debian(tmp_path / "second") as second:
        collector = join([*debian, [second]])
        pieces = [batches.encode(batch_of(f"web-{i}")) for i in range(8)]
        second.kill()
        statuses = [http(collector.url + "/v1/batches", piece)[0] for piece in pieces]
        assert set(statuses) == {200, 503}
        for route in ("report", "fleet", "labels", "overhead"):
            status, text = http(f"{collector.url}/v1/{route}")
            assert status == 503 and "shard 2" in text and second.address in text
        second.start()
        assert [json.loads(http(collector.url + "/v1/batches", piece)[1])["duplicate"]
                for piece in pieces] == [status == 200 for status in statuses]
        assert [host["batches"] for host in answer(collector, "fleet")["hosts"]] == [1] * 8
        collector.stop()


def test_shards_can_be_added_but_not_swapped_or_left_out(debian, current, join, tmp_path):
    def runs(seconds):
        return [piece for i in range(6) for piece in story.run_of(
            story.second_of(f"web-{i}"), time.time() + seconds, 6)]

    old, early, astride = join(debian, "b"), runs(-100), runs(58)
    send_all(old.url, early)
    new = join(debian + current)
    wait_for(lambda: http(old.url + "/v1/report")[0] == 503)
    assert "the store has 2 shards" in http(old.url + "/v1/batches", early[0])[1]
    send_all(new.url, early + astride)
    assert int(current[0][0].sql(f"SELECT count() FROM {join.database}.batches")) in range(1, 36)
    hosts = answer(new, "fleet", since="1h", until="2100-01-01")["hosts"]
    assert [(host["batches"], host["gaps"]) for host in hosts] == [(12, [])] * 6
    refused(tmp_path, clickhouse.store_flags(debian, join.database), "the store has 2 shards")
    refused(tmp_path, clickhouse.store_flags(current + debian, join.database), "keep their order")


def test_a_lost_shard_can_be_replaced_as_the_manual_says(debian, current, join, tmp_path):
    [[first]], [[second]] = debian, current
    join(debian + current).stop()
    second.sql(f"DROP DATABASE {join.database} SYNC")
    refused(tmp_path, clickhouse.store_flags(debian + current, join.database), "is empty")
    store = first.sql(f"SELECT name FROM {join.database}.papers WHERE kind = 'seed'")
    advice = re.search(r"^INSERT INTO .*", (ROOT / "docs/clickhouse.md").read_text(), re.M)[0]
    second.sql(advice.replace("saccade", join.database).replace("STORE", store))
    assert answer(join(debian + current), "fleet")["hosts"] == []


@pytest.mark.parametrize("engines", [("debian", "current"), ("current",)])
def test_a_migrated_store_answers_as_the_original(engines, request, join, start_collector,
                                                  tmp_path):
    shards = [shard for engine in engines for shard in request.getfixturevalue(engine)]
    original, start = start_collector(), minutes_ago(10)
    pieces, op = mixed_fleet(start), Operator(original.url, tmp_path)
    send_all(original.url, pieces[3:])
    rolled_up(original)
    send_all(original.url, pieces[:3])
    op.push("rate: 29\n")
    saccade("symbols", "upload", op.url, WORKLOADS / "turns", "--token-file", op.token)
    words = [COLLECTOR, "migrate", "--data", tmp_path / "data",
             *clickhouse.store_flags(shards, join.database)]
    one_line(run(*words, status=1), "another collector")
    original.stop()

    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as first:
        assert "periods of roll-ups" in first.stderr.readline()
        first.kill()
    moved = join(shards)
    assert "migration" in saccade("report", moved.url).stderr
    assert "going on" in run(*words).stderr and f"the {len(pieces)} batches" in run(*words).stderr
    wait_for(lambda: not answer(moved, "report")["partial"])
    shutil.copytree(tmp_path / "data", tmp_path / "later")
    original = start_collector(data=tmp_path / "later")
    assert_same_answers(original, moved, start)
    send_all(moved.url, pieces)
    rolled_up(moved)
    assert_same_answers(original, moved, start)
    assert answer(moved, "config/history") == answer(original, "config/history")
    wait_for(lambda: list(moved.folder.glob("data/symbols/*.index")))

    story.send(original.url, [batches.encode(batch_of("new"))])
    original.stop()
    one_line(run(*words, "--data", tmp_path / "later", status=1), "would count twice")


def test_the_store_of_release_0_1_migrates(debian, join, start_collector, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/saccade.db").write_bytes(
        subprocess.check_output(["gzip", "-dc", ROOT / "tests/e2e/released/store.gz"]))
    run(COLLECTOR, "migrate", "--data", tmp_path / "data",
        *clickhouse.store_flags(debian, join.database))
    moved, original = join(debian), start_collector()
    assert "for ever" in moved.output()
    for route in ("report", "flame", "labels"):
        assert_alike(*(answer(c, route, since="2020-01-01", until="2100-01-01")
                       for c in (original, moved)), route)
