"""The matrix on Docker's images, with two worker processes and a stand-in for the base image."""

import json
import os
import shutil
import subprocess
import time

import pytest
from test_compose import ROOT, SOAPSTONE, docker, stand_in, works

TOOLS = ("sh", "mkdir", "chmod", "sleep", "cat")


@pytest.fixture
def image(request):
    """It has the executable only where a test asks for that, since it is slow to save."""
    if not works("docker", "info"):
        pytest.skip("no Docker engine runs here")
    programs = {f"bin/{name}": shutil.which(name) for name in TOOLS}
    programs |= getattr(request, "param", {})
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
        process.terminate()
        process.wait()
    eventually(lambda: not containers(image))
    (tmp_path / "none.yaml").write_text("components: {a: {versions: [x, y], build: sh}}")
    options = ["--image", image, "--cache", "0", "--workers", "2", "--again", "all"]
    assert start("run", "none.yaml", *options).wait() == 0
    assert prefixes(tmp_path) == []


@pytest.mark.parametrize("image", [{"bin/soapstone": SOAPSTONE}], indirect=True, ids=["bank"])
def test_the_example_finds_its_incompatibility_on_two_workers(matrix, image, port, tmp_path):
    address, example = f"127.0.0.1:{port()}", ROOT / "examples/matrix/bank"
    options = ["--image", image, "--state", "results", "--json", "report.json"]
    run = matrix("run", example, "--listen", address, *options)
    workers = [matrix("worker", f"http://{address}", "--name", name) for name in ("one", "two")]
    said = run.communicate()[0]
    assert run.returncode == 1 and "(one, " in said and "(two, " in said, said
    report = json.loads((tmp_path / "report.json").read_text())
    causes = [one["versions"] for one in report["explanations"]]
    assert (causes, report["counts"]["passed"]) == ([{"gate": "1.0", "accounts": "2.0"}], 12)
    assert [worker.wait() for worker in workers] == [0, 0]
    assert prefixes(tmp_path) and not containers(image)


def test_an_image_goes_to_another_worker_as_its_build_left_it(matrix, image, port, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/matrix.yaml").write_text("""
components:
  db:
    versions: ["1"]
    build: echo "$prefix" > /anywhere; cat /proc/sys/kernel/random/uuid > /build
    test: echo dirt > /dirt
  app:
    versions: ["1", "2"]
    needs: [db]
    test: |
      test "$(cat /anywhere)" = "$prefix"; test ! -e /dirt; cat /build
      until test $version = 1 -o -e /go; do sleep 0.1; done
""")
    address, logs = f"127.0.0.1:{port()}", tmp_path / "results/matrix/results/matrix.yaml/logs"
    run = matrix("run", "project", "--listen", address, "--image", image, "--state", "results")
    # The first worker is held in the test of app 2 until the second has tested app 1.
    for name, awaited in [("one", "db-1-*"), ("two", "app-1-*")]:
        matrix("worker", f"http://{address}", "--name", name)
        eventually(lambda awaited=awaited: list(logs.glob(awaited)))
    eventually(
        lambda: any(works("docker", "exec", one, "mkdir", "/go") for one in containers(image))
    )
    said = run.communicate()[0]
    assert run.returncode == 0 and "pass  app 1 on db 1 (two" in said, said
    first, second = [log.read_text().splitlines()[-1] for log in logs.glob("app-*")]
    assert first == second and len(first) == 36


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
