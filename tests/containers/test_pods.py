"""The Helm chart's pods as containers, with their arguments, variables, names and probes."""

import os
import shutil
import subprocess
import time

import pytest
import yaml
from test_compose import ROOT, SOAPSTONE, docker

NAME = f"soapstone-pods-{os.getpid()}"
WIRES = "s-executor-default-0.s-executor-default"


@pytest.fixture
def run(images):
    """Runs a container, locked down as a pod is, on a network that reaches nothing else."""
    docker("network", "create", "--internal", NAME)
    locked = ["--read-only", "--cap-drop=ALL", "--tmpfs=/data:mode=777"]
    yield lambda *words: subprocess.run(
        ["docker", "run", f"--network={NAME}", f"--label={NAME}", *locked, *words],
        capture_output=True,
        text=True,
    )
    for container in docker("ps", "--all", "--quiet", f"--filter=label={NAME}").split():
        subprocess.run(["docker", "logs", "--tail=10", container])
        docker("rm", "--force", container)
    docker("network", "rm", NAME)


@pytest.mark.skipif(not shutil.which("helm"), reason="Helm is not installed")
def test_the_pods_become_ready_and_find_the_fault_in_the_bank(run, images, tmp_path):
    def start(*words):
        started = run("--detach", *words)
        assert started.returncode == 0, started.stderr
        return started.stdout.strip()

    for holder, file in [("--service", "service.key"), ("team", "team.key")]:
        subprocess.run([SOAPSTONE, "keys", "add", holder, "--out", file], cwd=tmp_path, check=True)
    subprocess.run(["chmod", "-R", "a+rX", tmp_path], check=True)
    image, keys = images["SOAPSTONE_IMAGE"], f"--volume={tmp_path}:/keys:ro"
    start("--network-alias=nats", images["NATS_IMAGE"], "--jetstream", "--store_dir=/data")
    start("--network-alias=bank", image, "demo", "--serve", "--listen=0.0.0.0", f"--wires={WIRES}")
    chart = ["helm", "template", "s", ROOT / "deploy/helm/soapstone"]
    rendered = subprocess.check_output([*chart, "--set=pools.default.allow={bank}"])
    probes = []
    for workload in filter(None, yaml.safe_load_all(rendered)):
        if workload["kind"] not in ("Deployment", "StatefulSet"):
            continue
        [container] = workload["spec"]["template"]["spec"]["containers"]
        name = workload["metadata"]["name"]
        for pod in (f"{name}-{number}" for number in range(workload["spec"].get("replicas", 1))):
            # A container has no address until it starts, so its name stands for that.
            options = [f"--network-alias={alias}" for alias in (name, pod, f"{pod}.{name}")]
            for variable in (one for one in container["env"] if "value" in one):
                value = variable["value"].replace("$(POD_NAME)", pod).replace("$(POD_IP)", pod)
                options.append(f"--env={variable['name']}={value}")
            started = start(keys, *options, image, *container["args"])
            probes += [(started, container[f"{kind}Probe"]) for kind in ("startup", "readiness")]

    deadline = time.monotonic() + 180
    for started, probe in probes:
        url = f"http://127.0.0.1:8700{probe['httpGet']['path']}"
        while subprocess.run(["docker", "exec", started, "soapstone", "health", url]).returncode:
            assert time.monotonic() < deadline
            time.sleep(0.5)

    client = [keys, "--env=SOAPSTONE_KEY_FILE=/keys/team.key", image]
    bank = ["/usr/share/soapstone/bank", "--env=compose", "--only=withdraw-ok"]
    done = run(*client, "run", *bank, "--server=http://s-gateway:8700")
    assert done.returncode == 1 and "accounts holds the wrong state" in done.stdout, done
    done = run(*client, "hub", "versions", "accounts", "--hub=http://s-hub:8700")
    assert done.returncode == 2 and "no component `accounts`" in done.stderr, done
