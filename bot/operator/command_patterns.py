"""Parses the documented English and French commands with regular expressions, so that they work without a model."""

import re
from typing import Any, get_args

from bot.operator.agent_patterns import remove_agent_clause
from bot.operator.intents import ExpectedHandoff, Intent
from storage.domain.errors import Language

MAX_MESSAGE_LENGTH = 4000
_COURTESY_WORDS = re.compile(
    r"(?i)^(?:(?:hey|hi|hello|bonjour|salut|operator|please|can you|could you|peux-tu|pouvez-vous|stp|svp)\b[\s,:!]*)+(?=\S)"
    r"|[\s,]+(?:please|thanks|thank you|merci|stp|svp|s'il (?:te|vous) pla[iî]t)[.!]?$"
)
_HANDOFF_PATTERNS: tuple[tuple[ExpectedHandoff, str], ...] = (
    (
        "none",
        r"\bno hand|\b(?:not|never|without|n't)\b.{0,12}hand(?:ing)?[ -]?off|n't hand|answers? (?:it)?self|^none$|^no$|pas de transfert|sans transf|ne (?:pas )?transf|lui-m[êe]me|^aucun",
    ),
    ("workflow", r"workflow"),
    ("team", r"\bteam|\bhuman|\bhumain|[ée]quip"),
)
_PRONOUNS = re.compile(
    r"(?i)it|this|that|this one|(?:the|this|that|la|le|cette|ce|l') ?(?:simulation|replay|eval|release|run|change|modification|changement|relecture|exécution)|la|le|ça|-la|-le"
)
_FIELD_PATTERNS = {
    "title": "title|titre",
    "first_message": "first message|premier message",
    "follow_up": "follow[- ]?up(?: instructions)?|consignes(?: de suivi)?",
    "customer": "customer|client",
    "brand": "brand|marque",
    "channel": "channel|canal",
    "time": "time|heure",
    "max_replies": "max(?:imum)?[ _]replies|maximum de réponses",
    "attribute": "attribute|attribut",
    "connector_response": "connector response|réponse du connecteur",
    "require": "requirement|exigence",
}
_FIELD = "(?P<field>" + "|".join(_FIELD_PATTERNS.values()) + ")"
_OF_SIMULATION = r"(?: (?:of|on|for|from) (?P<simulation>.+?))?"
_FRENCH_OF_SIMULATION = r"(?: de (?P<simulation>.+?))?"
_RECURRENCE = (
    r"(?:(?:every|each|daily|when(?:ever)? an article|chaque|tous les|toutes les|quand un article)\b.*"
    r"|hourly(?: on .+)?|nightly|weekly|monthly|(?:once|twice) a (?:day|week|month))"
)
_CLOCK_TIME = r"(?:at|à) (?:\d|noon|midnight|midi|minuit).*"
_FRENCH_TO = "[àa]"
_FRENCH_VALUE_PREFIX = rf"(?: en| {_FRENCH_TO}| par| ?:)"
QUOTED_TEXT = r"""["“«`][^"“”«»`]+["”»`]|'[^']+'"""

# Each entry is (action, English pattern, French pattern). The first match is used.
# A French pattern also accepts the term that the cards and the console show, such as contrôle for vérification.
_COMMAND_PATTERNS: tuple[tuple[str, str, str], ...] = (
    ("simulate_description", r"(?:create|make|add) a simulation(?: in (?P<eval>.+?))? where (?:the|a) customer (?:says|asks|writes):? (?P<first_message>.+?)(?:,? and Fin (?P<check>.+))?",
     r"cr[ée]{2}r? une simulation(?: dans (?P<eval>.+?))? où le client (?:dit|demande|écrit) ?:? (?P<first_message>.+?)(?:,? et Fin (?P<check>.+))?"),
    ("simulate_conversation", r"(?:create|make|add) (?:a |an )?(?:new )?(?:simulation|replay|test)(?: (?:for|from|of)(?: (?:this|that|the))?(?: conversation| chat)?(?: above)?|$)(?P<rest>\W.*|)",
     r"cr[ée]{2}[rz]? une (?:simulation|relecture)(?: (?:pour|de|à partir de)(?: (?:cette|la))?(?: conversation)?|$)(?P<rest>\W.*|)"),
    ("add_fin_reply", r"add (?:a |the |this )?Fin(?:'s)? reply(?: (?:from|of|in)(?: this)?(?: conversation)?)?(?: to(?: an| the)?(?: Eval)?(?: (?P<eval>.+))?)?",
     rf"ajoute[rz]? (?:la|une|cette) réponse de Fin(?: {_FRENCH_TO}(?: une| l'| )? ?(?:Eval)? ?(?P<eval>.*))?"),
    # Without quotes, "the reply contains an apology" is a criterion for the judge.
    ("add_check", rf"add (?:a |the )?check(?: to (?P<simulation>[^:]+?)(?=:))?(?::| that)? (?:the |Fin's )?reply (?P<kind>contains|excludes|does not contain|doesn't contain):? (?P<text>{QUOTED_TEXT})",
     rf"ajoute[rz]? (?:une vérification|un contrôle)(?: {_FRENCH_TO} (?P<simulation>[^:]+?)(?= ?:))?(?: ?:| que)? la réponse(?: de Fin)? (?P<kind>contient|exclut|ne contient pas)(?: ?:)? (?P<text>{QUOTED_TEXT})"),
    ("add_check", r"add (?:an? )?(?:reply[ _])?(?P<kind>contains|excludes) check(?: to (?P<simulation>[^:]+?)(?=: ))?(?::| for)? (?P<text>.+)",
     rf"ajoute[rz]? (?:une vérification|un contrôle) (?P<kind>contient|exclut)(?: {_FRENCH_TO} (?P<simulation>[^:]+?)(?= ?: ))?(?: ?:)? (?P<text>.+)"),
    ("add_check", r"add (?:a |the )?(?P<kind>reply |procedure switch |procedure |skill |connector )?check(?: to (?P<simulation>[^:]+?)(?=:))?(?::| that| for)? (?P<text>.+)",
     rf"ajoute[rz]? (?:une vérification|un contrôle)(?: de (?P<kind>procédure|compétence|connecteur)(?: de données)?)?(?: {_FRENCH_TO} (?P<simulation>[^:]+?)(?= ?:))?(?: ?:| que)? (?P<text>.+)"),
    ("change_check", r"(?:change|replace|reword) (?:the )?check (?P<old>.+?) (?:to|with):? (?P<new>.+)", r"remplace[rz]? (?:la vérification|le contrôle) (?P<old>.+?) par ?:? (?P<new>.+)"),
    ("remove_check", r"(?:remove|delete|drop) (?:the )?check(?: about)?(?: (?P<old>.+))?", r"(?:supprime|retire)[rz]? (?:la vérification|le contrôle)(?: sur)?(?: (?P<old>.+))?"),
    ("set_field", rf"(?:set|change|update) (?:the |its )?{_FIELD}{_OF_SIMULATION}(?(simulation)(?: to|:)|(?: to|:)?) (?P<value>.+)",
     rf"(?:change[rz]?|mets|définis) (?:le |la |les |l')?{_FIELD}{_FRENCH_OF_SIMULATION}(?(simulation){_FRENCH_VALUE_PREFIX}|{_FRENCH_VALUE_PREFIX}?) (?P<value>.+)"),
    ("set_field", rf"(?:remove|clear|unset) (?:the |its )?{_FIELD}{_OF_SIMULATION}", rf"(?:supprime|retire|efface)[rz]? (?:le |la |les |l')?{_FIELD}{_FRENCH_OF_SIMULATION}"),
    ("set_field", r"(?P<move>move) (?P<simulation>.+?) to (?:the )?(?:Eval )?(?P<value>.+)", r"(?P<move>déplace)[rz]?[ -](?P<simulation>.+?) (?:dans|vers) (?P<value>.+)"),
    ("set_ending", r"(?:update|change|make|set) (?P<simulation>.+?) (?:to |so that (?:it|Fin) |so (?:it|Fin) )?(?P<ending>(?:not |never |no )?hands?[ -]?off\b.*|(?:Fin )?answers? itself.*)",
     rf"mett?(?:s|ez|re)[ -](?:(?:la|le) {_FRENCH_TO} jour|{_FRENCH_TO} jour(?: (?P<simulation>.+?))?) pour (?P<ending>.*(?:transf[ée]r|lui-m[êe]me).*)"),
    ("edit_article", r"in (?:the )?release (?P<release>.+?),? (?:set|write|add) (?:the )?article (?P<title>.+?)(?: to)?: (?P<text>.+)", r"dans la release (?P<release>.+?),? écris l'article (?P<title>.+?) ?: (?P<text>.+)"),
    ("edit_guidance", r"in (?:the )?release (?P<release>.+?),? (?:set|write|add) (?:the )?guidance (?P<title>.+?)(?: to)?: (?P<text>.+)", r"dans la release (?P<release>.+?),? écris la (?:consigne|directive) (?P<title>.+?) ?: (?P<text>.+)"),
    ("create_eval", r"(?:create|make|add) (?:an? )?(?:new )?eval(?: called| named|:)? (?P<name>.+)", r"cr[ée]{2}[rz]? (?:une |l')(?:nouvelle )?eval(?: appelée| nommée| ?:)? (?P<name>.+)"),
    ("create_release", r"(?:create|make|start) (?:an? )?(?:new )?release(?: called| named|:)? (?P<name>.+)", r"cr[ée]{2}[rz]? (?:une|la) (?:nouvelle )?release(?: appelée| nommée| ?:)? (?P<name>.+)"),
    ("rename_eval", r"rename (?:the )?eval (?P<name>.+?) to (?P<new_name>.+)", r"renomme[rz]? l'eval (?P<name>.+?) en (?P<new_name>.+)"),
    ("delete_eval", r"(?:delete|remove) (?:the |this )?eval(?: (?P<name>.+))?", r"supprime[rz]? (?:l'|cette )eval(?: (?P<name>.+))?"),
    ("delete_simulation", r"(?:delete|remove) (?:it|(?:the |this )?(?:simulation|replay)(?: (?P<name>.+))?)", r"supprime[rz]?(?:-la| (?:la|cette) (?:simulation|relecture)(?: (?P<name>.+))?)"),
    ("unschedule", r"(?:unschedule|stop scheduling|(?:remove|delete|stop|cancel) the schedule(?: for| of)?)(?: (?P<name>.+))?", r"(?:supprime|arrête)[rz]? la planification(?: de (?P<name>.+))?"),
    ("schedule", rf"(?:run|schedule) (?P<name>.+?) {_RECURRENCE}", rf"(?:lance|planifie)[rz]?[ -](?P<name>.+?) {_RECURRENCE}"),
    ("schedule", rf"schedule .+|run .+ {_CLOCK_TIME}", rf"planifie[rz]?[ -].+|lance[rz]?[ -].+ {_CLOCK_TIME}"),
    ("cancel_run", r"(?:cancel|stop) (?:(?:the |this )?run(?: #?(?P<name>\d+))?|it)", r"(?:annule|arrête)[rz]? l'exécution(?: (?P<name>\d+))?"),
    ("judge_again", r"(?:re-?judge(?: it)?|judge (?:it |run (?P<name>\d+) )?again)", r"rejuge[rz]?(?:-la| l'exécution(?: (?P<name>\d+))?)?"),
    ("run", r"(?:re-?)?run(?: (?P<name>.+?))??(?: again)?(?: (?:on|against) (?:main|(?:the )?release (?P<release>.+?)))?(?: \d+ times)?",
     r"(?:re)?(?:lance|exécute)[rz]?(?:[ -](?P<name>.+?))??(?: sur (?:le principal|la release (?P<release>.+?)))?(?: \d+ fois)?"),
    ("compare_release", r"compare (?!la release)(?:(?:the )?release )?(?P<name>.+?)(?: (?:with|to|against) main)?", r"compare[rz]? la release(?: (?P<name>.+?))?(?: (?:avec le|au) principal)?"),
    ("why_failed", r"why(?: did (?P<name>.+?) fail)?", r"pourquoi(?: (?P<name>.+?) a(?:-t-(?:il|elle))? échoué| cet échec)?"),
    ("fix", r"fix (?P<name>it|this|that|[\"“].+)", r"corrige[rz]?[ -](?P<name>le|la|ça|«.+)"),
    ("undo", r"(?:undo|revert) (?P<name>(?:the |my )?last change)", r"annule[rz]? (?P<name>[lm]a dernière modification|(?:le|mon) dernier changement)"),
    ("undo", r"(?:undo|revert)(?: it| that| change #?(?P<name>\d+)| (?:the )?(?P<release>release .+))?", r"annule[rz]? (?:ça|(?:la modification|le changement)(?: (?P<name>\d+))?)"),
    ("publish", r"(?:publish|approve|discard)(?: (?P<name>.+?))??(?: to main)?", r"(?:publie|abandonne)[rz]?(?:[ -](?P<name>.+?))??(?: dans le principal)?"),
    ("list_evals", r"(?:(?:list|show)(?: me)?(?: all)?(?: the| my| our)? )?evals", r"(?:(?:liste|montre|affiche)[rz]? (?:les|mes) )evals"),
    ("list_pending", r"(?:(?:list|show)(?: me)?(?: the)? )?pending(?: changes)?|what(?: is|'s) pending", r"(?:(?:liste|montre|affiche)[rz]? les )?(?:modifications|changements) en attente"),
    ("list_history", r"(?:(?:list|show)(?: me)?(?: the)? )?history", r"(?:(?:montre|affiche)[rz]? l')?historique"),
    ("list_runs", r"(?:(?:list|show)(?: me)?(?: the)? )?(?:recent )?runs", r"(?:(?:liste|montre|affiche)[rz]? les )?exécutions"),
    ("list_releases", r"(?:(?:list|show)(?: me)?(?: the)? )?releases", r"(?:liste|montre|affiche)[rz]? les releases"),
    ("list_schedules", r"(?:(?:list|show)(?: me)?(?: the)? )?schedules", r"(?:(?:liste|montre|affiche)[rz]? les )?planifications"),
    ("worst_answers", r"(?:find|show)(?: me)? (?:this week's|the) worst (?:Fin )?answers(?: this week)?", r"trouve[rz]? les pires réponses(?: de Fin)?(?: de (?:la|cette) semaine)?"),
    ("find_customer", r"find (?:the )?customers? (?P<text>.+?)(?: in (?:the )?(?:audience )?(?P<audience>.+))?", r"(?:trouve|cherche)[rz]? le client (?P<text>.+?)(?: dans (?:l'audience|le public) (?P<audience>.+))?"),
    ("show", r"show(?: me)? (?P<name>.+)", r"(?:montre|affiche)[rz]?(?:-moi)?[ -](?P<name>.+)"),
    ("sign_in", r"(?:sign|log) ?in|(?:open )?(?:the )?console", r"connexion|connecte-moi|ouvre la console"),
    ("help", r"help|hello|hi|what can you do|who are you", r"aide|bonjour|que (?:sais|peux)-tu faire"),
)  # fmt: skip
_ACTIONS_WITH_AGENT_CLAUSE = ("run", "schedule", "compare_release")
PHRASE_LANGUAGES: tuple[Language, Language] = ("en", "fr")
_CHECK_KIND_BY_WORD = {
    **dict.fromkeys(("contains", "contient"), "reply_contains"),
    **dict.fromkeys(
        ("excludes", "does not contain", "doesn't contain", "exclut", "ne contient pas"), "reply_excludes"
    ),
    "procedure switch": "procedure_switch",
    "procédure": "procedure",
    "compétence": "skill",
    "connecteur": "connector",
}
_EVAL_CLAUSE = re.compile(
    r"(?i)\b(?:in(?:to)?|dans) (?:(?:the|a new|l'|une nouvelle) ?)?(?:eval (?:called |named )?)?(?P<eval>[\"“«].+?[\"”»]|.+?)(?: eval)?"
    r"(?=$|[,;(]| (?:and|with|without|where|that|which|et|avec|sans|où)\b| no hand| hand(?:s|ing)?[ -]?off| pas de transf| transf[èée]r)"
)
_HANDOFF_CLAUSE = re.compile(r"(?i)hand(?:s|ing)?[ -]?off|answers? itself|transf[èée]r|lui-m[êe]me")


def parse_handoff(text: str) -> ExpectedHandoff:
    """Return the handoff that `text` describes ("none", "team" or "workflow"), or "" if it describes none of them."""
    return next(
        (
            handoff
            for handoff, pattern in _HANDOFF_PATTERNS
            if re.search(pattern, text.strip(" ."), re.IGNORECASE)
        ),
        "",
    )


def strip_quotes(text: str) -> str:
    """Return `text` without surrounding whitespace, and without a pair of enclosing quotes or asterisks."""
    text = text.strip()
    return text[1:-1].strip() if re.fullmatch(r"(?s)[\"“«'`*][^\"“”«»]*[\"”»'`*]", text) else text


def parse_name(text: str) -> str:
    """Return `text` without quotes and final punctuation, or "" for a reference such as "it" or "this run"."""
    return "" if _PRONOUNS.fullmatch(text.strip()) else strip_quotes(text.rstrip(" .!?"))


def normalize_command(text: str) -> str:
    """Return `text` without greetings and thanks, with single spaces and straight apostrophes."""
    return _COURTESY_WORDS.sub("", re.sub(r"[^\S\n]+", " ", text.replace("’", "'")).strip()).strip()


def parse_command(text: str) -> tuple[Intent, Language] | None:
    """Return the intent and language of the first command pattern that matches all of `text`, or None."""
    command = normalize_command(text)
    for action, *patterns in _COMMAND_PATTERNS:
        phrase_text = remove_agent_clause(command) if action in _ACTIONS_WITH_AGENT_CLAUSE else command
        for language, pattern in zip(PHRASE_LANGUAGES, patterns, strict=True):
            if match := re.fullmatch(rf"(?:{pattern})[\s.!?:]*", phrase_text, re.IGNORECASE | re.DOTALL):
                # Extend a group that ends the command over the final punctuation, which free text keeps.
                groups = {
                    group_name: phrase_text[match.start(group_name) :]
                    if match.end(group_name) >= len(phrase_text.rstrip(" .!?:"))
                    else group_text
                    for group_name, group_text in match.groupdict().items()
                    if group_text
                }
                return _build_intent(action, groups), language
    return None


def _build_intent(action: str, groups: dict[str, str]) -> Intent:
    """Build the intent for `action` from the named `groups` of a match. Unmatched fields are empty strings."""
    name_fields = ("name", "new_name", "simulation", "eval", "release", "audience")
    fields: dict[str, Any] = {
        key: parse_name(value) if key in name_fields else strip_quotes(value) for key, value in groups.items()
    }
    if remaining_text := fields.pop("rest", ""):
        if eval_match := _EVAL_CLAUSE.search(remaining_text):
            fields["eval"], remaining_text = (
                parse_name(eval_match["eval"]),
                remaining_text[: eval_match.start()] + remaining_text[eval_match.end() :],
            )
        fields["ending"] = remaining_text if _HANDOFF_CLAUSE.search(remaining_text) else ""
    if action == "undo" and "release" in fields:
        fields["name"] = fields.pop("release")
    if fields.pop("move", None):
        fields |= {"field": "eval", "value": parse_name(groups["value"])}
    elif "field" in fields:
        fields["field"] = next(
            name
            for name, pattern in _FIELD_PATTERNS.items()
            if re.fullmatch(pattern, fields["field"], re.IGNORECASE)
        )
    if "ending" in fields:
        fields["ending"] = parse_handoff(fields["ending"])
    if action == "add_check":
        kind = fields.get("kind", "reply").lower()
        fields["kind"] = _CHECK_KIND_BY_WORD.get(kind, kind)
    intent_class = next(
        candidate
        for candidate in get_args(Intent)
        if action in get_args(candidate.model_fields["do"].annotation)
    )
    intent: Intent = intent_class(**{**dict.fromkeys(intent_class.model_fields, ""), **fields, "do": action})
    return intent
