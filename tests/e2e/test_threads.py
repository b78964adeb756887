"""Every thread of the collector at once. Under TSan, any report fails it."""
import collections
import concurrent.futures
import http.client
import os
import socket
import threading
import time

import batches
from callers import CLIENT, batch_of, certificate, question
from harness import run, wait_for
from pushes import poll_of


def test_batches_queries_reloads_and_uploads_at_once_and_then_a_stop(start_site, tmp_path):
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    run("gcc", "-g", tmp_path / "a.c", "-o", tmp_path / "a")
    program = (tmp_path / "a").read_bytes() + bytes(1 << 20)
    nobody = socket.socket()
    nobody.bind(("127.0.0.1", 0))
    site = start_site("--retention", "2s", "--debuginfod",
                      f"http://127.0.0.1:{nobody.getsockname()[1]}", client_ca=True, tokens=True)
    holder = certificate(tmp_path / "agent", "-", site.ca, CLIENT, [f"web-{i}" for i in range(4)])
    stopping, done = threading.Event(), collections.Counter()

    def send(host, padding=0):
        batch = batch_of(host, age=1)
        batch.modules[0].id, batch.agent_version = os.urandom(20).hex(), "x" * padding
        return site.ask("/v1/batches", batches.encode(batch), "ingest", holder=holder)

    tasks = {f"web-{i}": lambda i=i: send(f"web-{i}") for i in range(4)}
    tasks |= {path: lambda path=path: site.ask(question(path), token="read")
              for method, path, _ in site.routes() if method == "GET"}
    tasks["large"] = lambda: send("web-0", 4 << 20)
    tasks["poll"] = lambda: site.ask("/v1/poll", poll_of("web-0"), "ingest", holder=holder)
    tasks["push"] = lambda: (site.ask("/v1/config/push?canary=1", b"rate: 29", "admin") and
                             site.ask("/v1/config/rollback", b"", "admin"))
    assert tasks["poll"]().status == 200
    tasks["symbols"] = lambda: site.ask("/v1/symbols", program, "admin")

    def repeat(name):
        while not stopping.is_set():
            try:
                answer = tasks[name]()
                assert answer.status == 200 or stopping.is_set(), answer.text
            except (OSError, http.client.HTTPException):
                assert stopping.is_set()
            done[name] += 1

    with nobody, concurrent.futures.ThreadPoolExecutor(len(tasks)) as pool:
        running, end = [pool.submit(repeat, name) for name in tasks], time.monotonic() + 5
        try:
            wait_for(lambda: site.reload() or any(task.done() for task in running) or
                     time.monotonic() > end and min(done[name] for name in tasks) > 2)
        finally:
            stopping.set()
        site.daemon.stop()
    for task in running:
        task.result()
    assert "Sanitizer" not in site.daemon.output(), site.daemon.output()
