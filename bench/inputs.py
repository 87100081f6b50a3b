"""Seeded inputs of any size for commands.py: contracts, projects, data, machines and models."""

import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any
from xml.sax.saxutils import escape

from calls import ENVELOPE

VERBS = ["get", "book", "find", "cancel", "approve", "list", "send", "close"]
NOUNS = ["Claim", "Policy", "Order", "Payment", "Party", "Invoice", "Permit", "Account", "Tariff"]
SIMPLE = ["string", "int", "decimal", "date", "boolean", "dateTime", "t:Code", "t:State"]
# Nothing is sent to it.
NOWHERE = "http://127.0.0.1:9/"


def operation(at: int) -> str:
    return f"{VERBS[at % len(VERBS)]}{NOUNS[at % len(NOUNS)]}{at}"


def element(name: str, kind: str, optional: bool = False) -> str:
    return f'<element name="{name}" type="{kind}"' + ' minOccurs="0"' * optional + "/>\n"


def contract(rng: Random, operations: int) -> str:
    """Each operation has a type of its own, which holds some of the ten that all share."""

    def kind(name: str, below: int) -> str:
        fields = [
            element(f"{rng.choice(NOUNS).lower()}{at}", rng.choice(SIMPLE), rng.random() < 0.6)
            for at in range(rng.randint(4, 14))
        ]
        shared = rng.sample(range(below), min(below, rng.randint(0, 2)))
        fields += [element(f"part{at}", f"t:Shared{at}", True) for at in shared]
        return (
            f'<complexType name="{name}"><sequence>\n{"".join(fields)}</sequence></complexType>\n'
        )

    def each(text: str) -> str:
        return "".join(text.replace("#", operation(at)) + "\n" for at in range(operations))

    def top(name: str, fields: dict[str, str]) -> str:
        own = "".join(element(*field) for field in fields.items())
        own += element("detail", "t:#Detail", True)
        whole = f'<element name="{name}"><complexType><sequence>\n{own}</sequence></complexType>'
        return each(whole + "</element>")

    types = [kind(f"Shared{at}", at) for at in range(10)]
    types += [kind(f"{operation(at)}Detail", 10) for at in range(operations)]
    messages = each(
        '<w:message name="#In"><w:part name="p" element="t:#"/></w:message>'
        '<w:message name="#Out"><w:part name="p" element="t:#Response"/></w:message>'
    )
    declared = each(
        '<w:operation name="#"><w:documentation>Does # for one account.</w:documentation>'
        '<w:input message="t:#In"/><w:output message="t:#Out"/></w:operation>'
    )
    bound = each(
        '<w:operation name="#"><s:operation soapAction="#"/><w:input><s:body use="literal"/>'
        '</w:input><w:output><s:body use="literal"/></w:output></w:operation>'
    )
    return f"""<w:definitions xmlns:w="http://schemas.xmlsoap.org/wsdl/" xmlns:t="urn:office"
 xmlns:s="http://schemas.xmlsoap.org/wsdl/soap/" xmlns="http://www.w3.org/2001/XMLSchema"
 targetNamespace="urn:office"><w:types>
<schema targetNamespace="urn:office" elementFormDefault="qualified">
<simpleType name="Code"><restriction base="string"><pattern value="[A-Z]{{2}}[0-9]{{4}}"/>
</restriction></simpleType>
<simpleType name="State"><restriction base="string"><enumeration value="OPEN"/>
<enumeration value="DONE"/><enumeration value="VOID"/></restriction></simpleType>
{"".join(types)}{top("#", {"account": "string", "amount": "decimal", "booked": "date"})}
{top("#Response", {"state": "t:State", "reference": "string"})}</schema></w:types>
{messages}<w:portType name="Office">{declared}</w:portType>
<w:binding name="OfficeSoap" type="t:Office">
<s:binding transport="http://schemas.xmlsoap.org/soap/http"/>{bound}</w:binding>
<w:service name="office"><w:port name="main" binding="t:OfficeSoap">
<s:address location="{NOWHERE}"/></w:port></w:service></w:definitions>"""


def revised(rng: Random, text: str, old: str, new: str) -> str:
    """In the first place that has `old`, and in one in ten of the others."""
    first, second, *rest = text.split(old)
    return (
        first + new + second + "".join((new if rng.random() < 0.1 else old) + one for one in rest)
    )


def routes(rng: Random, count: int) -> str:
    """An OpenAPI document."""

    def body(name: str) -> dict[str, Any]:
        reference = {"$ref": f"#/components/schemas/{name}"}
        return {"description": name, "content": {"application/json": {"schema": reference}}}

    paths, schemas = {}, {}
    for name in map(operation, range(count)):
        fields = {f"field{at}": rng.choice(["string", "integer", "boolean"]) for at in range(9)}
        fields |= {"account": "string", "amount": "number", "booked": "string", "state": "string"}
        fields["reference"] = "string"
        properties = {field: {"type": kind} for field, kind in fields.items()}
        schemas[name] = {"type": "object", "properties": properties}
        post = {"operationId": name, "requestBody": body(name), "responses": {"200": body(name)}}
        paths[f"/{name}"] = {"post": post}
    head = {"openapi": "3.0.3", "info": {"title": "Office", "version": "1"}}
    return json.dumps({**head, "paths": paths, "components": {"schemas": schemas}}, indent=1)


def row(rng: Random) -> tuple[str, str, str]:
    day = f"20{rng.randint(10, 24)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
    return f"{rng.randrange(10**8):08}", f"{rng.randrange(10**6) / 100:.2f}", day


def envelope(name: str, values: tuple[str, str, str]) -> str:
    fields = "<account>{}</account><amount>{}</amount><booked>{}</booked>".format(*values)
    return ENVELOPE.format(f'<{name} xmlns="urn:office">{fields}</{name}>')


def step(call: str, values: Iterable[str], response: str = "state: OPEN") -> str:
    request = 'account: "{}", amount: "{}", booked: "{}"'.format(*values)
    return f"    - call: {call}\n      request: {{{request}}}\n      response: {{{response}}}\n"


def scenarios(rng: Random, numbers: range, operations: int, components: int = 0) -> str:
    """Each has three steps, a variable of its own, and the project's password in reach."""

    def one(number: int) -> str:
        steps = ""
        for _ in range(3):
            component = f"office{rng.randrange(components)}" if components else "office"
            call = f"{component}.{operation(rng.randrange(operations))}"
            steps += step(call, (f"${{holder{number}}}", *row(rng)[1:]))
        return (
            f"  case-{number}:\n    tags: [team-{number % 7}]\n"
            f"    vars: {{holder{number}: '{row(rng)[0]}'}}\n    steps:\n{steps}"
        )

    return "scenarios:\n" + "".join(map(one, numbers))


def head(url: str = NOWHERE, contract: str = "wsdl: office.wsdl") -> str:
    """The start of a project with one component."""
    return (
        "name: office\nvars: {password: open-sesame}\n"
        f"components:\n  office: {{{contract}, endpoint: '{url}'}}\n"
    )


def architecture(rng: Random, count: int, url: str) -> str:
    """The start of a project whose components each have a contract, and two unobserved wires."""
    components = "".join(
        f"  office{at}: {{wsdl: office{at}.wsdl, endpoint: '{url}'}}\n" for at in range(count)
    )
    wires = "".join(
        f"  - {{from: office{at}, to: office{to}}}\n"
        for at in range(count)
        for to in rng.sample(range(at), min(at, 2))
    )
    return f"name: offices\ncomponents:\n{components}wires:\n{wires}"


def from_rows(file: str) -> str:
    own = step(f"office.{operation(0)}", ("${account}", "${amount}", "${booked}"))
    return f"scenarios:\n  rows:\n    samples: {file}\n    steps:\n{own}"


def csv(rng: Random, rows: int) -> str:
    return "account,amount,booked\n" + "".join(",".join(row(rng)) + "\n" for _ in range(rows))


def workbook(rng: Random, rows: int, file: Path) -> None:
    """As Excel saves one: shared strings, and numbers with formats. A library takes far longer."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def links(targets: dict[str, str]) -> str:
        own = "".join(
            f'<Relationship Id="{kind}" Type="{kinds}/{kind}" Target="{target}"/>'
            for kind, target in targets.items()
        )
        space = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{space}">{own}</Relationships>'

    texts = ["account", "amount", "booked", *(row(rng)[0] for _ in range(rows))]
    header = "".join(f'<c r="{"ABC"[at]}1" t="s"><v>{at}</v></c>' for at in range(3))
    cells = "".join(
        f'<row r="{at}"><c r="A{at}" t="s"><v>{at + 1}</v></c>'
        f'<c r="B{at}" s="1"><v>{rng.randrange(10**6) / 100}</v></c>'
        f'<c r="C{at}" s="2"><v>{rng.randint(40_000, 46_000)}</v></c></row>'
        for at in range(2, rows + 2)
    )
    parts = {
        "_rels/.rels": links({"officeDocument": "xl/workbook.xml"}),
        "xl/_rels/workbook.xml.rels": links(
            {"worksheet": "rows.xml", "styles": "styles.xml", "sharedStrings": "sharedStrings.xml"}
        ),
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{kinds}"><sheets>'
        '<sheet name="Rows" sheetId="1" r:id="worksheet"/></sheets></workbook>',
        "xl/styles.xml": f'<styleSheet {main}><cellXfs><xf numFmtId="0"/><xf numFmtId="4"/>'
        '<xf numFmtId="14"/></cellXfs></styleSheet>',
        "xl/sharedStrings.xml": f"<sst {main}>"
        + "".join(f"<si><t>{text}</t></si>" for text in texts)
        + "</sst>",
        "xl/rows.xml": f'<worksheet {main}><sheetData><row r="1">{header}</row>{cells}'
        "</sheetData></worksheet>",
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        for name, text in parts.items():
            package.writestr(name, text)


def machine(rng: Random, operations: int) -> str:
    """Each operation has a limit of its own, and what passes it opens or closes a case."""

    def answer(state: str) -> str:
        return (
            f'<send target="#_caller" event="response"><param name="state" expr="\'{state}\'"/>'
            '<param name="reference" expr="_event.data.account"/></send>'
        )

    def state(name: str, other: str) -> str:
        own = "".join(
            f'<transition event="{event}" cond="_event.data.amount &lt;= {rng.randrange(9000)}"'
            f' target="{other}">{answer(other)}</transition>\n'
            f'<transition event="{event}">{answer("VOID")}</transition>\n'
            for event in map(operation, range(operations))
        )
        return f'<state id="{name}">\n{own}</state>\n'

    return (
        '<scxml xmlns="http://www.w3.org/2005/07/scxml" version="1.0" datamodel="ecmascript">\n'
        f"{state('DONE', 'OPEN')}{state('OPEN', 'DONE')}</scxml>"
    )


def dictionary(rng: Random, blocks: int) -> str:
    shared = "".join(f"setting{at} = {rng.random()}\n" for at in range(30))
    return shared + "".join(
        f"config (site{at}.xml) {{\n  holder = {row(rng)[0]}\n}}\n" for at in range(blocks)
    )


def lcov(rng: Random, samples: int) -> str:
    """Each sample runs some of the hundred lines of three files among twenty."""
    return "".join(
        f"TN:case-{sample}\nSF:src/{file}.c\n"
        + "".join(f"DA:{line},{rng.randrange(2)}\n" for line in range(1, 101))
        + "end_of_record\n"
        for sample in range(samples)
        for file in rng.sample(range(20), 3)
    )


def soapui(rng: Random, cases: int, operations: int) -> str:
    """Suites of twenty cases, each with a property, a script, two requests and a transfer."""
    space = "declare namespace o='urn:office';"

    def own(kind: str, name: str, config: str) -> str:
        return f"<testStep type='{kind}' name='{name}'><config>{config}</config></testStep>\n"

    def request(name: str, account: str) -> str:
        called = operation(rng.randrange(operations))
        text = escape(envelope(called, (account, *row(rng)[1:])))
        return own(
            "request",
            name,
            f"<interface>Office</interface><operation>{called}</operation><request>"
            f"<endpoint>{NOWHERE}</endpoint><request>{text}</request>"
            "<assertion type='Schema Compliance'/><assertion type='XPath Match'><configuration>"
            f"<path>{space} //o:state</path><content>OPEN</content></configuration></assertion>"
            "</request>",
        )

    def case(number: int) -> str:
        script = "testRunner.testCase.setPropertyValue('id', UUID.randomUUID().toString())"
        return (
            f"<testCase name='Case {number}'>{own('groovy', 'Id', f'<script>{script}</script>')}"
            + request("First", "${#TestCase#id}-${#TestCase#holder}")
            + request("Second", f"${{First#Response#{space} //o:reference}}")
            + f"<properties><property><name>holder</name><value>{row(rng)[0]}</value></property>"
            "</properties></testCase>\n"
        )

    suites = "".join(
        f"<testSuite name='Suite {first}'>"
        f"{''.join(map(case, range(first, min(first + 20, cases))))}</testSuite>"
        for first in range(0, cases, 20)
    )
    listed = "".join(
        f"<operation name='{name}' action='{name}'/>" for name in map(operation, range(operations))
    )
    return (
        "<soapui-project xmlns='http://eviware.com/soapui/config' name='Office'>"
        "<interface name='Office' type='wsdl' bindingName='{urn:office}OfficeSoap'>"
        "<definitionCache><part><url>file:/office.wsdl</url>"
        f"<content>{escape(contract(rng, operations))}</content></part></definitionCache>"
        f"{listed}</interface>{suites}</soapui-project>"
    )
