import shutil

import pytest
from support import PHOTOS, restore

from archive_restore import api
from archive_restore.export import gallery
from archive_restore.settings import SimulationSettings

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(browser):
    return browser.new_context(offline=True).new_page()


def test_the_gallery_opens_from_disk_shows_every_picture_and_keeps_text_as_text(tmp_path, page, monkeypatch):
    monkeypatch.setattr(gallery, "CARDS_PER_PAGE", 2)
    api.simulate(PHOTOS[1:4], tmp_path, SimulationSettings(pieces=(8, 8), longest_side_px=330, plates="blue"))
    shutil.move(next((tmp_path / "scans").iterdir()), tmp_path / "scans" / f"{MARKUP}.jpg")
    (tmp_path / "scans" / f"bad {MARKUP}.png").write_bytes(b"")
    (tmp_path / "list.csv").write_text(f"file,inventory,<b>note\n{MARKUP},<i>P.1,{MARKUP}\n")
    restore(tmp_path, pictures=True, catalogue=tmp_path / "list.csv")
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    def pictures_shown():
        page.wait_for_load_state("networkidle")
        assert page.locator("img[onerror], i").count() == 0
        return sum(image.evaluate("image => image.naturalWidth") > 0 for image in page.locator("img").all())

    page.goto((tmp_path / "out/index.html").as_uri())
    assert "24 fragments: 3 assemblies" in page.inner_text("header")
    assert pictures_shown() == 2
    page.get_by_text("1 file rejected").click()
    assert f"bad {MARKUP}.png" in page.inner_text("#rejected")
    page.get_by_text("Scans").first.click()
    assert f"{MARKUP}.jpg · <i>P.1 · <b>note: {MARKUP}" in page.locator("article").first.inner_text()
    page.get_by_role("link", name="Next").click()
    assert pictures_shown() == 1
    page.get_by_role("link", name="Plates (2)").click()
    assert pictures_shown() == 2
    assert page.get_by_text("Set aside: ruler").count() == 2
    page.get_by_role("link", name="Assemblies", exact=True).click()
    page.locator("article a").first.click()
    assert "/assemblies/" in page.url
    assert all(url.startswith("file://") for url in requests)
