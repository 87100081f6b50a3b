"""Times every command and the language server, on inputs of three sizes. Linux only.

    commands.py [--soapstone PATH] [--corpus PATH] [--only NAME] [--seed N] [--passes N] [--cpu]

The inputs are small, usual, and ten times the usual. They are made from the seed, and each command
is checked to have done its job. A time is the wall time of the whole process, or of a server's
answer. Growth is the tenfold time over the usual one, so about 10 is in step with the job. It needs
GNU time, Git and nginx. See docs/performance.md.
"""

import tempfile
from argparse import Namespace
from pathlib import Path
from random import Random
from statistics import median

import version_workloads
import workloads
from calls import Cost, shown
from dialogue import parser, table
from timing import Desk

WORKLOADS = workloads.WORKLOADS | version_workloads.WORKLOADS


def costs(given: Namespace, name: str, size: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).resolve() / f"{name}-{size}"
        folder.mkdir(parents=True)
        soapstone = str(Path(given.soapstone).resolve())
        desk = Desk(soapstone, folder, Random(f"{given.seed} {name} {size}"), given.corpus)
        WORKLOADS[name].work(desk, size)
        return desk.costs


def rows(given: Namespace, name: str) -> list[list[str]]:
    own, found = WORKLOADS[name], []
    sizes = [own.usual] if own.small == own.usual else [own.small, own.usual, 10 * own.usual]
    passes = [[costs(given, name, size) for _ in range(given.passes)] for size in sizes]
    for label in passes[0][0]:
        times = [
            median(one[label].cpu if given.cpu else one[label].wall for one in all_)
            for all_ in passes
        ]
        cells = [f"{time:.2f} s" if time >= 1 else shown(time) for time in times]
        peak = f"{median(one[label].mebibytes for one in passes[-1]):.0f}"
        if len(sizes) == 1:
            found.append([label, f"the {own.unit}", "", *cells, "", peak, ""])
        else:
            growth = f"{times[2] / times[1]:.1f}" if times[1] else ""
            found.append([label, f"{own.usual:,} {own.unit}", *cells, peak, growth])
    return found


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--corpus", type=Path, help="a folder of real contracts, to time too")
    options.add_argument("--only", action="append", choices=WORKLOADS, help="it may be repeated")
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--passes", type=int, default=1, help="give the median of so many")
    options.add_argument("--cpu", action="store_true", help="give CPU time, on a busy machine")
    options.add_argument("--keep", type=Path, help="a new folder that keeps one pass's inputs")
    given = options.parse_args()
    if given.keep and given.passes > 1:
        options.error("--keep takes one pass")
    names = [name for name in given.only or WORKLOADS if given.corpus or name != "corpus"]
    head = ["Command", "The usual input", "Small", "Usual", "Tenfold", "Its MiB", "Growth"]
    table(head, [row for name in names for row in rows(given, name)])


if __name__ == "__main__":
    main()
