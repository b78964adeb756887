"""Takes the steps of deploy/Containerfile in fresh roots, as a container engine would."""
import json
import re
import shlex

from harness import ROOT
from roots import Root, export_tree


def build():
    """Gives each stage's Root by its name; the last is "image"."""
    text = re.sub(r"(?m)^#.*\n|\\\n", "", (ROOT / "deploy/Containerfile").read_text())
    stages = {}
    for step, _, rest in (line.partition(" ") for line in text.splitlines() if line):
        words = shlex.split(rest) if step != "RUN" else ()
        if step == "FROM":
            assert words[0] == "debian:12-slim"
            name = words[2] if words[1:] else "image"
            root = stages[name] = Root(name)
        elif step == "COPY" and words[0] == ".":
            export_tree(root / words[1])
        elif step == "COPY":
            other = stages[words[0].removeprefix("--from=")]
            for pattern in words[1:-1]:
                source, = other.path.glob(pattern.lstrip("/"))
                root.put(source, words[-1] + source.name)
        elif step == "RUN":
            root.sh(rest)
        else:
            setattr(root, {"USER": "user", "EXPOSE": "port", "CMD": "default"}[step],
                    json.loads(rest) if step == "CMD" else rest)
    return stages
