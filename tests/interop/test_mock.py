"""`soapstone mock`, called by zeep, PHP, xmlsec and Python's MIME parser."""

import email
import email.policy
import json
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
import requests
import test_attachments as packing
import test_security as security
import trustme
import zeep
from lxml import etree
from test_security import keys  # noqa: F401
from zeep.wsse.signature import verify_envelope
from zeep.wsse.username import UsernameToken

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def mock(soapstone, tmp_path):
    """Mocks a contract, or a project with this one component. Gives its URL."""
    processes = []

    def start(component, wire=None):
        words = [component, "--listen", "0"]
        if isinstance(component, dict):
            project = {"components": {"back": {"virtual": True, **component}}}
            if wire:
                project["components"]["front"] = {"wsdl": component["wsdl"], "virtual": True}
                project["wires"] = [{"from": "front", "to": "back", **wire}]
            (tmp_path / "soapstone.yaml").write_text(json.dumps(project, default=str))
            words = [tmp_path, "--component", "back", *([] if wire else words[1:])]
        processes.append(subprocess.Popen([soapstone, "mock", *words], stdout=subprocess.PIPE))
        return processes[-1].stdout.readline().decode().split()[-1]

    yield start
    for process in processes:
        process.terminate()
        assert process.wait(60) == 0


@pytest.fixture
def session():
    with requests.Session() as session:
        session.trust_env = False
        yield session


def client(url, session):
    return zeep.Client(f"{url}?wsdl", transport=zeep.Transport(session=session))


def test_zeep_gets_answers_faults_and_dropped_connections(mock, session):
    answers = [
        {"response": {"total": "${n}"}},
        {"fault": {"name": "soldOut", "reason": "gone", "detail": {"until": "2030-01-01"}}},
        {"drop": True},
    ]
    stub = {"call": "ask", "request": {"id": "é", "count": {"$capture": "n"}}, "answers": answers}
    url = mock({"wsdl": FIXTURES / "shop.wsdl", "stubs": [stub]})
    shop = client(url, session).service
    assert shop.ask("é", 3) == Decimal(3)
    with pytest.raises(zeep.exceptions.Fault, match="gone") as fault:
        shop.ask("é", 3)
    assert fault.value.detail.findtext(".//{*}until") == "2030-01-01"
    with pytest.raises(requests.ConnectionError):
        shop.ask("é", 3)
    with pytest.raises(zeep.exceptions.Fault, match="/ask/id: expected é, got e"):
        shop.ask("e", 3)


def test_a_wire_keeps_its_tls(mock, session, port, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "wire.pem"
    )
    url = mock({"wsdl": FIXTURES / "shop.wsdl"}, {"listen": port(), "tls": {"cert": "wire.pem"}})
    session.verify = str(tmp_path / "ca.pem")
    assert url.startswith("https:")
    assert isinstance(client(url, session).service.ask("a"), Decimal)


def test_an_encrypted_request_finds_its_stub(mock, session, keys):  # noqa: F811
    policy = {
        "request": {
            "users": {"ada": "lovelace"},
            "verify": keys / "ca.pem",
            "decrypt": keys / "server.key",
        },
        "response": {"sign": keys / "server.both", "encrypt": keys / "client.pem"},
    }
    stub = {"call": "ask", "request": {"id": "a & é"}, "response": {"total": 41}}
    url = mock({"wsdl": FIXTURES / "shop.wsdl", "security": policy, "stubs": [stub]})

    def ask(password):
        request = UsernameToken("ada", password).apply(security.envelope(security.ASK), {})[0]
        request = security.encrypted(security.signed(request, keys, "client"), keys, "server")
        return session.post(url, etree.tostring(request), timeout=60)

    answer = security.decrypted(etree.fromstring(ask("lovelace").content), keys, "client")
    verify_envelope(answer, keys / "server.pem")
    assert security.find(answer, "total").text == "41"
    refusal = ask("babbage").text
    assert "wrong password" in refusal and "babbage" not in refusal and "lovelace" not in refusal


def test_an_mtom_answer_is_multipart(mock, session, tmp_path):
    (tmp_path / "d.wsdl").write_text(packing.WSDL)
    (tmp_path / "scan.bin").write_bytes(packing.SCAN)
    stub = {"call": "swap", "response": {"name": "scan", "data": {"$file": "scan.bin"}}}
    url = mock({"wsdl": "d.wsdl", "mtom": True, "stubs": [stub]})
    assert client(url, session).create_service("{urn:d}B", url).swap().data == packing.SCAN
    answer = session.post(url, packing.envelope(""), timeout=60)
    head = f"Content-Type: {answer.headers['Content-Type']}\r\n\r\n".encode()
    message = email.message_from_bytes(head + answer.content, policy=email.policy.HTTP)
    root, part = message.iter_parts()
    assert message.get_content_type() == "multipart/related"
    assert root.get_content_type() == "application/xop+xml"
    assert f"cid:{part['Content-ID'].strip('<>')}".encode() in root.get_payload(decode=True)


@pytest.mark.parametrize("soap", ["SOAP_1_1", "SOAP_1_2"])
def test_php_calls_rpc_encoded_operations(mock, soap):
    def find(url, *titles):
        code = f"""
            $options = ['soap_version' => {soap}, 'cache_wsdl' => WSDL_CACHE_NONE];
            $client = new SoapClient('{url}?wsdl', $options);
            echo json_encode($client->find({json.dumps(titles)}));"""
        return json.loads(subprocess.run(["php", "-r", code], capture_output=True).stdout)

    def stub(title):
        book = {"title": title.upper(), "price": 5, "author": {"name": "A"}}
        return {"call": "find", "request": {"titles": [title, "z"]}, "response": {"books": [book]}}

    assert find(mock(FIXTURES / "library.wsdl"), "a")[0]["title"]
    url = mock({"wsdl": FIXTURES / "library.wsdl", "stubs": [stub("a"), stub("b")]})
    assert [book["title"] for book in find(url, "b", "z")] == ["B"]
