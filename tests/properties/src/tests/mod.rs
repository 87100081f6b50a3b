//! Runs each target on its seeds, and on changes to them that are the same each time.

mod found;
mod seeds;

use std::panic::{catch_unwind, resume_unwind};
use std::path::Path;
use std::{env, fs, thread};

use crate::mutate;

type Target = fn(&[u8]) -> bool;

/// On a stack like that of the executable's threads.
fn run(work: impl FnOnce() + Send + 'static) {
    let thread = thread::Builder::new().stack_size(soapstone_source::Limits::STACK).spawn(work);
    thread.unwrap().join().unwrap_or_else(|panic| resume_unwind(panic));
}

/// With `SOAPSTONE_CORPUS`, it writes the seeds into that folder, for `fuzz/run`.
fn check(name: &'static str, target: Target, rounds: usize) {
    run(move || {
        let seeds = seeds::of(name);
        for (own, seed) in &seeds {
            if let Some(corpus) = env::var_os("SOAPSTONE_CORPUS") {
                let folder = Path::new(&corpus).join(name);
                fs::create_dir_all(&folder)
                    .and_then(|()| fs::write(folder.join(own), seed))
                    .unwrap();
            }
            assert!(target(seed), "the seed `{own}` is refused, so it tries little");
        }
        for ((own, seed), round) in seeds.iter().cycle().take(rounds).zip(0..) {
            let input = mutate(seed, round);
            let outcome = catch_unwind(|| target(&input));
            assert!(outcome.is_ok(), "from `{own}`:\n{}", String::from_utf8_lossy(&input));
        }
    });
}

#[test]
fn projects() {
    check("project", crate::project, 42);
}

#[test]
fn templates() {
    check("template", crate::template, 210);
}

#[test]
fn contracts() {
    check("contract", crate::contract, 18);
}

#[test]
fn envelopes() {
    check("envelope", crate::envelope, 90);
}

#[test]
fn multiparts() {
    check("multipart", crate::multipart, 300);
}

#[test]
fn images() {
    check("image", crate::image, 56);
}

#[test]
fn imports() {
    check("import", crate::import, 30);
}
