"""Fetches the responses that data connectors returned during a real conversation."""

import json
from datetime import datetime
from typing import Any

from pydantic import JsonValue

from bot.intercom.client import IntercomClient

_MAX_SCANNED_EXECUTIONS = 600  # for each connector, since the API cannot filter executions by conversation


async def fetch_connector_responses(
    intercom: IntercomClient,
    conversation_id: str,
    connector_names: set[str],
    start_time: datetime,
    end_time: datetime,
) -> dict[str, JsonValue]:
    """Return, by name, the last response of each of `connector_names` in the conversation between
    `start_time` and `end_time`.
    """
    responses_by_name: dict[str, JsonValue] = {}
    time_range: dict[str, Any] = {
        "start_ts": int(start_time.timestamp()),
        "end_ts": int(end_time.timestamp()) + 1,
    }
    async for connector in intercom.iterate_items("/data_connectors", per_page=50):
        if connector.get("name") not in connector_names:
            continue
        path, executions, scanned_count = f"/data_connectors/{connector['id']}/execution_results", [], 0
        async for execution in intercom.iterate_items(path, per_page=30, include_bodies="true", **time_range):
            if str(execution.get("conversation_id")) == conversation_id and execution.get("response_body"):
                executions.append(execution)
            if (scanned_count := scanned_count + 1) == _MAX_SCANNED_EXECUTIONS:
                break
        if executions:
            body = max(executions, key=lambda execution: str(execution.get("created_at")))["response_body"]
            try:
                responses_by_name[connector["name"]] = json.loads(body, parse_constant=str)
            except ValueError:
                responses_by_name[connector["name"]] = body
    return responses_by_name
