"""The jobs of each feature. The same class enqueues a job and registers its handler."""

from datetime import datetime
from enum import StrEnum

from storage.domain.card_references import CardReference
from storage.jobs import SUGGESTIONS_LOCK, TRIALS_QUEUE, URGENT_PRIORITY, Job, PeriodicJob


def _get_conversation_lock(conversation_id: str) -> str:
    return f"intercom:{conversation_id}"


class RunTrialsJob(Job):
    """Executes one batch of a run's trials."""

    task_name = "run_trials"
    queue: str = TRIALS_QUEUE
    run_id: int
    trial_ids: list[int]


class AdvanceFixJob(Job):
    """Runs the next step of a fix."""

    task_name = "advance_fix"
    fix_id: int

    @property
    def lock(self) -> str:
        return f"fix:{self.fix_id}"


class SuggestChecksJob(Job):
    """Drafts checks for a replay that was added without any."""

    task_name = "suggest_checks"
    simulation_key: str
    change_id: int | None = None


class GradeOriginalsJob(Job):
    """Grades the original replies of the replays in a change."""

    task_name = "grade_originals"
    change_id: int


class GradeRemainingOriginalsJob(PeriodicJob):
    """Grades the original replies that earlier jobs left ungraded."""

    task_name = "grade_remaining_originals"
    cron = "*/5 * * * *"


class HandleArticleChangeJob(Job):
    """Starts the schedules that an article edit triggers, unless there was an edit after `changed_at`."""

    task_name = "handle_article_change"
    changed_at: datetime


class StartDueRunsJob(PeriodicJob):
    """Starts a run for each schedule that is due."""

    task_name = "start_due_runs"
    cron = "* * * * *"


class ApplyRetentionJob(PeriodicJob):
    """Deletes the data whose retention period has ended."""

    task_name = "apply_retention"
    cron = "17 * * * *"


class WebhookEvent(StrEnum):
    """What a webhook from Intercom reports."""

    EVAL_COMMANDS = "eval_commands"  # an `eval:` tag or an `/eval` note
    FEEDBACK = "feedback"
    CONTACT_UNARCHIVED = "contact.unarchived"
    CONTACT_DELETED = "contact.deleted"
    CONTACT_MERGED = "contact.merged"
    CONVERSATION_DELETED = "conversation.deleted"
    PART_REDACTED = "redacted"

    @property
    def is_erasure(self) -> bool:
        """Whether the event can erase stored data."""
        return self in (
            self.CONTACT_DELETED,
            self.CONTACT_MERGED,
            self.CONVERSATION_DELETED,
            self.PART_REDACTED,
        )


class ProcessWebhookJob(Job):
    """Processes a webhook, or an event that the reconciliation found, which has no `workspace_id`.

    `intercom_id` is a contact id for the contact events, and a conversation id for the others. `eval_name` is
    from a tag that was applied to the part `part_id` at the Unix time `tagged_at`. `merged_id` is the contact
    that was merged into `intercom_id`.
    """

    task_name = "process_webhook"
    event: WebhookEvent
    intercom_id: str
    workspace_id: str = ""
    eval_name: str | None = None
    part_id: str = ""
    tagged_at: int = 0
    merged_id: str = ""

    @property
    def lock(self) -> str:
        if self.event is WebhookEvent.FEEDBACK:
            return SUGGESTIONS_LOCK  # the daily limit and the merging of similar suggestions must not race
        if self.event.is_erasure:
            # A separate lock, so that an erasure never waits for a job that is retrying against Intercom.
            return f"erasure:{self.workspace_id}:{self.intercom_id}"
        return _get_conversation_lock(self.intercom_id)


class _ConversationJob(Job):
    """A job that runs in order with the other jobs of `conversation_id`."""

    conversation_id: str

    @property
    def lock(self) -> str:
        return _get_conversation_lock(self.conversation_id)


class AddInboxNoteJob(_ConversationJob):
    """Adds `text` to a conversation as a private note, unless it already follows the part `after_part_id`."""

    task_name = "add_inbox_note"
    after_part_id: str
    text: str


class EraseConversationJob(_ConversationJob):
    """Erases a conversation again, after the jobs that were in progress for it."""

    task_name = "erase_conversation"


class VerifyRedactionJob(_ConversationJob):
    """Applies a redaction from Intercom's copy. `is_applied` is whether stored data already sufficed."""

    task_name = "verify_redaction"
    part_id: str
    is_applied: bool


class EraseMergedContactsJob(Job):
    """Erases the contacts that Intercom merged with `contact_id`."""

    task_name = "erase_merged_contacts"
    contact_id: str


class ReviewContactsJob(Job):
    """Rechecks the stored contacts in Intercom, unless a review started after `requested_at`."""

    task_name = "review_contacts"
    requested_at: datetime

    @property
    def lock(self) -> str:
        return self.task_name


class ReconcileConversationsJob(PeriodicJob):
    """Finds the tags, notes, ratings and deletions whose webhooks were lost."""

    task_name = "reconcile_conversations"
    cron = "*/5 * * * *"


class ReconcileContactsJob(PeriodicJob):
    """Rechecks in Intercom each contact and conversation whose text is stored."""

    task_name = "reconcile_contacts"
    cron = "43 3 * * *"


class HandleSlackEventJob(Job):
    """Handles the Slack event stored under `delivery_key`, in order within the thread `thread_key`."""

    task_name = "handle_slack_event"
    priority: int = URGENT_PRIORITY
    delivery_key: str
    thread_key: str

    @property
    def lock(self) -> str:
        return self.thread_key


class RefreshSlackCardJob(Job):
    """Updates the Slack message `ts` to match the database."""

    task_name = "refresh_slack_card"
    priority: int = URGENT_PRIORITY
    channel: str
    ts: str
    is_progress_update: bool = False


class RefreshStaleSlackCardsJob(PeriodicJob):
    """Retries the card updates that failed."""

    task_name = "refresh_stale_slack_cards"
    cron = "* * * * *"


class SendNoticeDmJob(Job):
    """Sends a notice by direct message, because `error_code` ruled out the channel."""

    task_name = "send_notice_dm"
    card_reference: CardReference
    user_id: str
    error_code: str

    @property
    def lock(self) -> str:
        return f"notices:{self.user_id}"


class HideSharedChannelJob(Job):
    """Hides the cards in `channel` if it is shared. `old_channel` is its id before it was shared."""

    task_name = "hide_shared_channel"
    priority: int = URGENT_PRIORITY
    channel: str
    old_channel: str | None


class HideSharedChannelsJob(PeriodicJob):
    """Hides the cards in every Slack channel that is shared."""

    task_name = "hide_shared_channels"
    cron = "*/5 * * * *"
