"""The light table, in headless Chromium. With SCREENSHOTS set to a folder, each view is saved there."""

import http.client
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from servers import eventually, running
from support import COMMAND, PHOTOS, f1, restore, table

from archive_restore import api
from archive_restore.errors import SettingsError
from archive_restore.settings import AssemblySettings, Settings, SimulationSettings

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def plates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plates")
    api.simulate(
        PHOTOS[:2], folder, SimulationSettings(pieces=(8, 8), longest_side_px=400, plates="blue", two_sided=True)
    )
    first = min((folder / "scans").iterdir())
    (folder / "list.csv").write_text(f"file,inventory,note\n{first.name},{MARKUP},{MARKUP}\n")
    restore(folder, catalogue=folder / "list.csv", dpi=254)
    return folder


@pytest.fixture
def visit(browser):
    """Opens an address, and afterwards checks that the page raised no error and asked no other host for anything."""
    page = browser.new_page(viewport={"width": 1400, "height": 850})
    errors = []
    hosts = set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))

    def open_page(url):
        page.goto(url)
        return page

    yield open_page
    page.close()
    assert not errors and hosts == {"127.0.0.1"}


def shown(page, name):
    for canvas in page.locator("canvas").all():
        expect(canvas).to_have_attribute("data-drawn", re.compile("."))
    page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth)")
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def on_screen(page, point):
    canvas = page.locator("canvas")
    x, y, zoom = json.loads(canvas.get_attribute("data-view"))
    box = canvas.bounding_box()
    return box["x"] + box["width"] / 2 + (point[0] - x) * zoom, box["y"] + box["height"] / 2 + (point[1] - y) * zoom


def hold_back(page, path, word):
    """Requests with this word in their body are never answered."""
    page.route(f"**/api/{path}", lambda route: None if word in route.request.post_data else route.continue_())


def send(url, path="/api/gallery", body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(url).port)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(
        "POST" if body else "GET", path, body and json.dumps(body), {"content-type": "application/json"} | headers
    )
    reply = connection.getresponse()
    return reply.status, reply.read(), reply.headers


def test_from_the_gallery_to_an_assembly_its_other_face_a_seam_and_a_plate(plates, visit):
    with api.review(plates / "archive", port=0) as url:
        page = visit(url)
        expect(page.locator(".card")).to_have_count(4)
        shown(page, "gallery")
        page.locator("select").select_option("doubt")
        expect(page).to_have_url(re.compile("order=doubt"))
        weakest = [float(p) for p in re.findall(r"weakest join ([\d.]+)", page.inner_text(".cards"))]
        assert weakest == sorted(weakest) and len(weakest) == 4
        page.get_by_role("searchbox").fill("ONERROR")
        expect(page.locator(".card")).to_have_count(2)
        page.locator(".card img").first.click()
        expect(page.locator("canvas")).to_have_attribute("data-scale", re.compile(r"\d+ mm"))
        shown(page, "assembly")
        scene = json.loads(send(url, f"/api/assembly/{page.url.rpartition('/')[2]}")[1])
        run = max(scene["seams"][0]["runs"], key=len)
        page.mouse.click(*on_screen(page, run[len(run) // 2]))
        expect(page.locator(".reasons li").first).to_contain_text(re.compile("For|Against"))
        piece = next(piece for piece in scene["pieces"] if piece["label"] == MARKUP)
        page.mouse.click(*on_screen(page, np.mean(piece["outline"], axis=0)))
        expect(page.locator("aside")).to_contain_text(f"note: {MARKUP}")
        before = json.loads(page.locator("canvas").get_attribute("data-view"))[2]
        page.mouse.wheel(0, -600)
        page.wait_for_function(f"() => JSON.parse(document.querySelector('canvas').dataset.view)[2] > {2 * before}")
        with page.expect_download() as download:
            page.get_by_text("Report (PDF)").click()
        assert download.value.path().read_bytes().startswith(b"%PDF")
        page.get_by_text("Show on its plate").click()
        expect(page.locator("aside")).to_contain_text(re.compile(r"\d+ pieces"))
        shown(page, "plate")
        page.get_by_text("Back to its assembly").click()
        page.get_by_text("Other face").click()
        expect(page).to_have_url(re.compile(scene["other_side"]))
        assert page.locator("img[onerror]").count() == 0


@pytest.mark.parametrize("source", ["restored", "shredded"])
def test_the_queue_takes_one_key_for_each_answer(source, request, tmp_path, visit):
    archive = shutil.copytree(request.getfixturevalue(source) / "archive", tmp_path / "archive")
    with api.review(archive, port=0) as url:
        page = visit(f"{url}#queue")
        asked = []
        page.locator("#who").fill("Ana")
        page.keyboard.press("Enter")
        page.locator("select").select_option("unc-rl")  # it asks only about joins that were made
        expect(page.locator("aside")).to_contain_text("This join was made")

        def press(key, **verdicts):
            expect(page.locator("aside")).to_have_attribute("data-question", re.compile("f"))
            shown(page, f"queue-{source}-{len(asked)}")
            asked.append(page.locator("aside").get_attribute("data-question"))
            page.keyboard.press(key)
            expect(page.locator("aside")).not_to_have_attribute("data-question", asked[-1])
            eventually(lambda: api.status(archive).verdicts == verdicts)

        press("r", right=1, wrong=0)
        page.keyboard.press("a")
        expect(page.get_by_text("Push together")).to_be_visible()
        press("s", right=1, wrong=0)
        press("w", right=1, wrong=1)
        eventually(
            lambda: api.status(archive).assemblies + api.status(archive).lone > (3 if source == "restored" else 2)
        )
        undone = page.expect_response(lambda reply: "verdicts" in reply.url and '"undo"' in reply.request.post_data)
        with undone:
            press("u", right=1, wrong=0)
        assert page.locator("aside").get_attribute("data-question") == asked[2] and len(set(asked)) == 4
        page.close()
    api.export(archive, tmp_path / "out", pictures=False)
    assert [(r["verdict"], r["who"]) for r in table(tmp_path / "out/verdicts.csv")] == [
        (v, "Ana") for v in ("right", "wrong", "undo")
    ]
    assert api.evaluate(request.getfixturevalue(source), tmp_path / "out")["f1"] == 1


def test_a_slow_server_loses_no_key_and_leaves_no_question_that_cannot_be_answered(own_archive, visit):
    with api.review(own_archive, port=0) as url:
        page = visit(url)
        panel = page.locator("aside")
        hold_back(page, "seam", "context")
        page.evaluate("location.hash = 'queue'")
        expect(page.locator("canvas").first).to_have_attribute("data-drawn", re.compile("."))
        first = panel.get_attribute("data-question")
        page.keyboard.press("s")  # while the context has yet to come
        expect(panel).not_to_have_attribute("data-question", first)

        hold_back(page, "questions", "unc-rl")
        page.locator("select").select_option("unc-rl")
        assert panel.get_attribute("data-question") == ""
        expect(panel).to_contain_text("Finding questions")
        page.close()


def test_a_disagreement_is_shown_and_only_its_authors_can_end_it(own_archive, visit):
    with api.review(own_archive, port=0, who="Ana") as url:
        page = visit(f"{url}#queue")
        shown(page, "queue")
        question = page.locator("aside").get_attribute("data-question")
        with page.expect_response("**/api/verdicts"):
            page.keyboard.press("n")
        ends = {"a": question[:17], "b": question[17:]}
        assert json.loads(send(url, "/api/verdicts", ends | {"verdict": "right", "who": "Ben"})[1])["disputed"]
        page.goto(f"{url}#piece/{ends['a']}")
        expect(page.locator(".verdict")).to_contain_text(["Never neighbours: Ana", "Ben"])
        shown(page, "piece-disputed")
        page.get_by_text("Gallery").click()
        page.get_by_text("2 verdicts disputed or not met").click()
        expect(page.locator(".verdict .tag")).to_have_text(["disputed", "disputed"])
        shown(page, "unsettled")
        page.locator("#who").fill("Cy")
        page.get_by_role("button", name="Undo").first.click()
        expect(page.locator("#notice")).to_contain_text("by Ana and Ben, and only its author")
        page.locator("#who").fill("Ben")
        page.get_by_role("button", name="Undo").last.click()
        expect(page.locator("h2")).to_have_text("Every verdict holds.")
    assert api.status(own_archive).verdicts == {"right": 0, "wrong": 1}


def scene_resolutions(url):
    """Of the first assembly, one of its seams, and the scan of one of its pieces."""
    card = json.loads(send(url)[1])["cards"][0]
    assembly = json.loads(send(url, f"/api/assembly/{card['name']}")[1])
    join = assembly["seams"][0]
    seam = json.loads(send(url, "/api/seam", {"a": join["a"]["id"], "b": join["b"]["id"], "kind": "close"})[1])
    plate = json.loads(send(url, f"/api/plate/{join['a']['id']}")[1])
    return assembly["dpi"], seam["dpi"], plate["dpi"]


def test_a_scene_has_a_scale_only_if_its_own_scans_have_a_resolution(plates, own_heap):
    with api.review(plates / "archive", port=0) as url:
        assert scene_resolutions(url) == pytest.approx((254, 254, 254))
    stranger = np.zeros((90, 90, 4), np.uint8)
    stranger[5:85, 5:85] = 255
    Image.fromarray(stranger).save(own_heap / "scans/stranger.png", dpi=(600, 600))
    restore(own_heap)
    with api.review(own_heap / "archive", port=0) as url:
        assert scene_resolutions(url) == (0, 0, 0)


def test_a_partner_is_dragged_turned_snapped_and_locked(own_heap, visit):
    restore(own_heap, settings=Settings(assembly=AssemblySettings(thresholds=(1.0,))))
    with api.review(own_heap / "archive", port=0) as url:
        page = visit(f"{url}#piece/{table(own_heap / 'out/joins.csv')[0]['a']}")
        page.locator(".partners button").first.click()
        expect(page.locator("canvas")).to_have_attribute("data-held", re.compile("."))

        def held():
            page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
            return np.array(json.loads(page.locator("canvas").get_attribute("data-held")))

        def drag(start, step):
            page.mouse.move(*on_screen(page, start))
            page.mouse.down()
            page.mouse.move(*on_screen(page, start + step), steps=3)
            page.mouse.up()

        home = held()
        drag(home[0], np.array([2.5, -2]))
        drag(held()[1], 0.03 * (home[1] - home[0])[::-1] * [1, -1])
        moved = held() - home
        assert moved[0] == pytest.approx([2.5, -2], abs=0.6) and np.abs(moved[1] - moved[0]).max() > 1
        page.keyboard.press("s")
        expect(page.locator("#notice")).to_contain_text("Snapped")
        assert held() == pytest.approx(home, abs=1.5)
        shown(page, "placing")
        page.keyboard.press("l")
        expect(page.locator("aside h2")).to_contain_text("2 fragments")
        page.close()  # before the server goes, since it is still asking for partners
    api.export(own_heap / "archive", own_heap / "out", pictures=False)
    assert api.evaluate(own_heap, own_heap / "out")["precision"] == 1 and f1(own_heap) > 0


def test_other_sites_and_other_names_for_this_machine_are_refused(own_archive):
    with running(
        [COMMAND, "review", "--archive", own_archive, "--port", 0], stdout=subprocess.PIPE, text=True
    ) as server:
        url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        question = json.loads(send(url, "/api/questions", {"skipped": []})[1])["questions"][0]
        verdict = {"a": question["a"]["id"], "b": question["b"]["id"], "verdict": "wrong"}
        assert send(url, host="museum.example")[0] == 403
        assert send(url, sec_fetch_site="cross-site")[0] == send(url, sec_fetch_site="same-site")[0] == 403
        assert send(url, "/api/verdicts", verdict, origin="http://museum.example")[0] == 403
        assert send(url, "/api/verdicts", verdict, content_type="text/plain")[0] == 415
        assert send(url, "/api/verdicts", verdict | {"pose": [[0, 0], [0, 0]]})[0] == 409
        assert send(url, "/api/verdicts", verdict | {"a": "f" + "0" * 16})[0] == 404
        assert api.status(own_archive).verdicts["wrong"] == 0
        assert "default-src 'self'" in send(url, "/")[2]["Content-Security-Policy"]
        server.terminate()
        server.wait(30)


def test_any_address_but_loopback_needs_a_token(own_archive):
    for token in ("", "short"):
        with pytest.raises(SettingsError, match="needs a token"), api.review(own_archive, host="0.0.0.0", token=token):
            pass
    token = "0123456789abcdef0123"
    with api.review(own_archive, port=0, token=token) as url:
        assert send(url)[0] == send(url, authorization="Bearer other")[0] == send(url, "/?token=other")[0] == 401
        status, _, headers = send(url, f"/?token={token}")
        assert status == 303 and "HttpOnly" in headers["set-cookie"]
        assert send(url, cookie=headers["set-cookie"].partition(";")[0], host="museum.example")[0] == 200
        assert send(url, authorization=f"Bearer {token}")[0] == 200
