"""Holds generated samples to libxml2, for a corpus of other people's contracts. Nothing is sent.

    generate.py SOAPSTONE CORPUS [--samples N] [--only TEXT] [--jobs N]

`init` writes a project for every operation of each contract, loads and checks it, and gives the
envelopes that a run would send. Wherever libxml2 can compile the schemas, it must accept the valid
literal ones and reject the invalid ones.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from check import OWN, Soapstone, said
from libxml2 import Judge
from lxml import etree  # type: ignore[import-untyped]

Outcome = tuple[Counter[str], list[str]]


def lacks_part(envelope: bytes, operation: dict[str, Any]) -> bool:
    """Which parts a message has is the WSDL's rule, which no schema knows."""
    body, is_rpc = etree.fromstring(envelope)[-1], operation["style"] == "rpc"
    if not is_rpc and operation["input"]["element"]:
        return False
    return len(body[0] if is_rpc else body) < len(operation["input"]["fields"])


def check_contract(soapstone: Soapstone, name: str, wsdl: Path, most: int) -> Outcome:
    described = json.loads(soapstone("describe", wsdl, "--json").stdout)["operations"]
    usable = {(one["binding"], one["name"]): one for one in described if not one["unusable"]}
    counts: Counter[str] = Counter()
    if not usable:
        return counts, []
    with tempfile.TemporaryDirectory() as folder:
        lines = Path(folder) / "envelopes.jsonl"
        words = ["--endpoint", "http://service.invalid/", "--operations", "all", "--out", folder]
        made = soapstone("init", wsdl, *words, "--samples", str(most), "--envelopes", lines)
        failures = [f"{name}: {said(made)}"] if made.returncode != 0 else []
        samples = [json.loads(line) for line in lines.open()] if lines.exists() else []
    tested = {sample["operation"] for sample in samples if sample["valid"]}
    failures += [f"{name} {one}: no sample" for one in {key[1] for key in usable} - tested]
    counts.update(contracts=1, operations=len(tested), samples=len(samples))
    judge = Judge(wsdl)
    for sample in samples:
        operation = usable[sample["binding"], sample["operation"]]
        if not judge.schema or operation["use"] != "literal":
            continue
        envelope = sample["envelope"].encode()
        flaw = judge.flaw(envelope, operation["style"] == "rpc")
        flaw = flaw or ("a part is missing" if lacks_part(envelope, operation) else None)
        kind = "valid" if sample["valid"] else "invalid"
        counts[f"{kind} judged"] += 1
        if sample["valid"] == (flaw is None):
            counts[f"{kind} right"] += 1
        else:
            failures.append(f"{name} {sample['id']} ({sample['about']}): {flaw or 'accepted'}")
    return counts, failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("soapstone")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--samples", type=int, default=400, help="the most for each operation")
    parser.add_argument("--only", default="", help="check the contracts with this in their name")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    contracts = {one.name: one for one in OWN}
    for path in sorted(arguments.corpus.glob("wsdl/*/expected.json")):
        contracts[path.parent.name] = path.parent / json.loads(path.read_text())["entry"]
    soapstone, is_sound = Soapstone(arguments.soapstone), True
    total: Counter[str] = Counter()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        jobs = [
            pool.submit(check_contract, soapstone, name, wsdl, arguments.samples)
            for name, wsdl in contracts.items()
            if arguments.only in name
        ]
        for counts, failures in (job.result() for job in jobs):
            total += counts
            is_sound &= not failures
            for failure in failures[:10]:
                print(failure[:600], flush=True)
    print(", ".join(f"{total[what]} {what}" for what in ("contracts", "operations", "samples")))
    for kind in ("valid", "invalid"):
        print(f"libxml2: {total[f'{kind} right']} of {total[f'{kind} judged']} {kind} right")
    return 0 if is_sound and total["samples"] else 1


if __name__ == "__main__":
    sys.exit(main())
