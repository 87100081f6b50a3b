"""Soapstone's own services, as zeep and other people's tools see them from what they serve."""

import base64
import json
import queue
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jsonschema
import openapi_spec_validator
import pytest
import requests
import trustme
import zeep
from lxml import etree
from zeep.wsse.username import UsernameToken

BANK = Path(__file__).parents[2] / "examples/bank"
FILES = [path for end in ("yaml", "wsdl", "xsd", "csv") for path in BANK.rglob(f"*.{end}")]
SOAP = "http://schemas.xmlsoap.org/soap/envelope/"


@pytest.fixture
def serve(soapstone, start, port, tmp_path):
    def serve(*words, scheme="http"):
        number = port()
        own = ["--listen", f"127.0.0.1:{number}", "--state", str(tmp_path / "state")]
        start({number: [soapstone, "serve", *words, *own]})
        return f"{scheme}://127.0.0.1:{number}"

    return serve


@pytest.fixture
def listen():
    """Serves SOAP by a function from a Body's top element to that of the answer."""
    servers = []

    def listen(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                envelope = etree.fromstring(self.rfile.read(int(self.headers["content-length"])))
                content = answer(envelope.find(f"{{{SOAP}}}Body")[0])
                body = f'<e:Envelope xmlns:e="{SOAP}"><e:Body>{content}</e:Body></e:Envelope>'
                self.send_response(200)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/soap"

    yield listen
    for server in servers:
        server.shutdown()


def notifications(client, listen):
    """A ReplyTo header, and a function that gives the next notification as zeep reads it."""
    received = queue.Queue()
    address = listen(lambda top: received.put(top) or "")

    def take():
        top = received.get(timeout=120)
        return client.get_element(top.tag).parse(top, client.wsdl.types)

    return {"ReplyTo": {"Address": address}}, take


def project(upload):
    files = [{"path": str(p.relative_to(BANK)), "id": upload(p.read_bytes())} for p in FILES]
    return {"entry": "soapstone.yaml", "file": files}


def test_zeep_runs_a_whole_task_through_the_gateway(soapstone, serve, start, listen, tmp_path):
    keys = tmp_path / "keys.json"
    key = subprocess.check_output([soapstone, "keys", "add", "bank", "--keys", keys], text=True)
    url = serve("--keys", str(keys))
    start({8101: [soapstone, "demo", "--serve", "--fault", "hidden-fee"]})
    with pytest.raises(zeep.exceptions.Fault, match="needs an API key"):
        zeep.Client(f"{url}/soap?wsdl").service.listTestMethods()

    client = zeep.Client(f"{url}/soap?wsdl", wsse=UsernameToken("bank", key.strip()))
    gateway, (header, take) = client.service, notifications(client, listen)
    method, matrix = gateway.listTestMethods()
    for one in (method, matrix):
        assert etree.XMLSchema(etree.fromstring(one.inputSchema.encode())) is not None
    run = {"project": project(gateway.uploadFile), "strategy": {"policy": "max-entropy"}}
    declined = gateway.invokeTestTask(run={**run, "strategy": {"policy": "best"}})
    assert declined.reqStatus == "decline" and "`best`" in declined.reqDeclineMsg[0]

    task = gateway.invokeTestTask(methodId=method.id, run=run, _soapheaders=header).taskId
    assert gateway.getTestTaskStatus(task).state in ("queued", "running")
    notified, ended = take(), gateway.getTestTaskOutcome(task, wait=60)
    assert (notified.task.taskId, notified.outcome.result) == (task, "failed")
    assert [suspect.component for suspect in ended.outcome.suspect] == ["gate"]
    report = json.loads(gateway.getTestTaskReport(task, "json"))
    assert report["counts"]["fail"] == ended.task.counts.fail > 0
    assert etree.fromstring(gateway.getTestTaskReport(task, "junit")).get("tests") == "310"
    assert gateway.abortTestTask(task).state == "done"
    assert [one.taskId for one in gateway.listTestTasks()] == [task]
    assert gateway.getUsage().samples == 310


def test_zeep_drives_the_scheduler_alone_with_its_own_listener(serve, listen):
    client = zeep.Client(f"{serve('scheduler')}/soap?wsdl")
    scheduler, (header, take) = client.service, notifications(client, listen)
    head = {"taskId": "urn:example:task", "methodId": "urn:example:method", "_soapheaders": header}

    def init(**infoset):
        acknowledged = scheduler.initTestSched(**head, initTestSchedInputInfoset=infoset)
        assert acknowledged.reqStatus == "undertake"
        return take()

    def request(cycle, *verdicts, count=50, **more):
        infoset = {"cycle": cycle, "count": count, "verdict": list(verdicts), **more}
        acknowledged = scheduler.requestTestSched(**head, testSchedInputInfoset=infoset)
        return take() if acknowledged.reqStatus == "undertake" else acknowledged.reqStatus

    assert request(1).testSchedDeclineInfoset.trouble == "uninitialised"
    ready = init(project=project(scheduler.uploadFile)).initTestSchedOutputInfoset
    assert (ready.samples, ready.reused) == (310, False)

    # A verdict that was not asked for counts too.
    failure = {"component": "accounts", "type": "debit.output"}
    verdicts, seen = [{"sample": "wire-ok/7", "value": "fail", "failure": [failure]}], []
    for cycle in range(1, 100):
        outcome = request(cycle, *verdicts).testSchedOutputInfoset
        assert request(cycle, *verdicts).testSchedOutputInfoset.sample == outcome.sample
        if not outcome.sample:
            break
        seen += outcome.sample
        verdicts = [{"sample": sample, "value": "pass"} for sample in outcome.sample]
    assert len(seen) == len(set(seen)) == 309 and "wire-ok/7" not in seen
    assert [(one.component, one.type) for one in outcome.suspect] == [("accounts", "debit.output")]
    assert request(1) == "drop"

    assert init(image=ready.image, strategy={"halt": "n-fit:1"}).initTestSchedOutputInfoset.reused
    assert "has not been tried" in request(1).testSchedOutputInfoset.reason[0].text
    halted = request(2, {"sample": "balance/1", "value": "fail"}).testSchedOutputInfoset
    assert (halted.halt, halted.suspect[0].component) == ("n-fit:1", "atm")
    polled = scheduler.pollTestSchedOutcome(head["taskId"], "requestTestSched")
    assert polled.NotifyTestSchedOutcomeIn.testSchedOutputInfoset.halt == "n-fit:1"
    stranger = {"component": "nobody", "port": "atm", "type": "balance.output"}
    declined = request(3, {"sample": "balance/2", "value": "fail", "failure": [stranger]})
    assert "no such interaction" in declined.testSchedDeclineInfoset.message

    # An exported image goes on where it stood, and a fix makes its failure wait again.
    exported = request(4, belief=[{"of": "gate", "value": 0.9}], posteriors=True, export="xml")
    exported = exported.testSchedOutputInfoset
    assert init(context=scheduler.uploadFile(exported.exported)).taskStatus == "done"
    resumed = request(1, posteriors=True).testSchedOutputInfoset
    assert (resumed.halt, resumed.left, resumed.faulty) == ("n-fit:1", 309, exported.faulty)
    mended = request(2, fixed=["atm"]).testSchedOutputInfoset
    assert (mended.halt, mended.left, mended.sample[0]) == (None, 310, "balance/1")
    assert scheduler.abortTestSched(**head).reqStatus == "undertake"
    assert take().taskStatus == "done"
    assert request(3).taskStatus == "declined"
    assert init(image="unknown").initTestSchedDeclineInfoset.trouble == "not-found"


def test_an_outside_method_is_listed_validated_and_run(serve, listen):
    schema = (
        '<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="n" type="int"/></schema>'
    )
    documents = []

    def method(top):
        def element(name, content):
            spaces = 'xmlns:t="urn:soapstone:runner:1" xmlns:i="urn:soapstone:runner:infosets:1"'
            return f"<t:{name} {spaces}>{content}</t:{name}>"

        name = etree.QName(top).localname
        if name == "DescribeTestMethodIn":
            about = "<id>urn:example:even</id><description/>"
            return element(
                "DescribeTestMethodOut", f"{about}<inputSchema><![CDATA[{schema}]]></inputSchema>"
            )
        if name == "TestRunIn":
            documents.append(base64.b64decode(top.findtext(".//document")))
            return element("TestRunOut", "<t:reqStatus>undertake</t:reqStatus>")
        output = '<result>failed</result><report format="text"><content>b2Rk</content></report>'
        head = f"<t:taskId>{top[0].text}</t:taskId><t:methodId/><t:taskStatus>done</t:taskStatus>"
        infoset = f"<i:testRunOutputInfoset>{output}</i:testRunOutputInfoset>"
        outcome = element("NotifyTestRunOutcomeIn", head + infoset)
        return element("TestRunPollOut", f"<t:reqStatus>done</t:reqStatus>{outcome}")

    gateway = zeep.Client(f"{serve('gateway', '--method', listen(method))}/soap?wsdl").service
    assert gateway.listTestMethods()[-1].inputSchema == schema

    def invoke(document):
        uploaded = gateway.uploadFile(document)
        return gateway.invokeTestTask(methodId="urn:example:even", document=uploaded)

    assert "not valid" in invoke(b"<n>x</n>").reqDeclineMsg[0]
    task = invoke(b"<n>7</n>").taskId
    assert gateway.getTestTaskOutcome(task, wait=60).outcome.result == "failed"
    assert (documents, gateway.getTestTaskReport(task, "text")) == ([b"<n>7</n>"], b"odd")


def test_the_json_api_keeps_to_its_openapi_document(serve):
    url = serve()
    document = requests.get(f"{url}/api/openapi.json").json()
    openapi_spec_validator.validate(document)

    def call(operation, **request):
        described = document["paths"][f"/api/{operation}"]["post"]
        answer = requests.post(f"{url}/api/{operation}", json=request).json()
        for value, part in (
            (request, described["requestBody"]),
            (answer, described["responses"]["200"]),
        ):
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(value, {**schema, "components": document["components"]})
        return answer

    source = project(
        lambda data: call("uploadFile", content=base64.b64encode(data).decode())["fileId"]
    )
    source |= {"only": ["balance/1"], "define": [{"name": "accounts", "value": url[7:]}]}
    task = call("invokeTestTask", run={"project": source})["taskId"]
    assert call("getTestTaskOutcome", taskId=task, wait=60)["task"]["counts"]["error"] == 1
    assert call("getTestTaskReport", taskId=task, format="junit")["content"]
    assert all(call(operation) for operation in ("listTestTasks", "listTestMethods", "getUsage"))


def test_the_services_speak_tls_to_each_other_and_to_clients(
    soapstone, serve, tmp_path, monkeypatch
):
    authority, pem = trustme.CA(), str(tmp_path / "server.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = ["--tls-cert", pem, "--tls-key", pem]
    scheduler = serve("scheduler", *tls, scheme="https")
    untrusted = subprocess.run([soapstone, "health", f"{scheduler}/healthz"], capture_output=True)
    assert untrusted.returncode == 1 and b"certificate" in untrusted.stderr

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    url = serve("--scheduler", scheduler, *tls, scheme="https")
    assert (
        f'location="{url}/soap"'
        in requests.get(f"{url}/soap?wsdl", verify=tmp_path / "ca.pem").text
    )
    words = [BANK, "--server", url, "--state", tmp_path / "own", "--only", "balance/1"]
    done = subprocess.run([soapstone, "run", *words, f"-Daccounts={url[8:]}"], capture_output=True)
    assert b"1 in error of 1 sample" in done.stdout, done
