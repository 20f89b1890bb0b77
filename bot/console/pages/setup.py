"""The Set-up page: a checklist, and a button that runs the probes of `evaldesk doctor`."""

from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web
from async_lru import alru_cache

from bot.console.page_request import PageRequest, register_route
from bot.diagnostics.checklist import load_current_checklist
from bot.diagnostics.findings import Finding, Probe
from bot.diagnostics.runner import run_probes
from bot.llm.errors import RECOMMENDED_MODEL
from bot.llm.model_names import get_credential_variable
from bot.services.context import Context

SETUP_PATH = "/setup"
type _ProbeRunner = Callable[[str | None], Awaitable[list[Finding]]]
_PROBE_RUNNER_KEY: web.AppKey[_ProbeRunner] = web.AppKey("run_probes")
_FINDINGS_TTL_SECONDS = 10


def register_probes(app: web.Application, ctx: Context, interface_probes: Sequence[Probe]) -> None:
    """Store in `app` the function that runs the standard probes and `interface_probes`."""

    async def run_probes_once(request_key: str | None) -> list[Finding]:
        """Run the probes. `request_key` is the cache key, so a double click makes the model calls only once."""
        return await run_probes(ctx, interface_probes)

    cached_runner: _ProbeRunner = alru_cache(ttl=_FINDINGS_TTL_SECONDS)(run_probes_once)
    app[_PROBE_RUNNER_KEY] = cached_runner


@register_route("GET", SETUP_PATH)
async def show_checklist(page_request: PageRequest) -> web.Response:
    """Show the set-up checklist.

    This page is served even if the user's permissions cannot be refreshed, so it must not show any document's
    text or name.
    """
    return await _render_setup_page(page_request, None)


@register_route("POST", SETUP_PATH)
async def probe_connections(page_request: PageRequest) -> web.Response:
    """Run the probes, and show their findings with the checklist."""
    return await _render_setup_page(
        page_request, await page_request.request.app[_PROBE_RUNNER_KEY](page_request.request_key)
    )


async def _render_setup_page(page_request: PageRequest, findings: list[Finding] | None) -> web.Response:
    checklist = await load_current_checklist(page_request.ctx)
    return page_request.render_page(
        "setup",
        checklist=checklist,
        findings=findings,
        recommended_model=RECOMMENDED_MODEL,
        recommended_key_variable=get_credential_variable(RECOMMENDED_MODEL.partition(":")[0]),
    )
