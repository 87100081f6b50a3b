//! `soapstone run --server`: a session on a Gateway, shown and kept like a local one.

use http::Uri;
use soapstone_gateway::{Client, Recorder};
use soapstone_project::Options;
use soapstone_protocol::wire::RunInput;
use soapstone_protocol::{Event, ServiceError, Trouble as Refusal};
use soapstone_report::Summary;

use crate::exit::{Exit, Trouble, say};
use crate::run::{Run, View};

/// What a server refuses as wrong is bad input, like a mistake that is found here.
fn refused(error: ServiceError) -> Trouble {
    match error.trouble {
        Refusal::Server | Refusal::Busy => error.into(),
        _ if error.message.contains(": error: ") => Trouble::Mistakes(error.message),
        _ => Trouble::Usage(error.message),
    }
}

impl Run {
    pub(crate) async fn execute_at(&self, server: &Uri) -> Result<(Summary, Exit), Trouble> {
        let (reader, client) = (self.project.reader(), Client::new(server, self.key.read()?));
        let (documents, mut options) = (
            Recorder::new(&reader),
            Options { unchecked: true, ..self.project.options(self.session.selection()) },
        );
        // The server checks the samples. With a mistake elsewhere, all of them are shown from here.
        let project = soapstone_project::load(&self.project.location(), &documents, &options);
        let project = project.or_else(|_| self.project.load(self.session.selection()))?;
        say(&project.warnings.to_string());
        options.defines = [&project.given[..], &project.supplied].concat();
        let store = self.store()?;
        let input = self.input(&project, &store)?;
        let (mut view, interrupt) =
            View::open(&self.session.reports, &self.session.events, &project)?;
        let input = RunInput {
            project: client.upload(&project, documents, options).await.map_err(refused)?,
            ..input
        };
        client.invoke(input).await.map_err(refused)?;
        let run = store.run(client.task);
        let (mut journal, mut is_finished) = (run.journal()?, false);
        let mut watch = |event: &Event| {
            view.show(event);
            is_finished |= matches!(event, Event::Finished { .. });
            Ok(journal.append(event)?)
        };
        let aborting = async {
            interrupt.await;
            client.abort().await?;
            std::future::pending().await
        };
        let followed = tokio::select! { followed = client.follow(&run, &mut watch) => followed, failed = aborting => failed };
        let followed = followed.and_then(|last_word| {
            is_finished.then_some(()).ok_or_else(|| ServiceError::of(last_word))
        });
        let journalled = followed.and(journal.flush().map_err(Into::into));
        Ok(view
            .close(journalled, &store, &run, async |format| client.report(format, &run).await)
            .await)
    }
}
