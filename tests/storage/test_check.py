"""`check` detects each kind of corruption in `transitions`, and `--repair` rebuilds the table."""

import pytest


@pytest.mark.parametrize(
    "assignment",
    [
        "count = count + 1",
        "count = -5",
        "count = 1 << 50",
        "count = 'text'",
        "next_word_id = next_word_id + 100",
        "positions = x''",
        "positions = 'täxt'",
        "positions = 12345678",
        "positions = zeroblob(length(positions))",
        "positions = CAST(positions || x'01' AS BLOB)",
        "positions = CAST(positions || positions AS BLOB)",
    ],
)
@pytest.mark.parametrize("reverse_order", ["OFF", "ON"])
async def test_repair_rebuilds_corrupt_transitions(harness, assignment, reverse_order):
    harness.post_messages("one two three", "one three two", "two two one")
    expected = await harness.dump_tables()
    pragma = f"PRAGMA reverse_unordered_selects = {reverse_order}"
    for run_operation in (harness.database.run_durable_transaction, harness.database.run_scan):
        await run_operation(lambda connection: connection.execute(pragma))
    update = f"UPDATE transitions SET {assignment} WHERE word_id = 0"
    await harness.database.run_durable_transaction(lambda connection: connection.execute(update))

    assert len(await harness.services.maintenance.check_integrity(repair=True)) == 1
    assert await harness.services.maintenance.check_integrity() == []
    assert await harness.dump_tables() == expected
