"""More events than counters, in every spelling; and doctor --verify."""
import json
import re

import pytest

import counters
import guest_machine
import recordings

PMU_COUNTERS = 7
CYCLES_PER_INSTRUCTION = 2**counters.SHIFT

# The emulator counts only instructions (8) and cycles (0x11), so these are all one truth, reached
# through 14 events: the share of a function's time that is in user mode.
USER_SHARE = {
    "generic": "instructions:u / instructions",
    "raw": "r08:u / r8",
    "terms": "cpu@event\\=0x11@u / cpu@event=17@",
    "kernels": "1 - inst_retired:k / inst_retired",
    "libpfm": "arm_n1::CPU_CYCLES:u / arm_n1::CPU_CYCLES",
    "listed": "MY.WORK:u / (MY.WORK:u + MY.WORK:k)",
    "mixed": "d_ratio(cycles:u, cycles) if #num_cpus > 0 else stalled-cycles-backend",
}
FILES = {
    "/metrics.json": json.dumps([{"MetricName": name, "MetricExpr": text, "ScaleUnit": "100%"}
                                 for name, text in USER_SHARE.items()]).encode(),
    "/events.json": json.dumps([{"EventName": "MY.WORK", "EventCode": "0x8"}]).encode(),
}
OWN = "--metrics-file /metrics.json --events-file /events.json"
WIDE = "--formula wide=r8:u+r8:k+r11:u+r11:k+r8"
ODD = ("--formula by_zero=cycles/stalled-cycles-backend --formula refills=r03/cycles "
       f"{WIDE} -M by_zero,refills,wide,ipc")


def profile(name, command, rounds):
    """Without event samples, whose first periods can stop a group as a rival would."""
    return {f"record {name}": f"{command} --rate 1999 --event-rate 0 -o {name} "
                              f"-- ratios run {rounds}",
            name: f"saccade report {name} --format json"}


def boot(kernel):
    best = "module" if kernel in guest_machine.module_kernels() else "pair"
    todo = {
        "unthrottle": "echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent",
        "insmod": "insmod /lib/saccade.ko",
        "truth": counters.TRUTH,
        **profile("roomy", f"saccade record --engine {best} {OWN}", 300),
        **profile("crowded", f"rival 2 saccade record --engine timer {OWN}", 300),
        **profile("odd", f"rival 2 saccade record --engine pair {ODD}", 30),
        "list": f"rival 2 saccade metrics --engine pair {OWN} {WIDE} --format json",
        "typo": "saccade record -e inst_retierd -- true",
        "verify": "saccade doctor --verify --duration 400ms --window 300us --format json",
    }
    return guest_machine.run_all(kernel, todo, shift=counters.SHIFT, files=FILES,
                                 fetch=["roomy", "crowded"])


BOOTS = {kernel: guest_machine.Boot(boot, kernel) for kernel in guest_machine.kernels()}


@pytest.fixture(scope="module", params=guest_machine.kernels())
def guest(request):
    return BOOTS[request.param].result()


def figures(guest, name, function):
    assert guest[f"record {name}"].status == 0, guest[f"record {name}"].err
    return next(row for row in guest[name].json()["rows"] if row["function"] == function)["metrics"]


@pytest.mark.parametrize("name", ["roomy", "crowded"])
def test_with_more_events_than_counters_every_metric_has_its_true_value(guest, name):
    for function, ipc in counters.read_truth(guest["truth"].out).items():
        for metric in USER_SHARE:
            figure = figures(guest, name, function)[metric]
            assert figure["value"] == pytest.approx(100 * CYCLES_PER_INSTRUCTION * ipc, abs=3), (
                function, metric)
            assert "coverage" not in figure
    assert guest[name].json()["windows"]["rejected"]["counters_stopped"] == 0


@pytest.mark.parametrize("name, free", [("roomy", PMU_COUNTERS), ("crowded", PMU_COUNTERS - 2)])
def test_each_metric_comes_from_one_group_that_fits(guest, name, free):
    sampling = recordings.read(guest.files[name])[0].sampling
    groups = [{c.name for c in group.counters} - {"page-faults"} for group in sampling.groups]
    assert len(set.union(*groups)) >= 14 > 1.5 * free
    assert max(map(len, groups)) <= free - (sampling.engine == "pair")
    assert sum(group.share for group in sampling.groups) == pytest.approx(1)
    for metric in sampling.metrics:
        if metric.name in USER_SHARE:
            events = {word.replace("\\", "").replace("@", "/")
                      for word in re.findall(r"\b[A-Za-z][\w.:@\\=]+(?![\w(])", metric.formula)}
            assert len(events) == 2 and any(events <= group for group in groups), metric


def test_what_cannot_be_counted_is_null_with_its_reason(guest):
    metrics = figures(guest, "odd", "compute")
    assert metrics["ipc"]["value"] == pytest.approx(1 / CYCLES_PER_INSTRUCTION, rel=0.02)
    assert "division by zero: stalled-cycles-backend" in metrics["by_zero"]["reason"]
    assert "r03: this CPU does not count it" in metrics["refills"]["reason"]
    assert "too few free hardware counters" in metrics["wide"]["reason"]
    assert "wide will be null" in guest["record odd"].err


def test_the_list_of_metrics_agrees(guest):
    listed = {metric["name"]: metric for metric in guest["list"].json()["metrics"]}
    assert {listed[name]["status"] for name in (*USER_SHARE, "ipc")} == {"available"}
    assert listed["mixed"]["events"] == ["cycles:u", "cycles"]
    assert "too few free hardware counters" in listed["wide"]["reason"]
    assert "0x414fd0c1" in listed["retiring"]["reason"]


def test_an_unknown_event_gets_the_nearest_of_this_cpus_names(guest):
    assert guest["typo"].status == 2
    assert "did you mean inst_retired" in guest["typo"].err


def test_verify_finds_every_engine_right_and_recommends_the_first(guest):
    doctor = guest["verify"].json()
    runs = {run["engine"]: run for run in doctor["verify"]["runs"]}
    assert list(runs) == ["module", "pair", "timer"]
    assert doctor["verify"]["recommended"]["engine"] == doctor["engine"]
    if doctor["engine"] != "module":
        assert "not loaded" in runs.pop("module")["reason"]
    for run in runs.values():
        kernels = {kernel["name"]: kernel["metrics"] for kernel in run["kernels"]}
        assert run["ok"]
        assert all(abs(metrics["ipc"]["error"]) < 0.05 for metrics in kernels.values())
        assert list(kernels) == ["divides", "branches", "chase", "no-ops", "faults"]
        assert kernels["chase"]["ipc"]["truth"] == pytest.approx(1 / CYCLES_PER_INSTRUCTION, 0.01)
        assert kernels["faults"]["faults_per_ms"]["value"] > 20
        assert kernels["divides"]["faults_per_ms"]["value"] == 0


def test_verify_finds_short_calls_blurred_in_windows_and_apart_in_event_samples(guest):
    verify = guest["verify"].json()["verify"]
    assert verify["estimators"]["windows"]["ok"]
    assert [run["engine"] for run in verify["short_runs"]] == [
        run["engine"] for run in verify["runs"] if "kernels" in run]
    for run in verify["short_runs"]:
        windows, events = (run[by]["kernels"][-1]["metrics"]["faults_per_ms"]
                           for by in ("by_windows", "by_events"))
        # There are about 150 time samples in all, and the kernel may keep too few windows.
        assert windows["value"] is None or (windows["verdict"] == "blurred"
                                            and windows["error"] < -0.4)
        assert events["verdict"] != "wrong" and events["value"] > 0.4 * events["truth"]
        assert [kernel["metrics"]["faults_per_ms"]["value"]
                for kernel in run["by_events"]["kernels"][:-1]] == [0] * 4
        assert run["skid"]["page-faults"]["value"] == 0
