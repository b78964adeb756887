"""What a running process, or the whole host, has used so far."""
import os
import time
from pathlib import Path


def field(path: Path, name: str) -> int:
    return int(path.read_text().partition(f"\n{name}")[2].split()[0])


def cpu_seconds(pid: int) -> float:
    """Of all its threads, from the clock that clock_getcpuclockid() would name."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_mib(pid: int) -> float:
    return field(Path(f"/proc/{pid}/status"), "VmHWM:") / 1024


def resident_mib(pid: int) -> float:
    return field(Path(f"/proc/{pid}/status"), "VmRSS:") / 1024


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def sleeps(pid: int) -> dict[int, int]:
    """How often each thread has gone to sleep, and so has woken."""
    return {int(task.name): field(task / "status", "voluntary_ctxt_switches:")
            for task in Path(f"/proc/{pid}/task").iterdir()}


def forks() -> int:
    return field(Path("/proc/stat"), "processes")


def interrupts_are_booked_apart() -> bool:
    """If not, they are in the CPU time of whichever task they hit."""
    return Path("/proc/stat").read_text().split()[6] != "0"
