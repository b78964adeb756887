"""A program's completions, for each shell."""
import re
from shlex import quote

from usage import Command, Flag


def function_of(command: Command) -> str:
    return "_" + re.sub(r"\W", "_", command.name)


def bash_value(flag: Flag) -> str:
    if flag.choices:
        return f"-W {quote(' '.join(flag.choices))}"
    return "-f" if flag.takes_file else "-d" if flag.takes_folder else "-W ''"


def bash_case(command: Command) -> str:
    values = "".join(
        f"        {' | '.join(flag.spellings)}) how=({bash_value(flag)}) ;;\n"
        for flag in command.flags if flag.value)
    flags = quote(" ".join(f"--{flag.name}" for flag in command.flags))
    return (f"    {quote(command.name)})\n        flags={flags}\n"
            f"        keywords={quote(' '.join(command.keywords))}\n"
            f"        case $previous in\n{values}        esac\n        ;;\n")


def bash(program: Command) -> str:
    known = " | ".join(quote(command.name) for command in program.walk())
    return f"""{function_of(program)}() {{
    local command={program.name} word=$2 previous=$3 depth=1 flags keywords how=()

    # Readline splits --flag=value into three words.
    [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
    while ((depth < COMP_CWORD)); do
        case "$command ${{COMP_WORDS[depth]}}" in
        {known}) command+=" ${{COMP_WORDS[depth++]}}" ;;
        *) break ;;
        esac
    done
    case $command in
{"".join(map(bash_case, program.walk()))}    esac
    if ((${{#how[@]}})); then
        :
    elif [[ $word == -* ]]; then
        how=(-W "$flags")
    elif [[ $keywords ]] && ((depth == COMP_CWORD)); then
        how=(-W "$keywords")
    else
        how=(-f)
    fi
    [[ ${{how[0]}} == -W ]] || compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "${{how[@]}}" -- "$word")
}}
complete -F {function_of(program)} {program.name}
"""


def zsh_specs(flag: Flag) -> list[str]:
    def escaped(text: str) -> str:
        return re.sub(r"([][:\\])", r"\\\1", text)

    action = (f"({' '.join(flag.choices)})" if flag.choices else "_files" if flag.takes_file
              else "_files -/" if flag.takes_folder else " ")
    return [quote(f"*{name}{'=' if name.startswith('--') else '+'}[{escaped(flag.help)}]"
                  f":{escaped(flag.value)}:{action}" if flag.value
                  else f"{name}[{escaped(flag.help)}]") for name in flag.spellings]


def zsh_function(command: Command) -> str:
    specs = [spec for flag in command.flags for spec in zsh_specs(flag)]
    steps = "".join(f"        {child.words[-1]}) shift words; ((CURRENT--)); {function_of(child)}; "
                    "return ;;\n" for child in command.children)
    keywords = " ".join(quote(f"{word}:{about}") for word, about in command.keywords.items())
    first = "'1: :{_describe command keywords}' " if keywords else ""
    return (f"{function_of(command)}() {{\n    local keywords=({keywords})\n"
            + (f"    ((CURRENT > 2)) && case $words[2] in\n{steps}    esac\n" if steps else "")
            + "    _arguments -S \\\n" + "".join(f"        {spec} \\\n" for spec in specs)
            + f"        {first}'*:file:_files'\n}}\n")


def zsh(program: Command) -> str:
    return "\n".join([f"#compdef {program.name}", *map(zsh_function, program.walk()),
                      f'{function_of(program)} "$@"', ""])


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"


def fish_value(flag: Flag) -> str:
    if flag.choices:
        return f" -x -a {fish_quote(' '.join(flag.choices))}"
    if flag.takes_folder:
        return " -x -a '(__fish_complete_directories)'"
    return " -r -F" if flag.takes_file else " -x" * bool(flag.value)


def fish(program: Command) -> str:
    at = f"_{function_of(program)}_at"
    known = " ".join(fish_quote(command.name) for command in program.walk())
    lines = [f"""function {at}
    set -l command {program.name}
    for word in (commandline -opc)[2..]
        contains -- "$command $word" {known}; or break
        set command "$command $word"
    end
    test "$command" = "$argv"
end"""]
    for command in program.walk():
        start = f"complete -c {program.name} -n '{at} {command.name}"
        lines += [f"{start}; and test (count (commandline -opc)) -eq {len(command.words)}' -f "
                  f"-a {word} -d {fish_quote(about)}" for word, about in command.keywords.items()]
        lines += [f"{start}' -l {flag.name}{f' -s {flag.letter}' * bool(flag.letter)}"
                  f"{fish_value(flag)} -d {fish_quote(flag.help)}" for flag in command.flags]
    return "\n".join([*lines, ""])
