"""What counts as a mention, and that the quick search agrees with the exact one."""

import json
import random
import unicodedata

import pyarrow as pa
import pytest

from coexist_platform.erasure.mentions.prefilter import Prefilter
from coexist_platform.privacy import kinds
from coexist_platform.privacy.identifiers import phrases_for
from coexist_platform.privacy.phrases import phrases_in, redacted

NAME, NFD = "Åse Bjørk", unicodedata.normalize("NFD", "ÅSE BJØRK")
VALUES = {
    *phrases_for(NAME, kinds.NAME),
    *phrases_for("Иван Петров", kinds.NAME),
    *phrases_for("山田太郎", kinds.NAME),
    *phrases_for("Aase@example.com", None),
    *phrases_for("+47 912 34 500", None),
    *phrases_for("20 24 01 15", kinds.PHONE),
    *phrases_for("22 20 00 00", kinds.PHONE),
    *phrases_for("One <one@example.com>; two@example.com", kinds.EMAIL),
    *phrases_for("NO93 8601 1117 947", None),
}
MENTIONS = [
    (f"Call {NAME}.", "Call [erased]."),
    (f"{NFD}'s order", "[erased]'s order"),
    ("Bjørk, Åse; Åse\xa0Bjørk", "[erased]; [erased]"),
    ("Contract_Åse_Bjørk.pdf", "Contract_[erased].pdf"),
    ("от ИВАН ПЕТРОВ", "от [erased]"),
    ("昨日山田太郎さんと", "昨日[erased]さんと"),
    ("<mailto:AASE@example.com>, 'aase@example.com'.", "<mailto:[erased]>, '[erased]'."),
    ("91234500 or 912\u201334\u2013500 12:00", "[erased] or [erased] 12:00"),
    ("+4791234500, 004791234500", "[erased], [erased]"),
    ("20.24.01.15 on 2024-01-15, two@example.com", "[erased] on 2024-01-15, [erased]"),
    ("to no9386011117947", "to [erased]"),
    ("Ring 22200000", "Ring [erased]"),
    (json.dumps({"a": f"x\n{NAME}", "b": 1.50}), '{"a": "x\\n[erased]", "b": 1.5}'),
    ('{ "phone":91234500,"n":1.50 }', '{ "phone":"[erased]","n":1.50 }'),
    (json.dumps([json.dumps([NAME])]), json.dumps([json.dumps(["[erased]"])])),
    (f"[not JSON] C:\\new\\{NAME}", "[not JSON] C:\\new\\[erased]"),
]
NO_MENTIONS = [
    *("Åse", "Åse Bjørkli", "Kåse Bjørk", "Ase Bjork", "Åse og Bjørk", "", None),
    *("kaase@example.com", "li.aase@example.com", "aase@example.com.au"),
    *("191234500", "912345001", "4791234501"),
    *(
        "2024-01-15T10:00",
        "20 24 01:15",
        '{"total": 912345.00}',
        "912 345,00",
        "91234500.50",
        "0.91234500",
    ),
]


@pytest.mark.parametrize(("text", "after"), MENTIONS)
def test_a_mention_is_redacted_and_nothing_else_changes(text, after):
    assert redacted(text, VALUES) == after
    assert not phrases_in(after) & VALUES


@pytest.mark.parametrize("text", NO_MENTIONS)
def test_what_is_only_alike_is_left(text):
    assert redacted(text, VALUES) == text


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        *((name, kinds.NAME) for name in ("Åse", "Å. B.", "", "Cash")),
        *((number, kinds.PHONE) for number in ("112", "00000000", "unknown", "0000 1234")),
        ("91234500", None),
    ],
)
def test_a_value_that_could_be_anybodys_is_not_searched_for(value, kind):
    assert phrases_for(value, kind) <= {"00001234"}


@pytest.mark.parametrize("more", [0, 50])
def test_the_prefilter_finds_exactly_the_mentions(more):
    dice, cells = random.Random(more), [*(text for text, _ in MENTIONS), *NO_MENTIONS]
    prefilter = Prefilter(VALUES | {f"55500{n:03}" for n in range(more)})
    for _ in range(200):
        pool = dice.choice([cells, [cell for cell in cells if (cell or "").isascii()]])
        chosen = dice.choices(pool, k=dice.randrange(1, 9))
        found = prefilter.rows(pa.chunked_array([pa.array([NAME, *chosen], pa.string())[1:]]))
        assert found.tolist() == [n for n, cell in enumerate(chosen) if cell not in NO_MENTIONS]


@pytest.mark.parametrize(
    ("type_", "shaped"),
    [
        (pa.list_(pa.string()), lambda text: ["a", None, text]),
        (pa.map_(pa.string(), pa.string()), lambda text: [("a", text)]),
        (pa.struct({"n": pa.int32(), "a": pa.list_(pa.string())}), lambda t: {"n": 1, "a": [t]}),
    ],
)
def test_text_is_found_inside_arrays_maps_and_structs(type_, shaped):
    cells = pa.array([shaped(NAME), None, shaped("other"), shaped(NAME), None], type_)[1:]
    assert Prefilter(VALUES).rows(pa.chunked_array([cells])).tolist() == [2]
    assert redacted(shaped(NAME), VALUES) == shaped("[erased]")
