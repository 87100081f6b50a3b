"""`init` and `run` against a spyne service that has a bug planted in each operation."""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

SERVICE = str(Path(__file__).parent / "hotel/service.py")


@pytest.fixture
def hotel(port: Callable[[], int], start: Callable[..., None]) -> Callable[..., str]:
    def serve(*options: str) -> str:
        number = port()
        start({number: [sys.executable, SERVICE, str(number), *options]})
        return f"http://127.0.0.1:{number}/"

    return serve


def generated_run(soapstone: str, url: str, folder: Path, *options: str) -> tuple[int, Any]:
    words = [f"{url}?wsdl", "--endpoint", url, "--operations", "all", "--out", str(folder)]
    subprocess.run([soapstone, "init", *words, *options], check=True, capture_output=True)
    done = subprocess.run([soapstone, "run", folder, "--json", folder / "report.json"], timeout=300)
    return done.returncode, json.loads((folder / "report.json").read_text())


def default_sample_fails(soapstone: str, wsdl: Path, url: str, operation: str) -> bool:
    """The sample has every optional field, and its answer is held to the same oracle."""
    sample = subprocess.check_output([soapstone, "sample", wsdl, operation, "--full"])
    request = urllib.request.Request(url, sample, {"Content-Type": "text/xml; charset=utf-8"})
    try:
        answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
    except urllib.error.HTTPError as error:
        return b":Client" not in error.read()
    (wsdl.parent / "answer.xml").write_bytes(answer)
    words = [soapstone, "validate", wsdl, wsdl.parent / "answer.xml"]
    return subprocess.run(words, capture_output=True).returncode != 0


def test_generated_samples_expose_the_planted_bugs(soapstone, hotel, tmp_path):
    url = hotel()
    code, report = generated_run(soapstone, url, tmp_path)
    planted = {path.name.split(".")[1] for path in tmp_path.glob("generated/*.yaml")}
    exposed = {suspect["type"].split(".")[0] for suspect in report["suspects"]}
    wsdl = next(tmp_path.glob("contract/*.wsdl"))
    by_default = [one for one in planted if default_sample_fails(soapstone, wsdl, url, one)]
    print(f"{len(exposed)} of {len(planted)} exposed; {len(by_default)} by default samples")
    assert code == 1 and len(planted) >= 15
    assert len(exposed) >= max(0.9 * len(planted), 2 * len(by_default)), planted - exposed
    shrunk = [one["shrunk"]["request"] for one in report["samples"] if "shrunk" in one]
    note = next(request for request in shrunk if "leave_note" in request)
    assert len(note.split("note>")[1].rsplit("<", 1)[0]) == 129, note


@pytest.mark.parametrize(("validator", "options"), [("lxml", []), ("soft", ["--lenient"])])
def test_the_mended_service_raises_no_alarm(soapstone, hotel, tmp_path, validator, options):
    url = hotel("--mended", "--validator", validator)
    code, report = generated_run(soapstone, url, tmp_path, *options)
    assert code == 0 and report["counts"]["pass"] > 300
