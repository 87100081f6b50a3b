"""Checks Soapstone against a corpus of other people's contracts, offline.

    check.py SOAPSTONE CORPUS [--operations N]

CORPUS has `wsdl/*/expected.json`, each with a contract's entry file and operations, and
`xsd/cases.tsv`, with cases of the W3C XML Schema test suite.
"""

import argparse
import csv
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Check:
    kind: str
    name: str
    failure: str | None


class Soapstone:
    def __init__(self, executable: str) -> None:
        self.executable = executable

    def __call__(self, *words: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [self.executable, *map(str, words), "--offline"]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)


def said(done: subprocess.CompletedProcess[str]) -> str:
    return f"exit {done.returncode}: {(done.stdout + done.stderr).strip()[-400:]}"


def check_samples(soapstone: Soapstone, wsdl: Path, operation: dict[str, str]) -> str | None:
    for options in ([], ["--full"]):
        made = soapstone(
            "sample", wsdl, operation["name"], "--binding", operation["binding"], *options
        )
        if made.returncode != 0:
            return said(made)
        validated = soapstone("validate", wsdl, "-", stdin=made.stdout)
        if validated.returncode != 0:
            return said(validated)
    return None


def check_contract(soapstone: Soapstone, folder: Path, most: int) -> list[Check]:
    expected = json.loads((folder / "expected.json").read_text())
    if expected["wsdl_version"] != "1.1":
        return []
    wsdl = folder / expected["entry"]
    described = soapstone("describe", wsdl, "--json")
    if described.returncode != 0:
        return [Check("describe", folder.name, said(described))]
    operations = json.loads(described.stdout)["operations"]
    different = {operation["name"] for operation in operations} ^ set(expected["operations"])
    checks = [
        Check("describe", folder.name, f"differs in {sorted(different)}" if different else None)
    ]
    usable = list({one["name"]: one for one in operations if not one["unusable"]}.values())
    for operation in usable[:: max(1, -(-len(usable) // most))]:
        name = f"{folder.name}/{operation['name']}"
        checks.append(Check("sample", name, check_samples(soapstone, wsdl, operation)))
    return checks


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
        "--operations", type=int, default=12, help="how many of each contract to sample"
    )
    arguments = parser.parse_args()
    soapstone, xsd = Soapstone(arguments.soapstone), arguments.corpus / "xsd"
    folders = sorted(path.parent for path in arguments.corpus.glob("wsdl/*/expected.json"))
    cases = list(csv.reader((xsd / "cases.tsv").read_text().splitlines(), delimiter="\t"))
    with ThreadPoolExecutor(4) as pool:
        jobs = [
            pool.submit(check_contract, soapstone, one, arguments.operations) for one in folders
        ]
        jobs += [pool.submit(check_instance, soapstone, xsd, case) for case in cases]
    checks = [check for job in jobs for check in job.result()]

    failed = [check for check in checks if check.failure]
    for check in failed:
        print(f"{check.kind} {check.name}: {check.failure}")
    is_sound = not failed
    for kind in ("describe", "sample", "validate"):
        own = [check for check in checks if check.kind == kind]
        print(f"{kind}: {sum(not check.failure for check in own)} of {len(own)} right")
        is_sound &= bool(own)
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
