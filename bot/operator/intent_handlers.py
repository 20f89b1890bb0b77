"""Dispatches each intent to the module for its subject. An edit to main is only proposed: a person publishes it."""

import re
from typing import assert_never

from pydantic import ValidationError

from bot.changes import proposals
from bot.operator import (
    card_intents,
    change_intents,
    general_intents,
    intents,
    release_intents,
    run_intents,
    schedule_intents,
    simulation_intents,
)
from bot.operator.session import MessageContext, Session
from bot.views.blocks import Reply


async def handle_intent(
    session: Session, intent: intents.Intent, message_context: MessageContext
) -> list[Reply]:
    """Execute `intent` and return the replies. Raise UserError if it is invalid or cannot be executed."""
    try:
        match intent:
            case intents.FromConversation() | intents.AddReply() | intents.FromDescription():
                return await simulation_intents.start_simulation_dialog(session, intent, message_context)
            case (
                intents.SetEnding()
                | intents.AddCheck()
                | intents.ChangeCheck()
                | intents.RemoveCheck()
                | intents.SetField()
            ):
                return await simulation_intents.edit_simulation(session, intent)
            case intents.RenameEval():
                return await change_intents.rename_eval(session, intent)
            case intents.Run():
                return await run_intents.start_run(session, intent, message_context.text)
            case intents.EditContent():
                return await release_intents.edit_content(session, intent)
            case intents.Schedule():
                return await schedule_intents.propose_schedules(session, message_context)
            case intents.FindCustomer():
                return await general_intents.find_customer(session, intent)
            case intents.Named():
                return await _handle_named_intent(session, intent, message_context.text)
            case intents.Plain():
                return await general_intents.handle_plain_intent(session, intent)
            case _:
                assert_never(intent)
    except ValidationError as error:
        raise proposals.convert_validation_error(error) from None


async def _handle_named_intent(session: Session, intent: intents.Named, text: str) -> list[Reply]:
    name = intent.name
    target_id = int(id_match[0]) if (id_match := re.search(r"[0-9]{1,15}$", name)) else None
    match intent.do:
        case "create_eval":
            return await change_intents.create_eval(session, name)
        case "delete_eval":
            return await change_intents.delete_eval(session, name)
        case "undo":
            return await change_intents.propose_revert(session, name, target_id)
        case "delete_simulation":
            return await simulation_intents.delete_simulation(session, name)
        case "unschedule":
            return await schedule_intents.remove_schedules(session, name)
        case "create_release":
            return await release_intents.create_release(session, name)
        case "compare_release":
            return await release_intents.compare_release(session, name, text)
        case "show":
            return await card_intents.show_item(session, name)
        case "publish":
            return await card_intents.show_item_to_publish(session, name)
        case "why_failed":
            return await run_intents.explain_failure(session, name)
        case "fix":
            return await run_intents.fix_failure(session, name)
        case "cancel_run":
            return await run_intents.cancel_run(session, target_id)
        case "judge_again":
            return await run_intents.regrade_run(session, target_id)
        case _:
            assert_never(intent.do)
