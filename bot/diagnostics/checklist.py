"""The set-up steps that lead to a first verdict. Their state comes from the settings and the database only."""

from dataclasses import dataclass
from typing import Literal

from bot.llm.client import MODEL_ROLES
from bot.llm.model_names import find_unset_key_variable, is_model_name
from bot.services.context import Context
from bot.settings import Settings
from storage import runs, setup_progress
from storage.database import Connection
from storage.domain.agents import get_capabilities
from storage.domain.results import ModelRole
from storage.domain.runs import Run

type Step = Literal["model", "content", "simulation", "run"]


@dataclass(frozen=True)
class ModelSettings:
    """The configured model names and their problems. `unset_roles` are the roles that a run needs and that
    have no model.
    """

    names: list[str]
    unset_roles: list[ModelRole]
    invalid_names: list[str]
    unset_key_variables: list[str]

    @property
    def is_complete(self) -> bool:
        return not (self.unset_roles or self.invalid_names or self.unset_key_variables)


@dataclass(frozen=True)
class Checklist:
    """The state of the set-up. `steps` maps each required step, in order, to whether it is done."""

    steps: dict[Step, bool]
    models: ModelSettings
    progress: setup_progress.StoredProgress
    latest_run: Run | None
    has_intercom_token: bool
    has_slack_token: bool

    @property
    def next_step(self) -> Step | None:
        """The first step that is not done, or None."""
        return next((step for step, is_done in self.steps.items() if not is_done), None)


async def load_checklist(ctx: Context, connection: Connection) -> Checklist:
    """Return the current state of the set-up, without a request to a model, Intercom or Slack."""
    models = _read_model_settings(ctx.settings)
    progress = await setup_progress.load_progress(connection)
    steps: dict[Step, bool] = {
        "model": models.is_complete,
        "content": progress.has_content,
        "simulation": progress.runnable_eval_key is not None,
        "run": progress.verdict_run_id is not None,
    }
    if not get_capabilities(ctx.settings.agent).uses_workspace_content:
        del steps["content"]
    return Checklist(
        steps=steps,
        models=models,
        progress=progress,
        latest_run=next(iter(await runs.list_recent_runs(connection, limit=1)), None),
        has_intercom_token=ctx.intercom.is_connected,
        has_slack_token=ctx.settings.slack_bot_token is not None,
    )


async def load_current_checklist(ctx: Context) -> Checklist:
    """Return the result of `load_checklist`, for a caller that has no connection."""
    async with ctx.db.connection() as connection:
        return await load_checklist(ctx, connection)


def _read_model_settings(settings: Settings) -> ModelSettings:
    optional_roles = (
        {"operator"} if get_capabilities(settings.agent).uses_agent_model else {"operator", "agent"}
    )
    names = list(dict.fromkeys(filter(None, map(settings.get_model_name, MODEL_ROLES))))
    return ModelSettings(
        names=names,
        unset_roles=[
            role for role in MODEL_ROLES if role not in optional_roles and not settings.get_model_name(role)
        ],
        invalid_names=[name for name in names if not is_model_name(name)],
        unset_key_variables=sorted(set(filter(None, map(find_unset_key_variable, names)))),
    )
