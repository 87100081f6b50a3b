//! Variables, rows, captures, polling, commands and teardown.

use std::sync::atomic::{AtomicUsize, Ordering};

use expect_test::expect;

use crate::support::services::together;
use crate::support::{Lab, fault, shop, total};

#[test]
fn a_variable_comes_from_the_command_line_then_the_row_the_scenario_the_environment_and_the_project()
 {
    let (mut lab, server) = Lab::of(|_| total(1));
    lab.settings = "vars: {a: top, b: top, c: top, d: top, e: top, all: '${a} ${b} ${c} ${d} ${e}'}\nenvironments: {test: {a: env, b: env, c: env, d: env}}".into();
    lab.scenarios("s: {vars: {a: own, b: own, c: own}, samples: [{a: row, b: row}], steps: [{call: ask, request: {id: '${all} $${a}'}}]}");
    lab.run_with(&["--env", "test", "-D", "a=${e}"]).passes();
    assert_eq!(server.calls(), "ask ${e} row own env top ${a}");
    lab.run_with(&["--env", "tset"]).exits(2).says("did you mean `test`?");
    lab.run_with(&["-D", "alll=1"]).exits(2).says("did you mean `all`?");
}

#[test]
fn a_spreadsheets_csv_gives_the_same_requests_as_a_clean_one() {
    let (lab, server) = Lab::of(|_| shop("orderResponse", ""));
    lab.scenarios("s: {samples: rows.csv, steps: [{call: order, request: {due: '${due}', gift: '${gift}', note: '${note}', item: {sku: AB-001, price: '${price}'}}}]}");
    for csv in [
        "due,gift,note,price\n2025-01-31,true,007,1234.50\n2025-02-01,false,\"1,5\",2\n",
        "\u{FEFF}Orders;;;\r\n;;;\r\nPrice;Due;GIFT;Note\r\n1.234,50;31/01/2025;TRUE;007\r\n;;;\r\n2;01/02/2025;FALSE;1,5\r\n",
    ] {
        lab.write("rows.csv", csv);
        lab.run().passes().says("2 passed");
    }
    let requests: Vec<String> = server.requests().iter().map(|request| request.text()).collect();
    assert_eq!(requests[..2], requests[2..]);
}

#[test]
fn captured_values_feed_later_steps() {
    let (lab, server) = Lab::of(|request| total(request.field("id").len()));
    lab.steps(
        "{call: ask, request: {id: abc}, capture: {n: total}},
         {call: ask, request: {id: '${n}${n}', count: '${n}'}, response: {total: {$lt: '${n}', $capture: n}}},
         {call: ask, request: {id: '${n}'}}",
    )
    .run()
    .passes();
    assert_eq!(server.calls(), "ask abc, ask 33, ask 2");
}

#[test]
fn until_polls_and_only_the_last_attempt_counts() {
    let count = AtomicUsize::new(0);
    let (lab, server) = Lab::of(move |_| match count.fetch_add(1, Ordering::SeqCst) {
        0 => fault("Server", "not yet", ""),
        count => total(count),
    });
    lab.steps(
        "{call: ask, request: {id: a}, response: {total: 3}, until: {timeout: 60s, every: 1ms}}",
    )
    .run()
    .shows(expect![[r#"
        exit 0
        s/1 pass
          pass shop ask.output
    "#]]);
    assert_eq!(server.requests().len(), 4);
    lab.steps("{call: ask, request: {id: a}, response: {total: 0}, until: 300ms}")
        .run()
        .exits(1)
        .says("this was the last of");
}

#[test]
fn finally_runs_after_a_failure_and_accuses_no_one_else() {
    let mut lab = Lab::new();
    let shop = lab.deploy("shop", |_| total(1));
    let other = lab.deploy("other", |_| fault("Client", "nothing to undo", ""));
    lab.scenarios(
        "
s:
  steps:
    - {call: shop.ask, request: {id: first}, response: {total: 2}, capture: {key: total}}
    - {call: shop.ask, request: {id: never}}
  finally:
    - {call: shop.ask, request: {id: '${key}'}}
    - {call: other.ask, request: {id: undo}}
    - {sleep: 1ms}
    - {call: shop.ask, request: {id: last}}",
    );
    let done = lab.run();
    assert_eq!(
        done.says("was not captured").says("in teardown, other answered with a fault").suspects(),
        ["shop"]
    );
    assert_eq!([shop.calls(), other.calls()], ["ask first, ask last", "ask undo"]);
}

#[test]
fn a_failure_in_finally_alone_fails_the_sample() {
    let (lab, server) = Lab::of(|request| total(request.field("id").len()));
    let call = |id: &str| format!("{{call: ask, request: {{id: {id}}}, response: {{total: 1}}}}");
    lab.scenarios(&format!(
        "s: {{steps: [{}], finally: [{}, {}]}}",
        call("a"),
        call("bb"),
        call("c")
    ))
    .run()
    .exits(1);
    assert_eq!(server.calls(), "ask a, ask bb, ask c");
}

#[cfg(unix)]
#[test]
fn a_command_gets_values_as_text_and_its_failure_is_an_error() {
    let (lab, _) = Lab::of(|_| total(1));
    let evil = r#"a b'"; touch hacked; $(touch hacked) `touch hacked` *"#;
    lab.scenarios(
        r#"
s:
  steps:
    - run: printf '%s|' ${v} "x${v}" 'y${v}' > out
    - run: [sh, -c, 'printf %s "$0" >> out', '${v}']
    - {call: ask, request: {id: a}}"#,
    );
    lab.soapstone(&["check", "-D", "v=1"]).passes();
    assert!(!lab.path("out").exists());
    lab.run_with(&["-D", &format!("v={evil}")]).passes();
    assert_eq!(lab.read("out"), format!("{evil}|x{evil}|y{evil}|{evil}"));
    assert!(!lab.path("hacked").exists());
    lab.steps("{run: 'echo no database; exit 4'}, {call: ask, request: {id: a}}")
        .run()
        .exits(3)
        .says("exit status: 4: no database");
    lab.steps("{run: sleep 30, timeout: 50ms}, {call: ask, request: {id: a}}")
        .run()
        .exits(3)
        .says("did not end within 50ms");
}

#[test]
fn included_files_bring_their_scenarios_and_their_own_data() {
    let (mut lab, server) = Lab::of(|_| total(1));
    lab.settings = "include: more/*.yaml".into();
    lab.write(
        "more/a.yaml",
        "scenarios:\n  a: {samples: ids.csv, steps: [{call: ask, request: {id: '${id}'}}]}",
    );
    lab.write("more/b.yaml", "b: {steps: [{call: ask, request: {id: b}}]}");
    lab.write("more/ids.csv", "id\na1\na2\n");
    lab.scenarios("").run().passes();
    assert_eq!(server.calls(), "ask a1, ask a2, ask b");
}

#[test]
fn a_sample_does_not_pass_without_a_step_that_lacks_a_capture() {
    let (lab, _) = Lab::of(|_| fault("Client", "who?", ""));
    let first = "{call: ask, request: {id: a}, mayRefuse: true, response: {total: {$capture: n}}}";
    let second = "{call: ask, request: {id: '${n}'}}";
    for step in [second, "{run: 'echo ${n}'}"] {
        lab.steps(&format!("{first}, {step}")).run().exits(3).says("was not captured");
    }
    lab.scenarios(&format!("s: {{steps: [{first}], finally: [{second}]}}")).run().passes();
}

#[test]
fn a_variable_reaches_a_server_with_its_white_space() {
    let (mut lab, shop) = Lab::of(|_| total(1));
    lab.settings = "vars: {id: a}".into();
    let gateway = together(lab.steps("{call: ask, request: {id: '${id}'}}"), &[]);
    gateway.run(&lab, &["-D", "id= a\tb\r\n "]).passes();
    assert_eq!(shop.requests()[0].field("id"), " a&#9;b&#13;&#10; ");
}
