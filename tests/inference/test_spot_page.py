"""The page of `mer spot`, in a real browser."""

import base64
import shutil

import numpy as np
import pytest

from mer_lightning.video.footage import Footage
from tests.helpers import ffmpeg, save_image, save_video
from tests.inference.spot_pages import (
    EMOTIONS,
    enter,
    expect_frame,
    number_in,
    numbered,
    press,
    row,
    shown_frame,
    write,
)

SOUND = "-f", "lavfi", "-i", "sine=duration=5"
UNEVEN = "-vf", "settb=1/90000,setpts='(N/30+0.012*mod(N,3)+0.7*gte(N,66))/TB'", "-fps_mode", "passthrough"
UNEVEN += "-enc_time_base", "1/90000"


def pictures(page, selector):
    sources = page.locator(f"{selector} img[src]").evaluate_all("all => all.map(one => one.src)")
    return [number_in(base64.b64decode(source.partition(",")[2])) for source in sources]


def listed(page):
    return [int(text) for text in page.locator("#events button").all_inner_texts()]


def view(page):
    address = dict(part.split("=") for part in page.evaluate("location.hash")[1:].split("&"))
    return float(address["from"]), float(address["to"])


def test_clicking_an_event_shows_its_frames_wherever_the_video_is(mp4, tmp_path, browse):
    (tmp_path / "a #1").mkdir()
    video = tmp_path / "a #1" / 'it\'s "50%" <é>?.mp4'
    shutil.copy(mp4, video)
    page = browse(write(tmp_path / "else where é/p.html", video))
    assert video.name in page.inner_text("h1") and pictures(page, "#events") == [10, 14, 60, 67, 100, 104]
    row(page, 2).click()
    expect_frame(page, 67)
    assert pictures(page, "#chosen")[:3] == [60, 67, 75] and "<b>sad" in page.inner_text("#caption")
    assert all(text in row(page, 2).inner_text() for text in ("0:02.23", "500 ms, micro", "frames 60, 67, 75"))
    assert page.inner_text("#clock") == "0:02.233" and page.locator("video").bounding_box()["width"] > 700
    page.click("#offset")
    expect_frame(page, 75)
    page.click(".mark[data-event='3']")
    expect_frame(page, 104)
    assert "not classified" in row(page, 3).inner_text() and "<i>its face is lost" in row(page, 3).inner_text()
    press(page, "ArrowUp r")
    page.wait_for_function("() => frame.value == 84 && document.querySelector('video').paused")  # 0.3 s after it
    expect_frame(page, 84)


@pytest.mark.parametrize("case", ["29.97 fps", "variable rate", "milliseconds", "stated rate", "late", "trimmed"])
def test_the_frame_that_is_named_is_the_frame_that_is_shown(case, avi, mp4, tmp_path, browse):
    encoded = "-pix_fmt", "yuv420p"
    words = {
        "29.97 fps": ("-r", "30000/1001", "-i", avi, *encoded),
        "variable rate": ("-i", avi, *UNEVEN, *encoded),
        "milliseconds": ("-r", "60000/1001", "-i", avi, *encoded, "-output_ts_offset", "1.5", "-f", "matroska"),
        "stated rate": ("-i", mp4, "-c", "copy"),
        "late": (*SOUND, "-itsoffset", "0.5", "-i", mp4, "-c:v", "copy"),
    }
    if case == "trimmed":  # its first frames are only hidden, by an edit list
        longer = ffmpeg("-i", avi, "-vf", "tpad=start=15:color=white", *encoded, tmp_path / "longer.mp4")
        words[case] = "-ss", "0.5", "-i", longer, "-c", "copy"
    video = ffmpeg(*words[case], tmp_path / "v.mp4")
    page = browse(write(tmp_path / "p.html", video, fps=200 if case == "stated rate" else None))
    expect_frame(page, 14)
    steps = {"ArrowDown": 67, "ArrowLeft": 66, "ArrowLeft ": 65, "q": 60, "e Shift+ArrowRight ArrowRight": 86}
    for keys, number in (steps | {"Shift+ArrowRight " * 4: 119, "Shift+ArrowLeft " * 12: 0}).items():
        press(page, keys)
        expect_frame(page, number)
    press(page, "Space")
    page.wait_for_function("() => frame.value > 5")
    page.evaluate("() => player.isPlaying() && player.toggle()")  # on a busy machine it may have ended
    page.wait_for_function("() => !video.seeking && player.shown() === player.frame()")
    assert shown_frame(page) == int(page.input_value("#frame"))


def test_a_moved_page_plays_no_namesake_and_finds_its_own_video_beside_it(mp4, namesake, tmp_path, browser):
    for folder in ("videos", "new/videos", "new/pages"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(mp4, tmp_path / "videos")
    shutil.copy(write(tmp_path / "pages/p.html", tmp_path / "videos/a.mp4"), tmp_path / "new/pages")
    shutil.move(tmp_path / "videos/a.mp4", tmp_path / "new/pages")
    shutil.copy(namesake, tmp_path / "new/videos")
    page = browser.new_page(offline=True)  # on which a missing file is no failure
    page.goto((tmp_path / "new/pages/p.html").as_uri())
    page.wait_for_selector("#found:has-text('new/videos/a.mp4')")
    assert page.is_disabled("#play") and pictures(page, "#screen") == [14]
    page.click("#other")
    page.wait_for_selector("#found:has-text('new/pages/a.mp4')")
    page.click("#same")
    expect_frame(page, 14)

    (tmp_path / "new/pages/a.mp4").unlink()
    ffmpeg("-i", mp4, "-t", "0.2", tmp_path / "new/videos/a.mp4")
    page.reload()
    assert "no longer where it was" in page.wait_for_selector("#no-video").inner_text()


def test_a_folder_of_frames_and_a_model_of_action_units(tmp_path, browse):
    for number in (*range(21, 27), *range(30, 36)):
        save_image(tmp_path / f"frames/a #{number}.png", numbered(number))
    events = {(1, 2, 3): "4+7", (5, 6, 7): "none", (8, 10, 11): "7"}
    page = browse(write(tmp_path / "p.html", tmp_path / "frames", events, ["au1", "au4", "au7"], fps=10))
    expect_frame(page, 23)
    page.check("#shown-labels [value=none]")
    assert pictures(page, "#events") == [22, 23, 26, 30, 32, 34]
    assert page.locator(".lane-name title").all_text_contents() == ["au4", "au7", "none"]
    assert [mark.get_attribute("data-event") for mark in page.locator(".mark").all()] == ["1", "1", "3", "2"]
    enter(page, "#frame", 26)
    press(page, "ArrowRight")
    expect_frame(page, 30)
    press(page, "Space")
    expect_frame(page, 35)


def test_the_filter_hides_none_at_first_and_overlapping_events_can_be_clicked(mp4, tmp_path, browse):
    events = {(10, 14, 20): "none", (65, 67, 70): "happy", (60, 68, 90): "happy", (100, 104, 110): None}
    page = browse(write(tmp_path / "p.html", mp4, events, ["happy", "none"], units="6+L12"))
    assert "3 expressions and 1 other movement" in page.inner_text("#about") and listed(page) == [2, 3, 4]
    assert "6 cheek raiser, L12 lip corner puller (left)" in row(page, 2).inner_text()
    for number in (2, 3):
        page.click(f".mark[data-event='{number}']")
        assert f"Event {number} " in page.inner_text("#caption")
    page.check("#shown-labels [value=none]")
    assert listed(page) == [1, 2, 3, 4]
    page.select_option("#shown-state", "warned")
    page.reload()
    assert listed(page) == [4] and page.locator(".mark").count() == 1


def test_a_static_page_offers_no_way_to_correct_and_stores_nothing(mp4, tmp_path, browse):
    page = browse(write(tmp_path / "p.html", mp4))
    press(page, "Enter 1 Delete a Shift+E f")
    assert page.locator("#events .state").all_inner_texts() == ["predicted"] * 3
    assert page.evaluate("localStorage.length") == 0 and "mer check" in page.inner_text("#about")


def test_an_hour_stays_readable_and_its_address_keeps_the_view(tmp_path, browse):
    events = {(i, i + 4, i + 9): EMOTIONS[i % 7 % 2] for i in range(100, 108_000, 360)}
    footage = Footage(np.arange(108_000) / 30, numbered, lambda: lambda i: np.dstack([numbered(i)] * 3))
    video = save_video(tmp_path / "a.avi", map(numbered, range(2)))  # which no browser plays
    path = write(tmp_path / "p.html", video, events, footage=footage, notes=["at some time, a remark"] * 99)
    assert path.stat().st_size < 2e6
    page = browse(path)
    marks = page.locator(".mark").evaluate_all("all => all.map(one => one.getBBox().width)")
    assert len(marks) == 300 and min(marks) >= 3 and page.locator("#stage").bounding_box()["y"] < 200

    row(page, 230).click()
    press(page, "ArrowDown " * 20)
    box, chosen = page.locator("#list").bounding_box(), row(page, 250).bounding_box()
    assert box["y"] <= chosen["y"] <= box["y"] + box["height"] - chosen["height"]
    start, end = view(page)
    assert start < (100 + 249 * 360) / 30 < end < start + 15 and page.locator(".mark").bounding_box()["width"] > 15
    assert page.get_attribute(".curve", "d").count("L") >= 29 * (end - start)  # every frame is still there
    box = page.locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 60)
    page.mouse.up()
    assert start + 3 < view(page)[0] < view(page)[1] < end - 2
    ticks = page.locator(".tick").all_text_contents()
    page.reload()
    assert page.locator(".tick").all_text_contents() == ticks and "Event 250 at" in page.inner_text("#caption")
    page.click("#all")
    assert page.locator(".mark").count() == 300 and page.url.endswith("#event=250")

    page.goto(f"{path.as_uri()}#event=999&from=x&to=-1&show=x&hide=[")
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    assert page.locator(".mark").count() == 300 and page.evaluate("document.documentElement.scrollWidth") == 390
    row(page, 200).click()
    assert 0 <= page.locator("#chosen").bounding_box()["y"] < 700
