"""The workloads of commands.py that follow versions: hooks, trends, the matrix and the hub."""

import json
from contextlib import closing
from http.client import HTTPConnection

import inputs
from calls import free_port
from matrix import Model, combinations, random_model, walk
from timing import Desk, listens
from trends import KINDS, history
from workloads import OPERATIONS, Workloads, project

# Git's, with stages that take no time of their own.
SETTINGS = """[user]
name = Bench
email = bench@example.invalid
[commit]
gpgSign = false
[soapstone]
build = true
correctness = true
performance = cp figures.csv $SOAPSTONE_RESULTS
"""

WORKLOADS = Workloads()
workload = WORKLOADS.add


@workload("commits measured", 20, 1_000)
def trend(desk: Desk, count: int) -> None:
    desk.write("results.json", json.dumps(history(desk.rng, [*KINDS][-1], count, count // 2)))
    desk.run("`trend --html`", "trend results.json --html trend.html", "REGRESSION", 1)


@workload("files in a repository", 5, 500)
def hooks(desk: Desk, count: int) -> None:
    project(desk, inputs.scenarios(desk.rng, range(3), OPERATIONS))
    for at in range(count):
        desk.write(f"code/{at % 50}/{at}.txt", str(desk.rng.random()))
    desk.write("figures.csv", "name,time\nlogin,1.5\n")
    desk.run("", "init", program="git")
    desk.write(".git/config", desk.read(".git/config") + SETTINGS)
    desk.run("", "add code figures.csv soapstone.yaml office.wsdl", program="git")
    desk.run("`hooks install`", "hooks install")
    desk.run("`git commit`, the first", "commit -m First", program="git")
    desk.write("code/0/0.txt", "changed")
    desk.run("`git commit`, a later one", "commit -am Second", program="git")
    desk.run("`hooks measure`", "hooks measure")
    desk.run("`hooks status`", "hooks status", "commit-msg")
    desk.run("`trend`, of those", "trend", "2 commits")
    desk.run("", "init --bare shared.git", program="git")
    desk.run("`hooks push`", "hooks push shared.git", "are pushed")
    desk.run("", "config soapstone.results other.git", program="git")
    desk.run("`hooks fetch`", "hooks fetch shared.git", "fetched the results of")
    desk.run("", "trend", "2 commits")
    desk.run("`hooks uninstall`", "hooks uninstall", "are removed")


def model(desk: Desk, instances: int, components: int, versions: tuple[int, int]) -> Model:
    while True:
        found = random_model(desk.rng, components, versions)
        if abs(combinations(found) - instances) <= instances / 10:
            return {"components": found["components"]}


@workload("instances in a matrix", 50, 2_000)
def matrix(desk: Desk, count: int) -> None:
    """One instance in 30 fails, among those with several needs."""
    sizes = {50: (6, (1, 3)), 2_000: (20, (2, 4)), 20_000: (40, (3, 6))}
    desk.write("matrix.yaml", json.dumps(own := model(desk, count, *sizes[count])))
    plan = json.loads(desk.run("`matrix plan`", "matrix plan matrix.yaml --json"))
    assert plan["instances"] == combinations(own)
    instances = sorted(walk(own, plan)[0], key=lambda one: (one[0], sorted(one[1])))
    rules = [
        {"component": name, "version": version, "needs": dict(needs), "outcome": "failed"}
        for (name, version), needs in instances
        if len(needs) > 1 and desk.rng.random() < 1 / 30
    ]
    desk.write("rules.json", json.dumps({"instances": rules}))
    line = "matrix simulate matrix.yaml --workers 8"
    desk.run("`matrix simulate`", line, f"{plan['instances']:,} passed")
    desk.run("`matrix simulate`, with failures", f"{line} --durations rules.json", "passed")


@workload("instances to build", 6, 60)
def builds(desk: Desk, count: int) -> None:
    versions = [str(at) for at in range(count // 6)]
    test = 'test "$version-$SOAPSTONE_DB_VERSION" != 0-3'
    app = {"versions": versions, "needs": ["db"], "build": "true", "test": test}
    db = {"versions": list(range(6)), "build": 'echo "$version" > "$prefix/db"'}
    desk.write("matrix.yaml", json.dumps({"components": {"app": app, "db": db}}))
    desk.run("`matrix run`", "matrix run matrix.yaml --workers 2", "app 0 fails with db 3", 1)
    line = "matrix report matrix.yaml --html m.html --json m.json --junit m.xml --markdown m.md"
    desk.run("`matrix report`, in each format", line, "app 0 fails with db 3", 1)
    address = f"127.0.0.1:{free_port()}"
    with desk.started(f"matrix run matrix.yaml --listen {address} --state apart") as coordinator:
        desk.during("", coordinator, lambda: listens(address))
        desk.run("`matrix worker`", f"matrix worker http://{address} --state .worker")
        assert b"app 0 fails with db 3" in coordinator.communicate()[0]


@workload("releases to simulate", 10, 100)
def simulation(desk: Desk, count: int) -> None:
    parts = {
        f"c{at}": {"releases": count // 10, "needs": [f"c{one}" for one in needs]}
        for at in range(10)
        for needs in [desk.rng.sample(range(at), min(at, 2))]
    }
    desk.write("history.yaml", json.dumps({"components": parts}))
    desk.run("`hub simulate`", "hub simulate history.yaml", f"{count:,} updates")


@workload("components on a hub, with 5 releases each", 2, 10)
def hub(desk: Desk, count: int) -> None:
    address, top = f"127.0.0.1:{free_port()}", f"c{count - 1}"
    parts = {
        f"c{at}": {"test": "true", "needs": [f"c{one}" for one in needs]}
        for at in range(count)
        for needs in [desk.rng.sample(range(min(at, 3)), min(at, 1))]
    }
    team = {"team": "local", "hub": f"http://{address}", "components": parts}
    desk.write("soapstone-team.yaml", json.dumps(team))
    desk.write("office.wsdl", inputs.contract(desk.rng, count))
    for at in range(10 * count):
        desk.write(f"built/{at % 20}/{at}.txt", desk.rng.randbytes(5_000).hex())
    desk.write("lcov.info", inputs.lcov(desk.rng, 10 * count))
    with desk.started(f"serve hub --listen {address} --state state") as server:
        desk.during("`serve hub`, until it listens", server, lambda: listens(address))
        desk.run("`health`", f"health http://{address}/healthz")
        desk.run("`hub register`", "hub register", f"Registered {count}")
        with closing(HTTPConnection(address)) as connection:
            for number, name in enumerate([*parts, *desk.rng.choices([*parts], k=4 * count)]):
                release = json.dumps({"component": name, "version": str(number)})
                connection.request("POST", "/api/publishRelease", release)
                answer = connection.getresponse().read()
                assert b"version" in answer, answer
        desk.run("`hub publish`", f"hub publish {top} last --contract office.wsdl", "Published")
        desk.run("`hub status`", "hub status", top)
        desk.run("`hub agent --until-idle`", "hub agent --until-idle", "passed")
        found = json.loads(desk.run("`hub results`", f"hub results {top} last --json"))
        piece = found["result"][0]["id"]
        desk.run("`hub test`", f"hub test {piece}", "passed")
        line = f"hub report {piece} passed --environment built --log office.wsdl"
        desk.run("`hub report --environment`", line, "Saved")
        desk.run("`hub restore`", f"hub restore {piece} again --state other")
        assert desk.count("again/*/*") == 10 * count
        for name, words, says in [
            ("wait", piece, "passed"),
            ("log", piece, "definitions"),
            ("contract", f"{top} last fetched", "fetched"),
            ("can-i-deploy", f"{top} last", "(?i)yes"),
            ("deployed", f"{top} last --to live", "is in live"),
            ("versions", top, "last"),
            ("notices", "", "passed"),
        ]:
            desk.run(f"`hub {name}`", f"hub {name} {words}", says)
        desk.run("", f"hub publish {top} traced")
        found = json.loads(desk.run("", f"hub results {top} traced --json"))
        piece = found["result"][0]["id"]
        desk.run("`hub report --lcov`", f"hub report {piece} passed --lcov {top}=lcov.info")
        desk.run("`hub coverage`", f"hub coverage {piece}", f"case-{10 * count - 1}")
    desk.run("`backup`", "backup saved --state state", "Saved \\d")
    desk.run("`restore`", "restore saved --state restored", "Restored")
    with desk.started(f"serve hub --listen {address} --state restored") as server:
        desk.during("`serve hub`, on that", server, lambda: listens(address))
        desk.run("`hub prune`", "hub prune --keep 0", "Removed 1")
