"""The queries behind the dashboard, and `saccade top`."""
import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time

import pytest

import story
from harness import SACCADE, WORKLOADS, ask, http, one_line, saccade, wait_for


def get(collector, query, status=200):
    answer = http(f"{collector.url}/v1/{query}")
    assert answer[0] == status, answer[1]
    return json.loads(answer[1])


@pytest.fixture
def deployed(collector):
    story.send(collector.url, story.deploy(int(time.time()) - 40))
    return collector


def test_a_timeline_narrows_to_the_data_and_adds_up(deployed):
    for since in ("1h", "400d"):
        line = get(deployed, f"timeline?by=version&since={since}")
        assert line["span"]["seconds"] == 30 and line["step_ns"] == 10**9
        assert [series["name"] for series in line["series"]] == ["2", "1"]
    line = get(deployed, "timeline?by=absent&step=1s")
    assert line["cores"] == pytest.approx([1.6] * 15 + [2.2] * 14 + [None])
    assert line["series"] == [{"name": None, "cpu_seconds": 57, "cores": line["cores"]}]
    assert get(deployed, "timeline?service=none")["span"] is None
    assert "2000 periods" in get(deployed, "timeline?step=1ms", 400)["error"]
    assert "'function'" in get(deployed, "timeline?by=function", 400)["error"]


def test_a_flame_has_the_stacks_of_a_report_and_its_inclusive_figures(deployed):
    flame = get(deployed, "flame?service=api&metric=ipc")
    stacks, path = [], []
    for depth, function in zip(flame["frames"]["depth"], flame["frames"]["function"]):
        path[depth:] = [flame["functions"][function]["name"]]
        stacks.append(path[1:])
    rows = ask("report", deployed.url, "--service", "api", "--by", "stack")["rows"]
    assert len(stacks) == 9
    for stack, width in zip(stacks, flame["frames"]["cpu_us"]):
        under = [row["cpu_seconds"] for row in rows if row["stack"][:len(stack)] == stack]
        assert width / 1e6 == pytest.approx(sum(under))

    [serve] = ask("report", deployed.url, "--inclusive", "--function", "serve")["rows"]
    ipc = dict(zip(*flame["figures"]["ipc"].values()))
    assert ipc[stacks.index(["main", "serve"])] == serve["metrics"]["ipc"]
    assert ipc[stacks.index(["main", "serve", "parse"])]["value"] == pytest.approx(2.5, rel=0.01)

    cut = get(deployed, "flame?service=api&limit=4&metric=")
    assert (cut["frames"]["depth"], cut["frames_left_out"]) == ([0, 1, 2, 3], 5)
    assert get(deployed, "flame?focus=grow")["cpu_seconds"] == pytest.approx(6)
    assert "ipc" in get(deployed, "flame?metric=ipx", 400)["error"]


def test_top_prints_to_a_pipe_and_names_mistakes(deployed, tmp_path):
    shown = saccade("top", deployed.url, "-n", 2, "--interval", "100ms", "--since", "5m").stdout
    assert shown.count("The last 5m of the fleet") == 2 and "\x1b" not in shown
    assert shown.splitlines()[3].startswith("look_up")
    one_line(saccade("top", deployed.url, "--sort", "ipx", status=2), "ipx", "ipc")
    one_line(saccade("top", deployed.url, "--since", "noon", status=2), "noon")
    one_line(saccade("top", tmp_path, status=2), "saccade report")
    deployed.stop()
    one_line(saccade("top", deployed.url, status=1), "cannot ask")


class Terminal:
    def __init__(self, *arguments):
        self.fd, self.inner = pty.openpty()
        self.resize(24, 100)
        self.before, self.text = termios.tcgetattr(self.inner), b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", SACCADE, "top", *arguments], env=os.environ | {"TERM": "xterm"},
            stdin=self.inner, stdout=self.inner, stderr=self.inner)

    def resize(self, lines, columns):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def screen(self):
        while select.select([self.fd], [], [], 0.05)[0]:
            self.text += os.read(self.fd, 65536)
        frames = re.findall(r"\x1b\[H(.*?)\x1b\[J", self.text.decode(errors="replace"), re.S)
        return frames[-1].replace("\x1b[2K", "") if frames else ""

    def shows(self, pattern, keys=b""):
        os.write(self.fd, keys)
        return wait_for(lambda: re.search(pattern, self.screen(), re.S)).string

    def ends(self):
        wait_for(lambda: self.screen() and self.process.poll() is not None)
        self.screen()
        assert self.process.returncode == 0 and self.text.endswith(b"\x1b[?1049l")
        assert termios.tcgetattr(self.inner) == self.before


@pytest.fixture
def start_top():
    opened = []
    yield lambda *arguments: opened.append(Terminal(*arguments)) or opened[-1]
    for terminal in opened:
        terminal.process.kill()
        terminal.process.wait()


def test_top_follows_keys_fits_the_screen_and_outlasts_its_collector(deployed, start_top):
    top = start_top(deployed.url, "--since", "5m", "--interval", "200ms")
    assert "\x1b" not in top.shows(r"sorted by share.*\nlook_up.*</script>")
    top.shows(r"sorted by ipc.*?\nfunction[^\n]*\nparse", b"s")
    top.shows(r"with callees.*\nserve ", b"i")
    top.shows(r"\nservice +function", b"b")
    top.resize(10, 40)
    wait_for(lambda: max(map(len, top.screen().splitlines())) <= 40)
    assert top.screen().count("\n") < 10
    deployed.stop()
    top.shows("Not up to date: cannot ask")
    top.shows("paused", b"p")
    os.write(top.fd, b"q")
    top.ends()


def test_top_without_a_url_profiles_this_host(profiling, start, start_top):
    start(WORKLOADS / "turns", 60)
    top = start_top("--interval", "500ms", "--label", "process=turns")
    top.shows(r"faults_per_ms.*dense_faults")
    top.process.send_signal(signal.SIGINT)
    top.ends()
