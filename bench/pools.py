"""Times a suite with no state on one Executor and on four, against a slow service.

    pools.py [--soapstone PATH] [--samples N] [--jobs N ...] [--delay SECONDS] [--passes N]

The same services run both ways, and each Executor has the same jobs. The service takes from half
to one and a half times the delay, by the account that it is asked for. A time is that of the whole
command, with the upload and the reports, and each figure is the median of the passes. It exits 1
if four Executors are less than 3.5 times as quick. See docs/performance.md.
"""

import argparse
import asyncio
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from calls import BALANCE, HERE, Case, free_port, measure, soapstone_project, write_answer

EXECUTORS = 4
WANTED = 3.5


def slow_service(answer: bytes, delay: float, asked: Counter[bytes]) -> int:
    """Serves on a thread of its own, and gives its port."""
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/xml\r\ncontent-length: %d\r\n\r\n" % len(answer)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                lengths = re.findall(
                    rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")
                )
                account = re.findall(rb"account>(\d+)<", await reader.readexactly(int(lengths[0])))[
                    0
                ]
                asked[account] += 1
                await asyncio.sleep(delay * random.Random(account).uniform(0.5, 1.5))
                writer.write(head + answer)
        writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])


@contextmanager
def services(soapstone: str, state: Path) -> Iterator[str]:
    """Starts a process for each service and each Executor, and gives the Gateway's address."""
    names = ["gateway", "runner", "scheduler", "reporter", *["executor"] * EXECUTORS]
    addresses = [(name, f"127.0.0.1:{free_port()}") for name in names]
    peers = [f"--{name}=http://{address}" for name, address in addresses[1:]]
    processes = [
        subprocess.Popen(
            [soapstone, "serve", name, f"--listen={address}", f"--state={state / str(at)}", *peers],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for at, (name, address) in enumerate(addresses)
    ]
    try:
        for (name, address), process in zip(addresses, processes, strict=True):
            health = [soapstone, "health", f"http://{address}/readyz"]
            while subprocess.run(health, capture_output=True).returncode:
                if process.poll() is not None:
                    sys.exit(f"the {name} did not start")
                time.sleep(0.05)
        yield f"http://{addresses[0][1]}"
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default=str(HERE.parent / "target/release/soapstone"))
    parser.add_argument("--samples", type=int, default=200, help="for each job")
    parser.add_argument("--jobs", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--delay", type=float, default=0.1)
    parser.add_argument("--passes", type=int, default=3)
    arguments = parser.parse_args()
    asked: Counter[bytes] = Counter()
    ratios = []
    with (
        tempfile.TemporaryDirectory() as name,
        services(arguments.soapstone, (folder := Path(name)) / "services") as server,
    ):
        write_answer(folder / "answer.xml", 1_000)
        port = slow_service((folder / "answer.xml").read_bytes(), arguments.delay, asked)
        for jobs in arguments.jobs:
            case = Case("", 1_000, arguments.samples * jobs)
            words = soapstone_project(folder, case, f"http://127.0.0.1:{port}/", BALANCE)
            command = [arguments.soapstone, *words, f"--server={server}", f"--jobs={jobs}"]
            times: dict[int, list[float]] = {1: [], EXECUTORS: []}
            for executors in [*times] * arguments.passes:
                asked.clear()
                cost = measure([*command, f"--executors={executors}"], should_pass=True)
                if len(asked) != case.calls or asked.total() != case.calls:
                    sys.exit(f"{case.calls} samples made {asked.total()} calls")
                times[executors].append(cost.wall)
            one, four = map(statistics.median, times.values())
            ratios.append(one / four)
            print(
                f"{case.calls} samples with --jobs {jobs}: {one:.2f} s on one Executor, "
                f"{four:.2f} s on {EXECUTORS}, {one / four:.2f} times as quick"
            )
    sys.exit(min(ratios) < WANTED)


if __name__ == "__main__":
    main()
