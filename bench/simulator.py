"""Seeded architectures, suites and faults. See docs/performance.md."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from random import Random

from dialogue import Json

# A component, a port and a message type.
Kind = tuple[str, str, str]
Condition = Callable[[Json], bool]

COMPONENTS = 20
CLASSES = {"currency": 6, "country": 12, "channel": 3, "product": 8, "urgent": 2, "role": 4}
ORDERED = ["amount", "balance", "date"]

# The shares of the kinds of trigger. Only the first mix is the one that the network assumes.
MIXES = {
    "assumed": {"always": 15, "scenario": 20, "value": 35, "pair": 15, "scattered": 15},
    "coarse": {"always": 50, "scenario": 50},
    "values": {"value": 60, "pair": 40},
    "edges": {"threshold": 50, "extreme": 25, "window": 25},
    "hard": {"triple": 35, "scattered": 35, "value": 30},
}


@dataclass
class Fault:
    kind: Kind
    trigger: str
    holds: Condition
    # The ids of the samples that set it off.
    samples: set[str]


def kind_of(interaction: Json) -> Kind:
    return interaction["component"], interaction["port"], interaction["type"]


def kinds_of(sample: Json) -> list[Kind]:
    return [kind_of(interaction) for interaction in sample["interactions"]]


def value(rng: Random, column: str) -> str:
    if column in CLASSES:
        count = CLASSES[column]
        return f"{column[0]}{rng.choices(range(count), [1 / (1 + at) for at in range(count)])[0]}"
    if column == "date":
        return str(date(2020, 1, 1) + timedelta(rng.randrange(1500)))
    return f"{rng.lognormvariate(5, 1.5):.2f}"


class Architecture:
    """Each operation may call a few operations of later components."""

    def __init__(self, rng: Random, unobserved: float) -> None:
        self.rng = rng
        operations = [(at, op) for at in range(COMPONENTS) for op in range(rng.randint(2, 4))]
        self.entries = [one for one in operations if one[0] < COMPONENTS // 2]
        self.calls = {}
        for at, op in operations:
            later = [one for one in operations if one[0] > at]
            self.calls[at, op] = rng.sample(later, min(len(later), rng.randint(1, 3)))
        wires = sorted({(one[0], to[0]) for one, all_ in self.calls.items() for to in all_})
        self.hidden = set(rng.sample(wires, round(len(wires) * unobserved)))

    def serve(self, plan: list[Json], operation: tuple[int, int], caller: int | None) -> list[int]:
        """Adds a call's messages. Gives the position of its request, if any, and of its answer."""
        provider, own = operation[0], []

        def add(sender: int, way: str, received: list[int]) -> int:
            for at in received:
                plan[at]["next"].append(len(plan))
            plan.append(
                {
                    "component": f"c{sender}",
                    "port": f"c{provider}",
                    "type": f"op{operation[1]}.{way}",
                    "observable": (caller, provider) not in self.hidden,
                    "next": [],
                }
            )
            return len(plan) - 1

        if caller is not None:
            own.append(add(caller, "input", []))
        received = list(own)
        for callee in self.calls[operation]:
            if len(plan) < 12 and self.rng.random() < 0.5:
                request, answer = self.serve(plan, callee, provider)
                for at in received:
                    plan[at]["next"].append(request)
                received.append(answer)
        return [*own, add(provider, "output", received)]


def suite(rng: Random, scenarios: int, rows: int, unobserved: float = 0.0) -> list[Json]:
    """About `rows` samples for each scenario, with costs whose mean is one."""
    architecture, samples = Architecture(rng, unobserved), list[Json]()
    for scenario in range(scenarios):
        plan: list[Json] = []
        architecture.serve(plan, rng.choice(architecture.entries), None)
        columns = sorted(rng.sample([*CLASSES, *ORDERED], rng.randint(3, 5)))
        cost = len(plan) * rng.lognormvariate(0, 1)
        for row in range(max(1, round(rows * rng.lognormvariate(-0.32, 0.8)))):
            name = f"s{scenario}/{row + 1}"
            values = {column: value(rng, column) for column in columns}
            interactions = [
                {**one, "id": f"{name}#{at}", "next": [f"{name}#{to}" for to in one["next"]]}
                for at, one in enumerate(plan)
            ]
            samples.append(
                {
                    "id": name,
                    "scenario": f"s{scenario}",
                    "cost": cost * rng.lognormvariate(0, 0.2),
                    "values": {**values, "reference": f"R{rng.getrandbits(48):x}"},
                    "interactions": interactions,
                }
            )
    mean = sum(sample["cost"] for sample in samples) / len(samples)
    return [{**sample, "cost": sample["cost"] / mean} for sample in samples]


def condition(rng: Random, trigger: str, own: list[Json]) -> Condition | None:
    """When a defect shows, among the samples that have its kind of message."""
    chosen = rng.choice(own)
    classes = [column for column in chosen["values"] if column in CLASSES]
    ordered = [column for column in chosen["values"] if column in ORDERED]
    if trigger == "always":
        return lambda _: True
    if trigger == "scenario":
        name = rng.choice(sorted({sample["scenario"] for sample in own}))
        return lambda sample: bool(sample["scenario"] == name)
    if trigger == "scattered":
        rate = 10 ** rng.uniform(-2, -0.7)
        ids = {sample["id"] for sample in own if rng.random() < rate}
        return lambda sample: sample["id"] in ids
    if count := {"value": 1, "pair": 2, "triple": 3}.get(trigger):
        columns = rng.sample(classes, min(count, len(classes)))
        seen = {tuple(sample["values"].get(column) for column in columns) for sample in own}
        # A rare value is as likely to be mishandled as a common one.
        wanted = rng.choice(sorted(one for one in seen if None not in one))
        return (
            (lambda sample: tuple(sample["values"].get(one) for one in columns) == wanted)
            if len(columns) == count
            else None
        )
    if not ordered:
        return None
    column = rng.choice(ordered)
    values = [sample["values"][column] for sample in own if column in sample["values"]]
    values.sort(key=str if column == "date" else float)
    width = 1 if trigger == "extreme" else max(1, round(len(values) * rng.uniform(0.02, 0.15)))
    ends = [0, len(values) - width]
    start = rng.randint(*ends) if trigger == "window" else rng.choice(ends)
    inside = set(values[start : start + width])
    return lambda sample: sample["values"].get(column) in inside


def faults(rng: Random, samples: list[Json], mix: str, count: int) -> list[Fault]:
    """Each is in another kind of message, and some sample sets it off."""
    having: dict[Kind, list[Json]] = {}
    for sample in samples:
        for kind in dict.fromkeys(kinds_of(sample)):
            having.setdefault(kind, []).append(sample)
    found: dict[Kind, Fault] = {}
    while len(found) < count:
        [trigger], ids = rng.choices(list(MIXES[mix]), list(MIXES[mix].values())), set[str]()
        while not ids:
            component = rng.choice(sorted({kind[0] for kind in having}))
            kind = rng.choice([kind for kind in having if kind[0] == component])
            if holds := condition(rng, trigger, having[kind]):
                ids = {sample["id"] for sample in having[kind] if holds(sample)}
                found |= {kind: Fault(kind, trigger, holds, ids)} if ids else {}
    return list(found.values())
