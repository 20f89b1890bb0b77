"""The name of each kind of document or record, as it is written inside a sentence."""

from typing import Literal

from storage.domain.messages import Translatable, create_context_message

KIND_NAMES = {
    "eval": create_context_message("kind", "Eval"),
    "simulation": create_context_message("kind", "simulation"),
    "replay": create_context_message("kind", "replay"),
    "schedule": create_context_message("kind", "schedule"),
    "article": create_context_message("kind", "article"),
    "guidance": create_context_message("kind", "guidance"),
    "procedure": create_context_message("kind", "procedure"),
    "skill": create_context_message("kind", "skill"),
    "connector": create_context_message("kind", "connector"),
    "audience": create_context_message("kind", "audience"),
    "brand": create_context_message("kind", "brand"),
    "customer": create_context_message("kind", "customer"),
    "Release": create_context_message("kind", "Release"),
    "published Release": create_context_message("kind", "published Release"),
    "Eval on main": create_context_message("kind", "Eval on main"),
    "change": create_context_message("kind", "change"),
    "run": create_context_message("kind", "run"),
    "trial": create_context_message("kind", "trial"),
    "comparison": create_context_message("kind", "comparison"),
    "fix": create_context_message("kind", "fix"),
    "conversation": create_context_message("kind", "conversation"),
    "image": create_context_message("kind", "image"),
    "erasure request": create_context_message("kind", "erasure request"),
}


def get_kind_name(kind: str) -> str:
    """Return the translatable name of `kind`, or `kind` itself if it is not a key of KIND_NAMES."""
    return KIND_NAMES.get(kind, kind)


def describe_document(kind: str, name: str) -> Translatable:
    """Return the kind and the quoted name of a document, such as: article “Refunds”."""
    return Translatable("{kind} “{name}”", kind=get_kind_name(kind), name=name)


def describe_edit(verb: Literal["add", "edit", "delete"], document: Translatable) -> Translatable:
    """Return the title of an edit to `document`, a result of `describe_document`."""
    return {
        "add": Translatable("Add {document}", document=document),
        "edit": Translatable("Edit {document}", document=document),
        "delete": Translatable("Delete {document}", document=document),
    }[verb]
