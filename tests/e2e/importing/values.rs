//! Functions, `set` and `takes`, in projects that are written by hand.

use super::{ids, verdicts};
use crate::support::{Lab, fault, total};

#[test]
fn functions_give_a_new_value_for_each_use_and_set_keeps_one() {
    let (lab, server) = Lab::of(|_| total(1));
    lab.scenarios("s: {samples: [{n: 1}, {n: 2}], steps: [{set: {id: '${uuid()}'}}, {call: ask, request: {id: '${id} ${id} ${uuid()} ${uuid()}', count: '${random(1, 3)}'}}]}");
    lab.run().passes();
    let all = ids(&server).join(" ");
    assert_eq!(all.split(' ').collect::<std::collections::BTreeSet<_>>().len(), 6, "{all}");
    lab.steps("{call: ask, request: {id: '${now(+1 fortnight)}'}}")
        .run()
        .exits(2)
        .says("wrong arguments");
    lab.steps("{set: {a: 1}}").run().exits(2).says("tests nothing");
    lab.steps("{call: ask, request: {id: a}, accept: any, response: {total: 1}}")
        .run()
        .exits(2)
        .says("takes the place");
}

#[test]
fn a_value_that_its_chain_did_not_capture_leaves_a_sample_inconclusive() {
    let (lab, server) = Lab::of(|_| fault("Server", "no", ""));
    let second = "b: {after: a, takes: n, steps: [{call: ask, request: {id: '${n}'}}]}";
    lab.scenarios(&format!(
        "a: {{steps: [{{call: ask, request: {{id: x}}, capture: {{n: total}}}}]}}\n{second}"
    ));
    assert_eq!(verdicts(&lab.run()), "a/1 fail\nb/1 inconclusive\n");
    assert_eq!(server.calls(), "ask x");
    lab.run_with(&["-D", "n=default"]).exits(1);
    assert_eq!(server.calls(), "ask x, ask x, ask default");
    lab.scenarios(&format!("a: {{steps: [{{call: ask, request: {{id: x}}}}]}}\n{second}"));
    lab.run().exits(2).says("captures or sets `n`");
}
