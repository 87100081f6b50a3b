//! Dictionaries and `render`. Sections and listings are those of Hill, Gokhale and Schmidt's
//! "Template Patterns for Improving Configurability and Scalability".

mod running;

use std::collections::BTreeSet;
use std::fs;

use expect_test::expect;
use serde_json::Value;
use soapstone_soap::Tree;

use crate::support::{Done, Lab};

/// The deployment plan of the listings, with these two values.
fn plan(time: &str, owner: &str) -> String {
    let property = |name: &str, kind: &str, value: &str| {
        format!(
            "<configProperty>\n  <name>{name}</name>\n  <value>\n    <type><kind>tk_{kind}</kind></type>\n    \
             <value><{kind}>{value}</{kind}></value>\n  </value>\n</configProperty>\n"
        )
    };
    property("cpuTime", "long", time) + &property("testOwner", "string", owner)
}

/// Renders a template, which has this name, with the dictionary `d`.
fn render(lab: &Lab, (name, template): (&str, &str), dictionary: &str, words: &[&str]) -> Done {
    lab.write(name, template);
    lab.write("d", dictionary);
    lab.soapstone(&[&["render", name, "--dict", "d"], words].concat())
}

fn text(template: &str, dictionary: &str, words: &[&str]) -> Done {
    render(&Lab::new(), ("t.txt", template), dictionary, words)
}

fn listed(lab: &Lab, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(lab.path(folder)).unwrap();
    let names: BTreeSet<_> =
        entries.map(|one| one.unwrap().file_name().into_string().unwrap()).collect();
    names.into_iter().collect()
}

#[test]
fn the_variable_and_batch_patterns_render_as_listings_3_and_5() {
    let (lab, template) = (Lab::new(), plan("${cpuTime}", "${testOwner}"));
    let single = |words: &[&str]| {
        render(&lab, ("plan.cdp", &template), "cpuTime=33.4\ntestOwner=hillj\n", words)
    };
    assert_eq!(single(&[]).passes().out, plan("33.4", "hillj"));
    assert_eq!(single(&["-D", "cpuTime=5"]).passes().out, plan("5", "hillj"));
    let batch = "config (lowCPU.cdp) {\n    cpuTime=33.4\n    testOwner=hillj\n}\n\n\
                 config (highCPU.cdp) {\n    cpuTime=87.8\n    testOwner=hillj\n}\n";
    render(&lab, ("plan.cdp", &template), batch, &["--out", "out"]).passes().says("Wrote 2 files");
    assert_eq!(listed(&lab, "out"), ["highCPU.cdp", "lowCPU.cdp"]);
    assert_eq!(lab.read("out/lowCPU.cdp"), plan("33.4", "hillj"));
    assert_eq!(lab.read("out/highCPU.cdp"), plan("87.8", "hillj"));
}

#[cfg(unix)]
#[test]
fn the_dynamic_patterns_render_as_listings_7_and_9() {
    let me =
        String::from_utf8(std::process::Command::new("whoami").output().unwrap().stdout).unwrap();
    let (lab, template, me) = (Lab::new(), plan("${cpuTime}", "${userName}"), me.trim());
    for user in ["`/usr/bin/whoami`", "${user()}"] {
        let done =
            render(&lab, ("plan.cdp", &template), &format!("cpuTime=33.4\nuserName={user}\n"), &[]);
        assert_eq!(done.passes().out, plan("33.4", me));
    }
    let batch = "config (veryLowCPU.cdp) {\n  cpuTime=12.5\n  userName = `/usr/bin/whoami`\n}\n\n\
                 config (veryHighCPU.cdp) {\n  cpuTime=207.1\n  userName = `/usr/bin/whoami`\n}\n";
    render(&lab, ("plan.cdp", &template), batch, &[]).passes();
    assert_eq!(lab.read("veryLowCPU.cdp"), plan("12.5", me));
    assert_eq!(lab.read("veryHighCPU.cdp"), plan("207.1", me));
}

#[test]
fn one_template_renders_the_2700_configurations_of_section_4() {
    let (lab, template) = (Lab::new(), plan("${cpuTime}", "${tester}/${component}"));
    let lists = "cpuTime = 10..99\ncomponent = 1..6\ntester = [a, b, c, d, e]\n";
    render(&lab, ("plan.cdp", &template), lists, &["--out", "out"]).passes();
    assert_eq!(listed(&lab, "out").len(), 2700);
    for (time, component) in (10..100).flat_map(|time| (1..=6).map(move |one| (time, one))) {
        for tester in 'a'..='e' {
            let file = lab.read(&format!("out/plan_{time}_{component}_{tester}.cdp"));
            assert_eq!(file, plan(&time.to_string(), &format!("{tester}/{component}")));
        }
    }
}

#[test]
fn pairwise_configurations_are_few_and_hold_every_pair() {
    let lists = "pairwise\na = 1..3\nb = 1..4\nc = [x, y]\nd = 1..3\ne = 1..3\nf = 1..3\n";
    let names = text("", lists, &["--list"]).out;
    let rows: Vec<Vec<&str>> =
        names.lines().map(|name| name[2..name.len() - 4].split('_').collect()).collect();
    let sizes = [3, 4, 2, 3, 3, 3];
    for (one, other) in (0..6_usize).flat_map(|one| (0..one).map(move |other| (one, other))) {
        let met: BTreeSet<_> = rows.iter().map(|row| (row[one], row[other])).collect();
        assert_eq!(met.len(), sizes[one] * sizes[other]);
    }
    assert!(rows.len() <= 20, "{} of 648", rows.len());
    assert_eq!(text("", &lists[9..], &["--list", "--pairwise"]).out, names);
}

#[test]
fn a_vast_product_is_refused_or_pinned_without_being_made() {
    let lists = "a = 1..1000000000000\nb = 1..1000000000000\n";
    text("${a}", lists, &[]).exits(2).says("the limit is 100000");
    assert_eq!(text("${a}${b}", lists, &["-D", "a=x", "-D", "b=y"]).passes().out, "xy");
    text("", "a = 1..9000\nb = 1..9000\nc = 1..2", &["--pairwise"])
        .exits(2)
        .says("pairs of values");
}

#[test]
fn blocks_share_and_override_variables_through_includes() {
    let lab = Lab::new();
    lab.write(
        "parts/base",
        "host = [::1]\nport = 80\nurl = http://${host}:${port}/#top # why\n#include \"more\"",
    );
    lab.write("parts/more", "config (sub/b-${n}.txt)\n{\n  n = [01..02]\n  note = [\"a, b\"]\n}\n");
    lab.write("parts/secure", "port = 443");
    let dictionary = "include parts/base\nport = 81\nnote = '${as is} ''x'''\n\
                      config (a.txt) {\n include parts/secure\n}\nconfig (c.txt) { note = \" ${config()} \" }";
    render(&lab, ("t", "${url} ${note}"), dictionary, &["--out", "o"]).passes();
    assert_eq!(listed(&lab, "o/sub"), ["b-01_1.txt", "b-02_1.txt"]);
    assert_eq!(lab.read("o/a.txt"), "http://[::1]:443/#top ${as is} 'x'");
    assert_eq!(lab.read("o/sub/b-02_1.txt"), "http://[::1]:81/#top a, b");
    let chosen = |name| lab.soapstone(&["render", "t", "--dict", "d", "--config", name]);
    assert_eq!(chosen("c.*").passes().out, "http://[::1]:81/#top  c.txt ");
    chosen("a.txx").exits(2).says("did you mean `a.txt`");
}

#[test]
fn every_mistake_has_its_place() {
    let dictionary = "a b\nx = 1\nx = 2\ny = \"open\nz = [1, 2\nw = 1..=3\nv = a`b`\n}\ninclude d\n\
                      include none\nconfig (p) { i=1 j=2 }\nconfig (p) {\nu = `x";
    let errors = |done: Done| {
        let lines = done.exits(2).err.lines().filter(|line| !line.starts_with("  help"));
        lines.map(|line| format!("{line}\n")).collect::<String>()
    };
    expect![[r#"
        d:1: error: this line is not `name=value`, `config (NAME) {` or `include FILE`
        d:3: error: `x` is also given at d:2
        d:4: error: a quote opens in this line and never closes
        d:5: error: this list lacks a `,`, or its `]` in the same line
        d:6: error: a range is two numbers such as `1..10`, and may have a step: `0..1 step 0.25`
        d:7: error: a command must be a variable's whole value
        d:8: error: this `}` closes no block
        d:9: error: `d` includes itself: d -> d
        d:10: error: cannot read `none`: there is no such file
        d:11: error: each variable needs a line of its own
        d:12: error: the block `p` is also at d:11
        d:12: error: this block has no closing `}`
        d:13: error: a command stands between two backticks, in one line
    "#]]
    .assert_eq(&errors(text("", dictionary, &[])));
    let dictionary = "a = ${b}\nb = ${a}\nc = ${nothing}\namount = 1\n";
    let template = "${a}\r\n${c}\r\n\r\n${amout} ${env(NOT_SET_HERE)} ${now(qq)}";
    expect![[r#"
        d:2: error: the variable `a` uses itself: a -> b -> a
        d:3: error: there is no variable `nothing`
        t.txt:4: error: `now(qq)` has wrong arguments
        t.txt:4: error: the environment variable `NOT_SET_HERE` is not set, or is empty
        t.txt:4: error: there is no variable `amout`
    "#]]
    .assert_eq(&errors(text(template, dictionary, &[])));
    text("\n${a\n}", "spare=1", &[]).exits(2).says("t.txt:2: error: this `${` has no closing");
    text("", "# nothing", &[]).exits(2).says("d: error: this dictionary has no variable");
    text("${a}", "a=1", &["-D", "b=1"]).exits(2).says("-D sets `b`");
    let doubling: String =
        (0..60).map(|at| format!("v{at} = ${{v{0}}}${{v{0}}}\n", at + 1)).collect();
    text("${v0}", &(doubling + "v60 = x"), &[]).exits(2).says("grows to over");
}

#[cfg(unix)]
#[test]
fn commands_get_values_as_data_and_run_once_where_they_are_needed() {
    let (lab, odd) = (Lab::new(), "a  b'\"; touch ran $(touch ran) `touch ran` ${x} *");
    lab.write("sub/d", "echoed = `printf '%s|' ${v} \"${v}\" '${v}' \"$(printf %s ${v})\"`\nhere = `cat near; echo x >> count`");
    lab.write("sub/near", "near\r\n");
    let dictionary =
        "include sub/d\nunused = `touch ran`\nn = [1, 2]\nsum = `echo $(((${n} + 1) * ${n}))`";
    let words = ["-D", &format!("v={odd}"), "--out", "o"];
    render(&lab, ("t", "${echoed}${here}${sum}"), dictionary, &words).passes();
    assert_eq!(lab.read("o/t_2"), format!("{odd}|").repeat(4) + "near6");
    assert_eq!(lab.read("sub/count"), "x\n");
    assert_eq!(
        render(&lab, ("t", "${n}"), dictionary, &["-D", "n=`touch ran`"]).out,
        "`touch ran`"
    );
    render(&lab, ("t", "${sum}"), dictionary, &["-D", "n=x"]).exits(2).says("no whole number");
    assert!(!lab.path("ran").exists() && !lab.path("sub/ran").exists());
}

#[cfg(unix)]
#[test]
fn a_command_that_fails_or_hangs_is_an_error_that_shows_no_secret() {
    let done =
        text("${a}", "secret pw = hunter22\na = `echo shown; echo no ${pw} >&2; exit 3`", &[]);
    assert_eq!(
        done.exits(2).err,
        "d:2: error: the command of `a` ended with exit status: 3: no ***\n"
    );
    let done = text("${a}", "a = `exec sleep 600`", &["--command-timeout", "50ms"]);
    done.exits(2).says("d:1: error: the command of `a` did not end within 50ms");
    text("${a}", "a = `exec yes`", &["--command-timeout", "60s"]).exits(2).says("printed over");
    text("", "token = abcd\nconfig (${token}) {\n}", &[]).exits(2).says("cannot use a secret");
    assert_eq!(text("", "token = [abcd, efgh]", &["--list"]).out, "t_1.txt\nt_2.txt\n");
}

#[test]
fn functions_need_no_shell() {
    let lab = Lab::new();
    let template = "${id} ${id} ${uuid()} ${env(NO_COLOR)} ${env(NOT_SET_HERE, else)} ${host()}";
    let words = |seed| render(&lab, ("t", template), "id = ${uuid()}", &["--seed", seed]).out;
    let (first, host) = (words("1"), whoami::fallible::hostname().unwrap());
    let each: Vec<&str> = first.split(' ').collect();
    assert!(each[0] == each[1] && each[0] != each[2] && each[0].len() == 36);
    assert_eq!(each[3..], ["1", "else", &host]);
    assert!(first == words("1") && first != words("2"));
    render(&lab, ("t", "${id}"), "id = ${uuid()}\nn = 1..2", &[]).passes();
    assert_ne!(lab.read("t_1"), lab.read("t_2"));
}

#[test]
fn it_is_all_or_nothing_unless_asked() {
    let (lab, blocks) = (Lab::new(), "config (a) { x=1 }\nconfig (b) { y=1 }\nconfig (c) { x=3 }");
    render(&lab, ("t", "${x}"), blocks, &["--out", "new/deep"])
        .exits(2)
        .says("t:1: error: there is no variable `x` (in `b`)");
    assert!(!lab.path("new").exists());
    lab.write("o/a", "old");
    lab.write("o/other", "stays");
    render(&lab, ("t", "${x}"), blocks, &["--out", "o"]).exits(2);
    assert_eq!((listed(&lab, "o").len(), &*lab.read("o/a")), (2, "old"));
    render(&lab, ("t", "${x}"), blocks, &["--out", "o", "--keep-going"])
        .exits(3)
        .says("left out 1");
    assert_eq!(listed(&lab, "o"), ["a", "c", "other"]);
    assert_eq!(lab.read("o/a"), "1");
}

#[test]
fn nothing_is_written_outside_the_folder_or_over_an_input() {
    let lab = Lab::new();
    let named = |name: &str, out| {
        render(&lab, ("t", "${x}"), &format!("x=1\nconfig ({name}) {{\n}}"), &["--out", out])
    };
    for name in ["../beside", "a/../../beside", "..\\beside", &lab.path("beside").to_string_lossy()]
    {
        named(name, "o").exits(2).says("d:2: error: this is no name for a file inside --out");
    }
    named("t", ".").exits(2).says("is not written over");
    named("d", "schemas/..").exits(2).says("is not written over");
    named("t", "none/..").exits(2);
    named("schemas", ".").exits(2).says("is a folder");
    render(&lab, ("t", "${x}"), "x=1", &["--out", "."]).exits(2).says("is not written over");
    render(&lab, ("t", "${x}"), "x=[1, 1]", &["--out", "o"]).exits(2).says("has the same name");
    #[cfg(unix)]
    {
        fs::create_dir(lab.path("o")).unwrap();
        std::os::unix::fs::symlink("..", lab.path("o/up")).unwrap();
        std::os::unix::fs::symlink("../beside", lab.path("o/file")).unwrap();
        named("up/beside", "o").exits(2).says("is a link");
        named("file", "o").passes();
    }
    assert!(!lab.path("beside").exists() && lab.read("t") == "${x}");
}

#[test]
fn two_passes_give_what_one_does() {
    let lab = Lab::new();
    let template = r#"{"a": ${a}, "b": ${b}, "url": ${url}, "text": "$${c} ${raw(n)}", "n": ${n}}"#;
    let (first, second) = ("a = '${b} \"'\nurl = http://${b}/\n", "b = x\"y\nn = 5\n");
    let half = render(&lab, ("t.json", template), first, &["--keep-unknown"]).out;
    assert_eq!(
        half,
        r#"{"a": "$${b} \"", "b": ${b}, "url": "http://${b}/", "text": "$${c} ${raw(n)}", "n": ${n}}"#
    );
    let whole = render(&lab, ("t.json", template), &format!("{first}{second}"), &[]).out;
    assert_eq!(render(&lab, ("half.json", &half), second, &[]).passes().out, whole);
}

const ODD: [&str; 9] =
    ["a<b>&c", "\"q\" 'r'", "]]>", "x]", "a\\n\\", "one\ntwo\r\n\t", "é😀\u{2028}", "--", " #: "];

#[test]
fn xml_and_json_readers_get_every_value_back() {
    let lab = Lab::new();
    let xml =
        "<r a=\"${v}\" b='${v}' c=${v}><!-- it's ${v}--><t>${v}</t><t><![CDATA[${v}]>]]></t></r>";
    let json = r#"{"in": "\"${v}", "out": ${v}, ${v}: [${v}]}"#;
    for value in ODD {
        let words = ["-D", &format!("v={value}")];
        let written = render(&lab, ("t.xml", xml), "spare=1", &words).out;
        let tree = Tree::parse(&written, 10).unwrap();
        let texts: Vec<String> = tree.root().children().map(|one| one.text().into()).collect();
        assert_eq!(texts, [value.to_owned(), format!("{value}]>")], "{written}");
        assert!(
            ["a", "b", "c"].iter().all(|name| tree.root().attribute(name) == Some(value)),
            "{written}"
        );
        let read: Value =
            serde_json::from_str(&render(&lab, ("t.json.tmpl", json), "spare=1", &words).out)
                .unwrap();
        assert_eq!(
            read,
            serde_json::json!({"in": format!("\"{value}"), "out": value, value: [value]})
        );
    }
    let typed = render(
        &lab,
        ("t.json", "[${a}, ${b}, ${c}, ${a}0, {${a}: ${raw(d)}}]"),
        "a=1.5\nb=007\nc=true\nd='[1]'",
        &[],
    );
    assert_eq!(typed.out, r#"[1.5, "007", true, 1.50, {"1.5": [1]}]"#);
    render(&lab, ("t.xml", "\n<a>${v}</a>"), "v=\u{1}x", &[])
        .exits(2)
        .says("t.xml:2: error: `v` has a control");
    assert_eq!(text("<a>${v}</a>", "v=&", &["--escape", "xml"]).out, "<a>&amp;</a>");
    assert_eq!(render(&lab, ("t.xml", "${v}"), "v=&", &["--escape", "none"]).out, "&");
}

#[test]
fn yaml_gets_quotes_only_where_it_needs_them() {
    let template = "é: ${word} # it's ${lines}\nport: ${n}\nurl: http://${word}:${n}/\nland: ${no}\n\
                    odd: say \"${odd}\"\nlist: [${odd}, '${odd}', \"${odd}\", '${lines}', ${none}]\n\
                    text: |\n  ${lines}\n  end\nfolded: >-\n  ${lines}\n${raw(more)}\n";
    let dictionary = "word = a.b\nn = 80\nno = NO\nodd = x: 'y', \\z\nnone =\nmore = last: 1";
    let done = render(&Lab::new(), ("t.yml", template), dictionary, &["-D", "lines=1\n2"]);
    expect![[r#"
        é: a.b # it's 1 2
        port: 80
        url: http://a.b:80/
        land: "NO"
        odd: "say \"x: 'y', \\z\""
        list: ["x: 'y', \\z", 'x: ''y'', \z', "x: 'y', \\z", "1\n2", ""]
        text: |
          1
          2
          end
        folded: >-
          1

          2
        last: 1
    "#]]
    .assert_eq(&done.passes().out);
    let folded = render(&Lab::new(), ("t.yml", "a: >\n p${v}q"), "v=", &["-D", "v=\n1\n\n 2\n3\n"]);
    assert_eq!(folded.passes().out, "a: >\n p\n\n 1\n \n  2\n 3\n\n q");
}

#[test]
fn a_template_keeps_its_encoding_and_line_ends_however_its_dictionary_is_saved() {
    let lab = Lab::new();
    let saved = |text: &str| -> [Vec<u8>; 5] {
        let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let units: [fn(u16) -> [u8; 2]; 2] = [u16::to_le_bytes, u16::to_be_bytes];
        let [little, big] = units.map(|unit| windows.encode_utf16().flat_map(unit).collect());
        [text.into(), text.replace('\n', "\r").into(), windows.into(), little, big]
    };
    let rendered = |words: &[&str]| {
        lab.command(&[&["render", "t", "--dict", "d"], words].concat()).output().unwrap().stdout
    };
    let dictionaries = saved("# note \n\n a = é€ \t\nb = `unused` \n").into_iter().rev();
    for ((template, expected), dictionary) in
        saved("ü ${a} \n${b}").into_iter().zip(saved("ü é€ \n1\n2")).zip(dictionaries)
    {
        lab.write("t", template);
        lab.write("d", dictionary);
        assert_eq!(rendered(&["-D", "b=1\n2"]), expected);
    }
    lab.write("t", b"\xFC ${a}");
    assert_eq!(rendered(&["-D", "a=x"]), b"\xFC x");
    assert_eq!(rendered(&["--encoding", "windows-1252"]), b"\xFC \xE9\x80");
    lab.soapstone(&["render", "t", "-D", "a=é"]).exits(2).says("--encoding");
    lab.write("t", b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xFC${a}</a>");
    assert!(rendered(&[]).ends_with(b"<a>\xFC&#233;&#8364;</a>"));
}

#[test]
fn a_command_in_a_printed_listings_quotes_is_text_with_a_warning() {
    let done = text("${a} ${b}", "; as printed\na='/usr/bin/whoami'\nexport b=\"/bin/sh\"", &[]);
    assert_eq!(done.passes().says("d:2: warning").says("backticks").out, "/usr/bin/whoami /bin/sh");
    assert!(!done.err.contains("d:3"));
}

#[test]
fn a_misspelt_variable_does_not_quietly_leave_the_shared_value() {
    let with =
        |name: &str| text("${cpuTime}", &format!("cpuTime=1\nconfig (a) {{\n{name}=2\n}}"), &[]);
    with("cpu_time").exits(2).says("d:3: error: nothing uses `cpu_time`");
    with("cpuTme").exits(0).says("d:3: warning: nothing uses `cpuTme`");
    assert_eq!(with("owner").exits(0).err, "");
}

#[cfg(unix)]
#[test]
fn only_its_owner_may_read_a_file_that_holds_a_secret() {
    use std::os::unix::fs::PermissionsExt;
    let (lab, dictionary) = (Lab::new(), "secret key = k\nurl = a?${key}\nhost = h");
    let mode = |name: &str| lab.path(name).metadata().unwrap().permissions().mode() & 0o777;
    for (template, mask) in [("${host}", 0o777), ("${url}", 0o700), ("${env(A_TOKEN, t)}", 0o700)] {
        render(&lab, ("t.txt", template), dictionary, &["--out", "out"]).passes();
        assert_eq!(mode("out/t.txt"), mode("t.txt") & mask, "{template}");
    }
}
