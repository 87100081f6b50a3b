"""PHP's SoapServer and SoapClient, which speak rpc/encoded."""

import json
import subprocess
from pathlib import Path

import pytest

PHP = Path(__file__).with_name("php")
WSDL = Path(__file__).parents[1] / "fixtures/library.wsdl"

pytestmark = pytest.mark.parametrize("soap", ["1.1", "1.2"])


@pytest.fixture
def php(port, start):
    number = port()
    start({number: ["php", "-q", "-S", f"127.0.0.1:{number}", str(PHP / "library.php")]})
    return number


def run(soapstone, project, folder, **variables):
    """What is wrong in each sample."""
    defines = [f"-D{name}={value}" for name, value in variables.items()]
    report = folder / "report.json"
    command = [soapstone, "run", PHP / project, "--state", folder, "--json", report, *defines]
    subprocess.run(command, timeout=120)
    return {
        sample["id"]: [
            sample["verdict"],
            *(found["path"] for one in sample["interactions"] for found in one["mismatches"]),
        ]
        for sample in json.loads(report.read_text())["samples"]
    }


def test_call_sends_arrays_and_maps_and_resolves_references(soapstone, php, soap):
    def call(*words):
        options = ["--endpoint", f"http://127.0.0.1:{php}/", "--soap", soap]
        command = [soapstone, "call", WSDL, *words, *options]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    # The second book refers to its author, so the answer is valid only once that is resolved.
    assert ">1815<" in call("find", "titles=a", "titles=b")
    book = ["books.title=a", "books.price=5", "books.author.name=A"]
    assert ">3</total>" in call("buy", *book, "options.discount=2")


def test_a_run_judges_what_the_server_answers(soapstone, php, soap, tmp_path):
    sound = ["references", "empty", "subtype-and-map", "nested", "untyped", "fault"]
    assert run(soapstone, "served.yaml", tmp_path, port=php, soap=soap) == {
        **{f"{name}/1": ["pass"] for name in sound},
        "wrong-value/1": ["fail", "/findResponse/books/item[2]/author/born"],
        "wrong-type/1": ["fail", "/findResponse/books/item/price"],
    }


def test_its_client_calls_a_virtual_component(soapstone, php, port, soap, tmp_path):
    results = run(soapstone, "calling.yaml", tmp_path, port=php, wire=port(), soap=soap)
    assert results == {"answer/1": ["pass"], "references/1": ["pass"]}
