#!/usr/bin/python3
"""How long the flame graph of 100,000 distinct stacks takes to appear, beside pprof's.

Run as root on a quiet host, after scripts/build. The time runs from opening the address in a new
tab until the graph is painted, and so includes the query. pprof's server has the profile in memory
by then. Ends with status 1 if a goal is missed.
"""
import contextlib
import gzip
import json
import re
import socket
import sys
import urllib.request
from pathlib import Path
from statistics import median

from commands import need, run
from servers import BUILD, Agent, Site, open_site, start

ROOT = Path(__file__).resolve().parents[1]
STACKS = 100000
GOAL_SECONDS = 1
GOAL_SCRIPT_BYTES = 150000


def get(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return str(answer.read().decode())


def fill(site: Site) -> int:
    with contextlib.ExitStack() as stack:
        agent = Agent(stack, site, "--rate", 5000, "--event-rate", 0, "--budget", "100%",
                      "--memory-limit", "1GiB", "--interval", "1s", "--include", "process=varied")
        while json.loads(get(f"{site.url}/v1/profile?limit=1"))["total_stacks"] < STACKS:
            run(site.build / "workloads/varied", 3000, 10 * STACKS, 2)
        agent.stop()
    return int(json.loads(get(f"{site.url}/v1/profile?limit=1"))["total_stacks"])


def serve_pprof(stack: contextlib.ExitStack, site: Site) -> str:
    path = site.folder / "profile.pb.gz"
    run(site.build / "bin/saccade", "report", site.url, "--format", "pprof", "-o", path)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    start(stack, site.folder, "(Serving)", need("go", "golang-go"), "tool", "pprof", "-no_browser",
          "-symbolize=none", f"-http={address}", path)
    return f"http://{address}/ui/flamegraph"


def main() -> int:
    chromium = need("chromium", "chromium")
    with contextlib.ExitStack() as stack:
        site = open_site(stack, BUILD)
        stacks, report = fill(site), site.folder / "report.html"
        run(site.build / "bin/saccade", "report", site.url, "--format", "html", "-o", report)
        pages = {"collector": f"{site.url}/#/flame", "report's file": f"{report.as_uri()}#/flame",
                 "go tool pprof": serve_pprof(stack, site)}
        seconds = json.loads(run(ROOT / "collector/web/run.sh", "bench.ts", chromium,
                                 *pages.values()))
        frames = len(json.loads(get(f"{site.url}/v1/flame"))["frames"]["depth"])
        [script] = re.findall(r"<script>(.*?)</script>", get(site.url), re.S)

    packed = len(gzip.compress(script.encode()))
    slowest = max(median(runs) for runs in seconds[:2])
    print(f"{stacks:,} stacks, {frames:,} frames; the script is {packed / 1000:.1f} KB with gzip")
    for name, runs in zip(pages, seconds):
        print(f"{name:14} median {median(runs):6.2f} s, worst {max(runs):6.2f} s, "
              f"{median(runs) / median(seconds[-1]):.3f} of pprof's")
    return int(packed >= GOAL_SCRIPT_BYTES or slowest > GOAL_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
