"""What the summary says when the labels so far cannot give a useful answer."""

from sapflow.events.errors import brief
from sapflow.events.options import Options
from sapflow.graph.labels import ASSUMED, Classes


def class_warnings(classes: Classes, options: Options) -> list[str]:
    known = [*classes.keys]
    if known and options.assume_after and not classes.counts[ASSUMED]:
        return [
            f"No vertex is {brief(options.assume)} yet, so questions get no answer: "
            "wait for --assume-after, or replay that much history first."
        ]
    if len(known) == 1:
        advice = "" if options.assume_after else " If you hear only of the bad cases, see --assume."
        return [
            f"Only one class is known, so every answer will be {brief(known[0])}: "
            f"label some vertices of the other kind too.{advice}"
        ]
    return []
