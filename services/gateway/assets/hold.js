// The Gateway takes a posted form only from a script. This runs before the page is drawn, and holds
// one that is sent early until the other scripts have run.
{
  let isReady = false;
  /** @type {HTMLFormElement | undefined} */
  let held;
  document.addEventListener(
    "submit",
    (event) => {
      if (!(event.target instanceof HTMLFormElement) || event.target.method !== "post") return;
      event.preventDefault();
      if (isReady) return;
      event.stopImmediatePropagation();
      held = event.target;
    },
    true,
  );
  document.addEventListener("DOMContentLoaded", () => {
    isReady = true;
    held?.requestSubmit();
  });
}
