"""A workload that is profiled through an agent and a collector, wherever those are installed."""
import json

from harness import WORKLOADS, run, wait_for

URL = "http://127.0.0.1:7470"
FUNCTIONS = {"dense_faults", "sparse_faults", "no_faults"}
OWN_WORK = "--rate 99 --interval 1s --budget 50% --include process=turns"
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def start_workload(start, *prefix):
    """As another user, who cannot reach the build."""
    return start(*prefix, "sh", "-c", f'cd {WORKLOADS} && exec {" ".join(AS_NOBODY)} ./turns 600')


def named(report):
    return {row["function"] for row in json.loads(report)["rows"]} >= FUNCTIONS


def serve(start, network, root, bin=""):
    collector = start(*network, *root.command(
        f"exec {bin}saccade-collector --data /var/lib/saccade-collector"))
    collector.says("listening on")
    return collector


def report(network, root, bin=""):
    return root.sh(f"{bin}saccade report {URL} --format json", prefix=network)


def assert_profiles(start, network, root, bin=""):
    """Gives the report."""
    collector = serve(start, network, root, bin)
    agent = start(*network, *root.command(f"exec {bin}saccade-agent --collector {URL} {OWN_WORK}"))
    agent.says("profiling with")
    workload = start_workload(start)
    wait_for(lambda: named(report(network, root, bin)))
    agent.stop()
    workload.stop(status=-15)
    found = report(network, root, bin)
    page = run(*network, "curl", "-sf", URL).stdout
    collector.stop()
    assert "<title>" in page
    return found
