"""The ways in which transcripts set out a message's time and speaker, as regular expressions."""

from collections.abc import Callable
from typing import NamedTuple

from bot.parsers import system_messages

_MARKS = (
    f"[{system_messages.MARKS}\u061c\u202a-\u202e\u2066-\u2069?]*+"  # A code page has ? for them.
)
_SPACE = r"[^\S\n]"
_PAD = f"{_SPACE}?{_MARKS}"
_END = rf"(?={_SPACE}*+(?:\n|\Z))"
_WORD = r"[^\W\d_]{1,12}+"

# 20:00, 20.00, 20 h 00 or 8:00:03 PM UTC
_HALF_DAY = r"(?i:[ap]\.?[^\S\n]?m\.?|[صم]|Uhr|[上下中]午|[早晚]上|凌晨|午[前後]|오[전후])"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|GMT|[A-Z]{1,2}[SDE]T)(?:[+-][\d:]{1,5})?)"
_SECONDS = rf":{_MARKS}\d\d(?:[.,]\d{{1,9}})?| min \d\d s"
_HOURS = rf"(?<![\d.])\d\d?(?:(?::|h| h ){_MARKS}\d\d(?:{_SECONDS})?|\.\d\d(?!\.?\d))(?!\d)"
_CLOCK = rf"(?:{_HALF_DAY} ?)?{_HOURS}(?:{_SPACE}?{_HALF_DAY}(?![^\W\d]))?{_ZONE}?"
# 5/1/25, Thu, May 1st 2025 or 1 de mayo de 2025
_DIGIT_DATE = rf"\d{{1,4}}{_MARKS}[./年년-]{_PAD}\d\d?{_MARKS}[./月월-]{_PAD}\d{{1,4}}"
_DATE = (
    rf"(?:{_WORD}[.,]{{0,2}} )?(?:{_DIGIT_DATE}[日일.]?|{_WORD}\.? \d\d?(?:[a-z]{{2}})?,? \d{{4}}"
    rf"|\d\d?\.?(?: de)?[ -]{_WORD}\.?(?: de)?[ -]\d{{2,4}})"
)
# Up to three numbers among any words and then a clock, or a clock and then a date.
_DATED = (
    rf"(?:(?:{_WORD}[.,]{{0,2}} ){{0,2}}(?:\d{{1,8}}+(?:[^\d\n\]:<>]{{1,16}}?|\] ?\[)){{1,3}}"
    rf"(?:{_CLOCK}|(?<= )\d\d?\.\d\d\.\d\d|(?<=\dT)\d{{6}})"
    rf"|{_CLOCK}[, ]{{1,2}}(?:{_DATE}|\d\d?/\d\d?|\d\d? (?:de )?{_WORD}|{_WORD} \d\d?))"
)
_WHEN = rf"(?:{_DATED}|{_CLOCK})"
_SHOWN = rf"(?:{_DATED}|(?:{_WORD}[,'’]? ?){{0,3}}{_CLOCK}|{_DATE})"  # also "Yesterday at 10:00"

# Keys hash the time and the speaker. To cut either differently in the layouts that use these three
# would make a file that was seeded before count twice.
_IRC_TIME = (
    r"[^<\n]{0,32}?\d[:.]\d\d[\d:.,+-]{0,20}+[^\S\n]?(?i:[ap]m|z|utc|[a-z]{1,2}[sde]t)?"
    r"(?: [+-]?\d{4})?[\])]?|\[?\d{4,14}\]?"
)
_WHATSAPP_TIME = (
    rf"{_DIGIT_DATE}[^\d\]\n]{{1,16}}\d\d?(?:[:.]| h )\d\d(?:[:.]\d\d)?[^\d\]\n]{{0,16}}?"
)
_EXPORTER_TIME = r"(?=[^\]\n]{0,60}\d[:.]\d\d)(?:[^\]\d\n]{0,30}\d{1,4}+){4,8}[^\]\d\n]{0,30}"

# A quote opens a group's new subject, unless it holds a nickname.
_BARE = r'[^:"“„«\n\t]'
_NAME = rf'(?P<who>{_BARE}{{1,100}}+|(?:{_BARE}{{1,30}} )?["“„«][^:\s]{{1,20}}["”“»]{_BARE}*+)'
_SHORT_NAME = r"(?P<who>(?!(?:APP|BOT) *\n)[^\s:\[][^:\n\t]{0,59}?)"
_COLON = rf":(?:{_SPACE}|(?=\n)|\Z)"
_OPEN = rf" *+{_MARKS}[\[(<]? ?{_MARKS}"
_CLOSE = rf"{_MARKS}(?: ?[\])>]:?{_SPACE}*+|(?:{_SPACE}*[-–—|;:,])?+{_SPACE}++|(?<=:\d\d)(?=\w))"
_DASH = r"(?: *\n(?:OP|Role icon.*))? *\n? ?— ?"
_AFTER_NAME = (
    rf"{_DASH}|,? +\[| +- | {{2,}}|\t| \(| *\n +|(?<=\S)(?=(?:To|Yester)day at|\d\d/\d\d/\d{{4}})"
    r"|(?:, (?=\d)|(?<![.!?]) *\n(?=\w* ?\d))(?=.*\d:)"
)

# Lines that a program wrote: a new day, a log's own notes, and what Discord adds to a channel.
_DAY_LINE = rf"(?=.*\d{{4}})[-=—#\[ ]*+{_DATE}(?:[ (（,]{{1,2}}{_WORD}[)）]?)?[-=—\] ]*+{_END}"
_LOG_LINE = r"#+ (?:Start|Stop|Log)|--- (?:Log|Day)|Session (?:Start|Close|Time|Ident)|\t?\*{4} "
_DISCORD_LINE = r".*\n(?:APP|BOT| pinned) *\n"
_EXPORTER_LINE = (
    rf"(?:={{62}}|\{{(?:Attachments|Embed|Stickers|Reactions|Forwarded Message)\}}){_END}"
    r"|={10,} *\n(?:Guild: |Exported \d)"
)
_EXPORTER = "DiscordChatExporter text"
EXPORTER_BANNER = r"\A(?:.*\n){0,10}? *={10,} *\nGuild: "


class Layout(NamedTuple):
    """How one kind of transcript sets out its messages. Its patterns match at a line's start."""

    header: str  # opens a message, and has the groups `when` and `who`
    notice: str  # opens a line that the program wrote, which ends the message above it
    tidy: Callable[[str], str] = (
        system_messages.without_any
    )  # gives what a person wrote of a message
    name: str = "chat transcript"
    wraps: bool = True  # whether a message may go on over several lines
    sure: bool = False  # whether only chat has such headers, so that one speaker is enough
    proof: str = r"(?!)"  # found near the top, excuses few messages among many notices


def _in_line(when: str, sure: bool) -> Layout:
    """Return the layout "time speaker: text" for a pattern of times, with any punctuation."""
    start = rf"{_OPEN}(?P<when>(?>{when}))"
    header = rf"{start}{_CLOSE}(?![*=]|-[!-]|<-){_NAME}{_COLON}(?!\u200e)"
    return Layout(header, rf"(?! ){start}|{_DAY_LINE}|{_LOG_LINE}", sure=sure)


def _above(header: str, sure: bool = False) -> Layout:
    """Return the layout in which a header has its line to itself."""
    return Layout(rf"{header}:?{_END}", rf"{_DAY_LINE}|{_DISCORD_LINE}|{_EXPORTER_LINE}", sure=sure)


# [1 May 2025 20:00] Ash above the text. Old versions put Ash first.
EXPORTERS = [
    Layout(
        header, _EXPORTER_LINE, system_messages.without_exporters, _EXPORTER, proof=EXPORTER_BANNER
    )
    for header in (
        rf"{_SPACE}*+\n\[(?P<when>{_EXPORTER_TIME})\] (?P<who>.{{1,100}}?)(?: \(pinned\))?{_END}",
        rf"{_SPACE}*+\n(?P<who>.{{1,100}}?) +\[(?P<when>{_EXPORTER_TIME})\](?: \(pinned\))?{_END}",
    )
]

# 5/1/25, 20:00 - Ash: text, or [5/1/25, 20:00] Ash: text, where a mark opens a notice
WHATSAPP = Layout(
    rf"{_MARKS}(?P<ios>\[{_MARKS})?(?P<when>{_WHATSAPP_TIME})(?(ios)\]|{_SPACE}[-–—]){_SPACE}"
    rf"{_NAME}{_COLON}(?(ios)(?!\u200e|\?\w\w|\?<))",
    rf"{_MARKS}(?:\[{_MARKS}{_WHATSAPP_TIME}\]|{_WHATSAPP_TIME}{_SPACE}[-–—])\s",
    system_messages.without_whatsapps,
    "WhatsApp text",
    sure=True,
    proof=r"\A\s*.*(?:WhatsApp|end-to-end|\u200e)",
)

# The first that fits a file reads it, so the strictest come first.
LAYOUTS = (
    # 20:00 <ash> text. The time may be missing, unless <ash> is a tag or holds a Discord id.
    Layout(
        rf"(?:(?P<when>(?:{_IRC_TIME})(?: #\S+| ?\[[^\]\n]+\]:?)??)(?:{_SPACE}|\|){{0,20}}+| *+)"
        rf"<(?!\d+:\d)[ @+%&~]?(?P<who>[^\s<>]{{1,64}})>:?{_SPACE}"
        rf"(?(when)|(?<!\d{{15}}> )(?!.*</(?P=who)>)(?:\[[\d:]{{4,8}}\] )?)",
        rf"{_IRC_TIME}| *(?:===|---|\*+ |-!-|-->|<--)",
        system_messages.without_ircs,
        "IRC log",
        wraps=False,
        sure=True,
        proof=r"-!-|===|\*\*\*|-->|[Jj]oin|has quit",
    ),
    # :ash!user@host PRIVMSG #channel :text
    Layout(
        r"(?=.* PRIVMSG )(?P<when>.{0,2000}? )??:(?P<who>[^\s!:]++)\S*+ PRIVMSG \S++ :?+(?!\x01)",
        r"(?:.{0,2000}? )??:[^\s:]\S*+ (?:[A-Z]{4,}|\d{3})\b|P[IO]NG ",
        system_messages.without_ircs,
        "IRC log",
        wraps=False,
        proof=" PRIVMSG ",
    ),
    WHATSAPP,
    # 20:00, Ash and text, parted by tabs or bars. WeeChat has an arrow or a star for a notice.
    Layout(
        rf"(?P<when>{_WHEN}) ?(?P<gap>[\t|])(?![-<>*=! ←→▬▶◀]*+[\t|]) *+[@+%&~]?"
        r"(?P<who>[^\t|:\n]{1,100}+)(?P=gap)(?![^\n\t]*+\t.)",
        rf"{_WHEN} ?[\t|]|{_DAY_LINE}|\t\t|{_LOG_LINE}",
        sure=True,
        proof=r"\A\s*\[LINE\]|\t(?:-->|<--|--)\t",
    ),
    # [20:00] [Ash] text, or 20:00 Ash | text
    Layout(
        rf"{_OPEN}(?P<when>(?>{_WHEN})){_CLOSE}(?P<open>[\[(])?{_SHORT_NAME}"
        r"(?(open)[\])]:? |(?: ?[>»|] | [-–—] |：))",
        rf"[\[(]?{_WHEN}|{_DAY_LINE}",
    ),
    _in_line(_DATED, sure=True),
    _in_line(rf"(?:(?<=[\[(])|(?=\d+:\d\d:\d\d)){_CLOCK}", sure=True),
    _in_line(rf"{_CLOCK}|\d{{10,13}}(?:\.\d+)?|{_DATE}", sure=False),
    # Ash [20:00]: text, Ash 20:00: text, or Ash | 20:00 | text
    Layout(
        rf"\[?{_SHORT_NAME}\]?(?P<gap>,? [\[(]| [-|] |\t)?(?(gap)| )(?P<when>(?>{_WHEN}|{_DATE}))"
        r"(?:: |(?(gap)(?:[\])]:? |(?P=gap))|(?!)))(?=\S)",
        _DAY_LINE,
    ),
    # Ash, [5/1/25 20:00] or Ash — Today at 20:00 above the text, as copied from a window
    _above(rf"{_SHORT_NAME}(?:,? +\[|{_DASH})(?=.*\d:)(?P<when>{_SHOWN})\]?", sure=True),
    _above(rf"(?!{_DATE}){_SHORT_NAME}(?:{_AFTER_NAME})(?P<when>{_SHOWN})[\])]?"),
    # 5/1/25 20:00 Ash above the text
    _above(rf"\[?(?P<when>(?>{_WHEN}))(?:{_SPACE}*\n|{_CLOSE}){_SHORT_NAME}"),
)

# What no layout reads, though it may be chat: a time and then a word, unless the time numbers a
# verse or a song's line; a word and then a time; or a name, a text and then a time.
# The group `mark` is punctuation that sets the word apart.
LOOK_ALIKES = (
    rf"[^\w\n]*+(?!\d:\d\d [^AP]|\d\d:\d\d\.\d)(?P<when>(?>{_WHEN}))[^\w\n]++(?P<who>\w\w+)"
    r"(?P<mark> ?[^\w\s'’.,!?-]|\t)?",
    rf"[^\w\n]*+(?P<who>\w\w+)(?P<mark> ?[^\w\n ])[^\w\n]*+(?P<when>{_WHEN})",
    rf"(?P<who>\w[\w ]{{0,30}})(?P<mark>:.*[\[(]|:?\n.+\n)(?=.*\d:)(?P<when>{_WHEN})[\])]?{_END}",
)
