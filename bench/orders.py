"""The fixed orders that the Scheduler is compared with. Each is told what it is told."""

import heapq
from collections.abc import Callable, Hashable
from itertools import zip_longest
from random import Random

from dialogue import Json
from simulator import Kind, kinds_of


def round_robin(samples: list[Json]) -> list[Json]:
    """Scenarios take turns, those with the most kinds of message for their time first."""
    scenarios: dict[str, list[Json]] = {}
    for sample in samples:
        scenarios.setdefault(sample["scenario"], []).append(sample)
    lists = sorted(
        scenarios.values(),
        key=lambda own: -len(set(kinds_of(own[0]))) / own[0].get("cost", 1),
    )
    return [sample for turn in zip_longest(*lists) for sample in turn if sample]


def greedy(samples: list[Json], covers: Callable[[Json], frozenset[Hashable]]) -> list[Json]:
    """Takes what adds most coverage for its time, and starts afresh when nothing adds any."""
    groups: dict[frozenset[Hashable], list[Json]] = {}
    for sample in sorted(samples, key=lambda sample: sample.get("cost", 1))[::-1]:
        groups.setdefault(covers(sample), []).append(sample)
    waiting, order = [one for one in groups.items() if one[0]], []
    while waiting := [one for one in waiting if one[1]]:
        covered: set[Hashable] = set()
        heap = [(-len(its) / own[-1].get("cost", 1), at) for at, (its, own) in enumerate(waiting)]
        heapq.heapify(heap)
        while heap:
            at = heapq.heappop(heap)[1]
            its, own = waiting[at]
            gain = -len(its - covered) / own[-1].get("cost", 1)
            if gain and heap and gain > heap[0][0]:
                heapq.heappush(heap, (gain, at))
            elif gain:
                covered |= its
                order.append(own.pop())
    return order


def with_values(sample: Json, kinds: list[Kind], few: set[str]) -> frozenset[Hashable]:
    values = [None, *(one for one in sample["values"].items() if one[0] in few)]
    return frozenset((kind, value) for kind in kinds for value in values)


def fixed_orders(context: Json, rng: Random) -> dict[str, list[Json]]:
    samples, changed = context["samples"], set(context["changed"])
    seen: dict[str, set[str]] = {}
    for column, value in (one for sample in samples for one in sample["values"].items()):
        seen.setdefault(column, set()).add(value)
    few = {column for column, values in seen.items() if len(values) <= 32}

    def then(first: list[Json], rest: list[Json]) -> list[Json]:
        return list({sample["id"]: sample for sample in first + rest}.values())

    def own(sample: Json) -> list[Kind]:
        return [kind for kind in kinds_of(sample) if kind[0] in changed]

    coverage = greedy(samples, lambda sample: frozenset(kinds_of(sample)))
    changed_first = then(greedy(samples, lambda sample: frozenset(own(sample))), coverage)
    failed = [sample for sample in samples if sample.get("last") == "fail"]
    failed = greedy(failed, lambda sample: frozenset(kinds_of(sample)))
    by_value = greedy(samples, lambda sample: with_values(sample, own(sample), few))
    return {
        "file order": samples,
        "random": rng.sample(samples, len(samples)),
        "round-robin": round_robin(samples),
        "coverage greedy": coverage,
        "changed first": changed_first,
        "last failed first": then(failed, changed_first),
        "changed first, by values": then(
            by_value, greedy(samples, lambda sample: with_values(sample, kinds_of(sample), few))
        ),
    }
