"""The packaged extension in a real code-server, against the example bank with a planted fault.

CODE_SERVER names the editor, or else PATH has it. The tests share one, since it is slow to start.
With SCREENSHOTS set to a folder, each leaves a picture there.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, expect
from playwright.sync_api import TimeoutError as Timeout

ROOT = Path(__file__).parents[2]
PATIENCE = 120
# A bank that is served has fixed ports, so it gets a loopback address of its own.
HOST = "127.0.7.1"
SETTINGS = {
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "files.autoSave": "off",
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "remote.autoForwardPorts": False,
    "security.workspace.trust.startupPrompt": "never",
    "telemetry.telemetryLevel": "off",
    "workbench.reduceMotion": "on",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
SLOW = "-slow $(bug)"
LEDGER = """name: ledger
vars: {host: 127.0.0.1}
components:
  accounts: {wsdl: ../bank/wsdl/accounts.wsdl, endpoint: "http://${host}:8103/"}
scenarios:
  many:
    samples: many.csv
    steps:
      - call: accounts.setState
        request: {account: "12345678", balance: 5}
      - call: accounts.getBalance
        request: {account: "12345678"}
        response: {balance: "${wanted}"}
  "-slow $(bug)":
    tags: [nightly]
    steps: [{run: [touch, begun]}, {sleep: 10m}, {call: accounts.resetState}]
    finally: [{run: [touch, torn-down]}]
"""


def eventually(is_so: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def serving(words: list[str], ready: str, log: Path, env: dict[str, str]) -> Iterator[str]:
    """Runs a server until the end of the block, and gives what its log says once it is ready."""
    with log.open("w") as out:
        process = subprocess.Popen(
            words, cwd=log.parent, env=env, stdout=out, stderr=out, start_new_session=True
        )
    try:
        eventually(lambda: process.poll() is not None or re.search(ready, log.read_text()))
        found = re.search(ready, log.read_text())
        assert found, log.read_text()
        yield found[0]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@dataclass
class Editor:
    page: Page
    work: Path
    gateway: str
    key: str

    def configure(self, **settings: object) -> None:
        file = self.work / ".vscode/settings.json"
        file.parent.mkdir(exist_ok=True)
        own = {f"soapstone.{name}": value for name, value in settings.items()}
        # The title shows when the editor has read them.
        title = uuid.uuid4().hex
        file.write_text(json.dumps(own | {"window.title": title}))
        expect(self.page).to_have_title(title)

    def pick(self, typed: str, shown: str) -> None:
        """Types into the quick pick, and takes the row that starts with these words."""
        rows = self.page.locator(".quick-input-list .monaco-list-row")
        row = rows.filter(has_text=re.compile(f"^{re.escape(shown)}")).first

        def is_offered() -> bool:
            # It lists only the commands that there are when it opens.
            self.page.keyboard.press("F1")
            with suppress(Timeout):
                self.page.locator(".quick-input-box input").fill(typed, timeout=3000)
                row.wait_for(timeout=3000)
                return True
            self.page.keyboard.press("Escape")
            return False

        eventually(is_offered)
        row.click()

    def command(self, name: str) -> None:
        self.pick(f">{name}", name)

    def test(self, label: str) -> Locator:
        """A row of the Test Explorer."""
        words = f"concat('{label}', span[@class='test-label-description'])"
        row = f"xpath=.//*[@role='treeitem'][.//*[@class='label'][.={words}]]"
        return self.page.locator(".test-explorer").locator(row)

    def expand(self, *labels: str) -> None:
        for label in labels:
            expect(self.test(label)).to_have_attribute("aria-expanded", re.compile("true|false"))
            if self.test(label).get_attribute("aria-expanded") == "false":
                self.test(label).locator(".monaco-tl-twistie").click()

    def filter(self, text: str) -> None:
        self.page.locator(".testing-filter-wrapper .view-lines").click()
        for key in ("Control+a", "Delete"):
            self.page.keyboard.press(key)
        self.page.keyboard.type(text)

    def run(self, label: str) -> None:
        self.test(label).hover()
        self.test(label).get_by_role("button", name="Run Test", exact=True).click()

    def menu(self, label: str, entry: str) -> None:
        self.test(label).click(button="right")
        self.page.get_by_role("menuitem", name=entry).hover()
        self.page.keyboard.press("Enter")

    def has(self, label: str, state: str) -> None:
        expect(self.test(label).locator(".computed-state")).to_have_class(re.compile(state))

    def ends_with(self, tally: str) -> None:
        """Waits for the end of a run that shows so many passed of so many."""
        summary = self.page.locator(".test-explorer .result-summary-container")
        expect(summary).to_contain_text(tally)
        expect(self.page.get_by_role("button", name="Cancel Test Run")).to_have_count(0)

    def shows_diff(self, expected: str, actual: str, line: int) -> None:
        peek = self.page.locator(".zone-widget.test-output-peek")
        expect(peek.locator(".editor.original .view-lines")).to_have_text(expected)
        expect(peek.locator(".editor.modified .view-lines")).to_have_text(actual)
        expect(self.page.locator(".statusbar")).to_contain_text(f"Ln {line},")

    def open(self, file: str, line: int) -> None:
        self.pick(f"{file}:{line}", Path(file).name)
        expect(self.page.locator(".statusbar")).to_contain_text(f"Ln {line},")

    def line_of(self, file: str, text: str) -> int:
        whole = (self.work / file).read_text()
        return whole.count("\n", 0, whole.index(text) + len(text)) + 1


def lay_out(work: Path) -> None:
    bank = work / "bank/soapstone.yaml"
    bank.write_text(bank.read_text().replace("127.0.0.1", HOST))
    (work / "ledger").mkdir()
    (work / "ledger/soapstone.yaml").write_text(LEDGER.replace("127.0.0.1", HOST))
    rows = [f"{number},{6 if number == 10_007 else 5}\n" for number in range(1, 10_021)]
    (work / "ledger/many.csv").write_text("row,wanted\n" + "".join(rows))
    (work / "ledger/suite.xml").write_text('<suite name="another tool"/>')


@pytest.fixture(scope="module")
def untrusted(
    soapstone: str, browser: Browser, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Editor]:
    program = os.environ.get("CODE_SERVER") or shutil.which("code-server")
    assert program, "code-server is not on PATH, and CODE_SERVER is not set"
    home = tmp_path_factory.mktemp("editor")
    work = home / "my work"
    # conda-forge's code-server needs the Node beside it. With an empty gallery it has no store.
    path = os.pathsep.join([str(Path(program).parent), *os.get_exec_path()])
    env = {"PATH": path, "HOME": str(home), "EXTENSIONS_GALLERY": "{}"}

    def run(*words: str | Path) -> str:
        return subprocess.check_output(words, cwd=home, env=env, text=True).strip()

    for scope, settings in {"User": SETTINGS, "Machine": {"soapstone.path": soapstone}}.items():
        (home / "data" / scope).mkdir(parents=True)
        (home / "data" / scope / "settings.json").write_text(json.dumps(settings))
    editor = [program, "--user-data-dir", f"{home}/data", "--extensions-dir", f"{home}/extensions"]
    run(sys.executable, ROOT / "editors/vscode/package.py", "soapstone.vsix")
    run(*editor, "--install-extension", home / "soapstone.vsix")
    key = run(soapstone, "keys", "add", "team")
    run(soapstone, "keys", "add", "--service", "--out", "service.key")
    with ExitStack() as stack:

        def serve(
            name: str, words: list[str], ready: str = r"http://127\.0\.0\.1:[1-9]\d*/"
        ) -> str:
            return stack.enter_context(serving(words, ready, home / f"{name}.log", env))

        bank = ["--fault", "lost-debit", "--listen", HOST, "--wires", HOST]
        serve("bank", [soapstone, "demo", "--out", f"{work}/bank", "--serve", *bank], "is running")
        lay_out(work)
        keys = ["--keys", "keys.json", "--key-file", "service.key"]
        gateway = serve(
            "gateway", [soapstone, "serve", "--listen", f"{HOST}:8700", *keys], "http://.*/"
        )
        quiet = ["--disable-telemetry", "--disable-update-check", "--disable-proxy"]
        url = serve("editor", [*editor, "--bind-addr", "127.0.0.1:0", "--auth", "none", *quiet])
        context = stack.enter_context(browser.new_context(viewport={"width": 1400, "height": 900}))
        context.route(
            re.compile(rf"^https?://(?!{re.escape(url[7:])})"), lambda route: route.abort()
        )
        context.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        stack.callback(expect.set_options, timeout=None)
        opened = Editor(context.new_page(), work, gateway, key)
        opened.page.goto(f"{url}?folder={work}")
        yield opened


@pytest.fixture(scope="module")
def trusted(untrusted: Editor) -> Editor:
    page = untrusted.page
    page.get_by_role("button", name=re.compile("^Restricted Mode")).click()
    page.get_by_role("button", name=re.compile("^Trust(,|$)")).click()
    expect(page.get_by_text("You trust this folder")).to_be_visible()
    page.get_by_role("button", name="Close Modal Editor").click()
    expect(page.get_by_role("tab", name="Testing")).to_be_visible()
    return untrusted


@pytest.fixture
def editor(trusted: Editor, request: pytest.FixtureRequest) -> Iterator[Editor]:
    trusted.command("Testing: Focus on Test Explorer View")
    trusted.filter("")
    trusted.page.get_by_role("tree", name="Test Explorer").press("Control+ArrowLeft")
    yield trusted
    if folder := os.environ.get("SCREENSHOTS"):
        trusted.page.screenshot(path=f"{folder}/{request.node.name}.png")
    trusted.page.keyboard.press("Escape")
    trusted.command("View: Close All Editors")


def test_it_is_off_until_the_workspace_is_trusted(untrusted: Editor) -> None:
    untrusted.command("Extensions: Show Extensions Unsupported By Workspace")
    disabled = untrusted.page.locator(".pane").filter(has_text="Disabled in Restricted Mode")
    expect(disabled).to_contain_text("Soapstone")
    expect(untrusted.page.get_by_role("tab", name="Testing")).to_have_count(0)


def test_a_failure_is_a_diff_at_its_line_and_the_report_is_a_tab(editor: Editor) -> None:
    page = editor.page
    editor.expand("bank")
    editor.run("withdraw-ok")
    editor.ends_with("75/80")
    expect(page.locator(".statusbar")).to_contain_text("bank: accounts debit.output 100%")
    output = page.locator(".panel .xterm-rows")
    expect(output).to_contain_text(re.compile(r"Suspects\s+100%\s+accounts\sdebit.output"))
    editor.has("balance", "unset")
    editor.expand("withdraw-ok")
    editor.has("withdraw-ok/11", "passed")
    expect(editor.test("withdraw-ok/12")).to_contain_text("account=91179699")
    editor.test("withdraw-ok/12").click()
    state = "state:\n                  request: *account\n"
    editor.shows_diff("133.69", "533.69", editor.line_of("bank/soapstone.yaml", state))
    expect(page.locator(".testing-run-glyph").first).to_be_visible()

    editor.command("Soapstone: Show Report")
    expect(page.get_by_role("tab", name="Report: bank")).to_be_visible()
    report = page.frame_locator("iframe.webview").frame_locator("#active-frame")
    expect(report.locator("#verdict")).to_contain_text("accounts is at fault")
    report.get_by_role("searchbox").fill("withdraw-ok/77")
    expect(report.get_by_text("1 sample", exact=True)).to_be_visible()


def test_a_large_file_is_listed_and_run_by_ranges(editor: Editor) -> None:
    editor.configure(arguments=["--must=many/10007", "--halt=n-fit:1"])
    editor.expand("ledger", "many")
    editor.run("many")
    editor.has("10000 to 10020", "failed")
    editor.has("1000 to 1999", "skipped")
    editor.configure()
    editor.expand("10000 to 10020")
    expect(editor.test("many/10001")).to_contain_text("row=10001")
    editor.test("many/10007").click()
    editor.shows_diff("6", "5.00", editor.line_of("ledger/soapstone.yaml", "${wanted}"))

    rows = editor.work / "ledger/many.csv"
    rows.write_text(rows.read_text().replace("10007,6", "10007,5") + "10021,5\n")
    expect(editor.test("many/10007")).to_contain_text("wanted=5")
    editor.run("10000 to 10021")
    editor.ends_with("22/22")
    editor.has("many/10007", "passed")


def test_cancelling_tears_down(editor: Editor) -> None:
    editor.expand("ledger")
    editor.filter("@soapstone:nightly")
    expect(editor.test("bank")).to_have_count(0)
    editor.expand("ledger")
    expect(editor.test("many")).to_have_count(0)
    editor.run(SLOW)
    eventually((editor.work / "ledger/begun").exists)
    editor.has(SLOW, "spin")
    editor.page.get_by_role("button", name="Cancel Test Run").first.click()
    eventually((editor.work / "ledger/torn-down").exists)
    expect(editor.page.locator(".statusbar")).to_contain_text("ledger: interrupted")


def test_a_run_goes_through_a_gateway_with_its_key(editor: Editor) -> None:
    page, box = editor.page, editor.page.locator(".quick-input-widget")

    def answer(question: str, text: str) -> None:
        expect(box).to_contain_text(question)
        box.locator("input[type=text], input[type=password]").fill(text)
        page.keyboard.press("Enter")

    def run() -> None:
        editor.menu("withdraw-ok", "Execute Using Profile")
        box.get_by_text("Run through the Gateway").click()

    editor.expand("bank")
    run()
    answer("The address of the Soapstone Gateway", editor.gateway)
    answer("The key for", "not-a-key")
    editor.has("withdraw-ok", "error")
    editor.command("Soapstone: Set Gateway Key")
    answer("The key for", editor.key)
    run()
    editor.ends_with("75/80")
    tasks = page.request.post(
        f"{editor.gateway}api/listTestTasks",
        headers={"Authorization": f"Bearer {editor.key}"},
        data={},
    )
    assert [task["state"] for task in tasks.json()["task"]] == ["done"]
    assert editor.key not in (editor.work.parent / "data/User/settings.json").read_text()

    # Another address does not get that key, but asks for its own.
    editor.configure(server=f"{editor.gateway}other")
    run()
    expect(box).to_contain_text(f"The key for {editor.gateway}other")
    page.keyboard.press("Escape")
    editor.configure()


def test_typing_gets_a_problem_a_fix_a_completion_and_a_definition(editor: Editor) -> None:
    page, line = editor.page, editor.line_of("ledger/soapstone.yaml", "accounts.getBalance")
    editor.open("ledger/soapstone.yaml", line)
    text = page.locator(".editor-instance .view-lines").first
    page.keyboard.press("End")
    page.keyboard.press("Backspace")
    expect(page.get_by_role("button", name=re.compile("^Errors: 1"))).to_be_visible()
    editor.command("Go to Next Problem (Error")
    expect(page.locator(".marker-widget")).to_contain_text("getBalanc")
    page.keyboard.press("Escape")
    editor.command("Auto Fix")
    expect(text).to_contain_text("accounts.getBalance")
    expect(page.get_by_role("button", name="No Problems")).to_be_visible()

    editor.command("Show or Focus Hover")
    expect(page.locator(".monaco-hover:visible")).to_contain_text("getBalance")
    page.keyboard.press("Escape")
    page.keyboard.press("End")
    for _ in ".getBalance":
        page.keyboard.press("Backspace")
    page.keyboard.type(".")
    page.locator(".suggest-widget").get_by_text("credit").click()
    expect(text).to_contain_text("accounts.credit")
    editor.command("File: Revert File")
    expect(text).to_contain_text("accounts.getBalance")
    editor.open("ledger/soapstone.yaml", line)
    page.keyboard.press("End")
    page.keyboard.press("F12")
    expect(page.get_by_role("tab", name="accounts.wsdl", selected=True)).to_be_visible()


def test_a_hidden_sample_is_left_out(editor: Editor) -> None:
    editor.expand("bank", "over-threshold")
    editor.menu("over-threshold/2", "Hide Test")
    editor.run("over-threshold")
    editor.ends_with("29/29")


def test_a_code_lens_runs_a_scenario(editor: Editor) -> None:
    editor.open("bank/soapstone.yaml", editor.line_of("bank/soapstone.yaml", "  balance:"))
    editor.page.locator(".codelens-decoration a").first.click()
    editor.ends_with("40/40")


def test_projects_come_and_go_with_their_files(editor: Editor) -> None:
    (editor.work / "ledger").rename(editor.work / "moved")
    expect(editor.test("ledger")).to_have_text(["ledgermoved/soapstone.yaml"])
    file = editor.work / "moved/soapstone.yaml"
    file.write_text(file.read_text().replace("many.csv", "none.csv"))
    editor.expand("ledger")
    expect(editor.page.locator(".test-explorer")).to_contain_text("cannot read `none.csv`")
    shutil.rmtree(editor.work / "moved")
    expect(editor.page.get_by_role("treeitem", level=1, name="soapstone.yaml")).to_have_count(1)


def test_a_missing_executable_is_named(editor: Editor) -> None:
    editor.configure(path="tools/soapstone")
    said = f'executable "{editor.work}/tools/soapstone" was not found'
    expect(editor.page.locator(".notifications-toasts")).to_contain_text(said)
    editor.configure()
    expect(editor.page.locator(".test-explorer")).not_to_contain_text(said)
