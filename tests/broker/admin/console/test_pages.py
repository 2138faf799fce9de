"""The pages in headless Chromium. One browser and one vault serve them all."""

import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.broker.admin.console import scene
from tests.support.console import PAGES, chromium, enter, open_console, settle, visit
from tests.support.fb import FB, MARKER, eventually
from tests.support.permissions import decision, pending, queue_ask, start_afresh, waiting_hook
from tests.support.programs import TOOLS, unavailable
from tests.support.threads import live_thread

MARKUP = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"
AXE = TOOLS / "node/node_modules/axe-core/axe.min.js"
LOOKS = (("light", 1280), ("dark", 390))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def furnished(fb):
    scene.furnish(fb)
    return fb


@pytest.fixture
def blank(browser):
    """A tab, in which no script may fail and the content policy must have nothing to block."""
    with browser.new_context(reduced_motion="reduce") as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        yield page
    assert not problems


@pytest.fixture
def page(blank, furnished):
    start_afresh(furnished)
    enter(blank, furnished)
    return blank


def click(page, name):
    dialogs = page.get_by_role("dialog")
    (dialogs.last if dialogs.count() else page).get_by_role("button", name=name, exact=True).first.click()


def said(page, text):
    expect(page.locator(".toast")).to_contain_text(text)


def ready_question(page, text):
    card = page.locator(".question", has_text=text)
    expect(card.get_by_role("button", name="Deny")).to_be_enabled()
    return card


def assert_accessible(page, looks=LOOKS):
    if not AXE.exists():
        unavailable("axe-core is not installed; `make tools` installs it")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    for scheme, width in looks:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        found = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
        assert not [(one["id"], one["nodes"][0]["html"], one["nodes"][0]["failureSummary"]) for one in found]
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_blocked_command_goes_on_after_a_click(page, fb):
    command = [FB, "secret", "run", "-s", "DATABASE_URL", "echo", "went on"]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=fb.env, cwd=fb.work, start_new_session=True, **streams) as process:
        card = ready_question(page, "DATABASE_URL")
        assert (process.poll(), page.title()) == (None, "(1) Approvals · fb")
        card.get_by_role("button", name="Allow once").click()
        assert process.communicate()[0] == "went on\n"
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()


def test_the_keyboard_alone_picks_a_scope_or_denies(page, fb):
    with waiting_hook(fb, "git pull --rebase") as first:
        card = ready_question(page, "git pull")
        labels = [tier["label"].capitalize() for tier in pending(fb)[0]["tiers"]]
        expect(card.locator(".scope-text > span:first-child")).to_have_text(["Once", *labels])
        page.keyboard.press("3")
        with waiting_hook(fb, "make never") as second:
            ready_question(page, "make never")  # Its arrival must not take the choice or the focus.
            for key in ("Tab", "ArrowRight", "j", "d"):
                page.keyboard.press(key)
            assert second() == "deny"
        expect(page.locator(".question")).to_have_count(1)
        ready_question(page, "git pull")
        page.keyboard.press("a")
        assert first() == "allow"
    assert fb.api("/policy")["rules"][-1] == {"allow": "shell", "match": "git pull *"}


def test_a_key_meant_for_one_question_does_not_answer_the_next(page, fb):
    page.evaluate("""() => new MutationObserver(() => document.querySelector(".question")?.press("a"))
        .observe(document.querySelector(".asks"), {childList: true})""")
    queue_ask(fb, "make unread")
    ready_question(page, "make unread")
    assert len(pending(fb)) == 1


def test_a_question_that_a_request_pushes_down_takes_no_click(page, fb):
    queue_ask(fb, "make pushed")
    ready_question(page, "make pushed")
    page.evaluate("""() => new MutationObserver(() => document.querySelector(".question .primary").click())
        .observe(document.querySelector(".requests"), {childList: true})""")
    fb.run("secret", "request", "PUSHING", "--why", "to move it", "--no-wait", status=126)
    click(page, "Refuse")
    expect(page.locator(".request")).to_have_count(0)
    ready_question(page, "make pushed")
    assert len(pending(fb)) == 1


def test_nothing_is_allowed_that_is_out_of_sight(page, fb):
    page.set_viewport_size({"width": 390, "height": 400})
    queue_ask(fb, f"make docs{' ' * 500}deploy")
    card = ready_question(page, "make docs")
    expect(card).to_contain_text("Only part of its 519 characters is in sight")
    page.keyboard.press("a")
    expect(card).not_to_contain_text("Only part")
    assert card.locator("pre").evaluate("box => box.scrollHeight <= box.clientHeight")

    page.evaluate("document.querySelector('.asks').style.marginBottom = '2000px'; scrollTo(0, 2000)")
    ready_question(page, "make docs")
    page.keyboard.press("a")
    expect(card.locator("pre")).to_be_in_viewport()
    ready_question(page, "make docs")
    assert len(pending(fb)) == 1
    page.keyboard.press("a")
    said(page, "Allowed")


def test_a_command_cannot_pass_for_another(page, fb):
    queue_ask(fb, "scp \u05d0 \u05d1 g\u0456t.test\u3164")
    card = ready_question(page, "scp")
    expect(card.locator("mark")).to_have_text(["\u05d0", "\u05d1", "\u0456", "\\u3164"])
    expect(card).to_contain_text("outside ASCII")
    first, second = (card.locator("mark").nth(at).bounding_box()["x"] for at in (0, 1))
    assert first < second
    assert_accessible(page, LOOKS[:1])


def test_a_lasting_yes_says_so_and_the_binding_takes_it_back(page, fb):
    fb.set_secret("REFERRED", hosts=["one.example.test"], header="X-Key")
    (fb.work / "own.env").write_text("KEY=fb://REFERRED\n")
    command = [FB, "secret", "run", "--env-file", "own.env", "true"]
    with subprocess.Popen(command, env=fb.env, cwd=fb.work, start_new_session=True) as process:
        card = ready_question(page, "REFERRED")
        expect(card).not_to_contain_text("once", ignore_case=True)
        click(page, "Allow and remember")
        assert process.wait() == 0

    visit(page, "secrets")
    click(page, "REFERRED")
    expect(page.get_by_role("dialog")).to_contain_text("Approved forKEY in ~/project")
    click(page, "Change binding…")
    page.get_by_label("Hosts").fill("two.example.test, three.example.test")
    page.get_by_label("Or query").fill("key")
    page.get_by_label("Take back").check()
    click(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("one place")
    page.get_by_label("Header").fill("")
    click(page, "Save")
    expect(page.get_by_role("row", name="REFERRED")).to_contain_text("three.example.test")
    secret = fb.json("secret", "show", "REFERRED")
    assert secret["hosts"] == ["two.example.test", "three.example.test"]
    assert (secret["header"], secret["query"], secret["consents"]) == (None, "key", [])


def test_a_question_raises_a_notification_without_its_command(page, fb):
    page.evaluate("""() => { window.shown = []; window.Notification = class {
        static permission = "granted"; constructor(title, {body}) { shown.push(body) } } }""")
    visit(page, "secrets")
    queue_ask(fb, "make news")
    assert eventually(lambda: page.evaluate("shown")) == ["codex in ~/project is waiting for you."]


def test_a_code_is_asked_for_and_unknown_kinds_and_fields_are_shown(blank, furnished):
    more = {"code_for": "role deploy", "tiers": [], "time_zone": {"name": "blue"}}
    more |= {"user": "ci", "device": "runner"}
    answers = [{"revision": 0, "pending": [queue_ask(furnished, "make code") | more]}]
    blank.route("**/api/approvals/watch*", lambda route: answers and route.fulfill(json=answers.pop()))
    secret = {"name": "GITHUB_TOKEN", "kind": "future", "version": 1, "created": 1, "realms": [{"id": 7}]}
    secret["expires"] = time.time() + 2.5 * 86_400
    record = {"seq": 1, "at": 1, "event": "admin", "admin": "ops", "user": "ci", "device": "runner"}
    blank.route("**/api/activity?limit*", lambda route: route.fulfill(json=[record]))
    listed = [secret, {"name": "BROKEN", "problem": "it does not open"}]
    blank.route("**/api/secrets?", lambda route: route.fulfill(json=listed))
    enter(blank, furnished)
    expect(ready_question(blank, "role deploy")).to_contain_text("Time zone(name: blue)")
    expect(blank.locator(".question h2")).to_contain_text("on ci's runner asks to")
    blank.get_by_label("MFA code").fill("123456")
    with blank.expect_request("**/api/approvals/answer*") as sent:
        blank.keyboard.press("Enter")
    assert sent.value.post_data_json["code"] == "123456"
    visit(blank, "secrets")
    expect(blank.get_by_role("row", name="BROKEN")).to_contain_text("it does not open")
    click(blank, "GITHUB_TOKEN")
    expect(blank.get_by_role("dialog")).to_contain_text("Realms(id: 7)")
    expect(blank.get_by_role("dialog")).to_contain_text("2 days left")
    blank.keyboard.press("Escape")
    visit(blank, "activity")
    expect(blank.locator(".log")).to_contain_text("ops · ci's runner")


def test_markup_from_agents_stays_text(page, fb):
    queue_ask(fb, f"deploy '{MARKUP}'")
    fb.door("desk", b"docs", b"/", b"add-note", f"{MARKUP} \u202egnp\u034f.exe".encode())
    fb.door("desk", b"docs", b"/", b"add-card", MARKUP.encode(), b"todo")
    fb.run("secret", "request", "MARKED", "--why", MARKUP, "--no-wait", status=126)
    expect(page.locator(".question pre")).to_contain_text(MARKUP)
    expect(page.locator(".request")).to_contain_text(MARKUP)
    click(page, "Refuse")
    expect(page.locator(".request")).to_have_count(0)
    page.evaluate("location.hash = '#/threads?name=docs'")
    expect(page.locator(".notes")).to_contain_text(f"{MARKUP} \\u202egnp\\u034f.exe")
    expect(page.locator(".card")).to_contain_text(MARKUP)
    visit(page, "activity")
    expect(page.locator(".log")).to_contain_text(MARKUP)
    assert page.evaluate("[window.ran, document.querySelector('main img, main script')]") == [None, None]
    assert "TrustedHTML" in page.evaluate("try { document.body.innerHTML = '' } catch (no) { no.message }")


def test_a_thread_its_board_and_its_notes(page, fb):
    def cards():
        return [card["column"] for card in fb.json("board", "list", "--thread", "busy")]

    with live_thread(fb, "--name", "busy", "-s", "GITHUB_TOKEN") as thread:
        thread.run("fb board add 'Fix the build'")
        visit(page, "threads")
        expect(page.locator(".facts")).to_contain_text("GITHUB_TOKEN")
        page.get_by_role("button", name="Move to Doing").press("Enter")
        expect(page.get_by_role("button", name="Move to Done")).to_be_focused()
        page.locator(".card p").drag_to(page.locator("[data-column=done]"))
        expect(page.locator("[data-column=done] .card")).to_be_visible()
        assert cards() == ["done"]
        for opener, text in (("Add note", "First"), ("Edit note", "Use the staging bucket")):
            click(page, opener)
            page.get_by_label("Text").fill(text)
            click(page, "Save")
            expect(page.get_by_role("dialog")).to_have_count(0)
        assert "Use the staging bucket" in thread.run("fb note list")

        version = fb.api("/policy/switch", {"name": "notebooks", "on": True})["version"]
        expect(page.get_by_text(f"today's is {version}")).to_be_visible()
        click(page, "Reload settings")
        expect(page.locator(".facts")).to_contain_text(f"Version {version}")
        click(page, "Stop…")
        click(page, "Stop")
        said(page, "Stopped busy")
        thread.process.wait(30)


def test_a_value_goes_in_reaches_its_host_and_never_comes_back(page, fb, server):
    def sent():
        lease = fb.lease("TYPED")
        with lease.http() as client:
            client.get(server.url, headers={"Authorization": f"Bearer {lease['TYPED']}"})
        return server.seen[-1].headers["authorization"].removeprefix("Bearer ")

    visit(page, "secrets")
    click(page, "Add secret")
    page.get_by_label("Name", exact=True).fill("no spaces")
    page.get_by_label("Value").fill(f"{MARKER}\n")
    page.get_by_label("Hosts").fill(server.host)
    click(page, "Store")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("name is a letter")
    page.get_by_label("Name", exact=True).fill("TYPED")
    click(page, "Store")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert sent() == MARKER

    click(page, "TYPED")
    expect(page.get_by_role("dialog")).to_contain_text("Version 1")
    click(page, "Replace value…")
    page.get_by_label("Value").fill("the-second-value-of-it")
    click(page, "Replace")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert sent() == "the-second-value-of-it"
    expect(page.get_by_role("row", name="TYPED")).to_contain_text("just now")
    assert page.locator("textarea").count() == 0

    click(page, "Rotate keys…")
    click(page, "Rotate")
    said(page, "under key number 2")


def test_a_kind_brings_its_own_fields_and_limits_can_be_lifted(page, fb):
    visit(page, "secrets")
    click(page, "Add secret")
    page.get_by_label("Kind").select_option("oauth")
    typed = {"Name": "MINTED", "Value": MARKER, "Hosts": "api.example.test", "Client ID": "site"}
    typed |= {"Token URL": "https://auth.example.test/token", "Scopes": "read write"}
    for label, text in (typed | {"Rate limit": "5/hour", "Expires": "2999-01-02T03:04"}).items():
        page.get_by_role("dialog").get_by_label(label).first.fill(text)
    click(page, "Store")
    expect(page.get_by_role("row", name="MINTED")).to_contain_text("days left")
    click(page, "MINTED")
    expect(page.get_by_role("dialog")).to_contain_text("Rate limit5/hour")
    expect(page.get_by_role("dialog")).to_contain_text("Expires2999-01-02 03:04:00")
    click(page, "Change binding…")
    page.get_by_label("Expires").fill("")
    click(page, "Save")
    said(page, "new binding")
    secret = fb.api("/secrets/bind", {"name": "MINTED", "binding": {}})
    assert (secret["expires"], secret["rate"], secret["scopes"]) == (None, "5/hour", ["read", "write"])


def test_fulfilling_a_request_keeps_a_providers_hosts(page, fb):
    fb.run(
        "secret", "request", "OPENAI_API_KEY", "--why", "tests", "--host", "own.test", "--no-wait", status=126
    )
    click(page, "Fulfil…")
    page.get_by_label("Value").fill(MARKER)
    click(page, "Store and lend")
    said(page, "OPENAI_API_KEY is ready")
    assert fb.json("secret", "show", "OPENAI_API_KEY")["hosts"] == ["api.openai.com"]
    assert fb.api("/threads/requests") == []


def test_every_host_that_an_agent_names_is_in_sight(page, fb):
    hosts = [f"api.example.test.{'a' * 60}.own.test", *(f"{at}.example.test" for at in range(4))]
    named = (f"--host={host}" for host in hosts)
    fb.run("secret", "request", "NAMED", "--why", "tests", *named, "--no-wait", status=126)
    click(page, "Fulfil…")
    box = page.get_by_label("Hosts")
    expect(box).to_have_value("\n".join(hosts))
    assert box.evaluate("box => box.scrollHeight <= box.clientHeight && box.scrollWidth <= box.clientWidth")
    click(page, "Cancel")
    click(page, "Refuse")
    said(page, "Refused")


def test_lending_a_stored_secret_shows_its_own_binding(page, fb):
    with live_thread(fb, "--name", "asking") as thread:
        thread.run("fb secret request SENTRY_TOKEN --why errors --host own.test --no-wait", status=126)
        click(page, "Fulfil…")
        expect(page.get_by_role("dialog")).to_contain_text("Goes tosentry.example.com")
        click(page, "Lend it")
        said(page, "SENTRY_TOKEN is ready")


def test_switches_rules_versions_and_the_box_to_try_a_command(page, fb):
    visit(page, "permissions")
    parent, nested = (page.locator(f"[data-key={name}-commands]") for name in ("safe", "all"))
    nested.click()
    expect(nested).to_be_checked()
    parent.click()
    expect(nested).to_be_disabled()
    assert not fb.api("/policy")["switches"]["all-commands"]

    page.get_by_label("Command", exact=True).fill("make deploy")
    expect(page.locator(".outcome .badge")).to_have_text("ask")
    click(page, "Add rule")
    page.get_by_role("dialog").get_by_label("Pattern").fill("make *")
    click(page, "Add rule")
    expect(page.locator(".outcome .badge")).to_have_text("deny")
    expect(page.locator(".version[open] ins").last).to_contain_text("match: make *")
    expect(page.get_by_role("dialog")).to_have_count(0)
    click(page, "Remove make *")
    click(page, "Remove")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert decision(fb, "make deploy") == "ask"

    click(page, "Edit YAML")
    page.locator("textarea").fill("rules:\n  - deny: nothing")
    click(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("unknown capability")
    expect(page.locator("textarea")).to_have_value("rules:\n  - deny: nothing")


def test_the_log_is_searched_paged_charted_and_live(page, fb):
    visit(page, "activity")
    expect(page.locator(".chain")).to_contain_text("Chain is whole")
    page.get_by_label("30 days").check()
    expect(page.get_by_text("Still counting")).to_have_count(0)
    page.get_by_role("link", name="sentry.example.com").click()
    rows = page.locator(".log tbody tr")
    expect(rows.filter(has_text="SENTRY_TOKEN")).to_have_count(50)
    newest = rows.first.inner_text()
    click(page, "Older")
    expect(page.get_by_text("Paused")).to_be_visible()
    assert rows.first.inner_text() != newest

    page.get_by_label("Search the log").fill('say "later"')
    expect(page.get_by_text("No record matches")).to_be_visible()
    queue_ask(fb, 'say "later"')
    expect(rows).to_have_count(1)


def test_a_proposal_shows_its_evidence_and_is_adopted(page, fb):
    visit(page, "report")
    proposal = page.locator(".proposals > li", has=page.get_by_role("heading", name="git fetch"))
    expect(proposal).to_contain_text("Would have saved")
    proposal.get_by_role("button", name="Prompts").click()
    expect(page.locator(".evidence tbody tr")).to_have_count(30)
    page.keyboard.press("Escape")
    assert decision(fb, "git fetch origin") == "ask"
    proposal.get_by_role("button", name="Adopt").click()
    click(page, "Adopt for all projects")
    expect(proposal).to_contain_text("covered")
    assert decision(fb, "git fetch origin") == "allow"


def test_every_full_page_is_accessible(page, fb):
    with scene.at_work(fb):
        ready_question(page, "terraform")
        for name in PAGES:
            visit(page, name)
            assert_accessible(page)
        visit(page, "secrets")
        click(page, "Add secret")
        assert_accessible(page)


def test_a_new_vault_from_login_to_lock(blank, own_fb):
    page, (address, code) = blank, open_console(own_fb)
    page.goto(address)
    page.get_by_label("One-time code").fill("AAAA-AAAA")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That code is wrong")
    assert_accessible(page, LOOKS[:1])
    page.get_by_label("One-time code").fill(code.lower())
    page.keyboard.press("Enter")
    for name in PAGES:
        visit(page, name)
        assert_accessible(page, [("dark", 1280)])
        if name not in ("permissions", "activity"):
            expect(page.locator(".empty .command")).to_contain_text("fb ")

    with closing(sqlite3.connect(own_fb.home / "audit.db")) as log, log:
        log.execute("UPDATE audit SET body = 'edited' WHERE seq = 2")
    visit(page, "activity")
    expect(page.locator(".chain")).to_contain_text("Record 2 was edited")

    page.reload()
    settle(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("Activity")
    assert page.evaluate("[sessionStorage.length, localStorage.length, document.cookie]") == [0, 0, ""]
    own_fb.door("lock")
    expect(page.get_by_role("heading", level=1)).to_have_text("Logged out")
    assert page.get_by_role("table").count() == 0
