"""Writes a contract's documents in another way that means the same."""

import random
import re
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from libxml2 import WSDL, XS
from lxml import etree  # type: ignore[import-untyped]

Element = Any
XML = "http://www.w3.org/XML/1998/namespace"
# The attributes that hold prefixed names.
NAMES = {"type", "base", "ref", "itemType", "memberTypes", "substitutionGroup", "refer"}
NAMES |= {"element", "message", "binding", "interface", "extends", "arrayType"}
# The children that may change places, by their parent.
FREE = {
    f"{XS}schema": {"element", "attribute", "complexType", "simpleType", "group", "attributeGroup"},
    f"{XS}choice": {"element", "sequence", "group"},
    f"{XS}all": {"element"},
    f"{XS}restriction": {"enumeration"},
    f"{XS}complexType": {"attribute"},
    f"{XS}extension": {"attribute"},
    f"{WSDL}definitions": {"message", "portType", "binding", "service"},
    f"{WSDL}portType": {"operation"},
    f"{WSDL}binding": {"operation"},
    f"{WSDL}service": {"port"},
}


def documents(folder: Path) -> dict[Path, Element]:
    """The root of each WSDL and schema in a folder."""
    roots = {}
    for path in sorted(one for one in folder.rglob("*") if one.is_file()):
        try:
            parser = etree.XMLParser(no_network=True, remove_comments=True, remove_pis=True)
            roots[path] = etree.parse(path, parser).getroot()
        except etree.XMLSyntaxError:
            continue
    return roots


class Writer:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.prefixes = {XML: "xml"}

    def name(self, namespace: str | None, local: str) -> str:
        if not namespace:
            return local
        prefix = self.prefixes.setdefault(namespace, f"p{len(self.prefixes)}x")
        return f"{prefix}:{local}"

    def value(self, element: Element, key: str, text: str) -> str:
        def renamed(found: re.Match[str]) -> str:
            prefix, _, local = found[0].rpartition(":")
            namespace = element.nsmap.get(prefix or None)
            return self.name(namespace, local) if namespace else found[0]

        is_media_type = key == "type" and "/" in text
        is_listed_name = key == "value" and element.getparent().get("base", "").endswith("QName")
        if (key in NAMES and not is_media_type and not text.startswith("#")) or is_listed_name:
            return re.sub(r"(?<![\w\[,])([\w.-]+:)?[^\W\d][\w.-]*", renamed, text)
        return re.sub(r"[\w.-]+:[\w*][\w.-]*", renamed, text) if key == "xpath" else text

    def children(self, element: Element) -> list[Element]:
        children = [one for one in element if isinstance(one.tag, str)]
        tags = FREE.get(element.tag, set())
        places = [at for at, one in enumerate(children) if etree.QName(one).localname in tags]
        free = [children[at] for at in places]
        names = [(one.tag, one.get("name")) for one in free if one.get("name")]
        # Of two with one name, the first counts or the order tells them apart.
        if len(set(names)) == len(names):
            for at, one in zip(places, self.rng.sample(free, len(free)), strict=True):
                children[at] = one
        return [one for one in children if etree.QName(one).localname != "annotation"]

    def write(self, element: Element, out: list[str]) -> None:
        own = etree.QName(element)
        tag = self.name(own.namespace, own.localname)
        out += ["<", tag, ""]
        for key, text in self.rng.sample(element.items(), len(element.items())):
            name = etree.QName(key)
            value = self.value(element, name.localname, text)
            out.append(f"\n\t{self.name(name.namespace, name.localname)} = {quoteattr(value)}")
            # Any other value with a colon may be a name too, so its prefix stays declared.
            prefix = text.partition(":")[0]
            if name.localname in ("value", "fixed", "default") and prefix in element.nsmap:
                out.append(f" xmlns:{prefix}={quoteattr(element.nsmap[prefix])}")
        out += [">", escape((element.text or "").strip())]
        for child in self.children(element):
            out.append(self.rng.choice(["", "\n", "\n<!-- é -->  "]))
            self.write(child, out)
        out.append(f"</{tag}>")


def reformat(folder: Path, rng: random.Random) -> None:
    """Changes prefixes, order, white space, comments, annotations and encoding, in place."""
    for path, root in documents(folder).items():
        writer, out = Writer(rng), list[str]()
        writer.write(root, out)
        declared = list(writer.prefixes.items())[1:]
        out[2] = "".join(f" xmlns:{prefix}={quoteattr(name)}" for name, prefix in declared)
        label, codec = rng.choice([("UTF-8", "utf-8-sig"), ("UTF-16", "utf-16")])
        text = f'<?xml version="1.0" encoding="{label}"?>\n' + "".join(out)
        path.write_bytes(text.replace("\n", rng.choice(["\n", "\r\n"])).encode(codec))
