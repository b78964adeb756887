#!/usr/bin/python3
"""How long a push takes to reach agents that wait in long polls: push.py [AGENTS..]

The agents are simulated, each on a connection of its own over loopback. The time runs from starting
`saccade config push` until the last of them has the version, and then until the collector has all
their reports. The floor is a bare server that writes one prepared answer to as many connections.
Ends with status 1 if 2,000 agents or fewer take over 5 s.
"""
import asyncio
import contextlib
import json
import multiprocessing
import re
import resource
import socket
import sys
import time
from pathlib import Path
from statistics import median

from commands import run
from servers import BUILD, Site, open_site

GOAL_AGENTS, GOAL_SECONDS = 2000, 5
PUSHES = 5
RETRY_SECONDS = 1


class Fleet:
    def __init__(self, port: int, size: int) -> None:
        self.port, self.size, self.cut = port, size, 0
        self.got: dict[int, list[float]] = {}
        self.connecting = asyncio.Semaphore(50)

    async def agent(self, number: int) -> None:
        report = {"labels": {"host": f"host-{number}", "cpu_model": f"model-{number % 4}"},
                  "interval_seconds": 10, "start": "1"}
        while True:
            # Between two polls a connection is idle, and a crowded collector may close it.
            with contextlib.suppress(asyncio.IncompleteReadError, ConnectionResetError):
                await self.poll(report)
            self.cut += 1
            await asyncio.sleep(RETRY_SECONDS)

    async def poll(self, report: dict[str, object]) -> None:
        async with self.connecting:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        with contextlib.closing(writer):
            while True:
                body = json.dumps(report).encode()
                writer.write(b"POST /v1/poll HTTP/1.1\r\nHost: localhost\r\n"
                             b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
                length = re.findall(rb"Content-Length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
                answer = json.loads(await reader.readexactly(int(length[0])))
                if "error" in answer:
                    return
                report["tag"] = answer["tag"]
                if "layers" in answer:
                    version = max((layer["version"] for layer in answer["layers"]), default=0)
                    report["config_version"] = version
                    self.got.setdefault(version, []).append(time.monotonic())

    async def reached(self, version: int) -> float:
        for _ in range(6000):
            if len(self.got.get(version, ())) == self.size:
                return self.got[version][-1]
            await asyncio.sleep(0.01)
        sys.exit(f"version {version} reached {len(self.got.get(version, ()))} of {self.size}")

    def start(self) -> list["asyncio.Task[None]"]:
        return [asyncio.create_task(self.agent(i)) for i in range(self.size)]


def answer_all(listener: socket.socket, size: int, began: "multiprocessing.Queue[float]") -> None:
    links = [listener.accept()[0] for _ in range(size)]
    for version in range(1, PUSHES + 1):
        body = json.dumps({"tag": "t", "layers": [{"version": version}]}).encode()
        for link in links:
            link.recv(4096)
        began.put(time.monotonic())
        for link in links:
            link.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    time.sleep(60)


async def floor(size: int) -> float:
    began: "multiprocessing.Queue[float]" = multiprocessing.Queue()
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        server = multiprocessing.Process(target=answer_all, args=(listener, size, began))
        server.start()
        fleet = Fleet(listener.getsockname()[1], size)
    agents = fleet.start()
    ends = [await fleet.reached(version) for version in range(1, PUSHES + 1)]
    for agent in agents:
        agent.cancel()
    await asyncio.wait(agents)
    seconds = median(end - began.get() for end in ends)
    server.kill()
    return seconds


def config(site: Site, *words: object, text: str = "") -> str:
    return run(site.build / "bin/saccade", "config", *words, "--token-file",
               site.folder / "data/admin.token", "--format", "json", input=text)


async def measure(site: Site, size: int) -> float:
    fleet = Fleet(int(site.url.rpartition(":")[2]), size)
    agents, delivered, confirmed = fleet.start(), [], []
    await fleet.reached(0)
    for version in range(1, PUSHES + 1):
        await asyncio.sleep(2)
        began = time.monotonic()
        answer = await asyncio.to_thread(config, site, "push", site.url, "-", "--wait",
                                         text=f"rate: {19 + version}")
        confirmed.append(time.monotonic() - began)
        delivered.append(await fleet.reached(version) - began)
        if (applied := json.loads(answer)["version"]["hosts"]["applied"]) != size:
            sys.exit(f"the collector heard from {applied} of {size}")
    [mib] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{site.pid}/status").read_text())
    for agent in agents:
        agent.cancel()
    await asyncio.wait(agents)
    least = await floor(size)
    print(f"{size:,} agents: median {median(delivered):.2f} s, worst {max(delivered):.2f} s, "
          f"{median(delivered) / least:.1f} times the floor's {least:.2f} s; all confirmed within "
          f"{max(confirmed):.2f} s; {fleet.cut} connections cut; the collector's peak is "
          f"{int(mib) / 1024:.0f} MiB")
    return max(delivered)


def main() -> int:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    missed = False
    for size in list(map(int, sys.argv[1:])) or [GOAL_AGENTS, 10000]:
        if size + 100 > most:
            sys.exit(f"{size} agents need more open files than the {most} allowed")
        with contextlib.ExitStack() as stack:
            worst = asyncio.run(measure(open_site(stack, BUILD), size))
        missed |= size <= GOAL_AGENTS and worst > GOAL_SECONDS
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
