"""The programs follow the kernel's own structures to a cgroup's path, and those change."""
import pytest

import guest_machine

ID = "0123456789abcdef" * 4
MOUNTS = {"v1": "-t cgroup -o none,name=systemd", "v2": "-t cgroup2"}
WORK = f"""
for path in shop.service docker/{ID} vault.service/inner secret.service; do
    mkdir -p /cgroup/$path
    sh -c "echo \\$\\$ >/cgroup/$path/cgroup.procs; exec timeout 1 sh -c 'while :; do :; done'"
done
exit 0
"""


@pytest.mark.parametrize("kernel, version", [(guest_machine.x86_kernels()[0], "v1"),
                                             (guest_machine.kernels()[-1], "v2")])
def test_cgroups_give_labels_and_can_be_excluded(kernel, version):
    results = guest_machine.run_all(kernel, {
        "record": f"mkdir /cgroup && mount {MOUNTS[version]} none /cgroup && saccade record "
                  "--rate 49 --exclude cgroup=/vault.service --exclude service=secret -- sh work",
        "report": "saccade report --by service --format json",
    }, files={"work": WORK.encode()})
    assert results["record"].status == 0, results["record"].err
    samples = {row["service"]: row["samples"] for row in results["report"].json()["rows"]}
    assert samples["shop"] > 20 and samples[ID[:12]] > 20
    assert not {"vault", "secret"} & set(samples)
