"""Three spyne services that call each other through zeep."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

INSURER = Path(__file__).with_name("insurer")


@pytest.mark.parametrize(
    ("fault", "guilty", "cause"),
    [
        ("none", None, None),
        ("surcharge", "quotes", "mismatch"),
        ("lowercase", "quotes", "mismatch"),
        ("overrate", "rating", "mismatch"),
        ("skip", "rating", "missing-call"),
        ("twice", "rating", "repeated-call"),
        ("miscount", "claims", "mismatch"),
        ("unlogged", "claims", "wrong-state"),
        ("crash", "claims", "unexpected-fault"),
        ("hang", "claims", "no-answer"),
    ],
)
def test_only_the_guilty_service_is_accused(soapstone, port, start, tmp_path, fault, guilty, cause):
    ports = {name: port() for name in ("quotes", "rating", "claims", "toRating", "toClaims")}
    wires = {"quotes": "toRating", "rating": "toClaims", "claims": "claims"}
    service = [sys.executable, str(INSURER / "services.py"), "--fault", fault]
    start(
        {
            ports[name]: [
                *service,
                name,
                str(ports[name]),
                "--provider",
                f"http://127.0.0.1:{ports[wire]}/",
            ]
            for name, wire in wires.items()
        }
    )
    defines = [f"-D{name}={number}" for name, number in ports.items()]
    report = tmp_path / "report.json"
    done = subprocess.run(
        [soapstone, "run", INSURER, "--state", tmp_path, "--json", report, *defines], timeout=120
    )

    results = json.loads(report.read_text())
    findings = [
        (sample["id"], one["component"], one["cause"])
        for sample in results["samples"]
        for one in sample["interactions"]
        if one["verdict"] not in ("pass", "none")
    ]
    assert findings == ([("quote/3", guilty, cause)] if guilty else [])
    assert [suspect["component"] for suspect in results["suspects"]] == ([guilty] if guilty else [])
    assert (done.returncode, results["counts"]["pass"]) == ((1, 4) if guilty else (0, 5))
