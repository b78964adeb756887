import os

import pytest

pytest.register_assert_rewrite("harness", "roots", "cluster", "manual")

import image  # noqa: E402
from daemons import environment, profiling, start  # noqa: E402, F401
from harness import run, tool  # noqa: E402
from roots import Root  # noqa: E402


@pytest.fixture(scope="session")
def stages(profiling):
    built = image.build()
    yield built
    for root in built.values():
        root.remove()


@pytest.fixture(scope="session")
def packages(stages):
    return stages["builder"] / "source/build/packages"


@pytest.fixture(scope="session")
def installed(packages):
    """A fresh system with the three programs' packages. Tests change only copies of it."""
    root = Root("installed")
    root.put(packages, "packages")
    root.install("/packages/saccade_*.deb", "/packages/saccade-{agent,collector}_*.deb")
    yield root
    root.remove()


@pytest.fixture
def fresh(profiling):
    roots = []

    def make(like=None):
        roots.append(Root(f"fresh-{len(roots)}", like))
        return roots[-1]

    yield make
    for root in roots:
        root.remove()


@pytest.fixture(scope="module")
def network(profiling):
    """Goes before a command, which then has a loopback of this module's own."""
    name = f"saccade-deploy-{os.getpid()}"
    run(tool("ip"), "netns", "add", name)
    run("ip", "-n", name, "link", "set", "lo", "up")
    yield "nsenter", f"--net=/run/netns/{name}"
    run("ip", "netns", "delete", name)
