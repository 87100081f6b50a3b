"""What a task and a sample cost a set of services on NATS, for sizing one. Linux only.

    cluster.py [--soapstone PATH] [--tasks N] [--samples N] [--nodes N]

It starts NATS and one process of each service, and runs many tasks of one sample, then a few long
ones against a quick service, then some against a slow one. A sample of a slow service costs more,
since each has a cycle of its own. NATS's figures are for all its nodes together, and count what
clients send it. See docs/cluster.md.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from calls import BALANCE, ENVELOPE, HERE, free_port

from services import SERVICES, cpu, peak_mebibytes

AT_ONCE = 16
SLOW = 0.06
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Bank(ThreadingHTTPServer):
    """Counts the requests for each account. The balance of one that ends in `wrong` is wrong."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host: str) -> None:
        super().__init__((host, 0), Teller)
        self.url = f"http://{host}:{self.server_address[1]}/"
        self.delay = 0.0
        self.asked: Counter[str] = Counter()
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A caller may be killed at any moment."""


class Teller(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Bank

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"])).decode()
        account = request.split("account>")[1].split("<")[0]
        with self.server.lock:
            self.server.asked[account] += 1
        time.sleep(self.server.delay)
        answer = ENVELOPE.format(
            '<statementResponse xmlns="urn:example:statement"><owner>Test Owner</owner>'
            f"<currency>EUR</currency><balance>{0 if account.endswith('wrong') else BALANCE}"
            "</balance></statementResponse>"
        ).encode()
        self.send_response(200)
        self.send_header("content-type", "text/xml")
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_: object) -> None:
        pass


def fetch(url: str, body: bytes | None = None, key: str = "", seconds: float = 70) -> bytes:
    headers = {"authorization": f"Bearer {key}"} if key else {}
    with DIRECT.open(urllib.request.Request(url, body, headers), timeout=seconds) as answer:
        return bytes(answer.read())


def api(url: str, operation: str, query: object, key: str = "", seconds: float = 70) -> Any:
    return json.loads(fetch(f"{url}/api/{operation}", json.dumps(query).encode(), key, seconds))


def upload(url: str, bank: Bank, rows: list[str], key: str = "") -> dict[str, Any]:
    """Gives a project with a sample for each row, whose account is `${task}-ROW`."""
    files = {
        "statement.wsdl": (HERE / "statement.wsdl").read_text(),
        "rows.csv": "\n".join(["row", *rows]),
        "soapstone.yaml": f"""\
timeout: 60s
components:
  bank: {{wsdl: statement.wsdl, endpoint: "{bank.url}"}}
scenarios:
  statement:
    samples: rows.csv
    steps:
      - call: bank.statement
        request: {{account: "${{task}}-${{row}}"}}
        response: {{balance: {BALANCE}}}
""",
    }
    ids = {
        path: json.loads(fetch(f"{url}/files", text.encode(), key)) for path, text in files.items()
    }
    return {
        "entry": "soapstone.yaml",
        "file": [{"path": path, "id": answer["fileId"]} for path, answer in ids.items()],
    }


def wait_until_ready(url: str) -> None:
    deadline = time.monotonic() + 120
    while True:
        try:
            fetch(f"{url}/readyz")
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@contextmanager
def running(*words: str) -> Iterator[int]:
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


class Set:
    """NATS and the services, until `stack` closes."""

    def __init__(
        self, stack: ExitStack, soapstone: str, folder: Path, nodes: int, *more: str
    ) -> None:
        program = shutil.which("nats-server") or "/usr/sbin/nats-server"
        clients, routes, self.monitors = ([free_port() for _ in range(nodes)] for _ in range(3))
        self.pids: dict[str, list[int]] = {"nats": []}
        for at in range(nodes):
            words = [program, "--jetstream", f"--store_dir={folder}/nats{at}", f"--name=n{at}"]
            words += ["--addr=127.0.0.1", f"--port={clients[at]}", f"-m={self.monitors[at]}"]
            if nodes > 1:
                all_routes = ",".join(f"nats://127.0.0.1:{port}" for port in routes)
                words += ["--cluster_name=bench", f"--cluster=nats://127.0.0.1:{routes[at]}"]
                words += [f"--routes={all_routes}"]
            self.pids["nats"].append(stack.enter_context(running(*words)))
        nats = ",".join(f"nats://127.0.0.1:{port}" for port in clients)
        for name in reversed(SERVICES):
            address = f"127.0.0.1:{free_port()}"
            words = [soapstone, "serve", name, f"--listen={address}", f"--nats={nats}", *more]
            self.pids[name] = [stack.enter_context(running(*words, f"--state={folder}"))]
            self.url = f"http://{address}"
            wait_until_ready(self.url)

    def monitor(self, page: str) -> list[Any]:
        return [json.loads(fetch(f"http://127.0.0.1:{port}/{page}")) for port in self.monitors]

    def spent(self) -> dict[str, float]:
        clients = [one for node in self.monitor("connz") for one in node["connections"]]
        return {
            **{f"{name}, ms of CPU": 1000 * cpu(self.pids[name]) for name in [*SERVICES, "nats"]},
            "messages to NATS": sum(one["in_msgs"] for one in clients),
            "KB to NATS": sum(one["in_bytes"] for one in clients) / 1000,
            "KB stored, all copies": sum(node["bytes"] for node in self.monitor("jsz")) / 1000,
        }

    def cost(self, bank: Bank, tasks: int, samples: int) -> dict[str, float]:
        """Of one task."""
        project = upload(self.url, bank, [str(row) for row in range(samples)])

        def run(number: int) -> None:
            define = [{"name": "task", "value": str(number)}]
            task = api(
                self.url, "invokeTestTask", {"run": {"project": {**project, "define": define}}}
            )
            query, answer = {"taskId": task["taskId"], "wait": 60}, {}
            while "outcome" not in answer:
                answer = api(self.url, "getTestTaskOutcome", query)
            if answer["task"]["counts"]["pass"] != samples:
                raise SystemExit(f"a task did not pass: {answer}")

        run(-1)
        before = self.spent()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(run, range(tasks)))
        return {name: (value - before[name]) / tasks for name, value in self.spent().items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default=str(HERE.parent / "target/release/soapstone"))
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--nodes", type=int, default=3)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bank = stack.enter_context(Bank("127.0.0.1"))
        cluster = Set(stack, arguments.soapstone, folder, arguments.nodes)
        before = cluster.spent()
        time.sleep(10)
        idle = {name: (value - before[name]) / 10 for name, value in cluster.spent().items()}
        started = time.perf_counter()
        task = cluster.cost(bank, arguments.tasks, 1)
        rate = arguments.tasks / (time.perf_counter() - started)
        quick = cluster.cost(bank, 4, arguments.samples + 1)
        bank.delay = SLOW
        slow = cluster.cost(bank, AT_ONCE, 101)
        print("| | an idle second | a task | a quick sample | a slow sample |")
        print("| --- | --- | --- | --- | --- |")
        for name, base in task.items():
            figures = [idle[name], base, (quick[name] - base) / arguments.samples]
            cells = [f"{figure:.3g}" for figure in [*figures, (slow[name] - base) / 100]]
            print(f"| {name} | {' | '.join(cells)} |")
        print(f"\n{rate:.1f} tasks of one sample a second, {AT_ONCE} at once. Peak memory:")
        for name, pids in cluster.pids.items():
            print(f"  {name}: {max(map(peak_mebibytes, pids)):.0f} MiB")


if __name__ == "__main__":
    main()
