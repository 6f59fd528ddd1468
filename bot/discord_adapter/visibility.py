"""The visibility rule: every viewer of the target channel must be able to read the source.

The rule is evaluated from roles and overwrites alone, for every possible member.
"""

from collections.abc import Iterable
from itertools import combinations_with_replacement
from typing import NamedTuple

import discord
from discord.abc import GuildChannel

from bot.discord_adapter.channel_details import SPOILER_FLAG, ChannelDetails
from bot.discord_adapter.channels import can_bot_view, get_missing_read_permission

_VIEW_BIT = discord.Permissions(view_channel=True).value
_HISTORY_BIT = discord.Permissions(read_message_history=True).value
_CONNECT_BIT = discord.Permissions(connect=True).value
_READ_MASK = _VIEW_BIT | _HISTORY_BIT | _CONNECT_BIT


class _Overwrite(NamedTuple):
    allow: int = 0
    deny: int = 0


_EMPTY_OVERWRITE = _Overwrite()


class _RolePermissions(NamedTuple):
    permissions: int = 0
    target_overwrite: _Overwrite = _EMPTY_OVERWRITE
    source_overwrite: _Overwrite = _EMPTY_OVERWRITE


def get_visibility_violation(
    source: GuildChannel, target: GuildChannel, caller: discord.Member, details: ChannelDetails
) -> str:
    """Return the reason why text from `source` may not be posted in `target`, or "" if it may."""
    if not can_bot_view(target, details):
        return "I cannot view this channel, so its permissions are unavailable to me"
    if not can_bot_view(source, details):
        return "it is closed to me"
    if get_missing_read_permission(source, source.permissions_for(caller)):
        return "you cannot read its history"
    if getattr(source, "nsfw", False) and not getattr(target, "nsfw", False):
        return "it is age-restricted and this channel is not"
    if details.has_flag(source, SPOILER_FLAG) and not details.has_flag(target, SPOILER_FLAG):
        return "it is a spoiler channel and this channel is not"
    if not _can_all_viewers_read(target, source, details):
        return "not everyone who can read this channel can read its history"
    return ""


def _can_all_viewers_read(
    target: GuildChannel, source: GuildChannel, details: ChannelDetails
) -> bool:
    """Return whether every member who can view `target` can read the history of `source`.

    If any role set violates the rule, a subset of two does: one role that grants and one that
    denies. Checking each role pair with each member overwrite is therefore exhaustive.
    """
    guild = target.guild
    is_voice = isinstance(source, discord.VoiceChannel | discord.StageChannel)
    required_bits = _VIEW_BIT | _HISTORY_BIT | (_CONNECT_BIT if is_voice else 0)
    target_overwrites, source_overwrites = (
        _get_read_overwrites(target, details),
        _get_read_overwrites(source, details),
    )
    if target_overwrites == source_overwrites and not is_voice:
        return True

    def pop_role_permissions(role: discord.Role) -> _RolePermissions:
        permission_bits = role.permissions.value & _READ_MASK
        return _RolePermissions(
            permission_bits,
            target_overwrites.pop(role.id, _EMPTY_OVERWRITE),
            source_overwrites.pop(role.id, _EMPTY_OVERWRITE),
        )

    everyone, roles = pop_role_permissions(guild.default_role), {_RolePermissions()}
    for role in guild.roles[1:]:
        role_permissions = pop_role_permissions(role)
        if not role.permissions.administrator and role != guild.self_role:
            roles.add(role_permissions)
    # The remaining overwrites are those of members, whose roles are unknown: assume any.
    member_ids = {*target_overwrites, *source_overwrites} - {guild.me.id, guild.owner_id}
    member_overwrites = {
        (
            target_overwrites.get(member_id, _EMPTY_OVERWRITE),
            source_overwrites.get(member_id, _EMPTY_OVERWRITE),
        )
        for member_id in member_ids
    }
    for first_role, second_role in combinations_with_replacement(roles, 2):
        base_bits = everyone.permissions | first_role.permissions | second_role.permissions
        target_bits = _apply_overwrites(
            _apply_overwrites(base_bits, [everyone.target_overwrite]),
            [first_role.target_overwrite, second_role.target_overwrite],
        )
        source_bits = _apply_overwrites(
            _apply_overwrites(base_bits, [everyone.source_overwrite]),
            [first_role.source_overwrite, second_role.source_overwrite],
        )
        for target_overwrite, source_overwrite in (
            *member_overwrites,
            (_EMPTY_OVERWRITE, _EMPTY_OVERWRITE),
        ):
            if (
                _apply_overwrites(target_bits, [target_overwrite]) & _VIEW_BIT
                and _apply_overwrites(source_bits, [source_overwrite]) & required_bits
                != required_bits
            ):
                return False
    return True


def _get_read_overwrites(channel: GuildChannel, details: ChannelDetails) -> dict[int, _Overwrite]:
    """Return the overwrites of `channel` that affect `_READ_MASK`, by role id or member id."""
    return {
        target_id: _Overwrite(allow.value & _READ_MASK, deny.value & _READ_MASK)
        for target_id, (allow, deny) in details.get_overwrites(channel).items()
        if (allow.value | deny.value) & _READ_MASK
    }


def _apply_overwrites(permissions: int, overwrites: Iterable[_Overwrite]) -> int:
    allow = 0
    for overwrite in overwrites:
        permissions &= ~overwrite.deny
        allow |= overwrite.allow
    return permissions | allow
