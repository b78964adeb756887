"""The Debian packages, the portable agent, and their man pages and completions."""
import json
import re
import shlex
import shutil

import pytest

import profiles
from harness import run, tool, wait_for

PROGRAMS = ("saccade", "saccade-agent", "saccade-collector")


def test_lintian_finds_no_error(packages):
    changes, = packages.glob("*.changes")
    print(run(tool("lintian"), "--allow-root", "--fail-on", "error", changes, timeout=600).stdout)


def test_they_profile_and_an_upgrade_keeps_settings_and_data(installed, fresh, start, network):
    root = fresh(installed)
    before = json.loads(profiles.assert_profiles(start, network, root))
    root.sh("""cd /packages
        echo 'rate: 7' >>/etc/saccade/agent.yml
        echo 'FLAGS="--retention 3d"' >>/etc/saccade/collector.env
        for deb in saccade_*.deb saccade-{agent,collector}_*.deb; do
            dpkg-deb -R $deb next
            sed -i 's/^Version: .*/&+2/' next/DEBIAN/control
            dpkg-deb -Znone -b next next-$deb
            rm -r next
        done
        apt-get -qq install ./next-*.deb""")
    assert root.sh("dpkg-query -Wf '${Version}' saccade-agent").endswith("+2")
    assert "\nrate: 7 " in root.sh("saccade-agent --config /etc/saccade/agent.yml --print-config")
    assert "--retention 3d" in (root / "etc/saccade/collector.env").read_text()
    collector = profiles.serve(start, network, root)
    assert json.loads(profiles.report(network, root))["rows"] == before["rows"]
    collector.stop()

    root.sh("apt-get -qq purge saccade saccade-agent saccade-collector")
    assert not (root / "etc/saccade").exists()
    assert (root / "var/lib/saccade-collector/saccade.db").exists()


def test_the_agents_package_brings_nothing_of_the_collector(packages):
    deb, = packages.glob("saccade-agent_*.deb")
    depends = run("dpkg-deb", "-f", deb, "Depends").stdout
    assert "libbpf" in depends and "sqlite" not in depends


def test_dkms_builds_the_module_for_a_kernel_that_can_have_it(stages):
    root = stages["builder"]
    headers = max(re.findall(r"(?m)^linux-headers-6\.12\.\S*-cloud-\w+$",
                             root.sh("apt-cache pkgnames linux-headers-6.12.")),
                  key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
    root.install(headers, "/source/build/packages/saccade-dkms_*.deb")
    release = headers.removeprefix("linux-headers-")
    assert re.search(rf"saccade/\S+, {re.escape(release)}, \S+ installed", root.sh("dkms status"))
    root.sh("apt-get -qq purge saccade-dkms")
    assert not list((root / "lib/modules").rglob("saccade.ko*"))


def test_the_portable_agent_needs_only_a_shell(packages, installed, start, network, tmp_path):
    """Its root has no C library at all, as with one of another kind or age."""
    root = tmp_path / "root"
    for folder in ("bin", "opt", "etc", "proc", "sys", "dev"):
        (root / folder).mkdir(parents=True)
    shutil.copy(tool("busybox"), root / "bin")
    run("chroot", root, "/bin/busybox", "--install", "-s", "/bin")
    (root / "etc/hosts").write_text("127.0.0.1 profiles.localhost.test\n")
    run("tar", "-xf", *packages.glob("saccade-agent-*.tar.gz"), "-C", root / "opt")
    (root / "bin/saccade-agent").symlink_to("/opt/saccade-agent/bin/saccade-agent")
    collector = start(*network, *installed.command(
        "mount -t tmpfs tmp /tmp; exec saccade-collector --data /tmp/data "
        "--allow-host profiles.localhost.test"))
    collector.says("listening on")
    agent = start(*network, "unshare", "--mount", "sh", "-ec",
                  f"for top in proc sys dev; do mount --rbind /$top {root}/$top; done\n"
                  f"exec chroot {root} /bin/saccade-agent {profiles.OWN_WORK} "
                  "--collector http://profiles.localhost.test:7470")
    agent.says("saccade-agent: profiling with")
    profiles.start_workload(start)
    wait_for(lambda: profiles.named(profiles.report(network, installed)))
    assert run("ps", "-o", "comm=", agent.pid).stdout == "saccade-agent\n"
    agent.stop()


def commands_of(root, words):
    told = json.loads(root.sh(f"SACCADE_HELP=json {' '.join(words)} --help"))
    yield words, told
    for name in told["commands"]:
        yield from commands_of(root, [*words, name])


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_commands_page_has_each_flag_of_its_help(installed, program):
    for words, _ in commands_of(installed, [program]):
        page = run(tool("man"), "--warnings", "-l",
                   installed / f"usr/share/man/man1/{'-'.join(words)}.1.gz",
                   env={"MANWIDTH": "400", "PATH": "/usr/bin", "LC_ALL": "C.UTF-8"})
        lines = re.findall(r"(?m)^  (?:-\w,|   ) (--\S+) +(.*)",
                           installed.sh(f"{' '.join(words)} --help"))
        assert lines and not page.stderr
        text = " ".join(page.stdout.split())
        for flag, rest in lines:
            assert " ".join(f"{flag} {rest}".replace("`", "").split()) in text


def with_bash(share, line):
    words = line.split(" ")
    return run("bash", "-c", f"""source {share}/bash-completion/completions/{words[0]}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        $(complete -p {words[0]} | cut -d' ' -f3) {shlex.join([words[0], words[-1], words[-2]])}
        echo "${{COMPREPLY[@]}}" """).stdout.split()


def with_fish(share, line):
    found = run(tool("fish"), "--no-config", "-c",
                f"source {share}/fish/vendor_completions.d/{line.split()[0]}.fish\n"
                f"function {line.split()[0]}; end; complete -C {shlex.quote(line)}").stdout
    return [item.split("\t")[0] for item in found.splitlines()]


def with_zsh(share, line):
    """It completes only at a terminal, so this types there and reads the line that results."""
    shown = run(tool("zsh"), "-fc", f"""zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell 'fpath=({share}/zsh/vendor-completions $fpath)'
        zpty -w shell 'autoload compinit; compinit -uD'
        zpty -w shell 'show() {{ print -r "<$BUFFER>"; exit }}; zle -N show; bindkey "^T" show'
        zpty -w shell 'echo re""ady'; zpty -r shell got '*ready*'
        zpty -wn shell {shlex.quote(line)}$'\\t\\C-T'
        zpty -r shell got '*<saccade*>*'; print -r $got""").stdout
    return re.search(r"<(saccade.*?)>", shown)[1].split()[-1:]


@pytest.mark.parametrize("complete", [with_bash, with_fish, with_zsh])
def test_shells_complete_commands_flags_and_values(installed, complete):
    for line, word in {"saccade rep": "report", "saccade config ro": "rollback",
                       "saccade symbols u": "upload", "saccade report --incl": "--inclusive",
                       "saccade config push --dry": "--dry-run",
                       "saccade report --format ppr": "pprof",
                       "saccade-agent --engine ti": "timer",
                       "saccade-agent --config /proc/cpui": "/proc/cpuinfo",
                       "saccade-collector mig": "migrate"}.items():
        assert complete(installed / "usr/share", line) == [word], line
