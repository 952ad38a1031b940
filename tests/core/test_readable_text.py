"""The readable text of a cell: what goes, what stays, and that no cell makes it fail."""

import html
import random

import polars as pl
import pytest

from nearshot.data.readable import readable_text
from nearshot.data.readable_columns import as_readable_text

MESSAGE = "The kettle leaks & I want it replaced"
ESCAPED = html.escape(MESSAGE)
EARLIER = "Your parcel has left our depot."
ATTRIBUTION = "On Tue, 4 Feb 2025 at 10:05, Help Desk <help@example.com> wrote:"
HEADERS = (
    "From: Help Desk <help@example.com>\nSent: 04 February 2025 10:05\nTo: A. Writer\n"
    "Subject: RE: Order 12"
)
NOTICE = (
    "This e-mail and its attachments are confidential and intended for the named person alone.\n"
    "If it came to you in error, please tell the sender."
)

MARKUP = [
    f"<p>{ESCAPED}</p>",
    f"<P ALIGN=left>{ESCAPED}",
    f"{ESCAPED}<br>",
    f'{ESCAPED} <img src="photo.png">',
    f"{ESCAPED}<div><br></div>",
    "The <b>kettle</b> leaks &amp; I want it re<i>placed</i>",
    "<div>\n  The kettle leaks\n  &amp; I want it&nbsp;replaced\n</div>",
    "<table><tr><td>The kettle leaks</td><td>&amp; I want it replaced</td></tr></table>",
    f'<p title="a > b">{ESCAPED}</p><img src="logo.png" alt="Example Ltd">',
    f'<p>{ESCAPED}</p><a href="https://example.com/cut-sh',
    f"<!DOCTYPE html><html><head><title>Mail</title><style>p {{margin: 0}}</style></head><body>"
    f"<!--[if mso]><xml><o:Pixels>96</o:Pixels></xml><![endif]--><script>track()</script>"
    f'<span style="DISPLAY: none">Big sale</span><p class=MsoNormal>{ESCAPED}<o:p></o:p></p>',
    f"<!-- Describe the fault below. -->\n{MESSAGE}",
    f"<ac:layout><p>{ESCAPED}</p></ac:layout>",
    f"<jats:title>Abstract</jats:title><jats:sec><jats:p>{ESCAPED}</jats:p></jats:sec>",
    f"<ac:rich-text-body><p>{ESCAPED}</p></ac:rich-text-body>",
    f"{{color:#172b4d}}{MESSAGE}{{color}}\n\n{{quote}}{EARLIER}{{quote}}",
    f"[quote=Help Desk]{EARLIER}[/quote]\n[b]{MESSAGE}[/b]",
    ESCAPED,
    html.escape(f"<p>{ESCAPED}</p>"),
]
REPLIES = [
    f"{MESSAGE}\n\n{ATTRIBUTION}\n> {EARLIER}\n>\n>> Where is it?",
    f"{MESSAGE}\r\n\r\n{ATTRIBUTION}\r\n\r\n{EARLIER}",
    f"{MESSAGE}\n\nOn Feb 4, 2025 at 10:05 AM Help Desk <\nhelp@example.com> wrote:\n\n{EARLIER}",
    f"{MESSAGE}\n\n> On 4 Feb 2025, at 10:05, Help Desk wrote:\n> \n> {EARLIER}",
    f"{MESSAGE}\n\nAm 04.02.2025 um 10:05 schrieb Help Desk:\n{EARLIER}",
    f"{MESSAGE}\n\nLe mar. 4 févr. 2025 à 10:05, Help Desk a écrit :\n{EARLIER}",
    f"{MESSAGE}\n\nEl mar, 4 feb 2025 a las 10:05, Help Desk escribió:\n{EARLIER}",
    f"{MESSAGE}\n\nOp di 4 feb 2025 om 10:05 schreef Help Desk <help@example.com>:\n{EARLIER}",
    f"{MESSAGE}\n\n2025-02-04 10:05 GMT+01:00 Help Desk <help@example.com>:\n{EARLIER}",
    f"{MESSAGE}\n\n---- On Tue, 04 Feb 2025 10:05:00 +0000 Help Desk wrote ----\n{EARLIER}",
    f"{MESSAGE}\n\nOn Tuesday, Help Desk wrote:\n> {EARLIER}",
    f"{MESSAGE}\n\n> {EARLIER}",
    f"{MESSAGE}\n> {EARLIER}",
    f"{MESSAGE}\n\n  {ATTRIBUTION}   {EARLIER}",
    f"Hi,\n\n{MESSAGE}\n\n{ATTRIBUTION}\n> {EARLIER}".replace("\n", r"\n"),
    f"Hi,\n\n{MESSAGE}\n\n{ATTRIBUTION}\n> {EARLIER}".replace("\n", "_x000D_\n"),
    f"Return-Path: <a@example.com>\nReceived: from a\n  by b\n{HEADERS}\nX-Spam: no\n\n{MESSAGE}",
    f"Ticket #12 created by email\n\n{HEADERS}\n\n{MESSAGE}",
    f"A. Writer\nHead of Buying\nTel: 0100 000 0000\n\n{HEADERS}\n\n{MESSAGE}",
    f"[EXTERNAL]\n[cid:image001.png@01]\n\n{HEADERS}\n\n{MESSAGE}",
    f"Hi,\n\n{ATTRIBUTION}\n> {MESSAGE}",
    f"{MESSAGE}\n\nFrom: Help Desk\nTo: A. Writer\nSubject: Re: Order 12\n\n{EARLIER}",
    f"{MESSAGE}\n\n> {EARLIER}\n\nSent from my iPhone",
    f"{MESSAGE}\n\n> 12 parcels have left.\n> {EARLIER}",
    f"{MESSAGE}\n\n> Track it at https://example.com/?id=12\n> {EARLIER}",
    f"{MESSAGE}\n-----Original Message-----\n{HEADERS}\n\n{EARLIER}",
    f"{MESSAGE}\n\n________________________________\n{HEADERS}\n\n{EARLIER}",
    f"{MESSAGE}\n\nVon: Help Desk\nGesendet: Dienstag\nAn: A. Writer\nBetreff: Paket\n\n{EARLIER}",
    f"{MESSAGE}\n\n##- Please type your reply above this line -##\n{EARLIER}",
    f"{MESSAGE}\n\n--- Reply ABOVE THIS LINE to add a comment ---\n{EARLIER}",
    f"{ATTRIBUTION}\n> {EARLIER}\n\n{MESSAGE}",
    f"{MESSAGE} {ATTRIBUTION} > {EARLIER}",
    f"{MESSAGE} {HEADERS} {EARLIER}".replace("\n", " "),
    f'<div dir="ltr">{ESCAPED}</div><br><div class="gmail_quote"><div class="gmail_attr">'
    f"{html.escape(ATTRIBUTION)}<br></div><blockquote>{EARLIER}</blockquote></div>",
    f'<div>{ESCAPED}</div><blockquote type="cite">12 (of 14) left.</blockquote><p>Regards</p>',
    f'<div>{ESCAPED}</div><div class="gmail_quote">{EARLIER}</div>',
    f"<p>{ESCAPED}</p><hr><div><b>From:</b> Help Desk<br><b>Sent:</b> Tuesday<br><b>To:</b> "
    f"A. Writer<br><b>Subject:</b> Order 12</div><p>{EARLIER}</p>",
]
SIGNATURES = [
    f"{MESSAGE}\n\n-- \nA. Writer\nI keep bees, and write about them.",
    f"{MESSAGE}\n--\nA. Writer | Buyer | Example Ltd",
    f"{MESSAGE}\n\nSent from my iPhone",
    f"{MESSAGE} Sent from my iPhone",
    f"{MESSAGE} Kind regards, A. Writer Head of Buying Example Ltd {NOTICE}".replace("\n", " "),
    f"{MESSAGE}\n\nSent from my Samsung Galaxy smartphone.",
    f"{MESSAGE}\n\nSent from Mail for Windows 10",
    f"{MESSAGE}\n\nGet Outlook for Android<https://example.com/app>",
    f"{MESSAGE}\n\nVon meinem iPhone gesendet",
    f"Hello team,\n\n{MESSAGE}\n\nKind regards,\n\nA. Writer\nHead of Buying\nTel: 0100 000 0000",
    f"{MESSAGE}\n\nBest,\nA. Writer\nSenior customer success manager, northern region\nExample Ltd",
    f"{MESSAGE}\n\nThanks, A. Writer",
    f"{MESSAGE}\nregards\na. writer",
    f"{MESSAGE}\n\nA. Writer\nHead of Buying, Example Ltd",
    f"{MESSAGE}\n\nThis message and any attachments are confidential.",
    f"{MESSAGE}\n\nNote: The information transmitted is privileged, and for the addressee alone.",
    f"{MESSAGE}\n\nSent from my BlackBerry 10 smartphone on the Example network.",
    f"{MESSAGE}\n\nMit freundlichen Grüßen / Best regards\n\ni. A. A. Writer\nEinkauf",
    f"You don't often get email from a@example.com. Learn why this is important\n\n{MESSAGE}",
    f"{MESSAGE}\n\n--------\nThis email is a service from Example Ltd.\n\n[1G7EOR-0Q2J]",
    f"{MESSAGE}\n\nSpeak soon,\nA. Writer",
    f"{MESSAGE}\n\nCheers,\nA. Writer\nVisit our new shop in the spring!",
    f"{MESSAGE}\n\nMit freundlichen Grüßen\nA. Writer",
    f"{MESSAGE}\n\nA. Writer\nExample Ltd\nwriter@example.com",
    f"{MESSAGE}\n\n{NOTICE}",
    f"{MESSAGE}\n\nCONFIDENTIALITY NOTICE:\n{NOTICE}",
    f"{MESSAGE}\n\nRegards\nA. Writer\n{NOTICE}\n\nPlease consider the environment first.",
    f"{MESSAGE}\n\nRegards\nA. Writer\n\nExample Ltd is registered in England and Wales, no. 1.",
    f"CAUTION: This email came from outside the organisation. Do not click links.\n\n{MESSAGE}",
    f"CAUTION: This email came from outside the organisation. Do not click links.\n{MESSAGE}",
    f'<div>{ESCAPED}</div><div class="gmail_signature">Bees are my hobby.</div>',
    f"<div>Hi,</div><div>{ESCAPED}</div><div>Best wishes,<br>A. Writer</div><p>{NOTICE}</p>"
    f"<div>{html.escape(ATTRIBUTION)}</div><blockquote>{EARLIER}</blockquote>",
]


@pytest.mark.parametrize("cell", MARKUP + REPLIES + SIGNATURES)
def test_only_the_message_is_left(cell):
    assert readable_text(cell) == MESSAGE
    assert as_readable_text(pl.Series([cell])).to_list() == [MESSAGE]


@pytest.mark.parametrize(
    "cell",
    [
        "Why is List<String> not a List<Object>?",
        "It holds if a < b and c > d, or a <b and c> d",
        "the <unk> rose by <num> points",
        "I <3 this, >_< not that",
        "How do I centre a <div> in a <table>?",
        "<div> or <span>: which is right here?",
        "<div> is not centred when </div> comes late",
        "<title>Home</title> does not show in the tab",
        "Should I write <br> or <br/> in XHTML?",
        "Why does `<b>bold</b>` show its tags, and `&amp;` too?",
        "What is the difference between <b> and </b> here?",
        'print("<p>Hello</p>") prints nothing',
        "My page has <div>Hello</div> and stays empty",
        "This fails:\n```\n<p>Hello</p>\n> 1\n--\nA Name\n```",
        "<config><port>80</port></config>",
        "#include <stdio.h>\nint main() {}",
        "It crashes\n>>> 1 / 0\nZeroDivisionError",
        "In R\n\n> x <- c(1, 2)\n> mean(x)",
        "The screen says:\n> Card declined",
        "How long?\n> 5 years",
        "Write to <name@example.com> about R&D; AT&T too: example.com/?a=1&copy=2",
        "Thanks for nothing -- with regards to my order, it is late",
        "Pain score\n>7 on most days\n>3 tablets a day",
        "Go to Settings\n> Privacy\n> Delete account does nothing",
        "It failed From: savings Sent: 200 euros To: my son and the money is gone",
        "It says <error><code>500</code><message>Timeout</message></error>",
        r'print("a\n\nb") writes to C:\new',
        "Why is a[i] not b[i]?",
        "Thanks",
        "Sent from my iPhone",
        "The photo was\nsent from my phone",
        "The room was cold.\nThanks\nto the porter we got a heater.",
        "The room was cold.\n\nThanks,\nAlso the lift is broken and nobody came.",
        "The good part\n--\nThe bad part was the noise.",
        "Send these.\n\nKettle,\nToaster,\nMug",
        "Rank them\nBest\nPizza\nWorst\nSoup",
        "My order is wrong.\n\nBlue Kettle\nOrder 123456789\nTwo Mugs",
        "On 3 May 1915, the poet wrote:\nThe fields are red.",
        "On Monday your agent wrote:\nwe will refund you. You have not.",
        "Please book this.\nFrom: Leeds\nTo: York\nDate: 3 May",
        "New enquiry\nFrom: writer@example.com\nSubject: Kettle\n\nIt leaks.",
        "Wrong person.\n\nThis message reached me in error, and I am not the intended recipient.",
        "It broke.\n\nThis message appears: unauthorized sender, access prohibited",
        "Hi, refund please\nThe kettle leaks",
        "Hello Kitty Mug Is Chipped\nPlease send another",
        "Two lines,  oddly spaced \r\n\r\n\r\nstay so",
    ],
)
def test_text_with_nothing_to_remove_is_left_alone(cell):
    assert readable_text(cell) == cell


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("<p><br></p>", ""),
        ("<div>&nbsp;</div><img src='a.png'>", ""),
        (
            "<p>One</p><p>Two<br>Three</p><ul><li>Four<li>Five</ul>",
            "One\n\nTwo\nThree\n\nFour\nFive",
        ),
        ("<p>Centre a &lt;div&gt;</p>", "Centre a <div>"),
        (
            "<p>Ask <a@example.com> if List<String> is < 3</p>",
            "Ask <a@example.com> if List<String> is < 3",
        ),
        ("<p>It says:</p><blockquote>Declined</blockquote>", "It says:\n\n> Declined"),
        ('<p>Good <img alt="👍" src="a.png"></p>', "Good 👍"),
        (f'<div id="Signature">{ESCAPED}</div>', MESSAGE),
        (f'<p>Sign</p><div class="signature-pad">{ESCAPED}</div>', f"Sign\n\n{MESSAGE}"),
        ("<p>Why is my <script> tag ignored?</p>", "Why is my <script> tag ignored?"),
        (
            f'<div>Help.</div><blockquote style="border:none">{ESCAPED}</blockquote>',
            f"Help.\n\n{MESSAGE}",
        ),
        (
            f"Can you deal with it?\n\n{HEADERS.replace('RE:', 'FW:')}\n\n{MESSAGE}",
            f"Can you deal with it?\n\nFW: Order 12\n\n{MESSAGE}",
        ),
        (f"Card Blocked\n\n{ATTRIBUTION}\n> {EARLIER}", f"Card Blocked\n\n{EARLIER}"),
        (f"Case 12 opened twice\n\n{ATTRIBUTION}\n> {EARLIER}", "Case 12 opened twice"),
        (f"@shop\n> {MESSAGE}", f"@shop\n\n{MESSAGE}"),
        (f"> {MESSAGE}", MESSAGE),
        (f"{ATTRIBUTION}\n> {MESSAGE}\n>\n> {ATTRIBUTION}\n>> {EARLIER}", MESSAGE),
        (f"Sent from my iPad\n\n{ATTRIBUTION}\n> {MESSAGE}", MESSAGE),
        (f"Regards,\nA. Writer\n\n{ATTRIBUTION}\n> {MESSAGE}", MESSAGE),
        (f"-- \nA. Writer\n\n{ATTRIBUTION}\n> {MESSAGE}", MESSAGE),
        (f"{HEADERS}\n\n{MESSAGE}", MESSAGE),
        (f"FYI, see below\n\n{HEADERS}\n\n{MESSAGE}", f"FYI, see below\n\n{MESSAGE}"),
        (
            f"One for you\n\n---------- Forwarded message ---------\nFrom: A. Writer\n"
            f"Subject: Kettle\n\n{MESSAGE}\n\nCheers,\nA. Writer",
            f"One for you\n\nKettle\n\n{MESSAGE}",
        ),
        (f"Thanks!\n\n{ATTRIBUTION}\n> {EARLIER}", "Thanks!"),
        (f"Is call forwarding free?\n\n{ATTRIBUTION}\n> {EARLIER}", "Is call forwarding free?"),
        (f"{ATTRIBUTION}\n> Which?\nThe kettle.\n> Why?\nIt leaks.", "The kettle.\nIt leaks."),
        (f"{MESSAGE}\n\nRegards,\nA. Writer\n\nPS: It is red.", f"{MESSAGE}\n\nPS: It is red."),
        (
            f"{MESSAGE}\n\nRegards,\nA. Writer\nThe lid is loose too.",
            f"{MESSAGE}\n\nThe lid is loose too.",
        ),
    ],
)
def test_the_words_of_the_message_are_kept(cell, expected):
    assert readable_text(cell) == expected


def test_any_mix_of_pieces_keeps_the_opening_sentence():
    pieces = [line for cell in MARKUP + REPLIES + SIGNATURES for line in cell.split("\n")]
    pieces += ["<", ">", "`", "```", "&", "\0", "\ud800", "\r", "\u2028", "--", "<p", '="', ""]
    rng = random.Random(0)
    for _ in range(1500):
        chosen = rng.choices(pieces, k=rng.randrange(12))
        cut = [piece[: rng.choice([None, rng.randrange(40)])] for piece in chosen]
        rest = rng.choice(["\n", "\n\n", " ", "", "<br>"]).join(cut)
        assert len(readable_text(rest)) <= 2 * len(rest)
        assert readable_text(f"It came broken.\n\n{rest}").startswith("It came broken.")


@pytest.mark.parametrize("piece", ["<div>", "<b id=1><p>", "<blockquote>", "> ", "<a b='", "\n"])
def test_deep_nesting_and_long_runs_are_read(piece):
    assert readable_text(f"<p>It came broken.</p>{piece * 9000}").startswith("It came broken.")
