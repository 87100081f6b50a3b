"""Holds `diff` to libxml2, for a corpus of other people's contracts. Nothing is sent.

    diff.py SOAPSTONE CORPUS [--mutations N] [--seed N] [--largest BYTES] [--only TEXT] [--jobs N]

Each contract must have no change from a reformatted copy. Then its schemas are mutated, one seeded
change at a time, near the messages of one operation. If a generated request that was valid is now
refused, or a new response is refused by the old contract, `diff` must have a change that is not
safe for that operation and that touches that message. Soapstone's own validator judges where
libxml2 cannot: encoded messages, and schemas that it does not compile.
"""

import argparse
import copy
import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from check import OWN, Soapstone, said
from libxml2 import XS, Judge
from lxml import etree  # type: ignore[import-untyped]
from mutations import MUTATIONS, TEXTS, Mutation, neighbours, tag
from reformat import documents, reformat

Json = dict[str, Any]
Element = Any
# The mutations that are safe in each direction by the way that they are made.
SAFE = {"request": ("wider", "same"), "response": ("narrower", "same")}
MUTATIONS_OF_ONE_OPERATION = 4


def is_touched(effect: Json, envelope: bytes) -> bool:
    paths = []
    for node in etree.fromstring(envelope).iter("{*}*"):
        steps = [tag(node), *map(tag, node.iterancestors())]
        paths += [steps, *(["@" + etree.QName(key).localname, *steps] for key in node.attrib)]
    endings = [ending.split("/")[::-1] for ending in effect["fields"]]
    return not endings or any(
        all(wanted in ("*", step) for wanted, step in zip(ending, path, strict=False))
        for ending in endings
        for path in paths
    )


def near(roots: list[Element], names: set[str]) -> list[tuple[Element, set[str]]]:
    """The parts of the schemas that speak of these elements, each with the names it is near."""
    types: dict[str, list[Element]] = {}
    for node in (one for root in roots for one in root.iter(f"{XS}complexType", f"{XS}simpleType")):
        types.setdefault(node.get("name"), []).append(node)
    found: dict[Element, set[str]] = {}
    for own in (one for root in roots for one in root.iter(f"{XS}element")):
        pending, name = [own], own.get("name")
        while pending and name in names:
            node = pending.pop()
            if name not in found.setdefault(node, set()):
                found[node].add(name)
                pending += [one for one in node.iterchildren(f"{XS}*") if tag(one) != "element"]
                pending += types.get(node.get("type", node.get("base", "")).split(":")[-1], [])
    return [one for one in found.items() if tag(one[0]) not in ("annotation", "documentation")]


@dataclass
class Trial:
    """One operation of a contract, and a copy of that contract to mutate."""

    soapstone: Soapstone
    old: Path
    new: Path
    folder: Path
    operation: Json
    judge: Judge
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)
    responses: list[bytes] = field(default_factory=list)

    def samples(self, contract: Path, *options: str) -> list[bytes]:
        words = ["sample", str(contract), self.operation["name"], *options]
        words += ["--binding", self.operation["binding"]]
        made = [self.soapstone(*words, *more) for more in (["--full"], [])]
        return [one.stdout.encode() for one in made if one.returncode == 0]

    def generated(self) -> list[bytes]:
        with tempfile.TemporaryDirectory() as folder:
            lines = Path(folder, "envelopes.jsonl")
            words = ["--endpoint", "http://service.invalid/", "--out", folder, "--samples", "40"]
            words += ["--operations", self.operation["name"], "--envelopes", str(lines)]
            self.soapstone("init", self.old, *words)
            made = [json.loads(line) for line in lines.open()] if lines.exists() else []
        return [one["envelope"].encode() for one in made if one["valid"]]

    def is_valid(self, judge: Judge | None, contract: Path, envelope: bytes) -> bool | None:
        """None if the contract is no valid schema, as a mutation may leave it."""
        if judge:
            is_rpc = self.operation["style"] == "rpc"
            return len(etree.fromstring(envelope)[-1]) > 0 and not judge.flaw(envelope, is_rpc)
        file = self.folder.with_name("message")
        file.write_bytes(envelope)
        return {0: True, 1: False}.get(self.soapstone("validate", contract, file).returncode)

    def check(
        self,
        mutation: Mutation,
        label: str,
        requests: list[bytes],
        names: set[str],
        texts: list[str],
    ) -> None:
        is_independent = bool(self.judge.schema) and self.operation["use"] == "literal"
        judges = [self.judge, Judge(self.new)] if is_independent else [None, None]
        if judges[1] and not judges[1].schema:
            self.counts["not schemas"] += 1
            return
        done = self.soapstone("diff", self.old, self.new, "--json")
        if done.returncode > 1:
            self.failures.append(f"{label}: {said(done)}")
            return
        changes = json.loads(done.stdout)["changes"]
        self.counts.update(["mutations", f"kind {mutation.name}"])
        if mutation.kind == "same" and changes and is_independent:
            self.failures.append(f"{label}: a change is found: {changes[0]['what']}")
        responses = [] if self.operation["oneWay"] else self.samples(self.new, "--response")
        sides = list(zip(judges, (self.old, self.new), strict=True))
        for way, messages, (sender, receiver) in (
            ("request", requests, sides),
            ("response", responses, sides[::-1]),
        ):
            more = [one for base in messages[:2] for one in neighbours(base, names, texts)]
            messages = messages + more if is_independent else messages[:2]
            refused = [
                one
                for one in messages
                if self.is_valid(*receiver, one) is False and self.is_valid(*sender, one)
            ]
            unsafe = [one[way] for one in changes if one[way] and one[way]["verdict"] != "safe"]
            own = [one for one in unsafe if self.operation["name"] in one["operations"]]
            self.counts.update({"messages": len(messages), f"broken {way}": bool(refused)})
            # A consumer is known by the responses that it had before.
            seen = self.responses if way == "response" else []
            missed = [
                one
                for one in refused
                if not any(is_touched(e, m) for e in own for m in [one, *seen])
            ]
            for envelope in missed[:1]:
                self.counts["missed"] += 1
                how = "touches" if own else "breaks"
                self.failures.append(f"{label}: no change {how} the {way} {envelope[-1500:]!r}")
            self.counts.update(
                unsafe=len(unsafe), proved=sum(bool(one["example"]) for one in unsafe)
            )
            examples = [one["example"] for one in unsafe if one["example"] and is_independent]
            examples = [
                one["message"].encode() for one in examples if ":Fault>" not in one["message"]
            ]
            agreed = [
                self.is_valid(*sender, one) and not self.is_valid(*receiver, one)
                for one in examples
            ]
            self.counts.update(examples=len(agreed), agreed=sum(map(bool, agreed)))
            if mutation.kind in SAFE[way] and any(one[way] for one in changes):
                is_alarm = (
                    bool(unsafe) and not refused and not any(one["example"] for one in unsafe)
                )
                self.counts.update({"safe": 1, "called breaking": bool(unsafe), "alarms": is_alarm})
            self.counts.update(f"unproved {mutation.name}" for one in unsafe if not one["example"])

    def mutate(self, name: str, count: int, rng: random.Random) -> None:
        requests = self.samples(self.old)
        self.responses = [] if self.operation["oneWay"] else self.samples(self.old, "--response")
        bases = requests[:1] + self.responses[:1]
        names = {tag(node) for one in bases for node in etree.fromstring(one).iter("{*}*")}
        requests += self.generated() if self.judge.schema else []
        roots = documents(self.folder)
        paths, parts = {root: path for path, root in roots.items()}, near([*roots.values()], names)
        fitting = [(one, [part for part in parts if one.applies(part[0])]) for one in MUTATIONS]
        fitting = [one for one in fitting if one[1]]
        for mutation, places in rng.sample(fitting, min(count, len(fitting))):
            node, close = rng.choice(places)
            tree = node.getroottree()
            path, twin = paths[tree.getroot()], copy.deepcopy(tree)
            before, value = path.read_bytes(), node.get("value", "")
            mutation.edit(twin.find(tree.getelementpath(node)), rng)
            twin.write(path, encoding="utf-8")
            lengths = [int(value), int(value) + 1] if value.isdigit() and int(value) < 9999 else []
            texts = [value, "77", "Z", *map(str, lengths), *("x" * one for one in lengths), *TEXTS]
            label = (
                f"{name} {self.operation['name']}, {mutation.name} at {path.name}:{node.sourceline}"
            )
            self.check(mutation, label, requests, close | {"added", "renamed"}, texts)
            path.write_bytes(before)


def check_contract(
    soapstone: Soapstone, name: str, old: Path, mutations: int, seed: int
) -> tuple[Counter[str], list[str]]:
    rng, counts, failures = random.Random(f"{seed} {name}"), Counter(contracts=1), []
    with tempfile.TemporaryDirectory() as folder:
        home = next((one for one in old.parents if (one / "expected.json").exists()), old.parent)
        new = Path(folder, "copy", old.relative_to(home))
        shutil.copytree(home, Path(folder, "copy"), copy_function=shutil.copyfile)
        reformat(Path(folder, "copy"), rng)
        done = soapstone("diff", old, new, "--json")
        if done.returncode == 0 and not json.loads(done.stdout)["changes"]:
            counts["unchanged"] += 1
        else:
            failures.append(f"{name}, reformatted: {said(soapstone('diff', old, new))}")
        if not mutations:
            return counts, failures
        shutil.copytree(
            home, Path(folder, "copy"), copy_function=shutil.copyfile, dirs_exist_ok=True
        )
        described = json.loads(soapstone("describe", old, "--json").stdout)["operations"]
        usable, judge = [one for one in described if not one["unusable"]], Judge(old)
        for done_so_far in range(0, mutations if usable else 0, MUTATIONS_OF_ONE_OPERATION):
            trial = Trial(
                soapstone,
                old,
                new,
                Path(folder, "copy"),
                rng.choice(usable),
                judge,
                counts,
                failures,
            )
            trial.mutate(name, min(MUTATIONS_OF_ONE_OPERATION, mutations - done_so_far), rng)
    return counts, failures


def report(total: Counter[str]) -> None:
    kinds = sum(key.startswith("kind ") for key in total)
    print(f"reformatted: no change in {total['unchanged']} of {total['contracts']} contracts")
    print(f"{total['mutations']} mutations of {kinds} kinds, {total['messages']} messages")
    broken = f"{total['broken request']} broke a request and {total['broken response']} a response"
    print(f"{broken}; called safe: {total['missed']}")
    print(f"with an example: {total['proved']} of {total['unsafe']} verdicts that are not safe")
    print(f"libxml2 agrees with {total['agreed']} of {total['examples']} examples")
    print(f"safe as made: {total['safe']}; called breaking: {total['called breaking']}", end="")
    print(f", of which no message shows {total['alarms']}")
    unproved = [f"{key[9:]} {n}" for key, n in total.most_common() if key.startswith("unproved ")]
    print(f"without an example: {', '.join(unproved) or 'none'}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("soapstone")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--mutations", type=int, default=4, help="how many for each contract")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--largest", type=int, default=300_000, help="mutate none with more bytes")
    parser.add_argument("--only", default="", help="check the contracts with this in their name")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    contracts = {one.name: (one, 0) for one in OWN}
    for path in sorted(arguments.corpus.glob("wsdl/*/expected.json")):
        size = sum(one.stat().st_size for one in path.parent.rglob("*"))
        contracts[path.parent.name] = (path.parent / json.loads(path.read_text())["entry"], size)
    soapstone, is_sound = Soapstone(arguments.soapstone), True
    total: Counter[str] = Counter()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        jobs = [
            pool.submit(
                check_contract,
                soapstone,
                name,
                wsdl,
                arguments.mutations * (size <= arguments.largest),
                arguments.seed,
            )
            for name, (wsdl, size) in contracts.items()
            if arguments.only in name
        ]
        for counts, failures in (job.result() for job in jobs):
            total += counts
            is_sound &= not failures
            for failure in failures[:5]:
                print(failure[:2000], flush=True)
    report(total)
    return 0 if is_sound and total["contracts"] else 1


if __name__ == "__main__":
    sys.exit(main())
