"""The ways into a real nats-server: credentials, TLS, several addresses, and formats."""

import base64
import binascii
import json
import shutil
import socket
import subprocess
import time
import urllib.error

import pytest
import trustme
from cluster import api, fetch, running
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

NATS = shutil.which("nats-server") or "/usr/sbin/nats-server"
OLD_NATS = shutil.which("nats-server-2.9")
READY = '"ready"'
# The first byte of each kind of NKey.
OPERATOR, ACCOUNT, USER, SEED = 14 << 3, 0, 20 << 3, 18 << 3


def encoded(raw):
    checked = raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")
    return base64.b32encode(checked).decode().rstrip("=")


class NKey:
    def __init__(self, kind):
        self.key = Ed25519PrivateKey.generate()
        self.public = encoded(bytes([kind]) + self.key.public_key().public_bytes_raw())
        start = bytes([SEED | kind >> 5, (kind & 31) << 3])
        self.seed = encoded(start + self.key.private_bytes_raw())

    def issue(self, subject, kind, **claims):
        def part(raw):
            return base64.urlsafe_b64encode(raw).decode().rstrip("=")

        claims = {"type": kind, "version": 2, **claims}
        body = {"iss": self.public, "sub": subject.public, "iat": 1, "nats": claims}
        header = {"typ": "JWT", "alg": "ed25519-nkey"}
        signed = ".".join(part(json.dumps(one).encode()) for one in (header, body))
        return f"{signed}.{part(self.key.sign(signed.encode()))}"


def with_password():
    return 'authorization {user: us, password: "pa:ss"}', "\ufeffus:pa:ss\r\n", "us:other"


def with_token():
    return "authorization {token: letmein}", "letmein\n", "other"


def with_nkey():
    user = NKey(USER)
    return f"authorization {{users: [{{nkey: {user.public}}}]}}", user.seed, NKey(USER).seed


def with_jwt():
    operator, system, account, user = map(NKey, (OPERATOR, ACCOUNT, ACCOUNT, USER))
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = {**unlimited, **dict.fromkeys(["conn", "disk_storage", "streams", "consumer"], -1)}
    accounts = {
        system.public: operator.issue(system, "account"),
        account.public: operator.issue(account, "account", limits=limits),
    }
    settings = f"""operator: {operator.issue(operator, "operator")}
system_account: {system.public}
resolver: MEMORY
resolver_preload: {json.dumps(accounts)}"""

    def file(signer):
        return f"""-----BEGIN NATS USER JWT-----
{account.issue(user, "user", **unlimited)}
------END NATS USER JWT------

-----BEGIN USER NKEY SEED-----
{signer.seed}
------END USER NKEY SEED------
"""

    return settings, file(user).replace("\n", "\r\n"), file(NKey(USER))


@pytest.fixture
def nats(start, port, tmp_path):
    def nats(settings="", program=NATS):
        number, file = port(), tmp_path / "nats.conf"
        store = f'jetstream {{store_dir: "{tmp_path}/nats"}}'
        file.write_text(f"listen: 127.0.0.1:{number}\n{store}\n{settings}\n")
        start({number: [program, "--config", str(file)]})
        return number

    return nats


@pytest.fixture
def serve(soapstone, port, tmp_path):
    def serve(words, *options):
        """Starts a server, and waits until its readiness has these words."""
        address, said, deadline = f"127.0.0.1:{port()}", "", time.monotonic() + 60
        with running(soapstone, "serve", f"--listen={address}", f"--state={tmp_path}", *options):
            while words not in said:
                assert time.monotonic() < deadline, said
                time.sleep(0.05)
                try:
                    said = fetch(f"http://{address}/readyz").decode()
                except urllib.error.HTTPError as refusal:
                    said = refusal.read().decode()
                except OSError:
                    continue
            if words == READY:
                assert api(f"http://{address}", "uploadFile", {"content": "AAAA"})["fileId"]

    return serve


@pytest.mark.parametrize("way", [with_password, with_token, with_nkey, with_jwt])
def test_credentials_open_nats_and_wrong_ones_are_named(way, nats, serve, tmp_path):
    settings, right, wrong = way()
    file = tmp_path / "credentials"
    options = [f"--nats=nats://127.0.0.1:{nats(settings)}", f"--nats-credentials={file}"]
    for text, words in [(right, READY), (wrong, "authorization violation")]:
        file.write_bytes(text.encode())
        serve(words, *options)


def test_both_sides_show_certificates_and_an_address_that_is_down_is_passed_over(
    nats, serve, port, tmp_path
):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other")
    pem = tmp_path / "pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    files = f'cert_file: "{pem}", key_file: "{pem}", ca_file: "{tmp_path}/ca"'
    number = nats(f"tls {{{files}, verify: true, timeout: 30}}")
    own = [f"--nats-cert={pem}", f"--nats-key={pem}"]
    both = f"--nats=tls://127.0.0.1:{port()},tls://127.0.0.1:{number}"
    serve(READY, both, f"--nats-ca={tmp_path}/ca", *own)
    serve("certificate", f"--nats=tls://127.0.0.1:{number}", f"--nats-ca={tmp_path}/other", *own)


def test_a_newer_format_and_too_many_replicas_are_named(nats, serve):
    number = nats()
    stream = {"name": "new_queue", "subjects": ["new.>"], "description": "Soapstone, format 2"}
    body = json.dumps(stream)
    with socket.create_connection(("127.0.0.1", number)) as line:
        create = f"PUB $JS.API.STREAM.CREATE.new_queue reply {len(body)}\r\n{body}\r\n"
        line.sendall(f"CONNECT {{}}\r\nSUB reply 1\r\n{create}".encode())
        assert any("created" in text for text in line.makefile())
    url = f"--nats=nats://127.0.0.1:{number}"
    serve("needs a newer Soapstone", url, "--nats-prefix=new")
    serve("replicas > 1 not supported", url, "--nats-replicas=3")


@pytest.mark.skipif(not OLD_NATS, reason="nats-server-2.9 is not on the PATH")
def test_a_release_that_can_lose_data_is_refused(nats, serve, tmp_path):
    serve("needs 2.10.27 or later", f"--nats=nats://127.0.0.1:{nats(program=OLD_NATS)}")
    assert (tmp_path / "nats").exists() and not list(tmp_path.glob("nats/**/streams/*"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--nats=http://127.0.0.1:1"], "no address of NATS"),
        (["--nats=nats://us:hunter2@127.0.0.1:1"], "--nats-credentials"),
        (["--nats=127.0.0.1:1", "--nats-prefix=a.*"], "the prefix for NATS"),
        (["--nats=127.0.0.1:1", "--nats-credentials=missing"], "missing: "),
        (["--nats=127.0.0.1:1", f"--nats-ca={NATS}"], f"{NATS}: "),
    ],
)
def test_a_wrong_option_is_refused_at_once(options, words, soapstone, tmp_path):
    command = [soapstone, "serve", "--listen=127.0.0.1:0", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and words in done.stderr and "hunter2" not in done.stderr, done
