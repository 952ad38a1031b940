"""Removing the legal notices, warnings and footers that mail servers add to a message."""

import re

_HEADING = re.compile(
    r"\W*+(?:(?:confidentiality|legal|important|privacy|e-?mail) )?"
    r"(?:notice|note|disclaimer|statement|warning|confidential(?:ity)?)\W*+",
    re.IGNORECASE,
)
_OPENING = re.compile(
    r"\W*+(?:(?:\w++ ){0,2}\w++[:\]] |(?:the )?(?:information|contents?) (?:\w++ ){1,3}"
    r"|if you (?:are not the intended recipient of|(?:have )?received) )*"
    r"(?:this|diese|ce|este|esta|questo|dit) (?:electronic )?(?:e-?mail|message|communication"
    r"|transmission|nachricht|courriel|mensaje|correo|mensagem|messaggio|bericht)"
    r"|\W*+(?:\w++: )?(?:if you are not the (?:intended|named)"
    r"|the information (?:transmitted|contained))",
    re.IGNORECASE,
)
_MAX_OPENING_LENGTH = 120
_TERMS = re.compile(
    r"(?P<secrecy>confiden|privileged|vertraulich|vertrouwelijk|riservat)"
    r"|(?P<addressee>intended|addressee|adressat|destinata|geadresseerde)"
    r"|(?P<liability>liability|viruses)|(?P<outside>outside (?:of )?(?:the|your|our) \w)"
    r"|(?P<mistake>in error|by mistake|irrtümlich|par erreur|por error)"
    r"|(?P<sender>sender|absender|expéditeur|remitente)|(?P<ban>prohibited|unauthori[sz]ed)"
    r"|(?P<order>do not click|delete|destroy|disclos)"
    r"|(?P<files>\band (?:any|its|all) (?:attach|files))",
    re.IGNORECASE,
)
_LEGAL_TERMS = frozenset({"secrecy", "addressee", "liability", "outside"})
"""The kinds of term of which a disclaimer has at least one. Error messages have the others too."""
_FIRST_PERSON = re.compile(r"\b(?:[Ii] [a-z]{2}|I['’]|[Mm]y\b|me\b)|\?(?!\w)")
_FOOTER = re.compile(
    r"\W*+(?:please (?:consider|think of) the environment|you (?:are receiving|received) this "
    r"(?:e-?mail |message )?because|to unsubscribe(?: from this \w+)?,? (?:click|visit|send)"
    r"|this e-?mail has been (?:checked|scanned) for viruses|this e-?mail is a service from"
    r"|(?:you|some people who received this message) don['’]t often get e-?mail from)",
    re.IGNORECASE,
)
_MIN_WRAPPED_LENGTH = 50
"""A shorter line was ended by its writer, and not by a mail program that wraps lines."""


def drop_disclaimers(lines: list[str]) -> list[str]:
    """Return `lines` without any disclaimers, and without the headings above those."""
    kept: list[str] = []
    start = 0
    while start < len(lines):
        opening = lines[start][:_MAX_OPENING_LENGTH]
        if not (_OPENING.match(opening) or _FOOTER.match(opening)):
            kept.append(lines[start])
            start += 1
            continue
        stop = start + 1
        while stop < len(lines) and _continues(lines[stop - 1], lines[stop]):
            stop += 1
        if not _is_disclaimer(" ".join(lines[start:stop])):
            kept += lines[start:stop]
        elif kept and _HEADING.fullmatch(kept[-1]):
            kept.pop()
        start = stop
    return kept


def _continues(previous: str, line: str) -> bool:
    """Return whether `line` goes on with the disclaimer that the `previous` line is part of."""
    if not line.strip():
        return False
    is_wrapped = len(previous) >= _MIN_WRAPPED_LENGTH and not previous.rstrip().endswith((".", "!"))
    return is_wrapped or bool(_TERMS.search(line) and not _FIRST_PERSON.search(line))


def _is_disclaimer(text: str) -> bool:
    """Return whether a text that opens like a disclaimer is one: impersonal, and in legal terms."""
    if _FIRST_PERSON.search(text):
        return False
    kinds = {term.lastgroup for term in _TERMS.finditer(text)}
    return bool(_FOOTER.match(text) or (len(kinds) >= 2 and kinds & _LEGAL_TERMS))
