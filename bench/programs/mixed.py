"""Two threads make, parse, count and store web logs, for as many seconds as the argument says."""
import json
import random
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

ITEM = re.compile(r"\d+$")


def make_log() -> str:
    draw = random.randrange
    return json.dumps([{"user": draw(5000), "path": f"/items/{draw(900)}", "bytes": draw(1 << 20)}
                       for _ in range(2000)])


def rank(log: str) -> list[str]:
    totals: Counter[str] = Counter()
    for request in json.loads(log):
        totals[ITEM.findall(request["path"])[0]] += request["bytes"]
    return [item for item, _ in totals.most_common()]


def work(number: int, end: float) -> None:
    with open(f"top-{number}", "w") as file:
        while time.monotonic() < end:
            print(*rank(make_log())[:100], sep="\n", file=file, flush=True)


def main() -> None:
    end = time.monotonic() + float(sys.argv[1])
    with ThreadPoolExecutor() as pool:
        other = pool.submit(work, 1, end)
        work(0, end)
        other.result()


if __name__ == "__main__":
    main()
