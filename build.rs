//! Bundles each script in `lua/` with the helpers that it requires, since Redis has no `require`.

use std::{env, fs, io, path::Path};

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
    let mut bundle = format!("{}\n", shebang.trim_end());
    let body = link(body, &mut bundle, &mut Vec::new())?;
    Ok(bundle + &body)
}

/// Appends each helper that `source` requires to `bundle`, once and after its own helpers.
/// Returns `source` with every `require` replaced by the helper's local name.
fn link(source: &str, bundle: &mut String, linked: &mut Vec<String>) -> io::Result<String> {
    let mut body = String::new();
    for line in source.lines() {
        let Some((binding, rest)) = line.split_once("require(\"lib.") else {
            body += &format!("{line}\n");
            continue;
        };
        let name = rest.trim_end_matches("\")").to_owned();
        if !linked.contains(&name) {
            let helper = link(&fs::read_to_string(format!("lua/lib/{name}.lua"))?, bundle, linked)?;
            *bundle += &format!("local lib_{name} = (function()\n{helper}end)()\n");
            linked.push(name.clone());
        }
        body += &format!("{binding}lib_{name}\n");
    }
    Ok(body)
}
