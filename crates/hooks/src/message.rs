//! A commit's message: its comments, and the keywords that choose the stages.

use crate::settings::{Settings, truth, wrong};
use crate::{Error, Result, Stage};

const SCISSORS: &[u8] = b" ------------------------ >8 ------------------------";
/// What Git chooses from when `core.commentChar` is `auto`.
const MARKS: &[u8] = b"#;@!$%^&|:";

/// The lines of a message, in whatever encoding it has.
pub(crate) struct Message<'a> {
    lines: Vec<&'a [u8]>,
    /// How many lines stand above the scissors.
    above: usize,
    /// What a comment starts with.
    mark: &'a [u8],
}

impl<'a> Message<'a> {
    pub(crate) fn new(text: &'a [u8], settings: &'a Settings) -> Self {
        let mark = settings.of_git("core.commentString").or(settings.of_git("core.commentChar"));
        Self::with_mark(text, mark.unwrap_or("#"))
    }

    fn with_mark(text: &'a [u8], mark: &'a str) -> Self {
        let lines: Vec<&[u8]> = text.split_inclusive(|&byte| byte == b'\n').collect();
        let cut = |line: &&'a [u8]| line.trim_ascii_end().strip_suffix(SCISSORS);
        let mark = match mark {
            "auto" => {
                let last = lines.iter().rfind(|line| !line.trim_ascii().is_empty());
                let seen = lines.iter().find_map(cut).or(last.map(|line| &line[..1]));
                seen.filter(|seen| matches!(seen, [one] if MARKS.contains(one))).unwrap_or(b"#")
            }
            mark => mark.as_bytes(),
        };
        let above = lines.iter().position(|line| cut(line) == Some(mark)).unwrap_or(lines.len());
        Self { lines, above, mark }
    }

    fn own_lines(&self) -> impl Iterator<Item = &'a [u8]> {
        self.lines[..self.above].iter().copied().filter(|line| !line.starts_with(self.mark))
    }

    /// What `git commit --cleanup=MODE` keeps, before it tidies the blank lines.
    pub(crate) fn cleaned(&self, mode: &str, is_edited: bool) -> Vec<u8> {
        match (mode, is_edited) {
            ("strip", _) | ("default", true) => self.own_lines().flatten().copied().collect(),
            (_, true) => self.lines[..self.above].concat(),
            (_, false) => self.lines.concat(),
        }
    }

    /// The word after each `KEYWORD:`, wherever it stands.
    fn values(&self, keyword: &str) -> Vec<String> {
        let mut values = Vec::new();
        for line in self.own_lines() {
            let line = String::from_utf8_lossy(line).to_ascii_lowercase();
            for (start, found) in line.match_indices(&keyword.to_ascii_lowercase()) {
                let is_a_tail = line[..start].ends_with(char::is_alphanumeric)
                    || line[..start]
                        .strip_suffix('-')
                        .is_some_and(|before| before.ends_with(char::is_alphanumeric));
                let rest = line[start + found.len()..].trim_start().strip_prefix(':');
                let Some(rest) = rest.filter(|_| !is_a_tail) else { continue };
                let is_end = |c: char| c.is_whitespace() || ",;)]".contains(c);
                let value = rest.trim_start().split(is_end).next().unwrap_or_default();
                values.push(value.trim_matches(['.', '!', '"', '\'', '`']).to_owned());
            }
        }
        values
    }

    /// The last that the message says, or else the setting.
    fn choice(&self, switch: &Switch, settings: &Settings) -> Result<&'static str> {
        let mut chosen = None;
        for value in self.values(switch.keyword) {
            chosen = Some(switch.value(&value).ok_or_else(|| {
                let (keyword, values) = (switch.keyword, switch.wanted());
                Error::Input(format!("the message says `{keyword}: {value}`; write {values}"))
            })?);
        }
        chosen.map_or_else(|| switch.setting(settings), Ok)
    }

    pub(crate) fn plan(&self, settings: &Settings) -> Result<Plan> {
        let compile = self.choice(&COMPILE, settings)?;
        Ok(Plan {
            builds: compile != "no",
            cleans: compile == "clean",
            tests: self.choice(&CORRECTNESS, settings)? == "yes",
            measures: measuring(self.choice(&PERFORMANCE, settings)?),
        })
    }
}

/// The stages that a commit gets.
pub(crate) struct Plan {
    pub(crate) builds: bool,
    pub(crate) cleans: bool,
    pub(crate) tests: bool,
    pub(crate) measures: Option<Stage>,
}

/// The stage that a value of `Performance-Test` stands for.
pub(crate) fn measuring(value: &str) -> Option<Stage> {
    match value {
        "yes" => Some(Stage::Performance),
        "parallel" => Some(Stage::Parallel),
        _ => None,
    }
}

pub(crate) struct Switch {
    pub(crate) keyword: &'static str,
    key: &'static str,
    /// The default is first.
    values: &'static [&'static str],
}

pub(crate) const COMPILE: Switch =
    Switch { keyword: "Compile-Test", key: "compileTest", values: &["yes", "clean", "no"] };
pub(crate) const CORRECTNESS: Switch =
    Switch { keyword: "Correctness-Test", key: "correctnessTest", values: &["yes", "no"] };
pub(crate) const PERFORMANCE: Switch = Switch {
    keyword: "Performance-Test",
    key: "performanceTest",
    values: &["yes", "parallel", "no"],
};
/// What a server runs. No message changes it.
pub(crate) const REMOTE: Switch =
    Switch { key: "remoteTest", values: &["parallel", "yes", "no"], ..PERFORMANCE };

impl Switch {
    fn value(&self, text: &str) -> Option<&'static str> {
        self.values.iter().copied().find(|value| value.eq_ignore_ascii_case(text))
    }

    fn wanted(&self) -> String {
        format!("{} or no", self.values[..self.values.len() - 1].join(", "))
    }

    pub(crate) fn setting(&self, settings: &Settings) -> Result<&'static str> {
        let Some(text) = settings.get(self.key) else { return Ok(self.values[0]) };
        let named =
            text.split_once(':').filter(|(name, _)| name.eq_ignore_ascii_case(self.keyword));
        let value = named.map_or(text, |(_, value)| value.trim());
        let spelt = truth(value).map(|is_on| if is_on { "yes" } else { "no" });
        self.value(spelt.unwrap_or(value)).ok_or_else(|| wrong(self.key, text, &self.wanted()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, mark: &str, expected: &[&str]) {
        assert_eq!(Message::with_mark(text.as_bytes(), mark).values("Compile-Test"), expected);
    }

    #[test]
    fn a_keyword_counts_anywhere_and_in_any_case() {
        check("Mend it (compile-test:NO).", "#", &["no"]);
        check("Größe\r\n\r\n-COMPILE-TEST : clean.\r\nCompile-Test: yes", "#", &["clean", "yes"]);
        check("Compile-Test:\nno", "#", &[""]);
        check("Precompile-Test: no, X-Compile-Test: no, the Compile-Test stage", "#", &[]);
    }

    #[test]
    fn comments_and_what_is_below_the_scissors_do_not_count() {
        let scissors = str::from_utf8(SCISSORS).unwrap();
        check("# Compile-Test: no\n; Compile-Test: yes", "#", &["yes"]);
        check("# Compile-Test: no\n; Compile-Test: yes", ";", &["no"]);
        check("# Compile-Test: no\n; Compile-Test: yes\n", "auto", &["no"]);
        check(&format!("a\n#{scissors}\n+Compile-Test: no"), "#", &[]);
        check(&format!("#1 Compile-Test: yes\n;{scissors}\n+Compile-Test: no"), "auto", &["yes"]);
    }
}
