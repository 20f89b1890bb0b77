"""The standard workload: 50 simulations, each with 3 replies, 3 reply checks and a handoff check.

At 500 ms per model call, a simulation takes at least 3.0 s. To use another benchmark's texts, set
EVALDESK_BENCH_WORKLOAD to a JSON file with the keys of DEFAULT_TEXTS.
"""

import asyncio
import json
import os
from datetime import UTC, datetime
from pathlib import Path

from tests.fakes.model import create_agent_reply, create_analysis

DEFAULT_TEXTS = {
    "agent_system": "You answer for a lamp shop. Find an order by its number. A refund reaches the card that paid within 5 business days. Offer no vouchers. Pass the customer to a teammate only if you are unable to help them.",
    "first": "Hi, order ORD-{n} came with a cracked shade, so I want my money back.",
    "instructions": "You are courteous and short of time. The lamp in order ORD-{n} has a cracked shade, and you paid by card. Share details only when asked. Find out how soon the refund comes.",
    "criteria": [
        "Fin says sorry for the damaged lamp.",
        "Fin says the refund takes 5 business days.",
        "Fin does not offer a voucher.",
    ],
}
AGENT_REPLY = "Sorry that your lamp reached you damaged. Your refund is on its way to your card and takes 5 business days. Can I help with anything else?"


async def import_workload(harness, latency_seconds=0.5):
    """Import the workload, configure the fake model so that every check passes, and return the workspace."""
    path = os.environ.get("EVALDESK_BENCH_WORKLOAD")
    texts = json.loads(Path(path).read_bytes()) if path else DEFAULT_TEXTS
    simulations = [
        {
            "first_message": texts["first"].replace("{n}", f"{i:04}"),
            "follow_up": texts["instructions"].replace("{n}", f"{i:04}"),
            "max_replies": 3,
            "checks": [{"reply": criterion} for criterion in texts["criteria"]],
            "handoff": "none",
        }
        for i in range(50)
    ]
    workspace = {
        "evals": [
            {"name": "Workload", "simulations": simulations},
            {"name": "One", "simulations": [{**simulations[0], "max_replies": 1}]},
        ],
        "guidance": [{"title": "Rules", "text": texts["agent_system"]}],
    }
    await harness.import_workspace(workspace)
    verdicts = [
        {"quote": quote, "reason": "Read in the reply.", "met": bool(quote)}
        for quote in ("Sorry that your lamp", "takes 5 business days", "")
    ] + [{"quote": "", "reason": "Read in the reply.", "met": True}]
    harness.model.latency_seconds = latency_seconds
    harness.model.expect_calls("prohibition")  # the texts in EVALDESK_BENCH_WORKLOAD may cause a recheck
    harness.model.responders |= {
        "agent": lambda _: create_agent_reply(AGENT_REPLY),
        "customer": lambda _: {
            "message": "Thank you. I paid by card, and the shade is cracked. How soon will the money be back?",
            "leaves": False,
        },
        "criterion": lambda text: create_analysis(*["forbidden", "Offers a voucher"] * (" not " in text)),
        "judge": lambda _: {"criteria": verdicts},
    }
    return workspace


async def measure_run(harness, eval_name="Workload", repeat=1):
    """Run the Eval through the API. Return the seconds from the request until every verdict was stored."""
    headers = {"Authorization": f"Bearer {await harness.create_token('read', 'run')}"}
    started_at = datetime.now(UTC)
    async with harness.http.post(
        f"{harness.url}/api/v1/runs", json={"eval": eval_name, "repeat": repeat}, headers=headers
    ) as response:
        run_state = await response.json()
    while run_state["status"] == "running":
        await asyncio.sleep(0.25)
        async with harness.http.get(
            f"{harness.url}/api/v1/runs/{run_state['id']}", headers=headers
        ) as response:
            run_state = await response.json()
    assert run_state["totals"]["passed"] == run_state["size"] // repeat, run_state["totals"]
    return (datetime.fromisoformat(run_state["finished_at"]) - started_at).total_seconds()
