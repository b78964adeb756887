"""The manual's commands, links and versions."""
import os
import re

import pytest

import manual
from harness import BUILD, ROOT, run, saccade, tool

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.accuracy
def test_the_tutorial_finds_its_slowdown(profiling, tmp_path):
    tool("redis-benchmark")
    steps = manual.script("ip link set lo up", 'sudo() { "$@"; }',
                          *manual.blocks("docs/tutorial.md"))
    shown = run("unshare", "--net", "bash", "-c", steps, cwd=tmp_path,
                env=dict(os.environ, PATH=f"{BUILD}/bin:{os.environ['PATH']}")).stdout
    print(shown[-4000:])
    compared, _, callers = shown.partition("status 3")
    assert re.search(r"(?m)^(?=.*!).*lpFind", compared)
    assert "hashTypeGetFromListpack" in callers
    assert "lpFind" in (tmp_path / "after.html").read_text()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"(?m)^#+ (.*)", prose(page))}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_all_that_names_the_version_agrees():
    version = saccade("--version").stdout.split()[1]
    for file, line in {"kernel/dkms.conf": f'PACKAGE_VERSION="{version}"',
                       "deploy/helm/saccade/Chart.yaml": f"appVersion: {version}",
                       "deploy/compose/compose.yml": f"saccade:{version}",
                       "docs/kubernetes.md": f"saccade:{version}"}.items():
        assert line in (ROOT / file).read_text(), file
