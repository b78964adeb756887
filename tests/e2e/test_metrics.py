"""Users' own metrics, from their files and flags to the figures of a report."""
import ast
import csv
import io
import json
import os
import re
from pathlib import Path

import pytest

import batches
from harness import ROOT, WORKLOADS, ask, faults, http, one_line, rows, saccade

PERFMON = Path(os.environ.get("SACCADE_PERFMON", ROOT.parent / "shared/data/perfmon"))
ALWAYS = ("--since", "2020-01-01", "--until", "2100-01-01")


def listed(*flags):
    return {metric["name"]: metric for metric in ask("metrics", *flags)["metrics"]}


def write_metrics(path, **formulas):
    path.write_text(json.dumps([{"MetricName": name, "MetricExpr": formula}
                                for name, formula in formulas.items()]))
    return path


def events_of(formula):
    """By Python's own parser, once perf's names are put in quotes."""
    quoted = re.sub(r"(?<![\w.])#?[A-Za-z](?:[\w.:@]|\\.)*(?![\w(])",
                    lambda name: repr(name[0].replace("\\", "").replace("@", "/")), formula)
    names = {node.value for node in ast.walk(ast.parse(quoted.strip(), mode="eval"))
             if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return {name for name in names if name != "duration_time" and not name.startswith("#")}


def test_every_formula_of_intels_perfmon_files_is_listed_with_its_events():
    files = sorted(PERFMON.glob("*_metrics_perf.json"))
    if not files:
        pytest.skip("needs Intel's perfmon files; set SACCADE_PERFMON to their folder")
    for path in files:
        metrics, entries = listed("--metrics-file", path), json.loads(path.read_text())
        assert ([name for name in metrics if metrics[name]["source"] == str(path)]
                == [entry["MetricName"] for entry in entries])
        for entry in entries:
            metric, events = metrics[entry["MetricName"]], events_of(entry["MetricExpr"])
            assert metric["status"] != "invalid", metric
            assert events and sorted(metric["events"]) == sorted(events)
            assert (any("UNC_" in name or name == "TSC" for name in events)
                    == ("cannot belong to a function" in metric.get("reason", ""))), metric


def test_each_metric_is_listed_with_its_status_and_cause(profiling, tmp_path):
    path = write_metrics(tmp_path / "m.json", fine="2 * faults_per_ms", typo="cycels / 2",
                         memory="UNC_M_CAS_COUNT.RD / cycles", broken="cycles +* 2",
                         hen="egg + 1", egg="hen", deep="(" * 5000 + "1" + ")" * 5000)
    metrics = listed("--metrics-file", path)
    assert (metrics["fine"]["status"], metrics["fine"]["events"]) == ("available", ["page-faults"])
    for name, status, reason in [
            ("typo", "unavailable", "did you mean cycles?"),
            ("memory", "unavailable", "cannot belong to a function"),
            ("broken", "invalid", f"{path}: metric broken: column 9"),
            ("hen", "invalid", "hen -> egg -> hen"), ("deep", "invalid", "nests deeper")]:
        assert metrics[name]["status"] == status and reason in metrics[name]["reason"]
    table = saccade("metrics", "--metrics-file", path, "-M", "fine,broken")
    assert re.findall(r"^(ok|NO) +(\w+)", table.stdout, re.M) == [("ok", "fine"), ("NO", "broken")]
    assert "column 9" in table.stderr


@pytest.mark.parametrize("flags, cause", [
    (["--formula", "cycles / 2"], "it has no name"),
    (["--formula", "x=cycles +"], "metric x: column 9"),
    (["--formula", "x,y=1"], "a metric's name must be"),
    (["--formula", "x=y", "--formula", "y=x"], "cycle: x -> y -> x"),
    (["-M", "topdwn"], "did you mean topdown?"),
    (["-M", "x=1"], "define a metric with --formula"),
    (["-e", "page-fault"], "did you mean page-faults?"),
    (["-e", "{cycles,instructions}"], "leave out the braces"),
    (["-e", "uncore_imc/event=4,umask=3/"], "cannot belong to a function"),
    (["--metrics-file", "absent.json"], "cannot read absent.json"),
    (["--metrics-file", "/dev/zero"], "larger than the limit"),
    (["--events-file", "."], "has no events"),
])
def test_a_mistake_stops_record_before_its_command_runs(tmp_path, flags, cause):
    one_line(saccade("record", *flags, "--", "touch", "ran", status=2, cwd=tmp_path), cause)
    assert not list(tmp_path.iterdir())


GOOD = '[{"MetricName": "x", "MetricExpr": "2 * page\\\\-faults", "ScaleUnit": "100%"}]'


@pytest.mark.parametrize("content", [
    GOOD, "\ufeff" + GOOD.replace(", ", ",\r\n\t"), GOOD[1:-1],
    GOOD.replace("MetricExpr", "metricExpr").replace("ScaleUnit", "scaleunit")])
def test_a_metrics_file_means_the_same_however_it_is_saved(tmp_path, content):
    (tmp_path / "m.json").write_bytes(content.encode())
    metric = listed("--metrics-file", tmp_path / "m.json")["x"]
    assert (metric["events"], metric["unit"]) == (["page-faults"], "%")


@pytest.mark.parametrize("content, cause", [
    (GOOD.encode("utf-16"), "save the file as UTF-8"),
    (GOOD.encode("utf-16-le"), "save the file as UTF-8"),
    (GOOD.replace("\\\\", "\\").encode(), "doubles each backslash"),
    (GOOD.replace("}]", "},]").encode(), "line 1, column"),
    (b'[{"MetricExpr": "1"}]', "entry 1: it has a MetricExpr but no MetricName"),
    (b'{"cpi": "cycles / instructions"}', "has no metrics; expected perf's JSON"),
    (b"", "is empty"),
    (b"[" * 100000, "depth"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_an_unreadable_metrics_file_gets_its_name_and_cause(tmp_path, content, cause):
    (tmp_path / "m.json").write_bytes(content)
    one_line(saccade("metrics", "--metrics-file", tmp_path / "m.json", status=2), "m.json", cause)


def test_settings_define_formulas_and_name_files_from_their_own_folder(tmp_path):
    write_metrics(tmp_path / "m.json", base="minor-faults")
    config = tmp_path / "agent.yaml"
    config.write_text("metrics-file: m.json\nformulas:\n  each: 'base / #num_cpus'\n")
    assert listed("--config", config)["each"]["events"] == ["minor-faults"]
    config.write_text("formulas:\n  each: faults / #num_cpus\n")
    one_line(saccade("metrics", "--config", config, status=2), "line 2", "put quotes around")


def test_a_recorded_formula_shows_in_reports_and_on_a_collector(profiling, collector, tmp_path):
    path = tmp_path / "turns.sacc"
    done = saccade("record", "-o", path, "--formula", "per_second=1000 * faults_per_ms",
                   "--formula", "busy=1 if faults_per_ms > 5 else 0",
                   "--formula", "never=page-faults / alignment-faults",
                   "--formula", "memory=UNC_M_CAS_COUNT.RD", "--", WORKLOADS / "turns", 1.5)
    assert "memory will be null" in done.stderr
    for piece in batches.split(path.read_bytes()):
        assert http(collector.url + "/v1/batches", piece)[0] == 200
    functions = rows(path)
    assert rows(collector.url) == functions
    dense = functions["dense_faults"]["metrics"]
    assert dense["per_second"]["value"] == pytest.approx(
        1000 * faults(functions["dense_faults"])["value"])
    assert (dense["busy"]["value"], functions["no_faults"]["metrics"]["busy"]["value"]) == (1, 0)
    assert dense["never"]["value"] is None and "division by zero" in dense["never"]["reason"]
    assert "cannot belong to a function" in dense["memory"]["reason"]


def plain_batch():
    return batches.decode(batches.split((ROOT / "tests/e2e/released/recording").read_bytes())[0])


def table_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def test_every_format_announces_unlike_cores(collector):
    for sequence, core_type in enumerate(["cpu_atom", "cpu_core"]):
        batch = plain_batch()
        batch.sequence, group = sequence, batch.sampling.groups[0]
        group.core_type = core_type
        group.counters[0].name, group.counters[1].name = "cycles", "instructions"
        for labels in batch.label_sets:
            labels.labels.add(name="core_type", value=core_type)
        assert http(collector.url + "/v1/batches", batches.encode(batch))[0] == 200
    report = ("report", collector.url, *ALWAYS, "--function", "dense_faults")
    assert ask(*report)["rows"][0]["metrics"]["ipc"]["core_types"] == ["cpu_atom", "cpu_core"]
    assert re.search(r"\^~?\d.*\^ from unlike cores", saccade(*report).stdout, re.S)
    assert "unlike cores" in saccade(*report, "--format=csv").stderr

    apart = (*report, "--by", "function,core_type")
    assert "unlike" not in saccade(*apart).stdout
    done = saccade(*apart, "--format=csv")
    assert [row["core_type"] for row in table_of(done)] == ["cpu_atom", "cpu_core"]
    assert done.stderr == ""


def test_a_batchs_metrics_cannot_harm_a_terminal_or_other_columns(tmp_path):
    batch = plain_batch()
    (tmp_path / "plain").write_bytes(batches.encode(batch))
    for name in ("samples", "share", "function", "faults_per_ms_low", "\x1b[2J", "=1+1"):
        batch.sampling.metrics.add(name=name, formula="7", unit="\x1b[31m")
    batch.sampling.metrics.add(name="newer", formula="sqrt(2)")
    batch.sampling.metrics.add(name="refused", reason="\x1b[2J")
    (tmp_path / "odd").write_bytes(batches.encode(batch))

    table = saccade("report", tmp_path / "odd").stdout
    assert "\x1b" not in table and "no newer: its formula is not understood" in table
    plain, odd = (table_of(saccade("report", tmp_path / name, "--format=csv"))
                  for name in ("plain", "odd"))
    assert plain == [{title: row[title] for title in plain[0]} for row in odd]
    assert float(odd[0]["metric_samples"]) == 7
