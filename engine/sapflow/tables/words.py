"""The words by which headers name their columns. Within a role, earlier groups outrank later ones."""

import functools
import re
from collections.abc import Sequence

_ROLES = {
    "source": (
        "source startid",
        "src from fromnodeid start tail",
        "sender rater voter follower citing origin parent subject",
    ),
    "target": (
        "target endid",
        "dst dest tgt trg to tonodeid end head",
        "receiver recipient ratee candidate followee followed cited destination child object",
    ),
    "weight": ("weight weights", "w wt value strength count conductance similarity", "rating sign"),
    "sign": ("sign rating", "vote vot trust score polarity sentiment", "weight value", "label"),
    "vertex": ("vertex vertices", "id node nodes", "name user account key"),
    "class": (
        "label labels class classlabel",
        "category group community cluster club target mltarget y type topic",
    ),
    "time": ("time timestamp datetime", "date ts unixtime epoch createdat created when"),
}
_SUBJECTS = {
    "time": "time timestamp datetime date ts dt unixtime epoch created updated when at step timestep year "
    "month week day hour minute second seconds period",
    "amount": "amount amt price cost total balance fee sum qty quantity revenue salary income age distance "
    "duration score rating weight count bytes rate percent probability lat latitude lon longitude",
    "category": "type kind category status class label flag gender sex currency channel method mode action "
    "relation relationship predicate protocol port level",
    "row": "txn tx trx trans transaction payment transfer order invoice event record row line edge link "
    "index idx serial trip call message review",
    "entity": "user account acct customer client card merchant terminal device ip host node vertex item "
    "product movie book page paper author actor person member employee friend company bank shop store email "
    "phone address wallet gene protein payer payee buyer seller caller callee counterparty name u v i j",
}
_ID_WORDS = frozenset({"id", "no", "nr", "num", "number", "key", "ref", "uuid", "hash"})
_WAYS = (
    frozenset({"source", "src", "from", "orig", "origin", "originator", "sender", "payer", "caller"}),
    frozenset({"target", "dst", "dest", "destination", "to", "beneficiary", "receiver", "payee", "callee"}),
)
_MAX_TITLE = 100
_SUBJECT_OF = {word: subject for subject, words in _SUBJECTS.items() for word in words.split()}
_PART = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_GROUPS = {role: [frozenset(group.split()) for group in groups] for role, groups in _ROLES.items()}
_ENDINGS = re.compile(r"(node|vertex|user|account)?(id|name|index)?$")
_NEO4J = re.compile(r"(.*):(\w+)(\[\]|\(.*\))?")
_NUMBERED = re.compile(r"(.*[^\W\d_])(?:[ _.-]?([012])|[ _.-]([abxy])|(?<=[a-z])([AB]))")


def fold(title: str) -> str:
    """A column's title without case, spaces or punctuation."""
    return "".join(c for c in title[:_MAX_TITLE].casefold() if c.isalnum())


def spellings(title: str) -> set[str]:
    """What a title may stand for: `personId:ID` for id, `weight:float` and `Weight (kg)` for weight."""
    title = title[:_MAX_TITLE]
    if typed := _NEO4J.fullmatch(title):
        return {fold(typed[2] if typed[2].upper() in ("ID", "START_ID", "END_ID", "LABEL") else typed[1])}
    word = fold(re.sub(r"[(\[].*", "", title))
    return {word, _ENDINGS.sub("", word, count=1), word.removesuffix("id")} - {""}


def with_role(titles: Sequence[str], role: str) -> list[int]:
    """The positions of the titles that name this role best."""
    for group in _GROUPS[role]:
        found = [i for i, title in enumerate(titles) if spellings(title) & group]
        if found:
            return [i for i in found if fold(titles[i]) in group] or found
    return []


@functools.lru_cache(maxsize=1024)
def is_known(title: str) -> bool:
    """Whether a cell is a word that headers use. One letter is as likely a name."""
    return 1 < len(title) < _MAX_TITLE and any(
        spellings(title) & group for role in _GROUPS.values() for group in role
    )


def parts(title: str) -> list[str]:
    """The words of a title such as `nameOrig` or `Amount (EUR)`, without its unit."""
    return [part.casefold() for part in _PART.findall(re.sub(r"[(\[].*", "", title[:_MAX_TITLE]))]


def subject(title: str) -> str | None:
    """What a title says that its column holds: a time, amount, category, row or entity."""
    words = parts(title)
    if not words or words[0] in ("is", "has"):
        return "category" if words else None
    if words[-1] in _ID_WORDS or (words[-1].endswith("id") and words[-1][:-2] in _SUBJECT_OF):
        owner = words[-1][:-2] if words[-1] not in _ID_WORDS else words[-2] if len(words) > 1 else "row"
        return "row" if _SUBJECT_OF.get(owner) == "row" else "entity"
    for word in reversed(words):
        if word in _SUBJECT_OF or word.endswith(("balance", "amount", "price")):
            return _SUBJECT_OF.get(word, "amount")
    return None


def is_noun(cell: str) -> bool:
    """Whether a cell is made only of words for what columns hold, as `customer` and `Card type` are."""
    words = parts(cell)
    return len(cell) > 2 and not any(map(str.isdigit, cell)) and bool(words) and all(map(subject, words))


def directed_pairs(titles: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of titles that differ only in their direction, such as `src_ip` and `dst_ip`."""
    sides: list[dict[tuple[str, ...], int]] = [{}, {}]
    for i, title in enumerate(titles):
        words = parts(title)
        for side, way in zip(sides, _WAYS, strict=True):
            if way.intersection(words):
                side.setdefault(tuple(word for word in words if word not in way), i)
    return [(i, sides[1][rest]) for rest, i in sides[0].items() if sides[1].get(rest, i) != i]


def numbered_pair(titles: Sequence[str]) -> tuple[int, int, str] | None:
    """The positions and common stem of two titles such as `node1` and `node2`."""
    seen: dict[str, tuple[str, int]] = {}
    for i, title in enumerate(titles):
        if match := _NUMBERED.fullmatch(title[:_MAX_TITLE]):
            stem = fold(match[1])
            this = ((match[2] or match[3] or match[4]).lower(), i)
            if stem in seen:
                return min(seen[stem], this)[1], max(seen[stem], this)[1], stem
            seen[stem] = this
    return None
