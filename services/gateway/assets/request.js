// What the pages ask of the Gateway.

/** The portal's own address, which may be below a proxy's prefix. */
export const root = new URL("..", import.meta.url);

/**
 * Asks for an action. A refusal is thrown, with its cause as the message.
 * @param {string} path
 * @param {object} [input]
 * @returns {Promise<any>}
 */
export async function act(path, input = {}) {
  const response = await fetch(new URL(path, root), {
    method: "POST",
    headers: { "Content-Type": "application/json", "Soapstone-Portal": "1" },
    body: JSON.stringify(input),
  }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) {
    throw new Error(answer.message ?? `the server answered with the status ${response.status}`);
  }
  return answer;
}

/**
 * Shows why something failed, or nothing if there is no error.
 * @param {Element} alert
 * @param {unknown} [error]
 */
export function complain(alert, error = "") {
  const cause = error instanceof Error ? error.message : String(error);
  alert.textContent = cause.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
}

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, kind, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}
