"""An import's errors and notes are translated, with their location."""

import pytest

from bot.formats.file_dispatch import read_files
from bot.formats.input_file import InputFile, InvalidFileError
from bot.i18n.translator import Translator


@pytest.mark.parametrize(
    ("file_name", "text", "expected"),
    [
        ("q.csv", "question,time\nHi?,03/04/2027", "q.csv, ligne 2, time : « 03/04/2027 » est ambigu"),
        ("q.csv", "question,channel\nHi?,fax", "q.csv, ligne 2, channel : Choisissez 'chat' ou 'email'."),
        ("q.csv", "question,{notes}\nHi?,x", "q.csv, ligne 1, {notes} : Choisissez le champ"),
        ("w.yaml", "evals: []\nevals: []", "w.yaml, ligne 2 : « evals » figure deux fois"),
        (
            "w.yaml",
            "evls: []",
            "w.yaml, ligne 1, evls : Cette section est inconnue. Vouliez-vous dire « evals » ?",
        ),
        (
            "w.yaml",
            "customers:\n- name: Ann\n  role: visitor",
            "w.yaml, ligne 3, customers[1].role : Un visiteur ne peut pas être simulé",
        ),
    ],
)
def test_an_import_error_is_translated_with_its_location(file_name, text, expected):
    with pytest.raises(InvalidFileError) as caught:
        read_files([InputFile(file_name, text.encode())], None)
    assert Translator("fr").localize(caught.value.message).startswith(expected)


def test_a_note_and_the_location_of_a_valid_row_are_translated():
    workspace = read_files([InputFile("q.csv", b"Our tests\nquestion,title\nHi?,Greeting")], None).workspace
    translator = Translator("de")
    assert translator.localize(workspace.notes[0]).startswith("q.csv: Zeile 2 ist die Kopfzeile")
    assert translator.localize(workspace.entries[-1].get_location()) == "q.csv, Zeile 3"
