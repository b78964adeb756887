"""A command's man page."""
import re

from usage import Command

STATUSES = {
    "0": "Done.", "1": "Failed.", "2": "Wrong usage.", "3": "A regression, or a rollback.",
    "4": "Too little data to say."}
PROGRAMS = ("saccade", "saccade-agent", "saccade-collector")


def roff(text: str) -> str:
    plain = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    ascii_only = re.sub(r"[^\0-\x7f]", lambda c: rf"\[u{ord(c[0]):04X}]", plain)
    return re.sub(r"(?m)^\.", r"\\&.", re.sub(r"`([^`]*)`", r"\\fB\1\\fR", ascii_only))


def title(command: Command) -> str:
    return "-".join(command.words)


def page(command: Command, date: str) -> str:
    lines = [f'.TH {title(command).upper()} 1 {date} "Saccade {command.version}" "Saccade manual"',
             ".SH NAME", rf"{roff(title(command))} \- {roff(command.summary)}",
             ".SH SYNOPSIS", rf"\fB{roff(command.name)}\fR {roff(command.synopsis)}",
             ".SH DESCRIPTION", roff(command.about)]
    if command.children:
        lines.append(".SH COMMANDS")
    for child in command.children:
        lines += [".TP", rf"\fB{roff(child.words[-1])}\fR",
                  rf"{roff(child.summary)}; see \fB{roff(title(child))}\fR(1)"]
    lines.append(".SH OPTIONS")
    for flag in command.flags:
        names = ", ".join(rf"\fB{roff(spelling)}\fR" for spelling in flag.spellings)
        lines += [".TP", names + rf" \fI{roff(flag.value)}\fR" * bool(flag.value), roff(flag.help)]
    if command.name in PROGRAMS:
        lines.append(".SH EXIT STATUS")
        for status in list(STATUSES)[:None if command.name == "saccade" else 3]:
            lines += [".TP", f".B {status}", STATUSES[status]]
    others = [name for name in PROGRAMS if name != command.name]
    return "\n".join([*lines, ".SH SEE ALSO",
                      ", ".join(rf"\fB{roff(name)}\fR(1)" for name in others), ".PP",
                      r"The manual, in \fIshare/doc/saccade\fR.", ""])
