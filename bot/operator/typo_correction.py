"""Parses a documented command that has typos in its command words."""

from rapidfuzz.distance import OSA

from bot.operator import command_patterns
from bot.operator.intents import Intent

_COMMAND_WORDS = """
    add cancel change channel check compare conversation create customer delete eval evals history list message
    pending publish release releases remove rename run runs schedule show simulation title undo update
    ajoute annule affiche contrôle corrige créer exécution historique lance liste montre renomme supprime
    vérification
""".split()  # noqa: SIM905
_MAX_SCANNED_WORDS = 7


def _correct_word(word: str) -> str:
    """Return the command word at edit distance 1 from `word`, or `word` itself if there is none."""
    lowercase_word = word.casefold()
    for command_word in _COMMAND_WORDS if lowercase_word not in _COMMAND_WORDS else ():
        # Changing one letter of a short word often gives another valid word, so short words accept only
        # transpositions. A command word followed by a suffix is not a typo.
        is_plausible = lowercase_word[:1] == command_word[0] and (
            len(command_word) > 4 or sorted(lowercase_word) == sorted(command_word)
        )
        if (
            is_plausible
            and not lowercase_word.startswith(command_word)
            and OSA.distance(lowercase_word, command_word) == 1
        ):
            return command_word
    return word


def parse_misspelled_command(text: str) -> Intent | None:
    """Return the intent of `text` after correcting its typos, or None if it still matches no command.

    Words are corrected from left to right until a command matches, so later words, such as names, stay as
    typed.
    """
    words = text.strip().split(" ")
    for index, word in enumerate(words[:_MAX_SCANNED_WORDS]):
        words[index] = _correct_word(word)
        if words[index] != word and (parsed_command := command_patterns.parse_command(" ".join(words))):
            return parsed_command[0]
    return None
