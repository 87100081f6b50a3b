"""An independent judge of samples: a contract's own schemas, compiled by libxml2."""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lxml import etree  # type: ignore[import-untyped]

XS = "{http://www.w3.org/2001/XMLSchema}"
WSDL = "{http://schemas.xmlsoap.org/wsdl/}"
PARTS = "urn:parts"
Element = Any


def qualified(element: Element, attribute: str) -> tuple[str, str]:
    prefix, _, local = element.get(attribute).strip().rpartition(":")
    return element.nsmap.get(prefix or None, ""), local


class Judge:
    """`schema` is None where libxml2 cannot compile the contract's schemas."""

    def __init__(self, entry: Path) -> None:
        self.roots: dict[Path, Element] = {}
        self.read(entry.resolve())
        # The types of rpc parts, by the names of the part and of its wrapper.
        self.parts: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
        messages = {one.get("name"): one for one in self.all(f"{WSDL}message")}
        for operation in self.all(f"{WSDL}portType/{WSDL}operation"):
            for direction, suffix in (("input", ""), ("output", "Response")):
                for used in operation.findall(WSDL + direction):
                    for part in messages.get(qualified(used, "message")[1], []):
                        if part.tag == f"{WSDL}part" and part.get("type"):
                            for wrapper in (operation.get("name") + suffix, "Body"):
                                self.parts[wrapper, part.get("name")].add(qualified(part, "type"))
        for part in self.all(f"{WSDL}message/{WSDL}part[@type]"):
            self.parts["Header", part.get("name")].add(qualified(part, "type"))
        self.types = sorted(set().union(*self.parts.values()))
        with tempfile.TemporaryDirectory() as folder:
            try:
                self.schema = etree.XMLSchema(etree.parse(self.write(Path(folder))))
            except etree.XMLSchemaParseError:
                self.schema = None

    def all(self, path: str) -> list[Element]:
        return [found for root in self.roots.values() for found in root.findall(path)]

    def read(self, path: Path) -> None:
        if path in self.roots or not path.is_file():
            return
        self.roots[path] = root = etree.parse(path, etree.XMLParser(no_network=True)).getroot()
        for link in root.iter("{*}import", "{*}include", "{*}redefine"):
            location = link.get("schemaLocation") or link.get("location") or ""
            target = (path.parent / unquote(location).replace("\\", "/")).resolve()
            link.set("target", str(target))
            self.read(target)

    def write(self, folder: Path) -> Path:
        """libxml2 imports each namespace once, so each gets one file that includes all of it."""
        schemas = [
            (path, one) for path, root in self.roots.items() for one in root.iter(f"{XS}schema")
        ]
        files = {path: folder / f"{at}.xsd" for at, (path, _) in enumerate(schemas)}
        included = {
            Path(link.get("target"))
            for _, schema in schemas
            for link in schema.iter(f"{XS}include", f"{XS}redefine")
        }
        hubs: dict[str, Element] = {}
        names = sorted({schema.get("targetNamespace", "") for _, schema in schemas})

        def imports(holder: Element, own: str) -> None:
            for at, name in enumerate(names):
                if name != own:
                    link = etree.Element(f"{XS}import", schemaLocation=f"hub{at}.xsd")
                    link.attrib.update({"namespace": name} if name else {})
                    holder.insert(0, link)

        for name in [*names, PARTS]:
            hubs[name] = etree.Element(f"{XS}schema", {"targetNamespace": name} if name else {})
        for at, (path, original) in enumerate(schemas):
            schema, own = (
                etree.fromstring(etree.tostring(original)),
                original.get("targetNamespace", ""),
            )
            for link in schema.findall(f"{XS}import"):
                schema.remove(link)
            for link in schema.iter(f"{XS}include", f"{XS}redefine"):
                link.set("schemaLocation", files.get(Path(link.attrib.pop("target")), folder).name)
            if own or path not in included:
                imports(schema, own)
            if path not in included:
                etree.SubElement(hubs[own], f"{XS}include", schemaLocation=f"{at}.xsd")
            (folder / f"{at}.xsd").write_bytes(etree.tostring(schema))
        imports(hubs[PARTS], PARTS)
        for at, (namespace, local) in enumerate(self.types):
            kind = {"name": f"type{at}", "type": f"t:{local}" if namespace else local}
            etree.SubElement(hubs[PARTS], f"{XS}element", kind, {"t": namespace or PARTS})
        for at, hub in enumerate(hubs.values()):
            (folder / f"hub{at}.xsd").write_bytes(etree.tostring(hub))
        return folder / f"hub{len(names)}.xsd"

    def flaw(self, envelope: bytes, is_rpc: bool) -> str | None:
        """The first thing that is invalid in the header entries and the body's parts."""
        holders = list(etree.fromstring(envelope))
        if is_rpc:
            holders[-1] = holders[-1][0]
        for holder in holders:
            for part in holder:
                attempts = []
                for kind in self.parts.get((etree.QName(holder).localname, part.tag), ()):
                    attempts.append(etree.fromstring(etree.tostring(part)))
                    attempts[-1].tag = f"{{{PARTS}}}type{self.types.index(kind)}"
                if not any(self.schema.validate(one) for one in attempts or [part]):
                    return str(self.schema.error_log.last_error.message)
        return None
