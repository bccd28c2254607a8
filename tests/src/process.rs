use std::process::Stdio;

use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

/// A child that is killed when it is dropped.
pub struct Process {
    pub child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output }
    }

    /// What follows `marker` on the next line that has it. `None` if the process ends first.
    pub async fn after(&mut self, marker: &str) -> Option<String> {
        loop {
            if let Some((_, rest)) = self.output.next_line().await.unwrap()?.split_once(marker) {
                return Some(rest.to_owned());
            }
        }
    }

    /// Sends SIGKILL, and waits for the end.
    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }
}
