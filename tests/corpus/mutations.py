"""Changes to a schema, and to a message, for diff.py.

A mutation is given one element of a schema, where it applies. By the way that it is
made it is `wider` (safe for requests), `narrower` (safe for responses), the `same` or `other`.
"""

import copy
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from libxml2 import XS, qualified
from lxml import etree  # type: ignore[import-untyped]

Element = Any
Edit = Callable[[Element, random.Random], object]
NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"
WIDER = {"int": "long", "long": "integer", "short": "int", "integer": "decimal", "float": "double"}
WIDER |= {"unsignedInt": "long", "boolean": "string", "date": "string", "dateTime": "string"}
FACETS = {
    "string": [("maxLength", "3"), ("minLength", "5"), ("pattern", "[a-z]+"), ("enumeration", "A")],
    "int": [("maxInclusive", "0"), ("minExclusive", "1"), ("totalDigits", "2")],
    "decimal": [("fractionDigits", "1"), ("minInclusive", "0")],
}
TEXTS = ["", "0", "-1", "2", "1.25", "999", "3000000000", "1e3", "true", "text", " a ", "A1", "Zz9"]
TEXTS += ["2025-01-31", "2025-01-31T12:00:00Z", "x" * 41, "x" * 300]


@dataclass(frozen=True)
class Mutation:
    name: str
    kind: str
    applies: Callable[[Element], object]
    edit: Edit


def tag(node: Element) -> str:
    return str(etree.QName(node).localname)


def is_local(node: Element) -> bool:
    return tag(node) == "element" and tag(node.getparent()) in ("sequence", "choice", "all")


def is_in_sequence(node: Element) -> bool:
    return is_local(node) and tag(node.getparent()) == "sequence"


def is_optional(node: Element) -> bool:
    return is_in_sequence(node) and node.get("minOccurs") == "0"


def is_needed(node: Element) -> bool:
    return is_in_sequence(node) and node.get("minOccurs", "1") == "1"


def is_attribute(node: Element, use: str) -> bool:
    is_own = tag(node) == "attribute" and tag(node.getparent()) != "schema"
    return is_own and node.get("use", "optional") == use and node.get("default") is None


def is_content(node: Element) -> bool:
    return tag(node) == "sequence" and tag(node.getparent()) == "complexType" and len(node) > 0


def builtin(node: Element) -> str:
    is_plain = node.get("type") and node.get("default") is None and node.get("fixed") is None
    namespace, local = qualified(node, "type") if is_plain else ("", "")
    return local if f"{{{namespace}}}" == XS else ""


def xs(node: Element, local: str) -> str:
    return f"{node.prefix}:{local}" if node.prefix else local


def sets(**attributes: str) -> Edit:
    return lambda node, _: node.attrib.update(attributes)


def retype(local: str) -> Edit:
    return lambda node, _: node.set("type", xs(node, local))


def adds(local: str, **attributes: str) -> Edit:
    def add(node: Element, _: random.Random) -> None:
        node.addnext(etree.Element(XS + local, attributes))
        if local in ("element", "attribute"):
            node.getnext().attrib.update({"name": "added", "type": xs(node.getnext(), "int")})

    return add


def remove(node: Element, _: random.Random) -> None:
    node.getparent().remove(node)


def renames(local: str) -> Edit:
    return lambda node, _: setattr(node, "tag", XS + local)


def restrict(node: Element, rng: random.Random) -> None:
    facet, value = rng.choice(FACETS[builtin(node)])
    inner = etree.SubElement(node, f"{XS}simpleType")
    base = etree.SubElement(inner, f"{XS}restriction", base=node.attrib.pop("type"))
    etree.SubElement(base, XS + facet, value=value)


def shift(by: int) -> Edit:
    return lambda node, _: node.set("value", str(int(node.get("value")) + by))


def is_upper_limit(node: Element) -> bool:
    is_limit = tag(node) in ("maxLength", "maxInclusive", "totalDigits")
    return is_limit and node.get("value").isdigit() and int(node.get("value")) > 1


def has_twin(node: Element) -> bool:
    return node.getnext() is not None and node.getnext().tag == node.tag


def wrap(node: Element, _: random.Random) -> None:
    node.addprevious(etree.Element(f"{XS}sequence"))
    node.getprevious().append(node)


def schema_of(node: Element) -> Element:
    return next(node.iterancestors(f"{XS}schema"))


def own_prefix(node: Element) -> str | None:
    """What stands before a name of the node's own schema."""
    namespace = schema_of(node).get("targetNamespace")
    found = [prefix for prefix, name in schema_of(node).nsmap.items() if name == namespace]
    return (f"{found[0]}:" if found[0] else "") if found else None


def hoist(node: Element, _: random.Random) -> None:
    """Gives a type that is defined in place a name."""
    node.getparent().set("type", f"{own_prefix(node)}Hoisted")
    node.set("name", "Hoisted")
    schema_of(node).append(node)


def group(node: Element, _: random.Random) -> None:
    node.addprevious(etree.Element(f"{XS}group", ref=f"{own_prefix(node)}Grouped"))
    etree.SubElement(schema_of(node), f"{XS}group", name="Grouped").append(node)


def derive(node: Element, _: random.Random) -> None:
    subtype = etree.SubElement(schema_of(node), f"{XS}complexType", name="Derived")
    base = f"{own_prefix(node)}{node.get('name')}"
    etree.SubElement(etree.SubElement(subtype, f"{XS}complexContent"), f"{XS}extension", base=base)


def is_movable(node: Element) -> bool:
    return own_prefix(node) is not None and node.nsmap == schema_of(node).nsmap


def is_named_type(node: Element) -> bool:
    return tag(node) == "complexType" and bool(node.get("name")) and is_movable(node)


def flip_form(node: Element, _: random.Random) -> None:
    form = node.get("form", schema_of(node).get("elementFormDefault"))
    node.set("form", "unqualified" if form == "qualified" else "qualified")


KINDS: dict[str, list[tuple[str, Callable[[Element], object], Edit]]] = {
    "wider": [
        ("optional", is_needed, sets(minOccurs="0")),
        ("unbounded", is_in_sequence, sets(maxOccurs="unbounded")),
        ("new optional element", is_in_sequence, adds("element", minOccurs="0")),
        ("new branch", lambda n: is_local(n) and tag(n.getparent()) == "choice", adds("element")),
        ("nillable", lambda n: is_local(n) and n.get("name"), sets(nillable="true")),
        ("wider type", lambda n: builtin(n) in WIDER, lambda n, r: retype(WIDER[builtin(n)])(n, r)),
        ("new value", lambda n: tag(n) == "enumeration", adds("enumeration", value="77")),
        ("no facet", lambda n: tag(n) in ("maxLength", "minLength", "maxInclusive"), remove),
        ("higher limit", is_upper_limit, shift(1)),
        ("other pattern too", lambda n: tag(n) == "pattern", adds("pattern", value="Z+")),
        ("optional attribute", lambda n: is_attribute(n, "required"), sets(use="optional")),
        ("new attribute", is_content, adds("attribute")),
        ("any attribute", is_content, adds("anyAttribute", processContents="skip")),
        (
            "any element",
            is_in_sequence,
            adds("any", namespace="urn:x", minOccurs="0", processContents="skip"),
        ),
        ("any order", is_content, renames("all")),
        ("repeated sequence", is_content, sets(maxOccurs="2")),
        ("mixed", is_content, lambda n, _: n.getparent().set("mixed", "true")),
        ("new subtype", is_named_type, derive),
    ],
    "narrower": [
        ("required", is_optional, sets(minOccurs="1")),
        ("single", lambda n: is_local(n) and n.get("maxOccurs", "1") != "1", sets(maxOccurs="1")),
        ("no optional element", is_optional, remove),
        ("not nillable", lambda n: n.get("nillable") == "true", sets(nillable="false")),
        ("narrower type", lambda n: builtin(n) in ("string", "long", "decimal"), retype("int")),
        ("new facet", lambda n: builtin(n) in FACETS, restrict),
        ("lost value", lambda n: tag(n) == "enumeration" and has_twin(n), remove),
        ("lower limit", is_upper_limit, shift(-1)),
        ("required attribute", lambda n: is_attribute(n, "optional"), sets(use="required")),
        ("no attribute", lambda n: is_attribute(n, "optional"), remove),
        ("no wildcard", lambda n: tag(n) == "any" and n.get("minOccurs") == "0", remove),
        ("fixed", lambda n: builtin(n) == "string", sets(fixed="A")),
        ("abstract", is_named_type, sets(abstract="true")),
        ("in order", lambda n: tag(n) == "all", renames("sequence")),
    ],
    "other": [
        ("renamed", lambda n: is_local(n) and n.get("name"), sets(name="renamed")),
        (
            "swapped",
            lambda n: is_in_sequence(n) and has_twin(n),
            lambda n, _: n.addprevious(n.getnext()),
        ),
        ("new required element", is_in_sequence, adds("element")),
        ("new required attribute", is_content, adds("attribute", use="required")),
        ("no required element", is_needed, remove),
        ("choice", is_content, renames("choice")),
        ("other type", builtin, retype("gYear")),
        ("other form", lambda n: is_local(n) and n.get("name"), flip_form),
        ("other pattern", lambda n: tag(n) == "pattern", sets(value="[A-Z0-9]{2,9}")),
    ],
    "same": [
        ("nested", is_in_sequence, wrap),
        ("named", lambda n: tag(n) == "complexType" and not n.get("name") and is_movable(n), hoist),
        ("grouped", lambda n: is_content(n) and not n.attrib and is_movable(n), group),
    ],
}
MUTATIONS = [Mutation(one[0], kind, *one[1:]) for kind, own in KINDS.items() for one in own]


def neighbours(envelope: bytes, names: set[str], texts: list[str]) -> Iterator[bytes]:
    """Messages that differ a little from one, at elements of these names. Few may be valid."""
    root = etree.fromstring(envelope)
    inner = [
        one for one in root.iter("{*}*") if tag(one) in names and len(list(one.iterancestors())) > 1
    ]

    def sets_text(text: str) -> Callable[[Element], object]:
        return lambda node: setattr(node, "text", text)

    def nil(node: Element) -> None:
        node.text, node[:] = None, []
        node.set(NIL, "true")

    def repeat(node: Element, more: int) -> None:
        for _ in range(more):
            node.addnext(copy.deepcopy(node))

    for own in inner[:3]:
        edits: list[Callable[[Element], object]] = [
            nil,
            *map(sets_text, texts[: 1 if len(own) else 99]),
        ]
        edits += [
            lambda n: n.getparent().remove(n),
            lambda n: repeat(n, 1),
            lambda n: repeat(n, 11),
        ]
        edits += [lambda n: n.getparent().insert(0, n), lambda n: n.extend(copy.deepcopy(n[:]))]
        edits += [lambda n: n.attrib.clear(), lambda n: n.set("other", "1"), sets_text("text")]
        edits += [lambda n: n.extend(n[::-1]), lambda n: etree.SubElement(n, "{urn:x}other")]
        for edit in edits:
            twin = copy.deepcopy(root)
            edit(twin.getroottree().find(root.getroottree().getelementpath(own)))
            yield etree.tostring(twin)
