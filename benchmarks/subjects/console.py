"""Pages in Chromium over a long and a short audit log, and the proxy with the console open and closed."""

import time
from contextlib import ExitStack
from functools import partial
from itertools import chain

from benchmarks import load, nginx
from benchmarks.ratio import Ratio
from benchmarks.subjects.proxy import TOKEN
from benchmarks.timing import interleaved
from tests.broker.admin.console.scene import prompts, traffic
from tests.broker.policy.report.synthetic import plant
from tests.support.console import PAGES, chromium, enter, logged_in, visit
from tests.support.fb import Fb, eventually
from tests.support.servers import authority_pem

FEW, MANY = 10_000, 1_000_000
RECORDS_PER_PROMPT = 10
ROUNDS = 7
_PLANTED_AT_ONCE = 200_000
SEARCHES = {
    "search, common": "api.github.com",
    "search, oldest": "/pulls/101/",
    "search, absent": "no.such.host",
}

# From the change of address to the frame after the page is complete, on the page's own clock.
_TIME_TO_SHOW = """async (address) => {
    const start = performance.now();
    const before = document.querySelector("main > .page");
    const isShown = (page) => page !== before && page.ariaBusy === "false";
    await new Promise((resolve) => {
        const watcher = new MutationObserver(() => {
            if (isShown(document.querySelector("main > .page"))) resolve(watcher.disconnect());
        });
        watcher.observe(document.body, { subtree: true, attributes: true });
        location.hash = `#/${address}&at=${start}`;
    });
    await new Promise(requestAnimationFrame);
    const problem = document.querySelector("main > .notice").textContent;
    if (problem) throw new Error(problem);
    return performance.now() - start;
}"""


def measure(folder):
    with chromium() as browser:
        yield from page_times(folder, browser)
        yield from proxy_rates(folder / "proxy", browser)


def page_times(folder, browser):
    with ExitStack() as stack:
        tabs, indexing, replaying = {}, {}, {}
        for count in (FEW, MANY):
            fb = stack.enter_context(Fb(folder / str(count))).init()
            plant_log(fb, count)
            indexing[count] = seconds_to_index(fb)
            replaying[count] = seconds_to_replay(fb)
            tabs[count] = stack.enter_context(browser.new_context()).new_page()
            enter(tabs[count], fb)
        addresses = {name: f"{name}?" for name in PAGES}
        addresses |= {name: f"activity?q={text}" for name, text in SEARCHES.items()}
        for name, address in addresses.items():
            trials = {count: partial(milliseconds, tab, address) for count, tab in tabs.items()}
            note = f"the first visit took {interleaved(trials, 1)[MANY]:.0f} ms"
            times = interleaved(trials, ROUNDS)
            yield Ratio(name, "ms", times[MANY], f"{FEW:,} records", times[FEW], at_most=2, note=note)
        note = "once, in the background"
        yield Ratio("first indexing", "s", indexing[MANY], f"{FEW:,} records", indexing[FEW], note=note)
        note = "as `fb report`; the page shows the previous one meanwhile"
        yield Ratio("a new report", "s", replaying[MANY], f"{FEW:,} records", replaying[FEW], note=note)


def plant_log(fb, count):
    asked = count // RECORDS_PER_PROMPT
    records = chain(prompts(asked, fb.work), traffic(count - asked))
    for _ in range(0, count, _PLANTED_AT_ONCE):
        plant(fb, (record for _, record in zip(range(_PLANTED_AT_ONCE), records, strict=False)))
    for name in ("GITHUB_TOKEN", "ANTHROPIC_API_KEY"):
        fb.set_secret(name)


def seconds_to_index(fb):
    def is_indexed():
        time.sleep(0.2)
        return not console.get("/api/activity/last-use").json()["waiting"]

    with logged_in(fb, idle_seconds=3600) as console:
        start = time.perf_counter()
        eventually(is_indexed, seconds=1800)
        return time.perf_counter() - start


def seconds_to_replay(fb):
    with logged_in(fb, idle_seconds=3600) as console:
        return console.post("/api/report/replay", timeout=1800).raise_for_status().elapsed.total_seconds()


def milliseconds(tab, address):
    taken = tab.evaluate(_TIME_TO_SHOW, address)
    tab.evaluate(_TIME_TO_SHOW, "approvals?")
    time.sleep(0.3)  # A short log's chain is verified in the background, which would flatter the long one.
    return taken


def proxy_rates(folder, browser):
    with Fb(folder) as fb, nginx.upstream(folder / "upstream", TOKEN) as port:
        fb.init().configure("upstream-ca", authority_pem())
        fb.set_secret("T", TOKEN, hosts=[f"127.0.0.1:{port}"])
        route = load.route_through(fb, port)
        rate = partial(load.requests_per_second, route, 32, seconds=5)

        def rate_beside(name):
            with browser.new_context() as context:
                enter(tab := context.new_page(), fb)
                visit(tab, name)
                found = rate()
                tab.get_by_role("button", name="Log out").click()
                tab.get_by_role("heading", name="Logged out").wait_for()
            return found

        watched = ("approvals", "activity")
        rates = interleaved({"closed": rate} | {name: partial(rate_beside, name) for name in watched}, ROUNDS)
    for name in watched:
        yield Ratio(f"proxy, {name}", "req/s", rates[name], "console closed", rates["closed"], at_least=0.95)
