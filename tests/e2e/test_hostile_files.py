"""A bad file costs one process its names, and the agent reads nothing that it should not."""
import ctypes
import fcntl
import os
import random
import signal
import stat
import struct
from pathlib import Path

import pytest

from actors import NAMES, NOBODY, library, offset_of, program, with_only
from hanging_server import HangingServer
from harness import ask, run, tool, wait_for

IN_ACCESS, IN_OPEN = 0x1, 0x20
SHT_SYMTAB = 2


@pytest.fixture
def watch():
    """Returns a function that says whether any of the watched files has been opened or read."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        def add(path):
            assert libc.inotify_add_watch(events.fileno(), bytes(path), IN_ACCESS | IN_OPEN) > 0
            return lambda: bool(events.read(4096))
        yield add


def finish(stage, recorder, server=None):
    """The profile, once a bystander has been seen to get its names."""
    stage.actor(program(stage / "bystander"), "spin", 100, "wait")
    if server:
        recorder.catch_up()
        # LeakSanitizer would wait for the stuck threads.
        server.hangs = False
    profile = recorder.stop()
    profile.named("bystander", function="alpha")
    return profile


def run_from(stage, path, offset, *words):
    """A process that is about to run the loop at that offset of any file."""
    host = stage / "host" if (stage / "host").exists() else program(stage / "host", "host_")
    return stage.actor(host, *words, "map", path, offset, "spin", 1, "wait", "name", "victim",
                       "spin", 80, "wait")


def symbol_table_header(content):
    at, count = struct.unpack_from("<Q", content, 0x28)[0], content[0x3c]
    return next(header for header in range(at, at + 64 * count, 64)
                if content[header + 4] == SHT_SYMTAB)


@pytest.mark.parametrize("fault", ["no ELF", "cut short", "sections outside", "table outside",
                                   "huge table"])
def test_a_malformed_file_is_counted(stage, fault):
    path = library(stage / "lib.so")
    offset, content = offset_of(path), bytearray(path.read_bytes())
    if fault == "no ELF":
        content[:4] = b"junk"
    elif fault == "cut short":
        del content[offset + 256:]
    elif fault == "sections outside":
        struct.pack_into("<Q", content, 0x28, 2**64 - 64)
    else:
        struct.pack_into("<Q", content, symbol_table_header(content) + 0x20, 1 << 39)
    path.write_bytes(content)
    if fault == "huge table":
        os.truncate(path, 1 << 40)
    recorder = stage.record()
    run_from(stage, path, offset).go()
    profile = finish(stage, recorder)
    profile.never("victim", *NAMES)
    assert profile.unreadable == 1


def test_sound_files_are_not_counted(stage):
    path = library(stage / "lib.so")
    recorder = stage.record()
    run_from(stage, path, offset_of(path)).go()
    profile = finish(stage, recorder)
    profile.named("victim", function="alpha")
    assert profile.unreadable == 0


def test_files_with_random_damage_crash_nothing(stage):
    good = library(stage / "lib.so")
    offset, rand, words = offset_of(good), random.Random(4), []
    for n in range(100):
        content = bytearray(good.read_bytes())
        for _ in range(60):
            content[rand.choice([rand.randrange(4, 1024), -rand.randrange(1, 3000)])] = \
                rand.choice([0, 0xff, rand.randrange(256)])
        (stage / str(n)).write_bytes(content)
        words += "map", stage / str(n), offset, "spin", 5
    recorder = stage.record()
    stage.actor(program(stage / "host", "host_"), *words, "wait")
    assert len(finish(stage, recorder).threads["host"]) > 30


def test_a_file_that_is_cut_short_while_it_is_in_use_crashes_nothing(stage):
    """Its symbols are too many to be kept in memory."""
    (stage / "many.s").write_text("".join(
        f".type f{n:060},@function\nf{n:060}: nop\n.size f{n:060},1\n" for n in range(20000))
        + '.section .note.GNU-stack,"",@progbits\n')
    path = library(stage / "lib.so", flags=str(stage / "many.s"))
    offset = offset_of(path)
    recorder = stage.record()
    actor = stage.actor(program(stage / "host", "host_"), "map", path, offset, "name", "alpha",
                        "spin", 80, "wait", "name", "victim", "spin", 80, "wait")
    recorder.catch_up()
    os.truncate(path, offset + 4096)
    actor.go()
    profile = finish(stage, recorder)
    profile.named("alpha")
    assert profile.unreadable >= 1


def plant(kind, path, secret):
    """Puts something else where a file should be. Returns what must not be opened."""
    path.parent.mkdir(exist_ok=True)
    if kind == "fifo":
        os.mkfifo(path)
    elif kind == "device":
        os.mknod(path, stat.S_IFCHR | 0o666, os.stat("/dev/zero").st_rdev)
    else:
        (os.symlink if kind == "symlink" else os.link)(secret, path)
    if kind != "hard link":
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
    return path


KINDS = "fifo", "device", "symlink", "hard link"


def test_what_has_taken_a_programs_place_is_not_opened(stage, watch):
    secret = program(stage / "secret", "omega")
    secret.chmod(0o600)
    recorder = stage.record()
    with recorder.late():
        for kind in KINDS:
            run(program(stage / kind), "user", NOBODY, "spin", 60)
        for kind in KINDS:
            (stage / kind).unlink()
            opened = watch(plant(kind, stage / kind, secret))
    profile = finish(stage, recorder)
    assert not opened()
    assert profile.unreadable == len(KINDS)
    for kind in KINDS:
        profile.never(kind, *NAMES)


@pytest.mark.parametrize("by", ["link", "build ID"])
def test_what_has_taken_a_debug_files_place_is_not_opened(stage, watch, by):
    """The secret is the very debug file, so reading it would show."""
    path = program(stage / "server", flags="-static -Wl,--build-id=0x5acc0123")
    secret = stage / "server.debug"
    run("objcopy", "--only-keep-debug", path, secret)
    run("objcopy", "--strip-all", *[f"--add-gnu-debuglink={secret}"] * (by == "link"), path)
    secret.chmod(0o600)
    recorder = stage.record()
    for kind in KINDS:
        root = stage / kind
        place = root / ("server.debug" if by == "link"
                        else "usr/lib/debug/.build-id/5a/cc0123.debug")
        place.parent.mkdir(parents=True)
        os.link(secret, root / "secret")
        (root / "server").write_bytes(path.read_bytes())
        (root / "server").chmod(0o755)
        plant(kind, place, "/secret" if kind == "symlink" else secret)
        opened = watch(secret if kind == "symlink" else place)
        stage.actor(path, "chroot", root, "user", NOBODY, "exec", "/server", "name", kind,
                    "spin", 60, "wait")
    profile = finish(stage, recorder)
    assert not opened()
    for kind in KINDS:
        profile.never(kind, *NAMES)


def test_what_has_taken_a_perf_maps_place_is_not_opened(stage, watch):
    path, kinds = program(stage / "runtime"), (*KINDS, "another user's")
    recorder = stage.record()
    for kind in kinds:
        root = stage / kind
        (root / "tmp").mkdir(parents=True)
        actor = stage.actor(path, "chroot", root, "user", NOBODY, "generate", "new", "wait",
                            "name", kind, "spin", 60, "wait")
        place, secret = root / f"tmp/perf-{actor.pid}.map", root / "tmp/secret"
        secret.write_text(f"{actor.address:x} 1000 omega\n")
        secret.chmod(0o600)
        if kind in KINDS:
            plant(kind, place, secret.name if kind == "symlink" else secret)
        else:
            os.chown(secret.rename(place), NOBODY - 1, NOBODY - 1)
        opened = watch(place)
        actor.go()
    profile = finish(stage, recorder)
    assert not opened()
    assert profile.unreadable == len(kinds)
    for kind in kinds:
        profile.never(kind, *NAMES)


def test_a_lease_keeps_nobody_waiting(stage):
    path = library(stage / "lib.so")
    offset = offset_of(path)
    recorder = stage.record()
    old = signal.signal(signal.SIGIO, signal.SIG_IGN)
    stage.cleanup.callback(signal.signal, signal.SIGIO, old)
    with open(path, "rb+") as holder:
        with recorder.late():
            run(program(stage / "host", "host_"), "map", path, offset, "name", "victim", "spin", 80)
            fcntl.fcntl(holder, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        recorder.catch_up()
        threads = tool("ps"), "-L", "-o", "comm", "-p", recorder.daemon.pid
        wait_for(lambda: "saccade-files" not in run(*threads).stdout, seconds=5)
        profile = finish(stage, recorder)
    profile.never("victim", *NAMES)
    assert profile.unreadable == 1


def served_library(stage, overlay):
    source = library(stage / "lib.so")
    server = HangingServer(stage, "served", "lib.so", source.read_bytes())
    if not overlay:
        return server, server.path, offset_of(source)
    (stage / "empty").mkdir()
    mount = stage.mount("overlay", "-t", "overlay", "-o",
                        f"lowerdir={server.path.parent}:{stage / 'empty'}", "overlay")
    return server, mount / "lib.so", offset_of(source)


@pytest.mark.parametrize("overlay", [False, True], ids=["fuse", "overlay on fuse"])
@pytest.mark.parametrize("when", ["at once", "later"])
def test_a_file_server_that_hangs_costs_only_its_own_files(stage, when, overlay):
    server, path, offset = served_library(stage, overlay)
    actor = stage.actor(program(stage / "host", "host_"), "map", path, offset, "spin", 1, "wait",
                        "name", "alpha", "spin", 80, "wait", "name", "victim", "spin", 80, "wait")
    recorder = stage.record()
    server.hangs = when == "at once"
    actor.go()
    recorder.catch_up()
    server.hangs = True
    actor.go()
    profile = finish(stage, recorder, server)
    if when == "later":
        profile.named("alpha", "victim", function="alpha")
    else:
        profile.never("victim", *NAMES)
        assert profile.unreadable >= 1


def test_a_hanging_debug_file_does_not_cost_other_programs_on_its_programs_mount(stage):
    stage.mount(".", "-t", "tmpfs", "tmpfs")
    path = program(stage / "server")
    run("objcopy", "--only-keep-debug", path, stage / "debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={stage / 'debug'}", path)
    (stage / "debug").unlink()
    server = HangingServer(stage, ".debug", "debug", b"")
    server.hangs = True
    recorder = stage.record()
    stage.actor(path, "spin", 80, "wait")
    assert finish(stage, recorder, server).unreadable >= 1


@pytest.mark.parametrize("overlay", [False, True], ids=["fuse", "overlay on fuse"])
def test_a_hanging_folder_of_perf_maps_keeps_nobody_waiting(stage, overlay):
    server = HangingServer(stage, "served", "file", b"")
    for folder in ("root/tmp", "upper", "work"):
        (stage / folder).mkdir(parents=True)
    layers = f"lowerdir={server.path.parent},upperdir={stage / 'upper'},workdir={stage / 'work'}"
    stage.mount("root/tmp", *(("-t", "overlay", "-o", layers, "overlay") if overlay
                              else ("--bind", server.path.parent)))
    actor = stage.actor(program(stage / "runtime"), "chroot", stage / "root", "generate", "new",
                        "wait", "spin", 80, "wait")
    recorder = stage.record()
    server.hangs = True
    actor.go()
    assert finish(stage, recorder, server).unreadable >= 1


def test_a_file_that_the_agent_may_not_read_is_counted(stage):
    path = program(stage / "private")
    os.chown(path, NOBODY, NOBODY)
    path.chmod(0o700)
    recorder = stage.record(prefix=with_only("bpf", "perfmon", "sys_ptrace"))
    stage.actor(path, "spin", 80, "wait")
    profile = finish(stage, recorder)
    profile.never("private", *NAMES)
    assert profile.unreadable == 1


def test_names_that_are_not_utf8_lose_no_batch(stage, collector, start_agent):
    path = Path(os.fsdecode(bytes(stage.folder) + b"/file\xff\n\xc3 (deleted)"))
    path.write_bytes(program(stage / "sound").read_bytes().replace(b"alpha\0", b"al\xfe\xc3a\0"))
    path.chmod(0o755)
    agent = start_agent(collector.url, "--rate", 499, "--interval", "1s")
    stage.actor(path, "name", os.fsdecode(b"thread\xe2\x82"), "spin", 200, "wait")
    agent.stop()
    top = ask("report", collector.url, "--label", "thread=~thread.*", "--by",
              "thread,module,function")["rows"][0]
    assert (top["thread"][:6], top["module"][:4]) == ("thread", "file")
    assert top["function"].startswith("al") and top["function"].endswith("a")
    assert top["samples"] > 30
