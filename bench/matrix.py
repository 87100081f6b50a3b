"""Builds for each instance, with `matrix plan`'s own method and with the paper's greedy one.

Each plan is checked from its JSON alone. The floor is a count that no plan can beat: each
instance is built once, and each set of versions that a component needs takes a prefix of its own.
"""

import argparse
import json
import math
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

MODELS = Path(__file__).parents[1] / "crates/matrix/models"
Model = dict[str, Any]
Release = tuple[str, str]
Instance = tuple[Release, frozenset[Release]]


@dataclass
class Measured:
    instances: int
    builds: int
    floor: int
    seconds: float


def choices(need: Any) -> list[str]:
    return [need] if isinstance(need, str) else list(need["oneOf"])


def combinations(model: Model) -> int:
    """The instances that there would be with no constraint."""
    components = model["components"]

    def versions(need: Any) -> int:
        return sum(len(components[name]["versions"]) for name in choices(need))

    return sum(
        len(own["versions"]) * math.prod(versions(need) for need in own.get("needs", []))
        for own in components.values()
    )


def walk(model: Model, plan: dict[str, Any]) -> tuple[set[Instance], int]:
    """The instances that a plan covers, and the nodes of its prefix tree."""
    nodes: dict[tuple[int, Instance], int] = {}
    for configuration, chosen in zip(plan["configurations"], plan["choices"], strict=True):
        node = -1
        built: dict[str, str] = {}
        for name, version in configuration.items():
            needs = set()
            for need in model["components"][name].get("needs", []):
                (taken,) = [need] if isinstance(need, str) else {*choices(need)} & {*chosen[name]}
                needs.add((taken, built[taken]))
            built[name] = version
            node = nodes.setdefault((node, ((name, version), frozenset(needs))), len(nodes))
    return {instance for _, instance in nodes}, len(nodes)


def measure(soapstone: str, model: Model, method: str) -> Measured | None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "matrix.yaml")
        file.write_text(yaml.safe_dump(model, sort_keys=False))
        start = time.perf_counter()
        command = [soapstone, "matrix", "plan", str(file), "--json", "--method", method]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
    if "no version of" in done.stderr:
        return None
    done.check_returncode()
    plan = json.loads(done.stdout)
    covered, builds = walk(model, plan)
    assert (len(covered), builds) == (plan["instances"], plan["builds"])
    assert model.get("constraints") or len(covered) == combinations(model)
    needs = defaultdict(list)
    for (name, _), own in covered:
        needs[name].append(own)
    floor = max(len(covered), *(len(own) + len({*own} - {frozenset()}) for own in needs.values()))
    return Measured(len(covered), builds, floor, seconds)


def random_model(source: random.Random, count: int, versions: tuple[int, int]) -> Model:
    """Components that each need up to four things among the next few, with some constraints."""
    names = [f"c{number}" for number in range(count)]
    components: Model = {}
    for at, name in enumerate(names):
        below = names[at + 1 : at + 9]
        source.shuffle(below)
        needs: list[Any] = []
        for _ in range(source.randint(1, 4)):
            if len(below) > 1 and source.random() < 0.3:
                needs.append({"oneOf": [below.pop(), below.pop()]})
            elif below:
                needs.append(below.pop())
        listed = [str(number + 1) for number in range(source.randint(*versions))]
        components[name] = {"versions": listed, "needs": needs}
    forms = ["same({}, {})", "{} >= {}", "{} == 1 excludes {} == 1"]
    rules = [source.choice(forms).format(*source.sample(names, 2)) for _ in range(4)]
    return {"components": components, "constraints": rules[: source.randint(0, 4)]}


def large_models(source: random.Random) -> dict[str, Model]:
    def flat(top: int, needs: list[int]) -> Model:
        sizes = {f"c{at}": size for at, size in enumerate(needs)}
        below = {name: {"versions": list(range(size))} for name, size in sizes.items()}
        return {"components": {"app": {"versions": list(range(top)), "needs": [*below]}, **below}}

    deep = random_model(source, 60, (5, 9))
    while not 100_000 <= combinations(deep) <= 150_000:
        deep = random_model(source, 60, (5, 9))
    return {
        "five components of 10 versions": flat(10, [10] * 4),
        "100 versions on 1,000": flat(100, [1000]),
        "four of 22, constrained": {**flat(22, [22] * 3), "constraints": ["c0 <= c1"]},
        "60 components, deep": deep,
    }


def show(name: str, pairs: list[tuple[Measured, Measured]]) -> None:
    def spread(ratios: list[float]) -> str:
        mean = f"{statistics.mean(ratios):.2f}"
        return mean if len(ratios) == 1 else f"{mean} ({min(ratios):.2f} to {max(ratios):.2f})"

    own = [own.builds / own.instances for own, _ in pairs]
    cells = [
        name,
        f"{statistics.mean(own.instances for own, _ in pairs):,.0f}",
        spread(own),
        spread([greedy.builds / greedy.instances for _, greedy in pairs]),
        spread([own.floor / own.instances for own, _ in pairs]),
        f"{sum(ratio <= 1.5 for ratio in own)} of {len(own)}",
        f"{max(own.seconds for own, _ in pairs):.2f} s",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default="target/release/soapstone")
    parser.add_argument("--models", type=int, default=40, help="how many random ones")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--small", action="store_true", help="leave out the large models")
    args = parser.parse_args()
    source = random.Random(args.seed)

    def both(model: Model) -> list[tuple[Measured, Measured]]:
        own, greedy = (measure(args.soapstone, model, method) for method in ("shared", "greedy"))
        return [(own, greedy)] if own and greedy else []

    print("| Model | Instances | Shared | Greedy | Floor | At most 1.5 | Slowest |")
    print("| --- " * 7 + "|")
    for file in sorted(MODELS.glob("*.yaml")):
        show(file.stem, both(yaml.safe_load(file.read_text())))
    pairs: list[tuple[Measured, Measured]] = []
    while len(pairs) < args.models:
        model = random_model(source, 15, (1, 4))
        if 580 <= combinations(model) <= 800:
            pairs += [pair for pair in both(model) if 580 <= pair[0].instances <= 700]
    show("random, 15 components", pairs)
    if not args.small:
        for name, model in large_models(source).items():
            show(name, both(model))


if __name__ == "__main__":
    main()
