"""The agent's own /metrics and /healthz."""
import contextlib
import socket
import time
from pathlib import Path

import pytest

from harness import AGENT, ask, best_engine, http, one_line, run, tool, wait_for


def listening(agent):
    return agent.says(r"listening on (\S+)")[1]


def scrape(url):
    status, text = http(url + "/metrics")
    assert status == 200
    series = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("saccade_agent_"): float(value) for name, value in series}


def wakeups(agent):
    [task] = [task for task in Path(f"/proc/{agent.pid}/task").iterdir()
              if (task / "comm").read_text() == "saccade-listen\n"]
    return [line for line in (task / "status").read_text().splitlines() if "ctxt_switches" in line]


def test_metrics_agree_with_the_collector_and_health_follows_delivery(start_collector, start_agent,
                                                                      tmp_path):
    config = tmp_path / "agent.yaml"
    config.write_text("listen: 127.0.0.1:0\n")
    collector = start_collector()
    agent = start_agent(collector.url, "--config", config, "--interval", "300ms")
    url = listening(agent)
    wait_for(lambda: scrape(url)["batches_delivered_total"] >= 2)
    assert http(url + "/healthz") == (200, "ok\n")
    run(tool("promtool"), "check", "metrics", input=http(url + "/metrics")[1])
    collector.stop()

    wait_for(lambda: http(url + "/healthz")[0] == 503)
    assert "delivery has been failing" in http(url + "/healthz")[1]
    seen = scrape(url)
    agent.process.kill()
    stored = ask("overhead", start_collector().url)
    # The collector may have stopped between storing a batch and answering.
    assert stored["batches"] - seen["batches_delivered_total"] in (0, 1)
    assert seen["sent_bytes_total"] == stored["bytes"] or (
        stored["batches"] > seen["batches_delivered_total"])
    assert seen["batches_waiting"] == seen["batches_sealed_total"] - seen["batches_delivered_total"]
    assert seen["batches_waiting"] > 0 == seen["healthy"] == seen["batches_dropped_total"]
    assert seen["last_delivery_timestamp_seconds"] == pytest.approx(time.time(), abs=60)
    assert seen["rate_hertz"] == 19 and seen["samples_total"] >= stored["samples"]
    assert sum(value for name, value in seen.items() if name.startswith("overhead_seconds")) > (
        sum(record["time_ns"] for record in stored["records"]) / 1e9)
    assert any(name.startswith("info{") and f'engine="{best_engine()}"' in name for name in seen)


def test_slow_clients_are_sent_away_and_then_nothing_wakes(collector, start_agent):
    agent = start_agent(collector.url, "--listen", "127.0.0.1:0", "--interval", "300ms")
    url = listening(agent)
    address = url.removeprefix("http://")
    one_line(run(AGENT, "--collector", collector.url, "--listen", address, status=1), "in use")
    assert http(url + "/other")[0] == 404 and http(url + "/metrics", b"x")[0] == 405

    before = scrape(url)["batches_delivered_total"]
    with contextlib.ExitStack() as stack:
        def connect():
            return stack.enter_context(
                socket.create_connection(("127.0.0.1", int(address.split(":")[1])), 20))

        dripping, *idle = [connect() for _ in range(16)]
        queued = connect()
        queued.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        with pytest.raises(ConnectionError):
            for byte in b"GET /" + b"x" * 100:
                dripping.sendall(bytes([byte]))
                time.sleep(0.1)
        assert b" 200 " in queued.recv(100)
        assert [client.recv(1) for client in idle] == [b""] * 15
    assert scrape(url)["batches_delivered_total"] >= before + 5

    time.sleep(0.3)
    asleep = wakeups(agent)
    time.sleep(0.7)
    assert wakeups(agent) == asleep
    agent.stop()
