"""What `fleet` says of gaps, drops, silent hosts and wrong clocks."""
import csv
import io
import time

import batches
from callers import batch_of
from harness import ask, http, saccade, wait_for


def send(collector, host, sequence=0, clock=0, waiting=0, dropped=(), duration=10):
    """A host's batches are of one run. Without `waiting`, they come as from release 0.1.0."""
    batch = batch_of(host, age=600 - 10 * sequence - clock)
    batch.run_id, batch.sequence = host.encode().ljust(16), sequence
    batch.duration_ns = duration * 10**9
    postmark = f"sent={time.time_ns() + clock * 10**9} waiting={waiting}" + "".join(
        f" dropped={batch.run_id.hex()}:{drop}" for drop in dropped)
    headers = {} if waiting is None else {"Saccade-Delivery": postmark}
    assert http(collector.url + "/v1/batches", batches.encode(batch), headers)[0] == 200


def hosts(collector, *flags, key="hosts"):
    return {host["host"]: host for host in ask("fleet", collector.url, *flags)[key]}


def table(collector):
    return " ".join(saccade("fleet", collector.url).stdout.split())


def test_a_gap_is_a_loss_only_when_its_batches_no_longer_wait(collector):
    def account():
        host = hosts(collector)["web"]
        return (host["batches_lost"], host["batches_waiting"], host["drops"],
                [(gap["batches"], gap["dropped"]) for gap in host["gaps"]])

    send(collector, "web", 0)
    send(collector, "web", 6, waiting=5)
    assert account() == (0, 5, {}, [(5, 0)])
    assert "! web has a gap of 5 batches before" in table(collector)
    assert "and 5 still to send." in table(collector)

    for _ in range(2):
        send(collector, "web", 3, waiting=2, dropped=["0-2:spool_full"])
    assert account() == (2, 2, {"spool_full": 2}, [(2, 0), (2, 2)])
    assert "! web has dropped batches: 2 spool_full." in table(collector)

    send(collector, "web", 4)
    assert account() == (3, 0, {"spool_full": 2}, [(1, 0), (2, 2)])
    [row] = csv.DictReader(io.StringIO(saccade("fleet", collector.url, "--format", "csv").stdout))
    assert (row["batches_lost"], row["drops"], row["silent"]) == ("3", "2 spool_full", "false")


def test_a_released_agent_has_gaps_and_an_unknown_clock(collector):
    send(collector, "old", 0, waiting=None)
    send(collector, "old", 3, waiting=None)
    host = hosts(collector)["old"]
    assert (host["batches_lost"], host["gaps"][0]["batches"]) == (2, 2)
    assert host["batches_waiting"] is host["clock_skew_seconds"] is host["skewed"] is None


def test_wrong_clocks_show_even_when_they_put_all_data_outside_the_range(collector):
    for host, clock in ("right", 0), ("slow", -120), ("fast", 7200), ("stopped", -86400 * 400):
        send(collector, host, clock=clock)
    inside, outside = hosts(collector), hosts(collector, key="other_hosts")
    assert {name: host["skewed"] for name, host in inside.items()} == {"right": False, "slow": True}
    assert abs(inside["slow"]["clock_skew_seconds"] + 120) < 5
    assert list(outside) == ["fast", "stopped"]
    assert abs(outside["fast"]["clock_skew_seconds"] - 7200) < 5
    assert "! fast has a skewed clock, 2h ahead of the collector's" in table(collector)
    assert list(hosts(collector, "--host", "fast", key="other_hosts")) == ["fast"]


def test_a_host_is_silent_after_three_intervals_and_a_restart_remembers(start_collector):
    collector = start_collector()
    send(collector, "patient", duration=60)
    send(collector, "gone", duration=1)
    collector.stop()

    collector = start_collector()
    wait_for(lambda: hosts(collector)["gone"]["silent"])
    assert not hosts(collector)["patient"]["silent"]
    assert "! gone has been silent since 20" in table(collector)
    assert list(hosts(collector, "--since", "5s", key="other_hosts")) == ["gone"]
    send(collector, "gone", 1, duration=1)
    assert hosts(collector)["gone"]["silent_since"] is None
