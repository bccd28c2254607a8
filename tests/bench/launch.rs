//! Builds and runs the package in `peers`. `cargo bench -- drain storm` runs only those parts.

use std::process::{Command, ExitCode};

fn main() -> std::io::Result<ExitCode> {
    // `cargo test --all-targets` runs this too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let status = Command::new(env!("CARGO"))
        .args(["run", "--release", "--locked", "--"])
        .args(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/peers"))
        .status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
