//! Scenarios that are derived from state machines.

use std::sync::Mutex;

use soapstone_bank::{Bank, FAULTS, FILES, Ports};

use crate::support::{Done, Lab, Message, ask, fault, items, send, shop, state, total};

const DERIVED: &str = "generated/shop.machine.yaml";

/// Writes a project whose `shop.scxml` has this content, from its second line on.
fn project<'l>(lab: &'l mut Lab, machine: &str) -> &'l Lab {
    write_machine(lab, "shop", machine);
    lab.settings += "\ninclude: generated/*.yaml";
    lab.scenarios("{}")
}

fn write_machine(lab: &Lab, name: &str, content: &str) {
    let root = r#"<scxml xmlns="http://www.w3.org/2005/07/scxml" xmlns:t="urn:soapstone:machine">"#;
    lab.write(&format!("{name}.scxml"), format!("{root}{content}</scxml>"));
}

/// Generates for a shop that is never called.
fn generate(machine: &str) -> (Lab, Done) {
    let mut lab = Lab::new();
    let port = lab.port();
    lab.component("shop", &format!("endpoint: 'http://127.0.0.1:{port}/', machine: shop.scxml"));
    let done = project(&mut lab, machine).soapstone(&["generate"]);
    (lab, done)
}

fn answer(total: &str) -> String {
    format!(
        r##"<send target="#_caller" event="response"><param name="total" expr="{total}"/></send>"##
    )
}

#[tokio::test]
async fn the_banks_machines_alone_catch_each_planted_fault() {
    let lab = Lab::new();
    FILES.iter().for_each(|(name, text)| lab.write(name, text));
    let done = lab.soapstone(&["generate", "machines.yaml"]);
    done.passes()
        .says("atm: 6 of 6 transitions, 2 of 2 sides of guards")
        .says("gate: 11 of 11 transitions, 4 of 4 sides of guards")
        .says("accounts: 5 of 5 transitions, 4 of 4 sides of guards");
    assert_eq!(done.err, "");
    let runs = FAULTS.iter().map(Some).chain([None]).map(|fault| {
        let (bank, own) = (Bank::start(Ports::free().unwrap(), fault).unwrap(), Lab::new());
        for name in FILES.iter().map(|file| file.0).chain(["generated/atm.machine.yaml"]) {
            own.write(name, lab.read(name));
        }
        let defines = bank.variables().into_iter().map(|(name, value)| format!("-D{name}={value}"));
        let words = ["machines.yaml", "--halt", "n-fit:1"].map(String::from);
        let words: Vec<String> = words.into_iter().chain(defines).collect();
        let run = move || own.run_with(&Vec::from_iter(words.iter().map(String::as_str)));
        (fault, bank, tokio::task::spawn_blocking(run))
    });
    let mut runs = runs.peekable();
    while runs.peek().is_some() {
        for (fault, _bank, run) in Vec::from_iter(runs.by_ref().take(3)) {
            let done = run.await.unwrap();
            let guilty = Vec::from_iter(fault.map(|fault| fault.component));
            assert_eq!(done.suspects(), guilty, "{fault:?}\n{}{}", done.out, done.err);
            done.exits(i32::from(fault.is_some()));
        }
    }
}

#[test]
fn a_protocol_of_several_steps_is_found_and_a_service_that_breaks_it_fails() {
    // It opens on a password, and locks after three wrong ones.
    let machine = format!(
        r##"<datamodel><data id="wrong" expr="0"/></datamodel>
        <state id="usable">
          <transition cond="wrong >= 3" target="locked"/>
          <state id="closed">
            <transition event="ask" cond="_event.data.id == 'open ' + 'sesame'" target="open">{}</transition>
            <transition event="ask"><assign location="wrong" expr="wrong + 1"/>{}</transition>
          </state>
          <state id="open"><transition event="ask">{}</transition></state>
        </state>
        <state id="locked">
          <transition event="ask">
            <send target="#_caller" event="fault.SoldOut"><content>{{"until": "2030-01-01"}}</content></send>
          </transition>
        </state>"##,
        answer("0"),
        answer("-wrong"),
        answer("In('usable') ? 7 : 8"),
    );
    for (tries, code) in [(3, 0), (4, 1)] {
        let (mut lab, held) = (Lab::new(), Mutex::new((false, 0)));
        let keys = "machine: shop.scxml, state: {reset: reset}";
        let _server = lab.deploy_with("shop", keys, move |request: &Message| {
            let mut held = held.lock().unwrap();
            match *held {
                _ if request.operation() == "reset" => (*held = (false, 0), state(0)).1,
                (true, _) => total(7),
                (_, wrong) if wrong >= tries => {
                    let detail = r#"<soldOut xmlns="urn:shop"><until>2030-01-01</until></soldOut>"#;
                    fault("Client", "locked", detail)
                }
                _ if request.field("id") == "open sesame" => (held.0 = true, total(0)).1,
                _ => (held.1 += 1, total(-held.1)).1,
            }
        });
        let done = project(&mut lab, &machine).soapstone(&["generate"]);
        done.passes().says("shop: 5 of 5 transitions, 4 of 4 sides");
        lab.run().exits(code);
    }
}

#[test]
fn boundaries_are_solved_for_exactly_and_the_seed_fixes_the_files() {
    let (lab, done) = generate(&format!(
        r#"<t:value field="id">of interest</t:value>
        <datamodel><data id="sum"/></datamodel>
        <state>
          <transition event="ask" cond="_event.data.count * 0.07 + 0.1 == 864.25">{0}</transition>
          <transition event="ask" cond="_event.data.id.length > 40">{0}</transition>
          <transition event="ask">{0}</transition>
          <transition event="order" cond="new Date(_event.data.due) - new Date('2031-02-27') == 2 * 864e5">{1}</transition>
          <transition event="order">
            <assign location="sum" expr="0"/>
            <foreach array="_event.data.item" item="item"><script>sum += item.price?.['#text'] ?? 0</script></foreach>
            <if cond="sum == 77.7">{1}<else/>{1}</if>
          </transition>
        </state>"#,
        answer("0.1 + 0.2"),
        r##"<send target="#_caller" event="response"><content expr="_event.data"/></send>"##,
    ));
    done.passes().says("shop: 5 of 5 transitions, 8 of 8 sides");
    let first = lab.read(DERIVED);
    for wanted in ["12345", "12344", "12346", "2031-03-01", "total: 0.3}", "of interest"] {
        assert!(first.contains(wanted), "{wanted}\n{first}");
    }
    lab.soapstone(&["check"]).passes();
    lab.soapstone(&["generate"]).passes();
    assert_eq!(lab.read(DERIVED), first);
    lab.soapstone(&["generate", "--seed", "99"]).passes();
    assert_ne!(lab.read(DERIVED), first);
}

#[test]
fn a_virtual_component_answers_as_its_machine_says() {
    let mut lab = Lab::new();
    let wire = lab.wire("shop", "stock");
    let _server = lab.deploy_with("shop", "machine: shop.scxml", move |request: &Message| {
        let stock = send(wire, &ask(&request.field("id")));
        shop("askResponse", &format!("<total>{}0</total>", stock.field("total")))
    });
    lab.component("stock", "virtual: true, machine: stock.scxml");
    let stock = format!(
        r#"<state><transition event="ask">{}</transition></state>"#,
        answer("_event.data.id.length")
    );
    write_machine(&lab, "stock", &stock);
    let machine = format!(
        r#"<state>
          <transition event="ask"><send target="stock" event="ask"><param name="id" expr="_event.data.id"/></send></transition>
          <transition event="stock.ask.response">{}</transition>
        </state>"#,
        answer("_event.data.total * 10")
    );
    project(&mut lab, &machine).soapstone(&["generate"]).passes().says("stock: 1 of 1 transitions");
    let done = lab.run();
    assert!(items(&done.passes().json["samples"]).len() > 2);
    assert!(lab.read(DERIVED).contains("call: stock.ask"));
}

#[test]
fn only_the_machines_that_a_case_has_met_start_again() {
    let mut lab = Lab::new();
    let port = lab.port();
    lab.component("shop", &format!("endpoint: 'http://127.0.0.1:{port}/', machine: shop.scxml"));
    lab.component("stock", "virtual: true, machine: stock.scxml");
    // Starting this for each case would use up the search's budget.
    write_machine(&lab, "stock", "<script>for (const _ of Array(5e5)) {}</script><state/>");
    let machine = format!(
        r#"<datamodel><data id="asked" expr="0"/></datamodel>
        <state><transition event="ask"><assign location="asked" expr="asked + 1"/>{}</transition></state>"#,
        answer("asked * 1000 + 1")
    );
    let done = project(&mut lab, &machine).soapstone(&["generate"]);
    done.passes().says("shop: 1 of 1 transitions");
    assert_eq!(done.err, "");
    let derived = lab.read(DERIVED);
    let totals = Vec::from_iter(derived.split("total: ").skip(1));
    assert!(!totals.is_empty() && totals.iter().all(|rest| rest.starts_with("1001}")), "{derived}");
}

#[test]
fn the_search_ends_when_many_machines_are_covered_and_not_when_their_states_are() {
    let mut lab = Lab::new();
    let port = lab.port();
    let machine = r#"<state id="a"><transition event="tell" target="b"/></state>
        <state id="b"><transition event="tell" target="a"/></state>"#;
    for name in (1..20).map(|at| format!("shop{at}")).chain(["shop".into()]) {
        lab.component(&name, &format!("endpoint: 'http://127.0.0.1:{port}/', machine: shop.scxml"));
    }
    let done = project(&mut lab, machine).soapstone(&["generate"]);
    assert_eq!(done.passes().out.matches(": 2 of 2 transitions").count(), 20, "{}", done.out);
    assert!(!done.err.contains("ended early"), "{}", done.err);
}

#[test]
fn what_cannot_be_reached_is_named_and_the_rest_is_generated() {
    let (lab, done) = generate(&format!(
        r#"
        <state><transition event="ask" cond="_event.data.count > 5 &amp;&amp; 3 > _event.data.count">{0}</transition>
        <transition event="ask" cond="_event.data.count == 9">{1}</transition>
        <transition event="ask">{0}</transition></state>
        <state id="island"><transition event="tell"/></state>"#,
        answer("1"),
        answer("missing"),
    ));
    done.passes()
        .says("shop: 1 of 4 transitions, 2 of 4 sides")
        .says("shop.scxml:2: warning: no scenario was found that makes `_event.data.count > 5 && 3 > _event.data.count` true")
        .says("shop.scxml:3: warning: ReferenceError: missing is not defined")
        .says("shop.scxml:5: warning: no scenario was found that takes this transition on `tell`");
    lab.soapstone(&["check"]).passes();
}

#[test]
fn what_loops_or_grows_is_stopped_at_its_line() {
    for (content, words) in [
        ("<script>try { for (;;) {} } catch {}</script>", "time limit"),
        ("<script>for (const all = [];;) all.push(Array(1e5).fill(1))</script>", "memory limit"),
        ("<script>(function f() { f() })()</script>", "limit on nested calls"),
        (r#"</transition><transition cond="_event">"#, "not at rest"),
    ] {
        let machine = format!("<state><transition event=\"ask\">\n{content}</transition></state>");
        generate(&machine).1.exits(2).says("shop.scxml:2: error: ").says(words);
    }
}

#[test]
fn each_mistake_and_all_that_is_not_supported_is_named() {
    let (_, done) = generate(
        r#"
        <parallel/>
        <state id="idle"><invoke/><history/>
        <transition event="ask" target="idel">
        <send event="later" delay="1s"/>
        <send event="ask" target="bank"/>
        </transition></state>"#,
    );
    done.exits(2)
        .says("shop.scxml:2: error: <parallel> is not supported")
        .says("shop.scxml:3: error: <invoke> is not supported")
        .says("shop.scxml:3: error: <history> is not supported")
        .says("shop.scxml:4: error: there is no state `idel`")
        .says("shop.scxml:5: error: `delay` of <send> is not supported")
        .says("shop.scxml:6: error: there is no component `bank`");
    generate("<state/><script>\nvar a = 1;\nvar b = (;</script>")
        .1
        .exits(2)
        .says("shop.scxml:3: error: SyntaxError");
}

#[test]
fn check_reads_the_machines_and_state_with_no_reset_is_named() {
    let (lab, done) = generate(&format!(
        r#"<state id="a"><transition event="ask" target="b">{0}</transition></state>
        <state id="b"><transition event="ask">{0}</transition><transition event="tel"/></state>"#,
        answer("1")
    ));
    done.exits(0).says("no component has a `reset`");
    lab.write("generated/old.machine.yaml", "scenarios: {}");
    lab.soapstone(&["generate"]).says("no longer give generated/old.machine.yaml");
    lab.soapstone(&["check"]).exits(0).says("`tel` never comes").says("did you mean `tell`?");
    write_machine(&lab, "shop", r#"<state id="a"><transition event="ask" target="c"/></state>"#);
    lab.soapstone(&["check"]).exits(2).says("shop.scxml:1: error: there is no state `c`");
}
