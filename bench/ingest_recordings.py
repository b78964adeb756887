"""The real recordings that a made-up fleet's samples are drawn from."""
import shutil
import sys
import tempfile
from pathlib import Path

from stack_record import watched
from stack_workloads import WORKLOADS

# The first is also the daemon on every host. Services take them in turn, from the largest down,
# which so gets the one with the most functions.
SOURCES = ["python", "gcc", "node", "postgres", "java", "redis", "sqlite", "cpp", "zstd"]
# Far above the agent's, to reach rare stacks in a short time.
RATE = 1999
SECONDS = 20


def record(build: Path, name: str, path: Path) -> None:
    print(f"recording {name} for {SECONDS} s", file=sys.stderr)
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as private:
        workload = WORKLOADS[name](Path(home), SECONDS)
        with watched(workload, Path(home), Path(private), [], build / "bin/saccade", RATE):
            shutil.move(Path(private) / "saccade", path)


def recordings(build: Path, folder: Path) -> list[Path]:
    """Makes those that the folder lacks, which takes root."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.sacc" for name in SOURCES]
    for path in paths:
        if not path.exists():
            record(build, path.stem, path)
    return paths
