"""Time each page and read-only API route, then run a load test with 20 clients during an ingestion.

python benchmarks/web.py HOME EXPERT [--study DIRECTORY]

`large_expert.py` generates an expert of the documented size. `--study` ingests DIRECTORY into the expert.
"""

import argparse
import os
import random
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import tests_path  # noqa: F401
from support.web_server import ApiClient, start_web_server
from timing import format_latencies, measure_latencies

CLIENT_COUNT = 20
REQUESTS_PER_ROUTE = 40
URL_TEMPLATES = """
    / /source?name={source}&start=900&end=990 /chat?id={conversation} /review?id={proposal} /review/conflicts /journey
    /journey?search={concept} /journey?before={history_entry} /journey/step?id={history_entry} /journey/radial
    /chat?search={concept}&group=all /chat/version?id={conversation} /journey?active=true
    /knowledge /knowledge?q={concept} /knowledge/concept?name={concept} /knowledge/sources /progress /reference
    /knowledge/sources?search={concept}&trust=trusted /knowledge/feedback /goal /exams /settings /settings/experts
    /jobs /board /checkpoints
    /api/search?query={concept}&rerank=false /api/concepts /api/concepts/page?name={concept} /api/disputes
    /api/concepts/map?name={concept} /api/proposals /api/proposals/{proposal} /api/journey /api/threads /api/memories
    /api/contradictions /api/skills /api/skill-records /api/conversations /api/plan /api/jobs /api/usage
"""


def generate_urls(server: ApiClient) -> dict[str, list[str]]:
    """Return random URLs for each of `URL_TEMPLATES`. A template whose placeholder has no values is skipped."""
    rng = random.Random(int(time.time()))
    placeholder_values = {
        "concept": [concept["name"] for concept in server.get_json("concepts", limit=500)],
        "history_entry": [entry["id"] for entry in server.get_json("journey", limit=500)],
        "proposal": [proposal["id"] for proposal in server.get_json("proposals")],
        "source": [source["source"] for source in server.get_json("sources", limit=500)],
        "conversation": [conversation["id"] for conversation in server.get_json("conversations", limit=500)],
    }
    empty_placeholders = ["{" + name + "}" for name, values in placeholder_values.items() if not values]

    def expand_template(template: str) -> str:
        substitutions = {name: quote(rng.choice(values)) for name, values in placeholder_values.items() if values}
        return template.format(**substitutions)

    urls_by_template = {}
    for template in URL_TEMPLATES.split():
        if not any(placeholder in template for placeholder in empty_placeholders):
            urls_by_template[template] = [expand_template(template) for _ in range(REQUESTS_PER_ROUTE)]
    return urls_by_template


def fill_thread(server: ApiClient) -> None:
    """Replace the owner's thread with one page of questions, so that Ask is timed at its largest."""
    server.post_json("questions/clear")
    for concept in server.get_json("concepts", limit=10):
        server.post_json("questions", question=f"What is {concept['name']}?", quotes=True)


def run_load_test(server: ApiClient, urls: list[str], source_directory: Path) -> None:
    """Request random `urls` from `CLIENT_COUNT` threads until `source_directory` has been ingested."""
    status_counts: Counter[int] = Counter()
    with ThreadPoolExecutor(CLIENT_COUNT + 1) as pool:
        ingestion = pool.submit(server.post_json, "study", source=str(source_directory.resolve()))

        def sample_urls(rng: random.Random) -> Iterator[str]:
            while not ingestion.done():
                yield rng.choice(urls)

        def send_request(url: str) -> None:
            status_counts.update([server.get(url).status_code])

        def run_client(seed: int) -> list[float]:
            return measure_latencies(send_request, sample_urls(random.Random(seed)))

        latencies = list(chain.from_iterable(pool.map(run_client, range(CLIENT_COUNT))))
    report = ingestion.result()[-1]
    print(f"{CLIENT_COUNT} concurrent clients: {format_latencies(latencies)}; status codes {dict(status_counts)}")
    print(f"Ingestion added {report['added']} sources in {report['seconds']:.0f} s; {len(report['failed'])} failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home")
    parser.add_argument("expert")
    parser.add_argument("--study", type=Path)
    arguments = parser.parse_args()
    with start_web_server(
        expert=arguments.expert, process_class=subprocess.Popen, env={**os.environ, "SCHOLIAST_HOME": arguments.home}
    ) as server:
        fill_thread(server)
        page_urls = []
        for template, urls in generate_urls(server).items():
            first_latency, *warm_latencies = measure_latencies(lambda url: server.get(url).raise_for_status(), urls)
            print(f"{template:45} first {first_latency * 1000:5.0f} ms, {format_latencies(warm_latencies)}")
            if "/api/" not in template:
                page_urls += urls
        if arguments.study:
            run_load_test(server, page_urls, arguments.study)


if __name__ == "__main__":
    main()
