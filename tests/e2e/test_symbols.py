"""Functions in stripped files, against binutils and against the same files before stripping."""
import json
import os
import re

import pytest

from harness import BUILD, WORKLOADS, ask, faults, rows, run, saccade, tool

TURNS = WORKLOADS / "turns"
CALLS = """#include <stdio.h>
#include <stdlib.h>
int (*volatile kept)(const char *);
int main(int n, char **v) { kept = puts; puts(getenv(*v)); return atoi(*v); }
"""
NESTED = """.type outer, %function; .type inner, %function
outer: .cfi_startproc; nop
inner: nop; .size inner, . - inner
ret; .cfi_endproc; .size outer, . - outer
"""
GO = """package main
%s
import "time"

type Cart struct{ n uint64 }

//go:noinline
func (c *Cart) Add() {
    for i := 0; i < 1000000; i++ { c.n = c.n*c.n + 1 }
}

func main() {
    for c, start := new(Cart), time.Now(); time.Since(start) < 500*time.Millisecond; { c.Add() }
}
"""


def found(path, addresses):
    """(start, name) for each; (0, "") where no function is known."""
    text = run(BUILD / "tools/functions_of", path, input="".join(f"{a:x}\n" for a in addresses))
    return [(int(start, 16), name)
            for start, name in (line.split(" ", 1) for line in text.stdout.splitlines())]


def symbols(path):
    """(start, size, name) of each function that has a size."""
    listed = re.findall(r"^(\w+) (\w+) [tT] (.*)$", run("nm", "-S", path).stdout, re.M)
    return [(int(start, 16), int(size, 16), name) for start, size, name in listed]


def stripped(path, folder):
    run("strip", path, "-o", folder / "bare")
    return folder / "bare"


@pytest.mark.parametrize("program", ["zstd", "g++", "xz"])
def test_every_range_with_unwind_rules_is_one_function(program):
    path = os.path.realpath(tool(program))
    frames = run("readelf", "--debug-dump=frames,no-follow-links", path).stdout
    text = re.search(r"\.text +PROGBITS +(\w+) \w+ (\w+)", run("readelf", "-SW", path).stdout)
    ranges = [(int(a, 16), int(b, 16)) for a, b in re.findall(r"FDE .* pc=(\w+)\.\.(\w+)", frames)]
    ranges = [(a, b) for a, b in ranges if 0 <= a - int(text[1], 16) < int(text[2], 16)]
    assert len(ranges) > 50
    starts = [start for start, _ in ranges]
    assert [start for start, _ in found(path, starts)] == starts
    assert [start for start, _ in found(path, [end - 1 for _, end in ranges])] == starts


def test_a_nameless_function_keeps_its_windows_and_has_its_own_rate(profiling, tmp_path):
    done = saccade("record", "-o", tmp_path / "r", "--", stripped(TURNS, tmp_path), 2, 3000)
    measured = rows(tmp_path / "r")
    starts = {name: start for start, _, name in symbols(TURNS)}
    named = {name: measured[f"bare+{starts[name]:#x}"] for name in json.loads(done.stdout)}
    assert [row["share"] > 0.15 for row in named.values()] == [True] * 3
    assert [row["windows"] > 0.7 * row["valid_windows"] for row in named.values()] == [True] * 3
    assert faults(named["dense_faults"])["value"] > 20 > faults(named["no_faults"])["value"]


def test_an_inner_entry_point_does_not_hide_the_rest_of_its_function(tmp_path):
    run("gcc", "-shared", "-xassembler", "-", "-o", tmp_path / "lib", input=NESTED)
    (inner, size), = [(start, size) for start, size, name in symbols(tmp_path / "lib")
                      if name == "inner"]
    assert [name for _, name in found(tmp_path / "lib", [inner - 1, inner, inner + size])] == [
        "outer", "inner", "outer"]


def test_mini_debug_info_names_a_stripped_file(tmp_path):
    run("objcopy", "--only-keep-debug", TURNS, tmp_path / "mini")
    run("strip", "--strip-debug", tmp_path / "mini")
    run(tool("xz"), "-9", tmp_path / "mini")
    bare, truth = stripped(TURNS, tmp_path), symbols(TURNS)
    assert {name for _, name in found(bare, [start for start, _, _ in truth])} == {""}
    run("objcopy", "--add-section", f".gnu_debugdata={tmp_path / 'mini.xz'}", bare)
    assert found(bare, [start + size - 1 for start, size, _ in truth]) == [
        (start, name) for start, _, name in truth]


@pytest.mark.parametrize("prefix, flags", [
    ("x86_64", ""),
    ("x86_64", "-no-pie -Wl,-z,now"),
    ("x86_64", "-fcf-protection -Wl,-z,ibtplt"),
    ("aarch64", ""),
    ("aarch64", "-no-pie -mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt"),
])
def test_plt_stubs_have_the_names_that_objdump_gives_them(tmp_path, prefix, flags):
    if prefix == "x86_64" and os.uname().machine != prefix:
        pytest.skip("needs an x86-64 host")
    run(tool(f"{prefix}-linux-gnu-gcc"), "-xc", "-", *flags.split(), "-o", tmp_path / "p",
        input=CALLS)
    listing = run(f"{prefix}-linux-gnu-objdump", "-d", tmp_path / "p").stdout
    stubs = [(int(address, 16), name)
             for address, name in re.findall(r"^(\w+) <(\w+@plt)>:", listing, re.M)]
    assert {"puts@plt", "getenv@plt"} <= {name for _, name in stubs}
    assert found(tmp_path / "p", [start + 5 for start, _ in stubs]) == stubs


@pytest.mark.parametrize("cgo, flags", [
    ("", ""),
    ("", "-buildmode=pie"),
    ('import "C"', "-ldflags=-linkmode=external"),
    ('import "C"', "-buildmode=pie -ldflags=-linkmode=external"),
], ids=["plain", "pie", "cgo", "cgo pie"])
def test_stripped_go_has_its_names(profiling, tmp_path, tmp_path_factory, cgo, flags):
    (tmp_path / "main.go").write_text(GO % cgo)
    cache = tmp_path_factory.getbasetemp() / "go"
    run(tool("go"), "build", *flags.split(), "-o", "whole", "main.go", cwd=tmp_path,
        env={**os.environ, "GOCACHE": str(cache), "GOFLAGS": "-buildvcs=false", "GOPROXY": "off"})
    bare = stripped(tmp_path / "whole", tmp_path)
    # The linker's own table tells two calling conventions apart by a suffix.
    truth = [(start, name.removesuffix(".abi0")) for start, _, name in symbols(tmp_path / "whole")
             if re.fullmatch(r"(main|time|runtime)\.[\w().*]+", name)]
    assert len(truth) > 500
    assert found(bare, [start for start, _ in truth]) == truth
    assert found(tmp_path / "whole", [start for start, _ in truth]) == truth
    saccade("record", "-o", tmp_path / "r", "--", bare)
    assert ask("report", tmp_path / "r")["rows"][0]["function"] == "main.(*Cart).Add"


X86_REGISTERS = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15".split()
REGISTERS = {name: i for i, name in enumerate(X86_REGISTERS)} | {"sp": 31} | {
    f"x{i}": i for i in range(31)}


def rules_by_readelf(path):
    """For each row's address, the frame address, the return address and the frame pointer."""
    text = run("readelf", "--debug-dump=frames-interp,no-follow-links", path).stdout
    # Not those for signals, or with the return address in an odd register.
    plain = set(re.findall(r'^(\w+) \w+ \w+ CIE "[^S"]*" .* ra=(?:16|30)$', text, re.M))
    rules = {}
    fde = r"FDE cie=(\w+) pc=\w+\.\.(\w+)\n(   LOC.*?)\n\n"
    for cie, end, table in re.findall(fde, text, re.S):
        columns, *lines = (re.sub(r" \(\w+\)", "", line).split() for line in table.splitlines())
        for row in (dict(zip(columns, line)) for line in lines):
            cfa = re.sub(r"^\w+(?=[+-])", lambda m: str(REGISTERS[m[0]]), row["CFA"])
            saved = [re.sub("^s$", "u", rule) for rule in
                     (row.get("ra", "u"), row.get("rbp", row.get("x29", "u")))]
            if cie in plain and int(row["LOC"], 16) < int(end, 16):
                rules[int(row["LOC"], 16)] = " ".join(
                    [cfa, *(rule if re.fullmatch(r"u|c[+-]\d+", rule) else "other"
                            for rule in saved)])
    return rules


@pytest.mark.parametrize("compiler, library", [
    ("gcc", "libc.so.6"), ("gcc", "libcrypto.so.3"), ("gcc", "libstdc++.so.6"),
    ("aarch64-linux-gnu-gcc", "libc.so.6"),
])
def test_unwind_rules_are_those_that_readelf_finds(compiler, library):
    path = run(tool(compiler), f"-print-file-name={library}").stdout.strip()
    truth = rules_by_readelf(path)
    ours = run(BUILD / "tools/steps_of", path, input="".join(f"{a:x}\n" for a in truth))
    assert len(truth) > 10000
    differences = [(hex(address), rule, step) for (address, rule), step in
                   zip(truth.items(), ours.stdout.splitlines(), strict=True) if rule != step
                   # readelf writes an undefined return address like one that stays in place.
                   and not (step == "root" and rule.split()[1] == "u")]
    assert differences == []
    assert ours.stdout.count("root") < 10
