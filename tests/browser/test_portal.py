"""The portal in a real browser, against `soapstone serve` with keys and the example bank."""

import json
import os
import re
import subprocess
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest
import requests
from playwright.sync_api import Locator, Page, Route, expect

NewPage = Callable[..., Page]

# The bank's ports are fixed, so this one has a loopback address of its own.
HOST = f"127.0.1.{1 + os.getpid() % 250}"
PORTS = {"atm": 8101, "gate": 8102, "accounts": 8103}
PORTS |= {"toGate": 9102, "toAccounts": 9103, "toSwift": 9104}
HOSTILE = "<img src=x onerror=alert(1)>\"'</script><script>alert(2)</script>"

expect.set_options(timeout=60_000)


@contextmanager
def running(words: list[str], **options: Any) -> Iterator[str]:
    """Gives the first line that a server prints."""
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            assert process.stdout
            yield process.stdout.readline()
        finally:
            process.kill()


@dataclass
class Lab:
    soapstone: str
    folder: Path
    url: str

    @property
    def project(self) -> Path:
        return self.folder / "bank"

    def run(self, *words: str) -> str:
        return subprocess.check_output([self.soapstone, *words], cwd=self.folder, text=True).strip()

    @contextmanager
    def bank(self, fault: str) -> Iterator[None]:
        words = ["demo", "--serve", "--fault", fault, "--listen", HOST, "--wires", HOST]
        with running([self.soapstone, *words]) as line:
            assert "is running" in line
            yield

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.project / name).read_text()
        assert old in text
        (self.project / name).write_text(text.replace(old, new, 1))

    def sign_in(self, page: Page, tenant: str = "payments", path: str = "") -> str:
        key = self.run("keys", "add", tenant)
        page.goto(self.url + path)
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return key

    def kept(self) -> bytes:
        """Every byte that the server has stored or logged."""
        files = [self.folder / "log", *(self.folder / "state").rglob("*")]
        return b"".join(file.read_bytes() for file in files if file.is_file())


@pytest.fixture
def lab(soapstone: str, tmp_path: Path, watch: Any) -> Iterator[Lab]:
    lab = Lab(soapstone, tmp_path, "")
    lab.run("keys", "add", "--service")
    lab.run("demo", "--out", "bank", "--fault", "none", "--only", "balance/1")
    here = json.dumps({name: f"{HOST}:{port}" for name, port in PORTS.items()})
    lab.edit("soapstone.yaml", "environments:\n", f"environments:\n  here: {here}\n")
    words = ["serve", "--listen", "127.0.0.1:0", "--keys", "keys.json", "--state", "state"]
    with (
        (tmp_path / "log").open("w") as log,
        running([soapstone, *words], cwd=tmp_path, stderr=log) as line,
    ):
        lab.url = line.removeprefix("The portal is at ").strip()
        watch.allow(lab.url)
        yield lab


def button(page: Page, name: str) -> Locator:
    return page.get_by_role("button", name=name, exact=True)


def state(page: Page) -> Locator:
    return page.locator(".strip .badge")


def choose(page: Page, label: str, files: Path | list[Path]) -> None:
    with page.expect_file_chooser() as chooser:
        button(page, label).press("Enter")
    chooser.value.set_files(files)


def offer(page: Page, lab: Lab, only: str = "") -> None:
    page.goto(lab.url + "new")
    choose(page, "Choose a folder", lab.project)
    page.get_by_label("Environment").select_option("here")
    page.get_by_label("Only").fill(only)


def add(page: Page, noun: str, name: str, value: str) -> None:
    button(page, f"Add a {noun}").click()
    page.keyboard.type(name)
    page.get_by_label(f"Value of the {noun}").last.fill(value)


def fits(page: Page) -> bool:
    return bool(page.evaluate("document.documentElement.scrollWidth <= innerWidth"))


def test_from_signing_in_to_a_comparison(lab: Lab, page: Page, watch: Any) -> None:
    watch.expect("401")
    addresses: list[str] = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(lab.url)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("This key is not known")).to_be_visible()
    key = lab.sign_in(page)
    lab.run("keys", "quota", "payments", "--samples", "5000")
    expect(page.get_by_text("No sessions yet")).to_be_visible()

    with lab.bank("lost-debit"):
        offer(page, lab, "wire-ok, balance")
        page.get_by_label("Budget").fill("1h")
        page.get_by_label("Jobs").fill("2")
        button(page, "Start").click()
        expect(state(page)).to_have_text("Failed")
    failed = page.url
    expect(page.locator("#verdict h1")).to_contain_text("accounts")
    expect(page.locator("#map .heat-3.node")).to_contain_text("accounts")
    expect(page.locator("#failures")).to_contain_text("soapstone run --env here --only wire-ok/")
    reports = {}
    for label in ["HTML report", "Markdown summary", "JUnit XML", "JSON"]:
        page.locator("summary", has_text="Download").click()
        with page.expect_download() as download:
            page.get_by_role("link", name=label).click()
        reports[Path(download.value.suggested_filename).suffix] = download.value.path().read_text()
    assert list(reports) == [".html", ".md", ".xml", ".json"]
    assert all("accounts" in report for report in reports.values())
    samples = json.loads(reports[".json"])["samples"]
    assert {sample["id"].split("/")[0] for sample in samples} == {"wire-ok", "balance"}

    with lab.bank("none"):
        button(page, "Run again").click()
        expect(state(page)).to_have_text("Passed")
    page.get_by_role("link", name="Compare with previous").click()
    expect(page.locator("#comparison")).to_contain_text("Fixed")
    compared = page.locator("#comparison").inner_text()
    page.get_by_role("link", name="Sessions").click()
    expect(page.locator("tbody .badge")).to_have_text(["Passed", "Failed"])
    expect(button(page, "Compare the two ticked")).to_be_disabled()
    for tick in page.get_by_role("checkbox").all():
        tick.press("Space")
    button(page, "Compare the two ticked").click()
    expect(page.locator("#comparison")).to_have_text(compared, use_inner_text=True)
    page.goto(lab.url)
    page.get_by_role("searchbox").fill("ACCOUNTS")
    page.keyboard.press("Enter")
    expect(page.locator("tbody .badge")).to_have_text(["Failed"])

    page.get_by_role("link", name="Usage").click()
    expect(page.locator(".tiles .card").first).to_contain_text(f"{2 * len(samples)}of 5,000")
    page.goto(f"{lab.url}new?from={failed.rsplit('/', 1)[1]}")
    expect(page.locator("#findings")).to_contain_text(f"{len(samples)} samples will run")
    expect(page.get_by_label("Budget")).to_have_value("1h")
    expect(page.get_by_label("Jobs")).to_have_value("2")

    held = page.evaluate("JSON.stringify([document.cookie, localStorage, sessionStorage])")
    assert key not in f"{addresses} {held} {page.context.cookies()}"
    assert key.encode() not in lab.kept()
    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    lab.sign_in(page, path=failed.removeprefix(lab.url))
    expect(state(page)).to_have_text("Failed")


@contextmanager
def slow_atm(opened: threading.Event) -> Iterator[int]:
    """Holds the requests for the bank's ATM until it is opened, and then passes each on slowly."""

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            opened.wait()
            time.sleep(0.3)
            answer = requests.post(f"http://{HOST}:8101/", body, headers=dict(self.headers))
            self.send_response(answer.status_code)
            self.send_header("Content-Type", "text/xml")
            self.end_headers()
            self.wfile.write(answer.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_a_task_is_watched_and_aborted(lab: Lab, page: Page) -> None:
    head, *rows = (lab.project / "samples/wires.csv").read_text().splitlines(keepends=True)
    (lab.project / "samples/wires.csv").write_text(head + "".join(rows * 10))
    lab.edit("soapstone.yaml", "timeout: 5s", "timeout: 10m")
    lab.sign_in(page)
    opened = threading.Event()
    with lab.bank("lost-debit"), slow_atm(opened) as port:
        offer(page, lab, "wire-ok")
        add(page, "variable", "atm", f"127.0.0.1:{port}")
        expect(page.locator("#findings")).to_contain_text("800 samples will run")
        listing = page.context.new_page()
        listing.goto(lab.url)
        expect(listing.get_by_text("No sessions yet")).to_be_visible()
        page.bring_to_front()
        button(page, "Start").click()
        expect(page.locator("#map")).to_contain_text("accounts")
        expect(page.locator("#map .heat-3.node, #failures")).to_have_count(0)
        expect(listing.locator("tbody .badge")).to_have_text("Running")
        button(page, "Abort").focus()
        opened.set()
        expect(page.locator("#map .heat-3.node")).to_contain_text("accounts")
        expect(button(page, "Abort")).to_be_focused()

        cause = page.locator("#failures details.cause").first
        was_open = cause.evaluate("cause => cause.open")
        cause.locator("summary").first.click()
        counts = page.locator("#verdict .counts")
        expect(counts).not_to_have_text(counts.text_content() or "")
        expect(cause).to_have_js_property("open", not was_open)
        button(page, "Abort").press("Enter")
        expect(state(page)).to_have_text("Aborted")
    expect(page.locator("#verdict")).to_contain_text("was interrupted")
    expect(page.locator("#not-run")).to_be_visible()
    expect(listing.locator("tbody .badge")).to_have_text("Aborted")


def test_mistakes_have_their_lines_and_one_file_mends_them(lab: Lab, page: Page) -> None:
    lab.edit("soapstone.yaml", "call: atm.balance", "call: atm.balanse")
    lines = (lab.project / "soapstone.yaml").read_text().splitlines()
    line = next(at for at, text in enumerate(lines, 1) if "balanse" in text)
    lab.sign_in(page)
    offer(page, lab)
    button(page, "Start").click()
    mistake = page.locator(".is-mistake")
    expect(mistake).to_contain_text(f"soapstone.yaml:{line}")
    expect(mistake).to_contain_text("did you mean balance?")
    expect(page.locator("#findings")).to_be_focused()
    lab.edit("soapstone.yaml", "balanse", "balance")
    choose(page, "Choose files or a zip", [lab.project / "soapstone.yaml"])
    expect(page.locator("#findings")).to_contain_text("Ready")
    expect(page.get_by_label("Environment")).to_have_value("here")
    assert b"atm.balance" not in lab.kept()


@pytest.mark.parametrize("way", ["folder", "files", "zip", "drop"])
def test_only_the_files_that_a_project_names_are_sent(lab: Lab, page: Page, way: str) -> None:
    for name in [".git/config", ".soapstone/soapstone.yaml", "notes.txt"]:
        (lab.project / name).parent.mkdir(exist_ok=True)
        (lab.project / name).write_text("no part of it")
    files = [file for file in lab.project.rglob("*") if file.is_file()]
    lab.sign_in(page)
    page.goto(lab.url + "new")
    offered: list[dict[str, str]] = []
    page.on(
        "request",
        lambda request: offered.extend(
            (request.post_data_json or {}).get("project", {}).get("file", [])
        ),
    )
    if way == "folder":
        choose(page, "Choose a folder", lab.project)
    elif way == "files":
        choose(page, "Choose files or a zip", [one for one in files if "/." not in one.as_posix()])
    elif way == "zip":
        with zipfile.ZipFile(lab.folder / "bank.zip", "w") as archive:
            for at, file in enumerate(files):
                method = zipfile.ZIP_DEFLATED if at % 4 else zipfile.ZIP_STORED
                archive.write(file, file.relative_to(lab.folder), method)
        choose(page, "Choose files or a zip", lab.folder / "bank.zip")
    else:
        tools = page.context.new_cdp_session(page)
        data = {"items": [], "files": [str(lab.project)], "dragOperationsMask": 1}
        for kind in ["dragEnter", "dragOver", "drop"]:
            tools.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})
    expect(page.locator("#findings")).to_contain_text("Ready")
    assert not [file for file in offered if file["path"].startswith(".")]
    needed = ["soapstone.yaml", "wsdl/*", "samples/*"]
    assert {file["path"] for file in offered if "content" in file} == {
        file.relative_to(lab.project).as_posix()
        for pattern in needed
        for file in lab.project.glob(pattern)
    }


def test_what_is_no_project_is_named(lab: Lab, page: Page, watch: Any) -> None:
    watch.expect("400")
    lab.sign_in(page)
    page.goto(lab.url + "new")
    alert = page.locator("aside [role=alert]")
    button(page, "Start").click()
    expect(alert).to_have_text("Choose a project first")
    (lab.folder / "empty.zip").write_text("nothing")
    choose(page, "Choose files or a zip", lab.folder / "empty.zip")
    expect(alert).to_have_text("empty.zip is not a zip file")
    choose(page, "Choose a folder", lab.project / "wsdl")
    expect(alert).to_contain_text("There is no project file here")
    choose(page, "Choose a folder", lab.project)
    page.get_by_label("Budget").fill("soon")
    button(page, "Start").click()
    expect(alert).to_contain_text("`soon` is no budget")


def test_a_secret_is_never_stored_and_is_asked_for_again(lab: Lab, page: Page) -> None:
    secret = "73914628"
    lab.sign_in(page)
    with lab.bank("lost-debit"):
        offer(page, lab, "wire-ok/1")
        add(page, "secret", "left", secret)
        button(page, "Start").click()
        expect(state(page)).to_have_text("Failed")
        assert secret not in page.content()
        page.get_by_role("link", name="Run again").click()
        expect(page.get_by_label("Name of the secret")).to_have_value("left")
        expect(page.locator("#chosen")).to_contain_text("samples/wires.csv")
        page.get_by_label("Value of the secret").fill(secret)
        choose(page, "Choose files or a zip", list((lab.project / "samples").iterdir()))
        expect(page.locator("#findings")).to_contain_text("Ready")
        button(page, "Start").click()
        expect(state(page)).to_have_text("Failed")
    assert secret.encode() not in lab.kept()


def test_hostile_text_stays_text(lab: Lab, page: Page) -> None:
    def shows_it(selector: str) -> None:
        expect(page.locator(selector).first).to_contain_text(HOSTILE)
        expect(page.locator("img[src=x], script:not([src], [type])")).to_have_count(0)

    quoted = json.dumps(HOSTILE)
    lab.edit("soapstone.yaml", "name: bank", f"name: {quoted}")
    lab.edit("soapstone.yaml", "  here:", f"  {quoted}:")
    lab.edit("soapstone.yaml", 'response: {balance: "${balance}"}', 'response: {balance: "${sum}"}')
    name = "<img src=x onerror=alert(1)>.csv"
    (lab.project / "samples/balances.csv").rename(lab.project / name)
    lab.edit("soapstone.yaml", "samples/balances.csv", json.dumps(name))
    lab.sign_in(page)
    page.goto(lab.url + "new")
    choose(page, "Choose a folder", lab.project)
    page.get_by_label("Environment").select_option(HOSTILE)
    add(page, "variable", "sum", HOSTILE)
    page.keyboard.press("Tab")
    expect(page.locator(".is-mistake").first).to_contain_text("<img src=x")
    expect(page.locator("img[src=x]")).to_have_count(0)
    page.get_by_label("Value of the variable").fill("1")
    page.get_by_label("Only").fill("balance/1")
    page.keyboard.press("Tab")
    shows_it("#findings h3")
    with lab.bank("none"):
        button(page, "Start").click()
        expect(state(page)).to_have_text("Failed")
        shows_it(".strip")
        assert page.title().startswith(HOSTILE)
        page.get_by_role("link", name="Change and run").click()
        expect(page.get_by_label("Environment")).to_have_value(HOSTILE)
        button(page, "Start").click()
        page.get_by_role("link", name="Compare with previous").click()
    shows_it("#comparison")
    page.get_by_role("link", name="Sessions").click()
    page.get_by_role("searchbox").fill(HOSTILE)
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("find="))
    expect(page.get_by_role("searchbox")).to_have_value(HOSTILE)
    shows_it(".project a")
    shows_it(".project .chip")


def test_tenants_see_nothing_of_each_other(lab: Lab, new_page: NewPage, watch: Any) -> None:
    watch.expect("404")
    ours, theirs = new_page(), new_page()
    lab.sign_in(ours, "payments")
    lab.sign_in(theirs, "claims")
    with lab.bank("none"):
        offer(ours, lab, "balance")
        button(ours, "Start").click()
        expect(state(ours)).to_have_text("Passed")
    theirs.reload()
    expect(theirs.get_by_text("No sessions yet")).to_be_visible()
    for address in [ours.url, ours.url + "/report?format=html"]:
        theirs.goto(address)
        expect(theirs.get_by_role("heading", level=1)).to_have_text("Not found")
    theirs.goto(lab.url + "usage")
    expect(theirs.locator(".figure")).to_have_text(["0", "0", "0 bytes"])


def test_another_page_can_link_to_it_but_not_act(
    lab: Lab, page: Page, watch: Any, port: Callable[[], int]
) -> None:
    watch.expect("403")
    lab.sign_in(page)
    # Another port of the same host is sent the cookie too.
    form = f'<form method="post" action="{lab.url}sign-out"><button>Send</button></form>'
    html = f'<link rel="icon" href="data:,">{form}<a href="{lab.url}usage">Link</a>'
    other = f"http://127.0.0.1:{port()}/"
    page.route(other, lambda route: route.fulfill(body=html, content_type="text/html"))
    page.goto(other)
    with page.expect_response(lab.url + "sign-out") as response:
        button(page, "Send").click()
    assert response.value.status == 403
    page.goto(other)
    page.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Usage")


def test_the_documents_need_no_key(lab: Lab, page: Page) -> None:
    page.goto(lab.url + "docs")
    described = requests.get(lab.url + "api/openapi.json").json()["paths"]
    assert sorted(page.locator(".operation > summary > code").all_inner_texts()) == sorted(
        path for path, methods in described.items() for _ in methods
    )
    page.locator("#invokeTestTask summary").press("Enter")
    page.locator("#invokeTestTask").get_by_role("link", name="RunInput").click()
    expect(page.locator(":target")).to_contain_text("An earlier task of the same project")
    links = page.locator("a[href^='#type-']").evaluate_all("all => all.map(a => a.hash)")
    assert all(page.locator(link).count() == 1 for link in set(links))
    page.get_by_role("link", name="gateway.wsdl").click()
    page.get_by_role("link", name="../schemas/gateway.xsd").click()
    schema = (Path(__file__).parents[2] / "schemas/gateway.xsd").read_text()
    assert page.locator("pre").text_content() == schema


def test_a_form_that_is_sent_before_its_script_has_come_waits(lab: Lab, page: Page) -> None:
    lab.sign_in(page)
    waiting: list[Route] = []
    page.route("**/upload.js", lambda route: waiting.append(route))
    with page.expect_request("**/upload.js"):
        page.goto(lab.url + "new", wait_until="commit")
    button(page, "Start").click()
    (script,) = waiting
    script.continue_()
    expect(page.locator("#project [role=alert]")).to_have_text("Choose a project first")


def test_without_keys_there_is_no_signing_in(
    soapstone: str, tmp_path: Path, page: Page, watch: Any
) -> None:
    with running([soapstone, "serve", "--listen", "127.0.0.1:0"], cwd=tmp_path) as line:
        watch.allow(url := line.split()[-1])
        page.goto(url + "usage")
        expect(page.get_by_role("heading", level=1)).to_have_text("Usage")
        expect(button(page, "Sign out")).to_have_count(0)
        page.keyboard.press("Tab")
        expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
        button(page, "Switch between light and dark").press("Enter")
        page.get_by_role("link", name="New task").click()
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_every_page_fits_a_phone(lab: Lab, new_page: NewPage) -> None:
    page = new_page(viewport={"width": 360, "height": 740}, color_scheme="dark")
    lab.sign_in(page, "a-tenant-with-a-name-that-goes-on-and-on")
    with lab.bank("lost-debit"):
        offer(page, lab, "wire-ok/1")
        add(page, "variable", "left", "1")
        assert fits(page)
        button(page, "Start").click()
        expect(state(page)).to_have_text("Failed")
    task = page.url.rsplit("/", 1)[1]
    compare = f"sessions/compare?id={task}&id={task}"
    for path in ["", f"sessions/{task}", compare, "usage", "docs", "docs/wsdl/runner.wsdl"]:
        page.goto(lab.url + path)
        assert fits(page), path


def test_a_load_test_that_is_changed_stays_one_until_that_is_dropped(lab: Lab, page: Page) -> None:
    (lab.folder / "key").write_text(lab.sign_in(page))
    words = ["load", "bank", "--env", "here", "--only", "balance/1", "--samples", "4"]
    words += ["--users", "1", "--share-state", "--pool", "default", "--server", lab.url]
    environment = os.environ | {"SOAPSTONE_KEY_FILE": "key"}

    def change(**choices: str) -> Any:
        page.get_by_role("link", name="Change and run").click()
        # The form is sent by its script, which must have loaded.
        page.wait_for_url(lambda url: "/new?from=" in url)
        for label, choice in choices.items():
            page.get_by_label(label).select_option(label=choice)
        with page.expect_request(lambda one: one.url.endswith("/new")) as sent:
            button(page, "Start").click()
        expect(state(page)).to_have_text("Passed")
        return sent.value.post_data_json

    with lab.bank("none"):
        subprocess.run([lab.soapstone, *words], cwd=lab.folder, env=environment, check=True)
        page.goto(lab.url + "sessions")
        page.locator("tbody a").first.click()
        kept = change()
        assert (kept["pool"], kept["load"]["samples"]) == ("default", 4)
        dropped = change(Load="No: each sample once")
        assert dropped["pool"] == "default"
        assert "load" not in dropped
