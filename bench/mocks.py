"""Times `soapstone mock` beside nginx, both loaded by wrk on loopback. Linux only.

    mocks.py [--soapstone PATH] [--seconds N] [--passes N]

Each answers with the same 1 KB message. Soapstone validates every request, and wrk asks for each of
its stubs in turn. The figure is the server's CPU time for a request after a warm-up, as the median
of the passes. See docs/performance.md.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from calls import BALANCE, HEADERS, HERE, REQUEST, nginx_with, write_answer


@dataclass
class Server:
    name: str
    url: str
    process: int
    accounts: int
    costs: list[float] = field(default_factory=list)

    def cpu(self) -> float:
        times = Path(f"/proc/{self.process}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
        return sum(map(int, times)) / os.sysconf("SC_CLK_TCK")

    def mebibytes(self) -> float:
        status = Path(f"/proc/{self.process}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def ask(self, account: int) -> str:
        request = urllib.request.Request(self.url, (REQUEST % account).encode(), HEADERS)
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return str(direct.open(request).read().decode())
        except urllib.error.HTTPError as error:
            return error.read().decode()


@contextmanager
def nginx(folder: Path) -> Iterator[Server]:
    """It holds the answer in memory, which is its fastest."""
    answer = (folder / "answer.xml").read_text()
    with nginx_with(folder, f"return 200 '{answer}';") as (port, process):
        server = Server("nginx", f"http://127.0.0.1:{port}/", process, 1)
        assert server.ask(0) == answer
        yield server


@contextmanager
def mock(soapstone: str, folder: Path, stubs: int) -> Iterator[Server]:
    answer = (folder / "answer.xml").read_text()
    project = folder / f"{stubs}.yaml"
    project.write_text(
        f"x-answer: &answer '{answer}'\n"
        "components:\n  bank:\n    wsdl: statement.wsdl\n    virtual: true\n    stubs:\n"
        + "".join(
            f"      - {{call: statement, request: {{account: {account:08}}}, response: *answer}}\n"
            for account in range(stubs)
        )
    )
    command = [soapstone, "mock", str(project), "--listen", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().decode().split()[-1]
            server = Server(f"Soapstone, {stubs} stub{'s' * (stubs > 1)}", url, process.pid, stubs)
            assert BALANCE in server.ask(stubs - 1) and "no stub fits" in server.ask(stubs)
            yield server
        finally:
            process.terminate()


def load(server: Server, folder: Path, seconds: int, connections: int = 16) -> float:
    """Gives the microseconds of CPU time that a request took."""
    headers = ", ".join(f"['{name}'] = '{value}'" for name, value in HEADERS.items())
    (folder / "load.lua").write_text(f"""\
local all, sent = {{}}, 0
function init()
  for account = 0, {server.accounts - 1} do
    all[account] = wrk.format("POST", nil, {{{headers}}}, string.format('{REQUEST}', account))
  end
end
function request()
  sent = sent + 1
  return all[sent % {server.accounts}]
end
""")
    before = server.cpu()
    # A JVM that is warming up may take longer than wrk's usual 2 s.
    script = ["--timeout", "60s", "-s", str(folder / "load.lua")]
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", *script, server.url]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    requests = re.search(r"(\d+) requests in", said)
    assert requests and "Non-2xx" not in said and "Socket errors" not in said, said
    return (server.cpu() - before) * 1e6 / int(requests[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soapstone", default=str(HERE.parent / "target/release/soapstone"))
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--passes", type=int, default=5)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copy(HERE / "statement.wsdl", folder)
        write_answer(folder / "answer.xml", 1_000)
        servers = [stack.enter_context(nginx(folder))]
        servers += [stack.enter_context(mock(arguments.soapstone, folder, n)) for n in (1, 200)]
        for server in servers:
            load(server, folder, 1)
        for _ in range(arguments.passes):
            for server in servers:
                server.costs.append(load(server, folder, arguments.seconds))
        floor = statistics.median(servers[0].costs)
        print("| Server | CPU for a request | Times nginx's | Peak memory |")
        print("| --- | --- | --- | --- |")
        for server in servers:
            cost, memory = statistics.median(server.costs), server.mebibytes()
            print(f"| {server.name} | {cost:.1f} µs | {cost / floor:.1f} | {memory:.0f} MiB |")


if __name__ == "__main__":
    main()
