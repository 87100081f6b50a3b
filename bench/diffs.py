"""Times `diff` on a corpus's largest contracts and on made-up ones, offline.

    diffs.py CORPUS [--soapstone PATH] [--passes N] [--contracts N]

Each figure is the median wall time of the whole process. A real contract is compared with itself,
and with a copy in which every `xs:int` is an `xs:long` and every `xs:boolean` an `xs:string`. A
made-up one has so many operations that all share one type, which gains a required field.
"""

import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from dialogue import parser, table


def shared(operations: int, field: str) -> str:
    def each(text: str) -> str:
        return "".join(text.replace("#", str(number)) for number in range(operations))

    own = "".join(f'<element name="field{number}" type="string"/>' for number in range(10))
    return f"""<w:definitions xmlns:w="http://schemas.xmlsoap.org/wsdl/" xmlns:t="urn:t"
 xmlns:s="http://schemas.xmlsoap.org/wsdl/soap/" xmlns="http://www.w3.org/2001/XMLSchema"
 targetNamespace="urn:t"><w:types><schema targetNamespace="urn:t">
<complexType name="Party"><sequence>{field}<element name="parent" type="t:Party" minOccurs="0"/>
</sequence></complexType>
{
        each(
            f'<element name="e#"><complexType><sequence>{own}<element name="party" type="t:Party"/>'
            "</sequence></complexType></element>"
        )
    }
</schema></w:types>
{each('<w:message name="m#"><w:part name="p" element="t:e#"/></w:message>')}
<w:portType name="P">{
        each(
            '<w:operation name="o#"><w:input message="t:m#"/>'
            '<w:output message="t:m#"/></w:operation>'
        )
    }</w:portType>
<w:binding name="B" type="t:P"><s:binding/>{each('<w:operation name="o#"/>')}</w:binding>
</w:definitions>"""


def size(folder: Path) -> int:
    return sum(one.stat().st_size for one in folder.rglob("*") if one.is_file())


def row(soapstone: str, passes: int, name: str, old: Path, new: Path) -> list[str]:
    cells = [name, f"{size(old.parent) / 1e6:.1f} MB"]
    for other in (old, new):
        times = []
        for _ in range(passes):
            started = time.perf_counter()
            command = [soapstone, "diff", str(old), str(other), "--json", "--offline"]
            done = subprocess.run(command, capture_output=True, text=True)
            times.append(time.perf_counter() - started)
        changes = json.loads(done.stdout)["changes"]
        assert bool(changes) == (other == new), done.stderr
        cells.append(f"{statistics.median(times) * 1000:.0f} ms")
    effects = [one[way] for one in changes for way in ("request", "response") if one[way]]
    return [*cells, str(len(changes)), str(sum(bool(one["example"]) for one in effects))]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("corpus", type=Path)
    options.add_argument("--passes", type=int, default=5)
    options.add_argument("--contracts", type=int, default=4)
    arguments, rows = options.parse_args(), []
    folders = sorted(
        (one.parent for one in arguments.corpus.glob("wsdl/*/expected.json")), key=size
    )
    with tempfile.TemporaryDirectory() as scratch:
        for folder in folders[::-1][: arguments.contracts]:
            copy = Path(scratch, folder.name)
            shutil.copytree(folder, copy, copy_function=shutil.copyfile)
            for file in (one for one in copy.rglob("*") if one.is_file()):
                text = re.sub(rb'(type="\w+:)int"', rb'\1long"', file.read_bytes())
                file.write_bytes(re.sub(rb'(type="\w+:)boolean"', rb'\1string"', text))
            entry = json.loads((folder / "expected.json").read_text())["entry"]
            sides = folder / entry, copy / entry
            rows.append(row(arguments.soapstone, arguments.passes, folder.name, *sides))
        for count in (1000, 10_000):
            sides = Path(scratch, f"old{count}/c.wsdl"), Path(scratch, f"new{count}/c.wsdl")
            for side, field in zip(sides, ("", '<element name="id" type="int"/>'), strict=True):
                side.parent.mkdir()
                side.write_text(shared(count, field))
            rows.append(row(arguments.soapstone, arguments.passes, f"{count} operations", *sides))
    table(["Contract", "Size", "Unchanged", "Changed", "Changes", "Examples"], rows)


if __name__ == "__main__":
    main()
