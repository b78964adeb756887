"""Labels and filters, with real cgroups that are named as the runtimes name them."""
import ctypes
import mmap
import os
import re
import shutil
import signal
import struct
import sys
from pathlib import Path

import pytest

from harness import (AGENT, SACCADE, WORKLOADS, ask, cpu_seconds, one_line, require, rows, run,
                     saccade, tool, wait_for)

pytestmark = pytest.mark.usefixtures("profiling")

ID, OTHER_ID = "0123456789abcdef" * 4, "fedcba9876543210" * 4
UID = "7fda01c4-0ece-403d-88b4-c371d66d132a"
POD = f"kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice"
TOP = f"/saccade-test-{os.getpid()}"
HIERARCHIES = ["unified", "name=systemd", "pids"]
# It counts its own CPU time, so the samples that it gets do not depend on the host's load.
BURN = """
import os, sys, time
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
def rename(name):
    with open("/proc/thread-self/comm", "w") as comm:
        comm.write(name)
"""
SPIN = "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done"
FOREVER = "while :; do :; done"


def mount_of(hierarchy):
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, folder, kind, options = line.split()[:4]
        if (kind == "cgroup2" if hierarchy == "unified"
                else kind == "cgroup" and hierarchy in options.split(",")):
            return folder
    require(False, f"a mounted cgroup hierarchy '{hierarchy}'")


def removed(top):
    try:
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)
    except OSError:
        return False
    return True


@pytest.fixture
def cgroup():
    """Gives a cgroup's folder. Name it before `start`, so that it outlasts the processes."""
    require(not re.search(r"[0-9a-f]{64}", Path("/proc/self/cgroup").read_text()),
            "to run outside any container")
    tops = set()

    def folder(path, hierarchy="unified", create=True):
        top = Path(mount_of(hierarchy) + TOP)
        tops.add(top)
        if create:
            (top / path).mkdir(parents=True, exist_ok=True)
        return top / path

    yield folder
    for top in tops:
        wait_for(lambda: removed(top))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.sacc"


@pytest.fixture
def job(tmp_path):
    """Gives a shell command that enters cgroups just before its exec, and spins under a name."""
    def command(name, *folders, script=SPIN):
        if not (tmp_path / name).exists():
            shutil.copy("/bin/sh", tmp_path / name)
        (tmp_path / f"{name}.sh").write_text(script)
        enter = "".join(f'echo $$ >"{folder}/cgroup.procs"; ' for folder in folders)
        return f"sh -ec '{enter}exec {tmp_path / name} {tmp_path / name}.sh'"
    return command


def record(out, commands, *flags, prefix=()):
    return run(*prefix, SACCADE, "record", "-o", out, *flags, "--", "sh", "-ec",
               "\n".join(commands))


def python(script):
    return sys.executable, "-c", BURN + script


def labels(out, *keys):
    """For each process, the combinations of these labels that its samples have."""
    found = {}
    for row in ask("report", out, "--by", ",".join(["process", *keys]))["rows"]:
        found.setdefault(row["process"], set()).add(tuple(row[key] or "" for key in keys))
    return found


def losses(out):
    return ask("report", out)["losses"]


@pytest.mark.parametrize("hierarchy", HIERARCHIES)
def test_processes_that_are_gone_with_their_cgroups_have_their_labels(cgroup, job, out, hierarchy):
    cases = {
        "docker": (f"docker/{ID}", (ID[:12], ID[:12], "")),
        "kind": (f"docker-{ID}.scope/{POD}/cri-containerd-{OTHER_ID}.scope",
                 (OTHER_ID[:12], OTHER_ID[:12], UID)),
        "crio": (f"{POD}/crio-{ID}.scope/container", (ID[:12], ID[:12], UID)),
    }
    if hierarchy != "pids":
        cases["unit"] = ("system.slice/db.service", ("db", "", ""))
    commands = []
    for name, (path, _) in cases.items():
        folder = cgroup(path, hierarchy)
        commands += [job(name, folder), f"until rmdir {folder}; do sleep 0.01; done"]
    record(out, commands)
    found = labels(out, "service", "container", "pod")
    assert {name: found[name] for name in cases} == {name: {cases[name][1]} for name in cases}


@pytest.mark.parametrize("hierarchy", HIERARCHIES)
def test_labels_follow_a_process_through_cgroups_that_come_and_go(cgroup, out, hierarchy):
    saccade("record", "-o", out, "--", *python("""
top, last = sys.argv[1], None
for digit in "123456":
    folder = f"{top}/{digit * 64}"
    os.mkdir(folder)
    rename("moving")
    with open(folder + "/cgroup.procs", "w") as procs:
        procs.write("0")
    if last:
        os.rmdir(last)
    last = folder
    time.sleep(0.1)  # for the kernel to free it, so that the next one can have its address
    rename("in-" + digit)
    burn(0.05)
rename("moving")
"""), cgroup("docker", hierarchy))
    found = labels(out, "container")
    for digit in "123456":
        assert found[f"in-{digit}"] == {(digit * 12,)}


def test_a_reused_pid_has_its_own_cgroup_and_variables(cgroup, job, out, tmp_path):
    last_pid = "echo 5000 >/proc/sys/kernel/ns_last_pid"
    require(Path("/proc/sys/kernel/ns_last_pid").exists(), "kernel.ns_last_pid")
    note = f"echo $$ >>{tmp_path}/pids; {SPIN}"
    steps = [last_pid, "TEAM=a " + job("first", cgroup("a.service"), script=note), last_pid,
             "TEAM=b " + job("second", cgroup("b.service"), script=note + "; sleep 2")]

    # One of the recorder's own threads may get the PID first.
    def reused():
        record(out, steps, "--env-label", "TEAM",
               prefix=["unshare", "--pid", "--fork", "--mount-proc"])
        return len(set((tmp_path / "pids").read_text().split()[-2:])) == 1

    wait_for(reused)
    found = labels(out, "service", "TEAM")
    assert found["first"] and found["first"] <= {("a", ""), ("a", "a")}
    assert ("b", "b") in found["second"] and found["second"] <= {("b", ""), ("b", "b")}


def test_an_agent_in_a_container_labels_and_excludes_as_the_host_would(cgroup, job, out):
    own, vault = cgroup(f"{POD}/crio-{ID}.scope"), cgroup(f"{POD}/crio-{ID}.scope/vault")
    inside = ["sh", "-c", f'echo $$ >{own}/cgroup.procs; exec unshare --cgroup "$@"', "-"]
    done = record(out, [job("beside"), job("secret", vault)], "--exclude",
                  f"cgroup={TOP}/{POD}/crio-{ID}.scope/vault", prefix=inside)
    assert "as the host sees it" in done.stderr
    found = labels(out, "container", "pod")
    assert found["beside"] == {(ID[:12], UID)} and "secret" not in found


def test_processes_outside_the_agents_pid_namespace_have_their_labels(cgroup, job, start, out):
    start("sh", "-c", "exec " + job("outsider", cgroup(f"docker/{ID}"), script=FOREVER))
    run("unshare", "--pid", "--fork", "--mount-proc", SACCADE, "record", "-o", out, "-a",
        "--duration", "1s", "--include", f"cgroup={TOP}")
    assert labels(out, "container")["outsider"] == {(ID[:12],)}


def test_threads_have_their_own_names(out):
    saccade("record", "-o", out, "--", *python("""
import threading
rename("server")
worker = threading.Thread(target=lambda: (rename("worker-1"), burn(0.1)))
worker.start()
worker.join()
"""))
    assert ("worker-1",) in labels(out, "thread")["server"]


def test_a_pod_label_of_ones_own_wins(cgroup, job, out):
    record(out, [job("work", cgroup(f"{POD}/crio-{ID}.scope"))], "--label", "pod=web-0",
           "--include", "pod=web-0")
    assert labels(out, "pod")["work"] == {("web-0",)}


@pytest.mark.parametrize("hierarchy", HIERARCHIES)
def test_an_exclusion_covers_cgroups_below_it_and_made_later(cgroup, job, out, hierarchy):
    vault = cgroup("vault.service", hierarchy, create=False)
    done = record(out, [f"mkdir {vault}", job("secret", vault), f"rmdir {vault}",
                        f"mkdir -p {vault}/a/b", job("secret", vault), job("secret", vault / "a/b"),
                        job("alike", cgroup("vault.service2", hierarchy))],
                  "--exclude", f"cgroup={TOP}/vault.service")
    assert "there is no cgroup" in done.stderr
    assert "alike" in labels(out) and "secret" not in labels(out)
    assert not {"cgroup_unjudged", "stacks_withheld"} & set(losses(out))


def test_a_cgroup_that_is_renamed_is_judged_anew(cgroup, job, out):
    before, after = cgroup("before", "pids"), cgroup("after", "pids", create=False)
    script = f"{SPIN}; mv {before} {after}; printf secret >/proc/$$/comm; {SPIN}"
    record(out, [job("open", before, script=script)], "--exclude", f"cgroup={TOP}/after")
    assert "open" in labels(out) and "secret" not in labels(out)


@pytest.mark.parametrize("flags, kept", [
    (["--include", f"cgroup={TOP}/a.service"], "a inner"),
    (["--include", f"cgroup={TOP}", "--exclude", f"cgroup={TOP}/a.service/inner"], "a b c"),
    (["--include", f"cgroup={TOP}/a.service/inner", "--exclude", f"cgroup={TOP}/a.service"], ""),
    (["--include", f"cgroup={TOP}/b.service", "--include", f"pod={UID}"], "b c"),
    (["--include", f"cgroup={TOP}/b.service", "--include", "process=inner"], "b inner"),
    (["--exclude", f"container={ID}"], "a b inner"),
    (["--exclude", "service=~a|b"], "c"),
    (["--exclude", "service!=a"], "a inner"),
    (["--exclude", "thread=b"], "a c inner"),
    (["--host", "web-1", "--exclude", "host=~web-.*"], ""),
])
def test_rules_choose_the_samples_and_lose_none(cgroup, job, out, flags, kept):
    paths = {"a": "a.service", "inner": "a.service/inner", "b": "b.service",
             "c": f"{POD}/crio-{ID}.scope"}
    done = record(out, [job(name, cgroup(path)) for name, path in paths.items()], *flags)
    assert "there is no cgroup" not in done.stderr
    assert set(labels(out)) & set(paths) == set(kept.split())
    assert ask("report", out)["lost"] == 0


def test_a_cgroup_gets_its_stacks_once_the_agent_has_judged_it(cgroup, job, out):
    work = f"exec {WORKLOADS / 'turns'} 3"
    record(out, [job("work", cgroup("a.service"), script=work)], "--exclude", "service=b")
    answer = ask("report", out)
    assert 0 < answer["losses"]["stacks_withheld"] < answer["samples"] / 2
    assert rows(out)["dense_faults"]["share"] > 0.1


def test_a_cgroup_too_deep_to_read_is_counted_and_fails_closed(cgroup, job, out):
    commands = [job("plain"), job("nested", cgroup("/".join("d" * 40)))]
    record(out, commands)
    assert "nested" in labels(out) and losses(out)["cgroup_unread"] > 0
    record(out, commands, "--exclude", f"cgroup={TOP}/other")
    assert "nested" not in labels(out)
    assert ask("report", out)["lost"] == losses(out)["cgroup_unjudged"] > 0


def ring_record_lengths(pid):
    """Of what waits in a stopped recorder's ring. It reads only the kernel's own headers."""
    pidfd_getfd, ring_buffer, page = 438, 27, mmap.PAGESIZE
    [(number, info)] = [(int(path.name), text) for path in Path(f"/proc/{pid}/fdinfo").iterdir()
                        if f"map_type:\t{ring_buffer}\n" in (text := path.read_text())][:1]
    size = int(re.search(r"max_entries:\s*(\d+)", info)[1])
    pidfd = os.pidfd_open(pid)
    fd = ctypes.CDLL(None).syscall(pidfd_getfd, pidfd, number, 0)
    with mmap.mmap(fd, page, prot=mmap.PROT_READ) as reader, \
            mmap.mmap(fd, page + size, prot=mmap.PROT_READ, offset=page) as ring:
        os.close(fd)
        os.close(pidfd)
        [at], [end] = struct.unpack_from("Q", reader), struct.unpack_from("Q", ring)
        while at < end:
            [length] = struct.unpack_from("I", ring, page + at % size)
            yield length
            at += 8 + (length + 7) // 8 * 8


@pytest.mark.parametrize("hierarchy", HIERARCHIES)
@pytest.mark.parametrize("rule", [f"cgroup={TOP}/docker", f"container={ID}", "thread=none"])
def test_nothing_of_an_excluded_stack_enters_the_ring(cgroup, start, out, hierarchy, rule):
    folder = cgroup(f"docker/{ID}", hierarchy)
    work = start(*python("""
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("ready", flush=True)
signal.sigwait([signal.SIGUSR1])
burn(0.2)
"""))
    work.says("ready")
    (folder / "cgroup.procs").write_text(str(work.pid))
    recorder = start(SACCADE, "record", "-o", out, "-p", work.pid, "--exclude", rule)
    recorder.says("recording with")
    recorder.process.send_signal(signal.SIGSTOP)
    try:
        os.waitpid(recorder.pid, os.WUNTRACED)
        work.stop(signal.SIGUSR1)
        lengths = [length for length in ring_record_lengths(recorder.pid) if length > 8]
    finally:
        recorder.process.send_signal(signal.SIGCONT)
    if rule.startswith("cgroup"):
        assert lengths == []
    elif rule.startswith("container"):
        # The paths come first. Samples with frames would differ, in and out of the kernel.
        assert len(lengths) > 10 and len(set(lengths[1:])) == 1 and lengths[1] < 512
    else:
        assert max(lengths) > 4096


@pytest.mark.parametrize("flags, reads", [([], False), (["--env-label", "TEAM"], True)])
def test_no_environment_is_read_unless_a_variable_is_named(out, tmp_path, flags, reads):
    # LeakSanitizer cannot work under a tracer.
    run(tool("strace"), "-f", "--seccomp-bpf", "-e", "trace=%file,process_vm_readv", "-o",
        tmp_path / "calls", SACCADE, "record", "-o", out, *flags, "--", WORKLOADS / "turns", 3,
        env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    calls = (tmp_path / "calls").read_text()
    assert "/stat" in calls
    # The sanitizers read their own options from /proc/self.
    assert bool(re.search(r'(?<!self)/environ"|/mem"|process_vm_readv', calls)) == reads


def test_only_named_variables_become_labels(out):
    variables = [b"A=first", b"A=second", b"DD=api", b"LONG=" + "é".encode() * 200, b"BAD=a\xffb",
                 b"PASSWORD=hunter2", b"host=elsewhere"]
    done = saccade("record", "-o", out, "--host", "web-1", "--env-label",
                   "A,LONG,BAD,service=UNSET,service=DD,service=A", "--", *python(f"""
import ctypes
def texts(*items):
    return (ctypes.c_char_p * (len(items) + 1))(*items)
program = b"{WORKLOADS / 'turns'}"
ctypes.CDLL(None).execve(program, texts(program, b"3"), texts(*{variables}))
"""))
    assert ("first", "é" * 128, "a\ufffdb", "api", "web-1") in labels(
        out, "A", "LONG", "BAD", "service", "host")["turns"]
    assert "hunter2" not in done.stderr + str(ask("labels", out))


def test_forks_inherit_variables_and_an_exec_reads_anew(out):
    saccade("record", "-o", out, "--env-label", "TEAM", "--", "env", "TEAM=old", *python(f"""
rename("server")
for _ in range(10):
    if not os.fork():
        rename("child")
        burn(0.02)
        os._exit(0)
    os.wait()
time.sleep(3)
os.execve("{WORKLOADS / 'turns'}", ["turns", "3"], {{"TEAM": "new"}})
"""))
    found = labels(out, "TEAM")
    assert found["child"] == {("old",)}
    assert found["turns"] - {("",)} == {("new",)}


def test_a_process_that_has_gone_has_no_variables_and_is_counted(job, out):
    # The recorder is this shell's parent.
    record(out, ["kill -STOP $PPID", "TEAM=gone " + job("brief"), "kill -CONT $PPID"],
           "--env-label", "TEAM", "--label", "note=kept")
    assert "gone" not in ask("labels", out)["labels"].get("TEAM", [])
    assert losses(out)["environment_unread"] >= rows(out, by="process")["brief"]["samples"]


def test_a_process_title_gives_no_wrong_value(start, out, tmp_path):
    socket = tmp_path / "socket"
    server = start(tool("redis-server"), "--port", 0, "--unixsocket", socket, "--save", "",
                   cwd=tmp_path, env={"MY_TEAM": "wrong", "TEAM": "right"})
    server.says("eady to accept")
    recorder = start(SACCADE, "record", "-o", out, "-p", server.pid, "--env-label", "TEAM")
    recorder.says("recording with")
    began = cpu_seconds(server.pid)
    while cpu_seconds(server.pid) < began + 0.1:
        run(tool("redis-cli"), "-s", socket, "eval", "for i = 1, 1e7 do end", 0)
    recorder.stop()
    assert "TEAM" not in ask("labels", out)["labels"]
    assert losses(out)["environment_unread"] > 0


def test_the_most_labels_fit_in_a_batch(out):
    names = [f"V{i}" for i in range(16)]
    saccade("record", "-o", out, *[f"--label=l{i}=x" for i in range(32)], "--env-label",
            ",".join(names), "--", "env", *[f"{name}=y" for name in names], WORKLOADS / "turns", 3)
    assert len(ask("labels", out)["labels"]) >= 32 + 16 + 4


def test_the_agent_takes_rules_and_variables_from_its_file(cgroup, job, collector, start_agent,
                                                           start, tmp_path):
    (tmp_path / "settings.yaml").write_text(f"""
rate: 99
interval: 500ms
include: [cgroup={TOP}]
exclude:
  - service=vault
env-label: [service=OTEL_SERVICE_NAME]
""")
    start_agent(collector.url, "--config", tmp_path / "settings.yaml")
    for name, unit in [("secret", "vault"), ("open", "shop")]:
        start("sh", "-c", "exec " + job(name, cgroup(f"{unit}.service"), script=FOREVER),
              env={**os.environ, "OTEL_SERVICE_NAME": f"{name}-api"})
    wait_for(lambda: rows(collector.url, by="service").get("open-api", {}).get("samples", 0) > 50)
    assert "secret" not in labels(collector.url)


@pytest.mark.parametrize("flag, message", [
    ("--exclude=servce=a", "did you mean service?"),
    ("--include=cgroup=system.slice", "whole path"),
    ("--env-label=host=HOSTNAME", "may not set the label 'host'"),
])
def test_a_wrong_setting_stops_both_programs(collector, out, flag, message):
    one_line(saccade("record", "-o", out, flag, "--", "true", status=2), message)
    one_line(run(AGENT, "--collector", collector.url, flag, status=2), message)
