"""What commands.py times. Each workload makes its input in one size, and tries commands on it."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlsplit

import inputs
from agrum import random_context
from calls import BALANCE, HERE, nginx, write_answer
from inputs import NOWHERE, envelope, head, operation, row, step
from timing import Desk, editing

Work = Callable[[Desk, int], None]
# How many operations a project's contract has, where that is not what grows.
OPERATIONS = 60
VALUES = "account=1 amount=2.50 booked=2024-02-29"


@dataclass(frozen=True)
class Workload:
    work: Work
    unit: str
    small: int
    usual: int


class Workloads(dict[str, Workload]):
    def add(self, unit: str, small: int, usual: int) -> Callable[[Work], None]:
        return lambda work: self.update({work.__name__: Workload(work, unit, small, usual)})


WORKLOADS = Workloads()
workload = WORKLOADS.add


def project(desk: Desk, text: str, url: str = NOWHERE) -> None:
    desk.write("office.wsdl", inputs.contract(desk.rng, OPERATIONS))
    desk.write("soapstone.yaml", head(url) + text)


def post(connection: HTTPConnection, name: str, values: tuple[str, str, str]) -> str:
    headers = {"Content-Type": "text/xml", "SOAPAction": f'"{name}"'}
    connection.request("POST", "/", envelope(name, values), headers)
    answer = connection.getresponse()
    text = answer.read().decode()
    assert answer.status == 200, text
    return text


@contextmanager
def office(desk: Desk) -> Iterator[str]:
    """Gives the address of a service that has the usual operations. Each answer has a new id."""
    desk.write("service.wsdl", inputs.contract(desk.rng, OPERATIONS))
    answer = {"state": "OPEN", "reference": "${uuid()}"}
    stubs = [{"call": operation(at), "response": answer} for at in range(OPERATIONS)]
    component = {"wsdl": "service.wsdl", "virtual": True, "stubs": stubs}
    desk.write("service.yaml", json.dumps({"components": {"office": component}}))
    with desk.listening("", "mock service.yaml --listen 0") as (_, url):
        yield url


def mock(desk: Desk, line: str, name: str, values: tuple[str, str, str]) -> None:
    label = "`mock`, to its first answer"
    with (
        desk.listening(label, f"mock {line} --listen 0") as (server, url),
        closing(HTTPConnection(urlsplit(url).netloc)) as connection,
    ):
        desk.during(label, server, lambda: f"{name}Response" in post(connection, name, values))


def reports(desk: Desk, samples: int, code: int) -> None:
    desk.run("`report`", "report", f"{samples:,} sample", code)
    for kind in ("json", "junit", "html", "markdown"):
        desk.run(f"`report --{kind}`", f"report --{kind} report.{kind}", code=code)
        assert desk.read(f"report.{kind}")
    assert len(json.loads(desk.read("report.json"))["samples"]) == samples
    assert desk.read("report.junit").count("<testcase ") == samples


def exported(desk: Desk, samples: int) -> None:
    said = desk.run("`export`", "export --out models", f"samples: {samples},")
    desk.run("`check`, of XML models", f"check {said.split(':')[0]}", f"samples: {samples}\\)")


@workload("bank", 1, 1)
def demo(desk: Desk, _: int) -> None:
    desk.run("`demo`", "demo --html report.html", "FAIL")


@workload("operations", 3, 300)
def operations(desk: Desk, count: int) -> None:
    text, last = inputs.contract(desk.rng, count), operation(count - 1)
    desk.write("office.wsdl", text)
    desk.write("new.wsdl", inputs.revised(desk.rng, text, 'type="int"', 'type="short"'))
    desk.run("`describe`", "describe office.wsdl", f"{last}\\(account")
    described = desk.run("`describe --json`", "describe office.wsdl --json")
    assert len(json.loads(described)["operations"]) == count
    desk.write("one.xml", desk.run("`sample`", f"sample office.wsdl {last} --full", "detail"))
    desk.run("`sample --all`", "sample office.wsdl --all samples --full")
    assert desk.count("samples/*.xml") == count
    desk.run("`validate`", "validate office.wsdl one.xml", ": valid")
    desk.run("`diff`, unchanged", "diff office.wsdl office.wsdl")
    desk.run("`diff`, 1 int in 10 narrowed", "diff office.wsdl new.wsdl", "breaking", 1)
    mock(desk, "office.wsdl", last, row(desk.rng))
    with desk.listening("", "mock office.wsdl --listen 0") as (_, url):
        desk.run("`call`", f"call office.wsdl {last} --endpoint {url} {VALUES}", "reference")
    line = f"init office.wsdl --endpoint {NOWHERE} --operations {last} --out one"
    desk.run("`init`, of one operation", line, "valid and")
    desk.write("soapstone.yaml", head() + inputs.scenarios(desk.rng, range(count), count))
    desk.run("`check`, as many scenarios", "check", f"scenarios: {count},")
    line = "diff office.wsdl new.wsdl --project . --json"
    assert json.loads(desk.run("`diff --project`, the same", line, code=1))["scenarios"]
    desk.write("soapstone.yaml", head() + inputs.scenarios(desk.rng, range(3), count))
    with editing(desk, "soapstone.yaml") as typist:
        at = typist.place("call: office.")
        assert len(typist.ask("completing an operation", "completion", position=at)) == count
        typist.ask("hover", "hover", position=at)
        typist.ask("go to definition", "definition", position=at)
        typist.ask("completing a field", "completion", position=typist.place("request: {"))


@workload("REST routes", 3, 200)
def rest(desk: Desk, count: int) -> None:
    text = inputs.routes(desk.rng, count)
    desk.write("api.json", text)
    desk.write("new.json", inputs.revised(desk.rng, text, '"integer"', '"string"'))
    cases = inputs.scenarios(desk.rng, range(count), count)
    desk.write("soapstone.yaml", head(contract="openapi: api.json") + cases)
    desk.run("`check`, as many scenarios", "check", f"scenarios: {count},")
    desk.run("`diff`, 1 integer in 10 retyped", "diff api.json new.json", "breaking", 1)


@workload("operations switched on", 1, 4)
def generated(desk: Desk, count: int) -> None:
    desk.write("office.wsdl", inputs.contract(desk.rng, count))
    desk.run("`init`", f"init office.wsdl --endpoint {NOWHERE} --operations all")
    assert desk.count("generated/*.yaml") == count
    desk.run("`generate`", "generate --seed 2", f"{operation(count - 1)}.yaml: \\d+ valid")
    desk.run("`check`", "check", "no mistakes")


@workload("real contracts", 1, 3)
def corpus(desk: Desk, count: int) -> None:
    """Evenly spaced by size, among all but the five largest, which the other scripts use."""
    assert desk.corpus
    known = {
        file: json.loads(file.read_text()) for file in desk.corpus.glob("wsdl/*/expected.json")
    }
    ordered = sorted(known, key=lambda file: (-known[file]["bytes"], file))[5:65]
    for at in range(count):
        file = ordered[(2 * at + 1) * len(ordered) // (2 * count)]
        shutil.copytree(file.parent, desk.folder / f"in{at}", copy_function=shutil.copyfile)
        wsdl = f"in{at}/{known[file]['entry']} --offline"
        listed = json.loads(desk.run("`describe --json`", f"describe {wsdl} --json"))["operations"]
        names = sorted({one["name"] for one in listed if one["soap"] and not one["unusable"]})
        name = desk.rng.choice(names)
        desk.run("`sample`", f"sample {wsdl} {name}", "Envelope")
        line = f"init {wsdl} --endpoint {NOWHERE} --operations {name} --out out{at}"
        desk.run("`init`, of one operation", line, "valid and")
        desk.run("`check`, of that", f"check out{at}", "no mistakes")


@workload("MB in a message", 0, 2)
def message(desk: Desk, megabytes: int) -> None:
    shutil.copy(HERE / "statement.wsdl", desk.folder)
    write_answer(desk.folder / "answer.xml", max(1_000, megabytes * 10**6))
    desk.run("`validate`", "validate statement.wsdl answer.xml", ": valid")
    with nginx(desk.folder) as port:
        line = f"call statement.wsdl statement --endpoint http://127.0.0.1:{port}/answer.xml"
        desk.run("`call`", f"{line} account=1", BALANCE)


@workload("scenarios in one file", 3, 500)
def scenarios(desk: Desk, count: int) -> None:
    with office(desk) as url:
        project(desk, inputs.scenarios(desk.rng, range(count), OPERATIONS), url)
        desk.run("`check`", "check", f"scenarios: {count},")
        assert len(json.loads(desk.run("`check --json`", "check --json"))["scenarios"]) == count
        desk.run("`run --only`, of one", "run --only case-1", "1 passed")
        desk.run("`run`", "run")
    reports(desk, count, 0)
    exported(desk, count)
    text = desk.read("soapstone.yaml")
    called = r'office\.(\w+)\s+request: \{account: "\S+", amount: "(\S+)", booked: "(\S+)"'
    name, amount, day = re.findall(called, text)[-1]
    mock(desk, ". --component office", name, (re.findall(r"'(\d+)'", text)[-1], amount, day))
    desk.write("wrong.yaml", text.replace("{account:", "{acount:").replace("${holder", "${older"))
    desk.run("`check`, every step wrong", "check wrong.yaml", "did you mean", 2)
    with editing(desk, "soapstone.yaml") as typist:
        assert len(typist.ask("lenses", "codeLens")) == count
        typist.ask("symbols", "documentSymbol")
        typist.ask("hover", "hover", position=typist.place("request: {acc"))
        typist.ask("completing a field", "completion", position=typist.place("request: {"))
        typist.ask("completing a variable", "completion", position=typist.place("${"))
        typist.misspell()


@workload("included files", 2, 300)
def files(desk: Desk, count: int) -> None:
    project(desk, "include: tests/**/*.yaml\n")
    for at in range(count):
        name, numbers = f"tests/{at % 10}/{at}.yaml", range(2 * at, 2 * at + 2)
        desk.write(name, inputs.scenarios(desk.rng, numbers, OPERATIONS))
    desk.run("`check`", "check", f"scenarios: {2 * count},")
    with editing(desk, name) as typist:
        typist.ask("completing a tag", "completion", position=typist.place("tags: ["))
        typist.misspell()


@workload("chained scenarios", 2, 300)
def chain(desk: Desk, count: int) -> None:
    """Each takes what the first has captured, as after a login."""
    first = step(f"office.{operation(0)}", row(desk.rng), "reference: {$capture: ticket}")
    rest = "".join(
        f"  case-{at}:\n    after: case-{at - 1}\n    takes: [ticket]\n    steps:\n"
        + step(f"office.{operation(at % OPERATIONS)}", ("${ticket}", *row(desk.rng)[1:]))
        for at in range(1, count)
    )
    with office(desk) as url:
        project(desk, f"scenarios:\n  case-0:\n    steps:\n{first}{rest}", url)
        desk.run("`check`", "check", f"scenarios: {count},")
        desk.run("`run`", "run", f"{count} passed")


@workload("steps in one scenario", 2, 200)
def steps(desk: Desk, count: int) -> None:
    """Each sends what the one before has captured."""
    own = "".join(
        step(
            f"office.{operation(at % OPERATIONS)}",
            (f"${{id{at}}}", *row(desk.rng)[1:]),
            f"reference: {{$capture: id{at + 1}}}",
        )
        for at in range(count)
    )
    with office(desk) as url:
        project(desk, f"scenarios:\n  long:\n    vars: {{id0: first}}\n    steps:\n{own}", url)
        desk.run("`check`", "check", "samples: 1\\)")
        desk.run("`run`", "run", "1 passed")


@workload("components, with 2 scenarios each", 3, 30)
def components(desk: Desk, count: int) -> None:
    for at in range(count):
        desk.write(f"office{at}.wsdl", inputs.contract(desk.rng, 5))
    cases = inputs.scenarios(desk.rng, range(2 * count), 5, count).replace("OPEN", "DONE", 1)
    with office(desk) as url:
        desk.write("soapstone.yaml", inputs.architecture(desk.rng, count, url) + cases)
        desk.run("`check`", "check", f"components: {count},")
        desk.run("`run`", "run", "1 failed", 1)
    desk.run("`report --html`", "report --html report.html", "1 failed", 1)
    exported(desk, 2 * count)


@workload("rows of CSV", 10, 3_000)
def rows(desk: Desk, count: int) -> None:
    desk.write("rows.csv", text := inputs.csv(desk.rng, count))
    with office(desk) as url:
        project(desk, inputs.from_rows("rows.csv"), url)
        desk.run("`check`", "check", f"samples: {count}\\)")
        desk.run("`load`, each once", f"load --users 8 --samples {count}", f"{count} passed")
        desk.write("soapstone.yaml", desk.read("soapstone.yaml").replace("OPEN", "DONE"))
        desk.run("`run`, all failing", "run", f"{count} failed", 1)
    reports(desk, count, 1)
    exported(desk, count)
    account, amount, day = text.split()[-1].split(",")
    mock(desk, ". --component office", operation(0), (account, amount, day))
    with editing(desk, "soapstone.yaml") as typist:
        typist.ask("completing a column", "completion", position=typist.place("${"))


@workload("rows of XLSX", 10, 5_000)
def workbook(desk: Desk, count: int) -> None:
    inputs.workbook(desk.rng, count, desk.folder / "rows.xlsx")
    project(desk, inputs.from_rows("rows.xlsx"))
    desk.run("`check`", "check", f"samples: {count}\\)")


@workload("recorded calls", 5, 500)
def record(desk: Desk, count: int) -> None:
    """One call in three sends an id from one of the last answers."""
    with office(desk) as url:
        line = f"record service.wsdl --endpoint {url} --listen 0 --out own"
        with (
            desk.listening("", line) as (recorder, own),
            closing(HTTPConnection(urlsplit(own).netloc)) as connection,
        ):
            ids = ["first"]

            def call() -> bool:
                account, amount, day = row(desk.rng)
                account = desk.rng.choice(ids[-3:]) if desk.rng.random() < 1 / 3 else account
                name = operation(desk.rng.randrange(OPERATIONS))
                answer = post(connection, name, (account, amount, day))
                ids.append(re.findall(r"reference>([^<]+)", answer)[0])
                return True

            desk.during("`record`, the calls", recorder, lambda: all(call() for _ in range(count)))
            desk.interrupt("`record`, writing them", recorder)
    desk.run("`check`, of that", "check own", "no mistakes")
    assert "$capture" in desk.read("own/recorded-1.yaml") or count < 10


def machines(desk: Desk, count: int, operations: int) -> None:
    desk.write("office.wsdl", inputs.contract(desk.rng, operations))
    own = {"wsdl": "office.wsdl", "endpoint": NOWHERE}
    parts = {f"office{at}": {**own, "machine": f"{at}.scxml"} for at in range(count)}
    for at in range(count):
        desk.write(f"{at}.scxml", inputs.machine(desk.rng, operations))
    desk.write("soapstone.yaml", json.dumps({"components": parts, "include": "generated/*.yaml"}))
    desk.run("`generate`", "generate", "The machines give")
    assert desk.count("generated/*.machine.yaml") == count
    desk.run("`check`, of that", "check", "no mistakes")


@workload("state machines", 1, 2)
def machines_apart(desk: Desk, count: int) -> None:
    machines(desk, count, 2)


@workload("operations in a state machine", 1, 2)
def one_machine(desk: Desk, count: int) -> None:
    machines(desk, 1, count)


@workload("dictionary blocks", 2, 100)
def blocks(desk: Desk, count: int) -> None:
    desk.write("sites.dict", inputs.dictionary(desk.rng, count))
    lines = "".join(f'<item key="${{setting{at % 30}}}">${{holder}}</item>\n' for at in range(100))
    desk.write("site.xml", f"<site>\n{lines}</site>\n")
    desk.run("`render`", "render site.xml --dict sites.dict --out sites")
    assert desk.count("sites/*.xml") == count and "${" not in desk.read("sites/site1.xml")
    project(desk, re.sub(r"holder\d+}", "holder}", inputs.scenarios(desk.rng, range(3), 9)))
    desk.run("`check --dict`", "check --dict sites.dict", f"no mistakes.*\\b{count}\\b")


@workload("SoapUI test cases", 2, 200)
def soapui(desk: Desk, count: int) -> None:
    desk.write("office.xml", inputs.soapui(desk.rng, count, OPERATIONS))
    desk.run("`import soapui`", "import soapui office.xml --out own", f"{count} of {count} test")
    desk.run("`check`, of that", "check own", f"scenarios: {count},")


@workload("samples to schedule", 10, 2_000)
def schedule(desk: Desk, count: int) -> None:
    context = random_context(desk.rng, count, components=12)
    desk.write("context.json", json.dumps(context))
    told = [{"verdicts": {one["id"]: "pass"}} for one in context["samples"][1:]]
    desk.write("told.jsonl", "".join(json.dumps(one) + "\n" for one in told))
    said = desk.run("`schedule`, a step for each", "schedule context.json", given="told.jsonl")
    assert json.loads(said.splitlines()[-1])["next"] == [context["samples"][0]["id"]]


@workload("keys", 1, 10)
def keys(desk: Desk, count: int) -> None:
    for at in range(count):
        desk.run("`keys add`" if at == count - 1 else "", f"keys add tenant{at}", r"\w{20}")
    desk.run("`keys quota`", "keys quota tenant0 --tasks 3")
    listed = desk.run("`keys list`", "keys list", "3 tasks").splitlines()
    assert len(listed) == count
    desk.run("`keys remove`", f"keys remove {listed[0].split()[0]}")
