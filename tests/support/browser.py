"""Pages in a real browser, which reaches nothing but the page's own site."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
PHONE = {"width": 360, "height": 740}
_MISFITS = """() => {
    const found = [], words = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (words.nextNode()) {
        for (const word of words.currentNode.data.matchAll(/\\b[A-Za-z]{2,20}\\b/g)) {
            const range = document.createRange();
            range.setStart(words.currentNode, word.index);
            range.setEnd(words.currentNode, word.index + word[0].length);
            const boxes = [...range.getClientRects()];
            if (boxes.length > 1 || boxes.some(box => box.right > innerWidth)) found.push(word[0]);
        }
    }
    return found;
}"""

needs_browser = pytest.mark.skipif(not BROWSER, reason="Neither Chromium nor Chrome is installed")


@contextmanager
def browser_page(url, viewport=None):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(viewport=viewport)
        ours = url.partition("?")[0]
        page.route(lambda asked: not asked.startswith(ours), lambda route: route.abort())
        yield page


def misfits(page):
    """The words that are broken in two, or off the screen."""
    return page.evaluate(_MISFITS)
