"""Keeps the separate services and the hub busy, and says what keeps growing. Linux only.

    soak.py [--soapstone PATH] [--seconds N] [--rate N] [--nats]

Each round uploads a project of its own and runs it: most pass, some fail and some are aborted. It
then looks at the portal, asks the hub, and leaves connections behind. Tasks are kept for an eighth
of the time or a minute at most, so all that expires is level from the second quarter on. It exits 1
if the last quarter is above the third, and that above the second. See docs/performance.md.
"""

import argparse
import os
import socket
import statistics
import tempfile
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

from calls import HERE, free_port
from cluster import Bank, Set, api, fetch, running, upload, wait_until_ready

from services import SERVICES, services

SAMPLES = 20
# Each measure, and the least rise between two quarters that is no noise.
MEASURES = {"memory, MiB": 1.5, "open files": 4, "threads": 2, "store, MiB": 1, "stored files": 20}
LEAST_RISE = 0.04


def measure(pid: int, store: Path) -> list[float]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    sizes = []
    for folder, _, names in os.walk(store):
        for name in names:
            with suppress(FileNotFoundError):
                sizes.append(Path(folder, name).stat().st_size)
    memory, files = int(status["VmRSS"].split()[0]) / 1024, len(os.listdir(f"/proc/{pid}/fd"))
    return [memory, files, int(status["Threads"]), sum(sizes) / 2**20, len(sizes)]


class Traffic:
    def __init__(self, gateway: str, hub: str, bank: Bank, lingering: int) -> None:
        self.gateway, self.hub, self.bank, self.lingering = gateway, hub, bank, lingering
        self.left: deque[socket.socket] = deque()
        app = {"name": "app", "needs": [{"component": ["lib"]}]}
        api(hub, "registerComponents", {"component": [{"name": "lib"}, app]})
        for component in ["lib", "app"]:
            api(hub, "publishRelease", {"component": component, "version": "1"})

    def abandon(self, url: str, request: str, hangs_up: bool) -> None:
        """A client that never reads. One that does not hang up outlasts the server's patience."""
        client = socket.create_connection(("127.0.0.1", urlsplit(url).port or 0))
        client.sendall(request.replace("|", " HTTP/1.1\r\nhost: localhost\r\n").encode())
        if hangs_up:
            return client.close()
        self.left.append(client)
        if len(self.left) > self.lingering:
            self.left.popleft().close()

    def hang_up(self) -> None:
        for client in self.left:
            client.close()

    def session(self, number: int) -> None:
        fails, is_aborted = number % 3 == 0, number % 10 == 0
        rows = [f"{number}.{row}" for row in range(SAMPLES - fails)] + ["wrong"] * fails
        project = upload(self.gateway, self.bank, rows)
        project["secret" if number % 2 else "define"] = [{"name": "task", "value": "soaking"}]
        task = api(self.gateway, "invokeTestTask", {"run": {"project": project}})["taskId"]
        if is_aborted:
            api(self.gateway, "abortTestTask", {"taskId": task})
        self.abandon(self.gateway, f"GET /api/tasks/{task}/events|\r\n", number % 2 == 0)
        fetch(f"{self.gateway}/sessions/{task}")
        answer = api(self.gateway, "getTestTaskOutcome", {"taskId": task, "wait": 60})
        expected = "failed" if fails else "passed"
        if not is_aborted and answer.get("outcome", {}).get("result") != expected:
            raise SystemExit(f"a task has not {expected}: {answer}")
        for page in [f"sessions/{task}", ["sessions", "usage", "teams", "trends"][number % 4]]:
            fetch(f"{self.gateway}/{page}")

    def round(self, number: int) -> None:
        self.session(number)
        self.bank.asked.clear()
        half = "POST /soap|content-length: 90000\r\n\r\n" + " " * 50_000
        self.abandon(self.hub if number % 2 else self.gateway, half, number % 3 == 0)
        api(self.hub, "canIDeploy", {"component": "app", "version": "1", "verify": True})
        api(self.hub, "getStatus", {})
        if number % 20 == 0:
            api(self.hub, "publishRelease", {"component": "lib", "version": f"1.{number}"})
        offer = {"agent": f"agent-{number}", "tests": ["lib", "app"]}
        if work := api(self.hub, "offerWork", offer).get("work"):
            api(self.hub, "reportResult", {"work": work["id"], "outcome": "passed"})
        api(self.hub, "withdrawAgent", {"agent": offer["agent"]})


def quartered(values: list[float]) -> list[float]:
    cuts = [len(values) * at // 4 for at in range(5)]
    return [statistics.mean(values[start:end]) for start, end in pairwise(cuts)]


def report(readings: dict[str, list[list[float]]], rates: list[float]) -> list[str]:
    """Prints each quarter's mean, and gives what is still growing faster than the work."""
    print("| Process | Measure | First quarter | Second | Third | Last |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    growing, pace = [], quartered(rates)
    print(f"| | tasks a second | {' | '.join(f'{rate:.1f}' for rate in pace)} |")
    for name, rows in readings.items():
        for at, (label, noise) in enumerate(MEASURES.items()):
            means = quartered([row[at] for row in rows])
            print(f"| {name} | {label} | {' | '.join(f'{mean:.1f}' for mean in means)} |")
            rises = (means[q + 1] - means[q] * max(1, pace[q + 1] / pace[q]) for q in [1, 2])
            if min(rises) > max(noise, LEAST_RISE * means[2]):
                growing.append(f"{name}: {label}")
    return growing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default=str(HERE.parent / "target/release/soapstone"))
    parser.add_argument("--seconds", type=int, default=480)
    parser.add_argument("--rate", type=float, default=5, help="rounds a second")
    parser.add_argument("--nats", action="store_true")
    arguments = parser.parse_args()
    if arguments.seconds < 80:
        parser.error("it needs 80 seconds or more")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hub = f"127.0.0.1:{free_port()}"
        keep = min(60, arguments.seconds // 8)
        words = [f"--keep={keep}s", "--client-pause=5s", "--patience=5s"]
        command = [arguments.soapstone, "serve", "hub", f"--listen={hub}", f"--state={folder}"]
        pids = {"hub": stack.enter_context(running(*command, *words))}
        wait_until_ready(hub := f"http://{hub}")
        words.append(f"--hub={hub}")
        if arguments.nats:
            cluster = Set(stack, arguments.soapstone, folder, 1, *words)
            gateway, pids = cluster.url, pids | {name: pid for name, (pid,) in cluster.pids.items()}
        else:
            gateway, own = stack.enter_context(services(arguments.soapstone, folder, *words))
            pids |= zip(SERVICES, own, strict=True)
        stores = {name: next(folder.glob(f"{name}*")) for name in pids}
        bank = stack.enter_context(Bank("127.0.0.1"))
        traffic = Traffic(gateway, hub, bank, lingering=int(20 * arguments.rate))
        stack.callback(traffic.hang_up)

        readings: dict[str, list[list[float]]] = defaultdict(list)
        started, rounds, rates = time.monotonic(), 0, []
        with ThreadPoolExecutor(8) as pool:
            while (now := time.monotonic() - started) < arguments.seconds:
                # A machine that falls behind does fewer rounds, and no queue builds up.
                step = round(2 * arguments.rate) or 1
                list(pool.map(traffic.round, range(rounds, rounds + step)))
                rounds += step
                for name, pid in pids.items():
                    readings[name].append(measure(pid, stores[name]))
                time.sleep(max(0, started + now + 2 - time.monotonic()))
                rates.append(step / (time.monotonic() - started - now))
    growing = report(readings, rates)
    print(f"\n{rounds} tasks of {SAMPLES} samples in {arguments.seconds} s.")
    print(f"Still growing: {'; '.join(growing) or 'nothing'}.")
    raise SystemExit(bool(growing))


if __name__ == "__main__":
    main()
