"""Checks the ways to install Soapstone, on what is committed.

    python3 deploy/check_install.py [--debug] [git] [packages] [archive]

Each way builds from a temporary clone. When every copy of the source is deleted, each executable
must run the demo and blame the right service. CARGO_TARGET_DIR is shared by all the builds, and
keeps only the libraries of others.
"""

import argparse
import hashlib
import json
import os
import shutil
import stat
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
CARGO_HOME = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
EXECUTABLE = "soapstone.exe" if os.name == "nt" else "soapstone"
WAYS = ["git", "packages", "archive"]
# These builds are used once.
BUILDING = {
    "CARGO_TARGET_DIR": str(TARGET),
    "CARGO_INCREMENTAL": "0",
    "CARGO_PROFILE_DEV_DEBUG": "false",
}
ARCHIVED = [
    "CHANGELOG.md",
    "LICENSE",
    "README.md",
    "THIRD-PARTY-LICENSES.txt",
    "completions/_soapstone",
    "completions/_soapstone.ps1",
    "completions/soapstone.bash",
    "completions/soapstone.elv",
    "completions/soapstone.fish",
    "docs/installing.md",
    "man/man1/soapstone.1",
    "man/man1/soapstone-demo.1",
    "schemas/soapstone.schema.json",
    "wsdl/gateway.wsdl",
]


def run(folder: Path, *words: str | Path) -> str:
    print("$", *words, flush=True)
    done = subprocess.run(
        words, cwd=folder, env=os.environ | BUILDING, stdout=subprocess.PIPE, encoding="utf-8"
    )
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{words[0]} exited with {done.returncode}")
    return done.stdout


def remove(folder: Path) -> None:
    # Windows does not delete read-only files, and Git's objects are.
    if os.name == "nt":
        for path in folder.rglob("*"):
            path.chmod(stat.S_IWRITE)
    shutil.rmtree(folder)


def install_from_git(clone: Path, prefix: Path, debug: bool) -> Path:
    """No package is named, so this also fails if a second one in the repository has a binary."""
    options = ["--debug"] if debug else []
    install = ["cargo", "install", "--locked", "--git", clone.as_uri(), "--root", str(prefix)]
    # Cargo takes a Git checkout to be immutable, and would mix up its builds with this folder's.
    clean = ["cargo", "clean", "--workspace", "--profile", "dev" if debug else "release"]
    run(ROOT, *clean)
    try:
        run(ROOT, *install, *options)
    finally:
        run(ROOT, *clean)
    return prefix / "bin" / EXECUTABLE


def forget_packages() -> None:
    """Cargo takes a packaged version to be immutable, and would verify against an older run's."""
    for unpacked in list(CARGO_HOME.glob("registry/src/-*/soapstone-*")):
        remove(unpacked)
    for listing in TARGET.glob("debug/deps/soapstone_*.d"):
        built = TARGET / "debug/.fingerprint" / listing.stem.replace("_", "-")
        if built.exists() and str(CARGO_HOME / "registry") in listing.read_text("utf-8"):
            remove(built)


def install_from_packages(clone: Path, unpacked: Path, prefix: Path) -> Path:
    """It is never optimised, since that cannot show whether a package is complete."""
    forget_packages()
    members = json.loads(run(clone, "cargo", "metadata", "--no-deps", "--format-version", "1"))
    published = {
        member["name"]: f"{member['name']}-{member['version']}"
        for member in members["packages"]
        if member["publish"] != []
    }
    run(clone, "cargo", "package", "--workspace", "--locked")
    for package in published.values():
        with tarfile.open(TARGET / "package" / f"{package}.crate") as crate:
            crate.extractall(unpacked)
        shutil.rmtree(TARGET / "package" / package, ignore_errors=True)
    forget_packages()

    # The unpacked crates stand in for the registry's, and all other versions stay as locked.
    top = unpacked / published.pop("soapstone")
    patches = [f'{name} = {{ path = "../{folder}" }}' for name, folder in published.items()]
    with (top / "Cargo.toml").open("a", encoding="utf-8") as manifest:
        print("\n[patch.crates-io]", *patches, sep="\n", file=manifest)
    run(top, "cargo", "metadata", "--format-version", "1")
    run(top, "cargo", "install", "--locked", "--debug", "--path", ".", "--root", prefix)
    return prefix / "bin" / EXECUTABLE


def install_from_archive(clone: Path, executable: Path, out: Path, prefix: Path) -> Path:
    script = clone / "deploy/archive.py"
    archive = Path(run(clone, sys.executable, script, executable, "--out", out).strip())
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    if Path(f"{archive}.sha256").read_bytes() != f"{digest}  {archive.name}\n".encode():
        sys.exit(f"the checksum of {archive} is wrong")
    shutil.unpack_archive(archive, prefix)
    [top] = prefix.iterdir()
    missing = [name for name in ARCHIVED if not (top / name).is_file()]
    if missing:
        sys.exit(f"{archive} lacks {', '.join(missing)}")
    return top / EXECUTABLE


def check_demo(way: str, executable: Path, folder: Path) -> None:
    folder.mkdir()
    said = run(folder, executable, "demo", "--json", "demo.json", "--html", "demo.html")
    suspects = json.loads((folder / "demo.json").read_bytes())["suspects"]
    blamed = {suspect["component"] for suspect in suspects}
    if blamed != {"accounts"} or "blames accounts" not in said:
        sys.exit(f"{said}{way}: the demo should have blamed accounts alone")
    if "accounts" not in (folder / "demo.html").read_text("utf-8"):
        sys.exit(f"{way}: the demo's report does not name accounts")
    print(f"{way}: the demo blames accounts")


def install(ways: list[str], debug: bool, scratch: Path, out: Path) -> dict[str, Path]:
    """The executable of each way. No source is left."""
    # Cargo names its own copies after the clone, so a name of its own finds them again.
    clone, unpacked = scratch / "source" / scratch.name, scratch / "source/unpacked"
    installed = {}
    try:
        run(ROOT, "git", "clone", "--quiet", "--no-hardlinks", ROOT, clone)
        if "git" in ways or "archive" in ways:
            installed["git"] = install_from_git(clone, scratch / "git", debug)
        if "archive" in ways:
            prefix = scratch / "archive"
            installed["archive"] = install_from_archive(clone, installed["git"], out, prefix)
        if "packages" in ways:
            installed["packages"] = install_from_packages(clone, unpacked, scratch / "packages")
    finally:
        for copy in [*scratch.glob("source"), *CARGO_HOME.glob(f"git/*/{scratch.name}-*")]:
            remove(copy)
    return installed


def main() -> None:
    parser = argparse.ArgumentParser(description="Checks the ways to install Soapstone.")
    parser.add_argument("ways", nargs="*", metavar="WAY", help=f"{', '.join(WAYS)}; all by default")
    parser.add_argument("--debug", action="store_true", help="build without optimising")
    parser.add_argument("--out", type=Path, help="keep the archive in this folder")
    given = parser.parse_args()
    for way in set(given.ways) - set(WAYS):
        parser.error(f"there is no way `{way}`")
    with tempfile.TemporaryDirectory(prefix="soapstone-install-") as name:
        scratch = Path(name).resolve()
        out = given.out.resolve() if given.out else scratch / "dist"
        for way, executable in install(given.ways or WAYS, given.debug, scratch, out).items():
            check_demo(way, executable, scratch / f"demo-{way}")


if __name__ == "__main__":
    main()
