//! `soapstone call`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clap::Args;
use http::{HeaderName, Method, Request, Uri};
use soapstone_arbiter::{
    Addressing, Attachment, Charset, Dialect, Direction, Matcher, Packet, Part, Sending, Spec,
};
use soapstone_contract::Node;
use soapstone_project::check_stimulus;
use soapstone_protocol::{Cause, Finding, Uuid, Verdict};
use soapstone_report::printable;
use soapstone_soap::{Tree, indented};
use soapstone_source::{Access, Limits, Location, Place, Problem, Problems, endpoint};
use soapstone_template::{Text, Values};
use soapstone_transport::{Clients, Failure, Jar, SECRET};

use crate::exit::{Done, Exit, Trouble, say};
use crate::security::SecurityArgs;
use crate::shared::{OperationArgs, assignment};

#[derive(Args)]
pub(crate) struct Call {
    #[command(flatten)]
    operation: OperationArgs,
    /// The request's fields, such as amount=5, payee.name=Ada, item[2].@id=7, note.@xsi:nil=true
    #[arg(value_name = "FIELD=VALUE", value_parser = assignment)]
    fields: Vec<(String, String)>,
    /// Where to send it. The address in the contract is never called on its own
    #[arg(long, value_name = "URL")]
    endpoint: String,
    /// A field of the SOAP header, such as auth.user=Ada
    #[arg(long, value_name = "FIELD=VALUE", value_parser = assignment)]
    header: Vec<(String, String)>,
    /// An HTTP header, such as 'X-Tenant: eu'. Other users can see arguments, so use --bearer for a token
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = http_header)]
    http_header: Vec<(HeaderName, String)>,
    /// How long the answer may take
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Send the request even if it is invalid, and do not validate the answer
    #[arg(long)]
    no_validate: bool,
    /// A binary field from a file
    #[arg(long, value_name = "FIELD=FILE", value_parser = assignment)]
    file: Vec<(String, String)>,
    /// Send binary fields as MTOM parts
    #[arg(long)]
    mtom: bool,
    /// An attachment beside the envelope, with its Content-ID
    #[arg(long, value_name = "ID=FILE", value_parser = assignment)]
    attach: Vec<(String, String)>,
    /// Save the answer's attachments in this folder, as part-1, part-2 and so on
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Add the headers of WS-Addressing: 1.0 or 2004
    #[arg(long, value_name = "VERSION", num_args = 0..=1, require_equals = true, default_missing_value = "1.0")]
    addressing: Option<Addressing>,
    /// Compress the request, and accept a compressed answer
    #[arg(long)]
    gzip: bool,
    /// Send the request in this charset
    #[arg(long)]
    charset: Option<Charset>,
    #[command(flatten)]
    security: SecurityArgs,
}

fn http_header(text: &str) -> Result<(HeaderName, String), String> {
    let (name, value) = text.split_once(':').ok_or("write NAME: VALUE")?;
    Ok((name.trim().parse().map_err(|_| "that is no name for a header")?, value.trim().to_owned()))
}

fn node(fields: &[(String, String)], place: &Place) -> Result<Node<Matcher>, Problem> {
    let mut node = Node::empty(place.clone());
    fields
        .iter()
        .try_for_each(|(path, value)| node.assign(path, Matcher::is(Text::plain(value))))?;
    Ok(node)
}

impl Call {
    pub(crate) async fn execute(self) -> Done {
        // A parser of clap would quote an address with its password.
        let address = endpoint(&self.endpoint).map_err(|cause| {
            Trouble::Usage(format!("`{}` is no endpoint: {cause}", Location::parse(&self.endpoint)))
        })?;
        let (contract, operation, messages) = self.operation.load()?;
        let (place, limits, values) =
            (Place::new("the request".into(), 0), Limits::default(), Values::default());
        let [mut request, response] =
            [Direction::Request, Direction::Response].map(|direction| Spec {
                validate: !self.no_validate,
                ..Spec::new(
                    place.clone(),
                    contract.clone(),
                    operation.clone(),
                    messages.clone(),
                    direction,
                )
            });
        let (prefixes, mut problems) =
            (Arc::new(contract.prefixes(messages.version)), Problems::default());
        let read = |path: &str| {
            std::fs::read(path)
                .map_err(|error| Trouble::Usage(format!("cannot read {path}: {error}")))
        };
        let mut fields = self.fields.clone();
        for (field, path) in &self.file {
            fields.push((field.clone(), soapstone_host::encode(&read(path)?)));
        }
        for (id, path) in &self.attach {
            request.attachments.push(Attachment {
                place: place.clone(),
                id: Text::plain(id),
                content: Some(read(path)?.into()),
                media: None,
                size: None,
            });
        }
        request.body = Some(contract.bind_body(
            &messages.input,
            node(&fields, &place)?,
            &prefixes,
            &mut problems,
        ));
        request.header = Some(contract.bind(
            "Header",
            &messages.input.header,
            node(&self.header, &place)?,
            &prefixes,
            &mut problems,
        ));
        request.http_headers = self
            .http_header
            .iter()
            .map(|(name, value)| (name.clone(), Matcher::is(Text::plain(value))))
            .collect();
        if problems.errors() == 0 {
            check_stimulus(&request, limits, &mut problems);
        }
        if problems.errors() > 0 {
            return Err(problems.into());
        }
        let Self { addressing, mtom, gzip, .. } = self;
        let dialect = Arc::new(Dialect {
            security: self.security.load()?,
            addressing,
            mtom,
            gzip,
            charset: self.charset.clone(),
            routes: None,
        });
        let (id, to) = (Uuid::new_v4().to_string(), address.to_string());
        let sending =
            Sending { now: SystemTime::now(), id: &id, to: &to, reply_to: None, request: None };
        let packet = request.pack(&dialect, messages.version, &values, &sending);
        let mut access = self.operation.contract.access.load()?;
        access.patience = Some(Access::patience_for(self.timeout));
        let clients = Clients::new([access.into()].into_iter(), None);
        let finding =
            match self.send(&clients, &address, packet.map_err(Trouble::Usage)?, limits).await {
                Err(finding) => Some(finding),
                Ok(answer) => {
                    let answer = Packet { arrival: Some((dialect, SystemTime::now())), ..answer };
                    let secrets = answer
                        .headers
                        .get_all(SECRET)
                        .iter()
                        .filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
                    print(
                        &secrets
                            .filter(|secret| secret.len() >= 4)
                            .fold(answer.text(limits), |text, secret| text.replace(secret, "***")),
                        limits,
                    )?;
                    let judgement = answer.open(limits, |opened| {
                        opened.iter().try_for_each(|opened| self.save(opened.parts))?;
                        Ok::<_, Trouble>(response.judge(
                            &answer,
                            opened.as_ref().copied(),
                            messages.version,
                            &values,
                        ))
                    })?;
                    judgement.note.inspect(|note| say(&format!("note: the answer {note}")));
                    judgement.finding
                }
            };
        let Some(finding) = finding else { return Ok(Exit::Passed) };
        say(&format!("the service {}", finding.summary));
        finding
            .mismatches
            .iter()
            .for_each(|m| say(&format!("  {}: {}", m.path, m.rule.as_ref().unwrap_or(&m.actual))));
        Ok(if finding.cause.verdict() == Verdict::Fail { Exit::Failed } else { Exit::Undecided })
    }

    /// No file is written over.
    fn save(&self, parts: &[Part]) -> Result<(), Trouble> {
        for (at, part) in parts.iter().enumerate() {
            let Some(folder) = &self.save else { break };
            let path = folder.join(format!("part-{}", at + 1));
            soapstone_store::write_new([(path.clone(), &part.content)])?;
            say(&format!("saved the attachment {} as {}", part.id, path.display()));
        }
        Ok(())
    }

    async fn send(
        &self,
        clients: &Clients,
        address: &Uri,
        packet: Packet,
        limits: Limits,
    ) -> Result<Packet, Finding> {
        clients.prepare(0).await.map_err(|failure| failure.finding(address))?;
        let mut request = Request::new(packet.body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (Method::POST, address.clone(), packet.headers);
        let answer = tokio::time::timeout(
            self.timeout,
            clients.send(0, request, Some(Jar::default()), limits.message),
        )
        .await;
        let answer = answer.map_err(|_| {
            Cause::NoAnswer.because(format!("did not answer within {:?}", self.timeout))
        })?;
        answer.map(Packet::from).map_err(|failure: Failure| failure.finding(address))
    }
}

/// Prints an answer. A terminal gets nothing in it that it would act on.
fn print(text: &str, limits: Limits) -> std::io::Result<()> {
    let mut out = crate::output::plain();
    let text =
        Tree::parse(text, limits.depth).map_or_else(|_| text.to_owned(), |tree| indented(&tree));
    match std::io::stdout().is_terminal() {
        true => text.lines().try_for_each(|line| writeln!(out, "{}", printable(line))),
        false => out.write_all(text.as_bytes()),
    }
}
