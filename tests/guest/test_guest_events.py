"""Event samples of hardware counters.

Starting a recording is what takes time here, so the engines and kernels share the cases out.
"""
import json
import math

import pytest

import guest_machine
import recordings

OLD, NEW = guest_machine.kernels()[0], guest_machine.module_kernels()[-1]
SHORT = ["compute", "call_kernel", "fault"]
# With their tolerances. At the event rate that a cross-check needs here, every fault overflows, and
# that call really slows fault_often, in windows too, by about 5%. Chance adds 1.5%, as a deviation.
LONG = {"compute": 0.05, "call_seldom": 0.05, "call_often": 0.05, "fault_often": 0.1}
FAITHLESS = "this PMU's interrupts for it come late or not at all"

# quirks.c says what these do.
QUIRKS = "LD_PRELOAD=/lib/quirks.so"
STALLS = f"{QUIRKS} QUIRK_KERNEL_STALLS=1"
# The workload draws random numbers, and must not be the one that waits for entropy.
PREPARE = ("echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent; head -c1 /dev/random; "
           "insmod /lib/saccade.ko")

# An instruction takes 2 ns, and a call about 6 us.
SHIFT = 1
CALLS = 330_000
RATIOS = "--event-rate 10000 --formula faults=page-faults/cycles -M ipc,faults"

# One truth, the share of user mode, through more events than there are counters.
USER_SHARES = {"a": "cycles:u/cycles", "b": "instructions:u/instructions", "c": "r8:u/r8",
               "d": "r11:u/r11", "e": "inst_retired:u/inst_retired"}
ROTATING_RATE = 8000
ROTATING = (f"--event-rate {ROTATING_RATE} -M {','.join(USER_SHARES)} "
            + " ".join(f"--formula {name}={text}" for name, text in USER_SHARES.items()))

# At the usual speed. Cycles in the kernel are rare, and then a hundred times as many.
STORM_RATE, STORM_EVENT_RATE, STORM_PART_S = 199, 200, 0.2
STORMS = """
ln /bin/flurry tended; ./tended storm 4000 2000 >tended.json
ln /bin/flurry alone; ./alone storm 12000 2000 $PPID >alone.json
"""


def profile(name, prefix, flags, workload, **reports):
    return {f"record {name}": f"{prefix} saccade record {flags} -o {name} -- {workload}",
            name: f"saccade report {name} --format json",
            **{f"{name} {key}": f"saccade report {name} {more} --format json"
               for key, more in reports.items()}}


def short_calls(engine):
    # A timer's handlers count as the workload's cycles, and those have to share the event rate.
    rate, calls = (199, CALLS * 3 // 2) if engine == "timer" else (3989, CALLS)
    return profile(engine, STALLS, f"--engine {engine} --rate {rate} {RATIOS}",
                   f"flurry total {calls}", windows="--estimator windows",
                   counts="--focus shuffle --weight instructions")


def storms(engine):
    flags = (f"--engine {engine} --rate {STORM_RATE} --event-rate {STORM_EVENT_RATE} "
             "--formula kernel=cycles:k/cycles -M kernel")
    return {**profile("storms", "", flags, "sh /storms", windows="--by process,function "
                      "--estimator windows", events="--by process,function --estimator events"),
            "tended": "cat tended.json", "alone": "cat alone.json", "dmesg": "dmesg"}


PUNCTUAL = {
    NEW: short_calls("module") | short_calls("timer"),
    OLD: {**short_calls("pair"),
          **profile("rival", f"{STALLS} rival all", f"--engine timer --rate 499 {RATIOS}",
                    f"flurry run {CALLS}", counts="--focus shuffle"),
          **profile("rotating", f"{QUIRKS} QUIRK_NO_READ_VALUE=1",
                    f"--engine pair --rate 1999 {ROTATING}", f"flurry run {CALLS}",
                    whole="--by process --estimator events")},
}
LATE = {
    NEW: {**storms("module"),
          **profile("unproven", f"{QUIRKS} QUIRK_NO_TRIAL=1", "-M ipc --interval 1m",
                    "ratios compute 2000")},
    OLD: {**storms("pair"),
          "truth": f"{STALLS} ratios count",
          **profile("long", STALLS, "--engine pair --rate 997 --formula user=cycles:u/cycles "
                    "-M ipc,user,faults_per_ms", "ratios run 200"),
          **profile("brief", STALLS, "--rate 997 -M ipc", "flurry run 10000",
                    events="--estimator events"),
          "weighed": "saccade report brief --weight instructions"},
}


def plan(kernel, commands, **options):
    return guest_machine.Boot(guest_machine.run_all, kernel, {"prepare": PREPARE, **commands},
                              **options)


BOOTS = {("punctual", kernel): plan(kernel, {"truth": f"{STALLS} flurry count 6400", **todo},
                                    shift=SHIFT, punctual=True)
         for kernel, todo in reversed(PUNCTUAL.items())}
BOOTS |= {("late", kernel): plan(kernel, todo, files={"/storms": STORMS.encode()},
                                 fetch=["storms", "long"])
          for kernel, todo in LATE.items()}


def punctual(name):
    kernel = next(kernel for kernel, todo in PUNCTUAL.items() if name in todo)
    return checked(BOOTS["punctual", kernel].result(), name)


def late(name, kernel=OLD):
    return checked(BOOTS["late", kernel].result(), name)


def checked(guest, name):
    assert guest[f"record {name}"].status == 0, guest[f"record {name}"].err
    return guest


def figure(result, function, metric, **labels):
    return next(row for row in result.json()["rows"]
                if ({"function": function} | labels).items() <= row.items())["metrics"][metric]


def true_ipc(guest, function):
    counts = guest["truth"].json()[function]
    return counts["instructions"] / counts["cycles"]


def check_by_events(found, truth, tolerance=0.1):
    print(f"{found['value'] / truth - 1:+.1%}")
    assert (found["estimator"], found["blurred"]) == ("events", False)
    assert found["value"] == pytest.approx(truth, rel=tolerance)


def check_short_ratios(guest, name, tolerance=0.1):
    for function in SHORT:
        check_by_events(figure(guest[name], function, "ipc"), true_ipc(guest, function), tolerance)
    counts = guest["truth"].json()["fault"]
    check_by_events(figure(guest[name], "fault", "faults"), counts["faults"] / counts["cycles"],
                    tolerance)
    assert figure(guest[name], "compute", "faults")["value"] == 0


with_each_engine = pytest.mark.parametrize("engine", ["module", "pair", "timer"])
# Linux 6.10 changed which overflows count toward a fuse.
on_each_kernel = pytest.mark.parametrize("kernel", LATE)


def test_the_short_functions_are_short_and_differ():
    guest = punctual("pair")
    ipcs = sorted(true_ipc(guest, function) for function in SHORT)
    assert all(higher > 1.3 * lower for lower, higher in zip(ipcs, ipcs[1:])), ipcs
    assert all(counts["ns"] / 6400 < 10_000 for counts in guest["truth"].json().values())


@with_each_engine
def test_short_functions_get_their_own_ratios_from_event_samples(engine):
    check_short_ratios(punctual(engine), engine)


@with_each_engine
def test_windows_alone_mix_short_functions_up_and_say_so(engine):
    guest = punctual(engine)
    for function in ("compute", "call_kernel"):
        found = figure(guest[f"{engine} windows"], function, "ipc")
        print(f"{found['value'] / true_ipc(guest, function) - 1:+.1%}")
        assert found["blurred"]
        assert found["value"] != pytest.approx(true_ipc(guest, function), rel=0.2)


@with_each_engine
def test_event_samples_add_up_to_the_plain_counts(engine):
    guest = punctual(engine)
    counted = guest[f"record {engine}"].json()["total"]
    counted["page-faults"] = counted["faults"]
    answer = guest[f"{engine} counts"].json()
    for event in ("cycles", "instructions", "page-faults"):
        print(f"{event} {answer['events'][event]['value'] / counted[event] - 1:+.1%}")
        assert answer["events"][event]["value"] == pytest.approx(counted[event], rel=0.05), event
    assert answer["events"]["instructions"]["precision"] == ["interrupt"]
    assert sum(row["weight:count"]["value"] for row in answer["rows"]) == pytest.approx(
        counted["instructions"], rel=0.05)


def test_a_rival_for_the_pmu_biases_no_ratio_or_count():
    guest = punctual("rival")
    # There are half as many samples.
    check_short_ratios(guest, "rival", tolerance=0.15)
    answer = guest["rival counts"].json()
    if OLD.startswith("6.1."):  # later kernels may make us pin the counters
        assert answer["windows"]["rejected"]["counters_stopped"] > 0.3 * answer["samples"]
    counted = guest["record pair"].json()["total"]
    assert answer["events"]["instructions"]["value"] == pytest.approx(counted["instructions"],
                                                                      rel=0.1)


@pytest.mark.parametrize("metric", USER_SHARES)
def test_groups_that_take_turns_give_every_metric_from_event_samples(metric):
    guest = punctual("rotating")
    counted = guest["record pair"].json()["total"]
    check_by_events(guest["rotating whole"].json()["rows"][0]["metrics"][metric],
                    2**SHIFT * counted["instructions"] / counted["cycles"])
    for function in SHORT:
        # Each has a small part of the samples.
        check_by_events(figure(guest["rotating"], function, metric),
                        2**SHIFT * true_ipc(guest, function), tolerance=0.3)


def test_more_metrics_take_no_more_event_samples():
    guest = punctual("rotating")
    assert "so they are pinned" in guest["record rotating"].err
    answer = guest["rotating"].json()
    # Those of cycles are the closes, which cost nothing more.
    samples = [count["samples"] for name, count in answer["events"].items() if name != "cycles"]
    assert len(samples) >= 10
    print(sum(samples) / answer["cpu_seconds"])
    assert 0.6 < sum(samples) / (ROTATING_RATE * answer["cpu_seconds"]) < 1.15


@pytest.mark.parametrize("function", LONG)
def test_long_calls_agree_by_both_estimators(function):
    guest = late("long")
    found = figure(guest["long"], function, "user")
    truth = guest_machine.CYCLES_PER_INSTRUCTION * true_ipc(guest, function)
    assert (found["estimator"], found["blurred"]) == ("windows", False)
    assert found["value"] == pytest.approx(truth, rel=LONG[function])
    assert found["cross_check"]["agrees"]
    assert found["cross_check"]["high"] < 3 * found["cross_check"]["low"], "it says too little"


def test_windows_with_an_overflow_in_them_are_rejected_and_counted():
    guest = late("long")
    answer = guest["long"].json()
    batch = recordings.read(guest.files["long"])[0]
    group, = batch.sampling.groups
    duty = group.window_cycles * batch.sampling.effective_rate / 1e9
    expected = duty * answer["events"]["cycles:u"]["samples"]
    assert expected > 25
    assert answer["windows"]["rejected"]["interrupted"] == pytest.approx(
        expected, abs=3 * math.sqrt(expected))


def test_a_counter_that_interrupts_late_still_counts_in_windows_and_says_why():
    guest = late("long")
    assert f"instructions counts in windows only: {FAITHLESS}" in guest["record long"].err
    assert guest["long"].json()["events"]["instructions"] == {"value": None, "reason": FAITHLESS}
    for function in LONG:
        found = figure(guest["long"], function, "ipc")
        assert (found["estimator"], found["blurred"]) == ("windows", False)
        assert found["value"] == pytest.approx(true_ipc(guest, function), rel=LONG[function])


def test_it_gives_short_functions_no_unblurred_figure_even_in_a_brief_recording():
    guest = late("brief")
    for function in SHORT:
        found = figure(guest["brief"], function, "ipc")
        assert found["value"] is None or found["blurred"]
        assert FAITHLESS in found.get("no_events", found.get("reason"))
        assert figure(guest["brief events"], function, "ipc") == {"value": None,
                                                                  "reason": FAITHLESS}
    assert guest["weighed"].status != 0 and FAITHLESS in guest["weighed"].err


def test_a_late_counter_that_passes_its_trial_is_retired_as_it_samples():
    guest = late("unproven", NEW)
    assert f"no more event samples of instructions: {FAITHLESS}" in guest["record unproven"].err
    assert guest["unproven"].json()["events"]["instructions"]["reason"] == FAITHLESS
    found = figure(guest["unproven"], "compute", "ipc")
    assert found["value"] == pytest.approx(1 / guest_machine.CYCLES_PER_INSTRUCTION, rel=0.02)


def storm_overflows(guest, name):
    """In each part of the storm, besides the two interrupts of each window."""
    parts = [n - 2 * STORM_RATE * STORM_PART_S for n in json.loads(guest[name].out)]
    print(parts)
    return parts


@on_each_kernel
def test_a_storm_raises_the_rate_of_interrupts_only_for_a_moment(kernel):
    first, *rest = storm_overflows(late("storms", kernel), "tended")
    allowance = STORM_EVENT_RATE * STORM_PART_S
    assert allowance < first < 5 * allowance
    # A period that the storm has left too short stays for two seconds' worth of overflows.
    assert sum(rest) < allowance * len(rest) + STORM_EVENT_RATE
    assert 0 < sum(rest[-5:]) < 0.75 * allowance * 5


@on_each_kernel
def test_the_kernel_ends_a_storm_while_the_agent_is_stopped(kernel):
    guest = late("storms", kernel)
    parts = storm_overflows(guest, "alone")
    # The fuse has four seconds of the counter's share, which is half, and a little more.
    assert STORM_EVENT_RATE < sum(n - parts[-1] for n in parts) < 2 * STORM_EVENT_RATE + 100
    # The windows' own period is drawn up to a quarter either way, and then stays.
    assert max(parts[5:]) - min(parts[5:]) <= 6
    assert abs(parts[-1]) < 0.35 * 2 * STORM_RATE * STORM_PART_S
    assert "WARNING" not in guest["dmesg"].out


@on_each_kernel
def test_a_stopped_counter_falsifies_no_figure_and_comes_back(kernel):
    guest = late("storms", kernel)
    windows = [w for w in recordings.windows(guest.files["storms"])
               if w.labels["process"] == "alone"]
    assert sum(w.verdict == recordings.STOPPED for w in windows) > 0.6 * STORM_RATE
    assert sum(w.error is not None for w in windows[-40:]) > 30
    truth = figure(guest["storms windows"], "rage", "kernel", process="tended")["value"]
    assert truth > 0.5
    for estimator, tolerance in (("windows", 0.05), ("events", 0.25)):
        found = figure(guest[f"storms {estimator}"], "rage", "kernel", process="alone")
        assert found["value"] == pytest.approx(truth, rel=tolerance), estimator
