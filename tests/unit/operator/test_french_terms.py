"""Tests that Operator's French phrases accept the terms that the cards and the console show."""

import pytest

from bot.operator.command_patterns import parse_command


@pytest.mark.parametrize(
    ("phrase", "documented_phrase"),
    [
        ("ajoute un contrôle : Fin s'excuse", "ajoute une vérification : Fin s'excuse"),
        ("remplace le contrôle 1 par Fin s'excuse", "remplace la vérification 1 par Fin s'excuse"),
        ("supprime le contrôle 1", "supprime la vérification 1"),
        ("changements en attente", "modifications en attente"),
        ("annule le changement 12", "annule la modification 12"),
        ("crée une relecture pour cette conversation", "crée une simulation pour cette conversation"),
        ("trouve le client Ada dans le public Pro", "trouve le client Ada dans l'audience Pro"),
        ("dans la release A, écris la directive B : c", "dans la release A, écris la consigne B : c"),
    ],
)
def test_a_displayed_term_is_parsed_like_its_documented_synonym(phrase, documented_phrase):
    intent, language = parse_command(phrase)
    assert (intent, language) == (parse_command(documented_phrase)[0], "fr")
