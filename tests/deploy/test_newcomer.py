"""From `git clone` on a fresh system, by the README alone."""
import re
import signal
import time

import manual
import profiles
from harness import run
from roots import export_tree


def test_the_readmes_commands_work_and_a_prefix_needs_no_checkout(fresh, start, network):
    root = fresh()
    root.install("git", "sudo")
    export_tree(root / "origin")
    root.sh("cd /origin; git init -q; git add -A; git -c user.name=x -c user.email=x commit -qm x")
    first, install, *tour = manual.blocks("README.md")
    example, tests = (line.split("#")[0].strip() for line in first.splitlines())
    assert tests == "scripts/test"

    began = time.monotonic()
    root.sh("git clone -q file:///origin /saccade")
    running = start(*root.command(f"cd /saccade; exec {example}"))
    running.says("Ctrl-C stops the agent", seconds=1500)
    print(f"a first report {time.monotonic() - began:.0f} s after cloning")
    running.stop(signal.SIGINT)
    assert re.search(r"\ndense_faults +turns ", running.output())

    root.sh(f"cd /saccade\n{install}\ncmake --install build --prefix /opt/elsewhere\n"
            "cd /; rm -r /saccade /origin")
    shown = root.sh(manual.script("cd", *tour), prefix=network)
    assert "gzip" in shown and "page-faults" in shown
    profiles.assert_profiles(start, network, root, "/opt/elsewhere/bin/")
    assert "/opt/elsewhere/bin/saccade-agent" in (
        root / "opt/elsewhere/lib/systemd/system/saccade-agent.service").read_text()


def test_each_missing_dependency_is_named_with_its_package(stages):
    root = stages["builder"]
    for package, file in {"libuv1-dev": "/usr/lib/*/pkgconfig/libuv.pc",
                          "libpfm4-dev": "/usr/lib/*/libpfm.{a,so}",
                          "protobuf-c-compiler": "/usr/bin/protoc-gen-c",
                          "bpftool": "/usr/sbin/bpftool", "npm": "/usr/bin/npm"}.items():
        said = run(*root.command(
            f"""for file in {file}; do mv $file $file.away; back+="mv $file.away $file;"; done
            trap "$back rm -r /tmp/probe" EXIT
            cmake -S /source -B /tmp/probe"""), status=1).stderr
        assert f"is missing; install {package}" in " ".join(said.split())
