"""The units, in an emulated machine that boots Debian's kernel and systemd."""
import json
import platform
from pathlib import Path

import pytest

import profiles
from harness import WORKLOADS, run, tool
from roots import FOLDER, Root

UNIT = """[Unit]
After=saccade-agent.service saccade-collector.service
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'bash /inside_guest.sh >/dev/ttyS1 2>&1; stty -F /dev/ttyS1 sane'
[Install]
WantedBy=multi-user.target
"""
KERNEL_FLAGS = "root=/dev/vda rw console=ttyS0 quiet panic=-1 tsc=reliable cryptomgr.notests"
LEAST = sum(1 << bit for bit in (2, 19, 34, 38, 39, 40))
SYS_ADMIN = 1 << 21


def prepare(root):
    root.sh("""mkdir -p /etc/initramfs-tools/conf.d /usr/share/initramfs-tools/modules.d
        echo MODULES=list >/etc/initramfs-tools/conf.d/small
        printf '%s\\n' virtio_pci virtio_blk ext4 >/usr/share/initramfs-tools/modules.d/disk""")
    root.install("systemd", "systemd-sysv", "udev", "dbus", "linux-image-cloud-amd64")
    root.put(WORKLOADS / "turns", "usr/local/bin/turns")
    root.put(Path(__file__).with_name("inside_guest.sh"), "inside_guest.sh")
    (root / "etc/systemd/system/findings.service").write_text(UNIT)
    (root / "etc/systemd/system/saccade-.service.d").mkdir()
    (root / "etc/systemd/system/saccade-.service.d/soon.conf").write_text(
        "[Service]\nWatchdogSec=10s\n")
    root.sh("""systemctl enable findings; systemctl mask serial-getty@ttyS0 getty-static
        rm -r /packages /var/lib/apt/lists /var/cache/apt /usr/sbin/policy-rc.d
        chmod 700 /usr/local/bin/turns; chown nobody /usr/local/bin/turns
        printf 'interval: 2s\\nbudget: 50%%\\n' >>/etc/saccade/agent.yml""")


@pytest.fixture(scope="module")
def found(installed, tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("needs an amd64 host, whose packages the guest runs")
    root, disk, out = Root("guest", installed), FOLDER / "guest.img", tmp_path_factory.mktemp("out")
    try:
        prepare(root)
        disk.unlink(missing_ok=True)
        run(tool("mke2fs"), "-qt", "ext4", "-d", root.path, disk, "2G")
        # Its clock follows its instructions, or its timers would be too late for windows.
        run(tool("qemu-system-x86_64"), "-M", "q35", "-cpu", "Nehalem", "-m", "1024", "-nodefaults",
            "-display", "none", "-no-reboot", "-accel", "tcg", "-icount", "shift=3,sleep=off",
            "-serial", f"file:{out}/console", "-serial", f"file:{out}/findings",
            "-drive", f"file={disk},format=raw,if=virtio,cache=unsafe",
            "-kernel", *root.path.glob("boot/vmlinuz-*"),
            "-initrd", *root.path.glob("boot/initrd*"),
            "-append", KERNEL_FLAGS, timeout=900)
    finally:
        root.remove()
        disk.unlink(missing_ok=True)
    text = (out / "findings").read_text()
    print("\n".join(line[:200] for line in text.splitlines()))
    assert "both stopped" in text, text[-3000:] + (out / "console").read_text()[-1000:]
    lines = (line.split(" ", 2) for line in text.splitlines() if not line.startswith("#"))
    return {f"{a} {b}": rest for a, b, rest in lines} | {"all": text}


def test_the_units_start_as_their_own_users_and_stop_cleanly(found):
    assert found["agent state"] == "active saccade-agent"
    assert found["collector state"] == "active saccade-collector"
    assert found["backup status"] == "0"
    assert found["both stopped"] == "success success"


def test_another_users_private_program_is_named_and_so_is_the_kernel(found):
    assert profiles.named(found["first report"])
    leaves = [row["leaf"] for row in json.loads(found["first leaves"])["rows"]]
    assert any("page" in leaf for leaf in leaves), leaves
    assert "grant CAP_" not in found["all"]


def test_they_come_back_after_sigkill_and_after_a_hang(found):
    assert (found["agent killed"], found["collector killed"]) == ("1", "1")
    assert found["collector hung"] == "2 1"


def test_a_bad_file_fails_a_reload_and_a_good_one_takes_effect(found):
    assert found["bad reload"] == "1 active 1"
    assert "agent.yml, line 15: rate:" in found["all"]
    assert found["good reload"] == "1"


def test_cap_sys_admin_is_kept_only_while_the_kernel_needs_it(found):
    assert found["kernel paranoid"] == "3"
    assert int(found["agent capabilities"], 16) == LEAST | SYS_ADMIN
    assert int(found["agent least"], 16) == LEAST
    assert int(found["collector capabilities"], 16) == 0


def test_their_exposure_is_low(found):
    assert float(found["agent exposure"]) <= 4.0
    assert float(found["collector exposure"]) <= 2.0
