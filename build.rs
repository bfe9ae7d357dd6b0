//! Bundles each script in `lua/` with the helpers that it requires, since Redis has no `require`.
//!
//! A script is a file that begins with `#!lua`. Any other file is a helper, and is required by its
//! path: `require("core.clock")` is `lua/core/clock.lua`.

use std::{collections::BTreeMap, env, fs, io, path::Path};

/// As Lua's own, this runs a helper when it is first asked for. Redis starts a script afresh every
/// time, so a hot script saves time by requiring its rare helpers only where it needs them.
const REQUIRE: &str = "\
local loaded, run_helper = {}, nil
local function require(name)
  loaded[name] = loaded[name] or run_helper(name)
  return loaded[name]
end
";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=lua");
    bundle_folder(Path::new("lua"), Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")))
}

fn bundle_folder(folder: &Path, out: &Path) -> io::Result<()> {
    fs::create_dir_all(out.join(folder))?;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            bundle_folder(&path, out)?;
        } else if path.extension().is_some_and(|extension| extension == "lua") {
            let source = fs::read_to_string(&path)?;
            if source.starts_with("#!lua") {
                fs::write(out.join(&path), bundle(&path, &source)?)?;
            }
        }
    }
    Ok(())
}

/// Each file's text follows a line `--@ <path>`, by which `Script::locate` finds the file of an error.
fn bundle(path: &Path, source: &str) -> io::Result<String> {
    let shebang = source.lines().next().unwrap_or_default();
    let mut helpers = BTreeMap::new();
    collect(source, &mut helpers)?;
    let cases: String = helpers
        .iter()
        .map(|(name, helper)| format!("if name == \"{name}\" then\n--@ {}\n{helper}\nend\n", path_of(name)))
        .collect();
    // The script keeps its first line as a comment, so that its lines keep their numbers.
    Ok(format!(
        "{shebang}\n{REQUIRE}function run_helper(name)\n{cases}end\n--@ {}\n--{source}",
        path.display()
    ))
}

fn path_of(helper: &str) -> String {
    format!("lua/{}.lua", helper.replace('.', "/"))
}

/// Adds every helper that `source` requires, directly or not.
fn collect(source: &str, helpers: &mut BTreeMap<String, String>) -> io::Result<()> {
    for (name, _) in source.split("require(\"").skip(1).filter_map(|rest| rest.split_once('"')) {
        if !helpers.contains_key(name) {
            let helper = fs::read_to_string(path_of(name))?;
            helpers.insert(name.to_owned(), helper.clone());
            collect(&helper, helpers)?;
        }
    }
    Ok(())
}
