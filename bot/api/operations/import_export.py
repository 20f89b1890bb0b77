"""The API operations that import transcripts and files, and export the workspace."""

from bot.api import schemas
from bot.api.registry import ApiRequest, OperationTable
from bot.formats.column_mapping import ColumnMappingError, ColumnOptions
from bot.formats.input_file import InputFile
from bot.replays import auto_publish, conversations, replay_proposals
from bot.workspace import exporter, importer
from storage.domain.conversations import Conversation, ConversationPart

operations = OperationTable()


@operations.register_handler("POST", "/replays", "propose")
async def add_replay(api_request: ApiRequest, body: schemas.NewReplay) -> schemas.AddedReplay:
    """Makes a replay from any helpdesk's transcript. With the publish scope and an existing Eval, it is published at once."""
    parts = tuple(
        ConversationPart(id=str(index), role=message.role, text=message.text)
        for index, message in enumerate(body.messages)
    )
    conversation = Conversation(id=body.conversation, parts=parts, url=body.url, channel=body.channel)
    replay_point = (
        conversations.require_replayable_replies(conversation)[-1]
        if body.reply is None
        else conversations.get_replay_point(conversation, str(body.reply))
    )
    replay_proposal = await replay_proposals.propose_replay(
        api_request.ctx,
        api_request.actor,
        replay_point,
        body.eval,
        origin="API",
        request_key=api_request.request_key,
        handoff=body.handoff,
        checks=body.checks,
    )
    replay_proposal = await auto_publish.publish_if_allowed(
        api_request.ctx, api_request.actor, replay_proposal
    )
    return schemas.AddedReplay(simulation=replay_proposal.key, change=replay_proposal.change)


@operations.register_handler("POST", "/imports", "propose")
async def import_file(
    api_request: ApiRequest, query: schemas.ImportQuery, upload: bytes
) -> schemas.ImportResult:
    """Proposes a workspace file or a spreadsheet as one change, or stores Intercom's conversation JSON."""
    options = importer.ImportOptions(
        **query.model_dump(include={"eval", "release", "prune", "split"}),
        columns=ColumnOptions.parse_assignments(query.column, query.header_row),
    )
    try:
        import_result = await importer.import_files(
            api_request.ctx,
            api_request.actor,
            [InputFile(query.name, upload)],
            options,
            "API",
            api_request.request_key,
        )
    except ColumnMappingError as error:
        hint = "Map each column with the parameter column=HEADER=FIELD. The field `ignore` drops it."
        raise ColumnMappingError([*error.error_messages, hint], error.tables) from None
    conversation_ids = [conversation.id for conversation in import_result.conversations]
    return schemas.ImportResult(
        change=import_result.change, conversations=conversation_ids, notes=import_result.notes
    )


@operations.register_handler("GET", "/export", "read")
async def export_workspace(api_request: ApiRequest, query: schemas.ExportQuery) -> schemas.WorkspaceFile:
    """What `evaldesk export --json` prints."""
    return schemas.WorkspaceFile(await exporter.export_workspace(api_request.ctx, query.release))
