"""TLS, proxies and NTLM against nginx, tinyproxy, pyspnego, OpenSSL, curl and zeep."""

import base64
import contextlib
import hashlib
import http.client
import json
import os
import shutil
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest
import requests
import spnego
import zeep
from spnego.channel_bindings import GssChannelBindings
from spnego.exceptions import SpnegoError

FIXTURES = Path(__file__).parents[1] / "fixtures"
ENVELOPE = '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{}</e:Body></e:Envelope>'
ASK = ENVELOPE.format('<ask xmlns="urn:shop"><id>b</id></ask>')
TOTAL = ENVELOPE.format('<askResponse xmlns="urn:shop"><total>1</total></askResponse>')
STEP = {"call": "shop.ask", "request": {"id": "a"}}
PASSWORD = "open sesame"

# Keys as people make them. Without extensions, `x509 -req` gives version 1 before OpenSSL 3.2.
KEYS = """
printf 'subjectAltName=DNS:shop.test,IP:127.0.0.1' > host.ext
printf 'subjectAltName=DNS:shop.test' > named.ext
printf 'basicConstraints=CA:FALSE' > plain.ext
printf 'basicConstraints=critical,CA:TRUE\\nkeyUsage=keyCertSign' > ca.ext
own() { openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=$2 -keyout $1.key -out $1.pem $3; }
issue() {
    openssl req -newkey rsa:2048 -nodes -subj /CN=$2 -keyout $1.key |
        openssl x509 -req -CA $3.pem -CAkey $3.key -set_serial $RANDOM -out $1.pem $4
}
own ca root '-addext keyUsage=keyCertSign'; own impostor root; own lone 127.0.0.1
issue server shop ca '-extfile host.ext'
issue named shop ca '-extfile named.ext'
issue expired shop ca '-extfile host.ext -days -1'
issue subject 127.0.0.1 ca '-extfile plain.ext'
issue old 127.0.0.1 ca; issue elsewhere shop.test ca; issue forged 127.0.0.1 impostor
issue middle middle ca '-extfile ca.ext'
issue client ada middle '-extfile plain.ext'
cat middle.pem client.pem > chain.pem
cat client.pem middle.pem > ordered.pem
(printf '\\xef\\xbb\\xbf'; cat client.key chain.pem) | sed 's/$/\\r/' > windows.pem
export='openssl pkcs12 -export -inkey client.key -in client.pem -certfile middle.pem'
$export -passout env:WORD -out modern.p12
$export -passout env:WORD -out legacy.pfx -legacy
$export -passout pass: -out open.p12
openssl pkcs8 -topk8 -in client.key -passout env:WORD -out locked.key
openssl rsa -in client.key -traditional -out pkcs1.key
openssl x509 -in ca.pem -outform der -out ca.cer
"""


@pytest.fixture(scope="module")
def keys(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("keys")
    env = {**os.environ, "WORD": PASSWORD}
    subprocess.run(["bash", "-ec", KEYS], cwd=folder, env=env, check=True, capture_output=True)
    return folder


class Lab:
    """A project's folder, with the shop's contract and the keys."""

    def __init__(self, soapstone: str, folder: Path) -> None:
        self.soapstone, self.folder = soapstone, folder
        self.servers: list[ThreadingHTTPServer] = []

    def command(self, code: int, *words: str, **variables: str) -> str:
        done = subprocess.run(
            [self.soapstone, *words],
            cwd=self.folder,
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        said = done.stdout + done.stderr
        assert done.returncode == code and "sesame" not in said, said
        return said

    def write(self, project: dict[str, Any], *steps: dict[str, Any]) -> None:
        project = {"timeout": "60s", "scenarios": {"s": {"steps": steps}}, **project}
        (self.folder / "soapstone.yaml").write_text(json.dumps(project, indent=1))

    def run(self, code: int, endpoint: str, **keys: Any) -> str:
        shop = {"wsdl": "shop.wsdl", "endpoint": endpoint, **keys}
        self.write({"components": {"shop": shop}}, STEP, STEP)
        return self.command(code, "run")

    def serve(self, answer: Callable[[Any, bytes], Any], tls: ssl.SSLContext | None = None) -> str:
        """`answer` gives a status and headers, or nothing for a plain answer."""

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers = answer(self, body) or (200, {})
                self.send_response_only(status)
                own = {"Content-Type": "text/xml", "Content-Length": len(TOTAL)}
                for name, value in {**own, **headers}.items():
                    self.send_header(name, str(value))
                with contextlib.suppress(OSError):
                    self.end_headers()
                    self.wfile.write(TOTAL.encode())

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.servers.append(server)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/"

    def tls(self, name: str, demands: bool = False) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / f"{name}.pem", self.folder / f"{name}.key")
        if demands:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(self.folder / "ca.pem")
        return context


@pytest.fixture
def lab(soapstone: str, tmp_path: Path, keys: Path) -> Iterator[Lab]:
    shutil.copytree(keys, tmp_path, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "schemas", tmp_path / "schemas")
    shutil.copy(FIXTURES / "shop.wsdl", tmp_path)
    lab = Lab(soapstone, tmp_path)
    yield lab
    for server in lab.servers:
        server.shutdown()
        server.server_close()


def plainly(*_: Any) -> None:
    return None


@pytest.fixture
def nginx(lab: Lab, port: Any, start: Any) -> str:
    """Demands a client certificate, for the contract too."""
    number = port()
    paths = "".join(
        f"{kind}_temp_path tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    (lab.folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ {paths} access_log off; default_type text/xml;
          server {{
            listen 127.0.0.1:{number} ssl; ssl_protocols TLSv1.2 TLSv1.3; root .;
            ssl_certificate server.pem; ssl_certificate_key server.key;
            ssl_client_certificate ca.pem; ssl_verify_client on; ssl_verify_depth 2;
            location /service {{ return 200 '{TOTAL}'; }}
          }}
        }}""")
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    start({number: [program, "-p", str(lab.folder), "-c", "nginx.conf", "-e", "nginx.log"]})
    return f"https://127.0.0.1:{number}"


@pytest.fixture
def tinyproxy(lab: Lab, port: Any, start: Any) -> str:
    number, settings = port(), lab.folder / "proxy.conf"
    settings.write_text(f"Port {number}\nListen 127.0.0.1\nBasicAuth ada sesame\nLogLevel Error\n")
    start({number: ["tinyproxy", "-d", "-c", str(settings)]})
    return f"127.0.0.1:{number}"


def test_nginx_takes_a_client_certificate_in_any_form(lab: Lab, nginx: str) -> None:
    for identity in [
        {"cert": "chain.pem", "key": "client.key"},
        {"cert": ["client.pem", "middle.pem"], "key": "pkcs1.key"},
        {"cert": "chain.pem", "key": "locked.key", "password": PASSWORD},
        {"cert": "windows.pem", "key": "", "ca": ["lone.pem", "ca.cer"]},
        {"cert": "modern.p12", "password": PASSWORD},
        {"pkcs12": "legacy.pfx", "password": PASSWORD},
        {"cert": "open.p12"},
        {"cert": "old.pem", "key": "old.key"},
    ]:
        lab.run(0, f"{nginx}/service", wsdl=f"{nginx}/shop.wsdl", tls={"ca": "ca.pem", **identity})
    call = ["call", f"{nginx}/shop.wsdl", "ask", "id=a", "--endpoint", f"{nginx}/service"]
    call += ["--tls-ca", "ca.pem", "--tls-cert", "legacy.pfx"]
    assert "<total>1</total>" in lab.command(0, *call, SOAPSTONE_TLS_PASSWORD=PASSWORD)
    assert "needs a password; set SOAPSTONE_TLS_PASSWORD" in lab.command(2, *call)


def test_a_refused_client_certificate_is_an_error_not_a_failure(lab: Lab, nginx: str) -> None:
    older = lab.tls("server", demands=True)
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    servers = [lab.serve(plainly, tls) for tls in [older, lab.tls("server", demands=True)]]
    for endpoint in [f"{nginx}/service", *servers]:
        for identity in [{}, {"cert": "lone.pem", "key": "lone.key"}]:
            assert "set `tls.cert`" in lab.run(3, endpoint, tls={"ca": "ca.pem", **identity})
        lab.run(0, endpoint, tls={"ca": "ca.pem", "cert": "windows.pem"})


@pytest.mark.parametrize(
    ("tls", "words"),
    [
        ({"cert": "modern.p12", "password": "sesame"}, "does not open with this password"),
        ({"cert": "legacy.pfx"}, "`legacy.pfx` needs a password"),
        ({"cert": "client.pem", "key": "locked.key", "password": "sesame"}, "does not open"),
        ({"cert": "client.pem", "key": "server.key"}, "are not a pair"),
        ({"cert": "client.pem"}, "no private key"),
        ({"ca": "client.key"}, "holds no certificate"),
    ],
)
def test_check_finds_a_bad_key(lab: Lab, tls: dict[str, str], words: str) -> None:
    shop = {"wsdl": "shop.wsdl", "endpoint": lab.serve(plainly), "tls": tls}
    lab.write({"components": {"shop": shop}}, STEP)
    lines = (lab.folder / "soapstone.yaml").read_text().splitlines()
    line = next(at for at, text in enumerate(lines, 2) if '"tls"' in text)
    said = lab.command(2, "check")
    assert words in said and f"soapstone.yaml:{line}:" in said


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize(
    ("name", "tls", "words"),
    [
        ("server", {}, "set `tls.ca`"),
        ("server", {"ca": "impostor.pem"}, "set `tls.ca`"),
        ("server", {"ca": "ca.pem"}, None),
        ("named", {"ca": "ca.pem"}, "set `tls.serverName`"),
        ("named", {"ca": "ca.pem", "serverName": "shop.test"}, None),
        ("expired", {"ca": "ca.pem"}, "has expired"),
        ("expired", {"ca": "expired.pem"}, "has expired"),
        ("expired", {"verify": False}, None),
        ("lone", {}, "set `tls.ca`"),
        ("lone", {"ca": "lone.pem"}, None),
        ("subject", {"ca": "ca.pem"}, None),
        ("old", {"ca": "ca.pem"}, None),
        ("elsewhere", {"ca": "ca.pem"}, "set `tls.serverName`"),
        ("forged", {"ca": "ca.pem"}, "set `tls.ca`"),
    ],
)
def test_a_server_is_verified(
    lab: Lab, version: ssl.TLSVersion, name: str, tls: dict[str, Any], words: str | None
) -> None:
    context, bodies = lab.tls(name), list[bytes]()
    context.maximum_version = version
    endpoint = lab.serve(lambda _, body: bodies.append(body), context)
    assert (words or "") in lab.run(3 if words else 0, endpoint, tls=tls)
    assert len(bodies) == (0 if words else 2)


def test_a_redirect_keeps_to_https_and_takes_no_certificate_elsewhere(lab: Lab) -> None:
    shown: list[Any] = []
    optional = lab.tls("server", demands=True)
    optional.verify_mode = ssl.CERT_OPTIONAL
    secure = lab.serve(lambda it, _: shown.append(it.connection.getpeercert()), optional)
    plain = lab.serve(lambda *_: shown.append("plain"))
    for target, code, words in [(secure, 0, ""), (plain, 3, "from https to http")]:
        moved = (307, {"Location": target})
        first = lab.serve(lambda *_, moved=moved: moved, lab.tls("server", demands=True))
        tls = {"ca": "ca.pem", "cert": "windows.pem"}
        assert words in lab.run(code, first, tls=tls, redirects=True)
    assert shown == [None, None]


def test_tinyproxy_forwards_and_tunnels(lab: Lab, nginx: str, tinyproxy: str, port: Any) -> None:
    headers: list[Any] = []
    plain = lab.serve(lambda it, _: headers.append(it.headers))
    keys = {"tls": {"ca": "ca.pem", "cert": "windows.pem"}}
    for endpoint in [plain, f"{nginx}/service"]:
        proxy = f"http://ada:sesame@{tinyproxy}"
        lab.run(0, endpoint, wsdl=f"{nginx}/shop.wsdl", proxy=proxy, **keys)
        assert "set `proxy.user`" in lab.run(3, endpoint, proxy=tinyproxy, **keys)
        assert "check `proxy.user`" in lab.run(3, endpoint, proxy=f"ada:no@{tinyproxy}", **keys)
    for scheme in ["http", "https"]:
        assert "did not get through" in lab.run(3, f"{scheme}://127.0.0.1:{port()}/", proxy=proxy)
    assert ["tinyproxy" in one["Via"] for one in headers] == [True, True]
    call = ["call", "shop.wsdl", "ask", "id=a", "--endpoint", plain, "--proxy", tinyproxy]
    lab.command(0, *call, "--proxy-user", "ada", SOAPSTONE_PROXY_PASSWORD="sesame")


@pytest.mark.parametrize(("said", "is_reused"), [({}, False), ({"Connection": "Keep-Alive"}, True)])
def test_a_proxy_gets_a_second_request_on_a_connection_only_if_it_keeps_them(
    lab: Lab, said: dict[str, str], is_reused: bool
) -> None:
    seen = set[Any]()
    proxy = lab.serve(lambda it, _: seen.add(it) or (200, said))
    shop = {"wsdl": "shop.wsdl", "endpoint": lab.serve(plainly), "proxy": proxy}
    lab.write({"components": {"shop": shop}}, *[STEP] * 4)
    lab.command(0, "run")
    assert len(seen) in ([2, 3] if is_reused else [4])


def test_a_proxy_may_have_tls_and_is_shown_no_certificate(lab: Lab) -> None:
    seen, endpoint, optional = list[Any](), lab.serve(plainly), lab.tls("server", demands=True)
    optional.verify_mode = ssl.CERT_OPTIONAL
    proxy = lab.serve(lambda it, _: seen.append((it.path, it.connection.getpeercert())), optional)
    lab.run(0, endpoint, proxy=proxy, tls={"ca": "ca.pem", "cert": "windows.pem"})
    assert seen == [(endpoint, None)] * 2


def test_a_server_uses_a_key_and_does_not_store_it(
    lab: Lab, nginx: str, port: Any, start: Any
) -> None:
    number, state = port(), lab.folder / "state"
    start(
        {number: [lab.soapstone, "serve", "--listen", f"127.0.0.1:{number}", "--state", str(state)]}
    )
    tls = {"ca": "ca.pem", "cert": "chain.pem", "key": "locked.key", "password": PASSWORD}
    shop = {"wsdl": f"{nginx}/shop.wsdl", "endpoint": f"{nginx}/service", "tls": tls}
    lab.write({"components": {"shop": shop}}, STEP)
    lab.command(0, "run", "--server", f"http://127.0.0.1:{number}")
    stored = b"".join(path.read_bytes() for path in state.rglob("*") if path.is_file())
    assert b"BEGIN CERTIFICATE" in stored
    key = (lab.folder / "locked.key").read_bytes()
    assert all(
        part not in stored for part in [b"sesame", b"PRIVATE KEY", base64.b64encode(key)[:90]]
    )


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate"])
@pytest.mark.parametrize("way", ["plain", "tls", "proxy"])
def test_ntlm_logs_in_and_sends_each_body_once(
    lab: Lab, tinyproxy: str, monkeypatch: pytest.MonkeyPatch, scheme: str, way: str
) -> None:
    (lab.folder / "users").write_text(f"CORP:ada:{PASSWORD}\n")
    monkeypatch.setenv("NTLM_USER_FILE", str(lab.folder / "users"))
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert((lab.folder / "server.pem").read_text()))
    binding = GssChannelBindings(application_data=b"tls-server-end-point:" + digest.digest())
    bodies, users = [], []

    def accept(connection: Any, body: bytes) -> Any:
        bodies.extend([body] if body else [])
        kind, _, token = connection.headers.get("Authorization", "").partition(" ")
        if kind == scheme and "Proxy-Authorization" not in connection.headers:
            if not hasattr(connection, "login"):
                connection.login = spnego.server(
                    protocol="ntlm",
                    options=spnego.NegotiateOptions.use_ntlm,
                    channel_bindings=binding if way == "tls" else None,
                )
            with contextlib.suppress(SpnegoError):
                challenge = connection.login.step(base64.b64decode(token))
                if connection.login.complete:
                    return users.append(connection.login.client_principal)
                return 401, {"WWW-Authenticate": f"{scheme} {base64.b64encode(challenge).decode()}"}
        return 401, {"WWW-Authenticate": f'Basic realm="shop", {scheme}'}

    endpoint = lab.serve(accept, lab.tls("server") if way == "tls" else None)
    keys = {"tls": {"ca": "ca.pem"}, "proxy": f"ada:sesame@{tinyproxy}" if way == "proxy" else ""}
    lab.run(0, endpoint, auth={"ntlm": {"user": "CORP\\ada", "password": PASSWORD}}, **keys)
    assert users == ["CORP\\ada"] * 2 and len(bodies) == 2
    wrong = {"ntlm": {"domain": "CORP", "user": "ada", "password": "sesame"}}
    assert "HTTP 401" in lab.run(3, endpoint, auth=wrong, **keys)
    assert len(users) == 2 and len(bodies) == 3


def test_ntlm_sends_the_body_once_where_no_login_is_needed(lab: Lab) -> None:
    bodies: list[bytes] = []
    endpoint = lab.serve(lambda _, body: bodies.append(body))
    call = ["call", "shop.wsdl", "ask", "id=a", "--endpoint", endpoint, "--ntlm", "ada"]
    lab.command(0, *call, SOAPSTONE_HTTP_SECRET=PASSWORD)
    assert [bool(body) for body in bodies] == [False, True]


def wired(lab: Lab, wire: int, caller: Any, back: dict[str, Any], **tls: str) -> None:
    """Writes a project in which the shop calls `back` on a wire with TLS."""
    shop = {"wsdl": "shop.wsdl", "endpoint": lab.serve(caller)}
    tls = {"cert": "server.pem", "key": "server.key", **tls}
    project = {
        "components": {"shop": shop, "back": {"wsdl": "shop.wsdl", **back}},
        "wires": [{"from": "shop", "to": "back", "listen": wire, "tls": tls}],
    }
    lab.write(project, {**STEP, "calls": [{"call": "back.ask", "request": {"id": "b"}}]})


def test_zeep_reaches_a_mock_that_demands_a_certificate(lab: Lab, port: Any) -> None:
    wire, refused = port(), list[Any]()

    def session(*names: str) -> requests.Session:
        session = requests.Session()
        session.trust_env, session.verify = False, str(lab.folder / "ca.pem")
        session.cert = tuple(str(lab.folder / name) for name in names) or None
        return session

    def caller(*_: Any) -> None:
        wsdl = f"https://127.0.0.1:{wire}/?wsdl"
        for names in [(), ("lone.pem", "lone.key"), ("forged.pem", "forged.key")]:
            try:
                session(*names).get(wsdl)
            except requests.ConnectionError:
                refused.append(names)
        published = session("old.pem", "old.key").get(wsdl).text
        assert f'location="https://127.0.0.1:{wire}/"' in published
        transport = zeep.Transport(session=session("ordered.pem", "client.key"))
        client = zeep.Client(wsdl, transport=transport)
        client.create_service("{urn:shop}Shop11", wsdl.removesuffix("?wsdl")).ask(id="b")

    wired(lab, wire, caller, {"virtual": True}, clientCa="ca.pem")
    lab.command(0, "run")
    assert len(refused) == 3


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_curl_is_intercepted_between_two_legs_of_tls(lab: Lab, port: Any, version: str) -> None:
    wire, headers, answers = port(), list[Any](), list[bytes]()

    def caller(*_: Any) -> None:
        curl = ["curl", "-sS", "--noproxy", "*", version, "--cacert", "ca.pem", "-d", ASK]
        for header in ["Content-Type: text/xml", "SOAPAction: urn:ask", "Cookie: a=1; b=2"]:
            curl += ["-H", header]
        curl.append(f"https://127.0.0.1:{wire}/")
        answers.append(subprocess.check_output(curl, cwd=lab.folder))

    back = {
        "endpoint": lab.serve(lambda it, _: headers.append(it.headers), lab.tls("server", True)),
        "tls": {"ca": "ca.pem", "cert": "windows.pem"},
        "http": {"keepHost": True},
    }
    wired(lab, wire, caller, back)
    lab.command(0, "run")
    assert answers == [TOTAL.encode()]
    assert [(one["Host"], one["Cookie"]) for one in headers] == [(f"127.0.0.1:{wire}", "a=1; b=2")]


@pytest.mark.parametrize("is_polite", [False, True])
def test_a_caller_that_gives_up_under_tls_is_noticed(lab: Lab, port: Any, is_polite: bool) -> None:
    wire, arrived, ended = port(), threading.Event(), threading.Event()

    def caller(*_: Any) -> None:
        context = ssl.create_default_context(cafile=lab.folder / "ca.pem")
        connection = http.client.HTTPSConnection("127.0.0.1", wire, context=context)
        connection.request("POST", "/", ASK, {"Content-Type": "text/xml", "SOAPAction": "urn:ask"})
        arrived.wait()
        ended.wait(1)
        if is_polite:
            connection.sock.settimeout(0.1)
            with contextlib.suppress(OSError):
                connection.sock.unwrap()
        connection.close()
        ended.wait(5)

    def provider(*_: Any) -> None:
        arrived.set()
        ended.wait(5)

    wired(lab, wire, caller, {"endpoint": lab.serve(provider)})
    said = lab.command(1, "run")
    ended.set()
    assert "before a caller gave up" in said
