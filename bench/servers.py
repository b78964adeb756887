"""A collector on loopback, and agents that send to it."""
import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
import uuid
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from commands import Process, run, started

BUILD = Path(__file__).resolve().parents[1] / "build"


def says(log: Path, pattern: str) -> str:
    for _ in range(1500):
        if found := re.search(pattern, log.read_text()):
            return found[1]
        time.sleep(0.02)
    sys.exit(f"it did not start: {log.read_text()}")


def start(stack: contextlib.ExitStack, folder: Path, pattern: str,
          *command: object) -> tuple[Process, str]:
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as log:
        process = stack.enter_context(started(*command, stderr=log, stdout=subprocess.DEVNULL))
    return process, says(Path(log.name), pattern)


def timestamp(unix: float) -> str:
    return datetime.fromtimestamp(unix, timezone.utc).isoformat()


@dataclass(frozen=True)
class Site:
    build: Path
    folder: Path
    url: str
    pid: int


def open_site(stack: contextlib.ExitStack, build: Path) -> Site:
    collector = build / "bin/saccade-collector"
    if not collector.exists():
        sys.exit(f"{collector} is missing; run scripts/build")
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    process, url = start(stack, folder, r"listening on (\S+)", collector, "--listen", "127.0.0.1:0",
                         "--data", folder / "data")
    return Site(build, folder, url, process.pid)


class Agent:
    """Each has a host name of its own, so that one collector can serve them all."""

    def __init__(self, stack: contextlib.ExitStack, site: Site, *flags: object) -> None:
        self.site, self.host = site, uuid.uuid4().hex
        self.process = start(stack, site.folder, "(profiling) with",
                             site.build / "bin/saccade-agent", "--collector", site.url,
                             "--host", self.host, *flags)[0]
        self.pid = self.process.pid

    def ask(self, command: str, *flags: object) -> Any:
        return json.loads(run(self.site.build / "bin/saccade", command, self.site.url, "--host",
                              self.host, "--format", "json", *flags))

    def events_a_sample(self, *flags: object) -> float:
        """Event samples for each sample of time."""
        report = self.ask("report", "--by", "host", *flags)
        events = sum(event.get("samples", 0) for event in report.get("events", {}).values())
        return float(events / max(1, report["samples"]))

    def stop(self) -> None:
        """It delivers its last batch first."""
        self.process.terminate()
        if self.process.wait() != 0:
            sys.exit(f"the agent ended with status {self.process.returncode}")
