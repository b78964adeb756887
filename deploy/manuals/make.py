"""make.py PROGRAM FOLDER writes a program's man pages and completions, laid out as in share/."""
import os
import sys
import time
from pathlib import Path

import man
import shells
import usage


def main(program: Path, folder: Path) -> None:
    top = usage.read(program)
    # Debian's builds set it, to be reproducible.
    made = time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time())))
    files = {f"bash-completion/completions/{top.name}": shells.bash(top),
             f"zsh/site-functions/_{top.name}": shells.zsh(top),
             f"fish/vendor_completions.d/{top.name}.fish": shells.fish(top)}
    for command in top.walk():
        files[f"man/man1/{man.title(command)}.1"] = man.page(command, time.strftime("%F", made))
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
