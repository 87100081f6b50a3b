"""Makes the release archive of an executable that runs here, and prints its path.

cargo build --release --locked
python3 deploy/archive.py target/release/soapstone --out target/dist
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
FILES = ["CHANGELOG.md", "LICENSE", "README.md"]
FOLDERS = ["docs", "schemas", "wsdl"]
# Each shell finds its script by such a name.
COMPLETIONS = {
    "bash": "soapstone.bash",
    "elvish": "soapstone.elv",
    "fish": "soapstone.fish",
    "powershell": "_soapstone.ps1",
    "zsh": "_soapstone",
}
NOTICE = re.compile(r"(?i)(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.(rs|py|json)$)")
PREFACE = """\
Soapstone is built from these libraries, and from Rust's standard library (MIT OR Apache-2.0).
The source of each is on crates.io. The licences and notices that they carry follow the list.
One that carries none is the work of the authors in its line, under the licence named there.
"""


def output(*words: str | Path) -> bytes:
    return subprocess.run(words, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


def libraries(target: str) -> list[dict[str, Any]]:
    """The packages of others that the executable is built from, without those of its tests."""
    tree = ["--package", "soapstone", "--edges", "normal", "--prefix", "none", "--target", target]
    lines = output("cargo", "tree", "--locked", *tree).decode().splitlines()
    used = {tuple(line.split()[:2]) for line in lines}
    metadata = ["--format-version", "1", "--filter-platform", target]
    packages = json.loads(output("cargo", "metadata", "--locked", *metadata))["packages"]
    return [
        one for one in packages if one["source"] and (one["name"], f"v{one['version']}") in used
    ]


def notices(target: str) -> str:
    listed, holders = [], defaultdict(list)
    for package in libraries(target):
        name = f"{package['name']} {package['version']}"
        authors = ", ".join(author.split(" <")[0] for author in package["authors"])
        facts = [package["license"], authors, package["repository"]]
        listed.append(f"{name}: {'; '.join(filter(None, facts))}")
        # Below the top too, since C code that a package bundles has licences of its own.
        folder = Path(package["manifest_path"]).parent
        for path in sorted(folder.rglob("*")):
            if path.is_file() and any(map(NOTICE.match, path.relative_to(folder).parts)):
                holders[path.read_text("utf-8", "replace").strip()].append(name)
    rule = "=" * 80
    texts = [
        "\n".join([rule, *dict.fromkeys(names), rule, "", text, ""])
        for text, names in holders.items()
    ]
    return "\n".join([PREFACE, *listed, "", *texts])


def fill(top: Path, executable: Path, target: str) -> None:
    (top / "completions").mkdir(parents=True)
    shutil.copy(executable, top / f"soapstone{'.exe' if os.name == 'nt' else ''}")
    for shell, name in COMPLETIONS.items():
        (top / "completions" / name).write_bytes(output(executable, "completions", shell))
    output(executable, "manual", "--out", top / "man/man1")
    for name in FILES:
        shutil.copy(ROOT / name, top)
    for name in FOLDERS:
        shutil.copytree(ROOT / name, top / name, ignore=shutil.ignore_patterns("Cargo.*", "*.rs"))
    (top / "THIRD-PARTY-LICENSES.txt").write_text(notices(target), "utf-8")


def for_anyone(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Whoever unpacks it as root would otherwise give the files to the builder's user number."""
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "root", "root"
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def pack(top: Path, out: Path) -> Path:
    if os.name == "nt":
        return Path(shutil.make_archive(str(out / top.name), "zip", top.parent, top.name))
    path = out / f"{top.name}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        archive.add(top, top.name, filter=for_anyone)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes the release archive.")
    parser.add_argument("executable", type=Path)
    parser.add_argument("--out", type=Path, default=ROOT / "target/dist", help="its folder")
    given = parser.parse_args()
    executable, out = given.executable.resolve(), given.out.resolve()
    version = output(executable, "--version").decode().split()[1]
    target = output("rustc", "--print", "host-tuple").decode().strip()
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch, f"soapstone-{version}-{target}")
        fill(top, executable, target)
        archive = pack(top, out)
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    Path(f"{archive}.sha256").write_bytes(f"{digest}  {archive.name}\n".encode())
    print(archive)


if __name__ == "__main__":
    main()
