"""The kernel module by itself, driven by alternate.c. It is only ever loaded in the guest."""
import errno
import os
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest

import guest_machine

SOURCES = Path(__file__).resolve().parents[2] / "kernel"
HEADERS = guest_machine.ARM64.folder / "headers/usr/src"
OLD_KERNELS = sorted(set(guest_machine.kernels()) - set(guest_machine.module_kernels()))

WINDOW = 50_000
REST = 800_000
PERIOD = 400_000
# The clock runs on while the driver has the PMU stopped for an overflow.
HANDLER_NS = 10_000

BAD_PERIODS = {
    "a window under 128": (127, REST),
    "a rest equal to the window": (WINDOW, WINDOW),
    "a rest under the window": (REST, WINDOW),
    "a rest of 2^63": (WINDOW, 2**63),
}
STARTS = {"the rest": REST, "the window": WINDOW, "another period": PERIOD}

LOAD = "insmod /lib/saccade.ko"
# A program lets go of the module a grace period after it is closed.
UNLOAD = "sleep 1 && rmmod saccade"
TRACE = f"alternate trace cycles {REST} {WINDOW} {REST}"
COMMANDS = {
    "before": "alternate hold overflow true",
    "load": LOAD,
    **{name: f"alternate trace cycles {period} {WINDOW} {REST}" for name, period in STARTS.items()},
    **{name: f"alternate trace cycles {PERIOD} {window} {rest}"
       for name, (window, rest) in BAD_PERIODS.items()},
    "least window": f"alternate trace cycles {REST} 128 {REST}",
    "clock": f"alternate trace clock {PERIOD} {WINDOW} {REST}",
    "frequency": f"alternate trace frequency 1000 {WINDOW} {REST}",
    "tracepoint": "alternate hold on_tracepoint true",
    "tracing": "alternate hold on_tracing true",
    "held": f"alternate hold overflow '{UNLOAD}; cat /sys/module/saccade/refcnt'",
    "unload": UNLOAD,
    "after": "alternate hold overflow true",
    **{f"again {n}": f"{LOAD} && {TRACE} && {UNLOAD}" for n in range(3)},
    "dmesg": "dmesg -r",
    "taint": "cat /proc/sys/kernel/tainted",
}


@pytest.fixture(scope="module", params=guest_machine.module_kernels())
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def guest(kernel):
    results = guest_machine.run_all(kernel, COMMANDS, fetch=["/sys/kernel/btf/vmlinux"])
    assert results["load"].status == 0, results["load"].err
    return results


def check_lengths(lengths_ns, period):
    assert statistics.median(lengths_ns) == pytest.approx(period, abs=HANDLER_NS)
    # The kernel's tick can hold an overflow back, but not so long that periods look alike.
    assert {min(WINDOW, PERIOD, REST, key=lambda p: abs(p - ns)) for ns in lengths_ns} == {period}


def check_alternates(result):
    # The first overflow re-arms the period that the event was opened with.
    overflows = result.json()[1:]
    answers = [answer for answer, _ in overflows]
    assert len(answers) > 100
    assert answers == [(answers[0] + n) % 2 for n in range(len(answers))]
    check_lengths([ns for answer, ns in overflows if answer == 1], WINDOW)
    check_lengths([ns for answer, ns in overflows if answer == 0], REST)


def check_refused(result, period=None):
    overflows = result.json()
    assert {answer for answer, _ in overflows} == {-errno.EINVAL}
    if period:
        check_lengths([ns for _, ns in overflows], period)


@pytest.mark.parametrize("start", STARTS)
def test_one_event_takes_two_periods_in_turn(guest, start):
    check_alternates(guest[start])


def test_the_least_window_is_accepted(guest):
    assert {answer for answer, _ in guest["least window"].json()} == {0, 1}


@pytest.mark.parametrize("periods", BAD_PERIODS)
def test_bad_periods_are_refused_and_change_nothing(guest, periods):
    check_refused(guest[periods], PERIOD)


def test_a_software_event_is_refused_and_keeps_its_period(guest):
    check_refused(guest["clock"], PERIOD)


def test_a_frequency_event_is_refused(guest):
    check_refused(guest["frequency"])


@pytest.mark.parametrize("program", ["tracepoint", "tracing"])
def test_other_program_types_may_not_call_it(guest, program):
    assert guest[program].status == 1
    assert "calling kernel function bpf_saccade_alternate is not allowed" in guest[program].err


@pytest.mark.parametrize("moment", ["before", "after"])
def test_the_kfunc_exists_only_while_the_module_is_loaded(guest, moment):
    assert guest[moment].status == 1
    assert re.search("bpf_saccade_alternate.*not found", guest[moment].err)


def test_a_loaded_program_keeps_the_module_until_it_is_closed(guest):
    assert "can't unload module 'saccade'" in guest["held"].err
    assert guest["held"].out == "1"
    assert guest["unload"].status == 0, guest["unload"].err


def test_it_works_again_after_each_reload(guest):
    for n in range(3):
        check_alternates(guest[f"again {n}"])


def test_the_kernel_has_no_complaint(guest):
    lines = guest["dmesg"].out.splitlines()
    since_load = lines[next(n for n, line in enumerate(lines) if "saccade" in line):]
    assert [line for line in since_load if re.match("<[0-4]>", line) and "taint" not in line] == []
    out_of_tree, unsigned = 1 << 12, 1 << 13
    assert int(guest["taint"].out) == out_of_tree | unsigned


def make(folder, headers, *arguments):
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True,
                    ignore=lambda _, names: set(names) - {"Kbuild", "Makefile", "saccade.c"})
    command = ["make", "-C", folder, "CROSS_COMPILE=aarch64-linux-gnu-", f"KDIR={headers}"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


@pytest.fixture
def bare_headers(kernel, tmp_path):
    """Headers without vmlinux, as Ubuntu ships them."""
    folder = tmp_path / "bare"
    folder.mkdir()
    for path in (HEADERS / f"linux-headers-{kernel}").iterdir():
        if path.name != "vmlinux":
            os.symlink(path, folder / path.name)
    return folder


@pytest.mark.parametrize("old_kernel", OLD_KERNELS)
def test_the_build_names_the_oldest_kernel(old_kernel, tmp_path):
    built = make(tmp_path, HEADERS / f"linux-headers-{old_kernel}")
    assert built.returncode != 0
    assert "saccade needs Linux 6.12 or later" in built.stderr


def test_the_build_fails_rather_than_leave_a_module_without_btf(bare_headers, tmp_path):
    built = make(tmp_path, bare_headers)
    assert built.returncode != 0
    assert "the module needs BTF" in built.stderr
    assert not (tmp_path / "saccade.ko").exists()


def test_the_running_kernels_btf_stands_in_for_vmlinux(kernel, guest, bare_headers, tmp_path):
    (tmp_path / "btf").write_bytes(guest.files["/sys/kernel/btf/vmlinux"])
    built = make(tmp_path, bare_headers, f"BTF={tmp_path}/btf")
    assert built.returncode == 0, built.stderr
    # DKMS strips what it builds.
    strip = ["aarch64-linux-gnu-strip", "-g", tmp_path / "saccade.ko"]
    subprocess.run(strip, check=True)
    files = {"good.ko": (tmp_path / "saccade.ko").read_bytes()}
    results = guest_machine.run_all(kernel, {"trace": f"insmod good.ko && {TRACE}"}, files=files)
    check_alternates(results["trace"])


def test_a_module_without_btf_refuses_to_load(kernel, tmp_path):
    module = guest_machine.ARM64.folder / "modules" / kernel / "lib/saccade.ko"
    subprocess.run(["aarch64-linux-gnu-objcopy", "-R", ".BTF", module, tmp_path / "bad.ko"],
                   check=True)
    results = guest_machine.run_all(kernel, {"load": "insmod bad.ko", "dmesg": "dmesg"},
                                    files={"bad.ko": (tmp_path / "bad.ko").read_bytes()})
    assert results["load"].status != 0
    assert "saccade: the module has no BTF" in results["dmesg"].out
