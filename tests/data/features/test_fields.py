import json

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from graphrec.data.features.fields import Field, Fields


def column(*cells):
    return pa.array(cells, pa.large_string())


def fitted(*cells, name="x", kind=None):
    field = Field.fit(name, column(*cells), kind)
    return field, lambda *asked: field.encode(column(*asked)).toarray()


def test_missing_is_a_value_and_unseen_is_nothing():
    field, encode = fitted("a", "a", "b", "b", "once", None)
    a, b, missing, once, unseen = encode("a", "B", None, "once", "new")
    assert (field.kind, len(field)) == ("category", 3)
    assert sorted(map(tuple, (a, b, missing))) == [(0, 0, 1), (0, 1, 0), (1, 0, 0)]
    assert not once.any() and not unseen.any()


@pytest.mark.parametrize("both", ["a|b", "b^a", "a; b", "['a', 'b']", "a|b|a|new"])
def test_several_values_share_a_cell(both):
    _, encode = fitted("a|b", "a", "b")
    assert_allclose(encode(both)[0], encode("a", "b").sum(0) / np.sqrt(2))


def test_recboles_sequences_are_cut_at_spaces():
    _, encode = fitted("a b", "a", "b", name="class:token_seq")
    assert np.count_nonzero(encode("a b")) == 2


def test_a_number_lies_between_two_knots():
    numbers = np.random.default_rng(0).lognormal(size=500)
    field, encode = fitted(*map(str, numbers))
    asked = np.array([-5, 0.3, 1.25, 2.5, 1e9 + 0.5])
    shares = encode(*map(str, asked))[:, -len(field.knots) :]
    assert_allclose(shares @ field.knots, asked.clip(numbers.min(), numbers.max()), 1e-5)
    assert_allclose(shares.sum(1), 1, 1e-6)
    assert_allclose(encode("1,25"), encode("1.25"))
    assert_allclose(encode("1,299", "1,299.00"), encode("1299", "1299"))
    assert not encode("soon").any()


def test_a_whole_number_is_also_a_code_however_it_is_spelled():
    field, encode = fitted(*["7", "7.0", "900", "900", "8"] * 5, "none", "none")
    assert (field.kind, len(field.known)) == ("number", 4)
    assert_allclose(encode("7.0"), encode("7"))
    assert np.count_nonzero(encode("none")) == 1


def test_titles_are_letter_trigrams():
    titles = ["Toy Story", "toy story 2", "A Story", "Amélie", "amélie a", "2"]
    field, encode = fitted(*titles, name="items.title")
    peer = CountVectorizer(analyzer="char_wb", ngram_range=(3, 3), min_df=2, binary=True).fit(
        titles
    )
    asked = [*titles, "Toys and stories"]
    ours, theirs = encode(*asked), normalize(peer.transform(asked).toarray())
    assert (field.kind, len(field.known)) == ("text", theirs.shape[1])
    assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-6)


@pytest.mark.parametrize("kind", [None, "category", "words", "text", "number"])
@pytest.mark.parametrize("cells", [[], [None], ["|"], ["1", "1"]])
def test_fields_with_little_in_them_encode_and_survive_json(kind, cells):
    fields = Fields.fit(pa.table({"x": column(*cells)}), {"x": kind})
    asked = {"x": column("1", None, "a")}
    tokens = fields.encode(asked).toarray()
    assert tokens[:, 0].tolist() == [0, 1, 0]
    assert_allclose(
        Fields.from_lists(json.loads(json.dumps(fields.to_lists()))).encode(asked).toarray(), tokens
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["1.250,00", "12,50", "2.079"],
        ["$1,250.00", "$12.50", "$2,079"],
        ["1 250,00 €", "12,5\u00a0€", "2 079 €"],
        ["CHF 1’250.00", "CHF 12.50", "CHF 2’079.-"],
        ["R$ 1.250", "R$ 12,50", "R$ 2.079,00"],
    ],
)
def test_prices_are_numbers(cells):
    field, encode = fitted(*cells)
    assert (field.kind, field.knots.tolist()) == ("number", [12.5, 1250, 2079])
    assert_allclose(encode("12.5"), encode(cells[1]))


def test_text_is_known_by_its_cells():
    things = [
        f"{colour} {thing}" for colour in ("RED", "BLUE", "PINK") for thing in ("MUG", "TEA TOWEL")
    ]
    field, encode = fitted(*things, name="items.Description")
    mug, towel = encode("GREEN MUG", "GREEN TEA TOWEL")
    assert field.kind == "text" and mug.any() and not np.allclose(mug, towel)
    assert (
        fitted(*["Home and Garden|Power Tools", "Home and Garden|Lamps"] * 9)[0].kind == "category"
    )


def test_long_codes_stay_apart():
    codes = [str(9_100_000_000_000_000_000 + n) for n in range(12)]
    assert len(np.unique(fitted(*codes * 2)[1](*codes), axis=0)) == 12
