// The report's list of samples, its search, and its few buttons. All else needs no script.
// Text reaches the page only as text nodes.
(() => {
  /**
   * A finding: its cause's number, and the texts of its component, what that did, its kind, and
   * then the path, the expected and the actual value of each difference.
   * @typedef {[number, number[]]} Finding
   */

  /**
   * A sample: its scenario, its number in that, its verdict, its microseconds, the text of why it
   * was chosen, and its template counted from 1. One that did not pass also has its findings, and
   * unless the report is full, the texts of its values' names and values, and of its notes.
   * @typedef {[number, number, number, number, number, number, Finding[]?, number[]?, number[]?]} Sample
   */

  /**
   * @typedef {object} Data
   * @property {string[]} texts Every text, once. Elsewhere its position stands for it.
   * @property {[number, number, number][]} scenarios A name, and what stands before and after a
   *   sample's number in the command that repeats it.
   * @property {number[]} flaky The ids of the flaky samples.
   * @property {Sample[]} samples In the order run, and then those that did not run.
   */

  const PAGE = 25;
  const VERDICTS = ["none", "pass", "inconclusive", "error", "fail"];
  const root = document.documentElement;

  /**
   * @param {string} tag
   * @param {string} className
   * @param {...(Node | string)} children
   */
  function make(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    element.append(...children);
    return element;
  }

  /**
   * @template {Element} T
   * @param {ParentNode} parent
   * @param {string} selector
   * @param {new () => T} kind
   * @returns {T}
   */
  function find(parent, selector, kind) {
    const found = parent.querySelector(selector);
    if (!(found instanceof kind)) throw new Error(`the report has no ${selector}`);
    return found;
  }

  /**
   * @param {string[]} items
   * @param {number} size
   */
  function inGroupsOf(items, size) {
    return Array.from({ length: items.length / size }, (_, at) =>
      items.slice(at * size, (at + 1) * size),
    );
  }

  /** @param {number} count */
  const number = (count) => count.toLocaleString("en");

  /** @param {number} micros */
  const duration = (micros) =>
    micros < 1e6
      ? `${(micros / 1e3).toFixed(micros < 1e5 ? 1 : 0)} ms`
      : `${(micros / 1e6).toFixed(2)} s`;

  /** @param {number} verdict */
  const verdictWord = (verdict) => (verdict ? VERDICTS[verdict] : "not run");

  /** The samples of one report, and how each is shown. */
  class Samples {
    /** @param {Element} holder */
    constructor(holder) {
      /** @type {Data} */
      this.data = JSON.parse(find(holder, "script", HTMLScriptElement).text);
      this.templates = [...holder.querySelectorAll("template")];
      this.flaky = new Set(this.textsOf(this.data.flaky));
      /** @type {{ids: string[], texts: string[], exhibits: string[]} | undefined} */
      this.lowered = undefined;
    }

    /** @param {number[]} [numbers] */
    textsOf(numbers = []) {
      return numbers.map((at) => this.data.texts[at]);
    }

    /** @param {Sample} sample */
    id(sample) {
      return `${this.data.texts[this.data.scenarios[sample[0]][0]]}/${sample[1]}`;
    }

    /**
     * A test of whether the sample at a position has a word anywhere. Each text is searched once.
     * @param {string} word
     * @returns {(at: number) => boolean}
     */
    having(word) {
      const { samples } = this.data;
      /** @param {HTMLTemplateElement} template */
      const exhibit = (template) =>
        [...template.content.querySelectorAll("pre, .differences code")]
          .map((one) => one.textContent)
          .join("\n");
      this.lowered ??= {
        ids: samples.map((sample) => this.id(sample).toLowerCase()),
        texts: this.data.texts.map((text) => text.toLowerCase()),
        exhibits: ["", ...this.templates.map((template) => exhibit(template).toLowerCase())],
      };
      const { ids, texts, exhibits } = this.lowered;
      const inText = texts.map((text) => text.includes(word));
      const inExhibit = exhibits.map((text) => text.includes(word));
      /** @param {number} text */
      const has = (text) => inText[text];
      return (at) => {
        const sample = samples[at];
        return (
          ids[at].includes(word) ||
          inText[sample[4]] ||
          inExhibit[sample[5]] ||
          Boolean(
            sample[6]?.some((finding) => finding[1].some(has)) ||
              sample[7]?.some(has) ||
              sample[8]?.some(has),
          )
        );
      };
    }

    /**
     * A finding in one line. Its first difference tells it from others with its cause.
     * @param {Finding} finding
     */
    gist(finding) {
      const [component, deed, , path, expected, actual] = this.textsOf(finding[1]);
      return path
        ? `${component} ${path}: expected ${expected}, actual ${actual}`
        : `${component} ${deed}`;
    }

    /** @param {Finding} finding */
    finding([cause, numbers]) {
      const [component, deed, kind, ...rest] = this.textsOf(numbers);
      const link = make("a", "", `${component} ${deed}`);
      if (document.getElementById(`cause-${cause}`)) link.setAttribute("href", `#cause-${cause}`);
      const title = make("h4", "", link, " ", make("span", "soft", kind));
      if (rest.length === 0) return [title];
      /** @param {string[]} cells */
      const row = (cells) =>
        make(
          "tr",
          "",
          ...cells.map((text, at) =>
            make("td", "", make("code", ["", "expected", "actual"][at], text)),
          ),
        );
      const head = make(
        "tr",
        "",
        ...["Where", "Expected", "Actual"].map((text) => make("th", "", text)),
      );
      const table = make(
        "table",
        "",
        make("thead", "", head),
        make("tbody", "", ...inGroupsOf(rest, 3).map(row)),
      );
      return [title, make("div", "differences", table)];
    }

    /**
     * What an open row holds.
     * @param {number} at
     * @returns {Node[]}
     */
    content(at) {
      const sample = this.data.samples[at];
      const [scenario, , verdict, , reason, template, findings = [], values, notes] = sample;
      const prepared = this.templates[template - 1]?.content;
      if (prepared?.querySelector(".exhibit")) return [prepared.cloneNode(true)];
      /** @param {string[]} pair */
      const value = ([name, text]) =>
        make("li", "", make("code", "", name), " = ", make("code", "", text));
      const pairs = inGroupsOf(this.textsOf(values), 2).map(value);
      const kept = values
        ? "They are kept for the first samples of each cause."
        : "The report is full; the JSON report has its details.";
      /** @type {[string, (Node | string)[]][]} */
      const facts = [
        ["Turn", [verdict ? number(at + 1) : "It did not run. The diagram shows its plan."]],
        ["Chosen", reason ? [this.data.texts[reason]] : []],
        ["Values", pairs.length ? [make("ul", "values", ...pairs)] : []],
        ["Notes", this.textsOf(notes).map((note) => make("p", "", note))],
        ["Messages", findings.length ? [kept] : []],
      ];
      const list = facts.flatMap(([label, parts]) =>
        parts.length ? [make("dt", "", label), make("dd", "", ...parts)] : [],
      );
      const [, before, after] = this.textsOf(this.data.scenarios[scenario]);
      const copy = make("button", "", "Copy");
      copy.dataset.copy = "";
      return [
        ...findings.flatMap((finding) => this.finding(finding)),
        make("div", "story", prepared?.cloneNode(true) ?? "", make("dl", "facts", ...list)),
        make(
          "p",
          "repeat",
          make("span", "soft", "Repeat it"),
          make("code", "", before + sample[1] + after),
          copy,
        ),
      ];
    }

    /** @param {number} at */
    row(at) {
      const sample = this.data.samples[at];
      const [id, verdict, finding] = [this.id(sample), sample[2], sample[6]?.[0]];
      const summary = make(
        "summary",
        "",
        make("span", `badge ${VERDICTS[verdict]}`, verdictWord(verdict)),
        make("b", "", id, this.flaky.has(id) ? make("span", "soft", " flaky") : ""),
        make(
          "span",
          finding ? "gist" : "gist soft",
          finding ? this.gist(finding) : this.data.texts[sample[4]],
        ),
        make("span", "time", verdict ? duration(sample[3]) : ""),
      );
      const row = make("details", "row", summary);
      const fill = () => {
        row.append(make("div", "content", ...this.content(at)));
        linkSamples(row);
      };
      row.addEventListener("toggle", fill, { once: true });
      return row;
    }
  }

  /** The filters, and the page of samples that they let through. */
  class Browser {
    /** @param {Element} holder */
    constructor(holder) {
      this.holder = holder;
      this.samples = new Samples(holder);
      this.search = find(holder, "input", HTMLInputElement);
      this.verdict = find(holder, "[name=verdict]", HTMLSelectElement);
      this.order = find(holder, "[name=order]", HTMLSelectElement);
      this.rows = find(holder, ".rows", HTMLElement);
      /** @type {number | undefined} */
      this.cause = undefined;
      /** @type {number[]} */
      this.found = [];
      this.start = 0;
      find(holder, ".filters", HTMLElement).addEventListener("input", () => this.filter());
      this.button("previous").addEventListener("click", () => this.turn(-PAGE));
      this.button("next").addEventListener("click", () => this.turn(PAGE));
      this.button("all").addEventListener("click", () => this.only("").focus());
      this.rows.addEventListener("keydown", (event) => this.move(event));
      this.filter();
    }

    /** @param {string} name */
    button(name) {
      return find(this.holder, `button[name=${name}]`, HTMLButtonElement);
    }

    filter() {
      const all = this.samples.data.samples;
      const [query, verdict, cause] = [this.search.value.trim(), this.verdict.value, this.cause];
      const tests = query
        ? query
            .toLowerCase()
            .split(/\s+/)
            .map((word) => this.samples.having(word))
        : [];
      if (verdict) tests.push((at) => all[at][2] === Number(verdict));
      if (cause !== undefined)
        tests.push((at) => all[at][6]?.some((one) => one[0] === cause) ?? false);
      this.found = [...all.keys()].filter((at) => tests.every((test) => test(at)));
      const column = this.order.value === "slow" ? 3 : 2;
      if (this.order.value !== "run")
        this.found.sort((one, other) => all[other][column] - all[one][column]);
      // A whole id is also the start of others.
      const exact = query.includes("/")
        ? this.found.findIndex((at) => this.samples.id(all[at]) === query)
        : -1;
      if (exact > 0) this.found.unshift(...this.found.splice(exact, 1));
      this.start = 0;
      this.turn(0);
    }

    /** @param {number} distance */
    turn(distance) {
      const count = this.found.length;
      if (distance && (this.start + distance < 0 || this.start + distance >= count)) return;
      this.start += distance;
      const page = this.found.slice(this.start, this.start + PAGE);
      this.rows.replaceChildren(...page.map((at) => this.samples.row(at)));
      const range =
        count > PAGE ? `${number(this.start + 1)} to ${number(this.start + page.length)} of ` : "";
      const what = `${count === 1 ? "sample" : "samples"}${this.cause === undefined ? "" : " with one cause"}`;
      find(this.holder, "[role=status]", HTMLElement).textContent = count
        ? `${range}${number(count)} ${what}`
        : "No sample matches.";
      // A button that is really disabled would lose the keyboard's focus.
      this.button("previous").ariaDisabled = String(this.start === 0);
      this.button("next").ariaDisabled = String(this.start + PAGE >= count);
      this.button("all").hidden = this.cause === undefined;
    }

    /**
     * Sets the filters anew, and gives the search field.
     * @param {string} query
     * @param {number} [cause]
     */
    only(query, cause) {
      [this.search.value, this.verdict.value, this.cause] = [query, "", cause];
      this.filter();
      this.holder.scrollIntoView();
      return this.search;
    }

    /** @param {string} id */
    open(id) {
      this.only(id);
      this.rows.querySelector("details")?.setAttribute("open", "");
      this.rows.querySelector("summary")?.focus({ preventScroll: true });
    }

    /** @param {KeyboardEvent} event */
    move(event) {
      const row =
        event.target instanceof Element &&
        event.target.matches(".row > summary") &&
        event.target.parentElement;
      if (!row || !["ArrowUp", "ArrowDown"].includes(event.key)) return;
      event.preventDefault();
      (event.key === "ArrowUp" ? row.previousElementSibling : row.nextElementSibling)
        ?.querySelector("summary")
        ?.focus();
    }
  }

  /** @type {Browser | undefined} */
  let browser;

  /** @param {ParentNode} parent */
  function linkSamples(parent) {
    for (const link of parent.querySelectorAll(".report :is(.sample-link, .list-link)"))
      link.setAttribute("href", "#samples");
  }

  function render() {
    const holder = document.querySelector(".report .browser");
    if (holder !== browser?.holder) browser = holder ? new Browser(holder) : undefined;
    linkSamples(document);
  }

  function switchTheme() {
    const isDark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
  }

  /**
   * Copies the text before a button. Where a page may not, the text is left selected.
   * @param {Element} button
   */
  async function copy(button) {
    const source = button.previousElementSibling;
    if (!source) return;
    getSelection()?.selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent ?? "");
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected";
    }
  }

  function focusSearch() {
    browser?.holder.scrollIntoView();
    browser?.search.focus({ preventScroll: true });
    browser?.search.select();
  }

  document.addEventListener("click", (event) => {
    const control =
      event.target instanceof Element ? event.target.closest("a[href], button") : null;
    if (!(control instanceof HTMLElement)) return;
    const { sample, cause, ...flags } = control.dataset;
    if ("themeSwitch" in flags) switchTheme();
    if ("copy" in flags) void copy(control);
    if ("search" in flags) focusSearch();
    if (browser && (sample ?? cause) !== undefined) {
      event.preventDefault();
      if (sample) browser.open(sample);
      else browser.only("", Number(cause)).focus({ preventScroll: true });
    }
    const target = control.getAttribute("href");
    if (target?.startsWith("#cause-"))
      document.getElementById(target.slice(1))?.setAttribute("open", "");
  });

  document.addEventListener("keydown", (event) => {
    const isTyping =
      event.target instanceof Element && event.target.matches("input, select, textarea");
    if (
      event.key !== "/" ||
      isTyping ||
      event.ctrlKey ||
      event.metaKey ||
      !browser?.holder.isConnected
    )
      return;
    event.preventDefault();
    focusSearch();
  });

  // Paper cannot be unfolded.
  addEventListener("beforeprint", () => {
    const closed = [
      ...document.querySelectorAll("details:not([open], .row, :has(> .conversation))"),
    ];
    for (const details of closed) details.setAttribute("open", "");
    const restore = () => {
      for (const details of closed) details.removeAttribute("open");
    };
    addEventListener("afterprint", restore, { once: true });
  });

  root.classList.add("scripted");
  document.addEventListener("soapstone:render", render);
  render();
})();
