"""Write the samples again: `python replay_logs/make.py [FOLDER]`."""

import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import networkx as nx
from sklearn.datasets import load_digits

from sapflow.offline.nearest import nearest_neighbour_graph
from sapflow_protocols.formats.csv_out import write_csv
from sapflow_protocols.formats.events import encode_maps
from sapflow_protocols.formats.output import open_output

Event = dict[str, Any]


def ask_then_tell(links: Iterable[tuple[int, int, float]], labels: Mapping[int, Any]) -> Iterator[Event]:
    """The whole graph, and then each vertex in random order: first the question, then the label."""
    for a, b, weight in links:
        yield {"op": "link", "edge": [a, b], "weight": weight}
    for vertex in random.Random(0).sample(sorted(labels), len(labels)):
        yield {"op": "predict", "vertex": vertex}
        yield {"op": "update", "vertex": vertex, "label": labels[vertex]}


def digits() -> Iterator[Event]:
    images = load_digits()
    graph = nearest_neighbour_graph(images.data, k=10)
    weights = [float(f"{weight:.4g}") for weight in graph.weights]
    links = zip(graph.sources.tolist(), graph.targets.tolist(), weights, strict=True)
    return ask_then_tell(links, dict(enumerate(images.target.tolist())))


def first_events() -> Iterator[Event]:
    yield from ({"op": "link", "edge": edge} for edge in (["ann", "bob"], ["cy", "dee"]))
    yield from (
        {"op": "update", "vertex": v, "label": label} for v, label in (("ann", "spam"), ("dee", "ok"))
    )
    yield {"op": "predict", "vertex": "bob"}


def karate() -> Iterator[Event]:
    club = nx.karate_club_graph()
    return ask_then_tell(club.edges(data="weight"), nx.get_node_attributes(club, "club"))


class Marketplace:
    """Invented accounts that share devices, trade, rate each other and are reviewed a while later."""

    def __init__(self) -> None:
        self.rng = random.Random(0)
        self.kinds: dict[str, str] = {}
        self.links: list[list[str]] = []
        self.later: dict[int, list[Event]] = {}

    def events(self, accounts: int) -> Iterator[Event]:
        for hour in range(accounts):
            now = [*self._sign_up(hour), *self._trade(hour), *self._churn(), *self.later.pop(hour, [])]
            for event in now:
                if all(name in self.kinds for name in event.get("edge", [event.get("vertex")])):
                    yield event | {"time": 1_700_000_000 + 3600 * hour}
                    if event["op"] == "erase":
                        del self.kinds[event["vertex"]]

    def _after(self, hour: int, most: int, event: Event) -> None:
        self.later.setdefault(hour + self.rng.randint(1, most), []).append(event)

    def _sign_up(self, hour: int) -> Iterator[Event]:
        rng, name = self.rng, f"synthetic-{hour}"
        kind = "fraud" if rng.random() < 0.15 else "honest"
        peers = [other for other, theirs in self.kinds.items() if theirs == kind or rng.random() < 0.03]
        self.kinds[name] = kind
        email_age = round(rng.expovariate(1 / (150 if kind == "fraud" else 600)))
        features = {"email_age_days": email_age, "country": rng.choice(["DE", "FR", "NL"])}
        yield {"op": "describe", "vertex": name, "features": features}
        for peer in rng.sample(peers, min(len(peers), rng.randint(0, 4))):
            self.links.append([name, peer])
            yield {"op": "link", "edge": [name, peer], "weight": rng.choice([0.5, 1, 1, 2])}
        yield {"op": "predict", "vertex": name, "id": f"sign-up-{hour}", "meta": {"synthetic": True}}
        if rng.random() < 0.02:  # a wrong review, withdrawn or corrected
            wrong = "honest" if kind == "fraud" else "fraud"
            self._after(hour, 5, {"op": "update", "vertex": name, "label": wrong})
            mend = rng.choice([{"op": "delete"}, {"op": "update", "label": kind}])
            self._after(hour + 5, 20, mend | {"vertex": name})
        elif rng.random() < 0.7:
            self._after(hour, 20, {"op": "update", "vertex": name, "label": kind})

    def _trade(self, hour: int) -> Iterator[Event]:
        rng = self.rng
        for _ in range(3 if len(self.kinds) > 1 else 0):
            pair = rng.sample(list(self.kinds)[-150:], 2)
            buyer, seller = (self.kinds[name] for name in pair)
            amount = round(rng.lognormvariate(4 if seller == "fraud" else 3, 1), 2)
            content = rng.random() < (0.2 if (buyer, seller) == ("honest", "fraud") else 0.95)
            yield {"op": "describe", "edge": pair, "features": {"amount": amount}}
            yield {"op": "predict", "edge": pair, "fresh": True}
            self._after(hour, 10, {"op": "update", "edge": pair, "label": 1 if content else -1})
            if rng.random() < 0.01:
                self._after(hour + 10, 20, {"op": "delete", "edge": pair})

    def _churn(self) -> Iterator[Event]:
        if self.links and self.rng.random() < 0.1:
            yield {"op": "unlink", "edge": self.links.pop(self.rng.randrange(len(self.links)))}
        if self.rng.random() < 0.02:
            yield {"op": "erase", "vertex": self.rng.choice(list(self.kinds))}


def payments(days: int = 60, a_day: int = 100) -> Iterator[tuple[str, str, int, int, float, str]]:
    """Invented payments. Now and then a shop is skimmed for a fortnight, or a stolen card spends big."""
    rng, skimmed, stolen = random.Random(0), dict[int, int](), dict[int, int]()
    habits = [rng.uniform(2.3, 4.5) for _ in range(a_day * 3 // 2)]
    for day in range(days):
        if day % 5 == 0:
            skimmed[rng.randrange(a_day)] = day + 14
        if day % 3 == 0:
            stolen[rng.randrange(len(habits))] = day + 10
        for number, second in enumerate(sorted(rng.sample(range(86_400), a_day)), day * a_day + 1):
            card, shop = rng.randrange(len(habits)), rng.randrange(a_day)
            is_thief = day < stolen.get(card, 0) and rng.random() < 0.7
            is_fraud = is_thief or (day < skimmed.get(shop, 0) and rng.random() < 0.9)
            amount = round(rng.lognormvariate(habits[card] + 1.6 * is_thief, 0.4), 2)
            time = str(datetime(2025, 3, 1) + timedelta(day, second))
            yield f"synthetic-{number}", time, card, shop, amount, "fraud" if is_fraud else "ok"


def main(folder: Path) -> None:
    logs = {
        "first-events.jsonl": first_events(),
        "digits.jsonl.gz": digits(),
        "karate.jsonl": karate(),
        "synthetic-marketplace.jsonl.gz": Marketplace().events(3000),
    }
    for name, events in logs.items():
        with open_output(folder / name) as stream:
            stream.write(encode_maps(events))
    club = nx.karate_club_graph()
    write_csv(folder / "karate-edges.csv", ("source", "target"), club.edges)
    write_csv(folder / "karate-labels.csv", ("vertex", "label"), club.nodes(data="club"))
    write_csv(folder / "karate-few-labels.csv", ("vertex", "label"), list(club.nodes(data="club"))[::3])
    ratings = (e for e in Marketplace().events(1000) if e["op"] == "update" and "edge" in e)
    write_csv(
        folder / "synthetic-ratings.csv",
        ("source", "target", "rating", "time"),
        ((*rating["edge"], rating["label"], rating["time"]) for rating in ratings),
    )
    write_csv(
        folder / "synthetic-payments.csv", ("id", "time", "card", "shop", "amount", "outcome"), payments()
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
