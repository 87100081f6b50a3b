"""Times sessions through the five separate services, beside the same in one process. Linux only.

    services.py [--soapstone PATH] [--passes N]

The service under test is the nginx of calls.py. CPU is user plus system time, of the client and
all five services together. See docs/performance.md.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from calls import BALANCE, HERE, Case, free_port, measure, nginx, soapstone_project, write_answer

SERVICES = ["gateway", "runner", "scheduler", "executor", "reporter"]
LONG = Case("one session", 1_000, 10_000)
SHORT = Case("50 sessions at once", 1_000, 200)
SESSIONS = 50


@contextmanager
def services(soapstone: str, state: Path, *words: str) -> Iterator[tuple[str, list[int]]]:
    """Gives the Gateway's address and the ids of the processes."""
    addresses = {name: f"127.0.0.1:{free_port()}" for name in SERVICES}
    shared = [f"--{name}=http://{addresses[name]}" for name in SERVICES[1:]]
    shared += [f"--state={state}", *words]
    processes = [
        subprocess.Popen(
            [soapstone, "serve", name, "--listen", address, *shared], stderr=subprocess.DEVNULL
        )
        for name, address in addresses.items()
    ]
    try:
        url = f"http://{addresses['gateway']}"
        while subprocess.run(
            [soapstone, "health", f"{url}/readyz"], capture_output=True
        ).returncode:
            time.sleep(0.05)
        yield url, [process.pid for process in processes]
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def cpu(pids: list[int]) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split() for pid in pids]
    return sum(int(one[11]) + int(one[12]) for one in fields) / os.sysconf("SC_CLK_TCK")


def peak_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default=str(HERE.parent / "target/release/soapstone"))
    parser.add_argument("--passes", type=int, default=7)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        nginx(folder := Path(name)) as port,
        services(arguments.soapstone, folder / "services") as (server, pids),
    ):
        write_answer(folder / "answer.xml", LONG.size)
        url = f"http://127.0.0.1:{port}/answer.xml"
        local = [arguments.soapstone, *soapstone_project(folder, LONG, url, BALANCE)]
        remote = [*local, "--server", server]
        rounds = []
        for _ in range(arguments.passes):
            alone, before = measure(local, should_pass=True), cpu(pids)
            client = measure(remote, should_pass=True)
            rounds.append((alone.cpu, client.cpu + cpu(pids) - before, alone.wall, client.wall))
        one, five, one_wall, five_wall = map(statistics.median, zip(*rounds, strict=True))
        print(f"{LONG.calls} samples in one process: {one:.2f} s of CPU, in {one_wall:.2f} s")
        print(f"apart: {five:.2f} s of CPU ({five / one:.2f} times), in {five_wall:.2f} s")

        soapstone_project(folder, SHORT, url, BALANCE)
        started = time.perf_counter()
        clients = [subprocess.Popen(remote, stdout=subprocess.DEVNULL) for _ in range(SESSIONS)]
        passed = sum(client.wait() == 0 for client in clients)
        print(
            f"{passed} of {SESSIONS} sessions of {SHORT.calls} samples at once passed, "
            f"in {time.perf_counter() - started:.1f} s; "
            f"the largest service took {max(map(peak_mebibytes, pids)):.0f} MiB"
        )


if __name__ == "__main__":
    main()
