//! Workbooks as only other programs, or attackers, write them. tests/interop has the usual ones.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::*;

fn workbook(strings: &str, rows: &str) -> Vec<u8> {
    let relation = |kind: &str, target: &str| {
        format!(
            r#"<Relationship Id="{kind}" Type="http://purl.oclc.org/ooxml/{kind}" Target="{target}"/>"#
        )
    };
    let own = relation("worksheet", "/Book/One.xml") + &relation("sharedStrings", "../text.xml");
    let parts = [
        ("_rels/.rels", format!("<all>{}</all>", relation("officeDocument", "book/main.xml"))),
        ("book/_rels/main.xml.rels", format!("<all>{own}</all>")),
        (
            "book/main.xml",
            r#"<x:workbook><x:sheet name="S" r:id="worksheet"/></x:workbook>"#.into(),
        ),
        ("text.xml", format!("<sst><si><t>a</t></si><si><t>b</t></si>{strings}</sst>")),
        (
            "book\\one.xml",
            format!(r#"<w><row><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>{rows}</w>"#),
        ),
    ];
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn read(bytes: &[u8]) -> String {
    let wanted = ["a".into(), "b".into()].into();
    match Table::from_workbook(bytes, "t.xlsx".into(), Choice::Named("s"), &wanted, 2) {
        Ok((table, _)) => table.cells.iter().collect::<Vec<_>>().join("|"),
        Err(problems) => problems.to_string(),
    }
}

#[test]
fn parts_are_found_by_their_relations_and_cells_need_no_names() {
    let rich =
        "<si><r><t>x &amp; </t></r><r><t>y_x000D_\nz_x005F_x0041_</t></r><rPh><t>no</t></rPh></si>";
    let rows = r#"<row><c t="s"><v>2</v></c><c t="inlineStr"><is><t><![CDATA[<i>]]></t></is></c></row>
        <row r="9"><c r="B9"><f>1+1</f><v>2</v></c><c r="A9" t="str"><f>""</f><v></v></c></row>"#;
    assert_eq!(read(&workbook(rich, rows)), "x & y\r\nz_x0041_|<i>||2");
}

#[test]
fn a_hostile_or_damaged_workbook_is_refused() {
    let one = "<row><c><v>1</v></c></row>";
    for (strings, rows, cause) in [
        ("", one.repeat(3), "t.xlsx:4: error: sheet `S`: this row is past the limit `samples`"),
        ("", r#"<row><c t="s"><v>7</v></c></row>"#.into(), "the cell A2 cannot be read"),
        ("", r#"<row><c r="ZZZZZZZZ2"/></row>"#.into(), "a cell of row 2 is in no column"),
        ("", "<a>".repeat(100), "nest over 64 deep"),
        ("", "x".repeat(2 << 20), "a text is over 1 MiB"),
        ("<!DOCTYPE a [<!ENTITY e SYSTEM 'text.xml'>]>", one.into(), "there is a DTD"),
        ("<si><t>&e;</t></si>", one.into(), "unrecognized entity"),
    ] {
        let said = read(&workbook(strings, &rows));
        assert!(said.contains(cause), "{said}");
    }
    let sound = workbook("", one);
    assert!(read(&sound[..sound.len() / 2]).contains("this workbook is damaged"));
    for at in 0..sound.len() {
        let mut changed = sound.clone();
        changed[at] ^= 0x55;
        let said = read(&changed);
        assert!(said == "1|" || said.contains("error:"), "{at}: {said}");
    }
}
