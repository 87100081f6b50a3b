"""What strict preference (W = 1) costs over hybrid order, by `matrix simulate`.

The models are InterComm, in both of the paper's scenarios, and random ones of its size. The paper
gives no durations and no size of a cache, so these are assumed: a component builds in 2 to 30
minutes, and each of its instances within a fifth of that. Times are simulated, so any build of
Soapstone on any machine gives the same figures.
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from matrix import MODELS, Instance, Model, combinations, random_model, walk

Json = dict[str, Any]
# The paper's run of InterComm: of 639 instances, 58 failed and 447 could not be tested.
FAILED = 58 / 639
BLOCKED = 447 / 639
FAILURES = ["none", "scattered", "as in the paper"]


class Bench:
    def __init__(self, soapstone: str, folder: Path) -> None:
        self.soapstone, self.folder = soapstone, folder

    def matrix(self, *words: str) -> Json | None:
        """Nothing if the constraints leave no way to build some component."""
        command = [self.soapstone, "matrix", *words, "--json", str(self.folder / "matrix.yaml")]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if "no version of" in done.stderr:
            return None
        done.check_returncode()
        return dict(json.loads(done.stdout))

    def instances(self, model: Model) -> list[Instance]:
        """Makes it the model that is simulated."""
        (self.folder / "matrix.yaml").write_text(yaml.safe_dump(model, sort_keys=False))
        plan = self.matrix("plan")
        covered = walk(model, plan)[0] if plan else set()
        return sorted(covered, key=lambda one: (one[0], sorted(one[1])))

    def simulate(self, rules: list[Json], *words: str) -> list[Json]:
        file = self.folder / "durations.json"
        file.write_text(json.dumps({"instances": rules}))
        return list((self.matrix("simulate", "--durations", str(file), *words) or {})["runs"])


def durations(instances: list[Instance], source: random.Random) -> list[Json]:
    usual: dict[str, float] = defaultdict(lambda: 120 * 15 ** source.random())
    return [
        {
            "component": name,
            "version": version,
            "needs": dict(needs),
            "build": round(usual[name] * source.uniform(0.8, 1.2)),
        }
        for (name, version), needs in instances
    ]


def failing(instances: list[Instance], kind: str, source: random.Random) -> set[Instance]:
    """Scattered failures are as many as the paper's. The others also block about as many."""
    if kind == "none":
        return set()
    if kind == "scattered":
        return {one for one in instances if len(one[1]) > 1 and source.random() < FAILED}
    needed = sorted({need for _, needs in instances for need in needs})
    while True:
        broken = set(source.sample(needed, source.randint(1, 6)))
        dead, more = set(), broken
        while more:
            dead |= more
            alive = {own for own, needs in instances if not needs & dead}
            more = {own for own, _ in instances} - alive - dead
        blocked = sum(bool(needs & dead) for _, needs in instances)
        if abs(blocked / len(instances) - BLOCKED) < 0.1:
            scattered = failing(instances, "scattered", source)
            return scattered | {one for one in instances if one[0] in broken}


def models(bench: Bench, count: int, source: random.Random) -> Iterator[tuple[str, Model]]:
    intercomm = yaml.safe_load((MODELS / "intercomm.yaml").read_text())
    for _ in range(count):
        yield "InterComm", intercomm
        yield "InterComm, mpfr and gmp first", {**intercomm, "prefer": ["mpfr", "gmp"]}
        while True:
            model = random_model(source, 15, (1, 4))
            if 580 <= combinations(model) <= 800 and 580 <= len(bench.instances(model)) <= 700:
                yield "random", model
                break


def show(title: str, rows: dict[str, list[list[Json]]]) -> None:
    """Each row has, for each draw, a run in hybrid order and one by preference for each size."""
    sizes = [run["workers"] for run in next(iter(rows.values()))[0][::2]]
    print(f"\n| {title} | " + " | ".join(f"{size} workers" for size in sizes) + " |")
    print("| --- " * (len(sizes) + 1) + "|")
    for name, draws in rows.items():
        over = [[runs[2 * at + 1]["overHybrid"] for runs in draws] for at in range(len(sizes))]
        cells = [f"{statistics.mean(own):+.0%} (worst {max(own):+.0%})" for own in over]
        print(f"| {name} | " + " | ".join(cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default="target/release/soapstone")
    parser.add_argument("--draws", type=int, default=5, help="of each model and kind of failure")
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--cache", default="32", help="prefixes that each worker keeps")
    parser.add_argument("--fetch", default="1m")
    parser.add_argument("--sweep", action="store_true", help="also try other caches and fetches")
    args = parser.parse_args()
    source = random.Random(args.seed)
    others = [("8", "1m"), ("16", "1m"), ("all", "1m"), ("32", "10s"), ("32", "5m")]
    rows: dict[str, list[list[Json]]] = defaultdict(list)
    swept: dict[str, list[list[Json]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.soapstone, Path(folder))
        for name, model in models(bench, args.draws, source):
            instances = bench.instances(model)
            for kind in FAILURES:
                rules, failed = durations(instances, source), failing(instances, kind, source)
                for rule, instance in zip(rules, instances, strict=True):
                    rule["outcome"] = "failed" if instance in failed else "passed"
                runs = bench.simulate(rules, "--cache", args.cache, "--fetch", args.fetch)
                assert all(run["counts"] == runs[0]["counts"] for run in runs)
                rows[f"{name}; {kind}"].append(runs)
                for cache, fetch in others if args.sweep and kind == "scattered" else []:
                    runs = bench.simulate(rules, "--cache", cache, "--fetch", fetch)
                    swept[f"{cache}; {fetch}"].append(runs)
    show("Model; failures", rows)
    every = [runs for draws in rows.values() for runs in draws]
    for label, first, figure in [
        ("hybrid: workers busy", 0, lambda run: run["busy"] / run["seconds"] / run["workers"]),
        ("hybrid: in order", 0, lambda run: run["conformance"]["mean"]),
        ("W = 1: in order", 1, lambda run: run["conformance"]["mean"]),
    ]:
        columns = zip(*(runs[first::2] for runs in every), strict=True)
        cells = [f"{statistics.mean(map(figure, column)):.0%}" for column in columns]
        print(f"| {label} | " + " | ".join(cells) + " |")
    over = [run["overHybrid"] for runs in every for run in runs[1::2]]
    print(f"\n{sum(one <= 0.24 for one in over)} of {len(over)} are within 24%")
    if swept:
        show("Cache; fetch", swept)


if __name__ == "__main__":
    main()
