"""Splitting articles into passages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.retrieval.splitting import MAX_PASSAGE_CHARACTERS, split_passages

PARAGRAPH = "Parcels leave the warehouse every morning. " * 40
ROWS = [f"| Country {index} | {index} days | {index * 3} euros |" for index in range(200)]


@pytest.mark.parametrize(
    "header",
    [
        "| Country | Delay | Price |\n| --- | --- | --- |",
        "| Country | Standard | Standard |\n| Name | Delay | Price |\n|:--|--:|:-:|",
        "Country | Delay | Price\n--- | --- | ---",
        "| Country | Delay | Price |",
    ],
)
@pytest.mark.parametrize("prefix", ["", f"{PARAGRAPH}\n\n", "Rates:\n", "1. Read the rates.\n\n"])
def test_each_table_passage_includes_the_header_and_section_heading(prefix, header):
    passages = split_passages(f"## Shipping\n\n{prefix}{header}\n" + "\n".join(ROWS))
    assert len(passages) > 3
    for row in ROWS:
        (passage,) = [text for text in passages if row in text]
        assert passage.startswith("## Shipping") and passage.count(header) == 1
        assert passage.index(header) < passage.index(row)


def test_a_second_table_has_its_own_header():
    rows = "\n".join(ROWS)
    last_passage = split_passages(f"| A | B | C |\n{rows}\n\n| X | Y | Z |\n{rows}")[-1]
    assert last_passage.startswith("| X | Y | Z |") and "| A |" not in last_passage


@pytest.mark.parametrize("separator", ["\n", "\n\n", "\r\n"])
@pytest.mark.parametrize("marker", ["-", "*", "1.", "1)"])
def test_a_list_and_its_introduction_stay_in_one_passage(marker, separator):
    items = [
        f"{marker} Step {index}: {'press the button, ' * 6}{separator}   then wait." for index in range(25)
    ]
    steps = f"To reset the lamp:\n\n{separator.join(items)}"
    passages = split_passages(f"{PARAGRAPH}\n\n{steps}\n\n{PARAGRAPH}")
    assert len(steps) > MAX_PASSAGE_CHARACTERS
    assert passages[1] == steps.replace("\r", "") and len(passages) == 3


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["word ", "字", "x", "\n", "\n\n", " ", "- a\n", "| b |\n", "# c\n"]),
            st.integers(1, 3000),
        ),
        max_size=6,
    )
)
def test_splitting_preserves_all_text_and_bounds_the_passage_length(repeated_fragments):
    body = "".join(text * count for text, count in repeated_fragments)
    passages = split_passages(body)
    remaining_characters = iter("".join(passages))
    assert all(character in remaining_characters for character in "".join(body.split()))
    assert max(map(len, passages)) < 15_000
