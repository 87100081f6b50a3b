"""A hotel on spyne, with a bug planted in each operation, or with all of them mended.

service.py PORT [--mended] [--validator lxml|soft]
"""

import argparse
import datetime
import logging
from decimal import Decimal as Money
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from xml.dom.minidom import parseString
from xml.sax.saxutils import escape

from spyne import (
    Application,
    Array,
    Boolean,
    ByteArray,
    ComplexModel,
    Date,
    DateTime,
    Decimal,
    Double,
    Fault,
    Integer,
    Integer32,
    ServiceBase,
    Unicode,
    rpc,
)
from spyne.protocol.soap import Soap11
from spyne.server.wsgi import WsgiApplication

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("port", type=int)
parser.add_argument("--mended", action="store_true")
parser.add_argument("--validator", default="lxml")
ARGUMENTS = parser.parse_args()
MENDED = ARGUMENTS.mended
MUST = {"min_occurs": 1, "nillable": False}
TNS = "urn:example:hotel"
if MENDED:
    # Spyne's own soft validator crashes on NaN.
    Double.validate_native = staticmethod(lambda cls, value: True)


class Guest(ComplexModel):
    __namespace__ = TNS
    name = Unicode(max_len=40, **MUST)
    nickname = Unicode(max_len=20, nillable=False)
    age = Integer(ge=0, le=120, min_occurs=1, nillable=True)


class Payment(ComplexModel):
    __namespace__ = TNS
    amount = Decimal(ge=1, le=5000, **MUST)


class Voucher(Payment):
    __namespace__ = TNS
    code = Unicode(pattern="[A-Z]{3}[0-9]{2,5}", **MUST)


def need(*values: Any) -> None:
    if any(value is None for value in values):
        raise Fault("Client.Missing", "a value is missing")


class Hotel(ServiceBase):
    @rpc(Decimal(ge=0, le=9999, **MUST), Integer(ge=0, le=8, **MUST), _returns=Unicode)
    def split_bill(ctx, total, guests):
        if MENDED and guests == 0:
            raise Fault("Client.NoGuests", "no one pays")
        return str(total / guests)

    @rpc(Integer(ge=1, le=12, **MUST), _returns=Integer)
    def season_rate(ctx, month):
        return list(range(80, 92))[month - 1 if MENDED else month]

    @rpc(Unicode(values=["single", "double", "twin", "family", "suite"], **MUST), _returns=Integer)
    def room_price(ctx, kind):
        prices = {"single": 1, "double": 2, "twin": 2, "suite": 9}
        return (prices | {"family": 4} if MENDED else prices)[kind]

    @rpc(Guest.customize(**MUST), _returns=Unicode)
    def greet(ctx, guest):
        return ((guest.nickname or "") if MENDED else guest.nickname).title()

    @rpc(Guest.customize(**MUST), _returns=Boolean)
    def is_adult(ctx, guest):
        if MENDED:
            need(guest.age)
        return guest.age >= 18

    @rpc(Unicode(**MUST), _returns=Unicode)
    def initial(ctx, name):
        return (name or "")[:1] if MENDED else name[0]

    @rpc(Unicode(**MUST), _returns=Boolean)
    def print_card(ctx, text):
        return bool(parseString(f"<card>{escape(text or '') if MENDED else text}</card>"))

    @rpc(Unicode(**MUST), _returns=Integer)
    def door_sign(ctx, text):
        return len((text or "").encode("utf-8" if MENDED else "latin-1"))

    @rpc(Unicode(**MUST), _returns=Integer)
    def find_guest(ctx, name):
        if not MENDED and (name or "").count("'") % 2:
            raise RuntimeError("syntax error in SQL")
        return 0

    @rpc(Unicode(max_len=200, **MUST), _returns=Boolean)
    def leave_note(ctx, note):
        if not MENDED and len(note or "") > 128:
            raise RuntimeError("the value is too long for its column")
        return True

    @rpc(Date(**MUST), _returns=Integer)
    def anniversary(ctx, day):
        return day.replace(year=2024 if MENDED else 2031).month

    @rpc(DateTime(**MUST), _returns=Boolean)
    def is_past(ctx, moment):
        if MENDED:
            return moment.year < 2020
        return moment < datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)

    @rpc(Integer32(**MUST), _returns=Integer32)
    def add_points(ctx, points):
        return min(points + 100, 2**31 - 1) if MENDED else points + 100

    @rpc(Double(**MUST), _returns=Unicode)
    def room_side(ctx, area):
        if MENDED and not area >= 0:
            raise Fault("Client.Area", "an area is not negative")
        return format(area**0.5, "%")

    @rpc(Array(Integer(ge=1, le=5, nillable=False), **MUST), _returns=Unicode)
    def mean_rating(ctx, stars):
        if MENDED and not stars:
            return "none"
        return str(sum(stars) / len(stars))

    @rpc(Unicode(max_occurs=6, **MUST), _returns=Integer)
    def book_extras(ctx, extra):
        return [0, 5, 9, 12, 14, 15, 16][: 7 if MENDED else 6][len(extra)]

    @rpc(
        Unicode(values=["EUR", "USD", "JPY"], **MUST),
        Unicode(values=["card", "cash", "transfer"], **MUST),
        Boolean(**MUST),
        _returns=Integer,
    )
    def fee(ctx, currency, method, express):
        if not MENDED and (currency, method) == ("JPY", "transfer"):
            raise RuntimeError("no such bank")
        return int(express)

    @rpc(Payment.customize(**MUST), _returns=Unicode)
    def pay(ctx, payment):
        kinds = {"Payment": "paid"} | ({"Voucher": "redeemed"} if MENDED else {})
        return kinds[payment.get_type_name()]

    @rpc(Integer(ge=1, le=30, **MUST), _returns=Unicode(values=["short", "long"]))
    def stay_class(ctx, nights):
        return "short" if nights < 7 else "long" if MENDED or nights < 28 else "monthly"

    @rpc(ByteArray(**MUST), _returns=Integer)
    def upload_passport(ctx, scan):
        content = b"".join(scan or [])
        return len(content if MENDED else content.decode())

    @rpc(Decimal(ge=0, le=100, **MUST), _returns=Integer)
    def tip(ctx, amount):
        return int(Money(amount) if MENDED else str(amount))

    @rpc(Integer(ge=1, le=10, **MUST), _returns=Integer)
    def reserve_rooms(ctx, rooms):
        return 1

    @rpc(Unicode(**MUST), _returns=Integer)
    def cancel(ctx, booking):
        raise Fault("Client.Unknown" if MENDED else "Server", "there is no such booking")

    @rpc(Integer(ge=1, le=9, **MUST), _returns=Integer(ge=100))
    def first_room(ctx, floor):
        return floor * (100 if MENDED else 10)


class Protocol(Soap11):
    def validate_body(self, ctx: Any, message: Any) -> None:
        """The bug of `reserve_rooms` is that its requests pass unchecked."""
        validator = self.validate_document
        if not MENDED and ctx.in_body_doc.tag.endswith("}reserve_rooms"):
            self.validate_document = lambda payload: None
        try:
            super().validate_body(ctx, message)
        finally:
            self.validate_document = validator


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class Quiet(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


logging.disable()
APPLICATION = Application(
    [Hotel], TNS, in_protocol=Protocol(validator=ARGUMENTS.validator), out_protocol=Soap11()
)
make_server(
    "127.0.0.1", ARGUMENTS.port, WsgiApplication(APPLICATION), Server, Quiet
).serve_forever()
