"""One fleet against one collector: its history, the present, and what the store then holds."""
import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import clickhouse
import usage
from commands import run, started
from servers import start, timestamp

Figures = dict[str, Any]

INTERVAL = 10
# 2% above the goal of 50, so that chance does not leave a run short of it.
HOST_RATE = 51
SERVICES = {"largest": "service-01", "median": "service-25", "daemon": "daemon"}
QUERY_EVERY = 3
PENDING_SECONDS = 120
PATIENCE = 300
DATABASES: dict[str, type[clickhouse.Debian | clickhouse.Current]] = {
    "clickhouse": clickhouse.Debian, "chdb": clickhouse.Current}
STORES = ("sqlite", *DATABASES)


@dataclass(frozen=True)
class Plan:
    build: Path
    recordings: list[Path]
    history: float
    head_start: float
    duration: float
    seed: int
    counters: bool
    collector_flags: list[str]

    def generator(self, hosts: int, *flags: object) -> list[object]:
        return [self.build / "tools/fleet_load", "--hosts", hosts, "--rate", HOST_RATE,
                "--seed", self.seed, *["--counters"] * self.counters, *flags, *self.recordings]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Progress:
    """Ends the benchmark if what is left to do has not shrunk for a long time."""

    def __init__(self, what: str) -> None:
        self.what, self.least = what, float("inf")
        self.moved = self.said = time.monotonic()

    def wait(self, left: float) -> None:
        now = time.monotonic()
        if left < self.least:
            self.least, self.moved = left, now
        if now - self.moved > PATIENCE:
            sys.exit(f"the collector does not keep up: {left:.0f} {self.what}")
        if now - self.said > 30:
            self.said = now
            say(f"  {left:.0f} {self.what}")
        time.sleep(0.2)


class Trial:
    def __init__(self, stack: contextlib.ExitStack, plan: Plan, hosts: int, data: Path,
                 database: clickhouse.Database | None, since: float) -> None:
        self.plan, self.hosts, self.database = plan, hosts, database
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.collector, self.url = start(
            stack, logs, r"listening on (\S+)", plan.build / "bin/saccade-collector",
            "--listen", "127.0.0.1:0", "--data", data,
            *clickhouse.store_flags([[database]]) if database else [], *plan.collector_flags)
        stack.callback(lambda: sys.stderr.writelines(
            line for log in logs.iterdir() for line in log.read_text().splitlines(True)[-10:]
            if "listening on" not in line))
        self.generator = stack.enter_context(started(
            *plan.generator(hosts, "--collector", self.url, "--since", int(since * 1e9)),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def get(self, route: str, **parameters: object) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        address = f"{self.url}{route}?{urllib.parse.urlencode(parameters)}"
        try:
            with opener.open(address, timeout=PATIENCE) as answer:
                return str(answer.read().decode())
        except urllib.error.HTTPError as error:
            sys.exit(f"{address}: {error.code} {error.read().decode()}")
        except OSError as error:
            sys.exit(f"{address}: {error}")

    def ask(self, query: str, **parameters: object) -> tuple[float, Figures]:
        began = time.monotonic()
        text = self.get(f"/v1/{query}", **parameters)
        return time.monotonic() - began, json.loads(text)

    def state(self) -> Figures:
        """The generator's, with the time and what both programs have used."""
        assert self.generator.stdout
        if self.collector.poll() is not None:
            sys.exit(f"the collector ended with status {self.collector.returncode}")
        with contextlib.suppress(BrokenPipeError):
            print(file=self.generator.stdin, flush=True)
        state: Figures = json.loads(self.generator.stdout.readline()
                                    or sys.exit("the generator failed"))
        return state | {"time": time.time(), "cpu": usage.cpu_seconds(self.collector.pid),
                        "database_cpu":
                            usage.cpu_seconds(self.database.process.pid) if self.database else 0,
                        "generator_cpu": usage.cpu_seconds(self.generator.pid)}

    def pending(self) -> float:
        found = re.search(r"^saccade_rollup_pending_batches (\S+)", self.get("/metrics"), re.M)
        return float(found[1]) if found else 0

    def history(self, until: float) -> Figures:
        """The generator goes on in real time by itself, so no hole follows."""
        first, progress = self.state(), Progress("seconds of history to send")
        while (behind := (last := self.state())["time"] - last["oldest_unsent_ns"] / 1e9) > 0.5:
            progress.wait(behind)
        seconds = last["time"] - first["time"]
        rate = (last["batches"] - first["batches"]) / seconds
        say(f"  {last['batches']} batches of history went in at {rate:.0f} a second")
        time.sleep(max(0, until - time.time()))
        progress = Progress("batches to roll up")
        while (pending := self.pending()) > self.hosts * PENDING_SECONDS / INTERVAL:
            progress.wait(pending)
        settled = self.state()
        return {"batches": last["batches"], "seconds": seconds, "batches_a_second": rate,
                "cpu_us_a_sample": 1e6 * settled["cpu"] / max(1, settled["samples"]),
                "database_us_a_sample": 1e6 * settled["database_cpu"] / max(1, settled["samples"]),
                "peak_mib": usage.peak_mib(self.collector.pid)}

    def live(self) -> Figures:
        asked: dict[str, list[tuple[float, Figures]]] = {name: [] for name in SERVICES}
        first = self.state()
        end = first["time"] + self.plan.duration
        for name in cycle(SERVICES):
            if time.time() >= end and all(asked.values()):
                break
            due = min(time.time() + QUERY_EVERY, end)
            asked[name].append(self.ask("report", service=SERVICES[name], since="1h", limit=50))
            time.sleep(max(0, due - time.time()))
        last = self.state()
        seconds, samples, cpu = (last[key] - first[key] for key in ("time", "samples", "cpu"))
        if not samples:
            sys.exit(f"the collector took nothing in {seconds:.0f} s")
        return {"seconds": seconds, "samples_a_second": samples / seconds,
                "events_a_second": (last["events"] - first["events"]) / seconds,
                "cores": cpu / seconds, "cpu_us_a_sample": 1e6 * cpu / samples,
                "database_cores": (last["database_cpu"] - first["database_cpu"]) / seconds,
                "generator_cores": (last["generator_cpu"] - first["generator_cpu"]) / seconds,
                "upload_median": last["latency_median"], "upload_p99": last["latency_p99"],
                "pending_batches": self.pending(),
                "queries": {name: summary(answers) for name, answers in asked.items()}}

    def stop_sending(self) -> Figures:
        said = self.generator.communicate(timeout=PATIENCE)[0]
        totals: Figures = json.loads(said or sys.exit("the generator failed"))
        return {key: value for key, value in totals.items()
                if not key.startswith(("latency", "oldest"))}

    def stop_collector(self) -> None:
        self.collector.terminate()
        if self.collector.wait(PATIENCE) != 0:
            sys.exit(f"the collector ended with status {self.collector.returncode}")


def summary(answers: list[tuple[float, Figures]]) -> Figures:
    seconds, last = [taken for taken, _ in answers], answers[-1][1]
    return {"asked": len(answers), "median": median(seconds), "worst": max(seconds),
            "samples": last["samples"], "rows": last["total_rows"]}


def floor(plan: Plan, hosts: int, folder: Path) -> Figures:
    """On the store's own file system."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        cost = json.loads(run(*plan.generator(hosts, "--floor", Path(scratch) / "batches")))
    return {"cpu_us_a_sample": cost["taking_ns"] / cost["samples"] / 1e3,
            "generator_batches_a_cpu_second": 1e9 * cost["batches"] / cost["making_ns"]}


def stored_bytes(data: Path, database: clickhouse.Database | None) -> int:
    if database:
        return int(database.sql("SELECT sum(bytes_on_disk) FROM system.parts"
                                " WHERE active AND database = 'saccade'"))
    return sum(path.stat().st_size for path in data.rglob("*") if path.is_file())


def measure(plan: Plan, store: str, hosts: int, folder: Path) -> Figures:
    """Goes on from what an earlier run left in the folder, if anything."""
    data, note = folder / "data", folder / "sent.json"
    since = time.time() - min(plan.history, plan.head_start)
    earlier = (json.loads(note.read_text()) if note.exists()
               else {"since": since, "until": since, "samples": 0})
    found: Figures = {"store": store, "hosts": hosts}

    # A run that is cut short leaves a store whose count nobody knows.
    if data.exists() and not note.exists():
        sys.exit(f"{folder} is from a run that did not finish; remove it")
    folder.mkdir(parents=True, exist_ok=True)
    note.unlink(missing_ok=True)
    say(f"{hosts} hosts on {store}")
    with contextlib.ExitStack() as stack:
        database = DATABASES[store](folder / "database") if store in DATABASES else None
        if database:
            stack.enter_context(database)
        trial = Trial(stack, plan, hosts, data, database,
                      max(time.time() - plan.history, earlier["until"]))
        found["history"] = trial.history(earlier["since"] + plan.history)
        found["live"] = trial.live()
        found["stacks_seconds"] = trial.ask("flame", service=SERVICES["median"], since="1h")[0]
        found["fleet_seconds"] = trial.ask("fleet", since="1h")[0]
        found["by_service_seconds"] = trial.ask("report", by="service", since="1h")[0]
        sent = found["sent"] = trial.stop_sending()
        found["acknowledged_samples"] = earlier["samples"] + sent["samples"]
        note.write_text(json.dumps({"since": earlier["since"],
                                    "until": sent["newest_ns"] / 1e9 + 1e-4,
                                    "samples": found["acknowledged_samples"]}))
        found["stored_samples"] = trial.ask(
            "report", by="service", since=timestamp(earlier["since"] - 3600),
            until=timestamp(time.time() + 3600))[1]["samples"]
        found["peak_mib"] = usage.peak_mib(trial.collector.pid)
        trial.stop_collector()
        found["stored_bytes"] = stored_bytes(data, database)
        found["database_peak_mib"] = usage.peak_mib(database.process.pid) if database else 0
    found["floor"] = floor(plan, hosts, folder)
    return found
