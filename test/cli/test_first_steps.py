"""download, doctor and view, and what is said when an extra is missing."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from position3d_ros.cli.main import main
from position3d_ros.data.samples import generated_tabletop
from position3d_ros.errors import EXTRAS
from position3d_ros.plots.page import Page

# As on a robot that has no extra, and no network.
BARE = f"""
import sys
sys.modules.update(dict.fromkeys({list(EXTRAS)}))
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and __import__("os")._exit(9))
from position3d_ros.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


def bare(*arguments, **variables):
    command = [sys.executable, "-c", BARE, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_a_download_serves_a_machine_with_no_network_and_no_extra(tabletop, tmp_path, capsys):
    tabletop.cloud.write(tmp_path / "table.ply")
    empty = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    unprepared = bare("doctor", "--json", **empty)
    assert unprepared.returncode == 1
    assert "position3d download" in json.loads(unprepared.stdout)["findings"][1]["text"]
    assert main(["download", "--to", str(tmp_path / "my models")]) == 0
    exported = dict(word.split("=") for word in shlex.split(capsys.readouterr().out, comments=True)[1::2])
    done = bare("ground", tmp_path / "table.ply", "the banana", **empty, **exported)
    shutil.rmtree(tmp_path / "my models")
    assert (done.returncode, done.stdout[:5]) == (0, "FOUND"), done.stderr


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("ground a.ply mug --picture a.png", "plots"),
        ("ground a.mcap mug", "bags"),
        ("view a.ply", "view"),
        ("generate a", "train"),
    ],
)
def test_a_missing_extra_is_named(arguments, extra):
    done = bare(*arguments.split())
    assert done.returncode == 1 and f'{extra}]"' in done.stderr and "Traceback" not in done.stderr


@pytest.fixture
def page(grounder):
    page = Page(grounder, grounder.encode(generated_tabletop(width=320).cloud), 0)
    yield page
    page.server.stop()


def test_the_page_answers_and_keeps_text_as_text(page):
    assert page.server.get_host() == "127.0.0.1"
    page.ask("the <b>mug</b>")
    assert "&lt;b&gt;" in page.report.content and "alternative" in page.report.content
    page.ask(" ")
    assert "blank" in page.report.content


def test_the_page_takes_replies_and_shows_the_destination(page):
    page.ask("put the banana next to the mug")
    assert "destination (beside) AMBIGUOUS" in page.report.content and "question: " in page.report.content
    page.ask("the red one")
    assert "destination (beside) FOUND" in page.report.content
    page.ask("stop")
    assert "NOT_FOUND" in page.report.content


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(page, tmp_path):
    from playwright.sync_api import sync_playwright

    def channels():
        tab.screenshot(path=tmp_path / "page.png")
        return np.asarray(Image.open(tmp_path / "page.png").convert("RGB"), int).T

    def green():
        red, green, blue = channels()
        return np.sum((green > red + 40) & (blue > red + 10) & (green > blue + 20))

    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        tab.set_default_timeout(90_000)
        asked = []
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto(page.url)
        tab.locator("form input").fill("the mug left of the bowl")
        before = green()
        tab.keyboard.press("Enter")
        tab.get_by_text("FOUND: found 1 object").wait_for()
        assert any(green() > before + 100 for _ in range(60))
        tab.locator("input[value='the answer']").first.click()
        assert tab.get_by_role("option").count() == 4
        tab.get_by_role("option").last.click()
        assert any(np.subtract(*channels()[::2, 640, 520]) < 0 for _ in range(60))  # the brown table has turned blue
    assert [url for url in asked if url.startswith("http") and not url.startswith(page.url)] == []
