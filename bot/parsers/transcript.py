"""Chat transcripts of any program: works out a file's layout, and reads its messages by it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from bot.errors import FileError
from bot.parsers import fields, system_messages
from bot.parsers.decoding import MAX_RECORD, MAX_TEXT, Recognised, Text, too_long
from bot.parsers.transcript_formats import (
    EXPORTER_BANNER,
    EXPORTERS,
    LAYOUTS,
    LOOK_ALIKES,
    WHATSAPP,
    Layout,
)
from bot.types import MessageRecord

type Headers = list[re.Match[str]]

_TITLE_LINES = 10
_LINES_PER_MESSAGE = 10  # on average, at most
_TURNS_PER_SPEAKER = 4 / 3  # on average, at least
_NEARLY_ALL = 0.8
_AROUND_NAMES = f" {system_messages.MARKS}"
_CLUE = re.compile(r"\d(?::\W?|h| h |\.\d\d?\.|/\d\d?/)\d|20\d\d\b|^\W?\d|^ *<|PRIVMSG|^Guild: ")
_WORDS = re.compile(r"[^\d\s.,+-]")
_NAMED = re.compile(r"\w+(?: \w+){0,2}: ")
_MINUTES = re.compile(r":\d[\d:.]+")
_DIARY_HEADING = r"(?i)(mon|tues|wednes|thurs|fri|satur|sun)day|morning|afternoon|evening|night"
# Logs do not flag bots, and people have nicks that end in "bot", so only known ones are left out.
_BOTS = {"chanserv", "nickserv", "memoserv", "ubottu", "ubotu", "supybot", "limnoria", "eggdrop"}
_BOTS |= {"nightbot", "streamelements", "moobot", "fossabot"}


def recognise(text: Text) -> Recognised | None:
    """Return the source of a text that fits a layout, or None of one that is no transcript."""
    sample = f"\n{text.head}"
    is_export = re.match(EXPORTER_BANNER, sample)
    if not (fit := _find(EXPORTERS if is_export else LAYOUTS, sample)):
        return (EXPORTERS[0].name, iter([])) if is_export else None
    layout, headers = fit
    # If what is left without those headers is chat too, its layout has to fit the whole.
    rest = re.sub(rf"\n(?:{layout.header}).*", lambda it: "\n" * it[0].count("\n"), sample)
    other = None if is_export else _find(LAYOUTS, rest, fewest=len(headers) // 2)
    if other and _take_turns(other[1]):
        layout, missed = other
        if not _find([layout], sample, fewest=len(headers) + len(missed)):
            raise _misfit(missed[0])
    return layout.name, _records(text, layout)


def refuse_unparsed(text: Text) -> None:
    """Refuse a text that fits no layout, though most of its lines have a time and a speaker."""
    for pattern in LOOK_ALIKES if _has_clues(text.opening) else ():
        headers = list(re.finditer(rf"\n{pattern}", f"\n{text.head}"))
        is_marked = 2 * sum(1 for it in headers if it["mark"]) > len(headers)
        is_chat = _is_chat(headers) if is_marked else _take_turns(headers) and _is_brisk(headers)
        if is_chat and 2 * sum(it[0].count("\n") for it in headers) > len(text.opening):
            raise _misfit(headers[0])


def _misfit(header: re.Match[str]) -> FileError:
    line = header.string.count("\n", 0, header.end())
    return FileError(
        f"line {line:,}: it looks like a chat transcript, but this line does not fit. "
        'Give every message the same layout, such as "[20:00] Name: text".',
        code="unknown_transcript_format",
    )


def _find(layouts: Iterable[Layout], sample: str, fewest: int = 1) -> tuple[Layout, Headers] | None:
    """Return the first layout that a sample fits with at least so many headers, and those."""
    lines = [line for line in sample.split("\n") if line.strip()]
    for layout in layouts if len(lines) >= fewest and _has_clues(lines) else ():
        headers = list(re.finditer(rf"\n(?:{layout.header})", sample))
        if len(headers) >= max(fewest, 1) and _fits(layout, headers, sample, len(lines)):
            return layout, headers
    return None


def _has_clues(lines: list[str]) -> bool:
    """Tell whether lines have enough times or nicks to be worth compiling the layouts for."""
    clues = [bool(_CLUE.search(line)) for line in lines]
    return any(clues[:_TITLE_LINES]) or _LINES_PER_MESSAGE * sum(clues) > len(lines)


def _fits(layout: Layout, headers: Headers, sample: str, lines: int) -> bool:
    """Tell whether a layout's headers are a chat's, and account for a sample of so many lines."""
    others = re.finditer(rf"\n(?={layout.notice})", sample)
    openings = sorted({it.start() for it in chain(headers, others)})
    ends = dict(pairwise([*openings, len(sample)]))
    worded = sum(1 for it in headers if _WORDS.search(sample, it.end(), ends[it.start()]))
    is_chat = _is_chat(headers, layout.sure, among_notices=2 * len(headers) < len(openings))
    if not layout.sure and all(_NAMED.match(sample, it.end()) for it in headers):
        is_chat = False  # The speakers come later, as after "20:00 [INFO] ".
    if not ((is_chat and 2 * worded >= len(headers)) or re.search(layout.proof, sample)):
        return False
    if not layout.wraps:
        return 2 * len(headers) >= lines or len(openings) >= _NEARLY_ALL * lines
    texts_below = sum(sample.startswith("\n", it.end()) for it in headers)
    if 2 * (len(openings) + texts_below) >= lines:
        return True
    # Long messages may outweigh their headers, if they begin at once or go on throughout.
    title = sample[: openings[0]].split("\n")
    at_once = len(title) <= _TITLE_LINES and not title[-1].strip()
    spread = 2 * (openings[-1] - openings[0]) > len(sample) and _take_turns(headers)
    frequent = _LINES_PER_MESSAGE * len(openings) >= lines
    return len(openings) > 1 and (at_once or (spread and frequent))


def _is_chat(headers: Headers, sure: bool = False, among_notices: bool = False) -> bool:
    """Tell whether headers are a chat's, not a diary's or a timetable's, by names and times."""
    names = [it["who"].strip() for it in headers]
    if all(re.fullmatch(_DIARY_HEADING, name) for name in names):
        return False
    are_names = any(" " not in it or not it.split()[-1].islower() for it in names)
    signs = sure + (are_names or len(set(names)) < len(names)) + _is_brisk(headers)
    return _take_turns(headers) or (signs > 1 and not among_notices)


def _take_turns(headers: Headers) -> bool:
    """Tell whether there are several speakers who come back."""
    return 1 < len({it["who"].strip() for it in headers}) <= len(headers) / _TURNS_PER_SPEAKER


def _is_brisk(headers: Headers) -> bool:
    """Tell whether most headers share the hour of the one before, not all at round minutes."""
    times = [it["when"] or "" for it in headers]
    hours = [_MINUTES.sub("", time) for time in times]
    close = sum(earlier == later for earlier, later in pairwise(hours))
    return 2 * close >= max(1, len(times) - 1) and bool(re.search(r":\d[^05]", " ".join(times)))


def _records(text: Text, layout: Layout) -> Iterator[MessageRecord]:
    """Yield a transcript's messages, each of which runs to a notice or to the next header."""
    find_headers = re.compile(rf"\n(?:{layout.header})").finditer
    find_end = re.compile(rf"\n(?:{layout.notice})" if layout.wraps else r"\n").search
    # Many programs write to one IRC log, so a line in another encoding does not spoil it.
    pages = text.pages("strict" if layout.wraps else "surrogateescape")
    window, lines_before = "", 0
    for page in chain(pages, [None]):
        window = "\n".join([window, *(page or [])])
        headers = list(find_headers(window))
        stops = [*(header.start() for header in headers), len(window)]
        if page is not None and headers and len(window) - headers[-1].start() <= MAX_RECORD:
            del headers[-1], stops[-1]  # That message may go on in the next page.
        for header, stop in zip(headers, stops[1:], strict=True):
            written = window[header.end() : stop]
            if "\n" in written and (end := find_end(f"{written}\n")):
                written = written[: end.start()]
            if "\n" in (written := written.strip()):
                written = "\n".join(map(str.rstrip, written.split("\n")))
            if len(written) > MAX_TEXT:
                line = lines_before + window.count("\n", 0, header.end())
                raise too_long(f"line {line:,}", "message", MAX_TEXT)
            when, who = header.group("when", "who")
            speaker = who.strip(_AROUND_NAMES)
            if speaker.lower() not in _BOTS and (written := layout.tidy(written)):
                stamp = " ".join(f"{when or ''} {who}".split())
                if not stamp.isascii():
                    stamp, speaker = fields.stamp(stamp), fields.stamp(speaker)
                    stamp = system_messages.MARK.sub("", stamp) if layout is WHATSAPP else stamp
                yield fields.new(MessageRecord, (written, 0, 0, 0, stamp, None, speaker))
        lines_before += window.count("\n", 0, stops[-1])
        window = window[stops[-1] :]
