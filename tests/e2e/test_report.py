"""Reading recordings: formats, damage, and names that look like something else."""
import csv
import fcntl
import io
import os
import pty
import struct
import subprocess
import termios

import pytest

import batches
from harness import SACCADE, ask, faults, one_line, rows, run, saccade


def test_json_has_the_contracts_fields(recording):
    answer = ask("report", recording)
    assert answer["schema"] == 1 and answer["partial"] is False and answer["lost"] == 0
    assert answer["since"] < answer["until"]
    assert sum(row["samples"] for row in answer["rows"]) == answer["samples"]
    assert sum(row["share"] for row in answer["rows"]) == pytest.approx(1)
    dense = rows(recording)["dense_faults"]
    figure = dense["metrics"]["faults_per_ms"]
    assert dense["module"] == "turns" and dense["kernel_share"] > 0.3
    assert 0 < dense["windows"] <= dense["samples"] and dense["cpu_seconds"] > 0
    assert figure["low"] < figure["value"] < figure["high"]
    assert figure["estimator"] in ("windows", "events")
    forced = rows(recording, "--estimator", "windows")["dense_faults"]
    assert faults(forced)["estimator"] == "windows"


def test_csv_and_folded_agree_with_json(recording):
    answer = ask("report", recording)
    table = list(csv.DictReader(io.StringIO(saccade("report", recording, "--format=csv").stdout)))
    assert ([(row["function"], int(row["samples"])) for row in table]
            == [(row["function"], row["samples"]) for row in answer["rows"]])
    assert (float(table[0]["faults_per_ms_high"])
            == pytest.approx(answer["rows"][0]["metrics"]["faults_per_ms"]["high"]))

    folded = [line.rsplit(" ", 1) for line in
              saccade("report", recording, "--format=folded", "--by=host").stdout.splitlines()]
    assert sum(int(count) for _, count in folded) == answer["samples"]
    assert all(stack.startswith("web-1;") for stack, _ in folded)
    assert any("dense_faults;" in stack and "handle_mm_fault" in stack for stack, _ in folded)


def test_folded_stacks_weigh_hosts_with_unlike_rates_by_time(recording, tmp_path):
    fast = batches.split(recording.read_bytes())[0]
    slow = batches.decode(fast)
    slow.run_id, slow.labels[0].value, slow.sampling.effective_rate = bytes(16), "slow", 49.9
    slow.samples.period_us[:] = [10 * period for period in slow.samples.period_us]
    (tmp_path / "both").write_bytes(fast + batches.encode(slow))
    done = saccade("report", tmp_path / "both", "--format=folded", "--by=host")
    totals = {"web-1": 0, "slow": 0}
    for line in done.stdout.splitlines():
        totals[line.partition(";")[0]] += int(line.rpartition(" ")[2])
    assert totals["slow"] == 10 * totals["web-1"] == sum(slow.samples.period_us)
    assert "microseconds" in done.stderr


def test_labels_overhead_and_fleet_read_a_recording(recording):
    labels = ask("labels", recording)["labels"]
    assert labels["host"] == ["web-1"] and labels["region"] == ["eu"]
    assert labels["cpu_model"] and labels["service"] and "turns" in labels["process"]
    overhead = ask("overhead", recording)
    assert ({(record["kind"], record["method"]) for record in overhead["records"]}
            == {*((kind, "estimated") for kind in ("sampling", "counting", "tracking")),
                *((kind, "measured") for kind in ("rotation", "calibration", "agent"))})
    assert overhead["total_percent"] == pytest.approx(
        sum(record["time_ns"] for record in overhead["records"]) / 1e7
        / overhead["capacity_seconds"])
    [host] = ask("fleet", recording)["hosts"]
    assert (host["host"], host["rate"], host["batches_lost"]) == ("web-1", 499, 0)


def on_terminal(width, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
    with subprocess.Popen([SACCADE, *arguments], stdout=theirs) as process:
        os.close(theirs)
        text = b""
        try:
            while chunk := os.read(ours, 4096):
                text += chunk
        except OSError:
            pass  # how Linux says that the other side has closed
    os.close(ours)
    assert process.returncode == 0
    return text.decode().splitlines()


@pytest.mark.parametrize("width", [50, 80])
def test_tables_fit_the_terminal(recording, width):
    for command in (["report", recording, "--by", "function,leaf,service"], ["doctor"],
                    ["overhead", recording], ["labels", recording], ["fleet", recording]):
        assert 0 < max(map(len, on_terminal(width, *command))) <= width
    hottest = on_terminal(width, "report", recording, "--limit", "3")
    [dense] = [line for line in hottest if "dense_faults" in line]
    assert "%" in dense and dense.endswith("]")


def test_a_cut_recording_gives_its_whole_batches_and_a_warning(recording, tmp_path):
    pieces = batches.split(recording.read_bytes())
    cut = tmp_path / "cut"
    cut.write_bytes(pieces[0] + pieces[1] + pieces[2][:-1])
    assert "warning" in saccade("report", cut).stderr
    answer = ask("report", cut)
    assert answer["partial"] is True
    assert answer["samples"] == sum(len(batches.decode(p).samples.stack) for p in pieces[:2])


@pytest.mark.parametrize("content, message", [
    (b"", "is empty"),
    (b"PERFILE2" + bytes(100), "not a batch"),
    (batches.seal(b"", version=2), "upgrade"),
], ids=["empty", "foreign", "newer"])
def test_an_unusable_file_fails_with_the_reason(tmp_path, content, message):
    (tmp_path / "bad").write_bytes(content)
    one_line(saccade("report", tmp_path / "bad", status=1), message)


def test_a_missing_file_or_a_folder_fails(tmp_path):
    one_line(saccade("report", tmp_path / "none", status=1), "No such file")
    one_line(saccade("report", tmp_path, status=1), "not a regular file")


def test_joined_recordings_count_each_batch_once(recording, tmp_path):
    (tmp_path / "twice").write_bytes(2 * recording.read_bytes())
    assert ask("report", tmp_path / "twice") == ask("report", recording)


def test_output_goes_to_a_file_but_never_over_the_recording(recording, tmp_path):
    assert saccade("report", recording, "-o", tmp_path / "out").stdout == ""
    assert (tmp_path / "out").read_text() == saccade("report", recording).stdout
    one_line(saccade("report", recording, "-o", recording, status=2), "overwrite")


def test_an_empty_selection_says_so(recording):
    one_line(saccade("report", recording, "--service", "none"), "no samples match")
    assert ask("report", recording, "--service", "none")["rows"] == []


def test_names_stay_text(recording, tmp_path):
    name = '=1+1;"\x1b[2J\nx, 7'
    batch = batches.decode(batches.split(recording.read_bytes())[0])
    batch.functions.name[list(batch.functions.name).index("no_faults")] = name
    path = tmp_path / "odd"
    path.write_bytes(batches.encode(batch))

    assert name in rows(path)
    assert r'=1+1;"\x1b[2J\x0ax, 7' in saccade("report", path).stdout
    table = csv.DictReader(io.StringIO(saccade("report", path, "--format=csv").stdout))
    assert "'" + name in [row["function"] for row in table]
    assert r';=1+1:"\x1b[2J\x0ax, 7 ' in saccade("report", path, "--format=folded").stdout


def test_output_to_a_stream_that_is_a_file_adds_to_it(recording, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    run("sh", "-c", f"{SACCADE} labels {recording} -o /dev/stdout >>{tmp_path}/log")
    assert (tmp_path / "log").read_text() == "earlier\n" + saccade("labels", recording).stdout
