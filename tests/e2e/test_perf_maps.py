"""Generated code is named from the map that its runtime writes."""
import os
import time
from pathlib import Path

import pytest

from actors import NAMES, NOBODY, program
from harness import ask, saccade, tool


def runtime(stage, *words, prefix=()):
    """Has generated a loop. Its /tmp is a folder of the test's."""
    (stage / "root/tmp").mkdir(parents=True, exist_ok=True)
    actor = stage.actor(*prefix, program(stage / "runtime", "host_"), "chroot", stage / "root",
                        "generate", "new", *words)
    actor.map = stage / f"root/tmp/perf-{actor.pid}.map"
    return actor


def turn(thread, ms=80):
    return "wait", "name", thread, "spin", ms


def line(actor, name):
    return f"{actor.address:x} 80 {name}\n"


@pytest.mark.parametrize("how", ["appended", "rewritten", "replaced"])
def test_code_that_is_compiled_anew_takes_its_new_name(stage, how):
    recorder = stage.record()
    actor = runtime(stage, *turn("alpha"), *turn("omega"), "wait")
    actor.map.write_text(line(actor, "alpha"))
    actor.go()
    recorder.catch_up()
    if how == "replaced":
        actor.map.unlink()
    with open(actor.map, "a" if how == "appended" else "w") as file:
        file.write(line(actor, "omega"))
    actor.go()
    recorder.stop().named(*NAMES)


def test_a_map_that_is_written_at_exit_names_earlier_batches(stage):
    recorder = stage.record()
    actor = runtime(stage, *turn("alpha"), "wait")
    actor.go()
    recorder.catch_up()
    with recorder.late():
        actor.map.write_text(line(actor, "alpha"))
        actor.go()
    recorder.stop().named("alpha")


def test_half_a_line_is_no_name(stage):
    recorder = stage.record()
    actor = runtime(stage, *turn("alpha"), "wait")
    with open(actor.map, "w") as file:
        print(line(actor, "alpha")[:-3], end="", file=file, flush=True)
        actor.go()
        recorder.catch_up()
        print("ha", file=file)
    recorder.stop().named("alpha")


@pytest.mark.parametrize("before", [True, False], ids=["before", "during"])
def test_a_container_has_its_own_tmp_and_its_own_pids(stage, before):
    path, actors = program(stage / "runtime", "host_"), []
    recorder = None if before else stage.record()
    for name in NAMES:
        (stage / name).mkdir()
        actor = stage.actor(tool("setarch"), "-R", tool("unshare"), "--pid", "--kill-child", path,
                            "unshare", "bind", stage / name, "/tmp", "user", NOBODY,
                            "generate", "new", *turn(name), "wait")
        (stage / name / "perf-1.map").write_text(line(actor, name))
        os.chown(stage / name / "perf-1.map", NOBODY, NOBODY)
        actors.append(actor)
    assert actors[0].address == actors[1].address
    recorder = recorder or stage.record()
    for actor in actors:
        actor.go()
    recorder.stop().named(*NAMES)


@pytest.mark.parametrize("before", [True, False], ids=["before", "during"])
def test_the_map_of_an_earlier_process_with_that_pid_is_not_used(stage, before):
    prefix = tool("setarch"), "-R", tool("unshare"), "--pid", "--kill-child"
    recorder = None if before else stage.record()
    earlier = runtime(stage, "wait", prefix=prefix)
    earlier.map.write_text(line(earlier, "omega"))
    earlier.go()
    time.sleep(0.05)
    actor = runtime(stage, *turn("alpha"), "wait", prefix=prefix)
    assert (actor.map, actor.address) == (earlier.map, earlier.address)
    recorder = recorder or stage.record()
    actor.go()
    recorder.stop().never("alpha", "omega")


def test_a_later_process_with_that_pid_does_not_name_an_earlier_ones_code(stage):
    prefix = tool("setarch"), "-R", tool("unshare"), "--pid", "--kill-child"
    recorder = stage.record()
    earlier = runtime(stage, *turn("alpha"), prefix=prefix)
    earlier.go()
    time.sleep(0.05)
    later = runtime(stage, *turn("omega"), "wait", prefix=prefix)
    later.map.write_text(line(later, "omega"))
    later.go()
    profile = recorder.stop()
    profile.never("alpha", "omega")
    profile.named("omega")


def test_code_that_was_moved_is_named(stage):
    recorder = stage.record()
    actor = runtime(stage, "spin", 10, "move", *turn("alpha", 200), "wait")
    actor.map.write_text(line(actor, "alpha"))
    actor.go()
    recorder.stop().named("alpha")


def test_lines_as_runtimes_write_them_and_worse(stage):
    lines = {
        "prefixes": (b"0x%016x 0x80 void Cart.add(int, long)\n", "void Cart.add(int, long)"),
        "crlf": (b"%X 80 alpha\r\n", "alpha"),
        "junk": (b"\0\xff\n\nzz 1 x\n1 2\n" + b"y" * 100000 + b"\n%x 80 alpha\n", "alpha"),
        "long": (b"%x 80 " + b"n" * 20000 + b"\n", "n" * 1000),
        "huge": (b"1 80 " + b"n" * 1000000 + b"\n%x 80 alpha\n", "alpha"),
        "not UTF-8": (b"%x 80 caf\xe9\n", "caf"),
    }
    recorder = stage.record()
    for thread, (text, _) in lines.items():
        actor = runtime(stage, *turn(thread, 60), "wait")
        actor.map.write_bytes(text % actor.address)
        actor.go()
    profile = recorder.stop()
    for thread, (_, start) in lines.items():
        name = profile.threads[thread].most_common(1)[0][0]
        assert name.startswith(start) and len(name) <= 4096, thread


def test_of_a_huge_map_the_newest_lines_count(stage):
    actor = runtime(stage, *turn("alpha"), "wait")
    with open(actor.map, "w") as file:
        file.write(line(actor, "omega"))
        file.seek(300 << 20)
        file.writelines(f"{n << 8:x} 80 {'f' * 150}\n" for n in range(400000))
        file.write(line(actor, "alpha"))
    recorder = stage.record()
    actor.go()
    profile = recorder.stop()
    profile.named("alpha")
    assert profile.unreadable == 1


def test_node(stage):
    (stage / "shop.js").write_text("""
        function checkout(n) { let x = 1; while (n--) x = (x * 31 + n) | 0; return x }
        for (const end = process.cpuUsage().user + 6e5; process.cpuUsage().user < end;)
            checkout(1e6)
        console.log(process.pid)""")
    done = saccade("record", "-o", stage / "r", "--", tool("node"), "--perf-basic-prof", "shop.js",
                   cwd=stage.folder)
    Path(f"/tmp/perf-{int(done.stdout)}.map").unlink()
    report = ask("report", stage / "r")
    assert sum(row["share"] for row in report["rows"] if "checkout" in row["function"]) > 0.5
