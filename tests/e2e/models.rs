//! The XML models: exported from projects, and written by hand.

use std::fs;
use std::path::Path;

use expect_test::expect;
use serde_json::{Value, json};
use soapstone_bank::{Bank, FAULTS, FILES, Ports};

use crate::support::services::together;
use crate::support::{
    Done, Lab, Message, Server, ask, fault, items, relay, send, shop, state, total,
};

/// All that a run found, without what depends on the files or on the clock.
fn findings(done: &Done) -> Value {
    let pick = |of: &Value, keys: &[&str]| Value::from_iter(keys.iter().map(|key| of[key].clone()));
    let interaction = |one: &Value| {
        let mismatches =
            items(&one["mismatches"]).iter().map(|m| pick(m, &["path", "expected", "actual"]));
        json!([pick(one, &["component", "type", "verdict", "cause"]), Value::from_iter(mismatches)])
    };
    let sample = |sample: &Value| {
        let interactions = items(&sample["interactions"]).iter().map(interaction);
        json!([sample["id"], sample["verdict"], Value::from_iter(interactions)])
    };
    let samples = Value::from_iter(items(&done.json["samples"]).iter().map(sample));
    json!([done.code, done.json["counts"], done.json["suspects"], samples])
}

fn export(lab: &Lab, words: &[&str]) -> Done {
    lab.soapstone(&[&["export", "--out", "xml"], words].concat())
}

/// Runs the project and its export, and gives the second run.
#[track_caller]
fn same_both_ways(lab: &Lab, words: &[&str]) -> Done {
    let [yaml, xml] = [".", "xml"]
        .map(|project| lab.run_with(&[&[project, "--policy", "file-order"], words].concat()));
    assert_eq!(findings(&yaml), findings(&xml), "{}{}\n{}{}", yaml.out, yaml.err, xml.out, xml.err);
    xml
}

fn validate(lab: &Lab, folder: &str) {
    let files = fs::read_dir(lab.path(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut count = 0;
    for file in files.filter(|file| file.is_file()) {
        let schema = match file.file_name().unwrap().to_str().unwrap() {
            "suite.xml" => "test-suite.xsd",
            "definition.xml" => "test-suite-definition.xsd",
            _ => "sca4saut.xsd",
        };
        let schema = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas").join(schema);
        lab.soapstone(&["validate", schema.to_str().unwrap(), file.to_str().unwrap()]).passes();
        count += 1;
    }
    assert!(count >= 4);
}

fn exported_bank() -> Lab {
    let lab = Lab::new();
    FILES.iter().for_each(|(name, text)| lab.write(name, text));
    export(&lab, &[]).passes().says("samples: 310");
    lab
}

async fn bank_both_ways(name: &'static str) -> Done {
    let fault = FAULTS.iter().find(|fault| fault.name == name);
    let bank = Bank::start(Ports::free().unwrap(), fault).unwrap();
    let defines: Vec<String> = bank.variables().iter().map(|(k, v)| format!("-D{k}={v}")).collect();
    let run = move || {
        same_both_ways(&exported_bank(), &Vec::from_iter(defines.iter().map(String::as_str)))
    };
    let done = tokio::task::spawn_blocking(run).await.unwrap();
    assert_eq!(done.suspects(), Vec::from_iter(fault.map(|fault| fault.component)), "{name}");
    done
}

#[tokio::test]
async fn the_exported_bank_is_valid_and_passes() {
    validate(&exported_bank(), "xml");
    bank_both_ways("none").await.passes().says("310 passed of 310 samples");
}

#[tokio::test]
async fn the_exported_bank_finds_what_the_project_finds() {
    for name in ["lost-debit", "hidden-fee", "no-refund", "transfer-first", "loose-limit"] {
        bank_both_ways(name).await.exits(1);
    }
}

#[test]
fn what_the_models_have_no_word_for_is_carried_as_keys() {
    let mut lab = Lab::new();
    let ports = ["back", "side", "ghost"].map(|to| lab.wire("front", to));
    let front = lab.deploy("front", move |request| match &*request.operation() {
        "order" => shop("orderResponse", "<gift>true</gift><item><sku>AB-001</sku></item>"),
        "tell" => Message::new("").status(202),
        _ if request.field("id") == "gone" => fault("Client", "none left", ""),
        _ => {
            let answers = [1, 0, 2].map(|at| send(ports[at], &ask(&request.field("id"))));
            relay(&answers[1]).with("X-Trace", "t1")
        }
    });
    let _back = lab.deploy_with(
        "back",
        "state: {set: set, get: get, reset: {call: set, request: {total: 0}}}",
        |request| {
            if request.operation() == "ask" { total(request.field("id").len()) } else { state(5) }
        },
    );
    let _side = lab.deploy("side", |_| total(0));
    lab.component("ghost", "virtual: true");
    lab.scenarios(r#"
rich:
  samples: [{id: a.c, most: 9}, {id: "$${x}<&", most: 2}]
  given: {back: {total: 5}}
  steps:
    - call: front.ask
      request: {id: "${id}"}
      headers: {auth: {user: me, password: "${pw}"}}
      within: 30s
      calls:
        - {call: back.ask, unordered: true, request: {id: {$regex: "^${id}$"}}, state: {response: {total: 5}}}
        - {call: side.ask, unordered: true}
        - {call: ghost.ask, assert: ["id = '${id}'"]}
      response: {total: {$gt: 0, $lt: "${most}"}}
      responseHttpHeaders: {x-trace: t1}
      capture: {sum: total}
    - sleep: 1ms
    - {call: front.tell, request: {id: "got ${sum}"}, status: 202}
  finally:
    - {call: front.ask, request: {id: gone}, fault: {code: Client, reason: {$contains: left}}}
blanks:
  samples: [{gift: true}, {gift: ""}, {gift: true}]
  steps:
    - call: front.order
      request: {gift: "${gift}", note: null, payment: {"@xsi:type": Card, holder: A}}
      response: {gift: "${gift}"}
      assert: [count(item) = 1, {item/sku: AB-001}]
    - {call: front.order, request: <s:order><s:gift>maybe</s:gift></s:order>, response: {item: {$count: 1}, due: {$absent: true}}}
"#);
    export(&lab, &["-D", "pw=hunter22"]).passes().says("run with -D pw=");
    validate(&lab, "xml");
    assert!(
        !lab.read("xml/suite.xml").contains("hunter22")
            && !lab.read("xml/saut.composite").contains("hunter22")
    );
    let done = same_both_ways(&lab, &["-D", "pw=hunter22"]);
    let verdicts =
        items(&done.json["samples"]).iter().map(|one| format!("{} {}", one["id"], one["verdict"]));
    expect![[r#""rich/1" "pass", "rich/2" "fail", "blanks/1" "pass", "blanks/2" "fail", "blanks/3" "pass""#]]
        .assert_eq(&Vec::from_iter(verdicts).join(", "));
    assert!(!done.out.contains("hunter22"));
    let sent: Vec<String> = front.requests().iter().map(Message::text).collect();
    let (yaml, xml) = sent.split_at(sent.len() / 2);
    assert_eq!(yaml, xml);
    lab.soapstone(&["check", "xml"]).exits(2).says("there is no variable `pw`");
}

#[test]
fn what_cannot_be_exported_is_named_and_no_file_is_written_over() {
    let (mut lab, _shop) = Lab::of(|_| total(1));
    lab.settings = "vars: {id: a, wait: 9s}\ntimeout: ${wait}\nenvironments: {slow: {wait: 20s}, other: {id: b}}".into();
    lab.scenarios(
        r#"
kept: {steps: [{call: shop.ask, request: {id: "${id}"}}]}
shell: {steps: [{run: echo}, {call: shop.ask, request: {id: a}}]}"#,
    );
    export(&lab, &[])
        .exits(3)
        .says("soapstone.yaml:3: warning: the scenario `shell` is left out")
        .says("runs a command")
        .says("the environment `other` is left out");
    lab.run_with(&["xml", "--env", "slow"]).passes().says("1 passed of 1");
    export(&lab, &[]).exits(3);
    lab.write("xml/suite.xml", "mine");
    fs::remove_file(lab.path("xml/definition.xml")).unwrap();
    export(&lab, &[]).exits(2).says("suite.xml is there already");
    assert!(lab.read("xml/suite.xml") == "mine" && !lab.path("xml/definition.xml").exists());
}

const SCA: &str = r#"xmlns:sca="http://www.osoa.org/xmlns/sca/1.0" xmlns:wsdli="http://www.w3.org/ns/wsdl-instance" xmlns:stone="urn:soapstone:models:1" xmlns:p="urn:p""#;

/// A user calls `store`, a compound in which `front` calls `back`.
const MODELS: &[(&str, &str)] = &[
    (
        "m/shop.composite",
        r#"<sca:composite SCA name="Shop.saut" targetNamespace="urn:p">
<sca:property name="saut"/><sca:property name="wire">127.0.0.1:1</sca:property>
<sca:component name="user"><sca:property name="virtual"/><sca:property name="init"/><sca:implementation.composite name="p:User.composite"/></sca:component>
<sca:component name="store"><sca:implementation.composite name="p:Store.composite" stone:location="parts/store.xml"/><sca:property name="inside">${wire}</sca:property></sca:component>
<sca:wire source="user/Out" target="store/Door"/>
<sca:composite name="User"><sca:component name="c"><sca:reference name="r"/></sca:component><sca:reference name="Out" promote="c/r"/></sca:composite>
</sca:composite>"#,
    ),
    (
        "m/parts/store.xml",
        r#"<sca:composite SCA name="Store"><sca:property name="inside"/>
<sca:component name="front"><sca:implementation.composite name="p:Desk.composite"/></sca:component>
<sca:component name="back"><sca:implementation.composite name="p:Desk.composite"/><sca:property name="stateViews"><sca:value name="Till"/></sca:property></sca:component>
<sca:wire source="front/Next" target="back/In" stone:listen="${inside}"/>
<sca:service name="Door" promote="front/In"/>
</sca:composite>"#,
    ),
    (
        "m/parts/Desk.composite",
        r#"<sca:composite SCA name="Desk"><sca:component name="Desk.component">
<sca:service name="s"><sca:interface.wsdl interface="urn:shop#wsdl.porttype(Shop)"/>
<sca:binding.ws wsdlElement="urn:shop#wsdl.port(Port11)" wsdli:wsdlLocation="urn:shop ../../shop.wsdl"/></sca:service>
<sca:reference name="r"><sca:interface.wsdl interface="urn:shop#wsdl.porttype(Shop)"/></sca:reference>
</sca:component><sca:service name="In" promote="Desk.component/s"/><sca:reference name="Next" promote="Desk.component/r" multiplicity="0..1"/>
<stone:stateView name="Till" set="set" get="get"/></sca:composite>"#,
    ),
    (
        "m/definition.xml",
        r#"<testSuiteDefinition composite="shop.composite">
<interactionClass name="in" addresser="user/Out" addressee="store/Door" messageClass="ask.input"/>
<interactionClass name="down" addresser="store/front/Next" addressee="store/back/In" messageClass="ask.input"/>
<interactionClass name="up" addresser="store/back/In" addressee="store/front/Next" messageClass="ask.output"/>
<interactionClass name="out" addresser="store/Door" addressee="user/Out" messageClass="ask.output"/>
<componentStateView name="till" component="store/back"/>
<testSampleClass name="relay"><stateView id="till"/>
<interactionPathNode name="a" interactionClass="in" use="case"><next>b</next></interactionPathNode>
<interactionPathNode name="b" interactionClass="down" use="oracle"><next>c</next></interactionPathNode>
<interactionPathNode name="c" interactionClass="up" use="oracle"><next>d</next></interactionPathNode>
<interactionPathNode name="d" interactionClass="out" use="oracle"/>
</testSampleClass></testSuiteDefinition>"#,
    ),
];

fn fragment(path: &str, value: &str) -> String {
    format!(
        "<wsf:Fragment><wsf:Expression>{path}</wsf:Expression><wsf:Value>{value}</wsf:Value></wsf:Fragment>"
    )
}

fn active(id: &str) -> String {
    format!("<q:ask><q:id>{id}</q:id></q:ask>")
}

/// One line. `down` is the oracle for what `front` asks of `back`.
fn sample(id: &str, down: &str, sum: &str) -> String {
    let up = format!("<askResponse xmlns='urn:shop'><total>{sum}</total></askResponse>");
    let tokens =
        [("a", active(id)), ("b", down.into()), ("c", up), ("d", fragment("q:total", sum))];
    let tokens = tokens.map(|(node, xml)| {
        format!("<interactionToken node='{node}'><payload>{xml}</payload></interactionToken>")
    });
    format!(
        "<testSample><stateBefore view='till'><payload><q:set><q:total>5</q:total></q:set></payload></stateBefore>{}\
         <stateAfter view='till' doubleChecks='c'><payload>{}</payload></stateAfter></testSample>\n",
        tokens.concat(),
        fragment("/q:state", "<q:state><q:total>5.0</q:total></q:state>")
    )
}

fn write_models(lab: &Lab, samples: &str) {
    MODELS.iter().for_each(|(name, text)| lab.write(name, text.replace("SCA", SCA)));
    lab.write(
        "m/suite.xml",
        format!(
            "<testSuite definition='definition.xml' xmlns:q='urn:shop' xmlns:wsf='http://www.w3.org/2011/03/ws-fra'>\n\
             <testSampleSet class='relay'>\n{samples}</testSampleSet></testSuite>"
        ),
    );
}

/// `front` adds a `count` to the ids that start with `more`, and `back` gives an id's length.
fn run_models(lab: &mut Lab, words: &[&str]) -> (Done, Server) {
    let port = lab.port();
    let front = Server::start(move |request| {
        let id = request.field("id");
        let more = if id.starts_with("more") { "<count>1</count>" } else { "" };
        relay(&send(port, &shop("ask", &format!("<id>{id}</id>{more}"))))
    });
    let back = Server::start(|request| match &*request.operation() {
        "ask" => total(request.field("id").len()),
        _ => state(5),
    });
    let defines = [
        format!("-Dwire={port}"),
        format!("-Dstore-front.endpoint=http://127.0.0.1:{}/", front.port),
        format!("-Dstore-back.endpoint=http://127.0.0.1:{}/", back.port),
    ];
    let defines = defines.each_ref().map(String::as_str);
    (
        lab.run_with(&[&["m/suite.xml", "--policy", "file-order"], &defines[..], words].concat()),
        front,
    )
}

#[test]
fn a_compound_is_flattened_and_oracles_are_active_or_passive() {
    let mut lab = Lab::new();
    let samples = [
        sample("${x}", &active("${x}"), "4"),
        sample("more", &fragment("id", "more"), "4.0"),
        sample("more!", &active("more!"), "5"),
        sample("ab", &fragment("id", "ba"), "2"),
    ];
    write_models(&lab, &samples.concat());
    let (done, front) = run_models(&mut lab, &[]);
    done.shows(expect![[r#"
        exit 1
        relay/1 pass
          pass store-front ask.input
          pass store-back ask.output
          pass store-front ask.output
        relay/2 pass
          pass store-front ask.input
          pass store-back ask.output
          pass store-front ask.output
        relay/3 fail
          fail store-front ask.input mismatch
            /ask/count: (absent) | 1
          pass store-back ask.output
          none store-front ask.output
        relay/4 fail
          fail store-front ask.input mismatch
            id: ba | ab
          none store-back ask.output
          none store-front ask.output
    "#]])
        .says("suite.xml:5");
    assert_eq!(front.requests()[0].field("id"), "${x}");
    let (done, _) = run_models(&mut lab, &["--only", "relay/2"]);
    assert_eq!(done.passes().json["samples"][0]["id"], "relay/2");
}

const NOWHERE: [&str; 2] =
    ["-Dstore-front.endpoint=http://127.0.0.1:2/", "-Dstore-back.endpoint=http://127.0.0.1:3/"];

#[test]
fn samples_of_one_shape_share_a_scenario() {
    let lab = Lab::new();
    let one = |at: usize| {
        let id = format!("id{at}");
        let down = if at.is_multiple_of(2) { active(&id) } else { fragment("id", &id) };
        sample(&id, &down, &at.to_string())
    };
    write_models(&lab, &(0..3000).map(one).collect::<String>());
    let check = || lab.soapstone(&[&["check", "m"], &NOWHERE[..]].concat());
    check().passes().says("scenarios: 2, samples: 3000");
    lab.write("m/suite.xml", lab.read("m/suite.xml").replace(">2501<", ">2,501<"));
    check().exits(2).says("suite.xml:2504: error: in relay/2502, `total` cannot be `2,501`");
}

#[test]
fn each_mistake_has_its_file_and_line() {
    let cases = [
        ("suite.xml", "<testSuite ", "<!DOCTYPE a [<!ENTITY e SYSTEM 'shop.wsdl'>]><testSuite "),
        ("suite.xml", "<q:id>a<", "<q:id>&e;<"),
        ("suite.xml", "</testSampleSet></testSuite>", ""),
        ("suite.xml", "</q:set>", "</q:get>"),
        ("suite.xml", "'relay'", "'relai'"),
        ("suite.xml", "node='d'", "node='c'"),
        ("suite.xml", "q:id>", "q:ib>"),
        ("suite.xml", "stateAfter", "stateAftre"),
        ("suite.xml", ">q:total<", ">q:totl<"),
        ("suite.xml", "'definition.xml'", "'shop.composite'"),
        ("definition.xml", "<next>d</next>", "<next>b</next>"),
        ("definition.xml", "<next>d</next>", "<next>e</next>"),
        ("definition.xml", "<next>b</next>", "<next>d</next>"),
        ("definition.xml", "\"case\"", "\"oracle\""),
        ("definition.xml", "\"ask.", "\"aks."),
        ("definition.xml", "addressee=\"store/Door\"", "addressee=\"store/back/In\""),
        ("shop.composite", "store/Door", "store/Dor"),
        ("shop.composite", "parts/store.xml", "store.xml"),
        ("shop.composite", "name=\"store\"", "name=\"user\""),
        ("parts/store.xml", "p:Desk.composite\"", "Store\" stone:location=\"store.xml\""),
        ("parts/store.xml", "promote=\"front/In\"", "promote=\"front/Next\""),
        ("parts/Desk.composite", "(Shop)\"/></", "(Other)\"/></"),
        ("parts/Desk.composite", "Port11", "Port13"),
    ];
    let (lab, mut said) = (Lab::new(), String::new());
    for (file, old, new) in cases {
        write_models(&lab, &sample("a", &active("a"), "1"));
        let file = format!("m/{file}");
        assert!(lab.read(&file).contains(old), "{old}");
        lab.write(&file, lab.read(&file).replace(old, new));
        let done = lab.soapstone(&[&["check", "m"], &NOWHERE[..]].concat());
        let first = done.exits(2).err.lines().next().unwrap().replace('\\', "/");
        said.extend([first.split(" (os error").next().unwrap(), "\n"]);
    }
    expect![[r#"
        m/suite.xml:1: error: a DTD is never read, so remove this one
        m/suite.xml:3: error: this is not well-formed XML: at 1..2: unrecognized entity `e`
        m/suite.xml:4: error: this is not well-formed XML: it ends inside an element
        m/suite.xml:3: error: this is not well-formed XML: ill-formed document: expected `</q:set>`, but `</q:get>` was found
        m/suite.xml:2: error: there is no testSampleClass `relai`
        m/suite.xml:3: error: this node has a token at m/suite.xml:3
        m/suite.xml:3: error: `ask` has no field `ib`
        m/suite.xml:3: error: `testSample` has no element `stateAftre`
        m/suite.xml:3: error: no message of the contract has `totl`
        m/shop.composite:1: error: this is a `composite`, not a `testSuiteDefinition`
        m/definition.xml:9: error: `relay` is not a tree of calls: `next` goes in a circle before `b`
        m/definition.xml:10: error: there is no interactionPathNode `e`
        m/definition.xml:9: error: `relay` is not a tree of calls: the sender of `b` is not serving a request then
        m/definition.xml:8: error: `user` is virtual, so `use` is `case` and not `oracle`
        m/definition.xml:2: error: the contract has no operation `aks`
        m/definition.xml:2: error: no wire leads from `user/Out` to `store/back/In`
        m/shop.composite:5: error: `store` has no service `Dor`
        m/shop.composite:4: error: cannot read `m/store.xml`: there is no such file
        m/shop.composite:4: error: there are two components `user`
        m/parts/store.xml:2: error: `Store` is made of itself: Store -> Store
        m/parts/store.xml:5: error: `front` has no service `Next`
        m/parts/store.xml:4: error: `front/Next` needs urn:shop#wsdl.porttype(Other), but `back/In` offers urn:shop#wsdl.porttype(Shop)
        m/parts/store.xml:2: error: the contract has no port `Port13`
    "#]].assert_eq(&said);
    write_models(&lab, &sample("a", &active("a"), "1"));
    lab.soapstone(&["check", "m"]).exits(2).says("store.xml:2").says("-D store-front.endpoint=URL");
    lab.soapstone(&["check", "m/shop.composite"]).exits(2).says("not a `testSuite`");
}

#[test]
fn a_server_runs_a_suite_as_a_local_run_does() {
    let (lab, _shop) = Lab::of(|request| total(request.field("id").len()));
    lab.scenarios(
        r#"
s:
  samples: [{id: a, count: 1}, {id: bb, count: ""}, {id: c, count: 2}]
  steps: [{call: shop.ask, request: {id: "${id}", count: "${count}"}, response: {total: 1}}]"#,
    );
    export(&lab, &[]).passes();
    let server = together(&lab, &[]);
    let remote = server.run(&lab, &["xml"]);
    assert_eq!(remote.exits(1).json["samples"][1]["id"], "s/2");
    assert_eq!(findings(&remote), findings(&same_both_ways(&lab, &[])));
}
