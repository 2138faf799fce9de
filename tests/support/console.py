"""The console, over plain HTTP and in a real browser."""

from contextlib import contextmanager

import httpx
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import need

PAGES = ("approvals", "threads", "secrets", "permissions", "activity", "report")
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def open_console(fb, **wanted):
    """Its address, and a one-time code."""
    opened = fb.api("/console", {"cwd": str(fb.work), "idle_seconds": 600} | wanted)
    return opened["address"], opened["code"]


def stranger(address):
    return httpx.Client(base_url=address, trust_env=False, timeout=60)


@contextmanager
def logged_in(fb, **wanted):
    address, code = open_console(fb, **wanted)
    with stranger(address) as client:
        token = client.post("/api/login", headers={"Authorization": f"Bearer {code}"}).json()["token"]
        client.headers["Authorization"] = f"Bearer {token}"
        yield client


@contextmanager
def chromium():
    program = need("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


def enter(page, fb, **wanted):
    address, code = open_console(fb, **wanted)
    page.goto(f"{address}#code={code}")
    settle(page)


def visit(page, name):
    page.get_by_role("link", name=name.capitalize()).first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name.capitalize())
    settle(page)


def settle(page):
    page.locator('main > .page[aria-busy="false"]').wait_for(state="attached", timeout=120_000)
