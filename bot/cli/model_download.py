"""Downloads the local model's weights."""

from pathlib import Path
lazy from importlib.util import find_spec

import typer

from bot.cli import runtime
lazy from bot.cli.progress import show_progress
lazy from bot.llm.local import weights
lazy from bot.llm.local.process import get_weights_path
lazy from bot.settings import Settings

commands = typer.Typer()


def ensure_local_model(settings: Settings) -> Path:
    """Return the path of the local model's weights, downloading them if needed. Exit if that is impossible."""
    model_path = get_weights_path(settings)
    if model_path.is_file():
        return model_path
    if settings.local_model:
        runtime.exit_with_error(f"EVALDESK_LOCAL_MODEL names {model_path}, which is not a file.")
    if find_spec("xllamacpp") is None:
        runtime.exit_with_error(
            "The local model is not installed. Install Evaldesk with its `local` extra, or set EVALDESK_MODEL."
        )
    runtime.print_stderr(weights.DOWNLOAD_NOTICE)
    try:
        with show_progress(
            {"Downloading, in MB": weights.DOWNLOAD_SIZE_MB, "Converting": weights.TENSOR_COUNT}
        ) as report_progress:
            weights.install_weights(
                model_path,
                lambda completed_count: report_progress("Downloading, in MB", completed_count),
                lambda completed_count: report_progress("Converting", completed_count),
            )
    except Exception as error:
        runtime.exit_with_error(
            f"The download failed ({type(error).__name__}). Check the network and the free disk, or set EVALDESK_MODEL to a hosted model."
        )
    return model_path


@commands.command("download-model")
def download_model() -> None:
    """Fetch the local model, for EVALDESK_MODEL=local."""

    settings = runtime.load_settings()
    print(f"The local model is at {ensure_local_model(settings)}.")
