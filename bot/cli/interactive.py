"""Commands that start a conversation with Operator in the terminal."""

import typer

from bot.cli import runtime
lazy from bot.cli.chat_repl import ChatRepl
lazy from bot.cli.demo import run_demo
lazy from bot.cli.reply_renderer import ReplyRenderer

commands = typer.Typer()


@commands.command("demo")
def start_demo() -> None:
    """Play the sample shop's story, in a database of its own."""
    run_demo()


@commands.command("chat")
def start_chat() -> None:
    """Talk to Operator in the terminal."""
    runtime.run_with_context(
        lambda ctx: ChatRepl(ctx, runtime.get_actor(), ReplyRenderer()).run_loop(), with_private_worker=True
    )
