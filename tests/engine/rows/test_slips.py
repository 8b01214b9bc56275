"""Each ordinary slip is either read as it was meant, or refused with its cause."""

import copy

import pytest

from sapflow import Engine, EventError
from tests.engine import payments

VALUES = {"id": "new", "time": "2025-03-12T00:00:00Z", "card": 50, "shop": 88, "amount": 480}
CARD = {"op": "link", "edge": ["row:new", "card:50"], "role": "card", "time": VALUES["time"]}
SHOP = {"op": "link", "edge": ["row:new", "shop:88"], "role": "shop"}
AMOUNT = {"op": "describe", "vertex": "row:new", "features": {"amount": 480}}
ASK = {"op": "predict", "vertex": "row:new"}
LABEL = {"op": "update", "vertex": payments.ROWS[999], "label": "fraud"}


def row(**changes):
    values = {key: value for key, value in (VALUES | changes).items() if value is not ...}
    return {"op": "row", "values": values}


@pytest.fixture(scope="module")
def trained():
    engine = Engine(schema=payments.SCHEMA)
    engine.apply(payments.rows(0, 1000))
    return engine


@pytest.fixture
def engine(trained):
    return copy.deepcopy(trained)


REFUSED = {
    "the role shp": (SHOP | {"role": "shp"}, "'shp' is not a role for 'shop:88'.*'shop'"),
    "the column shp": (row(shop=..., shp=88), "lacks the column 'shop'.*is 'shp' a slip"),
    "the feature amuont": (
        AMOUNT | {"features": {"amuont": 480}},
        "no feature 'amuont'.*did you mean 'amount'",
    ),
    "the column amuont": (row(amount=..., amuont=480), "lacks the column 'amount'.*is 'amuont' a slip"),
    "the label Fraud": (LABEL | {"label": "Fraud"}, "no label 'Fraud'.*did you mean 'fraud'"),
    "the label true": (LABEL | {"label": True}, "no label True"),
    "a watch on Fraud": ({"op": "watch", "label": "Fraud", "above": 0.5}, "no label 'Fraud'"),
    "card:50.0": (CARD | {"edge": ["row:new", "card:50.0"]}, "as 'card:50'"),
    "erasing card:50.0": ({"op": "erase", "vertex": "card:50.0"}, "as 'card:50'"),
    "unlinking crd:50": ({"op": "unlink", "edge": ["row:new", "crd:50"]}, "did you mean 'card'"),
    "asking about a bare id": (ASK | {"vertex": "new"}, "no type in the schema"),
    "a watch on rows": (
        {"op": "watch", "label": "fraud", "above": 0.5, "type": "rows"},
        "did you mean 'row'",
    ),
    "reversed ends": (CARD | {"edge": ["card:50", "row:new"]}, "from a row to an entity"),
    "swapped roles": (CARD | {"role": "shop"}, "'shop' is not a role for 'card:50'"),
    "the type Card": (CARD | {"edge": ["row:new", "Card:50"]}, "no type in the schema.*did you mean 'card'"),
    "an entity with no type": (CARD | {"edge": ["row:new", 50]}, "no type in the schema"),
    "a label for a bare id": (
        LABEL | {"vertex": "synthetic-1000"},
        "no type.*a row's is 'row:synthetic-1000'",
    ),
    "a label for a row that never came": (LABEL | {"vertex": "row:1000"}, "there is no 'row:1000'"),
    "features for a bare id": (AMOUNT | {"vertex": "new"}, "no type in the schema"),
    "an amount with its currency": (AMOUNT | {"features": {"amount": "$480"}}, "must be a number"),
    "a time in milliseconds": (row(time=1741737600000), "milliseconds"),
    "a row that is to leave no trace": (row() | {"record": False}, "always recorded"),
}


@pytest.mark.parametrize("slip", REFUSED)
def test_a_slip_is_refused_and_changes_nothing(engine, slip):
    (event, cause), before = REFUSED[slip], engine.summary()
    with pytest.raises(EventError, match=cause):
        engine.apply([event])
    assert engine.summary() == before


UNDERSTOOD = {
    "by hand": [CARD, SHOP, AMOUNT, ASK],
    "a card as a float": [row(card=50.0)],
    "a card as the text of a float": [row(card="50.0")],
    "an amount as text": [row(amount="480")],
    "an amount as text, by hand": [CARD, SHOP, AMOUNT | {"features": {"amount": "480"}}, ASK],
    "no role": [CARD, {"op": "link", "edge": SHOP["edge"]}, AMOUNT, ASK],
}


@pytest.mark.parametrize("slip", UNDERSTOOD)
def test_a_slip_gets_the_answer_of_the_clean_row(engine, slip):
    assert copy.deepcopy(engine).apply(UNDERSTOOD[slip]) == [engine.row(VALUES)]


def test_an_answer_lists_the_columns_that_its_row_still_lacks(engine):
    events = [ASK, CARD, ASK, AMOUNT | {"features": {"amuont": 480}}, SHOP, ASK, AMOUNT, ASK]
    answers = engine.apply(events, lambda *_: None)
    assert [a.to_dict().get("missing") for a in answers] == [
        ["card", "shop", "amount"],
        ["shop", "amount"],
        ["amount"],
        None,
    ]


def test_two_roles_of_one_type_cannot_be_guessed():
    with pytest.raises(EventError, match=r"needs a role.*'payee', 'payer'"):
        Engine(schema={"entities": {"payer": "account", "payee": "account"}}).link("row:1", "account:1")


def test_loads_are_held_to_the_schema(engine):
    before = engine.summary()
    with pytest.raises(EventError, match="no label 'Fraud'"):
        engine.load_labels({payments.ROWS[998]: "ok", payments.ROWS[999]: "Fraud"})
    with pytest.raises(EventError, match="send row events"):
        engine.load_links(["card:50", "row:new"], [0], [1])
    assert engine.summary() == before
