"""The `evaldesk token` commands, which manage API tokens."""

from typing import Annotated, get_args

import typer

from bot.cli import runtime
lazy from bot.services import api_tokens

commands = typer.Typer(no_args_is_help=True)


@commands.command("create")
def create_token(
    name: Annotated[str, typer.Argument(metavar="name")],
    scopes: Annotated[
        list[str] | None,
        typer.Option(
            "--scope", help="read (the default), propose, run, publish or metrics. Repeat it for several."
        ),
    ] = None,
) -> None:
    """Print a new token. It is shown only this once."""
    granted_scopes = sorted(
        {scope for option_value in scopes or ["read"] for scope in option_value.split(",")}
    )
    if unknown_scopes := set(granted_scopes) - set(get_args(api_tokens.Scope)):
        runtime.exit_with_error(
            f"There is no scope “{unknown_scopes.pop()}”. Use: {', '.join(get_args(api_tokens.Scope))}."
        )

    print(runtime.run_with_context(lambda ctx: api_tokens.issue_token(ctx, name, granted_scopes)))


@commands.command("list")
def list_tokens() -> None:
    """List the tokens, without their secrets."""
    for token in runtime.run_with_context(api_tokens.list_tokens):
        print(f"{token.id:>4}  {token.actor.name}  {','.join(token.scopes)}  {token.created_at:%Y-%m-%d}")


@commands.command("revoke")
def revoke_token(token_id: Annotated[int, typer.Argument(metavar="ID", min=1, max=2**53)]) -> None:
    """Make a token stop working."""
    if not runtime.run_with_context(lambda ctx: api_tokens.revoke_token(ctx, token_id)):
        runtime.exit_with_error(f"There is no token {token_id}; `evaldesk token list` shows them.")
    print("Revoked.")
