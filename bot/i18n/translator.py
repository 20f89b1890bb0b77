"""Translates messages into one language."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

lazy from babel import dates, lists, numbers

from bot.i18n.catalogs import SOURCE_LANGUAGE, list_languages, load_translations
from bot.i18n.terms import FIELD_LABELS, TERMS
from storage.domain.messages import (
    LocaleFormatted,
    Translatable,
    create_context_message,
    create_plural_message,
    format_template,
)
from storage.domain.setup_hints import SETUP_PAGE_NOTICE, is_setup_hint


@dataclass(frozen=True)
class Translator:
    """The message ids passed to `translate*` must be string literals, which Babel extracts."""

    language: str = SOURCE_LANGUAGE

    def translate(self, message_id: str, /, **parameters: Any) -> str:
        """Return the English template `message_id` in this language, with its placeholders filled."""
        return self.localize(Translatable(message_id, **parameters))

    def translate_plural(self, singular_id: str, plural_id: str, count: int, /, **parameters: Any) -> str:
        """Return the form that this language uses for `count`, which the templates refer to as `{count}`."""
        return self.localize(create_plural_message(singular_id, plural_id, count, **parameters))

    def translate_in_context(self, context: str, message_id: str, /, **parameters: Any) -> str:
        """Translate an English text that has several meanings. `context` tells them apart in a catalogue."""
        return self.localize(create_context_message(context, message_id, **parameters))

    def get_term(self, key: str) -> str:
        """Return the translated term for `key`, such as a verdict, a role or a check's kind."""
        return self.localize(TERMS[key])

    def get_field_label(self, field_name: str) -> str:
        """Return the translated label of the document field `field_name`."""
        return self.localize(FIELD_LABELS[field_name])

    def format_labeled_text(self, label: str, text: str) -> str:
        """Return `label` and `text` joined by a colon, spaced as this language requires."""
        return self.translate("{label}: {text}", label=label, text=text)

    def format_number(self, number: float, pattern: str | None = None) -> str:
        """Return `number` with this language's separators. `pattern` is a CLDR number pattern, such as 0.0."""
        return numbers.format_decimal(number, pattern, locale=self._locale)

    def format_percent(self, fraction: float) -> str:
        """Return `fraction`, which is between 0 and 1, as a whole percentage."""
        return numbers.format_percent(fraction, locale=self._locale)

    def format_usd(self, amount: float) -> str:
        """Return `amount` in US dollars, such as "1.50 USD"."""
        return numbers.format_currency(amount, "USD", "#,##0.00 ¤¤", locale=self._locale)

    def format_list(self, items: Iterable[str]) -> str:
        """Return the translated `items` as an enumeration, such as "a, b, c", or "" if there are none."""
        # English lists have no "and". Babel's data for the unit style is incomplete in some other languages.
        style: Literal["unit", "standard"] = "unit" if self._locale == SOURCE_LANGUAGE else "standard"
        return lists.format_list([self.localize(item) for item in items], style, locale=self._locale)

    def format_time(self, time: datetime, *, with_weekday: bool = False) -> str:
        """Return the date and time of `time` in its own time zone. The catalogue holds the CLDR date patterns."""
        pattern = (
            self.translate_in_context("CLDR date pattern", "EEE d MMM y,")
            if with_weekday
            else self.translate_in_context("CLDR date pattern", "y-MM-dd")
        )
        return f"{dates.format_date(time, pattern, locale=self._locale)} {time:%H:%M %Z}".rstrip()

    @property
    def _locale(self) -> str:
        return self.language if self.language in list_languages() else SOURCE_LANGUAGE

    def localize(self, text: str) -> str:
        """Translate `text` if it is a `Translatable`. Any other text, such as a customer's, is returned unchanged."""
        if isinstance(text, LocaleFormatted):
            return text.format_in_language(self.language)
        if not isinstance(text, Translatable):
            return text
        # English is also the language of the command line, which shows hints. The other interfaces hide them.
        if is_setup_hint(text) and self.language != SOURCE_LANGUAGE:
            return self.localize(SETUP_PAGE_NOTICE)
        return format_template(self.get_template(text), text.parameters, self.localize)

    def get_template(self, message: Translatable) -> str:
        """Return the template of `message` in this language, with its placeholders unfilled."""
        translations = load_translations(self.language)
        if message.plural_id:
            return translations.ngettext(message.id, message.plural_id, message.parameters["count"])
        if message.context:
            return translations.pgettext(message.context, message.id)
        # gettext maps the empty id to the catalogue's header.
        return translations.gettext(message.id) if message.id else ""
