"""Pushed settings, with real agents."""
import json
import shutil
import signal
import subprocess
import time

import pytest

from harness import AGENT, COLLECTOR, SACCADE, WORKLOADS, ask, http, one_line, rows, run, \
    saccade, wait_for
from pushes import Operator

pytestmark = pytest.mark.usefixtures("profiling")
# Short intervals and the sanitizers would each break the usual ceilings.
ROOMY = "interval: 1s\nbudget: 100%\nmemory-limit: 4GiB\n"


@pytest.fixture
def op(collector, tmp_path):
    return Operator(collector.url, tmp_path)


@pytest.fixture
def launch(op, start, tmp_path):
    def agent(name, *flags, settings=ROOMY):
        (tmp_path / f"{name}.yaml").write_text(settings)
        words = (AGENT, "--collector", op.url, "--host", name, "--state-dir", tmp_path / name,
                 "--config", tmp_path / f"{name}.yaml", *flags)
        daemon = start(*words)
        daemon.says("profiling with engine")
        daemon.print_config = lambda: run(*words, "--print-config").stdout
        return daemon
    return agent


def three(launch, op, **options):
    agents = {name: launch(name, **options) for name in ("web-1", "web-2", "web-3")}
    wait_for(lambda: op.versions() == dict.fromkeys(agents, 0))
    return agents


def fleet(op):
    return {host["host"]: host for host in ask("fleet", op.url)["hosts"]}


@pytest.mark.accuracy
def test_a_costly_rate_is_rolled_back_and_a_cheap_one_reaches_all(launch, op, start):
    start(WORKLOADS / "turns", 200)
    agents = three(launch, op, settings="interval: 2s\n")
    time.sleep(6)
    canary = ("--canary", "34%", "--bake", "10s", "--max-overhead", "0.3%", "--wait")
    version = op.pushed("rate: 4000\n", *canary, status=3)
    assert "Version 1," in saccade("config", "history", op.url).stdout
    assert version["state"] == "rolled_back" and len(version["canaries"]) == 1
    wait_for(lambda: op.versions() == dict.fromkeys(agents, 0))
    assert [name for name, agent in agents.items()
            if "running version 1" in agent.output()] == version["canaries"]

    assert op.pushed("rate: 9\n", *canary)["hosts"]["applied"] == 3
    assert "Version 2," in saccade("config", "history", op.url, "--version", 2).stdout
    wait_for(lambda: {(h["rate"], h["config_version"]) for h in fleet(op).values()} == {(9, 2)})
    assert not any(host["batches_lost"] or host["gaps"] for host in fleet(op).values())


def test_each_kind_of_setting_applies_in_place_and_no_batch_is_lost(launch, op, start):
    start(WORKLOADS / "turns", 100)
    agent = launch("web-1")
    wait_for(op.versions)

    def since_now():
        time.sleep(0.5)
        return "--since", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))

    def samples(since):
        time.sleep(1.1)
        return wait_for(lambda: rows(op.url, *since, by="process"))

    op.push("rate: 199\nwindow: 200us\ninterval: 500ms\nevents: [minor-faults]\n"
            "formula: [mine=minor\\-faults / duration_time]\nmetrics: [mine]\n"
            "include: [process=turns]\n")
    found = samples(since_now())
    assert set(found) == {"turns"} and found["turns"]["metrics"]["mine"]["value"] > 0
    assert (fleet(op)["web-1"]["rate"], fleet(op)["web-1"]["window_ns"]) == (199, 200000)

    op.push("pause: true\n")
    wait_for(lambda: fleet(op)["web-1"]["paused"])
    paused = fleet(op)["web-1"]
    wait_for(lambda: fleet(op)["web-1"]["batches"] > paused["batches"] + 1)
    assert fleet(op)["web-1"]["samples"] == paused["samples"]
    assert " paused " in saccade("fleet", op.url).stdout

    op.push("{}")
    assert "turns" in samples(since_now()) and "no_faults" in rows(op.url, "--since", "2s")
    agent.stop()
    host = fleet(op)["web-1"]
    assert (host["rate"], host["batches_lost"], host["gaps"]) == (19, 0, [])


def test_the_hosts_own_limits_stand(launch, op):
    capped = launch("capped", "--window", "150us",
                    settings="interval: 1s\nbudget: 50%\nmemory-limit: 2GiB\nrate: 7\n")
    launch("closed", "--refuse-pushes")
    wait_for(lambda: len(op.versions()) == 2)
    hosts = op.pushed("rate: 29\nwindow: 90us\nbudget: 90%\nmemory-limit: 3GiB\n")["hosts"]
    assert hosts["overridden"] == {"window": 1, "budget": 1, "memory-limit": 1}
    assert hosts["refusals"] == [{"host": "closed", "reason": "this host refuses pushes"}]
    lines = {line.split(":")[0]: line for line in capped.print_config().splitlines()}
    for name, value, origin in (("rate", "29", "pushed version 1"), ("window", "150us", "flag"),
                                ("budget", "50%", "capped.yaml"), ("pause", "false", "default")):
        assert value in lines[name] and origin in lines[name].split("#")[1]
    wait_for(lambda: fleet(op).get("capped", {}).get("rate") == 29)
    assert fleet(op)["capped"]["budget"]["percent"] == 50 and fleet(op)["closed"]["rate"] == 19


@pytest.mark.parametrize("settings, reason", [
    ({"rate": "49", "colour": "blue"}, "colour"),
    ({"rate": "49", "state-dir": "/tmp"}, "state-dir"),
    ({"rate": "49", "events": ["no-such-event"]}, "no-such-event"),
])
def test_what_an_agent_cannot_take_is_refused_whole_and_it_runs_on(
        launch, op, collector, start_collector, tmp_path, settings, reason):
    agent = launch("web-1")
    op.push("rate: 29\n")
    collector.stop()
    # As a later collector, or one in the wrong hands, might offer it.
    record = json.loads((tmp_path / "data/settings/000001.json").read_text())
    (tmp_path / "data/settings/000002.json").write_text(
        json.dumps(record | {"version": 2, "id": "later", "settings": settings}))
    start_collector(collector.address)
    [host] = wait_for(lambda: [h for h in op.status()["hosts"] if h["state"] == "refused"])
    assert host["config_version"] == 1 and reason in host["refused"][0]["reason"]
    batches = wait_for(lambda: fleet(op))["web-1"]["batches"]
    wait_for(lambda: fleet(op)["web-1"]["batches"] > batches + 1)
    assert fleet(op)["web-1"]["rate"] == 29
    assert agent.output().count("running ") == 1
    agent.stop()


def test_without_the_collector_a_version_lasts_and_a_burst_ends(launch, op, collector):
    agent = launch("web-1")
    wait_for(op.versions)
    op.push("rate: 29\n")
    assert op.pushed("rate: 299\n", "--for", "5s", "--host", "web-1")["state"] == "bursting"
    collector.stop()
    agent.says(r"(?s)running version 2.*running version 1")
    agent.stop()
    launch("web-1").says("running version 1")


def test_a_version_that_crashes_the_agent_is_dropped_by_it(launch, op, collector,
                                                           start_collector):
    agent = launch("web-1")
    wait_for(op.versions)
    op.push("rate: 29\n")
    op.push("rate: 39\n")
    collector.stop()
    for _ in range(3):
        agent.says("running version 2")
        agent.stop(signal.SIGKILL, -signal.SIGKILL)
        agent = launch("web-1")
    agent.says(r"(?s)dropped version 2.*running version 1")
    start_collector(collector.address)
    [host] = wait_for(lambda: [h for h in op.status()["hosts"] if h["state"] == "refused"])
    assert host["config_version"] == 1 and "crashed" in host["refused"][0]["reason"]


@pytest.mark.parametrize("limit, outcome", [("50%", 0), ("0.001%", 3)])
def test_a_rollout_outlives_its_collector_at_each_stage(launch, op, start, collector,
                                                        start_collector, limit, outcome):
    start(WORKLOADS / "turns", 100)
    agents = three(launch, op)
    waiting = start(SACCADE, *op.words("rate: 29\n", "--canary", "1,2", "--bake", "4s",
                                       "--max-overhead", limit, "--wait"))
    for stage in (1,) if outcome else (1, 2):
        waiting.says(f"stage {stage} of 2")
        collector.stop(signal.SIGKILL, -signal.SIGKILL)
        collector = start_collector(collector.address)
    waiting.wait(outcome)
    wait_for(lambda: op.versions() == dict.fromkeys(agents, 0 if outcome else 1))
    assert sum("running version 1" in a.output() for a in agents.values()) == (1 if outcome else 3)


def test_a_canary_that_is_killed_rolls_the_change_back_and_follows(launch, op, start):
    start(WORKLOADS / "turns", 100)
    agents = three(launch, op)
    [name] = op.pushed("rate: 29\n", "--canary", "1", "--bake", "20s", "--max-overhead",
                       "50%")["canaries"]
    agents[name].stop(signal.SIGKILL, -signal.SIGKILL)
    launch(name).says(r"(?s)running version 1.*own settings again")
    assert "1 of 1 canaries restarted" in op.history()[0]["reason"]
    wait_for(lambda: op.versions() == dict.fromkeys(agents, 0))


def test_without_the_admin_token_nothing_changes(op, tmp_path):
    op.push("rate: 29\n")
    (tmp_path / "guess").write_text("guess")
    for token in ((), ("--token-file", tmp_path / "guess")):
        one_line(saccade("config", "push", op.url, "-", *token, input="rate: 1", status=1), "token")
        one_line(saccade("config", "rollback", op.url, *token, status=1), "token")
    assert [(v["version"], v["state"]) for v in op.history()] == [(1, "promoted")]


def test_a_version_is_shown_and_taken_back_by_its_number(op):
    op.push("rate: 29\n", "--host", "web-1")
    op.push("rate: 39\n", "--host", "web-2")
    assert "Nothing changes" in op.push("rate: 39\n", "--host", "web-2", "--host", "web-2").stdout
    saccade("config", "rollback", op.url, "--version", 1, "--token-file", op.token)
    assert [ask("config", "history", op.url, "--version", number)["versions"][0]["state"]
            for number in (1, 2)] == ["rolled_back", "promoted"]


def test_a_file_as_people_save_it_is_the_same_version(op):
    op.push("rate: 29\nwindow: 50us\nbudget: 0.5%\nmetrics: [faults_per_ms]\n")
    for text in ("\ufeff# ours\r\nrate: '29'\r\nwindow: 50 us # short\r\nbudget: 0.5 %\r\n"
                 "metrics:\r\n  - faults_per_ms\r\n",
                 '---\nbudget: "0.5%"\nwindow: 50µs\nrate: 29.0\nmetrics: faults_per_ms'):
        assert "Nothing changes" in op.push(text).stdout
    assert len(op.history()) == 1


@pytest.mark.parametrize("text, flags, parts", [
    ("rate: 9\nwindw: 50us", (), ("line 2", "did you mean window")),
    ("rate: 9\n\nwindow: 50 kg", (), ("line 3", "kg")),
    ("# a\nrate: 1000000", (), ("line 2", "10000")),
    ("rate: 9\nrate: 8", (), ("line 2", "twice")),
    ("metrics: [ipk]", (), ("line 1", "ipc")),
    ("collector: http://127.0.0.1:1", (), ("line 1", "collector")),
    ("env-label: [a=HOME]", (), ("line 1", "env-label")),
    ("metrics-file: /etc/passwd", (), ("line 1", "metrics-file")),
    ("# nothing\n", (), ("write {}",)),
    ("#" * 70000, (), ("KiB",)),
    ("rate: 9", ("--canary", "50%,10%"), ("canary", "larger")),
    ("rate: 9", ("--canary", "0.1"), ("canary", "0.1")),
    ("rate: 9", ("--max-overhead", "0.5"), ("max-overhead", "0.5%")),
    ("rate: 9", ("--for", "5m", "--canary", "1"), ("burst",)),
    ("rate: 9", ("--label", "service=api"), ("processes",)),
], ids=lambda value: str(value)[:20])
def test_a_mistake_is_named_and_nothing_is_stored(op, text, flags, parts):
    one_line(op.push(text, *flags, status=2), *parts)
    assert op.history() == []


def test_history_rollback_dry_runs_conflicts_and_backups(op, collector, start_collector, tmp_path):
    one_line(op.push("rate: 9", "--canary", "10%", status=4), "no host can be a canary")
    token = {"Authorization": "Bearer " + op.token.read_text().strip()}
    assert http(op.url + "/v1/config/push?dryrun=1", b"rate: 9", token)[0] == 400
    assert "rate: (not pushed) -> 9" in op.push("rate: 9", "--dry-run").stdout
    assert op.history() == []

    both = [subprocess.Popen(list(map(str, (SACCADE, *op.words(text)))), stderr=subprocess.PIPE,
                             stdout=subprocess.DEVNULL, text=True)
            for text in ("rate: 29", "rate: 39")]
    assert sorted(("conflict" in p.communicate()[1], p.returncode) for p in both) == [
        (False, 0), (True, 1)]
    op.push("window: 50us")
    fingerprint = run("sha256sum", input=op.token.read_text().strip()).stdout[:8]
    text = saccade("config", "rollback", op.url, "--token-file", op.token).stdout
    assert "Version 1 is in force" in text and text.count(fingerprint) == 2
    assert [v["version"] for v in op.status()["current"]] == [1]

    run(COLLECTOR, "backup", "--data", tmp_path / "data", tmp_path / "copy")
    assert Operator(start_collector(data=tmp_path / "copy").url, tmp_path).history() == op.history()
    shutil.copytree(tmp_path / "copy", tmp_path / "damaged")
    (tmp_path / "damaged/settings/000002.json").write_text("{")
    assert "000002.json is damaged" in run(COLLECTOR, "--listen", "127.0.0.1:0", "--data",
                                           tmp_path / "damaged", status=1).stderr
