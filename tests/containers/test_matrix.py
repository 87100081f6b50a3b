"""The matrix on Docker's images, with two worker processes and a stand-in for the base image."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from test_compose import ROOT, SOAPSTONE, docker, stand_in, works

TOOLS = ("sh", "mkdir", "chmod", "sleep", "cat")


@pytest.fixture(scope="module")
def image():
    if not works("docker", "info"):
        pytest.skip("no Docker engine runs here")
    programs = {f"bin/{name}": shutil.which(name) for name in TOOLS}
    programs["bin/soapstone"] = SOAPSTONE
    tag = stand_in(f"soapstone-test-matrix-{os.getpid()}", programs, programs.values())
    yield tag
    # This fails if an image or a container that was made from it is left.
    identity = docker("image", "inspect", "--format", "{{.Id}}", tag).strip()
    docker("rmi", identity)


def eventually(is_so):
    for _ in range(1200):
        if is_so():
            return
        time.sleep(0.1)
    pytest.fail("it never came to that")


def containers(image):
    return docker("ps", "--all", "--quiet", "--filter", f"ancestor={image}").split()


def prefixes(folder):
    """The images of the workers that keep their state in a folder."""
    names = [f"soapstone-prefix-{file.read_text()}" for file in folder.rglob("repository")]
    return [tag for name in names for tag in docker("images", "--quiet", name).split()]


@pytest.fixture
def matrix(tmp_path, image):
    """Starts `soapstone matrix` in a folder. Afterwards, runs with no cache remove the images."""
    processes = []

    def start(*words):
        command = [SOAPSTONE, "matrix", *map(str, words)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(subprocess.Popen(command, cwd=tmp_path, text=True, **output))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
    eventually(lambda: not containers(image))
    (tmp_path / "none.yaml").write_text("components: {a: {versions: [x, y]}}")
    options = ["--image", image, "--cache", "0", "--workers", "2", "--again", "all"]
    assert start("run", "none.yaml", *options).wait() == 0
    assert prefixes(tmp_path) == []


def on_two_workers(matrix, file: Path, image, port):
    address = f"127.0.0.1:{port}"
    options = ["--image", image, "--state", "results", "--json", "report.json"]
    run = matrix("run", file, "--listen", address, *options)
    workers = [matrix("worker", f"http://{address}", "--name", name) for name in ("one", "two")]
    said = run.communicate()[0]
    assert [worker.wait() for worker in workers] == [0, 0], said
    assert "(one, " in said and "(two, " in said and not containers(image)
    return run.returncode, said


def test_the_example_finds_its_incompatibility(matrix, image, port, tmp_path):
    code, said = on_two_workers(matrix, ROOT / "examples/matrix/bank", image, port())
    failures = [line.split(" (")[0] for line in said.splitlines() if line.startswith("fail ")]
    assert (code, failures) == (1, ["fail  gate 1.0 on accounts 2.0"]), said
    assert json.loads((tmp_path / "report.json").read_text())["counts"]["passed"] == 12
    assert prefixes(tmp_path)


def test_an_image_goes_from_one_worker_to_the_other_as_its_build_left_it(
    matrix, image, port, tmp_path
):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/matrix.yaml").write_text("""
components:
  db:
    versions: ["1"]
    build: sleep 8; echo "$prefix" > /anywhere; echo "built in $(cat /proc/sys/kernel/hostname)" > /by
    test: echo dirt > /dirt
  app:
    versions: ["1", "2"]
    needs: [db]
    test: test "$(cat /anywhere)" = "$prefix"; test ! -e /dirt; cat /by; sleep 3
""")
    code, said = on_two_workers(matrix, tmp_path / "project", image, port())
    logs = [log.read_text().splitlines()[-1] for log in (tmp_path / "results").rglob("app-*.log")]
    assert code == 0 and len(logs) == 2 and logs[0] == logs[1], said
    assert logs[0].startswith("built in ")


def test_no_container_outlives_a_timeout_or_a_killed_run(matrix, image, tmp_path):
    hanging = "components: {a: {versions: [x], timeout: TIME, build: 'sleep 600 & wait'}}"
    (tmp_path / "matrix.yaml").write_text(hanging.replace("TIME", "2s"))
    run = matrix("run", "matrix.yaml", "--image", image)
    assert "did not end within 2s" in run.communicate()[0] and not containers(image)

    (tmp_path / "matrix.yaml").write_text(hanging.replace("TIME", "10m"))
    run = matrix("run", "matrix.yaml", "--image", image)
    eventually(lambda: docker("ps", "--quiet", "--filter", f"ancestor={image}"))
    run.kill()
    eventually(lambda: not containers(image))
