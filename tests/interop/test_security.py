"""WS-Security against zeep and xmlsec, each way. Every key is made here."""

import base64
import datetime
import hashlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import requests
import xmlsec
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import pkcs12
from lxml import etree
from zeep.wsse import utils
from zeep.wsse.signature import BinarySignature, Signature, verify_envelope
from zeep.wsse.username import UsernameToken

WSDL = Path(__file__).parents[1] / "fixtures/shop.wsdl"
SOAP = {
    "1.1": "http://schemas.xmlsoap.org/soap/envelope/",
    "1.2": "http://www.w3.org/2003/05/soap-envelope",
}
DS = "http://www.w3.org/2000/09/xmldsig#"
WSU = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd"
ASK = "<s:ask><s:id>a &amp; é</s:id></s:ask>"
TOTAL = "<s:askResponse><s:total>7</s:total></s:askResponse>"
T = xmlsec.Transform
CIPHERS = {
    "aes128-cbc": (T.AES128, 128),
    "aes192-cbc": (T.AES192, 192),
    "aes256-cbc": (T.AES256, 256),
    "aes128-gcm": (xmlsec.constants.TransformAes128Gcm, 128),
    "aes256-gcm": (xmlsec.constants.TransformAes256Gcm, 256),
    "tripledes-cbc": (T.DES3, 192),
}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """NAME.key, NAME.pem and NAME.p12 for a CA, those that it has issued, and a stranger."""
    folder, made = tmp_path_factory.mktemp("keys"), {}
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    for name in ("ca", "client", "server", "curve", "stranger"):
        key = (
            ec.generate_private_key(ec.SECP256R1())
            if name == "curve"
            else rsa.generate_private_key(65537, 2048)
        )
        subject = x509.Name.from_rfc4514_string(rf"CN={name},O=Shop\, Inc.,C=DE")
        made[name] = key, subject
        signer, issuer = made[name if name == "stranger" else "ca"]
        cert = (
            x509.CertificateBuilder(
                issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
            )
            .add_extension(x509.BasicConstraints(name == "ca", None), True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .sign(signer, hashes.SHA256())
        )
        pem, der = form.Encoding.PEM, form.Encoding.DER
        bare, locked = form.NoEncryption(), form.BestAvailableEncryption(b"open sesame")
        old = form.PrivateFormat.PKCS12.encryption_builder().hmac_hash(hashes.SHA1())
        old = old.key_cert_algorithm(pkcs12.PBES.PBESv1SHA1And3KeyTripleDESCBC).kdf_rounds(99)
        plain = key.private_bytes(pem, form.PrivateFormat.TraditionalOpenSSL, bare)
        for ending, content in {
            "pem": cert.public_bytes(pem),
            "cer": cert.public_bytes(der),
            "key": plain,
            "der": key.private_bytes(der, form.PrivateFormat.PKCS8, bare),
            "locked": key.private_bytes(pem, form.PrivateFormat.PKCS8, locked),
            "both": (b"Bag Attributes\n" + cert.public_bytes(pem) + plain).replace(b"\n", b"\r\n"),
            "p12": pkcs12.serialize_key_and_certificates(b"own", key, cert, None, locked),
            "pfx": pkcs12.serialize_key_and_certificates(
                b"own", key, cert, None, old.build(b"open sesame")
            ),
        }.items():
            (folder / f"{name}.{ending}").write_bytes(content)
    return folder


@pytest.fixture
def serve():
    """Serves a function from envelope to envelope, and gives its address and its requests."""
    servers = []

    def start(answer):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                seen.append(self.rfile.read(int(self.headers["Content-Length"])))
                body = etree.tostring(answer(etree.fromstring(seen[-1])))
                self.send_response(200)
                self.send_header("Content-Type", self.headers["Content-Type"])
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/", seen

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def run(soapstone, keys, tmp_path):
    """Runs one step in a project that stands beside the keys, and gives its exit code and text."""

    def run(components, step=None, wires=()):
        step = {"call": "shop.ask", "request": {"id": "a & é"}, "response": {"total": 7}} | (
            step or {}
        )
        components = {name: {"wsdl": str(WSDL), **own} for name, own in components.items()}
        project = {"components": components, "wires": wires, "scenarios": {"s": {"steps": [step]}}}
        (keys / "soapstone.yaml").write_text(json.dumps(project))
        report = tmp_path / "report.json"
        command = [soapstone, "run", keys, "--state", tmp_path, "--json", report]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.fixture
def exchange(serve, run):
    """One call to a service that answers with this envelope. Also gives the request."""

    def exchange(security, answer=None, soap="1.1", step=None):
        answer = envelope(TOTAL, soap) if answer is None else answer
        url, seen = serve(lambda _: answer)
        code, text = run({"shop": {"endpoint": url, "soap": soap, "security": security}}, step)
        return code, text, etree.fromstring(seen[0]) if seen else None

    return exchange


def envelope(content, soap="1.1"):
    spaces = f'xmlns:e="{SOAP[soap]}" xmlns:s="urn:shop"'
    return etree.fromstring(f"<e:Envelope {spaces}>\n <e:Body>{content}</e:Body>\n</e:Envelope>")


def find(root, name):
    return root.find(f".//{{*}}{name}")


def stamped(root, age=0):
    stamp = utils.WSU.Timestamp()
    for name, minutes in (("Created", -age), ("Expires", 5 - age)):
        time = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=minutes)
        stamp.append(utils.WSU(name, time.isoformat()))
    utils.get_security_header(root).append(stamp)
    return root


def signed(root, keys, name, kind=BinarySignature, **methods):
    return kind(keys / f"{name}.key", keys / f"{name}.pem", **methods).apply(root, {})[0]


def manager(path, kind):
    keys = xmlsec.KeysManager()
    key = xmlsec.Key.from_file(str(path), kind)
    key.name = "reader"
    keys.add_key(key)
    return keys


def encrypted(root, keys, name, cipher="aes256-cbc", transport=T.RSA_OAEP, in_header=True):
    method, bits = CIPHERS[cipher]
    data = xmlsec.template.encrypted_data_create(
        root, method, type=xmlsec.EncryptionType.CONTENT, ns="xenc"
    )
    xmlsec.template.encrypted_data_ensure_cipher_value(data)
    info = xmlsec.template.encrypted_data_ensure_key_info(data, ns="ds")
    key = xmlsec.template.add_encrypted_key(info, transport)
    xmlsec.template.encrypted_data_ensure_cipher_value(key)
    xmlsec.template.add_key_name(xmlsec.template.encrypted_data_ensure_key_info(key), "reader")
    context = xmlsec.EncryptionContext(manager(keys / f"{name}.pem", xmlsec.KeyFormat.CERT_PEM))
    kind = xmlsec.KeyData.DES if cipher == "tripledes-cbc" else xmlsec.KeyData.AES
    context.key = xmlsec.Key.generate(kind, bits, xmlsec.KeyDataType.SESSION)
    context.encrypt_xml(data, find(root, "Body"))
    root = etree.fromstring(etree.tostring(root))
    if in_header:
        data, key = find(root, "EncryptedData"), find(root, "EncryptedKey")
        data.set("Id", "data")
        data.remove(key.getparent())
        space = f"{{{etree.QName(key).namespace}}}"
        references = etree.SubElement(key, space + "ReferenceList")
        etree.SubElement(references, space + "DataReference", URI="#data")
        utils.get_security_header(root).insert(0, key)
    return root


def decrypted(root, keys, name):
    """xmlsec knows no SecurityTokenReference, so the key is put where it looks for one."""
    data, key = find(root, "EncryptedData"), find(root, "EncryptedKey")
    assert find(key, "DataReference").get("URI") == "#" + data.get("Id")
    assert find(data, "Reference").get("URI") == "#" + key.get("Id")
    find(key, "KeyInfo").clear()
    etree.SubElement(find(key, "KeyInfo"), f"{{{DS}}}KeyName").text = "reader"
    find(data, "KeyInfo")[:] = [key]
    xmlsec.EncryptionContext(manager(keys / f"{name}.key", xmlsec.KeyFormat.PEM)).decrypt(data)
    return etree.fromstring(etree.tostring(root))


def signed_parts(root):
    ids = [one.get("URI")[1:] for one in find(root, "SignedInfo").iterfind("{*}Reference")]
    return {etree.QName(one).localname for one in root.iter() if one.get(f"{{{WSU}}}Id") in ids}


@pytest.mark.parametrize(
    ("soap", "sign"),
    [
        ("1.1", "client.both"),
        ("1.2", {"key": "client.key", "cert": "client.pem", "algorithm": "rsa-sha1"}),
        ("1.1", {"key": "client.der", "cert": "client.cer", "algorithm": "sha512"}),
        ("1.1", {"key": "client.locked", "cert": "client.pem", "password": "open sesame"}),
        ("1.2", {"key": "client.p12", "password": "open sesame", "digest": "sha384"}),
        ("1.1", {"key": "client.pfx", "password": "open sesame", "alias": "own"}),
        ("1.1", "curve.both"),
    ],
)
def test_zeep_verifies_our_signature(exchange, keys, soap, sign):
    to = '<a:To xmlns:a="http://www.w3.org/2005/08/addressing">urn:shop</a:To><trace/>'
    policy = {"username": "ada", "password": "lovelace", "sign": sign}
    code, text, request = exchange({"request": policy}, soap=soap, step={"headers": to})
    assert code == 0, text
    signer = keys / ("curve.pem" if sign == "curve.both" else "client.pem")
    verify_envelope(request, signer)
    parts = {"Body", "Timestamp", "UsernameToken", "BinarySecurityToken", "To"}
    assert signed_parts(request) == parts
    token = base64.b64decode(find(request, "BinarySecurityToken").text)
    assert token == signer.with_suffix(".cer").read_bytes()


@pytest.mark.parametrize("reference", ["issuer-serial", "thumbprint", "ski", "embedded"])
def test_each_reference_names_our_certificate(exchange, keys, reference):
    sign = {"key": "client.both", "reference": reference, "parts": ["body"]}
    code, text, request = exchange({"request": {"sign": sign}})
    assert code == 0, text
    verify_envelope(request, keys / "client.pem")
    assert signed_parts(request) == {"Body"}
    der = (keys / "client.cer").read_bytes()
    cert = x509.load_der_x509_certificate(der)
    if reference == "issuer-serial":
        assert find(request, "X509IssuerName").text == cert.issuer.rfc4514_string()
        assert int(find(request, "X509SerialNumber").text) == cert.serial_number
    else:
        ski = cert.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value.digest
        wanted = {"thumbprint": hashlib.sha1(der).digest(), "ski": ski, "embedded": der}
        assert base64.b64decode(find(request, "KeyIdentifier").text) == wanted[reference]


@pytest.mark.parametrize(
    ("name", "kind", "methods", "verify"),
    [
        ("server", Signature, {}, "server.pem"),
        ("server", BinarySignature, {"signature_method": T.RSA_SHA256}, "ca.cer"),
        ("server", Signature, {"digest_method": T.SHA512}, {"cert": "ca.pem", "subject": "server"}),
        ("curve", BinarySignature, {"signature_method": T.ECDSA_SHA256}, ["client.pem", "ca.pem"]),
    ],
)
def test_we_verify_zeeps_signature(exchange, keys, name, kind, methods, verify):
    answer = signed(stamped(envelope(TOTAL)), keys, name, kind, **methods)
    code, text, _ = exchange({"response": {"verify": verify, "timestamp": True}}, answer)
    assert code == 0, text


def test_an_answer_that_is_not_secure_fails(exchange, keys):
    changed = signed(envelope(TOTAL), keys, "server")
    etree.indent(find(changed, "Body"))
    for answer, words in [
        (envelope(TOTAL), "not signed"),
        (changed, "a Body that was changed"),
        (signed(envelope(TOTAL), keys, "stranger"), "not trusted"),
        (signed(stamped(envelope(TOTAL), age=10), keys, "server"), "expired"),
        (stamped(signed(envelope(TOTAL), keys, "server")), "left its Timestamp unsigned"),
    ]:
        code, text, _ = exchange({"response": {"verify": "ca.pem"}}, answer)
        assert (code, words in text) == (1, True), text


@pytest.mark.parametrize(
    ("cipher", "transport"),
    [(cipher, "rsa-oaep") for cipher in CIPHERS]
    + [("aes128-cbc", "rsa-1_5"), ("aes256-gcm", "rsa-oaep-sha256")],
)
def test_xmlsec_decrypts_ours_and_we_decrypt_theirs(exchange, keys, cipher, transport):
    theirs = T.RSA_PKCS1 if transport == "rsa-1_5" else T.RSA_OAEP
    answer = signed(envelope(TOTAL), keys, "server")
    answer = encrypted(answer, keys, "client", cipher, theirs, in_header="cbc" in cipher)
    encrypt = {"cert": "server.pem", "algorithm": cipher, "keyTransport": transport}
    security = {
        "request": {"sign": "client.both", "encrypt": encrypt},
        "response": {"verify": "server.pem", "decrypt": "client.key"},
    }
    code, text, request = exchange(security, answer)
    assert code == 0, text
    assert find(request, "ask") is None
    request = decrypted(request, keys, "server")
    assert find(request, "id").text == "a & é"
    verify_envelope(request, keys / "client.pem")


def test_an_answer_may_be_encrypted_before_it_is_signed(exchange, keys):
    answer = signed(encrypted(envelope(TOTAL, "1.2"), keys, "client"), keys, "server")
    policy = {"verify": "server.pem", "decrypt": "client.key"}
    code, text, _ = exchange({"response": policy}, answer, "1.2")
    assert code == 0, text
    code, text, _ = exchange({"response": policy | {"decrypt": "stranger.key"}}, answer, "1.2")
    assert (code, "does not open it" in text) == (3, True), text


@pytest.mark.parametrize(
    ("signer", "password", "words"),
    [
        ("client", "lovelace", None),
        ("stranger", "lovelace", "not trusted"),
        ("client", "babbage", "wrong password"),
    ],
)
def test_a_virtual_component_takes_an_encrypted_request(
    serve, run, port, keys, signer, password, words
):
    wire, answers = port(), []

    def front(_):
        request = UsernameToken("ada", password, use_digest=True).apply(envelope(ASK), {})[0]
        request = etree.tostring(encrypted(signed(request, keys, signer), keys, "server"))
        session = requests.Session()
        session.trust_env = False
        answer = session.post(f"http://127.0.0.1:{wire}/", request, timeout=60)
        answers.append(etree.fromstring(answer.content))
        return envelope(TOTAL)

    security = {
        "request": {"users": {"ada": "lovelace"}, "verify": "ca.pem", "decrypt": "server.key"},
        "response": {"sign": "server.both", "encrypt": "client.pem"},
    }
    code, text = run(
        {"shop": {"endpoint": serve(front)[0]}, "back": {"virtual": True, "security": security}},
        {"calls": [{"call": "back.ask", "request": {"id": "a & é"}, "response": {"total": 41}}]},
        [{"from": "shop", "to": "back", "listen": wire}],
    )
    if words:
        assert (code, words in text, password in text) == (1, True, False), text
    else:
        assert code == 0, text
        answer = decrypted(answers[0], keys, "client")
        verify_envelope(answer, keys / "server.pem")
        assert find(answer, "total").text == "41"


def test_our_digest_is_zeeps(exchange):
    policy = {"username": "ada", "password": "lövelace", "passwordType": "digest"}
    code, text, request = exchange({"request": policy})
    assert code == 0, text
    nonce, created = base64.b64decode(find(request, "Nonce").text), find(request, "Created").text
    digest = hashlib.sha1(nonce + created.encode() + "lövelace".encode()).digest()
    assert base64.b64decode(find(request, "Password").text) == digest
    theirs = UsernameToken("ada", "lövelace", use_digest=True).apply(envelope(ASK), {})[0]
    for name in ("Password", "Nonce", "Created"):
        assert find(request, name).tag == find(theirs, name).tag
        assert dict(find(request, name).attrib) == dict(find(theirs, name).attrib)


def test_an_assertion_keeps_its_own_signature(exchange, keys):
    assertion = etree.fromstring(
        '<Assertion xmlns="urn:oasis:names:tc:SAML:2.0:assertion" ID="_a1">\n'
        "  <Issuer>idp &#13;é</Issuer>\n</Assertion>"
    )
    signature = xmlsec.template.create(assertion, T.EXCL_C14N, T.RSA_SHA256)
    assertion.append(signature)
    reference = xmlsec.template.add_reference(signature, T.SHA256, uri="#_a1")
    xmlsec.template.add_transform(reference, T.ENVELOPED)
    xmlsec.template.add_transform(reference, T.EXCL_C14N)

    def context(root, file, kind):
        xmlsec.tree.add_ids(root, ["ID", "Id"])
        context = xmlsec.SignatureContext()
        context.key = xmlsec.Key.from_file(str(keys / file), kind)
        return context

    context(assertion, "ca.key", xmlsec.KeyFormat.PEM).sign(signature)
    etree.ElementTree(assertion).write(keys / "saml.xml", encoding="UTF-8", xml_declaration=True)
    sign = {"key": "client.both", "parts": ["body", "saml"], "reference": "saml"}
    code, text, request = exchange({"request": {"saml": "saml.xml", "sign": sign}})
    assert code == 0, text
    inner, outer = request.iterfind(".//{*}Signature")
    context(request, "ca.pem", xmlsec.KeyFormat.CERT_PEM).verify(inner)
    context(request, "client.pem", xmlsec.KeyFormat.CERT_PEM).verify(outer)
    assert find(outer, "KeyIdentifier").text == "_a1"


def test_call_signs_encrypts_verifies_and_decrypts(soapstone, serve, keys):
    def service(request):
        verify_envelope(decrypted(request, keys, "server"), keys / "client.pem")
        return encrypted(signed(envelope(TOTAL), keys, "server"), keys, "client")

    def call(password, *words):
        command = [soapstone, "call", WSDL, "ask", "id=a", "--endpoint", serve(service)[0]]
        command += ["--wss-sign", "client.p12", "--wss-encrypt", "server.pem", *words]
        env = os.environ | {"SOAPSTONE_WSS_KEY_PASSWORD": password}
        done = subprocess.run(command, cwd=keys, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    for password, words, wanted, shown in [
        ("open sesame", ["--wss-verify", "ca.pem", "--wss-cipher", "aes128-gcm"], 0, "total>7<"),
        ("open sesame", ["--wss-verify", "stranger.pem"], 1, "not trusted"),
        ("open sesame", ["--wss-cert", "server.pem"], 2, "its key is not that of"),
        ("open sesame", ["--wss-alias", "other"], 2, "no key `other`, only `own`"),
        ("open barley", [], 2, "it does not open with this password"),
        ("", [], 2, "it needs a password"),
    ]:
        code, text = call(password, *words)
        assert (code, shown in text, "sesame" in text) == (wanted, True, False), text
