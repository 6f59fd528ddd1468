"""One conversation as many programs write it, and texts that only resemble a transcript."""

from tests.parsers.files import RULE

TALK = [
    ("Ash", "who has the spare oar"),
    ("Elm", "look: it is by the door, très sec"),
    ("Ash", "back at 10:30 then"),
    ("Oak", "count me in"),
    ("Elm", "good"),
]
SAID = [text for _, text in TALK]

# Each is what stands above the messages, and one message: {m} is a minute, {n} a name, {t} a text.
LAYOUTS = {
    "WhatsApp, US": ("", "5/1/25, 8:{m}\u202fPM - {n}: {t}"),
    "WhatsApp, German of 2015": ("", "01.05.15, 8:{m} nachm. - {n} Tanne: {t}"),
    "WhatsApp, Finnish": ("", "1.5.2025 klo 20.{m} - {n}: {t}"),
    "WhatsApp, Indonesian": ("", "01/05/25 20.{m} - {n}: {t}"),
    "WhatsApp, Quebec": ("", "2025-05-01, 20 h {m} - {n}: {t}"),
    "WhatsApp, Quebec iOS of 2015": ("", "15-05-01 20 h {m} min 03 s: {n}: {t}"),
    "WhatsApp, French of 2013": ("", "20h{m}, 1 mai - {n}: {t}"),
    "WhatsApp, Brazilian of 2013": ("", "20:{m}, 1 de mai - {n}: {t}"),
    "WhatsApp, marks everywhere": ("", "[\u200e1.\u200e5.\u200e25, 20:\u200e{m}] {n}: {t}"),
    "WhatsApp, isolated numbers": ("", "\u20661/5/25\u2069, \u206620:{m}\u2069 - {n}: {t}"),
    "WhatsApp, marks lost to a code page": (
        "?[5/1/25, 8:00:00?PM] Ash: ?image omitted\n",
        "[5/1/25, 8:{m}:03?PM] {n}: {t}\n?[5/1/25, 8:{m}:09?PM] {n}: ?sticker omitted",
    ),
    "WhatsApp, Hungarian": ("", "2025. 05. 01. 20:{m} - {n}: {t}"),
    "WhatsApp, Bulgarian": ("", "1.05.25 г., 20:{m} ч. - {n}: {t}"),
    "WhatsApp, Chinese": ("", "2025/5/1 晚上8:{m} - {n}: {t}"),
    "WhatsApp, Vietnamese": ("", "20:{m}, 01/05/2025 - {n}: {t}"),
    "WhatsApp, Arabic": ("", "\u200f١\u200f/٥\u200f/٢٠٢٥، ٨:{m} م - {n}: {t}"),
    "WhatsApp, Persian": ("", "۱۴۰۴/۲/۱۱،\u200f ۲۰:{m} - {n}: {t}"),
    "WhatsApp, Arabic iOS": ("", "\u200f[\u200f١\u200f/٥\u200f/٢٠٢٥، ٨:{m}:٠٣ م] {n}: {t}"),
    "WhatsApp, French iOS": ("", "[01/05/2025 20:{m}:03] ~\u202f{n} : {t}"),
    "WhatsApp, phone numbers": ("", "[5/1/25, 20:{m}:03] \u202a+1 555 {n}\u202c: {t}"),
    "WhatsApp, iOS of 2015": ("", "01/05/15 20:{m}:03: {n}: {t}"),
    "WhatsApp, Dutch iOS of 2015": ("", "01-05-15 20.{m}.03: {n}: {t}"),
    "WhatsApp, Android of 2014": ("", "8:{m}pm, 1 May - {n}: {t}"),
    "WhatsApp, month in words": ("", "May 1, 2014, 8:{m} PM - {n}: {t}"),
    "WhatsApp, no year": ("", "1 de may., 20:{m} - {n}: {t}"),
    "WhatsApp, copied on a phone": ("", "[5/1, 8:{m} PM] {n}: {t}"),
    "WhatsApp, copied on the web": ("", "[8:{m} p. m., 1/5/2025] {n}: {t}"),
    "irssi": ("--- Log opened Thu May 01 20:00:00 2025\n", "20:{m} <@{n}> {t}"),
    "ZNC": ("[20:00:00] *** Joins: Ash (a@host)\n", "[20:{m}:03] <{n}> {t}"),
    "HexChat": ("**** BEGIN LOGGING AT Thu May  1 20:00\n\n", "May 01 20:{m}:03 <{n}>\t{t}"),
    "IRC without times": ("* Ash has joined #boats\n* Elm has joined #boats\n", "<{n}> {t}"),
    "IRC, indented": ("", "    < {n}> {t}"),
    "IRC, time after the nick": ("", "<{n}> [20:{m}] {t}"),
    "IRC with a time zone": ("", "Thu May  1 20:{m}:03 CET 2025 <{n}> {t}"),
    "TeamSpeak": ("", '<20:{m}:03> "{n}": {t}'),
    "Twitch, copied": ("", "8:{m}{n}: {t}"),
    "IRC with a channel": ("", "[2025-05-01 20:{m}:03] #boats <{n}> {t}"),
    "raw IRC": (
        ":irc.example 001 Ash :Welcome\n:Elm!e@host JOIN #boats\nPING :irc.example\n"
        ":Elm!e@host PRIVMSG #boats :\x01ACTION waves\x01\n",
        ":{n}!u@host PRIVMSG #boats :{t}",
    ),
    "raw Twitch": ("", "@emotes=25:0-4;tmi-sent-ts=17{m} :{n}!u@tmi.example PRIVMSG #boats :{t}"),
    "Minecraft": (
        "[20:00:00] [Server thread/INFO]: Ash joined the game\n",
        "[20:{m}:03] [Server thread/INFO]: <{n}> {t}",
    ),
    "WeeChat": (
        "2025-05-01 20:00:00\t-->\tAsh has joined\n2025-05-01 20:00:00\t *\tElm waves\n",
        "2025-05-01 20:{m}:03\t+{n}\t{t}",
    ),
    "WeeChat, copied": ("20:00:00  --> | Ash has joined\n", "20:{m}:03  {n} | {t}"),
    "Chatterino": ("# Start logging at 2025-05-01 20:00:00 UTC\n", "[20:{m}:03]  {n}: {t}"),
    "Twitch archive": ("", "[2025-05-01 20:{m}:03 UTC] #boats {n}: {t}"),
    "Twitch video": ("", "[0:{m}:03] {n}: {t}"),
    "YouTube replay": ("", "1:{m} | {n}: {t}"),
    "Pidgin": ("Conversation with Elm at Thu 01 May 2025 (xmpp)\n", "(08:{m}:03 PM) {n}: {t}"),
    "Skype": ("", "[5/1/2025 8:{m}:03 PM] {n} Rowan: {t}"),
    "Zoom": ("", "20:{m}:03\t From  {n}  to  Everyone : {t}"),
    "Zoom, two lines": ("", "2025-05-01 20:{m}:03 From {n} to Everyone:\n\t{t}"),
    "Zoom recording": ("", "00:{m}:03\t{n}:\t{t}"),
    "LINE": (
        "[LINE] Chat history in Boats\nSaved on: 01/05/2025, 21:00\n\nThu, 01/05/2025\n",
        "8:{m}PM\t{n}\t{t}",
    ),
    "LINE, Japanese": (
        "[LINE] 舟のトーク履歴\n保存日時：2025/05/01 21:00\n\n"
        "2025/05/01(木)\n20:00\tAsh\t[スタンプ]\n",
        "20:{m}\t{n}\t{t}\n\n2025/05/02(金)",
    ),
    "LINE, Chinese": ("2025/05/01（四）\n", "下午08:{m}\t{n}\t{t}\n\n2025/05/02（五）"),
    "KakaoTalk": ("2025년 5월 1일 목요일\n", "2025년 5월 1일 오후 8:{m}, {n} : {t}"),
    "KakaoTalk, desktop": ("", "[{n}] [오후 8:{m}] {t}\n-------- 2025년 5월 2일 금요일 --------"),
    "QQ": ("", "2025-05-01 20:{m}:03 {n}(10001)\n{t}\n"),
    "iMessage": ("", "May 01, 2025  8:{m}:03 PM\n{n}\n{t}\n"),
    "Telegram": ("", "{n} Rowan, [01.05.2025 20:{m}]\n{t}\n"),
    "Telegram, old": ("", "{n}, [01.05.18 20:{m}]\n[In reply to Yew]\n{t}\n"),
    "Telegram, macOS": ("", "{n}, [1 May 2025 at 8:{m}:03\u202fPM]:\n{t}\n"),
    "Discord": ("", "{n} — Today at 8:{m} PM\n{t}"),
    "Discord, dated": ("", "{n} — 01/05/2025 20:{m}\n{t} (edited)\nImage"),
    "Discord, German": ("", "{n} — gestern um 20:{m} Uhr\n{t}"),
    "Discord, role icons": ("", "{n}\n — 5/1/25, 8:{m} PM\n{t}"),
    "Discord, French": ("", "{n} — Aujourd’hui à 20:{m}\n{t}"),
    "Discord, Chinese": ("", "{n} — 今天20:{m}\n{t}"),
    "Discord, a forum": ("", "{n}\nOP\n — 8:{m} PM\n{t}"),
    "Discord with a bot": ("", "{n} — 8:{m} PM\n{t}\nDice\nAPP\n — 8:{m} PM\nYou rolled 4"),
    "Discord, days only": ("", "{n} — 05/01/2021\n{t}"),
    "Discord of 2017": ("", "{n} - Last Friday at 8:{m} PM\n{t}"),
    "Discord of 2019": ("", "{n}Yesterday at 8:{m} PM\n{t}"),
    "Discord, compact": ("", "[8:{m} PM]{n}: {t}"),
    "Slack": ("", "{n} Rowan\n  8:{m} PM\n{t}"),
    "Slack, old": ("", "{n} [8:{m} PM]\n{t}\n"),
    "Teams": ("", "[5/1 8:{m} PM] {n} Rowan\n{t}\n"),
    "DiscordChatExporter": (
        f"{RULE}\nGuild: Boats\nChannel: dock\n{RULE}\n\n",
        "[01-May-25 08:{m} PM] {n}: rower\n{t}\n\n{{Reactions}}\n👍\n",
    ),
    "DiscordChatExporter of 2018": (
        f"{RULE[:48]}\nGuild: Boats\nChannel: dock\nMessages: 5\n{RULE[:48]}\n\n",
        "{n}#0001 [01-May-18 08:{m} PM]\n{t}\n",
    ),
    "DiscordChatExporter, no banner": ("", "[01-May-18 08:{m} PM] {n}#0001\n{t} @Unknown\n"),
    "a log level": ("", "2025-05-01 20:{m}:03 [INFO] {n}: {t}"),
    "two pairs of brackets": ("", "[2025-05-01] [20:{m}:03] {n}: {t}"),
    "name first, bare": ("", "{n} 2025-05-01 20:{m}: {t}"),
    "name first, bars": ("", "{n} | 2025-05-01 20:{m} | {t}"),
    "name above the time": ("", "{n}\n1 May 2025, 20:{m}\n{t}\n"),
    "ISO time": ("", "2025-05-01T20:{m}:03.120+02:00 {n}: {t}"),
    "Unix time": ("", "17461296{m} {n}: {t}"),
    "bare time": ("", "20:{m} {n}: {t}"),
    "date alone": ("", "[2025-05-01] {n}: {t}"),
    "semicolon": ("", "01.05.2025 - 20:{m}:03; {n}: {t}"),
    "bars": ("", "2025-05-01 20:{m} | {n} | {t}"),
    "dashes": ("", "2025-05-01 20:{m} - {n} - {t}"),
    "brackets": ("", "[20:{m}] [{n}] {t}"),
    "name first": ("", "{n} (2025-05-01 20:{m}): {t}"),
    "name first, brackets": ("", "{n} [20:{m}]: {t}"),
    "weekday": ("", "Thu, 1 May 2025 20:{m}:03 GMT - {n}: {t}"),
}

_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_DEEDS = [
    "Rowed to the island.",
    "Note: buy rope.",
    "Mended the sail.",
    "Rain all day.",
    "I slept late.",
    "I wrote to Elm.",
    "Painted the hull.",
]

NOT_CHAT = {
    "a play": "ACT 1. SCENE 2.\nASH: Who goes there?\nELM: A friend.\nASH: At 10:30?\nELM: Aye.",
    "numbered verse": "1:9 And the tide went out.\n1:10 And Ash said: Let us row.\n"
    "1:11 And Elm said: Not yet.\n1:12 And the oars lay dry.\n1:13 And night came.",
    "a diary": "\n".join(f"0{d}/05/2025 {deed}" for d, deed in enumerate(_DEEDS, 1)),
    "a diary with times": "\n".join(f"2025-05-0{d} 08:15 {x}" for d, x in enumerate(_DEEDS, 1)),
    "a diary with dashes": "\n".join(f"5/{d}/25, 08:15 - {x}" for d, x in enumerate(_DEEDS, 1)),
    "a diary with headings": "\n".join(
        f"{_DAYS[d % 7]}, {d} May 2025\n{_DEEDS[d % 7]}" for d in range(1, 22)
    ),
    "a diary with timed headings": "\n".join(
        f"{_DAYS[d % 7]}, {d} May 2025, 21:30\n{_DEEDS[d % 7]}" for d in range(1, 22)
    ),
    "a diary by weekday": "\n".join(
        f"{d}.05.2025 {_DAYS[d % 7]}: {_DEEDS[d % 7]}" for d in range(1, 22)
    ),
    "a diary with titles": "\n".join(f"[0{d}/05/2025 21:00] Day {d}\nWe rowed." for d in range(9)),
    "a diary by place": "Bergen — 1 May 2025\nWe rowed.\nOslo — 9 May 2025\nWe rested.",
    "a diary by the hour": "2025-05-01 08:00 Woke early\n2025-05-01 12:10 Had soup\n"
    "2025-05-02 09:20 Woke late\n2025-05-02 13:05 Had bread\n2025-05-03 07:41 Woke cold",
    "a diary by time of day": "1.5.2025 Morning: fog\n1.5.2025 Evening: sun\n"
    "2.5.2025 Morning: rain\n2.5.2025 Evening: wind",
    "a diary with colons": "1 May 2025, 21:00 - A long day: we rowed for miles.\n"
    "2 May 2025, 22:10 - One thought: buy rope.",
    "a German diary": "Montag, 5.5.2025\nRegen.\nFreitag, 9.5.2025\nSonne.\n"
    "Montag, 12.5.2025\nNebel.\nFreitag, 16.5.2025\nWind.",
    "a song": "[00:12.00] the night is long\n[00:15.30] the lake is wide\n"
    "[00:18.00] and we row on\n[00:21.00] and on",
    "chat that opens with times": "10:30 is fine\n11:00 is better\n11:30 works\n12:00 works too",
    "a timetable": "09:00 Welcome: coffee\n10:00 Knots: a primer\n12:00 Lunch\n13:00 Race: heats",
    "chat about times": "10:30 works for me\nor 11:00?\n11:00 then: bring oars\n9:15 is too early\n"
    "ok (10:30)\nsee you - 10:30\nthe 10:30 bus is late",
    "chat with pasted lines": "look at this\nwhat\n5/1/25, 08:00 - Ash: hi\n"
    "5/1/25, 08:01 - Elm: ho\nso what\nnothing\nok\nbye\nsee you",
    "chat with hearts": "<3 you all\n<3\n<grin> that was me\nsame\nnight",
    "chat with mentions": "<@810000000000000001> hi\n<@810000000000000002> ho\nbye",
    "tags": "<li> oars </li>\n<li> rope </li>",
    "scores": "2:10 at half time\nwe lost 3:12\n1:15 last week\nsad",
    "a changelog": "1.10 Fixed: the oar\n1.11 Added: a sail\n1.12 Removed: the leak",
}


def written(name, talk=TALK):
    """Return a conversation in one of the layouts."""
    top, message = LAYOUTS[name]
    lines = (message.format(m=10 + i % 50, n=who, t=text) for i, (who, text) in enumerate(talk))
    return top + "\n".join(lines) + "\n"
