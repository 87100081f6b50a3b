"""Checks `import soapui` against a corpus of other people's projects, offline.

    soapui.py SOAPSTONE CORPUS [--only TEXT]

CORPUS has `soapui/*.xml`, each with its counts in `*.expected.json`. Every case must be converted
or listed with a reason, and one without a script or a true XQuery must be converted. Each project
must pass `check`. It then runs with every endpoint pointed at loopback: against its own mock,
answers generated from its contract, and faults. lxml judges each answer by the assertions
in the SoapUI file, and the verdicts must agree.
"""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

SCRIPTS = ("{*}script", "{*}scriptText", "{*}setupScript", "{*}tearDownScript")
PROLOG = re.compile(r"declare namespace (\w+)='([^']*)';")
FAULT = (
    '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body><e:Fault>'
    "<faultcode>e:Server</faultcode><faultstring>no</faultstring></e:Fault></e:Body></e:Envelope>"
)
Answer = tuple[int, bytes]


def is_plain(case: Any) -> bool:
    """Whether it has no script and no true XQuery."""
    queries = [one for one in case.iter("{*}assertion") if one.get("type") == "XQuery Match"]
    paths = [one.findtext(".//path") or "" for one in queries]
    has_script = any((one.text or "").strip() for one in case.iter(*SCRIPTS))
    return not has_script and not any(re.search(r"<\w|\b(let|where|order by)\b", p) for p in paths)


def matches(path: str, expected: str, body: bytes) -> bool:
    plain = re.sub(r"\*:(\w+)", r"*[local-name()='\1']", PROLOG.sub("", path))
    found: Any = etree.fromstring(body).xpath(
        plain.replace("exists(", "boolean("), namespaces=dict(PROLOG.findall(path))
    )
    if isinstance(found, bool):
        return str(found).lower() == expected
    if expected.startswith("<"):

        def shape(element: Any) -> list[tuple[str, str]]:
            return [(one.tag, (one.text or "").strip()) for one in element.iter("*")]

        return any(shape(one) == shape(etree.fromstring(expected)) for one in found)
    return any((one.text or "") == expected for one in found)


def holds(assertion: Any, answer: Answer) -> bool | None:
    """What SoapUI would say, or None where that is not worked out here."""
    status, body = answer
    token, codes, path, content = (
        assertion.findtext(f".//{key}") for key in ("token", "codes", "path", "content")
    )
    if "${" in f"{token}{path}{content}":
        return None
    is_fault = etree.fromstring(body).find("{*}Body/{*}Fault") is not None
    is_listed = str(status) in (codes or "").replace(" ", "").split(",")
    if assertion.get("type") in ("XPath Match", "XQuery Match"):
        return path is None or content is None or matches(path, content, body)
    return {
        "SOAP Response": True,
        "Response SLA Assertion": True,
        "Schema Compliance": True,
        "SOAP Fault Assertion": not is_fault,
        "Not SOAP Fault Assertion": is_fault,
        "Simple Contains": (token or "") in body.decode(),
        "Simple NotContains": not token or token not in body.decode(),
        "Valid HTTP Status Codes": is_listed,
        "Invalid HTTP Status Codes": not is_listed,
    }.get(assertion.get("type"))


def predicted(case: Any, answers: list[Answer]) -> str | None:
    steps = [one for one in case.iter("{*}testStep") if one.get("type") == "request"]
    steps = [one for one in steps if one.get("disabled") != "true"]
    for step, answer in zip(steps, answers, strict=False):
        own = [one for one in step.iter("{*}assertion") if one.get("disabled") != "true"]
        results = [holds(one, answer) for one in own]
        if False in results:
            return "fail"
        if None in results:
            return None
    return "pass" if len(answers) == len(steps) else "a request for each step"


@contextmanager
def relay(port: int | None, answers: list[Answer]) -> Iterator[str]:
    """Notes the answers of the mock at a port. Without one, it answers faults."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = self.rfile.read(int(self.headers["Content-Length"]))
            status, body = 500, FAULT.encode()
            if port:
                connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
                connection.request("POST", "/", request, dict(self.headers))
                response = connection.getresponse()
                status, body = response.status, response.read()
                connection.close()
            answers.append((status, body))
            self.send_response(status)
            self.send_header("Content-Type", "text/xml; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@contextmanager
def mock(executable: str, target: Path | None) -> Iterator[int | None]:
    if target is None:
        yield None
        return
    command = [executable, "mock", str(target), "--listen", "0", "--no-validate", "--offline"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            line = process.stdout.readline() if process.stdout else ""
            found = re.search(r"127\.0\.0\.1:(\d+)", line)
            if not found:
                raise RuntimeError(f"the mock of {target} did not start")
            yield int(found[1])
        finally:
            process.terminate()


def problems(executable: str, source: Path, out: Path, tally: dict[str, int]) -> Iterator[str]:
    def soapstone(*words: str | Path) -> subprocess.CompletedProcess[str]:
        command = [executable, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    done = soapstone("import", "soapui", source, "--out", out, "--json", out / "import.json")
    if done.returncode not in (0, 3):
        yield done.stderr
        return
    report = json.loads((out / "import.json").read_text())
    counts = json.loads(source.with_suffix(".expected.json").read_text())
    if (len(report["cases"]), len(report["mocks"])) != (counts["cases"], counts["mock_services"]):
        yield "not every case and mock service is listed"
        return
    everything = report["cases"] + report["mocks"] + report["others"]
    if (done.returncode == 0) != all(item["converted"] for item in everything):
        yield f"the exit code is {done.returncode}"
    cases = list(zip(etree.parse(source).iter("{*}testCase"), report["cases"], strict=True))
    for case, item in cases:
        tally["cases"] += 1
        tally["converted"] += item["converted"]
        if not item["converted"] and (is_plain(case) or not item["reason"]):
            yield f"{item['name']} is not converted: {item['reason']}"
    checked = soapstone("check", out, "--offline")
    if checked.returncode:
        yield checked.stderr
        return

    project = (out / "soapstone.yaml").read_text()
    variables = set(re.findall(r'endpoint: "\$\{([^}]+)\}"', project))
    if not {one["variable"] for one in report["endpoints"]} <= variables:
        yield "an endpoint is no variable"
        return
    wsdl = next(out.glob("contracts/*/*.wsdl"))
    for target in [wsdl, None, *([out] if report["mocks"] else [])]:
        answers: list[Answer] = []
        with mock(executable, target) as port, relay(port, answers) as url:
            defines = [f"-D{variable}={url}" for variable in variables]
            options = ["--policy", "file-order", "--offline", *defines]
            ran = soapstone("run", out, "--json", out / "run.json", *options)
        if ran.returncode == 2:
            yield ran.stderr
            continue
        samples = json.loads((out / "run.json").read_text())["samples"]
        by_scenario = {item.get("scenario"): (case, item) for case, item in cases}
        expected = {name for name, (_, item) in by_scenario.items() if not item["disabled"]}
        if expected - {None} - {sample["id"].split("/")[0] for sample in samples}:
            yield "not every case ran"
        for sample in samples:
            judged = [one for one in sample["interactions"] if one["verdict"] in ("pass", "fail")]
            own, answers = answers[: len(judged)], answers[len(judged) :]
            case, item = by_scenario[sample["id"].split("/")[0]]
            if not item["converted"]:
                if sample["verdict"] == "pass":
                    yield f"{sample['id']} passes, though it is not converted"
            elif is_plain(case) and (verdict := predicted(case, own)):
                tally[verdict] = tally.get(verdict, 0) + 1
                if verdict != sample["verdict"]:
                    yield f"{sample['id']} against {target}: {sample['verdict']}, not {verdict}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("soapstone")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    tally, failures = {"cases": 0, "converted": 0}, 0
    sources = sorted(arguments.corpus.glob("soapui/*.xml"))
    for source in (one for one in sources if arguments.only in one.name):
        with tempfile.TemporaryDirectory() as folder:
            for problem in problems(arguments.soapstone, source, Path(folder), tally):
                failures += 1
                print(f"{source.name}: {problem}")
    print(", ".join(f"{name}: {count}" for name, count in tally.items()), f"; wrong: {failures}")
    return int(failures > 0 or tally["cases"] == 0)


if __name__ == "__main__":
    sys.exit(main())
