// What every page does: its actions, its times and its live part.

import { follow, localise } from "./live.js";
import { act, complain, find, root } from "./request.js";

/**
 * Sends a form's fields to its action, and then shows the page that the answer names, or this one anew.
 * @param {HTMLFormElement} form
 */
async function submit(form) {
  if (form.ariaBusy) return;
  const alert = form.querySelector("[role=alert]") ?? find("#trouble", HTMLElement);
  complain(alert);
  form.ariaBusy = "true";
  try {
    const { next } = await act(form.action, Object.fromEntries(new FormData(form)));
    if (next === undefined) location.reload();
    else location.assign(new URL(next, root));
  } catch (error) {
    complain(alert, error);
    form.querySelector("input")?.select();
  }
  form.ariaBusy = null;
}

/** Two sessions are compared, so a third tick takes the place of an earlier one. */
function watchTicks() {
  const button = document.querySelector("#compare button");
  if (!(button instanceof HTMLButtonElement)) return;
  /** @param {Event} [event] */
  const count = (event) => {
    const ticked = [...document.querySelectorAll("input[form=compare]:checked")];
    const spare = ticked.length > 2 && ticked.findLast((tick) => tick !== event?.target);
    if (spare instanceof HTMLInputElement) spare.checked = false;
    button.disabled = ticked.length < 2;
  };
  document.addEventListener("change", count);
  addEventListener("pageshow", count);
}

document.addEventListener("submit", (event) => {
  if (event.target instanceof HTMLFormElement && event.target.matches("[data-action]")) {
    event.preventDefault();
    submit(event.target);
  }
});
for (const kind of ["click", "keydown"]) {
  document.addEventListener(kind, (event) => {
    const menu = document.querySelector(".menu[open]");
    if (!menu) return;
    const isOnSummary = event.target instanceof Node && menu.firstChild?.contains(event.target);
    const closes = event instanceof KeyboardEvent ? event.key === "Escape" : !isOnSummary;
    if (!closes) return;
    if (menu.contains(document.activeElement)) find("summary", HTMLElement, menu).focus();
    menu.removeAttribute("open");
  });
}
// A page that comes back from the browser's memory may belong to someone who has signed out.
addEventListener("pageshow", (event) => event.persisted && location.reload());
localise(document);
watchTicks();
const live = document.querySelector("[data-live]");
if (live instanceof HTMLElement) follow(live);
