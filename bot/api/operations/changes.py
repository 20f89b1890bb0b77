"""The API operations on changes."""

from bot.api import schemas
from bot.api.registry import ApiRequest, OperationTable
from bot.api.schemas import Id, Page, PageQuery
from bot.changes import change_queries, merging, proposals, publishing
from storage.domain.documents import Change

operations = OperationTable()


@operations.register_handler("GET", "/changes", "read")
async def list_changes(api_request: ApiRequest, query: schemas.ChangeQuery) -> Page[Change]:
    """Changes to main, newest first."""
    return query.build_page(
        await change_queries.list_changes(api_request.ctx, query.status, **query.fetch_options)
    )


@operations.register_handler("GET", "/changes/{id}", "read")
async def get_change(api_request: ApiRequest, id: Id) -> Change:
    """One change."""
    return await change_queries.load_change(api_request.ctx, id)


@operations.register_handler("GET", "/changes/{id}/edits", "read")
async def list_edits(api_request: ApiRequest, id: Id, query: PageQuery) -> Page[schemas.Edited]:
    """Each document of a change, before and after."""
    differences = await change_queries.list_differences(api_request.ctx, id, **query.fetch_options)
    return query.build_page([schemas.Edited.from_difference(difference) for difference in differences])


@operations.register_handler("POST", "/changes/{id}/publish", "publish")
async def publish_change(api_request: ApiRequest, id: Id, query: schemas.PublishQuery) -> Change:
    """Publishes a pending change to main."""
    return await publishing.publish_change(
        api_request.ctx, api_request.actor, id, original_was_right=query.original_was_right
    )


@operations.register_handler("GET", "/changes/{id}/overlaps", "read")
async def list_overlaps(api_request: ApiRequest, id: Id, query: PageQuery) -> Page[schemas.Overlap]:
    """What a person has to choose before an outdated change can be proposed again."""
    overlaps = await change_queries.list_overlaps(api_request.ctx, id)
    return query.build_page([schemas.Overlap.from_overlap(overlap) for overlap in overlaps[query.offset :]])


@operations.register_handler("POST", "/changes/{id}/propose-again", "propose")
async def propose_again(api_request: ApiRequest, id: Id, body: schemas.Resolution) -> Change:
    """Merges an outdated or discarded change into today's main. An overlap without a choice gives 409."""
    return await merging.propose_again(api_request.ctx, api_request.actor, id, body.choices)


@operations.register_handler("POST", "/changes/{id}/discard", "propose")
async def discard_change(api_request: ApiRequest, id: Id) -> Change:
    """Discards a pending change. Someone else's needs the publish scope."""
    return await proposals.discard_change(api_request.ctx, api_request.actor, id)


@operations.register_handler("POST", "/changes/{id}/revert", "propose")
async def revert_change(api_request: ApiRequest, id: Id) -> Change:
    """Proposes the opposite of a published change."""
    return await merging.revert_change(
        api_request.ctx, api_request.actor, id, origin="API", request_key=api_request.request_key
    )
