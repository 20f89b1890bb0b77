"""Executes the intents that create or remove the schedules of an Eval."""

from bot.changes import document_deletion
from bot.operator import (
    change_intents,
    intents,
    reference_resolution,
    run_intents,
    schedule_requests,
)
from bot.operator.session import MessageContext, Session
from bot.views.blocks import Link, Reply
from bot.views.replies import create_error_reply
from storage.domain.documents import Edit


async def propose_schedules(session: Session, message_context: MessageContext) -> list[Reply]:
    """Propose the schedules that the message requests, or start a run if it only names an Eval or a simulation."""
    if name := await schedule_requests.find_run_target(session, message_context.text):
        return await run_intents.start_run(
            session, intents.Run(do="run", name=name, release=""), message_context.text
        )
    try:
        schedules = await schedule_requests.resolve_schedules(
            session, message_context.text, message_context.time_zone
        )
    except schedule_requests.UnparsedScheduleError as error:
        label = session.translator.translate("Schedule it in the console")
        return [
            create_error_reply(
                session.translator,
                error,
                Link(
                    label=label,
                    url=session.ctx.settings.base_url + error.console_path,
                    show_in_terminal=False,
                ),
            )
        ]
    return await change_intents.propose_edits(
        session, [Edit.create_document(schedule) for schedule in schedules]
    )


async def remove_schedules(session: Session, name: str) -> list[Reply]:
    """Propose deleting every schedule of the Eval `name`."""
    eval_document = await reference_resolution.resolve_eval(session, name)
    return await change_intents.propose_edits(
        session, await document_deletion.build_schedule_deletion_edits(session.ctx, eval_document.key)
    )
