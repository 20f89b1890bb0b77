"""The context that card renderers receive, with builders for buttons, links and pagination."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.i18n.translator import Translator
from bot.services.context import Context
from bot.views.action_payloads import ActionPayload, RunPayload, ShowCardPayload, ShowPagePayload
from bot.views.blocks import Aside, Block, ButtonStyle, Control, Controls, Link, Reply
from storage.domain.card_references import CardReference
from storage.domain.messages import Translatable, create_context_message, create_plural_message

DEFAULT_PAGE_SIZE = 10


@dataclass(frozen=True)
class CardContext:
    """The dependencies, card reference and zero-based page index for rendering one card."""

    ctx: Context
    translator: Translator
    card_reference: CardReference
    page: int

    def create_card(self, summary: str, *blocks: Block | None, live: bool = False) -> Reply:
        """Return the card made of `blocks`, omitting None and empty button rows."""
        visible_blocks = tuple(
            block for block in blocks if block and not (isinstance(block, Controls) and not block.controls)
        )
        return Reply(
            summary=summary,
            blocks=visible_blocks,
            language=self.translator.language,
            card_reference=self.card_reference,
            page=self.page,
            live=live,
        )

    def create_button(self, label: str, payload: ActionPayload, style: ButtonStyle | None = None) -> Control:
        """Return a button that sends `payload` when clicked. `label` is translated if it is a `Translatable`."""
        return Control.from_payload(self.translator.localize(label), payload, style)

    def create_open_button(self, card_reference: CardReference) -> Control:
        """Return an Open button that shows the card `card_reference`."""
        return self.create_button(
            create_context_message("button", "Open"), ShowCardPayload(card_reference=card_reference)
        )

    def create_run_button(self, payload: RunPayload) -> Control:
        """Return the primary Run button, which sends `payload`."""
        return self.create_button(create_context_message("button", "Run"), payload, "primary")

    def create_console_link(self, path: str) -> Link:
        """Return a link to `path` in the console."""
        return Link(
            label=self.translator.translate("Open in the console"),
            url=self.ctx.settings.base_url + path,
            show_in_terminal=False,
        )

    def paginate_items[T](
        self, items: Sequence[T], page_size: int = DEFAULT_PAGE_SIZE
    ) -> tuple[Sequence[T], list[Block]]:
        """Return the `items` on the current page, and the pager blocks. A page past the end shows the last page."""
        page = min(self.page, max(0, len(items) - 1) // page_size)
        return items[page * page_size : (page + 1) * page_size], self.create_pager(
            page, len(items), page_size
        )

    def create_pager(self, page: int, item_count: int, page_size: int) -> list[Block]:
        """Return the item range and the Previous and Next buttons for `page`, or an empty list for a single page."""
        if item_count <= page_size:
            return []
        first_number, last_number = page * page_size + 1, min(item_count, (page + 1) * page_size)
        previous_buttons = (
            [
                self.create_button(
                    Translatable("Previous"),
                    ShowPagePayload(page=page - 1, card_reference=self.card_reference),
                )
            ]
            if page
            else []
        )
        next_buttons = (
            [
                self.create_button(
                    Translatable("Next"), ShowPagePayload(page=page + 1, card_reference=self.card_reference)
                )
            ]
            if last_number < item_count
            else []
        )
        return [
            Aside(
                text=self.translator.translate(
                    "{first} to {last} of {total}", first=first_number, last=last_number, total=item_count
                )
            ),
            Controls(controls=(*previous_buttons, *next_buttons)),
        ]


def create_button_row(*controls: Control | None) -> Controls:
    """Return a row of `controls`, omitting None."""
    return Controls(controls=tuple(filter(None, controls)))


def describe_omitted_items(omitted_count: int) -> Translatable:
    """Return the notice that a card omits `omitted_count` items, which the console shows."""
    return create_plural_message(
        "{count} more in the console.", "{count} more in the console.", omitted_count
    )
