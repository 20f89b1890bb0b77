"""The console's labels for stored keys. Templates read them through the `labels` global."""

from bot.schedules import SCHEDULE_ACTOR
from storage.domain.messages import Translatable, create_context_message

VERDICTS = {
    "passed": create_context_message("verdict", "Passed"),
    "failed": create_context_message("verdict", "Failed"),
    "error": create_context_message("verdict", "Error"),
    "unverifiable": create_context_message("verdict", "Unverifiable"),
}
CHANGE_STATES = {
    "pending": create_context_message("change", "pending"),
    "outdated": create_context_message("change", "outdated"),
    "published": create_context_message("change", "published"),
    "reverted": create_context_message("change", "reverted"),
    "discarded": create_context_message("change", "discarded"),
    "superseded": create_context_message("change", "superseded"),
}
RELEASE_STATES = {
    "open": create_context_message("release", "open"),
    "published": create_context_message("release", "published"),
    "reverted": create_context_message("release", "reverted"),
    "discarded": create_context_message("release", "discarded"),
}
# An origin that is not listed is a proper name, such as Slack, and is shown as stored.
ORIGINS = {
    "console": create_context_message("origin", "console"),
    "terminal": create_context_message("origin", "terminal"),
    "import": create_context_message("origin", "import"),
    "sync": create_context_message("origin", "sync"),
    "suggestion": create_context_message("origin", "suggestion"),
    "suggested checks": create_context_message("origin", "suggested checks"),
    "fix it": create_context_message("origin", "fix it"),
    "update from main": create_context_message("origin", "update from main"),
}
# The names of the actors that are not people, by id.
ACTOR_NAMES = {SCHEDULE_ACTOR.id: Translatable("A schedule")}
MODEL_ROLES = {
    "agent": Translatable("Agent"),
    "customer": Translatable("Customer"),
    "judge": Translatable("Judge"),
    "operator": Translatable("Operator"),
}
EVENT_TYPES = {
    "source": Translatable("Source"),
    "procedure": Translatable("Procedure"),
    "skill": Translatable("Skill"),
    "connector": Translatable("Connector"),
    "guidance": Translatable("Guidance"),
}
IMAGE_OMISSION_REASONS = {
    "signature": create_context_message("image", "signature"),
    "foreign_host": create_context_message("image", "foreign host"),
    "expired": create_context_message("image", "expired"),
    "download_failed": create_context_message("image", "download failed"),
    "too_large": create_context_message("image", "too large"),
    "too_many": create_context_message("image", "too many"),
    "unsupported_type": create_context_message("image", "unsupported type"),
}
