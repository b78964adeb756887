"""Real sampling, against what a workload measures of itself and against perf."""
import json
import math
import re
import signal
import socket
import subprocess
from collections import Counter

import pytest

import batches
import faults as fault_bench
from harness import WORKLOADS, ask, cpu_seconds, faults, rows, run, saccade, tool, wait_for

pytestmark = [pytest.mark.accuracy, pytest.mark.usefixtures("profiling")]


def record(path, *command, flags=()):
    return json.loads(saccade("record", "-o", path, *flags, "--", *command).stdout)


def check_shares(measured, truth):
    for name, true in truth.items():
        print(f"{name}: share {measured[name]['share']:.3f}, truly {true['share']:.3f}")
        assert measured[name]["share"] == pytest.approx(true["share"], abs=0.03)


def check_turns(measured, truth):
    assert len(truth) == 3
    check_shares(measured, truth)
    for name, true in truth.items():
        print(f"{name}: {faults(measured[name])}, truly {true['faults_per_ms']}")
        assert faults(measured[name])["value"] == pytest.approx(true["faults_per_ms"], rel=0.1,
                                                                abs=0.5)


def test_functions_that_take_turns_get_their_own_rates(tmp_path):
    truth = record(tmp_path / "r", WORKLOADS / "turns", 15)
    check_turns(rows(tmp_path / "r", "--estimator", "windows"), truth)
    check_turns(rows(tmp_path / "r"), truth)


def test_the_same_rates_arrive_through_agent_and_collector(collector, start_agent):
    agent = start_agent(collector.url, "--rate", 499, "--interval", "2s")
    truth = json.loads(run(WORKLOADS / "turns", 15).stdout)
    agent.stop()
    check_turns(rows(collector.url, "--label", "process=turns"), truth)


def test_cpu_seconds_are_right_at_the_default_rate(collector, start_agent, start):
    agent = start_agent(collector.url)
    workload = start(WORKLOADS / "turns", 60, 2000)
    agent.says("19 windows")
    wait_for(lambda: ask("fleet", collector.url)["hosts"])
    workload.process.send_signal(signal.SIGSTOP)
    seconds = cpu_seconds(workload.pid)
    workload.process.kill()
    agent.stop()
    row = rows(collector.url, by="process")["turns"]
    # Under load the workload shares its CPU, and which samples hit it is then chance.
    chance = 4 * math.sqrt(row["samples"] * max(0, 1 - seconds / 10)) / 19
    print(f"{row['cpu_seconds']} CPU seconds, truly {seconds}")
    assert row["cpu_seconds"] == pytest.approx(seconds, abs=0.05 * seconds + chance)


def test_a_workload_locked_to_the_period_gets_its_true_shares(tmp_path):
    truth = record(tmp_path / "r", WORKLOADS / "locked", 15, 499)
    assert truth["early_fifth"]["share"] == pytest.approx(0.2, abs=0.05)
    check_shares(rows(tmp_path / "r"), truth)


def test_windows_blur_short_calls_and_get_their_service_right(tmp_path):
    counts = tmp_path / "counts"
    record(tmp_path / "r", "env", "LC_ALL=C", tool("perf"), "stat", "-x,", "-o", counts, "-e",
           "page-faults,task-clock", WORKLOADS / "short_calls", 8)
    counted = {fields[2]: float(fields[0]) for line in counts.read_text().splitlines()
               if len(fields := line.split(",")) > 2}
    # perf gives the clock in milliseconds or nanoseconds, by version.
    milliseconds = counted["task-clock"] / (1e6 if counted["task-clock"] > 1e6 else 1)
    truth = counted["page-faults"] / milliseconds

    only = (tmp_path / "r", "--label", "process=short_calls", "--estimator", "windows")
    majority = rows(*only)["quiet_majority"]
    [service] = rows(*only, by="service").values()
    print(f"share {majority['share']:.3f}, {faults(majority)}")
    print(f"service {faults(service)}, perf stat {truth:.1f}")
    assert majority["share"] == pytest.approx(0.8, abs=0.08)
    assert faults(majority)["blurred"]
    assert not faults(service)["blurred"]
    assert faults(service)["value"] == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("majority", [0, 3])
def test_short_calls_get_their_own_rates_from_event_samples(tmp_path, majority):
    truth = record(tmp_path / "r", WORKLOADS / "calls", 15, 4, majority)
    measured = rows(tmp_path / "r")
    assert truth["none"]["share"] == pytest.approx(0.8 if majority else 0.33, abs=0.1)
    for name, true in truth.items():
        figure = faults(measured[name])
        print(f"{name}: {figure}, truly {true}")
        assert figure["estimator"] == "events" and not figure["blurred"]
        assert figure["value"] == pytest.approx(true["faults_per_ms"], rel=0.1, abs=0.5)


def test_callers_get_their_own_rates(tmp_path):
    truth = record(tmp_path / "r", WORKLOADS / "callers", 6)
    measured = rows(tmp_path / "r", "--inclusive")
    for name, true in truth.items():
        print(f"{name}: {faults(measured[name])}, truly {true}")
        assert faults(measured[name])["value"] == pytest.approx(true["faults_per_ms"], rel=0.1,
                                                                abs=0.5)


@pytest.mark.parametrize("burst_ms, silence_ms, asleep", [(5, 95, 0), (200, 800, 1)])
def test_bursts_get_their_true_total(tmp_path, burst_ms, silence_ms, asleep):
    truth = record(tmp_path / "r", WORKLOADS / "bursts", 4, burst_ms, silence_ms, asleep)
    [row] = rows(tmp_path / "r", "--label", "process=bursts", "--weight", "page-faults",
                 by="service").values()
    print(f"{row['weight:count']}, {faults(row)} for {row['cpu_seconds']} s, truly {truth}")
    assert row["weight:count"]["value"] == pytest.approx(sum(truth.values()), rel=0.05)


@pytest.mark.parametrize("workload, seconds", [("gcc", 12), ("node", 5)])
def test_real_programs_have_the_faults_that_perf_records(workload, seconds):
    c = fault_bench.measure(workload, seconds)
    print(c)
    assert c.unblurred > 0.9
    assert c.total["low"] <= c.counted <= c.total["high"]
    assert c.counts.compared >= 10 and len(c.counts.misses) <= 0.15 * c.counts.compared


def test_long_calls_are_not_blurred(tmp_path):
    truth = record(tmp_path / "r", WORKLOADS / "turns", 4, 3000)
    measured = rows(tmp_path / "r")
    assert [faults(measured[name])["blurred"] for name in truth] == [False] * 3
    assert [faults(measured[name])["estimator"] for name in truth] == ["windows"] * 3
    assert faults(measured["dense_faults"])["cross_check"]["agrees"]


def test_a_counters_own_probe_effect_is_subtracted(tmp_path):
    record(tmp_path / "r", WORKLOADS / "turns", 3, flags=("-e", "cpu-clock"))
    clock = rows(tmp_path / "r")["no_faults"]["metrics"]["cpu_clock_per_ms"]
    print(clock)
    assert clock["low"] < 1e6 < clock["high"] < 2e6
    # This counter is time itself, so its probe effect is known by another way.
    sampling = batches.decode(batches.split((tmp_path / "r").read_bytes())[-1]).sampling
    [counter] = [c for c in sampling.groups[0].counters if c.name == "cpu-clock"]
    assert 0.25 < counter.probe.mean / sampling.probe_ns.mean < 4


def plain(module, name):
    """One spelling for a function that has several, or none."""
    if module == "[vdso]":
        return module  # perf cannot always read its symbols
    if nameless := re.search(r"0x([0-9a-f]+)$", name):
        return hex(int(nameless[1], 16))
    return re.sub(r"^_+(GI_+)?(libc_)?|@.*", "", name)


def test_redis_has_the_leaves_that_perf_reports(tmp_path, start):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    redis = start(tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "",
                  cwd=tmp_path)
    redis.says("Ready to accept")
    start("timeout", 40, tool("redis-benchmark"), "-h", "127.0.0.1", "-p", port, "-q", "-n",
          20000000, "-P", 8, "-r", 100000, "-t", "set")
    perf = start(tool("perf"), "record", "-N", "-e", "cpu-clock", "-F", 997, "-p", redis.pid, "-o",
                 tmp_path / "perf.data", "--", "sleep", 15)
    saccade("record", "-o", tmp_path / "r", "-p", redis.pid, "--duration", "15s")
    perf.wait()

    report = subprocess.check_output([tool("perf"), "report", "-i", tmp_path / "perf.data", "-n",
                                      "--stdio", "--sort", "dso,symbol"], text=True)
    theirs, ours = Counter(), Counter()
    for count, module, name in re.findall(r"^ +[\d.]+% +(\d+) +(\S+) +\[.\] (\S+)", report, re.M):
        theirs[plain(module, name)] += int(count)
    for row in ask("report", tmp_path / "r", "--by", "leaf")["rows"]:
        ours[plain(row["module"], row["leaf"])] += row["samples"]
    n, m = ours.total(), theirs.total()
    assert min(n, m) > 1000

    hottest = {name for side in (ours, theirs) for name, _ in side.most_common(10)}
    for name in sorted(hottest, key=lambda name: -theirs[name]):
        a, b = ours[name], theirs[name]
        pooled = (a + b) / (n + m)
        error = math.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m))
        print(f"{name}: {a / n:.2%}, perf {b / m:.2%}, {(a / n - b / m) / error:+.1f} errors")
        assert a / n == pytest.approx(b / m, abs=4.5 * error), name
