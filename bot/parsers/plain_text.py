"""Plain text: a message a line, or hard-wrapped prose whose lines rejoin into paragraphs."""

import re
from collections.abc import Iterator
from itertools import chain, groupby, islice, pairwise

from bot.parsers.decoding import Text
from bot.types import MessageRecord

_PIECE = 4000  # the most characters in a record; longer lines and paragraphs are cut
_PASSAGE = 1000  # about how many lines are judged together to be prose or not
_WIDTHS = range(50, 133)
_STOP = r"""[.!?…]["'’”»)\]_*]{0,3}"""
_SENTENCE_END = re.compile(rf"{_STOP}$")
_INNER_STOP = re.compile(rf"{_STOP} ")
_CUTS = (re.compile(rf"(?s).*(?:{_STOP}\s|[。！？][」』]?)"), re.compile(r"(?s).*\s"))
_BOOK_START = re.compile(r"(?im)^ *\*\*\* ?START OF (?:TH\w+ PROJECT GUTENBERG|.*\*\*\* *$)")
_BOOK_END = re.compile(r"\*\*\* ?END OF|End of (?:the |this )?Project Gutenberg", re.IGNORECASE)
_CREDIT = re.compile(r"(?:Produced|E-?text prepared|Transcribed) (?:by|from) ")


def records(text: Text) -> Iterator[MessageRecord]:
    """Yield a record for each line of a text, or for each paragraph where it is prose."""
    lines: Iterator[str] = chain.from_iterable(_lines(text.chunks()))
    if _BOOK_START.search(text.head):
        lines = _books(lines)
    width = 0
    for index, passage in enumerate(_passages(lines)):
        # The last passage may be too short to judge alone.
        if not index or len(passage) >= _PASSAGE or not width:
            width = _wrap_width(passage)
        texts = _rejoin(passage, width) if width else filter(None, passage)
        yield from map(MessageRecord, texts)


def _lines(chunks: Iterator[str]) -> Iterator[list[str]]:
    """Yield lists of trimmed lines, a long line as several."""
    rest = ""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split("\n")
        if max(map(len, lines), default=0) > _PIECE:
            lines = [piece for line in lines for piece in _cut(line)]
        *pieces, rest = _cut(rest)
        yield list(map(str.strip, lines + pieces))
    yield [rest.strip()]


def _cut(text: str) -> list[str]:
    """Cut a text into pieces, at the ends of sentences or else at spaces."""
    pieces, start = [], 0
    while len(text) - start > _PIECE:
        end = start + _PIECE
        cuts = (cut.match(text, start + _PIECE // 4, end) for cut in _CUTS)
        end = next((cut.end() for cut in cuts if cut), end)
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]


def _books(lines: Iterator[str]) -> Iterator[str]:
    """Keep what lies between Project Gutenberg's markers, less the credit that opens it."""
    for marker in lines:
        if not _BOOK_START.match(marker):
            continue
        if not marker.endswith("***"):
            next((line for line in lines if not line or line.endswith("***")), "")
        first = next(filter(None, lines), "")
        if _CREDIT.match(first):
            first = next((line for line in lines if not line), "")
        for line in chain([first], lines):
            if _BOOK_END.match(line):
                break
            yield line


def _passages(lines: Iterator[str]) -> Iterator[list[str]]:
    """Group lines, ending each group with a paragraph if one ends soon, or else a sentence."""
    while passage := list(islice(lines, _PASSAGE)):
        for extra, line in enumerate(islice(lines, 200)):
            passage.append(line)
            if not line or (extra > 100 and _SENTENCE_END.search(line)):
                break
        yield passage


def _wrap_width(lines: list[str]) -> int:
    """Return the column at which these lines were wrapped, or 0 unless they are clearly prose."""
    lengths = sorted(filter(None, map(len, lines)))
    width = lengths[len(lengths) * 19 // 20] if lengths else 0
    if width not in _WIDTHS or lengths[len(lengths) * 3 // 4] < 0.8 * width:
        return 0
    breaks = [pair for pair in pairwise(lines) if all(pair)]
    full = [(line, after) for line, after in breaks if _is_full(line, after, width)]
    stops = sum(1 for line, _ in full if _SENTENCE_END.search(line))
    capitals = sum(after.lstrip("\"'‘“(")[:1].isupper() for _, after in full)
    # Verse opens its lines with capitals. Chat ends its sentences with its lines, or never.
    prose = (
        len(full) >= max(2, 0.6 * len(breaks))
        and capitals <= 0.6 * len(full)
        and stops <= 0.35 * len(full)
        and _ends_sentences(lines, len(full))
    )
    return width if prose else 0


def _ends_sentences(lines: list[str], breaks: int) -> bool:
    """Tell whether most paragraphs end a sentence or, if they are long, many sentences end."""
    ends = [bool(_SENTENCE_END.search(it[-1])) for it in _paragraphs(lines) if len(it) > 1]
    if 2 * sum(ends) >= len(ends):
        return True
    return breaks > 100 * len(ends) and 8 * len(_INNER_STOP.findall("\n".join(lines))) > breaks


def _is_full(line: str, after: str, width: int) -> bool:
    """Tell whether the next word would hardly have fitted on a line."""
    return 0.85 * width <= len(line) + 1 + len(after.partition(" ")[0]) and len(line) < 1.2 * width


def _paragraphs(lines: list[str]) -> Iterator[list[str]]:
    return (list(group) for filled, group in groupby(lines, bool) if filled)


def _rejoin(lines: list[str], width: int) -> Iterator[str]:
    """Yield the paragraphs of prose, and line by line any verse or list among them."""
    for paragraph in _paragraphs(lines):
        full = [_is_full(line, after, width) for line, after in pairwise(paragraph)]
        if 3 * sum(full) < 2 * len(full):
            yield from paragraph
            continue
        # Where no blank line parts paragraphs, a short line that ends a sentence does.
        joined = "".join(
            line + (" " if filled or not _SENTENCE_END.search(line) else "\n")
            for line, filled in zip(paragraph, [*full, True], strict=True)
        )
        for text in joined.split("\n"):
            yield from filter(None, map(str.strip, _cut(text)))
