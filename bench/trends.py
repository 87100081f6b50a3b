"""How well `trend` finds slowdowns in seeded histories, and how long it takes.

    trends.py [--soapstone PATH] [--histories N] [--first-seed N]

See docs/performance.md.
"""

import json
import math
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from random import Random

from dialogue import Json, parser, table

COMMITS, NOISE, SLOWDOWN = 100, 0.05, 1.2
Noise = Callable[[Random], float]


def normal(rng: Random) -> float:
    return rng.gauss(1, NOISE)


def even(rng: Random) -> float:
    return rng.uniform(1 - NOISE, 1 + NOISE)


def spiky(rng: Random) -> float:
    return normal(rng) * (rng.uniform(1.3, 3) if rng.random() < 0.02 else 1)


# The noise, how often a commit is measured, and which figures it has.
KINDS: dict[str, tuple[Noise, int, list[str]]] = {
    "one figure, within ±5%": (even, 1, ["testTime"]),
    "one figure, standard deviation 5%": (normal, 1, ["testTime"]),
    "the same, with a spike in 2% of runs": (spiky, 1, ["testTime"]),
    "three runs, standard deviation 5%": (normal, 3, ["testTime"]),
    "three figures, standard deviation 5%": (normal, 1, ["testTime", "totalTime", "throughput"]),
}


def history(rng: Random, kind: str, commits: int, slow: int) -> list[Json]:
    noise, runs, figures = KINDS[kind]

    def figure(name: str, commit: int) -> float:
        seconds = noise(rng) * (SLOWDOWN if commit >= slow else 1)
        return 1 / seconds if name == "throughput" else seconds

    return [
        {"commit": str(commit), **{name: figure(name, commit) for name in figures}}
        for commit in range(commits)
        for _ in range(runs)
    ]


def regressions(soapstone: str, folder: Path, histories: list[list[Json]]) -> list[Json]:
    rows = [{**row, "name": str(at)} for at, own in enumerate(histories) for row in own]
    (folder / "results.json").write_text(json.dumps(rows))
    words = [soapstone, "trend", "results.json", "--json", "found.json"]
    subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL)
    return list(json.loads((folder / "found.json").read_text())["regressions"])


def best_possible(rows: list[Json]) -> int:
    """The likeliest commit for one who knows the noise, both levels, and that there is one step."""

    def misfit(value: float, level: float) -> float:
        return ((value / level - 1) / NOISE) ** 2 / 2 + math.log(level)

    gains = [misfit(row["testTime"], 1) - misfit(row["testTime"], SLOWDOWN) for row in rows]
    return min(enumerate(accumulate(gains, initial=0.0)), key=lambda one: one[1])[0]


def judged(soapstone: str, folder: Path, kind: str, seeds: range) -> list[str]:
    rngs = [Random(f"{kind} {seed}") for seed in seeds]
    planted = [rng.randrange(5, COMMITS - 5) for rng in rngs]
    slowed = [history(rng, kind, COMMITS, at) for rng, at in zip(rngs, planted, strict=True)]
    found = regressions(soapstone, folder, slowed)
    right = [one for one in found if int(one["commit"]) == planted[int(one["benchmark"])]]
    named = {
        one["benchmark"]
        for one in found
        if str(planted[int(one["benchmark"])]) in [one["commit"], *one["alternatives"]]
    }
    steady = regressions(soapstone, folder, [history(rng, kind, COMMITS, COMMITS) for rng in rngs])
    false = (len(found) - len(right) + len(steady)) / (2 * len(seeds) * COMMITS)
    if KINDS[kind] == (normal, 1, ["testTime"]):
        best = sum(best_possible(own) == at for own, at in zip(slowed, planted, strict=True))
        print(f"With {kind}, the best possible is {best / len(seeds):.1%}.\n")
    shares = [f"{len(own) / len(seeds):.1%}" for own in (right, named)]
    return [kind, *shares, f"{false:.2%}"]


def timed(soapstone: str, folder: Path, commits: int) -> list[str]:
    rows = history(Random(commits), [*KINDS][-1], commits, commits // 2)
    lines = [rows[0].keys(), *(map(str, row.values()) for row in rows)]
    (folder / "long.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    started = time.perf_counter()
    words = [soapstone, "trend", "long.csv", "--html", "long.html"]
    subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL)
    return [f"{commits:,}", f"{time.perf_counter() - started:.3f} s"]


def pinned(soapstone: str, folder: Path, service: str) -> list[str]:
    """Load-tests the real bank at twelve commits. From the ninth, one service has a delay."""
    for commit in range(12):
        slow = ["--slow", f"{service}=1ms"] * (commit >= 8)
        words = [soapstone, "demo", "--serve", "--fault", "none", "--out", "bank", *slow]
        with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE) as bank:
            assert bank.stdout and bank.stdout.readline()
            words = [soapstone, "load", "bank", "--users", "1", "--samples", "300"]
            words += ["--json", f"{service}/{commit:02}.json"]
            subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL)
            bank.terminate()
    words = [soapstone, "trend", service, "--json", "found.json"]
    subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL)
    found = json.loads((folder / "found.json").read_text())["regressions"]
    return [
        f"{service}, from 08",
        "; ".join(f"{one['service']} at {one['commit']}" for one in found),
    ]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--histories", type=int, default=1000)
    options.add_argument("--first-seed", type=int, default=100_000)
    given = options.parse_args()
    given.soapstone = str(Path(given.soapstone).resolve())
    seeds = range(given.first_seed, given.first_seed + given.histories)
    with tempfile.TemporaryDirectory() as name:
        rows = [judged(given.soapstone, Path(name), kind, seeds) for kind in KINDS]
        table(["Noise", "At the right commit", "Among those named", "False alarms"], rows)
        sizes = [timed(given.soapstone, Path(name), commits) for commits in (100, 10_000, 100_000)]
        table(["Commits", "To read, judge and draw"], sizes)
        delays = [pinned(given.soapstone, Path(name), one) for one in ("atm", "gate", "accounts")]
        table(["A delay of 1 ms in", "Regressions found"], delays)


if __name__ == "__main__":
    main()
