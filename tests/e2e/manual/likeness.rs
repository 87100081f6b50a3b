//! Whether the output that a page shows is what a command gave.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// What differs from run to run: short times, hashes, and ports that the system picks.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u:\b)([0-9.]+ ?(µs|ms|s)|[0-9a-f]{10,}|127\.0\.0\.1:[0-9]{5})(?-u:\b)").unwrap()
});

/// The lines that are shown must be a stretch of the real ones. A line of `...` stands for any
/// number of them, and `…` for any part of one. Runs of spaces are alike, since columns move.
pub(super) fn text(shown: &str, real: &str) -> Result<(), String> {
    let lines = |text: &str| -> Vec<String> {
        let even = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        VARYING.replace_all(text, "?").lines().map(even).collect()
    };
    let (wanted, given) = (lines(shown), lines(real));
    let mut rest = &given[..];
    for stretch in wanted.split(|line| line == "...").filter(|stretch| !stretch.is_empty()) {
        let fit = |lines: &[String]| stretch.iter().zip(lines).all(|(a, b)| fits(a, b));
        let Some(at) = rest.windows(stretch.len()).position(fit) else {
            return Err(format!(
                "the output does not show\n{}\n-- but\n{real}",
                stretch.join("\n")
            ));
        };
        rest = &rest[at + stretch.len()..];
    }
    Ok(())
}

fn fits(shown: &str, real: &str) -> bool {
    let Some((start, more)) = shown.split_once('…') else { return shown == real };
    let Some(rest) = real.strip_prefix(start) else { return false };
    (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|end| fits(more, end))
}

/// The output, or one of its lines, must have each member that is shown, with a value of the same
/// kind. `null` stands for any.
pub(super) fn json(shown: &str, real: &str) -> Result<(), String> {
    let shown: Value = serde_json::from_str(shown).map_err(|error| error.to_string())?;
    let documents = [real].into_iter().chain(real.lines()).flat_map(serde_json::from_str::<Value>);
    match any_has(&shown, &documents.collect::<Vec<_>>()) {
        Ok(()) => Ok(()),
        Err(path) => Err(format!("the output has nothing like {path}\n{real:.3000}")),
    }
}

/// The error is the path of what is missing, from the one that came nearest.
fn any_has(shown: &Value, real: &[Value]) -> Result<(), String> {
    let missing: Option<Vec<String>> = real.iter().map(|real| has(shown, real).err()).collect();
    let depth = |path: &String| path.matches('/').count();
    missing.map_or(Ok(()), |paths| Err(paths.into_iter().max_by_key(depth).unwrap_or_default()))
}

fn has(shown: &Value, real: &Value) -> Result<(), String> {
    match (shown, real) {
        (Value::Object(shown), Value::Object(real)) => shown.iter().try_for_each(|(key, value)| {
            let found = real.get(key).map_or(Err(String::new()), |real| has(value, real));
            found.map_err(|path| format!("/{key}{path}"))
        }),
        (Value::Array(shown), Value::Array(real)) => (shown.iter().enumerate())
            .try_for_each(|(at, item)| any_has(item, real).map_err(|path| format!("/{at}{path}"))),
        (Value::Null, _) => Ok(()),
        _ if std::mem::discriminant(shown) == std::mem::discriminant(real) => Ok(()),
        _ => Err(String::new()),
    }
}
