"""The entry point of the child process, which runs llama.cpp's server on the loopback interface."""

import json
import os
import sys

import psutil
import xllamacpp

# SmolLM3's own template adds today's date and a thinking phase. Without them, prompts are short and repeatable.
SMOLLM3_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
    "{% if turn.role == 'system' %}## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n{% endif %}"
    "{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n\n</think>\n{% endif %}"
)


def run_server() -> None:
    """Read a JSON configuration from stdin, print the server's address, and serve until the parent closes stdin."""
    server_config = json.loads(sys.stdin.readline())
    options = xllamacpp.CommonParams()
    options.model.path = server_config["weights"]
    options.api_keys = [server_config["key"]]
    options.hostnames, options.port = ["127.0.0.1"], 0
    options.n_ctx, options.n_parallel, options.cache_ram_mib = server_config["context_tokens"], 1, 1024
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = min(8, psutil.cpu_count() or 2)
    options.use_jinja, options.enable_reasoning, options.warmup = True, 0, False
    if server_config["use_smollm3_template"]:
        options.chat_template = SMOLLM3_TEMPLATE
    server = xllamacpp.Server(options)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    run_server()
