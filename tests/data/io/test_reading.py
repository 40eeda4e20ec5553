import gzip
import json
import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.config import ReadSettings
from graphrec.data.io.lookups import read_pairs

ROWS = [("ann", "007", 30), ("bob", "7", 10), ("ann", "0", 20), ("ann", "7", 30), ("bob", "é", 5)]
EXPECTED = {"ann": ["0", "007", "7"], "bob": ["é", "7"]}
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "time"])
CSV = FRAME.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="events.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.tsv", CSV.replace(",", "\t")),
        ("a.csv.gz", gzip.compress(CSV.encode())),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("a.json", FRAME.to_json(orient="records")),
        ("a.jsonl.gz", gzip.compress(FRAME.to_json(orient="records", lines=True).encode())),
        ("a.parquet", FRAME.to_parquet()),
        ("semicolons.csv", CSV.replace(",", ";")),
        ("windows.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("appended.csv", CSV.replace("\n", "\r\n", 3)),
        ("appended.csv.gz", gzip.compress(CSV.replace("5\n", "5\r\n").encode())),
        ("spaces.csv", CSV.replace("\nbob", "\n  \nbob") + "\t\n"),
        ("titled.csv", "Clicks in March\n\n" + CSV),
        ("spreadsheet.csv", "Clicks in March,,\n,,\n" + CSV),
        ("blank_start.csv", "\n\n" + CSV),
        ("joined.csv", CSV.replace("bob,7", "user,item,time\nbob,7")),
        ("gaps.csv", CSV.replace("\nbob", "\n\nbob") + ",,\n\n"),
        ("spaced.csv", CSV.replace(",", ", ")),
        ("names.csv", CSV.replace("user,item,time", "User ID,ItemId,TIMESTAMP")),
        ("it's [1].csv", CSV),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_every_form_gives_the_same_log(saved, histories_of, name, content):
    assert histories_of(graphrec.read(saved(content, name))) == EXPECTED


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_dataframes(histories_of, convert):
    assert histories_of(graphrec.read(convert(FRAME))) == EXPECTED


def test_whole_numbers_that_pandas_made_floats(histories_of):
    log = graphrec.read(pd.DataFrame({"user": [17850, None, 17850], "item": [1, 2, 3]}))
    assert histories_of(log) == {"17850": ["1", "3"]}
    assert log.origin.rows_without_ids == 1


def test_na_is_nobody_unless_it_is_quoted(saved, histories_of):
    log = graphrec.read(saved('user,item\nNA,a\nNULL,b\nann,\\N\n"NA",c\n'))
    assert (histories_of(log), log.origin.rows_without_ids) == ({"NA": ["c"]}, 3)


def test_positions_never_skip_a_row_of_data(saved, histories_of):
    columns = {"user": 0, "item": 1}
    assert len(graphrec.read(saved("5,6\n0,1\n7,8\n"), columns=columns)) == 3
    with pytest.raises(GraphrecError, match="--no-header"):
        graphrec.read(saved("ann,x\nbob,y\n"), columns=columns)
    assert len(graphrec.read(saved("ann,x\nbob,y\n"), columns=columns, header=False)) == 2


def test_a_first_row_with_a_number_is_no_header(saved):
    path = saved("17850,85123A,1000\n17851,22423,1001\n17852,22424,1002\n")
    assert len(graphrec.read(path, columns={"user": 0, "item": 1, "time": 2})) == 3


def test_stray_quotes_swallow_no_rows(saved):
    path = saved('user,item,title\n1,1,"Best of\n' + "2,2,x\n" * 5 + '3,3,Vinyl 12"\n')
    with pytest.raises(GraphrecError, match=r"read\.quoted=false"):
        graphrec.read(path)
    assert [len(graphrec.read(path, quoted=quoted)) for quoted in (False, True)] == [7, 1]
    assert len(graphrec.read(saved('user,item,review\n1,1,"Good,\nvery\ngood\n\nyes"\n'))) == 1


def test_a_time_of_day_is_joined_to_its_date(saved, histories_of):
    path = saved("user,item,Date,Time\na,y,2024-01-02,01:00:00\na,x,2024-01-01,23:00:00\n")
    assert histories_of(graphrec.read(path)) == {"a": ["x", "y"]}


def test_a_spreadsheets_share_of_a_day_is_joined_to_its_day(saved):
    path = saved("user,item,date,time\na,x,45352,0.25\na,y,45351,0.75\n")
    times = graphrec.read(path, time_format="spreadsheet").positives.time
    assert pd.to_datetime(times, unit="s").strftime("%F %H").tolist() == [
        "2024-02-29 18",
        "2024-03-01 06",
    ]


def test_a_counter_may_pass_through_a_spreadsheets_days(saved):
    days = [saved(f"user,item,time\na,x,{time}\n", f"{time}.csv") for time in (7, 45352)]
    assert graphrec.read(days).positives.time.tolist() == [7, 45352]


@pytest.mark.parametrize(("format", "sep"), [("csv", ","), ("tsv", "\t"), ("sequences", " ")])
def test_no_mix_of_line_endings_and_blank_lines_changes_a_row(saved, histories_of, format, sep):
    rng, rows = np.random.default_rng(0), [f"user{sep}item", *(f"u{n}{sep}i{n}" for n in range(6))]
    for trial in range(25):
        ends = rng.choice(["\n", "\r\n", "\r"], 1 + trial % 3, replace=False)
        lines = [line for row in rows for line in [row, " "][: 1 + (rng.random() < 0.1)]]
        text = "".join(line + rng.choice(ends) for line in lines)
        found = histories_of(graphrec.read(saved(text), format=format))
        assert found == {f"u{n}": [f"i{n}"] for n in range(6)}, text


def test_a_glob_is_read_in_natural_order(saved, tmp_path, histories_of):
    saved("user,item\nann,late\n", "day10.csv")
    saved("item,user\nearly,ann\n", "day2.csv")
    assert histories_of(graphrec.read(tmp_path / "day*.csv")) == {"ann": ["early", "late"]}


def test_file_order_survives_a_parallel_read(saved):
    items = np.random.default_rng(0).permutation(400_000)
    frame = pd.DataFrame({"user": np.arange(len(items)) % 3, "item": items})
    log = graphrec.read(saved(frame.to_csv(index=False)))
    assert log.items.decode(log.sequences[1]).to_pylist() == list(map(str, items[1::3]))


def test_columns_by_name_and_position(saved, histories_of):
    named = saved(CSV.replace("user,item,time", 'who,"what ""it"" is",when'))
    columns = {"user": "who", "item": 'what "it" is', "time": 2}
    assert histories_of(graphrec.read(named, columns=columns)) == EXPECTED
    bare = saved(CSV.partition("\n")[2].replace(",", "::"))
    columns = {"user": 0, "item": 1, "time": 2}
    assert histories_of(graphrec.read(bare, columns=columns, sep="::")) == EXPECTED


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_asked_for(saved, histories_of, encoding):
    path = saved(CSV.encode(encoding))
    with pytest.raises(GraphrecError, match="--encoding"):
        graphrec.read(path)
    assert histories_of(graphrec.read(path, encoding=encoding)) == EXPECTED


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("1709296200", {}),
        ("1709296200000", {}),
        ("2024-03-01 12:30:00", {}),
        ("2024-03-01T14:30:00+02:00", {}),
        ("1.3.2024 12:30", {}),
        ("20240301123000", {}),
        ("45352.5208333333", {"time_format": "spreadsheet"}),
        ('"45352,52083333"', {"time_format": "spreadsheet"}),
        ("1709296200\nb,c,45352", {"time_format": "seconds"}),
        ("2024-03-01 14:30:00 +0200", {}),
        ("2024-03-01 12:30:00 PM", {}),
        ("01/03/2024 12:30", {"time_format": "%d/%m/%Y"}),
        ("1 Mar 2024 12:30:00", {}),
        ('"March 1, 2024 12:30 PM"', {}),
        ("3/1/2024 12:30\nb,c,3/13/2024", {}),
        ("01/03/2024 12:30\nb,c,13/03/2024 01:00", {}),
        ("01/03/2024 12:30", {"time_format": "%d/%m/%Y %H:%M"}),
    ],
)
def test_times_become_unix_seconds(saved, cell, options):
    log = graphrec.read(saved(f"user,item,time\na,b,{cell}\n"), **options)
    assert log.positives.time[0] == 1709296200


def test_ratings_follow_their_events(saved):
    log = graphrec.read(saved("user,item,rating,time\na,x,4.5,2\na,y,,3\na,z,1,1\n"))
    np.testing.assert_array_equal(log.positives.rating, [1, 4.5, np.nan])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "user,item\n", "no events"),
        ("a.csv", "user,item\r\na,b\n  \nc,d,e\n", "line 4"),
        ("a.csv", "user,item,time\na,b,45352.5\n", "--time-format 'spreadsheet'"),
        ("a.csv", "user,thing\na,b\n", "no item column among 'user', 'thing'"),
        ("a.csv", "user,item\na,b\nc,d,e\nf,g\n", "line 3"),
        ("a.csv", "user,item,time\na,b,1\nc,d\nf,g,2\n", "line 3"),
        ("a.csv", "user,item\n" + "a,b\n" * 50_000 + "c,d,e\n", "line 50002"),
        ("a.csv", 'user,item\na,b\nc,"d\n', "line 3"),
        ("a.csv", "user,item,time\na,b,yesterday\n", "'yesterday' in column 'time'"),
        ("a.csv", "user,item,time\na,b,01/02/2024\n", "day first or the month"),
        ("a.csv", "user,item,time\na,b,13/02/2024\na,b,02/13/2024\n", "'02/13/2024' in column"),
        ("a.csv", "user,item,time\na,b,01/02/24\n", "--time-format"),
        ("a.csv", "user,item,time\na,x,2024-03-20\na,y,45371\n", "spreadsheet"),
        ("a.csv", "user,item,time\n" + "a,x,2024-03-20\n" * 2000 + "a,y,45371\n", "'45371'"),
        ("a.json", FRAME.to_json(), "lists or objects"),
        ("a.jsonl", '{"user": "a", "item": ["x", "y"]}', "lists or objects"),
        ("a.parquet", pd.DataFrame({"user": [1], "item": [[2]]}).to_parquet(), "lists or objects"),
        ("a.csv", "user,item,rating\na,b,good\n", "'good' in column 'rating'"),
        ("a.csv.gz", gzip.compress((CSV * 999).encode())[:-30], ""),
        ("a.jsonl", json.dumps({"user": 1, "item": 2}) + "\n{oops\n", "JSON"),
        ("a.parquet", "not parquet at all", ""),
        ("a.xlsx", "PK", "Save As CSV"),
        ("a.csv", "user,item,time\na,b,1709296200\na,c,17092", "cut off"),
        ("a.csv", "user,item,time\na,b,2024-01-30\na,c,2024-01-3", "cut off"),
        ("a.csv", b"PK\x03\x04", "workbook"),
        ("a.csv", f"user,item\na,{'x' * 5000}\n", "over 4,096 bytes"),
        ("a.csv", "1,2,3,pv,1511658000\n" * 3, "--format taobao"),
        ("a.txt", "1::2::3::4\n", "--format movielens"),
        ("a.txt", "1 2 3\n2 5\n", "--format sequences"),
        ("a.csv", "item,title\n1,x\n", "goes in --items"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_input_gets_one_line_that_names_the_file(saved, name, content, cause):
    path = saved(content, name)
    with pytest.raises(GraphrecError, match=cause or None) as raised:
        graphrec.read(path)
    assert str(raised.value).startswith(str(path))
    assert "\n" not in str(raised.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(GraphrecError, match="no such file"):
        graphrec.read(tmp_path / "nothing.csv")


def test_pairs_keep_every_row_in_order(saved):
    pairs, _, _ = read_pairs(saved("item,user,time\nb,z,2\n,y,1\nNA,z,soon\n"), ReadSettings(), [])
    assert pairs.to_pydict() == {"user": ["z", "y", "z"], "item": ["b", None, "NA"]}


def test_ids_that_pandas_saved_as_floats_are_whole_numbers(saved, histories_of):
    log = graphrec.read(saved("user,item\n17850.0,1.0\n,1.5\n17850.0,1\n"))
    assert histories_of(log) == {"17850": ["1.0", "1"]}
    assert log.users.find(["17850", "17850.0", 17850.0, "17850.5"]).tolist() == [0, 0, 0, -1]


def test_files_in_seconds_and_in_milliseconds_mix(saved, histories_of):
    days = [
        saved(f"user,item,time\n{row}\n", f"{n}.csv")
        for n, row in enumerate(["a,y,1709296201", "a,x,1709296200500"])
    ]
    assert histories_of(graphrec.read(days)) == {"a": ["x", "y"]}


def test_a_log_that_cannot_fit_is_refused(saved, monkeypatch):
    monkeypatch.setattr("graphrec.limits.memory", lambda: 50)
    with pytest.raises(GraphrecError, match="a log of 5 rows needs at least"):
        graphrec.read(saved(CSV))


def test_a_text_past_the_limit_is_refused_unread(saved):
    path = saved("user,item\n" + "a,b\n" * 3_000_000)
    os.truncate(path, 10**11)  # sparse, and all zeros after those rows
    with pytest.raises(GraphrecError, match="the limit is 2,000,000,000"):
        graphrec.read(path)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_texts_length_is_estimated_low(tmp_path, monkeypatch, name):
    graphrec.Simulator(events=600_000).write(tmp_path / name)
    monkeypatch.setattr("graphrec.data.io.loading._LONG_FILE_BYTES", 0)
    monkeypatch.setattr("graphrec.data.io.loading.MAX_EVENTS", 1)
    with pytest.raises(GraphrecError, match=r"at least [23]\d\d,\d{3} rows"):
        graphrec.read(tmp_path / name)


def test_a_key_may_first_come_late_in_json(saved):
    path = saved('{"user": 1}\n' * 30_000 + '{"user": 1, "item": "007"}\n', "a.jsonl")
    assert graphrec.read(path).items.ids.to_pylist() == ["007"]


def test_one_days_file_settles_the_order_of_dates_for_the_others(saved, tmp_path):
    days = [
        saved(f"user,item,time\na,{day},{day}/02/2024\n", f"{day}.csv")
        for day in ("01", "13", "05")
    ]
    graphrec.train(days[:2], "graph", output=tmp_path / "model")
    graphrec.update(tmp_path / "model", days[2])
    times = graphrec.load(tmp_path / "model").artifact.log.positives.time
    assert (np.diff(times) / 86_400).tolist() == [4, 8]
