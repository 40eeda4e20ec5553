import csv

import pyarrow as pa
import pytest
from pyarrow import parquet

import graphrec
from graphrec.data.io.writing import write_tables

IDS = ["007", "a,b", 'say "hi"', "two\nlines", "-5", "=1+1", "@SUM(A1)"]


def test_csv_keeps_ids_as_text(tmp_path):
    assert write_tables([pa.table({"item": IDS})], tmp_path / "out.csv") == 2
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [row["item"] for row in csv.DictReader(file)]
    assert cells == [*IDS[:5], "'=1+1", "'@SUM(A1)"]


def test_an_id_that_looks_missing_reads_back(tmp_path):
    write_tables([pa.table({"user": ["NA"], "item": ["null"]})], tmp_path / "out.csv")
    assert graphrec.read(tmp_path / "out.csv").users.ids.to_pylist() == ["NA"]


def test_parquet_is_exact(tmp_path):
    write_tables([pa.table({"item": IDS})] * 2, tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet")["item"].to_pylist() == IDS * 2


def test_a_failure_leaves_the_old_file(tmp_path):
    def tables():
        yield pa.table({"item": IDS})
        raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_tables(tables(), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path, name):
    formulas = ["+7*7", "-4+9", "@B2", "-B2", "\tx", "\rx", " +A1", "-1e3x"]
    plain = ["-5", "+44", "-0.25", "-1e-05", "a-b", "a@b.c"]
    table = pa.table({"=name": [*formulas, *plain, None], "score": [-1.5] * 15})
    assert write_tables([table], tmp_path / name) == len(formulas) + 1
    with (tmp_path / name).open(newline="") as file:
        rows = list(csv.reader(file, delimiter="," if name == "out.csv" else "\t"))
    assert [row[0] for row in rows] == ["'=name", *(f"'{each}" for each in formulas), *plain, ""]
    assert {row[1] for row in rows[1:]} == {"-1.5"}
