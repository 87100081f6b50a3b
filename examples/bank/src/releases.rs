//! [`Releases`]: the versions that the services come in, for the matrix and the hub.
//!
//! accounts 1.1 adds `hasAccount`, and 2.0 renames the answer `ok` of `debit` to `debited`. gate 2.0
//! reads either name. atm 1.1 refuses a withdrawal of nothing. So gate 1.0 fails with accounts 2.0.

use crate::{FILES, SERVICES, position};

/// For each of the services, oldest first.
const VERSIONS: [&[&str]; 3] = [&["1.0", "1.1"], &["1.0", "2.0"], &["1.0", "1.1", "2.0"]];

/// What accounts 1.1 puts into its contract, each before the text beside it.
const HAS_ACCOUNT: [(&str, &str); 4] = [
    (
        "    </xs:schema>",
        r#"      <xs:element name="hasAccount">
        <xs:complexType><xs:sequence>
          <xs:element name="account" type="t:Account"/>
        </xs:sequence></xs:complexType>
      </xs:element>
      <xs:element name="hasAccountResponse">
        <xs:complexType><xs:sequence>
          <xs:element name="known" type="xs:boolean"/>
        </xs:sequence></xs:complexType>
      </xs:element>
"#,
    ),
    (
        "  <portType",
        r#"  <message name="hasAccount"><part name="body" element="tns:hasAccount"/></message>
  <message name="hasAccountResponse"><part name="body" element="tns:hasAccountResponse"/></message>
"#,
    ),
    (
        "  </portType>",
        r#"    <operation name="hasAccount">
      <input message="tns:hasAccount"/>
      <output message="tns:hasAccountResponse"/>
    </operation>
"#,
    ),
    (
        "  </binding>",
        r#"    <operation name="hasAccount">
      <soap:operation soapAction="hasAccount"/>
      <input><soap:body use="literal"/></input>
      <output><soap:body use="literal"/></output>
    </operation>
"#,
    ),
];

/// A version of each service. By default they are the oldest.
#[derive(Debug, Clone, Copy, Default)]
pub struct Releases([usize; 3]);

impl Releases {
    pub fn with(mut self, service: &str, version: &str) -> Result<Self, String> {
        let at = position(&SERVICES, service)?;
        self.0[at] = VERSIONS[at].iter().position(|known| *known == version).ok_or_else(|| {
            format!("{service} has no version `{version}`; it has {}", VERSIONS[at].join(", "))
        })?;
        Ok(self)
    }

    pub(crate) fn refuses_nothing(self) -> bool {
        self.0[0] >= 1
    }

    pub(crate) fn reads_debited(self) -> bool {
        self.0[1] >= 1
    }

    pub(crate) fn knows_has_account(self) -> bool {
        self.0[2] >= 1
    }

    /// What accounts calls the field that says whether a debit was made.
    pub(crate) fn debit_flag(self) -> &'static str {
        if self.0[2] >= 2 { "debited" } else { "ok" }
    }

    /// The bank's project by path, with the contracts and the scenarios of these versions.
    pub fn files(self) -> Vec<(&'static str, String)> {
        FILES.iter().map(|(path, text)| (*path, self.file(path, text))).collect()
    }

    fn file(self, path: &str, text: &str) -> String {
        let flag = self.debit_flag();
        match path {
            "wsdl/accounts.wsdl" if self.knows_has_account() => {
                let renamed = text.replace(r#"name="ok""#, &format!(r#"name="{flag}""#));
                HAS_ACCOUNT.iter().fold(renamed, |text, (before, added)| {
                    text.replacen(before, &format!("{added}{before}"), 1)
                })
            }
            "soapstone.yaml" => text.replace("{ok: ", &format!("{{{flag}: ")),
            _ => text.to_owned(),
        }
    }
}
