"""The OR network of a context, in pyAgrum."""

from collections.abc import Iterable
from itertools import pairwise, product
from random import Random

import pyagrum as gum
from dialogue import Json


def random_context(rng: Random, samples: int, size: int = 4, components: int = 4) -> Json:
    """Up to 200 scenarios, each of ten samples or more."""
    all_: list[Json] = []
    for at in range(samples):
        if at % max(10, samples // 200) == 0:
            kinds = [
                (rng.randrange(components), rng.randrange(2), rng.randrange(2)) for _ in range(size)
            ]
            scenario = f"s{at}"
        interactions = [
            {
                "id": f"m{at * size + slot}",
                "component": f"c{component}",
                "port": f"p{port}",
                "type": f"t{kind}",
                "prior": round(rng.uniform(0.1, 1.9) / (samples * size + 1), 12),
            }
            for slot, (component, port, kind) in enumerate(kinds)
        ]
        values = {"currency": f"k{rng.randrange(6)}", "amount": str(rng.randrange(10**5))}
        all_.append(
            {
                "id": f"{scenario}/{at}",
                "scenario": scenario,
                "values": values,
                "interactions": interactions,
            }
        )
    return {"samples": all_}


class Network:
    def __init__(self, context: Json, spread: float = 0.8) -> None:
        self.net = gum.BayesNet()
        self.evidence: Json = {"system": 1}
        below: dict[str, dict[str, None]] = {}
        for sample in context["samples"]:
            for one in sample["interactions"]:
                causes = [
                    other["id"]
                    for other in sample["interactions"]
                    if one["id"] in other.get("next", []) and not other.get("observable", True)
                ]
                self.add(one["id"], causes, one["prior"], spread)
                port = f"{one['component']}/{one['port']}"
                path = ["system", one["component"], port, f"{port}/{one['type']}", one["id"]]
                for parent, child in pairwise(path):
                    below.setdefault(parent, {})[child] = None
            self.any(sample["id"], [one["id"] for one in sample["interactions"]])
        self.elements = [name for name in below if name != "system"]
        for name in [*sorted(self.elements, key=lambda name: -name.count("/")), "system"]:
            self.any(name, list(below[name]))

    def add(self, name: str, causes: list[str], prior: float = 0.0, spread: float = 1.0) -> None:
        self.net.add(gum.LabelizedVariable(name, "", 2))
        for cause in causes:
            self.net.addArc(cause, name)
        for states in product([0, 1], repeat=len(causes)):
            passes = (1 - prior) * (1 - spread) ** sum(states)
            self.net.cpt(name)[dict(zip(causes, states, strict=True))] = [passes, 1 - passes]

    def any(self, name: str, parts: list[str]) -> None:
        """A tree of small ORs, since one wide table would not fit in memory."""
        if len(parts) > 2:
            self.any(f"{name}<", parts[: len(parts) // 2])
            self.any(f"{name}>", parts[len(parts) // 2 :])
            parts = [f"{name}<", f"{name}>"]
        self.add(name, parts)

    def tell(self, request: Json) -> None:
        self.evidence |= {
            name: int(word == "fail") for name, word in request.get("verdicts", {}).items()
        }
        self.evidence |= {name: [1 - b, b] for name, b in request.get("beliefs", {}).items()}

    def posteriors(self, names: Iterable[str]) -> dict[str, float]:
        """One query, which leaves out the samples that it does not ask about."""
        engine, wanted = gum.LazyPropagation(self.net), list(names)
        engine.setEvidence(self.evidence)
        engine.setTargets(set(wanted))
        return {name: engine.posterior(name)[1] for name in wanted}
