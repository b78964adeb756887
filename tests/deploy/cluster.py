"""A real control plane on a loopback of its own, and just enough of a kubelet."""
import base64
import json
import re
import shlex
import subprocess

import callers
from harness import ROOT, Daemon, require, run, wait_for

TOOLS = ROOT / "build/tools/kubernetes/bin"
CHART = ROOT / "deploy/helm/saccade"
NODE = "node-1"
ADMIN = "an-admins-token-for-this-test"


def program(name):
    require((TOOLS / name).exists(), f"{name}, which scripts/test gets with micromamba")
    return TOOLS / name


class Cluster:
    def __init__(self, network, folder):
        self.network, self.folder, self.daemons = network, folder, {}
        self.ca = callers.certificate(folder / "ca", "cluster")
        self.own = callers.certificate(folder / "api", "api", self.ca, callers.SERVER,
                                       ["localhost"])
        (folder / "users").write_text(f"{ADMIN},admin,1,system:masters\n")
        self.config = folder / "kubeconfig"
        self.config.write_text(json.dumps({
            "clusters": [{"name": "c", "cluster": {"server": "https://localhost:6443",
                                                   "certificate-authority": str(self.ca.cert)}}],
            "users": [{"name": "u", "user": {"token": ADMIN}}], "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]}))
        self.config.chmod(0o600)

    def launch(self, name, *flags):
        self.daemons[name] = Daemon((*self.network, program(name), *flags),
                                    self.folder / f"{name}.log")

    def start(self):
        self.launch("etcd", "--data-dir", self.folder / "etcd", "--unsafe-no-fsync")
        # Without that feature it gives bookmarks on any etcd. A restart has it again.
        self.start_api("--feature-gates=WatchList=false")
        self.launch("kube-controller-manager", "--kubeconfig", self.config, "--secure-port=0",
                    "--leader-elect=false", "--controllers=deployment,replicaset,serviceaccount")

    def start_api(self, *flags):
        signer = self.folder / "signer.key"
        if not signer.exists():
            run("openssl", "genrsa", "-out", signer, 2048)
        self.launch("kube-apiserver", *flags, "--etcd-servers=http://127.0.0.1:2379",
                    "--bind-address=127.0.0.1", "--advertise-address=192.0.2.1",
                    "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
                    "--authorization-mode=RBAC", f"--token-auth-file={self.folder}/users",
                    f"--tls-cert-file={self.own.cert}", f"--tls-private-key-file={self.own.key}",
                    "--service-account-issuer=https://localhost",
                    f"--service-account-key-file={signer}",
                    f"--service-account-signing-key-file={signer}")
        wait_for(lambda: subprocess.run(self.words("kubectl", "get", "--raw", "/readyz"),
                                        capture_output=True).returncode == 0, 120)

    def kill(self, name):
        process = self.daemons.pop(name).process
        process.kill()
        process.wait()

    def stop(self):
        for name in reversed(list(self.daemons)):
            self.kill(name)

    def words(self, name, *arguments):
        return [*self.network, "env", f"HOME={self.folder}", program(name), "--kubeconfig",
                self.config, *arguments]

    def kubectl(self, *arguments, **options):
        return run(*self.words("kubectl", *arguments), **options).stdout

    def helm(self, *arguments, **options):
        return run(*self.words("helm", *arguments), **options)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "-o", "json"))

    def secret(self, space, name):
        return {key: base64.b64decode(value)
                for key, value in self.get("-n", space, "secret", name)["data"].items()}


class Pod:
    """Runs a workload's one container in the image, with the user, capabilities and mounts of its
    spec. It shares the host's processes, so that signals reach it."""

    def __init__(self, cluster, image, workload, folder):
        self.cluster, self.image, self.folder = cluster, image, folder
        self.space, self.name = workload["metadata"]["namespace"], workload["metadata"]["name"]
        self.spec = workload["spec"]["template"]["spec"]
        self.container, = self.spec["containers"]
        self.security = self.spec.get("securityContext", {}) | self.container["securityContext"]
        folder.mkdir()

    def files(self, name, contents, mode=0o644):
        (self.folder / name).mkdir(exist_ok=True)
        for file, content in contents.items():
            (self.folder / name / file).write_bytes(content)
            (self.folder / name / file).chmod(mode)
        if "fsGroup" in self.security:
            run("chgrp", "-R", self.security["fsGroup"], self.folder / name)
            run("chmod", "g+rwxs", self.folder / name)
        return self.folder / name

    def volume(self, name):
        source = next((v for v in self.spec["volumes"] if v["name"] == name), {})
        if "configMap" in source:
            data = self.cluster.get("-n", self.space, "configmap", source["configMap"]["name"])
            return self.files(name, {key: text.encode() for key, text in data["data"].items()})
        if secret := source.get("secret"):
            data = self.cluster.secret(self.space, secret["secretName"])
            chosen = {item["path"]: data[item["key"]] for item in secret.get("items", ())}
            return self.files(name, chosen or data, secret["defaultMode"])
        if source.get("hostPath", {}).get("type") == "Directory":
            return source["hostPath"]["path"]
        return self.files(name, {})

    def mounts(self):
        for mount in self.container["volumeMounts"]:
            yield self.volume(mount["name"]), mount["mountPath"], mount.get("readOnly")
        if self.spec.get("automountServiceAccountToken", True):
            token = self.cluster.kubectl("-n", self.space, "create", "token",
                                         self.spec["serviceAccountName"],
                                         "--audience=https://localhost", f"--audience={'x' * 900}")
            assert len(token) > 1500, "as long as one that is bound to a pod and its node"
            yield (self.files("account", {"token": token.strip().encode(),
                                          "ca.crt": self.cluster.ca.cert.read_bytes()}),
                   "/run/secrets/kubernetes.io/serviceaccount", True)

    def command(self, hosts):
        fields = {"spec.nodeName": NODE, "status.podIP": "127.0.0.1",
                  "metadata.name": f"{self.name}-0"}
        variables = {v["name"]: fields[v["valueFrom"]["fieldRef"]["fieldPath"]]
                     for v in self.container["env"]}
        words = [re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], word)
                 for word in self.container["command"]]
        security = self.security
        assert security["capabilities"]["drop"] == ["ALL"] and security["readOnlyRootFilesystem"]
        assert not security.get("privileged") and not security["allowPrivilegeEscalation"]
        assert self.spec.get("hostPID") or not security["capabilities"].get("add")
        caps = "".join(f",+{name.lower()}" for name in security["capabilities"].get("add", ()))
        etc = self.files("etc", {"hosts": hosts.encode()})
        steps = [f"cd {self.image.path}", "mount --bind . .", "cd $PWD", "mount -t proc proc proc",
                 "mount -t sysfs -o ro sys sys", "mount --bind -o ro proc/sys proc/sys",
                 "mount -t tmpfs dev dev", "mknod -m 666 dev/null c 1 3",
                 "mknod -m 666 dev/urandom c 1 9", f"mount --bind {etc}/hosts etc/hosts"]
        for source, target, is_read_only in self.mounts():
            steps += [f"mkdir -p .{target}",
                      f"mount --rbind {'-o ro' * bool(is_read_only)} {source} .{target}"]
        steps += ["pivot_root . mnt", "umount -l /mnt", "mount -o remount,bind,ro /",
                  "exec env -i PATH=/usr/bin KUBERNETES_SERVICE_HOST=localhost "
                  f"KUBERNETES_SERVICE_PORT=6443 setpriv --no-new-privs --bounding-set=-all{caps} "
                  f"--reuid={security['runAsUser']} --regid={security['runAsGroup']} "
                  f"--clear-groups {shlex.join(words)}"]
        return (*self.cluster.network, "unshare", "--mount", "--uts", "--ipc", "--cgroup",
                "sh", "-ec", "\n".join(steps))

    def probes(self):
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            get = self.container[kind]["httpGet"]
            yield kind, f"{get['scheme'].lower()}://127.0.0.1:{ports[get['port']]}{get['path']}"
