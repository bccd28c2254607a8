//! A server or a cluster that no other test uses, so that it can be crashed.

use std::{path::Path, process::Command};

use crate::disk::Disk;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/server");

pub struct OwnServer {
    pub url: String,
    pub disk: Disk,
    folder: tempfile::TempDir,
}

impl OwnServer {
    pub fn start(name: &str) -> Self {
        let (disk, folder) = (Disk::new(), tempfile::tempdir().unwrap());
        let mut server = Self { url: String::new(), disk, folder };
        let started = server.script(&["start", name], server.folder.path()).output().unwrap();
        assert!(started.status.success(), "{started:?}");
        server.url = String::from_utf8(started.stdout).unwrap().trim().into();
        server
    }

    /// Runs a verb of `tests/server` on the server, or on one node of a cluster.
    pub async fn undergo(&self, verb: &str, node: Option<usize>) {
        let node = node.map(|node| node.to_string()).unwrap_or_default();
        let command = self.script(&[verb], &self.folder.path().join(node));
        let ended = tokio::process::Command::from(command).output().await.unwrap();
        assert!(ended.status.success(), "{verb}: {ended:?}");
    }

    fn script(&self, arguments: &[&str], folder: &Path) -> Command {
        let mut command = Command::new(SCRIPT);
        command.args(arguments).arg(folder).envs(self.disk.environment());
        command
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        drop(self.script(&["stop"], self.folder.path()).status());
    }
}
