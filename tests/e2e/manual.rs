//! The README and the pages of `docs/`: every example works, and all that they name exists.
//!
//! A page's examples run in order, in a folder of its own. `docs/architecture.md` lists the markup
//! by which a block says how it is checked, and one that says nothing fails.

mod desk;
mod events;
mod frames;
mod likeness;
mod names;
mod page;

use std::sync::Mutex;
use std::thread;

use desk::Desk;
use page::{Block, Page, Part};

/// How many pages are followed at once. They spend much of their time in waiting.
const READERS: usize = 3;
const MARKS: [&str; 6] = ["not-run", "timed", "output", "file", "in", "each"];

fn try_block(desk: &mut Desk, block: &Block) -> Result<(), String> {
    if let Some(mark) = block.marks.keys().find(|mark| !MARKS.contains(&mark.as_str())) {
        return Err(format!("there is no mark `{mark}`"));
    }
    let (file, frame) = (block.mark("file"), block.mark("in"));
    match &*block.language {
        _ if block.mark("not-run") == Some("") => Err("`not-run` needs its reason".into()),
        _ if block.has("not-run") => names::parse_commands(&block.text),
        "json" if block.has("output") => desk.has_shown(|real| likeness::json(&block.text, real)),
        _ if block.has("output") => desk.has_shown(|real| likeness::text(&block.text, real)),
        _ if file.is_some() || frame.is_some() => {
            let each = block.text.lines().filter(|_| block.has("each"));
            for example in each.chain((!block.has("each")).then_some(&*block.text)) {
                let framed = frame.map(|name| frames::try_in(desk, name, example)).transpose()?;
                if let Some(name) = file {
                    desk.write(name, framed.as_deref().unwrap_or(example))?;
                }
            }
            Ok(())
        }
        "sh" | "console" => block.commands().into_iter().try_for_each(|(command, shown)| {
            desk.enter(&command, block.has("timed"))?;
            desk.has_shown(|real| likeness::text(&shown, real))
        }),
        "python" => {
            desk.write("example.py", &block.text)?;
            desk.enter("python3 example.py", false)
        }
        _ => Err("nothing checks this block; see Checks in docs/architecture.md".into()),
    }
}

/// The examples below a `needs` are only held to the argument parser, unless `has_tools`.
fn follow(page: &Page, has_tools: bool) -> Result<(), String> {
    let (mut desk, mut can_run) = (Desk::new(), true);
    for (line, part) in &page.parts {
        let tried = match part {
            Part::Needs => {
                can_run = has_tools;
                Ok(())
            }
            Part::Unseen(command) if can_run => desk.enter(command, false),
            Part::Unseen(_) => Ok(()),
            Part::Block(block) if can_run => try_block(&mut desk, block),
            Part::Block(block) => names::parse_commands(&block.text),
        };
        tried.map_err(|cause| format!("{}:{line}: {cause}", page.name))?;
    }
    desk.leave().map_err(|cause| format!("{}: {cause}", page.name))
}

/// `PAGES=load.md,mock.md` leaves out the others.
fn follow_all(pages: impl Iterator<Item = Page> + Send, has_tools: bool) {
    let wanted = std::env::var("PAGES").unwrap_or_default();
    let pages = pages.filter(|page| wanted.split(',').any(|name| page.name.ends_with(name)));
    let (pages, failures) = (Mutex::new(pages), Mutex::new(Vec::new()));
    let next = || pages.lock().unwrap().next();
    let read = || {
        while let Some(page) = next() {
            let failure = follow(&page, has_tools).err();
            failures.lock().unwrap().extend(failure);
        }
    };
    thread::scope(|scope| {
        for _ in 0..READERS {
            scope.spawn(read);
        }
    });
    none_of(failures.into_inner().unwrap());
}

#[track_caller]
fn none_of(failures: Vec<String>) {
    assert!(failures.is_empty(), "\n{}\n", failures.join("\n\n"));
}

#[test]
#[cfg_attr(not(unix), ignore = "the examples are for a POSIX shell")]
fn every_example_works() {
    follow_all(Page::all().into_iter(), false);
}

#[test]
#[ignore = "needs curl, nats-server, openssl and zeep"]
fn so_do_those_that_need_other_programs() {
    let needs = |page: &Page| page.parts.iter().any(|(_, part)| matches!(part, Part::Needs));
    follow_all(Page::all().into_iter().filter(needs), true);
}

#[test]
#[cfg(unix)]
fn an_example_that_is_wrong_or_unchecked_is_named() {
    let faults = "```sh\nsoapstone demo --list\n```\n";
    for (text, cause) in [
        ("```yaml\nname: a\n```", "p.md:1: nothing checks this block"),
        ("Words.\n\n    soapstone demo\n", "p.md:3: nothing checks this block"),
        ("```yaml file=unread.yaml\nname: a\n```", "nothing reads unread.yaml"),
        ("```yaml in=steps\n- call: archive.stor\n```", "no operation `stor`"),
        ("```sh\nsoapstone check\n```", "exits 2, and not 0"),
        ("```sh\nsoapstone check &\n```", "exits 2, and not 0"),
        ("```sh\nsoapstone demo --list   # exits 1\n```", "exits 0, and not 1"),
        ("```sh not-run=slow\nsoapstone run --jobs many\n```", "invalid value 'many'"),
        (&format!("{faults}```text output\nno-debit gate …\ncrash …\n```"), "does not show"),
        ("```console\n$ echo '{\"a\": [1]}'\n```\n```json output\n{\"a\": [\"\"]}\n```", "/a/0"),
    ] {
        let failure = follow(&Page::parse("p.md", text), false).expect_err(text);
        assert!(failure.contains(cause), "{failure}");
    }
}
