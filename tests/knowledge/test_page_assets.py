from scholiast.knowledge.file_discovery import DiscoveredFile, discover_files


def test_scan_skips_the_images_of_web_pages_but_not_other_images(tmp_path):
    assets = ["manual/logo.png", "manual/api/figure.JPG", "saved/page_files/logo.png", "saved/images/a/icon.png"]
    documents = ["manual/index.html", "saved/page.html", "saved/receipt.png", "saved/scans/1.png", "images/sign.png"]
    for name in assets + documents:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    results = discover_files(tmp_path, tmp_path / "home")
    assert {result.path for result in results if isinstance(result, DiscoveredFile)} == {
        str(tmp_path / name) for name in documents
    }
