"""Parses schedule phrases without a model, such as "every weekday at 9 Europe/Paris, up to $50".

A phrase is a sequence of clauses. If a word belongs to no clause, or the phrase is ambiguous, the parser
returns None and the caller asks the model.
"""

import re
from collections import defaultdict
from functools import cache

from bot.operator.schedule_fields import WEEKDAYS, ClockTime, ScheduleFields, Weekday, get_time_zones

_FRENCH_WEEKDAYS = ("lundi", "mardi", "mercredi", "jeudi", "vendredi", "samedi", "dimanche")
_WEEKDAY_INDEXES = {name: index for names in (WEEKDAYS, _FRENCH_WEEKDAYS) for index, name in enumerate(names)}
_WEEKS_OF_MONTH = {
    **{name: name for name in ("first", "second", "third", "fourth", "last")},
    "premier": "first", "deuxième": "second", "troisième": "third", "quatrième": "fourth", "dernier": "last",
}  # fmt: skip
# The hours, on the 24-hour clock, that each part of the day can mean.
_PERIOD_HOURS = {
    **dict.fromkeys(("morning", "matin"), range(1, 12)),
    **dict.fromkeys(("afternoon", "après-midi"), range(12, 19)),
    **dict.fromkeys(("evening", "soir"), range(16, 24)),
    **dict.fromkeys(("night", "nuit"), range(19, 24)),
}
_NAMED_HOURS = {"noon": 12, "midi": 12, "midnight": 0, "minuit": 0}
_TIME_ZONE_PREFIXES = (
    "Africa/",
    "America/",
    "Asia/",
    "Atlantic/",
    "Australia/",
    "Europe/",
    "Indian/",
    "Pacific/",
)

_EVERY = r"(?:every|each|chaque|tous les|toutes les)"
_AND = r"(?:,? (?:and|et) |, ?)"
_PERIOD = rf"(?:{'|'.join(_PERIOD_HOURS)})"
_DAY = rf"(?:{'|'.join(_WEEKDAY_INDEXES)})s?"
_DAY_RANGE = rf"({_DAY})(?:(?: ?[-–] ?| (?:to|through|au) )({_DAY}))?"
_DAY_LIST = rf"(?:(?:on|from|les?|du) )?{_DAY_RANGE}(?:{_AND}(?:(?:on|les?) )?{_DAY_RANGE})*"
_WORKDAYS = (
    r"(?:on |les )?(?:(?:week ?|working |business )days?|jours? (?:ouvrés?|de (?:la )?semaine)|en semaine)"
)
_WEEKEND = r"(?:on |les? )?week-?ends?"
_DAY_SET = rf"(?:{_DAY_LIST}|{_WORKDAYS}|{_WEEKEND})"
_TIME = rf"(?:(\d\d?)(?:[:.](\d\d)| ?(h)(?:eures?(?! de ))? ?(\d\d)?| o'clock)?(?: ?([ap])\.?m\.?)?|({'|'.join(_NAMED_HOURS)}))"
_AMOUNT = r"\d{1,9}(?:[.,]\d\d?)?"
_CLAUSE_PATTERNS = {
    "article_change": r"when(?:ever)? an article (?:changes|is (?:changed|edited|updated))|quand un article (?:change|est modifié)",
    "hourly": rf"{_EVERY} (?:hour|heures?)|hourly",
    "monthly": rf"(?:{_EVERY} |(?:on )?the |le )?(?P<week>{'|'.join(_WEEKS_OF_MONTH)}) (?P<weekday>{_DAY}) "
    r"(?:of (?:the|every|each) month|du mois|de chaque mois)",
    "days": rf"(?:{_EVERY} )?(?P<days>{_DAY_SET})(?: (?P<period>{_PERIOD})s?)?",
    "daily": rf"{_EVERY} (?:day|jours?|(?P<period>{_PERIOD})s?)|daily",
    "except": rf"(?:except|but|sauf) (?P<days>{_DAY_SET})",
    "times": rf"(?:at|[àa]) {_TIME}(?:{_AND}(?:at |[àa] )?{_TIME}(?![\d.,]* ?(?:\$|dollars)))*",
    "period": rf"(?:in the|du) (?P<period>{_PERIOD})",
    "cap": rf"(?:(?:for )?up to |at most |jusqu'à )?(?P<amount>\$ ?{_AMOUNT}|{_AMOUNT} ?(?:\$|dollars))"
    r"(?: (?:a|per) run| par exécution)?",
    "zone": r"(?:in |heure de |à )?(?P<zone>[a-z_]+(?:/[a-z_+\d-]+)+|utc|gmt)(?: time)?",
    "city": r"(?:in|heure de|à) (?P<zone>[a-z]+(?: [a-z]+)??)(?: time)?(?=,|$| up to| jusqu)",
}
_CLAUSE_REGEXES = {name: re.compile(rf"(?:{pattern})(?:,? |$)") for name, pattern in _CLAUSE_PATTERNS.items()}
_EXCLUSIVE_CLAUSES = (
    {"monthly", "days", "daily"},
    {"monthly", "except"},
    {"hourly", "times"},
    {"zone", "city"},
)

type _Clauses = dict[str, re.Match[str]]


def parse_schedule(text: str) -> ScheduleFields | None:
    """Return the fields of `text`, with an empty `eval` and `agent`, or None unless every word was parsed."""
    clauses = _split_clauses(text.lower())
    if not clauses or any(len(names & clauses.keys()) > 1 for names in _EXCLUSIVE_CLAUSES):
        return None
    if "article_change" in clauses:
        if clauses.keys() - {"article_change", "cap"}:
            return None
    elif not clauses.keys() & {"hourly", "monthly", "days", "daily"}:
        return None
    weekdays, times, time_zone = _parse_weekdays(clauses), _parse_times(clauses), _parse_time_zone(clauses)
    if not weekdays or times is None or time_zone is None:
        return None
    monthly_match, cap_match = clauses.get("monthly"), clauses.get("cap")
    return ScheduleFields.model_validate(
        {
            "eval": "",
            "unsupported": "",
            "trigger": next((name for name in ("article_change", "hourly") if name in clauses), "times"),
            "weekdays": weekdays,
            "week_of_month": _WEEKS_OF_MONTH[monthly_match["week"]] if monthly_match else "every",
            "days_of_month": [],
            "times": times,
            "time_zone": time_zone,
            "agent": "",
            "spending_cap": cap_match
            and float(re.findall(_AMOUNT, cap_match["amount"])[0].replace(",", ".")),
        }
    )


def _split_clauses(text: str) -> _Clauses | None:
    """Split `text` into clauses by name. Return None if some text matches no clause, or a clause is repeated."""
    clauses: _Clauses = {}
    index = 0
    while index < len(text):
        for name, pattern in _CLAUSE_REGEXES.items():
            if name not in clauses and (match := pattern.match(text, index)):
                clauses[name], index = match, match.end()
                break
        else:
            return None
    return clauses


def _parse_weekdays(clauses: _Clauses) -> list[Weekday]:
    indexes = set(range(7))
    if "monthly" in clauses:
        indexes = _parse_day_set(clauses["monthly"]["weekday"])
    if "days" in clauses:
        indexes = _parse_day_set(clauses["days"]["days"])
    if "except" in clauses:
        indexes -= _parse_day_set(clauses["except"]["days"])
    return [WEEKDAYS[index] for index in sorted(indexes)]


def _parse_day_set(text: str) -> set[int]:
    """Return the indexes of the weekdays in `text`, with Monday as 0. A range may wrap around the week."""
    if re.fullmatch(_WORKDAYS, text):
        return set(range(5))
    if re.fullmatch(_WEEKEND, text):
        return {5, 6}
    indexes = set[int]()
    for first_name, last_name in re.findall(_DAY_RANGE, text):
        first_index, last_index = (
            _WEEKDAY_INDEXES[name.rstrip("s")] for name in (first_name, last_name or first_name)
        )
        indexes |= {(first_index + offset) % 7 for offset in range((last_index - first_index) % 7 + 1)}
    return indexes


def _parse_times(clauses: _Clauses) -> list[ClockTime] | None:
    """Return the times of day in `clauses`, or None if an hour is ambiguous or contradicts the part of the day."""
    periods = [period for match in clauses.values() if (period := match.groupdict().get("period"))]
    if len(periods) > 1 or (periods and "hourly" in clauses):
        return None
    period_hours = set(_PERIOD_HOURS[periods[0]] if periods else range(24))
    if periods in (["night"], ["nuit"]) and "daily" in clauses and "except" not in clauses:
        # Only "every night" includes the hours after midnight: "Friday night at 2" would fall on a Saturday.
        period_hours |= set(range(6))
    times_text = clauses["times"][0] if "times" in clauses else ""
    if re.search(r"(?<![\d,:.h])\d\d?,[0-5][05](?![\d,:.h])", times_text):
        return None  # Ambiguous: "at 9,15" can mean 09:15, or 09:00 and 15:00.
    tokens = re.findall(_TIME, times_text)
    has_meridiem = any(meridiem for *_, meridiem, _ in tokens)
    times: list[ClockTime] = []
    for hour_digits, minutes, hour_suffix, french_minutes, meridiem, hour_name in tokens:
        hour = _NAMED_HOURS[hour_name] if hour_name else int(hour_digits)
        is_twelve_hour = bool(hour_digits) and 1 <= hour <= 12
        if meridiem:
            if not is_twelve_hour:
                return None
            hour = hour % 12 + 12 * (meridiem == "p")
        elif is_twelve_hour and periods:
            hour = hour if hour in period_hours else hour + 12
        elif is_twelve_hour and not hour_suffix and (has_meridiem or (times and hour < times[-1].hour)):
            return None  # Ambiguous: the 2 in "at 2 and 5 pm", or the 5 in "at 9 and 5".
        if periods and hour not in period_hours:
            return None
        times.append(ClockTime(hour=hour, minute=int(minutes or french_minutes or 0)))
    return times


def _parse_time_zone(clauses: _Clauses) -> str | None:
    """Return the time zone in `clauses`, or "" if there is none. Return None unless a city matches exactly
    one IANA zone.
    """
    if "zone" in clauses:
        return clauses["zone"]["zone"]
    if "city" in clauses:
        zones = _get_zones_by_city().get(clauses["city"]["zone"], [])
        return zones[0] if len(zones) == 1 else None
    return ""


@cache
def _get_zones_by_city() -> dict[str, list[str]]:
    zones_by_city = defaultdict[str, list[str]](list)
    for lowercase_name, name in get_time_zones().items():
        if name.startswith(_TIME_ZONE_PREFIXES):
            zones_by_city[lowercase_name.rpartition("/")[2].replace("_", " ")].append(name)
    return zones_by_city
