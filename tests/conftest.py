"""The executable, processes, ports and a browser, for the tests against real counterparts."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, sync_playwright

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def soapstone() -> str:
    return os.environ.get("SOAPSTONE", str(ROOT / "target/debug/soapstone"))


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    """The system's Chromium, or the one that CHROMIUM names. A process can have one Playwright."""
    with sync_playwright() as playwright:
        program = os.environ.get("CHROMIUM", "/usr/bin/chromium")
        with playwright.chromium.launch(executable_path=program) as chromium:
            yield chromium


@pytest.fixture
def port() -> Iterator[Callable[[], int]]:
    """Gives free ports below the system's own range. A UDP socket marks each as taken."""
    tokens: list[socket.socket] = []

    def reserve() -> int:
        for number in range(20_000 + os.getpid() % 10_000, 32_000):
            tokens.append(socket.socket(type=socket.SOCK_DGRAM))
            try:
                tokens[-1].bind(("127.0.0.1", number))
                socket.create_server(("127.0.0.1", number)).close()
            except OSError:
                continue
            return number
        raise RuntimeError("no free port")

    yield reserve
    for token in tokens:
        token.close()


@pytest.fixture
def start() -> Iterator[Callable[[dict[int, list[str]]], None]]:
    """Starts servers, waits until each listens on its port, and ends them after the test."""
    processes: list[subprocess.Popen[bytes]] = []

    def start_all(commands: dict[int, list[str]]) -> None:
        processes.extend(subprocess.Popen(command) for command in commands.values())
        for port in commands:
            while True:
                assert all(process.poll() is None for process in processes)
                try:
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                except OSError:
                    time.sleep(0.05)

    yield start_all
    for process in processes:
        process.kill()
        process.wait()
