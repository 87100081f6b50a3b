"""Times `soapstone load` beside k6, against nginx on loopback. Linux only.

    load.py [--soapstone PATH] [--k6 PATH] [--passes N] [--users N] [--scale X] [--only cpu|memory]

Each tool makes the same calls with the same number of users, and checks the same three values in
each answer. k6 is timed twice: parsing the answer, and only searching its text, which is a weaker
check. The tools take turns, and each figure is the median of the passes. See docs/performance.md.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from calls import (
    BALANCE,
    HERE,
    Case,
    k6_script,
    measure,
    nginx,
    shown,
    soapstone_project,
    write_answer,
)

SIZE = 1_000
ROWS = 1_000
REQUESTS = 50_000
LENGTHS = (100_000, 1_000_000)

# Gives the command that makes so many requests, and expects this balance.
Tool = Callable[[int, str], list[str]]


@dataclass(frozen=True)
class Bench:
    folder: Path
    url: str
    users: int
    programs: argparse.Namespace

    def soapstone(self, requests: int, balance: str) -> list[str]:
        soapstone_project(self.folder, Case("", SIZE, ROWS), self.url, balance)
        load = ["--users", str(self.users), "--samples", str(requests)]
        return [self.programs.soapstone, "load", str(self.folder), *load]

    def k6(self, requests: int, balance: str, parses: bool = True) -> list[str]:
        case = Case("", SIZE, requests)
        script = k6_script(self.folder, case, self.url, balance, self.users, parses)
        return [self.programs.k6, *script]


def cpu(tools: dict[str, Tool], requests: int, passes: int) -> None:
    rounds = [
        [measure(tool(requests, BALANCE), should_pass=True) for tool in tools.values()]
        for _ in range(passes)
    ]
    print("| Tool | CPU for a request | Requests a CPU second | Soapstone's lead | Requests/s |")
    print("| --- |" + " ---: |" * 4)
    for name, costs in zip(tools, zip(*rounds, strict=True), strict=True):
        each = statistics.median(cost.cpu for cost in costs) / requests
        lead = each * requests / statistics.median(costs[0].cpu for costs in rounds)
        rate = requests / statistics.median(cost.wall for cost in costs)
        print(f"| {name} | {shown(each)} | {1 / each:,.0f} | {lead:.1f} | {rate:,.0f} |")


def memory(tools: dict[str, Tool], lengths: list[int]) -> None:
    print("| Tool |" + "".join(f" MiB for {length:,} requests |" for length in lengths))
    print("| --- |" + " ---: |" * len(lengths))
    for name, tool in tools.items():
        peaks = [measure(tool(length, BALANCE), should_pass=True).mebibytes for length in lengths]
        print(f"| {name} |" + "".join(f" {peak:.0f} |" for peak in peaks), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default=str(HERE.parent / "target/release/soapstone"))
    parser.add_argument("--k6", default="k6")
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--users", type=int, default=32)
    parser.add_argument("--scale", type=float, default=1, help="make this share of the requests")
    parser.add_argument("--only", choices=["cpu", "memory"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, nginx(Path(name)) as port:
        write_answer(Path(name) / "answer.xml", SIZE)
        bench = Bench(Path(name), f"http://127.0.0.1:{port}/answer.xml", arguments.users, arguments)
        tools: dict[str, Tool] = {
            "Soapstone": bench.soapstone,
            "k6, parsing": bench.k6,
            "k6, searching the text": partial(bench.k6, parses=False),
        }
        for tool in tools.values():
            measure(tool(arguments.users, "9.99"), should_pass=False)
        print("Each tool fails on a wrong value.\n")
        if arguments.only != "memory":
            cpu(tools, int(REQUESTS * arguments.scale), arguments.passes)
            print(flush=True)
        if arguments.only != "cpu":
            del tools["k6, parsing"]
            memory(tools, [int(length * arguments.scale) for length in LENGTHS])


if __name__ == "__main__":
    main()
