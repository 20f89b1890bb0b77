"""The operations of /api/v1, in one module for each resource."""

from bot.api.operations import changes, evals, import_export, runs

OPERATIONS = [*evals.operations, *import_export.operations, *changes.operations, *runs.operations]
