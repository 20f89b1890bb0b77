"""Importing CSV and XLSX files: column mapping, encodings and cell values."""

from datetime import datetime, time, timedelta

import openpyxl
import pytest

from bot.formats import spreadsheets
from bot.formats.column_mapping import ColumnMappingError, ColumnOptions
from bot.formats.input_file import InputFile, InvalidFileError
from tests.harness.messages import has_message, raises_message
from tests.unit.formats.support import read_entries, read_fields, write_csv, write_workbook

CONVERSATION_URL_PREFIX = "https://app.intercom.com/a/inbox/abc/inbox/conversation/"
INVALID_ASSIGNMENT = "“{assignment}” is not HEADER=FIELD. The fields are: {fields}, {attribute_prefix}NAME."
UNKNOWN_COLUMN = "No column is called “{header}”. Check its spelling against the header."


def read_questions(data, *assignments, **options):
    return [fields["first_message"] for fields in read_fields(data, *assignments, **options)]


@pytest.mark.parametrize(
    ("header", "expected_fields"),
    [
        ("question,expected answer", {"checks": [{"reply": "Gives this answer: 2.10"}]}),
        ("Customer question,Expected answer", {"checks": [{"reply": "Gives this answer: 2.10"}]}),
        ("Query,check", {"checks": [{"reply": "2.10"}]}),
        ("question,Criteria 2", {"checks": [{"reply": "2.10"}]}),
        ("question,E-mail", {"attributes": {"email": "2.10"}}),
        ("question,attributes.Plan", {"attributes": {"Plan": "2.10"}}),
    ],
)
def test_common_headers_are_recognized(header, expected_fields):
    assert read_fields(f"{header}\nWhich version?,2.10\n") == [
        {"first_message": "Which version?", **expected_fields}
    ]


@pytest.mark.parametrize(
    ("text", "unmapped_columns", "assignments"),
    [
        ("Query;Category\nWhy?;Billing\nHow?;Billing", ["Category"], ["category=ignore"]),
        ("Frage;Thema\nWhy?;Geld\nHow?;Geld", ["Frage", "Thema"], ["Frage=first_message", "Thema=eval"]),
        ("Frage, Thema\nWhy?, Geld\nHow?, Geld", ["Frage", "Thema"], ["Frage=first message", "#2=ignore"]),
        ("Frage\nWhy?\nHow?", ["Frage"], ["Frage=first_message"]),
        ("Why?,Billing\nHow?,Billing", ["#1", "#2"], ["#1=first_message", "#2=ignore"]),
        ("Why?,urgent\nHow?,", ["#1", "#2"], ["#1=first_message", "#2=ignore"]),
        ("question,\nWhy?,urgent\nHow?,", ["#2"], ["#2=ignore"]),
        (
            "Question,Message\nWhy?,a\nHow?,b",
            ["Question", "Message"],
            ["Question=first_message", "Message=title"],
        ),
        ("Text,Type\nWhy?,Bug\nHow?,Question", ["Text", "Type"], ["Text=first_message", "Type=ignore"]),
        (
            f"question,Source\nWhy?,{CONVERSATION_URL_PREFIX}1\nHow?,{CONVERSATION_URL_PREFIX}2",
            ["Source"],
            ["Source=ignore"],
        ),
    ],
)
def test_an_unrecognized_non_empty_column_requires_an_explicit_mapping(text, unmapped_columns, assignments):
    with pytest.raises(ColumnMappingError) as caught:
        read_entries(text)
    (table,) = caught.value.tables
    assert [
        table.get_reference(column) for column in table.columns if column.field is None
    ] == unmapped_columns
    assert read_questions(text, *assignments) == ["Why?", "How?"]


@pytest.mark.parametrize(
    ("assignments", "message_id", "parameters"),
    [
        (["Notes"], INVALID_ASSIGNMENT, {"assignment": "Notes"}),
        (["Notes=comment"], INVALID_ASSIGNMENT, {"assignment": "Notes=comment"}),
        (["Notes=ignore", "Nots=reply"], UNKNOWN_COLUMN, {"header": "nots"}),
        (["Notes=ignore", "#9=reply"], UNKNOWN_COLUMN, {"header": "#9"}),
        (["Notes=ignore", "notes=reply"], "The column “{header}” is mapped to two fields. Keep one.", {}),
        (
            ["Notes=title", "question=title"],
            "{location}: {columns} and {last_column} have the same field, {field}. Keep it for one of them.",
            {"field": "title"},
        ),
        (
            ["Notes=ignore", "question=ignore"],
            "Choose the column that holds the first message, or the conversation to replay.",
            {},
        ),
    ],
)
def test_an_invalid_mapping_is_rejected(assignments, message_id, parameters):
    with raises_message(message_id, InvalidFileError, **parameters):
        read_entries("question,Notes\nWhy?,a", *assignments)


def test_header_row_overrides_detection():
    with pytest.raises(ColumnMappingError):
        read_entries("# Exported on Monday\nWhy?")
    assert read_questions("Hello\nWhy?\nHow?", header_row=0) == ["Hello", "Why?", "How?"]
    assert read_questions("What was asked?\nWhy?", "#1=first_message", header_row=1) == ["Why?"]
    assert read_questions("question,Notes\nWhy?,\n") == ["Why?"]


@pytest.mark.parametrize(
    "question",
    ['"Premium" plan: what is in it?', 'Is the 12" one in stock?', '"A" or "B"?', "Is it 1,000 or 2,50?"],
)
def test_punctuation_in_an_unquoted_cell_is_kept(question):
    for text in (question, f"question\n{question}", f"question;handoff\n{question};none"):
        assert read_questions(text) == [question]


@pytest.mark.parametrize(
    "template",
    [
        "{},,\n{},,\n",
        '"{}";\n"{}";\n',
        ',"{}"\n,"{}"\n',
        "```csv\n{}\n{}\n```\n",
        "sep=;\n{}\n{}",
        "question\n{}\n{}",
    ],
)
def test_a_single_column_keeps_its_commas(template):
    assert read_questions(template.format("Why?", "Hi, how?")) == ["Why?", "Hi, how?"]


def test_an_unclosed_quote_is_rejected_with_its_line_number():
    with raises_message(
        "{file_name}, line {line_number}: a cell's quote is not closed, or the cell is over {maximum:,} characters. Close the quote, and write a quote inside a cell as two.",
        InvalidFileError,
        line_number=3,
    ):
        read_entries('question,title\nWhy?,a\n"How,b\nWhen?,"c"\n')


@pytest.mark.parametrize("header", ["", "Link\n", "question\n", "Conversation URL\n"])
def test_inbox_links_are_imported_as_replays(header):
    entries = read_entries(
        f"{header}{CONVERSATION_URL_PREFIX}11\n{CONVERSATION_URL_PREFIX}12#part_id=comment-12-7\n"
    )
    assert [(entry.conversation.conversation_id, entry.conversation.part_id) for entry in entries] == [
        ("11", None),
        ("12", "7"),
    ]


@pytest.mark.parametrize(
    ("encodings", "questions"),
    [
        (["cp1251"], ["Где мой заказ?", "Как изменить адрес доставки?"]),
        (["cp1250"], ["Gdzie jest moja przesyłka?", "Czy mogę zmienić adres?"]),
        (["cp1254"], ["Siparişim nerede?", "Teslimat adresini değiştirebilir miyim?"]),
        (["cp932"], ["注文はどこですか？", "住所を変更できますか？"]),
        (["gbk"], ["我的订单在哪里？", "可以更改收货地址吗？"]),
        (["cp1252", "utf-8", "utf-8-sig", "utf-16"], ["Où est ma commande ?", "It’s 5 €?"]),
        (["cp1252", "utf-8", "utf-8-sig", "utf-16"], ["Café?"]),
        (["cp1252", "utf-8"], [*["Where is it? " * 1500 + "Hi"] * 11, "Où est ma commande ?"]),
    ],
    ids=lambda values: values[0][:8],
)
def test_the_file_encoding_is_detected(encodings, questions):
    text = write_csv([["first_message", "handoff"], *([question, "none"] for question in questions)])
    for encoding in encodings:
        assert read_questions(text.encode(encoding)) == questions


def test_binary_data_in_a_csv_file_is_rejected():
    with raises_message(
        "{file_name}: this is not text in a known encoding. Save it again as UTF-8.", InvalidFileError
    ):
        read_entries(write_workbook({"A": [["Why?"]]}))


def test_a_merged_cell_applies_to_each_row_that_it_spans():
    rows = [
        ["Our tests"],
        ["eval", "question", "handoff"],
        ["Escalation", "A?", "team"],
        [None, "B?"],
        [None, "C?"],
    ]
    data = write_workbook({"A": [*rows, [], ["Other", "D?"]]}, ["A1:C1", "A3:A6", "C3:C5"])
    assert [(entry.parent.body.name, entry.body.handoff) for entry in read_entries(data, name="q.xlsx")] == [
        *[("Escalation", "team")] * 3,
        ("Other", None),
    ]


@pytest.mark.parametrize(
    ("rows", "merged_ranges"),
    [
        ([["question", "handoff"], ["A?", "team"], ["Billing"], ["B?"]], ["A3:B3"]),
        ([["question"], ["A?"], ["Billing"], ["B?"]], ["A3:D3"]),
        ([["question"], ["A?"], ["Billing"], ["B?"]], ["A1:B1", "A2:B2", "A3:D3", "A4:B4"]),
        ([["eval", "question"], ["Refunds", "A?"], ["Billing"], ["Refunds", "B?"]], ["A3:B3"]),
        ([["eval", "question"], ["Refunds", "A?"], [None, "Billing"], [None, "B?"]], ["A2:A4", "B3:C3"]),
    ],
)
def test_a_section_heading_is_skipped_with_a_note(rows, merged_ranges):
    data, notes = write_workbook({"A": rows}, merged_ranges), []
    assert read_questions(data, name="q.xlsx") == ["A?", "B?"]
    spreadsheets.read_tables(InputFile("q.xlsx", data), ColumnOptions(), notes)
    assert [(note.parameters["row_number"], note.parameters["heading"]) for note in notes] == [(3, "Billing")]


def test_a_workbook_cell_reads_as_excel_displays_it():
    cases = [
        (0.1, "0%", "10%"),
        (19.9, "0.00", "19.90"),
        (7, "000", "007"),
        (1234.5, '#,##0.00\\ "€"', "1,234.50 €"),
        (5, openpyxl.styles.numbers.BUILTIN_FORMATS[44], "$5.00"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012, "General", "123456789012"),
        (True, "General", "TRUE"),
        (datetime(2027, 3, 4), "dd/mm/yyyy", "04/03/2027"),
        (datetime(2027, 3, 4), "mm-dd-yy", "3/4/2027"),
        (time(12, 30), "h:mm", "12:30"),
        (timedelta(hours=36), "[h]:mm", "36:00"),
        ("One_x000D_\nTwo", "General", "One\nTwo"),
    ]
    rows = [
        ["question", "reply_contains", "time"],
        *(["Why?", case[0], datetime(2027, 3, 4, 9, 30)] for case in cases),
    ]
    number_formats = {f"B{row_number}": case[1] for row_number, case in enumerate(cases, 2)} | {
        "C2": "dd/mm/yyyy"
    }
    simulations = read_fields(write_workbook({"A": rows}, number_formats=number_formats), name="q.xlsx")
    assert [fields["checks"][0]["reply_contains"] for fields in simulations] == [case[2] for case in cases]
    assert {fields["time"] for fields in simulations} == {"2027-03-04T09:30:00"}


def test_uncomputed_formulas_error_cells_and_truncated_numbers_are_rejected():
    rows = [["question", "reply"], ["A?", "=1+1"], ["B?", "#REF!"], ["C?", 1234567890123456789012]]
    with pytest.raises(InvalidFileError) as caught:
        read_entries(write_workbook({"A": rows}), name="q.xlsx")
    formula_error, cell_error, number_error = error_messages = caught.value.error_messages
    for row_number, message in enumerate(error_messages, 2):
        assert has_message(message, "{location}, row {row_number}", row_number=f"{row_number}, reply")
    assert has_message(
        formula_error, "This formula has no saved result. Open the file in Excel, and save it."
    )
    assert has_message(cell_error, "This cell shows the error {value}. Correct its formula.", value="#REF!")
    assert has_message(
        number_error,
        "Excel keeps only {maximum} digits of a number. Format the cell as text, and type it again.",
        maximum=15,
    )


def test_an_unrecognized_second_sheet_must_be_mapped_or_explicitly_ignored():
    data = write_workbook({"English": [["question"], ["Why?"]], "Other": [["Frage"], ["Wie?"], ["Wo?"]]})
    with raises_message("{file_name}, sheet {sheet}", ColumnMappingError, sheet="Other"):
        read_entries(data, name="q.xlsx")
    assert read_questions(data, "Other!*=ignore", name="q.xlsx") == ["Why?"]
    assert read_questions(data, "Other!Frage=first_message", name="q.xlsx") == ["Why?", "Wie?", "Wo?"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        *(
            ("", row)
            for row in ("How?,yes", "How?; yes", "How?\tyes", '"How?", "yes"', "How?|yes", "How?,,yes")
        ),
        ("question\n", "How?,Says yes"),
    ],
)
def test_an_extra_cell_in_one_row_requires_an_explicit_mapping(header, row):
    text = f"{header}Why?\n{row}\nWhen?\n"
    with pytest.raises(ColumnMappingError) as caught:
        read_entries(text)
    extra_column = caught.value.tables[0].columns[-1]
    simulations = read_fields(text, "#1=first_message", f"#{extra_column.index + 1}=reply")
    assert [fields["first_message"] for fields in simulations] == ["Why?", "How?", "When?"]
    assert simulations[1]["checks"][0]["reply"].endswith("yes")


@pytest.mark.parametrize(
    ("text", "expected_questions"),
    [
        ('Why?\nHi,how?\n"Hello,\nwhen?,now"', ["Why?", "Hi,how?", "Hello,\nwhen?,now"]),
        (",Why?,\n,Hi, how?,\n", ["Why?", "Hi, how?"]),
        ("Why?,,\nHow?\nHello,\nWhen?\nWho?", ["Why?", "How?", "Hello,", "When?", "Who?"]),
        ("| question | reply |\n|---|:---|\n| Why? | a |", ["Why?"]),
        ("question,reply\nWhy?,a\nQuestion,Reply\nHow?,b", ["Why?", "How?"]),
        ("question\nRefund\nquestion\nHow?", ["Refund", "How?"]),
    ],
)
def test_padding_and_repeated_headers_do_not_affect_the_questions(text, expected_questions):
    assert read_questions(text) == expected_questions


@pytest.mark.parametrize(
    ("name", "text", "expected_location", "message_id"),
    [
        (
            "q.csv",
            "question,reply\nWhy?,a\nreply,question\nb,How?",
            "q.csv, row 3",
            "This is a second, different header. Move its table to another file.",
        ),
        (
            "q.csv",
            f"question,eval\nWhy?,{'a' * 201}",
            "q.csv, row 2, eval",
            "An Eval's name has at most {maximum} characters. Shorten it.",
        ),
        (
            "w.yaml",
            "guidance:\n- title: Tone\n  text: !important be brief",
            "w.yaml, line 3",
            "{tag} is read as a YAML tag. Put text that starts with ! in quotes.",
        ),
    ],
)
def test_a_value_that_would_be_misread_is_rejected(name, text, expected_location, message_id):
    with raises_message(message_id, InvalidFileError) as caught:
        read_entries(text, name=name)
    assert caught.value.message.partition(":")[0] == expected_location
