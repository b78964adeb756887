"""Stacks on arm64, and on the oldest kernel."""
import tempfile
from pathlib import Path

import pytest

import guest_machine
import shapes

BUILDS = {
    "bare": "-fomit-frame-pointer",
    "framed": "-fno-omit-frame-pointer",
    "signed": "-fomit-frame-pointer -mbranch-protection=standard -static",
}
KERNELS = [*guest_machine.kernels(), guest_machine.x86_kernels()[0]]


def builds(kernel):
    return ["bare"] if kernel.endswith("amd64") else list(BUILDS)


def boot(kernel):
    compiler = "gcc" if kernel.endswith("amd64") else "aarch64-linux-gnu-gcc"
    with tempfile.TemporaryDirectory() as folder:
        files = {name: shapes.build(compiler, BUILDS[name], Path(folder, name)).read_bytes()
                 for name in builds(kernel)}
    commands = {name: f"saccade record -M faults_per_ms --rate 499 -- ./{name} 50 && "
                      "saccade report --by stack --format json" for name in files}
    return guest_machine.run_all(kernel, commands, files=files)


BOOTS = {kernel: guest_machine.Boot(boot, kernel) for kernel in KERNELS}


@pytest.mark.parametrize("kernel, build", [(k, b) for k in KERNELS for b in builds(k)])
def test_each_stack_is_exactly_right_or_marked_as_cut(kernel, build):
    shapes.check(BOOTS[kernel].result()[build].json(), BUILDS[build], kernel.endswith("arm64"))
