// Keeps a part of a page up to date, without disturbing what the reader has opened or focused.

import { find } from "./request.js";

/** The status by which the Gateway says that the whole page has changed. */
const RESET = 205;
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * Shows times in the reader's own zone.
 * @param {ParentNode} within
 */
export function localise(within) {
  for (const time of within.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    if (!Number.isNaN(date.getTime())) time.textContent = TIME.format(date);
  }
}

/**
 * Makes an element hold what the Gateway has rendered.
 * @param {Element} element
 * @param {string} html
 */
export function show(element, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  localise(template.content);
  matchChildren(element, template.content);
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function matchChildren(shown, wanted) {
  const id = (/** @type {Node} */ node) => (node instanceof Element ? node.id : "");
  const named = new Map([...shown.childNodes].filter(id).map((node) => [id(node), node]));
  let next = shown.firstChild;
  for (const child of [...wanted.childNodes]) {
    const old = id(child) ? named.get(id(child)) : next;
    if (old?.nodeName !== child.nodeName || id(old) !== id(child)) {
      shown.insertBefore(child, next);
      continue;
    }
    if (old === next) next = old.nextSibling;
    else shown.insertBefore(old, next);
    match(old, child);
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function match(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  matchChildren(shown, wanted);
}

/**
 * Asks for an element's `data-live` again and again, while the page can be seen.
 * @param {HTMLElement} element
 */
export async function follow(element) {
  const offline = find("#offline", HTMLElement);
  const least = Number(element.dataset.every);
  let [last, pause] = ["", least];
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const started = performance.now();
    try {
      const response = await fetch(element.dataset.live ?? "");
      if ([RESET, 401, 404].includes(response.status)) return location.reload();
      offline.hidden = response.ok;
      const html = response.ok ? await response.text() : last;
      if (html !== last) show(element, html);
      last = html;
    } catch {
      offline.hidden = false;
    }
    // However large the view, watching it takes a small share of the time.
    pause = Math.max(least, Math.min(10_000, 5 * (performance.now() - started)));
  }
}
