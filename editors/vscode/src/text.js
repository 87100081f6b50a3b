// Text from projects and services, made safe for the places where VS Code would act on it.

/**
 * For messages, which VS Code shows in a terminal.
 * @param {string} text
 */
function printable(text) {
  const escaped = (/** @type {string} */ one) => `\\u{${one.charCodeAt(0).toString(16)}}`;
  return text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, escaped);
}

/**
 * For labels, in which `$(name)` is an icon.
 * @param {string} text
 */
function label(text) {
  return printable(text)
    .replace(/\s+/g, " ")
    .replace(/\$\([\w~-]+\)/g, "\\$&");
}

/**
 * For notifications, in which `[text](target)` is a link that may run a command.
 * @param {string} text
 */
function unlinked(text) {
  return printable(text).replaceAll("](", "] (");
}

/** @param {unknown} error */
function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

module.exports = { label, printable, reason, unlinked };
