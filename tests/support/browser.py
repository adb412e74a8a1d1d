"""Chromium, with no network but loopback. Screenshots go to the folder that TAPEWISE_SCREENSHOTS names."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
LOOKS = (360, "light"), (390, "dark"), (1280, "dark"), (1280, "light")
# How many pixels of a chart have about that colour.
INK = """(id, colour) => {
  const canvas = document.querySelector(`#${id} canvas`);
  const pixels = canvas ? canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data : [];
  let count = 0;
  for (let at = 0; at < pixels.length; at += 4)
    count += pixels[at + 3] > 100 && colour.every((part, which) => Math.abs(pixels[at + which] - part) < 8);
  return count;
}"""
_CUT_OFF = """() => [...document.querySelectorAll("body *:not(.u-wrap *, option)")].filter((node) => {
  const isSpilt = node.clientWidth && node.scrollWidth > node.clientWidth + 1;
  return isSpilt || node.getBoundingClientRect().right > innerWidth;
}).map((node) => node.outerHTML.slice(0, 200))"""


@contextmanager
def browser_page(**options):
    """`page.requested` lists its requests. A script's error or an alert fails the test."""
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page, troubles = browser.new_page(**options), []
        expect.set_options(timeout=60_000)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        for kind in ("pageerror", "dialog"):
            page.on(kind, lambda trouble: troubles.append(trouble))
        yield page
        assert troubles == []


def look_at(page, name):
    """At each size, nothing is cut off."""
    for width, scheme in LOOKS:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        page.wait_for_timeout(150)
        if folder := os.environ.get("TAPEWISE_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True)
        assert page.evaluate(_CUT_OFF) == []
