"""A table's inputs against their plain twin, while rows come, change, get labels and go."""

import math
import random
from datetime import UTC, datetime

import pytest

from sapflow import Engine
from tests.engine.vertices.input_twins import (
    DAY,
    HOUR,
    feature_aggregate_columns,
    label_columns,
    pace_columns,
)
from tests.engine.vertices.synthetic import START

ROLES, WORDS = ("payee", "payer"), ("gift", "rent", "urgent", "thanks", "loan")
SCHEMA = {
    "id": "id",
    "time": "time",
    "entities": dict.fromkeys(ROLES, "user"),
    "numbers": ["amount"],
    "categories": ["kind"],
    "dates": ["due"],
    "texts": ["note"],
    "labels": ["ok", "bad"],
    "positive": "bad",
}


def random_row(rng, number, now):
    cells = {role: rng.randrange(7) for role in ROLES} | {"amount": rng.uniform(1, 99)}
    cells |= {"kind": rng.choice("abc"), "due": START + 41 * DAY * rng.randrange(-2, 9) + 5 * HOUR}
    cells["note"] = " ".join(rng.sample(WORDS, rng.randint(1, 3)))
    cells["payee"] = (cells["payer"] + rng.randrange(1, 4)) % 7
    return {key: value if rng.random() < 0.9 else None for key, value in cells.items()} | {
        "id": number,
        "time": now,
    }


def plain_inputs(rows, users, own, now):
    """More columns than the engine has. Labels count in all rows, and all else only in earlier ones."""
    others = [row for row in reversed(rows.values()) if row is not own]
    labels = [row["label"] for row in others if row["label"]]
    rate, found = labels.count("bad") / len(labels), {}

    def add(title, columns):
        found.update({f"{title}.{what}": value for what, value in columns.items()})

    def history(title, wanted):
        if None in wanted.values():
            return []
        alike = [row for row in others if all(row[key] == value for key, value in wanted.items())]
        past = [row for row in alike if row["id"] < own["id"]]
        add(title, pace_columns([(own["time"] - row["time"], row["label"]) for row in past]))
        known, end = [row for row in alike if row["label"]], None
        if known and title in ("all", "kind"):
            in_order = sorted([*alike, own], key=lambda row: row["id"])[len(known) - 1]
            end = now - max(in_order["time"], known[:9][-1]["time"])
        add(title, label_columns([(now - row["time"], row["label"]) for row in alike], {"bad": rate}, end))
        return past

    history("all", {})
    history("kind", {"kind": own["kind"]})
    history("payee+payer.other_roles", {"payee": own["payer"], "payer": own["payee"]})
    for role, other in (ROLES, ROLES[::-1]):
        for title, theirs in ((role, role), (f"{role}.other_roles", other)):
            past = [(own["time"] - row["time"], row["amount"]) for row in history(title, {theirs: own[role]})]
            add(title, feature_aggregate_columns("amount", past, own["amount"]))
        add(f"{role}+age", {"own": users[own[role]]} if own[role] in users else {})
        for partner in (other, "kind", "due") if own[role] is not None else ():
            history(f"{role}+{partner}", {role: own[role], partner: own[partner]})
            latest = {row[partner]: row for row in rows.values() if row[role] == own[role]}
            ages = [
                own["time"] - row["time"]
                for key, row in latest.items()
                if key is not None and row["id"] <= own["id"]
            ]
            counts = {
                "distinct_hour": sum(age < HOUR for age in ages),
                "distinct_day": sum(age < DAY for age in ages),
            }
            add(f"{role}+{partner}", counts | {"distinct": len(ages)})
    for key in ("time", "due") if own["due"] else ("time",):
        date = datetime.fromtimestamp(own[key], UTC)
        add(
            key,
            {"hour": own[key] % DAY / HOUR, "weekday": date.weekday(), "day": date.day, "month": date.month},
        )
    return found | word_columns(others, (own["note"] or "").split(), rate)


def word_columns(others, words, rate):
    seen = [
        [row["label"] for row in others if row["label"] and word in (row["note"] or "")] for word in words
    ]
    prior = 2 / min(rate, 1 - rate)
    lifts = [
        math.log((each.count("bad") / rate + prior) / (each.count("ok") / (1 - rate) + prior))
        for each in seen
    ]
    found = {"note.words": len(words), "note.new_words": sum(not each for each in seen)}
    figures = {"highest": max, "lowest": min, "total": sum} if words else {}
    return found | {f"note.{name}_lift.bad": figure(lifts) for name, figure in figures.items()}


@pytest.mark.parametrize("seed, window", [(0, None), (1, None), (2, 25)])
def test_every_input_is_that_of_the_rows_as_they_stand(seed, window):
    keep = dict.fromkeys(("keep_links", "keep_labels"), f"{window}d") if window else {}
    engine, rng, rows, users, now = Engine(schema=SCHEMA, **keep), random.Random(seed), {}, {}, START
    for number in range(600):
        now += rng.choice((0, 1, 700, DAY // 3 + 1))
        rows[number] = random_row(rng, number, now)
        engine.apply([{"op": "row", "values": dict(rows[number])}])
        rows[number]["label"] = None
        row, action = rng.choice([*rows.values()][-150 if window else 0 :]), rng.random()
        if action < 0.7:
            row["label"] = rng.choice(("ok", "ok", "bad"))
            engine.update(f"row:{row['id']}", row["label"])
        elif action < 0.8:
            row["label"] = None
            engine.delete(f"row:{row['id']}")
        elif action < 0.9 and not window:
            new = random_row(rng, row["id"], row["time"])
            row |= (cells := {key: new[key] for key in ("amount", "kind", "due", "note")})
            engine.describe(f"row:{row['id']}", cells)
        elif action < 0.95 and not window:
            users[user := rng.randrange(7)] = rng.randrange(18, 99)
            engine.describe(f"user:{user}", {"age": users[user]})
        elif not window:
            engine.erase(f"row:{rows.pop(row['id'])['id']}")
        if number == 400:
            engine = Engine.from_state(engine.state())
    if window:  # a row outlasts its links while it has a label
        there, labels = set(engine.vertices()), engine.labels()
        rows = {n: row | {"label": labels.get(f"row:{n}")} for n, row in rows.items() if f"row:{n}" in there}
        for row in rows.values():
            row |= dict.fromkeys(ROLES) if row["time"] < now - window * DAY else {}
    asked = [*rows.values()][:: -len(rows) // 25]
    inputs = engine.inputs([f"row:{row['id']}" for row in asked]).filter(
        regex=r"^(?!online|own|features|.*\.code$)"
    )
    for own, (_, found) in zip(asked, inputs.iterrows(), strict=True):
        expected = {key: value for key, value in plain_inputs(rows, users, own, now).items() if key in found}
        assert set(found.dropna().index) == set(expected)
        assert found.dropna().to_dict() == pytest.approx(expected, rel=1e-4, abs=1e-4)
    assert inputs.notna().any().mean() > 0.95


def test_ten_rows_of_59_minutes_ago_count_as_ten():
    engine = Engine(schema={"id": "id", "time": "time", "entities": {"card": "card"}})
    times = [START - 60, *[START + 60] * 10, START + HOUR]
    engine.apply({"op": "row", "values": {"id": n, "time": time, "card": 1}} for n, time in enumerate(times))
    assert engine.inputs(["row:11"])[["card.rows_hour", "card.rows_day"]].values.tolist() == [[10, 11]]
