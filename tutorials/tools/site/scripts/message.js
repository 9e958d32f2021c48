// The page's one place for messages. It stays in view, until it is pressed.

import { byId, t } from "explorer/dom.js";

/** With no text, it is cleared. */
export function say(text = "") {
  const onclick = () => getSelection().isCollapsed && say();
  Object.assign(byId("message"), { textContent: text, hidden: !text, onclick });
}

/** What a page shows before Python has loaded. `name` is relative to the scripts. */
export async function fetched(name) {
  try {
    const response = await fetch(new URL(name, import.meta.url));
    if (!response.ok) throw new Error(`status ${response.status}`);
    return await (name.endsWith(".json") ? response.json() : response.arrayBuffer());
  } catch (error) {
    say(t("{0} could not be fetched ({1}). Please load the page again.", name, error.message));
    return new Promise(() => {});
  }
}
