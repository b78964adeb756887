"""Exact counts on a PMU with seven counters, and on the oldest kernel."""
import json
import re

import pytest

import guest_machine
from guest_machine import USUAL_EVENTS, Boot

EVENTS = "-e cycles,instructions,instructions:u"
STAT = "saccade stat --format json"
CPU1 = "/sys/devices/system/cpu/cpu1/online"


def beside_perf(flags="", scope="-p $!"):
    return (f"mkfifo gate; brood 100 gate & sleep 0.2; echo $! >/cg/brood/cgroup.procs; "
            f"{STAT} {EVENTS},page-faults {flags} -p $! -- perf stat -x, {EVENTS},page-faults "
            f"{flags} {scope} -- sh -c 'echo >gate; cat gate; sleep 0.2'; kill $!; rm gate")


def sixteen(tool):
    """All watch one process, which starts once they do."""
    return ("mkfifo gate; (read x <gate; exec ratios compute 300) & pid=$!; for i in $(seq 16); do "
            f"{tool} -p $pid -o out.$i -- sh -c \"touch ready.$i; until [ -e over ]; do sleep 0.5; "
            "done\" & done; until [ $(ls | grep -c ready) = 16 ]; do sleep 1; done; echo >gate; "
            "wait $pid; touch over; wait; cat out.*; rm gate over ready.* out.*")


def boot_arm64(kernel):
    return guest_machine.run_all(kernel, {
        "mount": "mkdir /cg; mount -t cgroup -o perf_event none /cg; mkdir /cg/brood",
        "tree": beside_perf(),
        "to the end": beside_perf(scope="--no-scale -a -G brood"),
        "alone": beside_perf("--no-inherit"),
        "ours": sixteen(f"{STAT} {EVENTS}"),
        "perfs": sixteen(f"perf stat -x, {EVENTS}"),
        "few": f"{STAT} -e instructions:u -- ratios compute 300",
        "crowded": f"{STAT} -e instructions:u,r8:u,r8:k,r8,r11,r11:u,r11:k,instructions:k,cycles:k,"
                   "cycles:u -- ratios compute 300",
        "totals": f"saccade record -a --totals {USUAL_EVENTS} -o totals -- "
                  f"{STAT} -e cycles,instructions -- ratios compute 1500",
        "report": "saccade report totals --by service --format json",
    }, perf=True)


def boot_x86(kernel):
    return guest_machine.run_all(kernel, {
        **{pages: f"{STAT} -e page-faults -- brood {pages}" for pages in (1, 21)},
        "cgroup": "mkdir /cg; mount -t cgroup2 none /cg; mkdir -p /cg/a.service/b; "
                  f"saccade record -a --totals {USUAL_EVENTS} -o totals -- {STAT} -e page-faults "
                  "-G a.service -- sh -c 'echo 0 >/cg/a.service/b/cgroup.procs; brood 21'",
        "report": "saccade report totals --service a --by service --format json",
        "hotplug": f"taskset 1 {STAT} -e page-faults -I 1000 -o lines -- sh -c 'echo 0 >{CPU1}; "
                   f"echo 1 >{CPU1}; taskset 2 turns 0.1; sleep 2; taskset 2 brood 21' >/dev/null; "
                   "cat lines",
    }, cpus=2)


BOOTS = {kernel: Boot(boot_arm64, kernel) for kernel in guest_machine.kernels()}
BOOTS |= {kernel: Boot(boot_x86, kernel) for kernel in guest_machine.x86_kernels()}
on_arm64 = pytest.mark.parametrize("kernel", guest_machine.kernels())
on_x86 = pytest.mark.parametrize("kernel", guest_machine.x86_kernels())


def lines(result):
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines() if '"mode"' in line]


def counts(result):
    [line] = lines(result)
    assert line["mode"] == "shared", line
    return {name: event["value"] for name, event in line["events"].items()}


@on_arm64
@pytest.mark.parametrize("case", ["tree", "to the end", "alone"])
def test_a_tree_of_a_thousand_tasks_has_the_counts_of_perf(kernel, case):
    result = BOOTS[kernel].result()[case]
    ours = counts(result)
    theirs = {name: int(count) for count, name in re.findall(r"^(\d+),,([^,]+)", result.err, re.M)}
    print(ours, theirs)
    assert (theirs["page-faults"] > 100000) == (case != "alone")
    assert ours["page-faults"] == pytest.approx(theirs["page-faults"], rel=0.002)
    assert ours["instructions:u"] == pytest.approx(theirs["instructions:u"], rel=0.01)
    # perf follows a task to its very end only by its cgroup.
    if case == "to the end":
        assert ours["instructions"] == pytest.approx(theirs["instructions"], rel=0.01)
    else:
        assert ours["instructions"] > 0.99 * theirs["instructions"]


@on_arm64
def test_sixteen_runs_take_no_turns_where_sixteen_of_perf_do(kernel):
    guest = BOOTS[kernel].result()
    ours = [line["events"] for line in lines(guest["ours"])]
    perfs = [float(share) for share in re.findall(r",instructions,\d+,([\d.]+)",
                                                  guest["perfs"].out)]
    print("perf counted for", perfs)
    assert len(ours) == len(perfs) == 16 and max(perfs) < 50
    assert {event["running"] for events in ours for event in events.values()} == {1}
    assert len({events["instructions:u"]["value"] for events in ours}) == 1
    assert not guest["ours"].err


@on_arm64
def test_more_events_than_counters_take_turns_and_say_so(kernel):
    guest = BOOTS[kernel].result()
    event = lines(guest["crowded"])[0]["events"]["instructions:u"]
    assert 0.3 < event["running"] < 0.9
    assert event["value"] == pytest.approx(counts(guest["few"])["instructions:u"], rel=0.05)


@on_arm64
def test_the_agents_totals_agree_with_stat_and_leave_the_windows_their_counters(kernel):
    guest = BOOTS[kernel].result()
    report, truth = guest["report"].json(), counts(guest["totals"])
    [row] = [row for row in report["rows"] if row["service"] == "ratios"]
    exact = row["totals:exact"]
    for name, count in truth.items():
        assert exact["events"][name] == {"value": pytest.approx(count, rel=0.01), "running": 1}
    assert row["metrics"]["ipc"]["value"] == pytest.approx(exact["metrics"]["ipc"]["value"],
                                                           rel=0.1)
    assert report["windows"]["rejected"]["counters_stopped"] == 0


@on_x86
def test_tasks_cgroups_and_services_count_on_each_kernel(kernel):
    guest = BOOTS[kernel].result()
    few, many, cgroup = (counts(guest[key])["page-faults"] for key in (1, 21, "cgroup"))
    # Where the program lands in memory costs each of its forks a fault more or less.
    assert many - few == pytest.approx(20 * 1001, rel=0.1)
    assert cgroup == pytest.approx(many, rel=0.1)
    exact = guest["report"].json()["rows"][0]["totals:exact"]
    assert exact["events"]["page-faults"]["value"] == cgroup


@on_x86
def test_a_cpu_that_has_been_offline_is_marked_and_then_counted_again(kernel):
    guest = BOOTS[kernel].result()
    faults = [line["events"]["page-faults"] for line in lines(guest["hotplug"])]
    assert min(event["running"] for event in faults[:2]) < 1
    assert {event["running"] for event in faults[2:]} == {1}
    assert sum(event["value"] for event in faults[2:]) > 20 * 1001
