"""Event samples, callers and counts, from real recordings."""
import csv
import io
import json
import signal
import time

import pytest

import batches
from harness import SACCADE, WORKLOADS, ask, faults, http, one_line, rows, saccade

pytestmark = pytest.mark.usefixtures("profiling")


@pytest.fixture(scope="module")
def callers(tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "callers.sacc"
    saccade("record", "-o", path, "--", WORKLOADS / "callers", 2)
    return path


def decoded(path):
    return [batches.decode(piece) for piece in batches.split(path.read_bytes())]


def test_inclusive_rows_tell_two_callers_of_one_function_apart(callers):
    found = rows(callers, "--inclusive")
    assert faults(found["cold_caller"])["low"] > 20 * faults(found["warm_caller"])["high"]
    assert faults(found["cold_caller"])["estimator"] == "events"
    # It is five times in most of its stacks.
    assert found["warm_caller"]["share"] + found["cold_caller"]["share"] <= found["main"]["share"]
    assert found["main"]["share"] <= 1 + 1e-9
    assert found["touch"]["share:self"] == pytest.approx(rows(callers)["touch"]["share"])


def test_a_focus_shows_the_shared_function_as_one_caller_uses_it(callers):
    cold, warm = (rows(callers, "--focus", f"{name}_caller") for name in ("cold", "warm"))
    assert faults(cold["touch"])["low"] > 20 * faults(warm["touch"])["high"]
    assert "warm_caller" not in cold and "main" not in cold
    assert "no stack has that function" in saccade("report", callers, "--focus", "tuch").stderr


def test_folded_stacks_are_weighed_by_an_event(callers):
    lines = saccade("report", callers, "--format", "folded", "--weight", "faults").stdout
    stacks = {line.rpartition(" ")[0]: int(line.split()[-1]) for line in lines.splitlines()}
    total = ask("report", callers)["events"]["page-faults"]
    assert sum(stacks.values()) == pytest.approx(total["value"], abs=1)
    assert min(stacks.values()) > 0
    assert sum(n for stack, n in stacks.items()
               if stack.endswith("main;cold_caller;touch")) > 0.9 * total["value"]
    assert total["precision"] == ["exact"]


def test_an_event_that_was_not_sampled_is_no_weight(callers):
    one_line(saccade("report", callers, "--weight", "page-fault", status=2), "page-faults")


def test_tables_and_csv_name_the_estimator_and_show_the_count(callers):
    flags = ("--inclusive", "--weight", "page-faults")
    table = saccade("report", callers, *flags).stdout
    assert table.split()[:5] == ["function", "module", "page-faults", "share", "self"]
    assert "e from event samples" in table
    top = next(csv.DictReader(io.StringIO(
        saccade("report", callers, *flags, "--format", "csv").stdout)))
    assert top["faults_per_ms_estimator"] == "events"
    assert float(top["weight:count"]) > 1000 and None not in top


def test_a_collector_gives_the_same_callers(callers, collector):
    for piece in batches.split(callers.read_bytes()):
        assert http(collector.url + "/v1/batches", piece)[0] == 200
    flags = ("--inclusive", "--focus", "touch", "--weight", "faults", "--estimator", "events")
    assert rows(collector.url, *flags) == rows(callers, *flags)


def test_a_disagreement_is_shown_in_the_table_and_the_fleet(tmp_path):
    saccade("record", "-o", tmp_path / "r", "--", WORKLOADS / "turns", 3, 20000)
    changed = decoded(tmp_path / "r")
    for batch in changed:
        batch.events.log_weight[:] = [weight + 2 * 256 for weight in batch.events.log_weight]
    (tmp_path / "r").write_bytes(b"".join(map(batches.encode, changed)))
    assert "disagree on faults_per_ms of " in saccade("report", tmp_path / "r").stdout
    assert "- faults_per_ms of " in saccade("fleet", tmp_path / "r").stdout


def test_a_counter_that_cannot_sample_still_counts_in_windows(tmp_path):
    done = saccade("record", "-o", tmp_path / "r", "-e", "cpu-clock", "--", WORKLOADS / "calls", 1)
    assert "cpu-clock counts in windows only: it is a clock" in done.stderr
    clock = rows(tmp_path / "r")["none"]["metrics"]["cpu_clock_per_ms"]
    assert clock["blurred"] and clock["value"] > 0 and "it is a clock" in clock["no_events"]


def test_an_event_rate_of_zero_leaves_windows_alone(tmp_path):
    saccade("record", "-o", tmp_path / "r", "--event-rate", 0, "--", WORKLOADS / "calls", 1)
    figure = faults(rows(tmp_path / "r")["none"])
    assert figure["blurred"] and "event-rate of 0" in figure["no_events"]
    assert not any(batch.events.stack for batch in decoded(tmp_path / "r"))


@pytest.mark.parametrize("events", [(), ("-e", "minor-faults,page-faults:u,minor-faults:u")])
def test_a_storm_keeps_to_the_allowance_however_many_counters_it_hits(tmp_path, events):
    saccade("record", "-o", tmp_path / "r", "--event-rate", 200, *events, "--",
            "taskset", "-c", 0, WORKLOADS / "bursts", 3, 3000, 0)
    answer = ask("report", tmp_path / "r")
    counts = answer["events"].values()
    assert len(counts) >= 1 + 3 * bool(events) and not answer["losses"].get("event_samples")
    # Three seconds, a moment's worth, and the start of the command on another CPU.
    assert 200 < sum(count.get("samples", 0) for count in counts) < 200 * 5.5


def test_a_storm_cannot_crowd_time_out_of_the_buffer_while_the_agent_is_stuck(tmp_path, start):
    record = start(SACCADE, "record", "-o", tmp_path / "r", "--rate", 49, "--event-rate", 10000,
                   "--", WORKLOADS / "bursts", 2.5, 2500, 0)
    record.says("recording with")
    record.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    record.process.send_signal(signal.SIGCONT)
    record.wait()
    answer = ask("report", tmp_path / "r")
    made = json.loads(record.says(r'\{"burst.*')[0])["burst"]
    assert answer["lost"] == 0 and "stacks_shed" not in answer["losses"]
    assert answer["events"]["page-faults"]["value"] == pytest.approx(made, rel=0.5)
