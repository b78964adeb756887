"""Checks that each folder includes only the folders that docs/architecture.md gives it."""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOT_PARTS = {"bench", "tests", "build"}


def allowed() -> dict[str, set[str]]:
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"(?m)^\| `(\w+)/` \|.*\|(.*)\|$", page)
    return {folder: {folder, "base", *re.findall(r"\w+", uses)} for folder, uses in rows}


def faults(may_use: dict[str, set[str]]) -> Iterator[str]:
    for top in sorted(path for path in ROOT.iterdir() if path.name.split("-")[0] not in NOT_PARTS):
        used = {top.name, "base"}
        for file in sorted(top.rglob("*.[ch]")):
            if "node_modules" in file.parts:
                continue
            for name in re.findall(r'(?m)^\s*#\s*include "(.*)"', file.read_text()):
                used.add(folder := name.split("/")[0])
                if folder not in may_use.get(top.name, ()) or ".." in name:
                    yield f"{file.relative_to(ROOT)} may not include {name}"
        for folder in sorted(may_use.get(top.name, used) - used):
            yield f"{top.name}/ includes nothing of {folder}/; take that out of the table"


if __name__ == "__main__":
    sys.exit("\n".join(faults(allowed())) or 0)
