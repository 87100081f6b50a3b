"""Times a call on a Soapstone wire beside nginx's and WireMock's proxies. Linux only.

    proxies.py [--soapstone PATH] [--wiremock JAR] [--warm-up SECONDS] [--seconds N] [--passes N]
               [--connections N] [--samples N]

Behind each proxy, nginx answers with 1 KB from memory. The figure is the proxy's CPU time for a
call, with 16 calls at once, as the median of the passes. See docs/performance.md.

wrk loads nginx, WireMock, and the wire of a `soapstone run` whose one sample sleeps. Those calls
belong to no sample, and pass through.

wrk cannot make a sample's calls, since a wire judges only what a stimulus has led to. So
`soapstone run --jobs 16` sends its stimuli to a second nginx, which stands for a service that calls
the first through the wire. The same samples also run with no wire, where that service calls the
first directly. The difference in the whole command's CPU time is what the wire costs: relaying,
and where it judges, validating and comparing both messages, and scheduling and journalling their
verdicts. The figure in brackets leaves the stimulus and its answer in. The judging project is
first shown to blame the right service for a wrong request, and for a wrong answer.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from calls import BALANCE, HERE, free_port, measure, nginx_with, write_answer
from mocks import Server, load, nginx

ACCOUNT = "${account}"
Step = dict[str, object]


def url_of(port: int) -> str:
    return f"http://127.0.0.1:{port}/"


@contextmanager
def nginx_proxy(folder: Path, target: str) -> Iterator[Server]:
    address = target.split("/")[2]
    pool = f"upstream next {{ server {address}; keepalive 64; keepalive_requests 100000000; }}"
    relay = 'proxy_pass http://next; proxy_http_version 1.1; proxy_set_header Connection "";'
    with nginx_with(folder, f"location / {{ {relay} }}", pool) as (port, process):
        yield Server("nginx", url_of(port), process, 1)


@contextmanager
def proxy(name: str, command: list[str], port: int) -> Iterator[Server]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            server, answer = Server(name, url_of(port), process.pid, 1), ""
            while not answer and process.poll() is None:
                time.sleep(0.2)
                with suppress(OSError):
                    answer = server.ask(0)
            assert BALANCE in answer, f"{name} does not relay: {answer}"
            yield server
        finally:
            process.terminate()


def wiremock(jar: str, folder: Path, target: str, port: int) -> list[str]:
    """At its best: it keeps no journal, and reuses its connections if its version can."""
    command = ["java", "-jar", jar, "--no-request-journal", "--disable-request-logging"]
    usage = subprocess.run([*command, "--help"], capture_output=True, text=True).stdout
    if "--disable-connection-reuse" in usage:
        command += ["--disable-connection-reuse", "false"]
    command += ["--bind-address", "127.0.0.1", "--port", str(port), "--root-dir", str(folder)]
    return [*command, "--proxy-all", target.rstrip("/")]


def call(component: str, account: str = ACCOUNT, balance: str = BALANCE) -> Step:
    return {
        "call": f"{component}.statement",
        "request": {"account": account},
        "response": {"owner": "Test Owner", "currency": "EUR", "balance": balance},
    }


@dataclass(frozen=True)
class Projects:
    soapstone: str
    folder: Path
    bank: str
    jobs: int

    def command(
        self, name: str, front: str, wire: int | None, steps: list[Step], samples: int
    ) -> list[str]:
        """Writes a project in which `front` calls the bank, and gives the command that runs it."""
        folder = self.folder / name
        folder.mkdir()
        shutil.copy(HERE / "statement.wsdl", folder)
        (folder / "rows.csv").write_text("account\n" + "".join(f"{n:08}\n" for n in range(samples)))
        endpoints = {"front": front, "bank": self.bank}
        wires = [{"from": "front", "to": "bank", "listen": f"127.0.0.1:{wire}"}]
        project = {
            "components": {
                component: {"wsdl": "statement.wsdl", "endpoint": endpoint}
                for component, endpoint in endpoints.items()
            },
            "wires": wires if wire else [],
            "scenarios": {"statement": {"samples": "rows.csv", "steps": steps}},
        }
        (folder / "soapstone.yaml").write_text(json.dumps(project))
        return [self.soapstone, "run", str(folder), "--jobs", str(self.jobs)]

    def check_blame(self, front: str, wire: int) -> None:
        wrong = {"front": call("bank", account="other"), "bank": call("bank", balance="9.99")}
        for guilty, inner in wrong.items():
            command = self.command(guilty, front, wire, [call("front") | {"calls": [inner]}], 1)
            measure([*command, "--json", str(self.folder / "wrong.json")], should_pass=False)
            suspects = json.loads((self.folder / "wrong.json").read_text())["suspects"]
            assert suspects[0]["component"] == guilty, suspects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default=str(HERE.parent / "target/release/soapstone"))
    parser.add_argument("--wiremock", help="its standalone jar; without it, it is left out")
    parser.add_argument("--warm-up", type=int, default=120, help="WireMock's, in seconds")
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--connections", type=int, default=16)
    parser.add_argument("--samples", type=int, default=20_000)
    arguments = parser.parse_args()
    connections, samples = arguments.connections, arguments.samples
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_answer(folder / "answer.xml", 1_000)
        bank, wire = stack.enter_context(nginx(folder)).url, free_port()
        direct = stack.enter_context(nginx_proxy(folder, bank))
        wired = stack.enter_context(nginx_proxy(folder, url_of(wire))).url
        projects = Projects(arguments.soapstone, folder, bank, connections)
        projects.check_blame(wired, wire)
        print("The wire blames the sender of a wrong request, and of a wrong answer.\n")

        port = free_port()
        idle = projects.command("idle", direct.url, port, [{"sleep": "1h"}, call("bank")], 1)
        servers = [direct, stack.enter_context(proxy("Soapstone, passing through", idle, port))]
        for server in servers:
            load(server, folder, 1, connections)
        if arguments.wiremock:
            port = free_port()
            command = wiremock(arguments.wiremock, folder, bank, port)
            servers.append(stack.enter_context(proxy("WireMock", command, port)))
            load(servers[-1], folder, arguments.warm_up, connections)

        judged = call("front") | {"calls": [call("bank")]}
        alone = projects.command("alone", direct.url, None, [call("front")], samples)
        runs = {
            f"Soapstone, {name}": projects.command(name, wired, wire, [step], samples)
            for name, step in (("in a sample, not judged", call("front")), ("judging", judged))
        }
        rounds: list[list[float]] = []
        for _ in range(arguments.passes):
            for server in servers:
                server.costs.append(load(server, folder, arguments.seconds, connections))
            commands = [alone, *runs.values()]
            rounds.append([measure(one, should_pass=True).cpu * 1e6 / samples for one in commands])

        floor = statistics.median(direct.costs)
        print("| Proxy | CPU for a call | Times nginx's |")
        print("| --- | ---: | ---: |")
        for server in servers:
            cost = statistics.median(server.costs)
            print(f"| {server.name} | {cost:.1f} µs | {cost / floor:.1f} |")
        for at, name in enumerate(runs, 1):
            cost = statistics.median(costs[at] - costs[0] for costs in rounds)
            whole = statistics.median(costs[at] for costs in rounds)
            print(f"| {name} | {cost:.1f} µs ({whole:.1f}) | {cost / floor:.1f} |")


if __name__ == "__main__":
    main()
