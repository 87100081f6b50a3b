//! What each of the Gateway's operations does.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use opentelemetry::Context;
use opentelemetry::context::FutureExt;
use opentelemetry::trace::SpanKind;
use serde_json::json;
use soapstone_host::{
    Call, Opened, blocking, decode, encode, schema_violations, span_below, traceparent,
};
use soapstone_protocol::wire::{Counts, File, Head, RUN_METHOD, RunInput};
use soapstone_protocol::{Locator, Outcome, ServiceError, Trouble, Uuid};
use tokio::time::timeout;

use crate::Served;
use crate::matrix::MATRIX_METHOD;
use crate::messages::{
    Content, Empty, Invocation, Invoked, Methods, ReportQuery, TaskAnswer, TaskQuery, Tasks,
    Uploaded, Usage, UsageQuery,
};
use crate::spread::{self, Checked};
use crate::tasks::{Input, Recipe, Record, State, Task, Tenant};
use crate::usage::month;

impl TaskQuery {
    fn patience(&self) -> Duration {
        Duration::from_secs(self.wait.unwrap_or(0).into())
    }
}

impl Served {
    fn task(&self, task_id: &str, call: &Call) -> Outcome<Task> {
        self.tenant(&call.caller.tenant)?.task(task_id)
    }

    pub(crate) async fn upload(&self, input: Content, call: &Call) -> Outcome<Uploaded> {
        let content = blocking(move || decode(&input.content)).await?;
        Ok(Uploaded { file_id: self.station.upload(&call.caller, content.into(), None).await?.0 })
    }

    /// Checks a project, and gives it as the other services are to have it, with its name and its
    /// number of samples.
    async fn prepare(
        &self,
        mut run: RunInput,
        checked: Option<Opened>,
        call: &Call,
    ) -> Outcome<(RunInput, String, u64)> {
        run.checked_jobs()?;
        self.station.gather(&call.caller.tenant, &run.project).await?;
        let library = self.station.library(&call.caller.tenant)?.guarded();
        let Checked { projects, fetched, samples } =
            spread::check(&library, &mut run, checked, &call.caller).await?;
        let project = &projects[0];
        let changed = run.strategy.iter().flat_map(|strategy| &strategy.changed).chain(&run.fixed);
        project
            .check_components(&changed.cloned().collect::<Vec<_>>())
            .map_err(ServiceError::input)?;
        match run.resume.as_ref().map(|earlier| self.task(earlier, call)).transpose()? {
            Some(earlier) if !earlier.borrow().has_ended() => {
                return Err(ServiceError::input("the task to resume has not ended"));
            }
            None if !run.fixed.is_empty() => {
                return Err(ServiceError::input("`fixed` needs a task to `resume`"));
            }
            _ => {}
        }
        // A contract that changed during the run would give each service another project.
        for (file, content) in fetched {
            let id = self.station.upload(&call.caller, content.into(), None).await?;
            run.project.file.push(File { id: Some(id.0), ..file });
        }
        let source = &mut run.project;
        source.file.retain(|file| {
            projects
                .iter()
                .flat_map(|project| &project.files)
                .any(|read| read.key() == soapstone_source::Location::parse(&file.path).key())
        });
        source.secret.extend(source.define.extract_if(.., |one| {
            projects.iter().any(|project| project.keeps_secret(&one.name, &one.value))
        }));
        Ok((run, project.name.clone(), samples))
    }

    async fn document(&self, method: &str, id: Locator, tenant: &Tenant) -> Outcome<Input> {
        let schema = self.methods.find(method).await?.1.input_schema.clone();
        self.station.file(&tenant.name, &id).await?;
        let document = tenant.store.files().read(&id).map_err(|_| {
            Trouble::NotFound.because(format!("no file with the id {id} has been uploaded"))
        })?;
        let violations = tokio::task::spawn_blocking(move || schema_violations(&schema, &document))
            .await
            .map_err(ServiceError::of)??;
        match violations.is_empty() {
            true => Ok(Input::Document(id)),
            false => Err(ServiceError::input(format!(
                "the document is not valid for this method: {}",
                violations.join("; ")
            ))),
        }
    }

    fn admit(&self, tenant: &Tenant, call: &Call, samples: u64) -> Outcome<()> {
        let open: usize = self.tenants.all().iter().map(|tenant| tenant.open.borrow().len()).sum();
        if open >= self.room {
            return Err(Trouble::Busy
                .because(format!("the queue is full, with {open} tasks; try again later")));
        }
        tenant.admit(call.caller.quota, samples)
    }

    pub(crate) async fn invoke(
        self: &Rc<Self>,
        input: Invocation,
        call: &Call,
    ) -> Outcome<Invoked> {
        self.take(input, None, call).await
    }

    /// `checked` is its project, if a guarded library has checked that already.
    pub(crate) async fn take(
        self: &Rc<Self>,
        input: Invocation,
        checked: Option<Opened>,
        call: &Call,
    ) -> Outcome<Invoked> {
        let (tenant, id) = (
            self.tenant(&call.caller.tenant)?,
            input.task_id.as_deref().map_or_else(Uuid::now_v7, Head::session),
        );
        let task_id = id.urn().to_string();
        let plain =
            input.run.clone().map(|run| RunInput { project: run.project.without_secrets(), ..run });
        let digest = match &input.matrix {
            Some(matrix) => soapstone_store::content_key(&(&input.method_id, matrix)),
            None => soapstone_store::content_key(&(&input.method_id, plain, &input.document)),
        };
        let is_known = async || {
            // The same invocation may be on its way to the back end, and may not arrive.
            while tenant.unstored.borrow().contains(&id) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            match tenant.task(&task_id) {
                Ok(task) if task.borrow().digest != digest => {
                    Err(ServiceError::input("a task with this id was invoked with other input"))
                }
                found => Ok(found.is_ok()),
            }
        };
        let undertaken = Invoked {
            req_status: "undertake".into(),
            task_id: Some(task_id.clone()),
            req_decline_msg: Vec::new(),
        };
        if is_known().await? {
            return Ok(undertaken);
        }
        self.admit(&tenant, call, 0)?;
        let usual = if input.matrix.is_some() { MATRIX_METHOD } else { RUN_METHOD };
        let method = input.method_id.unwrap_or_else(|| usual.into());
        let (input, name, samples) = match (method == RUN_METHOD, input.run, input.document) {
            _ if method == MATRIX_METHOD => {
                let lacking =
                    || ServiceError::input(format!("the method {method} takes a `matrix`"));
                let matrix = input.matrix.ok_or_else(lacking)?;
                let (name, instances) = self.check_matrix(&tenant, &matrix).await?;
                (Input::Matrix(matrix.into()), name, instances)
            }
            (true, Some(run), _) => self
                .prepare(run, checked, call)
                .await
                .map(|(run, name, samples)| (Input::Run(run.into()), name, samples))?,
            (true, None, _) => {
                return Err(ServiceError::input(format!("the method {RUN_METHOD} takes a `run`")));
            }
            (false, _, Some(document)) => {
                (self.document(&method, Locator(document), &tenant).await?, method.clone(), 0)
            }
            (false, _, None) => {
                return Err(self
                    .methods
                    .find(&method)
                    .await
                    .err()
                    .unwrap_or(ServiceError::input("an outside method takes a `document`")));
            }
        };
        let restored = self.restored().await?;
        // Others may have come while this one was checked.
        if is_known().await? {
            return Ok(undertaken);
        }
        self.admit(&tenant, call, samples)?;
        let context = span_below(&call.trace, "task", SpanKind::Server, &tenant.name, id);
        let (stored, environment, recipe) = match input.clone() {
            Input::Run(run) => {
                let recipe = Recipe::of(&run);
                let (environment, project) =
                    (run.project.environment.clone(), run.project.without_secrets());
                (Input::Run(Box::new(RunInput { project, ..*run })), environment, Some(recipe))
            }
            document => (document, None, None),
        };
        let record = Record {
            id,
            method,
            name,
            environment,
            state: State::Queued,
            created: SystemTime::now(),
            turn: 0,
            driver: None,
            restored,
            seconds: 0.0,
            counts: Counts { skipped: samples, ..Counts::default() },
            input: Some(stored),
            digest: digest.clone(),
            has_secrets: matches!(&input, Input::Run(run) if run.project.has_secrets()),
            is_aborted: false,
            reply_to: call.reply_to.clone(),
            traceparent: traceparent(&context),
            outcome: None,
            reports: Vec::new(),
        };
        self.queue(&tenant, record, recipe, (input, context)).await?;
        is_known().await.map(|_| undertaken)
    }

    /// Makes a new task safe, and queues it. One that another replica took first stays as it is.
    async fn queue(
        &self,
        tenant: &Tenant,
        record: Record,
        recipe: Option<Recipe>,
        (input, context): (Input, Context),
    ) -> Outcome<()> {
        let id = record.id;
        // It counts against the quotas from now on.
        tenant.note(record.clone());
        tenant.unstored.borrow_mut().insert(id);
        tenant.fresh.borrow_mut().insert(id, (input.clone(), context.clone()));
        let created = async {
            self.seal(tenant, &record, &input).await?;
            if let Some(recipe) = &recipe {
                tenant.keep_recipe(id, recipe).await?;
            }
            tenant.create(&record).await
        };
        let created = created.await;
        tenant.unstored.borrow_mut().remove(&id);
        if created != Ok(true) {
            tenant.fresh.borrow_mut().remove(&id);
            let other = tenant.store.record(&format!("task/{id}"));
            match &other {
                Ok(Some(other)) => tenant.note(Record::clone(other)),
                _ => drop(tenant.open.borrow_mut().remove(&id)),
            }
            created?;
            other?;
            return tenant.backend.catch_up().await;
        }
        let fields = json!({"tenant": tenant.name, "task": id, "method": record.method});
        async { self.station.log("info", "task queued", fields) }.with_context(context).await;
        // A task that cannot be queued now is safe all the same, and is queued later.
        tenant.enqueue(id).await.ok();
        self.queued.notify_one();
        Ok(())
    }

    pub(crate) async fn status(&self, query: TaskQuery, call: &Call) -> Outcome<TaskAnswer> {
        let task = self.task(&query.task_id, call)?;
        if !task.borrow().has_ended() {
            timeout(query.patience(), task.subscribe().changed()).await.ok();
        }
        Ok(TaskAnswer { outcome: None, ..task.borrow().answer() })
    }

    pub(crate) async fn outcome(&self, query: TaskQuery, call: &Call) -> Outcome<TaskAnswer> {
        let task = self.task(&query.task_id, call)?;
        drop(timeout(query.patience(), task.subscribe().wait_for(Record::has_ended)).await);
        Ok(task.borrow().answer())
    }

    pub(crate) async fn report(&self, query: ReportQuery, call: &Call) -> Outcome<Content> {
        let record = self.task(&query.task_id, call)?.borrow().clone();
        let report = record.report(&query.format)?;
        let content = self.station.blob(&call.caller.tenant, record.id, report).await?;
        blocking(move || Ok(Content { content: encode(&content) })).await
    }

    pub(crate) async fn abort(&self, query: TaskQuery, call: &Call) -> Outcome<TaskAnswer> {
        let task = self.task(&query.task_id, call)?;
        if !task.borrow().has_ended() {
            let tenant = self.tenant(&call.caller.tenant)?;
            let abort = |record: &mut Record| !std::mem::replace(&mut record.is_aborted, true);
            if tenant.change(&task, abort).await?.is_some_and(|record| record.is_queued()) {
                self.end_unbegun(&tenant, &task).await;
            }
        }
        Ok(TaskAnswer { outcome: None, ..task.borrow().answer() })
    }

    pub(crate) async fn tasks(&self, _: Empty, call: &Call) -> Outcome<Tasks> {
        let tenant = self.tenant(&call.caller.tenant)?;
        let list = tenant.list().await?;
        Ok(Tasks { task: list.iter().map(|stored| tenant.current(stored).answer().task).collect() })
    }

    pub(crate) async fn methods(&self, _: Empty, _: &Call) -> Outcome<Methods> {
        Ok(Methods { method: self.methods.list().await })
    }

    pub(crate) async fn usage(&self, query: UsageQuery, call: &Call) -> Outcome<Usage> {
        let (tenant, month) = (
            self.tenant(&call.caller.tenant)?,
            query.month.unwrap_or_else(|| month(SystemTime::now())),
        );
        let used = tenant.used(month.get(..7).unwrap_or(&month))?;
        Ok(Usage {
            month,
            tasks: used.tasks,
            samples: used.samples,
            seconds: used.seconds,
            bytes: self.station.stored_bytes(&tenant.name).await?,
        })
    }
}
