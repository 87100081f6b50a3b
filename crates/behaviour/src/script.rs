//! [`Scripts`]: one machine's ECMAScript, in a QuickJS of its own with limits.
//!
//! It has the language and nothing else: no module loader, no files, no network and no timers.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bigdecimal::{BigDecimal, RoundingMode};
use rquickjs::context::{EvalOptions, intrinsic};
use rquickjs::{Coerced, Context, Ctx, FromJs, Function, Persistent, Runtime, Value};
use soapstone_source::{Place, Problem, Problems, excerpt};

use crate::chart::{Chart, Code};
use crate::rewrite::Rewriter;
use crate::value::{DIGITS, decimal, float};

const MEMORY: usize = 64 << 20;
const STACK: usize = 4 << 20;
/// QuickJS polls once in 10,000 calls and turns of a loop. This limit is the same everywhere.
const MOST_POLLS: usize = 200;
/// For a loop in which each turn is slow.
const PATIENCE: Duration = Duration::from_secs(10);
/// The name of a user's code in a stack trace, before its position.
const NAME: &str = "code#";

type Intrinsics = (
    intrinsic::Date,
    intrinsic::Eval,
    intrinsic::RegExpCompiler,
    intrinsic::RegExp,
    intrinsic::Json,
    intrinsic::MapSet,
);

/// Why a run of the machines gives no scenario.
pub(crate) enum Stop {
    /// A request got no answer, or a number has too many digits. Other inputs may do better.
    Unusable,
    /// The machines are wrong for these inputs.
    Failed(Problem),
    /// A limit was passed, which ends the search.
    Limit(Problem),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}

#[derive(Default)]
struct Meter {
    polls: Cell<usize>,
    /// When the code that is running started, and the count of polls then.
    since: Cell<Option<(Instant, usize)>>,
    is_stopped: Cell<bool>,
    is_inexact: Cell<bool>,
}

enum Compiled {
    Function(Persistent<Function<'static>>),
    Script(String),
}

pub(crate) struct Scripts<'c> {
    chart: &'c Chart,
    // These must be dropped before the context.
    compiled: Vec<Compiled>,
    control: Persistent<Function<'static>>,
    context: Context,
    meter: Rc<Meter>,
}

/// Each number stands for its shortest decimal spelling.
fn calculate(operator: &str, left: f64, right: f64, meter: &Meter) -> Option<f64> {
    let (a, b) = (decimal(left)?, decimal(right)?);
    let is_exact = |number: &BigDecimal| number.normalized().digits() <= DIGITS;
    let result = match operator {
        "+" => &a + &b,
        "-" => &a - &b,
        "*" => &a * &b,
        "%" if right != 0.0 => &a % &b,
        "/" => {
            let near = format!("{:.14e}", left / right).parse::<BigDecimal>().ok()?;
            return Some(if &near * b == a { float(&near) } else { left / right });
        }
        "round" => a.with_scale_round(right.clamp(0.0, 100.0) as i64, RoundingMode::HalfUp),
        _ => return None,
    };
    if !is_exact(&result) && is_exact(&a) && is_exact(&b) {
        meter.is_inexact.set(true);
    }
    Some(float(&result))
}

fn evaluate<'js, T: FromJs<'js>>(ctx: &Ctx<'js>, at: usize, text: &str) -> rquickjs::Result<T> {
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(format!("{NAME}{at}")));
    ctx.eval_with_options(text, options)
}

/// The exception that was thrown, at the line of the user's code that threw it.
fn thrown(ctx: &Ctx<'_>, chart: &Chart, place: &Place, error: &rquickjs::Error) -> Problem {
    if !error.is_exception() {
        return place.error(error.to_string());
    }
    let value = ctx.catch();
    let stack = value.as_exception().and_then(|exception| exception.stack()).unwrap_or_default();
    let inner = stack.split_once(NAME).and_then(|(_, rest)| {
        let mut numbers = rest.split([':', ')', '\n']).map(str::parse::<usize>);
        let code = chart.codes.get(numbers.next()?.ok()?)?;
        let below = numbers.next()?.ok()?.saturating_sub(1).min(code.source.matches('\n').count());
        Some(Place { line: code.place.line + below, ..code.place.clone() })
    });
    // QuickJS throws `null` when it has no memory left for an error.
    let text = (!value.is_null()).then(|| value.get::<Coerced<String>>().ok()).flatten();
    let text = text.map_or("InternalError: out of memory".into(), |text| text.0);
    inner.as_ref().unwrap_or(place).error(excerpt(&text, 300))
}

fn compile(ctx: &Ctx<'_>, at: usize, code: &Code, source: &str) -> rquickjs::Result<Compiled> {
    let Some([before, after]) = &code.frame else {
        evaluate::<Value>(ctx, at, &format!("(function () {{{source}\n}})"))?;
        return Ok(Compiled::Script(source.into()));
    };
    let text = format!("(function () {{'use strict'; {before}{source}\n{after}}})");
    Ok(Compiled::Function(Persistent::save(ctx, evaluate::<Function>(ctx, at, &text)?)))
}

impl<'c> Scripts<'c> {
    pub(crate) fn new(chart: &'c Chart, rewriter: &mut Rewriter) -> Result<Self, Problems> {
        let broken = |error| chart.place.error(format!("scripts cannot be run: {error}"));
        let (runtime, meter) = (Runtime::new().map_err(broken)?, Rc::<Meter>::default());
        runtime.set_memory_limit(MEMORY);
        runtime.set_max_stack_size(STACK);
        let own = meter.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || {
            let polls = own.polls.get() + 1;
            let (start, first) = own.since.get().unwrap_or_else(|| (Instant::now(), polls));
            own.polls.set(polls);
            own.since.set(Some((start, first)));
            own.is_stopped.set(polls - first > MOST_POLLS || start.elapsed() > PATIENCE);
            own.is_stopped.get()
        })));
        let context = Context::custom::<Intrinsics>(&runtime).map_err(broken)?;
        let own = meter.clone();
        let arithmetic = move |operator: String, left: f64, right: f64| {
            calculate(&operator, left, right, &own).unwrap_or(f64::NAN)
        };
        let control = context.with(|ctx| {
            let prelude: Function = ctx.eval(include_str!("prelude.js"))?;
            let control: Function = prelude.call((Function::new(ctx.clone(), arithmetic)?,))?;
            Ok(Persistent::save(&ctx, control))
        });
        let (control, mut problems) = (control.map_err(broken)?, Problems::default());
        let compiled = chart.codes.iter().enumerate().filter_map(|(at, code)| {
            context.with(|ctx| {
                let explain = |error| thrown(&ctx, chart, &code.place, &error);
                problems.keep(compile(&ctx, at, code, &code.source).map_err(explain))?;
                let rewritten = compile(&ctx, at, code, &rewriter.rewrite(&code.source));
                problems.keep(rewritten.map_err(|error| {
                    let problem = explain(error).place.error("this expression is not supported");
                    problem.help("put brackets around each operand that is a function or an object")
                }))
            })
        });
        let scripts = Self { chart, compiled: compiled.collect(), control, context, meter };
        if problems.errors() > 0 { Err(problems) } else { Ok(scripts) }
    }

    /// A measure of the work that the scripts have done so far.
    pub(crate) fn polls(&self) -> usize {
        self.meter.polls.get()
    }

    fn limited(
        &self,
        place: &Place,
        work: impl for<'js> FnOnce(&Ctx<'js>) -> rquickjs::Result<Value<'js>>,
    ) -> Result<Option<String>, Stop> {
        self.meter.since.set(Some((Instant::now(), self.polls())));
        let done = self.context.with(|ctx| {
            let value = work(&ctx).map_err(|error| thrown(&ctx, self.chart, place, &error))?;
            let text = value.as_string().and_then(|text| text.to_string().ok());
            Ok::<_, Problem>(text.or(value.as_bool().map(|flag| flag.to_string())))
        });
        let is_inexact = self.meter.is_inexact.take();
        let problem = match done {
            Ok(_) if is_inexact => return Err(Stop::Unusable),
            Ok(text) => return Ok(text),
            Err(problem) => problem,
        };
        let says = |words: &[&str]| words.iter().any(|word| problem.message.contains(word));
        let limit = if self.meter.is_stopped.get() {
            "it passed the time limit; it may loop without end".into()
        } else if says(&["out of memory", "string too long", "invalid string length"]) {
            format!("it passed the memory limit of {} MiB", MEMORY >> 20)
        } else if says(&["call stack size", "stack overflow"]) {
            "it passed the limit on nested calls".into()
        } else {
            return Err(problem.into());
        };
        Err(Stop::Limit(problem.place.error(format!("this script was stopped: {limit}"))))
    }

    /// Runs one of the chart's codes, and gives its text or truth.
    pub(crate) fn run(&self, at: usize) -> Result<Option<String>, Stop> {
        self.limited(&self.chart.codes[at].place, |ctx| match &self.compiled[at] {
            Compiled::Function(function) => function.clone().restore(ctx)?.call(()),
            Compiled::Script(source) => evaluate(ctx, at, source),
        })
    }

    /// Gives an order to the prelude.
    pub(crate) fn order(&self, order: &str, text: &str) -> Result<String, Stop> {
        let place = &self.chart.place;
        let done =
            self.limited(place, |ctx| self.control.clone().restore(ctx)?.call((order, text)));
        done.map(Option::unwrap_or_default)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value of a script's last statement, which is the same on a second run.
    fn value(source: &str) -> String {
        let code = Code { place: Place::new("m".into(), 1), source: source.into(), frame: None };
        let chart = Chart { codes: vec![code], ..Chart::default() };
        let scripts =
            Scripts::new(&chart, &mut Rewriter::default()).map_err(|e| e.to_string()).unwrap();
        let [first, second] =
            [(); 2].map(|()| match scripts.order("reset", "").and_then(|_| scripts.run(0)) {
                Ok(text) => text.unwrap(),
                Err(Stop::Failed(problem) | Stop::Limit(problem)) => problem.to_string(),
                Err(Stop::Unusable) => "inexact".into(),
            });
        assert_eq!(first, second);
        first
    }

    #[test]
    fn arithmetic_is_decimal_and_all_else_keeps_its_meaning() {
        for (source, expected) in [
            ("String([0.1 + 0.2, 0.3 - 0.1, 1.1 * 3, 0.3 / 0.1, 0.3 % 0.1])", "0.3,0.2,3.3,3,0"),
            ("0.1 + 0.2 <= 0.3", "true"),
            ("const a = {b: [0.1]}; a.b[0] += 0.2; `${a.b[0]} ${a.b[0] - 0.1}`", "0.3 0.2"),
            ("(1.005).toFixed(2) + Math.round(1.005 * 100)", "1.01101"),
            (
                "String([10 - 2 - 3, 2 + 3 * 4, -2 * -3, 2 * 3 ** 2, 1 << 1 + 1, 1e-1 + .2])",
                "5,14,6,18,4,0.3",
            ),
            ("let i = 1\nlet j = i++ + 1\nj -= 0.9\n++i\nif (i) j = j - 1\nj + ':' + i", "0.1:3"),
            ("function f(a) { return(a) < 2 ? a + 1 : a - 1 } '' + f(1) + f(5) // a + b", "24"),
            ("/[/+]a+/.test('+aa') && typeof 1 + 'x' === 'numberx' && 'a' in {a: 1}", "true"),
            (
                "var o = {in: 0.1, of: 0.2}, s = 0; for (const x of [o?.in, o.of]) s += x; '' + s",
                "0.3",
            ),
            ("class A { f() { return 0.7 + 0.1 } }\n'' + [1].map(x => x * new A().f())", "0.8"),
            ("var n = 0; true ? n += 1 : n -= 1; switch (n) { case 2 - 1: n += 5 } '' + n", "6"),
            ("'' + (99999999999999.9 + 0.01)", "inexact"),
            ("'' + new Date('2024-02-29T23:30:00').getHours()", "23"),
        ] {
            assert_eq!(value(source), expected, "{source}");
        }
    }

    #[test]
    fn scripts_have_nothing_but_the_language() {
        let outside = "[typeof require, typeof std, typeof os, typeof fetch, typeof performance]";
        assert_eq!(value(&format!("{outside}.every(kind => kind == 'undefined')")), "true");
        for source in ["Date.now()", "new Date()", "Date()", "new (new Date(0).constructor)()"] {
            assert!(value(source).contains("cannot use the clock"), "{source}");
        }
        assert!(
            value("\nMath.random()").starts_with("m:2: error: Error: a machine cannot use random")
        );
    }
}
