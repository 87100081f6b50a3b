"""Whom the Scheduler blames when half the wires are unobserved, and how sure it should be.

    blame.py [--soapstone PATH] [--seeds N] [--first-seed N]

See docs/performance.md.
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from random import Random
from statistics import mean

from dialogue import Json, dialogue, parser, table
from simulator import MIXES, Condition, Fault, Kind, faults, kind_of, kinds_of, suite

# The Scheduler is not told which of these is true.
SPREADS = [0.6, 0.8, 1.0]
BINS = [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1.01]


@dataclass
class Case:
    is_distinct: bool
    is_first: bool
    # Each suspect's probability, and whether it is guilty.
    claims: list[tuple[float, bool]]


def downstream(sample: Json, kind: Kind, rng: Random | None, spread: float) -> set[str]:
    """The observed interactions that fail when one kind does. Without `rng`, all that may."""
    by_id = {one["id"]: one for one in sample["interactions"]}
    failing = {name for name, one in by_id.items() if kind_of(one) == kind}
    for name, one in by_id.items():
        if name in failing and not one["observable"]:
            failing |= {to for to in one["next"] if not rng or rng.random() < spread}
    return {name for name in failing if by_id[name]["observable"]}


def is_distinct(samples: list[Json], fault: Fault, failures: dict[str, set[str]]) -> bool:
    """Whether no other component could fail in the same places, with a trigger as simple."""
    failed = [sample for sample in samples if failures[sample["id"]]]
    scenarios = {sample["scenario"] for sample in failed}
    conditions: list[Condition] = [fault.holds, lambda _: True]
    conditions += [lambda sample: sample["scenario"] in scenarios] * (len(scenarios) == 1)
    return not any(
        all(failures[one["id"]] <= downstream(one, kind, None, 1) for one in failed)
        and any(
            {one["id"] for one in samples if kind in kinds_of(one) and holds(one)} <= fault.samples
            and all(map(holds, failed))
            for holds in conditions
        )
        for kind in set(kinds_of(failed[0]))
        if kind[0] != fault.kind[0]
    )


def case(soapstone: str, spread: float, seed: int) -> Case:
    rng = Random(f"blame {spread} {seed}")
    samples, failures = suite(rng, 40, 15, unobserved=0.5), dict[str, set[str]]()
    while not any(failures.values()):
        [fault] = faults(rng, samples, rng.choice(list(MIXES)), 1)
        failures = {
            one["id"]: downstream(one, fault.kind, rng, spread)
            if one["id"] in fault.samples
            else set()
            for one in samples
        }
    verdicts = {
        one["id"]: "fail" if one["id"] in failures[sample["id"]] else "pass"
        for sample in samples
        for one in sample["interactions"]
        if one["observable"]
    }
    with dialogue(soapstone, {"samples": samples}) as scheduler:
        suspects = scheduler.ask({"verdicts": verdicts})["suspects"]
    return Case(
        is_distinct(samples, fault, failures),
        suspects[0]["component"] == fault.kind[0],
        [(one["probability"], kind_of(one) == fault.kind) for one in suspects],
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=500)
    options.add_argument("--first-seed", type=int, default=1000)
    given = options.parse_args()
    seeds, rows, claims = range(given.first_seed, given.first_seed + given.seeds), [], []
    with ProcessPoolExecutor() as pool:
        for spread in SPREADS:
            cases = list(pool.map(partial(case, given.soapstone, spread), seeds))
            distinct = [one for one in cases if one.is_distinct]
            firsts = [f"{mean(one.is_first for one in own):.1%}" for own in (distinct, cases)]
            rows.append([str(spread), f"{len(distinct)} of {len(cases)}", *firsts])
            claims += [claim for one in cases for claim in one.claims]
    table(["True spread", "Cases that can be told apart", "First in those", "First in all"], rows)
    rows, error = [], 0.0
    for least, most in pairwise(BINS):
        if own := [claim for claim in claims if least <= claim[0] < most]:
            stated, true = mean(claim[0] for claim in own), mean(claim[1] for claim in own)
            rows.append([f"from {least:.0%}", str(len(own)), f"{stated:.1%}", f"{true:.1%}"])
            error += abs(stated - true) * len(own) / len(claims)
    table(["Stated", "Suspects", "Mean stated", "Guilty"], rows)
    print(f"Expected calibration error: {error:.3f}")


if __name__ == "__main__":
    main()
