//! Bundles each script in `lua/` with the helpers that it requires, since Redis has no `require`.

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
    let out = Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("lua");
    for family in fs::read_dir("lua")? {
        let family = family?;
        if family.file_name() == "lib" || !family.path().is_dir() {
            continue;
        }
        let folder = out.join(family.file_name());
        fs::create_dir_all(&folder)?;
        for script in fs::read_dir(family.path())? {
            let script = script?;
            fs::write(folder.join(script.file_name()), bundle(&script.path())?)?;
        }
    }
    Ok(())
}

fn bundle(script: &Path) -> io::Result<String> {
    let source = fs::read_to_string(script)?;
    let (shebang, body) = source.split_once('\n').unwrap_or_default();
    let mut helpers = BTreeMap::new();
    collect(body, &mut helpers)?;
    let cases: String = helpers
        .iter()
        .map(|(name, helper)| format!("if name == \"lib.{name}\" then\n{helper}\nend\n"))
        .collect();
    Ok(format!("{}\n{REQUIRE}function run_helper(name)\n{cases}end\n{body}", shebang.trim_end()))
}

/// Adds every helper that `source` requires, directly or not.
fn collect(source: &str, helpers: &mut BTreeMap<String, String>) -> io::Result<()> {
    for (name, _) in source.split("require(\"lib.").skip(1).filter_map(|rest| rest.split_once('"')) {
        if !helpers.contains_key(name) {
            let helper = fs::read_to_string(format!("lua/lib/{name}.lua"))?;
            helpers.insert(name.to_owned(), helper.clone());
            collect(&helper, helpers)?;
        }
    }
    Ok(())
}
