"""Names are right or absent, whatever processes do to themselves and to their files."""
import os
import shutil
import subprocess
import sys
import time

import pytest

from actors import NAMES, NOBODY, Profile, built, library, program, put, with_only
from harness import BUILD, ROOT, SACCADE, require, run, tool, wait_for

LEAST_PRIVILEGE = ("bpf", "perfmon", "sys_ptrace")


def play(path, name, *words, ms=100):
    return run(path, *words, "name", name, "spin", ms)


@pytest.mark.parametrize("capabilities", [(), LEAST_PRIVILEGE], ids=["root", "least"])
@pytest.mark.parametrize("before", [True, False], ids=["before", "during"])
def test_a_running_program_keeps_its_names_when_it_is_replaced(stage, before, capabilities):
    path = program(stage / "server")
    prefix = with_only(*capabilities) if capabilities else ()
    recorder = None if before else stage.record(prefix=prefix)
    old = stage.actor(path, "wait", "name", "alpha", "spin", 100, "wait")
    program(stage / "new", "omega").rename(path)
    new = stage.actor(path, "wait", "name", "omega", "spin", 100, "wait")
    path.unlink()
    recorder = recorder or stage.record(prefix=prefix)
    old.go()
    new.go()
    recorder.stop().named(*NAMES)


@pytest.mark.parametrize("change", ["replace", "delete", "rename", "link"])
def test_a_loaded_library_keeps_its_names(stage, change):
    path = library(stage / "lib.so")
    recorder = stage.record()
    actor = stage.actor(program(stage / "host", "host_"), "load", path, "wait", "name", "alpha",
                        "spin", 150, "wait")
    {"replace": lambda: library(stage / "new", "omega").rename(path), "delete": path.unlink,
     "rename": lambda: path.rename(stage / "old"),
     "link": lambda: os.link(path, stage / "twin")}[change]()
    actor.go()
    recorder.stop().named("alpha")


def test_a_library_that_is_overwritten_under_a_process_takes_the_new_names(stage):
    path = library(stage / "lib.so")
    recorder = stage.record()
    actor = stage.actor(program(stage / "host", "host_"), "load", path, "name", "alpha",
                        "spin", 100, "wait", "name", "omega", "spin", 200, "wait")
    recorder.catch_up()
    with open(path, "r+b") as file:
        file.write(library(stage / "new", "omega").read_bytes())
    time.sleep(0.05)
    actor.go()
    recorder.stop().named(*NAMES)


@pytest.mark.parametrize("late", [False, True], ids=["prompt", "late"])
@pytest.mark.parametrize("kind", ["program", "library"])
def test_a_file_that_is_overwritten_again_and_again_lends_no_names(stage, kind, late):
    """The inode, the size, the time of modification and the address all stay the same."""
    sources = [(program if kind == "program" else library)(stage / name, name) for name in NAMES]
    for source in sources:
        os.utime(source, (1e9, 1e9))
    path, turns = stage / "file", [0, 1] * 5
    recorder = stage.record()
    if kind == "library":
        actor = stage.actor(program(stage / "host", "host_"), "wait", *[
            word for i in turns
            for word in ("load", path, "name", NAMES[i], "spin", 40, "name", "idle", "wait",
                         "unload", "wait")])

    def alternate():
        for n, i in enumerate(turns):
            if kind == "library" and n:
                actor.go()
            run("cp", "-p", sources[i], path)
            actor.go() if kind == "library" else play(path, NAMES[i], ms=40)

    if late:
        with recorder.late():
            alternate()
    else:
        alternate()
    profile = recorder.stop()
    profile.right_or_absent(*NAMES)
    assert profile.share("omega", "omega") > 0.05


def test_a_library_that_an_overlay_has_copied_to_overwrite_lends_no_names(stage):
    """The process goes on with the lower layer's code."""
    library(stage / "lower/lib.so")
    for folder in ("upper", "work"):
        (stage / folder).mkdir()
    path = stage.mount("overlay", "-t", "overlay", "overlay", "-o",
                       "lowerdir=lower,upperdir=upper,workdir=work", cwd=stage.folder) / "lib.so"
    host, new = program(stage / "host", "host_"), library(stage / "new", "omega")
    recorder = stage.record()
    old = stage.actor(host, "load", path, "spin", 20, "wait", "name", "alpha", "spin", 80, "wait")
    run("cp", "-p", new, path)
    stage.actor(host, "load", path, "name", "omega", "spin", 150, "wait")
    old.go()
    profile = recorder.stop()
    profile.right_or_absent("alpha")
    profile.named("omega")


def test_images_whose_files_have_the_same_inode_size_and_times_lend_no_names(stage):
    recorder = stage.record()
    for name in NAMES:
        path = program(stage / name / "server", name, f"-Wl,--build-id=0x{name.encode().hex()}")
        os.utime(path, (1e9, 1e9))
        run(tool("mksquashfs"), path.parent, stage / f"{name}.img", "-quiet")
        mount = stage.mount("image", "-o", "loop,ro", stage / f"{name}.img")
        play(mount / "server", name)
        recorder.catch_up()
        run("umount", "-l", mount)
    recorder.stop().named(*NAMES)


def test_a_reused_pid_has_its_own_names(stage):
    for name in NAMES:
        program(stage / name, name, "-no-pie")
    script = """for name in alpha omega alpha omega alpha omega; do
        echo 499 > /proc/sys/kernel/ns_last_pid
        ./$name spin 50 & wait; echo $!
    done"""
    # The recorder is in the namespace too, so that it sees the same PID each time.
    done = run(tool("unshare"), "--pid", "--fork", "--mount-proc", SACCADE, "record", "-o", "r",
               "--", "sh", "-c", script, cwd=stage.folder)
    # One of the recorder's own threads may get a PID first.
    pids = done.stdout.split()
    assert set(pids[::2]) & set(pids[1::2])
    Profile(stage / "r").named(*NAMES)


def short_lives(stage, where):
    """What a process does to run a program whose file no other process can see."""
    path = program(stage / "image/alpha", flags="-static")
    for folder in ("root", "empty"):
        (stage / folder).mkdir()
    enter = {"host": (), "chroot": ("chroot", path.parent),
             "namespace": ("unshare", "bind", path.parent, stage / "root", "pivot", stage / "root"),
             "overlay": ("unshare", "mount", stage / "root", "overlay",
                         f"lowerdir={path.parent}:{stage / 'empty'}", "pivot", stage / "root")}
    return *enter[where], "exec", "/alpha" if enter[where] else path, "spin", 20


@pytest.mark.parametrize("count, rate, least", [
    (60, 499, 0.8), pytest.param(1000, 19, 0.95, marks=pytest.mark.accuracy)])
@pytest.mark.parametrize("where", ["host", "chroot", "namespace", "overlay"])
def test_processes_of_20_ms_are_named(stage, where, count, rate, least):
    command = program(stage / "host", "host_"), "forks", count, *short_lives(stage, where)
    recorder = stage.record("--rate", rate)
    run(*command)
    functions = recorder.stop().threads["alpha"]
    nameless = sum(n for name, n in functions.items() if "+0x" in name or name == "[unknown]")
    print(f"{where} at {rate} a second: {1 - nameless / functions.total():.1%} named "
          f"of {functions.total()} samples")
    assert nameless <= (1 - least) * functions.total()
    assert functions["alpha"] >= 0.7 * functions.total()


@pytest.mark.parametrize("before", [True, False], ids=["before", "during"])
def test_forks_threads_roots_and_users(stage, before):
    path, omega = program(stage / "actor"), program(stage / "other", "omega")
    setuid = program(stage / "setuid", "omega")
    os.chown(setuid, NOBODY - 1, NOBODY - 1)
    setuid.chmod(0o4711)
    decoy = program(stage / "root" / path.relative_to("/"), "omega")
    root = stage / "root"
    plays = {
        "fork": ("alpha", "wait", "forks", 1, "forks", 1),
        "leaderless": ("alpha", "thread", "leave", "spin", 10, "wait"),
        "thread exec": ("omega", "wait", "thread", "stay", "exec", omega),
        "chroot": ("alpha", "chroot", root, "wait"),
        "pivot": ("alpha", "unshare", "bind", root, root, "pivot", root, "wait"),
        "covered": ("alpha", "unshare", "bind", decoy.parent, stage.folder, "wait"),
        "user": ("alpha", "user", NOBODY, "wait"),
        "setuid": ("omega", "user", NOBODY, "exec", setuid, "wait"),
        "memfd": ("omega", "exec-memfd", omega, "wait"),
    }
    recorder = None if before else stage.record()
    # Each has a file of its own, so that none is named because another was.
    actors = []
    for thread, (_, *words) in plays.items():
        actors.append(stage.actor(program(path), *words, "name", thread, "spin", 80, "wait"))
    recorder = recorder or stage.record()
    for actor in actors:
        actor.go()
    profile = recorder.stop()
    for thread, (function, *_) in plays.items():
        profile.named(thread, function=function)
    for actor in actors:
        actor.go()


def test_libraries_and_generated_code_take_turns_at_one_address(stage):
    first, second = (library(stage / f"{name}.so", name) for name in NAMES)
    recorder = stage.record()
    actor = stage.actor(program(stage / "host", "host_"),
                        "load", first, "name", "alpha", "spin", 80, "wait", "unload",
                        "load", second, "name", "omega", "spin", 80, "wait", "unload",
                        "generate", "over", "name", "generated", "spin", 80, "wait")
    addresses = {actor.address}
    for _ in range(2):
        actor.go()
        addresses.add(actor.address)
    assert len(addresses) == 1
    profile = recorder.stop()
    profile.named(*NAMES)
    profile.never("generated", *NAMES)


def test_an_agent_with_its_own_mounts_names_the_hosts_processes(stage):
    path, decoy = program(stage / "bin/server"), program(stage / "decoy/server", "omega")
    recorder = stage.record(prefix=(program(stage / "host", "host_"), "unshare", "bind",
                                    decoy.parent, path.parent, "exec"))
    with recorder.late():
        play(path, "alpha")
    recorder.stop().named("alpha")


def test_an_agent_with_its_own_pids_takes_no_stranger_for_one_of_them(stage):
    outside = stage.actor(program(stage / "omega", "omega", "-no-pie"), "wait", "spin", 150, "wait")
    script = f"echo {outside.pid - 1} > /proc/sys/kernel/ns_last_pid; ./alpha wait spin 150; true"
    program(stage / "alpha", "alpha", "-no-pie")
    inside = stage.actor(tool("unshare"), "--pid", "--fork", "--mount-proc", SACCADE, "record",
                         "-a", "-o", "r", "--include", "thread=alpha", "--include", "thread=omega",
                         "--", "sh", "-c", script, cwd=stage.folder)
    assert inside.pid == outside.pid
    outside.go()
    inside.go()
    profile = Profile(stage / "r")
    profile.named("alpha")
    profile.right_or_absent("omega")


@pytest.mark.parametrize("capabilities", [LEAST_PRIVILEGE, LEAST_PRIVILEGE[:2]], ids="+".join)
def test_an_agent_with_few_capabilities_names_another_users_process(stage, capabilities):
    recorder = stage.record(prefix=with_only(*capabilities))
    actor = stage.actor(program(stage / "host", "host_"), "user", NOBODY, "load",
                        library(stage / "lib.so"), "name", "alpha", "spin", 100, "wait",
                        "exec", program(stage / "omega", "omega"), "spin", 100)
    actor.go()
    recorder.stop().named(*NAMES)
    assert ("grant CAP_SYS_PTRACE" in recorder.daemon.output()) == (len(capabilities) == 2)


def test_names_are_right_or_absent_after_lost_events_and_come_back(stage):
    alpha, omega = (program(stage / name, name, "-no-pie") for name in NAMES)
    first, second = (library(stage / f"{name}.so", name) for name in NAMES)
    one_cpu = tool("taskset"), "-c", min(os.sched_getaffinity(0))
    recorder = stage.record()
    execs = stage.actor(*one_cpu, alpha, "spin", 50, "wait", "exec", omega, "spin", 50, "wait",
                        "name", "later", "spin", 100, "wait")
    loads = stage.actor(*one_cpu, program(stage / "host", "host_"), "load", first, "name", "alpha",
                        "spin", 50, "wait", "unload", "load", second, "name", "omega", "spin", 50)
    recorder.catch_up()
    with recorder.late():
        run(*one_cpu, stage / "host", "forks", 100, "litter", 50, "exec", stage / "host")
        execs.go()
        loads.go()
        run(*one_cpu, omega, "spin", 50)
    execs.go()
    profile = recorder.stop()
    assert profile.losses["process_events"] > 0
    profile.right_or_absent(*NAMES)
    profile.named("later", function="omega")


def test_a_32_bit_program_is_named(stage):
    require(os.uname().machine == "x86_64", "x86-64")
    path = put(built("alpha", "-m32 -nostdlib -static -fno-pie", """
        __attribute__((noinline)) void NAME(void) { for (volatile int i = 0; i < 1e8; i++); }
        void _start(void) { NAME(); __asm__("int $0x80" :: "a"(1), "b"(0)); }"""), stage / "alpha")
    require(subprocess.run(["sh", "-c", path]).returncode == 0, "a kernel for 32-bit programs")
    recorder = stage.record()
    run(path)
    recorder.stop().named("alpha")


@pytest.mark.parametrize("before", [True, False], ids=["before", "during"])
@pytest.mark.parametrize("flags", ["", "-no-pie", "-fuse-ld=lld", "-fuse-ld=lld -no-pie"])
def test_code_that_is_copied_over_itself_keeps_its_names_and_other_code_does_not(stage, flags,
                                                                                 before):
    if "lld" in flags:
        tool("ld.lld")
    path = program(stage / "server", flags=flags)
    recorder = None if before else stage.record()
    plays = {how: ("copy", how) for how in ("fixed", "mremap", "memfd")}
    plays["other"] = "generate", "over"
    actors = [stage.actor(path, *words, "wait", "name", thread, "spin", 60, "wait")
              for thread, words in plays.items()]
    recorder = recorder or stage.record()
    for actor in actors:
        actor.go()
    profile = recorder.stop()
    profile.named("fixed", "mremap", "memfd", function="alpha")
    profile.never("other", "alpha")


def test_copied_code_is_named_after_its_process_has_gone(stage):
    path = program(stage / "server")
    recorder = stage.record()
    with recorder.late():
        for how in ("fixed", "mremap", "memfd"):
            play(path, how, "copy", how, ms=60)
    recorder.stop().named("fixed", "mremap", "memfd", function="alpha")


def test_processes_with_very_many_mappings_cost_others_no_names(stage):
    recorder = stage.record()
    for _ in range(3):
        stage.actor(program(stage / "host", "host_"), "litter", 40000, "spin", 20, "wait")
    recorder.catch_up()
    stage.actor(stage / "host", "load", library(stage / "lib.so"), "name", "alpha", "spin", 200,
                "wait")
    recorder.stop().named("alpha")


def split_debug_file(path, debug, link=True):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", path, debug)
    run("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, path)


def test_debug_files_are_found_by_link_and_by_build_id_and_wrong_ones_refused(stage):
    plays = {}
    for i, thread in enumerate(("beside", "below", "wrong id", "crc", "wrong crc", "root",
                                "wrong root")):
        folder, build_id = stage / thread, f"5acc{i:036}"
        flags = "-static -Wl,--build-id=" + ("none" if "crc" in thread else "0x" + build_id)
        debug = folder / (f"usr/lib/debug/.build-id/5a/{build_id[2:]}.debug" if "root" in thread
                          else ".debug/server.debug" if thread == "below" else "server.debug")
        split_debug_file(program(folder / "server", flags=flags), debug, "root" not in thread)
        if "wrong" in thread:
            shutil.copy(built("omega", "-static"), debug)
        plays[thread] = ("chroot", folder, "exec", "/server") if "root" in thread else (
            "exec", folder / "server")
    recorder = stage.record()
    for thread, words in plays.items():
        stage.actor(program(stage / "host", "host_"), *words, "name", thread, "spin", 60, "wait")
    profile = recorder.stop()
    for thread in plays:
        if "wrong" in thread:
            profile.never(thread, *NAMES)
        else:
            profile.named(thread, function="alpha")


def test_a_file_system_can_be_unmounted_soon_after_its_programs_end(stage):
    mount = stage.mount("mount", "-t", "tmpfs", "tmpfs")
    path, other = program(mount / "server"), program(mount / "static", "omega", "-static")
    (mount / "tmp").mkdir()
    recorder = stage.record()
    play(path, "alpha")
    run(path, "chroot", mount, "exec", f"/{other.name}", "name", "omega", "spin", 100,
        "name", "generated", "generate", "new", "spin", 50)
    recorder.catch_up()
    wait_for(lambda: subprocess.run(["umount", "-q", mount]).returncode == 0, seconds=8)
    recorder.stop().named(*NAMES)


@pytest.mark.accuracy
def test_memory_and_descriptors_stay_within_bounds(profiling):
    print(run(sys.executable, ROOT / "bench/memory.py", "--build", BUILD, "--functions", 200000,
              "--binaries", 1000, "--seconds", 3).stdout)
