//! Imports inside the core point down only, and name the module that defines an item.

use std::{collections::BTreeSet, fs, path::Path};

/// From the bottom up. A module may import only those before it.
const ORDER: &[&str] = &[
    "testing",
    "error",
    "hash",
    "time",
    "identity",
    "fingerprint",
    "codec",
    "classify",
    "keyring",
    "schema",
    "group",
    "engine",
    "outcome",
    "observe",
    "http",
    "tx",
    "sql",
    "schemas",
    "store",
    "stored",
    "admission",
    "operation",
    "nonce",
    "entity",
    "external",
    "maintenance",
    "claims",
    "tables",
    "kit",
    "lib",
];

fn code_in(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code_in(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The first name of each path that follows `crate::`, also inside braces.
fn imports(code: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for after in code.split("crate::").skip(1) {
        let (mut depth, mut starts_a_path) = (0, true);
        for token in after.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
            let word = token.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
            if starts_a_path && !word.is_empty() {
                starts_a_path = false;
                // An exported macro lives at the crate's root.
                names.extend(Some(word.to_owned()).filter(|_| !token.ends_with('!')));
            }
            depth += i32::from(token.ends_with('{')) - i32::from(token.ends_with('}'));
            starts_a_path |= depth == 1 && token.ends_with(',');
            if depth == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn imports_are_read_from_paths_and_groups() {
    let code = "use crate::{a::{B, c}, d::E}; crate::f::g(); crate::h!(); use crate::I;";
    assert_eq!(Vec::from_iter(imports(code)), ["I", "a", "d", "f"]);
}

#[test]
fn imports_point_down() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        let place = ORDER.iter().position(|name| *name == module).expect(module);
        for import in imports(&code_in(&path)) {
            assert!(ORDER[..=place].contains(&&*import), "`{module}` imports `{import}`");
        }
    }
}
