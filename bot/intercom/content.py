"""Reads the parts of Fin's configuration that Intercom's API exposes: content, audiences, brands and connectors."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from bot.intercom.client import IntercomClient, JsonObject
from bot.intercom.html import convert_body
from bot.intercom.listing import fetch_item, list_items
from storage.domain.base import MAX_CONTENT_LENGTH, MAX_NAME_LENGTH, normalize_name, shorten_text
from storage.domain.configuration import Article, Audience, Brand, Connector, Origin, Rule

SyncedItem = Article | Audience | Brand | Connector
# Each source's API path, and the prefix of its items' origin ids. Audiences come first, as articles refer to them.
CONTENT_SOURCES = {
    "audiences": "audience",
    "brands": "brand",
    "data_connectors": "connector",
    "articles": "article",
    "internal_articles": "internal",
    "content_snippets": "snippet",
    "ai/external_pages": "page",
}
IMPORT_SOURCES_PATH = "/ai/content_import_sources"
# Audiences derived from `help_center_audience` have no Intercom id. Their origin is "article:audience:VALUE".
_DERIVED_AUDIENCE_ID = "audience"
_HELP_CENTER_ROLES: dict[str, list[Any]] = {
    "all_users": ["user"],
    "all_leads": ["lead"],
    "all_visitors": ["visitor"],
    "all_visitors_and_leads": ["visitor", "lead"],
}


def compute_item_digest(item: SyncedItem) -> str:
    """Return a hash of the fields that Intercom supplies. A connector's test response is edited in Evaldesk,
    so it is excluded.
    """
    return hashlib.sha256(
        item.model_dump_json(exclude={"intercom", "response", "json_sources"}).encode()
    ).hexdigest()[:16]


def get_item_id(origin_id: str) -> str:
    """Return the Intercom id in an `origin_id` such as "article:12:fr"."""
    return origin_id.split(":")[1]


def _attach_origin[T: SyncedItem](item: T, origin_id: str) -> T:
    return item.model_copy(update={"intercom": Origin(id=origin_id, digest=compute_item_digest(item))})  # type: ignore[return-value]


def _create_help_center_audience(value: str) -> Audience:
    """Return the audience for the `help_center_audience` `value` of an article.

    The API does not expose the rules behind "restricted", so that audience cannot be evaluated.
    """
    if value in _HELP_CENTER_ROLES:
        rule = Rule(attribute="role", comparison="in", value=_HELP_CENTER_ROLES[value])
    else:
        rule = Rule(attribute="help_center_audience", comparison="unreadable", value=value)
    return Audience(name=f"Help Center: {value.replace('_', ' ')}", rules=(rule,))


def _drop_nulls(payload: JsonObject) -> JsonObject:
    return {key: value for key, value in payload.items() if value is not None}


class ContentReader:
    """Reads the sources of one sync and converts their items to document bodies."""

    def __init__(self, intercom: IntercomClient, audience_names: Mapping[str, str]) -> None:
        """`audience_names` maps the ids of stored audiences to names, for when /audiences cannot be read."""
        self._intercom = intercom
        self._audience_names = dict(audience_names)
        self._used_names: set[tuple[str, str]] = set()
        self._derived_audiences: dict[str, Audience] = {}

    async def read_source(
        self, source: str, stored_origin_ids: Collection[str], on_progress: Callable[[int], None]
    ) -> dict[str, SyncedItem]:
        """Return the items of `source` that are live and available to Fin, by origin id.

        An id of `stored_origin_ids` is absent from the result only after a request for that item confirms it.
        """
        payloads = await list_items(self._intercom, source, on_progress)
        if source == "data_connectors":  # the list omits inputs and response fields
            live_ids = [item_id for item_id, payload in payloads.items() if payload.get("state") == "live"]
            await self._refetch_items(source, live_ids, payloads)
        items = await self._convert_payloads(source, payloads)
        absent_ids = {get_item_id(origin_id) for origin_id in stored_origin_ids if origin_id not in items}
        if absent_ids := absent_ids - {_DERIVED_AUDIENCE_ID}:
            await self._refetch_items(source, sorted(absent_ids), payloads)
            items = await self._convert_payloads(source, payloads)
        return items

    async def _refetch_items(
        self, source: str, item_ids: Collection[str], payloads: dict[str, JsonObject]
    ) -> None:
        """Replace each of `item_ids` in `payloads` with its own response, or remove it on a 404."""
        for item_id in item_ids:
            if payload := await fetch_item(self._intercom, source, item_id):
                payloads[item_id] = payload
            else:
                payloads.pop(item_id, None)

    async def _convert_payloads(
        self, source: str, payloads: Mapping[str, JsonObject]
    ) -> dict[str, SyncedItem]:
        self._used_names.clear()
        self._derived_audiences.clear()
        inherited_audiences = (
            await self._fetch_import_audiences() if payloads and source == "ai/external_pages" else {}
        )
        items: dict[str, SyncedItem] = {}
        for item_id, payload in payloads.items():
            origin_id = f"{CONTENT_SOURCES[source]}:{item_id}"
            if source == "audiences":
                items[origin_id] = self._convert_audience(payload)
            elif source == "brands":
                items[origin_id] = Brand(name=self._create_unique_name(source, payload))
            elif source != "data_connectors":
                defaults = {"audience_ids": inherited_audiences.get(str(payload.get("source_id")))}
                versions = self._convert_article_versions(defaults | _drop_nulls(payload))
                items |= {origin_id + suffix: article for suffix, article in versions}
            elif payload.get("state") == "live":
                items[origin_id] = self._convert_connector(payload)
        for value, audience in self._derived_audiences.items():
            items[f"{CONTENT_SOURCES[source]}:{_DERIVED_AUDIENCE_ID}:{value}"] = audience
        return {origin_id: _attach_origin(item, origin_id) for origin_id, item in items.items()}

    async def _fetch_import_audiences(self) -> dict[str, Any]:
        """Return `audience_ids` by import source id. An external page has the audiences of its source."""
        sources = self._intercom.iterate_items(IMPORT_SOURCES_PATH)
        return {str(payload["id"]): payload.get("audience_ids") async for payload in sources}

    def _get_audience_names(self, version: JsonObject) -> tuple[str, ...]:
        if audience_ids := version.get("audience_ids"):
            return tuple(
                self._audience_names.get(str(audience_id), f"Intercom audience {audience_id}")
                for audience_id in audience_ids
            )
        value = version.get("help_center_audience") or "everyone"
        if value == "everyone":
            return ()
        return (self._derived_audiences.setdefault(value, _create_help_center_audience(value)).name,)

    def _create_unique_name(self, source: str, payload: JsonObject) -> str:
        """Return the item's name, followed by its id if the name is empty or already used.

        Intercom allows duplicate names, whereas Evaldesk refers to these items by name.
        """
        name = shorten_text(payload.get("name") or "", MAX_NAME_LENGTH - 30)
        if not name or (source, normalize_name(name)) in self._used_names:
            name = f"{name} ({payload['id']})".strip()
        self._used_names.add((source, normalize_name(name)))
        return name

    def _convert_audience(self, payload: JsonObject) -> Audience:
        rules = [
            # Nesting is undocumented, so a group becomes a rule that cannot be evaluated.
            Rule(
                attribute=predicate.get("attribute") or "group",
                comparison=predicate.get("comparison") or "unreadable",
                value=predicate.get("value"),
            )
            for predicate in payload.get("predicates") or ()
        ]
        if role_predicates := payload.get("role_predicates"):
            role_names: list[Any] = [
                str(predicate.get("value")).removesuffix("_role") for predicate in role_predicates
            ]
            is_supported = all(predicate.get("comparison") == "eq" for predicate in role_predicates) and set(
                role_names
            ) <= {
                "user",
                "lead",
                "visitor",
            }
            rules.append(
                Rule(attribute="role", comparison="in" if is_supported else "unreadable", value=role_names)
            )
        name = self._audience_names[str(payload["id"])] = self._create_unique_name("audiences", payload)
        return Audience(name=name, rules=tuple(rules))

    def _convert_connector(self, payload: JsonObject) -> Connector:
        # The API does not expose the saved test response, so one is built from the fields' example values.
        response: JsonObject = {}
        for field in payload.get("response_fields") or ():
            if not field.get("redacted") and field.get("example_value") is not None:
                response[field["path"]] = field["example_value"]
        return Connector(
            name=self._create_unique_name("connectors", payload),
            description=payload.get("description") or "",
            inputs=tuple(item["name"] for item in payload.get("data_inputs") or ()),
            response=response or None,
        )

    def _convert_article_versions(self, payload: JsonObject) -> Iterator[tuple[str, Article]]:
        """Yield an origin id suffix and an Article for each language version that is published and available to Fin."""
        translations = {
            locale: _drop_nulls(translation)
            for locale, translation in (payload.get("translated_content") or {}).items()
            if isinstance(translation, dict)
        }
        versions = {"": {**payload, **translations.pop(payload.get("default_locale") or "", {})}}
        inherited_fields = {
            "ai_chatbot_availability": payload.get("ai_chatbot_availability"),
            "audience_ids": payload.get("audience_ids"),
            "help_center_audience": payload.get("help_center_audience"),
        }
        versions |= {
            f":{locale}": {**inherited_fields, **content} for locale, content in translations.items()
        }
        for suffix, version in versions.items():
            is_hidden = False in (
                version.get("ai_chatbot_availability"),
                version.get("ai_agent_availability"),
            )
            if is_hidden or version.get("state", "published") != "published":
                continue
            block_text = "\n\n".join(block.get("text") or "" for block in version.get("json_blocks") or ())
            body = convert_body(
                version.get("body") or version.get("html"), version.get("body_markdown"), block_text
            )
            yield (
                suffix,
                Article(
                    title=shorten_text(version.get("title") or "", MAX_NAME_LENGTH)
                    or shorten_text(body, 80)
                    or "Untitled",
                    body=body[:MAX_CONTENT_LENGTH],
                    url=version.get("url"),
                    audiences=self._get_audience_names(version),
                ),
            )
