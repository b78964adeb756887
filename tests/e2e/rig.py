"""Disks, networks and clocks of a test's own, and an agent's spool and metrics."""
import concurrent.futures
import contextlib
import ctypes
import os
import re

from harness import http, run, tool

CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def small_disk(path, size):
    path.mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={size}", "none", path)
    try:
        yield path
    finally:
        run("umount", "--lazy", path)


def fill(disk):
    with open(disk / "ballast", "ab", buffering=0) as ballast, contextlib.suppress(OSError):
        while True:
            ballast.write(bytes(1 << 20))


def empty(disk):
    (disk / "ballast").unlink(missing_ok=True)


def spooled(state):
    """The spool's files by their batches' identities, oldest first, as docs/delivery.md says."""
    names = ((path.name.split("-"), path) for path in sorted(state.glob("spool.1/*-*.sacc")))
    return {(parts[1], int(parts[2])): path for parts, path in names}


def metrics(agent):
    """Of an agent with --listen. "run" is there once it has sealed a batch."""
    text = http(agent.says(r"listening on (\S+)")[1] + "/metrics")[1]
    found = {name: float(value)
             for name, value in re.findall(r"(?m)^saccade_agent_(\S+) (\S+)$", text)}
    return found | {"run": run_id for run_id in re.findall(r'run="(\w+)"', text)}


class Network:
    """Two namespaces, `near` and `far`, with a cable between them."""
    NEAR, FAR = "192.0.2.1", "192.0.2.2"
    FAR_HARDWARE = "02:00:00:00:00:02"

    def __init__(self, stack):
        self.near, self.far = (f"saccade-{os.getpid()}-{end}" for end in ("near", "far"))
        for name in (self.near, self.far):
            run(tool("ip"), "netns", "add", name)
            stack.callback(run, "ip", "netns", "delete", name)
        self.ip(self.near, f"link add cable type veth peer name cable address {self.FAR_HARDWARE} "
                f"netns {self.far}", f"address add {self.NEAR}/24 dev cable", "link set cable up",
                "link set lo up",
                f"neighbour add {self.FAR} lladdr {self.FAR_HARDWARE} dev cable nud permanent")
        self.ip(self.far, "link set cable up")
        self.heal()
        self.prefix = tool("nsenter"), f"--net=/run/netns/{self.near}"

    def ip(self, name, *commands):
        run("ip", "-netns", name, "-batch", "-", input="\n".join(commands) + "\n")

    def split(self):
        """Packets then vanish, and nothing tells their sender."""
        self.ip(self.far, "address flush dev cable")

    def heal(self):
        self.ip(self.far, f"address replace {self.FAR}/24 dev cable")

    def within(self, name, function):
        """A socket stays in the namespace of the thread that made it."""
        def visit():
            with open(f"/run/netns/{name}") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return function()
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(visit).result()


class Clock:
    """The time of day as the processes started with `environment` see it."""

    def __init__(self, path, library):
        self.path = path
        self.step(0)
        self.environment = dict(
            os.environ, LD_PRELOAD=library, FAKETIME_TIMESTAMP_FILE=str(path),
            FAKETIME_NO_CACHE="1", FAKETIME_DONT_FAKE_MONOTONIC="1", NO_FAKE_STAT="1",
            FAKETIME_FORCE_MONOTONIC_FIX="0", FAKETIME_DISABLE_SHM="1")

    def step(self, seconds):
        draft = self.path.with_suffix(".new")
        draft.write_text(f"{seconds:+d}\n")
        draft.replace(self.path)
