"""`evaldesk --help` loads no heavy library, and a server resolves its lazy imports at start-up."""

import subprocess
import sys
from types import ModuleType

from bot.app import resolve_lazy_imports

HEAVY_PACKAGES = {
    "aiohttp",
    "asyncio",
    "babel",
    "jinja2",
    "langchain",
    "langchain_core",
    "pydantic",
    "slack_sdk",
    "sqlalchemy",
    "storage",
    "structlog",
}
HELP_SCRIPT = """
import sys
from bot.cli.main import main
try:
    main()
finally:
    print(*sys.modules, file=sys.stderr)
"""


def test_help_imports_no_heavy_library():
    process = subprocess.run(
        [sys.executable, "-c", HELP_SCRIPT, "--help"], capture_output=True, text=True, check=True
    )
    loaded_modules = set(process.stderr.split())
    assert "download-model" in process.stdout
    assert "typer" in loaded_modules
    assert not loaded_modules & HEAVY_PACKAGES


def test_resolve_lazy_imports_loads_a_deferred_module(monkeypatch, tmp_path):
    (tmp_path / "deferred_library.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    module = ModuleType("bot.example")
    exec("lazy import deferred_library", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert "deferred_library" not in sys.modules

    resolve_lazy_imports()

    assert sys.modules.pop("deferred_library", None)
