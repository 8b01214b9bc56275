"""One table gives one set of scores, in whatever form it comes and however it is cut into blocks."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.protocols.backtest.tables import FLAGS, payments, probabilities, run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TABLE = payments(400)
TABLE.loc[::17, "card"], TABLE.loc[::13, "amount"], TABLE.loc[:150, "country"] = None, np.nan, None
TABLE["shop"] = TABLE["shop"].mask(TABLE.index % 19 == 0)
DATED = TABLE.assign(time=pd.to_datetime(TABLE["time"], unit="s"), note='a "quoted",\nnote')


@pytest.fixture(scope="module")
def expected():
    return run(TABLE)


def text(table=DATED, encoding="utf-8", **options):
    return lambda path: path.write_bytes(table.to_csv(index=False, **options).encode(encoding))


FILES = {
    "plain": text(TABLE),
    "with an index": lambda path: DATED.to_csv(path),
    "packed": lambda path: path.write_bytes(gzip.compress(DATED.to_csv().encode())),
    "German": text(
        sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", lineterminator="\r\n", encoding="cp1252"
    ),
    "month first": text(date_format="%m/%d/%Y %I:%M %p", na_rep="NULL"),
    "day first": text(date_format="%d/%m/%Y %H:%M:%S", encoding="utf-8-sig"),
    "UTF-16": text(sep="\t", encoding="utf-16", lineterminator="\r\n"),
    "old Macintosh": text(TABLE, lineterminator="\r"),
    "milliseconds": text(TABLE.assign(time=1000 * TABLE["time"])),
    "date and clock apart": text(
        DATED.assign(time=DATED["time"].dt.date, card=DATED["time"].dt.time, last=DATED["card"]).rename(
            columns={"card": "at", "last": "card"}
        )
    ),
    "with a title and totals": lambda path: path.write_text(
        f"Payments in March\n\n{TABLE.to_csv(index=False)}Total,,,9,,\n"
    ),
    "Parquet": lambda path: DATED.to_parquet(path, row_group_size=90),
    "Parquet in single precision": lambda path: (
        DATED.astype({"amount": "f4"}).set_index("time").to_parquet(path)
    ),
    "workbook": lambda path: path.write_bytes(workbook(path.with_suffix(".xlsx"))),
}


def workbook(path):
    DATED.to_excel(path, index=False)
    return path.read_bytes()


@pytest.mark.parametrize("form", FILES)
def test_files(form, expected, blocked, tmp_path):
    FILES[form](tmp_path / "table")
    result, scores = run(tmp_path / "table")
    assert scores.equals(expected[1]) and result | {"schema": None} == expected[0] | {"schema": None}


FRAMES = {
    "dates": DATED,
    "a zone": DATED.assign(time=DATED["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "an index of times": DATED.set_index("time"),
    "other types": DATED.astype({"amount": "f4", "shop": "Int64", "card": "category", "label": "string"}),
    "Arrow's types": DATED.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas(DATED),
    "polars' categories": pl.from_pandas(DATED).with_columns(pl.col("card").cast(pl.Categorical)).lazy(),
    "periods": DATED.assign(time=DATED["time"].dt.to_period("min")),
    "Arrow": pa.Table.from_pandas(DATED),
}


@pytest.mark.parametrize("form", FRAMES)
def test_frames(form, expected, blocked):
    assert run(FRAMES[form])[1].equals(expected[1])


@pytest.mark.parametrize(
    ("labels", "positive"),
    [((1, 0), "1"), ((1.0, 0.0), 1), ((True, False), True), (("TRUE", "FALSE"), "true")],
)
def test_the_labels_spelling_changes_nothing(labels, positive, expected):
    table = TABLE.assign(label=np.where(TABLE["label"] == "fraud", *labels))
    assert run(table, positive=positive)[1].equals(expected[1])


def test_a_table_out_of_order_is_sorted_and_its_scores_keep_the_files_order(blocked):
    table = payments(400, step=1).assign(id=range(400))
    shuffled = table.sample(frac=1, random_state=0)
    assert (
        run(shuffled, id_column="id")[1].to_numpy()
        == run(table, id_column="id")[1].to_numpy()[shuffled["id"]]
    ).all()


def test_a_late_block_tells_the_decimal_mark_of_an_early_one(blocked, write):
    table = payments(400)
    table["amount"] = np.where(table.index < 399, 1 + table.index * 0.001, 0.5).round(3)
    cells = table.assign(
        amount=[f"{amount:.3f}".replace(".", ",").replace("0,500", "0,5") for amount in table["amount"]]
    )
    assert run(write(cells.to_csv(index=False)))[1].equals(run(table)[1])


def test_standard_input(run_sapflow, expected, tmp_path):
    done = run_sapflow("backtest", "-", *FLAGS.split(), "--out", "-", input=DATED.to_csv())
    (tmp_path / "scores.csv").write_text(done.stdout)
    assert probabilities(tmp_path / "scores.csv").equals(expected[1])
    assert (
        pd.read_csv(tmp_path / "scores.csv")["time"].tolist() == DATED["time"].dt.strftime("%FT%TZ").tolist()
    )
    assert expected[0]["conclusion"] == done.stderr.splitlines()[-1]
