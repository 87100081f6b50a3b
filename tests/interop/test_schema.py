"""The project file's JSON Schema, as Python's jsonschema reads it."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import yaml
from jsonschema import Draft7Validator

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "schemas/soapstone.schema.json").read_text())
VALIDATOR = Draft7Validator(SCHEMA)
NO_PROJECTS = {"figure4.yaml", "matrix.yaml", "soapstone-team.yaml"}
EXAMPLES = [file for file in ROOT.glob("examples/**/*.yaml") if file.name not in NO_PROJECTS]
OWN = [*EXAMPLES, *ROOT.glob("tests/interop/*/*.yaml")]
CORPUS = Path(os.environ.get("CORPUS", ROOT.parent / "shared/corpus"))
SOAPUI = """<soapui-project xmlns="http://eviware.com/soapui/config" name="Shop">
  <interface name="Shop" definition="shop.wsdl" bindingName="{urn:shop}Shop11"/>
  <testSuite name="suite"><testCase name="case">
    <testStep type="request" name="ask"><config>
      <interface>Shop</interface><operation>ask</operation>
      <request><endpoint>http://127.0.0.1:9/</endpoint><request><![CDATA[
        <e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/">
        <e:Body><ask xmlns="urn:shop"><id>a</id></ask></e:Body></e:Envelope>]]></request>
      <assertion type="Simple Contains"><configuration><token>1</token></configuration></assertion>
      </request>
    </config></testStep>
    <testStep type="delay" name="wait"><config><delay>10</delay></config></testStep>
    <testStep type="groovy" name="script"><config><script>new Odd()</script></config></testStep>
  </testCase></testSuite>
</soapui-project>"""
# Each key that ends in `!` is the project's own, and not a name that a user or a contract chose.
MARKED = """
timeout!: 5s
limits!: {message!: 1MiB}
vars!: {key: {env!: KEY, default!: k}, none: ""}
x-anchors: {anything: [goes]}
components!:
  shop:
    wsdl!: shop.wsdl
    endpoint!: http://127.0.0.1:9/
    soap!: 1.1
    state!: {get!: get, reset!: {call!: reset, request!: {}}}
    tls!: {verify!: false, ca!: "${none}"}
    proxy!: "${none}"
    auth!: {basic!: {user!: ada, password!: "${key}"}, ntlm!: }
    http!: {framing!: chunked}
    security!: {request!: {username!: ada, sign!: {key!: "${none}", parts!: [body]}}}
    stubs!: [{call!: ask, answers!: [{drop!: yes}, {fault!: {code!: Client}}]}]
  stock: {wsdl!: shop.wsdl, virtual!: true}
wires!: [{from!: shop, to!: stock, listen!: 9102}]
scenarios!:
  s:
    samples!: [{id: 7}]
    steps!:
      - sleep!: 1s
      - {run!: [echo, a], timeout!: 1s}
      - call!: shop.ask
        request!: {id: "${id}"}
        until!: {every!: 1s}
        calls!: [{call!: stock.ask, request!: {count: {$gt!: 1}}}]
        state!: {response!: {total: {$not!: {$in!: [1, 2]}}}}
"""


class Loader(yaml.SafeLoader):
    """As in YAML 1.2, which editors read, a date is a text."""


Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_scalar)


def mistakes(text: str) -> list[str]:
    return [error.message for error in VALIDATOR.iter_errors(yaml.load(text, Loader))]


def assert_valid(files: list[Path]) -> None:
    assert files
    for file in files:
        assert mistakes(file.read_text(encoding="utf-8")) == [], file


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return Path(shutil.copytree(ROOT / "tests/fixtures", tmp_path / "fixtures"))


def test_it_is_a_schema_and_describes_every_key() -> None:
    def keys(node: Any) -> Iterator[dict[str, Any]]:
        if isinstance(node, dict):
            yield from node.get("properties", {}).values()
            yield from (key for inner in node.values() for key in keys(inner))

    Draft7Validator.check_schema(SCHEMA)
    described = [key.get("description") for key in keys(SCHEMA)]
    assert len(described) > 200 and all(described)


def test_the_projects_of_the_repository_are_valid() -> None:
    assert_valid(OWN)


@pytest.mark.parametrize("wsdl", ["shop.wsdl", "library.wsdl", "hotel/hotel.wsdl"])
def test_what_init_writes_is_valid(soapstone: str, folder: Path, wsdl: str) -> None:
    words = [wsdl, "--endpoint", "http://127.0.0.1:9/", "--operations", "all", "--out", "out"]
    subprocess.run([soapstone, "init", *words], cwd=folder, check=True)
    assert_valid([folder / "out/soapstone.yaml", *folder.glob("out/generated/*.yaml")])


def test_what_import_writes_is_valid(soapstone: str, folder: Path) -> None:
    (folder / "own.xml").write_text(SOAPUI)
    for project in [folder / "own.xml", *CORPUS.glob("soapui/*.xml")]:
        out = folder / "out" / project.stem
        subprocess.run([soapstone, "import", "soapui", project, "--out", out])
        files = [file for file in out.rglob("*.yaml") if file.name != "unconverted.yaml"]
        assert out / "soapstone.yaml" in files
        assert_valid(files)


def test_what_record_writes_is_valid(soapstone: str, folder: Path) -> None:
    def start(*words: str) -> tuple[subprocess.Popen[str], str]:
        command = [soapstone, *words, "--listen", "0"]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        assert process.stdout
        return process, next(w for w in process.stdout.readline().split() if "://" in w)

    mock, url = start("mock", "shop.wsdl")
    calls = [["ask", "id=a"], ["ask", "id=b"], ["order", "item/sku=AB-001", "@state=PAID"]]
    words = ["--endpoint", url, "--out", "out", "--requests", str(len(calls)), "--duration", "1m"]
    try:
        recorder, url = start("record", "shop.wsdl", *words)
        for call in calls:
            command = [soapstone, "call", "shop.wsdl", *call, "--endpoint", url]
            subprocess.run(command, cwd=folder, check=True)
        assert recorder.wait() == 0
    finally:
        mock.terminate()
        mock.wait()
    assert_valid([folder / "out/soapstone.yaml", folder / "out/recorded-1.yaml"])


def test_it_refuses_each_misspelt_key_as_check_does(soapstone: str, folder: Path) -> None:
    def verdicts(text: str) -> tuple[bool, bool]:
        (folder / "soapstone.yaml").write_text(text)
        done = subprocess.run([soapstone, "check", folder], capture_output=True)
        return not mistakes(text), done.returncode == 0

    parts = MARKED.split("!")
    assert verdicts("".join(parts)) == (True, True)
    for at in range(1, len(parts)):
        text = "".join([*parts[:at], "x", *parts[at:]])
        assert verdicts(text) == (False, False), parts[at - 1]


@pytest.mark.parametrize("text", ["scenarios: {s: {%s: [{call: a.b}]}}", "s: {%s: [{call: a.b}]}"])
def test_an_included_file_has_either_form(text: str) -> None:
    assert not mistakes(text % "steps") and mistakes(text % "stpes")


@pytest.mark.parametrize("keys", ["virtual: maybe", "soap: 1.3", "stubs: {}", "stubs: [{}]"])
def test_it_refuses_a_value_of_the_wrong_shape(keys: str) -> None:
    assert mistakes(f"components: {{shop: {{{keys}}}}}")
