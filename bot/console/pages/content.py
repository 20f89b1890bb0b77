"""Lists and editors for the agent's content, on main or in a Release, and for the workspace's customers."""

from typing import Any

from aiohttp import web

from bot.changes import release_queries
from bot.console.editor_state import EditorSource, create_copy_name, load_document
from bot.console.form_submission import save_and_redirect
from bot.console.forms.content import CONTENT_FORMS, ContentQuery
from bot.console.page_request import PageRequest, register_route
from bot.content import listing
from storage.domain.documents import (
    BODY_TYPES_BY_KIND,
    CONFIGURATION_KINDS,
    MAIN_BRANCH_ID,
    Edit,
    replace_fields,
)
from storage.domain.messages import Translatable

PAGE_SIZE = 50
SECTION_TITLES = {
    "article": Translatable("Articles"),
    "guidance": Translatable("Guidance"),
    "procedure": Translatable("Procedures"),
    "skill": Translatable("Skills"),
    "connector": Translatable("Connectors"),
    "audience": Translatable("Audiences"),
    "customer": Translatable("Customers"),
}
NEW_ITEM_TITLES = {
    "article": Translatable("New article"),
    "guidance": Translatable("New guidance"),
    "procedure": Translatable("New procedure"),
    "skill": Translatable("New skill"),
    "connector": Translatable("New connector"),
    "audience": Translatable("New audience"),
    "customer": Translatable("New customer"),
}
_CONTENT_PATH = "/content/{kind:" + "|".join(SECTION_TITLES) + "}"
_NEW_ITEM_KEY = "+"


def _get_kind_and_branch(page_request: PageRequest) -> tuple[str, int]:
    """Return the kind and the branch. A Release holds no customers, so they are always on main."""
    kind = page_request.request.match_info["kind"]
    return kind, ContentQuery.from_request(
        page_request
    ).release.data if kind in CONFIGURATION_KINDS else MAIN_BRANCH_ID


def _format_branch_query(branch: int) -> str:
    return "" if branch == MAIN_BRANCH_ID else f"?release={branch}"


@register_route("GET", _CONTENT_PATH)
async def list_items(page_request: PageRequest) -> web.Response:
    """List one page of the documents of a kind, filtered by the search text."""
    kind, branch = _get_kind_and_branch(page_request)
    query = ContentQuery.from_request(page_request)
    content_list = await listing.load_content_list(
        page_request.ctx, kind, branch, query.q.data or "", query.page.data * PAGE_SIZE, PAGE_SIZE
    )
    return page_request.render_page(
        "content",
        kind=kind,
        sections=SECTION_TITLES,
        new_item_title=NEW_ITEM_TITLES[kind],
        query=query,
        branch=branch,
        branch_query=_format_branch_query(branch),
        branches=[
            (MAIN_BRANCH_ID, Translatable("main")),
            *(
                (release.id, Translatable("Release: {name}", name=release.name))
                for release in content_list.releases
            ),
        ],
        documents=content_list.documents,
        has_next_page=content_list.has_next_page,
    )


@register_route("GET", _CONTENT_PATH + "/{key}")
@register_route("POST", _CONTENT_PATH + "/{key}")
async def edit_item(page_request: PageRequest) -> web.Response:
    """Show or save the editor of a document. The key `+` creates a new document."""
    if page_request.key == _NEW_ITEM_KEY:
        return await _handle_editor(page_request, EditorSource())
    kind, branch = _get_kind_and_branch(page_request)
    document = await load_document(page_request, BODY_TYPES_BY_KIND[kind], branch)
    return await _handle_editor(page_request, EditorSource(document.body, document, document.revision))


@register_route("GET", _CONTENT_PATH + "/{key}/duplicate")
@register_route("POST", _CONTENT_PATH + "/{key}/duplicate")
async def duplicate_item(page_request: PageRequest) -> web.Response:
    """Show or save a copy of a document. It has no Intercom link, so a sync neither overwrites nor deletes it."""
    kind, branch = _get_kind_and_branch(page_request)
    original = await load_document(page_request, BODY_TYPES_BY_KIND[kind], branch)
    field_names = BODY_TYPES_BY_KIND[kind].model_fields
    copy_name = create_copy_name(page_request.translator, original.name)
    fields: dict[str, Any] = {"title" if "title" in field_names else "name": copy_name}
    # A second customer with the same id or email would make the simulations that name it ambiguous.
    fields |= dict.fromkeys(field_names.keys() & {"intercom", "intercom_id", "customer_id", "email"})
    return await _handle_editor(
        page_request, EditorSource(replace_fields(original.body, **fields), revision=original.revision)
    )


async def _handle_editor(page_request: PageRequest, source: EditorSource[Any]) -> web.Response:
    """Save or delete the document on a valid POST. Otherwise render the form, with any errors."""
    kind, branch = _get_kind_and_branch(page_request)
    branch_query = _format_branch_query(branch)
    list_path = f"/content/{kind}{branch_query}"
    form = CONTENT_FORMS[kind].from_body(page_request, source.body, revision=source.revision)
    if source.document and form.submit_action.data == "delete":
        return await save_and_redirect(
            page_request, [Edit.delete_document(source.document)], list_path, branch
        )
    if page_request.request.method == "POST" and (body := form.read_body(source.body)):
        with form.capture_errors(error_field=form.list_visible_fields()[0]):
            return await save_and_redirect(
                page_request, [source.create_edit(body, form.get_new_key(page_request))], list_path, branch
            )
    return page_request.render_page(
        "content_item",
        422 if form.has_errors else 200,
        kind=kind,
        form=form,
        document=source.document,
        release=await release_queries.find_branch_release(page_request.ctx, branch),
        branch_query=branch_query,
        sections=SECTION_TITLES,
        new_item_title=NEW_ITEM_TITLES[kind],
    )
