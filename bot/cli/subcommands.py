"""The declarations of all subcommands, with their arguments and help texts.

Each callback imports its dependencies lazily, so `say` does not load discord.py, and `--help` and
shell completion do not load numpy.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click
from click import argument, option, pass_obj

from bot.cli.options import (
    DISCORD_ID_TYPE,
    PATH_TYPE,
    CliOptions,
    SubcommandGroup,
    all_option,
    channel_option,
    config_option,
    database_option,
    json_option,
    yes_option,
)

_MAX_SENTENCE_COUNT = 1_000_000
_MAX_SHARD_COUNT = 1_000_000


@click.group(
    name="markov-bot",
    cls=SubcommandGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    help="A Markov chat bot for Discord.\n\n"
    "Without a command, runs the bot if there is a token, and a demo in the terminal if not.",
)
@click.version_option(package_name="markov-bot")
@config_option
@database_option
@click.pass_context
def markov_bot(context: click.Context) -> None:
    """Without a subcommand, invoke `run` if a token is configured, and `chat --demo` otherwise."""
    if context.invoked_subcommand:
        return
    if context.obj.config.token:
        context.invoke(_run_bot)
    else:
        from bot.cli.portal import MISSING_TOKEN_ADVICE

        print(f"{MISSING_TOKEN_ADVICE}\nStarting the demo instead.\n", file=sys.stderr)
        context.invoke(_run_chat, is_demo=True)


@markov_bot.command(name="setup", help="Create the bot on Discord, and save its token.")
@pass_obj
def _run_setup(cli_options: CliOptions) -> None:
    from bot.cli.portal import run_setup

    run_setup(cli_options.config_path)


@markov_bot.command(name="run", help="Run the bot.")
@pass_obj
def _run_bot(cli_options: CliOptions) -> None:
    from bot.cli.run import run_bot

    run_bot(cli_options.config)


@markov_bot.command(name="chat", help="Chat with a model in the terminal.")
@option("--demo", "is_demo", is_flag=True, help="Use a throwaway model with an example in it.")
@channel_option
@pass_obj
def _run_chat(cli_options: CliOptions, is_demo: bool) -> None:
    from bot.cli.chat import run_chat

    run_chat(cli_options, is_demo=is_demo)


@markov_bot.command(name="seed", help="Learn chat exports or text files. - is standard input.")
@argument("file_names", nargs=-1, required=True, type=click.Path(readable=False), metavar="FILE...")
@option(
    "--dry-run", "is_dry_run", is_flag=True, help="Show how the files are read, and write nothing."
)
@channel_option
@json_option
@pass_obj
def _import_files(cli_options: CliOptions, file_names: tuple[str, ...], is_dry_run: bool) -> None:
    from bot.cli.file_import import import_files, preview_files

    (preview_files if is_dry_run else import_files)(cli_options, file_names)


@markov_bot.command(name="say", help="Write new sentences that hold the words, one a line.")
@argument("words", nargs=-1, metavar="[WORD]...")
@option(
    "-n",
    "sentence_count",
    type=click.IntRange(1, _MAX_SENTENCE_COUNT),
    default=1,
    help="How many sentences.",
)
@option("--start", "is_prefix", is_flag=True, help="Open the sentence with the words.")
@option("--reply", "input_text", metavar="TEXT", help="Answer this, as if it mentioned the bot.")
@option("--order", type=click.Choice(["auto", "1", "2", "3"]), help="Words of context.")
@option("--max-words", type=click.IntRange(1, 100), metavar="N", help="The longest sentence.")
@option("--seed", "random_seed", type=int, metavar="N", help="Make the output repeatable.")
@option(
    "--raw", "is_raw", is_flag=True, help="The plain chain: copies and all, cut at --max-words."
)
@channel_option
@pass_obj
def _print_sentences(
    cli_options: CliOptions, /, words: tuple[str, ...], random_seed: int | None, **options: Any
) -> None:
    from bot.cli import sentences, terminal

    handler = partial(sentences.print_sentences, prompt_text=" ".join(words), **options)
    terminal.run_with_context(cli_options, handler, random_seed=random_seed)


@markov_bot.command(name="next", help="List the words that follow a word.")
@argument("word", metavar="WORD")
@channel_option
@json_option
@pass_obj
def _list_next_words(cli_options: CliOptions, word: str) -> None:
    _run_command(cli_options, "next", word=word)


@markov_bot.command(name="explain", help="Show the probability of each step of a sentence.")
@argument("words", nargs=-1, required=True, metavar="TEXT...")
@channel_option
@json_option
@pass_obj
def _explain_sentence(cli_options: CliOptions, words: tuple[str, ...]) -> None:
    _run_command(cli_options, "explain", sentence=" ".join(words))


@markov_bot.command(name="graph", help="Draw the two steps after a word.")
@argument("word", metavar="WORD")
@option(
    "-o",
    "output_path",
    type=PATH_TYPE,
    metavar="FILE",
    help="The PNG to write. By default, graph.png.",
)
@channel_option
@pass_obj
def _draw_graph(cli_options: CliOptions, word: str, output_path: Path | None) -> None:
    from bot.cli import terminal
    from bot.commands.graph import handle_graph

    async def write_graph(context: terminal.TerminalContext) -> None:
        context.responder.image_path = output_path
        await handle_graph(context, word)

    terminal.run_with_context(cli_options, write_graph)


@markov_bot.command(name="stats", help="Show a model's size and top words.")
@channel_option
@json_option
@pass_obj
def _print_statistics(cli_options: CliOptions) -> None:
    _run_command(cli_options, "stats")


@markov_bot.command(name="export", help="Print a model's messages as JSON Lines.")
@channel_option
@pass_obj
def _export_messages(cli_options: CliOptions) -> None:
    _run_command(cli_options, "export")


@markov_bot.command(name="forget", help="Erase a member's messages, or those that hold a phrase.")
@argument("words", nargs=-1, required=True, metavar="PHRASE|USER_ID")
@channel_option
@all_option
@yes_option
@pass_obj
def _erase_messages(
    cli_options: CliOptions, words: tuple[str, ...], is_guild_wide: bool, is_confirmed: bool
) -> None:
    _run_command(
        cli_options, "forget", what=" ".join(words), all=is_guild_wide, confirm=is_confirmed
    )


@markov_bot.command(
    name="block", help="Erase and keep out phrases or user ids, in a server. Commas part them."
)
@argument("phrases", nargs=-1, metavar="[PHRASE]...")
@option(
    "--file", "file_names", multiple=True, metavar="FILE", help="A list, with one on each line."
)
@channel_option
@yes_option
@pass_obj
def _block_phrases(
    cli_options: CliOptions,
    phrases: tuple[str, ...],
    file_names: tuple[str, ...],
    is_confirmed: bool,
) -> None:
    _run_command(cli_options, "block", *file_names, phrase=" ".join(phrases), confirm=is_confirmed)


@markov_bot.command(name="unblock", help="Allow blocked phrases or user ids again.")
@argument("phrases", nargs=-1, required=True, metavar="PHRASE...")
@channel_option
@pass_obj
def _unblock_phrases(cli_options: CliOptions, phrases: tuple[str, ...]) -> None:
    _run_command(cli_options, "unblock", phrase=" ".join(phrases))


@markov_bot.command(name="set", help="Change a setting, such as chance or max-words.")
@argument("setting_name", metavar="NAME")
@argument("value_words", nargs=-1, required=True, metavar="VALUE...")
@channel_option
@all_option
@yes_option
@pass_obj
def _change_setting(
    cli_options: CliOptions,
    setting_name: str,
    value_words: tuple[str, ...],
    is_guild_wide: bool,
    is_confirmed: bool,
) -> None:
    value = " ".join(value_words)
    _run_command(
        cli_options, "set", name=setting_name, value=value, all=is_guild_wide, confirm=is_confirmed
    )


@markov_bot.command(name="reset", help="Erase a model.")
@channel_option
@yes_option
@pass_obj
def _reset_model(cli_options: CliOptions, is_confirmed: bool) -> None:
    _run_command(cli_options, "reset", confirm=is_confirmed)


@markov_bot.command(name="models", help="List the servers and channels, with their sizes.")
@json_option
@pass_obj
def _list_models(cli_options: CliOptions) -> None:
    from bot.cli import admin, terminal

    terminal.run_with_context(cli_options, admin.list_models)


@markov_bot.command(name="optout", help="Erase a member everywhere, and stop learning from them.")
@argument("user_id", type=DISCORD_ID_TYPE, metavar="USER_ID")
@pass_obj
def _opt_out_user(cli_options: CliOptions, user_id: int) -> None:
    from bot.cli import admin, terminal

    terminal.run_with_context(cli_options, partial(admin.opt_out_user, user_id=user_id))


@markov_bot.command(name="backup", help="Write a consistent copy of the database.")
@argument("backup_path", type=PATH_TYPE, metavar="FILE")
@option(
    "--shard-count", type=click.IntRange(1, _MAX_SHARD_COUNT), metavar="N", help="Of all hosts."
)
@option(
    "--shard-ids",
    type=click.IntRange(0, _MAX_SHARD_COUNT),
    multiple=True,
    metavar="ID...",
    help="Keep only these shards' servers.",
)
@option("--encrypt", is_flag=True, help="Encrypt the copy with MARKOV_BACKUP_KEY.")
@option("--decrypt", is_flag=True, help="Write an encrypted database in the clear.")
@option(
    "--final",
    "is_final",
    is_flag=True,
    help="Write a copy that takes over from the stopped database.",
)
@pass_obj
def _create_backup(
    cli_options: CliOptions,
    backup_path: Path,
    shard_count: int | None,
    shard_ids: tuple[int, ...],
    encrypt: bool,
    decrypt: bool,
    is_final: bool,
) -> None:
    from bot.cli import admin

    config = cli_options.config
    key = admin.get_backup_key(config, backup_path, encrypt=encrypt, decrypt=decrypt)
    admin.create_backup(config, backup_path, key, shard_count or 0, shard_ids, is_final=is_final)


@markov_bot.command(
    name="restore", help="Replace the database by a backup. Opt-outs, blocks and erasures stand."
)
@argument("backup_path", type=PATH_TYPE, metavar="FILE")
@yes_option
@pass_obj
def _restore_backup(cli_options: CliOptions, backup_path: Path, is_confirmed: bool) -> None:
    from bot.cli import admin

    admin.restore_backup(cli_options.config, backup_path, requires_confirmation=not is_confirmed)


@markov_bot.command(name="check", help="Verify the file, and every count against the messages.")
@option("--repair", is_flag=True, help="Rebuild the counts that are wrong.")
@pass_obj
def _check_database(cli_options: CliOptions, repair: bool) -> None:
    from bot.cli import admin, terminal

    terminal.run_with_context(cli_options, partial(admin.check_database, repair=repair))


def _run_command(
    cli_options: CliOptions, command_name: str, /, *file_names: str, **arguments: object
) -> None:
    """Import `terminal` lazily, and run `command_name` with `file_names` as its attachments."""
    from bot.cli import terminal

    terminal.run_command(cli_options, command_name, arguments, file_names)
