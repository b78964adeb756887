"""The timer engine with hardware counters, on each kernel that scripts/guest has fetched.

Any change to the programs moves the samples, so the tolerances allow for chance even though a
run repeats exactly.
"""
import pytest

import guest_machine
from guest_machine import USUAL_EVENTS, Boot

FUNCTIONS = ["compute", "call_seldom", "call_often", "fault_often"]
EMULATED_IPC = 1 / guest_machine.CYCLES_PER_INSTRUCTION
TOLERANCE = 0.08
PINNED = "so they are pinned"
NOT_COUNTED = "this CPU does not count it"

# quirks.c says what these do.
STALLS = "LD_PRELOAD=/lib/quirks.so QUIRK_KERNEL_STALLS=1"
REFUSAL = "QUIRK_NO_READ_VALUE=1"


def profile(name, prefix, rounds, flags=f"--rate 997 {USUAL_EVENTS}"):
    return {f"record {name}": f"{prefix} saccade record --engine timer {flags} -o {name} "
                              f"-- ratios run {rounds}",
            name: f"saccade report {name} --estimator windows --format json"}


COMMANDS = {
    "doctor": "saccade doctor --engine timer --format json",
    "truth": f"{STALLS} ratios count",
    "missing event": "saccade record -e cache-misses -o missing -- true",
    **profile("bare", "", 150, flags=""),
    **profile("stalls", STALLS, 400),
    **profile("rival", f"{STALLS} rival all", 250),
    **profile("refusal", f"{STALLS} {REFUSAL} rival all", 150),
    "stacks": "saccade report stalls --by stack --format json",
    "leaves": "saccade report stalls --by function,leaf --format json",
}
BOOTS = {kernel: Boot(guest_machine.run_all, kernel, COMMANDS)
         for kernel in guest_machine.kernels()}


@pytest.fixture(scope="module", params=guest_machine.kernels())
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def guest(kernel):
    return BOOTS[kernel].result()


@pytest.fixture(scope="module")
def truth(guest):
    """Each function's figures by plain counting, with no profiler running."""
    counts = guest["truth"].json()
    total_ns = sum(c["ns"] for c in counts.values())
    return {
        name: {
            "ipc": c["instructions"] / c["cycles"],
            "faults_per_ms": 1e6 * c["faults"] / c["ns"],
            "share": c["ns"] / total_ns,
        }
        for name, c in counts.items()
    }


def report(guest, name):
    recorded = guest[f"record {name}"]
    assert recorded.status == 0, recorded.err
    return guest[name].json()


def row_of(answer, function):
    rows = {(row["module"], row["function"]): row for row in answer["rows"]}
    return rows["ratios", function]


def check_figure(answer, function, metric, expected, tolerance=TOLERANCE):
    figure = row_of(answer, function)["metrics"][metric]
    assert figure["value"] == pytest.approx(expected, rel=tolerance), (function, figure)
    assert figure["low"] <= expected <= figure["high"], (function, figure)
    assert figure["estimator"] == "windows"
    assert not figure["blurred"], function
    if expected:
        assert figure["high"] - figure["low"] < 0.6 * expected, "the interval says too little"


def check_every_ipc(answer, truth):
    for function in FUNCTIONS:
        check_figure(answer, function, "ipc", truth[function]["ipc"])


def kept_share(answer):
    """Of the windows that no event sample interrupted."""
    windows = answer["windows"]
    return windows["kept"] / (answer["samples"] - windows["rejected"]["interrupted"])


def stopped_share(answer):
    return answer["windows"]["rejected"]["counters_stopped"] / answer["samples"]


def test_the_functions_differ_enough_to_show_a_mix_up(truth):
    ipcs = sorted(truth[function]["ipc"] for function in FUNCTIONS)
    assert all(higher > 1.3 * lower for lower, higher in zip(ipcs, ipcs[1:])), ipcs
    # Only the kernel's tick interrupts it.
    assert truth["compute"]["ipc"] == pytest.approx(EMULATED_IPC, rel=0.02)
    assert [f for f in FUNCTIONS if truth[f]["faults_per_ms"] > 0] == ["fault_often"]


def test_doctor_finds_the_counters(guest):
    answer = guest["doctor"].json()
    statuses = {metric["name"]: metric["status"] for metric in answer["metrics"]}
    assert answer["engine"] == "timer"
    assert [check for check in answer["checks"] if not check["ok"]] == []
    assert statuses["ipc"] == statuses["faults_per_ms"] == "available"


def test_doctor_says_which_events_the_cpu_lacks(guest):
    metrics = {metric["name"]: metric for metric in guest["doctor"].json()["metrics"]}
    for name in ("cache_mpki", "branch_mpki", "l1d_mpki", "dtlb_mpki"):
        assert metrics[name]["status"] == "unavailable"
        assert NOT_COUNTED in metrics[name]["reason"]


def test_record_refuses_a_named_event_that_the_cpu_lacks(guest):
    result = guest["missing event"]
    assert result.status == 1
    assert f"cannot count cache-misses: {NOT_COUNTED}" in result.err


def test_a_metric_without_its_counter_is_null_with_a_reason(guest):
    figure = row_of(report(guest, "bare"), "compute")["metrics"]["cache_mpki"]
    assert figure["value"] is None
    assert NOT_COUNTED in figure["reason"]


def test_ipc_is_the_emulators_own_with_default_settings(guest):
    answer = report(guest, "bare")
    for function in FUNCTIONS:
        check_figure(answer, function, "ipc", EMULATED_IPC, tolerance=0.01)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_function_gets_its_own_ipc(guest, truth, function):
    check_figure(report(guest, "stalls"), function, "ipc", truth[function]["ipc"])


def test_the_probe_effect_is_subtracted(guest, truth):
    doctor = guest["doctor"].json()
    # The interrupts add cycles and no instructions, so left in they would take this much off.
    unsubtracted_error = doctor["probe_ns"] / doctor["window_ns"]
    assert unsubtracted_error > 0.1
    check_figure(report(guest, "stalls"), "compute", "ipc", truth["compute"]["ipc"],
                 tolerance=unsubtracted_error / 3)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_faults_go_to_the_function_that_caused_them(guest, truth, function):
    check_figure(report(guest, "stalls"), function, "faults_per_ms",
                 truth[function]["faults_per_ms"])


def test_shares_match_the_time_counted(guest, truth):
    answer = report(guest, "stalls")
    for function in FUNCTIONS:
        assert row_of(answer, function)["share"] == pytest.approx(truth[function]["share"],
                                                                  abs=0.04)


def test_nearly_all_windows_are_kept_on_a_quiet_machine(guest):
    answer = report(guest, "stalls")
    assert kept_share(answer) > 0.85 and answer["samples"] > 1200
    assert answer["lost"] == 0
    assert stopped_share(answer) == 0


def test_user_stacks_name_the_callers(guest):
    stacks = [row["stack"] for row in guest["stacks"].json()["rows"]]
    for function in FUNCTIONS:
        ends = {tuple(stack[-3:]) for stack in stacks if stack[-1] == function}
        assert ("main", "take_turns", function) in ends


@pytest.mark.parametrize("kernel_function, causes", [
    ("__arm64_sys_getppid", {"call_seldom", "call_often"}),
    ("__arm64_sys_madvise", {"fault_often"}),
    ("handle_mm_fault", {"fault_often"}),
])
def test_kernel_frames_stand_under_their_cause(guest, kernel_function, causes):
    stacks = [row["stack"] for row in guest["stacks"].json()["rows"]]
    callers = {name for stack in stacks if kernel_function in stack for name in stack}
    assert callers & set(FUNCTIONS) == causes


def test_kernel_leaves_are_named(guest):
    rows = [row for row in guest["leaves"].json()["rows"] if row["function"] in FUNCTIONS]
    in_kernel = {(row["function"], row["leaf"]) for row in rows if row["leaf_module"] == "[kernel]"}
    assert {row["leaf_module"] for row in rows} == {"ratios", "[kernel]"}
    assert [leaf for _, leaf in in_kernel if "+0x" in leaf] == []
    # The helper that getppid() spends its time in.
    assert {function for function, leaf in in_kernel if leaf == "__task_pid_nr_ns"} == {
        "call_seldom", "call_often"}


def test_a_rival_for_the_pmu_spoils_no_figure(guest, truth):
    check_every_ipc(report(guest, "rival"), truth)


def test_windows_are_rejected_while_a_rival_has_the_pmu(kernel, guest):
    answer = report(guest, "rival")
    # Some releases of later kernels refuse the helper themselves; the rival then gets no turn.
    if PINNED in guest["record rival"].err and not kernel.startswith("6.1."):
        assert stopped_share(answer) == 0
    else:
        assert 0.3 < stopped_share(answer) < 0.7


def test_plain_reads_take_over_when_the_kernel_refuses_the_helper(guest, truth):
    answer = report(guest, "refusal")
    assert PINNED in guest["record refusal"].err
    check_every_ipc(answer, truth)
    check_figure(answer, "fault_often", "faults_per_ms", truth["fault_often"]["faults_per_ms"],
                 tolerance=0.12)


def test_plain_reads_keep_the_pmu_from_a_rival(guest):
    answer = report(guest, "refusal")
    assert kept_share(answer) > 0.85
    assert stopped_share(answer) == 0
