"""Every engine against plain counting, with perf's constant period beside them."""
import pytest

import counters
import guest_machine

CASES = [(kernel, engine) for kernel in guest_machine.kernels() for engine in ("pair", "timer")]
CASES += [(kernel, "module") for kernel in guest_machine.module_kernels()]
BOOTS = {kernel: guest_machine.Boot(counters.measure, guest_machine, kernel, {})
         for kernel in guest_machine.kernels()}


@pytest.mark.parametrize("kernel, engine", CASES)
def test_interleaved_functions_get_their_own_ratios(kernel, engine):
    truth, runs = BOOTS[kernel].result()
    assert counters.worst_error(truth, runs[engine]) < 0.05


@pytest.mark.parametrize("kernel", guest_machine.kernels())
def test_a_constant_period_at_the_same_rate_mixes_them_up(kernel):
    truth, runs = BOOTS[kernel].result()
    assert counters.worst_error(truth, runs["perf"]) > 0.25


@pytest.mark.parametrize("kernel", guest_machine.kernels())
def test_a_constant_period_as_short_as_the_window_takes_fifty_times_the_bytes(kernel):
    truth, runs = BOOTS[kernel].result()
    assert counters.worst_error(truth, runs["windows"]) < 0.05
    assert counters.worst_error(truth, runs["perf-short"]) < 0.05
    assert runs["perf-short"].file_bytes > 50 * runs["windows"].file_bytes
