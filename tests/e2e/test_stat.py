"""saccade stat: exact counts, from counters that all runs share."""
import csv
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import cgroups
from actors import NOBODY, with_only
from harness import SACCADE, WORKLOADS, one_line, run, saccade, tool, wait_for

pytestmark = pytest.mark.usefixtures("profiling")

BROOD = WORKLOADS / "brood"
FAULTS = ("-e", "page-faults", "--format", "json")
MODES = {"shared": (), "plain": ("--plain",)}
READY = ("--", "sh", "-c", "echo ready; exec sleep 100")
THREADS = """
import mmap, sys, threading, time
def work():
    print("tid", threading.get_native_id(), flush=True)
    sys.stdin.readline()
    pages = mmap.mmap(-1, 5000 << 12, mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    for at in range(0, len(pages), 1 << 12):
        pages[at] = 1
threading.Thread(target=work).start()
time.sleep(100)
"""


def lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def stat(*arguments, **options):
    return lines(saccade("stat", *arguments, **options).stdout)


def faults(line):
    return line["events"]["page-faults"]["value"]


def counter_ids(pid):
    """Its sockets stand for its counters, which /proc cannot tell apart."""
    names = dict(re.findall(r" (\d+) @(saccade/counter\S+)", Path("/proc/net/unix").read_text()))
    held = (re.search(r"socket:\[(\d+)]", line) for line in subprocess.run(
        ["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, text=True).stdout.splitlines())
    return {found[1] for found in held if found and found[1] in names}


def programs_of(pid):
    return sum("link_type" in info.read_text() for info in Path(f"/proc/{pid}/fdinfo").iterdir())


def counting(start, *flags, prefix=(SACCADE,)):
    daemon = start(*prefix, "stat", *flags, *READY)
    daemon.says("ready")
    return daemon


def as_nobody(stage, *capabilities):
    shutil.copy(SACCADE, stage.folder)
    grant = with_only(*capabilities) if capabilities else (tool("setpriv"),)
    ambient = [f"--ambient-caps=+{',+'.join(capabilities)}"] if capabilities else []
    # LeakSanitizer has to trace the program, which its own user then may not.
    return ("env", f"ASAN_OPTIONS={os.environ['ASAN_OPTIONS']}:detect_leaks=0", *grant, *ambient,
            f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", stage / SACCADE.name)


@pytest.mark.accuracy
@pytest.mark.parametrize("inherit", [(), ("--no-inherit",)])
def test_a_tree_of_a_thousand_tasks_has_the_faults_that_perf_counts(start, tmp_path, inherit):
    os.mkfifo(gate := tmp_path / "gate")
    brood = start(BROOD, 20, gate)
    wait_for(lambda: "wait_for_partner" in Path(f"/proc/{brood.pid}/wchan").read_text())
    done = saccade("stat", *FAULTS, *inherit, "-p", brood.pid, "--", tool("perf"), "stat", "-x,",
                   "-e", "page-faults", *inherit, "-p", brood.pid, "--",
                   "sh", "-c", f"echo >{gate}; cat {gate}; sleep 0.3")
    [line], theirs = lines(done.stdout), int(re.search(r"^(\d+),,page-f", done.stderr, re.M)[1])
    print(f"saccade {faults(line)}, perf {theirs}")
    assert line["mode"] == "shared"
    assert faults(line) == pytest.approx(theirs, rel=0.002)
    assert (theirs < 2000) if inherit else (theirs > 20000)


@pytest.mark.parametrize("mode", MODES)
def test_a_command_counts_with_all_of_its_descendants_or_alone(mode):
    def more_faults(*flags):
        few, many = (stat(*FAULTS, *MODES[mode], *flags, "--", BROOD, n)[0] for n in (10, 410))
        assert many["mode"] == mode and many["events"]["page-faults"]["running"] == 1
        return faults(many) - faults(few)

    # Where the program lands in memory costs each of its forks a fault more or less.
    assert more_faults() == pytest.approx(1001 * 400, rel=0.01)
    assert more_faults("--no-inherit") == pytest.approx(400, abs=220)


def test_without_inheritance_its_program_is_not_loaded(start):
    assert programs_of(counting(start).pid) == programs_of(counting(start, "--no-inherit").pid) + 1


@pytest.mark.parametrize("mode", MODES)
def test_intervals_add_up_and_each_has_the_thread_that_never_leaves_its_cpu(mode, tmp_path):
    saccade("stat", "-I", 200, "-e", "task-clock", *FAULTS, *MODES[mode], "-o", tmp_path / "out",
            "--", "nice", "-n", -20, WORKLOADS / "turns", 1.1)
    *whole, last = every = lines((tmp_path / "out").read_text())
    assert len(whole) >= 3
    for event in ("task-clock", "page-faults"):
        counts = [line["events"][event]["value"] for line in every]
        assert sum(counts) == last["events"][event]["total"] and all(counts[:-1])
    for line in whole[1:]:
        assert 0.5 * line["seconds"] < line["cpu_seconds"] < 1.5 * line["seconds"]
    assert sum(line["seconds"] for line in every) == pytest.approx(last["elapsed"])


@pytest.mark.parametrize("mode", MODES)
def test_a_thread_is_counted_until_it_ends(start, mode):
    python = start(sys.executable, "-c", THREADS, stdin=subprocess.PIPE)
    tid = python.says(r"tid (\d+)")[1]
    runs = [start(SACCADE, "stat", *FAULTS, *MODES[mode], "-I", 100, *scope)
            for scope in (("-t", tid), ("-t", python.pid), ("-p", python.pid, "--no-inherit"))]
    for one in runs:
        one.says("page-faults")
    python.process.stdin.close()
    runs[0].wait()
    for one in runs[1:]:
        one.stop(signal.SIGINT)
    worker, first, both = (sum(map(faults, lines(one.output()))) for one in runs)
    assert 5000 <= worker <= both < 5500 and first < 100


def test_a_reused_pid_inherits_nothing():
    """In a PID namespace, where the next number can be chosen."""
    script = f"""
        mount -t tmpfs t /mnt; mkfifo /mnt/a /mnt/b
        sh -c 'read x </mnt/a; sh -c "echo \\$$ >/mnt/child"; echo >/mnt/b' & root=$!
        {SACCADE} stat {' '.join(FAULTS)} -p $root -- sh -c "
            echo >/mnt/a; read x </mnt/b
            for pid in \\$(cat /mnt/child) $root; do
                while [ -e /proc/\\$pid ]; do sleep 0.05; done
                echo \\$((pid - 1)) >/proc/sys/kernel/ns_last_pid
                {BROOD} 20 & echo reused \\$((\\$! == pid)); wait
            done" & wait"""
    out = run("unshare", "-pfm", "--mount-proc", "sh", "-c", script).stdout
    assert out.count("reused 1") == 2
    assert 20 < faults(lines(out)[0]) < 2000


def test_a_full_task_table_marks_the_counts_and_tasks_that_end_free_their_places():
    [roomy] = stat(*FAULTS, "--max-tasks", 200, "--", BROOD, 10)
    [full] = stat(*FAULTS, "--max-tasks", 1, "--", BROOD, 10)
    assert "short" not in roomy["events"]["page-faults"] and faults(full) < faults(roomy)
    for figure in full["events"]["page-faults"], full["metrics"]["faults_per_ms"]:
        assert re.match("the task table was full at 1, .* raise --max-tasks", figure["short"])
    assert "* may be short" in saccade("stat", "--max-tasks", 1, "--", BROOD, 1).stdout


@pytest.mark.parametrize("mode, controller",
                         [("shared", None), ("plain", None), ("shared", "pids")])
def test_cgroups_include_those_in_them(mode, controller):
    top = cgroups.mount(controller)
    if not top and (controller or cgroups.mount("cpu")):
        pytest.skip("needs that hierarchy, and hosts differ in which they have")
    with cgroups.made(top, "a", "a/deep", "a/deep/deeper", "b") as folder:
        work = " && ".join(f"(echo 0 >{folder / name}/cgroup.procs; exec {BROOD} {pages})"
                           for name, pages in (("a", 100), ("a/deep/deeper", 200)))
        counts = {line["cgroup"].rpartition("/")[2]: faults(line) for line in stat(
            *FAULTS, *MODES[mode], "-G", f"{folder}/a,{folder}/a/deep", "-G", folder / "b",
            "--", "sh", "-c", work)}
    assert 200 < counts["deep"] / 1001 < 240 and 100 < (counts["a"] - counts["deep"]) / 1001 < 140
    assert counts["b"] == 0


def test_a_cgroup_that_is_removed_is_marked():
    with cgroups.made(cgroups.mount() or cgroups.mount("pids"), "a") as folder:
        [line] = stat(*FAULTS, "-G", f"{folder.name}/a", "--", "rmdir", folder / "a")
    assert f"{folder}/a was removed" in line["events"]["page-faults"]["short"]


def test_runs_and_the_agent_share_counters_that_outlive_each_and_go_with_the_last(
        start, stage, collector, start_agent):
    first = counting(start, *FAULTS, "-a", prefix=as_nobody(stage, "bpf", "perfmon"))
    shared = counter_ids(first.pid)
    agent = start_agent(collector.url, "--totals")
    assert shared and wait_for(lambda: counter_ids(agent.pid) & shared)
    for pid in Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().split():
        os.kill(int(pid), signal.SIGKILL)
    first.process.kill()
    first.process.wait()

    last = counting(start, *FAULTS, "-a")
    assert len(counter_ids(last.pid) & shared) == len(os.sched_getaffinity(0))
    agent.stop(signal.SIGKILL, -signal.SIGKILL)
    assert faults(stat(*FAULTS, "--", BROOD, 20)[0]) > 20000
    last.stop(status=128 + signal.SIGTERM)
    assert faults(lines(last.output())[0]) > 20000 and "not shared" not in last.output()
    wait_for(lambda: "@saccade/counter" not in Path("/proc/net/unix").read_text())


def test_a_holder_that_is_stopped_costs_only_the_sharing(start):
    holder = counting(start, *FAULTS)
    holder.process.send_signal(signal.SIGSTOP)
    done = saccade("stat", *FAULTS, "--", BROOD, 20)
    holder.process.send_signal(signal.SIGCONT)
    assert "do not answer" in done.stderr and faults(lines(done.stdout)[0]) > 20000


def test_a_question_without_a_ticket_gets_no_counter(start):
    holder = counting(start, *FAULTS)
    name = re.search(r"@(saccade/counter\S+)", Path("/proc/net/unix").read_text())[1]
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with near, far, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as asker:
        asker.connect("\0" + name)
        socket.send_fds(asker, [b"\0"], [far.fileno()] * 3)
        far.close()
        near.settimeout(10)
        assert socket.recv_fds(near, 1, 3)[:2] == (b"", [])
    assert counter_ids(counting(start, *FAULTS).pid) == counter_ids(holder.pid)


def test_without_privileges_it_counts_plainly_and_says_so(stage):
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    command = (*as_nobody(stage), "stat", "--format", "json", "--",
               shutil.copy(BROOD, stage.folder))
    if paranoid > 2:
        return one_line(run(*command, status=1), "perf_event_paranoid")
    [line] = lines(run(*command).stdout)
    assert line["mode"] == "plain" and "CAP_BPF" in line["mode_reason"] and faults(line) > 10000
    if paranoid == 2:
        assert "user mode only" in line["events"]["page-faults"]["short"]
        assert line["events"]["context-switches"]["value"] is None


def test_the_command_keeps_its_streams_and_status_and_the_formats_agree(tmp_path):
    done = saccade("stat", "-o", tmp_path / "out", "--format", "csv", "-e", "faults,cs",
                   "--formula", "twice=2 * faults", "--", "sh", "-c", "cat; exit 7",
                   input="hello\n", status=7)
    assert (done.stdout, done.stderr) == ("hello\n", "")
    text = (tmp_path / "out").read_text()
    found = {row["name"]: row for row in csv.DictReader(io.StringIO(text))}
    assert float(found["twice"]["value"]) == 2 * int(found["faults"]["value"]) > 0
    assert (found["cs"]["kind"], found["cs"]["mode"]) == ("event", "shared")

    table = saccade("stat", "-I", "0.1s", "--duration", "300ms", "--", "sleep", 9).stdout
    assert table.count("task-clock") == 4 and re.search(r"In all, 0\.\d+ s, from shared", table)


@pytest.mark.parametrize("arguments, status, message", [
    (("-p", 4194303), 1, "process 4194303"),
    (("-t", 4194303), 1, "no thread 4194303"),
    (("-G", "no/such"), 1, "no cgroup 'no/such'"),
    (("-G", "/tmp"), 1, "no cgroup '/tmp'"),
    (("--", "no-such-command"), 1, "'no-such-command'"),
    (("-o", "/no/such/file", "--", "echo", "ran"), 1, "/no/such/file"),
    ((), 2, "say what to count"),
    (("-a", "-p", 1), 2, "only one of"),
    (("-a", "--no-inherit"), 2, "--no-inherit is for"),
    (("-a", "-I", 1), 2, "use 10ms"),
    (("-a", "-e", "page-fault"), 2, "did you mean page-faults"),
    (("-a", "-e", "cycles:R"), 2, "not a counter"),
    (("-a", "-M", "icp"), 2, "ipc"),
    (("-a", "--format", "xml"), 2, "unknown format"),
])
def test_a_mistake_is_named(arguments, status, message):
    one_line(saccade("stat", *arguments, status=status), message)
