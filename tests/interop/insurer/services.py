"""An insurer on spyne. `quotes` asks `rating`, which asks `claims`, each through zeep.

    services.py SERVICE PORT [--provider URL] [--fault NAME]

A caller reads its provider's WSDL from the URL, and then trusts the address in it.
"""

import argparse
import functools
import threading
from decimal import Decimal as Money
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import zeep
from spyne import (
    Application,
    Array,
    ComplexModel,
    Decimal,
    Fault,
    Integer,
    ServiceBase,
    Unicode,
    rpc,
)
from spyne.protocol.soap import Soap11, Soap12
from spyne.server.wsgi import WsgiApplication

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("service", choices=["quotes", "rating", "claims"])
parser.add_argument("port", type=int)
parser.add_argument("--provider")
parser.add_argument("--fault", default="none")
ARGUMENTS = parser.parse_args()

CLAIMS: dict[str, list[Money]] = {}
LOOKUPS: dict[str, int] = {}


@functools.cache
def provider() -> Any:
    return zeep.Client(
        f"{ARGUMENTS.provider}?wsdl", transport=zeep.Transport(operation_timeout=2)
    ).service


def has(fault: str, customer: str) -> bool:
    return bool(ARGUMENTS.fault == fault and customer == "C3")


class History(ComplexModel):
    __namespace__ = "urn:example:insurer:types"
    _type_info = (("count", Integer), ("amounts", Array(Decimal)))


class Claims(ServiceBase):
    @rpc(Unicode, _returns=History)
    def history(self, customer: str) -> History:
        if has("hang", customer):
            threading.Event().wait()
        if has("crash", customer):
            raise KeyError(customer)
        LOOKUPS[customer] = LOOKUPS.get(customer, 0) + (0 if has("unlogged", customer) else 1)
        amounts = CLAIMS.get(customer, [])
        return History(count=len(amounts) + has("miscount", customer), amounts=amounts)

    @rpc(Unicode, Array(Decimal))
    def setClaims(self, customer: str, amounts: list[Money]) -> None:
        CLAIMS[customer] = list(amounts)

    @rpc(Unicode, _returns=Integer)
    def lookups(self, customer: str) -> int:
        return LOOKUPS.get(customer, 0)

    @rpc()
    def reset(self) -> None:
        CLAIMS.clear()
        LOOKUPS.clear()


class Rating(ServiceBase):
    @rpc(Unicode, _returns=Decimal)
    def factor(self, customer: str) -> Money:
        if has("skip", customer):
            return Money("1.2")
        if has("twice", customer):
            provider().history(customer)
        return 1 + Money(provider().history(customer)["count"]) / (
            5 if has("overrate", customer) else 10
        )


class Quotes(ServiceBase):
    @rpc(Unicode, Decimal, _returns=Decimal)
    def quote(self, customer: str, cover: Money) -> Money:
        if cover > 1_000_000:
            raise Fault("Client.TooHigh", "the cover is too high")
        factor: Money = provider().factor(
            customer.lower() if has("lowercase", customer) else customer
        )
        return cover * factor / 100 + (1 if has("surcharge", customer) else 0)


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class Quiet(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


SERVICE, PROTOCOL = {
    "quotes": (Quotes, Soap11),
    "rating": (Rating, Soap12),
    "claims": (Claims, Soap11),
}[ARGUMENTS.service]
APPLICATION = Application(
    [SERVICE],
    f"urn:example:insurer:{ARGUMENTS.service}",
    in_protocol=PROTOCOL(validator="lxml"),
    out_protocol=PROTOCOL(),
)
make_server(
    "127.0.0.1", ARGUMENTS.port, WsgiApplication(APPLICATION), Server, Quiet
).serve_forever()
