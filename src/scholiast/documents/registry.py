"""The reader registry: select the reader for a file by suffix or media type, and run it.

To add a format, write a module with a function from `bytes` to `Document`, and add an entry to `READERS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module

from scholiast.core.errors import ScholiastError
from scholiast.documents.decoding import decode_text, describe_guessed_encoding
from scholiast.documents.document import Document
from scholiast.documents.signatures import detect_binary_media_type, detect_markup_suffix

_MIB = 1024 * 1024

# The limit for formats in which most of a large file is images, which are never loaded.
MAX_DOCUMENT_BYTES = 256 * _MIB
# Parsing text or markup takes tens of times its size in memory.
MAX_TEXT_BYTES = 64 * _MIB


@dataclass(frozen=True)
class Reader:
    """The registration of one file format."""

    entry_point: str  # "module:function", relative to this package
    suffixes: str  # in lower case, separated by whitespace
    media_types: Mapping[str, str] = field(default_factory=dict)  # the suffix for each media type
    max_bytes: int = MAX_TEXT_BYTES
    version: int = 1  # increment it when the reader's output changes, so that stored sources are read again

    def load_function(self) -> Callable[[bytes], Document]:
        """Import the reader's module, and with it the parser library, and return the function."""
        module_name, _, function_name = self.entry_point.partition(":")
        module = import_module(f"scholiast.documents.{module_name}")
        function: Callable[[bytes], Document] = getattr(module, function_name)
        return function


READERS = {
    "text": Reader("plain_text:read_plain_text", ".txt .text .adoc .asciidoc .org .tex", {"text/plain": ".txt"}),
    "markdown": Reader(
        "markdown:read_markdown",
        ".md .markdown .mdown .mkd .mdx .qmd .rmd",
        {"text/markdown": ".md", "text/x-markdown": ".md"},
        version=2,
    ),
    "rst": Reader("rst:read_rst", ".rst .rest", {"text/x-rst": ".rst", "text/prs.fallenstein.rst": ".rst"}),
    "html": Reader(
        "html.reader:read_html",
        ".html .htm .xhtml",
        {"text/html": ".html", "application/xhtml+xml": ".html"},
        version=2,
    ),
    "pdf": Reader(
        "pdf.reader:read_pdf",
        ".pdf",
        {"application/pdf": ".pdf", "application/x-pdf": ".pdf"},
        MAX_DOCUMENT_BYTES,
        version=2,
    ),
    "image": Reader(
        "image:read_image",
        ".png .jpg .jpeg .tif .tiff .webp .bmp",
        {"image/png": ".png", "image/jpeg": ".jpg", "image/tiff": ".tiff", "image/webp": ".webp", "image/bmp": ".bmp"},
        MAX_DOCUMENT_BYTES,
    ),
    "epub": Reader("epub:read_epub", ".epub", {"application/epub+zip": ".epub"}, MAX_DOCUMENT_BYTES, version=2),
    "email": Reader("mail.reader:read_mime_email", ".eml", {"message/rfc822": ".eml"}),
    "outlook": Reader("mail.reader:read_outlook_email", ".msg", {"application/vnd.ms-outlook": ".msg"}),
    "notebook": Reader("notebook:read_notebook", ".ipynb", {"application/x-ipynb+json": ".ipynb"}),
    "docx": Reader(
        "docx.reader:read_docx",
        ".docx .docm .dotx",
        {"application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx"},
        MAX_DOCUMENT_BYTES,
        version=2,
    ),
    "odt": Reader(
        "odt.reader:read_odt", ".odt", {"application/vnd.oasis.opendocument.text": ".odt"}, MAX_DOCUMENT_BYTES
    ),
    "rtf": Reader("rtf.reader:read_rtf", ".rtf", {"application/rtf": ".rtf", "text/rtf": ".rtf"}),
    "pptx": Reader(
        "pptx.reader:read_pptx",
        ".pptx .pptm .ppsx",
        {"application/vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx"},
        MAX_DOCUMENT_BYTES,
    ),
    "workbook": Reader(
        "spreadsheets.reader:read_workbook",
        ".xlsx .xlsm .xltx .xls .ods",
        {
            "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
            "application/vnd.ms-excel.sheet.macroenabled.12": ".xlsm",
            "application/vnd.ms-excel": ".xls",
            "application/vnd.oasis.opendocument.spreadsheet": ".ods",
        },
        MAX_DOCUMENT_BYTES,
    ),
    "delimited": Reader(
        "tabular:read_delimited", ".csv .tsv", {"text/csv": ".csv", "text/tab-separated-values": ".tsv"}, version=2
    ),
    "json_lines": Reader(
        "json_lines:read_json_lines",
        ".jsonl .ndjson",
        {"application/jsonl": ".jsonl", "application/x-jsonlines": ".jsonl", "application/x-ndjson": ".jsonl"},
    ),
    "code": Reader(
        "code:read_source_code",
        """
        .py .pyi .pyx .js .mjs .cjs .jsx .ts .tsx .vue .svelte .css .scss .less .c .h .cc .cpp .cxx .hh .hpp .cs
        .m .mm .java .kt .kts .scala .groovy .gradle .go .rs .zig .swift .dart .rb .php .pl .pm .lua .r .jl .ex
        .exs .erl .hs .ml .clj .lisp .el .sh .bash .zsh .fish .ps1 .bat .sql .graphql .proto .tf .hcl .nix .cmake
        .mk .dockerfile .yaml .yml .toml .json .jsonc .ini .cfg .conf .properties .xml
        """,
        {
            "application/json": ".json",
            "application/yaml": ".yaml",
            "application/x-yaml": ".yaml",
            "text/yaml": ".yaml",
            "application/toml": ".toml",
            "application/sql": ".sql",
            "application/xml": ".xml",
            "text/xml": ".xml",
            "application/javascript": ".js",
            "text/javascript": ".js",
            "text/css": ".css",
            "text/x-python": ".py",
            "application/x-sh": ".sh",
        },
    ),
}

# The readers of formats that are plain text or simple markup, and have no transfer encoding of their own.
_TEXT_READER_NAMES = ("text", "markdown", "rst", "html", "delimited", "json_lines", "code")
_READER_NAMES_BY_SUFFIX = {suffix: name for name, reader in READERS.items() for suffix in reader.suffixes.split()}
_SUFFIXES_BY_MEDIA_TYPE = {
    media_type: suffix for reader in READERS.values() for media_type, suffix in reader.media_types.items()
}
_SUFFIXES_BY_FILENAME = {
    "makefile": ".mk",
    "gnumakefile": ".mk",
    "justfile": ".mk",
    "dockerfile": ".dockerfile",
    "containerfile": ".dockerfile",
    "gemfile": ".rb",
    "rakefile": ".rb",
    "jenkinsfile": ".groovy",
}
_PLAIN_TEXT_FILENAMES = (
    *("readme", "license", "licence", "copying", "copyright", "notice", "authors", "contributing"),
    *("changelog", "changes", "news", "history", "install", "todo", "faq"),
)
_GENERATED_FILE_SUFFIXES = (
    *(".min.js", ".min.mjs", ".min.css", "-min.js", ".bundle.js"),
    *("-lock.json", "-lock.yaml", ".lock.json", ".lock.hcl", "shrinkwrap.json", "pylock.toml"),
)
_WORD_LOCK_FILE_PREFIX = "~$"


class UnsupportedFormatError(ScholiastError):
    """No reader is registered for the format of a file."""

    def __init__(self, format_name: str) -> None:
        super().__init__(f"{format_name} is an unsupported format. Convert it to PDF, DOCX, XLSX, HTML or plain text.")


def read_document(data: bytes, suffix: str, charset: str | None = None) -> Document:
    """Parse `data` with the reader that `detect_suffix` selects. `charset` is from an HTTP header.

    A file without text gives a document with blank text, and a file with only navigation gives text without blocks.
    Raise `ScholiastError` if `data` is too large, is in an unsupported format or cannot be parsed.
    """
    document, _ = detect_and_read_document(data, suffix, charset)
    return document


def detect_and_read_document(data: bytes, suffix: str, charset: str | None = None) -> tuple[Document, str]:
    """Return the result of `read_document`, and the suffix of the format that was detected."""
    if not data:
        return Document("", "", ()), suffix
    suffix = detect_suffix(data, suffix)
    reader = READERS[get_reader_name(suffix)]
    if len(data) > reader.max_bytes:
        raise ScholiastError(
            f"The file is over the limit of {format_mebibytes(reader.max_bytes)} for its format. Split it up."
        )
    if charset and is_text_suffix(suffix):
        data = decode_text(data, charset).encode("utf-8-sig")  # the byte order mark overrides a declaration in `data`
    document = reader.load_function()(data)
    can_declare_encoding = reader is READERS["html"] or not is_text_suffix(suffix)
    if not can_declare_encoding and (warning := describe_guessed_encoding(data)):
        document = replace(document, warnings=(*document.warnings, warning))
    return document, suffix


def detect_suffix(data: bytes, suffix: str) -> str:
    """Return the suffix of the format of `data`, which is `suffix` unless the content contradicts it.

    Text with an unregistered `suffix` is plain text. Raise `UnsupportedFormatError` if the format has no reader.
    """
    suffix = suffix.lower()
    is_registered = suffix in _READER_NAMES_BY_SUFFIX
    if media_type := detect_binary_media_type(data):
        if detected_suffix := get_suffix_for_media_type(media_type):
            return detected_suffix
        if not is_text_suffix(suffix):
            return suffix  # a container such as ZIP or OLE, which the reader validates
        raise UnsupportedFormatError(media_type if is_registered or not suffix else f"{suffix} ({media_type})")
    markup_suffix = detect_markup_suffix(data)
    if markup_suffix is None or not _can_contain_foreign_markup(suffix, markup_suffix):
        return suffix
    if markup_suffix not in _READER_NAMES_BY_SUFFIX or is_code_suffix(markup_suffix):
        language = markup_suffix.removeprefix(".").upper()
        raise UnsupportedFormatError(f"{language} in a {suffix} file" if suffix else language)
    return markup_suffix


def get_reader_name(suffix: str) -> str:
    """Return the key in `READERS` for `suffix`. An unregistered suffix denotes plain text."""
    return _READER_NAMES_BY_SUFFIX.get(suffix.lower(), "text")


def is_text_suffix(suffix: str) -> bool:
    """Return whether a file with `suffix` is legible without its reader."""
    return get_reader_name(suffix) in _TEXT_READER_NAMES


def is_image_suffix(suffix: str) -> bool:
    """Return whether `suffix` denotes an image."""
    return get_reader_name(suffix) == "image"


def is_code_suffix(suffix: str) -> bool:
    """Return whether `suffix` denotes source code or a configuration file."""
    return get_reader_name(suffix) == "code"


def get_reader_suffix(name: str) -> str | None:
    """Return the suffix to pass to `read_document` for the file `name`, or None if a directory scan should skip it."""
    filename = name.lower().rpartition("/")[2]
    if filename.endswith(_GENERATED_FILE_SUFFIXES) or filename.startswith(_WORD_LOCK_FILE_PREFIX):
        return None
    if filename.endswith((".rst.txt", ".md.txt")):  # Sphinx publishes its sources under these names
        filename = filename.removesuffix(".txt")
    stem, dot, extension = filename.rpartition(".")
    if dot + extension in _READER_NAMES_BY_SUFFIX:
        return dot + extension
    if stem in ("dockerfile", "containerfile"):  # Dockerfile.dev
        return ".dockerfile"
    if not dot and filename.partition("-")[0] in _PLAIN_TEXT_FILENAMES:  # README, LICENSE-MIT
        return ".txt"
    return _SUFFIXES_BY_FILENAME.get(filename)


def get_suffix_for_media_type(content_type: str) -> str | None:
    """Return the suffix to pass to `read_document` for the header value `content_type`, or None if unsupported."""
    media_type = content_type.partition(";")[0].strip().lower()
    return _SUFFIXES_BY_MEDIA_TYPE.get(media_type)


def format_mebibytes(byte_count: int) -> str:
    """Format `byte_count` in whole mebibytes, as in "64 MiB"."""
    return f"{byte_count // _MIB} MiB"


def _can_contain_foreign_markup(suffix: str, markup_suffix: str) -> bool:
    """Return whether a file with `suffix` that starts like a `markup_suffix` file is in fact one."""
    reader_name = get_reader_name(suffix)
    if reader_name in ("text", "delimited") or suffix == ".xls":  # web applications export HTML tables as .xls
        return True
    # Markdown, HTML and code can start with tags or header fields. HTML in a binary format is a saved error page.
    return markup_suffix == ".rtf" or (markup_suffix == ".eml" and reader_name == "html")
