"""Prints tau2-bench's retail policy and tasks as a workspace file.

    python -m benchmarks.tau DIRECTORY [--tasks 50 113] [--max-replies 6] > retail.yaml

DIRECTORY holds retail-dev-policy.md, retail-dev-tasks.jsonl and retail-dev-db.json (sierra-research/tau2-bench, MIT).
A connector has one fixed response per simulation, so each lookup returns all the data that the task needs,
regardless of its inputs.
"""

import argparse
import json
import re
from pathlib import Path

import yaml

# Maps each action to its inputs and to the procedure that should call it.
ACTIONS = {
    "cancel_pending_order": (["order_id", "reason"], "Cancel pending order"),
    "modify_pending_order_items": (
        ["order_id", "item_ids", "new_item_ids", "payment_method"],
        "Modify pending order",
    ),
    "modify_pending_order_address": (["order_id", "address"], "Modify pending order"),
    "return_delivered_order_items": (["order_id", "item_ids", "payment_method"], "Return delivered order"),
    "exchange_delivered_order_items": (["order_id", "item_ids", "new_item_ids"], "Exchange delivered order"),
    "modify_user_address": (["address"], None),
}
LOOKUPS = {
    "find_user": (["email, or name and zip code"], "Authenticates the user"),
    "get_orders": ([], "The user's orders"),
    "get_products": ([], "Variants and prices"),
}
FIRST_PERSON = {
    "you name": "my name",
    "you are": "I am",
    "you're": "I'm",
    "you've": "I've",
    "your": "my",
    "you": "I",
}


def split_paragraphs(text):
    """Return the paragraphs of Markdown `text`, one line each, without headings or bold markers."""
    return [
        " ".join(paragraph.replace("**", "").split())
        for paragraph in text.split("\n\n")
        if paragraph.strip() and not paragraph.startswith("#")
    ]


def convert_policy(policy):
    """Convert the Markdown `policy` to articles, guidance, procedures and connectors."""
    preamble, *sections = re.split(r"(?m)^## ", policy)
    sections_by_title = dict(section.split("\n", 1) for section in sections)
    procedures = dict.fromkeys(procedure for _, procedure in ACTIONS.values() if procedure)
    # Replace the rules about tau2-bench's tool-calling protocol with one rule about handoffs.
    rules = [paragraph for paragraph in split_paragraphs(preamble) if "tool call" not in paragraph]
    rules.append("Hand off to a teammate if, and only if, the request is outside what you can do.")
    domain_sections = dict(
        section.split("\n", 1) for section in re.split(r"(?m)^### ", sections_by_title["Domain basic"])[1:]
    )
    return {
        "articles": [
            {"title": title, "body": " ".join(split_paragraphs(body))}
            for title, body in domain_sections.items()
        ],
        "guidance": [
            {"title": f"Policy {rule_number:02}", "text": rule} for rule_number, rule in enumerate(rules, 1)
        ],
        "procedures": [
            {
                "name": name,
                "when": f"The user wants to {name.lower()}",
                "steps": split_paragraphs(sections_by_title[name]),
            }
            for name in procedures
        ],
        "connectors": [
            *(
                {"name": name, "inputs": inputs, "description": description}
                for name, (inputs, description) in LOOKUPS.items()
            ),
            *(
                {"name": name, "inputs": inputs, "response": {"done": True}}
                for name, (inputs, _) in ACTIONS.items()
            ),
        ],
    }


def convert_to_first_person(text):
    """Rewrite second-person instructions as the customer's own words."""
    return re.sub(
        r"(?i)\b(you name|you are|you're|you've|your|you)\b",
        lambda match: FIRST_PERSON[match[0].lower()],
        text,
    )


def find_task_user(task, database):
    """Return the first user in `database` whose id, email or name appears in `task`."""
    task_text = json.dumps(task).lower()
    return next(
        user
        for user in database["users"].values()
        if user["user_id"] in task_text
        or user["email"] in task_text
        or " ".join(user["name"].values()).lower() in task_text
    )


def convert_task(task, database, max_replies):
    """Convert a tau2-bench `task` to a simulation, with connector responses from `database`."""
    instructions = task["user_scenario"]["instructions"]
    criteria = task["evaluation_criteria"]
    calls = criteria["actions"]
    user = find_task_user(task, database)
    referenced_order_ids = {call["arguments"].get("order_id") for call in calls} - {None}
    orders = [
        database["orders"][order_id]
        for order_id in user["orders"]
        if order_id in database["orders"] and (order_id in referenced_order_ids or not referenced_order_ids)
    ]
    product_ids = {call["arguments"].get("product_id") for call in calls} & database["products"].keys()
    actions = dict.fromkeys(call["name"] for call in calls if call["name"] in ACTIONS)
    first_sentence = re.split(r"(?<=[.?!]) ", instructions["reason_for_call"])[0]
    return {
        "title": f"Task {task['id']}",
        "first_message": convert_to_first_person(f"{instructions['known_info']} {first_sentence}"),
        "follow_up": " ".join(
            filter(
                None,
                map(instructions.get, ("known_info", "unknown_info", "reason_for_call", "task_instructions")),
            )
        ),
        "max_replies": max_replies,
        "connector_responses": {
            "find_user": {"user_id": user["user_id"], "payment_methods": list(user["payment_methods"])},
            "get_orders": [
                {
                    "id": order["order_id"],
                    "status": order["status"],
                    "items": [
                        f"{item['name']} {item['item_id']} ${item['price']}" for item in order["items"]
                    ],
                }
                for order in orders
            ],
            "get_products": [
                f"{database['products'][product_id]['name']} {variant['item_id']} {' '.join(variant['options'].values())} ${variant['price']}"
                for product_id in sorted(product_ids)
                for variant in database["products"][product_id]["variants"].values()
                if variant["available"]
            ],
        },
        "checks": [
            *({"reply": assertion} for assertion in criteria["nl_assertions"] or ()),
            *(
                {"procedure_triggered": name}
                for name in dict.fromkeys(ACTIONS[action][1] for action in actions)
                if name
            ),
            *({"connector": action} for action in actions),
        ],
        "handoff": "team" if any(call["name"] == "transfer_to_human_agents" for call in calls) else "none",
    }


def build_workspace(directory, task_ids=(), max_replies=6):
    """Return the workspace for the files in `directory`. An empty `task_ids` selects every task."""
    database = json.loads((directory / "retail-dev-db.json").read_bytes())
    tasks = [json.loads(line) for line in (directory / "retail-dev-tasks.jsonl").read_text().splitlines()]
    simulations = [
        convert_task(task, database, max_replies) for task in tasks if not task_ids or task["id"] in task_ids
    ]
    return {
        "evals": [{"name": "Retail", "simulations": simulations}],
        **convert_policy((directory / "retail-dev-policy.md").read_text()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tasks", nargs="*", default=())
    parser.add_argument("--max-replies", type=int, default=6)
    options = parser.parse_args()
    print(
        yaml.safe_dump(
            build_workspace(options.directory, options.tasks, options.max_replies),
            sort_keys=False,
            allow_unicode=True,
        )
    )
