"""The programs' own tables of commands and flags, as `SACCADE_HELP=json` gives them."""
import json
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

AS_JSON = {"SACCADE_HELP": "json"}


@dataclass(frozen=True)
class Flag:
    name: str
    letter: str  # or ""
    value: str  # its name in the help; "" for a switch
    help: str

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]

    @property
    def choices(self) -> list[str]:
        """Where the help starts with them, as in "module, pair, or auto: the first"."""
        listed = re.match(r"\w+(,( or)? \w+| or \w+)+(?=$|:| \()", self.help)
        return re.findall(r"(?!or\b)\b\w+", listed[0]) if self.value and listed else []

    @property
    def takes_file(self) -> bool:
        return self.value in ("FILE", "PATH")

    @property
    def takes_folder(self) -> bool:
        return self.value == "DIR"


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    version: str
    summary: str
    synopsis: str
    about: str
    flags: list[Flag]
    children: list["Command"]

    @property
    def name(self) -> str:
        return " ".join(self.words)

    @property
    def keywords(self) -> dict[str, str]:
        """What may come next, with its summary."""
        literal = re.match(r"[a-z]+", self.synopsis)
        return {literal[0]: self.summary} if literal else {
            child.words[-1]: child.summary for child in self.children}

    def walk(self) -> Iterator["Command"]:
        yield self
        for child in self.children:
            yield from child.walk()


def read(program: Path, words: tuple[str, ...] = (), summary: str = "") -> Command:
    told = json.loads(subprocess.check_output([program, *words, "--help"],
                                              env=os.environ | AS_JSON))
    sentence = re.split(r"\.(?:\s|$)", summary or told["about"])[0].replace("\n", " ")
    return Command((program.name, *words), told["version"], sentence[0].lower() + sentence[1:],
                   told["synopsis"], told["about"], [Flag(**flag) for flag in told["flags"]],
                   [read(program, (*words, name), about)
                    for name, about in told["commands"].items()])
