"""Loads the document that the simulation editor or a content editor starts from."""

from dataclasses import dataclass

from bot.changes import base_revisions
from bot.console.forms.document import RevisionForm
from bot.console.page_request import PageRequest
from bot.i18n.translator import Translator
from storage.domain.base import MAX_NAME_LENGTH, shorten_text
from storage.domain.documents import MAIN_BRANCH_ID, Document, DocumentBody, Edit
from storage.domain.errors import UserError


@dataclass(frozen=True)
class EditorSource[B: DocumentBody]:
    """The initial state of an editor.

    `body` fills the form. Saving updates `document`, or creates a document if `document` is None.
    """

    body: B | None = None
    document: Document[B] | None = None
    revision: int = 0

    def create_edit(self, body: B, new_key: str) -> Edit:
        """Return the edit that saves `body`: an update of `document`, or else a creation under `new_key`."""
        return (
            Edit.update_document(self.document, body)
            if self.document
            else Edit.create_document(body, new_key)
        )


async def load_document[B: DocumentBody](
    page_request: PageRequest, body_type: type[B], branch: int = MAIN_BRANCH_ID
) -> Document[B]:
    """Return the current document on a GET, and on a POST the revision that the form was opened on.

    Reading the current revision on a POST would hide another person's edit from the merge.
    """
    ctx, key = page_request.ctx, page_request.key
    if page_request.request.method != "POST":
        return await base_revisions.load_current_revision(ctx, body_type, key, branch)
    revision = RevisionForm.from_request(page_request).revision.data
    if document := await base_revisions.find_revision(ctx, body_type, key, revision):
        return document
    raise UserError("That revision does not belong to this item; load it again.")


def create_copy_name(translator: Translator, name: str) -> str:
    """Return "Copy of <name>" in the language of `translator`, shortened to the maximum length of a name."""
    return shorten_text(translator.translate("Copy of {name}", name=name), MAX_NAME_LENGTH)
