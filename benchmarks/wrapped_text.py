"""The text sets as HTML and as mail, read by their readable text and as they are."""

import html
import random
import textwrap
from pathlib import Path
from unittest import mock

import pandas as pd

from benchmarks.common import markdown
from benchmarks.text import read
from nearshot import InContextClassifier
from nearshot.encoders.encoder import Reading

SETS = ("ag_news", "banking77", "emotion", "snips", "sst2", "trec")
SHOTS, QUERIES, MOST_CLASSES = 10, 200, 12

PAGES = (
    "<p>{}</p>",
    '<div dir="ltr"><span style="font-family:Verdana;color:#333">{}</span><br></div>',
    "<html><head><style>p.MsoNormal{{margin:0}}</style></head><body><p class=MsoNormal>{}"
    "<o:p>&nbsp;</o:p></p></body></html>",
    '<div style="display:none">A new reply</div><table width="600"><tr><td>{}</td></tr></table>',
    '<div class="zd-comment" dir="auto">{}<br><br></div>',
    "<!-- wp:paragraph --><p>{}</p><!-- /wp:paragraph -->",
    '<x-card data-id="7"><section>{}</section></x-card>',
    "{}<br />",
)
EARLIER = (
    "Thank you for getting in touch. An adviser will answer within two days.",
    "Our spring sale starts on Friday, with free delivery on all orders.",
    "How did we do? Tell us about your visit.",
)
SALUTATIONS = ("", "", "", "Hi,\n\n", "Dear Sir or Madam,\n\n", "Hello team\n")
SIGNATURES = (
    "",
    "\n\nSent from my iPhone",
    "\n\n-- \nA. Writer\nhttps://example.com",
    "\n\nKind regards,\nB. Reader\nHead of Buying, Example Ltd\n+44 100 000 0000",
    "\n\nMany thanks\nC. Sender\n\nThis e-mail is confidential. If you are not its intended "
    "recipient, please delete it.",
    "\n\nA. Writer | Example Ltd\nwriter@example.com",
    "\n\nCheers,\nB. Reader\nAsk me about our new range!",
)
QUOTATIONS = (
    "",
    "\n\nOn Tue, 4 Feb 2025 at 10:05, Help Desk <\nhelp@example.com> wrote:\n\n> {}",
    "\n\nAm 04.02.25 um 10:05 schrieb Help Desk:\n> {}",
    "\n\n-----Original Message-----\nFrom: Help Desk\nSent: Tuesday\nSubject: Hello\n\n{}",
    "\n\nFrom: help@example.com\nDate: 4 February 2025\nTo: A. Writer\nSubject: Hello\n\n{}",
    "\n\n## Reply above this line ##\n{}",
    "\n\n> {}",
)
ODD_ENDINGS = (
    "\n\nTa, and speak soon\nAW",
    "\n\nTyped with two thumbs",
    f"\n\n[Help Desk, 4 Feb]\n{EARLIER[0]}",
)
"""The rules know none of these."""


def as_html(text: str, rng: random.Random) -> str:
    """Put a text in one of the pages, with its source wrapped as a mail program would."""
    lines = textwrap.wrap(html.escape(text), 76, break_long_words=False, break_on_hyphens=False)
    return rng.choice(PAGES).format("\n".join(lines))


def as_mail(text: str, rng: random.Random) -> str:
    """Give a text a salutation, a signature and a quotation. A third of the mails are in HTML."""
    quotation = rng.choice(QUOTATIONS).format(rng.choice(EARLIER))
    mail = f"{rng.choice(SALUTATIONS)}{text}{rng.choice(SIGNATURES)}{quotation}"
    if rng.random() < 1 / 3:
        return rng.choice(PAGES).format(html.escape(mail).replace("\n", "<br>"))
    return mail


def as_odd_mail(text: str, rng: random.Random) -> str:
    """Make a mail of a text. A quarter of the mails have an ending that the rules leave in."""
    return text + rng.choice(ODD_ENDINGS) if rng.random() < 1 / 4 else as_mail(text, rng)


def _score(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """Return the percentage of the queries that the default model gets right."""
    return 100 * InContextClassifier().fit(train.text, train.label).score(test.text, test.label)


def accuracy(data: Path) -> str:
    """Score the default model on each set in each form, with and without the step."""
    forms = {
        "Plain": lambda text, rng: text,
        "HTML": as_html,
        "Mail": as_mail,
        "Odd mail": as_odd_mail,
    }
    scores: dict[str, dict[str, float]] = {}
    for name in SETS:
        train, test = (read(data / "text" / name / f"{part}.csv") for part in ("train", "test"))
        classes = sorted(set(train.label))[:MOST_CLASSES]
        train = train[train.label.isin(classes)].groupby("label").head(SHOTS)
        test = test[test.label.isin(classes)][:QUERIES]
        scores[name] = {}
        for form, wrap in forms.items():
            rng = random.Random(0)
            parts = [
                part.assign(text=[wrap(text, rng) for text in part.text]) for part in (train, test)
            ]
            scores[name][form] = _score(*parts)
            if wrap is as_odd_mail:
                continue
            with mock.patch.object(Reading, "clean", lambda _, text: text):
                scores[name][f"{form}, as it is"] = _score(*parts)
    table = pd.DataFrame(scores).T
    table.loc["Mean"] = table.mean()
    rows = [[name, *(f"{score:.1f}" for score in row)] for name, row in table.iterrows()]
    return markdown(["", *table.columns], rows)
