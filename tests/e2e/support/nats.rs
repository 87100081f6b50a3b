//! A real `nats-server` beside a lab.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use soapstone_bank::Reserved;

use super::{Lab, eventually};

/// Whether all the tests' services are to use NATS, as `.ci/run` has them do in a second pass.
pub(crate) fn is_default() -> bool {
    std::env::var_os("SOAPSTONE_TEST_NATS").is_some()
}

pub(crate) struct Nats {
    folder: PathBuf,
    reserved: Reserved,
    /// What makes it one of a cluster.
    words: Vec<String>,
    child: Mutex<Option<Child>>,
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Nats {
    fn started(folder: PathBuf, words: Vec<String>) -> Self {
        let reserved = Reserved::any().unwrap();
        let nats = Self { folder, reserved, words, child: Mutex::default() };
        nats.start();
        nats
    }

    pub(crate) fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.reserved.port)
    }

    pub(crate) fn start(&self) {
        let port = self.reserved.port;
        let mut command = Command::new("nats-server");
        command.args(["--jetstream", "--addr", "127.0.0.1", "--port", &port.to_string()]);
        command.args(&self.words);
        let child = command.arg("--store_dir").arg(&self.folder).stderr(Stdio::null()).spawn();
        *self.child.lock().unwrap() = Some(child.expect("nats-server is not on the PATH"));
        eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    }

    pub(crate) fn kill(&self) {
        self.child.lock().unwrap().take().map(|mut child| child.kill().and_then(|()| child.wait()));
    }
}

impl Lab {
    /// It starts when it is first asked for, and keeps its files among those of the services.
    pub(crate) fn nats(&self) -> &Nats {
        self.nats.get_or_init(|| Nats::started(self.path(".soapstone/nats"), Vec::new()))
    }

    pub(crate) fn nats_cluster(&mut self) -> [Nats; 3] {
        let routes = [(); 3].map(|()| format!("nats://127.0.0.1:{}", self.port()));
        std::array::from_fn(|at| {
            let (own, all) = (&routes[at], routes.join(","));
            let words = format!("--name {at} --cluster_name test --cluster {own} --routes {all}");
            let words = words.split(' ').map(String::from).collect();
            Nats::started(self.path(&format!("nats-{at}")), words)
        })
    }
}
