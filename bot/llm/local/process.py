"""Starts and stops the local model's server, which is a child process."""

import asyncio
import json
import os
import secrets
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from bot.llm.errors import ModelError
from bot.llm.messages import ModelRequest
from bot.settings import Settings
from storage.domain.messages import Translatable
from storage.domain.setup_hints import create_setup_hint

LOCAL_TIMEOUT_SECONDS = 900  # two CPU cores process about 30 prompt tokens a second
MAX_OUTPUT_TOKENS = 700
CONTEXT_TOKENS = 12288


def get_weights_path(settings: Settings) -> Path:
    """Return the path of the GGUF file: the one in `settings`, or else the default in the cache directory."""
    return settings.local_model or settings.cache / "smollm3-3b-q4_0.gguf"


def escape_control_tokens(request: ModelRequest) -> ModelRequest:
    """Break up "<|" in the request's text, which the local server would read as the start of a control token."""
    messages = [replace(message, text=message.text.replace("<|", "< |")) for message in request.messages]
    return replace(request, system_prompt=request.system_prompt.replace("<|", "< |"), messages=messages)


class LocalServer:
    """The child process that serves the local model through an OpenAI-compatible API."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: asyncio.subprocess.Process | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def start_process(self) -> dict[str, object]:
        """Start the server and return the options for an OpenAI client. Raise ModelError if it cannot start."""
        if find_spec("xllamacpp") is None:
            raise ModelError(
                "{model} is not installed. {hint}.",
                hint=create_setup_hint(Translatable("Install Evaldesk with its `local` extra")),
            )
        weights_path = get_weights_path(self._settings)
        if not weights_path.is_file():
            raise ModelError(
                "{model} has no weights at {path}. {hint}.",
                path=weights_path,
                hint=create_setup_hint(Translatable("Run `{command}`", command="evaldesk download-model")),
            )
        api_key = secrets.token_urlsafe()
        self._process = process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "bot.llm.local.server"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env={"OMP_WAIT_POLICY": "passive", **os.environ},
        )
        assert process.stdin and process.stdout
        server_config = {
            "weights": str(weights_path),
            "key": api_key,
            "context_tokens": CONTEXT_TOKENS,
            "use_smollm3_template": self._settings.local_model is None,
        }
        process.stdin.write(json.dumps(server_config).encode() + b"\n")
        address = (await process.stdout.readline()).decode().strip()
        if not address.startswith("http"):
            await self.stop_process()
            raise ModelError(
                "{model} could not load {path}. It needs a GGUF file and about 4 GB of free memory.",
                path=weights_path,
            )
        return {
            "base_url": f"{address}/v1",
            "api_key": api_key,
            "max_tokens": MAX_OUTPUT_TOKENS,
            "temperature": 0.3,
            "profile": {"max_input_tokens": CONTEXT_TOKENS, "image_inputs": False, "tool_calling": False},
        }

    async def stop_process(self) -> None:
        """Kill the server, if it is running, and wait for it to exit."""
        if self._process and self.is_running:
            self._process.kill()
            await self._process.communicate()
