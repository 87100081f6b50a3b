//! `trend`: what it reads, what it finds, and what it draws.

use expect_test::expect;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Done, Lab, items};

fn trend(lab: &Lab, words: &[&str]) -> Done {
    lab.soapstone(&[&["trend", "--json", "report.json"], words].concat())
}

fn of_file(name: &str, content: &str) -> Done {
    let lab = Lab::new();
    lab.write(name, content);
    trend(&lab, &[name])
}

/// One commit for each time, named `c0`, `c1` and so on.
fn of_times(times: &[f64]) -> Done {
    let rows = times.iter().enumerate().map(|(at, time)| format!("c{at},{time}\n"));
    of_file("times.csv", &format!("commit,seconds\n{}", rows.collect::<String>()))
}

fn regressions(done: &Done) -> Vec<&str> {
    items(&done.json["regressions"]).iter().filter_map(|one| one["commit"].as_str()).collect()
}

fn recording(position: usize, branch: &str, measurements: Value) -> Value {
    json!({"format": 1, "commit": format!("{branch}{position}"), "position": position, "branch": branch,
        "host": "ci", "stage": "performance", "time": position, "measurements": measurements})
}

/// Twenty commits of a bank whose `accounts` is slower from the twelfth.
pub(crate) fn bank_history() -> Vec<Value> {
    let one = |at: usize| {
        let (atm, accounts) = (0.006, if at < 12 { 0.004 } else { 0.007 });
        let parts = json!([
            {"name": "bank", "testTime": atm + accounts, "totalTime": 5, "throughput": 4.0 / (atm + accounts)},
            {"name": "bank", "service": "atm", "testTime": atm},
            {"name": "bank", "service": "accounts", "testTime": accounts}]);
        let mut recording = recording(at, "main", parts);
        recording["subject"] = "Round <b>up</b>".into();
        recording["link"] =
            if at == 12 { "https://git.example/c/12" } else { "javascript:alert(1)" }.into();
        recording
    };
    (0..20).map(one).collect()
}

#[test]
fn a_regression_names_its_commit_and_its_service() {
    let lab = Lab::new();
    for (at, recording) in bank_history().iter().enumerate() {
        lab.write(&format!("results/{at}.json"), recording.to_string());
    }
    let done = trend(&lab, &["results", "--html", "trend.html"]);
    expect![[r#"
        bank  (on ci, stage performance, branch main, 20 commits)
          test time 13 ms (best 10 ms)
          throughput 308 (best 400)
          total time 5 s (best 5 s)
          REGRESSION: 30% slower at main12, in accounts  Round <b>up</b>
              test time: 10 ms → 13 ms
              throughput: 400 → 308
              test time of accounts: 4 ms → 7 ms
              https://git.example/c/12

        1 regression stands in 1 benchmark
    "#]]
    .assert_eq(&done.exits(1).out);
    let page = lab.read("trend.html");
    assert!(page.contains("href='https://git.example/c/12'") && page.contains("best so far"));
    assert!(!page.contains("javascript:") && !page.contains("<b>up"));
    trend(&lab, &["results", "--last", "5"]).exits(0);
    trend(&lab, &["results", "--threshold", "100%"]).exits(0);
    trend(&lab, &["results", "--host", "cl"]).exits(2).says("`ci`");
    trend(&lab, &["results", "--html", "results/3.json"]).exits(2);
}

#[test]
fn slowdowns_are_found_in_noise_and_noise_alone_is_not_one() {
    let mut rng = Rng::with_seed(8);
    let mut noise = || 1.0 + 0.05 * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0);
    let mut rows = String::from("name,commit,testTime,throughput\n");
    for (history, commit) in (0..200).flat_map(|one| (0..50).map(move |commit| (one, commit))) {
        let level = if history < 100 && commit >= 5 + history % 40 { 1.2 } else { 1.0 };
        rows += &format!("{history},{commit},{},{}\n", level * noise(), noise() / level);
    }
    let done = of_file("histories.csv", &rows);
    let number = |value: &Value| value.as_str().unwrap().parse::<usize>().unwrap();
    let (right, wrong): (Vec<&Value>, Vec<_>) =
        items(&done.json["regressions"]).iter().partition(|one| {
            let history = number(&one["benchmark"]);
            history < 100 && number(&one["commit"]) == 5 + history % 40
        });
    assert!(right.len() >= 95 && wrong.len() < 20, "{} and {}", right.len(), wrong.len());
}

#[test]
fn a_spike_is_no_regression_and_a_mended_one_does_not_fail() {
    let level = |time: f64, count: usize| (0..count).map(move |at| time + 0.01 * (at % 3) as f64);
    let times = |parts: &[(f64, usize)]| -> Vec<f64> {
        parts.iter().flat_map(|&(time, count)| level(time, count)).collect()
    };
    assert!(regressions(of_times(&times(&[(1.0, 9), (3.0, 1), (1.0, 9)])).exits(0)).is_empty());
    let mended = of_times(&times(&[(1.0, 9), (1.5, 4), (1.0, 9)]));
    assert_eq!(regressions(mended.exits(0).says("past regression").says("improvement")), ["c9"]);
    let newest = of_times(&times(&[(1.0, 4), (1.3, 1)]));
    assert_eq!(regressions(newest.exits(1).says("no later commit confirms")), ["c4"]);
    let twice = of_times(&times(&[(1.0, 9), (1.3, 3), (1.7, 9)]));
    assert_eq!(regressions(twice.exits(1)), ["c9", "c12"]);
    of_times(&[1.0]).exits(0);
}

#[test]
fn only_like_is_compared() {
    let timed = |at: usize, branch: &str, time: f64, version: &str| {
        recording(at, branch, json!([{"name": "b", "testTime": time, "version": version}]))
    };
    let steady = || (0..10).map(|at| timed(at, "main", 1.0, "1"));
    let run = |all: Vec<Value>, words: &[&str]| {
        let lab = Lab::new();
        lab.write("all.json", json!(all).to_string());
        trend(&lab, &[&["all.json"], words].concat())
    };
    let longer = (10..20).map(|at| timed(at, "main", 2.0, "2"));
    run(steady().chain(longer).collect(), &[]).exits(0).says("last changed at main10");

    let mut elsewhere: Vec<Value> = (10..20).map(|at| timed(at, "main", 2.0, "1")).collect();
    elsewhere.iter_mut().for_each(|one| one["host"] = "laptop".into());
    run(steady().chain(elsewhere).collect(), &[]).exits(0).says("in 2 benchmarks");

    let branched: Vec<Value> =
        steady().chain((8..12).map(|at| timed(at, "idea", 2.0, "1"))).collect();
    assert_eq!(regressions(run(branched.clone(), &[]).exits(1)), ["idea8"]);
    run(branched, &["--branch", "main"]).exits(0);

    let mut amended = timed(9, "main", 2.0, "1");
    (amended["commit"], amended["time"]) = ("amended".into(), 8.into());
    run(steady().chain([amended]).collect(), &[]).exits(0);

    let later = (14..18).map(|at| timed(at, "main", 2.0, "1"));
    run(steady().chain(later).collect(), &[]).exits(1).says("among the 4 commits before it");
}

#[test]
fn results_of_other_benchmarks_read_alike() {
    let rows = |row: fn(usize, f64) -> String| {
        (0..8).map(|at| row(at, if at < 5 { 1.5 } else { 2.5 })).collect::<Vec<_>>()
    };
    let newest_first: Vec<String> = rows(|at, time| format!("{}/01/2025,c{at},{time}", 13 + at));
    for (name, head, rows) in [
        ("a.csv", "commit,testTime", rows(|at, time| format!("c{at},{time}"))),
        (
            "a.csv",
            "Nightly\r\n\r\nSHA;Time (ms)",
            rows(|at, time| format!("c{at};{},0\r", time * 1e3)),
        ),
        ("a.tsv", "Commit\tduration_us", rows(|at, time| format!("c{at}\t{}", time * 1e6))),
        ("a.csv", "commit,time\u{a0}（ms）", rows(|at, time| format!("c{at},{}", time * 1e3))),
        ("a.csv", "commit,value,unit", rows(|at, time| format!("c{at},{},ms", time * 1e3))),
        ("a.csv", "Date,Commit,Seconds", newest_first.into_iter().rev().collect()),
        (
            "a.json",
            "",
            rows(|at, time| json!({"commit": format!("c{at}"), "mean": time}).to_string()),
        ),
        (
            "a.json",
            "",
            rows(|at, time| {
                let results =
                    json!([{"command": "x", "mean": 9, "times": [time, time, 3.0 * time]}]);
                json!({"commit": format!("c{at}"), "results": results}).to_string()
            }),
        ),
    ] {
        let done = of_file(name, &format!("{head}\n{}\n", rows.join("\n")));
        assert_eq!(regressions(done.exits(1).says("1.5 s → 2.5 s")), ["c5"], "{head}");
    }
}

#[test]
fn results_that_make_no_sense_name_the_cause() {
    for (name, content, cause) in [
        (
            "a.csv",
            "commit,seconds\nc1,1\nc2,soon\n",
            "a.csv:3: error: `soon` in the column `seconds`",
        ),
        ("a.csv", "commit,seconds\nc1,-1\n", "is not a figure"),
        ("a.csv", "commit,colour\nc1,red\n", "there is no time or throughput"),
        ("a.csv", "commit,value\nc1,3\n", "give it a `unit`"),
        ("a.csv", "commit,seconds\nc1,1\n,2\n", "a.csv:3: error: a row has no commit"),
        ("a.csv", "commit,seconds\nc1,0\n", "no results with a figure above zero"),
        ("a.json", "[{\"commit\":\n", "this is not JSON"),
        ("a.json", "[]", "there is no time or throughput"),
        ("a.json", r#"{"format": 2, "commit": "c"}"#, "from a later Soapstone"),
    ] {
        of_file(name, content).exits(2).says(cause);
    }
}

/// In milliseconds, for twelve commits of which the tenth is slower.
fn millis(at: usize) -> f64 {
    if at < 10 { 100.0 } else { 150.0 }
}

#[test]
fn a_file_for_each_commit_is_read_in_order_as_tools_write_it() {
    let hash = |at: usize| format!("{:x}", 0xfed_cba9 - at * 0x11_1111);
    let hyperfine = |at| json!({"results": [{"command": "x", "times": [millis(at) / 1e3]}]});
    let jmh = |size: &str, score: f64| json!({"benchmark": "b", "params": {"size": size}, "primaryMetric": {"score": score, "scoreUnit": "ms/op"}});
    let lab = Lab::new();
    for at in 1..=12 {
        let (time, date) = (millis(at), format!("2025-01-{at:02}T10:00:00+01:00"));
        let google = json!({"context": {"date": date}, "benchmarks": [{"real_time": time, "time_unit": "ms"}]});
        let k6 = json!({"metrics": {"http_req_duration": {"med": time}}});
        let jmeter = format!("elapsed,label,responseCode\n{time},a,200\n500,b,200\n900,c,200\n");
        lab.write(&format!("numbers/build-{at}.json"), hyperfine(at).to_string());
        lab.write(&format!("folders/{at}/result.json"), hyperfine(at).to_string());
        lab.write(&format!("hashes/{}.json", hash(at)), hyperfine(at).to_string());
        lab.write(&format!("google/{}.json", hash(at)), google.to_string());
        lab.write(&format!("jmh/{at}.json"), json!([jmh("1", time), jmh("2", 500.0)]).to_string());
        lab.write(&format!("k6/{at}.json"), k6.to_string());
        lab.write(&format!("jmeter/{at}.jtl"), jmeter);
    }
    let named = [("numbers", "build-10"), ("google", &hash(10))];
    for (folder, commit) in
        ["folders", "jmh", "k6", "jmeter"].map(|one| (one, "10")).into_iter().chain(named)
    {
        assert_eq!(regressions(trend(&lab, &[folder]).exits(1).says("100 ms → 150 ms")), [commit]);
    }
    trend(&lab, &["hashes"]).exits(2).says("which commit came first");
    let given = Vec::from_iter((1..=12).map(|at| format!("hashes/{}.json", hash(at))));
    trend(&lab, &Vec::from_iter(given.iter().map(String::as_str))).exits(1).says(&hash(10));
}

#[test]
fn a_spreadsheets_history_is_compared_or_says_that_it_is_not() {
    let sheet = |head: &str, row: &dyn Fn(usize) -> String| {
        of_file("a.csv", &format!("{head}\n{}\n", Vec::from_iter((1..=12).map(row)).join("\n")))
    };
    for (head, start, commit) in [
        ("git_sha,avg_ms", "c", "c10"),
        ("Build,Response time (ms)", "", "10"),
        ("version,time_ms", "1.", "1.10"),
        ("date,time_ms", "2025-01-", "2025-01-10T00:00:00"),
    ] {
        let done = sheet(head, &|at| format!("{start}{at},{}", millis(at)));
        assert_eq!(regressions(done.exits(1)), [commit]);
    }
    let newest_first = sheet("commit,date,result,time_ms", &|row| match 13 - row {
        3 => "c3,,PASS,100".into(),
        4 => "c4,Sat Jan 4 10:00:00 2025 +0100,FAIL,N/A".into(),
        at => format!("c{at},2025-01-{at:02},PASS,{}", millis(at)),
    });
    assert_eq!(regressions(newest_first.exits(1)), ["c10"]);
    for head in ["commit,version,time_ms", "commit,host,time_ms"] {
        sheet(head, &|at| format!("c{at},{at},{}", millis(at))).exits(3).says("Nothing to compare");
    }
}

#[test]
fn small_steps_add_up_and_rounding_is_no_step() {
    let mut rng = Rng::with_seed(3);
    let mut drifting = |rate: f64| {
        of_times(&Vec::from_iter((0..200).map(|at| rate.powi(at) * (1.0 + 0.02 * rng.f64()))))
    };
    let slower = drifting(1.002);
    assert_eq!(
        slower.exits(1).says("slower by small steps since").json["regressions"][0]["drift"],
        true
    );
    drifting(0.998).exits(0);
    drifting(1.0001).exits(0);
    let mut whole = vec![10.0; 100];
    [(9, 11.0), (23, 9.0), (40, 11.0), (60, 9.0), (61, 9.0)]
        .into_iter()
        .for_each(|(at, time)| whole[at] = time);
    assert!(regressions(of_times(&whole).exits(0)).is_empty());
    whole.extend([11.0; 10]);
    assert_eq!(regressions(of_times(&whole).exits(1)), ["c100"]);
}
