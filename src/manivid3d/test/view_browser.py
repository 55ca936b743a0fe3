"""Debian's Chromium under Playwright, for the live page's tests and benchmarks."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# It draws in software, and resolves no name, so nothing leaves this machine.
_FLAGS = [
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def program():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program(), args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def open_page(context, link, has_scene=False):
    """Without `has_scene` the 3D view stays empty, since drawing it in software is slow."""
    page = context.new_page()
    if not has_scene:
        page.route("**/scene/", lambda route: route.fulfill(content_type="text/html", body=""))
    page.goto(link)
    return page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click_pixel(page, pixel, size):
    """Click a (u, v) pixel of the camera's image, whose width and height are `size`."""
    page.locator("#picture[width]").wait_for()
    box = page.locator("#picture").bounding_box()
    scale = min(box["width"] / size[0], box["height"] / size[1])
    page.mouse.click(
        box["x"] + box["width"] / 2 + (float(pixel[0]) + 0.5 - size[0] / 2) * scale,
        box["y"] + box["height"] / 2 + (float(pixel[1]) + 0.5 - size[1] / 2) * scale,
    )
