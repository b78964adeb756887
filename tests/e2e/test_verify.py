"""doctor --verify on this host. Whether it passes is up to the host; what it says must add up."""
import json
import re
import subprocess

import pytest

from harness import SACCADE, ask, best_engine, one_line, run, saccade

QUICK = ("doctor", "--verify", "--duration", "600ms", "--engine", best_engine())


def verify(program, *flags):
    done = subprocess.run([program, *QUICK, *flags], capture_output=True, text=True, timeout=120)
    assert done.returncode in (0, 1), done.stderr
    return done


def test_a_stripped_program_tries_several_windows_and_tells_its_kernels_apart(profiling, tmp_path):
    run("strip", "-o", tmp_path / "saccade", SACCADE)
    done = verify(tmp_path / "saccade", "--format", "json")
    doctor = json.loads(done.stdout)
    runs = [r for r in doctor["verify"]["runs"] if "kernels" in r]
    assert doctor["ok"] == (done.returncode == 0) == (doctor["verify"]["recommended"] is not None)
    assert len({r["window"] for r in runs}) >= 2 and runs[0]["default"]
    assert doctor["verify"]["alone"]["faults"]["faults_per_ms"] > 1
    faults = {k["name"]: k["metrics"]["faults_per_ms"] for k in runs[-1]["kernels"]}
    assert 0.2 < faults["faults"]["value"] / faults.pop("faults")["truth"] < 5
    assert [abs(figure["error"]) < 0.05 for figure in faults.values()] == [True] * 4


def fault_figures(judged):
    return {kernel["name"]: kernel["metrics"]["faults_per_ms"] for kernel in judged["kernels"]}


def test_event_samples_tell_short_calls_apart_where_windows_are_blurred(profiling):
    doctor = json.loads(verify(SACCADE, "--window", "200us", "--format", "json").stdout)
    [long], [short] = doctor["verify"]["runs"], doctor["verify"]["short_runs"]
    assert 1000 < short["calls"]["divides"]["call_ns"] < 50000
    for each in long, short:
        faults = fault_figures(each["by_events"])
        assert 0.3 < faults["faults"]["value"] / faults.pop("faults")["truth"] < 3
        assert [figure["value"] for figure in faults.values()] == [0] * 4
    assert short["by_events"]["counters"]["page-faults"]["precision"] == ["exact"]
    assert short["skid"]["page-faults"]["value"] == 0
    blurred = fault_figures(short["by_windows"])["faults"]
    assert blurred["verdict"] == "blurred" and blurred["error"] < -0.1
    checks = {check["name"]: check["ok"] for check in doctor["checks"]}
    assert checks["verify events"] == bool(doctor["verify"]["estimators"]["events"]["ok"])


def test_doctor_says_how_each_counter_takes_event_samples(profiling):
    ways = {way["name"]: way for way in ask("doctor")["event_samples"]}
    assert ways["page-faults"]["precision"] == "exact"
    assert (ways["cycles"]["precision"] is None) == ("reason" in ways["cycles"])
    assert re.search(r"ok +page-faults +event samples .*exact", saccade("doctor").stdout)


def test_the_table_ends_with_advice(profiling):
    done = verify(SACCADE, "--window", "200us")
    assert len(re.findall(r"^\w+ +\S+ +(windows|events) .*%", done.stdout, re.M)) == 4
    assert "Skid with" in done.stdout
    assert ("Recommended: --engine" in done.stdout) == (done.returncode == 0)
    assert ("No window is recommended" in done.stdout) == (done.returncode == 1)


@pytest.mark.parametrize("flags, message", [
    (("--duration", "1s"), "for --verify"),
    (("--verify", "--duration", "1ms"), "out of range"),
    (("--verify", "--engine", "piar"), "did you mean pair?"),
])
def test_wrong_flags_are_refused(flags, message):
    one_line(saccade("doctor", *flags, status=2), message)


@pytest.mark.parametrize("engine", ["pair", "module"])
def test_a_named_engine_is_never_swapped_for_another(profiling, engine):
    if best_engine() in (engine, "module"):
        done = saccade("record", "-o", "/dev/null", "--engine", engine, "--", "true")
        assert f"with engine {engine}" in done.stderr
    else:
        cause = "no hardware counters" if best_engine() == "timer" else "is not loaded"
        one_line(saccade("record", "-o", "/dev/null", "--engine", engine, "-a", status=1),
                 f"engine {engine}: ", cause)
