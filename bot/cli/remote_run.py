"""`evaldesk run --server`: runs Evals on a deployed server through its API."""

import asyncio
import os
import secrets
from typing import Any, get_args

import aiohttp
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_exponential

from bot.cli import runtime
from bot.cli.progress import show_progress
from bot.formats.results import Results
from bot.runs.batch_runs import RunOptions
from bot.runs.cost_limit import find_unconfirmed_cost
from storage.domain.errors import UnavailableError, UserError
from storage.domain.results import VERDICTS, AgentKind


class _CostUnconfirmedError(UserError):
    """The server started nothing, because the run can cost up to `cost` dollars."""

    def __init__(self, message: str, cost: float) -> None:
        super().__init__(message)
        self.cost = cost


class _ApiClient:
    def __init__(self, url: str, http: aiohttp.ClientSession) -> None:
        self._url, self._http = url.rstrip("/"), http

    @retry(
        retry=retry_if_exception_type(UnavailableError),
        stop=stop_after_delay(30),
        wait=wait_exponential(0.25, 5),
        reraise=True,
    )
    async def send_request(self, path: str, body: Any = None, idempotency_key: str = "") -> Any:
        """GET `path`, or POST `body` to it, and return the JSON response. Raise UserError for an error
        response.

        Outages are retried for 30 seconds. A retried POST starts no second run, because it repeats
        `idempotency_key`.
        """
        method = "GET" if body is None else "POST"
        try:
            async with self._http.request(
                method,
                f"{self._url}/api/v1{path}",
                json=body,
                headers={"Idempotency-Key": idempotency_key},
                allow_redirects=False,
            ) as response:
                if response.status >= 500:
                    raise UnavailableError(f"{self._url} answers HTTP {response.status}; try again later.")
                payload = await response.json()
        except aiohttp.ContentTypeError, aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError:
            raise UserError(
                f"{self._url} is not an Evaldesk server; give its address, starting with https://."
            ) from None
        except aiohttp.ClientError, TimeoutError:
            raise UnavailableError(f"{self._url} cannot be reached; check its address.") from None
        if response.status != 200:
            error = payload.get("error", {})
            message = error.get("message", f"HTTP {response.status}")
            if error.get("code") == "needs_confirmation" and "cost" in error:
                raise _CostUnconfirmedError(message, error["cost"])
            raise UserError(message)
        return payload

    async def list_runnable_evals(self) -> list[str]:
        """Return the names of the server's Evals that have at least one simulation."""
        eval_names, offset = [], 0
        while offset is not None:
            page = await self.send_request(f"/evals?limit=200&offset={offset}")
            eval_names += [
                stored_eval["name"]
                for stored_eval in page["data"]
                if (await self.send_request(f"/evals/{stored_eval['id']}/simulations?limit=1"))["data"]
            ]
            offset = page["next_offset"]
        return eval_names


async def _start_runs(
    api_client: _ApiClient, run_requests: list[dict[str, Any]], max_cost: float
) -> list[Any]:
    """Start a run for each of `run_requests`. Billed runs start only if their total is within `max_cost`."""
    started_runs, billed_requests = [], []
    for run_request in run_requests:
        try:
            started_runs.append(await api_client.send_request("/runs", run_request, secrets.token_hex()))
        except _CostUnconfirmedError as error:
            billed_requests.append({**run_request, "confirmed_cost": error.cost})
    costs = [run_request["confirmed_cost"] for run_request in billed_requests]
    if (total_cost := find_unconfirmed_cost(costs, max_cost)) is not None:
        raise UserError(
            f"The real Fin is billed, calls live connectors and creates test users. This can cost up to "
            f"${total_cost:.2f}. To confirm, add --max-cost {total_cost:.2f}."
        )
    return started_runs + [
        await api_client.send_request("/runs", run_request, secrets.token_hex())
        for run_request in billed_requests
    ]


async def run_remotely(url: str, run_options: RunOptions) -> Results:
    """Run the selected Evals on the server at `url`, using EVALDESK_TOKEN, and return the combined results."""
    runtime.load_settings()
    if run_options.agent not in (None, *get_args(AgentKind)):
        raise UserError(
            "With --server, --agent takes builtin, fin, or http for the URL in the server's EVALDESK_AGENT."
        )
    if not (token := os.environ.get("EVALDESK_TOKEN")):
        raise UserError(
            "Set EVALDESK_TOKEN to a token with the read and run scopes; `evaldesk token create` makes one."
        )
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token.strip()}"}) as http:
        api_client = _ApiClient(url, http)
        if not (eval_names := run_options.evals or await api_client.list_runnable_evals()):
            raise UserError("That server has no simulation on main to run.")
        shared_fields = {
            "agent": run_options.agent,
            "release": run_options.release,
            "repeat": run_options.repeat,
            "token_budget": run_options.token_budget,
        }
        started_runs = await _start_runs(
            api_client, [{"eval": name, **shared_fields} for name in eval_names], run_options.max_cost
        )
        with show_progress({run["eval_name"]: run["size"] for run in started_runs}) as report_progress:
            for run in started_runs:
                while (progress := await api_client.send_request(f"/runs/{run['id']}/progress"))[
                    "status"
                ] == "running":
                    report_progress(run["eval_name"], progress["done"])
                    await asyncio.sleep(0.25)
        run_results = [
            Results.model_validate(await api_client.send_request(f"/runs/{run['id']}/results"))
            for run in started_runs
        ]
    merged_fields = {
        name: tuple(item for results in run_results for item in getattr(results, name))
        for name in ("runs", "simulations", "trials")
    }
    return Results(
        totals={verdict: sum(results.totals[verdict] for results in run_results) for verdict in VERDICTS},
        **merged_fields,
    )
