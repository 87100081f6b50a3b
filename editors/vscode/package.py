"""Packages the extension: `python3 editors/vscode/package.py [FILE]` writes a .vsix."""

import json
import sys
import zipfile
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

HERE = Path(__file__).resolve().parent
TYPES = {
    ".js": "application/javascript",
    ".json": "application/json",
    ".md": "text/markdown",
    ".txt": "text/plain",
    ".vsixmanifest": "text/xml",
}
ASSETS = {
    "Microsoft.VisualStudio.Code.Manifest": "package.json",
    "Microsoft.VisualStudio.Services.Content.Details": "README.md",
    "Microsoft.VisualStudio.Services.Content.License": "LICENSE.txt",
}


def manifest() -> Element:
    package = json.loads((HERE / "package.json").read_bytes())
    namespace = "http://schemas.microsoft.com/developer/vsx-schema/2011"
    root = Element("PackageManifest", Version="2.0.0", xmlns=namespace)
    about = SubElement(root, "Metadata")
    identity = {key.title(): package[key] for key in ("version", "publisher")}
    SubElement(about, "Identity", identity, Id=package["name"], Language="en-US")
    SubElement(about, "DisplayName").text = package["displayName"]
    SubElement(about, "Description").text = package["description"]
    engine = {"Id": "Microsoft.VisualStudio.Code.Engine", "Value": package["engines"]["vscode"]}
    SubElement(SubElement(about, "Properties"), "Property", engine)
    target = SubElement(root, "Installation")
    SubElement(target, "InstallationTarget", Id="Microsoft.VisualStudio.Code")
    SubElement(root, "Dependencies")
    assets = SubElement(root, "Assets")
    for kind, name in ASSETS.items():
        SubElement(assets, "Asset", Type=kind, Path=f"extension/{name}", Addressable="true")
    return root


def content_types() -> Element:
    root = Element("Types", xmlns="http://schemas.openxmlformats.org/package/2006/content-types")
    for suffix, kind in TYPES.items():
        SubElement(root, "Default", Extension=suffix, ContentType=kind)
    return root


def write(out: Path) -> None:
    own = [HERE / "package.json", *sorted(HERE.glob("src/**/*.js"))]
    files = {path.relative_to(HERE).as_posix(): path for path in own}
    files |= {"README.md": HERE / "README.md", "LICENSE.txt": HERE.parents[1] / "LICENSE"}
    parts = {"extension.vsixmanifest": manifest(), "[Content_Types].xml": content_types()}
    contents = {name: tostring(part, "utf-8", xml_declaration=True) for name, part in parts.items()}
    contents |= {f"extension/{name}": path.read_bytes() for name, path in files.items()}
    out.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in contents.items():
            # With no date of its own, the same sources give the same file.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    vsix = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE.parents[1] / "target/soapstone.vsix"
    write(vsix)
    print(vsix)
