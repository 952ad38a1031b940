"""Splitting a mail into what its writer wrote, and the earlier mail that it quotes or forwards."""

import re
from typing import NamedTuple

from nearshot.data.signatures import MAX_SIGNATURE_LINES, strip_signature

_MAX_MARKER_LENGTH = 300
"""No longer line introduces a quotation. This also bounds the time that a pattern can take."""
_MAX_ATTRIBUTION_LINES = 3
_MAX_HEADER_LINES = 24

_WROTE = (
    "wrote|writes|schrieb|a écrit|escribió|ha scritto|escreveu|schreef|skrev|kirjoitti|napisał"
    "|napsal|írta|a scris|έγραψε|yazdı|пишет|писал|написал|写道"
)
_ATTRIBUTION_START = re.compile(r"(?:on|am|le|el|il|em|op|den|på|w dniu|dne|pe) ", re.IGNORECASE)
_VERB = re.compile(rf"(?<![a-z])(?:{_WROTE})", re.IGNORECASE)
_ADDRESS = re.compile(r"\w@[\w-]+\.\w")
_TIME = re.compile(r"\d[:h]\d\d|\d\.\d\d\b")
_FULL_DATE = re.compile(r"\d[/.-]\d\d?[/.-]\d|\b\d\d?\b.{1,16}\b(?:19|20)\d\d\b")

_FORWARDED = (
    "forwarded message|forwarded by .{1,100}|weitergeleitete nachricht|message transféré"
    "|mensaje reenviado|messaggio inoltrato|mensagem encaminhada|doorgestuurd bericht"
)
_ORIGINAL = (
    "original message|original e?-?mail|reply message|ursprüngliche nachricht|original-?nachricht"
    "|message d['’]origine|message original|mensaje original|messaggio originale|mensagem original"
    "|oorspronkelijk bericht|ursprungligt meddelande|oprindelig meddelelse|opprinnelig melding"
    "|wiadomość oryginalna|исходное сообщение"
)
_FORWARD_MARKER = re.compile(
    rf"-{{2,}}+ ?(?:{_FORWARDED}) ?-{{2,}}.*|(?:begin forwarded message|début du message réexpédié"
    r"|anfang der weitergeleiteten nachricht|inicio del mensaje reenviado) ?:",
    re.IGNORECASE,
)
_REPLY_MARKER = re.compile(
    rf"[-_=*]{{2,}}+ ?(?:{_ORIGINAL}) ?[-_=*]{{2,}}.*|(?:{_ORIGINAL}):?"
    r"|\W*+(?:(?:please|to reply|type|write|enter|your|do not|don't|reply|respond|response),? )+"
    r"(?:above|below) this line(?: to [\w ]{1,40})?\W*",
    re.IGNORECASE,
)
_RULE = re.compile(r"[-_=*]{5,}")

_HEADER_NAMES = {
    "from": "from von de da van från fra od от lähettäjä",
    "sent": "sent gesendet envoyé enviado enviada inviato verzonden skickat sendt wysłano "
    "отправлено lähetetty",
    "date": "date datum fecha data dato дата",
    "to": "to an à a para aan till til do кому vastaanottaja",
    "subject": "subject betreff objet asunto oggetto assunto onderwerp ämne emne temat тема aihe",
    "other": "cc bcc kopie reply-to importance attachments priority message-id",
}
_HEADER_ROLES = {name: role for role, names in _HEADER_NAMES.items() for name in names.split()}
_HEADER = re.compile(r"\*{0,2}([\w-]{1,14})(?: el| em)?\s?:\*{0,2}(.*)")
_MAIL_HEADER_SETS = ({"sent", "subject"}, {"sent", "to"}, {"date", "to", "subject"})
"""What must follow "From:". A journey or a contact form has fewer of these than a mail has."""
_REPLY_PREFIX = re.compile(r"(?:re|aw|sv|antw|r)\s?:", re.IGNORECASE)
_FORWARD_PREFIX = re.compile(r"(?:fwd?|wg|tr|rv|doorst|enc)\s?:", re.IGNORECASE)
_RAW_HEADER = re.compile(r"([A-Za-z][\w-]{0,40}):(.*)")
_MIN_RAW_HEADERS = 4

_PROMPT_OR_COMPARISON = re.compile(
    r">>> |>[^\s>\w]|>\d|> ?[$€£=]?\d\S*(?: \S+)?\Z|.*(?:<-|\w\(|[{}]|\w = \S| --?[a-z])"
)
"""A line that starts with ">" and is no quotation: ">>> f(x)", ">_<" or "> 5 years"."""
_MENU_STEP = re.compile(r"> ?(?!Hi\b|Hello\b|Dear\b)[A-Z]\w+(?: \w+)?")
_LEAD_IN = re.compile(r"(?::|\b(?:error|exception|warning|output|says|following))\Z", re.IGNORECASE)
"""The end of a line by which a writer makes the quotation below a part of the message."""

_ENGLISH_ATTRIBUTION = r"On (?:[A-Z][a-z]{2,8},? ){0,2}\d.{5,25}?\d:\d\d.{1,100}? wrote:"
_JOINED_MARKER = re.compile(
    rf"(?<=\S)[ \t]++(?:(?=-{{2,}}+ ?(?i:{_ORIGINAL}|forwarded message) ?--"
    r"|From: [^:]{1,100} Sent: (?=.{0,300}?(?:\d:\d\d| Subject: ))"
    r"|(?:Kind|Best|Warm) [Rr]egards, [A-Z]"
    r"|This e-?mail (?:and|is) [^.]{0,80}confidential"
    r"|(?:Sent from my (?:iPhone|iPad)|Get Outlook for (?:iOS|Android))(?:\s*+\Z| On | >))"
    rf"|(?P<attribution>{_ENGLISH_ATTRIBUTION}))"
)
_JOINED_QUOTATION = re.compile(rf"(?m)^[ \t]*+({_ENGLISH_ATTRIBUTION})[ \t]++(?=\S)")
"""An attribution that has the quotation on its own line, as Yahoo's does."""
_JOINED_HEADER = re.compile(r" (?=(?:Sent|To|Cc|Subject): )")


class Thread(NamedTuple):
    """A mail's lines, split by who wrote them, without headers and lines such as "... wrote:"."""

    own_lines: list[str]
    quoted_lines: list[str]
    """The earlier mail, with one level of ">" taken off."""
    is_forward: bool


def restore_line_breaks(text: str) -> str:
    """Break a mail that an export put on one line, before the surest marks of its parts."""
    if "\n" in text:
        return _JOINED_QUOTATION.sub(r"\1\n", text) if "wrote:" in text else text
    text = _JOINED_MARKER.sub(lambda mark: f"\n{mark['attribution']}\n" if mark[1] else "\n", text)
    own, separator, quoted = text.partition("\nFrom: ")
    return own + separator + _JOINED_HEADER.sub("\n", quoted)


def drop_raw_headers(lines: list[str]) -> list[str]:
    """Return a mail's lines with only its subject in place of any block of headers at its top.

    They may come in any order, and under any names, as long as one gives the sender's address.
    """
    stop = next((index for index, line in enumerate(lines) if not line.strip()), len(lines))
    matches = [_RAW_HEADER.fullmatch(line) for line in lines[:stop] if not line[0].isspace()]
    headers = {match[1].lower(): match[2].strip() for match in matches if match}
    is_mail = "@" in headers.get("from", "") and {"to", "subject"} <= headers.keys()
    if not (is_mail and all(matches) and len(headers) >= _MIN_RAW_HEADERS and stop < len(lines)):
        return lines
    return [_select_own_subject(headers["subject"]), *lines[stop:]]


def _select_own_subject(subject: str) -> str:
    """Return a mail's subject, or "" for that of a reply, which someone else wrote."""
    return "" if _REPLY_PREFIX.match(subject) else subject


def split_thread(lines: list[str]) -> Thread:
    """Split a mail's lines into its writer's own and those of the mail that it quotes or forwards.

    Lines that start with ">" may stand above, below or among the writer's. A quotation without
    those marks runs from its header to the end.
    """
    own: list[str] = []
    quoted: list[str] = []
    is_reply = False
    is_in_code = False
    index = 0
    while index < len(lines):
        line = lines[index].strip()
        is_in_code ^= line.count("```") == 1
        if not line or is_in_code:
            own.append(lines[index])
            index += 1
        elif line.startswith(">"):
            stop = _find_quotation_end(lines, index)
            unquoted = [_unquote(line) for line in lines[index:stop]]
            if _FORWARD_MARKER.fullmatch(unquoted[0].strip()[:_MAX_MARKER_LENGTH]):
                return Thread(own, unquoted + lines[stop:], is_forward=True)
            if is_reply or _is_quoted_reply(lines, index, stop):
                is_reply = True
                quoted += unquoted
            else:
                own += lines[index:stop]
            index = stop
        elif n_lines := _count_attribution_lines(lines, index):
            is_reply = True
            index = _skip_blank_lines(lines, index + n_lines)
            if index < len(lines) and not lines[index].lstrip().startswith(">"):
                return Thread(own, quoted + lines[index:], is_forward=False)
        elif (earlier := _read_earlier_mail(lines, index)) is not None:
            is_forward = bool(_FORWARD_MARKER.fullmatch(line[:_MAX_MARKER_LENGTH]))
            is_forward = is_forward or bool(_FORWARD_PREFIX.match(earlier[0]))
            return Thread(own, quoted + earlier, is_forward)
        else:
            own.append(lines[index])
            index += 1
    return Thread(own, quoted, is_forward=False)


def _unquote(line: str) -> str:
    """Return a line without its first ">", if it starts with one."""
    stripped = line.lstrip()
    return stripped[1:].removeprefix(" ") if stripped.startswith(">") else line


def _skip_blank_lines(lines: list[str], index: int, step: int = 1) -> int:
    """Return the first position from `index` on, in steps of `step`, that has no blank line."""
    while 0 <= index < len(lines) and not lines[index].strip():
        index += step
    return index


def _find_quotation_end(lines: list[str], start: int) -> int:
    """Return the position after the run of lines with ">", or blank, that begins at `start`."""
    stop = start
    while (index := _skip_blank_lines(lines, stop)) < len(lines):
        if not lines[index].lstrip().startswith(">"):
            break
        stop = index + 1
    return stop


def _is_quoted_reply(lines: list[str], start: int, stop: int) -> bool:
    """Return whether the lines with ">" from `start` to `stop`, which name no writer, quote a mail.

    They do not if they are code, or if the writer shows them as part of the message: after a
    lead-in such as "It says:", or as one line in the midst of it.
    """
    opening = [_unquote(line) for line in lines[start : min(stop, start + _MAX_HEADER_LINES)]]
    if _count_attribution_lines(opening, 0) or _read_earlier_mail(opening, 0) is not None:
        return True
    shown = [line.strip()[:_MAX_MARKER_LENGTH] for line in lines[start:stop] if line.strip()]
    if 2 * sum(bool(_PROMPT_OR_COMPARISON.match(line)) for line in shown) > len(shown):
        return False
    before = _skip_blank_lines(lines, start - 1, step=-1)
    if before < 0:
        return True
    if _LEAD_IN.search(lines[before].rstrip()[-_MAX_MARKER_LENGTH:]):
        return False
    # Steps through a menu follow their sentence at once, and are no sentences themselves.
    if before == start - 1 and _MENU_STEP.fullmatch(shown[0]):
        return False
    if len(shown) > 1:
        return True
    return len(lines) - stop <= MAX_SIGNATURE_LINES and not strip_signature(lines[stop:])


def _count_attribution_lines(lines: list[str], start: int) -> int:
    """Return how many lines from `start` make up an "On ..., A. Writer wrote:", or 0 if none do."""
    first = lines[start].strip("- \t")
    has_usual_start = bool(_ATTRIBUTION_START.match(first))
    # Only a line that starts like an attribution, with a date, can be one that was wrapped.
    may_wrap = has_usual_start and bool(_FULL_DATE.search(first[:_MAX_MARKER_LENGTH]))
    text = ""
    for index in range(start, min(len(lines), start + (_MAX_ATTRIBUTION_LINES if may_wrap else 1))):
        line = lines[index].strip("- \t")
        if not line or len(text) + len(line) > _MAX_MARKER_LENGTH:
            break
        if index > start and _ATTRIBUTION_START.match(line):
            break
        text = f"{text} {line}"
        is_ruled = lines[index].rstrip().endswith("---")
        if text.endswith((":", "：")) or is_ruled:
            following = _skip_blank_lines(lines, index + 1)
            is_marked = following < len(lines) and lines[following].lstrip().startswith(">")
            return index + 1 - start if _is_attribution(text, has_usual_start, is_marked) else 0
    return 0


def _is_attribution(text: str, has_usual_start: bool, is_marked: bool) -> bool:
    """Return whether a mail program wrote `text`, unlike "On 3 May 1915, the poet wrote:".

    `has_usual_start` says that it starts with "On" or the like, and `is_marked` that the next line
    starts with ">".
    """
    has_verb = bool(_VERB.search(text))
    has_date = bool(_FULL_DATE.search(text))
    has_address = bool(_ADDRESS.search(text))
    has_time = bool(_TIME.search(text))
    if has_date and has_time and has_address and text.endswith(">:"):
        return True
    if not has_verb:
        return False
    if is_marked:
        return has_usual_start or has_date or has_address or len(text.split()) <= 4
    if has_usual_start:
        return has_date + has_time + has_address >= 2
    return has_address and "<" in text


def _read_earlier_mail(lines: list[str], start: int) -> list[str] | None:
    """Return the subject and body of a mail whose marker or headers are at `start`, or None."""
    line = lines[start].strip()
    if len(line) > _MAX_MARKER_LENGTH:
        return None
    if _REPLY_MARKER.fullmatch(line) or _FORWARD_MARKER.fullmatch(line):
        rest = lines[_skip_blank_lines(lines, start + 1) :]
        if rest and rest[0].lstrip().startswith(">"):
            rest = [_unquote(line) for line in rest]
        headers, stop = _read_headers(rest, 0)
    else:
        rest = lines
        first = _skip_blank_lines(lines, start + 1) if _RULE.fullmatch(line) else start
        if first == len(lines) or _parse_header(lines[first])[0] != "from":
            return None
        headers, stop = _read_headers(lines, first)
        is_reply = "to" in headers and _REPLY_PREFIX.match(headers.get("subject", ""))
        if not (is_reply or any(roles <= headers.keys() for roles in _MAIL_HEADER_SETS)):
            return None
    return [_select_own_subject(headers.get("subject", "")), "", *rest[stop:]]


def _read_headers(lines: list[str], start: int) -> tuple[dict[str, str], int]:
    """Return the headers that begin at `start`, by role, and the position after them."""
    headers: dict[str, str] = {}
    stop = start
    for index in range(start, min(len(lines), start + _MAX_HEADER_LINES)):
        role, value = _parse_header(lines[index])
        if role in headers and role != "other":
            break
        if role:
            headers[role] = value
            stop = index + 1
        elif lines[index].strip():
            is_wrapped_list = headers and "subject" not in headers and index == stop
            if not (is_wrapped_list and ("@" in lines[index] or ";" in lines[index])):
                break
            stop = index + 1
    return headers, stop


def _parse_header(line: str) -> tuple[str, str]:
    """Return the role and the value of a header such as "Von: A. Writer", or two empty strings."""
    header = _HEADER.match(line.strip())
    role = _HEADER_ROLES.get(header[1].lower()) if header else None
    return (role, header[2].strip()) if header and role else ("", "")
