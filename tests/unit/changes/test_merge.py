"""The three-way merge and word-level differences."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.changes.merge import InvalidChoiceError, Replacement, merge_bodies
from bot.text.word_diff import diff_words
from storage.domain.configuration import Article, Connector, Procedure
from storage.domain.documents import Difference
from storage.domain.simulations import MAX_CHECKS, Eval, Simulation


def create_article(lines):
    return Article(title="A", body="\n".join(lines))


def create_procedure(steps):
    return Procedure(name="P", when="Asked", steps=list(steps))


def create_simulation(*criteria, **fields):
    return Simulation(eval="e", first_message="Hi", checks=[{"reply": text} for text in criteria], **fields)


@pytest.mark.parametrize(
    ("create_body", "base", "theirs", "mine", "expected"),
    [
        (create_article, "ab", "abc", "aB", "aBc"),
        (create_article, "abc", "Abc", "aBc", "ABc"),
        (create_article, "abc", "bc", "abcd", "bcd"),
        (create_article, "ab", "abx", "Abx", "Abx"),
        (create_article, "abc", "aXc", "aYc", None),
        (create_article, "abc", "ac", "aYc", None),
        (create_article, "ab", "abx", "aby", None),
        (create_article, "abcd", "bcda", "bcd", None),
        (create_procedure, "a", "ax", "ay", "axy"),
        (create_procedure, "ab", "abx", "abxy", "abxy"),
        (create_procedure, "abc", "Abc", "aBc", "ABc"),
        (create_procedure, "abcd", "bcda", "bcd", "bcd"),
        (create_procedure, "abcd", "bcda", "Abcd", "bcdA"),
        (create_procedure, "ab", "aX", "abX", "aX"),
        (create_procedure, "ab", "aX", "aY", None),
        (create_procedure, "ab", "a", "aY", None),
        (create_procedure, "abc", "bac", "acb", None),
        (lambda names: Article(title="A", body="", audiences=list(names)), "ab", "a", "b", None),
    ],
)
def test_texts_merge_by_line_and_lists_by_item(create_body, base, theirs, mine, expected):
    result = merge_bodies(*map(create_body, (base, theirs, mine)))
    assert (None if result.overlaps else result.body) == (expected and create_body(expected))


def test_maps_merge_by_key_and_fields_by_name():
    base = create_simulation("a", attributes={"plan": "free", "company": {"size": 1}})
    theirs = create_simulation("a", "b", attributes={"company": {"size": 1, "tier": 2}}, title="T")
    mine = create_simulation("a", "c", attributes={"plan": "free", "company": {"size": True}, "vip": 1})
    result = merge_bodies(base, theirs, mine)
    attributes = {"company": {"size": True, "tier": 2}, "vip": 1}
    assert (result.body, result.overlaps) == (create_simulation(*"abc", attributes=attributes, title="T"), [])
    creation_result = merge_bodies(None, Eval(name="B", description="Theirs"), Eval(name="B"))
    assert (creation_result.body.description, creation_result.overlaps) == ("Theirs", [])


@pytest.mark.parametrize("value", [True, 1.0, "1"])
def test_values_of_different_json_types_are_reported_as_changed(value):
    before, after = (Connector(name="c", response={"count": [count]}) for count in (1, value))
    assert before != after
    assert [
        name for name, *_ in Difference("connector", "k", "c", 1, 2, before, after).list_changed_fields()
    ] == ["response"]


def test_json_source_text_is_merged_together_with_its_value():
    def create_priced_simulation(**price_sources):
        return create_simulation(
            attributes={name: float(text) for name, text in price_sources.items()},
            json_sources={f"attributes.{name}": text for name, text in price_sources.items()},
        )

    versions = (
        create_priced_simulation(a="1.10"),
        create_priced_simulation(a="2.10", b="5.00"),
        create_priced_simulation(a="3.10", c="6.00"),
    )
    (overlap,) = merge_bodies(*versions).overlaps
    for side, text in (("theirs", "2.10"), ("mine", "3.10")):
        assert merge_bodies(*versions, {overlap.index: side}).body == create_priced_simulation(
            a=text, b="5.00", c="6.00"
        )


def test_each_choice_replaces_only_its_overlap():
    versions = create_simulation("a"), create_simulation("x", "b"), create_simulation("y", title="T")
    (overlap,) = merge_bodies(*versions).overlaps
    for choice, expected in (
        ("theirs", "xb"),
        ("mine", "yb"),
        ("both", "xyb"),
        (Replacement(text="z"), "zb"),
        (Replacement(text=""), "b"),
    ):
        assert merge_bodies(*versions, {overlap.index: choice}).body == create_simulation(
            *expected, title="T"
        )
    eval_versions = [Eval(name=name) for name in "abc"]
    for choice in ("both", Replacement(text=""), Replacement(text="x" * 300)):
        with pytest.raises(InvalidChoiceError):
            merge_bodies(*eval_versions, {1: choice})


def test_a_delete_edit_conflict_or_an_invalid_merged_body_is_a_document_overlap():
    criteria = list(map(str, range(MAX_CHECKS - 1)))
    base, theirs, mine = (create_simulation(*criteria, *extra_criteria) for extra_criteria in ("", "x", "y"))
    for versions in ((base, None, mine), (base, theirs, None), (base, theirs, mine)):
        (overlap,) = merge_bodies(*versions).overlaps
        assert overlap.unit == "document"
        assert merge_bodies(*versions, {overlap.index: "theirs"}).body == versions[1]


@st.composite
def draw_edited_items(draw, prefix):
    """Return the items "b0" to "b4" after up to three random insertions, deletions, replacements or moves.

    The names of new items start with `prefix`.
    """
    items = [f"b{index}" for index in range(5)]
    operations = st.tuples(st.sampled_from(["insert", "delete", "replace", "move"]), *[st.integers(0, 9)] * 2)
    for operation_index, (operation, source_index, target_index) in enumerate(
        draw(st.lists(operations, max_size=3))
    ):
        index = source_index % len(items)
        if operation == "move":
            items.insert(target_index, items.pop(index))
        else:
            items[index : index + (operation != "insert")] = [f"{prefix}{operation_index}"] * (
                operation != "delete"
            )
    return items


@given(draw_edited_items("t"), draw_edited_items("m"))
def test_a_merge_without_overlaps_keeps_every_addition_and_every_deletion(theirs, mine):
    base = [f"b{index}" for index in range(5)]
    expected = (set(theirs) & set(mine)) | ({*theirs, *mine} - set(base))
    for create_body in (create_article, create_procedure):
        versions = list(map(create_body, (base, theirs, mine)))
        result = merge_bodies(*versions)
        assert bool(result.overlaps) == bool(merge_bodies(versions[0], versions[2], versions[1]).overlaps)
        if not result.overlaps:
            items = result.body.body.split() if create_body is create_article else result.body.steps
            assert sorted(items) == sorted(expected)
        for side, items in (("theirs", theirs), ("mine", mine)):
            resolved_result = merge_bodies(*versions, {overlap.index: side for overlap in result.overlaps})
            assert not resolved_result.overlaps
            assert all(item in repr(resolved_result.body) for item in set(items) - set(base))


@given(*[st.text("ab .\n<語", max_size=30)] * 2)
def test_word_segments_concatenate_to_their_texts(old, new):
    assert ["".join(text for text, _ in segments) for segments in diff_words(old, new)] == [old, new]


def test_only_the_changed_words_of_a_long_article_are_marked():
    text = " ".join(f"Order {index} arrives within ten days." for index in range(3000))
    edited_text = text.replace("Order 7 arrives within ten", "Order 7 arrives in five").replace(
        "2998", "2998b"
    )
    changed_parts = [
        [part for part, is_changed in segments if is_changed] for segments in diff_words(text, edited_text)
    ]
    assert changed_parts == [["within ten", "2998"], ["in five", "2998b"]]
    segments = diff_words(text, text.replace("ten", "five"))[1]
    assert {part for part, is_changed in segments if is_changed} == {"five"}
