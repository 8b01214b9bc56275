"""Who sends a message, and what they may send."""

import tomllib
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from sapflow.events.errors import EventError, brief
from sapflow.events.kinds import Event, Predict, Verdict
from sapflow.events.parsing import UNNUMBERED, numbering
from sapflow.events.values import as_name
from sapflow_protocols.errors import InputError

May = Literal["read", "review", "send"]
_ALLOWED = {
    "read": 'ask with "record":false',
    "review": 'send update, delete and close, and ask with "record":false',
}


class Sender(NamedTuple):
    """The holder of a token. One with a `name` signs its verdicts."""

    name: str | None = None
    may: May = "send"

    def refusal(self, items: list[Any]) -> str | None:
        """Why it may not send these decoded events, if it may not."""
        if self.may == "send" or all(map(self._allows, items)):
            return None
        return f"the token of {brief(self.name)} may only {_ALLOWED[self.may]}, with no producer"

    def _allows(self, item: Any) -> bool:
        """A reviewer's bad event goes on to the engine, to be rejected with its cause."""
        if numbering(item) != UNNUMBERED:  # it would use up another's number
            return False
        if type(item) is Predict:
            return not item.record
        return self.may == "review" and (isinstance(item, Verdict) or not isinstance(item, Event))


ANYONE = Sender()


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    token: str
    may: May


def checked_token(token: str, whose: str) -> str:
    if not ((token := token.strip()) and token.isascii() and token.isprintable()):
        raise InputError(f"{whose} must be printable ASCII, as it travels in a header")
    return token


def read_tokens(path: Path) -> dict[str, Sender]:
    """By token. No message quotes one."""
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: the tokens must be TOML, saved as UTF-8: {error}") from None
    senders: dict[str, Sender] = {}
    for name, table in tables.items():
        try:
            as_name(name)
            entry = msgspec.convert(table, _Entry)
        except (msgspec.ValidationError, EventError):
            raise InputError(
                f"{path}: {brief(name)} must be a table of two keys: token, which is text, and may, which is"
                ' "read", "review" or "send"'
            ) from None
        if (token := checked_token(entry.token, f"{path}: the token of {brief(name)}")) in senders:
            raise InputError(f"{path}: {brief(senders[token].name)} and {brief(name)} have the same token")
        senders[token] = Sender(name, entry.may)
    if not senders:
        raise InputError(f"{path}: there is no token in it")
    return senders
