"""The console's form macros translate labels, choices and WTForms' own errors."""

from multidict import MultiDict

from bot.console.forms.evals import MoveSelectionForm
from bot.console.forms.schedule import ScheduleForm
from bot.console.forms.simulation import SimulationForm
from bot.console.rendering import get_template_environment
from storage.domain.base import MAX_NAME_LENGTH


def import_macros(language):
    return get_template_environment(language).get_template("forms.html").module


def test_label_and_built_in_error_are_translated_with_their_parameters():
    form = MoveSelectionForm(MultiDict(name="x" * (MAX_NAME_LENGTH + 1)))
    form.name.validate(form)
    html = import_macros("fr").render_field(form.name)
    assert ">Nom de la nouvelle Eval</label>" in html
    assert f"Utilisez au plus {MAX_NAME_LENGTH} caractères." in html


def test_choices_are_translated_but_names_are_not():
    form = SimulationForm(eval="deleted_key")
    form.set_choices({"key": "Save"}, [])
    html = import_macros("de").render_field(form.eval)
    assert ">(gelöscht)</option>" in html
    assert ">Save</option>" in html


def test_weekdays_are_named_in_the_language_of_the_page():
    assert 'value="1"> Lundi<' in import_macros("fr").render_field(ScheduleForm().weekdays)


def test_rows_have_translated_labels_and_placeholders():
    html = import_macros("de").render_rows(SimulationForm().attributes)
    assert 'aria-label="Wert des Attributs"' in html
    assert 'placeholder="Wert"' in html
    assert ">Attribut hinzufügen</button>" in html
