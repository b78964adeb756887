"""EVENT:R, from calibration files to the figures of stat and of reports."""
import json
import re

import pytest

import batches
import story
from harness import WORKLOADS, ask, best_engine, one_line, rows, saccade
from test_metrics import PERFMON

COST = "BR_MISP_RETIRED.COND_TAKEN_COST"
INTELS = f"{COST} * {COST}:R / CPU_CLK_UNHALTED.THREAD"
FORMULAS = {"plain": "page-faults * A.B:R", "pmu": "page-faults * cpu_core@a.b@r",
            "long": "page-faults * A.B:Retire_Latency", "lacking": "minor-faults * C.D:R",
            "guarded": "page-faults * C.D:R if 0 < C.D:R else 7 * page-faults"}
FLAGS = [word for name, text in FORMULAS.items() for word in ("--formula", f"{name}={text}")]


def sheet(path, mean=5.09, **platform):
    path.write_text(json.dumps({"Platform": platform,
                                "Data": {"A.B": {"MIN": 0, "MAX": 2750, "MEAN": mean}}}, indent=1))
    return path


def stat(*flags):
    return json.loads(saccade("stat", "--format", "json", *flags, "--", WORKLOADS / "brood").stdout)


def test_intels_formula_takes_its_latency_from_intels_file(tmp_path):
    file = PERFMON / "graniterapids_retire_latency.json"
    if not file.exists():
        pytest.skip("needs Intel's perfmon files, which are not part of the project")
    batch = story.second_of("web-1", {("api", "main"): (100, 2, 1, 10, 0)})
    counters = batch.sampling.groups[0].counters
    counters[0].name, counters[3].name = "CPU_CLK_UNHALTED.THREAD", COST
    batch.sampling.metrics.add(name="cost", formula=INTELS)
    batch.sampling.cpuid = "GenuineIntel-6-AD-1"
    (tmp_path / "r").write_bytes(b"".join(story.run_of(batch, 1e9, 2)))

    answer = ask("report", tmp_path / "r", "--calibration", file)
    assert answer["rows"][0]["metrics"]["cost"]["value"] == pytest.approx(2 * 10 / 1000 * 5.09)
    assert answer["definitions"]["cost"]["latencies"] == [
        {"event": COST, "value": 5.09, "source": "calibration", "file": file.name}]
    [metric] = ask("metrics", "--formula", f"cost={INTELS}", "-M", "cost")["metrics"]
    assert metric["events"] == [COST, "CPU_CLK_UNHALTED.THREAD"]


def test_stat_says_where_each_latency_came_from(profiling, tmp_path):
    line = stat(*FLAGS, "--calibration", sheet(tmp_path / "mine.json"))
    metrics, faults = line["metrics"], line["events"]["page-faults"]["value"]
    for name in ("plain", "pmu", "long"):
        assert metrics[name]["value"] == pytest.approx(5.09 * faults)
        assert [(n["source"], n["file"]) for n in metrics[name]["latencies"]] == [
            ("calibration", "mine.json")]
    assert metrics["guarded"]["value"] == 7 * faults
    assert metrics["guarded"]["latencies"] == [
        {"event": "C.D", "value": None, "source": "fallback"}]
    assert metrics["lacking"]["value"] is None
    assert re.match("mine.json has no .* C.D; .*saccade calibrate", metrics["lacking"]["reason"])
    assert line["events"]["minor-faults"]["value"] > 10000


def test_other_events_count_when_a_live_latency_cannot_be_had(profiling, tmp_path):
    """The kernel samples its own events precisely too, but gives them no latency."""
    line = stat("--live-latency", "--formula", "x=minor-faults * page-faults:R", *FLAGS,
                "--calibration", sheet(tmp_path / "mine.json"))
    samples = re.match(r"none of its (\d+) samples had a latency", line["metrics"]["x"]["reason"])
    assert line["metrics"]["x"]["value"] is None and int(samples[1]) > 10
    assert line["events"]["minor-faults"] == {"value": pytest.approx(20000, rel=0.5), "running": 1}
    [note] = line["metrics"]["plain"]["latencies"]
    assert note["source"] == "calibration" and "unknown event 'A.B'" in note["not_live"]


def test_a_recording_takes_a_calibration_then_or_later(profiling, collector, tmp_path):
    def ratio(*arguments):
        row = rows(*arguments, "--estimator", "events", by="host").popitem()[1]["metrics"]
        return row["plain"]["value"] and 7 * row["plain"]["value"] / row["guarded"]["value"]

    done = saccade("record", "-o", tmp_path / "bare", *FLAGS, "--", WORKLOADS / "turns", 0.5)
    assert re.search("plain will be null: .*saccade calibrate", done.stderr)
    saccade("record", "-o", tmp_path / "with", *FLAGS, "--calibration", sheet(tmp_path / "a.json"),
            "--", WORKLOADS / "turns", 0.5)
    later = ("--calibration", sheet(tmp_path / "b.json", 3))
    story.send(collector.url, batches.split((tmp_path / "bare").read_bytes()))

    assert ratio(tmp_path / "bare") is None
    assert ratio(tmp_path / "with") == pytest.approx(5.09)
    for source in (tmp_path / "bare", tmp_path / "with", collector.url):
        assert ratio(source, *later) == pytest.approx(3)
    table = saccade("report", tmp_path / "with", "--by", "host").stdout
    assert "A.B takes 5.09 cycles, by a.json" in table and "took its fallback" in table


def test_a_file_from_another_model_is_named_wherever_it_is_used(profiling, tmp_path):
    other = sheet(tmp_path / "other.json", **{"CPU family": "6", "Model": 1})
    done = saccade("stat", *FLAGS, "--calibration", other, "--", "true")
    assert "other.json is from another CPU model, GenuineIntel-6-1" in done.stderr
    assert "by other.json, which is from another CPU model" in done.stdout
    one_line(saccade("calibrate", "-e", "A.B", "--calibration", other, "-a", status=2),
             "other.json is from another CPU model")


@pytest.mark.parametrize("change", [
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("5.09", '"5.09"').replace("MEAN", "Mean").replace("A.B", "a.b"),
    lambda text: '{"Data": {"A.B": {"MEAN": 5.09}}}',
])
def test_a_file_as_people_save_it_means_the_same(tmp_path, change):
    file = sheet(tmp_path / "file.json")
    file.write_text(change(file.read_text()))
    [metric] = ask("metrics", *FLAGS, "-M", "plain", "--calibration", file)["metrics"]
    assert metric["latencies"][0]["value"] == 5.09


@pytest.mark.parametrize("text, message", [
    ("", "is empty"),
    ('{"Data": {"A.B": {"MEAN": 5', "line 1"),
    ('[{"MetricName": "a"}]', "has no latencies"),
    ('{"Data": {"A.B": {"MAX": 5}}}', "A.B: its MEAN is not a number"),
    ('{"Data": {"A.B": {"MEAN": -1}}}', "A.B: its MEAN is not a number"),
    ('{"Data": {"A.B": {"MEAN": "5,09"}}}', "A.B: its MEAN is not a number"),
    ('{"Data": {"A.B": {"MEAN": 9, "MAX": 5}}}', "not between"),
    ('{"Data": {"A.B": {"MEAN": 1}, "a.b": {"MEAN": 2}}}', "twice"),
    ('{"Data": {"A.B": {"MEAN": 1}, "A.B": {"MEAN": 2}}}', "duplicate"),
])
def test_a_damaged_file_is_named(tmp_path, text, message):
    (file := tmp_path / "bad.json").write_text(text)
    for command in (("stat", "-a"), ("record", "-a"), ("report", "http://127.0.0.1:1")):
        one_line(saccade(*command, "--calibration", file, status=2), "bad.json", message)


def test_calibrate_leaves_the_file_alone_unless_it_has_measured_something(profiling, tmp_path):
    file = sheet(tmp_path / "file.json")
    before = file.read_bytes()
    one_line(saccade("calibrate", "-o", file, status=2), "no metric has an EVENT:R")
    done = saccade("calibrate", "-o", file, "-e", "page-faults", "--", WORKLOADS / "brood",
                   status=4)
    assert "takes timed PEBS" in done.stderr
    if best_engine() == "timer":
        one_line(saccade("calibrate", "-o", file, "-e", "cycles:R", "--", "echo", "ran", status=1),
                 "latency of cycles: no hardware counters")
    assert file.read_bytes() == before and len(list(tmp_path.iterdir())) == 1
