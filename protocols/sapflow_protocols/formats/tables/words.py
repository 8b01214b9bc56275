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
_MAX_TITLE = 100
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
