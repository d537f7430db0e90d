"""`mer check`, in a real browser and as a real process."""

import csv
import json
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import mer_lightning as mer
from mer_lightning.io.sheets import read_table
from tests.helpers import save_image
from tests.inference.spot_pages import enter, expect_frame, number_in, numbered, press, row, settle, stored, write


@pytest.fixture
def study(avi, namesake, tmp_path):
    """A folder with two videos of one name, each with its page."""
    for person, video in (("p1", avi), ("p2", namesake)):
        (tmp_path / "study" / person).mkdir(parents=True)
        write(
            tmp_path / f"study/{person}.html", shutil.copy(video, tmp_path / f"study/{person}/interview{video.suffix}")
        )
    return tmp_path / "study"


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda folder, **options: stack.enter_context(mer.check(folder, **options)).url


@pytest.fixture
def open_video(browser):
    faults = []

    def open_video(url, index=0):
        page = browser.new_page(viewport={"width": 1366, "height": 650})
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.goto(url)
        page.locator("#videos a").nth(index).click()
        page.wait_for_selector("#play:enabled")
        settle(page)
        return page

    yield open_video
    assert not faults


def addresses(url):
    return [url + link for link in re.findall(r'href="(v\w+/)"', urllib.request.urlopen(url).read().decode())]


def ask(address, **edit):
    return json.load(urllib.request.urlopen(f"{address}state", json.dumps(edit).encode() if edit else None))


def event(onset, offset, label="happy", spotted=None):
    return {"onset": onset, "apex": offset, "offset": offset, "label": label, "spotted": spotted, "deleted": False}


def test_each_edit_is_on_disk_and_can_be_undone(study, serve, open_video):
    page = open_video(serve(study))
    expect_frame(page, 14)  # of an AVI, which no browser plays
    press(page, "Enter 2 q ArrowLeft Shift+Q e Shift+ArrowRight Shift+E ArrowLeft Shift+W ArrowDown Enter")
    assert "label first" in page.inner_text("#hint") and stored(study) == ["10 14 20 happy", "59 84 85 happy"]
    press(page, "Delete")
    enter(page, "#frame", 40)
    press(page, "a f")
    assert "this event first" in page.inner_text("#hint") and "false" in stored(study, "checked")
    assert number_in(page.request.get(page.locator("#apex img").evaluate("one => one.src")).body()) == 40
    press(page, "l N o n e Enter")
    enter(page, "#onset-frame", 50)  # which pushes the others on
    done = ["10 14 20 happy", "50 51 51 none", "59 84 85 happy", ""]
    assert stored(study) == done and stored(study, "start", "end", "kind")[2] == "1.9667 2.8333 macro"
    assert "2 expressions and 1 other" in page.inner_text("#about")
    press(page, "Control+z " * 9)
    assert stored(study) == [""] and page.is_disabled("#undo")
    press(page, "Control+Shift+Z " * 9)
    assert stored(study) == done and page.is_hidden("#failure")
    assert page.locator("#list").bounding_box()["height"] > 150 and page.evaluate("document.body.scrollHeight") <= 650

    enter(page, "#subject", "anna")
    page.keyboard.press("f")
    page.wait_for_selector("h1:has-text('p2/')")
    assert set(stored(study, "video", "subject", "finished")) == {"p1/interview.avi anna true"}
    page.click("text=All videos")
    assert re.search(r"finished.*0 of 3 checked", page.inner_text("#videos"), re.DOTALL)
    page.locator("#videos input").nth(1).fill("ben")
    page.keyboard.press("Tab")
    page.wait_for_selector("#saved:has-text('Saved')")
    assert stored(study, "video", "subject", "finished")[-1] == "p2/interview.mp4 ben false"


def test_only_finished_videos_are_scored(study, serve):
    spans = [(10, 20), (60, 75), (100, 110)]
    lines = [f"{video},{a},{b},happy\n" for video in ("p1/interview.avi", "p2/interview.mp4") for a, b in spans]
    (study / "events.csv").write_text("video,onset,offset,prediction\n" + "".join(lines))
    first, second = addresses(serve(study))
    ask(second, added=event(10, 20, spotted=[10, 20]))
    with pytest.raises(mer.UserError, match="no video that a person has finished"):
        mer.score(study / "events.csv", truth=study / "corrected.csv")
    assert "not checked yet" in ask(first, finished=True)["error"]
    for span in spans:
        ask(first, added=event(*span, spotted=span) | {"deleted": True})
    assert ask(first, finished=True)["finished"]
    scores = mer.score(study / "events.csv", truth=study / "corrected.csv")
    assert (scores["tp"], scores["fp"], scores["videos"], scores["unfinished"]) == (0, 3, 1, 1)


def test_a_killed_server_is_reported_and_a_moved_folder_loses_nothing(study, serve, open_video):
    with subprocess.Popen([sys.executable, "-m", "mer_lightning", "check", study], stdout=subprocess.PIPE) as server:
        try:
            page = open_video(server.stdout.readline().split()[1].decode())
            press(page, "Enter")
        finally:
            server.kill()
    press(page, "2 Enter")
    assert "not saved" in page.inner_text("#failure") and "Event 2" in page.inner_text("#caption")
    assert page.locator("#events .state").all_inner_texts() == ["confirmed", "unchecked", "unchecked"]

    moved = study.rename(study.with_name("moved"))
    (moved / "pages").mkdir()
    for file in [*moved.glob("*.html"), moved / "corrected.csv"]:
        file.rename(moved / "pages" / file.name)
    others = {(11, 15, 21): "<b>sad", (30, 35, 40): "happy"}
    write(moved / "pages/p1.html", moved / "p1/interview.avi", others)
    url = serve(moved / "pages")
    assert stored(moved / "pages", "video", "onset", "label") == ["../p1/interview.avi 10 happy"]
    assert open_video(url, 1).locator("#events .state").all_inner_texts() == ["changed", "unchecked"]
    assert "the video is not found" in urllib.request.urlopen(url).read().decode()


def test_two_servers_and_two_tabs_lose_nothing(study, serve, open_video):
    urls = serve(study), serve(study)
    first, second = map(open_video, urls)
    press(first, "1")
    press(second, "2")
    assert "changed elsewhere" in second.inner_text("#failure") and "<b>sad" in second.inner_text("#caption")
    videos = [addresses(url)[1] for url in urls]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda number: ask(videos[number % 2], added=event(number, number + 1)), range(40)))
    assert not any("error" in reply for reply in replies) and len(stored(study)) == 41


def test_an_edit_that_cannot_be_written_is_not_shown(study, serve, open_video, monkeypatch):
    page = open_video(serve(study))

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fail)
        press(page, "Enter")
    assert "No space left" in page.inner_text("#failure") and page.inner_text("#state") == "unchecked"
    press(page, "Enter")
    assert page.is_hidden("#failure") and stored(study) == ["10 14 20 happy"]


def test_a_spreadsheets_edits_are_kept(study, serve):
    video = addresses(serve(study))[0]
    ask(video, added=event(10, 20, spotted=[10, 20]))
    header, first = csv.reader((study / "corrected.csv").read_text().splitlines())
    cells = dict(zip(header, first, strict=True)) | {"label": "süß", "checked": "WAHR", "finished": "FALSCH"}
    added = dict.fromkeys(header, "") | {"video": cells["video"], "start": "1", "end": "1,5", "label": "happy"}

    def save(*rows):
        lines = [[*header, "My Remark"], *([*one.values(), "look again"] for one in rows)]
        (study / "corrected.csv").write_text("".join(";".join(line) + "\r\n" for line in lines), encoding="utf-8-sig")

    save(cells | {"end": "4,6667"})
    assert "do not fit the frames" in ask(video, subject="anna")["error"]
    assert "4,6667" in (study / "corrected.csv").read_text()
    save(cells, added)
    assert "error" not in ask(video, subject="anna")
    kept = ["anna 10 20 süß look again", "anna 30 45 happy look again"]
    assert stored(study, "subject", "onset", "offset", "label", "My Remark") == kept


def test_corrections_keep_to_their_video(study, mp4, serve):
    ask(addresses(serve(study))[1], added=event(10, 20))
    write(study / "p2.html", shutil.copy(mp4, study / "p2/interview.mp4"))
    assert "another video that had this path" in ask(addresses(serve(study))[1], added=event(30, 40))["error"]
    assert stored(study) == ["10 20 20 happy"]


def test_what_a_user_types_stays_text(mp4, tmp_path, serve, open_video):
    write(tmp_path / "p.html", shutil.copy(mp4, tmp_path / '=é, "<i>".mp4'))
    page = open_video(serve(tmp_path))
    labels = ["=1+1", "'@<img src=x>", "-5"]
    for label in labels:
        enter(page, "#typed", label)
        press(page, "ArrowDown")
    enter(page, "#subject", "+a;b")
    assert page.locator("#events .answer").all_inner_texts() == labels
    assert stored(tmp_path, "video", "subject", "label")[0] == """'=é, "<i>".mp4 '+a;b '=1+1"""
    read = [(one["subject"], one["label"]) for one in read_table(tmp_path / "corrected.csv", ["video", "label"])]
    assert read == [("+a;b", label) for label in labels]


def test_a_folder_of_frames_without_events_gets_two_with_one_onset(tmp_path, serve, open_video):
    for number in range(21, 41):
        save_image(tmp_path / f"frames/a{number}.png", numbered(number))
    write(tmp_path / "p.html", tmp_path / "frames", {}, fps=10)
    page = open_video(serve(tmp_path))
    press(page, "Enter Delete q Shift+Q 1 Shift+ArrowRight a 2 Shift+ArrowRight a 1")
    expect_frame(page, 40)
    enter(page, "#onset-frame", 29)
    row(page, 1).click()
    assert stored(tmp_path) == ["29 31 33 happy", "29 40 40 <b>sad"]
    assert mer.inspect("manifest", tmp_path / "corrected.csv")["clips"] == 2


def test_the_downloads_of_old_pages_are_taken_in_without_their_invented_subjects(study, serve):
    header = "video,subject,onset,apex,offset,start,end,label,checked\n"

    def download(video, subject, checked):
        rows = "10,14,20,0.3333,0.6667,happy,true", f"60,67,75,2,2.5,happy,{checked}"
        return header + "".join(f"{video},{subject},{cells}\n" for cells in rows)

    moved = "/gone/p1/interview.avi"
    joined = download(moved, "interview", "false") + download(moved, "interview", "true")
    (study / "corrected.csv").write_text(joined)
    (study / "interview.events.csv").write_text(download(study / "p2/interview.mp4", "ben", "false"))
    serve(study)
    expected = ["p1/interview.avi  10 true", "p1/interview.avi  60 true", "p2/interview.mp4 ben 10 false"]
    assert stored(study, "video", "subject", "onset", "finished") == expected
    assert (study / "corrected.old.csv").read_text() == joined
    serve(study)
    assert stored(study, "video", "subject", "onset", "finished") == expected


def test_only_the_printed_address_is_served(study, serve):
    url = serve(study)
    video = addresses(url)[0]
    edit = json.dumps({"subject": "x"}).encode()
    keyless = urllib.request.Request(video.replace(url.split("/")[3], "key") + "state", edit)
    foreign = urllib.request.Request(f"{video}state", edit, {"Host": "example.org"})
    for request in (keyless, foreign):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(request)
    assert "error" in ask(video, added=event(100, 500)) and not (study / "corrected.csv").exists()
    with pytest.raises(mer.UserError, match="no page of a video"):
        mer.check(study / "p1")
