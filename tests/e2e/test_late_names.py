"""Names that come after the samples: by upload, from debuginfod, with --symbols, and for JIT."""
import csv
import ctypes
import fcntl
import gzip
import http.server as servers
import io
import json
import os
import random
import re
import shutil
import signal
import socket
import sqlite3
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import batches
from harness import (COLLECTOR, ROOT, WORKLOADS, ask, faults, http, one_line, require, rows, run,
                     saccade, tool, wait_for)

SHOP_H = """struct cart { long items, total; const char *owner; struct cart *next, *last; };
__attribute__((noinline)) static long tax(struct cart *c)
{
    return c->total / 5;
}
"""
SHOP = """#include "shop.h"
__attribute__((noinline)) long pay(struct cart *c)
{
    return c->total + tax(c) + %d;
}
int main(int n, char **v)
{
    struct cart c = { n, n, *v };
    return (int)pay(&c);
}
"""
SOURCES = {"tax": ("shop.h", 2), "pay": ("shop.c", 2), "main": ("shop.c", 6)}
TURNS = ("dense_faults", "sparse_faults", "no_faults")
KEPT, CROSSED = 0, 1
CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1


def describe(path):
    listed = re.findall(r"^(\w+) [tT] (.*)$", run("nm", "-C", path).stdout, re.M)
    found = re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)
    return SimpleNamespace(path=path, id=found and found[1],
                           starts={name: int(start, 16) for start, name in listed})


def build(folder, *flags, name="shop", compiler="gcc", price=1):
    """A program with its symbols and DWARF. Each price makes another build."""
    (folder / "shop.h").write_text(SHOP_H)
    (folder / "shop.c").write_text(SHOP % price)
    run(tool(compiler), "-g", "-O0", "-Wl,--build-id", *flags, "shop.c", "-o", name, cwd=folder)
    return describe(folder / name)


def copy(program, name, *flags):
    path = program.path.parent / name
    path.parent.mkdir(exist_ok=True)
    run("objcopy", *flags, program.path, path)
    return path


@pytest.fixture
def shop(tmp_path):
    return build(tmp_path)


def frame(module_id, start, name="", module="shop", kernel=False):
    return (module_id, module, kernel), start, name


def batch(stacks, host="web-1", age=60, unused=(), faults_per_ms=0, verdict=KEPT):
    """One sample for each stack, which is a list of frames from the root."""
    b = batches.schema().Batch(run_id=os.urandom(16), duration_ns=10**9,
                               start_unix_ns=time.time_ns() - age * 10**9)
    b.labels.add(name="host", value=host)
    b.label_sets.add()
    b.stacks.SetInParent()
    b.samples.SetInParent()
    b.sampling.cpus, b.sampling.rate, b.sampling.effective_rate = 1, 100, 100
    b.sampling.groups.add(share=1).counters.add(name="page-faults")
    functions = list(dict.fromkeys([f for stack in stacks for f in stack] + list(unused)))
    modules = list(dict.fromkeys(module for module, _, _ in functions))
    for module_id, name, kernel in modules:
        b.modules.add(id=module_id, name=name, kernel=kernel)
    for module, start, name in functions:
        b.functions.module.append(modules.index(module))
        b.functions.start.append(start)
        b.functions.name.append(name)
    for stack in stacks:
        for depth, function in enumerate(stack):
            b.stacks.caller_distance.append(min(depth, 1))
            b.stacks.function.append(functions.index(function))
            b.stacks.offset.append(0)
        columns = dict(time_step_us=1, tid=1, label_set=0, stack=len(b.stacks.function) - 1,
                       period_us=10000, verdict=verdict, group=0, length_ns=10**6,
                       counts=faults_per_ms)
        for column, value in columns.items():
            getattr(b.samples, column).append(value)
    return b


def nameless(program, names=SOURCES):
    return batch([[frame(program.id, program.starts[name])] for name in names])


def save(path, *made):
    path.write_bytes(b"".join(map(batches.encode, made)))
    return path


def send(collector, *made):
    for b in made:
        assert http(collector.url + "/v1/batches", batches.encode(b))[0] == 200


def places(*source):
    found = {name: row["function:source"] for name, row in rows(*source).items()}
    return {name: (at["file"] and Path(at["file"]).name, at["line"]) for name, at in found.items()}


@pytest.fixture
def collector_with(start, tmp_path):
    def launch(*flags, **options):
        daemon = start(COLLECTOR, "--listen", "127.0.0.1:0", "--data", tmp_path / "data", *flags,
                       **options)
        daemon.url = daemon.says(r"listening on (\S+)")[1]
        daemon.port = int(daemon.url.rpartition(":")[2])
        daemon.token_file, daemon.shelf = tmp_path / "data/admin.token", tmp_path / "data/symbols"
        daemon.bearer = "Bearer " + daemon.token_file.read_text().strip()
        return daemon
    return launch


@pytest.fixture
def collector(collector_with):
    return collector_with()


def upload(collector, *arguments, **options):
    return saccade("symbols", "upload", collector.url, "--token-file", collector.token_file,
                   *arguments, **options)


def results(collector, *paths, **options):
    answer = json.loads(upload(collector, *paths, "--format=json", **options).stdout)
    return [file["result"] for file in answer["files"]]


def post(collector, body):
    return http(collector.url + "/v1/symbols", body, {"Authorization": collector.bearer})


def begin_upload(collector, *headers):
    link = socket.create_connection(("127.0.0.1", collector.port), timeout=20)
    link.sendall("\r\n".join(["POST /v1/symbols HTTP/1.1", "Host: localhost", *headers,
                              "\r\n"]).encode())
    return link


def requests(collector, result):
    text = http(collector.url + "/metrics")[1]
    return int(re.search(rf'debuginfod_requests_total{{result="{result}"}} (\d+)', text)[1])


@pytest.fixture
def only_loopback():
    """Moves the test, and what it starts, into a network of its own."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home:
        require(libc.unshare(CLONE_NEWNET) == 0, "root, for a network namespace")
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        yield
        assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


@pytest.fixture
def debuginfod(only_loopback, start):
    """Debian's server, which listens on every address that there is."""
    def launch(folder):
        start(tool("debuginfod"), "-F", "-d", ":memory:", "-p", 8002, folder,
              env={**os.environ, "DEBUGINFOD_URLS": ""}).says("started http server")
        return "http://127.0.0.1:8002"
    return launch


@pytest.fixture
def mock():
    """A server that notes what is asked of it, and has the files that a test puts in."""
    class Handler(servers.BaseHTTPRequestHandler):
        def do_GET(self):
            build_id = self.path.split("/")[2]
            server.asked.append(build_id)
            server.open.wait()
            body = server.files.get(build_id)
            self.send_response(200 if body else 404)
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *unused):
            pass

    server = servers.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.files, server.open = [], {}, threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.open.set()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.open.set()
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def past(profiling, tmp_path_factory):
    """A recording of `turns` after stripping, and a folder with its debug file."""
    folder = tmp_path_factory.mktemp("past")
    program = describe(Path(shutil.copy(WORKLOADS / "turns", folder)))
    saccade("record", "-o", folder / "r", "--", copy(program, "bare", "--strip-all"), 2, 3000)
    copy(program, "debug/any name", "--only-keep-debug", "--compress-debug-sections")
    program.recording, program.debug = folder / "r", folder / "debug"
    program.batches = [batches.decode(b) for b in batches.split(program.recording.read_bytes())]
    program.before = ask("report", program.recording)
    return program


def assert_named(past, *source):
    after = ask("report", *source)
    assert after["windows"] == past.before["windows"] and after["windows"]["kept"] > 100
    text = (ROOT / "tests/workloads/turns.c").read_text().splitlines()
    for name in TURNS:
        old, = (r for r in past.before["rows"] if r["function"] == f"bare+{past.starts[name]:#x}")
        new, = (r for r in after["rows"] if r["function"] == name)
        at = new["function:source"]
        assert at["file"] == str(ROOT / "tests/workloads/turns.c")
        assert text[at["line"] - 1].startswith(f"FUNCTION long {name}(")
        assert old["function:source"]["line"] is None
        assert past.id in old["function:source"]["reason"]
        assert new == {**old, "function": name, "function:source": at}
    assert rows(*source, by="leaf")["no_faults"]["leaf:source"] == at
    assert list(rows(*source, "--function", "no_faults")) == ["no_faults"]
    once = f"bare+{past.starts['no_faults']:#x}"
    assert list(rows(*source, "--function", once)) == ["no_faults"]
    assert re.search(r";no_faults \d+$", saccade("report", *source, "--format=folded").stdout, re.M)
    assert f"turns.c:{at['line']}" in saccade("report", *source).stdout
    table = csv.DictReader(io.StringIO(saccade("report", *source, "--format=csv").stdout))
    assert (at["file"], str(at["line"])) in [(r["function:file"], r["function:line"])
                                             for r in table]


def test_an_upload_names_past_samples_and_outlasts_a_restart(past, collector_with):
    collector = collector_with()
    send(collector, *past.batches)
    assert "no_faults" not in rows(collector.url)
    assert re.search(rf"any name +{past.id} +\d+ +\d+ +added", upload(collector, past.debug).stdout)
    assert_named(past, collector.url)
    collector.stop()
    assert_named(past, collector_with().url)


def test_debuginfod_names_samples_from_before_it_was_named(past, collector_with, debuginfod):
    collector = collector_with()
    send(collector, *past.batches)
    collector.stop()
    collector = collector_with("--debuginfod", debuginfod(past.debug), "--debuginfod-retry=1s")
    collector.says(f"fetched the debug file {past.id}")
    assert_named(past, collector.url)


def test_symbols_name_a_recording(past, tmp_path):
    assert_named(past, past.recording, "--symbols", tmp_path, "--symbols", past.debug)
    assert_named(past, past.recording, "--symbols", past.path)


def test_symbols_that_are_of_no_use_are_said_to_be(shop, tmp_path):
    recording = save(tmp_path / "r", nameless(shop))
    assert saccade("report", recording, "--symbols", tmp_path).stderr == ""
    other = build(tmp_path, name="other", price=2)
    done = saccade("report", recording, "--symbols", other.path)
    assert "nothing in --symbols matches" in done.stderr and "pay" not in done.stdout
    one_line(saccade("report", recording, "--symbols", tmp_path / "no", status=1), "No such file")
    one_line(saccade("report", recording, "--symbols", recording, status=1), "not an ELF file")
    one_line(saccade("report", "http://127.0.0.1:1", "--symbols", tmp_path, status=2),
             "saccade symbols upload")


@pytest.mark.parametrize("compiler, flag", [
    ("gcc", "-gdwarf-4"), ("gcc", "-gz=zlib-gnu"), ("gcc", "-no-pie"), ("gcc", "-flto"),
    ("clang", "-gdwarf-5"), ("aarch64-linux-gnu-gcc", "-gz")])
def test_each_kind_of_dwarf_gives_file_and_line(compiler, flag, tmp_path):
    program = build(tmp_path, flag, compiler=compiler)
    source = save(tmp_path / "r", nameless(program)), "--symbols", program.path
    assert places(*source) == SOURCES
    assert os.path.normpath(rows(*source)["tax"]["function:source"]["file"]) == f"{tmp_path}/shop.h"


def test_dwarf_alone_gives_names(shop, tmp_path):
    bare = copy(shop, "dwarf", "--strip-all", "--keep-section=.debug_*")
    assert ".symtab" not in run("readelf", "-S", bare).stdout
    assert places(save(tmp_path / "r", nameless(shop)), "--symbols", bare) == SOURCES


def test_cpp_names_are_demangled(tmp_path):
    program = build(tmp_path, compiler="g++")
    source = save(tmp_path / "r", nameless(program, ["pay(cart*)", "main"]))
    assert (places(source, "--symbols", program.path, "--function", "pay")
            == {"pay(cart*)": SOURCES["pay"]})


def test_a_program_without_a_build_id_is_known_by_its_content(profiling, collector, tmp_path):
    run("objcopy", "-R", ".note.gnu.build-id", WORKLOADS / "turns", tmp_path / "turns")
    saccade("record", "-o", tmp_path / "r", "--", tmp_path / "turns", 0.5)
    send(collector, *map(batches.decode, batches.split((tmp_path / "r").read_bytes())))
    assert places(collector.url)["no_faults"] == (None, None)
    assert "xxh3:" in upload(collector, tmp_path / "turns").stdout
    assert places(collector.url)["no_faults"][0] == "turns.c"


@pytest.fixture
def shared(tmp_path):
    """A debug file as Debian's packages have them, whose dwz file is not where its link says."""
    programs = [build(tmp_path, name=f"shop{price}", price=price) for price in (1, 2)]
    files = [copy(p, f"debug/{p.path.name}", "--only-keep-debug") for p in programs]
    program = programs[0]
    program.debug, program.dwz, program.link = files[0], tmp_path / "debug/dwz", tmp_path / "link"
    run(tool("dwz"), "-m", program.dwz, "-M", program.link, *files)
    for path in (program.debug, program.dwz):
        run("objcopy", "--compress-debug-sections", path)
    return program


def test_lines_come_once_the_dwz_file_does(shared, collector, tmp_path):
    os.mkfifo(shared.link)  # whoever follows the link hangs
    send(collector, nameless(shared))
    assert "needs the dwz file" in upload(collector, shared.debug).stdout
    assert "dwz" in rows(collector.url)["pay"]["function:source"]["reason"]
    assert results(collector, shared.dwz) == ["added"]
    assert places(collector.url) == SOURCES
    assert results(collector, shared.debug.parent) == ["unchanged", "unchanged", "added"]
    recording = save(tmp_path / "r", nameless(shared))
    assert places(recording, "--symbols", shared.debug.parent) == SOURCES


def test_the_dwz_file_comes_from_debuginfod_too(shared, collector_with, debuginfod):
    collector = collector_with("--debuginfod", debuginfod(shared.debug.parent),
                               "--debuginfod-retry=1s")
    send(collector, nameless(shared))
    wait_for(lambda: places(collector.url) == SOURCES)


def test_rows_merge_by_name_with_their_figures(shop, collector):
    pay = shop.starts["pay"]
    send(collector, batch([[frame(shop.id, pay + 4)]] * 20, faults_per_ms=10),
         batch([[frame(shop.id, pay + 8)]] * 20, faults_per_ms=20),
         batch([[frame(shop.id, pay, "pay")]] * 40, host="named", faults_per_ms=45),
         batch([[frame(shop.id, pay + 12)]] * 5, verdict=CROSSED))
    before = ask("report", collector.url)
    upload(collector, shop.path)
    after = ask("report", collector.url)
    assert (before["total_rows"], after["total_rows"]) == (4, 1)
    row = after["rows"][0]
    assert (row["function"], row["samples"], row["windows"], row["share"]) == ("pay", 85, 80, 1)
    assert faults(row)["value"] == pytest.approx(30) and after["windows"] == before["windows"]
    assert row["function:source"] == {"file": f"{shop.path}.c", "line": 2}


def test_a_row_of_two_builds_has_the_line_of_the_busier(shop, collector, tmp_path):
    (tmp_path / "shop.c").write_text("\n" * 10 + SHOP % 2)
    run("gcc", "-g", "-Wl,--build-id", "shop.c", "-o", "newer", cwd=tmp_path)
    newer = describe(tmp_path / "newer")
    send(collector, nameless(shop, ["pay"]), nameless(newer, ["pay"] * 2))
    upload(collector, shop.path, newer.path)
    at = rows(collector.url)["pay"]["function:source"]
    assert (at["line"], at["places"]) == (12, 2)


def test_no_name_is_changed_or_guessed(shop, collector):
    pay = shop.starts["pay"]
    upload(collector, shop.path)
    send(collector, batch([[f] for f in (
        frame(shop.id, pay, "alias"), frame(shop.id, pay + 4, "inner"), frame(shop.id, 1 << 40),
        frame(shop.id, pay, module="[k]", kernel=True), frame(shop.id, pay, "k", "[k]", True),
        frame("ab" * 20, pay, module="other"), frame(f"../symbols/{shop.id}", pay, module="up"))]))
    unknown = ["inner", "shop+0x10000000000", f"[k]+{pay:#x}", "k", f"other+{pay:#x}",
               f"up+{pay:#x}"]
    assert places(collector.url) == {"alias": SOURCES["pay"], **dict.fromkeys(unknown, (None,) * 2)}
    assert all(rows(collector.url)[name]["function:source"]["reason"] for name in unknown)


def test_labels_may_be_called_file_line_or_source(shop, tmp_path):
    b = nameless(shop, ["pay"])
    for name in ("file", "line", "source"):
        b.labels.add(name=name, value="mine")
    row, = ask("report", save(tmp_path / "r", b), "--by", "function,file,line,source",
               "--symbols", shop.path)["rows"]
    assert row["file"] == row["line"] == row["source"] == "mine"
    assert row["function:source"]["line"] == 2


def test_a_poorer_file_never_replaces_a_richer_one(shop, collector, tmp_path):
    send(collector, nameless(shop))
    names = copy(shop, "names", "--strip-debug")
    (tmp_path / "noise").write_bytes(b"\xff" * 200)
    damaged = copy(shop, "damaged", "--update-section", f".debug_info={tmp_path}/noise")
    assert results(collector, names, damaged) == ["added", "unchanged"]
    assert "no DWARF" in rows(collector.url)["pay"]["function:source"]["reason"]
    assert results(collector, shop.path, names, damaged) == ["replaced", "unchanged", "unchanged"]
    assert results(collector, shop.path) == ["unchanged"]
    assert places(collector.url) == SOURCES
    assert (collector.shelf / f"{shop.id}.debug").read_bytes() == shop.path.read_bytes()
    assert len(list(collector.shelf.iterdir())) == 2


def test_folders_are_walked_once_and_other_files_are_counted(shop, collector, tmp_path):
    (tmp_path / "tree").mkdir()
    debug = copy(shop, os.fsdecode(b"tree/deep/\xff"), "--only-keep-debug")
    bare, tree = copy(shop, "tree/bare", "--strip-all"), tmp_path / "tree"
    (tree / "text").write_text("hello")
    (tmp_path / "table.c").write_text("int table[9];")
    run("gcc", "-g", "-shared", "-nostdlib", tmp_path / "table.c", "-o", tree / "table")
    os.mkfifo(tree / "pipe")
    for name, target in dict(loop=tree, again=debug, gone=tree / "no", own=tree / "own").items():
        (tree / name).symlink_to(target)
    answer = json.loads(upload(collector, tree, "--format=json").stdout)
    assert (answer["schema"], answer["skipped"], answer["failed"]) == (1, 7, 0)
    assert [(f["id"], f["result"], f["with_lines"]) for f in answer["files"]] == [
        (shop.id, "added", 3)]
    assert "Skipped 7" in upload(collector, tree).stdout

    run("gcc", "-g", "-c", "shop.c", cwd=tmp_path)
    for path, why in {tree / "text": "not an ELF file", tree / "pipe": "not an ELF file",
                      bare: "no symbol table and no DWARF", tree / "no": "No such file",
                      tmp_path / "shop.o": "not a linked program",
                      tree / "table": "no function"}.items():
        one_line(upload(collector, path, status=1), str(path), why)
    assert results(collector, bare, debug, status=1) == ["failed", "unchanged"]
    (tmp_path / "empty").mkdir()
    one_line(upload(collector, tmp_path / "empty", status=1), "found no ELF file")
    one_line(upload(collector, status=2), "name the debug files")
    one_line(saccade("symbols", "upload", tree, status=2), "URL")
    one_line(saccade("symbols", status=2), "symbols upload")


def test_an_upload_without_the_token_or_over_the_limit_is_refused_unread(shop, collector_with):
    collector = collector_with("--max-debug-file", "4KiB")
    right = f"Authorization: {collector.bearer}"
    for status, header in ((401, "X: y"), (401, "Authorization: Bearer no"),
                           (401, "Authorization: Basic bm8="), (413, right)):
        with begin_upload(collector, header, "Content-Length: 5000") as link:
            assert link.recv(12) == b"HTTP/1.1 %d" % status
    one_line(saccade("symbols", "upload", collector.url, shop.path, status=1), "--token-file")
    one_line(upload(collector, shop.path, status=1), "4.0", "--max-debug-file")
    assert post(collector, iter([shop.path.read_bytes()]))[0] == 413
    assert http(collector.url + "/v1/symbols")[0] == 405
    assert list(collector.shelf.iterdir()) == []


def test_an_upload_goes_to_disk_as_it_comes_and_leaves_nothing_if_cut(collector_with):
    def begin():
        link = begin_upload(collector, f"Authorization: {collector.bearer}",
                            f"Content-Length: {64 << 20}")
        link.sendall(bytes(32 << 20))
        wait_for(lambda: [f.stat().st_size for f in collector.shelf.iterdir()] == [32 << 20])
        return link

    collector = collector_with()
    begin().close()
    wait_for(lambda: list(collector.shelf.iterdir()) == [])
    with begin():
        collector.stop(signal.SIGKILL, -signal.SIGKILL)
    assert list(collector_with().shelf.iterdir()) == []


def test_damaged_files_cost_only_their_own_names(shop, collector):
    whole, dice = copy(shop, "debug", "--only-keep-debug").read_bytes(), random.Random(1)
    send(collector, nameless(shop))
    statuses = set()
    for turn in range(60):
        damaged = bytearray(whole[:dice.randrange(len(whole))] if turn % 10 == 0 else whole)
        for _ in range(dice.choice([3, 30, 300])):
            damaged[dice.randrange(len(damaged))] = dice.choice([0, 1, 0x7f, 0x80, 0xff])
        statuses.add(post(collector, bytes(damaged))[0])
    assert {200, 400} <= statuses <= {200, 400, 422} and post(collector, b"")[0] == 400
    assert ask("report", collector.url)["samples"] == 3


def catch_reader(collector, task):
    """Stops the collector's child while it is at that task, as if a file had hung it."""
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        for children in Path(f"/proc/{collector.pid}/task").glob("*/children"):
            for pid in children.read_text().split():
                try:
                    if Path(f"/proc/{pid}/cmdline").read_text().endswith(f"\0{task}\0"):
                        os.kill(int(pid), signal.SIGSTOP)
                        return int(pid)
                except (FileNotFoundError, ProcessLookupError):
                    pass
    pytest.fail("no reader came")


def test_a_reader_that_hangs_or_dies_holds_nothing_up(collector):
    large = describe(COLLECTOR)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(post, collector, COLLECTOR.read_bytes())
        reader = catch_reader(collector, "lines")
        for _ in range(20):
            send(collector, nameless(large, ["main"]))
        os.kill(reader, signal.SIGKILL)
        assert answer.result()[0] == 200
        assert "cannot be read" in rows(collector.url)["main"]["function:source"]["reason"]

        pool.submit(post, collector, COLLECTOR.read_bytes())
        reader = catch_reader(collector, "lines")
        collector.stop()
        assert not Path(f"/proc/{reader}").exists()


def test_a_miss_is_remembered_and_tried_again_later(shop, mock, collector_with):
    collector = collector_with("--debuginfod", mock.url, "--debuginfod-retry=3s")
    send(collector, batch([[frame("ab" * 20, 0, kernel=True), frame("xxh3:abcd", 0), frame("", 0),
                            frame("jit:1", 0), frame("../x", 0)]]), nameless(shop))
    wait_for(lambda: requests(collector, "missed") == 1)
    mock.files[shop.id] = shop.path.read_bytes()
    send(collector, nameless(shop))
    time.sleep(0.5)
    assert mock.asked == [shop.id]
    wait_for(lambda: requests(collector, "fetched") == 1)
    assert places(collector.url).items() > SOURCES.items()
    collector.stop()
    send(collector_with("--debuginfod", mock.url), batch([[frame("cd" * 20, 0)]]))
    wait_for(lambda: "cd" * 20 in mock.asked)
    assert mock.asked.count(shop.id) == 2


def test_a_servers_wrong_or_huge_file_is_not_kept(shop, mock, collector_with, tmp_path):
    other = build(tmp_path, name="other", price=2)
    mock.files = {shop.id: other.path.read_bytes(), other.id: other.path.read_bytes() * 200}
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        collector = collector_with(
            "--debuginfod", f"http://me:secret@127.0.0.1:{dead.getsockname()[1]}",
            "--debuginfod", mock.url, "--max-debug-file=1MiB")
        send(collector, nameless(shop), nameless(other))
        collector.says(f"{shop.id} .* another ID")
        collector.says(f"{other.id} .* larger than the limit")
    wait_for(lambda: list(collector.shelf.iterdir()) == [] and requests(collector, "failed") == 3)
    assert "pay" not in rows(collector.url) and "secret" not in collector.output()


def test_a_silent_server_holds_nothing_up(shop, mock, collector_with):
    mock.open.clear()
    collector = collector_with("--debuginfod", mock.url)
    send(collector, nameless(shop))
    wait_for(lambda: mock.asked)
    send(collector, nameless(shop))
    upload(collector, shop.path)
    assert rows(collector.url)["pay"]["samples"] == 2
    collector.stop()


def test_only_servers_that_the_operator_names_are_asked(shared, mock, collector_with, tmp_path):
    env = {**os.environ, "DEBUGINFOD_URLS": mock.url}
    collector = collector_with(env=env)
    send(collector, nameless(shared))
    upload(collector, shared.debug, env=env)
    saccade("report", save(tmp_path / "r", nameless(shared)), "--symbols", shared.debug, env=env)
    assert "pay" in rows(collector.url) and mock.asked == []
    for flag in ("--debuginfod=file:///tmp", "--debuginfod=example.org", "--debuginfod-retry=0s",
                 "--max-debug-file=8"):
        one_line(run(COLLECTOR, flag, status=2), flag.partition("=")[0])


def test_jit_code_gets_its_name_from_a_later_batch(collector, tmp_path):
    def jit(module_id, start, name=""):
        return frame(module_id, start, name, "[anon]")

    early = batch([[jit("jit:1", 16)], [jit("jit:1", 32), jit("jit:1", 24)], [jit("jit:2", 16)],
                   [jit("", 0xC0FFEE, "Cart.add")], [jit("abcd", 48)], [jit("jit:1", 64)]], age=600)
    late = batch([], unused=[jit("jit:1", 16, "Cart.add"), jit("jit:1", 24, "Cart.add"),
                             jit("jit:1", 32, "Shop.run"), jit("abcd", 48, "not_jit"),
                             jit("jit:1", 64, "one"), jit("jit:1", 64, "another")])
    send(collector, early)
    assert rows(collector.url)["Cart.add"]["samples"] == 1
    send(collector, late)
    for source in (collector.url, save(tmp_path / "r", early, late)):
        assert {name: row["samples"] for name, row in rows(source, "--until=5m").items()} == {
            "Cart.add": 3, "[anon]+0x10": 1, "[anon]+0x30": 1, "[anon]+0x40": 1}
        assert "Shop.run;Cart.add 1\n" in saccade("report", source, "--format=folded").stdout


def test_cut_stacks_are_counted_and_noted_above_one_percent(tmp_path):
    cut, work = frame("", 0, "[cut]", "[cut]"), frame("", 1, "work")
    recording = save(tmp_path / "r", batch([[cut, work, work]] * 2 + [[work]] * 8),
                     batch([[work]] * 190, host="whole"))
    for by in ("function", "host", "stack"):
        assert ask("report", recording, "--by", by)["cut_stacks"] == 2
    assert ask("report", recording, "--host=whole")["cut_stacks"] == 0
    assert "20.0% of the stacks are cut" in saccade("report", recording, "--host=web-1").stdout
    assert "are cut" not in saccade("report", recording).stdout


def test_a_released_stores_cut_stacks_are_counted(collector_with, tmp_path):
    path = tmp_path / "data/saccade.db"
    path.parent.mkdir()
    path.write_bytes(gzip.decompress((ROOT / "tests/e2e/released/store.gz").read_bytes()))
    store = sqlite3.connect(path)
    store.executescript("""
        INSERT INTO modules VALUES (9000, '', '[cut]', 0);
        INSERT INTO functions VALUES (9000, 9000, 0, '[cut]');
        INSERT INTO frames VALUES (9000, 0, 9000, 0), (9001, 9000, 1, 0), (9002, 9001, 1, 0);
        UPDATE samples SET stack = 9002 WHERE id IN (SELECT id FROM samples LIMIT 7);""")
    store.close()
    answer = ask("report", collector_with().url, "--since=2020-01-01", "--until=2100-01-01")
    assert answer["cut_stacks"] == 7 < answer["samples"]
