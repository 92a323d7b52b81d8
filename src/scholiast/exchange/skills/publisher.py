"""Publishing active skills to a signed registry, and exporting them in the Agent Skills format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from scholiast.core.errors import ItemFailure, MisuseError, ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import SkillSettings
from scholiast.exchange.skills.git import push_directory, resolve_location, strip_credentials
from scholiast.exchange.skills.signatures import SkillManifest, hash_files, sign_manifest
from scholiast.exchange.skills.standard_format import convert_to_standard_format
from scholiast.instructions.revisions import encode_lossless
from scholiast.instructions.secret_check import check_for_secrets
from scholiast.instructions.skills import SKILL_FILE
from scholiast.learning.skills import SkillDetail, SkillService


@dataclass(frozen=True)
class SkillPublication:
    """Everything that publishing would send."""

    name: str
    registry: str
    files: dict[str, str]
    evidence: dict[str, int]  # usage counts


@dataclass(frozen=True)
class PublishResult:
    name: str
    registry: str
    commit: str
    evidence: dict[str, int]  # usage counts


@dataclass
class SkillExportReport:
    folders: list[str] = field(default_factory=list)  # the directories that were written
    notes: list[str] = field(default_factory=list)
    failed: list[ItemFailure] = field(default_factory=list)


@dataclass(frozen=True)
class SkillPublisher:
    """Exposed as `Expert.publisher`."""

    skills: SkillService
    settings: SkillSettings
    redactor: Redactor

    def publish(
        self,
        name: str,
        consent: Callable[[SkillPublication], bool],
        registry: str | None = None,
        key: str | Path | None = None,
    ) -> PublishResult:
        """Sign the skill `name` and its usage counts with `key`, and push them to the git repository `registry`.

        `consent` receives everything that would be sent, and returns whether to proceed. `registry` and `key` default
        to the settings.
        """
        if not self.settings.publish:
            raise ScholiastError("Publishing is off. To turn it on, set `publish = true` in [skills] of config.toml.")
        registry = registry or self.settings.registry
        key = key or self.settings.signing_key
        if not registry or not key:
            raise MisuseError("Give --registry and --key, or set skills.registry and skills.signing_key.")
        skill = self._get_shareable_skill(name)
        location = resolve_location(registry)
        usage_counts = self._count_usage(skill)
        publication = SkillPublication(skill.name, strip_credentials(location), skill.files, usage_counts)
        if not consent(publication):
            raise ScholiastError("Nothing was published.")
        manifest = SkillManifest(name=skill.name, files=hash_files(skill.files), evidence=usage_counts)
        files = skill.files | sign_manifest(manifest, Path(key).expanduser())
        commit = push_directory(location, f"skills/{skill.name}", files, f"Publish {skill.name}")
        return PublishResult(skill.name, publication.registry, commit, usage_counts)

    def export(self, output_directory: str | Path, *names: str) -> SkillExportReport:
        """Write each skill in `names`, or every active skill, under `output_directory`. Nothing is overwritten."""
        report = SkillExportReport()
        for name in names or [skill.name for skill in self.skills.list() if skill.enabled]:
            try:
                skill = self._get_shareable_skill(name)
                converted = convert_to_standard_format(skill.name, skill.files)
                skill_directory = Path(output_directory).expanduser().resolve() / converted.name
                _write_new_directory(skill_directory, skill.files | {SKILL_FILE: converted.text})
            except (ScholiastError, OSError) as error:
                report.failed.append(ItemFailure(name, str(error)))
                continue
            report.folders.append(str(skill_directory))
            for restriction in converted.restrictions:
                report.notes.append(f"{name}: the format has no field for `{restriction}`, so the body states it.")
        return report

    def _get_shareable_skill(self, name: str) -> SkillDetail:
        """Return the skill `name`. Raise if it is not active or contains a secret."""
        skill = self.skills.show(name)
        if not skill.enabled:
            raise ScholiastError(f"The skill {skill.name} is not active. Run: scholiast skills enable {skill.name}")
        check_for_secrets(f"skill {skill.name}", skill.files, "", self.redactor)
        return skill

    def _count_usage(self, skill: SkillDetail) -> dict[str, int]:
        records = [record for record in self.skills.stats(skill.name) if record.revision == skill.revision]
        return {
            "uses": sum(record.uses for record in records),
            "checked": sum(record.checked for record in records),
            "passed": sum(record.passed for record in records),
        }


def _write_new_directory(directory: Path, files: dict[str, str]) -> None:
    if directory.exists():
        raise ScholiastError(f"{directory} exists. Remove it, or export to another directory.")
    for path, text in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(encode_lossless(text))
