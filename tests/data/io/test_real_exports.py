"""Files and dataframes as other tools really write them."""

import decimal
import json
import re
import shlex

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import graphrec
from graphrec import GraphrecError

NEWEST_FIRST = pd.DataFrame({"user": "ann", "item": ["ink", "printer"]})
IN_ORDER = {"ann": ["printer", "ink"]}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "columns",
    [
        {"order_date": ["2024-05-20", "2024-05-02"]},
        {"t_dat": [20240520, 20240502]},
        {"when": ["20/05/2024 08:00", "02/05/2024 09:00"]},
        {"bought": ["May 20, 2024", "May 2, 2024"]},
        {"x": pd.to_datetime(["2024-05-20", "2024-05-02"], utc=True)},
        {"order_date": "2024-05-02", "order_time": ["18:00:00", "09:30:00"]},
        {"order_date": ["2024-05-20", "2024-05-02"], "time": ["08:00", "09:00"]},
        {"date": "2024-05-02", "order_time": ["15:00", "09:00"]},
        {"date": "2024-05-02", "at_utc": ["2024-05-02 15:00:00", "2024-05-02 09:00:00"]},
        {"conversion_time": ["2024-05-20", "2024-05-02"]},
        {"paid": ["2024-05-20", "2024-05-02"], "birth_date": "1980-01-01", "order_id": 1234567890},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_the_only_column_of_dates_is_the_time(columns, saved, histories_of):
    table = NEWEST_FIRST.assign(**columns)
    for source in (table, saved(table.to_csv(index=False)), saved(table.to_parquet(), "a.parquet")):
        assert histories_of(graphrec.read(source)) == IN_ORDER


@pytest.mark.parametrize("name", [None, "stamp"])
def test_a_time_in_the_index(name, histories_of):
    index = pd.DatetimeIndex(["2024-05-20", "2024-05-02"], name=name)
    assert histories_of(graphrec.read(NEWEST_FIRST.set_axis(index))) == IN_ORDER
    assert histories_of(graphrec.read(NEWEST_FIRST.set_axis(index.to_period("D")))) == IN_ORDER


@pytest.mark.parametrize(
    "columns",
    [
        {"ordered": ["2024-05-20", "2024-05-02"], "shipped": "2024-06-01"},
        {"ordered": [1716163200, 1714608000]},
        {"ordered": [1716163200000, 1714608000000]},
    ],
)
def test_a_doubtful_time_is_asked_for(columns, histories_of):
    table = NEWEST_FIRST.assign(**columns)
    with pytest.raises(GraphrecError, match="--columns time=ordered"):
        graphrec.read(table)
    assert histories_of(graphrec.read(table, columns={"time": "ordered"})) == IN_ORDER
    assert histories_of(graphrec.read(table, columns={"time": ""})) == {"ann": ["ink", "printer"]}


def test_train_says_when_it_uses_the_files_order(cli, saved):
    done = cli("train", saved(NEWEST_FIRST.to_csv(index=False)), "-o", "model", "--model", "graph")
    assert "in the file's order" in done.err


@pytest.mark.parametrize(
    "junk",
    [
        "0001-01-01",
        "2999-01-01",
        "9999-12-31 23:59:59",
        "0000-00-00 00:00:00",
        "1970-01-01",
        "-1586903608",
        "259",
        "4102444800",
        "253402300799",
    ],
)
def test_false_times_are_counted_and_never_now(junk, saved, caplog):
    rows = "".join(f"u,{item},2024-05-0{day} 10:00:00\n" for day, item in enumerate("abcde", 1))
    log = graphrec.read(saved(f"user,item,time\nu,x,{junk}\n{rows}"))
    assert (len(log), log.origin.rows_with_false_times) == (5, 1)
    assert "cannot be true: 1." in caplog.text
    best = graphrec.train(log, "popular", config={"graph.half_life": 1}).recommend(history=[])
    assert [(item, score) for item, score in best[:2]] == [("e", 1), ("d", 0.5)]


def test_a_few_stray_years_among_many_rows_are_false_but_a_long_tail_is_not():
    times = 1_511_000_000 + np.arange(3000) * 200
    times[:4] = 1_650_000_000, 1_600_000_000, 1_300_000_000, 1_100_000_000
    log = graphrec.read(pd.DataFrame({"user": 1, "item": np.arange(3000), "time": times}))
    assert (log.origin.rows_with_false_times, log.positives.time.min()) == (2, 1_100_000_000)


def test_an_update_of_nothing_but_a_false_time_adds_nothing(tmp_path):
    table = NEWEST_FIRST.assign(time=["2024-05-20", "2024-05-02"])
    graphrec.train(table, "graph", output=tmp_path)
    assert graphrec.update(tmp_path, table.assign(time="9999-12-31")).added_events == 0


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_files_columns_win_over_its_folders(suffix, saved, histories_of):
    table = NEWEST_FIRST.rename(columns={"user": "customer_id"})
    for name in ("date", "order_date"):
        own = table.assign(**{name: ["2024-05-20", "2024-05-02"]})
        content = {
            "csv": own.to_csv(index=False),
            "parquet": own.to_parquet(),
            "jsonl": own.to_json(orient="records", lines=True),
        }
        path = saved(content[suffix], f"user=me/date=2020-01-01/item=x/a.{suffix}")
        assert histories_of(graphrec.read(path)) == IN_ORDER


def test_a_spark_folder_is_one_log_and_its_partitions_supply_columns(saved, tmp_path, histories_of):
    table = NEWEST_FIRST.assign(dt=["2024-05-20", "2024-05-02"]).replace("ann", "a/b c")
    parquet.write_to_dataset(pa.table(table), folder := tmp_path / "log.parquet", ["user", "dt"])
    for marker in ("_SUCCESS", ".part-0.crc", "_temporary/0/part-9.parquet"):
        saved("x", f"log.parquet/{marker}")
    for source in (folder, folder / "*"):
        log = graphrec.read(source)
        assert (histories_of(log), log.origin.columns["time"]) == ({"a/b c": IN_ORDER["ann"]}, "dt")
    saved("{}", "log.parquet/_delta_log/0.json")
    with pytest.raises(GraphrecError, match="deleted rows"):
        graphrec.read(folder)


@pytest.mark.parametrize(
    "source",
    [
        pd.DataFrame({"user": [8000000000000000001, 8000000000000000002, None], "item": 1}),
        pd.DataFrame({"user": np.float32([20_000_001, 20_000_002]), "item": 1}),
        pd.DataFrame({"user": ["x", 8e18], "item": 1}),
        pd.DataFrame({"user": "a", "item": 1, "history": [[8e18, 2.0]]}),
        "user,item\na,12345\nb,4.00638E+12\n",
        "user,item\na,4.00638E12\n",
        "user;item\na;4,00638E+12\n",
    ],
    ids=range(7),
)
def test_ids_that_have_lost_digits_are_refused(source, saved):
    with pytest.raises(GraphrecError, match="has lost digits"):
        graphrec.read(saved(source) if isinstance(source, str) else source)


def test_ids_are_exact(saved):
    def users(source):
        return set(graphrec.read(source).users.ids.to_pylist())

    mixed = [*range(4000), "guest", 2.0, 10**25 + 1, None]
    expected = {*map(str, range(4000)), "guest", str(10**25 + 1)}
    assert users(pd.DataFrame({"user": pd.Series(mixed, dtype=object), "item": 1})) == expected
    numerics = pa.array(map(decimal.Decimal, ["170", "0", "2.50"]), pa.decimal128(38, 9))
    assert users(pa.table({"user": numerics, "item": [1] * 3})) == {"170", "0", "2.5"}
    assert users(saved("user,item\n170.000000000,1\n")) == {"170"}
    assert users(saved("user,item\n" + "17,1\n" * 2000 + "17.0,1\n1e5,1\n")) == {"17", "1e5"}
    uuid = "6F9619FF-8B86-D011-B42D-00C04FC964FF"
    assert users(saved(json.dumps({"user": uuid, "item": 1}), "a.jsonl")) == {uuid}
    assert graphrec.read(saved("user,item\n170,1\n")).users.find(numerics.to_pylist())[0] == 0


@pytest.mark.parametrize("history", ["0,0,a", "a 0 0", "-1|a", "<PAD>,<PAD>,a"])
def test_padding_is_no_item(history, histories_of):
    log = graphrec.read(pd.DataFrame({"user": ["u"], "item": "b", "history": history}))
    assert histories_of(log) == {"u": ["a", "b"]}


def test_padding_that_could_be_an_item_is_asked_about(histories_of):
    table = pd.DataFrame({"user": ["u", "v"], "item": ["b", "0"], "history": ["0,0,a", "0,0,b"]})
    with pytest.raises(GraphrecError, match=r"read\.padding=0"):
        graphrec.read(table)
    assert histories_of(graphrec.read(table, padding=0))["u"] == [*"ab"]
    assert histories_of(graphrec.read(table, padding=""))["u"] == [*"00ab"]
    uneven = table.assign(history=["0,a,c", "a"])
    assert histories_of(graphrec.read(uneven))["u"] == [*"0acb"]


GA4 = [
    ("session_start", []),
    ("view_item", ["tea"]),
    ("add_to_cart", ["jam"]),
    ("remove_from_cart", ["oil"]),
    ("purchase", ["salt", "rice", "(not set)"]),
    ("refund", ["salt"]),
]


@pytest.mark.parametrize("form", ["flat", "json", "parquet"])
def test_a_google_analytics_export(form, saved, histories_of):
    records = [
        {"event_date": "20240101", "event_timestamp": str(1704100000000000 + 10**6 * n)}
        | {"event_name": name, "user_id": None, "user_pseudo_id": "17.20"}
        | {"items": [{"item_id": item, "item_name": "x"} for item in items]}
        for n, (name, items) in enumerate(GA4)
    ]
    table = pd.DataFrame(records)
    flat = table.drop(columns="items").assign(item_id=[items for _, items in GA4])
    source = {
        "flat": lambda: saved(flat.explode("item_id").to_csv(index=False)),
        "json": lambda: saved("\n".join(map(json.dumps, records)), "a.json"),
        "parquet": lambda: saved(table.to_parquet(), "a.parquet"),
    }[form]()
    log = graphrec.read(source)
    assert histories_of(log) == {"17.20": ["tea", "jam", "rice"]}
    assert log.positives.weight.tolist() == [1, 2, 4]


def test_an_amazon_personalize_export(saved):
    rows = (f"u,i{n},170000000{n},{kind}," for n, kind in enumerate(["View", "Click", "Watch"]))
    log = graphrec.read(
        saved("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n" + "\n".join(rows))
    )
    assert (len(log), log.has_real_negatives) == (3, False)


def test_event_types_are_known_by_their_cells(histories_of):
    table = pd.DataFrame({"user": "u", "item": [*"abc"], "what": ["view", "remove", "buy"]})
    assert histories_of(graphrec.read(table)) == {"u": ["a", "c"]}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_the_advice_on_an_encoding_works(encoding, name, saved, histories_of):
    item = "Chef’s café €5"
    text = (
        f"user\titem\r\nann\t{item}\r\n" if name == "a.csv" else f'{{"user":"ann","item":"{item}"}}'
    )
    path = saved(text.encode(encoding), name)
    with pytest.raises(GraphrecError, match="--encoding") as raised:
        graphrec.read(path)
    advised = str(raised.value).rpartition("--encoding ")[2]
    assert histories_of(graphrec.read(path, encoding=advised)) == {"ann": [item]}


def test_any_of_pythons_encodings(saved, histories_of):
    path = saved("user,item\nann,緑茶\n".encode("shift_jis"))
    assert histories_of(graphrec.read(path, encoding="shift_jis")) == {"ann": ["緑茶"]}
    for name in ("klingon", "hex"):
        with pytest.raises(GraphrecError, match="no such encoding"):
            graphrec.read(path, encoding=name)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_movielens_titles_in_either_encoding(encoding, saved):
    titles = saved("ink::Cité (1995)::Drama\nprinter::Up::War\n".encode(encoding), "movies.dat")
    model = graphrec.train(NEWEST_FIRST, "graph", items=titles)
    assert model.recommend(history=["printer"])[0].title == "Cité (1995)"


@pytest.mark.parametrize(
    ("cell", "item"),
    [
        (r'"a 27\" screen, grey"', 'a 27" screen, grey'),
        (r'"\"Best\""', '"Best"'),
        (r'"C:\dir\"', "C:\\dir\\"),
        (r'"say \""hi\"", ok"', r"say \"hi\", ok"),
    ],
)
def test_a_backslash_before_a_quote(cell, item, saved, histories_of):
    path = saved("user,item,n\n" + "bob,x,5\n" * 30_000 + f"ann,{cell},5\n")
    assert histories_of(graphrec.read(path))["ann"] == [item]


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_an_edge_list_of_networkx(delimiter, tmp_path):
    graph = nx.Graph([("a", "b", {"weight": 2.5, "kind": "x, y"}), ("b", "c", {})])
    graph.add_edge("c", "a", weight=np.float64(0.5))
    nx.write_edgelist(graph, path := tmp_path / "a.edgelist", delimiter=delimiter)
    found = graphrec.read_edges(path).adjacency.toarray()
    np.testing.assert_array_equal(found, nx.to_numpy_array(graph, [*"abc"]))


YOOCHOOSE = "7,2014-04-03T10:00:02.100Z,2148,0\n7,2014-04-03T10:00:01.100Z,2149,S\n"
AMAZON_2018 = "B00005ABCD,A1B2C3D4E5F6G7,5.0,1400000000\n"


@pytest.mark.parametrize(
    ("text", "wrong", "expected"),
    [
        (YOOCHOOSE, "amazon", {"7": ["2149", "2148"]}),
        (AMAZON_2018, "amazon", {"A1B2C3D4E5F6G7": ["B00005ABCD"]}),
    ],
)
def test_advice_fits_the_cells(text, wrong, expected, saved, cli, histories_of):
    path = saved(text, "clicks.dat")
    flag, value = re.search(r"(--\w+) (\S+)", cli("inspect", path).status).groups()
    assert not cli("train", path, flag, value, "-o", "model", "--model", "graph").status
    assert histories_of(graphrec.load("model").log) == expected
    with pytest.raises(GraphrecError, match="not laid out as"):
        graphrec.read(path, format=wrong)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("items.tsv", 'item\ttitle\nink\t"Jet" black\nprinter\tLaser\n'),
        ("items.csv", "item,title\nink,Café noir\n".encode("cp1252")),
        ("items.csv", "code,title\nink,Black\nprinter,Laser\n"),
    ],
)
def test_the_advice_on_a_file_of_items_works(name, content, saved, cli):
    command = ["inspect", saved(NEWEST_FIRST.to_csv(index=False)), "--items", saved(content, name)]
    advice = re.search(r"--set \S+=\w+", cli(*command).status)[0]
    assert not cli(*command, *shlex.split(advice)).status


def test_columns_of_zeros_and_ones_get_one_remark(saved, caplog):
    graphrec.read(saved("user,item,discount,gift,taxed\na,x,0.00,0,true\na,y,0.00,1,false\n"))
    (remark,) = caplog.messages
    assert "'gift', 'taxed'" in remark and "discount" not in remark
