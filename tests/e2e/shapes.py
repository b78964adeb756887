"""What the stacks of the workload `shapes` must be, on any architecture."""
import re

from harness import ROOT, run, tool

MAIN = r"_start( \S+){1,3} main each_shape"
SOME = r"( \S+)*"
# By a function that only that shape has. Stacks start at the root.
WHOLE = {
    "plain": f"{MAIN} repeat plain",
    "under_buffer": f"{MAIN} with_buffer repeat under_buffer",
    "under_alloca": f"{MAIN} with_alloca repeat under_alloca",
    "under_libc": rf"{MAIN}( \S+)+ compare repeat under_libc",
    "under_signal": rf"{MAIN} raising( \S+)+ \[signal\] on_signal repeat under_signal",
    "under_alarm": rf"{MAIN} with_alarm interrupted \[signal\] on_signal repeat under_alarm",
    "reads_clock": rf"{MAIN} repeat reads_clock($| \S*clock_gettime\S*)",
    "calls_kernel": f"{MAIN} repeat calls_kernel",
    "under_framed": f"{MAIN} only_framed framed_callee repeat under_framed",
    "in_thread": r"[^\[]\S* \S+ thread_main repeat in_thread",
}
CUT = {
    "under_lawless": r"\[cut\] lawless lawless_callee repeat under_lawless",
    "under_other_stack": rf"(\[cut\]{SOME}|{MAIN} raising{SOME}) \[signal\] on_signal repeat \S+",
    "under_huge_buffer": r"\[cut\]( each_shape)? with_huge_buffer repeat under_huge_buffer",
}
# Frame pointers lead on where the copy of the stack ends.
FRAMED = {"under_huge_buffer": rf"\S+{SOME} main each_shape with_huge_buffer repeat \S+"}
# A frame pointer there does not tell where the caller's frame starts.
ARM64_UNFRAMED = {"under_framed": r"\[cut\] each_shape only_framed framed_callee repeat \S+"}


def build(compiler, flags, path):
    run(tool(compiler), "-O2", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls", "-pthread",
        *flags.split(), "-I", ROOT, ROOT / "tests/workloads/shapes.c", "-o", path)
    return path


def check(report, flags, arm64):
    """report is by stack."""
    stacks = [(" ".join(row["stack"]), row) for row in report["rows"]]
    expected = WHOLE | CUT | (FRAMED if "-fno-omit-frame-pointer" in flags else
                              ARM64_UNFRAMED if arm64 else {})
    misses = []
    for function, pattern in expected.items():
        through = [(text, row) for text, row in stacks if function in row["stack"]]
        wrong = [(text, row) for text, row in through if not re.fullmatch(pattern + SOME, text)]
        assert len(wrong) < len(through), (function, wrong)
        misses += [text for text, row in wrong for _ in range(row["samples"])]
    only_shed(report, misses)
    assert any(re.search(r"calls_kernel syscall .*(do_syscall_64|el0_svc)", s) for s, _ in stacks)


def only_shed(report, misses):
    """On a busy host the recorder can fall behind, and then says how many stacks it has cut."""
    assert all(text.startswith("[cut]") for text in misses), set(misses)
    assert len(misses) <= report["losses"].get("stacks_shed", 0), set(misses)
