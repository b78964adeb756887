"""Boots the emulated machines that scripts/guest prepares, and runs shell commands in them.

A guest's clock advances with its instructions, so the host's load changes no result, and the
same files, commands and GUEST_SEED give the same output.
"""
import functools
import json
import os
import platform
import shlex
import shutil
import stat
import subprocess
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pytest

GUEST = Path(__file__).resolve().parents[2] / "build" / "guest"
TIMEOUT_S = 600
OUTBOX_BYTES = 64 << 20

# An instruction takes 2**SHIFT ns, and a cycle 1 ns. At this speed interrupts take as long as
# they do on real virtual machines, and a guest's second is cheap to emulate.
SHIFT = 3
CYCLES_PER_INSTRUCTION = 2**SHIFT
# Code runs some 25 times slower than on a server, so this costs it what the default does there.
# Left to follow the rate, taking stacks of faults would be a third of a function that has many.
USUAL_EVENTS = "--event-rate 19"

# These stand for kernels that this host cannot boot, so that their tests are listed as skipped.
NO_X86 = "no-amd64"
NO_OLDEST = "5.10-missing-amd64"

DONE = "@@ the outbox is filled @@"
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /dev /proc /sys /tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
for cpu in /sys/devices/system/cpu/cpu[1-9]*; do
    [ -d $cpu ] && echo 1 >$cpu/online
done
cd /tmp
sh -e /script </dev/null >/output 2>&1
echo $? >/status
dmesg -n 1
mkdir /fetched
n=0
for path in {fetch}; do
    cp "$path" /fetched/$n
    n=$((n + 1))
done
device=/sys/bus/pci/devices/0000:00:08.0
echo 1 >$device/enable
tar -cC / output status fetched | outbox $device/resource2 && echo {done}
# This waits until the console has sent everything.
stty sane
poweroff -f
"""


@dataclass(frozen=True)
class Machine:
    folder: Path
    qemu: tuple  # the command
    package: str
    flags: str
    kernel_flags: str


ARM64 = Machine(GUEST / "arm64", ("qemu-system-aarch64",), "qemu-system-arm",
                "-M virt -cpu neoverse-n1", "console=ttyAMA0")
# The same under QEMU 5.2, whose counters of instructions interrupt on time. It gives the kernel
# no entropy, and a system call's random stack offset would then take 10,000 instructions.
OLD_QEMU = GUEST / "qemu"
PUNCTUAL = Machine(
    ARM64.folder,
    (OLD_QEMU / "loader", "--library-path", OLD_QEMU / "lib", OLD_QEMU / "qemu-system-aarch64"),
    "", "-M virt -cpu cortex-a53", f"{ARM64.kernel_flags} randomize_kstack_offset=off")
# Early in the boot, QEMU 7.2 gives a second CPU no turn while the first waits for it, so INIT
# starts the others. On the host's clock they would start, but timers would be too late for windows.
X86 = Machine(GUEST / "x86", ("qemu-system-x86_64",), "qemu-system-x86",
              "-M q35 -cpu Nehalem", "console=ttyS0 tsc=reliable maxcpus=1")


class GuestError(Exception):
    pass


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, f"exit status {self.status}: {self.err}"
        return json.loads(self.out)


class Output(str):
    """What a script printed. files has the bytes of each fetched path that existed."""
    files: dict


class Results(dict):
    """A Result under each command's key, and files as in Output."""
    files: dict


def _releases(machine):
    found = sorted(path.name for path in machine.folder.glob("kernels/*"))
    if not found or not (machine.folder / "root").is_dir():
        raise GuestError(f"{machine.folder} is not prepared; run scripts/guest")
    return found


def kernels():
    """The releases that boot the arm64 machine, which has a PMU."""
    return _releases(ARM64)


def module_kernels():
    """Those of kernels() that have the module, not yet loaded, at /lib/saccade.ko."""
    return [kernel for kernel in kernels() if (ARM64.folder / "modules" / kernel).is_dir()]


def x86_kernels():
    """The releases that boot the x86-64 machine, which has this host's build and no PMU."""
    if platform.machine() != "x86_64":
        return [NO_X86]
    found = _releases(X86)
    return found if any(name.startswith("5.10.") for name in found) else [NO_OLDEST, *found]


def _lack(what):
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    give_up(f"needs Debian 11's {what}, which scripts/guest could not download")


def _machine(kernel, punctual):
    if punctual:
        if not PUNCTUAL.qemu[-1].exists():
            _lack("QEMU 5.2")
        return PUNCTUAL
    if kernel == NO_X86:
        pytest.skip("needs an amd64 host, whose build the x86-64 guest runs")
    if kernel == NO_OLDEST:
        _lack("Linux 5.10")
    machine = X86 if kernel.endswith("-amd64") else ARM64
    if not shutil.which(machine.qemu[0]):
        raise GuestError(f"{machine.qemu[0]} is missing; install {machine.package}")
    return machine


def _cpio(files):
    """An archive with no dates or owners, which would vary."""
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents}
    entries = [(name, stat.S_IFDIR | 0o755, b"") for name in sorted(folders - {"/"})]
    entries += [(name, stat.S_IFREG | 0o755, files[name]) for name in sorted(files)]
    archive = bytearray()
    for inode, (name, mode, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        path = name.lstrip("/").encode() + b"\0"
        fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(path), 0)
        for part in (b"070701" + b"%08x" * len(fields) % fields + path, content):
            archive += part
            archive += bytes(-len(archive) % 4)
    return archive


def _tree(root):
    return {f"/{path.relative_to(root)}": path.read_bytes()
            for path in root.rglob("*") if path.is_file()}


def _emulate(machine, kernel, folder, shift, cpus):
    seed = os.environ.get("GUEST_SEED", "1")
    command = [
        *machine.qemu, *machine.flags.split(), "-smp", str(cpus), "-m", "512",
        "-nodefaults", "-display", "none", "-no-reboot", "-serial", f"file:{folder}/console",
        "-accel", "tcg,thread=single", "-icount", f"shift={shift},sleep=off",
        "-seed", seed, "-rtc", "base=2020-01-01,clock=vm",
        "-object",
        f"memory-backend-file,id=outbox,share=on,size={OUTBOX_BYTES},mem-path={folder}/outbox",
        "-device", "ivshmem-plain,memdev=outbox,addr=8",
        "-kernel", machine.folder / "kernels" / kernel, "-initrd", folder / "initrd",
        # QEMU's seed reaches only some guests, but every kernel stirs this line into its entropy.
        "-append", f"{machine.kernel_flags} quiet panic=-1 nokaslr cryptomgr.notests seed={seed}",
    ]
    (folder / "console").touch()
    try:
        complaints = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True,
                                    text=True, timeout=TIMEOUT_S).stderr
    except subprocess.TimeoutExpired:
        complaints = f"{machine.qemu[-1]} was stopped after {TIMEOUT_S} s"
    console = (folder / "console").read_text(errors="replace")
    if DONE not in console:
        raise GuestError(f"Linux {kernel} did not finish the script:\n{complaints}\n{console}")
    with tarfile.open(folder / "outbox", "r:") as outbox:
        return {entry.name: outbox.extractfile(entry).read()
                for entry in outbox if not entry.isdir()}


def boot(kernel, script, *, shift=SHIFT, cpus=1, perf=False, punctual=False, files=None, fetch=()):
    """Runs script with `sh -e` in a new guest, and returns an Output.

    shift     an instruction takes 2**shift ns
    cpus      they take turns on one clock, so each counts some of the others' work, and windows
              keep their length only if saccade and its workload are pinned to one of them
    perf      adds perf, on arm64
    punctual  lets instructions take event samples, on arm64
    files     bytes to put at each path, executable
    fetch     paths of files to bring back

    The script starts in /tmp, and so do relative paths.
    """
    machine = _machine(kernel, punctual)
    contents = _tree(machine.folder / "root") | _tree(machine.folder / "modules" / kernel)
    if perf:
        assert machine is not X86, "only the arm64 guest has perf"
        contents |= _tree(machine.folder / "perf")
    contents |= {str(PurePosixPath("/tmp", path)): data for path, data in (files or {}).items()}
    contents["/init"] = INIT.format(fetch=shlex.join(fetch), done=DONE).encode()
    contents["/script"] = script.encode()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "initrd").write_bytes(_cpio(contents))
        sent = _emulate(machine, kernel, Path(folder), shift, cpus)
    output = Output(sent["output"].decode(errors="replace").rstrip("\n"))
    if status := int(sent["status"]):
        raise GuestError(f"the script ended with status {status} on Linux {kernel}:\n{output}")
    output.files = {path: sent[f"fetched/{n}"]
                    for n, path in enumerate(fetch) if f"fetched/{n}" in sent}
    return output


def run_all(kernel, commands, *, fetch=(), **options):
    """Runs a dict's commands in order in one guest, and returns Results. Options are boot()'s."""
    script = "".join(
        f"status=0; ({command}) >/{n}.out 2>/{n}.err || status=$?\necho $status\n"
        for n, command in enumerate(commands.values()))
    streams = [f"/{n}.{stream}" for n in range(len(commands)) for stream in ("out", "err")]
    output = boot(kernel, script, fetch=[*streams, *fetch], **options)
    texts = (output.files.pop(path).decode(errors="replace").rstrip("\n") for path in streams)
    results = Results({name: Result(int(status), next(texts), next(texts))
                       for name, status in zip(commands, output.split(), strict=True)})
    results.files = output.files
    return results


_POOL = ThreadPoolExecutor(max_workers=2)


class Boot:
    """A call that boots a guest, made at most once. Two run at a time.

    conftest.py starts those in each module's dict BOOTS, so that no core waits between modules.
    """

    def __init__(self, run, *arguments, **options):
        self._call = functools.partial(run, *arguments, **options)
        self._future = None

    def start(self):
        self._future = self._future or _POOL.submit(self._call)

    def result(self):
        self.start()
        return self._future.result()


def cancel_boots():
    _POOL.shutdown(wait=False, cancel_futures=True)
