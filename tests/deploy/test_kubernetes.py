"""The chart and the image, under a real API server."""
import contextlib
import json
import os
import secrets
import signal

import pytest
import yaml

import cgroups
import profiles
from cluster import CHART, NODE, Cluster, Pod, program
from harness import ROOT, run, tool, wait_for

SPACE = "profiling"
HOSTS = f"127.0.0.1 localhost saccade-collector.{SPACE}.svc\n"
OWN = f"/saccade-test-{os.getpid()}"
VALUES = {"agent": {"podLabels": ["team", "app=app.kubernetes.io/name"], "settings": {
    "rate": 99, "interval": "1s", "budget": "50%", "totals": True, "include": [f"cgroup={OWN}"]}}}
ON_CLICKHOUSE = ("--set", "collector.replicas=3,collector.clickhouse.credentialsSecret=login,"
                 "collector.clickhouse.caSecret=ca,agent.sysAdmin=true,existingSecret=mine",
                 "--set-json", 'collector.clickhouse.shards=["clickhouse+https://a,b/saccade"]')


@pytest.fixture(scope="module")
def cluster(network, tmp_path_factory):
    made = Cluster(network, tmp_path_factory.mktemp("cluster"))
    try:
        made.start()
        made.helm("install", "saccade", CHART, "-n", SPACE, "--create-namespace", "-f", "-",
                  input=json.dumps(VALUES))
        yield made
    finally:
        made.stop()


def test_the_chart_passes_lint_and_the_server_takes_each_form(cluster):
    for flags in ((), ON_CLICKHOUSE, ("--set", "agent.enabled=false"),
                  ("--set", "collector.enabled=false,existingSecret=mine,"
                   "agent.settings.collector=https://elsewhere:7470")):
        cluster.helm("lint", "--strict", CHART, *flags)
        rendered = cluster.helm("template", "other", CHART, "-n", SPACE, *flags).stdout
        cluster.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", input=rendered)


@pytest.mark.parametrize("value, message", [
    ("collector.replicas=2", "cannot share SQLite"), ("agent.sysadmin=true", "sysadmin"),
    ("collector.enabled=false", "give agent.settings.collector")])
def test_values_that_cannot_work_are_refused(cluster, value, message):
    assert message in cluster.helm("template", CHART, "--set", value, status=1).stderr


def test_an_upgrade_keeps_the_tokens_and_the_certificate(cluster):
    before = cluster.secret(SPACE, "saccade-access")
    cluster.helm("upgrade", "saccade", CHART, "-n", SPACE, "--reuse-values")
    assert cluster.secret(SPACE, "saccade-access") == before and len(before) == 6
    assert "change of collector.names" in cluster.helm(
        "upgrade", "saccade", CHART, "-n", SPACE, "--set", "collector.names={192.0.2.7}",
        status=1).stderr


def test_the_agents_account_can_only_watch_pods(cluster):
    def rights(name):
        return {" ".join(line.split()) for line in cluster.kubectl(
            "auth", "can-i", "--list", f"--as=system:serviceaccount:{SPACE}:{name}").splitlines()}

    assert rights("saccade-agent") - rights("default") == {"pods [] [] [watch]"}


def deploy(cluster, tag):
    """Gives the Deployment's pod of that image, once it has one."""
    labels = {"app.kubernetes.io/name": "shop", "team": "payments"}
    spec = {"nodeName": NODE,
            "containers": [{"name": "server", "image": f"example.org:5000/shop:{tag}"}]}
    cluster.kubectl("apply", "-f", "-", input=json.dumps({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "check-out"},
        "spec": {"selector": {"matchLabels": labels},
                 "template": {"metadata": {"labels": labels}, "spec": spec}}}))
    return wait_for(lambda: [pod["metadata"] for pod in cluster.get("pods")["items"]
                             if pod["spec"]["containers"][0]["image"].endswith(tag)], 90)[0]


@contextlib.contextmanager
def running(cluster, start, pod):
    """A process in the cgroup of the pod's container, whose start is reported as a kubelet does."""
    container = secrets.token_hex(32)
    cluster.kubectl("patch", "pod", pod["name"], "--subresource=status", "-p", json.dumps(
        {"status": {"phase": "Running", "containerStatuses": [{
            "name": "server", "image": "x", "imageID": "x", "ready": True, "restartCount": 0,
            "containerID": f"containerd://{container}", "state": {"running": {}}}]}}))
    slice = f"kubepods-besteffort-pod{pod['uid'].replace('-', '_')}.slice"
    scope = f"{slice}/cri-containerd-{container}.scope"
    with cgroups.made(cgroups.mount(), slice, scope) as top:
        workload = profiles.start_workload(start, *cgroups.inside(top / scope))
        try:
            yield
        finally:
            workload.stop(status=-signal.SIGTERM)


def test_the_charts_pods_label_a_rollout_and_outlive_the_api_server(cluster, stages, network, start,
                                                                    tmp_path):
    def pod(kind, name):
        return Pod(cluster, stages["image"], cluster.get("-n", SPACE, kind, f"saccade-{name}"),
                   tmp_path / name)

    def ask(*question):
        return json.loads(stages["image"].sh(
            f"saccade {' '.join(question)} https://localhost:7470 --format json "
            "--token-file /tmp/read.token --ca-file /tmp/ca.crt", prefix=network))

    def samples(tag):
        return ask("report", f"--label version={tag}")["samples"]

    def status(url):
        return run(*network, "curl", "-sko/dev/null", "-w%{http_code}", url).stdout

    for name in ("read.token", "ca.crt"):
        (stages["image"] / "tmp" / name).write_bytes(cluster.secret(SPACE, "saccade-access")[name])
    collector, agent = pod("statefulset", "collector"), pod("daemonset", "agent")
    serving = start(*collector.command(HOSTS))
    serving.says("listening on https")
    profiling = start(*agent.command(HOSTS))
    profiling.says("watching the pods of the node 'node-1'")
    profiling.says("profiling with")

    first = deploy(cluster, "1.0")
    with running(cluster, start, first):
        wait_for(lambda: profiles.named(json.dumps(ask("report", "--label version=1.0"))))
        cluster.kill("kube-apiserver")
        profiling.says("cannot watch pods: .*keeping the 1 known ones")
        before = samples("1.0")
        wait_for(lambda: samples("1.0") > before + 300)
    cluster.start_api()
    wait_for(lambda: profiling.output().count("watching the pods") >= 2, 90)
    second = deploy(cluster, "1.1")
    with running(cluster, start, second):
        wait_for(lambda: samples("1.1") > 100, 90)

    keys = "pod,version,service,namespace,workload,workload_kind,container,team,app,host"
    rows = ask("report", "--label version!=", "--by", keys)["rows"]
    same = ("check-out", "default", "check-out", "Deployment", "server", "payments", "shop", NODE)
    assert {tuple(row[key] for key in keys.split(",")) for row in rows} == {
        (first["name"], "1.0", *same), (second["name"], "1.1", *same)}
    totals, = ask("report", "--service check-out --by service")["rows"]
    assert totals["totals:exact"]["cpu_seconds"] > 1
    assert "grant CAP_" not in profiling.output()
    assert {status(url) for each in (agent, collector) for _, url in each.probes()} == {"200"}

    serving.stop(signal.SIGKILL, -signal.SIGKILL)
    probes = dict(agent.probes())
    wait_for(lambda: status(probes["readinessProbe"]) == "503")
    assert status(probes["livenessProbe"]) == "200"
    profiling.stop()


def test_the_image_starts_a_collector_as_its_own_user(stages, network, start):
    image = stages["image"]
    user, group = image.user.split(":")
    collector = start(*network, *image.command(
        f"exec setpriv --reuid={user} --regid={group} --clear-groups {' '.join(image.default)}"))
    collector.says(f"listening on http://127.0.0.1:{image.port}")
    collector.stop()


def test_the_compose_file_is_valid_and_grants_what_the_chart_does(cluster, tmp_path):
    read = run(program("docker-compose"), "-f", ROOT / "deploy/compose/compose.yml", "config")
    services = yaml.safe_load(read.stdout)["services"]
    agent = cluster.get("-n", SPACE, "daemonset", "saccade-agent")["spec"]["template"]["spec"]
    assert services["agent"]["cap_add"] == agent["containers"][0]["securityContext"][
        "capabilities"]["add"]
    for mount in services["prometheus"]["volumes"] + services["grafana"]["volumes"]:
        if mount["type"] == "bind":
            run("cp", "-r", mount["source"], tmp_path)
    run(tool("promtool"), "check", "config", tmp_path / "prometheus.yml")
