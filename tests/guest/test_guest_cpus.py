"""CPUs that come and go, unlike cores, and the oldest kernel."""
import pytest

import guest_machine
import recordings
from guest_machine import USUAL_EVENTS, Boot

CPU = "/sys/devices/system/cpu/cpu"
# Emulated CPUs take turns on one clock, so everything else stays on CPU 0, and mostly asleep.
HOTPLUG = f"""
phase() {{ ln $WORK $1; time -f %e -o $1.elapsed taskset $2 ./$1 $WORK_ARGUMENTS; }}
phase before 2
echo 0 >{CPU}1/online; sleep 1; echo 1 >{CPU}1/online; sleep 1
phase returned 2
echo 0 >{CPU}1/online; echo 1 >{CPU}1/online; sleep 1
phase bounced 2
echo 1 >{CPU}2/online; sleep 1
phase added 4
"""
PHASES = ["before", "returned", "bounced", "added"]

# Two PMUs in sysfs, for the one that there is.
HYBRID = """
devices=/sys/bus/event_source/devices
for kind in big:0 little:1; do
    folder=/fake/cpu_${kind%:*}
    mkdir -p $folder
    cp -rL $devices/armv8*/format $devices/armv8*/events $devices/armv8*/type $folder
    echo ${kind#*:} >$folder/cpus
done
mount --bind /fake $devices
echo '[{"MetricName": "own", "MetricExpr": "instructions / cycles", "Unit": "cpu_big"},
       {"MetricName": "own", "MetricExpr": "cycles / instructions", "Unit": "cpu_little"},
       {"MetricName": "big_only", "MetricExpr": "cpu_big@event=8@ / cycles"}]' >/hybrid.json
"""
ON_BOTH = "sh -c 'taskset 1 ratios compute 200; taskset 2 ratios compute 200'"
LITTLE_LATE = f"sh -c 'echo 1 >{CPU}1/online; sleep 1; taskset 2 ratios compute 200'"


def hotplug(work, arguments, engine):
    return {
        # One CPU's interrupt can span another's turn, and the kernel would then lower its limit.
        "unthrottle": "echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent",
        "sparse": f"echo 0 >{CPU}2/online; cat /sys/devices/system/cpu/online",
        "record": f"WORK={work} WORK_ARGUMENTS='{arguments}' taskset 1 "
                  f"saccade record --engine {engine} {USUAL_EVENTS} -o hotplug -- sh /hotplug",
        "hotplug": "saccade report hotplug --by process,function --format json",
        **{phase: f"cat {phase}.elapsed" for phase in PHASES},
        "overhead": "saccade overhead hotplug --format json",
        "dmesg": "dmesg",
    }


def boot_x86(kernel):
    todo = {"turns": f"taskset 1 saccade record {USUAL_EVENTS} -o turns -- turns 3 1500",
            "report": "saccade report turns --format json",
            "doctor": "taskset 1 saccade doctor --format json",
            **hotplug("/bin/turns", "0.4", "timer")}
    return guest_machine.run_all(kernel, todo, cpus=4, files={"/hotplug": HOTPLUG.encode()})


def boot_arm64(kernel):
    # A pair cannot be set apart exactly on a CPU that runs only in the agent's pauses.
    record = "taskset 1 saccade record --engine module --metrics-file /hybrid.json"
    todo = {
        **hotplug("/bin/ratios", "compute 350", "pair"),
        "fake": f"echo 0 >{CPU}2/online; echo 0 >{CPU}3/online; sh -e /hybrid",
        "insmod": "insmod /lib/saccade.ko",
        "record both": f"{record} -o both -- {ON_BOTH}",
        "together": "saccade report both --format json",
        "table": "saccade report both",
        "apart": "saccade report both --function compute --by core_type --format json",
        "list": "saccade metrics --metrics-file /hybrid.json -M big_only --format json",
        "record late": f"echo 0 >{CPU}1/online; {record} -o late -- {LITTLE_LATE}",
        "late": "saccade report late --function compute --by core_type --format json",
    }
    return guest_machine.run_all(kernel, todo, cpus=4, fetch=["both"],
                                 files={"/hotplug": HOTPLUG.encode(), "/hybrid": HYBRID.encode()})


ARM64 = guest_machine.module_kernels()[-1]
BOOTS = {ARM64: Boot(boot_arm64, ARM64),
         **{kernel: Boot(boot_x86, kernel) for kernel in guest_machine.x86_kernels()}}


@pytest.fixture
def guest(kernel):
    return BOOTS[kernel].result()


@pytest.fixture
def hybrid():
    guest = BOOTS[ARM64].result()
    assert guest["record both"].status == 0, guest["fake"].err + guest["record both"].err
    return guest


@pytest.mark.parametrize("kernel", [*guest_machine.x86_kernels(), ARM64])
def test_a_cpu_that_returns_or_is_added_is_sampled_with_names(guest):
    assert guest["sparse"].out == "0-1,3"
    assert guest["record"].status == 0, guest["record"].err
    answer = guest["hotplug"].json()
    for phase in PHASES:
        rows = [row for row in answer["rows"] if row["process"] == phase]
        # The work takes 0.4 s. In main, the workload first times itself for as long as it needs.
        assert sum(row["cpu_seconds"] for row in rows if row["function"] != "main") > 0.33, phase
        # A CPU also counts some of the agent's turns on another, but never more than has passed.
        assert sum(row["cpu_seconds"] for row in rows) < float(guest[phase].out) + 0.02, phase
        assert sum(row["cpu_seconds"] for row in rows if row["module"] == phase) > 0.2, phase
    assert answer["losses"]["cpu_unsampled"] >= 3
    assert {record["cpu"] for record in guest["overhead"].json()["records"]} == {0, 1, 2, 3, None}
    assert "WARNING: CPU" not in guest["dmesg"].out


@pytest.mark.parametrize("kernel", guest_machine.x86_kernels())
def test_the_timer_engine_is_right_on_x86_back_to_the_oldest_kernel(guest):
    assert guest["doctor"].json()["engine"] == "timer"
    rows = {row["function"]: row for row in guest["report"].json()["rows"]}
    for function, truth in guest["turns"].json().items():
        assert rows[function]["share"] == pytest.approx(truth["share"], abs=0.04)
        assert rows[function]["metrics"]["faults_per_ms"]["value"] == pytest.approx(
            truth["faults_per_ms"], rel=0.1)


def test_each_kind_of_core_has_its_own_groups_and_formulas(hybrid):
    rows = {row["core_type"]: row["metrics"] for row in hybrid["apart"].json()["rows"]}
    groups = recordings.read(hybrid.files["both"])[0].sampling.groups
    assert [group.core_type for group in groups] == ["cpu_big", "cpu_little"]
    slowness = guest_machine.CYCLES_PER_INSTRUCTION
    assert rows["cpu_big"]["own"]["value"] == pytest.approx(1 / slowness, rel=0.05)
    assert rows["cpu_little"]["own"]["value"] == pytest.approx(slowness, rel=0.05)
    assert "counts only on cpu_big" in rows["cpu_little"]["big_only"]["reason"]
    assert "core_types" not in rows["cpu_big"]["ipc"]
    listed, = hybrid["list"].json()["metrics"]
    assert {pmu: outcome["status"] for pmu, outcome in listed["core_types"].items()} == {
        "cpu_big": "available", "cpu_little": "unavailable"}


def test_a_figure_from_unlike_cores_says_so(hybrid):
    metrics = hybrid["together"].json()["rows"][0]["metrics"]
    assert metrics["ipc"]["core_types"] == ["cpu_big", "cpu_little"]
    assert metrics["big_only"]["coverage"] == pytest.approx(0.5, abs=0.1)
    assert "core_types" not in metrics["faults_per_ms"]
    assert "from unlike cores" in hybrid["table"].out


def test_a_kind_of_core_that_comes_online_later_is_calibrated_then(hybrid):
    assert hybrid["record late"].status == 0, hybrid["record late"].err
    assert "cpu_little" not in hybrid["record late"].err
    row, = hybrid["late"].json()["rows"]
    assert row["core_type"] == "cpu_little"
    assert row["metrics"]["own"]["value"] == pytest.approx(guest_machine.CYCLES_PER_INSTRUCTION,
                                                           rel=0.05)
