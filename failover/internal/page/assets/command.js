// A command, with a button that copies it. The page never runs one.

import { el } from "./dom.js";

const confirmMs = 2000;

export function command(text) {
  // A browser would break a line within --flag.
  const code = el("code", {}, text.split(/(\s+)/).map((word) => (word.trim() ? el("span", {}, word) : word)));
  const button = el("button", { type: "button", "data-key": text, "aria-live": "polite", click: () => copy(code, button) }, "Copy");
  return el("div", { class: "command" }, code, button);
}

async function copy(code, button) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // Over plain HTTP, only localhost has that interface.
    getSelection().selectAllChildren(code);
    copied = document.execCommand("copy");
  }
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), confirmMs);
}
