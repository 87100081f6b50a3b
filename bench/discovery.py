"""How soon each order exposes faults: on the simulator, or on the example bank.

    discovery.py [--soapstone PATH] [--seeds N] [--first-seed N] [--bank]

See docs/performance.md.
"""

import json
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from statistics import mean

from dialogue import Json, dialogue, parser, table
from orders import fixed_orders
from simulator import COMPONENTS, MIXES, Fault, faults, kind_of, suite

POLICIES = {
    "`or`, max-fitness": ["--model", "or", "--policy", "max-fitness"],
    "`or`, max-entropy": ["--model", "or", "--policy", "max-entropy"],
    "`or`, min-fitness": ["--model", "or", "--policy", "min-fitness"],
    "**`causal`, discover**": [],
}
KNOWLEDGE = [
    "structure and values",
    "and durations, and changes in half the runs",
    "and the last run's failures",
]
# The usual fixed orders do not look at values. This one does, and is compared apart.
RIVAL = "changed first, by values"

# For each order, each fault's cost and its share of APFD.
Scores = dict[str, list[tuple[float, float]]]


def scheduled(soapstone: str, context: Json, planted: list[Fault], name: str) -> Iterator[Json]:
    samples = {sample["id"]: sample for sample in context["samples"]}
    with dialogue(soapstone, context, *POLICIES[name]) as scheduler:
        verdicts: Json = {}
        while chosen := scheduler.ask({"verdicts": verdicts})["next"]:
            yield (sample := samples[chosen[0]])
            failing = {fault.kind for fault in planted if sample["id"] in fault.samples}
            verdicts = {
                one["id"]: "fail" if kind_of(one) in failing else "pass"
                for one in (sample["interactions"] if failing else [])
            } or {sample["id"]: "pass"}


def score(
    order: Iterable[Json], planted: list[Fault], costs: dict[str, float]
) -> list[tuple[float, float]]:
    left, spent, found = list(planted), 0.0, []
    for position, sample in enumerate(order):
        spent += costs[sample["id"]]
        exposed = [fault for fault in left if sample["id"] in fault.samples]
        found += [(spent, 1 - (position + 0.5) / len(costs))] * len(exposed)
        if not (left := [fault for fault in left if fault not in exposed]):
            return found
    raise SystemExit("an order left samples out")


def compare(soapstone: str, context: Json, planted: list[Fault], rng: Random) -> Scores:
    """With no costs known, every sample counts as one."""
    costs = {sample["id"]: sample.get("cost", 1.0) for sample in context["samples"]}
    orders: dict[str, Iterable[Json]] = {**fixed_orders(context, rng)}
    orders |= {name: scheduled(soapstone, context, planted, name) for name in POLICIES}
    return {name: score(order, planted, costs) for name, order in orders.items()}


def contexts(samples: list[Json], changed: list[str], failed: set[str]) -> list[Json]:
    """One for each level of knowledge."""
    plain = [{key: one[key] for key in one if key != "cost"} for one in samples]
    known = [{**one, "last": "fail"} if one["id"] in failed else one for one in samples]
    return [
        {"changed": [], "samples": plain},
        {"changed": changed, "samples": samples},
        {"changed": changed, "samples": known},
    ]


def simulated(soapstone: str, mix: str, seed: int) -> list[Scores]:
    rng = Random(f"{mix} {seed}")
    samples = suite(rng, 80, 50)
    mended, *planted = faults(rng, samples, mix, 1 + rng.randint(1, 4))
    # A change names most of the faulty components, and two others.
    changed = {fault.kind[0] for fault in planted if rng.random() < 0.9}
    changed |= {f"c{at}" for at in rng.sample(range(COMPONENTS), 2)}
    changed &= {one["component"] for sample in samples for one in sample["interactions"]}
    # The last run had a fault that is mended now, and a quarter of those that are there today.
    failed = mended.samples.union(*(fault.samples for fault in planted if rng.random() < 0.25))
    known = contexts(samples, sorted(changed) if seed % 2 else [], failed)
    return [compare(soapstone, context, planted, rng) for context in known]


def bank(soapstone: str) -> list[list[Scores]]:
    """Runs the bank with each fault to see which samples fail, and replays that for each order."""

    def demo(*words: str) -> str:
        command = [soapstone, "demo", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    with tempfile.TemporaryDirectory() as folder:
        image, report, planted = Path(folder, "image.json"), Path(folder, "report.json"), []
        demo("--fault", "none", "--image", str(image))
        samples = json.loads(image.read_text())["samples"]
        for line in demo("--list").splitlines():
            demo("--fault", line.split()[0], "--json", str(report))
            ran = json.loads(report.read_text())
            failing = {sample["id"] for sample in ran["samples"] if sample["verdict"] == "fail"}
            planted.append(Fault(kind_of(ran["suspects"][0]), line, lambda _: True, failing))
    usual = mean(sample["cost"] for sample in samples)
    samples = [{**sample, "cost": sample["cost"] / usual} for sample in samples]
    return [
        [
            compare(soapstone, context, [fault], Random(f"{at} {turn}"))
            for context in contexts(samples, [fault.kind[0]][: turn % 2], set())[:2]
        ]
        for at, fault in enumerate(planted)
        for turn in range(2)
    ]


def show(runs: dict[str, list[list[Scores]]]) -> None:
    """Mean costs, in sample-times, with a column for each group of runs."""
    everything = [run for group in runs.values() for run in group]
    groups = {**runs, "all": everything} if len(runs) > 1 else runs
    for level, knowledge in enumerate(KNOWLEDGE[: len(everything[0])]):
        costs = {
            name: [
                mean(cost for run in own for cost, _ in run[level][name]) for own in groups.values()
            ]
            for name in everything[0][level]
        }
        rows = []
        for name, own in costs.items():
            apfd = mean(share for run in everything for _, share in run[level][name])
            rows.append([name, *(f"{cost:,.1f}" for cost in own), f"{apfd:.3f}"])
        fixed = [own for name, own in costs.items() if name not in POLICIES and name != RIVAL]
        for label, rivals in [
            ("the best fixed order", fixed),
            ("the one by values", [costs[RIVAL]]),
        ]:
            ratios = [
                min(others) / own
                for own, *others in zip(costs[[*POLICIES][-1]], *rivals, strict=True)
            ]
            rows.append([f"times sooner than {label}", *(f"{one:.2f}" for one in ratios), ""])
        table([f"Known: {knowledge}", *groups, "APFD"], rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=40)
    options.add_argument("--first-seed", type=int, default=1000)
    options.add_argument("--bank", action="store_true")
    given = options.parse_args()
    if given.bank:
        return show({"the bank": bank(given.soapstone)})
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    with ProcessPoolExecutor() as pool:
        show({mix: [*pool.map(partial(simulated, given.soapstone, mix), seeds)] for mix in MIXES})


if __name__ == "__main__":
    main()
