import http.client
import json
import socket
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from mer_lightning.errors import UnusableClip, UserError
from mer_lightning.preprocess.faces.align import usual_eyes
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.report.live_page import LivePage
from mer_lightning.video.frames import DAMAGED, TOO_SLOW, DropCounter, Frame

MODEL = SimpleNamespace(path="<i>m")
SOON = {"timeout": 30_000}


def show(page, seconds, level=0, colours=None):
    frame = Frame(0, seconds, None, colours or (lambda: np.full((720, 1280, 3), (level, 0, 0), np.uint8)))
    page.show(frame, Sample(0, seconds, Face(usual_eyes(144, 120) + 300), None, 1, 0))


def event(end, answer, units=""):
    marks = {"start": end - 0.4, "time": end - 0.2, "end": end, "kind": "micro"}
    return marks | {"prediction": answer, "probabilities": answer and {answer: 0.75}, "units": units}


@pytest.fixture
def page():
    with LivePage(0, "<b>pipe", MODEL) as page:
        yield page


def ask(page, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(page.url).netloc)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_only_this_machine_and_the_holder_of_the_address_are_answered(page):
    address = urlsplit(page.url)
    listening = [one.laddr.ip for one in psutil.Process().net_connections() if one.laddr.port == address.port]
    assert listening == ["127.0.0.1"]
    for name in ("", "state", "picture"):
        assert ask(page, address.path + name)[0] == ask(page, address.path + name, Host="localhost:1")[0] == 200
        assert ask(page, address.path + name, Host="localhost.example.org")[0] == 403
        assert ask(page, f"/{name}")[0] == ask(page, f"{address.path[:-2]}/{name}")[0] == 403
    with pytest.raises(UserError, match="cannot be used"):
        LivePage(address.port, "", MODEL)


def test_nobody_costs_no_picture_and_a_stalled_client_holds_nothing_up(page):
    show(page, 0)
    show(page, 1, colours=pytest.fail)
    address = urlsplit(page.url)
    with socket.create_connection((address.hostname, address.port)) as stalled:
        stalled.send(b"GET /")
        for second in range(300):
            page.add(event(second, "positive"))
        events = json.loads(ask(page, address.path + "state")[1])["events"]
    assert [one["number"] for one in events] == list(range(101, 301))


def test_it_shows_the_picture_and_the_events_as_text(page, browser):
    faults, tab = [], browser.new_page(viewport={"width": 390, "height": 800})
    tab.on("pageerror", faults.append)
    tab.on("request", lambda request: request.url.startswith((page.url, "data:")) or faults.append(request.url))
    for one in event(1, None), event(2, "none"), event(9, "<u>sad", "4+L12"):
        page.add(one)
    show(page, 10, level=200)
    tab.goto(page.url)
    assert tab.wait_for_selector("#latest").inner_text() == "<u>sad · AU 4+L12"
    assert tab.inner_text("h1") == "Live: <b>pipe" and "<i>m" in tab.inner_text("main")
    answers = tab.locator("#events td:nth-child(2)").all_inner_texts()
    assert answers == ["<u>sad 0.75", "none 0.75", "not classified"] and tab.locator("#strip .quiet").count() == 2
    tab.wait_for_function(
        "() => document.querySelector('canvas').getContext('2d').getImageData(5, 5, 1, 1).data[0] > 190"
    )
    assert tab.evaluate("document.documentElement.scrollWidth") == 390 and not faults
    assert "4 brow lowerer, L12 lip corner puller (left)" in tab.inner_text("#events")


def losing(count, lost):
    """Frames at 30 fps, less those whose positions are `lost` for some reason."""
    losses = {reason: DropCounter(reason, time.monotonic) for reason in (TOO_SLOW, DAMAGED)}
    for position in range(count):
        if position in lost:
            losses[lost[position]].add()
        else:
            yield Frame(position, position / 30, None, None)


def test_it_shows_dropped_frames_with_their_times_and_reasons(page, browser):
    lost = dict.fromkeys([*range(31, 100), *range(101, 150), 599], TOO_SLOW) | {301: DAMAGED}
    for frame in page.follow(losing(600, lost)):
        show(page, frame.time)
    page.add(event(9, "positive") | {"warning": "<b>its head turns"})
    page.note("it shows <i>other faces")
    tab = browser.new_page()
    tab.goto(page.url)
    text = tab.wait_for_selector("#dropped").inner_text()
    assert f"119 frames were dropped, because {TOO_SLOW}. 1 frame was dropped, because {DAMAGED}." in text
    assert "from 0:01.0 to 0:05.0, 0:10.0 to 0:10.0." in text and tab.locator("#strip .gap").count() == 2
    assert "<b>its head turns" in tab.inner_text("#events") and "<i>other faces" in tab.inner_text("#notes")


def test_it_tells_drops_a_stall_a_lost_connection_and_a_broken_stream_from_each_other(browser):
    falls_silent, goes_on = threading.Event(), threading.Event()

    def stalling():
        yield Frame(0, 0.0, None, None)
        losses = DropCounter(TOO_SLOW, time.monotonic)
        while not falls_silent.wait(0.05):
            losses.add()
        goes_on.wait()
        raise UnusableClip("the pipe breaks off at 0.1 s")

    tab = browser.new_page()
    status = expect(tab.locator("#status"))
    page = LivePage(0, "pipe", MODEL).__enter__()
    frames = page.follow(stalling())
    show(page, next(frames).time)
    tab.goto(page.url)
    status.to_contain_text("has been busy", **SOON)

    def spot():
        with pytest.raises(UnusableClip), ExitStack() as stack:
            stack.push(page)
            next(frames)

    threading.Thread(target=spot, daemon=True).start()
    status.to_contain_text("all have been dropped", **SOON)
    falls_silent.set()
    status.to_contain_text("no frame has come", **SOON)
    tab.route("**/state", lambda request: request.abort())
    status.to_contain_text("No answer", **SOON)
    tab.unroute("**/state")
    status.to_contain_text("no frame has come", **SOON)
    goes_on.set()
    status.to_have_text("It has broken off: the pipe breaks off at 0.1 s", **SOON)
