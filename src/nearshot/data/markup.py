"""Telling HTML from text that merely contains < or >, and taking the text out of it."""

import html
import re
from collections.abc import Iterator
from html.entities import html5
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


def _names(words: str) -> frozenset[str]:
    """Return the set of the names in `words`, which are parted by spaces."""
    return frozenset(words.split())


_FORMATTING = _names("a b big code em font i nobr s small strike strong tt u")
"""The elements that a parser opens again in each new block, if they were never closed."""
_INLINE = _FORMATTING | _names("abbr cite del ins kbd mark q span sub sup")
_PARAGRAPHS = _names("blockquote h1 h2 h3 h4 h5 h6 hr jats:p jats:sec jats:title ol p pre table ul")
"""The elements that have a blank line before and after them."""
_LINES = _names(
    "address article aside body caption center dd details div dl dt fieldset figcaption figure "
    "footer form header html li main nav section summary tr"
)
"""The elements that start and end a line."""
_CELLS = _names("button option td th")
_UNSEEN = _names("head script style svg template title xml")
_OTHERS = _names("base br col colgroup img input label link meta tbody tfoot thead time wbr")
_PREFIXES = ("o:", "jats:", "mml:", "ac:")
"""The prefixes of the elements of Word, journals' abstracts, MathML and Confluence."""
_KNOWN = _INLINE | _PARAGRAPHS | _LINES | _CELLS | _UNSEEN | _OTHERS

# No part of a tag may hold "<", so that a failed match never reads past the next one's start.
_TAG = re.compile(
    r"<(?P<slash>/?)(?P<name>[a-z][a-z0-9-]*+(?::[a-z][a-z0-9-]*+)?)"
    r"""(?P<attributes>\s(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+|/)?>""",
    re.IGNORECASE,
)
_TAG_OR_BRACKET = re.compile(rf"{_TAG.pattern}|<(?![!?])", re.IGNORECASE)
_UNFINISHED_TAG = re.compile(r"<[a-z]++\s++[a-z-]++=[^<>]*+\Z", re.IGNORECASE)
"""The end of a cell that was cut short by the tool that exported it."""
_DOCUMENT_START = re.compile(
    r"[\s\ufeff]*+<(?:!doctype html|!--|\?xml[^<>]*+>\s*+<(?:!|html))", re.I
)
_BACKTICKS = re.compile(r"```.*?```|`[^`\n]*+`", re.DOTALL)
_CODE_BEFORE_TAG = re.compile(r"""(?:[(=+,]\s?["']|\breturn\s\(?|\becho\s["']|\bcode:|=>)\s*\Z""")
_CODE_CONTEXT_CHARACTERS = 20
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|(?P<name>[a-zA-Z][a-zA-Z0-9]{1,30}));")
_FORUM_END_TAG = re.compile(r"\[/(?:[biu]|url|color|size|quote)\]|\{(?:color|quote)\}", re.I)
_FORUM_FORMAT_TAG = re.compile(
    r"\[/?(?:[biu]|url|color|size)(?:=[^\[\]]*+)?\]|\{color(?::[^{}]*+)?\}", re.IGNORECASE
)
_FORUM_QUOTE_TAG = re.compile(r"\[/?quote(?:=[^\[\]]*+)?\]|\{quote\}", re.IGNORECASE)

_HIDING_STYLE = re.compile(
    r"display:none|visibility:hidden|mso-hide:all|(?<![\w-])(?:opacity|max-height):0(?![.\d])"
)
_QUOTATION_MARK = re.compile(r"gmail_quote|yahoo_quoted|protonmail_quote|zmail_extra")
_SIGNATURE_MARK = re.compile(r"(?:gmail_|moz-|mail-?|mobile-|\s|^)signature(?:_block)?(?:\s|$)")
_INVISIBLE = re.compile("[\u00ad\u034f\u200b\u2060\ufeff]|(?<!\\S)\u200c")
_INNER_BLANK_LINE = re.compile(r"\S[ \t]*+\n[ \t]*+\n\s*+\S")

_TAGS_PER_PARSE = 4000
"""The parser's time is quadratic in the depth of nesting, so more tags are parsed in pieces."""
_MAX_QUOTATION_MARKS = 4


class _Style(NamedTuple):
    """What an element passes on to the text inside it."""

    quotation_depth: int
    keeps_line_breaks: bool


def strip_markup(cell: str) -> str:
    """Return the text that a browser would show for a cell of HTML, and any other cell as it is.

    Entities such as "&amp;" are decoded even where there are no tags. Quotations and signatures are
    marked as in plain mail, with "> " before each line and "-- " above.
    """
    cell = _translate_forum_markup(cell)
    if "<" in cell and _is_markup(cell):
        return _render(cell)
    if "&" not in cell or "`" in cell:
        return cell
    # Feeds and some exports escape the whole of their HTML.
    decoded = _ENTITY.sub(_decode_entity, cell)
    if decoded == cell:
        return cell
    return _render(decoded) if _is_markup(decoded) else decoded.strip()


def _translate_forum_markup(cell: str) -> str:
    """Return a cell without the formatting of BBCode or Jira, and with its quotations marked."""
    if "`" in cell or not _FORUM_END_TAG.search(cell):
        return cell
    pieces = _FORUM_QUOTE_TAG.split(_FORUM_FORMAT_TAG.sub("", cell))
    pieces[1::2] = [
        "\n\n> " + "\n> ".join(quote.strip().split("\n")) + "\n\n" for quote in pieces[1::2]
    ]
    return "".join(pieces).strip()


def _decode_entity(entity: re.Match[str]) -> str:
    """Return the character that an entity stands for, or the entity if HTML has none so named."""
    if entity["name"] and f"{entity['name']};" not in html5:
        return entity[0]
    return html.unescape(entity[0]).replace("\xa0", " ")


def _is_markup(cell: str) -> bool:
    """Return whether a cell's tags are there to format it, and are not code or talk of tags."""
    if _DOCUMENT_START.match(cell):
        return True
    text = _BACKTICKS.sub("`", cell).strip()
    all_tags = list(_TAG.finditer(text))
    tags = list(filter(_is_html_tag, all_tags))
    # XML may have an element such as <code> or <title> among its own.
    n_ends, n_html_ends = (sum(bool(tag["slash"]) for tag in some) for some in (all_tags, tags))
    if not tags or (n_ends > 2 * n_html_ends > 0 and tags[0].start() > 0 and "<p>" not in text):
        return False
    first = tags[0]
    opened = {tag["name"].lower() for tag in tags if not tag["slash"]}
    paired = opened & {tag["name"].lower() for tag in tags if tag["slash"]}
    ends_in_tag = tags[-1].end() == len(text)
    if not ends_in_tag and all(_stands_as_word(text, tag) for tag in tags) and "br" not in opened:
        return False
    if first.start() == 0:
        return ends_in_tag or not opened <= {"script", "title"}

    context_start = max(0, first.start() - _CODE_CONTEXT_CHARACTERS)
    if _CODE_BEFORE_TAG.search(text[context_start : first.start()]):
        return False
    if any(_breaks_prose(text, tag) for tag in tags if tag["name"].lower() == "br"):
        return True
    # Prose with a few tags has words in bold, or links. Any other element has to be joined to the
    # text before it, or be a paragraph, since someone who asks about HTML sets it apart.
    if opened <= _INLINE | {"br", "img", "p"}:
        ends_in_picture = ends_in_tag and "src=" in tags[-1][0]
        return bool(paired) or ends_in_picture or _has_unclosed_paragraphs(text, tags)
    return bool(paired) and not text[first.start() - 1].isspace()


def _is_html_tag(tag: re.Match[str]) -> bool:
    """Return whether a match of `_TAG` is HTML's or Word's, unlike <unk> or "a <b and c> d"."""
    name = tag["name"].lower()
    attributes = (tag["attributes"] or "").strip(" /")
    return (name in _KNOWN or name.startswith(_PREFIXES)) and (not attributes or "=" in attributes)


def _stands_as_word(text: str, tag: re.Match[str]) -> bool:
    """Return whether a bare tag is set apart as a word is, as in "a <div>, and its </div> too"."""
    before = text[tag.start() - 1] if tag.start() else " "
    return before == " " and text[tag.end()] in " ,:?" and not tag["attributes"]


def _breaks_prose(text: str, tag: re.Match[str]) -> bool:
    """Return whether a tag stands where a line could end, and not as a word in a sentence."""
    before = text[max(0, tag.start() - 2) : tag.start()]
    after = text[tag.end() : tag.end() + 2]
    if before[-1:] + after[:1] in ('""', "''", "()"):
        return False
    if not before.endswith(" ") or before[0] in ".!?":
        return True
    return after[:1].isalnum() or after[:1] in ("<", "\n") or after[1:].isupper()


def _has_unclosed_paragraphs(text: str, tags: list[re.Match[str]]) -> bool:
    """Return whether `text` has a bare <p> between its paragraphs, as some forums export it."""
    return any(tag[0] == "<p>" and text[tag.start() - 1] in ".!?:" for tag in tags)


def _render(markup: str) -> str:
    """Return the text of some HTML, with a line for each block."""
    from selectolax.lexbor import LexborHTMLParser

    # Text that has only a few tags in it still means its line breaks.
    style = _Style(0, keeps_line_breaks=not markup.lstrip().startswith("<"))
    page = _Page()
    for piece in _prepare_pieces(markup):
        root = LexborHTMLParser(piece.encode(errors="replace").decode()).root
        if root is not None:
            _write_element(root, style, page)
    return page.finish()


def _prepare_pieces(markup: str) -> Iterator[str]:
    """Yield HTML in pieces that parse quickly, with each "<" escaped that does not start a tag.

    A parser would drop <name@example.com> and the end of List<String>, as unknown elements.
    """
    closed = {tag["name"].lower() for tag in _TAG.finditer(markup) if tag["slash"]}

    def rewrite(tag: re.Match[str]) -> str:
        """Return a tag, or a lone "<", as the parser should see it."""
        name = (tag["name"] or "").lower()
        attributes = tag["attributes"] or ""
        is_element = name in closed or "=" in attributes or attributes.endswith(" /")
        # A parser would take all that follows a mention of <script> for the script.
        is_mention = name in _UNSEEN and not is_element and markup[tag.start() - 1] == " "
        if not name or is_mention or not (is_element or _is_html_tag(tag)):
            return "&lt;" + tag[0][1:]
        if name in _FORMATTING:  # Reopening these in every block would take quadratic memory.
            return f"<{tag['slash']}span{attributes}>"
        return tag[0]

    if not markup.lstrip().startswith("<") or "```" in markup:
        markup = _BACKTICKS.sub(lambda code: code[0].replace("<", "&lt;"), markup)
    markup = _TAG_OR_BRACKET.sub(rewrite, _UNFINISHED_TAG.sub("", markup))
    starts = [tag.start() for tag in _TAG.finditer(markup)][_TAGS_PER_PARSE::_TAGS_PER_PARSE]
    for start, stop in zip([0, *starts], [*starts, len(markup)], strict=True):
        yield markup[start:stop]


class _Page:
    """The lines of text that have been laid out so far."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._pieces: list[str] = []
        self._quotation_depth = 0

    def write(self, text: str, style: _Style) -> None:
        """Add text to the current line, and start new lines where `style` keeps its line breaks."""
        keeps_line_breaks = style.keeps_line_breaks or _INNER_BLANK_LINE.search(text)
        for index, piece in enumerate(text.split("\n") if keeps_line_breaks else [text]):
            if index:
                self.end_line(blank_if_empty=True)
            self._pieces.append(piece)
            if piece.strip():
                self._quotation_depth = min(style.quotation_depth, _MAX_QUOTATION_MARKS)

    def end_line(self, blank_if_empty: bool = False) -> None:
        """End the current line. If it has no text, add a blank one only if `blank_if_empty`."""
        text = _INVISIBLE.sub("", "".join(self._pieces))
        self._pieces.clear()
        line = "-- " if text == "-- " else " ".join(text.split())
        if line:
            self._lines.append("> " * self._quotation_depth + line)
        elif blank_if_empty and self._lines and self._lines[-1]:
            self._lines.append("")

    def set_apart(self, tag: str) -> None:
        """Add the space or the break that stands at the start and the end of an element `tag`."""
        if tag in _CELLS:
            self._pieces.append(" ")
        if tag in _LINES or tag in _PARAGRAPHS:
            self.end_line()
        if tag in _PARAGRAPHS:
            self.end_line(blank_if_empty=True)

    def finish(self) -> str:
        """Return all the lines as one text."""
        self.end_line()
        while self._lines and self._lines[-1] in ("", "-- "):
            self._lines.pop()
        return "\n".join(self._lines)


def _write_element(root: "LexborNode", root_style: _Style, page: _Page) -> None:
    """Write the visible text of an element to `page`, without recursion, as HTML nests deeply."""
    pending: list[tuple[LexborNode | str, _Style]] = [(root, root_style)]
    while pending:
        node, style = pending.pop()
        if isinstance(node, str):  # The name of an element that ends here.
            page.set_apart(node)
        elif node.is_text_node:
            page.write(node.text_content or "", style)
        elif node.tag == "br":
            page.end_line(blank_if_empty=True)
        elif node.is_element_node and (inner_style := _open_element(node, style, page)):
            pending.append((node.tag or "", style))
            children = list(node.iter(include_text=True))
            pending.extend((child, inner_style) for child in reversed(children))


def _open_element(element: "LexborNode", style: _Style, page: _Page) -> _Style | None:
    """Write what starts an element, and return the style inside it, or None if it is not shown."""
    tag = element.tag or ""
    attributes = element.attributes
    css = "".join((attributes.get("style") or "").lower().split())
    marks = f"{attributes.get('class')} {attributes.get('id')}".lower()
    if (
        tag in _UNSEEN
        or "hidden" in attributes
        or "preheader" in marks
        or (tag == "jats:title" and element.text().strip().lower() == "abstract")
        or _HIDING_STYLE.search(css)
    ):
        return None

    page.set_apart(tag)
    if _SIGNATURE_MARK.search(marks):
        page.end_line()
        page.write("-- ", style)
        page.end_line()
    description = attributes.get("alt") or ""
    if not any(map(str.isalnum, description)):  # An emoji, which some mailers send as a picture.
        page.write(description, style)
    # Where such a wrapper has blockquotes, the writer's answers may stand between them.
    is_wrapper = bool(_QUOTATION_MARK.search(marks))
    is_indent = "border:none" in css and "border-left" not in css
    is_quotation = (tag == "blockquote" and not is_indent) or (
        is_wrapper and all(child.tag != "blockquote" for child in element.iter())
    )
    if is_quotation:
        page.end_line()
    keeps_line_breaks = style.keeps_line_breaks or tag == "pre" or "white-space:pre" in css
    return _Style(style.quotation_depth + is_quotation, keeps_line_breaks)
