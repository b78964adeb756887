"""Opens perf events like the agent's, and borrows those of a profiler that a benchmark started."""
import contextlib
import ctypes
import fcntl
import mmap
import os
import platform
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CPUS = sorted(os.sched_getaffinity(0))
NEVER = 1 << 50
ENABLE, DISABLE, SET_PERIOD, GET_ID, SET_BPF = 0x2400, 0x2401, 0x40082404, 0x80082407, 0x40042408
SOFTWARE, CPU_CLOCK, PAGE_FAULTS, DUMMY = 1, 0, 2, 9
# mmap, comm, task, sample_id_all, mmap2, comm_exec, use_clockid and ksymbol.
FEED_FLAGS = sum(1 << bit for bit in (8, 9, 13, 18, 23, 24, 25, 29))
FEED_BYTES = 256 << 10
SAMPLE_TIME = 4
DATA_HEAD_AT = 1024
ARM_TRIES = 20
SYSCALLS = {"x86_64": {"perf_event_open": 298, "bpf": 321, "pidfd_getfd": 438},
            "aarch64": {"perf_event_open": 241, "bpf": 280, "pidfd_getfd": 438}}
LIBC = ctypes.CDLL(None, use_errno=True)


def syscall(name: str, *arguments: int | bytes) -> int:
    result = LIBC.syscall(SYSCALLS[platform.machine()][name],
                          *(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return int(result)


@contextlib.contextmanager
def closing(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)


def software_event(config: int, cpu: int, period: int = 0, sample_type: int = 0,
                   flags: int = 0) -> contextlib.AbstractContextManager[int]:
    clock = time.CLOCK_MONOTONIC if flags else 0
    attr = struct.pack("IIQQQ8xQ44xi", SOFTWARE, 96, config, period, sample_type, flags, clock)
    return closing(syscall("perf_event_open", attr, -1, cpu, -1, 0))


def count(fd: int) -> int:
    return int(struct.unpack_from("Q", os.read(fd, 256))[0])


def set_period(fd: int, period: int) -> int:
    """Returns when that was, which is when a timer starts again."""
    fcntl.ioctl(fd, SET_PERIOD, struct.pack("Q", period))
    return time.monotonic_ns()


def empty_program() -> contextlib.AbstractContextManager[int]:
    load, for_perf_events = 5, 7
    return_zero = ctypes.create_string_buffer(struct.pack("B7xB7x", 0xb7, 0x95))
    licence = ctypes.create_string_buffer(b"Dual MIT/GPL")
    attr = struct.pack("IIQQ", for_perf_events, 2, ctypes.addressof(return_zero),
                       ctypes.addressof(licence))
    return closing(syscall("bpf", load, attr, len(attr)))


def arm(opener: int, closer: int, period_ns: int, window_ns: int) -> None:
    for _ in range(ARM_TRIES):
        # The first call warms the path, so the next two take equally long.
        warm_ns = set_period(closer, period_ns)
        opened_ns = set_period(opener, period_ns)
        while time.monotonic_ns() < warm_ns + window_ns:
            pass
        if abs(set_period(closer, period_ns) - opened_ns - window_ns) < window_ns / 5:
            return


@contextlib.contextmanager
def timer_pairs(rate: float, window_ns: int) -> Iterator[None]:
    """The floor: on each CPU, two timers a window apart that run an empty program."""
    with contextlib.ExitStack() as stack:
        program = stack.enter_context(empty_program())
        for cpu in CPUS:
            opener, closer = (stack.enter_context(software_event(CPU_CLOCK, cpu, NEVER))
                              for _ in range(2))
            for fd in opener, closer:
                fcntl.ioctl(fd, SET_BPF, program)
            arm(opener, closer, round(1e9 / rate), window_ns)
        yield


@dataclass
class Tally:
    total: int = 0


@contextlib.contextmanager
def counting_faults(faults: Tally) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        fds = [stack.enter_context(software_event(PAGE_FAULTS, cpu, NEVER)) for cpu in CPUS]
        yield
        faults.total += sum(map(count, fds))


def records_in(ring: mmap.mmap) -> int:
    """Of a ring that has never been read, and so has not wrapped."""
    head, at, records = struct.unpack_from("Q", ring, DATA_HEAD_AT)[0], 0, 0
    while at < head:
        at += struct.unpack_from("6xH", ring, mmap.PAGESIZE + at)[0]
        records += 1
    return records


@contextlib.contextmanager
def feed(records: Tally) -> Iterator[None]:
    """Has the kernel report forks, execs, mappings and exits, as it does to the agent."""
    with contextlib.ExitStack() as stack:
        fds = [stack.enter_context(software_event(DUMMY, cpu, 0, SAMPLE_TIME, FEED_FLAGS))
               for cpu in CPUS]
        rings = [stack.enter_context(mmap.mmap(fd, mmap.PAGESIZE + FEED_BYTES)) for fd in fds]
        yield
        records.total += sum(map(records_in, rings))


def borrow(stack: contextlib.ExitStack, pid: int) -> dict[bytes, int]:
    """Copies of a process's perf descriptors, by their events' IDs."""
    events = {}
    with closing(os.pidfd_open(pid)) as process:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            # It may close one meanwhile.
            with contextlib.suppress(OSError):
                if os.readlink(link) == "anon_inode:[perf_event]":
                    fd = syscall("pidfd_getfd", process, int(link.name), 0)
                    stack.callback(os.close, fd)
                    events[fcntl.ioctl(fd, GET_ID, bytes(8))] = fd
    return events
