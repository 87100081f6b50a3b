// The Gateway that a project runs through. A key is kept for one address, and sent to no other.

const vscode = require("vscode");
const { settings } = require("./executable");

/** @param {string} text */
function mistakeIn(text) {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) return "It must start with http:// or https://.";
  return url.username || url.password ? "It must hold no user name or password." : undefined;
}

class Gateways {
  #secrets;

  /** @param {vscode.SecretStorage} secrets */
  constructor(secrets) {
    this.#secrets = secrets;
  }

  /**
   * Asks for what is missing. Gives nothing if the user backs out.
   * @param {string} entry
   */
  async of(entry) {
    const server = await this.#server(entry);
    if (!server) return undefined;
    const kept = await this.#secrets.get(server);
    const key = kept ? JSON.parse(kept) : await this.#ask(server);
    return key === undefined ? undefined : { server, key };
  }

  /** @param {string} [entry] */
  async setKey(entry) {
    const server = await this.#server(entry);
    if (server) await this.#ask(server);
  }

  /** @param {string} [entry] */
  async forgetKey(entry) {
    const server = await this.#server(entry);
    if (server) await this.#secrets.delete(server);
  }

  /** @param {string} [entry] */
  async #server(entry) {
    let server = settings(entry).get("server", "").trim();
    if (!server) {
      server = await vscode.window.showInputBox({
        prompt: "The address of the Soapstone Gateway",
        value: "http://127.0.0.1:8700",
        validateInput: mistakeIn,
        ignoreFocusOut: true,
      });
      if (!server) return undefined;
      await settings().update("server", server, vscode.ConfigurationTarget.Global);
    }
    const mistake = mistakeIn(server);
    if (mistake) throw new Error(`soapstone.server is not a Gateway's address. ${mistake}`);
    const { origin, pathname } = new URL(server);
    return origin + pathname.replace(/\/+$/, "");
  }

  /**
   * @param {string} server
   * @returns {Promise<string | undefined>}
   */
  async #ask(server) {
    const key = await vscode.window.showInputBox({
      title: `The key for ${server}`,
      prompt: "Leave it empty if this Gateway has no keys",
      password: true,
      ignoreFocusOut: true,
    });
    // As JSON, so that no key is told from a key that was never given.
    if (key !== undefined) await this.#secrets.store(server, JSON.stringify(key.trim()));
    return key?.trim();
  }
}

module.exports = { Gateways };
