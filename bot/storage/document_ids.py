"""The layout of a document id: a segment id and a row number, packed into one integer."""

from bot.markov.corpus import OFFSET_BITS

ROW_BITS = 16
SEGMENT_SHIFT = ROW_BITS + OFFSET_BITS
"""The right shift that converts a position (document id and token offset) to a segment id."""
_BUCKET_BITS = 3
"""The index of hashed message keys is partitioned into buckets of eight segments."""

BUCKET_OF_SEGMENT = f"segments.id >> {_BUCKET_BITS}"
BUCKET_OF_MESSAGE = f"document_id >> {ROW_BITS + _BUCKET_BITS}"
"""The index `messages_by_hash` is built on this expression."""
IN_SEGMENT = (
    f"document_id BETWEEN segments.id << {ROW_BITS}"
    f" AND (segments.id << {ROW_BITS}) + allocated_row_count - 1"
)
"""The SQL condition that joins `messages` to `segments`."""


def get_document_id_range(segment_id: int) -> tuple[int, int]:
    """Return the first and the last possible document id of `segment_id`."""
    return segment_id << ROW_BITS, ((segment_id + 1) << ROW_BITS) - 1
