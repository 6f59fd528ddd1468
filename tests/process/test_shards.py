"""Multiple shard processes on one database, and online and per-shard backups of it."""

import asyncio

from loopback import MEMBER_ID, BotProcess, LoopbackDiscord, run_cli
from loopback.traffic import TrafficGenerator


async def test_shard_processes_share_database_and_backup_splits_by_shard(tmp_path):
    async with LoopbackDiscord(guild_count=4, channels_per_guild=2) as discord:
        traffic = TrafficGenerator(discord)
        bots = [
            BotProcess(
                discord,
                tmp_path,
                shard_count=2,
                shard_ids=[shard_id],
                maintenance_interval_seconds=0.2,
            )
            for shard_id in (0, 1)
        ]
        full_backup, *shard_backups = (
            BotProcess(discord, tmp_path / name) for name in ("full", "0", "1")
        )
        shard_0_channel, shard_1_channel = discord.channels[0], discord.channels[2]

        async def run_backup(backup, *options):
            return await run_cli("backup", backup.database, *options, "--db", bots[0].database)

        try:
            await asyncio.gather(*(bot.start() for bot in bots))
            traffic.post_messages(3000)
            await traffic.wait_until_stored(bots[0])

            traffic_task = asyncio.create_task(traffic.generate_traffic(1000))
            count_before_backup = bots[0].count_messages()
            assert (await run_backup(full_backup)).returncode == 0
            traffic_task.cancel()
            await traffic.wait_until_stored(bots[0])

            await discord.send_command(shard_0_channel, "!markov optout confirm", MEMBER_ID)
            discord.post_message(shard_1_channel, "zebras run fast", MEMBER_ID)
            discord.post_message(shard_1_channel, "zebras sleep late", MEMBER_ID + 1)
            assert "babe" in (await discord.send_command(shard_1_channel, "!markov babe")).content
            reply = await discord.send_command(shard_1_channel, "!markov next zebras")
            assert "sleep" in reply.content and "run" not in reply.content
        finally:
            exit_codes = await asyncio.gather(*(bot.stop() for bot in bots))
        assert exit_codes == [0, 0] and not any(bot.get_log_lines("ERROR") for bot in bots)
        assert not bots[0].execute_sql("SELECT 1 FROM messages WHERE author_id = ?", MEMBER_ID)
        assert not bots[0].execute_sql("SELECT 1 FROM guilds WHERE left_at")

        assert full_backup.count_messages() >= count_before_backup
        results = await asyncio.gather(
            run_cli("say", "--channel", shard_0_channel.id, "--db", full_backup.database),
            *(
                run_backup(backup, "--shard-count", 2, "--shard-ids", shard_id)
                for shard_id, backup in enumerate(shard_backups)
            ),
        )
        database_paths = [bot.database for bot in (bots[0], full_backup, *shard_backups)]
        results += await asyncio.gather(
            *(run_cli("check", "--db", path) for path in database_paths)
        )
        assert all(result.returncode == 0 and result.stdout for result in results), results
        for shard_id, backup in enumerate(shard_backups):
            guild_ids = discord.guild_ids[shard_id::2]
            channels = [channel for channel in discord.channels if channel.guild_id in guild_ids]
            expected_ids = bots[0].get_stored_ids() & traffic.get_expected_ids(channels)
            assert expected_ids and backup.get_stored_ids() == expected_ids
            assert [row[0] for row in backup.execute_sql("SELECT id FROM guilds")] == guild_ids
            assert backup.execute_sql("SELECT member_id FROM opt_outs") == [(MEMBER_ID,)]
