"""Whole stacks, from programs that were built without a thought for profilers."""
import os
import re
import resource
import signal
from pathlib import Path

import pytest
import zstandard

import batches
import shapes
from harness import (ROOT, SACCADE, WORKLOADS, ask, cpu_seconds, require, run, saccade, tool,
                     wait_for)

pytestmark = pytest.mark.usefixtures("profiling")

GO = """package main

import ("os"; "time")

var n uint64

//go:noinline
func tiny() { n = n*n + 1 }

//go:noinline
func middle() { tiny(); tiny() }

//go:noinline
func outer() { middle(); middle() }

func main() {
    length, _ := time.ParseDuration(os.Args[1])
    for start := time.Now(); time.Since(start) < length; {
        for i := 0; i < 10000; i++ { outer() }
    }
}
"""
GO_STACK = ["runtime.goexit", "runtime.main", "main.main", "main.outer", "main.middle", "main.tiny"]
IN_A_THREAD = """#include <pthread.h>
int shapes_main(int n, char **words);
static void *work(void *words) { return (void *)(long)shapes_main(2, words); }
int main(int n, char **words) {
    pthread_t t; pthread_create(&t, 0, work, words); return pthread_join(t, 0);
}
"""


def stacks_of(folder, *command, rate=999):
    saccade("record", "-o", folder / "r", "--rate", rate, "--", *command)
    return ask("report", folder / "r", "--by", "stack")


def share(report, holds):
    return sum(row["samples"] for row in report["rows"] if holds(row["stack"])) / report["samples"]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-fomit-frame-pointer"),
    ("gcc", "-fno-omit-frame-pointer"),
    ("gcc", "-fomit-frame-pointer -static"),
    ("clang", "-fomit-frame-pointer -no-pie"),
])
def test_each_stack_is_exactly_right_or_marked_as_cut(tmp_path, compiler, flags):
    report = stacks_of(tmp_path, shapes.build(compiler, flags, tmp_path / "shapes"), 80)
    shapes.check(report, flags, os.uname().machine == "aarch64")
    assert report["cut_stacks"] == sum(row["samples"] for row in report["rows"]
                                       if row["stack"][0] == "[cut]")


def test_stack_bytes_are_in_no_recording_or_message(tmp_path):
    done = saccade("record", "-o", tmp_path / "r", "--", WORKLOADS / "shapes", 50)
    content = b"".join(zstandard.ZstdDecompressor().decompress(piece[20:])
                       for piece in batches.split((tmp_path / "r").read_bytes()))
    assert b"under_buffer" in content
    assert b"secret-1001" not in content + done.stderr.encode()


def test_a_recorder_that_is_killed_dumps_no_core(start, tmp_path):
    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    def dumps(daemon):
        os.kill(daemon.pid, signal.SIGSYS)
        return os.waitid(os.P_PID, daemon.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_DUMPED

    options = {"preexec_fn": allow_cores, "cwd": tmp_path}
    if not dumps(start("sleep", 60, **options)):
        pytest.skip("needs a host that writes core dumps")
    recorder = start(SACCADE, "record", "-p", start("sleep", 60).pid, **options,
                     env={**os.environ, "ASAN_OPTIONS": "disable_coredump=0"})
    recorder.says("recording with")
    assert not dumps(recorder)


def test_a_file_without_section_headers_is_unwound(tmp_path):
    program = shapes.build("gcc", "-fomit-frame-pointer", tmp_path / "shapes")
    content = bytearray(program.read_bytes())
    content[0x28:0x30] = bytes(8)  # e_shoff
    content[0x3c:0x40] = bytes(4)  # e_shnum, e_shstrndx
    program.write_bytes(content)
    # Three shapes of thirteen are cut.
    assert share(stacks_of(tmp_path, program, 50), lambda s: s[0] != "[cut]") > 0.55


@pytest.fixture(scope="module")
def go_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    (folder / "main.go").write_text(GO)
    run(tool("go"), "build", "-ldflags=-s -w", "-o", "go", "main.go", cwd=folder,
        env={**os.environ, "GOCACHE": str(tmp_path_factory.getbasetemp() / "go"),
             "GOFLAGS": "-buildvcs=false", "GOPROXY": "off"})
    return folder / "go"


def test_go_skips_no_caller_in_prologues_or_leaves(tmp_path, go_program):
    report = stacks_of(tmp_path, go_program, "1s")
    # A signal's handler runs on a stack of its own.
    stacks = [row["stack"] for row in report["rows"] for _ in range(row["samples"])
              if "[signal]" not in row["stack"]]
    shapes.only_shed(report, [" ".join(stack) for stack in stacks if any(
        GO_STACK[n] in stack and stack[:n + 1] != GO_STACK[:n + 1] for n in (3, 4, 5))])
    assert {"main.middle", "main.tiny"} <= {stack[-1] for stack in stacks}


def test_a_thread_s_own_variables_do_not_cut_its_stack(tmp_path):
    (tmp_path / "own.c").write_text("__thread char own[100 << 10];")
    run("gcc", "-O2", "-D_GNU_SOURCE", "-pthread", "-I", ROOT, "-Dmain=shapes_main", "-c",
        ROOT / "tests/workloads/shapes.c", cwd=tmp_path)
    run("gcc", "-pthread", "own.c", "shapes.o", "-xc", "-", cwd=tmp_path, input=IN_A_THREAD)
    rows = stacks_of(tmp_path, tmp_path / "a.out", 30)["rows"]
    assert any("under_buffer" in row["stack"] and "work" in row["stack"] for row in rows)


@pytest.mark.parametrize("command", [
    "zstd -q -12 </usr/bin/python3 >/dev/null",
    "openssl speed -seconds 1 rsa2048 >/dev/null 2>&1",
    "for i in 1 2 3 4; do gcc -O2 -I{root} -c {root}/tests/workloads/turns.c -D_GNU_SOURCE "
    "-o /dev/null; done",
], ids=lambda command: re.search("zstd|openssl|gcc", command)[0])
def test_stripped_programs_have_whole_stacks(tmp_path, command):
    tool(re.search("zstd|openssl|gcc", command)[0])
    command = command.format(root=ROOT)
    report = stacks_of(tmp_path, "sh", "-c", command)
    assert report["samples"] > 100
    assert report["cut_stacks"] < 0.05 * report["samples"]


@pytest.mark.parametrize("loaded", ["before", "after"])
def test_bpf_programs_have_their_names(start, tmp_path, loaded):
    switch = Path("/proc/sys/net/core/bpf_jit_enable")
    require(not switch.exists() or switch.read_text().strip() == "1", "a kernel that compiles BPF")
    if loaded == "before":
        program = start(WORKLOADS / "in_bpf", 30)
        program.says("loaded")
        saccade("record", "-o", tmp_path / "r", "--duration", "500ms", "-p", program.pid)
    else:
        saccade("record", "-o", tmp_path / "r", "--", WORKLOADS / "in_bpf", 0.5)
    top = ask("report", tmp_path / "r", "--by", "leaf")["rows"][0]
    assert re.fullmatch(r"bpf_prog_[0-9a-f]{16}_busy_filter", top["leaf"])
    assert top["module"] == "[bpf]"


def test_a_recorder_that_falls_behind_sheds_stacks_before_samples(start, tmp_path, go_program):
    program = start(go_program, "60s")
    recorder = start(SACCADE, "record", "-o", tmp_path / "r", "--rate", 1999, "-p", program.pid)
    recorder.says("recording with")
    recorder.process.send_signal(signal.SIGSTOP)
    before = cpu_seconds(program.pid)
    wait_for(lambda: cpu_seconds(program.pid) > before + 0.8)
    recorder.process.send_signal(signal.SIGCONT)
    recorder.stop()
    losses = {loss.reason for piece in batches.split((tmp_path / "r").read_bytes())
              for loss in batches.decode(piece).losses}
    assert "stacks_shed" in losses and "ring_full" not in losses
    leaves = [row["stack"] for row in ask("report", tmp_path / "r", "--by", "stack")["rows"]
              if row["stack"][-1] == "main.tiny"]
    assert sorted(leaves) == [["[cut]", "main.tiny"], GO_STACK]
