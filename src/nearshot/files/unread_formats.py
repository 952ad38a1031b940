"""Refusing a file in a format that is not read by that format's name, so that it is not misread."""

import re
import zipfile
from contextlib import suppress
from typing import NamedTuple

from nearshot.errors import InputError
from nearshot.files.format import Request

_SAVE_TABLE = "Save its table as xlsx or CSV."
_SAVE_RIS = "Export the references as RIS."
_SAVE_TEXTS = "Save the texts as a .txt file with one on each line, or as a column of a CSV file."
_SAVE_PARQUET = "Save its table as Parquet or CSV."
_UNPACK = "Unpack it first."


class _Format(NamedTuple):
    """A format that is not read: how to recognise it, and what to do instead."""

    name: str
    remedy: str
    suffixes: str = ""
    """The suffixes of its files, without their dots and parted by spaces."""
    signature: bytes | None = None
    """A pattern for the first bytes of a binary file, which counts whatever the file's name."""
    text_start: str | None = None
    """A pattern for the start of a text file."""


_FORMATS = (
    _Format(
        "a BibTeX file",
        _SAVE_RIS,
        "bib bibtex",
        text_start=r"(?i)(?:(?:%|Scopus|EXPORT DATE).*+\s*+)*+@[a-z]+ ?\{[^\s,]*,\s+[\w-]+\s*=",
    ),
    _Format("EndNote's tagged text", _SAVE_RIS, "enw", text_start=r"%0 [A-Z].*+\s+%\S "),
    _Format("EndNote's XML", _SAVE_RIS, text_start=r"(?:<\?xml[^>]*>\s*)?<xml>\s*<records>"),
    _Format("an EndNote library", _SAVE_RIS, "enl enlx"),
    _Format(
        "RefWorks' tagged text",
        _SAVE_RIS,
        text_start=r"RT (?:Journal Article|Book, \w+)\s+[A-Z][A-Z\d] ",
    ),
    _Format("Ovid's text export", _SAVE_RIS, "ovd", text_start=r"<1(?:\. )?>\s*[\r\n]"),
    _Format("Scopus's text export", _SAVE_RIS, text_start=r"Scopus\s+EXPORT DATE:"),
    _Format("Cochrane's text export", _SAVE_RIS, text_start=r"Record #1 of \d+\s+ID:"),
    _Format(
        "PubMed's text of abstracts or summaries",
        "Save the references in its format called PubMed.",
        text_start=r"(?s)1[.:] .{,12000}?\bPMID:\s\d+",
    ),
    _Format(
        "a web page",
        _SAVE_TABLE,
        "html htm mht mhtml",
        text_start=r"(?i)<(?:!doctype html|html|table|head|meta)\b",
    ),
    _Format("an XML file", _SAVE_TABLE, "xml rdf", text_start=r"(?i)<(?:\?xml|!doctype)\b"),
    _Format("a PDF", _SAVE_TEXTS, "pdf", rb"%PDF-\d"),
    _Format("a Word document", _SAVE_TEXTS, "doc docx docm"),
    _Format("an RTF document", _SAVE_TEXTS, "rtf", rb"\{\\rtf"),
    _Format("an OpenDocument text", _SAVE_TEXTS, "odt"),
    _Format("a presentation", _SAVE_TEXTS, "ppt pptx odp"),
    _Format("a file of Apple's iWork", _SAVE_TABLE, "numbers pages"),
    _Format("an e-book", _SAVE_TEXTS, "epub"),
    _Format("a file of subtitles", _SAVE_TEXTS, "srt vtt"),
    _Format("a mailbox (mbox)", _SAVE_TEXTS, "mbox", text_start=r"From \S+ .{,40}\d{4}\s+[\w-]+: "),
    _Format(
        "an e-mail",
        _SAVE_TEXTS,
        "eml msg pst ost",
        text_start=r"Return-Path: |Delivered-To: |MIME-Version: |Message-ID: <|Received: by ",
    ),
    _Format("a calendar or address book", _SAVE_TABLE, "ics vcf"),
    _Format("an SQLite database", _SAVE_TABLE, signature=rb"SQLite format 3\0"),
    _Format("a DuckDB database", _SAVE_PARQUET, "duckdb"),
    _Format("an Access database", _SAVE_TABLE, "mdb accdb"),
    _Format("a dBase table", _SAVE_TABLE, "dbf"),
    _Format("an SQL script", _SAVE_TABLE, "sql"),
    _Format("an Arrow or Feather file", _SAVE_PARQUET, "arrow feather", rb"ARROW1\0|\xff{4}"),
    _Format("an Avro file", _SAVE_PARQUET, "avro", rb"Obj\x01"),
    _Format("an ORC file", _SAVE_PARQUET, "orc"),
    _Format("an HDF5 file", _SAVE_PARQUET, "h5 hdf5", rb"\x89HDF"),
    _Format("a NumPy file", _SAVE_PARQUET, "npy npz", rb"\x93NUMPY"),
    _Format("a pickle", _SAVE_PARQUET, "pkl pickle joblib", rb"\x80[\x02-\x05]"),
    _Format("an R data file (RDS or RData)", _SAVE_PARQUET, "rds rda rdata", rb"RD[XA][23]\n"),
    _Format("a MATLAB file", _SAVE_TABLE, signature=rb"MATLAB \d\.\d MAT-file"),
    _Format("a SAS file", _SAVE_TABLE, "sas7bdat xpt"),
    _Format("an SPSS portable or output file", "Save the data as .sav.", "por spv"),
    _Format("an ARFF file", _SAVE_TABLE, "arff", text_start=r"(?i)(?:%.*+\s*+)*+@relation\s"),
    _Format(
        "a YAML file",
        "Save it as JSON.",
        "yaml yml",
        text_start=r"%YAML |(?:---\s+)?- \w+: .*\n  \w+: ",
    ),
    _Format("a TOML file", "Save it as JSON.", "toml"),
    _Format("a notebook or a script", _SAVE_TABLE, "ipynb py rmd"),
    _Format("a LaTeX document", _SAVE_TEXTS, "tex"),
    _Format(
        "an image",
        "Pass the folder that holds the images.",
        "png jpg jpeg gif bmp tif tiff webp heic heif avif svg",
        rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*",
    ),
    _Format("a recording", _SAVE_TEXTS, "mp3 mp4 m4a mov wav flac ogg"),
    _Format("an archive", _UNPACK, "zip tar tgz 7z rar", rb"7z\xbc\xaf|Rar!\x1a"),
    _Format("a Zstandard file", _UNPACK, "zst", rb"\x28\xb5\x2f\xfd"),
    _Format("a gzip file", "Unpack it, or add .gz to its name.", signature=rb"\x1f\x8b\x08"),
)
"""The first of these that fits a file names it."""
_SUFFIX_BY_ZIP_MEMBER = {"word/document.xml": ".docx", "ppt/presentation.xml": ".pptx"}
"""Parts that tell other zipped documents from workbooks, where a file has no name to go by."""


def refuse_unread_format(request: Request, first_bytes: bytes, text: str) -> None:
    """Raise an `InputError` that names the file's format, if it is a known one that is not read.

    `first_bytes` and `text` are the file's start.
    """
    text = text.lstrip()
    suffix = _find_zipped_suffix(request, first_bytes) or request.suffix
    for known in _FORMATS:
        if (
            suffix[1:] in known.suffixes.split()
            or (known.signature and re.match(known.signature, first_bytes))
            or (known.text_start and re.match(known.text_start, text))
        ):
            raise InputError(f"{request.source} is {known.name}, which is not read. {known.remedy}")


def _find_zipped_suffix(request: Request, first_bytes: bytes) -> str | None:
    """Return the suffix that a zipped document should have, or None for any other file."""
    if first_bytes.startswith(b"PK"):
        # Whatever is wrong with a damaged archive, the reader of workbooks will say so.
        with suppress(Exception), zipfile.ZipFile(request.path) as archive:
            members = set(archive.namelist()) & _SUFFIX_BY_ZIP_MEMBER.keys()
            return _SUFFIX_BY_ZIP_MEMBER[members.pop()] if members else None
    return None
