"""Renders the textbook: the main concepts in prerequisite order, with citations and open questions."""

from collections.abc import Iterator, Mapping, Sequence

from scholiast.core.formatting import format_position
from scholiast.knowledge.concepts.graph import ConceptGraph
from scholiast.knowledge.concepts.markdown import Footnotes, escape_markdown, render_front_matter
from scholiast.knowledge.concepts.outline import create_chapters, find_prerequisites
from scholiast.knowledge.concepts.pages import Claim, ConceptPage, FactRank, rank_fact
from scholiast.knowledge.disputes.repository import Dispute, DisputeSide

MAX_TEXTBOOK_CONCEPTS = 80
_MAX_FACTS = 3
_MAX_OPEN_QUESTIONS = 20  # and as many disputes
_CHAPTER_TITLE_NAME_COUNT = 3


def render_textbook(
    graph: ConceptGraph,
    main_pages: Mapping[str, ConceptPage],
    link_targets: Mapping[str, str],
    open_questions: Sequence[str],
    disputes: Sequence[Dispute],
) -> str:
    """Return the Markdown of the textbook.

    `main_pages` is in descending order of importance. `link_targets` has the relative path of each root key's page.
    `disputes` are those of any state: a quote that one contests is marked, and one that the owner overruled is omitted.
    """
    pages = {root: page for root, page in main_pages.items() if _has_content(page)}
    prerequisites = find_prerequisites(graph, pages)
    chapters = create_chapters(graph, prerequisites)
    titles = [_create_chapter_title(chapter, pages) for chapter in chapters]
    footnotes = Footnotes()

    blocks = [
        "# Textbook",
        f"This book has the {len(pages)} main concepts of {len(graph.mention_counts):,}. Each comes after those that "
        "it builds on. Text in quotation marks is quoted from the source in its footnote. "
        "The [index](index.md) lists every concept.",
        "\n".join(f"{number}. {title}" for number, title in enumerate([*titles, "Open questions"], 1)),
    ]
    for number, (title, chapter) in enumerate(zip(titles, chapters, strict=True), 1):
        blocks.append(f"## {number}. {title}")
        for root in chapter:
            blocks.append(f"### [{escape_markdown(pages[root].name)}]({link_targets[root]})")
            prerequisite_names = [pages[other].name for other in prerequisites[root]]
            blocks += _render_concept(pages[root], prerequisite_names, disputes, footnotes)
    blocks.append(f"## {len(chapters) + 1}. Open questions")
    blocks += _render_open_questions(open_questions, disputes, footnotes)
    front_matter = render_front_matter({"type": "Textbook", "title": "Textbook"}, footnotes)
    return "\n\n".join(filter(None, [front_matter, *blocks, *footnotes.render_definitions()]))


def _has_content(page: ConceptPage) -> bool:
    return bool(page.definition or _select_facts(page))


def _select_facts(page: ConceptPage) -> list[Claim]:
    """A claim from another section is out of context here, so only a concept without a definition gets those."""
    if page.definition is None:
        return [claim for claim in page.claims if rank_fact(claim, None) < FactRank.INSTANCE][:_MAX_FACTS]
    definition = page.definition
    facts = [claim for claim in page.claims if rank_fact(claim, definition) <= FactRank.OWN_SECTION]
    return sorted(facts[:_MAX_FACTS], key=lambda claim: claim.start)


def _create_chapter_title(chapter: Sequence[str], pages: Mapping[str, ConceptPage]) -> str:
    names = [page.name for root, page in pages.items() if root in chapter][:_CHAPTER_TITLE_NAME_COUNT]
    return escape_markdown(", ".join(names))


def _render_concept(
    page: ConceptPage, prerequisite_names: Sequence[str], disputes: Sequence[Dispute], footnotes: Footnotes
) -> Iterator[str]:
    def render_quote(claim: Claim) -> str:
        mark = ""
        for dispute in disputes:
            for number, side in enumerate(dispute.sides, 1):
                if not side.overlaps_range(claim.source, claim.start, claim.end):
                    continue
                if dispute.kept not in (None, number):
                    return ""
                if dispute.state == "open":
                    mark = " **Disputed:** see the open questions."
        return footnotes.render_claim(claim) + mark

    if page.definition and (definition := render_quote(page.definition)):
        yield f"> {definition}"
    yield "\n".join(f"- {fact}" for fact in map(render_quote, _select_facts(page)) if fact)
    labelled_names = (
        ("Also called", page.aliases),
        ("Builds on", prerequisite_names),
        ("Other entries of this name", page.namesakes),
    )
    yield " ".join(f"*{label}:* {escape_markdown(', '.join(names))}." for label, names in labelled_names if names)


def _render_open_questions(
    questions: Sequence[str], disputes: Sequence[Dispute], footnotes: Footnotes
) -> Iterator[str]:
    def render_side(side: DisputeSide) -> str:
        position = format_position(side.page, side.locator, side.is_ocr)
        return footnotes.render_quote(side.quote, side.source, side.heading, position)

    open_disputes = [dispute for dispute in disputes if dispute.state == "open"]
    if not questions and not open_disputes:
        yield "None is recorded. Questions that the sources could not answer, and disputes, appear here."
    items_by_heading = {
        "From the study plan": [escape_markdown(question) for question in questions[:_MAX_OPEN_QUESTIONS]],
        "Where the sources disagree": [
            " against ".join(map(render_side, dispute.sides)) for dispute in open_disputes[:_MAX_OPEN_QUESTIONS]
        ],
    }
    for heading, items in items_by_heading.items():
        if items:
            yield f"### {heading}"
            yield "\n".join(f"- {item}" for item in items)
    if max(len(questions), len(open_disputes)) > _MAX_OPEN_QUESTIONS:
        yield "`scholiast plan` and `scholiast disputes` list more."
