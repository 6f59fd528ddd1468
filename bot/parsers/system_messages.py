"""What chat programs write in the place of a message, or add to one, and how to take it out."""

import re
from functools import cache
from unicodedata import normalize

MARKS = "\u200e\u200f\ufeff"  # invisible, and scattered through WhatsApp's exports
MARK = re.compile(f"[{MARKS}]")
_compiled = cache(re.compile)  # Long patterns take milliseconds each, and few files need them.

MESSENGER = (
    r".{1,60} (sent (an attachment|a (photo|video|link|sticker|GIF|voice message|live location))"
    r"|(left|joined|created) the (group|call|video chat)|started an? (audio |video )?(call|chat)"
    r"|(added|removed) .{1,60} (to|from) the group|changed the (group photo|theme( to .*)?)"
    r"|named the group .*|set (\w+ (own )?nickname|the (nickname for .*|emoji)) to .*"
    r"|(shared a (story|post|reel)|unsent a message|pinned a message))\."
    r"|(.{1,60} l|L)iked a message|(.{1,60} r|R)eacted \S{1,12} to your message"
    r"|You are now connected on Messenger\.?"
)
_EXPORTER = (
    r"(Pinned a message|Joined the server|Left the group|Started a thread"
    r"|(Added|Removed) (a recipient|.{1,40} (to|from) the group)"
    r"|Started a call( that lasted [\d,.\s]+ minutes)?|Changed the channel (name|icon))\."
    r"|Changed the channel name: .*"
)
_LOST_MENTION = re.compile(r"(?<!\w)(@Unknown|#deleted-channel|@deleted-role)(?![\w-]) ?")
_IRC_CODES = re.compile(r"\x03(?:\d\d?(?:,\d\d?)?)?|[\x02\x0f\x11\x16\x1d\x1e\x1f]")
_UNDECODED = re.compile("[\udc80-\udcff]")

_DELETED = (
    "This message was deleted( by (an )?admin.*)?|You deleted this message( as admin)?"
    "|Se eliminó este mensaje|Eliminaste este mensaje|Este mensaje fue eliminado"
    "|Mensagem (apagada|eliminada)|Es[ts]a mensagem foi (apagada|eliminada)"
    "|(Você apagou|Apagou|Eliminou) es[ts]a mensagem"
    "|Diese Nachricht wurde gelöscht|(Du hast|Sie haben) diese Nachricht gelöscht"
    "|Ce message a été supprimé|Vous avez supprimé ce message"
    "|Questo messaggio è stato eliminato|Hai eliminato questo messaggio"
    "|Dit bericht is verwijderd|(Je hebt|U hebt|U heeft) dit bericht verwijderd"
    "|Ta wiadomość została usunięta|Usunięto (tę )?wiadomość|Bu mesaj silindi|Bu mesajı sildiniz"
    "|(Данное|Это) сообщение (было )?удалено|Вы удалили (данное|это) сообщение"
    "|Pesan ini (telah )?dihapus|Anda (telah )?menghapus pesan ini"
    "|تم حذف هذه الرسالة|(لقد|أنت) حذفت هذه الرسالة|הודעה זו נמחקה|מחקת את ההודעה הזו"
    "|(यह|ये|इस|आपने (यह|इस)) (मैसेज|संदेश) (को )?(डिलीट कर|हटा|मिटा) दिया( गया)?( है| था)?"
    "|このメッセージは削除されました|(这条|此)消息已被?删除|此訊息已被?刪除|삭제된 메시지입니다"
    "|Det här meddelandet (raderades|har raderats)|Denne (besked blev|meldingen ble) slettet"
    "|Це повідомлення видалено|Tin nhắn này đã bị xóa|Mesej ini telah dipadam"
)
_MISSED = (
    "Missed (group )?(voice|video) call|(Llamada( de voz)?|Videollamada) perdida"
    "|Chamada de (voz|vídeo) perdida|Verpasster (Sprach|Video)anruf|Appel (vocal|vidéo) manqué"
    "|(Chiamata vocale|Videochiamata) persa|Gemiste (spraak|video)oproep"
    "|Пропущенный (аудио|видео)звонок|Esperando (este|el) mensaje|Aguardando (esta )?mensagem"
)
_ATTACHED = (
    "file attached|archivo adjunto|arquivo anexado|ficheiro anexado|Datei angehängt|fichier joint"
    "|file allegato|bestand bijgevoegd|файл добавлен|dosya ekli|file terlampir|الملف مرفق"
    "|plik załączony|bifogad fil|tệp đính kèm|קובץ מצורף|ファイル添付|文件附件"
)
_EDITED = "edit|edyt|bearbeitet|modifi|bewerkt|düzenlendi|redig|uprav|измен|реда[кг]"
_EDITED += "|تعديل|נערכה|एडिट|編[集輯]|编辑|수정|편집"
_PLACEHOLDER = (
    rf"(?m)(?:{_DELETED}|{_MISSED})[.。।]?$|null$|<(?=[^<>]*[^!-~])[^\W\d][^<>\n]{{2,60}}>$"
    rf"|<[\w ]{{2,20}}: .*\.\w+ ?>|[A-Z]{{3}}-\d{{8}}-WA\d+\.\w* \(.*\)$|.* \((?:{_ATTACHED})\)$"
    r"|(?i:image|video( note)?|audio|sticker|GIF|Contact card|.* document) omitted$"
    r"|(?:POLL|ENCUESTA|ENQUETE|UMFRAGE|SONDAGE|SONDAGGIO) ?:$(?s:.*)|\S+\.\w{3,4} <\w+>$"
    r"|(?:image|vidéo|audio) absente?$|(?:изображение|видео|аудиофайл) отсутствует$"
    r"|\w+ (?:weggelassen|omitid[oa]|ocultad[oa]|weggelaten|omess[oa])$|\[(?:Sticker|Photo)\]$"
    r"|Waiting for this message.*|[^\W\d]+ ?: https://maps\..*|location: https://.*"
    r"|live location shared$|Messages (?:and calls|to this \w+) are .*end-to-end encrypt.*"
)
_SUFFIX = rf" (?:<(?=[^<>]*[^!-~])[^<>]*(?:{_EDITED})[^<>]*>|\u200e(?:<[^<>]*>|\w+ omitted))$"
# LINE's and Telegram's [Sticker] in any language, LINE's calls, and what Discord shows with a post.
_LABEL = (
    r"(?m)^(?:\[(?![a-z])[^\]\n]{1,100}\]|☎.*|Image|GIF|Attachment file type: .*)$\n?| ?\(edited\)$"
    r"|(?<=\n)\d\d?:\d\d(?: [AP]M)?\n|^\[(?:Contact|Albums?|Notes?|File|Location)\] .*"
)


def without_lost_mentions(text: str) -> str:
    """Return a text without DiscordChatExporter's stand-ins for users, channels and roles."""
    return _LOST_MENTION.sub("", text).strip() if "@Unk" in text or "deleted-" in text else text


def without_exporters(text: str) -> str:
    """Return what a person wrote of a message in DiscordChatExporter's CSV or text."""
    return "" if _compiled(_EXPORTER).fullmatch(text) else without_lost_mentions(text)


def without_ircs(text: str) -> str:
    """Return an IRC message without its codes for colour, or "" if it could not be decoded."""
    if text.isprintable():
        return text
    return "" if _UNDECODED.search(text) else _IRC_CODES.sub("", text).strip()


def without_whatsapps(text: str) -> str:
    """Return what a person wrote of a WhatsApp message, which may be an attachment's caption."""
    if "<" in text or not text.isascii():
        lines = (_compiled(_SUFFIX).sub("", line) for line in text.split("\n"))
        text = "\n".join(MARK.sub("", line).rstrip() for line in lines).strip()
        text = "" if _compiled(_PLACEHOLDER).fullmatch(normalize("NFKC", text)) else text
    placeholder = _compiled(_PLACEHOLDER).match(text)
    return text[placeholder.end() :].strip() if placeholder else text


def without_any(text: str) -> str:
    """Return what a person wrote of a message from a program that is not known."""
    if "\n" in text and text[0] == text[-1] == '"':  # LINE quotes a message of several lines.
        text = text[1:-1].replace('""', '"')
    text = _compiled(_LABEL).sub("", without_ircs(text)).strip()
    return without_whatsapps(without_exporters(text))
