"""Sets the scenes in which collector/web/tests drives the dashboard."""
import contextlib
import http.client
import http.server
import os
import threading
import time

import pytest

import story
from harness import ROOT, WORKLOADS, ask, run, saccade, tool, wait_for
from pushes import Operator

pytestmark = pytest.mark.browser


def drive(name, **scene):
    scene = {key.upper(): str(value) for key, value in scene.items()}
    print(run(ROOT / "collector/web/run.sh", f"tests/{name}.ts",
              env=os.environ | scene | {"CHROMIUM": tool("chromium")}).stdout)


class Proxy(http.server.BaseHTTPRequestHandler):
    """Serves the collector under /ops/profiles, and nothing else."""

    def do_GET(self):
        if not self.path.startswith("/ops/profiles"):
            return self.send_error(404)
        link = http.client.HTTPConnection(self.server.collector)
        link.request("GET", self.path.removeprefix("/ops/profiles") or "/", headers=self.headers)
        answer = link.getresponse()
        self.send_response_only(answer.status)
        for header in answer.getheaders():
            self.send_header(*header)
        with contextlib.suppress(ConnectionError):  # the page gives up what it no longer needs
            self.end_headers()
            self.wfile.write(answer.read())
        link.close()

    def log_message(self, *_):
        pass


def test_three_clicks_find_a_planted_regression(collector, start_agent, start):
    agent = start_agent(collector.url, "--rate", 499, "--interval", "1s", "--include",
                        "process=~paced|turns", "--env-label", "service=SERVICE",
                        "--env-label", "version=VERSION")
    start(WORKLOADS / "turns", 24, env={"SERVICE": "indexer"})
    for version in (1, 2):
        run(WORKLOADS / "paced", 12, 2 * version - 1,
            env={"SERVICE": "api", "VERSION": str(version)})
    agent.stop()
    wait_for(lambda: ask("report", collector.url, "--service", "api")["samples"])
    drive("regression", url=collector.url)


def test_a_rollout_is_plotted(collector, start_agent, start, tmp_path):
    start(WORKLOADS / "turns", 60)
    for host in ("<b>web-0</b>", "web-1", "web-2"):
        start_agent(collector.url, "--host", host, "--interval", "500ms")
    op = Operator(collector.url, tmp_path)
    wait_for(lambda: len(op.versions()) == 3)
    op.push("rate: 29")
    time.sleep(2)
    op.push("rate: 4000", "--canary", 1, "--bake", "20s", "--max-overhead", "0.3%", "--wait",
            status=3)
    drive("settings", url=collector.url)


def test_every_view_behind_a_proxy_with_a_token_and_in_a_file(start_site, tmp_path):
    site = start_site(tokens=True)
    story.send(site.url, story.deploy(int(time.time()) - 600),
               {"Authorization": "Bearer " + site.tokens["ingest"]})
    saccade("report", site.url, "--token-file", tmp_path / "read", "--format", "html", "-o",
            tmp_path / "report.html")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.collector = f"127.0.0.1:{site.port}"
        threading.Thread(target=proxy.serve_forever).start()
        try:
            drive("views", url=f"http://127.0.0.1:{proxy.server_port}/ops/profiles",
                  token=site.tokens["read"], file=(tmp_path / "report.html").as_uri())
        finally:
            proxy.shutdown()


def test_the_arithmetic_of_the_page():
    drive("arithmetic")
