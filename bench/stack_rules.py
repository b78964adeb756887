"""What counts as a whole stack, and as a sample without user context, for any profiler."""
import sys
from pathlib import Path

from elf_file import debug_file, entry_code, functions
from stack_samples import Frame, Sample

ROOTS = {
    "clone", "clone3",
    # Only the entry point or clone calls these, and a walk by frame pointers gets no further.
    "__libc_start_main", "__libc_start_call_main", "start_thread",
    "runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.clone",
    # The scheduler starts afresh under these, and Go's own tracebacks end there.
    "runtime.mcall", "runtime.morestack",
}
# In these the kernel takes down the program's memory, or replaces it.
WITHOUT_CONTEXT = {"do_exit", "load_elf_binary"}


def passes_through(sample: Sample, kernel_functions: set[str]) -> bool:
    return any(name.partition(".")[0] in kernel_functions for name in sample.kernel)


def has_context(sample: Sample) -> bool:
    return not passes_through(sample, WITHOUT_CONTEXT)


def is_named(sample: Sample) -> bool:
    return bool(sample.user and sample.user[0].name)


def outermost(sample: Sample) -> Frame | None:
    """Passes over what is not known code: perf prints the stray words that follow a root."""
    return next((frame for frame in reversed(sample.user)
                 if frame.address is not None or frame.name), None)


def root_functions(symbols: Path) -> list[range]:
    return [code for name, code in functions(symbols)
            if name.partition("@")[0].removesuffix(".abi0") in ROOTS]


class Roots:
    """The addresses at which threads begin, in each of a workload's files."""

    def __init__(self, files: dict[str, Path], twins: dict[str, Path]) -> None:
        self.code: dict[str, list[range]] = {name: [] for name in files}
        for name, path in files.items():
            # A library may have an entry address too, at which no thread begins.
            if ".so" not in name or name.startswith("ld-"):
                self.code[name].append(entry_code(path))
            if name in twins:
                self.code[name] += root_functions(twins[name])
            if name.startswith("libc.so"):
                self.code[name] += root_functions(debug_file(path) or sys.exit(
                    "libc's symbols are missing; install the Debian package libc6-dbg"))

    def is_whole(self, sample: Sample) -> bool:
        frame = outermost(sample)
        if not frame or frame.address is None:
            return False
        # clone is the root of the new thread, not of the one that calls it.
        if frame is sample.user[0] and passes_through(sample, {"kernel_clone"}):
            return False
        return any(frame.address in code for code in self.code[frame.module])
