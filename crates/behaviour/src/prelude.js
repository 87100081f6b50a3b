// What every machine's scripts run on. `decimal(operator, a, b)` is exact arithmetic, from Rust.
(decimal) => {
  "use strict";
  const { parse, stringify } = JSON;
  const RealDate = Date;
  const MOST_COMPARISONS = 200;
  const operators = {
    "+": (a, b) => a + b,
    "-": (a, b) => a - b,
    "*": (a, b) => a * b,
    "/": (a, b) => a / b,
    "%": (a, b) => a % b,
    "<": (a, b) => a < b,
    "<=": (a, b) => a <= b,
    ">": (a, b) => a > b,
    ">=": (a, b) => a >= b,
    "==": (a, b) => a == b,
    "!=": (a, b) => a != b,
    "===": (a, b) => a === b,
    "!==": (a, b) => a !== b,
  };
  let compared = [],
    loops = [],
    active = [],
    known;

  const barred = (what) => () => {
    throw new Error(`a machine cannot use ${what}, since no oracle could predict it`);
  };
  Math.random = barred("random numbers");
  // Dates are the same on every computer: there is no clock, and the local zone is UTC.
  const instant = (value) =>
    typeof value !== "string"
      ? value
      : /^\d{4}-\d\d-\d\d(T[\d:.]+)?(Z|[+-]\d\d:\d\d)?$/.test(value)
        ? RealDate.parse(
            value.replace(/^(.{10})(?=[Z+-])/, "$1T00:00:00").replace(/T[\d:.]+$/, "$&Z"),
          )
        : NaN;
  const clock = barred("the clock");
  function FixedDate(...parts) {
    if (!new.target || parts.length === 0) clock();
    return new RealDate(parts.length > 1 ? RealDate.UTC(...parts) : instant(parts[0]));
  }
  const dates = RealDate.prototype;
  for (const name of Object.getOwnPropertyNames(dates)) {
    if (name.includes("etUTC")) dates[name.replace("UTC", "")] = dates[name];
    if (/^to(Locale|Date|Time|String)/.test(name)) dates[name] = dates.toISOString;
    if (/^.etYear/.test(name)) delete dates[name];
  }
  Object.assign(dates, { constructor: FixedDate, getTimezoneOffset: () => 0 });
  globalThis.Date = Object.assign(FixedDate, {
    prototype: dates,
    now: clock,
    parse: instant,
    UTC: RealDate.UTC,
  });

  const toFixed = Number.prototype.toFixed;
  Number.prototype.toFixed = function (places = 0) {
    return toFixed.call(Number.isFinite(+this) ? decimal("round", +this, places) : +this, places);
  };

  const note = (site, a, b) => {
    if (compared.length >= MOST_COMPARISONS) return;
    if (a instanceof RealDate && b instanceof RealDate) [a, b] = [+a, +b];
    const isText = (value) => typeof value === "string" && value.length < 1000;
    if (isText(a) && isText(b)) compared.push([site, a, b]);
    else if (
      [a, b].every((value) => (typeof value === "number" || isText(value)) && isFinite(value))
    ) {
      compared.push([site, +a, +b]);
    }
  };

  globalThis.In = (id) => active.includes(id);
  Object.defineProperty(globalThis, "$$", {
    value: Object.freeze({
      exact(operator, a, b) {
        const result = operators[operator](a, b);
        const isWhole = Number.isInteger(a) && Number.isInteger(b) && Number.isSafeInteger(result);
        const isPlain = typeof a !== "object" && typeof b !== "object";
        return isWhole || !isPlain || !Number.isFinite(result) ? result : decimal(operator, +a, +b);
      },
      compare(site, operator, a, b) {
        note(site, a, b);
        return operators[operator](a, b);
      },
      json: (value) =>
        stringify(value, (_key, part) => {
          if (typeof part !== "number" || isFinite(part))
            return typeof part === "bigint" ? String(part) : part;
          throw new Error(`${part} cannot be sent`);
        }),
      start(own, array) {
        if (typeof array?.[Symbol.iterator] !== "function")
          throw new TypeError("<foreach> needs an array");
        loops[own] = [...array].entries();
      },
      next(own, item, index) {
        const { done, value } = loops[own].next();
        if (!done) globalThis[item] = value[1];
        if (!done && index) globalThis[index] = value[0];
        return !done;
      },
    }),
  });

  return (order, text) => {
    if (order === "event") {
      globalThis._event = parse(text);
      // A deployed component that has no machine may answer anything.
      if (_event.unknown) {
        const get = () => {
          throw new Error(`\`${_event.origin}\` has no machine, so its answer is not known`);
        };
        Object.defineProperty(_event, "data", { get });
      }
    } else if (order === "active") {
      active = text.split(" ");
    } else if (order === "compared") {
      return stringify(compared.splice(0));
    } else {
      known ??= new Set(Object.keys(globalThis));
      for (const name of Object.keys(globalThis)) {
        if (!known.has(name) && !Reflect.deleteProperty(globalThis, name))
          globalThis[name] = undefined;
      }
      [compared, active, globalThis._event] = [[], [], undefined];
    }
    return "";
  };
};
