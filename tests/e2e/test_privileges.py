"""The agent as an ordinary user, with the capabilities of docs/privileges.md."""
import os
import re
import shutil

from actors import NOBODY, Profile, library, program, with_only
from harness import AGENT, one_line, run
from relay import Relay

LEAST = ("bpf", "perfmon")
FURTHER = ("syslog", "sys_ptrace", "dac_read_search", "checkpoint_restore")


def as_nobody(stage, *capabilities):
    """The build may lie where that user cannot reach it."""
    if not (stage / AGENT.name).exists():
        shutil.copy(AGENT, stage.folder)
    ambient = ",".join(f"+{name}" for name in capabilities)
    return (*with_only(*capabilities), f"--ambient-caps={ambient}", f"--reuid={NOBODY}",
            f"--regid={NOBODY}", "--clear-groups", "--no-new-privs", stage / AGENT.name)


def test_either_of_the_two_alone_is_too_little(stage):
    for capability in LEAST:
        one_line(run(*as_nobody(stage, capability), "--collector", "http://127.0.0.1:1", status=1),
                 "grant CAP_BPF and CAP_PERFMON")


def test_two_capabilities_are_enough_and_the_agent_says_what_more_would_buy(stage, start):
    program(stage / "private").chmod(0o700)
    actors = [stage.actor(program(stage / "public"), "wait", "spin", 100),
              stage.actor(stage / "private", "wait", "spin", 100),
              stage.actor(program(stage / "replaced", "host_"), "load", library(stage / "lib.so"),
                          "wait", "spin", 100, "wait")]
    # Only its process still has it, which therefore outlives the agents.
    (stage / "lib.so").unlink()
    # LeakSanitizer has to trace the agent, which forbids that to its own user.
    environment = dict(os.environ, ASAN_OPTIONS=os.environ["ASAN_OPTIONS"] + ":detect_leaks=0")
    with Relay() as few, Relay() as many:
        agents = []
        for relay, capabilities in ((few, LEAST), (many, LEAST + FURTHER)):
            state = stage / f"state-{len(agents)}"
            state.mkdir()
            os.chown(state, NOBODY, NOBODY)
            agents.append(start(*as_nobody(stage, *capabilities), "--collector", relay.url,
                                "--state-dir", state, "--rate", "499", "--budget", "100%",
                                "--memory-limit", "4GiB", "--interval", "300ms", env=environment))
        for agent in agents:
            agent.says("profiling with")
        for actor in actors:
            actor.go()
        for agent in agents:
            agent.stop()

    def profile(relay):
        (stage / "r").write_bytes(b"".join(upload.body for upload in relay.taken().values()))
        return Profile(stage / "r")

    profile(few).named("public", function="alpha", least=0.5)
    profile(few).never("private", "alpha")
    profile(few).never("replaced", "alpha")
    profile(many).named("public", "private", "replaced", function="alpha", least=0.5)
    lacks = [set(re.findall(r"grant CAP_(\w+)", agent.output())) - {"SYSLOG"} for agent in agents]
    assert lacks == [{name.upper() for name in FURTHER[1:]}, set()]
    assert "cannot write" not in agents[0].output()
