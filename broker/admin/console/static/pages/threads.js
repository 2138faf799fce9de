import { get, post } from "../api.js";
import { fill, h, region } from "../dom.js";
import { link, listed, place, span } from "../format.js";
import { badge, button, chips, confirm, empty, facts, panel, toast } from "../widgets.js";
import { deskPanels } from "./desk.js";

export const title = "Threads";
export const purpose = "Each agent's workspace, behind its lock.";

export async function show({ root, every, params }) {
  const [list, summary] = [h("nav.thread-list", { "aria-label": "Threads" }), h("div")];
  const drawList = region(list, (threads, chosen) =>
    threads.map((one) => threadLink(one, one.name === chosen)),
  );
  const drawSummary = region(summary, (thread, today) => summaryPanel(thread, today, refresh));
  const advice = "A thread runs an agent with only the folders and secrets that you name. In a project, run:";
  const nothing = empty("threads", "No threads yet", advice, "fb thread run claude");
  let name = params.get("name");
  let desk;

  async function refresh() {
    const { threads, settings_version: today } = await get("/threads");
    threads.sort((one, other) => other.running - one.running);
    const thread = threads.find((one) => one.name === name) ?? threads[0];
    if (!thread) {
      if (!nothing.isConnected) fill(root, nothing);
      desk = null;
      return;
    }
    if (!desk || thread.name !== name) {
      desk = deskPanels((name = thread.name));
      fill(root, h("div.threads", list, h("div.page", summary, desk.nodes)));
    }
    drawList(
      threads.map((one) => ({ ...one, state: state(one) })),
      name,
    );
    drawSummary({ ...thread, state: state(thread) }, today);
    await desk.refresh();
  }
  await every(2, refresh);
}

const state = (thread) => (thread.running ? `${thread.program}, for ${span(thread.since)}` : "stopped");

function threadLink(thread, isChosen) {
  const attributes = {
    href: link("threads", { name: thread.name }),
    "aria-current": isChosen && "true",
    "data-key": thread.name,
  };
  return h(
    "a",
    attributes,
    h(thread.running ? "i.dot.on" : "i.dot"),
    h("b", thread.name),
    h("small.muted", thread.state),
  );
}

function summaryPanel(thread, today, changed) {
  const { name, running, settings_version: version } = thread;
  const act = (verb, said) => async () => {
    await post(`/threads/${verb}`, null, { name });
    toast(said);
    await changed();
  };
  const stop = () =>
    confirm(
      `Stop ${name}?`,
      "It loses its secrets and network at once, and its processes end.",
      "Stop",
      act("stop", `Stopped ${name}.`),
    );
  const remove = () =>
    confirm(
      `Remove ${name}?`,
      "Its private home, notes and board are deleted. Its folders stay.",
      "Remove",
      act("remove", `Removed ${name}.`),
    );
  const reload = button("Reload settings", act("reload", `${name} has today's settings.`), "plain", {
    "data-key": "reload",
  });
  const some = (items) => listed(items).length > 0 && chips(items);
  const details = facts([
    ["State", running ? [badge("running", "allow"), ` ${thread.state}`] : badge("stopped")],
    [
      "Settings",
      running && [`Version ${version} `, version !== today && badge(`today's is ${today}`, "ask")],
    ],
    ["Writes", some(thread.folders.map(place))],
    ["Reads", some(thread.reads.map(place))],
    ["Secrets", some(thread.lent ?? thread.secrets) || "None"],
    ["Network", thread.strict ? "Strict: only what is named" : "Public addresses"],
    ["Reaches", some(thread.reach)],
    ["Publishes", some(thread.publish)],
    ["Variables", some(thread.variables)],
    ["Trusts", thread.trust_all ? "All tools" : some(thread.trust_tools)],
  ]);
  details.classList.add("two");
  const tools = running
    ? [reload, button("Stop…", stop, "plain", { "data-key": "stop" })]
    : button("Remove…", remove);
  return panel(name, tools, h("div.padded", details));
}
