"""Times the Gateway's and the hub's operations, in JSON and in SOAP, and the portal's pages.

    interfaces.py [--soapstone PATH] [--scale N] [--only TEXT]

One `soapstone serve` is timed twice: with 100 stored tasks, a session of 1,000 samples, 25
releases and 100 measured commits, and then with ten times as many of each. One sample in a hundred
fails. An uploaded file has 0.1 MB, and then 1 MB. A figure is the median time of a request on one
open connection. See docs/performance.md.
"""

import argparse
import base64
import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from calls import ENVELOPE, HERE, free_port
from cluster import Bank, api, fetch, running, upload, wait_until_ready

Query = dict[str, Any]
# A path and a body, which is made anew for each request and outside its time.
Request = Callable[[], tuple[str, bytes | None]]

TIMES, SECONDS = 15, 0.25
COMPONENTS = 10
# The elements whose plain values the schemas have as attributes.
ATTRIBUTED = {"project": {"entry"}, "file": {"path", "id"}, "define": {"name", "value"}}
NUMBERS = itertools.count()


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def element(name: str, value: Any) -> str:
    if isinstance(value, list):
        return "".join(element(name, one) for one in value)
    if not isinstance(value, dict):
        return f"<{name}>{escape(value if isinstance(value, str) else json.dumps(value))}</{name}>"
    own = ATTRIBUTED.get(name, set())
    attributes = "".join(f" {key}={quoteattr(one)}" for key, one in value.items() if key in own)
    children = "".join(element(key, one) for key, one in value.items() if key not in own)
    return f"<{name}{attributes}>{children}</{name}>"


def both(
    service: str, operation: str, query: Query | Callable[[], Query], note: str = ""
) -> Iterator[tuple[str, Request]]:
    def made() -> Query:
        return query() if callable(query) else query

    def in_soap() -> tuple[str, bytes]:
        fields = "".join(element(name, value) for name, value in made().items())
        top = f'<t:{operation} xmlns:t="urn:soapstone:{service}:1">{fields}</t:{operation}>'
        return f"/{service}/soap", ENVELOPE.format(top).encode()

    path = f"/{service}/api/{operation}"
    yield f"`{operation}`{note}, JSON", lambda: (path, json.dumps(made()).encode())
    yield f"`{operation}`{note}, SOAP", in_soap


class Server:
    def __init__(self, url: str, bank: Bank) -> None:
        self.url, self.hub, self.bank = url, f"{url}/hub", bank
        self.small, self.size = self.project(["1"]), 0
        self.components = [
            {"name": f"c{at}", "needs": [{"component": [f"c{at // 2}"]}] * (at > 0)}
            for at in range(COMPONENTS)
        ]
        api(self.hub, "registerComponents", {"component": self.components})
        contract = encoded((HERE / "statement.wsdl").read_text())
        release = {"version": "0", "contract": {"file": [{"path": "a.wsdl", "content": contract}]}}
        for at in range(COMPONENTS):
            api(self.hub, "publishRelease", {"component": f"c{at}", **release})

    def project(self, rows: list[str]) -> Query:
        return {**upload(self.url, self.bank, rows), "define": [{"name": "task", "value": "t"}]}

    def start(self, project: Query) -> str:
        return str(api(self.url, "invokeTestTask", {"run": {"project": project}})["taskId"])

    def run(self, project: Query) -> str:
        query = {"taskId": self.start(project), "wait": 60}
        while "outcome" not in (answer := api(self.url, "getTestTaskOutcome", query)):
            pass
        if answer["task"]["state"] != "done":
            raise SystemExit(f"a task was not done: {answer}")
        return str(query["taskId"])

    def settle(self) -> None:
        for task in api(self.url, "listTestTasks", {})["task"]:
            if task["state"] in ("queued", "running"):
                api(self.url, "getTestTaskOutcome", {"taskId": task["taskId"], "wait": 60})

    def release(self, at: int = COMPONENTS - 1) -> Query:
        return {"component": f"c{at}", "version": f"1.{next(NUMBERS)}"}

    def work(self) -> Any:
        offer = {"agent": "agent", "tests": [one["name"] for one in self.components]}
        return api(self.hub, "offerWork", offer).get("work")

    def result(self, work: Query) -> Query:
        lcov = encoded("TN:one\nSF:a.c\nDA:1,1\nend_of_record\n")
        coverage = [{"format": "lcov", "component": work["part"][-1]["component"], "content": lcov}]
        log = encoded(f"{work['id']} went well\n" * 100)
        return {"work": work["id"], "outcome": "passed", "coverage": coverage, "log": log}

    def grow(self, size: int) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.run, [self.small] * (size - self.size)))
        for number in range(self.size // 4, size // 4):
            api(self.hub, "publishRelease", self.release(number % COMPONENTS))
            while work := self.work():
                api(self.hub, "reportResult", self.result(work))
        rows = (f"c{at},b{b},{10 + at * b % 7 / 10}\n" for at in range(size) for b in range(5))
        fetch(f"{self.url}/api/results", "".join(["commit,name,seconds\n", *rows]).encode())
        self.size = size

    def gateway(self, task: str) -> Iterator[tuple[str, Request]]:
        query = {"taskId": task}
        for operation in ["getTestTaskStatus", "getTestTaskOutcome", "abortTestTask"]:
            yield from both("gateway", operation, query)
        for form in ["json", "html"]:
            yield from both("gateway", "getTestTaskReport", {**query, "format": form}, f", {form}")
        for operation in ["listTestTasks", "listTestMethods", "getUsage"]:
            yield from both("gateway", operation, {})
        yield "the events", lambda: (f"/api/tasks/{task}/events", None)

        def file() -> str:
            return f"{next(NUMBERS):10}" * 100 * self.size

        def invocation() -> Query:
            self.settle()
            return {"run": {"project": self.small}}

        yield from both("gateway", "uploadFile", lambda: {"content": encoded(file())})
        yield "`POST /files`", lambda: ("/files", file().encode())
        yield from both("gateway", "invokeTestTask", invocation)
        self.settle()

    def pages(self, earlier: str, task: str) -> Iterator[tuple[str, Request]]:
        def page(path: str, after: Callable[[], object] = tuple) -> Request:
            def request() -> tuple[str, None]:
                after()
                return path, None

            return request

        session = f"/sessions/{task}"
        yield "a session, the first time", page(session)
        yield "a session", page(session)
        compare = f"/sessions/compare?id={earlier}&id={task}"
        yield "a comparison, the first time", page(compare)
        yield "a comparison", page(compare)
        yield "a download", page(f"{session}/report?format=html")
        yield "a task's form", page(f"/new?from={task}")
        for path in ["/", "/?find=bank", "/new", "/trends", "/teams", "/usage", "/docs"]:
            yield f"`{path}`", page(path)
        yield "`/teams?component=c1`", page("/teams?component=c1")
        yield "`/`, after each new task", page("/", lambda: self.run(self.small))

    def teams(self) -> Iterator[tuple[str, Request]]:
        latest = api(self.hub, "getResults", {"component": "c9", "most": 1})["result"][0]
        piece, version = {"piece": latest["id"]}, {"component": "c9", "version": latest["version"]}
        first = api(self.hub, "getVersions", {"component": "c0"})["version"][0]

        def deployment() -> Query:
            chosen = ["0", latest["version"]][next(NUMBERS) % 2]
            return {"component": "c9", "version": chosen, "environment": "live"}

        def result() -> Query:
            api(self.hub, "publishRelease", self.release())
            return self.result(self.work())

        queries: dict[str, Query | Callable[[], Query]] = {
            "registerComponents": {"component": self.components},
            "setWebhooks": {},
            "canIDeploy": version,
            "getResults": {},
            "getResult": piece,
            "getVersions": {"component": "c9"},
            "getStatus": {},
            "getContract": {"id": first["contract"]},
            "getLog": {"id": latest["log"]},
            "getCoverage": piece,
            "getNotices": {},
            "subscribe": piece,
            "reportBenchmark": {},
            "offerWork": {"agent": "idle", "tests": ["c9"]},
            "withdrawAgent": {"agent": "idle"},
            "takeWork": {"agent": f"other-{self.size}", **piece},
            "pruneEnvironments": {"keep": 1},
            "recordDeployment": deployment,
            "reportResult": result,
            "publishRelease": self.release,
        }
        for operation, query in queries.items():
            yield from both("hub", operation, query)
        on = {"on": [{"component": "c0", "version": "0"}]}
        yield from both("hub", "getResults", on, " on a version")

    def timings(self, only: str) -> Iterator[tuple[str, float]]:
        rows = [f"{row}{'' if row % 100 else 'wrong'}" for row in range(10 * self.size)]
        earlier, task = (self.run(self.project(rows)) for _ in range(2))
        cases = itertools.chain(self.pages(earlier, task), self.gateway(task), self.teams())
        for name, request in cases:
            if only in name:
                yield name, self.timed(request, 1 if name.endswith("the first time") else TIMES)

    def timed(self, request: Request, most: int) -> float:
        times: list[float] = []
        with closing(HTTPConnection(self.url.removeprefix("http://"))) as connection:
            connection.connect()
            while len(times) < most and (len(times) < 3 or sum(times) < SECONDS):
                path, body = request()
                started = time.perf_counter()
                connection.request("POST" if body else "GET", path, body)
                content = (answer := connection.getresponse()).read()
                times.append(time.perf_counter() - started)
                if answer.status != 200 or b"reqDeclineMsg>" in content:
                    raise SystemExit(f"{path} was refused: {content[:500]!r}")
        return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default=str(HERE.parent / "target/release/soapstone"))
    parser.add_argument("--scale", type=int, default=100, help="the stored tasks of the small load")
    parser.add_argument("--only", default="")
    arguments, address = parser.parse_args(), f"127.0.0.1:{free_port()}"
    with (
        tempfile.TemporaryDirectory() as folder,
        Bank("127.0.0.1") as bank,
        running(arguments.soapstone, "serve", f"--listen={address}", f"--state={folder}"),
    ):
        wait_until_ready(f"http://{address}")
        server, columns = Server(f"http://{address}", bank), []
        for size in [arguments.scale, 10 * arguments.scale]:
            server.grow(size)
            columns.append(dict(server.timings(arguments.only)))
    small, large = columns
    print("| Request | Small, ms | Tenfold, ms | Times |\n| --- | ---: | ---: | ---: |")
    for name, before in small.items():
        print(f"| {name} | {before:.2f} | {large[name]:.2f} | {large[name] / before:.1f} |")


if __name__ == "__main__":
    main()
