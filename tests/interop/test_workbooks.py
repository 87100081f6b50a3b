"""Workbooks that openpyxl and XlsxWriter write, and the requests that come of them."""

import re
import resource
import subprocess
import threading
import zipfile
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import openpyxl
import pytest
import xlsxwriter
import xlwt
from lxml import etree
from msoffcrypto.format.ooxml import OOXMLFile
from openpyxl.utils.datetime import MAC_EPOCH

TYPES = [
    "string",
    "int",
    "decimal",
    "boolean",
    "date",
    "dateTime",
    "time",
    "duration",
    "gYearMonth",
]
FIELDS = "".join(
    f'<x:element name="{name}" type="x:{name}" minOccurs="0" nillable="true"/>' for name in TYPES
)
WSDL = f"""<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:t="urn:t"
 xmlns:s="http://schemas.xmlsoap.org/wsdl/soap/" targetNamespace="urn:t">
<types><x:schema xmlns:x="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:t">
<x:element name="put"><x:complexType><x:sequence>{FIELDS}</x:sequence></x:complexType></x:element>
</x:schema></types>
<message name="put"><part name="p" element="t:put"/></message>
<portType name="P"><operation name="put"><input message="t:put"/></operation></portType>
<binding name="B" type="t:P"><s:binding transport="http://schemas.xmlsoap.org/soap/http"/>
<operation name="put"><input><s:body use="literal"/></input></operation></binding>
</definitions>"""


class Lab:
    """A project whose one operation has a field of each type, and the service behind it."""

    def __init__(self, soapstone: str, folder: Path) -> None:
        self.soapstone, self.folder, self.file = soapstone, folder, folder / "rows.xlsx"
        self.sent: list[list[str | None]] = []
        self.said = ""
        sent = self.sent

        class Service(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = etree.fromstring(self.rfile.read(int(self.headers["content-length"])))
                fields = request.find(".//{urn:t}put")
                sent.append([None if field.attrib else field.text or "" for field in fields])
                self.send_response(202)
                self.end_headers()

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        (folder / "t.wsdl").write_text(WSDL)

    def run(self, columns: str, samples: str = "rows.xlsx", code: int = 0) -> list[Any]:
        request = ", ".join(f"{name}: '${{{name}}}'" for name in columns.split())
        (self.folder / "soapstone.yaml").write_text(
            "components:\n"
            f"  t: {{wsdl: t.wsdl, endpoint: 'http://127.0.0.1:{self.server.server_port}/'}}\n"
            "scenarios:\n"
            f"  s: {{samples: {samples}, steps: [{{call: put, request: {{{request}}}}}]}}\n"
        )
        self.sent.clear()
        command = [self.soapstone, "run", "--policy", "file-order"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=60)
        self.said = done.stdout + done.stderr
        assert done.returncode == code, self.said
        return self.sent

    def refusal(self, columns: str = "string int", samples: str = "rows.xlsx") -> str:
        assert self.run(columns, samples, code=2) == []
        return self.said

    def save(
        self, rows: Sequence[Sequence[Any]], change: Callable[[Any], Any] = lambda sheet: None
    ) -> None:
        book = openpyxl.Workbook()
        book.active.title = "Rows"
        for row in rows:
            book.active.append(row)
        change(book.active)
        book.save(self.file)


@pytest.fixture
def lab(soapstone: str, tmp_path: Path) -> Iterator[Lab]:
    lab = Lab(soapstone, tmp_path)
    yield lab
    lab.server.shutdown()
    lab.server.server_close()


MOMENT = datetime(2025, 1, 31, 13, 5, 9)
# For each field: the value, its format, and what must be sent.
CELLS: dict[str, list[tuple[Any, str | int, str | None]]] = {
    "string": [
        (42, "00000000", "00000042"),
        (1.5, "0.00", "1.50"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012, "General", "123456789012"),
        (1234.5, "#,##0.00", "1,234.50"),
        (0.15, "0%", "15%"),
        (True, "General", "TRUE"),
        (date(2025, 1, 31), "dd.mm.yyyy", "31.01.2025"),
        (date(2025, 1, 31), 14, "2025-01-31"),
        ("007", "General", "007"),
        (" a ", "General", "a"),
        (" a ", "@", " a "),
        ("<a> & ${int}\né😀", "General", "<a> & ${int}\né😀"),
        ("$nil", "General", None),
        ("$empty", "General", ""),
        ("$$nil", "General", "$nil"),
    ],
    "int": [(5, "0.00", "5"), (1234, "#,##0", "1234"), (-7, "0;(0)", "-7"), (" 8", "General", "8")],
    "decimal": [
        (1234, "#,##0", "1234"),
        (1.234, "General", "1.234"),
        (2.675, "0.00", "2.68"),
        (0.125, "0.0%", "0.125"),
        (-1234.5, '"$"#,##0.00;[Red]("$"#,##0.00)', "-1234.50"),
        (1e-7, "General", "0.0000001"),
        ("1.234,50", "@", "1234.50"),
    ],
    "boolean": [(True, "General", "true"), (False, "General", "false"), (1, "General", "1")],
    "date": [
        (date(2025, 2, 1), "dd/mm/yy", "2025-02-01"),
        (date(2025, 2, 1), "m/d/yyyy", "2025-02-01"),
        (date(1904, 3, 1), 14, "1904-03-01"),
        (date(9999, 12, 31), 14, "9999-12-31"),
        (MOMENT, "d mmmm", "2025-01-31"),
        ("31/01/2025", "General", "2025-01-31"),
    ],
    "dateTime": [
        (MOMENT, 22, "2025-01-31T13:05:09"),
        (MOMENT.replace(microsecond=250_000), "d/m/yy h:mm:ss.000", "2025-01-31T13:05:09.25"),
        (date(2025, 1, 31), 14, "2025-01-31T00:00:00"),
    ],
    "time": [(time(9, 30), "h:mm AM/PM", "09:30:00"), (time(0), "h:mm", "00:00:00")],
    "duration": [(timedelta(hours=36, seconds=5), "[h]:mm:ss", "PT36H0M5S")],
    "gYearMonth": [(date(2025, 1, 1), "mmm-yy", "2025-01")],
}


def by_openpyxl(file: Path, is_1904: bool, iso_dates: bool = False) -> None:
    book = openpyxl.Workbook(iso_dates=iso_dates)
    if is_1904:
        book.epoch = MAC_EPOCH
    for field, cells in CELLS.items():
        sheet = book.create_sheet(f"Of {field}")
        sheet.append([field])
        for row, (value, code, _) in enumerate(cells, 2):
            builtin = openpyxl.styles.numbers.BUILTIN_FORMATS
            sheet.cell(row, 1, value).number_format = builtin.get(code, code)
    book.save(file)


def by_xlsxwriter(file: Path, is_1904: bool) -> None:
    with xlsxwriter.Workbook(file, {"date_1904": is_1904}) as book:
        for field, cells in CELLS.items():
            sheet = book.add_worksheet(f"Of {field}")
            sheet.write(0, 0, field)
            for row, (value, code, _) in enumerate(cells, 1):
                sheet.write(row, 0, value, book.add_format({"num_format": code}))


def with_iso_dates(file: Path, is_1904: bool) -> None:
    by_openpyxl(file, is_1904, iso_dates=True)


@pytest.mark.parametrize("is_1904", [False, True])
@pytest.mark.parametrize("write", [by_openpyxl, by_xlsxwriter, with_iso_dates])
def test_cells_are_as_shown_or_as_their_fields_need(
    lab: Lab, write: Callable[[Path, bool], None], is_1904: bool
) -> None:
    write(lab.file, is_1904)
    for field, cells in CELLS.items():
        assert lab.run(field) == [[sent] for _, _, sent in cells]


def test_a_sheet_laid_out_for_people_reads_like_a_clean_one(lab: Lab) -> None:
    header = [None, " String ", "Remark", "INT"]
    rows = [["Orders, March"], [], header, [None, "a", "#N/A", 1, "a note"], [None, " "], header]
    rows += [[None, None, None, 2], [None] * 6 + ["a note"], [None, "b", None, 3]]

    def lay_out(sheet: Any) -> None:
        sheet.merge_cells("A1:D1")
        sheet.row_dimensions[9].hidden = True
        sheet["F2000"].number_format = "0.00"

    lab.save(rows, lay_out)
    assert lab.run("string int") == [["a", "1"], ["", "2"], ["b", "3"]]
    assert "rows.xlsx:9: warning: sheet `Rows`: hidden rows are samples too" in lab.said


def test_merged_cells(lab: Lab) -> None:
    rows = [["string", "Amounts"], [None, "int"], ["a", 1], [None, 2], ["b", 3]]
    lab.save(rows, lambda sheet: [sheet.merge_cells(cells) for cells in ("A1:A2", "A3:A4")])
    assert lab.run("string int") == [["a", "1"], ["a", "2"], ["b", "3"]]
    lab.save([["string", "int"], ["Group"], ["a", 1]], lambda sheet: sheet.merge_cells("A2:B2"))
    assert "rows.xlsx:2: error: sheet `Rows`: the cell A2 is merged across" in lab.refusal()


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (["c", "#DIV/0!"], "the cell B4 shows the error #DIV/0!"),
        (["c", "=B3+1"], "the cell B4 is a formula that was never calculated"),
        ([4111111111111111, 3], "the cell A4 is a number of over 15 digits"),
        (["Total", 3], "this last row looks like the sum"),
        ([None, "=SUM(B2:B3)"], "this last row looks like the sum"),
        (["c", 2.5], "in s/3, `int` cannot be `2.5`"),
        (["c", date(2025, 1, 31)], "in s/3, `int` cannot be `2025-01-31`"),
    ],
)
def test_a_mistake_names_file_sheet_and_row(lab: Lab, last: list[Any], cause: str) -> None:
    lab.save([["string", "int"], ["a", 1], ["b", 2], last])
    assert f"rows.xlsx:4: error: sheet `Rows`: {cause}" in lab.refusal()


def test_a_formula_gives_the_value_that_was_stored(lab: Lab) -> None:
    def write(value: Any) -> None:
        with xlsxwriter.Workbook(lab.file) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["string", "int"])
            sheet.write_formula("A2", '=UPPER("a")', None, "A")
            sheet.write_formula("B2", "=1+1", None, value)

    write(2)
    assert lab.run("string int") == [["A", "2"]]
    write(0)  # XlsxWriter's stand-in for a value that it does not know
    assert "the cell B2 is a formula that was never calculated" in lab.refusal()


def test_the_sheet_is_named_or_is_the_one_that_fits(lab: Lab) -> None:
    def write(second: str) -> None:
        book = openpyxl.Workbook()
        book.active.append(["string", "means a text"])
        for number, name in enumerate(["March", "April"]):
            sheet = book.create_sheet(name)
            sheet.append(["string", "int"])
            sheet.append([name, number])
        book["April"].sheet_state = second
        book.save(lab.file)

    write("hidden")
    assert lab.run("string int") == [["March", "0"]]
    assert lab.run("string int", "{file: rows.xlsx, sheet: april}") == [["April", "1"]]
    write("visible")
    assert "each of the sheets `March`, `April` could hold the samples" in lab.refusal()
    assert "none of the sheets" in lab.refusal("date")
    assert "did you mean `April`?" in lab.refusal(samples="{file: rows.xlsx, sheet: Apirl}")


def test_other_formats_are_refused_by_name(lab: Lab) -> None:
    lab.save([["string", "int"]] + [[f"row {number}", number] for number in range(500)])
    with lab.file.open("rb") as plain, (lab.folder / "locked.xlsx").open("wb") as locked:
        OOXMLFile(plain).encrypt("a password", locked)
    assert "locked.xlsx: error: this workbook is encrypted" in lab.refusal(samples="locked.xlsx")
    old = xlwt.Workbook()
    old.add_sheet("Rows").write(0, 0, "string")
    old.save(lab.folder / "rows.xls")
    assert "rows.xls: error: this is an .xls workbook" in lab.refusal(samples="rows.xls")
    with zipfile.ZipFile(lab.folder / "rows.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("content.xml", "<document-content/>")
    assert "rows.ods: error: this is an OpenDocument file" in lab.refusal(samples="rows.ods")
    lab.file.write_text("string,int\na,1\n")
    assert "this file is not a workbook" in lab.refusal()


@pytest.mark.parametrize("lies", [False, True])
def test_a_zip_bomb_is_refused_without_being_unpacked(lab: Lab, lies: bool) -> None:
    lab.save([["string", "int"], ["a", 1]])
    with zipfile.ZipFile(lab.file) as sound:
        parts = {name: sound.read(name) for name in sound.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    start, end = re.split(b"(?=</sheetData>)", parts.pop(sheet))
    with zipfile.ZipFile(lab.file, "w", zipfile.ZIP_DEFLATED) as bomb:
        for name, content in parts.items():
            bomb.writestr(name, content)
        with bomb.open(sheet, "w") as part:
            part.writelines([start] + [b"<row><c><v>1</v></c></row>" * 40_000] * 300 + [end])
        if lies:
            bomb.getinfo(sheet).file_size = 5000
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    assert ("is damaged" if lies else "this workbook unpacks to 298 MiB") in lab.refusal()
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before < 2
