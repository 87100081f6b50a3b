"""Checks Soapstone against a corpus of other people's contracts, offline.

    check.py SOAPSTONE CORPUS [--only TEXT]

CORPUS has `wsdl/*/expected.json`, each with a contract's entry file and operations, and
`xsd/cases.tsv`, with cases of the W3C XML Schema test suite. Every operation is sampled,
with the least and with everything, and so is its response. Soapstone validates each sample as it
makes it, and libxml2 judges the literal ones wherever it can compile the schemas.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from libxml2 import Judge

OWN = [Path(__file__).parents[1] / "fixtures" / name for name in ("corners.wsdl", "shop.wsdl")]


@dataclass(frozen=True)
class Check:
    kind: str
    name: str
    failure: str | None


class Soapstone:
    def __init__(self, executable: str) -> None:
        self.executable = executable

    def __call__(self, *words: str | Path) -> subprocess.CompletedProcess[str]:
        command = [self.executable, *map(str, words), "--offline"]
        return subprocess.run(command, capture_output=True, text=True, timeout=600)


def said(done: subprocess.CompletedProcess[str]) -> str:
    return f"exit {done.returncode}: {(done.stdout + done.stderr).strip()[-400:]}"


def check_samples(soapstone: Soapstone, name: str, wsdl: Path) -> list[Check]:
    described = json.loads(soapstone("describe", wsdl, "--json").stdout)["operations"]
    # A notification has no request, and plain HTTP no envelope.
    checks = [
        Check("sample", f"{name} {one['name']}", one["unusable"])
        for one in described
        if one["soap"] and one["unusable"] not in (None, "it takes no request")
    ]
    operations, judge = [one for one in described if not one["unusable"]], Judge(wsdl)
    if not judge.schema:
        print(f"note: libxml2 cannot compile the schemas of {name}")
    for options in ([], ["--full"], ["--full", "--response"]):
        if "--response" in options:
            operations = [one for one in operations if not one["oneWay"]]
        if not operations:
            continue
        with tempfile.TemporaryDirectory() as folder:
            made = soapstone("sample", wsdl, "--all", folder, *options)
            samples = {path.stem: path.read_bytes() for path in Path(folder).iterdir()}
        label = " ".join([name, *options])
        if made.returncode != 0 or len(samples) != len(operations):
            checks.append(Check("sample", label, f"{len(samples)} made; {said(made)}"))
            continue
        for operation in operations:
            stem = f"{operation['binding']}.{operation['name']}"
            # A name that is taken, in any case of letters, gets a number.
            names = [stem, *(f"{stem}-{number}" for number in range(2, 99))]
            sample = samples.pop(next(one for one in names if one in samples))
            checks.append(Check("sample", f"{label} {stem}", None))
            if judge.schema and operation["use"] == "literal":
                flaw = judge.flaw(sample, operation["style"] == "rpc")
                checks.append(Check("libxml2", f"{label} {stem}", flaw))
    return checks


def check_contract(soapstone: Soapstone, folder: Path) -> list[Check]:
    expected = json.loads((folder / "expected.json").read_text())
    wsdl = folder / expected["entry"]
    described = soapstone("describe", wsdl, "--json")
    if described.returncode != 0:
        return [Check("describe", folder.name, said(described))]
    operations = json.loads(described.stdout)["operations"]
    different = {operation["name"] for operation in operations} ^ set(expected["operations"])
    checks = [
        Check("describe", folder.name, f"differs in {sorted(different)}" if different else None)
    ]
    return checks + check_samples(soapstone, folder.name, wsdl)


def check_instance(soapstone: Soapstone, folder: Path, case: list[str]) -> list[Check]:
    schema, instance, verdict = case[:3]
    done = soapstone("validate", folder / schema, folder / instance)
    is_right = done.returncode == {"valid": 0, "invalid": 1}[verdict]
    return [Check("validate", instance, None if is_right else f"should be {verdict}; {said(done)}")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("soapstone")
    parser.add_argument("corpus", type=Path)
    parser.add_argument(
        "--only", default="", help="check the contracts and cases with this in their name"
    )
    arguments = parser.parse_args()
    soapstone, xsd = Soapstone(arguments.soapstone), arguments.corpus / "xsd"
    folders = sorted(path.parent for path in arguments.corpus.glob("wsdl/*/expected.json"))
    cases = list(csv.reader((xsd / "cases.tsv").read_text().splitlines(), delimiter="\t"))
    with ProcessPoolExecutor(4) as pool:
        jobs = [
            pool.submit(check_contract, soapstone, one)
            for one in folders
            if arguments.only in one.name
        ]
        jobs += [
            pool.submit(check_samples, soapstone, one.name, one)
            for one in OWN
            if arguments.only in one.name
        ]
        jobs += [
            pool.submit(check_instance, soapstone, xsd, case)
            for case in cases
            if arguments.only in case[1]
        ]
    checks = [check for job in jobs for check in job.result()]

    failed = [check for check in checks if check.failure]
    for check in failed:
        print(f"{check.kind} {check.name}: {check.failure}")
    is_sound = not failed
    for kind in ("describe", "sample", "libxml2", "validate"):
        own = [check for check in checks if check.kind == kind]
        print(f"{kind}: {sum(not check.failure for check in own)} of {len(own)} right")
        is_sound &= bool(own or arguments.only)
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
