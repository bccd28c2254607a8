//! A disk that can be made full, for the programs that are started with its environment.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
};

pub struct Disk(tempfile::TempDir);

impl Disk {
    pub fn new() -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        // PostgreSQL runs as another user.
        fs::set_permissions(disk.0.path(), Permissions::from_mode(0o755)).unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/faults/full_disk.c");
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(disk.library());
        assert!(compile.status().unwrap().success());
        disk
    }

    pub fn environment(&self) -> [(&'static str, PathBuf); 2] {
        [("LD_PRELOAD", self.library()), ("FULL_DISK_FLAG", self.flag())]
    }

    pub fn fill(&self) {
        fs::write(self.flag(), "").unwrap();
    }

    pub fn free(&self) {
        fs::remove_file(self.flag()).unwrap();
    }

    fn library(&self) -> PathBuf {
        self.0.path().join("full_disk.so")
    }

    fn flag(&self) -> PathBuf {
        self.0.path().join("full")
    }
}
