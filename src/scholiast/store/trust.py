"""Trust labels of sources and files. Code derives them from the owner's rules and from each file's history."""

from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, func, select

from scholiast.store.database import Database
from scholiast.store.locations import find_narrowest_rule, is_url
from scholiast.store.schema.source_history import source_signatures
from scholiast.store.schema.sources import sources, trust_rules
from scholiast.store.tainted_files import TaintedFiles
from scholiast.text.signatures import FileSignature, SignatureIndex, read_content

TrustLabel = Literal["trusted", "untrusted"]

_RULE_QUERY = select(trust_rules)


class TrustRules:
    """The owner's trust rules. By default files are trusted and URLs are not. The narrowest rule applies."""

    def __init__(self, connection: Connection, tainted_files: TaintedFiles) -> None:
        self.by_scope: dict[str, bool] = {rule.scope: rule.trusted for rule in connection.execute(_RULE_QUERY)}
        self._tainted_files = tainted_files

    def get_label(self, origin: str) -> TrustLabel:
        """Return the label of the path or URL `origin`. A tainted file is always untrusted."""
        rule = self.get_rule(origin)
        is_trusted = not is_url(origin) if rule is None else rule
        return "trusted" if is_trusted and origin not in self._tainted_files else "untrusted"

    def get_rule(self, origin: str) -> bool | None:
        """Return whether the owner has explicitly trusted `origin`, or None if no rule applies."""
        return find_narrowest_rule(self.by_scope, origin)

    def is_revoked(self, origin: str) -> bool:
        """Return whether an explicit rule makes `origin` untrusted."""
        return self.get_rule(origin) is False


def load_signatures(connection: Connection) -> SignatureIndex:
    """Load the signatures of the files that are untrusted, rated low or retracted."""
    index = SignatureIndex()
    for origin, digest, sample in connection.execute(select(*source_signatures.c["origin", "digest", "sample"])):
        index.add(FileSignature(origin, digest, sample))
    return index


class FileTrustChecker:
    """Labels a file that is read from disk, which may have been renamed or copied since it was last ingested."""

    def __init__(self, database: Database, tainted_files: TaintedFiles) -> None:
        self._database = database
        self._tainted_files = tainted_files
        self._signature_count = 0
        self._signatures = SignatureIndex()

    def is_untrusted(self, file: Path) -> bool:
        """Return whether `file` is tainted or untrusted by a rule, or is a rename or a copy of such a file."""
        path = str(file)
        if self._tainted_files.check_file(path):
            return True
        with self._database.read() as connection:
            rules = TrustRules(connection, self._tainted_files)
            if not rules.by_scope or path in rules.by_scope or rules.is_revoked(path):
                return rules.is_revoked(path)
            count = connection.execute(select(func.count()).select_from(source_signatures)).scalar_one()
            if count != self._signature_count:
                self._signatures = load_signatures(connection)
                self._signature_count = count
            location = path.encode(errors="replace").decode()
            is_source = connection.scalar(select(sources.c.id).where(sources.c.location == location)) is not None
        content = read_content(path) if self._signatures else None
        if not content:
            return False
        matches = list(self._signatures.find_copies(content))
        if not is_source:
            matches += self._signatures.find_renamed(content)
        return any(rules.is_revoked(match.origin) for match in matches)
