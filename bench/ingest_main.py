"""What a fleet costs one collector: 50,000 samples a second from 1,000 hosts, then a tenth of it.

Run on a quiet host, after scripts/build, and scripts/clickhouse for the stores that it brings:
Debian's server, and chdb, the current engine. Making the recordings takes root. A full run needs
about 20 GB of disk. Each fleet first sends its history as fast as the collector takes it. Then it
sends in real time, while the top functions of a service's last hour are asked for every 3 s.

Stacks, names, windows and event samples are real: each batch is a new draw from recordings of nine
workloads. The fleet is made up: its hosts, 50 services and a daemon, labels, build IDs, deploys,
restarts and losses. Services that share a workload share its functions' names, and no stack occurs
that the recordings lack.

The floor is decoding each batch and appending it to a file with fsync. The status is 1 if a goal
is missed, or if the store does not hold each acknowledged sample once.
"""
import argparse
import contextlib
import itertools
import json
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ingest_recordings import recordings
from ingest_run import SERVICES, STORES, Figures, Plan, measure
from servers import BUILD

GOAL_HOST_RATE = 50
GOAL_MIB = 512
GOAL_QUERY_SECONDS = 1
# With ClickHouse, whose own time is apart.
GOAL_SAMPLES_A_CORE = 200000
SAMPLES_A_CORE_DAY = 19 * 86400


def duration(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([smh])", text)
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 0s, 3m or 1h")
    return float(found[1]) * {"s": 1, "m": 60, "h": 3600}[found[2]]


def derived(f: Figures) -> Figures:
    stored = f["stored_bytes"] / f["acknowledged_samples"]
    return {"samples_a_core_second": 1e6 / f["history"]["cpu_us_a_sample"],
            "wire_bytes_a_sample": f["sent"]["bytes"] / f["sent"]["samples"],
            "stored_bytes_a_sample": stored, "stored_bytes_a_core_day": stored * SAMPLES_A_CORE_DAY,
            "over_floor": f["live"]["cpu_us_a_sample"] / f["floor"]["cpu_us_a_sample"]}


def misses(f: Figures) -> Iterator[str]:
    live, sent = f["live"], f["sent"]
    if live["samples_a_second"] < GOAL_HOST_RATE * f["hosts"]:
        yield f"{live['samples_a_second']:.0f} samples a second, not {GOAL_HOST_RATE * f['hosts']}"
    is_sqlite = f["store"] == "sqlite"
    if is_sqlite and f["peak_mib"] >= GOAL_MIB:
        yield f"{f['peak_mib']:.0f} MiB, not under {GOAL_MIB}"
    if not is_sqlite and f["samples_a_core_second"] < GOAL_SAMPLES_A_CORE:
        yield f"{f['samples_a_core_second']:.0f} samples a core, not {GOAL_SAMPLES_A_CORE}"
    for name, query in live["queries"].items():
        if is_sqlite and query["worst"] > GOAL_QUERY_SECONDS:
            yield f"{query['worst']:.2f} s for the {name} service, not {GOAL_QUERY_SECONDS}"
        if not query["samples"]:
            yield f"no samples for the {name} service"
    if f["stored_samples"] != f["acknowledged_samples"]:
        yield f"{f['stored_samples']} samples stored, of {f['acknowledged_samples']} acknowledged"
    if sent["refused"]:
        yield f"{sent['refused']} batches were refused"
    if sent["repeats_stored"]:
        yield f"{sent['repeats_stored']} repeated batches were not called duplicates"


def column(f: Figures) -> dict[str, str]:
    live, sent, past = f["live"], f["sent"], f["history"]
    cells = {
        "store": f["store"],
        "hosts": f"{f['hosts']:,}",
        "samples, event samples a second":
            f"{live['samples_a_second']:,.0f}, {live['events_a_second']:,.0f}",
        "a batch's kB, functions, frames":
            f"{sent['bytes'] / sent['batches'] / 1e3:.1f}, "
            f"{sent['functions'] / sent['batches']:.0f}, {sent['frames'] / sent['batches']:.0f}",
        "history: batches a second": f"{past['batches_a_second']:,.0f}",
        "history: µs a sample": f"{past['cpu_us_a_sample']:.2f}",
        "history: samples a core-second": f"{f['samples_a_core_second']:,.0f}",
        "history: database's µs a sample": f"{past['database_us_a_sample']:.2f}",
        "CPU with queries: cores": f"{live['cores']:.3f}",
        "the same, of the database": f"{live['database_cores']:.3f}",
        "CPU with queries: µs a sample": f"{live['cpu_us_a_sample']:.2f}",
        "floor: µs a sample, ratio to it":
            f"{f['floor']['cpu_us_a_sample']:.2f}, {f['over_floor']:.1f}",
        "peak MiB, and the database's": f"{f['peak_mib']:.0f}, {f['database_peak_mib']:.0f}",
        "upload: median, p99 ms":
            f"{1e3 * live['upload_median']:.1f}, {1e3 * live['upload_p99']:.1f}"}
    for name in SERVICES:
        query = live["queries"][name]
        cells[f"{name}: median, worst s"] = f"{query['median']:.3f}, {query['worst']:.3f}"
        cells[f"{name}: samples, rows"] = f"{query['samples']:,}, {query['rows']:,}"
    return cells | {
        "median: flame graph s": f"{f['stacks_seconds']:.2f}",
        "fleet, report by service: s": f"{f['fleet_seconds']:.2f}, {f['by_service_seconds']:.2f}",
        "bytes a sample: wire, stored":
            f"{f['wire_bytes_a_sample']:.1f}, {f['stored_bytes_a_sample']:.1f}",
        "MB stored a busy core and day": f"{f['stored_bytes_a_core_day'] / 1e6:.1f}",
        "samples acknowledged": f"{f['acknowledged_samples']:,}",
        "samples stored": f"{f['stored_samples']:,}",
        "batches late, repeated, dropped": f"{sent['late']}, {sent['repeated']}, {sent['dropped']}",
        "retries: 429 or 503, other": f"{sent['pushed_back']}, {sent['unanswered']}"}


def print_table(plan: Plan, fleets: list[Figures]) -> None:
    columns = [column(f) for f in fleets]
    for head in columns[0]:
        print(f"{head:32}", *(f"{cells[head]:>22}" for cells in columns))
    if plan.counters:
        print("Each window has six synthetic hardware counters.")
    if plan.history < 3600:
        print("The goals are for a full hour of history, and this run asked for less.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hosts", nargs="+", type=int, default=[1000, 100],
                        help="a fleet of each size, with a store of its own")
    parser.add_argument("--stores", nargs="+", choices=STORES, default=["sqlite", "clickhouse"],
                        help="each fleet is sent to each of these")
    parser.add_argument("--history", type=duration, default="1h")
    parser.add_argument("--head-start", type=duration, metavar="TIME",
                        help="backdate only this much of the history, and let the rest pass; "
                             "quicker on a host that can barely outrun the fleet")
    parser.add_argument("--duration", type=duration, default="3m", help="of the live part")
    parser.add_argument("--recordings", type=Path, metavar="DIR",
                        help="where they are kept; BUILD/recordings by default")
    parser.add_argument("--counters", action="store_true",
                        help="add six synthetic hardware counters to each window")
    parser.add_argument("--seed", type=int, default=1)
    store = parser.add_mutually_exclusive_group()
    store.add_argument("--keep", type=Path, metavar="DIR",
                       help="keep each store, as DIR/STORE-HOSTS")
    store.add_argument("--data", type=Path, metavar="DIR",
                       help="go on with kept stores, and send only the history that they lack")
    parser.add_argument("--collector-flags", type=shlex.split, default=[], metavar="'FLAG..'")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--build", type=Path, default=BUILD)
    args = parser.parse_args()
    if min(args.hosts) < 20 or args.duration < 10:
        parser.error("a fleet takes at least 20 hosts, and --duration at least 10s")
    for name in (f"{store}-{hosts}" for store in args.stores for hosts in args.hosts):
        if args.keep and (args.keep / name).exists():
            parser.error(f"{args.keep / name} exists; remove it, or go on with --data")
        if args.data and not (args.data / name).exists():
            parser.error(f"{args.data / name} is missing; make it with --keep")
    return args


def main() -> int:
    args = parse_arguments()
    for program in "bin/saccade-collector", "tools/fleet_load":
        if not (args.build / program).exists():
            sys.exit(f"{args.build / program} is missing; run scripts/build")
    plan = Plan(args.build, recordings(args.build, args.recordings or args.build / "recordings"),
                args.history, args.head_start or args.history, args.duration, args.seed,
                args.counters, args.collector_flags)
    fleets = []
    for hosts, store in itertools.product(args.hosts, args.stores):
        with contextlib.ExitStack() as stack:
            # Not in /tmp, which may be in memory, where fsync costs nothing.
            folder = args.keep or args.data or Path(
                stack.enter_context(tempfile.TemporaryDirectory(dir=args.build)))
            found = measure(plan, store, hosts, folder.resolve() / f"{store}-{hosts}")
        fleets.append(found | derived(found))
    missed = [f"{f['hosts']} hosts on {f['store']}: {miss}" for f in fleets for miss in misses(f)]
    if args.json:
        print(json.dumps({"history_seconds": plan.history, "synthetic_counters": plan.counters,
                          "seed": plan.seed, "fleets": fleets, "missed": missed}, indent=1))
    else:
        print_table(plan, fleets)
    for miss in missed:
        print(f"missed with {miss}", file=sys.stderr)
    return 1 if missed else 0
