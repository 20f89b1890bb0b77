"""`evaldesk demo`: a scripted session on the sample workspace, run by production code in a temporary database."""

import asyncio
import socket
import sys
from importlib.resources import files
from typing import Any

from rich.text import Text

from bot.app import open_context, run_services
from bot.changes import publishing
from bot.cli import runtime
from bot.cli.chat_repl import ChatRepl
from bot.cli.local_run import create_temporary_home
from bot.cli.model_download import ensure_local_model
from bot.cli.reply_renderer import ReplyRenderer
from bot.formats.input_file import InputFile
from bot.i18n.translator import Translator
from bot.llm.model_names import LOCAL_MODEL_NAME
from bot.services import authorization
from bot.services.context import Context
from bot.settings import Settings
from bot.workspace import importer
from storage.domain.documents import Actor

DEMO_ACTOR = Actor(id="cli:demo", name="You", may_publish=True)


def run_demo() -> None:
    """Run the demo. In an interactive terminal, then serve the console until Ctrl-C."""
    user_settings = runtime.load_settings()
    model_settings: dict[str, Any] = {
        f"{role}_model": user_settings.get_model_name(role) or LOCAL_MODEL_NAME
        for role in ("agent", "customer", "judge")
    }
    with create_temporary_home() as home:
        # Start from the defaults, so that the demo cannot reach the user's database, Slack or Intercom.
        settings = Settings.model_construct(
            home=home,
            cache=user_settings.cache,
            local_model=user_settings.local_model,
            port=_find_free_port(user_settings.port),
            **model_settings,
        )
        runtime.run_with_context(_run_demo_script, settings, with_private_worker=True)
        if sys.stdin.isatty() and sys.stdout.isatty():
            runtime.run_coroutine(
                _serve_console(
                    settings.model_copy(
                        update={
                            "operator_model": user_settings.get_model_name("operator") or LOCAL_MODEL_NAME
                        }
                    )
                )
            )


def _find_free_port(preferred_port: int) -> int:
    try:
        server_socket = socket.create_server(("127.0.0.1", preferred_port))
    except OSError:
        server_socket = socket.create_server(("127.0.0.1", 0))
    with server_socket:
        port: int = server_socket.getsockname()[1]
        return port


async def _run_demo_script(ctx: Context) -> None:
    renderer = ReplyRenderer()
    repl = ChatRepl(ctx, DEMO_ACTOR, renderer)

    def print_heading(text: str) -> None:
        renderer.print_line(f"── {text}", style="bold magenta")

    async def send_lines(*lines: str) -> None:
        for line in lines:
            renderer.print_line(Text("You: ", "bold green"), line)
            await repl.handle_line(line)

    sample_files = [
        InputFile(name, files("bot").joinpath("sample", name).read_bytes())
        for name in ("workspace.yaml", "conversation.json")
    ]
    import_result = await importer.import_files(ctx, DEMO_ACTOR, sample_files, importer.ImportOptions())
    assert import_result.change
    await publishing.publish_change(ctx, DEMO_ACTOR, import_result.change.id)
    (conversation,) = import_result.conversations

    print_heading(
        "Lumen, a lamp shop, now takes returns for 60 days. Nobody updated the article, and Fin got it wrong"
    )
    for part in conversation.parts:
        renderer.print_line(Text(f"│ {Translator().get_term(part.role)}: ", "bold"), part.text, indent=2)
    renderer.print_line("")
    print_heading("Ask Operator for a test, as you would in Slack")
    await send_lines(
        f"create a simulation for this conversation {conversation.id}",
        "Returns",
        "Fin answers itself (no handoff)",
        "add a check that Fin says lamps can be returned within 60 days",
    )
    print_heading("A pending change cannot run until a person publishes it")
    await send_lines("run it", "Publish to main")
    models = {ctx.settings.agent_model, ctx.settings.judge_model}
    print_heading(
        f"Run it. The model is {' and '.join(sorted(map(str, models)))}, and the verdicts are whatever it gives"
    )
    if LOCAL_MODEL_NAME in models:
        await asyncio.to_thread(ensure_local_model, ctx.settings)
        renderer.print_line(
            "The local model runs on this machine's processor, so each run takes up to a minute or two.",
            style="dim",
        )
    await send_lines("Run")
    print_heading("Correct the article in a Release, which leaves main as it is, and run the same test there")
    await send_lines(
        "create a release called Longer returns",
        "in release Longer returns, set article Returning a lamp to: You can return a lamp within 60 days of delivery.",
        "run Returns on release Longer returns",
    )
    print_heading("The comparison with main, which a publisher sees before publishing")
    await send_lines("show release Longer returns")
    renderer.print_line(
        "Next: `evaldesk chat` is Operator on a workspace of your own, and docs/slack.md connects it to Slack."
    )


async def _serve_console(settings: Settings) -> None:
    async with (
        open_context(settings) as ctx,
        run_services(ctx, with_web=True, with_worker=True, port=settings.port),
    ):
        print(
            f"\nThe console is running on the sample workspace. Sign in here, and press Ctrl-C when you are done:\n{await authorization.create_sign_in_link(ctx, DEMO_ACTOR)}",
            flush=True,
        )
        await runtime.wait_for_stop_signal()
