import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.data.io.catalogue import with_features
from graphrec.models.resolve import configure

RATINGS = "1,007,5,1000000030\n2,8,3,1000000010\n1,8,4,1000000020\n"
EXPECTED = {"1": ["8", "007"], "2": ["8"]}
LOGS = [
    ("ratings.dat", "movielens", RATINGS.replace(",", "::")),
    ("u.data", "movielens", RATINGS.replace(",", "\t")),
    (None, "amazon", RATINGS),
    (None, "amazon-2018", "007,1,5,1000000030\n8,2,3,1000000010\n8,1,4,1000000020\n"),
    ("UserBehavior.csv", "taobao", "1,007,9,buy,30\n2,8,9,pv,10\n1,8,9,pv,20\n"),
    ("UserBehavior.csv", "taobao", "item_id,user_id,ts\n007,1,30\n8,2,10\n8,1,20\n"),
    ("BX-Book-Ratings.csv", "book-crossing", '"1";"8";"0"\n"1";"007";"5"\n"2";"8";"0"\n'),
    (
        "a.inter",
        "recbole",
        'user_id:token\titem_id:token\tnote:token\n1\t8\t"a\n1\t007\tb\n2\t8\tc"\n',
    ),
    (None, "sequences", "\ufeff1 8  007\r\n\r\n2\t8\r\n"),
    (
        "views.csv",
        None,
        "session_id;user_id;item_id;timeframe;eventdate\n1;NA;007;900;2016-05-09\n1;NA;8;80;2016-05-09\n2;5;8;0;2016-05-09\n",
    ),
    ("visits.csv", None, "SessionId,ItemId\n1,8\n1,007\n2,8\n"),
]


@pytest.mark.parametrize(("name", "format", "content"), LOGS, ids=range(len(LOGS)))
def test_a_layout_is_known_by_its_files_name_or_by_format(
    name, format, content, tmp_path, histories_of
):
    for file, options in [(name, {})] * bool(name) + [("renamed.txt", {"format": format})]:
        (tmp_path / file).write_text(content, newline="")
        assert histories_of(graphrec.read(tmp_path / file, **options)) == EXPECTED


def test_a_file_that_lacks_the_layout_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(RATINGS)
    with pytest.raises(GraphrecError, match="4 columns, and not user, item, category"):
        graphrec.read(tmp_path / "a.csv", format="taobao")


def test_movielens_catalogues_need_no_flags(tmp_path):
    (tmp_path / "ratings.dat").write_text(LOGS[0][2])
    (tmp_path / "movies.dat").write_text(
        '8::Cité "B", La (1995)::Drama|War\n007::Up::Drama\n', "latin-1"
    )
    (tmp_path / "users.dat").write_text("1::F::1::10::48067\n2::M::56::16::70072\n")
    files = (tmp_path / name for name in ("movies.dat", "users.dat"))
    features = with_features(tmp_path / "ratings.dat", configure(), *files).features
    assert features.titles["title"].to_pylist() == ["Up", 'Cité "B", La (1995)']
    assert features.users["users.gender"].to_pylist() == ["F", "M"]
