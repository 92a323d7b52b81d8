"""Signing and verifying the manifest of a published skill with `ssh-keygen -Y`."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from scholiast.core.errors import ScholiastError
from scholiast.instructions.revisions import hash_text

# These are dot-files, so that no agent loads them as part of the skill.
_MANIFEST_FILE = ".published.json"
_SIGNATURE_FILE = ".published.json.sig"
_NAMESPACE = "scholiast-skill"  # a signature that was made for another purpose is invalid
_MAX_FILE_BYTES = 1 << 20


class SkillManifest(BaseModel):
    name: str
    files: dict[str, str]  # hashes, by path
    evidence: dict[str, int]  # usage counts, and no conversation content


@dataclass(frozen=True)
class SignaturePolicy:
    allowed_signers_file: Path | None
    requires_signature: bool
    allows_unverified: bool  # accept a skill that no allowed signer has signed; an invalid signature is still refused


def hash_files(files: Mapping[str, str]) -> dict[str, str]:
    """Return the hash of each text in `files`, by path."""
    return {path: hash_text(text) for path, text in files.items()}


def describe_mismatch(expected: SkillManifest, name: str, files: Mapping[str, str]) -> str:
    """Return the paths in which `files` differ from `expected`, or else "its name" if `name` differs, or else ""."""
    actual_hashes = hash_files(files)
    paths = {*expected.files, *actual_hashes}
    if changed_paths := sorted(path for path in paths if expected.files.get(path) != actual_hashes.get(path)):
        return ", ".join(changed_paths)
    return "its name" if name != expected.name else ""


def sign_manifest(manifest: SkillManifest, key_file: Path) -> dict[str, str]:
    """Sign `manifest` with the SSH key in `key_file`. Return the manifest and signature files, by name."""
    text = json.dumps(manifest.model_dump(), indent=1, sort_keys=True) + "\n"
    result = _run_ssh_keygen("sign", "-n", _NAMESPACE, "-f", key_file, stdin=text.encode())
    if result.returncode:
        raise ScholiastError(f"ssh-keygen could not sign: {result.stderr.decode(errors='replace').strip()}")
    return {_MANIFEST_FILE: text, _SIGNATURE_FILE: result.stdout.decode()}


def verify_signature(
    directory: Path, name: str, files: Mapping[str, str], policy: SignaturePolicy
) -> tuple[str | None, dict[str, int]]:
    """Check the signature in `directory` against the skill's `name` and `files`. Raise if `policy` refuses it.

    Returns:
        The allowed signer and the usage counts that they signed, or `(None, {})` for an accepted, unverified skill.
    """
    manifest_path = directory / _MANIFEST_FILE
    signature_path = directory / _SIGNATURE_FILE
    paths = (manifest_path, signature_path)
    error_prefix = f"The skill {name} is refused:"
    if not any(path.exists() or path.is_symlink() for path in paths):
        if policy.requires_signature and not policy.allows_unverified:
            raise ScholiastError(f"{error_prefix} it is not signed. To take it anyway, install it with --unverified.")
        return None, {}
    if any(path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES for path in paths):
        raise ScholiastError(f"{error_prefix} its manifest or its signature is missing, a link or too large.")
    signed_bytes = manifest_path.read_bytes()
    if _run_ssh_keygen("check-novalidate", "-n", _NAMESPACE, "-s", signature_path, stdin=signed_bytes).returncode:
        raise ScholiastError(f"{error_prefix} its signature is invalid.")
    try:
        manifest = SkillManifest.model_validate_json(signed_bytes)
    except ValidationError:
        raise ScholiastError(f"{error_prefix} what was signed is not a skill's manifest.") from None
    if mismatch := describe_mismatch(manifest, name, files):
        raise ScholiastError(f"{error_prefix} {mismatch} changed after it was signed.")
    if policy.allowed_signers_file:
        signer = _find_allowed_signer(policy.allowed_signers_file, signature_path, signed_bytes)
        if signer is not None:
            return signer, manifest.evidence
    if policy.allows_unverified:
        return None, {}
    raise ScholiastError(
        f"{error_prefix} its key is not among the allowed signers. "
        "List the key in the file that skills.allowed_signers or --signers names, or install it with --unverified."
    )


def _find_allowed_signer(signers_file: Path, signature_path: Path, signed_bytes: bytes) -> str | None:
    principals = _run_ssh_keygen("find-principals", "-f", signers_file, "-s", signature_path)
    for signer in principals.stdout.decode().splitlines():
        result = _run_ssh_keygen(
            "verify", "-f", signers_file, "-I", signer, "-n", _NAMESPACE, "-s", signature_path, stdin=signed_bytes
        )
        if result.returncode == 0:
            return signer
    return None


def _run_ssh_keygen(*arguments: str | Path, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["ssh-keygen", "-Y", *arguments], input=stdin, capture_output=True)
    except FileNotFoundError:
        raise ScholiastError("Signatures need ssh-keygen. Install OpenSSH 8.2 or later.") from None
