"""`overhead` and `fleet` on the batches of a fleet that is made by hand."""
import csv
import json
import os

import pytest

import batches
from harness import ROOT, ask, http, one_line, saccade

HOSTS, CPUS = 12, 256
STAGES = ["drain", "unwind", "names", "encode", "upload"]
KINDS = ["tracking", "sampling", "rotation", "counting", "calibration", "agent"]
ODD = "=odd\x1b[2J\n%s"


def governed(number):
    """Each CPU gives 0.01% times the host's number to each of four kinds."""
    batch = batches.decode(batches.split((ROOT / "tests/e2e/released/recording").read_bytes())[0])
    batch.run_id = bytes([number]) * 16
    batch.start_unix_ns, batch.duration_ns = (1800000000 + number % 2 * 60) * 10**9, 10**10
    batch.sampling.cpus, batch.sampling.budget_cores = CPUS, 1.28
    del batch.labels[:], batch.overhead[:]
    batch.labels.add(name="host", value=ODD if number == 1 else f"web-{number}")
    for kind in KINDS[:4]:
        for cpu in range(CPUS):
            batch.overhead.add(kind=kind, cpu=cpu, count=10, time_ns=number * 10**6)
    batch.overhead.add(kind="calibration", cpu=-1, count=1, time_ns=1, measured=True)
    for stage in STAGES:
        batch.overhead.add(kind="agent", cpu=-1, count=9, time_ns=1, measured=True, stage=stage)
    batch.memory.resident_bytes = batch.memory.peak_bytes = number << 20
    batch.memory.bpf_bytes, batch.memory.limit_bytes = 1 << 19, 250 << 20
    batch.losses.add(reason="throttled", count=1)
    batch.steps.add(time_us=number, action="lower", subject="rate", before=499, after=number,
                    reason=ODD)
    if number < 3:
        batch.sampling.shed.extend(["tracking", ODD])
    return batches.encode(batch)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    path = tmp_path_factory.mktemp("bill") / "fleet.sacc"
    path.write_bytes(b"".join(governed(number) for number in range(1, HOSTS + 1)))
    return path


def table(*arguments):
    text = saccade(*arguments, env={**os.environ, "COLUMNS": "80"}).stdout
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80
    return text


def as_csv(*arguments):
    return list(csv.DictReader(saccade(*arguments, "--format", "csv").stdout.splitlines(True)))


def test_the_table_has_a_line_for_each_kind_and_stage_and_then_the_ceilings(fleet):
    kinds, totals, steps = table("overhead", fleet).split("\n\n")
    assert [line.split()[0] for line in kinds.splitlines()[1:]] == KINDS + STAGES
    for part in ("0.260%", "Budget: 0.500%", "12.0MiB resident", "512KiB", "limit is 250MiB",
                 "throttled 12"):
        assert part in " ".join(totals.split())
    assert "last 10 of the governor's 12 steps" in steps
    assert "web-11: lower rate from 499 to 11" in steps and "web-2:" not in steps


def test_a_host_a_cpu_or_a_period_takes_one_line(fleet):
    def lines(*flags):
        groups = table("overhead", fleet, *flags).split("\n\n")[0]
        return [line.split() for line in groups.splitlines()[1:] if "%" in line]

    hosts = lines("--by", "host")
    assert len(hosts) == HOSTS and hosts[0][:3] == ["web-12", "0.480%", "0.120%"]
    assert [line[0] for line in lines("--by", "cpu")] == [*map(str, range(CPUS)), "-"]
    assert [line[:2] for line in lines("--step", "1m")] == [["2027-01-15T08:00:00Z", "0.280%"],
                                                            ["2027-01-15T08:01:00Z", "0.240%"]]
    one_line(saccade("overhead", fleet, "--by", "service", status=2), "whole hosts")


def test_csv_keeps_its_columns_and_gains_the_keys(fleet):
    plain = as_csv("overhead", fleet)
    assert list(plain[0]) == ["kind", "cpu", "count", "time_ns", "percent", "method"]
    assert len(plain) == 4 * CPUS + 2
    assert (plain[-1]["kind"], plain[-1]["count"]) == ("agent", str(HOSTS))
    split = as_csv("overhead", fleet, "--by", "host", "--step", "1m")
    assert list(split[0]) == ["time", "host", *plain[0]] and len(split) == HOSTS * len(KINDS)
    assert split[-1]["host"] == "'" + ODD


def test_a_collector_gives_the_same_bill(fleet, collector):
    for piece in batches.split(fleet.read_bytes()):
        assert http(collector.url + "/v1/batches", piece)[0] == 200
    since, until = "2027-01-01T00:00:00Z", "2028-01-01T00:00:00Z"
    status, text = http(f"{collector.url}/v1/overhead?by=host&step=1m&since={since}&until={until}")
    assert status == 200
    assert json.loads(text) == ask("overhead", fleet, "--by", "host", "--step", "1m",
                                   "--since", since, "--until", until)
    assert json.loads(text)["steps"][0]["reason"] == ODD


def test_fleet_marks_the_hosts_that_are_shedding(fleet):
    hosts, notes = table("fleet", fleet).split("\n\n")
    assert [line.split()[0] for line in hosts.splitlines() if " ! " in line][1:] == ["web-2"]
    assert "web-2 has shed tracking" in notes
    [row] = as_csv("fleet", fleet, "--host", "web-2")
    assert (row["budget_percent"], row["peak_bytes"]) == ("0.5", str(2 << 20))
    assert row["shed"] == "tracking, " + ODD
