"""Boots the emulated arm64 machine that scripts/guest prepares, and runs shell commands in it.

The guest's clock advances with its instructions, so the host's load changes no result, and the
same files and commands give the same output.
"""
import json
import shutil
import stat
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

GUEST = Path(__file__).resolve().parents[2] / "build" / "guest"
QEMU = "qemu-system-aarch64"
TIMEOUT_S = 600

# An instruction takes 2**SHIFT ns, and a cycle 1 ns. At this speed interrupts take as long as
# they do on real virtual machines, and a guest's second is cheap to emulate.
SHIFT = 3
CYCLES_PER_INSTRUCTION = 2**SHIFT

MARK = "\n@@ guest output @@\n"
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /dev /proc /sys /tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
cd /tmp
sh -e /script </dev/null >/output 2>&1
status=$?
dmesg -n 1
printf '{MARK}%s{MARK}%s{MARK}' "$(cat /output)" $status
# This waits until the console has sent everything.
stty sane
poweroff -f
"""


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


def kernels():
    """The releases that can be booted."""
    found = sorted(path.name for path in GUEST.glob("kernels/*"))
    if not found or not (GUEST / "root").is_dir():
        raise GuestError(f"{GUEST} is not prepared; run scripts/guest")
    return found


def _cpio(entries):
    """An archive of (name, mode, content) with no dates or owners, which would vary."""
    archive = bytearray()
    for inode, (name, mode, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        path = name.encode() + b"\0"
        fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(path), 0)
        for part in (b"070701" + b"%08x" * len(fields) % fields + path, content):
            archive += part
            archive += bytes(-len(archive) % 4)
    return archive


def _files(script):
    root = GUEST / "root"
    for path in sorted(root.rglob("*")):
        name = str(path.relative_to(root))
        if path.is_dir():
            yield name, stat.S_IFDIR | 0o755, b""
        else:
            yield name, stat.S_IFREG | 0o755, path.read_bytes()
    yield "init", stat.S_IFREG | 0o755, INIT.encode()
    yield "script", stat.S_IFREG | 0o644, script.encode()


def _emulate(kernel, initrd, console):
    command = [
        QEMU, "-nodefaults", "-display", "none", "-no-reboot", "-serial", f"file:{console}",
        # With more CPUs, each would count some of the others' work.
        "-M", "virt", "-cpu", "neoverse-n1", "-smp", "1", "-m", "512",
        "-accel", "tcg,thread=single", "-icount", f"shift={SHIFT},sleep=off",
        "-seed", "1", "-rtc", "base=2020-01-01,clock=vm",
        "-kernel", GUEST / "kernels" / kernel, "-initrd", initrd,
        "-append", "console=ttyAMA0 quiet panic=-1 nokaslr cryptomgr.notests",
    ]
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              timeout=TIMEOUT_S).stderr
    except subprocess.TimeoutExpired:
        return f"{QEMU} was stopped after {TIMEOUT_S} s"


def boot(kernel, script):
    """Runs script with `sh -e` in a new guest, and returns all that it printed."""
    if not shutil.which(QEMU):
        raise GuestError(f"{QEMU} is missing; install qemu-system-arm")
    with tempfile.TemporaryDirectory() as folder:
        initrd, console = Path(folder, "initrd"), Path(folder, "console")
        initrd.write_bytes(_cpio(_files(script)))
        console.touch()
        complaints = _emulate(kernel, initrd, console)
        text = console.read_text(errors="replace")
    parts = text.split(MARK)
    if len(parts) != 4:
        raise GuestError(f"Linux {kernel} did not finish the script:\n{complaints}\n{text}")
    _, output, status, _ = parts
    if status != "0":
        raise GuestError(f"the script ended with status {status} on Linux {kernel}:\n{output}")
    return output


def run_all(kernel, commands):
    """Runs a dict's commands in order in one guest, and returns a Result under each key."""
    mark = "\n@@ next @@\n"
    script = "".join(
        f"status=0; ({command}) >/out 2>/err || status=$?\n"
        f"printf '%s{mark}%s{mark}%s{mark}' $status \"$(cat /out)\" \"$(cat /err)\"\n"
        for command in commands.values())
    parts = iter(boot(kernel, script + "echo end").split(mark))
    return {name: Result(int(next(parts)), next(parts), next(parts)) for name in commands}
