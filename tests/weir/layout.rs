//! The source keeps the shape that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};

use regex::Regex;

type Imports = BTreeMap<String, BTreeSet<String>>;

fn children(folder: &Path) -> Vec<PathBuf> {
    read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().into()
}

fn rust_in(path: &Path) -> String {
    match path.extension() {
        None => children(path).iter().map(|child| rust_in(child)).collect(),
        Some(extension) if extension == "rs" => read_to_string(path).unwrap(),
        Some(_) => String::new(),
    }
}

/// The first name of each path that `source` imports from `root`, which is `crate` or `super`.
fn imported(source: &str, root: &str) -> BTreeSet<String> {
    let statement = Regex::new(&format!(r"(?m)^use {root}::\{{?([^;]*);")).unwrap();
    let mut names = BTreeSet::new();
    for found in statement.captures_iter(source) {
        let mut depth = 0;
        for path in found[1].split(',') {
            let first = path.split("::").next().unwrap().trim_matches(|c: char| !c.is_alphanumeric());
            names.extend((depth == 0 && !first.is_empty()).then(|| first.to_owned()));
            depth += path.matches('{').count() as i32 - path.matches('}').count() as i32;
        }
    }
    names
}

/// Takes away what imports nothing, again and again. Only circles, and what imports them, are left.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports
            .retain(|importer, imported| imported.iter().any(|name| name != importer && left.contains(name)));
        if imports.len() == left.len() {
            return imports;
        }
    }
}

#[test]
fn each_room_imports_only_rooms_below_it_in_the_architecture_page() {
    let page = read_to_string("docs/architecture.md").unwrap();
    let row = Regex::new(r"(?m)^\| `src/(\w+)").unwrap();
    let listed: Vec<_> = row.captures_iter(&page).map(|found| found[1].to_owned()).collect();
    let rooms: Vec<_> = children(Path::new("src"))
        .into_iter()
        .filter(|path| !["lib", "main"].contains(&&*name(path)))
        .collect();
    assert_eq!(BTreeSet::from_iter(listed.clone()), rooms.iter().map(|room| name(room)).collect());
    for room in rooms {
        let below: Vec<_> = listed.iter().skip_while(|listed| **listed != name(&room)).collect();
        for import in imported(&rust_in(&room), "crate") {
            assert!(below.contains(&&import), "{room:?} imports {import}, which stands above it");
        }
    }
}

#[test]
fn the_files_of_a_room_import_each_other_in_no_circle() {
    for room in children(Path::new("src")).into_iter().filter(|path| path.is_dir()) {
        let index = read_to_string(room.join("mod.rs")).unwrap();
        // `super::Name` is a file, or something that `mod.rs` re-exports from one.
        let home = |import: String| {
            let export = Regex::new(&format!(r"use (\w+)::[^;]*\b{import}\b")).unwrap();
            export.captures(&index).map_or(import, |found| found[1].into())
        };
        let imports = children(&room)
            .into_iter()
            .filter(|file| file.is_file())
            .map(|file| (name(&file), imported(&rust_in(&file), "super").into_iter().map(home).collect()));
        assert_eq!(circles(imports.collect()), Imports::new(), "in {room:?}");
    }
}
