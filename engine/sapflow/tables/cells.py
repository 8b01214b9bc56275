"""What kind of thing the text of one cell is."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from sapflow.events.values import is_missing, plain, text_of

MISSING = frozenset({"", "-", "NA", "NaN", "nan", "NAN", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "\\N"})
PLACEHOLDERS = MISSING | {
    "None",
    "NONE",
    "Null",
    "NaT",
    "nil",
    "undefined",
    "(null)",
    "(blank)",
    "(none)",
    "N.A.",
    "n.a.",
}
PLACEHOLDERS |= {"?", "??", "--", "–", "—", "."}
"""What else programs and people write for no value. As a vertex's name or class, each stands for itself."""
SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"})
BLANKS = " \t\n\v\f\xa0\u2007\u2009\u202f\u3000\u200b\ufeff"
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋", "0123456789.,-+")
_GROUP_GAPS = re.compile("(?<=[0-9])[ '’\xa0\u202f\u2009](?=[0-9]{3}(?![0-9]))")
_NUMBER = re.compile(r"[-+−]?(?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_SYMBOL = r"[A-Z]{0,3}[$¢£¥֏৳฿₠-⃀﷼＄￥元円원]|USD|EUR|GBP|CHF|kr(?!\.)"
_CODE = (
    "(?:[kK]r|zł|Kč|Ft|lei|лв|руб|грн|Rs|Rp|RM|S?Fr|TL|AED|ARS|AUD|BRL|BTC|CAD|CLP|CNY|COP|CZK|DKK|EGP|ETH|HKD|HUF|IDR"
    r"|ILS|INR|JPY|KES|KRW|MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|VND|ZAR)"
)
_BEFORE, _AFTER = rf"(?:{_SYMBOL}|{_CODE}[. ])", rf"(?:{_SYMBOL}|{_CODE}\.?)"  # since RM101 may be a room
_MONEY = re.compile(
    rf"([-+−–(]?) *(?:{_BEFORE} *)?([-+−–(]?) *([0-9.,]*[0-9])(?:[.,:][-–])? *(?:{_AFTER}|(%))?"
    rf" *([-+)]?|(?<= )[CD][Rr])(?: *{_AFTER})?"
)
_ACCOUNTING_ZERO = re.compile(rf"{_BEFORE} *[-–—]|[-–—] *{_AFTER}")
_SIGNS = {"": "", "+": "", "CR": "", "-": "-", "−": "-", "–": "-", "()": "-", "DR": "-"}
_FORTRAN = re.compile(r"[-+]?([0-9]*\.[0-9]*[dD][-+]?|[0-9]+[dD][-+])[0-9]+")
_FRACTION = re.compile(r"[-+−]?[0-9.,]*[.,][0-9]*[1-9][0-9]*(?:[eE]-[0-9]+|[eE]\+?00)?")
_DOTTED_NAME = re.compile(  # arXiv's ids, addresses, and integers with thousands marks
    r"[0-9]{2}(0[1-9]|1[0-2])\.[0-9]{4,5}|[0-9]+(\.[0-9]+){2,}|[1-9][0-9]{0,2}(,[0-9]{3})+"
)
_CLOCK = re.compile(r"[0-9]{1,2}:[0-9]{2}(:[0-9.]+)?( ?[APap][Mm]|Z|[-+][0-9:]{2,5})?")
_CALENDAR = re.compile(  # stricter than _DATE, which 10.0.0.1 passes
    r"((1[89]|20)[0-9]{2}([-/.])[01]?[0-9]\3[0-3]?[0-9]|[0-3]?[0-9]/[0-3]?[0-9]/[0-9]{2}"
    r"|[0-3]?[0-9]([-/.]) ?[0-3]?[0-9]\4 ?(1[89]|20)[0-9]{2}"
    r"|(\w+, )?([0-3]?[0-9][ -][A-Z][a-z]{2,8}|[A-Z][a-z]{2,8} [0-3]?[0-9]),?[ -]([0-9]{2}){1,2})"
    r"($|[T, ]+[0-9]{1,2}[:.h])"
)
_LARGE_NUMBER = re.compile(
    r"([0-9]{9,}|[0-9]{1,3}([.,][0-9]{3}){3,})([.,][0-9]+)?|[1-9]([.,][0-9]+)?[eE]\+?(0?[89]|1[0-9])"
)
_DATE = re.compile(
    r"[0-9]{1,4}([-/.]) ?[0-9]{1,2}\1 ?[0-9]{1,4}(\b|T[0-9])"
    r"|(?=.*[0-9]{2}).{0,12}\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[ ,./-]+[0-9]",
    re.IGNORECASE,
)


def trim(text: str) -> str:
    return text.strip(BLANKS).replace("\xa0", " ")


def text_in(cell: Any) -> str:
    """A typed cell as a file would spell it."""
    if type(cell) is not str:
        cell = plain(cell)
        whole = type(cell) is float and cell.is_integer() and abs(cell) <= 2**53
        cell = "" if is_missing(cell) else text_of(int(cell) if whole else cell)
    return trim(cell)


def without_group_gaps(text: str) -> str:
    """1 200, 1'200 and full-width digits as 1200."""
    return _GROUP_GAPS.sub("", text if text.isascii() else text.translate(_FULL_WIDTH))


def is_number(text: str) -> bool:
    return bool(len(text) < 400 and (_NUMBER.fullmatch(text) or _NUMBER.fullmatch(without_group_gaps(text))))


def bare_amount(text: str) -> str:
    """($15.50) and 15.50- as -15.50, $- as 0, 15% as 15e-2, and 1.5D+01 as 1.5e+01. Other text stays."""
    if len(text) > 60:
        return text
    if _FORTRAN.fullmatch(text):
        return text.lower().replace("d", "e")
    if not (parts := _MONEY.fullmatch(text)):
        return "0" if _ACCOUNTING_ZERO.fullmatch(text) else text
    before, inside, digits, percent, after = parts.groups()
    sign = _SIGNS.get((before + inside + after).upper())
    return text if sign is None else f"{sign}{digits}{'e-2' if percent else ''}"


def is_quantity(text: str) -> bool:
    """A number, perhaps as accounts write one."""
    return is_number(text) or is_number(bare_amount(without_group_gaps(text)))


def is_amount(text: str) -> bool:
    """A quantity that could hardly be a name: one with a fraction, a currency or a per cent sign."""
    if is_number(text):
        return bool(_FRACTION.fullmatch(text)) and not _DOTTED_NAME.fullmatch(text)
    return is_quantity(text)


def is_clock(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text))


def is_moment(text: str) -> bool:
    """A date or a time of day that could hardly be a name."""
    return is_clock(text) or (is_date(text) and bool(_CALENDAR.match(text)))


def is_date(text: str) -> bool:
    return bool(_DATE.match(text[:100]))


def is_time(text: str) -> bool:
    """A date, or a number as large as Unix times since 1973 are."""
    return is_date(text) or bool(_LARGE_NUMBER.fullmatch(without_group_gaps(text)))


def mostly(test: Callable[[str], bool], cells: Iterable[str]) -> bool:
    """Whether more than half of the cells that hold something pass the test."""
    results = [test(cell) for cell in cells if cell not in MISSING]
    return 2 * sum(results) > len(results)
