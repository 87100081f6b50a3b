"""Times the language server on a corpus's largest contracts.

    completion.py CORPUS [--soapstone PATH] [--contracts N] [--operations N]

Each figure is wall time at the client, from sending an edit until the answer is read. The first
completion loads the contract. Fields are asked for in the requests of operations from all over the
contract, each for the first time. Diagnostics include the server's pause of 150 ms after an edit.
"""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from dialogue import Json, parser, table


class Editor:
    def __init__(self, requests: IO[bytes], answers: IO[bytes], file: Path, text: str = "") -> None:
        self.requests, self.answers, self.version = requests, answers, 0
        self.document = {"uri": file.as_uri()}
        self.send("initialize", {"capabilities": {}}, id=0)
        opened = {**self.document, "text": text, "version": 0}
        self.send("textDocument/didOpen", {"textDocument": opened})

    def send(self, method: str, params: Json, **more: int) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.requests.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.requests.flush()

    def until(self, is_it: Callable[[Json], bool]) -> Json:
        while True:
            length = int(self.answers.readline().split()[1])
            self.answers.readline()
            message: Json = json.loads(self.answers.read(length))
            if is_it(message):
                return message

    def edit(self, text: str, **where: Json) -> None:
        self.version += 1
        document = {**self.document, "version": self.version}
        change = {"textDocument": document, "contentChanges": [{"text": text, **where}]}
        self.send("textDocument/didChange", change)

    def insert(self, at: Json, text: str) -> None:
        self.edit(text, range={"start": at, "end": at})

    def ask(self, method: str, params: Json) -> Any:
        self.send(f"textDocument/{method}", {"textDocument": self.document, **params}, id=1)
        return self.until(lambda message: message.get("id") == 1)["result"]

    def findings(self) -> Any:
        """Waits for those of the last edit."""
        found = self.until(lambda message: message.get("params", {}).get("version") == self.version)
        return found["params"]["diagnostics"]

    def complete(self, text: str) -> Any:
        """At the end of the text."""
        self.edit(text)
        end = {"line": text.count("\n"), "character": len(text.rsplit("\n", 1)[1])}
        return self.ask("completion", {"position": end})

    def diagnose(self, text: str) -> Any:
        self.edit(text)
        return self.findings()


def timed(ask: Callable[[str], Any], texts: list[str]) -> tuple[str, list[Any]]:
    """The median and the worst in milliseconds, and the answers."""
    times, answers = [], []
    for text in texts:
        started = time.perf_counter()
        answers.append(ask(text))
        times.append(1000 * (time.perf_counter() - started))
    assert any(answers), "nothing was answered"
    worst = f" ({max(times):.1f})" if len(times) > 1 else ""
    return f"{statistics.median(times):.1f}{worst}", answers


def size(wsdl: Path) -> int:
    return sum(f.stat().st_size for f in wsdl.parent.rglob("*") if f.suffix in (".wsdl", ".xsd"))


def measure(soapstone: str, wsdl: Path, count: int) -> list[str]:
    start = (
        f"components:\n  c: {{wsdl: {json.dumps(str(wsdl))}, endpoint: 'http://127.0.0.1:9/'}}\n"
        "scenarios:\n  s:\n    steps:\n      - call: c."
    )
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([soapstone, "lsp"], stdin=pipe, stdout=pipe) as server,
    ):
        assert server.stdin and server.stdout
        editor = Editor(server.stdin, server.stdout, Path(folder, "soapstone.yaml"))
        first, (items,) = timed(editor.complete, [start])
        spread = items[:: max(1, len(items) // count)][:count]
        steps = [f"{start}{item['label']}\n        request: {{" for item in spread]
        figures = [
            timed(editor.complete, [start] * count)[0],
            timed(editor.complete, steps)[0],
            timed(editor.diagnose, [f"{steps[0]}wrong{n}: 1}}" for n in range(10)])[0],
        ]
        editor.send("exit", {})
    return [wsdl.parent.name, f"{size(wsdl) / 1e6:.1f}", str(len(items)), first, *figures]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("corpus", type=Path)
    options.add_argument("--contracts", type=int, default=3)
    options.add_argument("--operations", type=int, default=50)
    given = options.parse_args()
    folders = {wsdl.parent: wsdl for wsdl in sorted(given.corpus.resolve().glob("**/*.wsdl"))}
    largest = sorted(folders.values(), key=size, reverse=True)[: given.contracts]
    head = ["Contract", "MB", "Operations", "First, ms"]
    head += [f"{what}, ms (worst)" for what in ("Operations", "Fields", "Diagnostics")]
    table(head, [measure(given.soapstone, wsdl, given.operations) for wsdl in largest])


if __name__ == "__main__":
    main()
