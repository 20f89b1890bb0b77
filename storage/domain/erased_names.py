"""The names that erasure stores in place of a document's own name."""

from storage.domain.messages import Translatable

ERASED_TITLE = Translatable("Erased replay")
ERASED_CUSTOMER = Translatable("Erased customer")
ERASED_DRAFT = Translatable("Erased draft")
_ERASED_NAMES: dict[str, str] = {name: name for name in (ERASED_TITLE, ERASED_CUSTOMER, ERASED_DRAFT)}


def restore_erased_name(stored_name: str) -> str:
    """Return the `Translatable` for `stored_name` if erasure wrote that name, and otherwise `stored_name`."""
    return _ERASED_NAMES.get(stored_name, stored_name)
