"""The agent and its link to the collector."""
import http.server
import signal
import threading

import pytest

import batches
import harness
from harness import AGENT, ROOT, WORKLOADS, ask, best_engine, one_line, rows, run, wait_for

QUICK = ("--rate", "199", "--interval", "300ms", "--host", "web-1")


def fleet(collector):
    hosts = ask("fleet", collector.url)["hosts"]
    return hosts[0] if hosts else {"batches": 0}


@pytest.fixture
def proxy(collector):
    """Passes batches on to the collector, after playing the faults in `script` in turn."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/v1/poll":
                return self.send_error(404)
            fault = server.script.pop(0) if server.script else None
            server.seen.append(batches.decode(body))
            if fault in (None, "lose the answer"):
                postmark = {"Saccade-Delivery": self.headers["Saccade-Delivery"]}
                status, _ = harness.http(collector.url + self.path, body, postmark)
            if fault != "lose the answer":
                self.send_response(fault or status)
                self.end_headers()

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.seen = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_it_names_processes_from_before_and_after_it(collector, start_agent, start, tmp_path):
    config = tmp_path / "agent.yaml"
    config.write_text("rate: 5\nlabels:\n  region: eu\n")
    start(WORKLOADS / "locked", 30)
    agent = start_agent(collector.url, *QUICK, "--config", config, "--label", "tier=web")
    run(WORKLOADS / "turns", 1)
    agent.stop()
    assert {"the_rest", "dense_faults"} <= set(rows(collector.url, "--label", "region=eu",
                                                    "--label", "tier=web", "--host", "web-1"))
    host = fleet(collector)
    assert (host["engine"], host["rate"], host["effective_rate"]) == (best_engine(), 199, 199)
    assert host["cpu_model"] and host["config_version"] == 0


def test_a_signal_flushes_the_open_interval(collector, start_agent):
    agent = start_agent(collector.url, "--rate", "199", "--interval", "10m")
    run(WORKLOADS / "turns", 0.5)
    agent.stop(signal.SIGINT)
    assert fleet(collector)["batches"] == 1
    assert "dense_faults" in rows(collector.url)


def test_errors_and_lost_answers_are_retried_and_stored_once(collector, proxy, start_agent):
    proxy.script = [503, "lose the answer", 429]
    agent = start_agent(proxy.url, *QUICK)
    wait_for(lambda: fleet(collector)["batches"] >= 5)
    agent.stop()
    distinct = {batch.sequence: len(batch.samples.stack) for batch in proxy.seen}
    assert len(proxy.seen) == len(distinct) + 3
    assert (fleet(collector)["batches"], fleet(collector)["batches_lost"]) == (len(distinct), 0)
    assert ask("report", collector.url)["samples"] == sum(distinct.values())
    assert agent.output().count("cannot deliver") == 1


def test_a_refused_batch_is_counted_and_blocks_nothing(collector, proxy, start_agent, start):
    start(WORKLOADS / "turns", 30)
    proxy.script = [400]
    agent = start_agent(proxy.url, *QUICK)
    wait_for(lambda: fleet(collector)["batches"] >= 3)
    agent.stop()
    assert fleet(collector)["batches_lost"] == 1
    assert ask("report", collector.url)["lost"] == len(proxy.seen[0].samples.stack) > 0


def test_batches_wait_out_an_outage(start_collector, start_agent):
    collector = start_collector()
    agent = start_agent(collector.url, *QUICK)
    wait_for(lambda: fleet(collector)["batches"])
    collector.stop()
    agent.says("cannot deliver")
    collector = start_collector(collector.address)
    agent.says("taking batches again")
    agent.stop()
    assert fleet(collector)["batches"] >= 3 and fleet(collector)["batches_lost"] == 0


def test_unsent_batches_survive_a_restart_in_the_state_folder(collector, proxy, start_agent,
                                                              tmp_path):
    state = ("--state-dir", tmp_path / "state")
    proxy.script = [503] * 100
    agent = start_agent(proxy.url, *QUICK, *state)
    one_line(run(AGENT, "--collector", proxy.url, *state, status=1), "another agent")
    agent.stop()
    kept = int(agent.says(r"kept (\d+) unsent")[1])

    start_agent(collector.url, "--host", "web-2", *state).stop()
    assert fleet(collector)["batches"] == kept
    assert not list((tmp_path / "state").rglob("*.sacc"))


def test_without_a_state_folder_the_loss_is_announced(proxy, start_agent):
    proxy.script = [503] * 100
    agent = start_agent(proxy.url)
    agent.stop()
    assert "lost 1 unsent batches" in agent.output()


def test_a_budget_lowers_the_rate(collector, start_agent):
    start_agent(collector.url, "--rate", "2000", "--interval", "500ms", "--budget", "0.1%")
    wait_for(lambda: fleet(collector)["batches"] >= 3)
    assert fleet(collector)["rate"] == 2000 > fleet(collector)["effective_rate"]


def test_the_agent_links_nothing_of_the_collector():
    libraries = run("readelf", "--dynamic", AGENT).stdout
    assert "libcurl" in libraries
    assert "sqlite" not in libraries
    symbols = run("nm", "--defined-only", AGENT).stdout.split()
    assert "exporter_open" in symbols
    assert not {"server_start", "routes_answer", "query_run", "ingest"} & set(symbols)


def test_the_run_script_reports_and_stops_on_ctrl_c(profiling, start, tmp_path, monkeypatch):
    # Or the collector would run as the user behind sudo, who cannot write to tmp_path.
    monkeypatch.delenv("SUDO_UID", raising=False)
    script = start(ROOT / "scripts/run", "--example", "--built", "--listen", "127.0.0.1:0",
                   "--data", tmp_path / "data")
    url = script.says(r"The collector is at (\S+)\.")[1]
    assert "dense_faults" in script.output()
    one_line(run(ROOT / "scripts/run", "--built", "--listen", url.removeprefix("http://"),
                 status=1), "Address already in use")
    script.stop(signal.SIGINT)
    assert "warning" not in script.output()
    with pytest.raises(OSError):
        harness.http(url + "/healthz")
