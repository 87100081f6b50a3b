"""The hub, as zeep and other people's tools see it from what it serves."""

import base64
import json
import os
import queue
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jsonschema
import openapi_spec_validator
import pytest
import requests
import yaml
import zeep
from lxml import etree
from zeep.wsse.username import UsernameToken

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/hub"
TEAMS = ["ledger", "payments", "statements"]
SOAP = "{http://schemas.xmlsoap.org/soap/envelope/}"
WSA = "{http://www.w3.org/2005/08/addressing}"


class Hub:
    def __init__(self, soapstone, url, keys, folder):
        self.soapstone, self.url, self.keys, self.folder = soapstone, url, keys, folder

    def command(self, team, *words):
        """The words and the environment of one of a team's commands."""
        own = {
            "SOAPSTONE_HUB": self.url,
            "SOAPSTONE_KEY": self.keys[team],
            "SOAPSTONE_STATE": str(self.folder / team),
            "SOAPSTONE_TEAM_FILE": str(EXAMPLE / team),
        }
        return {"args": [self.soapstone, "hub", *words], "env": {**os.environ, **own}}

    def client(self, team):
        return zeep.Client(f"{self.url}/soap?wsdl", wsse=UsernameToken(team, self.keys[team]))


@pytest.fixture
def hub(soapstone, start, port, tmp_path):
    file, number = str(tmp_path / "keys.json"), port()
    add = [soapstone, "keys", "add", "--keys", file]
    keys = {team: subprocess.check_output([*add, team], text=True).strip() for team in TEAMS}
    own = ["--listen", f"127.0.0.1:{number}", "--state", str(tmp_path / "state"), "--keys", file]
    start({number: [soapstone, "serve", "hub", *own]})
    return Hub(soapstone, f"http://127.0.0.1:{number}", keys, tmp_path)


@pytest.fixture
def agents(hub):
    processes = []
    for team in TEAMS:
        subprocess.run(**hub.command(team, "register"), check=True)
        processes.append(subprocess.Popen(**hub.command(team, "agent")))
    yield
    for process in processes:
        process.terminate()
    assert [process.wait() for process in processes] == [0, 0, 0]


@pytest.fixture
def listener():
    """An address that refuses its first message, and the envelopes that it is sent."""
    received = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        statuses = iter([500])

        def do_POST(self):
            received.put(etree.fromstring(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(next(self.statuses, 202))
            self.send_header("content-length", "0")
            self.end_headers()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}/", received
    server.shutdown()


def accounts(hub, version):
    folder = hub.folder / version
    release = ["--write-only", "--out", folder, "--release", f"accounts={version}"]
    subprocess.run([hub.soapstone, "demo", *release], check=True)
    names = ["accounts.wsdl", "types.xsd"]
    return {"file": [{"path": n, "content": (folder / "wsdl" / n).read_bytes()} for n in names]}


@pytest.mark.usefixtures("agents")
def test_zeep_publishes_a_breaking_release_and_queries_its_results(hub):
    ledger, payments, statements = (hub.client(team).service for team in TEAMS)
    ledger.publishRelease("accounts", "1.0", accounts(hub, "1.0"))
    payments.publishRelease("gate", "1.0")
    statements.publishRelease("printer", "1.0")
    assert ledger.canIDeploy("accounts", "1.0", wait=60).decision == "yes"

    published = ledger.publishRelease("accounts", "2.0", accounts(hub, "2.0"))
    assert published.since == "1.0" and published.change[0].breaking
    answer = ledger.canIDeploy("accounts", "2.0", wait=60)
    assert (answer.decision, answer.reason[0].component) == ("no", "gate")
    results = ledger.getResults(on=[{"component": "accounts", "version": "2.0"}])
    assert {one.component: one.status for one in results} == {
        "gate": "failed",
        "printer": "inherited",
    }
    failed, passed = payments.getResults("gate")
    assert failed.team == ["payments"] and b"withdraw/1" in ledger.getLog(failed.log)
    assert b"debit" in payments.getCoverage(passed.id)
    _, latest = statements.getVersions("accounts")
    assert b"debited" in statements.getContract(latest.contract)[0].content
    assert "failed" in [notice.kind for notice in payments.getNotices()]
    assert {one.name for one in ledger.getStatus().component} == {"accounts", "gate", "printer"}
    with pytest.raises(zeep.exceptions.Fault, match="gate"):
        statements.getResults("gate")


def test_zeep_is_an_agent_and_a_subscriber_is_told_until_it_listens(hub, listener):
    client, (address, received) = hub.client("ledger"), listener
    ledger = client.service
    app = {"name": "app", "needs": [{"component": ["lib"]}], "select": "suite"}
    ledger.registerComponents([app, {"name": "lib", "share": ["*"]}])
    ledger.publishRelease("lib", "1.10")
    ledger.publishRelease("app", "007")
    assert ledger.reportBenchmark(micros=1000).factor > 0
    ledger.reportResult(ledger.offerWork("one", ["lib", "app"]).id, "passed")
    work = ledger.offerWork("one", ["lib", "app"], wait=60)
    assert [(part.component, part.version) for part in work.part] == [
        ("lib", "1.10"),
        ("app", "007"),
    ]
    request = etree.Element(f"{WSA}MessageID")
    request.text = "urn:example:request"
    reply_to = client.get_element(f"{WSA}ReplyTo")(Address=address)
    assert ledger.subscribe(work.piece, _soapheaders=[reply_to, request]).status == "testing"
    lcov = {"format": "lcov", "component": "lib", "content": b"SF:a.c\nDA:1,1\nend_of_record\n"}
    ledger.reportResult(work.id, "failed", summary="a < b & c", coverage=[lcov], log=b"\xff")

    refused, taken = received.get(timeout=120), received.get(timeout=120)
    assert etree.tostring(refused) == etree.tostring(taken)
    assert taken.findtext(f".//{WSA}RelatesTo") == "urn:example:request"
    top = taken.find(f"{SOAP}Body")[0]
    etree.XMLSchema(file=ROOT / "schemas/hub.xsd").assertValid(top)
    notice = client.get_element(top.tag).parse(top, client.wsdl.types)
    assert (notice.kind, notice.piece) == ("failed", work.piece) and "a < b & c" in notice.text


def test_the_json_api_keeps_to_its_openapi_document(hub):
    document = requests.get(f"{hub.url}/api/openapi.json", timeout=60).json()
    openapi_spec_validator.validate(document)

    def call(name, **body):
        headers = {"authorization": f"Bearer {hub.keys['ledger']}"}
        answer = requests.post(f"{hub.url}/api/{name}", json=body, headers=headers, timeout=60)
        assert answer.ok, answer.text
        operation = document["paths"][f"/api/{name}"]["post"]
        for message, part in (
            (body, operation["requestBody"]),
            (answer.json(), operation["responses"]["200"]),
        ):
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(message, {**schema, "components": document["components"]})
        return answer.json()

    call("registerComponents", component=[{"name": "lib"}])
    call("publishRelease", component="lib", version="1")
    call("recordDeployment", component="lib", version="1", environment="test")
    work = call("offerWork", agent="one", tests=["lib"])["work"]
    call("reportResult", work=work["id"], outcome="passed", log=base64.b64encode(b"ok").decode())
    assert call("canIDeploy", component="lib", version="1")["decision"] == "yes"
    assert call("getResults")["result"][0]["status"] == "passed"
    assert call("getStatus")["bytes"] == 2 and call("getNotices")["notice"]


def test_the_example_keeps_to_the_schema_of_a_teams_file():
    schema = json.loads((ROOT / "schemas/team.schema.json").read_text())
    for team in TEAMS:
        file = yaml.safe_load((EXAMPLE / team / "soapstone-team.yaml").read_text())
        jsonschema.validate(file, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"components": {"app": {"need": ["lib"]}}}, schema)
