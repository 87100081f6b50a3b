"""What coordination costs on simulated histories of the paper's size, and how that depends on the
assumptions. With --large, how long a real hub takes for hundreds of components.

Seeds up to 100 were used to fit the built-in history to the paper's Table II.
"""

import argparse
import contextlib
import json
import random
import socket
import subprocess
import tempfile
import time
import urllib.request
from typing import Any

PAPER = {
    "naive": 73.5,
    "eager": 592.4,
    "ad-hoc-max-reuse": 177.3,
    "ad-hoc-min-exposure": 575.3,
    "ad-hoc-coverage": 127.1,
    "coordinated-by-suite": 54.5,
}
CHANGES = [
    "share=0.1",
    "share=0.6",
    "share=1",
    "blind=0",
    "blind=0.3",
    "builds=0.1",
    "builds=2",
    "reach=0.5",
    "keep=0",
    "environments=0",
    "keep=0,environments=0",
    "save=0.1",
    "restore=1",
    "spread=0.5",
    "failures=0.3",
    "unseen=0.1",
]

Run = dict[str, Any]


def simulate(soapstone: str, *words: str) -> Run:
    command = [soapstone, "hub", "simulate", "--json", *words]
    run: Run = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    run["strategies"] = {totals["strategy"]: totals for totals in run["strategies"]}
    return run


def total(runs: list[Run], strategy: str, figure: str = "hours") -> float:
    return float(sum(run["strategies"][strategy][figure] for run in runs))


def share(runs: list[Run], strategy: str) -> float:
    return total(runs, strategy) / total(runs, "eager")


def late(runs: list[Run], suite: str) -> int:
    """How many faults coordination finds later than ad-hoc testing by more than that suite."""
    return sum((fault["delay"] or 0) > fault[suite] for run in runs for fault in run["faults"])


def compare(runs: list[Run]) -> None:
    print("| Strategy | Hours | Of eager | The paper's hours | Faults found | Mean exposure |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in runs[0]["strategies"]:
        faults = [fault["exposure"] for run in runs for fault in run["faults"]]
        times = [exposure[name] for exposure in faults if name in exposure]
        print(
            f"| {name} | {total(runs, name) / len(runs):.1f} | {share(runs, name):.2%} "
            f"| {PAPER.get(name, '')} | {len(times)} | {sum(times) / max(len(times), 1):.2f} h |"
        )
    print("\n| Use | Hours | Of eager |\n| --- | --- | --- |")
    uses = [run["strategies"]["coordinated"]["uses"] for run in runs]
    for use in dict.fromkeys(name for one in uses for name in one):
        hours = sum(one.get(use, 0) for one in uses)
        print(f"| {use} | {hours / len(runs):.1f} | {hours / total(runs, 'eager'):.2%} |")
    shares = sorted(share([run], "coordinated") for run in runs)
    delays = [fault["delay"] or 0 for run in runs for fault in run["faults"]]
    print(f"\nSingle histories: {shares[0]:.2%} to {shares[-1]:.2%} of eager.")
    print(f"{sum(one <= 0.045 for one in shares)} of {len(runs)} are within 4.5%.")
    print(f"Missed: {total(runs, 'coordinated', 'missed'):.0f}.")
    print(f"The longest delay after ad-hoc testing: {max(delays, default=0):.2f} h.")
    print(f"Later by more than the configuration's longest suite: {late(runs, 'longest_suite')}.")
    longest = max((fault["longest_suite"] for run in runs for fault in run["faults"]), default=0)
    print(f"Later by more than the longest suite of all: {sum(one > longest for one in delays)}.")
    print(f"Later by more than the failing suite: {late(runs, 'suite')}.")


def sensitivity(soapstone: str, seeds: list[str]) -> None:
    print("\n| Assumption | By suite | By sample | Missed | Late |")
    print("| --- | --- | --- | --- | --- |")
    for change in ["", *CHANGES]:
        words = ["--assume", change] if change else []
        runs = [simulate(soapstone, "--seed", seed, *words) for seed in seeds]
        print(
            f"| {change or 'the defaults'} | {share(runs, 'coordinated-by-suite'):.1%} "
            f"| {share(runs, 'coordinated'):.1%} | {total(runs, 'coordinated', 'missed'):.0f} "
            f"| {late(runs, 'longest_suite')} |"
        )


def large(soapstone: str, count: int, releases: int) -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def call(operation: str, **fields: Any) -> float:
        body, started = json.dumps(fields).encode(), time.monotonic()
        urllib.request.urlopen(f"http://{address}/api/{operation}", body).close()
        return 1000 * (time.monotonic() - started)

    def component(at: int) -> dict[str, Any]:
        needs = [{"component": [f"c{need}"]} for need in chance.sample(range(at), min(at, 2))]
        return {"name": f"c{at}", "needs": needs}

    chance, command = random.Random(1), [soapstone, "serve", "hub", "--listen", address]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([*command, "--state", folder], stderr=subprocess.DEVNULL) as hub,
    ):
        try:
            while hub.poll() is None:
                with contextlib.suppress(OSError):
                    call("getStatus")
                    break
                time.sleep(0.1)
            call("registerComponents", component=[component(at) for at in range(count)])
            order = [*range(count), *chance.choices(range(count), k=releases)]
            times = [
                call("publishRelease", component=f"c{at}", version=str(number))
                for number, at in enumerate(order)
            ][count:]
            tenth = releases // 10
            print(f"{count} components and {releases} releases, with every piece still open:")
            print(f"a release among the first tenth: {sum(times[:tenth]) / tenth:.1f} ms")
            print(f"a release among the last tenth: {sum(times[-tenth:]) / tenth:.1f} ms")
            print(f"can-i-deploy: {call('canIDeploy', component='c0', version='0'):.1f} ms")
            print(f"status: {call('getStatus'):.1f} ms")
        finally:
            hub.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default="target/release/soapstone")
    parser.add_argument("--first-seed", type=int, default=1001)
    parser.add_argument("--histories", type=int, default=100)
    parser.add_argument("--sensitivity", type=int, default=20, help="histories for each row")
    parser.add_argument("--large", action="store_true")
    args = parser.parse_args()
    if args.large:
        return large(args.soapstone, 300, 3000)
    seeds = [str(args.first_seed + at) for at in range(args.histories)]
    compare([simulate(args.soapstone, "--seed", seed) for seed in seeds])
    if args.sensitivity:
        sensitivity(args.soapstone, seeds[: args.sensitivity])


if __name__ == "__main__":
    main()
