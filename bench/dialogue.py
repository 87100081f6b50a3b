"""A client of `soapstone schedule`."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass
class Dialogue:
    pid: int
    ask: Callable[[Json], Json]


def parser(description: str | None) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=description)
    release = Path(__file__).parents[1] / "target/release/soapstone"
    found.add_argument("--soapstone", default=str(release))
    return found


@contextmanager
def dialogue(soapstone: str, context: Json | Path, *options: str) -> Iterator[Dialogue]:
    with tempfile.TemporaryDirectory() as folder:
        file = context if isinstance(context, Path) else Path(folder, "context.json")
        if not isinstance(context, Path):
            file.write_text(json.dumps(context))
        command, pipe = [soapstone, "schedule", str(file), *options], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe) as process:

            def ask(request: Json) -> Json:
                assert process.stdin and process.stdout
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
                reply: Json = json.loads(process.stdout.readline())
                if "error" in reply:
                    raise ValueError(reply["error"])
                return reply

            yield Dialogue(process.pid, ask)


def table(head: list[str], rows: list[list[str]]) -> None:
    for row in [head, ["---", *["---:"] * (len(head) - 1)], *rows]:
        print(f"| {' | '.join(row)} |")
    print()
