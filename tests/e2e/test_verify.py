"""doctor --verify on this host. Whether it passes is up to the host; what it says must add up."""
import json
import subprocess

import pytest

from harness import SACCADE, best_engine, one_line, run, saccade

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


def test_the_table_ends_with_advice(profiling):
    done = verify(SACCADE, "--window", "200us")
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
