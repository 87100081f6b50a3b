"""deploy/Dockerfile and docker-compose.yml, on stand-ins for the two base images.

The stand-ins are made from this machine's own files, so nothing is pulled. Their `cargo` does not
compile: it hands over the executable that is under test.
"""

import io
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOAPSTONE = os.environ.get("SOAPSTONE", str(ROOT / "target/debug/soapstone"))
NAME = f"soapstone-test-{os.getpid()}"
SERVICES = ["gateway", "runner", "scheduler", "executor", "reporter", "hub", "bank"]
CARGO = b"#!/bin/sh\nmkdir -p target/release && cp /built/soapstone target/release/\n"


def works(*words):
    return shutil.which(words[0]) and subprocess.run(words, capture_output=True).returncode == 0


def docker(*words):
    return subprocess.check_output(["docker", *words], text=True)


def stand_in(tag, programs, libraries_of, settings=()):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        listed = subprocess.check_output(["ldd", *libraries_of], text=True)
        for library in set(re.findall(r"(/\S+) \(0x", listed)):
            tar.add(library)
        for name, path in programs.items():
            tar.add(path, name)
    changes = [f"--change={setting}" for setting in settings]
    subprocess.run(["docker", "import", *changes, "-", tag], input=archive.getvalue(), check=True)
    return tag


@pytest.fixture
def compose(tmp_path):
    if not works("docker", "info"):
        pytest.skip("no Docker engine runs here")
    (tmp_path / "cargo").write_bytes(CARGO)
    (tmp_path / "cargo").chmod(0o755)
    tools = {f"bin/{name}": shutil.which(name) for name in ("sh", "mkdir", "cp")}
    builder = {**tools, "bin/cargo": tmp_path / "cargo", "built/soapstone": SOAPSTONE}
    images = {
        "BUILD_IMAGE": stand_in(f"{NAME}:build", builder, tools.values()),
        "RUNTIME_IMAGE": stand_in(f"{NAME}:runtime", {}, [SOAPSTONE]),
        "SOAPSTONE_IMAGE": f"{NAME}:built",
    }
    tool = ["docker", "compose"] if works("docker", "compose", "version") else ["docker-compose"]

    def compose(*words):
        environment = {**os.environ, **images, "SOAPSTONE_PORT": "0", "SOAPSTONE_HUB_PORT": "0"}
        command = [*tool, "--project-name", NAME, *words]
        return subprocess.run(command, cwd=ROOT, env=environment, text=True, capture_output=True)

    yield compose
    print(compose("logs").stdout)
    compose("--profile", "client", "down", "--volumes")
    subprocess.run(["docker", "rmi", *images.values()], capture_output=True)


def verdicts(report):
    samples = {
        sample["id"]: [
            (one["component"], one["type"], one["verdict"]) for one in sample["interactions"]
        ]
        for sample in report["samples"]
    }
    return report["counts"], samples, report["suspects"]


def test_the_set_comes_up_and_gives_the_bank_the_verdicts_of_a_local_run(compose, tmp_path):
    started = compose("up", "--detach")
    assert started.returncode == 0, started.stderr
    done = compose("run", "--rm", "-T", "client", "--json", "/dev/stderr")
    assert done.returncode == 1 and "accounts holds the wrong state" in done.stdout, done
    subprocess.run([SOAPSTONE, "demo", "--json", tmp_path / "local.json"], check=True)
    remote, _ = json.JSONDecoder().raw_decode(done.stderr[done.stderr.index("{") :])
    assert verdicts(remote) == verdicts(json.loads((tmp_path / "local.json").read_text()))

    ids = compose("ps", "--quiet", *SERVICES).stdout.split()
    states = {
        (c["Config"]["User"], c["State"]["Health"]["Status"])
        for c in json.loads(docker("inspect", *ids))
    }
    assert len(ids) == len(SERVICES) and states == {("10001:10001", "healthy")}
    assert compose("stop").returncode == 0
    assert {one["State"]["ExitCode"] for one in json.loads(docker("inspect", *ids))} == {0}
    assert compose("up", "--detach").returncode == 0
    assert compose("run", "--rm", "-T", "client", "--only", "balance").returncode == 0
