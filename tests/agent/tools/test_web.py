"""Names are resolved by a fake, and the only connections are to this test's own servers."""

import json
import socket

import pytest

HOST_GRANT = {"grants.hosts": ["docs.test"]}


@pytest.fixture
def dns_records(monkeypatch):
    records = {"docs.test": "127.0.0.1", "127.0.0.1": "127.0.0.1"}
    real_getaddrinfo = socket.getaddrinfo

    def resolve_host(host, port, *arguments, **options):
        if port is None:
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (records[host], 0))]
        assert host == "127.0.0.1", "a connection was made by name, or to an address that should be refused"
        return real_getaddrinfo(host, port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_host)
    return records


def replace_host(url, host="docs.test"):
    return url.replace("127.0.0.1", host)


@pytest.mark.slow
@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "192.168.0.9",
        "169.254.7.7",
        "100.64.0.1",
        "0.0.0.0",
        "::1",
        "fe80::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ],
)
def test_private_addresses_are_refused_after_redirects_too(run_tool, dns_records, site, address):
    dns_records["inner.test"] = address
    private_url = replace_host(site.add_page("/inner", "<p>Private.</p>"), "inner.test")
    redirect_url = replace_host(site.add_page("/outer", status=302, Location=private_url))
    for url in (private_url, redirect_url):
        assert "private address" in run_tool("web_extract", urls=[url], settings=HOST_GRANT).text
    assert site.requested_paths == ["/outer"]


@pytest.mark.slow
def test_a_page_is_read_with_its_links_and_taints_unless_its_site_is_trusted(run_tool, dns_records, site, expert):
    url = replace_host(site.add_page("/a", '<h1>Otters</h1><p>They hold hands, as <a href="b">a study</a> shows.</p>'))
    page = run_tool("web_extract", urls=[url], settings=HOST_GRANT)
    assert "They hold hands" in page.text
    assert replace_host(f"{site.url}/b") in page.text
    assert page.result.tainted_by == (url,)
    expert.sources.trust(replace_host(site.url))
    assert run_tool("web_extract", urls=[url], settings=HOST_GRANT).result.tainted_by == ()


@pytest.mark.slow
def test_one_bad_address_loses_no_other_page(run_tool, dns_records, site):
    urls = ["file:///etc/hostname", replace_host(f"{site.url}/gone"), replace_host(site.add_page("/a", "<p>Fine.</p>"))]
    pages = run_tool("web_extract", urls=urls, settings=HOST_GRANT)
    assert pages.failed
    assert all(expected_text in pages.text for expected_text in ("only http", "404", "Fine."))


@pytest.mark.slow
def test_searxng_needs_no_consent_even_after_taint(run_tool, site):
    results = [{"title": "Otter", "url": "https://example.org/otter", "content": "A mammal."}]
    site.add_page("/search", json.dumps({"results": results}), Content_Type="application/json")
    output = run_tool("web_search", query="a&b", piped="Mail.", settings={"web.searxng": site.url})
    assert output.text == "Otter\nhttps://example.org/otter\nA mammal."
    assert site.requested_paths == ["/search?q=a%26b&format=json"]
    site.add_page("/search", status=403)
    assert "search.formats" in run_tool("web_search", query="a", settings={"web.searxng": site.url}).text


@pytest.mark.slow
def test_the_keyless_search_reads_duckduckgos_page_and_reports_a_refusal(run_tool, site, monkeypatch):
    page = '<div class="result__body"><h2>Otter</h2><a href="https://example.org/otter">A mammal.</a></div>'
    monkeypatch.setattr("ddgs.engines.duckduckgo.Duckduckgo.search_url", site.add_page("/html", page))
    output = run_tool("web_search", query="otter")
    assert "https://example.org/otter" in output.text
    assert output.result.tainted_by == ("web search",)
    site.add_page("/html", status=202)
    assert run_tool("web_search", query="otter").failed


def test_the_keyless_search_never_uses_another_engine(run_tool, monkeypatch):
    monkeypatch.setattr("ddgs.engines.ENGINES", {"text": {}})
    monkeypatch.setattr("ddgs.DDGS", lambda **_: pytest.fail("ddgs would choose the engines"))
    assert "disabled DuckDuckGo" in run_tool("web_search", query="otter").text
