"""The agent's exact totals for each service."""
import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import cgroups
from harness import WORKLOADS, ask, http, one_line, rows, run, saccade, wait_for
from pushes import Operator

EXACT = "totals:exact"
FAST = ("--totals", "--interval", "300ms")


def exact(*arguments, by="service"):
    return {name: row.get(EXACT) for name, row in rows(*arguments, by=by).items()}


def named(tmp_path, name, workload="brood"):
    return shutil.copy(WORKLOADS / workload, tmp_path / name)


def test_a_service_has_what_stat_counts_in_reports_and_metrics(collector, start_agent, tmp_path):
    agent = start_agent(collector.url, *FAST, "--host", "web-1")
    http(collector.url + "/metrics")
    line = saccade("stat", "--format", "csv", "--", named(tmp_path, "hatchery"), 100).stdout
    truth = {row["name"]: float(row["value"] or "nan") for row in csv.DictReader(io.StringIO(line))}
    agent.stop()

    found = exact(collector.url, by="process")["hatchery"]
    assert found["events"]["page-faults"] == {
        "value": pytest.approx(truth["page-faults"], rel=0.005), "running": 1}
    assert found["events"]["context-switches"]["value"] == pytest.approx(
        truth["context-switches"], abs=5)
    assert found["cpu_seconds"] == pytest.approx(truth["task-clock"] / 1e9, rel=0.1)
    assert found["metrics"]["faults_per_ms"]["value"] == pytest.approx(
        found["events"]["page-faults"]["value"] / found["cpu_seconds"] / 1000)
    assert "short" not in found and 0 <= found["steal_share"]["value"] < 1

    parts = [row["cpu_seconds"] for row in exact(collector.url).values() if row]
    assert exact(collector.url, by="host")["web-1"]["cpu_seconds"] == pytest.approx(sum(parts))
    for by in ("function", "thread"):
        assert not any(exact(collector.url, by=by).values())
    table = saccade("report", collector.url, "--by", "process").stdout
    assert re.search(rf"Exact totals:.*hatchery .* {found['events']['page-faults']['value']}\n",
                     table, re.S)
    sheet = csv.DictReader(io.StringIO(
        saccade("report", collector.url, "--by", "process", "--format", "csv").stdout))
    assert {row["process"]: row["exact:page-faults"] for row in sheet}["hatchery"] == str(
        found["events"]["page-faults"]["value"])

    http(collector.url + "/metrics")
    text = http(collector.url + "/metrics")[1]
    assert sum(map(float, re.findall(r"^saccade_service_cpu_seconds_total\S* (\S+)", text,
                                     re.M))) == pytest.approx(sum(parts))
    assert re.search(r'^saccade_service_events_total{.*event="page-faults"} \d{6}', text, re.M)
    bill = ask("overhead", collector.url)["records"]
    assert {r["method"] for r in bill if r["kind"] == "counting" and r["time_ns"]} == {
        "measured", "estimated"}


def test_a_throttled_service_shows_it_though_the_limit_is_further_out(profiling, tmp_path):
    v1, v2 = cgroups.mount("cpu"), cgroups.mount()
    with cgroups.made(v1 or v2, "slow", "slow/inner") as limited, \
            cgroups.made(v1 and v2 or cgroups.mount("pids") or limited, "slow.service") as unit:
        (limited / "slow" / ("cpu.cfs_quota_us" if v1 else "cpu.max")).write_text("20000")
        places = [limited / "slow/inner", *[unit / "slow.service"] * bool(v1)]
        saccade("record", "-a", *FAST, "-o", tmp_path / "r", "--", *cgroups.inside(*places),
                named(tmp_path, "crawler", "turns"), 3)
        stat = (limited / "slow/cpu.stat").read_text()
    truth = int(re.search(r"throttled_(time|usec) (\d+)", stat)[2]) / (1e9 if v1 else 1e6)
    found = exact(tmp_path / "r", by="process")
    throttled = found["crawler"]["throttled_seconds"]
    assert truth > 1.5 and 0.6 * truth < throttled["value"] <= truth
    assert 0.6 < throttled["coverage"] < 1
    assert found["crawler"]["cpu_seconds"] == pytest.approx(0.6, rel=0.3)
    if v1 and v2:
        assert exact(tmp_path / "r")["slow"]["pressure_seconds"]["value"] > 0


def test_totals_follow_the_labels_and_the_filters_of_samples(profiling, tmp_path):
    turns = named(tmp_path, "worker", "turns")
    with cgroups.made(cgroups.mount() or cgroups.mount("pids"), "secret") as folder:
        hidden = f"(echo 0 >{folder}/secret/cgroup.procs; exec {named(tmp_path, 'hidden')})"
        saccade("record", "-a", *FAST, "-o", tmp_path / "r", "--env-label", "service=SERVICE",
                "--exclude", f"cgroup=/{folder.name}", "--exclude", "process=unwanted", "--",
                "sh", "-c", f"SERVICE=one {turns} 1; SERVICE=two {turns} 0.5; {hidden}; "
                            f"{named(tmp_path, 'unwanted')}")
    services = exact(tmp_path / "r")
    assert services["one"]["cpu_seconds"] > services["two"]["cpu_seconds"] > 0.1
    assert not {"hidden", "unwanted"} & set(exact(tmp_path / "r", by="process"))


def test_hosts_without_totals_make_a_row_short(collector, start_agent, tmp_path):
    agents = [start_agent(collector.url, "--rate", 499, "--host", host, *flags)
              for host, flags in (("with", FAST), ("without", ()))]
    run(named(tmp_path, "worker", "turns"), 2)
    for agent in agents:
        agent.stop()
    both = exact(collector.url, by="process")["worker"]
    assert "no totals" in both["short"] and 0.3 < both["coverage"] < 0.7
    assert "short" not in exact(collector.url, "--host", "with", by="process")["worker"]


def test_totals_can_be_pushed_and_taken_back(collector, start_agent, tmp_path):
    def counters():
        return "@saccade/counter" in Path("/proc/net/unix").read_text()

    start_agent(collector.url, "--interval", "300ms")
    op = Operator(collector.url, tmp_path)
    wait_for(op.versions)
    op.push("totals: true\ntotal-events: [minor-faults]\n")
    found = wait_for(lambda: any(exact(collector.url).values()) and exact(collector.url, by="host"))
    assert set(found.popitem()[1]["events"]) == {"context-switches", "minor-faults"} and counters()
    op.push("totals: false\n")
    wait_for(lambda: not counters())


def test_the_budget_sheds_totals_in_a_storm_of_switches(collector, start_agent, start):
    agent = start_agent(collector.url, "--totals", "--interval", "1s",
                        ceilings=("--budget", "2%", "--memory-limit", "4GiB"))
    top = cgroups.mount() or cgroups.mount("pids")
    storm = start(WORKLOADS / "pingpong", top, top, stdin=subprocess.PIPE)
    storm.process.stdin.write(b"\n" * 1000)
    storm.process.stdin.close()
    agent.says("shedding totals")
    wait_for(lambda: "totals" in ask("fleet", collector.url)["hosts"][0]["shed"])


def test_settings_that_cannot_have_totals_say_so(profiling):
    one_line(saccade("record", "--totals", "--", "true", status=2), "add -a")
    one_line(saccade("record", "-a", "--totals", "--exclude", "thread=gc", status=2), "thread")
    one_line(saccade("record", "-a", "--totals", "--total-events", "cycle", status=2), "cycles")
