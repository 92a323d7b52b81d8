"""Time a turn with many skills and memories, and measure how often the prompt lists the expected skill.

python benchmarks/instructions.py DATA_DIRECTORY

See docs/reference/benchmarks.md for the method.
"""

import sys
import tempfile
from datetime import date
from pathlib import Path
from statistics import mean, median

import tests_path  # noqa: F401
from agent import create_scholiast_runner
from corpora import JsonObject, read_corpus, read_jsonl
from environment import build_model_settings
from support.fake_model_server import FakeModelServer

from scholiast import Expert
from scholiast.instructions.memories import MemoryNote, generate_memory_id
from scholiast.instructions.skills import create_skill_content

SKILL_COUNT = 1000
MEMORY_COUNT = 10_000
HOME_NAMES = ("empty", "full")
# Model-written cases. Each has a skill's name and description, and an independently worded request for that skill.
SKILL_CASES_PATHS = {
    "tuning": Path(__file__).with_name("skill_requests.jsonl"),
    "held-out": Path(__file__).with_name("skill_requests_held_out.jsonl"),
}


def populate_instructions(expert: Expert, data_directory: Path, cases: list[JsonObject]) -> None:
    """Add the skills of `cases`, distractor skills made from paper titles, and memories made from abstracts."""
    papers = read_corpus(data_directory / "scifact")
    descriptions = {case["name"]: case["description"] for case in cases}
    for index in range(SKILL_COUNT - len(descriptions)):
        descriptions[f"review-{index}"] = f"Review the work on: {papers[index]['title']}"
    skills_directory = expert.home.path.with_name("skills")
    for name, description in descriptions.items():
        (skills_directory / name).mkdir(parents=True)
        content = create_skill_content(name, description, "Do it with care.")
        (skills_directory / name / "SKILL.md").write_text(content.text, encoding="utf-8")
    expert.skills.add(skills_directory)

    sentences = []
    for paper in papers:
        sentences.extend(sentence for sentence in paper["text"].split(". ") if 40 < len(sentence) < 200)
    memories = [MemoryNote(sentence, "work", date.today().isoformat()) for sentence in sentences[:MEMORY_COUNT]]
    expert.memory.adopt(
        [expert.memory.create_change(generate_memory_id(), None, memory.to_content()) for memory in memories]
    )


def measure_skill_recall(expert: Expert, server: FakeModelServer, workspace: Path, cases: list[JsonObject]) -> float:
    matches = []
    for case in cases:
        expert.run(case["request"], workspace)
        prompt = server.requests[-1]["messages"][-1]["content"]
        matches.append(f"- {case['name']}:" in prompt)
    return mean(matches)


def measure_turn_overhead(temp_directory: Path, base_url: str) -> None:
    prompt = "Which cells carry the protein, and does the risk of cancer rise?"
    runners = {name: create_scholiast_runner(temp_directory, base_url, name, prompt) for name in HOME_NAMES}
    latencies: dict[str, list[float]] = {name: [] for name in HOME_NAMES}
    for _ in range(16):
        for name, run_turn in runners.items():
            latencies[name].append(run_turn().seconds)
    # The first turn in each home is a warm-up.
    empty_seconds = median(latencies["empty"][1:])
    full_seconds = median(latencies["full"][1:])
    print(
        f"single turn: {empty_seconds:.3f} s with no instructions, {full_seconds:.3f} s with the skills and "
        f"{MEMORY_COUNT:,} memories ({full_seconds / empty_seconds - 1:+.0%})"
    )


def main() -> None:
    cases_by_split = {split: read_jsonl(path) for split, path in SKILL_CASES_PATHS.items()}
    all_cases = [case for cases in cases_by_split.values() for case in cases]
    with tempfile.TemporaryDirectory() as temp_name, FakeModelServer() as server:
        temp_directory = Path(temp_name)
        server.default = "Hello."
        workspace = temp_directory / "work"
        workspace.mkdir()
        for home_name in HOME_NAMES:
            (temp_directory / home_name).mkdir()
            (temp_directory / home_name / "config.toml").write_text("learning.reflect = false")
        with Expert.open(home=temp_directory / "full", settings=build_model_settings(server.url)) as expert:
            populate_instructions(expert, Path(sys.argv[1]), all_cases)
            for split, cases in cases_by_split.items():
                recall = measure_skill_recall(expert, server, workspace, cases)
                print(
                    f"the expected skill of {SKILL_COUNT:,} is listed for {recall:.0%} of {len(cases)} {split} requests"
                )
        measure_turn_overhead(temp_directory, server.url)


if __name__ == "__main__":
    main()
