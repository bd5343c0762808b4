// The page's state. It lives after the # of the address, so that a reload or a shared link keeps it.

import { page } from "./data.js";
import { html } from "./dom.js";

let params = new URLSearchParams(location.hash.slice(1));
const linkChanges = new WeakMap();
let onChange;

// The address's hash with these changes. Null removes a parameter.
function hashWith(changes) {
  const changed = new URLSearchParams(params);
  for (const [name, value] of Object.entries(changes)) {
    if (value == null) changed.delete(name);
    else changed.set(name, value);
  }
  return `#${changed}`;
}

export const address = {
  get: (name) => params.get(name),
  entries: () => [...params],

  // Changes the state as a step that the browser's Back button undoes.
  go(changes) {
    history.pushState(null, "", hashWith(changes));
    address.read();
  },

  // Changes the state without a redraw, for a change that the caller shows by itself.
  note(changes) {
    const hash = hashWith(changes);
    params = new URLSearchParams(hash.slice(1));
    // A notebook's frame has no address of its own.
    if (!page.embedded) history.replaceState(null, "", hash);
    address.renewLinks();
  },

  link(changes, ...content) {
    const link = html("a", { href: hashWith(changes) }, content);
    linkChanges.set(link, changes);
    return link;
  },

  renewLinks() {
    for (const link of document.links) {
      if (linkChanges.has(link)) link.href = hashWith(linkChanges.get(link));
    }
  },

  read() {
    params = new URLSearchParams(location.hash.slice(1));
    onChange();
  },

  watch(listener) {
    onChange = listener;
    addEventListener("hashchange", address.read);
    listener();
  },
};
