"""Commands that diagnose the configuration, sign in to the console and set up the Slack app."""

import json

import typer

from bot.cli import runtime
lazy from bot.app import create_probes
lazy from bot.diagnostics.runner import run_probes
lazy from bot.services.authorization import create_sign_in_link
lazy from bot.slack import manifest

commands = typer.Typer()


@commands.command("doctor")
def run_diagnostics() -> None:
    """Test every setting and credential. Exits with 1 if one is broken."""
    findings = runtime.run_with_context(
        lambda ctx: run_probes(ctx, create_probes(ctx)), prepare_database=False
    )
    for finding in findings:
        print(f"{finding.state:<7}{finding.subject}: {finding.text}")
    raise typer.Exit(any(finding.state == "broken" for finding in findings))


@commands.command("login")
def print_sign_in_link() -> None:
    """Print a one-time link to the console."""
    print(runtime.run_with_context(lambda ctx: create_sign_in_link(ctx, runtime.get_actor())))


@commands.command("manifest")
def print_manifest() -> None:
    """Print the Slack app's manifest: for HTTP if EVALDESK_PUBLIC_URL is set, else for Socket Mode."""
    settings = runtime.load_settings()
    uses_http = settings.public_url and not settings.slack_app_token
    print(json.dumps(manifest.build_manifest(settings.base_url if uses_http else None), indent=2))
