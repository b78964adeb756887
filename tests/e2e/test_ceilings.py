"""The budget and the memory limit, on a real host."""
import json
import sys
import time

import pytest

from harness import WORKLOADS, ask, faults, one_line, rows, saccade, wait_for

pytestmark = pytest.mark.usefixtures("profiling")

FORK_STORM = ("sh", "-c", "while :; do /bin/true; done")


def steps(source):
    return [(step["action"], step["subject"]) for step in ask("overhead", source)["steps"]]


def test_the_bill_has_every_kind_and_stage_and_a_recording_has_no_ceilings(recording):
    bill = ask("overhead", recording)
    kinds = {record["kind"]: record for record in bill["records"]}
    assert {kind: record["method"] for kind, record in kinds.items()} == {
        "sampling": "estimated", "tracking": "estimated", "counting": "estimated",
        "rotation": "measured", "calibration": "measured", "agent": "measured"}
    assert all(record["time_ns"] > 0 and record["count"] > 0 for record in kinds.values())
    assert len(kinds["agent"]["stages"]) == 5
    assert bill["steps"] == [] and ask("fleet", recording)["hosts"][0]["effective_rate"] == 499


def test_the_measured_kinds_add_up_to_the_process(tmp_path):
    done = saccade("record", "-o", tmp_path / "r", "--", "sh", "-c",
                   f"{WORKLOADS / 'turns'} 2 >/dev/null; cat /proc/$PPID/stat")
    ticks = done.stdout.rpartition(")")[2].split()[11:13]
    measured = sum(record["time_ns"] for record in ask("overhead", tmp_path / "r")["records"]
                   if record["method"] == "measured")
    assert measured / 1e9 == pytest.approx(sum(map(int, ticks)) / 100, rel=0.15, abs=0.03)


def test_an_agent_has_both_ceilings_by_default(collector, start_agent):
    start_agent(collector.url, "--rate", 4000, "--interval", "500ms", ceilings=())
    [host] = wait_for(lambda: ask("fleet", collector.url)["hosts"])
    assert host["rate"] == 4000 > 10 * host["effective_rate"]
    assert host["budget"]["percent"] == pytest.approx(0.5)
    assert host["memory"]["limit_bytes"] >= 64 << 20
    assert ("lower", "rate") in steps(collector.url)


def test_tracking_is_shed_in_a_fork_storm_and_restored_after_it(collector, start_agent, start):
    start_agent(collector.url, "--interval", "1s", "--budget", "0.01cores")
    storm = start(*FORK_STORM)
    wait_for(lambda: ("shed", "tracking") in steps(collector.url))
    start(WORKLOADS / "turns", 60, 2000)
    wait_for(lambda: "no_faults" in rows(collector.url))
    storm.process.kill()
    wait_for(lambda: ("restore", "tracking") in steps(collector.url))


def test_windows_go_on_counting_faults_while_their_counter_is_shed(tmp_path):
    done = saccade("record", "-o", tmp_path / "r", "--budget", "0.01cores", "--rate", 19, "--",
                   WORKLOADS / "bursts", 6, 6000, 0)
    assert ("shed", "counting") in steps(tmp_path / "r")
    late = ask("report", tmp_path / "r", "--by", "service", "--step", "1s")["rows"][3]["time"]
    answer = ask("report", tmp_path / "r", "--by", "service", "--since", late)
    assert "shed" in answer["events"]["page-faults"]["reason"]
    assert faults(answer["rows"][0])["value"] == pytest.approx(
        json.loads(done.stdout)["burst"] / 6000, rel=0.6)


def test_under_a_limit_that_cannot_be_met_everything_gives_way_and_names_stay_right(tmp_path):
    """A sanitizer's own memory is far beyond the limit; the optimised agent is near it."""
    script = ("import mmap, subprocess, sys\n"
              "code = [mmap.mmap(-1, 4096, prot=mmap.PROT_EXEC) for _ in range(8000)]\n"
              "subprocess.run(sys.argv[1:])")
    done = saccade("record", "-o", tmp_path / "r", "--memory-limit", "32MiB", "--",
                   sys.executable, "-c", script, WORKLOADS / "turns", 3, 2000)
    memory = ask("overhead", tmp_path / "r")["memory"]
    if memory["resident_bytes"] > memory["limit_bytes"]:
        assert "raise --memory-limit" in done.stderr
        assert {("lower", "caches"), ("lower", "processes")} <= set(steps(tmp_path / "r"))
    assert rows(tmp_path / "r")["no_faults"]["share"] > 0.2


@pytest.mark.parametrize("limit, why", [("1MiB", "32MiB"), ("64", "500MiB"), ("lots", "500MiB")])
def test_a_bad_memory_limit_is_refused(limit, why):
    one_line(saccade("record", "--memory-limit", limit, "--", "true", status=2), why)


@pytest.mark.accuracy
def test_a_rate_far_over_the_budget_fits_it_and_cpu_seconds_stay_right(collector, start_agent,
                                                                       start):
    agent = start_agent(collector.url, "--rate", 4000, "--interval", "3s", ceilings=())
    time.sleep(0.5)
    seconds = 14
    start(WORKLOADS / "calls", seconds, 50, 3).wait()
    agent.stop()
    groups = ask("overhead", collector.url, "--step", "3s")["groups"]
    print([group["total_percent"] for group in groups], ask("fleet", collector.url)["hosts"])
    assert len(groups) >= 5 and all(group["total_percent"] <= 0.5 for group in groups[3:-1])
    assert rows(collector.url, by="process")["calls"]["cpu_seconds"] == pytest.approx(seconds,
                                                                                      rel=0.05)
