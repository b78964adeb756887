"""The workloads whose stacks are compared. Each is set up in an empty folder."""
import glob
import json
import pwd
import random
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

from commands import Process, need, run, started

PROGRAMS = Path(__file__).resolve().parent / "programs"
START_SECONDS = 20

SQL = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, total REAL, detail TEXT);
CREATE INDEX by_customer ON orders (customer);
INSERT INTO orders SELECT value, 'c' || abs(random() % 900), abs(random() % 10000) / 100.0,
    json_object('item', hex(randomblob(2)), 'count', value % 7) FROM generate_series(1, 20000);
UPDATE orders SET total = total * 1.2 WHERE customer LIKE 'c1%';
SELECT count(*) FROM (SELECT a.customer, sum(b.total) AS spent FROM orders a
    JOIN orders b USING (customer) WHERE json_extract(a.detail, '$.count') = 3
    GROUP BY 1 ORDER BY spent);
DROP TABLE orders;
""".replace("\n", " ")

C_HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
C_FUNCTION = """
char *summary_%d(const char **words, int n)
{
    size_t longest = 0, sum = 0;
    char *text = malloc(64);

    for (int i = 0; i < n; i++) {
        size_t length = strlen(words[i]);

        longest = length > longest ? length : longest;
        for (size_t j = 0; j < length; j++)
            sum = sum * %d + words[i][j];
    }
    if (text)
        snprintf(text, 64, "%%zu %%zu", longest, sum);
    return text;
}
"""


@dataclass(frozen=True)
class Workload:
    command: list[object]
    # Gives the running command its work, from outside the profile. Its input is closed afterwards.
    drive: Callable[[Process], None] = lambda process: None
    options: dict[str, Any] = field(default_factory=dict)
    # The file with symbols, by the name of its stripped copy. No profiler is told of it.
    twins: dict[str, Path] = field(default_factory=dict)


def for_seconds(seconds: float) -> Iterator[None]:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield


def await_server(server: Process, *probe: object) -> None:
    for _ in for_seconds(START_SECONDS):
        if subprocess.run([str(word) for word in probe], capture_output=True).returncode == 0:
            return
        if server.poll() is not None:
            break
        time.sleep(0.05)
    raise ChildProcessError("the server did not start")


def converse(requests: list[str], seconds: float) -> Callable[[Process], None]:
    """Waits for each line's answer, so that no work is queued when the time is up."""
    def drive(process: Process) -> None:
        assert process.stdout
        for _, request in zip(for_seconds(seconds), cycle(requests)):
            print(request, file=process.stdin, flush=True)
            if not process.stdout.readline():
                raise ChildProcessError("it ended early")
    return drive


def redis(folder: Path, seconds: float) -> Workload:
    server = need("redis-server", "redis-server")
    client, load = need("redis-cli", "redis-tools"), need("redis-benchmark", "redis-tools")
    socket = folder / "socket"

    def drive(process: Process) -> None:
        await_server(process, client, "-s", socket, "ping")
        for _ in for_seconds(seconds):
            run(load, "-s", socket, "-n", 20000, "-r", 100000, "-P", 8, "-q",
                "-t", "set,get,incr,lpush,lpop,sadd,hset,zadd,lrange_100")
        process.terminate()

    return Workload([server, "--port", 0, "--unixsocket", socket, "--save", "",
                     "--logfile", "/dev/stderr"], drive)


def postgres(folder: Path, seconds: float) -> Workload:
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"), default=None)
    initdb, server, ready, pgbench = (need(name, "postgresql", programs)
                                      for name in ("initdb", "postgres", "pg_isready", "pgbench"))
    nobody = pwd.getpwnam("nobody")
    user: dict[str, Any] = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    address = ["-h", folder, "-p", 5432, "-U", "postgres"]
    command: list[object] = [server, "-D", folder / "data", "-F", "-h", "", "-k", folder,
                             "-p", 5432]

    shutil.chown(folder, nobody.pw_uid, nobody.pw_gid)
    run(initdb, "-D", folder / "data", "-U", "postgres", "-A", "trust", "--locale=C", "--no-sync",
        cwd=folder, **user)
    with started(*command, cwd=folder, stderr=subprocess.DEVNULL, **user) as filling:
        await_server(filling, ready, *address)
        run(pgbench, *address, "--initialize", "postgres")
        filling.send_signal(signal.SIGINT)
        filling.wait()

    def drive(process: Process) -> None:
        await_server(process, ready, *address)
        run(pgbench, *address, "--connect", "--select-only", "--no-vacuum", "--client", 2,
            "--time", max(1, round(seconds)), "postgres")
        process.send_signal(signal.SIGINT)

    return Workload(command, drive, user)


def sqlite(folder: Path, seconds: float) -> Workload:
    return Workload([need("sqlite3", "sqlite3"), "-bail", "-init", "/dev/null",
                     "-cmd", "PRAGMA synchronous = OFF", folder / "db"], converse([SQL], seconds))


def zstd(folder: Path, seconds: float) -> Workload:
    draw = random.Random(1).randrange
    # More than zstd's window in all, or it would find each repeat and have nothing to do.
    logs = ["\n".join(json.dumps({"user": draw(5000), "path": f"/items/{draw(900)}",
                                  "bytes": draw(1 << 20), "status": 200 + 100 * draw(4)})
                      for _ in range(10000)) for _ in range(16)]

    def drive(process: Process) -> None:
        for _, log in zip(for_seconds(seconds), cycle(logs)):
            print(log, file=process.stdin, flush=True)

    return Workload([need("zstd", "zstd"), "-9", "-q", "-o", folder / "logs.zst"], drive)


def node(folder: Path, seconds: float) -> Workload:
    return Workload([need("node", "nodejs"), "--perf-basic-prof", PROGRAMS / "mixed.js", seconds])


def stripped(twin: Path, seconds: float) -> Workload:
    program = twin.with_name("mixed")
    run(need("strip", "binutils"), "-o", program, twin)
    return Workload([program, seconds], twins={program.name: twin})


def go(folder: Path, seconds: float) -> Workload:
    run(need("go", "golang-go"), "build", "-o", folder / "twin", PROGRAMS / "mixed.go", cwd=folder)
    return stripped(folder / "twin", seconds)


def cpp(folder: Path, seconds: float) -> Workload:
    run(need("g++", "g++"), "-O2", "-pthread", "-o", folder / "twin", PROGRAMS / "mixed.cpp")
    return stripped(folder / "twin", seconds)


def rust(folder: Path, seconds: float) -> Workload:
    run(need("rustc", "rustc"), "-O", "--edition=2021", "-o", folder / "twin",
        PROGRAMS / "mixed.rs")
    return stripped(folder / "twin", seconds)


def java(folder: Path, seconds: float) -> Workload:
    run(need("javac", "default-jdk-headless"), "-d", folder, PROGRAMS / "Mixed.java")
    return Workload([need("java", "default-jdk-headless"), "-XX:+PreserveFramePointer",
                     "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
                     "-cp", folder, "Mixed", seconds])


def gcc(folder: Path, seconds: float) -> Workload:
    sources = {f"{size}.c": C_HEADERS + "".join(C_FUNCTION % (i, 31 + i) for i in range(size))
               for size in range(1, 7)}
    for name, text in sources.items():
        (folder / name).write_text(text)
    loop = 'while read -r source; do "$0" -O2 -c "$source"; echo; done'
    return Workload(["sh", "-ec", loop, need("gcc", "gcc")], converse(list(sources), seconds))


def python(folder: Path, seconds: float) -> Workload:
    # The system's own, as the first on the PATH is often a wrapper. Before 3.12, -X perf is idle.
    return Workload([need("python3", "python3", "/usr/bin"), "-X", "perf", PROGRAMS / "mixed.py",
                     seconds])


WORKLOADS = {setup.__name__: setup for setup in
             (redis, postgres, sqlite, zstd, node, go, cpp, rust, java, gcc, python)}
STANDARD = [name for name in WORKLOADS if name != "python"]
