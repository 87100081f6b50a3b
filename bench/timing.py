"""Runs commands and servers for commands.py, checks what they did and notes their cost."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from typing import Any

from calls import Cost
from completion import Editor

from services import cpu, peak_mebibytes

Process = subprocess.Popen[bytes]


@dataclass
class Desk:
    soapstone: str
    folder: Path
    rng: Random
    corpus: Path | None
    costs: dict[str, Cost] = field(default_factory=dict)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def count(self, pattern: str) -> int:
        return sum(1 for _ in self.folder.glob(pattern))

    def note(self, label: str, cost: Cost) -> None:
        """Work with one label adds up. Work with none is only preparation."""
        known = self.costs.get(label, Cost(0, 0, 0))
        peak = max(known.mebibytes, cost.mebibytes)
        if label:
            self.costs[label] = Cost(known.cpu + cost.cpu, known.wall + cost.wall, peak)

    def run(
        self,
        label: str,
        line: str,
        says: str = "",
        code: int = 0,
        program: str = "",
        given: str = "",
    ) -> str:
        """Gives the output, which with the errors must match `says`. `given` is a file of input."""
        out, errors, peak = (self.folder / f".{name}" for name in ("out", "errors", "peak"))
        # A child's own count of its peak memory starts from that of the process which spawns it.
        command = ["time", "-qf%M", f"-o{peak}", program or self.soapstone, *line.split()]
        with (
            open(self.folder / given if given else os.devnull) as stdin,
            out.open("w") as stdout,
            errors.open("w") as stderr,
        ):
            started = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=self.folder, stdin=stdin, stdout=stdout, stderr=stderr
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        said = out.read_text() + errors.read_text()
        if process.returncode != code or not re.search(says, said):
            raise SystemExit(
                f"`{line}` ended with {process.returncode}. It should end with {code}, "
                f"and say `{says}`:\n{said[-2000:]}"
            )
        self.note(label, Cost(usage.ru_utime + usage.ru_stime, wall, int(peak.read_text()) / 1024))
        return out.read_text()

    @contextmanager
    def started(self, line: str) -> Iterator[Process]:
        command, pipe = [self.soapstone, *line.split()], subprocess.PIPE
        with subprocess.Popen(
            command, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    def during(self, label: str, process: Process, work: Callable[[], Any]) -> Any:
        """Times what a running process does for `work`, which must give something."""
        before, started = cpu([process.pid]), time.perf_counter()
        result = work()
        wall = time.perf_counter() - started
        if not result:
            raise SystemExit(f"{label or process.args!r} gave nothing")
        self.note(label, Cost(cpu([process.pid]) - before, wall, peak_mebibytes(process.pid)))
        return result

    def interrupt(self, label: str, process: Process) -> None:
        """Times what a running process does between SIGTERM and its end."""
        before, started, peak = cpu([process.pid]), time.perf_counter(), 0.0
        process.terminate()
        # One that has ended has no memory left to ask about.
        with suppress(IndexError):
            while True:
                peak = peak_mebibytes(process.pid)
                time.sleep(0.001)
        self.note(label, Cost(cpu([process.pid]) - before, time.perf_counter() - started, peak))
        assert process.wait() == 0

    @contextmanager
    def listening(self, label: str, line: str) -> Iterator[tuple[Process, str]]:
        """Times a command until it prints its address, and gives that."""
        with self.started(line) as process:
            assert process.stdout
            said = self.during(label, process, process.stdout.readline).decode()
            yield process, re.findall(r"http://[\d.:]+/?", said)[0]


def listens(address: str) -> bool:
    for _ in range(30_000):
        with closing(HTTPConnection(address)) as connection, suppress(ConnectionError):
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        time.sleep(0.001)
    return False


@dataclass
class Typist:
    """Edits one file in the language server, and asks about its last step."""

    desk: Desk
    server: Process
    editor: Editor
    text: str

    def place(self, after: str) -> dict[str, int]:
        before = self.text[: self.text.rindex(after) + len(after)]
        return {"line": before.count("\n"), "character": len(before.rsplit("\n", 1)[1])}

    def ask(self, label: str, method: str, **params: Any) -> Any:
        return self.desk.during(
            f"`lsp`: {label}", self.server, lambda: self.editor.ask(method, params)
        )

    def misspell(self) -> None:
        """The time includes the server's pause of 150 ms."""
        at = self.place("request: {acc")
        self.editor.insert(at, "c")
        found = self.desk.during("`lsp`: an edit's diagnostics", self.server, self.editor.findings)
        assert "acccount" in json.dumps(found), found
        self.ask("a quick fix", "codeAction", range={"start": at, "end": at})


@contextmanager
def editing(desk: Desk, name: str) -> Iterator[Typist]:
    with desk.started("lsp") as server:
        assert server.stdin and server.stdout
        text = desk.read(name)
        editor = Editor(server.stdin, server.stdout, desk.folder / name, text)
        desk.during("`lsp`: opening", server, lambda: editor.findings() == [])
        yield Typist(desk, server, editor, text)
