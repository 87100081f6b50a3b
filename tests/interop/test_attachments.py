"""MTOM and SOAP with Attachments, beside zeep and Python's MIME parser."""

import email
import email.policy
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import zeep
from lxml import etree

WSDL = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" targetNamespace="urn:d"
 xmlns:d="urn:d"
 xmlns:s="http://schemas.xmlsoap.org/wsdl/soap/" xmlns:x="http://www.w3.org/2001/XMLSchema">
<types><x:schema targetNamespace="urn:d"><x:element name="doc"><x:complexType><x:sequence>
 <x:element name="name" type="x:string" minOccurs="0" maxOccurs="unbounded"/>
 <x:element name="data" type="x:base64Binary" minOccurs="0"/>
</x:sequence></x:complexType></x:element></x:schema></types>
<message name="m"><part name="p" element="d:doc"/></message>
<portType name="P"><operation name="swap"><input message="d:m"/><output message="d:m"/></operation>
</portType><binding name="B" type="d:P"><s:binding transport="http://schemas.xmlsoap.org/soap/http"/>
<operation name="swap"><s:operation soapAction=""/><input><s:body use="literal"/></input>
<output><s:body use="literal"/></output></operation></binding></definitions>"""
SCAN = bytes(range(256)) * 50 + b"\r\n--\r\n\0"


def envelope(content):
    body = f'<e:Body><d:doc xmlns:d="urn:d">{content}</d:doc></e:Body>'
    return f'<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/">{body}</e:Envelope>'


@pytest.fixture
def serve(tmp_path):
    (tmp_path / "d.wsdl").write_text(WSDL)
    (tmp_path / "scan.bin").write_bytes(SCAN)
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = self.rfile.read(int(self.headers["Content-Length"]))
                kind, body = answer(self.headers["Content-Type"], request)
                self.send_response(200)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/"

    yield start
    for server in servers:
        server.shutdown()


def run(soapstone, folder, components, step, wires=()):
    """Gives the exit code, and the peak memory in MiB."""
    components = {name: {"wsdl": "d.wsdl", **keys} for name, keys in components.items()}
    project = {"components": components, "wires": wires, "scenarios": {"s": {"steps": [step]}}}
    (folder / "soapstone.yaml").write_text(json.dumps({**project, "timeout": "5m"}))
    process = subprocess.Popen([soapstone, "run", folder])
    _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_maxrss / 1024


def test_our_mtom_and_attachments_are_mime_and_come_back_whole(soapstone, serve, tmp_path):
    seen = []

    def echo(kind, request):
        head = f"Content-Type: {kind}\r\n\r\n".encode()
        seen.append(email.message_from_bytes(head + request, policy=email.policy.HTTP))
        return kind, request

    files = {"note@example": {"file": "d.wsdl", "type": "text/xml"}}
    message = {"data": {"$file": "scan.bin"}}
    step = {"call": "swap", "request": message, "response": message}
    step |= {"attachments": files, "responseAttachments": files}
    url = serve(echo)
    assert run(soapstone, tmp_path, {"a": {"endpoint": url, "mtom": True}}, step)[0] == 0
    words = ["call", "d.wsdl", "swap", "--endpoint", url, "--mtom", "--file", "data=scan.bin"]
    subprocess.run(
        [soapstone, *words, "--attach", "note@example=d.wsdl", "--save", "."],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    for whole in seen:
        parts = {part["Content-ID"]: part for part in whole.iter_parts()}
        root = parts.pop(whole.get_param("start"))
        assert root.get_content_type() == whole.get_param("type") == "application/xop+xml"
        href = etree.fromstring(root.get_payload(decode=True)).find(".//{*}Include").get("href")
        contents = {name: part.get_payload(decode=True) for name, part in parts.items()}
        assert contents == {f"<{href[4:]}>": SCAN, "<note@example>": WSDL.encode()}
    assert (len(seen), (tmp_path / "part-1").read_bytes()) == (2, SCAN)


def test_zeep_reads_the_mtom_of_a_virtual_component(soapstone, serve, port, tmp_path):
    wire, read = port(), []

    def front(*_):
        client = zeep.Client(str(tmp_path / "d.wsdl"))
        read.append(client.create_service("{urn:d}B", f"http://127.0.0.1:{wire}/").swap().data)
        return "text/xml", envelope("").encode()

    components = {"a": {"endpoint": serve(front)}, "b": {"virtual": True, "mtom": True}}
    inner = {"call": "b.swap", "response": {"data": {"$file": "scan.bin"}}}
    wires = [{"from": "a", "to": "b", "listen": wire}]
    assert run(soapstone, tmp_path, components, {"call": "a.swap", "calls": [inner]}, wires)[0] == 0
    assert read == [SCAN]


@pytest.mark.parametrize("is_mtom", [False, True])
def test_fifty_megabytes_pass_an_interceptor_within_400_mib(
    soapstone, serve, port, tmp_path, is_mtom
):
    include = '<data><Include xmlns="http://www.w3.org/2004/08/xop/include" href="cid:1"/></data>'
    wire, sizes = port(), []

    def back(*_):
        if not is_mtom:
            return "text/xml", envelope(f"<name>{'n' * 187}</name>" * 250_000).encode()
        root = f"--b\r\n\r\n{envelope(include)}\r\n--b\r\nContent-ID: <1>\r\n\r\n".encode()
        return "multipart/related; boundary=b", root + bytes(50_000_000) + b"\r\n--b--"

    def front(kind, request):
        post = zeep.Transport().post
        sizes.append(
            len(post(f"http://127.0.0.1:{wire}/", request, {"Content-Type": kind}).content)
        )
        return kind, request

    components = {"a": {"endpoint": serve(front)}, "b": {"endpoint": serve(back)}}
    expected = {"data": {"$absent": False}} if is_mtom else {"name": {"$count": 250_000}}
    step = {"call": "a.swap", "calls": [{"call": "b.swap", "response": expected}]}
    code, peak = run(
        soapstone, tmp_path, components, step, [{"from": "a", "to": "b", "listen": wire}]
    )
    assert (code, sizes[0] > 50_000_000, peak < 400) == (0, True, True)
