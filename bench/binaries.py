"""Makes programs for the agent to meet."""
import itertools
from collections.abc import Iterator
from pathlib import Path

from commands import need, run

BUILD_ID = "5acc" * 10


def compile_c(path: Path, source: str, *flags: object) -> Path:
    run(need("gcc", "gcc"), "-O2", "-fno-inline", "-o", path, *flags, "-xc", "-", input=source)
    return path


def distinct_programs(folder: Path, source: str, *flags: object) -> Iterator[bytes]:
    """Without end, each with another build ID.

    Static, so that each has the symbols and rules of a real program.
    """
    content = compile_c(folder / "model", source, "-static", f"-Wl,--build-id=0x{BUILD_ID}",
                        *flags).read_bytes()
    return (content.replace(bytes.fromhex(BUILD_ID), n.to_bytes(20, "big"))
            for n in itertools.count(1))


def install(path: Path, content: bytes) -> Path:
    """As a new file, also if an old one is still running."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    path.chmod(0o755)
    return path
