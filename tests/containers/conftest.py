"""Stand-ins for the images of Soapstone and of NATS, by the variables that name them in Compose."""

import shutil
import subprocess

import pytest
from test_compose import NAME, ROOT, SOAPSTONE, stand_in, works


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    nats = shutil.which("nats-server") or shutil.which("/usr/sbin/nats-server")
    if not (nats and works("docker", "info")):
        pytest.skip("no Docker engine runs here, or nats-server is not installed")
    tmp_path = tmp_path_factory.mktemp("images")
    folders = {name: tmp_path / name for name in ("data", "keys", "tenant")}
    for folder in folders.values():
        folder.mkdir()
        folder.chmod(0o777)
    # Importing the symbols would take longer than all the rest.
    program = tmp_path / "soapstone"
    subprocess.run(["strip", "-o", program, SOAPSTONE], check=True)
    ours = {"bin/soapstone": program, "usr/share/soapstone/bank": ROOT / "examples/bank"}
    settings = ["USER 10001:10001", "WORKDIR /data", "ENV SOAPSTONE_STATE=/data"]
    images = {
        "SOAPSTONE_IMAGE": stand_in(
            f"{NAME}:services",
            {**ours, **folders},
            [SOAPSTONE],
            ['ENTRYPOINT ["/bin/soapstone"]', *settings],
        ),
        "NATS_IMAGE": stand_in(
            f"{NAME}:nats", {"nats-server": nats}, [nats], ['ENTRYPOINT ["/nats-server"]']
        ),
    }
    yield images
    subprocess.run(["docker", "rmi", *images.values()], capture_output=True)
