"""Translation of messages, with one gettext catalogue for each language."""
