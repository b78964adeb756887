"""With counters, `diff` says why a function costs more."""
import json

import pytest

import guest_machine
from guest_machine import USUAL_EVENTS, Boot

# Time in the kernel is then a stall; see quirks.c.
RECORD = f"LD_PRELOAD=/lib/quirks.so QUIRK_KERNEL_STALLS=1 saccade record --rate 997 {USUAL_EVENTS}"
COMMANDS = {"before": f"{RECORD} -o before -- changes 300",
            "after": f"{RECORD} -o after -- changes 200 worse",
            "diff": "saccade diff before after --work-before 300 --work-after 200 --format json"}
BOOTS = {"diff": Boot(guest_machine.run_all, guest_machine.kernels()[0], COMMANDS)}


def test_more_work_is_told_from_more_stalls():
    guest = BOOTS["diff"].result()
    assert [guest[name].status for name in COMMANDS] == [0, 0, 3], [guest[n].err for n in COMMANDS]
    rows = {row["function"]: row for row in json.loads(guest["diff"].out)["rows"]}
    print({name: (rows[name]["change"], rows[name]["metrics_after"]["ipc"])
           for name in ("grows", "stalls", "steady")})
    assert {name: row["verdict"] for name, row in rows.items() if row["regression"]} == {
        "grows": "more_work", "stalls": "more_stalls"}
    assert rows["grows"]["change"]["value"] == pytest.approx(1, abs=0.3)
