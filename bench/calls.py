"""Times `soapstone run` beside Hurl and k6, against nginx on loopback. Linux only.

    calls.py [--soapstone PATH] [--hurl PATH] [--k6 PATH] [--passes N] [--only TEXT]

Each tool makes its calls in sequence on one connection, and checks three values in each answer.
The tools take turns, and each figure is the median of the passes. A ratio is Soapstone's CPU time
to that of the better peer. See docs/performance.md.
"""

import argparse
import json
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
BALANCE = "1234.56"
ENVELOPE = (
    '<?xml version="1.0" encoding="UTF-8"?>'
    '<soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/">'
    "<soap:Body>{}</soap:Body></soap:Envelope>"
)
REQUEST = ENVELOPE.format(
    '<statement xmlns="urn:example:statement"><account>%08d</account></statement>'
)
HEADERS = {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": '"statement"'}
TOOLS = ("Soapstone", "Hurl", "k6")


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    calls: int
    validate: bool = True
    repeats: int = 1
    # Each run is the project's first, as in a new checkout.
    is_first: bool = False


CASES = [
    Case("a call, 1 KB", 1_000, 10_000),
    Case("a call, 10 KB", 10_000, 2_000),
    Case("a call, 100 KB", 100_000, 400),
    Case("a call, 100 KB, not validated", 100_000, 400, validate=False),
    Case("one test from a cold start", 1_000, 1, repeats=8),
    Case("one test from a cold start, in a new checkout", 1_000, 1, repeats=8, is_first=True),
    Case("a 50 MB response", 50_000_000, 1),
]


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    mebibytes: float


def write_answer(path: Path, size: int) -> None:
    start, end = ENVELOPE.format(
        '<statementResponse xmlns="urn:example:statement"><owner>Test Owner</owner>'
        f"<currency>EUR</currency>|<balance>{BALANCE}</balance></statementResponse>"
    ).split("|")
    with path.open("w") as out:
        written, number = out.write(start) + len(end), 0
        while written < size:
            number += 1
            written += out.write(
                f'<entry id="{number}">'
                f"<booked>2025-{1 + number % 12:02}-{1 + number % 28:02}</booked>"
                f"<amount>{number * 37 % 9000}.{number % 100:02}</amount>"
                f"<text>Payment {number} for goods and services</text></entry>"
            )
        out.write(end)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def nginx_with(folder: Path, server: str, around: str = "") -> Iterator[tuple[int, int]]:
    """Starts one worker with these settings of its server. Gives its port and its process."""
    port = free_port()
    temporary = "".join(
        f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / f"{port}.conf").write_text(
        f"daemon off; master_process off; pid {port}.pid; events {{}} http {{ {temporary} {around}"
        "access_log off; keepalive_requests 100000000; default_type text/xml;"
        f"server {{ listen 127.0.0.1:{port}; {server} }} }}"
    )
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    command = [program, "-p", str(folder), "-c", f"{port}.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            time.sleep(0.5)
            yield port, process.pid
        finally:
            process.terminate()


@contextmanager
def nginx(folder: Path) -> Iterator[int]:
    """Answers each request with the file that it names."""
    files = f"root {folder}; open_file_cache max=9; error_page 405 =200 $uri;"
    with nginx_with(folder, files) as (port, _):
        yield port


def soapstone_project(folder: Path, case: Case, url: str, balance: str) -> list[str]:
    shutil.copy(HERE / "statement.wsdl", folder)
    (folder / "accounts.csv").write_text(
        "account\n" + "".join(f"{n:08}\n" for n in range(case.calls))
    )
    (folder / "soapstone.yaml").write_text(f"""\
components:
  bank: {{wsdl: statement.wsdl, endpoint: "{url}"}}
scenarios:
  statement:
    samples: accounts.csv
    steps:
      - call: bank.statement
        validate: {str(case.validate).lower()}
        request: {{account: "${{account}}"}}
        response: {{owner: Test Owner, currency: EUR, balance: {balance}}}
""")
    return ["run", str(folder)]


def expected(balance: str) -> dict[str, str]:
    return {"owner": "Test Owner", "currency": "EUR", "balance": balance}


def hurl_file(folder: Path, case: Case, url: str, balance: str) -> list[str]:
    # Paths from the root are Hurl's fastest. `//` would search the whole answer.
    asserts = "".join(
        f'xpath "string(/*/*/*/*[local-name()=\'{name}\'])" == "{value}"\n'
        for name, value in expected(balance).items()
    )
    (folder / "calls.hurl").write_text(
        f'POST {url}\nContent-Type: text/xml; charset=utf-8\nSOAPAction: "statement"\n'
        f"[Options]\nrepeat: {case.calls}\n```\n{REQUEST % 1}\n```\n"
        f"HTTP 200\n[Asserts]\n{asserts}"
    )
    return ["--no-output", str(folder / "calls.hurl")]


def k6_script(
    folder: Path, case: Case, url: str, balance: str, users: int = 1, parses: bool = True
) -> list[str]:
    """Unless it `parses` the answer it only searches its text, which is a weaker check."""
    start, end = REQUEST.split("%08d")
    options = {"vus": users, "iterations": case.calls, "thresholds": {"checks": ["rate==1"]}}
    subject, check = (
        ("answer.html()", "(page) => page.find(name).text() === value")
        if parses
        else ("answer.body", "(text) => text.includes(element)")
    )
    (folder / "calls.js").write_text(f"""\
import http from "k6/http";
import {{ check }} from "k6";
export const options = {json.dumps(options)};
const headers = {json.dumps(HEADERS)};
const accounts = Array.from({{ length: 1000 }}, (_, n) => String(n).padStart(8, "0"));
const checks = {{}};
for (const [name, value] of Object.entries({json.dumps(expected(balance))})) {{
  const element = `<${{name}}>${{value}}</${{name}}>`;
  checks[name] = {check};
}}
export default function () {{
  const request = {json.dumps(start)} + accounts[__ITER % 1000] + {json.dumps(end)};
  const answer = http.post({json.dumps(url)}, request, {{ headers }});
  check({subject}, checks);
}}
""")
    # Unless told otherwise, it reports its use and serves an API of its own on a fixed port.
    own = ["--no-usage-report", "--address", "127.0.0.1:0"]
    return ["run", "--quiet", *own, str(folder / "calls.js")]


def measure(command: list[str], should_pass: bool) -> Cost:
    started = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    _, status, usage = os.wait4(
        os.posix_spawnp(command[0], command, os.environ, file_actions=quiet), 0
    )
    wall, code = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
    # A failed check is exit code 1 in Soapstone, 4 in Hurl and 99 in k6.
    if code not in ((0,) if should_pass else (1, 4, 99)):
        raise SystemExit(f"{command} ended with {code}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def compare(case: Case, folder: Path, port: int, programs: list[str], passes: int) -> list[Cost]:
    write_answer(folder / f"{case.size}.xml", case.size)
    url = f"http://127.0.0.1:{port}/{case.size}.xml"
    tools = list(zip(programs, (soapstone_project, hurl_file, k6_script), strict=True))
    for program, write in tools:
        measure([program, *write(folder, Case("", case.size, 1), url, "9.99")], should_pass=False)
    commands = [[program, *write(folder, case, url, BALANCE)] for program, write in tools]
    rounds = []
    for _ in range(passes * case.repeats):
        if case.is_first:
            shutil.rmtree(folder / ".soapstone")
        rounds.append([measure(command, should_pass=True) for command in commands])
    return [
        Cost(
            statistics.median(cost.cpu for cost in costs) / case.calls,
            statistics.median(cost.wall for cost in costs) / case.calls,
            statistics.median(cost.mebibytes for cost in costs),
        )
        for costs in zip(*rounds, strict=True)
    ]


def shown(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default=str(HERE.parent / "target/release/soapstone"))
    parser.add_argument("--hurl", default="hurl")
    parser.add_argument("--k6", default="k6")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--only", default="", help="run the cases with this in their name")
    arguments = parser.parse_args()
    programs = [arguments.soapstone, arguments.hurl, arguments.k6]
    names = " | ".join(TOOLS)
    print(f"| Work | CPU: {names} | Ratio | Wall: {names} | MiB: {names} |")
    print("| --- |" + " ---: |" * 10)
    with tempfile.TemporaryDirectory() as name, nginx(Path(name)) as port:
        for case in (case for case in CASES if arguments.only in case.name):
            ours, *peers = costs = compare(case, Path(name), port, programs, arguments.passes)
            cells = [case.name, *(shown(cost.cpu) for cost in costs)]
            cells += [f"{ours.cpu / min(peer.cpu for peer in peers):.2f}"]
            cells += [shown(cost.wall) for cost in costs]
            cells += [f"{cost.mebibytes:.0f}" for cost in costs]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
