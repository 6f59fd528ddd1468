"""The visibility rule: text is posted in another channel only if no new member can read it."""

from itertools import combinations
from random import Random

import discord
import pytest

from bot.discord_adapter import visibility

SECRET_TEXT = "quokkazine sleeps soundly"


def restrict_channel(simulator, channel, *viewers):
    simulator.set_overwrite(channel, channel.guild.default_role, view_channel=False)
    for viewer in (*viewers, simulator.backend.bot_user):
        simulator.set_overwrite(channel, viewer, view_channel=True)


async def create_source_channel(simulator, case):
    """Return the source channel of `case`, with `SECRET_TEXT` ingested. The target is `general`."""
    source, target, author = (
        simulator.create_channel("source"),
        simulator.general,
        simulator.member,
    )
    staff_role = simulator.create_role("staff")
    for member in (simulator.member, simulator.admin):
        simulator.backend.add_member_role(simulator.guild.id, member.id, staff_role.id)
    match case:
        case "role-gated into public":
            restrict_channel(simulator, source, staff_role)
        case "public into role-gated":
            restrict_channel(simulator, target, staff_role)
        case "same role":
            restrict_channel(simulator, source, staff_role)
            restrict_channel(simulator, target, staff_role)
        case "same role and a guest":
            restrict_channel(simulator, source, staff_role)
            restrict_channel(simulator, target, staff_role, simulator.other_member)
        case "same members":
            restrict_channel(simulator, source, simulator.member, simulator.admin)
            restrict_channel(simulator, target, simulator.member, simulator.admin)
        case "one member denied":
            simulator.set_overwrite(source, simulator.other_member, view_channel=False)
        case "one role without history":
            simulator.set_overwrite(
                source, simulator.create_role("new"), read_message_history=False
            )
        case "private thread":
            source = simulator.create_thread(source, private=True)
        case "other server":
            _, source, author = simulator.create_second_guild()
    await simulator.post_messages(SECRET_TEXT, author=author, channel=source)
    simulator.bot.get_channel(source.id if "thread" not in case else target.id).nsfw = (
        "from age" in case
    )
    simulator.bot.get_channel(target.id).nsfw = "into age" in case
    return source


IS_ALLOWED_BY_CASE = {
    "public": True,
    "role-gated into public": False,
    "public into role-gated": True,
    "same role": True,
    "same role and a guest": False,
    "same members": True,
    "one member denied": False,
    "one role without history": False,
    "private thread": False,
    "from age-restricted": False,
    "into age-restricted": True,
    "from age-restricted into age-restricted": True,
    "other server": False,
}


@pytest.mark.parametrize(("case", "is_allowed"), IS_ALLOWED_BY_CASE.items())
async def test_cross_channel_commands_enforce_visibility_rule(form_simulator, case, is_allowed):
    source = await create_source_channel(form_simulator, case)
    single_source_reply = await form_simulator.run_command("from", channels=source.mention)
    assert (SECRET_TEXT in single_source_reply) == is_allowed
    assert form_simulator.take_error_codes() == ([] if is_allowed else ["source_not_allowed"])
    all_sources_reply = await form_simulator.run_command("from", channels="all")
    assert (SECRET_TEXT in all_sources_reply) == is_allowed and str(
        source.id
    ) not in all_sources_reply
    form_simulator.take_error_codes()
    await form_simulator.run_command("set", name="source", value=source.mention)
    assert form_simulator.take_error_codes() == ([] if is_allowed else ["source_not_allowed"])
    for value in (source.mention, "all"):
        await form_simulator.run_command("set", name="source", value="default")
        await form_simulator.run_command("set", name="source", value=value, all=True)
        completions = await form_simulator.member.autocomplete(
            form_simulator.general, "markov next", "word", "quo"
        )
        is_disclosed = {
            "say": SECRET_TEXT in await form_simulator.run_command(),
            "prompt": SECRET_TEXT in await form_simulator.run_command("about", words="sleeps"),
            "start": SECRET_TEXT in await form_simulator.run_command("start", words="quokkazine"),
            "imitation": SECRET_TEXT in await form_simulator.run_command("me"),
            "mention": SECRET_TEXT
            in await form_simulator.send_message(f"<@{form_simulator.bot.user.id}>"),
            "next": "soundly" in await form_simulator.run_command("next", word="sleeps"),
            "explain": "100%" in await form_simulator.run_command("explain", sentence=SECRET_TEXT),
            "autocomplete": bool(completions),
        }
        assert is_disclosed == dict.fromkeys(is_disclosed, is_allowed)


async def test_visibility_rule_is_evaluated_on_each_command(simulator):
    source = await create_source_channel(simulator, "public")
    await simulator.run_command("set", name="source", value=source.mention)
    assert SECRET_TEXT in await simulator.run_command()
    assert "quokkazine" in await simulator.run_command("explain")
    restrict_channel(simulator, source, simulator.member)
    assert "not everyone" in await simulator.run_command()
    assert "quokkazine" not in await simulator.run_command("explain")


@pytest.mark.parametrize("case", ["public", "role-gated into public"])
async def test_unsolicited_reply_enforces_visibility_rule(simulator, case):
    await create_source_channel(simulator, case)
    await simulator.run_command("off")
    await simulator.run_command("set", name="source", value="all")
    await simulator.run_command("set", name="chance", value="100")
    assert (SECRET_TEXT in await simulator.send_message("who sleeps")) == IS_ALLOWED_BY_CASE[case]


async def test_private_thread_can_use_parent_model_but_not_the_reverse(simulator):
    thread = simulator.create_thread(private=True)
    await simulator.post_messages("in the open")
    await simulator.post_messages(SECRET_TEXT, channel=thread)
    assert "in the open" in await simulator.run_command(
        "from", channel=thread, channels=simulator.general.mention
    )
    assert "private thread" in await simulator.run_command("from", channels=thread.mention)


async def test_visibility_rule_matches_exhaustive_member_check(simulator):
    rng, permission_names = Random(7), ("view_channel", "read_message_history", "connect")
    roles, target = (
        [simulator.create_role(f"role {number}") for number in range(4)],
        simulator.general,
    )
    sources = simulator.create_channel(), simulator.guild.create_voice_channel("voice")
    await simulator.env.settle()
    guild, results = simulator.bot.get_guild(simulator.guild.id), []
    role_sets = [role_set for size in range(5) for role_set in combinations(roles, size)]

    def build_member(actor, member_roles):
        user = {"id": actor.id, "username": "any", "discriminator": "0", "avatar": None}
        payload = {"user": user, "roles": [role.id for role in member_roles], "flags": 0}
        return discord.Member(data=payload, guild=guild, state=guild._state)

    possible_members = [
        build_member(actor, member_roles)
        for actor in (simulator.member, simulator.other_member, simulator.admin)
        for member_roles in role_sets
    ]
    for channel in (target, *sources):
        simulator.set_overwrite(channel, simulator.backend.bot_user, view_channel=True)
    owner = build_member(simulator.guild.owner, [])
    for _ in range(400):
        source = rng.choice(sources)
        for role in (simulator.guild.default_role, *roles):
            permissions = discord.Permissions(
                **{name: rng.random() < 0.75 for name in permission_names}
            )
            permissions.administrator = role in roles and rng.random() < 0.1
            guild.get_role(role.id)._permissions = permissions.value
        for channel in (source, target):
            for overwrite_target in (
                simulator.guild.default_role,
                *roles,
                simulator.member,
                simulator.other_member,
            ):
                overwrite_values = rng.choices(
                    [None, True, False], [12, 2, 1], k=len(permission_names)
                )
                simulator.set_overwrite(
                    channel,
                    overwrite_target,
                    **dict(zip(permission_names, overwrite_values, strict=True)),
                )
        cached_source, cached_target = guild.get_channel(source.id), guild.get_channel(target.id)
        required_names = permission_names if source is sources[1] else permission_names[:2]
        is_allowed = all(
            all(getattr(cached_source.permissions_for(member), name) for name in required_names)
            for member in possible_members
            if cached_target.permissions_for(member).view_channel
        )
        violation = visibility.get_visibility_violation(
            cached_source, cached_target, owner, simulator.bot.channel_details
        )
        assert (violation == "") == is_allowed
        results.append(is_allowed)
    assert 40 < sum(results) < 360
