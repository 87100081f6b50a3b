"""Has zeep call `soapstone mock` for each document/literal contract of a corpus.

    mock.py SOAPSTONE CORPUS [--only TEXT] [--operations N]

CORPUS is as for check.py. zeep loads each contract from the mock's own `?wsdl`, and can reach
nothing else. It is given the values of the least request that Soapstone makes for an operation,
writes and sends that itself, and reads the answer strictly.
"""

import argparse
import json
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import zeep
from lxml import etree  # type: ignore[import-untyped]
from zeep import xsd
from zeep.wsdl.bindings.soap import SoapBinding

XSI = "{http://www.w3.org/2001/XMLSchema-instance}"

# zeep lets PayPal's `<any namespace="##local">` take an element of any namespace, and then misses
# that element in a valid answer.
KNOWN = ("paypal-paypalsvc", "XMLParseError")


class Confined(zeep.Transport):
    def __init__(self, origin: str) -> None:
        super().__init__(timeout=60, operation_timeout=60)  # type: ignore[no-untyped-call]
        self.session.trust_env = False
        self.origin = origin

    def load(self, url: str) -> Any:
        if not url.startswith(self.origin):
            raise OSError(f"the contract leads away from the mock, to {url}")
        return super().load(url)  # type: ignore[no-untyped-call]


def value(client: Any, kind: Any, element: Any) -> Any:
    """What zeep must be given to write this element."""
    if named := element.get(f"{XSI}type"):
        prefix, _, local = named.rpartition(":")
        kind = client.get_type(etree.QName(element.nsmap.get(prefix or None), local))
    if not isinstance(kind, xsd.ComplexType):
        return kind.pythonvalue(element.text or "")
    fields, named = {}, [getattr(member, "qname", None) for _, member in kind.elements]
    for name, attribute in kind.attributes:
        if (text := element.get(getattr(attribute, "qname", None) or name)) is not None:
            fields[name] = attribute.type.pythonvalue(text)
    for name, member in kind.elements:
        if isinstance(member, xsd.Any):
            items = [one for one in element if one.tag not in named]
        elif name == "_value_1" and not isinstance(member.type, xsd.ComplexType):
            items = [member.type.pythonvalue(element.text or "")]
        else:
            items = [value(client, member.type, one) for one in element if one.tag == member.qname]
        if items:
            fields[name] = items if member.accepts_multiple else items[0]
    return kind(**fields)


def call(client: Any, binding: Any, name: str, sample: bytes, url: str) -> None:
    message, body = binding.get(name).input, etree.fromstring(sample).find("{*}Body")
    assert body is not None
    arguments, fields = [], {}
    if message.body and len(body):
        given = value(client, message.body.type, body if message._is_body_wrapped else body[0])
        if isinstance(given, xsd.CompoundValue):
            fields = {key: own for key, own in given.__values__.items() if own not in (None, [])}
        else:
            arguments = [given]
    binding.send(client, {"address": url}, name, arguments, fields)


def check(soapstone: str, folder: Path, most: int) -> tuple[int, list[str]]:
    """Gives how many calls were answered, and what went wrong."""
    warnings.simplefilter("ignore")
    wsdl = str(folder / json.loads((folder / "expected.json").read_text())["entry"])
    command = [soapstone, "mock", wsdl, "--offline", "--listen", "0"]
    answered, failures = 0, []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as mock:
        try:
            assert mock.stdout
            url = mock.stdout.readline().split()[-1]
            client: Any = zeep.Client(f"{url}?wsdl", transport=Confined(url))  # type: ignore[no-untyped-call]
            for service in client.wsdl.services.values():
                addresses = {port.binding_options["address"] for port in service.ports.values()}
                failures += [f"a port is at {address}" for address in addresses - {url}]
            documents = client.wsdl._definitions.values()
            bindings = [one for own in documents for one in own.bindings.values() if one.all()]
            # The first binding to each version of SOAP.
            for kind, binding in {type(one): one for one in reversed(bindings)}.items():
                if not issubclass(kind, SoapBinding):
                    continue
                names = [name for name, one in binding.all().items() if one.style != "rpc"]
                for name in names[:: max(1, len(names) // most)][:most]:
                    words = ["sample", wsdl, name, "--offline", "--binding", binding.name.localname]
                    sample = subprocess.run([soapstone, *words], capture_output=True).stdout
                    try:
                        call(client, binding, name, sample, url)
                        answered += 1
                    except Exception as error:
                        failures.append(f"{binding.name.localname}.{name}: {error!r}")
        except Exception as error:
            failures.append(repr(error))
        finally:
            mock.terminate()
    return answered, [f"{folder.name}: {failure[:500]}" for failure in failures]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("soapstone")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", default="", help="check the contracts with this in their name")
    parser.add_argument("--operations", type=int, default=3, help="how many to call of a binding")
    arguments = parser.parse_args()
    folders = []
    for path in sorted(arguments.corpus.glob("wsdl/*/expected.json")):
        expected = json.loads(path.read_text())
        is_wanted = expected["zeep_loads"] and "document/literal" in expected["styles"]
        # zeep knows no binding to JMS, and so none of its operations.
        is_wanted = is_wanted and expected.get("zeep_operations_differ") != expected["operations"]
        folders += [path.parent] if is_wanted and arguments.only in path.parent.name else []
    with ProcessPoolExecutor(3) as pool:
        jobs = [
            pool.submit(check, arguments.soapstone, one, arguments.operations) for one in folders
        ]
    results = [job.result() for job in jobs]
    failures = [failure for _, own in results for failure in own]
    failures += [
        f"{folder.name}: nothing was called"
        for folder, (answered, own) in zip(folders, results, strict=True)
        if not answered and not own
    ]
    known = [failure for failure in failures if all(word in failure for word in KNOWN)]
    failures = [failure for failure in failures if failure not in known]
    for failure in failures:
        print(failure)
    print(f"note: zeep misreads {len(known)} valid answers of {KNOWN[0]}")
    answered = sum(count for count, _ in results)
    print(f"zeep: {answered} calls answered in {len(folders)} contracts, {len(failures)} failures")
    return 0 if answered and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
