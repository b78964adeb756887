"""Fresh Debian systems in folders, which stand in for new machines and for containers."""
import functools
import os
import shutil
import subprocess
from pathlib import Path

from harness import ROOT, require, run, tool

FOLDER = ROOT / "build/deploy"
SUITE = "bookworm"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SITE_AUTHORITIES = "/etc/site-authorities.pem"
# Mounts are made in a namespace of each command's own, so none is left when a root is removed.
ENTER = """root=$1; shift
mount --bind "$root" "$root"
for top in proc sys dev; do mount --rbind /$top "$root/$top"; done
exec chroot "$root" "$@"
"""


@functools.cache
def site():
    """How this site reaches Debian's and npm's packages."""
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    return proxies | {"npm_config_registry": run("npm", "config", "get", "registry").stdout.strip(),
                      "NODE_EXTRA_CA_CERTS": SITE_AUTHORITIES}


def sources():
    listed = run("apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)",
                 "Origin: Debian").stdout.split()
    found = dict(zip(listed[1::2], listed[::2]))
    require(SUITE in found, "Debian 12's apt sources")
    return {suite: url for suite, url in found.items() if suite in (SUITE, f"{SUITE}-security")}


@functools.cache
def base():
    """It is kept between runs, and nothing is ever installed in it."""
    path, draft = FOLDER / "base", FOLDER / "base.draft"
    if not path.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        subprocess.run(["unshare", "--mount", tool("debootstrap"), "--variant=minbase", SUITE,
                        draft, sources()[SUITE]], check=True, stdout=subprocess.DEVNULL)
        (draft / "etc/apt/sources.list").write_text(
            "".join(f"deb {url} {suite} main\n" for suite, url in sources().items()))
        # As Debian's images have them.
        (draft / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
        (draft / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        (draft / "usr/sbin/policy-rc.d").chmod(0o755)
        draft.rename(path)
    return path


class Root:
    def __init__(self, name, like=None):
        self.path = FOLDER / name
        self.remove()
        run("cp", "-a", like.path if like else base(), self.path, timeout=900)
        for file in ("/etc/resolv.conf", "/etc/hosts"):
            shutil.copy(file, self / file)
        shutil.copy("/etc/ssl/certs/ca-certificates.crt", self / SITE_AUTHORITIES)

    def __truediv__(self, inner):
        return self.path / str(inner).lstrip("/")

    def command(self, script):
        variables = {"PATH": PATH, "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive"} | site()
        return ("unshare", "--mount", "sh", "-ec", ENTER, "sh", self.path, "/usr/bin/env", "-i",
                *(f"{name}={value}" for name, value in variables.items()), "bash", "-ec", script)

    def sh(self, script, status=0, prefix=()):
        return run(*prefix, *self.command(script), status=status, timeout=1500).stdout

    def install(self, *packages):
        self.sh(f"apt-get -qq update; apt-get -qq install --no-install-recommends "
                f"{' '.join(packages)}")

    def put(self, source, inner):
        (self / inner).parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-a", source, self / inner)

    def remove(self):
        run("rm", "-rf", "--one-file-system", self.path, timeout=900)


def export_tree(to):
    """The files that a commit of the working tree would have."""
    names = run("git", "-c", f"safe.directory={ROOT}", "-C", ROOT, "ls-files", "-z", "--cached",
                "--others", "--exclude-standard").stdout.split("\0")
    for name in filter(lambda name: name and (ROOT / name).exists(), names):
        Path(to, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path(to, name))
