"""The profile `cluster` of docker-compose.yml, while its containers fail in turn.

The service under test runs here, and counts what it is sent.
"""

import base64
import json
import os
import subprocess
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest
from cluster import Bank, api, fetch, upload, wait_until_ready
from test_compose import ROOT, docker, works

NAME = f"soapstone-cluster-{os.getpid()}"
NETWORK = f"{NAME}_cluster"
SERVICES = ["gateway", "runner", "scheduler", "executor", "reporter"]
TASKS = 200
LEASE = 4
OUTAGE = 1.5 * LEASE
# Every fifth task has a sample that must fail.
ROWS = [["1", "2", "3", "4", "5"], ["1", "2", "wrong", "4", "5"]]
# The same set, but it reaches nothing outside its network, and spends no time on health checks.
SELDOM = {"healthcheck": {"interval": "1h"}}
OVERRIDE = {
    "networks": {"cluster": {"internal": True}},
    "services": {f"{name}-{replica}": SELDOM for name in SERVICES[1:] for replica in (1, 2)},
}


class Cluster:
    def __init__(self, folder):
        self.tool = ["docker", "compose"]
        if not works(*self.tool, "version"):
            self.tool = ["docker-compose"]
        self.override = folder / "override.json"
        self.override.write_text(json.dumps(OVERRIDE))
        self.environment = {"SOAPSTONE_PORT_1": "0", "SOAPSTONE_PORT_2": "0"}
        self.environment["SOAPSTONE_LEASE"] = f"{LEASE}s"
        self.ids, self.gateways = {}, {}

    def compose(self, *words):
        files = ["--file", "docker-compose.yml", "--file", self.override]
        command = [*self.tool, *files, "--project-name", NAME, "--profile", "cluster", *words]
        environment = {**os.environ, **self.environment}
        return subprocess.run(command, cwd=ROOT, env=environment, text=True, capture_output=True)

    def up(self, *services):
        started = self.compose("up", "--detach", "--no-build", *services)
        assert started.returncode == 0, started.stderr
        ids = docker("ps", "--all", "--quiet", "--filter", f"name={NAME}").split()
        for one in json.loads(docker("inspect", *ids)):
            self.ids[one["Config"]["Labels"]["com.docker.compose.service"]] = one["Id"]

    def locate(self, name):
        networks = json.loads(docker("inspect", self.ids[name]))[0]["NetworkSettings"]["Networks"]
        return f"http://{networks[NETWORK]['IPAddress']}:8700"

    def disturb(self, how, name):
        container = self.ids[name]
        self.gateways.pop(name, None)
        if how == "restart":
            docker("restart", container)
        elif how == "kill":
            docker("kill", container)
            time.sleep(OUTAGE)
            docker("start", container)
        else:
            networks = json.loads(docker("inspect", container))[0]["NetworkSettings"]["Networks"]
            aliases = [f"--alias={alias}" for alias in networks[NETWORK]["Aliases"]]
            docker("network", "disconnect", NETWORK, container)
            time.sleep(OUTAGE)
            docker("network", "connect", *aliases, NETWORK, container)
        if name.startswith("gateway"):
            self.gateways[name] = self.locate(name)

    def patiently(self, ask, turn):
        """Asks one Gateway after the other, as a client behind a load balancer would."""
        deadline = time.monotonic() + 240
        while time.monotonic() < deadline:
            urls, turn = list(self.gateways.values()), turn + 1
            with suppress(OSError, HTTPException):
                if answer := ask(urls[turn % len(urls)]):
                    return answer
            time.sleep(0.2)
        raise TimeoutError

    def logs(self):
        logs = {
            name: subprocess.run(["docker", "logs", one], capture_output=True, text=True).stderr
            for name, one in self.ids.items()
        }
        return [(name, line) for name, log in logs.items() for line in log.splitlines()]


@pytest.fixture
def cluster(tmp_path, images):
    cluster = Cluster(tmp_path)
    cluster.environment |= images
    yield cluster
    for name, line in cluster.logs():
        if '"info"' not in line and "[INF]" not in line and "route" not in line:
            print(name, line)
    cluster.compose("--profile", "cluster-client", "down", "--volumes", "--timeout", "0")


def disturbances():
    """Each container suffers at least once, and each service in every way."""
    for how, replica, node in [("kill", 1, 1), ("cut off", 2, 2), ("restart", 1, 3)]:
        yield from [(how, f"{name}-{replica}") for name in SERVICES] + [(how, f"nats-{node}")]


def test_200_tasks_end_rightly_while_containers_are_killed_cut_off_and_restarted(cluster):
    cluster.up("nats-1", "nats-2", "nats-3", "tenant-key")
    host = json.loads(docker("network", "inspect", NETWORK))[0]["IPAM"]["Config"][0]["Gateway"]
    cluster.environment["SOAPSTONE_ALLOW"] = f"{host},bank:8101-8103"
    cluster.up("gateway-1", "gateway-2")
    cluster.gateways = {name: cluster.locate(name) for name in ("gateway-1", "gateway-2")}
    added = ["run", "--rm", "-T", "service-key", "keys", "add", "--keys", "/keys/keys.json"]
    keys = [cluster.compose(*added, tenant).stdout.strip() for tenant in ("a", "b")]
    for name in [*cluster.gateways, "runner-1", "runner-2"]:
        wait_until_ready(cluster.locate(name))
    ids = [str(uuid.uuid4()) for _ in range(TASKS)]

    with Bank(host) as bank, ThreadPoolExecutor(TASKS) as pool:
        bank.delay = 0.3
        url = cluster.gateways["gateway-1"]
        projects = [[upload(url, bank, rows, key) for rows in ROWS] for key in keys]

        def run(number):
            key, project = keys[number % 2], projects[number % 2][number % 5 == 0]
            kind = "secret" if number % 3 == 0 else "define"
            project = {**project, kind: [{"name": "task", "value": f"task{number}"}]}
            task = {"taskId": ids[number], "run": {"project": project}}
            cluster.patiently(lambda url: api(url, "invokeTestTask", task, key, 20), number)
            query = {"taskId": ids[number], "wait": 5}
            return cluster.patiently(
                lambda url: api(url, "getTestTaskOutcome", query, key, 10).get("outcome"), number
            )

        started, running, all_faults = time.monotonic(), [], list(disturbances())
        for at, (how, name) in enumerate(all_faults):
            # Each fault strikes tasks that are under way, and is met by some that are new.
            due = range(len(running), TASKS * (at + 1) // len(all_faults))
            running += [pool.submit(run, number) for number in due[:-4]]
            while not any(bank.asked[f"task{number}-1"] for number in due):
                assert not any(one.done() and one.exception() for one in running)
                time.sleep(0.05)
            running += [pool.submit(run, number) for number in due[-4:]]
            print(f"{time.monotonic() - started:5.1f} s: {how} {name}")
            cluster.disturb(how, name)
        outcomes = [one.result() for one in running]
        print(f"{time.monotonic() - started:5.1f} s: all have ended")

    assert set(bank.asked.values()) <= {0, 1}, "a stimulus was sent twice"

    def check(number):
        key, query = keys[number % 2], {"taskId": ids[number]}
        for url in cluster.gateways.values():
            answer = api(url, "getTestTaskOutcome", query, key)
            assert (answer["task"]["state"], answer["outcome"]) == ("done", outcomes[number])
        assert len(answer["outcome"]["report"]) == 4, answer
        url = list(cluster.gateways.values())[number // 2 % 2]
        events = fetch(f"{url}/api/tasks/{ids[number]}/events", key=key).decode()
        assert [events.count(f'"event":"{name}"') for name in ("judged", "finished")] == [5, 1]
        report = api(url, "getTestTaskReport", {**query, "format": "json"}, key)["content"]
        verdicts = {s["id"]: s["verdict"] for s in json.loads(base64.b64decode(report))["samples"]}
        for at, row in enumerate(ROWS[number % 5 == 0], 1):
            verdict = verdicts[f"statement/{at}"]
            if verdict != "inconclusive":
                assert verdict == ("fail" if row == "wrong" else "pass"), events
                assert bank.asked[f"task{number}-{row}"] == 1
        return list(verdicts.values())

    for url in cluster.gateways.values():
        wait_until_ready(url)
    with ThreadPoolExecutor(8) as pool:
        verdicts = Counter(verdict for task in pool.map(check, range(TASKS)) for verdict in task)
    logs = [json.loads(line) for _, line in cluster.logs() if line.startswith("{")]
    ends = Counter(line["task"] for line in logs if line["message"] == "task ended")
    taken = Counter(line["task"] for line in logs if line["message"] == "took a task")
    print(f"{dict(verdicts)}; {sum(n > 1 for n in taken.values())} tasks had several Runners")
    assert set(ends.values()) == {1}, "a task ended twice"
    assert max(taken.values()) > 1
    # Only what was in flight on an Executor that was lost.
    assert verdicts["inconclusive"] <= TASKS * 5 // 40
    usage = [api(url, "getUsage", {}, key) for key in keys]
    assert [(one["tasks"], one["samples"]) for one in usage] == [(TASKS // 2, TASKS * 5 // 2)] * 2

    done = cluster.compose("run", "--rm", "-T", "cluster-client")
    assert done.returncode == 1 and "accounts holds the wrong state" in done.stdout, done
