"""A prompt with a paginated list, and a select menu for the items of the current page."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import discord

from bot.commands.context import ListItem
from bot.discord_adapter import sending
from bot.discord_adapter.views import MAX_SELECT_OPTIONS, ConfirmationView

_MAX_OPTION_LABEL_LENGTH = 100
_RESERVED_FOOTER_LENGTH = 60
_MENU_ROW, _NAVIGATION_ROW = 1, 2


class ItemPicker(ConfirmationView):
    """A paginated multi-select view. The selection persists across pages."""

    def __init__(
        self, caller_id: int, heading: str, items: Sequence[ListItem], labels: Sequence[str]
    ) -> None:
        super().__init__(caller_id, labels)
        self.selected_indexes: set[int] = set()
        self._heading = heading
        self._items = items
        self._pages = _paginate_items(
            items, sending.MAX_MESSAGE_LENGTH - len(heading) - _RESERVED_FOOTER_LENGTH
        )
        self._page_index = 0
        self._menu: discord.ui.Select[Any] = discord.ui.Select(
            placeholder="Select messages…", min_values=0, row=_MENU_ROW
        )
        self._menu.callback = self._store_selection  # type: ignore[method-assign]
        if len(self._pages) > 1:
            for label, page_offset in (("Previous", -1), ("Next", 1)):
                button: discord.ui.Button[Any] = discord.ui.Button(label=label, row=_NAVIGATION_ROW)
                self.add_control(button, partial(self._change_page, page_offset))

    def render_page(self) -> str:
        """Fill the menu with the current page's selectable items, and return the page's text."""
        item_indexes = self._pages[self._page_index]
        self._menu.options = [
            discord.SelectOption(
                label=self._items[index].menu_label[:_MAX_OPTION_LABEL_LENGTH],
                value=str(index),
                default=index in self.selected_indexes,
            )
            for index in item_indexes
            if self._items[index].menu_label
        ]
        self.remove_item(self._menu)
        if self._menu.options:
            self._menu.max_values = len(self._menu.options)
            self.add_item(self._menu)
        lines = [self._heading, *(self._items[index].text for index in item_indexes)]
        if len(self._pages) > 1:
            page_number, selected_count = self._page_index + 1, len(self.selected_indexes)
            lines.append(f"-# Page {page_number} of {len(self._pages)}; {selected_count} selected.")
        return "\n".join(lines)

    async def _store_selection(self, interaction: discord.Interaction) -> None:
        self.selected_indexes.difference_update(self._pages[self._page_index])
        self.selected_indexes.update(map(int, self._menu.values))
        await self._update_message(interaction)

    async def _change_page(self, page_offset: int, interaction: discord.Interaction) -> None:
        self._page_index = (self._page_index + page_offset) % len(self._pages)
        await self._update_message(interaction)

    async def _update_message(self, interaction: discord.Interaction) -> None:
        await interaction.response.edit_message(
            content=self.render_page(), view=self, allowed_mentions=sending.NO_MENTIONS
        )


def _paginate_items(items: Sequence[ListItem], max_page_length: int) -> list[list[int]]:
    """Return the item indexes of each page. There is always at least one page."""
    pages: list[list[int]] = [[]]
    page_length = 0
    for index, item in enumerate(items):
        item_length = len(item.text) + 1
        if page_length + item_length > max_page_length or len(pages[-1]) == MAX_SELECT_OPTIONS:
            pages.append([])
            page_length = 0
        pages[-1].append(index)
        page_length += item_length
    return pages
