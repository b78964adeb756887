"""Reads the output of `perf script -F period,event,ip,sym` for a recording with call chains."""
from collections import Counter, defaultdict

FIRST_KERNEL_ADDRESS = 1 << 63


def totals_by_function(script: str) -> dict[str, Counter[str]]:
    """For each event, charges its counts to the innermost user frame, as Saccade does."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in filter(str.strip, script.split("\n\n")):
        (count, event), *frames = (line.split(maxsplit=1) for line in sample.strip().splitlines())
        user = [name for address, name in frames if int(address, 16) < FIRST_KERNEL_ADDRESS]
        totals[event.strip().partition(":")[0]][user[0] if user else ""] += int(count)
    return dict(totals)
