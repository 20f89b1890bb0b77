"""The `evaldesk erase` command, which removes a customer's data."""

from typing import Annotated

import typer

from bot.cli import runtime
lazy from bot.intercom.links import find_links
lazy from bot.replays import erasure, erasure_review

commands = typer.Typer()


@commands.command("erase")
def erase_customer_data(
    conversation_reference: Annotated[
        str | None, typer.Argument(metavar="conversation", help="A conversation's id or Inbox link.")
    ] = None,
    contact_id: Annotated[
        str | None, typer.Option("--contact", help="An Intercom contact's id, in its place.")
    ] = None,
    keep_replays: Annotated[
        bool, typer.Option("--keep", help="Erase nothing, and decline the erasure that `doctor` lists.")
    ] = False,
) -> None:
    """Remove a conversation's or a contact's text from everything stored here."""
    if bool(conversation_reference) == bool(contact_id):
        runtime.exit_with_error("Name either a conversation or a --contact.")
    intercom_id = contact_id or next(
        (link.conversation_id for link in find_links(conversation_reference or "")),
        conversation_reference or "",
    )
    if keep_replays:
        runtime.run_with_context(
            lambda ctx: erasure_review.decline_request(
                ctx, "contact" if contact_id else "conversation", intercom_id
            )
        )
        print("Kept the replays.")
        return
    if contact_id:
        erased_count, lookup_error = runtime.run_with_context(
            lambda ctx: erasure_review.erase_person(ctx, intercom_id)
        )
        if lookup_error:
            runtime.print_stderr(f"Merged contacts were not looked up; a worker will retry. {lookup_error}")
    else:
        erased_count = runtime.run_with_context(lambda ctx: erasure.erase_conversation(ctx, intercom_id))
    print(
        f"Erased {erased_count} replay{'s' * (erased_count != 1)}, and any stored copy of the conversation."
    )
