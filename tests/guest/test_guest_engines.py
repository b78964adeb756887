"""The engines pair and module: how they are chosen, and whether their windows keep their length."""
import pytest

import guest_machine
import recordings

# At this speed the kernel's tick holds interrupts back for about as long as it does on a server.
SHIFT = 1
LIMIT = "/proc/sys/kernel/perf_event_max_sample_rate"
RATE = 3989

# Each phase has a process name of its own. A limit of one interrupt to a tick throttles every one.
# The agent cannot see the bursts coming, as when the kernel lowers the limit by itself.
THROTTLING = f"""
for name in calm bursts long after; do ln /bin/ratios $name; done
./calm compute 1000
mkdir real; mount -t proc proc real; cat {LIMIT} >seen; mount --bind seen {LIMIT}
real=real{LIMIT.removeprefix("/proc")}
./bursts compute 1500 &
for i in 1 2 3 4 5 6; do usleep 60000; echo 100 >$real; usleep 5000; echo 100000 >$real; done
wait
umount {LIMIT} real
echo 100 >{LIMIT}; ./long compute 1000; echo 100000 >{LIMIT}
sleep 1.3
./after compute 2000
rm -r calm bursts long after real
"""
SHORT = "--window 2000cycles --formula user=instructions:u/cycles:u -- ratios compute 300"
# At two interrupts to a tick, every close is throttled.
STALLED = (f"saccade record --rate 120 -- sh -c 'echo 500 >{LIMIT}; ratios compute 2000'; "
           f"echo 100000 >{LIMIT}; saccade report --format json")
RECORDINGS = ("throttled", "heavy", "masked", "timed")
KERNEL_HEAVY = "--rate 1499 --window 200000cycles -- ratios run 280"


def commands(engine):
    record = f"saccade record --engine {engine} -M ipc"
    return {
        f"{engine} throttled": f"{record} -o {engine}-throttled --rate {RATE} -- sh /throttling",
        f"{engine} heavy": f"{record} -o {engine}-heavy --event-rate 0 {KERNEL_HEAVY}",
        f"{engine} masked": f"{record} -o {engine}-masked --event-rate 0 --rate {RATE} "
                            "-- ratios run 150",
        # The agent shares the CPU, and each change of turn can gain or lose the workload a period.
        f"{engine} timed": f"{record} -o {engine}-timed --rate 1999 --window 50us "
                           "-- ratios compute 700",
        f"{engine} short": f"saccade record --engine {engine} {SHORT}",
        f"{engine} short report": "saccade report --function compute --format json",
        f"{engine} tiny": f"{record} --window 200cycles -- true",
        f"{engine} huge": f"{record} --window 3000000cycles -- true",
    }


def boot(kernel):
    todo = {
        # So that only the test lowers the limit. At 0 or 100 it could not.
        "steady limit": "echo 99 >/proc/sys/kernel/perf_cpu_time_max_percent",
        "doctor": "saccade doctor --format json",
        "no module": "saccade record --engine module -- true",
        "crowded pair": "rival 6 saccade record --engine pair -- true",
        "crowded": "rival 6 saccade record -M faults_per_ms -- true",
        "tight": "rival 5 saccade record -M ipc -- true",
        **commands("pair"),
    }
    engines = ["pair"]
    if kernel in guest_machine.module_kernels():
        engines.append("module")
        todo |= {"insmod": "insmod /lib/saccade.ko", "auto": "saccade record -- true",
                 "in use": "saccade record -- rmmod saccade", **commands("module"),
                 "stalled": STALLED, "unload": "sleep 1 && rmmod saccade"}
    todo |= {"hopeless": f"echo 100 >{LIMIT}; saccade record --engine pair -- true",
             "dmesg": "dmesg"}
    return guest_machine.run_all(
        kernel, todo, shift=SHIFT, files={"/throttling": THROTTLING.encode()},
        fetch=[f"{e}-{name}" for e in engines for name in RECORDINGS])


BOOTS = {kernel: guest_machine.Boot(boot, kernel) for kernel in guest_machine.kernels()}


@pytest.fixture
def guest(kernel):
    return BOOTS[kernel].result()


on_each_kernel = pytest.mark.parametrize("kernel", guest_machine.kernels())
with_the_module = pytest.mark.parametrize("kernel", guest_machine.module_kernels())
with_each_engine = pytest.mark.parametrize(
    "kernel, engine", [(kernel, "pair") for kernel in guest_machine.kernels()]
    + [(kernel, "module") for kernel in guest_machine.module_kernels()])


def recording(guest, engine, name):
    assert guest[f"{engine} {name}"].status == 0, guest[f"{engine} {name}"].err
    return guest.files[f"{engine}-{name}"]


def refused(result, *parts):
    assert result.status == 1
    for part in parts:
        assert part in result.err


@with_each_engine
@pytest.mark.parametrize("phase", ["calm", "after"])
def test_default_windows_keep_their_length_before_and_after_throttling(guest, engine, phase):
    share = recordings.share_on_length(recording(guest, engine, "throttled"), phase)
    print(f"{share:.2%} within 5%")
    assert share >= 0.99


@with_each_engine
def test_a_brief_throttle_spoils_only_its_own_windows_and_is_counted(guest, engine):
    throttled = recording(guest, engine, "throttled")
    stopped = [w for w in recordings.windows(throttled) if w.verdict == recordings.STOPPED]
    assert recordings.losses(throttled, "throttled") >= max(len(stopped), 6)
    share = recordings.share_on_length(throttled, "bursts", (recordings.STOPPED,))
    print(f"{share:.2%} within 5%")
    # A pair stays apart until the agent runs: for each of the six bursts of 5 ms, and then a tick
    # of 4 ms. That is out of 1500 rounds of 140,000 instructions, on top of a calm phase's misses.
    assert share >= 0.99 - (6 * 0.009 / (0.21 * 2**SHIFT) if engine == "pair" else 0)


@with_each_engine
def test_a_lasting_throttle_lowers_the_rate_and_gives_no_false_window(guest, engine):
    during = [w for w in recordings.windows(recording(guest, engine, "throttled"))
              if w.labels["process"] == "long"]
    assert "taking 25 windows a second" in guest[f"{engine} throttled"].err
    assert 3 < len(during) < 100
    assert [w for w in during if w.error is not None] == []
    # 1000 rounds of 140,000 instructions, to within a period of 40 ms at either end.
    assert sum(w.seconds for w in during) == pytest.approx(0.14 * 2**SHIFT, abs=0.08)


@with_each_engine
@pytest.mark.parametrize("name, least", [("heavy", 0.99), ("masked", 0.9)])
def test_code_that_often_masks_interrupts_moves_only_short_windows(guest, engine, name, least):
    share = recordings.share_on_length(recording(guest, engine, name), "ratios")
    print(f"{share:.2%} within 5%")
    assert share >= least


@with_each_engine
def test_a_window_in_time_becomes_cycles_and_samples_add_up_to_the_time(guest, engine):
    batch, = recordings.read(recording(guest, engine, "timed"))
    assert (batch.sampling.engine, batch.sampling.trigger) == (engine, "cycles")
    group, = batch.sampling.groups
    assert group.window_cycles - group.counters[0].probe.mean == pytest.approx(50_000, rel=0.03)
    # 700 rounds of 140,000 instructions, and a few milliseconds to start.
    assert sum(batch.samples.period_us) == pytest.approx(98_000 * 2**SHIFT + 8000, rel=0.04)


@with_each_engine
def test_a_window_as_short_as_its_interrupts_is_right_for_user_mode(guest, engine):
    assert "rates will be uncertain" in guest[f"{engine} short"].err
    figure = guest[f"{engine} short report"].json()["rows"][0]["metrics"]["user"]
    assert figure["value"] == pytest.approx(1 / 2**SHIFT, rel=0.02)


@with_each_engine
def test_a_window_that_cannot_work_is_refused_with_the_cause(guest, engine):
    refused(guest[f"{engine} tiny"], "too much for one of 200 cycles", "longer --window")
    refused(guest[f"{engine} huge"], "does not fit 499 times a second")


@on_each_kernel
def test_a_stock_kernel_gets_the_pair_and_is_told_why(guest):
    doctor = guest["doctor"].json()
    assert doctor["engine"] == "pair"
    assert 15 < doctor["window_ns"] / doctor["probe_ns"] < 30
    assert list(doctor["passed_over"]) == ["module"]
    refused(guest["no module"], "engine module: the kernel module is not loaded")


@on_each_kernel
def test_without_two_free_counters_the_pair_gives_way_unless_it_was_named(guest):
    refused(guest["crowded pair"], "engine pair: ")
    assert "counters" in guest["crowded pair"].err
    assert "with engine timer" in guest["crowded"].err
    assert "engine pair (" in guest["crowded"].err


@on_each_kernel
def test_the_pair_gives_way_if_its_counters_would_cost_a_metric(guest):
    assert "with engine timer" in guest["tight"].err
    assert "too few hardware counters for the metrics" in guest["tight"].err
    assert "will be null" not in guest["tight"].err


@on_each_kernel
def test_an_engine_that_cannot_prove_that_it_alternates_fails(guest):
    refused(guest["hopeless"], "do not alternate", "perf_event_max_sample_rate")


@with_the_module
def test_time_that_a_throttled_trigger_misses_still_counts(guest):
    answer = guest["stalled"].json()
    assert answer["losses"]["throttled"] > 20
    assert answer["cpu_seconds"] == pytest.approx(0.28 * 2**SHIFT, rel=0.06)


@with_the_module
def test_the_module_is_taken_when_loaded_and_cannot_be_unloaded_in_use(guest):
    assert "with engine module" in guest["auto"].err
    assert guest["in use"].status != 0 and "rmmod" in guest["in use"].err
    assert guest["unload"].status == 0, guest["unload"].err


@on_each_kernel
def test_the_kernel_has_no_complaint(guest):
    assert "Booting Linux" in guest["dmesg"].out
    assert "WARNING" not in guest["dmesg"].out and "BUG" not in guest["dmesg"].out
