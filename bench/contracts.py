"""Times `describe` and a first `call` beside zeep, on a corpus's largest contracts, offline.

    contracts.py CORPUS [--soapstone PATH] [--passes N] [--contracts N]

Each figure is the median wall time. Soapstone's is its whole process. zeep's is measured inside
its process, so it leaves out starting Python and importing zeep. The call is to the operation with
the median size of response, on loopback, and the answer has every optional element.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from xml.etree import ElementTree

from dialogue import Json, parser, table

ZEEP = """
import json, sys, time, zeep

class Offline(zeep.Transport):
    def _load_remote_data(self, url):
        raise OSError(f"{url} is on the network")

wsdl, url, call = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
started = time.perf_counter()
client = zeep.Client(wsdl, transport=Offline())
if call:
    binding = next(name for name in client.wsdl.bindings if name.endswith("}" + call["binding"]))
    client.create_service(binding, url)[call["name"]](**call["fields"])
else:
    for binding in client.wsdl.bindings.values():
        for operation in binding._operations.values():
            str(operation)
print(time.perf_counter() - started)
"""


class Service(BaseHTTPRequestHandler):
    answer = b""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/xml; charset=utf-8")
        self.send_header("Content-Length", str(len(self.answer)))
        self.end_headers()
        self.wfile.write(self.answer)

    def log_message(self, *_: object) -> None:
        pass


def output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def fields(element: ElementTree.Element) -> Json:
    return {one.tag.split("}")[-1]: fields(one) or one.text or {} for one in element}


def assignments(values: Json, path: str = "") -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield from assignments(value, f"{path}{name}/")
        else:
            yield f"{path}{name}={value or ''}"


def calls(soapstone: str, wsdl: Path) -> Iterator[tuple[Json, bytes]]:
    """SOAP 1.1 operations with their answers, from the one of median size upwards."""
    operations = json.loads(output(soapstone, "describe", wsdl, "--offline", "--json"))
    with tempfile.TemporaryDirectory() as asks, tempfile.TemporaryDirectory() as answers:
        output(soapstone, "sample", wsdl, "--offline", "--all", asks)
        output(soapstone, "sample", wsdl, "--offline", "--all", answers, "--response", "--full")
        files = {
            Path(answers, f"{one['binding']}.{one['name']}.xml"): one
            for one in operations["operations"]
            if one["soap"] == "1.1"
        }
        ordered = sorted(filter(Path.exists, files), key=lambda file: file.stat().st_size)
        for file in ordered[len(ordered) // 2 :]:
            request = ElementTree.parse(Path(asks, file.name)).getroot()[-1][0]
            names = {key: files[file][key] for key in ("name", "binding")}
            yield {**names, "fields": fields(request)}, file.read_bytes()


def measure(soapstone: str, wsdl: Path, url: str, call: Json) -> tuple[float, float]:
    words = ["describe", str(wsdl)]
    if call:
        words = ["call", str(wsdl), call["name"], *assignments(call["fields"])]
        words += ["--binding", call["binding"], "--endpoint", url]
    started = time.perf_counter()
    output(soapstone, *words, "--offline")
    ours = time.perf_counter() - started
    return ours, float(output(sys.executable, "-c", ZEEP, wsdl, url, json.dumps(call)))


def common_call(soapstone: str, wsdl: Path, url: str) -> Json:
    """The first call that both tools complete."""
    for call, answer in calls(soapstone, wsdl):
        Service.answer = answer
        try:
            measure(soapstone, wsdl, url, call)
        except subprocess.CalledProcessError as error:
            print(f"skipped {call['name']}: {error.stderr.strip()[-200:]}", file=sys.stderr)
        else:
            return call
    raise SystemExit(f"no operation of {wsdl} works in both tools")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("corpus", type=Path)
    options.add_argument("--passes", type=int, default=5)
    options.add_argument("--contracts", type=int, default=5)
    arguments = options.parse_args()
    found = arguments.corpus.glob("wsdl/*/expected.json")
    contracts = {path.parent: json.loads(path.read_text()) for path in found}
    server = HTTPServer(("127.0.0.1", 0), Service)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, rows = f"http://127.0.0.1:{server.server_port}/", []
    for folder in sorted(contracts, key=lambda one: -contracts[one]["bytes"])[
        : arguments.contracts
    ]:
        wsdl = folder / contracts[folder]["entry"]
        call = common_call(arguments.soapstone, wsdl, url)
        rows.append([folder.name, f"{contracts[folder]['bytes'] / 1e6:.1f}"])
        for work in ({}, call):
            passes = [
                measure(arguments.soapstone, wsdl, url, work) for _ in range(arguments.passes)
            ]
            ours, theirs = map(statistics.median, zip(*passes, strict=True))
            rows[-1] += [f"{ours * 1e3:.0f}", f"{theirs * 1e3:.0f}", f"{ours / theirs:.2f}"]
    head = [
        "Contract",
        "MB",
        "`describe`, ms",
        "zeep",
        "Ratio",
        "First `call`, ms",
        "zeep",
        "Ratio",
    ]
    table(head, rows)


if __name__ == "__main__":
    main()
