"""The collector's /metrics, and what deploy/ has for it, under a real Prometheus."""
import json
import re
import socket
import time
import urllib.parse

import pytest

import story
from harness import ROOT, ask, http, run, tool, wait_for

DEPLOY = ROOT / "deploy"
SCRAPER = {"X-Prometheus-Scrape-Timeout-Seconds": "10"}


def seconds(collector, headers=None):
    text = http(collector.url + "/metrics", headers=headers)[1]
    found = re.findall(r'function_cpu_seconds_total{service="api",function="(.*)"} (\S+)', text)
    return {name: float(value) for name, value in found}


def test_few_functions_have_series_and_the_rest_add_up(start_collector):
    collector = start_collector(flags=("--metrics-functions", 2, "--pin-function", "grow"))
    pieces = list(story.run_of(story.second_of("web-1"), time.time() - 60, 10))
    story.send(collector.url, 2 * pieces)
    # Or Prometheus would miss the first increase.
    assert set(seconds(collector, SCRAPER).values()) == {0}
    assert seconds(collector, SCRAPER) == pytest.approx(
        {"parse": 2, "look_up": 1.5, "grow": 1, "[other]": 1})
    run(tool("promtool"), "check", "metrics", input=http(collector.url + "/metrics")[1])


def test_promtool_passes_the_rules_and_each_fires():
    run(tool("promtool"), "check", "rules", DEPLOY / "prometheus/alerts.yml")
    run(tool("promtool"), "test", "rules", ROOT / "tests/e2e/alerts_test.yml")
    tested = (ROOT / "tests/e2e/alerts_test.yml").read_text()
    for alert in re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text()):
        assert f'alertname="{alert}"' in tested


@pytest.fixture
def prometheus(start, collector, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [{
        "job_name": "saccade", "scrape_interval": "200ms", "scrape_timeout": "200ms",
        "static_configs": [{"targets": [collector.address]}]}]}))
    start(tool("prometheus"), "--config.file", tmp_path / "prometheus.yml", "--storage.tsdb.path",
          tmp_path / "tsdb", "--web.listen-address", address).says("ready to receive")

    def query(text):
        status, body = http(f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}")
        assert status == 200, body
        return [(each["metric"], float(each["value"][1]))
                for each in json.loads(body)["data"]["result"]]
    return query


def truths(url, span):
    """What each panel should show, by its series' function, or else its service or legend."""
    def name(text):
        return text.replace("\n", r"\x0a").replace("\x1b", r"\x1b")

    rows = ask("report", url, "--by", "function", "--estimator", "events")["rows"]
    services = ask("report", url, "--by", "service")["rows"]
    bill, hosts = ask("overhead", url), ask("fleet", url)["hosts"]
    figures = {metric: {name(row["function"]): row["metrics"][metric]["value"] for row in rows}
               for metric in story.FORMULAS}
    return {"Cores by service": {name(r["service"]): r["cpu_seconds"] / span for r in services},
            "Cores by function": {name(r["function"]): r["cpu_seconds"] / span for r in rows},
            "Instructions per cycle": figures["ipc"],
            "Page faults per millisecond": figures["faults_per_ms"],
            "Cache misses per 1,000 instructions": figures["cache_mpki"],
            "Branch misses per 1,000 instructions": figures["branch_mpki"],
            "Overhead and budget": {"overhead": bill["total_percent"] / 100,
                                    "budget": bill["budget"]["percent"] / 100},
            "Hosts": {"all": len(hosts)},
            "Samples per second": {"stored": bill["samples"] / span, "lost": bill["lost"] / span}}


def test_every_query_of_the_grafana_dashboard_agrees_with_report(collector, prometheus):
    def settle():
        now = time.time()
        wait_for(lambda: prometheus(f"timestamp(saccade_samples_total) > {now + 1}"))

    settle()
    began = time.time() - 0.5
    # Enough for each function to win its series with the first batch.
    batch = story.second_of("web-1", {stack: (2 * count, *rates)
                                      for stack, (count, *rates) in story.USUAL.items()})
    batch.losses.add(reason="ring_full", count=3, samples=True)
    for piece in story.run_of(batch, began - 10, 10):
        story.send(collector.url, [piece])
        time.sleep(0.3)
    settle()
    span = time.time() - began
    board = json.loads((DEPLOY / "grafana/saccade.json").read_text())
    shown = {}
    for panel in board["panels"]:
        for target in panel["targets"]:
            text = target["expr"].replace("$__rate_interval", f"{round(1000 * span)}ms")
            text = text.replace("$service", "(?s).*").replace("$top", "10")
            for labels, value in prometheus(text):
                key = labels.get("function") or labels.get("service") or target["legendFormat"]
                if key != "[other]" or value > 0:
                    shown.setdefault(panel["title"], {})[key] = value

    expected = truths(collector.url, span)
    assert shown.keys() == expected.keys() == {panel["title"] for panel in board["panels"]}
    for title, values in expected.items():
        if title == "Hosts":
            assert shown[title]["reporting"] + shown[title]["silent"] == values["all"]
        else:
            # Prometheus extrapolates to the ends of the range, which only ratios undo.
            margin = 0.1 if title.startswith(("Cores", "Samples")) else 0.001
            assert shown[title].keys() == values.keys(), title
            assert shown[title] == pytest.approx(values, rel=margin), title
    [listed] = [each["definition"] for each in board["templating"]["list"] if "definition" in each]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", listed).groups()
    assert "api" in {labels[label] for labels, _ in prometheus(metric)}
