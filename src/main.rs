//! The `soapstone` executable. Each command has a file, which only joins the crates together.

mod access;
mod affected;
mod backup;
mod blocks;
mod call;
mod check;
mod completions;
mod demo;
mod derive;
mod describe;
mod dict;
mod diff;
mod events;
mod exit;
mod explore;
mod export;
mod generate;
mod generated;
mod health;
mod hooks;
mod hub;
mod import;
mod init;
mod keys;
mod load;
mod lsp;
mod manual;
mod matrix;
mod matrix_plan;
mod matrix_report;
mod matrix_run;
mod matrix_server;
mod matrix_simulate;
mod matrix_worker;
mod mock;
mod nats;
mod output;
mod record;
mod remote;
mod render;
mod report;
mod report_file;
mod run;
mod sample;
mod schedule;
mod security;
mod serve;
mod shared;
mod shrink;
mod signals;
mod staging;
mod trend;
mod usage;
mod validate;
mod written;

use std::pin::Pin;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use soapstone_source::Limits;
use tokio::runtime::LocalOptions;

use exit::{Done, Exit, Trouble};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Tests architectures of SOAP services, and names the one at fault.
#[derive(Parser)]
// Only the chosen command's options are built. A doc comment on a struct of them would replace its line here.
#[command(version, after_help = exit::HELP, defer = true)]
enum Command {
    /// Start the example bank with a planted fault, test it, and show the blame
    Demo(Box<demo::Demo>),
    /// Run a project's samples
    Run(Box<run::Run>),
    /// Replay a project's samples at a rate or with a number of users, and name the slow service
    Load(Box<load::Load>),
    /// Find every mistake in a project; nothing is sent or executed
    Check(Box<check::Check>),
    /// Fill in any text file from a dictionary, once for each of its blocks
    Render(Box<render::Render>),
    /// Write a project for a contract, with generated tests
    Init(Box<init::Init>),
    /// Generate tests from a project's contracts and state machines
    Generate(Box<generate::Generate>),
    /// Sit on the wires, and write scenarios from the traffic
    Record(Box<record::Record>),
    /// Serve a contract, or a project's virtual components
    Mock(Box<mock::Mock>),
    /// Convert another tool's project
    Import(Box<import::Import>),
    /// Write a project as XML models: composites, a test suite definition and a test suite
    Export(export::Export),
    /// Show an earlier run again, or the messages of one of its samples
    Report(report::Report),
    /// Chart performance by commit, and name the commit and the service that slowed it
    Trend(Box<trend::Trend>),
    /// Build, test and measure each commit, with Git's hooks
    Hooks(hooks::Hooks),
    /// Test which versions of components work together
    #[command(subcommand)]
    Matrix(Box<matrix::Matrix>),
    /// Share versions, tests and results between teams, and ask whether a release may be deployed
    Hub(Box<hub::Hub>),
    /// List a contract's services and operations
    Describe(describe::Describe),
    /// Print a valid request for an operation
    Sample(sample::Sample),
    /// Call one operation, with no project
    Call(Box<call::Call>),
    /// Check a document or an envelope against an XSD or a WSDL
    Validate(validate::Validate),
    /// Say what changed between two contracts: exit 1 if it breaks clients
    Diff(Box<diff::Compare>),
    /// Use the Scheduler alone: each line of JSON on standard input gets one back
    Schedule(schedule::Schedule),
    /// Serve an editor as the language server for project files
    Lsp(lsp::Lsp),
    /// Serve the Gateway and the other services, together or one by one
    Serve(Box<serve::Serve>),
    /// Make and remove API keys, and set quotas
    Keys(keys::Keys),
    /// Save all that the services keep, in NATS or in their folder, to one file
    Backup(backup::Backup),
    /// Fill an empty NATS, or an empty folder, from such a file
    Restore(backup::Backup),
    /// Ask a service whether it is up: exit 0 if so, and 1 if not
    Health(health::Health),
    /// Print the script that completes commands, options and paths in a shell
    Completions(completions::Completions),
    /// Print a manual page, or write them all
    Manual(manual::Manual),
}

impl Command {
    fn execute(self) -> Done {
        match self {
            Self::Demo(demo) => on_runtime(demo.execute()),
            Self::Run(run) => on_runtime(run.execute()),
            Self::Load(load) => on_runtime(load.execute()),
            Self::Check(check) if check.dict.is_given() => on_runtime(check.execute_each()),
            Self::Check(check) => check.execute(),
            Self::Render(render) => on_runtime(render.execute()),
            Self::Init(init) => on_runtime(init.execute()),
            Self::Generate(generate) => on_runtime(generate.execute()),
            Self::Record(record) => on_runtime(record.execute()),
            Self::Mock(mock) => on_runtime(mock.execute()),
            Self::Import(import) => on_runtime(import.execute()),
            Self::Export(export) => export.execute(),
            Self::Report(report) => on_runtime(report.execute()),
            Self::Hooks(hooks) => on_runtime(hooks.execute()),
            Self::Hub(hub) => on_runtime(hub.execute()),
            Self::Trend(trend) => on_runtime(trend.execute()),
            Self::Matrix(matrix) => matrix.execute(),
            Self::Describe(describe) => describe.execute(),
            Self::Sample(sample) => sample.execute(),
            Self::Call(call) => on_runtime(call.execute()),
            Self::Validate(validate) => validate.execute(),
            Self::Diff(diff) => diff.execute(),
            Self::Schedule(schedule) => schedule.execute(),
            Self::Lsp(lsp) => lsp.execute(),
            Self::Serve(serve) => on_runtime(serve.execute()),
            Self::Keys(keys) => keys.execute(),
            Self::Backup(backup) => on_runtime(backup.execute(false)),
            Self::Restore(backup) => on_runtime(backup.execute(true)),
            Self::Completions(completions) => completions.execute(Self::command()),
            Self::Manual(manual) => manual.execute(Self::command()),
            Self::Health(health) => on_runtime(health.execute()),
        }
    }
}

/// All tasks are in one queue. With a `LocalSet`, or with the command outside that queue, each step
/// from one task to the next would cost a system call.
fn on_runtime(command: impl Future<Output = Done> + 'static) -> Done {
    let judges = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().max_blocking_threads(judges).thread_stack_size(Limits::STACK);
    let runtime = builder.build_local(LocalOptions::default())?;
    let command: Pin<Box<dyn Future<Output = Done>>> = Box::pin(command);
    let done = runtime.block_on(runtime.spawn_local(command));
    // A name lookup that hangs must not keep the process from ending.
    runtime.shutdown_background();
    done.unwrap_or(Ok(Exit::Undecided))
}

fn start() -> Done {
    #[cfg(unix)]
    signals::outlive_file_limit().ok();
    match Command::try_parse() {
        Ok(command) => command.execute(),
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => {
            output::note(help.print());
            Ok(Exit::Passed)
        }
    }
}

fn main() -> ExitCode {
    // Even reading the command line is left to it, since Windows gives this thread only 1 MiB.
    let thread = std::thread::Builder::new().stack_size(Limits::STACK).spawn(start);
    let done = thread
        .map_err(Trouble::from)
        .and_then(|thread| thread.join().unwrap_or(Ok(Exit::Undecided)));
    ExitCode::from(output::close(done.unwrap_or_else(Trouble::report)) as u8)
}
