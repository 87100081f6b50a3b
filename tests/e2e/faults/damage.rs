//! Stored files that are cut short, flipped, zeroed, emptied, missing or of a newer format.

use std::fs;
use std::path::{Path, PathBuf};

use super::{RELEASE, files, sh};
use crate::stored::{copy_of, has_everything, opinion, server, sessions};
use crate::support::{Lab, Server, total};

type Harm = fn(&mut Vec<u8>);

const CUT: Harm = |bytes| bytes.truncate(used(bytes) / 2);
const FLIP: Harm = |bytes| {
    let middle = used(bytes) / 2;
    bytes[middle] ^= 1;
};
const HARMS: [Harm; 4] = [CUT, FLIP, |bytes| bytes.fill(0), Vec::clear];

/// sled leaves room at the end of its log.
fn used(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|byte| *byte > 0).unwrap_or(0)
}

fn spoil(path: &Path, harm: Harm) {
    let mut bytes = fs::read(path).unwrap();
    harm(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn below(lab: &Lab, folder: &str) -> Vec<PathBuf> {
    files(&lab.path(folder)).into_keys().collect()
}

#[test]
fn a_damaged_cache_is_set_aside_and_made_again() {
    let shop = Server::start(|_| total(42));
    let run = format!("soapstone run project -D port={}", shop.port);
    for harm in HARMS {
        let lab = copy_of(RELEASE);
        for folder in ["history", "images"] {
            let paths = below(&lab, &format!("project/.soapstone/{folder}"));
            paths.iter().for_each(|path| spoil(path, harm));
        }
        let both = format!("{run} --only few && {run} --only many --budget 1ms");
        let done = sh(&lab, &both);
        assert_eq!(done.err.matches("is set aside").count(), 2, "{}", done.err);
        assert!(
            done.out.contains("4 passed") && lab.path("project/.soapstone/images.damaged").exists()
        );
        assert!(!sh(&lab, &both).err.contains("warning"));
    }
    let lab = copy_of(RELEASE);
    sh(&lab, "cd project/.soapstone; rm -r history; touch history").passes();
    sh(&lab, &format!("{run} --only few")).passes().says("history is damaged: it is no folder");
}

#[test]
fn a_damaged_run_is_never_misread() {
    let lab = copy_of(RELEASE);
    let run = format!("project/.soapstone/runs/{}", sessions(&lab)[1]);
    let path = format!("{run}/journal.jsonl");
    let (journal, report) =
        (lab.read(&path), |more: &str| sh(&lab, &format!("soapstone report project {more}")));
    for (text, words) in [
        (journal.replace(r#""verdict":"fail""#, r#""verdict":"pass""#), "is damaged: its checksum"),
        (journal.replace("41", "42"), "journal.jsonl: line "),
        ("\0".repeat(journal.len()), "journal.jsonl: this journal is damaged"),
        (String::new(), "journal.jsonl: this journal is damaged"),
        (journal[..journal.find(r#"{"event":"judged""#).unwrap() + 9].into(), "inconclusive"),
        ("{\"journal\":2}\n".into(), "needs a newer Soapstone"),
    ] {
        lab.write(&path, &text);
        report("").exits(3).says(words);
        assert_eq!(lab.read(&path), text);
    }
    lab.write(&path, &journal);
    for blob in below(&lab, &run).iter().filter(|path| path.file_name().unwrap().len() == 32) {
        fs::write(blob, fs::read_to_string(blob).unwrap().replace("41", "42")).unwrap();
    }
    assert!(!report("--show few/3").exits(3).says("so it is damaged").out.contains(">42<"));
}

#[test]
fn damaged_files_of_the_user_s_are_refused_and_stay_as_they_are() {
    for harm in HARMS {
        let lab = copy_of(RELEASE);
        for name in ["backup", "image.json", "image.xml"] {
            spoil(&lab.path(name), harm);
        }
        sh(&lab, "soapstone restore backup --state new").exits(2).says("backup: ");
        assert!(!lab.path("new").exists());
        opinion(&lab, "image.json").exits(2).says("image.json");
        opinion(&lab, "image.xml").exits(2).says("image.xml");
    }
    let lab = copy_of(RELEASE);
    spoil(&lab.path("result.json"), CUT);
    sh(&lab, "soapstone trend result.json").exits(2).says("result.json");
    for (text, words) in [("", "damaged"), (r#"{"format": 2, "keys": []}"#, "newer Soapstone")] {
        lab.write("keys.json", text);
        sh(&lab, "soapstone keys add other").exits(2).says("keys.json: ").says(words);
        assert_eq!(lab.read("keys.json"), text);
    }
}

#[test]
fn damaged_matrix_results_are_kept_aside_and_made_again() {
    let lab = copy_of(RELEASE);
    let path = "matrix/.soapstone/matrix/results/matrix.yaml/results.jsonl";
    let damaged = lab.read(path).replace("failed", "passed");
    lab.write(path, &damaged);
    spoil(&lab.path("matrix/.soapstone/matrix/workers/1/folders.json"), FLIP);
    sh(&lab, "soapstone matrix report matrix/matrix.yaml").exits(3).says("is damaged at line");
    let done = sh(&lab, "soapstone matrix run matrix/matrix.yaml");
    done.exits(1).says("1 of 4 instances").says("folders.json is damaged");
    assert_eq!(lab.read(&format!("{path}.damaged")), damaged);
    assert_eq!(sh(&lab, "soapstone matrix report matrix/matrix.yaml").exits(1).err, "");
}

#[test]
fn the_gateway_and_the_hub_refuse_a_store_that_has_lost_anything() {
    let serve = |lab: &Lab, name: &str| {
        sh(lab, &format!("soapstone serve {name} --listen 127.0.0.1:0 --state services"))
    };
    for harm in HARMS {
        let lab = copy_of(RELEASE);
        for name in ["gateway", "hub"] {
            let log = lab.path(&format!("services/{name}/records/db"));
            spoil(&log, harm);
            let found = fs::read(log).unwrap();
            serve(&lab, name).exits(3).says(&format!("{name}/records: this database is damaged"));
            assert!(
                fs::read(lab.path(&format!("services/{name}/records.damaged/db"))).unwrap()
                    == found
            );
        }
        sh(&lab, "soapstone backup saved --state services").exits(3).says("is damaged");
    }
    let lab = copy_of(RELEASE);
    sh(&lab, "rm -r services/hub/records; echo 2 > services/gateway/format").passes();
    serve(&lab, "gateway").exits(3).says("needs a newer Soapstone");
    serve(&lab, "hub").exits(3).says("it has lost").says("remove services/hub/records.tally");
    sh(&lab, "rm services/hub/records.tally; echo 1 > services/gateway/format").passes();
    server("services").start(&lab);
}

#[test]
fn the_other_services_set_a_damaged_store_aside() {
    let lab = copy_of(RELEASE);
    for name in ["scheduler", "executor"] {
        spoil(&lab.path(&format!("services/{name}/records/db")), CUT);
    }
    has_everything(&lab, server("services").start(&lab));
    assert_eq!(lab.read("services.log").matches("is set aside").count(), 2);
}

#[test]
fn a_damaged_branch_of_results_is_not_passed_over() {
    let lab = Lab::new();
    let git = "git -c user.name=dev -c user.email=dev@example.test -c commit.gpgsign=false";
    sh(&lab, &format!("git init -q; {git} commit -qm First --allow-empty")).passes();
    let measure = "git config soapstone.host $host; soapstone hooks measure";
    sh(
        &lab,
        &format!("git config soapstone.performance true; for host in a b; do {measure}; done"),
    )
    .passes();
    lab.write(".git/soapstone/results.git/refs/heads/soapstone-results/b", "");
    sh(&lab, "soapstone trend").exits(3).says("results.git is damaged").says("soapstone-results/b");
}
