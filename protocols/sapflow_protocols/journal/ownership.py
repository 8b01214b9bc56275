"""Whether a state directory may use the MQTT session that its settings name.

Two clients with one id take each other's messages, and a copy of a state has the id of its original.

the directory                                                      the session
is where it was                                                    is its own
was moved, was restored in its place, or has a new host name       is its own, after a probation
has no recorded home, as in formats 1 and 2                        the same
is elsewhere, and has never been served with a broker              is a new one
is elsewhere, and its home still holds it or is another machine    is in doubt, so the user chooses
was evicted during its probation                                   the same
"""

from typing import Literal

from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.directory import Settings, StateDirectory, new_identity
from sapflow_protocols.journal.home import Home

Choice = Literal["take", "new"]
CONTESTED = "another service was using its MQTT session, so one of the two states is a copy"


def follow_move(settings: Settings, here: Home) -> None:
    """Record a new home if it is in no doubt, so that copies made from now on are known for copies."""
    if settings.claim != "unused" and settings.home != here and not _doubt(settings, here):
        settings.home, settings.claim = here, "unconfirmed"


def choose_session(settings: Settings, here: Home, choice: Choice | None) -> None:
    """A choice that stays on the command line changes nothing at later starts."""
    home, doubt, is_unused = settings.home, _doubt(settings, here), settings.claim == "unused"
    if choice == "new" and (doubt or not settings.is_renewed):
        settings.identity, settings.claim, settings.is_renewed = new_identity(), "held", True
    elif choice is None and is_unused and not (home and home.is_same_place(here)):
        settings.identity, settings.claim = new_identity(), "held"
    elif choice is None and doubt:
        raise refusal(here, doubt)
    elif doubt or home != here:
        settings.claim = "unconfirmed"
    elif is_unused:
        settings.claim = "held"
    settings.home = here


def refusal(here: Home, doubt: str) -> InputError:
    return InputError(
        f"{here.directory}: {doubt}. Pass --mqtt-session new to give this state a session of its own, or, "
        "if the other will not run again, --mqtt-session take for that session and the events queued in it"
    )


def _doubt(settings: Settings, here: Home) -> str | None:
    if settings.claim == "contested":
        return CONTESTED
    if (home := settings.home) is None:
        return None
    if home.path != here.path and _is_still_at(home, here, settings.identity):
        return f"it shares its MQTT session with {home.directory}, so one of the two states is a copy"
    if home.host != here.host and not home.is_same_directory(here):
        return f"its MQTT session belongs to {home.directory} on {home.host}, and this may be a copy of that"
    return None


def _is_still_at(home: Home, here: Home, identity: str) -> bool:
    """What cannot be read there may be the state, unless this is the very directory."""
    try:
        there = StateDirectory(home.directory)
        return not there.path.samefile(here.directory) and there.read_settings().identity == identity
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (OSError, InputError):
        return not home.is_same_directory(here)
