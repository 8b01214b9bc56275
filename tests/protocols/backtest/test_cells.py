"""Cells and shapes as people keep them. Each table must give the events of its clean twin."""

from datetime import UTC, timedelta

import numpy as np
import pandas as pd
import pytest

from sapflow_protocols.errors import InputError
from tests.protocols.backtest.tables import DAY, START, events, payments, read

pytestmark = pytest.mark.usefixtures("blocked")
TABLE = payments(120)
TABLE["amount"] = (TABLE["amount"] * np.where(TABLE.index % 3, 1, -40)).round(2)
WHEN = pd.to_datetime(TABLE["time"], unit="s", utc=True)
CLEAN = events(TABLE)


@pytest.fixture
def saved(write):
    return lambda table, **options: write(table.to_csv(index=False, **options))


def european(amount):
    return f"{amount:,.2f}".translate(str.maketrans(",.", ".,"))


AMOUNTS = {
    "crowns": lambda x: f"{x:,.2f} kr".translate(str.maketrans(",.", "\xa0,")),
    "crowns first": lambda x: f"kr. {european(x)}",
    "złoty": lambda x: f"{european(x)} zł",
    "reais": lambda x: f"R$ {european(x)}",
    "a code": lambda x: f"SEK {x:.2f}",
    "a sign apart": lambda x: f"{'+-'[x < 0]} ${abs(x):,.2f}",
    "a sign within": lambda x: f"${x:.2f}",
    "accounts": lambda x: f" $({-x:,.2f})" if x < 0 else f" $   {x:,.2f} ",
    "debits": lambda x: f"{abs(x):.2f} {'DR' if x < 0 else 'CR'}",
    "padded": lambda x: f"{x:010.2f}",
}


@pytest.mark.parametrize("form", AMOUNTS)
def test_amounts_are_numbers(saved, form):
    table = TABLE.assign(amount=TABLE["amount"].map(AMOUNTS[form]))
    assert events(saved(table)) == events(table) == CLEAN


def test_an_accounting_dash_is_zero(saved):
    cells = TABLE["amount"].map(AMOUNTS["accounts"]).mask(TABLE.index % 7 == 0, " $-   ")
    assert events(saved(TABLE.assign(amount=cells))) == events(
        TABLE.assign(amount=TABLE["amount"].mask(TABLE.index % 7 == 0, 0))
    )


@pytest.mark.parametrize("odd", ["None", "?", "inf", "-inf", "#DIV/0!"])
@pytest.mark.parametrize("column", ["amount", "shop", "country", "label"])
@pytest.mark.parametrize("share", [0.01, 0.7])
def test_an_odd_cell_is_missing_and_counted_and_its_row_stays(saved, odd, column, share):
    is_odd = np.random.default_rng(0).permutation(120) < 120 * share
    path = saved(TABLE.assign(**{column: TABLE[column].astype(str).mask(is_odd, odd)}))
    schema, *found = events(path)
    clean = events(TABLE.assign(**{column: TABLE[column].mask(is_odd)}))
    assert found == clean[1:] and schema == clean[0] | ({} if column == "label" else {"missing": [odd]})
    first = is_odd.argmax() + 2
    assert (
        f"{is_odd.sum()} cells of '{column}', such as '{odd}' on line {first}" in read(path).report.notes[0]
    )


def test_none_beside_a_single_label_is_the_other_one(saved):
    assert read(saved(TABLE.replace({"label": {"ok": "None"}}))).labels in (
        ["None", "fraud"],
        ["fraud", "None"],
    )


@pytest.mark.parametrize("spellings", [("True", "TRUE", "true", "1"), ("fraud", "Fraud", "FRAUD.", "ｆraud")])
def test_the_case_of_a_label_does_not_matter(saved, spellings):
    cells = TABLE["label"].mask(TABLE["label"] == "fraud", np.resize(spellings, 120))
    assert len(read(saved(TABLE.assign(label=cells)), positive=spellings[1]).labels) == 2


def test_the_commonest_spelling_of_a_label_goes_into_the_schema(saved):
    assert (
        events(saved(TABLE.assign(label=TABLE["label"].mask(TABLE.index == 0, TABLE["label"].str.upper()))))
        == CLEAN
    )


WHOLE = [str(100 + 7 * row) for row in range(120)]
KINDS = {
    "whole numbers": (WHOLE, "numbers"),
    "one stray word": ([*WHOLE[1:], "lots"], "numbers"),
    "amounts and a phrase": (["not given", "2.5", "not given", "7.25"] * 30, "numbers"),
    "a late leading zero": ([*WHOLE[1:], "0742"], "categories"),
    "late codes of one width": (["51", "14", "96"] * 39 + ["N7"] * 3, "categories"),
    "card numbers": ([f"4111111111111{cell}" for cell in WHOLE], "categories"),
    "hexadecimal codes": ([f"8{cell}E230" for cell in WHOLE], "categories"),
    "addresses": ([f"10.0.{cell}.1" for cell in WHOLE], "categories"),
    "names with numbers": ([f"M{cell}" for cell in WHOLE], "categories"),
    "a few terms": (["36 months", "60 months"] * 60, "categories"),
    "booleans": (["True", "FALSE"] * 60, "categories"),
    "ISO dates": (WHEN.dt.strftime("%F"), "dates"),
    "other dates": (WHEN.dt.strftime("%d %b %Y"), "dates"),
    "sentences": ([f"paid for order {cell} today" for cell in WHOLE], "texts"),
    "numbers and many words": (WHOLE[:100] + ["few", "many"] * 10, None),
    "lakhs": ([f"1,23,{cell}.50" for cell in WHOLE], "numbers"),
    "numbers with a unit": ([f"{cell}.5 kg" for cell in WHOLE], None),
}


@pytest.mark.parametrize("form", KINDS)
def test_a_features_kind_comes_from_all_its_cells(saved, form):
    cells, kind = KINDS[form]
    path = saved(TABLE.assign(x=cells))
    if kind:
        assert events(path, feature="x")[0][kind] == ["x"]
        assert len(read(path, feature="x").parts) == 120
        return
    with pytest.raises(InputError, match=r"cannot tell what 'x' is.*--number or --category"):
        read(path, feature="x")
    assert events(path, feature="x", category="x")[1]["values"]["x"] == cells[0]
    assert events(path, feature="x", number="x")[1]["values"]["x"] == float(cells[0].split()[0])


@pytest.mark.parametrize("kind", ["category", "str", object])
def test_codes_that_are_stored_as_such_stay_codes(write, kind):
    table = TABLE.assign(x=pd.Series(WHOLE, dtype=kind))
    for source in (table, write(table.to_parquet())):
        assert events(source, feature="x")[1]["values"]["x"] == "100"
    assert events(TABLE.assign(x=TABLE["shop"].astype("category")), feature="x")[0]["categories"] == ["x"]


def test_a_few_fractions_that_are_stored_as_text_are_codes():
    assert events(TABLE.assign(x=["1.1", "1.10"] * 60), feature="x")[2]["values"]["x"] == "1.10"


def test_a_title_may_say_that_numbers_are_codes(saved):
    assert events(saved(TABLE.assign(MCC=WHOLE)), feature="MCC")[0]["categories"] == ["MCC"]


@pytest.mark.parametrize("spell", [float, "{:.5E}".format, "{:.1f}".format])
def test_ids_that_have_been_floats_are_refused(saved, spell):
    table = TABLE.assign(card=[spell(15 * 10**17 + row) for row in range(120)])
    for source in (table, saved(table)):
        with pytest.raises(InputError, match="have been rounded as floats"):
            read(source)


def spelled(form, zone="UTC"):
    return WHEN.dt.tz_convert(zone).dt.strftime(form)


TIMES = {
    "a date and a clock": ({"t": spelled("%T"), "d": spelled("%F")}, {"time_column": ["d", "t"]}),
    "a typed date and clock": (
        {"t": WHEN.dt.time, "d": WHEN.dt.tz_localize(None).dt.floor("D")},
        {"time_column": ["d", "t"]},
    ),
    "a clock in digits": (
        {"t": 100 * WHEN.dt.hour + WHEN.dt.minute, "d": spelled("%d/%m/%Y")},
        {"time_column": ["d", "t"]},
    ),
    "four columns": (
        {"y": WHEN.dt.year, "m": WHEN.dt.month, "d": WHEN.dt.day, "t": spelled("%H:%M")},
        {"time_column": list("ymdt")},
    ),
    "five columns": (
        {"y": WHEN.dt.year, "m": WHEN.dt.month, "d": WHEN.dt.day, "h": WHEN.dt.hour, "n": WHEN.dt.minute},
        {"time_column": list("ymdhn")},
    ),
    "steps": ({"time": TABLE["time"] // 60}, {"time_unit": "1m"}),
    "twelve digits": ({"time": spelled("%Y%m%d%H%M").astype(int)}, {}),
    "a format": ({"time": spelled("%d%m%y%H%M").astype(int)}, {"time_format": "%d%m%y%H%M"}),
    "a format over columns": (
        {"t": spelled("%Hh%M"), "d": spelled("%j %Y")},
        {"time_column": ["d", "t"], "time_format": "%j %Y %Hh%M"},
    ),
    "a zone": ({"time": spelled("%F %T", "America/New_York")}, {"time_zone": "America/New_York"}),
    "typed, in a zone": (
        {"time": WHEN.dt.tz_convert("Asia/Tokyo").dt.tz_localize(None)},
        {"time_zone": "Asia/Tokyo"},
    ),
    "an offset outranks the zone": (
        {"time": WHEN.dt.tz_convert("Asia/Tokyo")},
        {"time_zone": "Europe/Paris"},
    ),
    "abbreviations": (
        {"time": spelled("%a %b %d %T %Z %Y", "America/Chicago")},
        {"time_zone": "America/Chicago"},
    ),
    "abbreviations in a format": (
        {"time": spelled("%y%m%d %H%M %Z", "America/Chicago")},
        {"time_zone": "America/Chicago", "time_format": "%y%m%d %H%M %Z"},
    ),
}


@pytest.mark.parametrize("form", TIMES)
def test_files_and_frames_read_times_alike(saved, write, form):
    columns, flags = TIMES[form]
    table, name = TABLE.assign(**columns), "+".join(flags.get("time_column", ["time"]))
    for source in (lambda: table, lambda: saved(table), lambda: write(table.to_parquet())):
        found = [event["values"][name] for event in events(source(), **flags) if event["op"] == "row"]
        assert found == TABLE["time"].tolist()


def test_an_abbreviation_tells_which_of_two_equal_hours_is_meant(saved):
    cells = ["2025-10-26 01:30 BST", "2025-10-26 01:30 GMT"]
    path = saved(TABLE[:2].assign(time=cells))
    rows = read(path, time_zone="Europe/London")
    assert rows.last - rows.first == 3600
    with pytest.raises(InputError, match=r":2: .*'BST'.*--time-zone"):
        read(path)


@pytest.mark.parametrize("cells", [(TABLE["time"] - START) // 3600, spelled("%y%m%d").astype(int)])
def test_numbers_that_would_fall_in_early_1970_name_the_flags(saved, cells):
    for source in (TABLE.assign(time=cells), saved(TABLE.assign(time=cells))):
        with pytest.raises(InputError, match=r"1970.*--time-unit.*--time-format"):
            read(source)


@pytest.mark.parametrize("form", ["%Y%m%d%H", "%y%m%d%H%M", "%y%m%d%H%M%S", "%d%m%Y", "%y-%m-%d"])
def test_dates_that_could_pass_for_others_need_their_format(write, form, monkeypatch):
    monkeypatch.undo()  # one block has many days
    for source in (table := TABLE.assign(time=spelled(form)), write(table.to_parquet())):
        with pytest.raises(InputError, match="--time-format"):
            read(source)
        assert read(source, time_format=form).first // DAY == START // DAY


def test_amounts_in_unknown_currencies_are_no_categories(saved):
    with pytest.raises(InputError, match="--number or --category"):
        read(saved(TABLE.assign(amount=TABLE["amount"].astype(str) + np.resize([" KWD", " QAR"], 120))))


def test_short_rows_are_counted(write):
    notes = read(write(TABLE.to_csv(index=False)[:-12])).report.notes
    assert "1 row with fewer cells than the header" in notes[0]


DAYS = {
    "ISO": spelled("%F"),
    "day first": spelled("%d/%m/%Y"),
    "digits": spelled("%Y%m%d").astype(int),
    "dates": WHEN.dt.date,
    "midnights": WHEN.dt.tz_localize(None).dt.floor("D"),
    "midnights as text": spelled("%F 00:00:00"),
}
DATED = {"delay": None, "label_time_column": "known"}


@pytest.mark.parametrize("form", DAYS)
def test_a_labels_date_means_that_days_end(saved, form):
    table, clean = TABLE.assign(known=DAYS[form]), TABLE.assign(known=TABLE["time"] // DAY * DAY + DAY - 1)
    assert events(table, **DATED) == events(saved(table), **DATED) == events(clean, **DATED)


def test_a_day_ends_in_the_zone_and_a_typed_midnight_among_hours_is_no_date():
    known = next(iter(read(TABLE.assign(known="2025-10-26"), time_zone="Europe/London", **DATED).parts))[
        "known"
    ]
    assert known[0] == pd.Timestamp("2025-10-26 23:59:59", tz=UTC).timestamp()
    cells = DAYS["midnights"] + timedelta(days=2) + pd.to_timedelta(TABLE.index // 119, "h")
    assert events(TABLE.assign(known=cells), **DATED) == events(
        TABLE.assign(known=cells.astype(str)), **DATED
    )


@pytest.mark.parametrize(
    ("form", "never"), [("%F", "9999-12-31"), ("%d/%m/%Y", "31/12/9999"), ("%Y%m%d", "99991231")]
)
def test_the_year_9999_means_never(saved, form, never):
    cells, is_never = spelled(form), TABLE.index % 4 == 0
    flags = DATED | {"feature": "closed"}
    found = events(
        saved(TABLE.assign(known=(odd := cells.mask(is_never, never)), closed=odd)), **flags, date="closed"
    )
    clean = events(
        saved(TABLE.assign(known=(odd := cells.mask(is_never)), closed=odd)), **flags, date="closed"
    )
    assert found[1:] == clean[1:] and found[0]["missing"] == [never]


HEADER, _, BODY = TABLE.to_csv(index=False).partition("\n")
SINGLE = TABLE.assign(card="'" + TABLE["card"] + "'", country="'" + TABLE["country"] + "'").to_csv(
    index=False, header=False
)
SHAPES = {
    "single quotes": f"{HEADER}\n{SINGLE}",
    "single quotes under double ones": '"' + HEADER.replace(",", '","') + f'"\n{SINGLE}',
    "a last comma on the rows": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "last commas on the rows": f"{HEADER}\n" + BODY.replace("\n", ",,,,\n"),
    "a last comma on the header": f"{HEADER},\n{BODY}",
    "a statement's head": "".join(f"Line {n};of the bank,{n}\n" for n in range(30)) + f"\n{HEADER}\n{BODY}",
}


@pytest.mark.parametrize("form", SHAPES)
def test_shapes(write, form):
    assert events(write(SHAPES[form])) == CLEAN


def test_rows_that_are_wider_than_the_header_are_named(write):
    with pytest.raises(InputError, match=r":2: the row has 7 cells, not 6; no row could be read"):
        read(write(f"{HEADER}\n" + BODY.replace("\n", ",x\n")))


def test_a_title_that_stands_twice_is_named_twice_or_by_number(saved):
    path = saved(TABLE.set_axis(["time", "party", "party", *TABLE.columns[3:]], axis=1))
    found = events(path, entity=["party=p", "party=p"])
    assert found == events(path, entity=["2=p", "3=p"])
    assert [found[1]["values"][role] for role in found[0]["entities"]] == [
        TABLE["card"][0],
        str(TABLE["shop"][0]),
    ]
    with pytest.raises(InputError, match="2 columns titled 'party'; name each by its number, 2 or 3"):
        read(path, entity="party")


def test_a_late_letter_tells_the_encoding(write):
    table = TABLE.assign(country=["DE"] * 119 + ["Türkiye"])
    assert events(write(table.to_csv(lineterminator="\r\n").encode("cp1252"))) == events(table)
