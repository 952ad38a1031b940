"""Removing what frames a mail's message: its salutation, closing, signature and legal notices."""

import re
from itertools import groupby

_MAX_SIGNATURE_LINES = 30
"""A signature is sought among this many last lines that are not blank."""
_MAX_LINE_LENGTH = 200
"""No longer line is a salutation, a closing or a part of a name block."""
_MAX_NAME_WORDS = 5

_SALUTATION = re.compile(
    r"(?i:hi|hello|hey|dear|good (?:morning|afternoon|evening)|greetings|to whom it may concern"
    r"|hallo|guten tag|liebe[rs]?|sehr geehrte[rs]?|bonjour|hola|buongiorno|olá|beste|hej)"
    r"(?: (?:[A-ZÀ-Þ][\w./-]*|(?i:all|there|team|everyone|folks|support|customer|service|sir|madam"
    r"|sir/madam|or|and|und))){0,4} ?[,!:]?"
)
_CLOSING = re.compile(
    r"(?:(?:with |many )?(?:thanks|thank you)(?: and| &|,) )?(?:with )?"
    r"(?:(?:(?:very )?best|kind(?:est)?|warm(?:est)?) )?(?:regards|rgds|wishes)"
    r"|(?:many |with )?(?:thanks|thank you)(?: (?:again|a lot|so much|very much|in advance"
    r"|for your (?:help|time)))?|(?:yours )?(?:sincerely|faithfully|truly)(?: yours)?|yours"
    r"|(?:all the )?best|cheers|respectfully|warmly|cordially|take care|br|thx"
    r"|(?:mit )?(?:freundliche|beste|viele|liebe|herzliche|schöne)n? gr(?:ü|ue)(?:ß|ss)en?|gruß|mfg"
    r"|(?:bien )?cordialement|bien à vous|(?:sincères|meilleures) salutations|merci(?: d'avance)?"
    r"|(?:un )?saludos?(?: cordial(?:es)?)?|atentamente|gracias|(?:cordiali |distinti )?saluti"
    r"|grazie|atenciosamente|(?:com os )?(?:melhores )?cumprimentos|obrigad[oa]|danke"
    r"|(?:met )?vriendelijke groet(?:en)?|groet(?:en|jes)|med vänliga? hälsning(?:ar)?"
    r"|med ven[nl]l?ig hilsen|mvh|pozdrawiam|z poważaniem|с уважением",
    re.IGNORECASE,
)
_DEVICE = re.compile(
    r"(?:sent (?:from|via|with|using) (?:(?:my|a|the) )?(?:[\w&®-]+ ){0,4}"
    r"(?:i?phone|ipad|android|galaxy|samsung|blackberry|smartphone|mobile|device|tablet|pixel"
    r"|outlook|g?mail|windows|proton ?mail)(?: (?-i:[A-Z\d])\w*| for| on| secure email| app| device){0,4}"
    r"(?:\W{1,3}(?:please |so )?(?:excuse|forgive|pardon|sorry for|apologies for) [\w ]{1,40})?"
    r"|get outlook for \w+|von meinem [\w /-]{1,40} gesendet|gesendet (?:von|mit) (?:meinem|outlook)"
    r"[\w ]{1,30}|(?:envoyé de mon|enviado desde mi|enviado do meu|inviato da(?:l mio)?"
    r"|verstuurd vanaf mijn|verzonden vanaf mijn|skickat från min|sendt fra min) \w+)"
    r"\.?(?: ?<http[^<>]*>)?",
    re.IGNORECASE,
)
_NOTICE_START = re.compile(
    r"\W*+(?:(?:this|the information|the contents?|information in|if you (?:are not|have received"
    r"|received))\b|(?:confidential\w*|disclaimer|legal|important|notice|privileged|caution|warning"
    r"|external)\b|diese |ce (?:message|courriel)|este |esta |questo |dit )",
    re.IGNORECASE,
)
_NOTICE_SUBJECT = re.compile(
    r"(?:this|diese|ce|este|esta|questo|dit) (?:electronic )?(?:e-?mail|message|communication"
    r"|transmission|nachricht|courriel|mensaje|correo|mensagem|messaggio|bericht)",
    re.IGNORECASE,
)
_NOTICE_TERMS = re.compile(
    r"(confiden|vertraulich|vertrouwelijk|riservat)|(privileged|prohibited|unauthori[sz]ed)"
    r"|(intended|addressee|recipient|adressat|empfänger|destinata|geadresseerde)"
    r"|(in error|by mistake|irrtümlich|par erreur|por error)|(sender|absender|expéditeur|remitente)"
    r"|(liability|viruses)|(outside (?:of )?(?:the|your|our) organi)|(do not click)",
    re.IGNORECASE,
)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me)\b|\?")
_FOOTER = re.compile(
    r"\W*+(?:please (?:consider|think of) the environment|you (?:are receiving|received) this "
    r"(?:e-?mail |message )?because|to unsubscribe(?: from this \w+)?,? (?:click|visit|send)"
    r"|this e-?mail has been (?:checked|scanned) for viruses)",
    re.IGNORECASE,
)
_CONTACT = re.compile(r"\w@\w|www\.|https?://|\d[\d ()./-]{7}\d| \| |\[(?:cid|image):")
_POSTSCRIPT = re.compile(r"p\.? ?s\b|edit\b|update\b", re.IGNORECASE)
_RULE = re.compile(r"[-_=*—–~]+")


def strip_signature(lines: list[str]) -> list[str]:
    """Return a message's lines without its salutation, closing, signature and legal notices.

    A postscript is kept, and so is a closing such as "Thanks" that is all that the message says.
    """
    lines = [line for line in _drop_notices(lines) if not _matches(_DEVICE, line)]
    filled = [index for index, line in enumerate(lines) if line.strip()]
    if len(filled) > 1 and _matches(_SALUTATION, lines[filled[0]]):
        lines = lines[filled[1] :]
        filled = [index - filled[1] for index in filled[1:]]

    for position in range(max(1, len(filled) - _MAX_SIGNATURE_LINES), len(filled)):
        start = filled[position]
        block = [lines[index] for index in filled[position:]]
        stop = next((i for i, line in enumerate(block) if _POSTSCRIPT.match(line)), len(block))
        if stop and _is_signature(block[:stop], follows_blank=not lines[start - 1].strip()):
            return lines[:start] + block[stop:]
    return lines


def _matches(pattern: re.Pattern[str], line: str) -> bool:
    """Return whether a line is short, and is wholly matched by `pattern`."""
    return len(line) <= _MAX_LINE_LENGTH and bool(pattern.fullmatch(line.strip()))


def _drop_notices(lines: list[str]) -> list[str]:
    """Return `lines` without legal notices, each of which runs to the end of its paragraph."""
    kept: list[str] = []
    for _, group in groupby(lines, key=lambda line: bool(line.strip())):
        paragraph = list(group)
        starts = range(max(0, len(paragraph) - _MAX_SIGNATURE_LINES), len(paragraph))
        # A paragraph is tried from its first likely line only, so that it is searched just once.
        start = next((i for i in starts if _may_start_notice(paragraph[i])), None)
        if start is not None and _is_notice(" ".join(paragraph[start:])):
            del paragraph[start:]
        kept += paragraph
    return kept


def _may_start_notice(line: str) -> bool:
    """Return whether a line opens as a legal notice or a mailing list's footer does."""
    if _FOOTER.match(line):
        return True
    is_personal = _FIRST_PERSON.search(line)
    return bool(_NOTICE_START.match(line) and _NOTICE_SUBJECT.search(line) and not is_personal)


def _is_notice(text: str) -> bool:
    """Return whether a text that opens like a notice is one: impersonal, with two legal terms."""
    if _FIRST_PERSON.search(text):
        return False
    kinds_of_term = {term.lastindex for term in _NOTICE_TERMS.finditer(text)}
    return len(kinds_of_term) >= 2 or bool(_FOOTER.match(text))


def _is_signature(block: list[str], follows_blank: bool) -> bool:
    """Return whether the last lines of a message, none of them blank, are its signature.

    `follows_blank` says that a blank line parts them from the message.
    """
    first, *rest = block
    if first == "-- ":
        return True
    if len(first) > _MAX_LINE_LENGTH:
        return False
    first = first.strip()
    if _RULE.fullmatch(first):
        # A bare rule also parts the sections of a message, so it takes more than a name.
        return not rest or (
            _is_name_block(rest) and (first == "--" or any(map(_CONTACT.search, rest)))
        )
    closing, _, name = first.rstrip(",.! ").partition(", ")
    if _CLOSING.fullmatch(first.rstrip(",.! ")):
        return _is_name_block(rest) if rest else first.endswith(",") or "regards" in first.lower()
    if _CLOSING.fullmatch(closing) and _is_name(name):
        return _is_name_block([name, *rest])
    is_full_name = _is_name(first) and len(first.split()) > 1
    has_contact = any(map(_CONTACT.search, rest[:_MAX_NAME_WORDS]))
    return (
        follows_blank and is_full_name and has_contact and len(rest) > 1 and _is_name_block(block)
    )


def _is_name_block(lines: list[str]) -> bool:
    """Return whether some lines are a name, and then only such details as a post and an address."""
    lines = [line for line in lines if not _RULE.fullmatch(line.strip())]
    if not lines or any(len(line) > _MAX_LINE_LENGTH for line in lines):
        return not lines
    name = re.split(r"[|,(<•·]| [-–] ", lines[0])[0]
    is_named = _is_name(name) or name.strip().isalpha() or _matches(_CLOSING, name)
    return is_named and all(map(_is_detail, lines))


def _is_name(text: str) -> bool:
    """Return whether a text could be the name of a person or a team: a few capitalised words."""
    words = text.strip(" -*~").split()
    if not 0 < len(words) <= _MAX_NAME_WORDS or text.rstrip().endswith((":", "?", "!")):
        return False
    is_shouted = len(words) > 2 and text.isupper()
    is_capitalised = words[0][0].isupper() and words[-1][0].isupper()
    return is_capitalised and not is_shouted and not any(map(str.isdigit, text))


def _is_detail(line: str) -> bool:
    """Return whether a line of a name block is a post, an address or the like, and no sentence."""
    words = [word for word in line.split() if word.isalpha() or word[:-1].isalpha()]
    n_lower_case = sum(word.islower() for word in words)
    if line.rstrip().endswith((".", "?", "!")) and n_lower_case > 1 and not _CONTACT.search(line):
        return False
    return n_lower_case <= max(2, len(words) // 2) and not re.search(r"\bI [a-z]|\bmy\b", line)
