// JSON-RPC over a process's standard input and output, framed as the protocol says.

/**
 * @typedef {{writable: boolean, write(text: string): void}} Writable
 * @typedef {{onCancellationRequested(then: () => void): {dispose(): void}}} CancellationToken
 */

const METHOD_NOT_FOUND = -32601;
/** A request was cancelled, or its document has changed since. */
const OVERTAKEN = [-32800, -32801, -32802];

class Connection {
  #out;
  #handlers;
  #lastId = 0;
  /** @type {Map<number, (answer: {result?: any, error?: any}) => void>} */
  #asked = new Map();
  #isClosed = false;

  /**
   * @param {Writable} out
   * @param {Record<string, (params: any) => unknown>} handlers For what the server sends.
   */
  constructor(out, handlers) {
    this.#out = out;
    this.#handlers = new Map(Object.entries(handlers));
  }

  /**
   * Reads until the server ends. What it has not answered then gets no result.
   * @param {AsyncIterable<Buffer>} input
   */
  async listen(input) {
    try {
      for await (const message of messages(input)) this.#receive(message);
    } finally {
      this.#isClosed = true;
      for (const answer of this.#asked.values()) answer({});
    }
  }

  /**
   * @param {string} method
   * @param {unknown} [params]
   */
  notify(method, params) {
    this.#send({ method, params });
  }

  /**
   * @param {string} method
   * @param {unknown} [params]
   * @param {CancellationToken} [token]
   * @returns {Promise<any>}
   */
  async request(method, params, token) {
    if (this.#isClosed) return undefined;
    const id = ++this.#lastId;
    const answered = new Promise((resolve) => this.#asked.set(id, resolve));
    this.#send({ id, method, params });
    const cancelling = token?.onCancellationRequested(() => this.notify("$/cancelRequest", { id }));
    const { result, error } = await answered;
    this.#asked.delete(id);
    cancelling?.dispose();
    if (error && !OVERTAKEN.includes(error.code)) throw new Error(`${method}: ${error.message}`);
    return result ?? undefined;
  }

  /** @param {object} message */
  #send(message) {
    if (!this.#out.writable) return;
    const body = JSON.stringify({ jsonrpc: "2.0", ...message }, (_, value) =>
      // A half of a surrogate pair is not Unicode, and the server could not read the message.
      typeof value === "string" ? value.replace(/\p{Cs}/gu, "\ufffd") : value,
    );
    this.#out.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  }

  /** @param {{id?: number, method?: string, params?: unknown, result?: unknown}} message */
  #receive(message) {
    const { id, method, params } = message;
    if (method === undefined) return this.#asked.get(id ?? 0)?.(message);
    const handler = this.#handlers.get(method);
    const result = handler?.(params) ?? null;
    if (id === undefined) return;
    this.#send(
      handler ? { id, result } : { id, error: { code: METHOD_NOT_FOUND, message: method } },
    );
  }
}

/** @param {AsyncIterable<Buffer>} input */
async function* messages(input) {
  /** @type {Buffer[]} */
  let pieces = [];
  let [size, wanted] = [0, 0];
  for await (const piece of input) {
    pieces.push(piece);
    size += piece.length;
    // A large message is joined once, when all of it is there.
    if (size < wanted) continue;
    let rest = Buffer.concat(pieces);
    for (;;) {
      const start = rest.indexOf("\r\n\r\n") + 4;
      const length = /content-length: *(\d+)/i.exec(rest.toString("latin1", 0, start))?.[1];
      if (start >= 4 && !length) throw new Error("the server sent something that is no message");
      wanted = length ? start + Number(length) : 0;
      if (!length || rest.length < wanted) break;
      yield JSON.parse(rest.toString("utf8", start, wanted));
      rest = rest.subarray(wanted);
    }
    [pieces, size] = [[rest], rest.length];
  }
}

module.exports = { Connection };
