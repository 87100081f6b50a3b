//! `--server`: a task on a Gateway. That of `run` is shown and kept like a local session.

use clap::Args;
use http::Uri;
use soapstone_gateway::{Client, Recorder};
use soapstone_project::{Options, Project, Selection};
use soapstone_protocol::wire::{ProjectSource, RunInput, Variable};
use soapstone_protocol::{Event, Outcome, ServiceError, Trouble as Refusal};
use soapstone_report::Summary;
use soapstone_source::Documents;

use crate::exit::{Exit, Trouble, say};
use crate::run::{Run, View};
use crate::shared::ProjectArgs;

// Where on a server a task runs.
#[derive(Args)]
pub(crate) struct SpreadArgs {
    /// With --server: use this pool of Executors, in place of the project's
    #[arg(long, value_name = "NAME", requires = "server")]
    pool: Option<String>,
    /// With --server: spread it over so many Executors. The project must have no state and no wires
    #[arg(long, value_name = "N", requires = "server", value_parser = clap::value_parser!(u16).range(1..=256))]
    executors: Option<u16>,
    /// With --server: spread it over these environments, which are copies of one system
    #[arg(long, value_name = "ENV", value_delimiter = ',', requires = "server", conflicts_with_all = ["env", "executors"])]
    across: Vec<String>,
}

/// A project in each environment of its task, with what it was read from.
pub(crate) struct Parcel<'d>(Vec<(Project, Recorder<'d>, Options)>);

/// What a server refuses as wrong is bad input, like a mistake that is found here.
pub(crate) fn refused(error: ServiceError) -> Trouble {
    match error.trouble {
        Refusal::Input
        | Refusal::Unauthenticated
        | Refusal::Forbidden
        | Refusal::NotFound
        | Refusal::TooLarge => match error.message.contains(": error: ") {
            true => Trouble::Mistakes(error.message),
            false => Trouble::Usage(error.message),
        },
        _ => error.into(),
    }
}

impl SpreadArgs {
    /// The first of the copies stands for the project, in reports and in the commands that they quote.
    pub(crate) fn choose_environment(&self, project: &mut ProjectArgs) {
        project.env = project.env.take().or(self.across.first().cloned());
    }

    /// The words that run a sample again in the same place.
    pub(crate) fn words(&self) -> impl Iterator<Item = String> {
        self.pool.iter().map(|pool| format!("--pool={pool}"))
    }

    pub(crate) fn read<'d>(
        &self,
        args: &ProjectArgs,
        reader: &'d dyn Documents,
        selection: Selection,
    ) -> Result<Parcel<'d>, Trouble> {
        let (usual, location) = (args.options(selection), args.location());
        let read = |environment: Option<String>| {
            let (documents, checked) =
                (Recorder::new(reader), Options { environment, ..usual.clone() });
            let options = Options { unchecked: true, ..checked.clone() };
            // The server checks the samples. With a mistake elsewhere, all of them are shown from here.
            let project = soapstone_project::load(&location, &documents, &options)
                .or_else(|_| soapstone_project::load(&location, reader, &checked))?;
            let defines = [&project.given[..], &project.supplied].concat();
            Ok((project, documents, Options { defines, ..options }))
        };
        let others = self.across.iter().skip(1).cloned().map(Some);
        let all = [usual.environment.clone()].into_iter().chain(others).map(read);
        let parcel = Parcel(all.collect::<Result<_, Trouble>>()?);
        say(&parcel.project().warnings.to_string());
        Ok(parcel)
    }

    /// Uploads a project, starts its task, and gives the interrupt back. One that comes meanwhile
    /// only ends the wait for a server that is gone, since a task that it has taken must be aborted.
    pub(crate) async fn invoke<I: Future<Output = ()>>(
        &self,
        client: &Client,
        parcel: Parcel<'_>,
        input: RunInput,
        interrupt: I,
    ) -> Result<impl Future<Output = ()> + use<I>, Trouble> {
        let (mut interrupt, mut has_come) = (Box::pin(interrupt), false);
        let giving_up = async {
            interrupt.as_mut().await;
            has_come = true;
            client.gone().await
        };
        tokio::select! { sent = self.send(client, parcel, input) => sent?, gone = giving_up => Err(gone)? }
        Ok(async move {
            if !has_come {
                interrupt.await;
            }
        })
    }

    async fn send(
        &self,
        client: &Client,
        Parcel(parts): Parcel<'_>,
        input: RunInput,
    ) -> Result<(), Trouble> {
        let mut sources = Vec::new();
        for (project, documents, options) in parts {
            sources.push(client.upload(&project, documents, options).await.map_err(refused)?);
        }
        let project =
            sources.into_iter().map(|it| self.labelled(it)).reduce(joined).unwrap_or_default();
        let (pool, executors, across) = (self.pool.clone(), self.executors, self.across.clone());
        client.invoke(RunInput { project, pool, executors, across, ..input }).await.map_err(refused)
    }

    /// Each copy may have secrets of its own.
    fn labelled(&self, mut source: ProjectSource) -> ProjectSource {
        let environment = source.environment.clone().filter(|_| !self.across.is_empty());
        let label = |one: &mut Variable| one.environment.clone_from(&environment);
        source.define.iter_mut().chain(&mut source.secret).for_each(label);
        source
    }
}

fn joined(mut whole: ProjectSource, mut more: ProjectSource) -> ProjectSource {
    more.file.retain(|file| whole.file.iter().all(|known| known.path != file.path));
    whole.file.extend(more.file);
    whole.define.extend(more.define);
    whole.secret.extend(more.secret);
    whole
}

impl Parcel<'_> {
    pub(crate) fn project(&self) -> &Project {
        &self.0[0].0
    }

    pub(crate) fn files(&self) -> Vec<soapstone_source::Location> {
        self.0.iter().flat_map(|(project, ..)| project.files.iter().cloned()).collect()
    }
}

/// Shows `watch` a task's events until it has ended, and passes an interrupt on to it. The outer
/// error is a task that was refused after all.
pub(crate) async fn follow(
    client: &Client,
    run: &soapstone_store::Run,
    interrupt: impl Future<Output = ()>,
    watch: &mut dyn FnMut(&Event) -> Outcome<()>,
) -> Result<Outcome<()>, Trouble> {
    let (mut is_finished, mut refusal) = (false, None);
    let mut watch = |event: &Event| {
        is_finished |= matches!(event, Event::Finished { .. });
        if let Event::Refused { reason } = event {
            refusal = Some(Trouble::Usage(reason.clone()));
        }
        watch(event)
    };
    let aborting = async {
        interrupt.await;
        Err(client.abort().await)
    };
    let last_word = tokio::select! { followed = client.follow(run, &mut watch) => followed, failed = aborting => failed };
    let ended = |last_word| is_finished.then_some(()).ok_or_else(|| ServiceError::of(last_word));
    refusal.map_or_else(|| Ok(last_word.and_then(ended)), Err)
}

impl Run {
    pub(crate) async fn execute_at(&self, server: &Uri) -> Result<(Summary, Exit), Trouble> {
        let (reader, client) = (self.project.reader(), Client::new(server, self.key.read()?));
        let parcel = self.spread.read(&self.project, &reader, self.session.selection())?;
        let store = self.store()?;
        let input = self.input(parcel.project(), &store)?;
        let (mut view, interrupt) =
            View::open(&self.session.reports, &self.session.events, parcel.project())?;
        let interrupt = self.spread.invoke(&client, parcel, input, interrupt).await?;
        let run = store.run(client.task);
        let mut journal = run.journal()?;
        let mut watch = |event: &Event| {
            view.show(event);
            Ok(journal.append(event)?)
        };
        let followed = follow(&client, &run, interrupt, &mut watch).await?;
        let journalled = followed.and(journal.flush().map_err(Into::into));
        Ok(view
            .close(journalled, &store, &run, async |format| client.report(format, &run).await)
            .await)
    }
}
