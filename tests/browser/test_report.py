"""The HTML report in Chromium, and the Markdown summary through GitHub's own renderer."""

import csv
import itertools
import json
import re
import shutil
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from typing import Any
from xml.sax.saxutils import escape

import cmarkgfm
import pytest
from calls import ENVELOPE, HERE
from cmarkgfm.cmark import Options
from lxml import etree, html
from playwright.sync_api import Page, expect

Json = dict[str, Any]
NewPage = Callable[..., Page]

HOSTILE = (
    "</script></template></title><img src=x onerror=alert(1)><svg onload=alert(1)>"
    "'\"&amp;<!-- ``` | [a](b) @c www.d.example"
)
NAME = "<img src=x onerror=alert(1)>'\"`|"


@pytest.fixture(scope="module")
def bank(soapstone: str, tmp_path_factory: pytest.TempPathFactory) -> str:
    """The report on a gate that debits 2.00 too much for a wire to Switzerland."""
    file = tmp_path_factory.mktemp("bank") / "report.html"
    subprocess.run([soapstone, "demo", "--fault", "hidden-fee", "--html", file], check=True)
    return file.as_uri()


class Statements(BaseHTTPRequestHandler):
    """Answers with hostile text: as a value, as a fault's reason, or in place of a message."""

    def version_string(self) -> str:
        return HOSTILE

    def do_POST(self) -> None:
        request, text = self.rfile.read(int(self.headers["content-length"])), escape(HOSTILE)
        fault = f"<faultcode>soap:Server</faultcode><faultstring>{text}</faultstring>"
        body = ENVELOPE.format(
            f"<soap:Fault>{fault}</soap:Fault>"
            if b">fault<" in request
            else f'<statementResponse xmlns="urn:example:statement"><owner>{text}\u202e</owner>'
            "<currency>EUR</currency><balance>1</balance></statementResponse>"
        )
        answer = (f"\x1b[2J\0{HOSTILE}" if b">junk<" in request else body).encode()
        self.send_response(500 if b">fault<" in request else 200)
        self.send_header("content-type", "text/xml; charset=utf-8")
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_: object) -> None:
        pass


@pytest.fixture
def service() -> Iterator[int]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Statements) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def run(soapstone: str, folder: Path, port: int, accounts: list[str], **names: str) -> str:
    """Runs a project that expects another owner, and gives the address of its report."""
    name, text = names.get("name", "bank"), names.get("text", "note")
    shutil.copy(HERE / "statement.wsdl", folder)
    with (folder / "rows.csv").open("w", newline="") as rows:
        csv.writer(rows).writerows([["account", "note"], *([one, text] for one in accounts)])
    component = {"wsdl": "statement.wsdl", "endpoint": f"http://127.0.0.1:{port}/", "build": text}
    step = {"call": "statement", "request": {"account": "${account}"}, "response": {"owner": "Ann"}}
    project = {
        "name": text,
        "components": {name: component},
        "scenarios": {name: {"samples": "rows.csv", "steps": [step]}},
    }
    (folder / "soapstone.yaml").write_text(json.dumps(project))
    reports = ["--html", "report.html", "--markdown", "report.md", "--junit", "junit.xml"]
    done = subprocess.run([soapstone, "run", "--policy", "file-order", *reports], cwd=folder)
    assert done.returncode in (1, 3)
    return (folder / "report.html").as_uri()


def retold(soapstone: str, folder: Path, change: Callable[[list[Json]], Iterator[Json]]) -> None:
    """Writes the report again, from other events in the place of its run's."""
    (journal,) = folder.glob(".soapstone/runs/*/journal.jsonl")
    header, *events = map(json.loads, journal.read_text().splitlines())
    with journal.open("w") as out:
        out.writelines(json.dumps(one) + "\n" for one in itertools.chain([header], change(events)))
    done = subprocess.run([soapstone, "report", "--html", "report.html"], cwd=folder)
    assert done.returncode == 1


def test_the_verdict_the_map_and_the_failures_need_no_script(new_page: NewPage, bank: str) -> None:
    page = new_page(java_script_enabled=False)
    page.goto(bank)
    expect(page.get_by_role("heading", level=1)).to_have_text("gate is at fault")
    suspect = page.locator(".suspect")
    for evidence in ["100%", "debit.input", "/debit/amount", "iban starts with CH", "9 failed"]:
        expect(suspect.get_by_text(evidence)).to_be_in_viewport()
    expect(page.get_by_role("img", name="gate: ✕ at fault · 100%")).to_be_in_viewport()
    expect(page.get_by_role("img", name="swift: virtual")).to_be_in_viewport()
    failures = page.locator("#failures")
    expected, actual = failures.locator(".sides mark").all()
    assert float(actual.inner_text()) == pytest.approx(float(expected.inner_text()) + 2)
    left, right = expected.bounding_box(), actual.bounding_box()
    assert left and right and left["y"] == right["y"] and left["x"] < right["x"]
    wrong = failures.get_by_role("img", name="First wrong message")
    expect(wrong).to_have_accessible_name(re.compile("^gate to accounts: debit.input"))
    failures.get_by_text(re.compile(r"All of its \d+ messages")).click()
    expect(failures.get_by_text("wireMoney xmlns").first).to_be_visible()
    expect(page.get_by_role("button")).to_have_count(0)


def test_samples_are_searched_filtered_and_paged(page: Page, bank: str) -> None:
    page.goto(bank)
    search, status, rows = page.get_by_role("searchbox"), page.get_by_role("status"), ".row"
    expect(status).to_have_text("1 to 25 of 310 samples")
    page.get_by_role("button", name="Next").click()
    expect(status).to_have_text("26 to 50 of 310 samples")
    for query, found in [
        ("over-threshold", "1 to 25 of 30 samples"),
        ("ch00test GATE wrong", "9 samples"),
        ("<wireMoney", "9 samples"),
        ("nothing like this", "No sample matches."),
    ]:
        search.fill(query)
        expect(status).to_have_text(found)
    search.fill("wire-")
    page.get_by_label("Verdict", exact=True).select_option("Passed")
    expect(status).to_have_text("1 to 25 of 111 samples")
    page.get_by_role("link", name="List all 9").click()
    expect(status).to_have_text("9 samples with one cause")
    expect(page.locator(f"{rows} .badge")).to_have_text(["fail"] * 9)


def test_a_sample_that_passed_has_its_diagram_and_its_reason(page: Page, bank: str) -> None:
    page.goto(bank)
    first = page.locator("#probabilities tbody tr").first
    reason, name = first.locator(".words").inner_text(), first.get_by_role("link").inner_text()
    first.get_by_role("link").click()
    row = page.locator(".row[open]")
    expect(row.locator(".facts")).to_contain_text(reason)
    expect(row.locator(".repeat code")).to_have_text(
        f"soapstone demo --fault hidden-fee --only {name}"
    )
    expect(row.get_by_role("img", name=re.compile("^atm to gate: .*passed"))).to_be_in_viewport()
    expect(row.locator(".wrong")).to_have_count(0)
    expect(page.locator(".plot polyline")).to_have_count(3)


def test_the_keyboard_reaches_a_sample_and_its_command(new_page: NewPage, bank: str) -> None:
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto(bank)
    page.keyboard.press("/")
    page.keyboard.type("wire-ok/2")
    expect(page.get_by_role("status")).to_have_text("11 samples")

    def tab_to(selector: str) -> None:
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to(".row > summary")
    expect(page.locator(":focus b")).to_have_text("wire-ok/2")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".row[open] .sides")).to_be_visible()
    tab_to("[data-copy]")
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    expect(page.locator(":focus")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").endswith("--only wire-ok/20")


# The least contrast of any visible text outside the figures, as WCAG defines it.
LEAST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
    .reduce((sum, part, at) => sum + part * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = (element) => getComputedStyle(element).backgroundColor.startsWith("rgb(")
    ? getComputedStyle(element).backgroundColor : behind(element.parentElement);
  const texts = [...document.querySelectorAll(".report :not(svg *)")].filter((element) =>
    element.checkVisibility() && [...element.childNodes].some((node) => node.nodeType === 3));
  const pairs = texts.map((one) => [getComputedStyle(one).color, behind(one)].map(light));
  return Math.min(...pairs.map((pair) => Math.max(...pair) / Math.min(...pair)));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_readable_in_light_in_dark_and_on_paper(
    new_page: NewPage, bank: str, scheme: str
) -> None:
    page = new_page(color_scheme=scheme)
    page.goto(bank)

    def is_dark() -> bool:
        colour = page.evaluate("getComputedStyle(document.body).color")
        return int(re.findall(r"\d+", colour)[0]) > 128

    assert is_dark() == (scheme == "dark") and page.evaluate(LEAST_CONTRAST) >= 4.5
    page.get_by_role("button", name="light and dark").click()
    assert is_dark() != (scheme == "dark")
    page.emulate_media(media="print")
    expect(page.locator(".bar")).to_be_hidden()
    assert not is_dark()


def assert_fits(page: Page) -> None:
    page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
    expect(page.locator(".row .content").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0


def test_a_narrow_page_does_not_scroll_sideways(new_page: NewPage, bank: str) -> None:
    page = new_page(viewport={"width": 360, "height": 740})
    page.goto(bank)
    expect(page.locator(".suspect code.actual")).to_be_in_viewport()
    marks = [mark.bounding_box() for mark in page.locator("#failures .sides mark").all()]
    assert marks[0] and marks[1] and marks[0]["y"] < marks[1]["y"]
    assert_fits(page)


def test_hostile_text_stays_text(
    soapstone: str, tmp_path: Path, service: int, new_page: NewPage
) -> None:
    accounts = ["fault", "junk", *[HOSTILE] * 12]
    page = new_page(viewport={"width": 360, "height": 740})
    page.goto(run(soapstone, tmp_path, service, accounts, name=NAME, text=HOSTILE))
    assert_fits(page)
    expect(page.locator(".row .content")).to_have_count(len(accounts))
    expect(page.locator("img, [onload], [onerror], [style]")).to_have_count(0)
    expect(page.locator("script")).to_have_count(2)
    expect(page).to_have_title(f"{HOSTILE}: {NAME} is at fault")
    expect(page.locator("#builds td code").filter(has_text=HOSTILE)).to_have_count(2)
    # The first samples are written by Soapstone, and the last by the page's script.
    for row in [page.locator(".row").nth(2), page.locator(".row").last]:
        expect(row.locator("code.actual")).to_have_text(HOSTILE + "\\u{202e}")
        expect(row.locator(".values li").first).to_have_text(f"account = {HOSTILE}")
    assert not re.search("[\0\x1b\u202e]", page.locator("body").inner_text())
    command = page.locator(".row .repeat code").last.inner_text()
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    assert words.splitlines() == ["soapstone", "run", "--only", f"{NAME}/14"]

    markdown = (tmp_path / "report.md").read_text()
    rendered = cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)
    summary = html.fromstring(rendered)
    tags = "div h2 h3 h4 p strong code pre table thead tbody tr th td"
    assert {element.tag for element in summary.iter()} <= set(tags.split())
    assert "onerror" not in "".join(summary.xpath("//text()[not(ancestor::code)]"))
    assert HOSTILE in "".join(summary.xpath("//pre//text()"))
    junit = etree.parse(tmp_path / "junit.xml")
    assert junit.xpath("//testsuite/@name") == [NAME] and len(junit.xpath("//failure")) == 14


def test_an_environment_error_accuses_no_one(soapstone: str, tmp_path: Path, page: Page) -> None:
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        page.goto(run(soapstone, tmp_path, deaf.getsockname()[1], ["a", "b"]))
    expect(page.locator("h1")).to_have_text("The environment kept 2 samples from being tested")
    expect(page.locator("#verdict")).to_contain_text("cannot be reached")
    expect(page.get_by_role("img", name="bank: ! environment error")).to_be_visible()
    expect(page.locator(".suspect")).to_have_count(0)


# The boxes that overlap, lie outside the map, are too small for their text, or have a wire in them.
MAP_FLAWS = """() => {
  const map = document.querySelector(".map"), edge = map.getBoundingClientRect(), flaws = [];
  const nodes = [...map.querySelectorAll(".node")];
  const boxes = nodes.map((node) => node.querySelector("rect").getBoundingClientRect());
  const holds = (box, x, y, inset) => x > box.left + inset && x < box.right - inset
    && y > box.top + inset && y < box.bottom - inset;
  const covers = (box, inner) => holds(box, inner.left, inner.top, -1)
    && holds(box, inner.right, inner.bottom, -1);
  boxes.forEach((box, at) => {
    const meets = (other) => other.top === box.top && Math.abs(other.left - box.left) < box.width;
    if (boxes.slice(0, at).some(meets)) flaws.push(`${at} overlaps`);
    if (!covers(edge, box)) flaws.push(`${at} is outside`);
    if (!covers(box, nodes[at].getBoundingClientRect())) flaws.push(`${at} is too small`);
  });
  for (const path of map.querySelectorAll(".wire path:not(.head)")) {
    for (let length = path.getTotalLength(); length > 0; length -= 25) {
      const { x, y } = path.getPointAtLength(length).matrixTransform(map.getScreenCTM());
      if (boxes.some((box) => holds(box, x, y, 2))) flaws.push("a wire");
    }
  }
  return flaws;
}"""


def test_the_map_holds_for_any_architecture(
    soapstone: str, tmp_path: Path, service: int, page: Page
) -> None:
    report, random = run(soapstone, tmp_path, service, ["a"]), Random(1)
    names = ["bank", *(f"{'customer-records-' * (n % 3)}service-{n}" for n in range(1, 50))]
    tree = [(random.randrange(max(0, n - 9), n), n) for n in range(1, 50)]
    for count, wires in [
        (1, []),
        (3, list(itertools.permutations(range(3), 2))),
        (50, [(0, n) for n in range(1, 50)]),
        (50, [(n, (n + 1) % 50) for n in range(50)]),
        (50, list({*tree, *((random.randrange(n), n) for n in range(2, 50, 4)), (30, 2)})),
    ]:
        components = [
            {"name": name, "endpoint": None if at % 7 == 6 else "somewhere"}
            for at, name in enumerate(names[:count])
        ]
        lines = [{"from": names[a], "to": names[b], "observed": b % 5 > 0} for a, b in wires]
        architecture = {"architecture": {"components": components, "wires": lines}}
        retold(soapstone, tmp_path, lambda all, new=architecture: iter([all[0] | new, *all[1:]]))
        page.goto(report)
        expect(page.locator(".node")).to_have_count(count + 1)
        expect(page.locator(".node.virtual")).to_have_count(count // 7)
        expect(page.locator(".wire")).to_have_count(len(wires) + 1)
        expect(page.locator(".wire.unobserved")).to_have_count(sum(b % 5 == 0 for _, b in wires))
        assert page.evaluate(MAP_FLAWS) == []
        assert page.locator("#map .scroll").evaluate("(one) => one.scrollWidth <= one.clientWidth")


def test_a_hundred_thousand_failures_make_a_bounded_page(
    soapstone: str, tmp_path: Path, service: int, page: Page
) -> None:
    count, report = 100_000, run(soapstone, tmp_path, service, ["a"] * 11)

    def many(events: list[Json]) -> Iterator[Json]:
        """Each sample fails as the last one did, with values of its own."""
        judged = [event for event in events if event["event"] == "judged"]
        yield events[0] | {
            "scenarios": [{"name": "bank", "rows": [[1, count]]}],
            "plans": [events[0]["plans"][0] | {"samples": [[0, count]]}],
        }
        yield from judged
        for index in range(len(judged), count):
            values = [["account", f"A{index:06}"], ["note", f"{index} " * 30]]
            yield judged[-1] | {"index": index, "id": f"bank/{index + 1}", "values": values}
        yield events[-1]

    retold(soapstone, tmp_path, many)
    assert (tmp_path / "report.html").stat().st_size < 20 << 20
    page.goto(report)
    expect(page.get_by_role("status")).to_have_text("1 to 25 of 100,000 samples")
    assert page.locator("*").count() < 2_000
    for query, found in [("a012345", "bank/12346"), ("bank/100000", "bank/100000")]:
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(".row b")).to_have_text([found])
    page.locator(".row summary").click()
    expect(page.locator(".row").get_by_role("img", name="First wrong message")).to_be_visible()
    expect(page.locator(".row .facts")).to_contain_text("The report is full")
