"""An audit report as one HTML file, with no scripts and no external resources."""

from collections import Counter
from collections.abc import Sequence
from html import escape

from scholiast.core.formatting import replace_control_characters
from scholiast.exchange.audit.report import AuditReport, SkillSummary
from scholiast.learning.screening.findings import SEVERITIES

_DOCUMENT_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Scholiast audit</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 78rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .45rem .6rem; border-bottom: 1px solid #8884 }
td:nth-child(n+3) { overflow-wrap: anywhere }
td:first-child { border-left: 4px solid #8884; font-weight: 600 }
.high td:first-child { border-left-color: #d33 }
.medium td:first-child { border-left-color: #e90 }
</style>
"""


def render_html_report(audit: AuditReport) -> str:
    """Return a complete HTML document for `audit`."""
    severity_counts = Counter(finding.level for finding in audit.findings)
    totals = ", ".join(f"{severity_counts[severity]:,} {severity}" for severity in SEVERITIES)
    findings_table = _render_table(
        ("Level", "Rule", "Location", "Quote", "Reason"),
        [
            (finding.level, finding.rule, f"{finding.file}:{finding.line}", finding.quote, finding.reason)
            for finding in audit.findings
        ],
    )
    skills_table = _render_table(
        ("Worst", "Name", "Path", "Description", "Words", "Uses", "Written by"),
        [_get_skill_cells(skill) for skill in audit.skills],
    )
    return (
        f"{_DOCUMENT_HEAD}<h1>Audit of {_escape_value(audit.path)}</h1>\n"
        f"<p>Skills: {len(audit.skills):,}. Memories: {audit.memories:,}. Findings: {totals}. "
        "These checks are patterns, so no findings does not mean safe.</p>\n"
        f"<h2>Findings</h2>\n{findings_table}"
        f"<h2>Skills</h2>\n{skills_table}"
        "</html>\n"
    )


def _get_skill_cells(skill: SkillSummary) -> Sequence[object]:
    author = "the agent" if skill.by_agent else ""
    return skill.level, skill.name, skill.path, skill.description, skill.words, skill.uses, author


def _render_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The first cell of each row is a severity, and is also the row's CSS class."""
    if not rows:
        return "<p>None.</p>\n"
    header_cells = "".join(f"<th>{header}</th>" for header in headers)
    lines = [f"<table><tr>{header_cells}</tr>"]
    for row in rows:
        cells = "".join(f"<td>{_escape_value(cell)}</td>" for cell in row)
        lines.append(f'<tr class="{_escape_value(row[0])}">{cells}</tr>')
    lines.append("</table>\n")
    return "\n".join(lines)


def _escape_value(value: object) -> str:
    return "" if value is None else escape(replace_control_characters(str(value)))
