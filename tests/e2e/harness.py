"""Runs the programs as users do."""
import glob
import json
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("SACCADE_BUILD", "build")
SACCADE = BUILD / "bin/saccade"
AGENT = BUILD / "bin/saccade-agent"
COLLECTOR = BUILD / "bin/saccade-collector"
WORKLOADS = BUILD / "workloads"
# A sanitizer's report must not pass for one of the programs' own statuses.
SANITIZER_STATUS = 99


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def tool(name):
    found = (glob.glob(f"/usr/lib/linux-tools/*/{name}") or glob.glob(f"{ROOT}/build/tools/{name}")
             or [shutil.which(name)])
    require(found[0], name)
    return found[0]


def run(*command, status=0, timeout=120, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, timeout=timeout,
                          encoding="utf-8", errors="replace", **options)
    assert done.returncode == status, done.stderr[-8000:] + done.stdout[-8000:]
    return done


def saccade(*arguments, **options):
    return run(SACCADE, *arguments, **options)


def ask(*arguments):
    return json.loads(saccade(*arguments, "--format", "json").stdout)


def rows(*arguments, by="function"):
    """Where modules share a name, such as main, the first row stands."""
    found = {}
    for row in ask("report", *arguments, "--by", by)["rows"]:
        found.setdefault(row[by], row)
    return found


def faults(row):
    return row["metrics"]["faults_per_ms"]


def one_line(done, *parts):
    assert done.stdout == ""
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for part in parts:
        assert part in done.stderr


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_for(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


class Daemon:
    """A process whose output goes to a file."""

    def __init__(self, command, log, **options):
        self.log = log
        with open(log, "w") as output:
            self.process = subprocess.Popen([str(word) for word in command], stdout=output,
                                            stderr=output, **options)
        self.pid = self.process.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def says(self, pattern, seconds=40):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.output())
            assert match or not ended, self.output()
            return match
        return wait_for(found, seconds)

    def wait(self, status=0):
        assert self.process.wait(40) == status, self.output()

    def stop(self, number=signal.SIGTERM, status=0):
        self.process.send_signal(number)
        self.wait(status)


def http(url, body=None, headers=None):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers or {}),
                                    timeout=30) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as answer:
        return answer.code, answer.read().decode()


def best_engine():
    """What the host's sysfs and modules promise, to check the agent's choice against."""
    devices = Path("/sys/bus/event_source/devices")
    if not (devices / "cpu").exists() and not list(devices.glob("*/cpus")):
        return "timer"
    return "module" if Path("/sys/module/saccade").exists() else "pair"
