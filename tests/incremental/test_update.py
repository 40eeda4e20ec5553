import shutil
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec
from graphrec import GraphrecError, registry
from graphrec.evaluation.metrics import auc
from graphrec.models.resolve import model_recipe

DAY = 86_400
BRIEF = {"training.epochs": 2, "embedding.dim": 8}


def frame(rows, columns="user item time"):
    return pd.DataFrame(rows, columns=columns.split())


def edges_of(model, edges=None):
    ids, graph = model.items.ids.to_pylist(), model.graph
    lists, weights = (edges.items, edges.scores) if edges else (graph.neighbours, graph.weights)
    triples = zip(lists.owners(), lists.values, weights.tolist(), strict=True)
    return {(ids[i], ids[j]): pytest.approx(weight, rel=1e-5) for i, j, weight in triples}


def vectors_of(model):
    return dict(zip(model.items.ids.to_pylist(), model.retriever.vectors, strict=True))


@pytest.fixture(scope="module")
def events(simulator):
    return pd.concat(table.to_pandas() for table in simulator.tables())


@pytest.fixture(scope="module")
def parts(events):
    """The later part has each user's last event, and every event of the item i7."""
    later = (events.groupby("user").cumcount(ascending=False) == 0) | (events.item == "i7")
    return events[~later], events[later]


EVENT = st.tuples(
    st.sampled_from("abcd"),
    st.sampled_from("stuvwxyz"),
    st.integers(0, 12).map(lambda day: day * DAY),
    st.sampled_from(["view", "buy"]),
)


@given(
    st.lists(st.lists(EVENT, min_size=1, max_size=25), min_size=2, max_size=4),
    st.integers(1, 3),
    st.sampled_from([None, 4]),
    st.booleans(),
    st.sets(st.sampled_from("abst"), max_size=2),
)
def test_the_updated_graph_equals_one_rebuilt(batches, window, half_life, timed, removed):
    config = {"graph.window": window, "graph.k": 3, "graph.half_life": half_life if timed else None}
    # Each batch has its own second and its own user, so that none repeats another.
    batches = [
        frame(
            [(u, i, t + n, kind) for u, i, t, kind in rows] + [(f"u{n}", "z", n, "view")],
            "user item time event",
        )
        for n, rows in enumerate(batches)
    ]
    batches = batches if timed else [each.drop(columns="time") for each in batches]
    everything = pd.concat(batches)
    kept = everything[~everything.user.isin(removed) & ~everything.item.isin(removed)]
    with TemporaryDirectory() as folder:
        graphrec.train(batches[0], "graph", config=config, output=folder)
        for batch in batches[1:]:
            graphrec.update(folder, batch, remove_users=removed, remove_items=removed)
        updated, rebuilt = graphrec.load(folder), graphrec.train(kept, "graph", config=config)
    assert edges_of(updated) == edges_of(rebuilt)
    if updated.recommends_seen == rebuilt.recommends_seen:  # which the first batch has settled
        ours, theirs = (edges_of(each, each.retriever.edges) for each in (updated, rebuilt))
        assert ours == theirs


def test_a_late_event_takes_its_place_and_only_rows_near_it_are_counted(tmp_path, histories_of):
    graphrec.train(
        frame([("u", item, 10 * n) for n, item in enumerate("abcdefgh")]), "graph", output=tmp_path
    )
    changes = graphrec.update(tmp_path, frame([("u", "X", 35)]))
    assert histories_of(graphrec.load(tmp_path).artifact.log) == {"u": list("abcdXefgh")}
    assert (changes.added_events, changes.added_items, changes.graph_rows) == (1, 1, len("cdXef"))


def test_an_event_counts_half_for_each_half_life():
    log = graphrec.read(
        frame([("u", "a", 0), ("u", "b", 0), ("v", "a", 20 * DAY), ("v", "c", 20 * DAY)])
    )
    graph = graphrec.InterestGraph.from_log(log, half_life=10)
    assert graph.to_scipy().toarray()[0].tolist() == [0, 0.25, 1]
    with pytest.raises(GraphrecError, match="needs a time column"):
        graphrec.train(frame([("u", "a")], "user item"), "graph", config={"graph.half_life": 1})


def test_overlapping_exports_count_each_event_once(tmp_path, histories_of):
    first = frame([("u", "a", 1), ("u", "b", 2), ("u", "b", 2)])
    second = frame([("u", "b", 2), ("u", "b", 2), ("u", "b", 2), ("u", "a", 3), ("v", "b", 2)])
    graphrec.train(first, "graph", output=tmp_path)
    changes = graphrec.update(tmp_path, second)
    assert (changes.added_events, changes.already_held, changes.added_users) == (3, 2, 1)
    pointer = (tmp_path / "graphrec.json").read_text()
    assert graphrec.update(tmp_path, second).already_held == 5
    assert (tmp_path / "graphrec.json").read_text() == pointer
    assert histories_of(graphrec.load(tmp_path).artifact.log) == {"u": list("abbba"), "v": ["b"]}


def test_untimed_files_count_once(parts, tmp_path):
    old, new = (each[["user", "item"]] for each in parts)
    for name, rows in (("day1", old[:1000]), ("day2", old[1000:]), ("day3", new)):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    model = tmp_path / "model"
    graphrec.train(str(tmp_path / "day[12].csv"), "graph", output=model)
    assert graphrec.update(model, tmp_path / "day2.csv").already_held == len(old) - 1000
    changes = graphrec.update(model, str(tmp_path / "day*.csv"))
    assert (changes.added_events, changes.already_held) == (len(new), len(old))
    assert graphrec.update(model, new).added_events == 0  # the same rows in another form
    grown = pd.concat([old, new, frame([("u1", "i1")], "user item")])
    assert graphrec.update(model, grown).added_events == 1


def test_updates_at_once_lose_nothing(parts, tmp_path):
    old, new = parts
    graphrec.train(old, "graph", output=tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: graphrec.update(tmp_path, new[n::4]), range(4)))
    assert len(graphrec.load(tmp_path).artifact.log) == len(old) + len(new)


@pytest.mark.parametrize("embedding", [*registry.embeddings.built_in, "item2vec"])
def test_without_training_old_items_stay_and_a_new_one_joins_its_domain(
    embedding, parts, quick, simulator, tmp_path
):
    settings = {**quick, "model": "pnn", "training.epochs": 4}
    before = vectors_of(
        graphrec.train(parts[0], embedding=embedding, config=settings, output=tmp_path)
    )
    graphrec.update(tmp_path, parts[1], fine_tune=False, remove_items=["i0"])
    model = graphrec.load(tmp_path)
    after = vectors_of(model)
    assert after.keys() == before.keys() - {"i0"} | {"i7"}
    for item in before.keys() - {"i0"}:
        np.testing.assert_allclose(after[item], before[item], atol=1e-5)
    domains = [simulator.item_domains[int(item[1:])] for item, _ in model.similar("i7", 5)]
    assert domains.count(simulator.item_domains[7]) >= 3


def test_a_new_item_is_its_central_vector(parts, quick, tmp_path):
    graphrec.train(parts[0], embedding="res-mean", config={**quick, **BRIEF}, output=tmp_path)
    graphrec.update(tmp_path, parts[1], fine_tune=False)
    model = graphrec.load(tmp_path)
    basis, residual = (
        model.artifact.arrays[f"weights.embedding.{n}"] for n in ("basis", "residual")
    )
    (item,) = model.items.encode(["i7"])
    mean = basis[model.graph.neighbours[item]].mean(0)
    np.testing.assert_allclose(
        [basis[item], model.retriever.vectors[item]], [mean, mean], atol=1e-6
    )
    assert not residual[item].any()


@pytest.mark.parametrize("name", [*registry.rankers.built_in, *registry.retrievers.built_in])
def test_every_model_takes_events_and_removals(name, parts, tmp_path):
    config = BRIEF if registry.model_recipe(name).takes_embedding else None
    before = graphrec.train(parts[0], name, config=config, output=tmp_path)
    gone = [item for item, _ in before.recommend("u1", k=2) if item != "i7"]
    if name in registry.rankers.built_in:  # renumbering alone changes no score
        graphrec.update(tmp_path, remove_items=gone)
        pairs = ["x"] * 3, ["i99", "i98", "i97"]
        found, expected = (
            m.score(*pairs, histories=[["i96", "i95"]] * 3)
            for m in (graphrec.load(tmp_path), before)
        )
        np.testing.assert_allclose(found, expected, atol=1e-5)
    changes = graphrec.update(tmp_path, parts[1], remove_items=gone, remove_users=["u2"])
    model = graphrec.load(tmp_path)
    assert changes.fine_tuned == model_recipe(model.config).learns
    found = {item for item, _ in model.recommend("u1", k=1000, include_seen=True)}
    assert found == {*parts[0].item, *parts[1].item} - {*gone}
    assert model.recommend("u2")[0].popular


@pytest.mark.parametrize("name", ["pnn", "dssm"])
def test_fine_tuning_learns_what_only_the_new_events_show(name, events, tmp_path):
    pairs = [(f"i{n}", f"i{n + 100}") for n in range(20)]
    new = frame(
        [
            (f"n{n}-{a}", item, 1_800_000_000 + t)
            for n in range(60)
            for a, b in pairs
            for t, item in enumerate((a, b))
        ]
    )
    model = graphrec.train(events, name, "plain", config={"training.epochs": 3})
    figures = []
    for fine_tune in (False, True):
        model.save(tmp_path)
        graphrec.update(
            tmp_path, new, fine_tune=fine_tune, config={"update.epochs": 10} if fine_tune else None
        )
        asked = [(a, b) for a, _ in pairs for _, b in pairs]
        scores = graphrec.load(tmp_path).score(
            ["x"] * 400, [b for _, b in asked], histories=[[a] for a, _ in asked]
        )
        figures.append(auc(np.eye(20).ravel(), scores))
    assert figures[1] > figures[0] + 0.1


def test_removed_ids_leave_no_trace_and_stay_out(events, tmp_path):
    events = events.replace({"u3": "ann@example.org", "i5": "recalled-toy"})
    users, items = (
        pd.DataFrame({kind: events[kind].unique(), "name": "x"}) for kind in ("user", "item")
    )
    graphrec.train(events, "pnn", items=items, users=users, config=BRIEF, output=tmp_path)
    changes = graphrec.update(
        tmp_path, remove_users=["ann@example.org"], remove_items=["recalled-toy"]
    )
    theirs = ((events.user == "ann@example.org") | (events.item == "recalled-toy")).sum()
    assert (changes.removed_events, changes.removed_items) == (theirs, 1)
    assert graphrec.update(tmp_path, events, items=items, users=users).of_removed_ids == theirs
    for path in tmp_path.glob("*/*"):
        text = (
            pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else str(path.read_bytes())
        )
        assert "ann@" not in text and "recalled" not in text, path
    restored = graphrec.update(
        tmp_path, events, restore_users=["ann@example.org"], restore_items=["recalled-toy"]
    )
    assert restored.added_events == theirs


@pytest.mark.parametrize("name", ["wide-deep", "dssm"])
def test_labels_and_features_carry_on(name, events, simulator, tmp_path):
    rng = np.random.default_rng(0)
    rows = events.assign(
        click=rng.integers(2, size=len(events)), slot=rng.choice(["a", "b"], len(events))
    )
    old, new = rows[(rows.item != "i7")][:3000], rows[2500:]
    items = pd.DataFrame(
        {"item": [f"i{n}" for n in range(200)], "kind": [f"k{d}" for d in simulator.item_domains]}
    )
    config = {**BRIEF, "read.features": "slot"}
    graphrec.train(old, name, items=items.assign(title="Old"), config=config, output=tmp_path)
    newcomer = pd.DataFrame({"item": ["fresh"], "kind": [items.kind[0]], "title": ["Fresh"]})
    graphrec.update(tmp_path, new, items=newcomer)
    model = graphrec.load(tmp_path)
    held = model.artifact.log.rows
    whole = pd.concat([old, new]).drop_duplicates()
    found = zip(
        held.users.decode(held.sequences.owners()).to_pylist(),
        held.items.decode(held.sequences.values).to_pylist(),
        held.time,
        held.label,
        held.columns["slot"].to_pylist(),
        strict=True,
    )
    assert sorted(found) == sorted(whole.itertuples(index=False, name=None))
    (result,) = model.recommend("u1", allow=["fresh"], context={"slot": "b"})
    assert result.title == "Fresh"
    with pytest.raises(GraphrecError, match="lack the model's feature 'kind'"):
        graphrec.update(tmp_path, items=newcomer.drop(columns="kind"))


def test_pre_joined_rows_carry_on(tmp_path):
    columns = "user item click history"
    old = frame([("u", "c", 1, "a|b"), ("u", "d", 0, "a|b"), ("v", "a", 1, "b")], columns)
    new = frame([("u", "e", 1, "a|b|c"), ("u", "f", 0, "a|b|c"), ("w", "b", 1, "g|e")], columns)
    graphrec.train(old, "pnn", config=BRIEF, output=tmp_path)
    graphrec.update(tmp_path, new)
    rebuilt = graphrec.train(pd.concat([old, new]), "pnn", config=BRIEF)
    assert edges_of(graphrec.load(tmp_path)) == edges_of(rebuilt)


def test_the_index_holds_new_items_and_the_vector_file_is_not_needed(parts, tmp_path):
    graphrec.embed(parts[0], "item2vec").save(file := tmp_path / "vectors.txt")
    folder = tmp_path / "model"
    graphrec.train(parts[0], "vectors", str(file), config={"index.kind": "hnsw"}, output=folder)
    file.unlink()
    graphrec.update(folder, parts[1])
    model = graphrec.load(folder)
    assert model.retriever.index.index.ntotal == len(model.items)
    assert model.recommend(history=["i7"], k=1, include_seen=True)[0].item == "i7"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log": frame([("u", "a")], "user item")}, "new ones have none"),
        ({"log": frame([("u", "a", 5, 1), ("u", "b", 5, 0)], "user item time click")}, "negatives"),
        ({"remove_users": ["u"]}, "no events"),
        ({"remove_users": "u"}, "expected a list"),
        ({"config": {"graph.k": 3}}, "cannot change graph.k"),
        ({"config": {"read.rating_above": 3}}, "cannot change read.rating_above"),
        ({"remove_users": ["x"], "restore_users": ["x"]}, "both removed and restored"),
        ({"log": frame([("u", "a", 5)])}, "another clock"),
    ],
)
def test_a_refused_update_changes_nothing(arguments, message, tmp_path):
    graphrec.train(frame([("u", "a", 1e9), ("u", "b", 1e9 + 1)]), "graph", output=tmp_path)
    pointer = (tmp_path / "graphrec.json").read_text()
    with pytest.raises(GraphrecError, match=message):
        graphrec.update(tmp_path, **arguments)
    assert (tmp_path / "graphrec.json").read_text() == pointer


def test_a_quiet_hour_is_no_error(tmp_path):
    columns, folder = "user item time click", tmp_path / "model"
    graphrec.train(
        frame([("u", "a", 1, 1), ("u", "b", 2, 0), ("v", "b", 2, 1)], columns),
        "pnn",
        config=BRIEF,
        output=folder,
    )
    changes = graphrec.update(folder, frame([("u", "c", 3, 0)], columns))
    assert (changes.added_events, changes.fine_tuned) == (1, False)
    (tmp_path / "empty.csv").write_text("user,item,time,click\n")
    assert graphrec.update(folder, tmp_path / "empty.csv", remove_users=["v"]).removed_users == 1
    with pytest.raises(GraphrecError, match="have a label column"):
        graphrec.update(folder, frame([("u", "b", 2)]))


def test_a_damaged_model_keeps_its_removed_ids_or_says_that_they_are_lost(events, tmp_path):
    graphrec.train(events, "graph", output=tmp_path)
    graphrec.update(tmp_path, remove_users=["u1"])
    next(tmp_path.glob("*/model.safetensors")).write_text("")
    assert "u1" not in graphrec.train(events, "graph", output=tmp_path).users.ids.to_pylist()
    next(tmp_path.glob("*/ledger.json")).write_text("{}")
    with pytest.raises(GraphrecError, match="removed ids are lost"):
        graphrec.train(events, "graph", output=tmp_path)


def test_a_removal_during_training_holds(events, tmp_path, monkeypatch):
    titles = pd.DataFrame({"item": ["i1", "i5"], "title": ["Kept", "Recalled"]})
    graphrec.train(events, "graph", output=tmp_path)

    def interrupted(*arguments):
        graphrec.update(tmp_path, remove_users=["u1"], remove_items=["i5"])
        return fitted(*arguments)

    fitted = graphrec.api.fit_model
    monkeypatch.setattr("graphrec.api.fit_model", interrupted)
    graphrec.train(events, "pnn", items=titles, config=BRIEF, output=tmp_path)
    model = graphrec.load(tmp_path)
    assert len(model.log) == sum((events.user != "u1") & (events.item != "i5"))
    assert model.artifact.title_table["title"].to_pylist() == ["Kept"]
    assert graphrec.update(tmp_path, events).added_events == 0


def test_training_anew_keeps_removed_ids_out(events, tmp_path):
    graphrec.train(events, "graph", output=tmp_path)
    graphrec.update(tmp_path, remove_users=["u1"])
    with pytest.raises(GraphrecError, match="finished model"):
        graphrec.train(events, "graph", output=tmp_path, resume=True)
    assert len(graphrec.train(events, "graph", output=tmp_path).artifact.log) == sum(
        events.user != "u1"
    )
    assert graphrec.update(tmp_path, events).added_events == 0


def test_an_untimed_log_is_never_doubled(events, tmp_path):
    events, model = events[["user", "item"]].drop_duplicates(), tmp_path / "model"
    events.to_csv(path := tmp_path / "log.csv", index=False)
    graphrec.train(path, "graph", output=model)
    graphrec.update(model, remove_users=["u1"])
    assert graphrec.update(model, [path, path]).added_events == 0
    assert graphrec.update(model, path, restore_users=["u1"]).added_events == sum(
        events.user == "u1"
    )
    with pytest.raises(GraphrecError, match="repeat ones that the model holds"):
        graphrec.update(model, events[1::2])
    with pytest.raises(GraphrecError, match="users are the model's items"):
        graphrec.update(model, events.set_axis(["item", "user"], axis=1))


def test_a_saved_position_follows_its_columns_name(tmp_path, histories_of):
    (tmp_path / "old.csv").write_text("who,what,when\nann,a,1\n")
    (tmp_path / "new.csv").write_text("what,when,who\nb,2,ann\n")
    columns = {"read.columns": {"user": 0, "item": 1, "time": 2}}
    graphrec.train(tmp_path / "old.csv", "graph", config=columns, output=tmp_path / "model")
    graphrec.update(tmp_path / "model", tmp_path / "new.csv")
    assert histories_of(graphrec.load(tmp_path / "model").artifact.log) == {"ann": ["a", "b"]}


def test_a_title_waits_for_its_items_first_event(tmp_path):
    titles = pd.DataFrame({"item": ["a", "b"], "title": ["A", "B"]})
    graphrec.train(frame([("u", "a", 1)]), "graph", items=titles, output=tmp_path)
    graphrec.update(tmp_path, frame([("v", "b", 2)]))
    assert graphrec.load(tmp_path).recommend("u")[0].title == "B"


@pytest.mark.parametrize("name", ["pnn", "wide-deep"])
def test_a_layer_as_wide_as_the_catalogue_is_not_taken_for_a_table(name, tmp_path):
    rows = frame([(f"u{n}", f"i{(n + t) % 24:02}", t) for n in range(24) for t in range(4)])
    before = graphrec.train(rows, name, config=BRIEF | {"model.hidden": [24]}, output=tmp_path)
    graphrec.update(tmp_path, frame([("u9", "new", 9)]), remove_items=["i00"], fine_tune=False)
    found, expected = (
        model.score(["x"] * 2, ["i12", "i13"], histories=[["i11"]] * 2)
        for model in (graphrec.load(tmp_path), before)
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_one_new_pre_joined_row_is_all_that_is_new(tmp_path):
    columns = "user item click history"
    old = frame(
        [(f"u{n}", item, item == "y", "a|b|c") for n in range(50) for item in "yz"], columns
    )
    graphrec.train(old, "graph", output=tmp_path)
    graphrec.update(tmp_path, frame([("w", "a", True, "b")], columns))
    assert graphrec.load(tmp_path).summary.drift == 2


def test_saving_over_a_model_keeps_its_removals(events, tmp_path):
    model = graphrec.train(events, "pnn", config=BRIEF, output=tmp_path)
    graphrec.update(tmp_path, remove_users=["u1"], remove_items=["i5"])
    model.save(tmp_path)
    saved = graphrec.load(tmp_path)
    assert len(saved.log) == sum((events.user != "u1") & (events.item != "i5"))
    assert graphrec.update(tmp_path, events).added_events == 0


def test_a_retry_erases_the_version_that_a_killed_removal_left(events, tmp_path):
    graphrec.train(events, "graph", output=(folder := tmp_path / "model"))
    (old,) = folder.glob("version-*")
    shutil.copytree(old, tmp_path / "copy")
    graphrec.update(folder, remove_users=["u1"])
    (tmp_path / "copy").rename(old)
    graphrec.update(folder, remove_users=["u1"])
    assert not old.exists()


def test_an_event_in_the_future_does_not_age_the_others(tmp_path):
    rows = frame([("u", "a", 1.7e9), ("u", "b", 1.7e9 + DAY)])
    graphrec.train(rows, "popular", config={"graph.half_life": 1}, output=tmp_path)
    graphrec.update(tmp_path, frame([("v", "c", 4e9)]))
    assert dict(graphrec.load(tmp_path).recommend(history=[])) == {"a": 0.5, "b": 1, "c": 1}
