"""saccade record and doctor: commands, files, signals and mistakes."""
import json
import os
import shutil
import signal
import sys

import pytest

import batches
from harness import (AGENT, COLLECTOR, SACCADE, WORKLOADS, ask, best_engine, cpu_seconds, faults,
                     one_line, rows, run, saccade, wait_for)

TURNS = WORKLOADS / "turns"
NOTHING_SAMPLED = ("--rate", "0.1")


@pytest.fixture
def out(profiling, tmp_path):
    return tmp_path / "out.sacc"


def test_a_command_keeps_its_input_output_and_status(out):
    done = saccade("record", "-o", out, "--", "sh", "-c", "cat; echo err >&2; exit 7", input="in",
                   status=7)
    assert done.stdout == "in"
    assert "err" in done.stderr.splitlines()
    saccade("record", "-o", out, "--", "sh", "-c", "kill -9 $$", status=137)


def test_it_follows_children_even_orphans_and_nothing_else(out, start):
    start(WORKLOADS / "locked", 30)
    saccade("record", "-o", out, "--", "sh", "-c", f"( (sleep 0.2; exec {TURNS} 1) & ) | cat")
    seen = rows(out, by="process")
    assert seen["turns"]["samples"] > 50
    assert not {"locked", "kernel"} & set(seen)
    # Until its exec, the command is a copy of the recorder.
    assert seen.get("saccade", {"samples": 0})["samples"] < 20


def test_a_pid_includes_children_from_before_and_after(out, start):
    shell = start("sh", "-c", f"{TURNS} 3 & echo ready; wait; {WORKLOADS / 'locked'} 1")
    shell.says("ready")
    saccade("record", "-o", out, "-p", shell.pid)
    assert {"dense_faults", "early_fifth"} <= set(rows(out))


def test_all_cpus_are_sampled_and_idle_is_no_sample(out, start):
    cpus = sorted(os.sched_getaffinity(0))[:4]
    for cpu in cpus:
        shutil.copy(TURNS, out.parent / f"on{cpu}")
    saccade("record", "-o", out, "-a", "--", "sh", "-c",
            "".join(f"taskset -c {cpu} ./on{cpu} 0.5;" for cpu in cpus), cwd=out.parent)
    threads = rows(out, by="thread")
    assert {f"on{cpu}" for cpu in cpus} <= set(threads)
    assert not [name for name in threads if name.startswith("swapper")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_data(out, start, number):
    recorder = start(SACCADE, "record", "-o", out, "--interval", "10m", "--", "sh", "-c",
                     f"{TURNS} 0.5; exec {TURNS} 60", start_new_session=True)
    recorder.says("dense_faults")
    recorder.stop(number, status=128 + number)
    assert "dense_faults" in rows(out)


COUNT_INTERRUPTS = """
import signal, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
print("ready", flush=True)
while not seen: pass
time.sleep(1)
raise SystemExit(40 + len(seen))
"""


@pytest.mark.parametrize("typed", [True, False])
def test_on_a_terminal_a_command_gets_each_interrupt_once(out, start, typed):
    keyboard, terminal = os.openpty()
    recorder = start("setsid", "--ctty", SACCADE, "record", "-o", out, "--", sys.executable, "-c",
                     COUNT_INTERRUPTS, stdin=terminal)
    recorder.says("ready")
    if typed:
        os.write(keyboard, b"\x03")
    else:
        recorder.process.send_signal(signal.SIGINT)
    recorder.wait(status=41)
    os.close(keyboard)
    os.close(terminal)


def test_a_command_inherits_nohup_and_nothing_of_ours(out):
    show = ("grep", "^Sig[IB]", "/proc/self/status")
    assert (run("nohup", SACCADE, "record", "-o", out, "--", *show).stdout
            == run("nohup", "env", "--default-signal=INT", *show).stdout)


def test_a_replaced_file_keeps_its_owner(out):
    out.write_text("old")
    os.chown(out, 65534, 65534)
    saccade("record", "-o", out, "--", TURNS, 0.2)
    assert out.stat().st_uid == 65534 and rows(out)


def test_a_renamed_process_has_one_name_whenever_it_started(out, start):
    command = ("perl", "-e", '$0 = "worker"; warn "ready"; 1 while 1')
    running = start(*command)
    running.says("ready")
    for target in (("-p", running.pid), ("--", *command)):
        saccade("record", "-o", out, "--duration", "500ms", *target)
        assert ask("report", out, "--by", "process")["rows"][0]["process"] == "worker"


def test_a_process_whose_first_thread_has_exited_is_named(out, start):
    source = out.parent / "a.cc"
    source.write_text("#include <pthread.h>\nvoid *spin(void *) { for (volatile int i;; i = 0); }\n"
                      "int main() { pthread_t t; pthread_create(&t, 0, spin, 0); "
                      "pthread_exit(0); }")
    run("g++", "-pthread", source, "-o", out.parent / "a")
    program = start(out.parent / "a")
    wait_for(lambda: cpu_seconds(program.pid) > 0.1)
    saccade("record", "-o", out, "-p", program.pid, "--duration", "300ms")
    assert ask("report", out)["rows"][0]["function"] == "spin(void*)"


def test_time_inside_exec_is_not_unknown(out):
    saccade("record", "-o", out, "--", "sh", "-c", "for i in $(seq 1500); do /bin/true; done")
    seen = rows(out)
    assert seen["[exec]"]["samples"] > seen.get("[unknown]", {"samples": 0})["samples"]


def test_missed_process_events_are_counted(out, start):
    recorder = start(SACCADE, "record", "-o", out, "-p", start("sleep", 60).pid)
    recorder.says("recording")
    recorder.process.send_signal(signal.SIGSTOP)
    run("taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c",
        "for i in $(seq 1000); do /bin/true; done")
    recorder.process.send_signal(signal.SIGCONT)
    recorder.stop()
    assert ask("report", out)["losses"]["process_events"] > 0


def test_ctrl_c_ends_a_pid_recording_and_spares_the_process(out, start):
    workload = start(TURNS, 60)
    recorder = start(SACCADE, "record", "-o", out, "-p", workload.pid)
    wait_for(out.exists)
    recorder.stop(signal.SIGINT)
    assert workload.process.poll() is None
    assert "dense_faults" in rows(out)


def test_a_killed_recorder_leaves_its_closed_batches(out, start):
    recorder = start(SACCADE, "record", "-o", out, "-p", start(TURNS, 60).pid)
    wait_for(out.exists)
    recorder.stop(signal.SIGKILL, status=-signal.SIGKILL)
    assert "dense_faults" in rows(out)


def test_a_duration_ends_the_command(out):
    saccade("record", "-o", out, "--duration", "1s", "--", TURNS, 600)
    assert ask("overhead", out)["capacity_seconds"] < 5 * os.cpu_count()


@pytest.mark.parametrize("arguments, status", [
    (("--", "/no/such/command"), 1),
    (("-p", "4194303"), 1),
    (("-e", "nonsense", "-a"), 2),
    ((*NOTHING_SAMPLED, "--", "true"), 0),
    ((*NOTHING_SAMPLED, "-a", "--duration", "100ms"), 4),
])
def test_an_existing_file_stays_unless_there_are_samples(out, arguments, status):
    out.write_text("precious")
    saccade("record", "-o", out, *arguments, status=status)
    assert out.read_text() == "precious"
    assert os.listdir(out.parent) == [out.name]


def test_links_and_devices_are_written_through(out):
    out.write_text("old")
    link = out.parent / "link"
    link.symlink_to(out)
    saccade("record", "-o", link, "--", TURNS, 0.3)
    assert link.is_symlink() and rows(out)
    done = saccade("record", "-o", "/dev/full", "--", TURNS, 0.1, status=1)
    assert "No space left" in done.stderr


def test_an_unwritable_file_is_found_before_the_command_runs(out):
    done = saccade("record", "-o", out / "below", "--", "echo", "ran", status=1)
    one_line(done, "cannot write", "No such file")


def test_names_are_demangled_and_outlive_a_replaced_binary(out, start):
    source = out.parent / "a.cc"
    for name in ("Old", "New"):
        source.write_text("#include <cstdio>\nnamespace shop { struct %s { static void run(int) "
                          "{ for (volatile int i;; i = 0); } }; }\n"
                          "int main() { perror(\"ready\"); shop::%s::run(1); }" % (name, name))
        run("g++", "-Wl,--build-id=none", source, "-o", out.parent / name)
    program = start(out.parent / "Old")
    program.says("ready")
    os.replace(out.parent / "New", out.parent / "Old")
    saccade("record", "-o", out, "-p", program.pid, "--duration", "500ms")
    top = ask("report", out)["rows"][0]
    assert (top["function"], top["module"]) == ("shop::Old::run(int)", "Old")
    folded = saccade("report", out, "--format", "folded").stdout
    assert ";main;shop::Old::run(int) " in folded.splitlines()[0]


def test_a_file_overwritten_after_its_process_ended_lends_no_names(out):
    saccade("record", "-o", out, "--", "sh", "-c",
            f"cp {TURNS} p; ./p 0.2; cp {WORKLOADS / 'locked'} p; sleep 1", cwd=out.parent)
    names = [name for name, row in rows(out).items() if row["module"] == "p"]
    assert names
    assert all(name.startswith("p+0x") or name.endswith("_faults") or name == "main"
               for name in names)


def test_short_processes_are_named(out):
    saccade("record", "-o", out, "--", "sh", "-c", f"for i in $(seq 40); do {TURNS} 0.02; done")
    modules = rows(out, "--label", "process=turns", by="module")
    assert modules["turns"]["share"] > 0.6


def test_it_works_inside_a_pid_namespace(out):
    run("unshare", "--pid", "--fork", "--mount-proc", SACCADE, "record", "-o", out, "--", TURNS, 1)
    assert rows(out)["dense_faults"]["share"] > 0.1


def test_windows_with_a_switch_are_rejected_and_counted(out):
    script = "import time\nfor _ in range(20000): time.sleep(1e-6)"
    saccade("record", "-o", out, "--rate", "1000", "--window", "400us", "--", sys.executable, "-c",
            script)
    answer = ask("report", out)
    windows = answer["windows"]
    figure = faults(ask("report", out, "--by", "host", "--estimator", "windows")["rows"][0])
    assert windows["rejected"]["switched"] > 10
    assert figure["value"] is None or figure["blurred"]
    assert (windows["kept"] + windows["crossed"] + sum(windows["rejected"].values())
            == answer["samples"])


def test_samples_that_overflow_the_buffer_are_counted(out, start):
    workload = start(WORKLOADS / "deep", 60)
    recorder = start(SACCADE, "record", "-o", out, "--rate", "1999", "-p", workload.pid)
    wait_for(out.exists)
    recorder.process.send_signal(signal.SIGSTOP)
    # The buffer holds about a second of these samples, most of them without their stacks.
    before = cpu_seconds(workload.pid)
    wait_for(lambda: cpu_seconds(workload.pid) > before + 3)
    recorder.process.send_signal(signal.SIGCONT)
    recorder.stop()
    answer = ask("report", out, "--by", "stack")
    assert answer["lost"] == answer["losses"]["ring_full"] > 0
    assert "lost" in recorder.output()
    assert answer["rows"][0]["stack"][:2] == ["[cut]", "descend"]


def test_every_batch_says_how_it_was_sampled_and_what_it_cost(recording):
    pieces = [batches.decode(piece) for piece in batches.split(recording.read_bytes())]
    assert [b.sequence for b in pieces] == list(range(len(pieces))) and len(pieces) >= 3
    assert len({b.run_id for b in pieces}) == 1
    for b in pieces:
        assert {o.kind for o in b.overhead} >= {"sampling", "rotation", "calibration", "agent"}
        assert (b.sampling.engine, b.sampling.rate) == (best_engine(), 499)
        assert 0 < b.sampling.probe_ns.mean < b.sampling.window_ns / 2
        assert b.sampling.probe_ns.error > 0
        assert max(b.samples.length_ns, default=0) < 2 * b.sampling.window_ns
    periods = {period for b in pieces for period in b.samples.period_us}
    assert len(periods) >= 3


def test_zstd_alone_opens_a_batch(recording, tmp_path):
    (tmp_path / "one.zst").write_bytes(batches.split(recording.read_bytes())[0])
    run("zstd", "-d", tmp_path / "one.zst")
    assert batches.schema().Batch.FromString((tmp_path / "one").read_bytes()).samples.stack


def test_doctor_and_report_agree_on_what_the_host_counts(recording):
    doctor = ask("doctor")
    metrics = {metric["name"]: metric for metric in doctor["metrics"]}
    ipc = rows(recording)["no_faults"]["metrics"]["ipc"]
    assert doctor["ok"] and doctor["engine"] == best_engine()
    assert metrics["faults_per_ms"]["status"] == "available"
    if metrics["ipc"]["status"] == "available":
        assert ipc["low"] <= ipc["value"] <= ipc["high"] < 10
        return
    assert ipc == {"value": None, "reason": "no hardware counters on this host"}
    assert "no ipc, cache_mpki, branch_mpki: no hardware" in saccade("report", recording).stdout
    one_line(saccade("record", "-o", "/dev/null", "-e", "cycles", "-a", status=1),
             "cannot count cycles: no hardware counters")


PROFILERS = [(SACCADE, "record", "-o", "/dev/null", "--", "true"),
             (AGENT, "--collector", "http://127.0.0.1:1")]
NO_CAPABILITIES = ("setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin")
NO_BTF = ("unshare", "--mount", "--propagation", "unchanged", "sh", "-c",
          'mount --make-private /sys && mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh")


@pytest.mark.parametrize("prefix, remedy", [(NO_CAPABILITIES, "CAP_PERFMON"),
                                            (NO_BTF, "CONFIG_DEBUG_INFO_BTF")])
def test_a_host_that_cannot_profile_says_why(profiling, prefix, remedy):
    for command in PROFILERS:
        one_line(run(*prefix, *command, status=1), remedy)
    doctor = json.loads(run(*prefix, SACCADE, "doctor", "--format", "json", status=1).stdout)
    assert [check for check in doctor["checks"] if not check["ok"] and remedy in check["detail"]]


def test_bpf_and_perfmon_are_enough_to_record(out):
    done = run("setpriv", "--bounding-set=-all,+bpf,+perfmon,+dac_override", SACCADE, "record",
               "-o", out, "--", TURNS, 0.5)
    assert "CAP_SYS_PTRACE" in done.stderr
    assert "dense_faults" in rows(out)


@pytest.mark.parametrize("command, message", [
    ((SACCADE, "recrod"), "did you mean record?"),
    ((SACCADE, "record", "--rat3", "5", "-a"), "did you mean --rate?"),
    ((SACCADE, "record", "-x"), "unknown flag -x"),
    ((SACCADE, "record", "-a", "--rate"), "--rate needs a value"),
    ((SACCADE, "record"), "-a, -p PID or -- COMMAND"),
    ((SACCADE, "record", "-a", "-p", "1"), "one of"),
    ((SACCADE, "record", "-a", "-e", "page-fault"), "did you mean page-faults?"),
    ((SACCADE, "record", "-a", "-M", "ipk"), "did you mean ipc?"),
    ((SACCADE, "record", "-a", "--window", "100furlongs"), "unknown unit 'furlongs'"),
    ((SACCADE, "record", "-a", "--engine", "timer", "--window", "2000cycles"), "give a time"),
    ((SACCADE, "record", "-a", "--duration", "10"), "needs a unit"),
    ((SACCADE, "record", "-a", "--rate", "0"), "out of range"),
    ((SACCADE, "record", "-a", "--engine", "turbo"), "timer"),
    ((SACCADE, "report", "x", "--format", "jsn"), "did you mean json?"),
    ((SACCADE, "report"), "SACCADE_URL"),
    ((AGENT,), "--collector"),
    ((AGENT, "--config", "/no/such.yaml"), "cannot read /no/such.yaml"),
    ((COLLECTOR, "--lisen", "x"), "did you mean --listen?"),
    ((COLLECTOR, "--listen", "127.0.0.1:99999"), "127.0.0.1:7470"),
    ((COLLECTOR, "--listen", "0.0.0.0:0"), "--insecure"),
])
def test_wrong_usage_gets_one_line_and_status_2(command, message, tmp_path):
    one_line(run(*command, status=2, cwd=tmp_path), message)
    assert not os.listdir(tmp_path)
