"""SIGHUP, and what the programs tell a service manager."""
import os
import signal
import socket

import pytest

from harness import AGENT, COLLECTOR, ask, http, run, wait_for
from pushes import Operator

CEILINGS = ("--budget", "100%", "--memory-limit", "4GiB", "--interval", "300ms")


class Reloading:
    def __init__(self, start, folder, text, *flags, **options):
        self.file = folder / "agent.yml"
        self.file.write_text(text)
        self.daemon = start(AGENT, "--config", self.file, *CEILINGS, *flags, **options)
        self.daemon.says("profiling with")

    def reload(self, text):
        """Gives what it logged."""
        before = len(self.daemon.output())
        self.file.write_text(text)
        self.daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: any(word in self.daemon.output()[before:]
                             for word in ("reloaded the settings", "keeping the old settings")))
        return self.daemon.output()[before:]


@pytest.fixture
def reloading(profiling, start, tmp_path):
    return lambda *arguments, **options: Reloading(start, tmp_path, *arguments, **options)


def host(url):
    return (ask("fleet", url)["hosts"] or [{}])[0]


def test_a_reload_changes_sampling_and_loses_no_batch(reloading, collector):
    agent = reloading(f"collector: {collector.url}\nrate: 19\n")
    wait_for(lambda: host(collector.url))
    assert "reloaded" in agent.reload(f"collector: {collector.url}\nrate: 49\n")
    wait_for(lambda: host(collector.url)["rate"] == 49)
    for _ in range(20):
        agent.daemon.process.send_signal(signal.SIGHUP)
    agent.daemon.stop()
    assert host(collector.url)["batches_lost"] == 0


def test_batches_that_wait_in_memory_go_to_the_new_collector(reloading, collector):
    agent = reloading("collector: http://127.0.0.1:1\n", "--listen", "0")
    health = agent.daemon.says(r"listening on (\S+)")[1]
    wait_for(lambda: http(health + "/healthz")[0] == 503)
    assert http(health + "/livez") == (200, "ok\n")
    agent.reload(f"collector: {collector.url}\n")
    wait_for(lambda: host(collector.url).get("batches", 0) >= 10)
    wait_for(lambda: ask("config", "status", collector.url)["hosts"])
    agent.daemon.stop()
    assert host(collector.url)["batches_lost"] == 0


def test_bad_settings_leave_the_old_ones_running(reloading, collector):
    good = f"collector: {collector.url}\nrate: 29\n"
    agent = reloading(good)
    for text, message in {good + "window: wide\n": "agent.yml, line 3: window:",
                          "rate: 7\n": "no collector",
                          good + "token-file: missing\n": "missing",
                          good + "env-label: A\n": "a change of env-label takes a restart",
                          good + "collectors: [http://a]\n": "'collectors' is set twice",
                          good + "state-dir: /tmp\n": "a change of state-dir takes a restart",
                          good.replace("29", "7") + "engine: module\n": "module"}.items():
        if "module" in text and os.path.exists("/sys/module/saccade"):
            continue
        assert message in agent.reload(text).partition("keeping the old settings: ")[2]
    before = wait_for(lambda: host(collector.url))["batches"]
    wait_for(lambda: host(collector.url)["batches"] > before + 5)
    assert host(collector.url)["rate"] == 29


def test_a_push_that_the_host_cannot_run_holds_up_no_reload(reloading, collector, tmp_path):
    if os.path.exists("/sys/module/saccade"):
        pytest.skip("needs a host without the module")
    agent = reloading(f"collector: {collector.url}\n")
    op = Operator(collector.url, tmp_path)
    wait_for(op.versions)
    op.push("engine: module\n", "--wait", status=1)
    agent.daemon.says("refusing version 1")
    assert "reloaded" in agent.reload(f"collector: {collector.url}\nrate: 49\n")
    wait_for(lambda: host(collector.url).get("rate") == 49)


def test_a_check_reads_the_files_that_a_reload_would(tmp_path):
    check = (AGENT, "--check-config", "--token-file", tmp_path / "token")
    assert "no collector" in run(*check, status=2).stderr
    assert "token-file" in run(*check, "--collector", "http://127.0.0.1:1", status=1).stderr
    (tmp_path / "token").write_text("x" * 2000)
    assert run(*check, "--collector", "http://127.0.0.1:1").stderr == ""


def test_flags_and_a_hidden_password_outlast_a_reload(reloading, collector):
    url = collector.url.replace("//", "//user:secret@")
    agent = reloading("", "--collector", url, "--rate", "23")
    agent.reload("rate: 7\nlabel: {env: next}\n")
    wait_for(lambda: "next" in str(ask("labels", collector.url)))
    assert host(collector.url)["rate"] == 23
    assert "batches now go" not in agent.daemon.output()


def test_both_tell_a_service_manager_how_they_are(profiling, start, tmp_path):
    for command in ((COLLECTOR, "--listen", "0", "--data", tmp_path / "data"),
                    (AGENT, "--collector", "http://127.0.0.1:1", *CEILINGS)):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.bind(str(tmp_path / command[0].name))
            manager.settimeout(40)

            def hears(word):
                while not manager.recv(4096).startswith(word):
                    pass

            daemon = start(*command, env=dict(os.environ, WATCHDOG_USEC="2000000",
                                              NOTIFY_SOCKET=manager.getsockname()))
            for word in (b"READY=1\nSTATUS=", b"WATCHDOG=1", b"WATCHDOG=1"):
                hears(word)
            daemon.process.send_signal(signal.SIGHUP)
            hears(b"RELOADING=1")
            hears(b"READY=1")
            daemon.process.terminate()
            hears(b"STOPPING=1")
            daemon.wait()
