import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on PATH"
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # Playwright passes --no-sandbox unless told otherwise. Chromium needs it only as root.
        yield playwright.chromium.launch(
            executable_path=path, args=OFFLINE_FLAGS, chromium_sandbox=not is_root
        )


@pytest.fixture
def tab(browser):
    """A blank tab. The test fails on a script error, a breach of the policy, or a further request."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, locale="en-US")
    page = context.new_page()
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error.stack))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
    yield page
    context.close()
    assert trouble == []


@pytest.fixture
def show(tab, write_page):
    """Runs `ocp view` with these arguments, and opens its page."""

    def opened(*arguments):
        tab.goto(write_page(*arguments).as_uri())
        expect(tab.locator("h1")).to_be_visible()
        return tab

    return opened
