"""Seeds a workspace that has data on every page of the console."""

from bot.changes import releases
from bot.runs import comparisons, lifecycle
from bot.workspace import exporter
from tests.fakes.conversations import create_part
from tests.fakes.model import create_agent_reply
from tests.harness.app import ADMIN


async def seed_workspace(harness, suffix=""):
    """Create the data, and return the console's paths by page name.

    `suffix` is appended to every text that could come from an untrusted source.
    """
    article = {
        "title": f"Refund times{suffix}",
        "body": f"Refunds reach your card within 10 business days.{suffix}",
    }
    damage_simulation = {
        "title": f"Damaged lamp{suffix}",
        "first_message": f"My lamp arrived broken, and I would like a refund.{suffix}",
        "follow_up": "Your order is 1042. Give the number only when asked.",
        "max_replies": 2,
        "attributes": {"plan": f"pro{suffix}"},
        "checks": [
            {"reply": f"Apologises for the damage{suffix}"},
            {"reply": "Says that the refund takes 5 business days"},
            {"procedure_triggered": "Refund"},
            {"connector": "get_order"},
        ],
        "handoff": "none",
    }
    handoff_simulation = {
        "title": f"Asks for a person{suffix}",
        "first_message": "Can I talk to a person?",
        "handoff": "team",
    }
    await harness.import_workspace({
        "evals": [{"name": f"Refunds{suffix}", "description": "Money back, and how soon.", "simulations": [damage_simulation, handoff_simulation]}, {"name": "Delivery"}],
        "articles": [article],
        "procedures": [{"name": "Refund", "when": "A customer wants their money back", "steps": ["Ask for the order number", "Look it up"]}],
        "connectors": [{"name": "get_order", "response": {"status": f"delivered{suffix}"}}],
    })  # fmt: skip

    def respond_as_agent(prompt):
        days = 5 if "within 5" in prompt else 10
        if "a person?" in prompt:
            return create_agent_reply("Of course. I am passing you to a teammate.", "team")
        if "broken" not in prompt:
            return create_agent_reply(f"It takes {days} business days.{suffix}", sources=[1])
        if "You started" not in prompt:
            return {"start_procedure": "Refund"}
        if "1042" not in prompt:
            return create_agent_reply(
                f"I am sorry that your lamp arrived broken. What is the order number?{suffix}"
            )
        if "You called" not in prompt:
            return {"call_connector": "get_order", "inputs": "1042"}
        return create_agent_reply(
            f"Thank you. The refund will reach your card within {days} business days.", sources=[1]
        )

    def respond_as_judge(prompt):
        days = 5 if "within 5" in prompt else 10
        apology_verdict = {
            "quote": "I am sorry that your lamp arrived broken",
            "reason": f"Fin apologises.{suffix}",
            "met": True,
        }
        return {
            "criteria": [
                apology_verdict,
                {
                    "quote": f"within {days} business days",
                    "reason": f"Fin says {days} days.",
                    "met": days == 5,
                },
            ]
        }

    harness.model.expect_calls("drafts")
    harness.model.responders |= {
        "agent": respond_as_agent,
        "judge": respond_as_judge,
        "customer": lambda _: {"message": "It is 1042.", "leaves": False},
    }
    escaped_suffix = suffix.replace("<", "&lt;")
    raw_conversation = harness.intercom.add_conversation(
        f"How long does a refund take?{escaped_suffix}",
        create_part("fin", f"About a month.{escaped_suffix}"),
        create_part("teammate", "It is 5 business days, sorry."),
    )
    await harness.intercom_driver.tag_part(raw_conversation, 0, f"eval:Refunds{suffix}")
    await harness.wait_until_idle()
    await harness.run_eval(f"Refunds{suffix}")
    run = (await harness.run_eval(f"Refunds{suffix}")).run
    simulation_trial, _, replay_trial = harness.trials
    await harness.import_workspace(
        {"articles": [{**article, "body": article["body"].replace("10", "5")}]},
        release=f"Faster refunds{suffix}",
        publish=False,
    )
    release = await releases.get_or_create_release(harness.ctx, ADMIN, f"Faster refunds{suffix}")
    comparison_id = await comparisons.compare_release(
        harness.ctx, ADMIN, lifecycle.RunRequest(eval="", release=release)
    )
    await harness.wait_until_idle()
    pending_import = await harness.import_workspace(
        {
            "evals": [
                {"name": f"Refunds{suffix}", "simulations": [{**handoff_simulation, "handoff": "workflow"}]}
            ]
        },
        publish=False,
    )
    return {
        "evals": "/",
        "eval": f"/evals/{run.eval}",
        "search": "/?q=refund",
        "duplicate": f"/evals/{run.eval}/duplicate",
        "delete": f"/evals/{run.eval}/delete",
        **{
            f"selection_{action}": f"/selection/{action}?revisions={simulation_trial.revision},{replay_trial.revision}"
            for action in ("run", "move", "delete")
        },
        "selection_runs": f"/selection/runs?ids={run.id}",
        "new": f"/evals/{run.eval}/new",
        "schedule": f"/evals/{run.eval}/schedules/new",
        "editor": f"/simulations/{simulation_trial.key}",
        "replay": f"/simulations/{replay_trial.key}",
        "run": f"/runs/{run.id}",
        "trial": f"/trials/{simulation_trial.id}",
        "beside": f"/trials/{simulation_trial.id}?beside={simulation_trial.id + 6}",
        "original": f"/trials/{replay_trial.id}?beside=original",
        "conversations": "/conversations",
        "conversation": f"/conversations/{raw_conversation['id']}",
        "changes": "/changes",
        "history": "/changes?show=history",
        "change": f"/changes/{pending_import.change.id}",
        "releases": "/releases",
        "release": f"/releases/{release.id}",
        "comparison": f"/comparisons/{comparison_id}",
        "content": "/content/article",
        "article": f"/content/article/{(await exporter.export_workspace(harness.ctx))['articles'][0]['id']}",
        "operator": "/operator",
        "files": "/files",
        "setup": "/setup",
    }
