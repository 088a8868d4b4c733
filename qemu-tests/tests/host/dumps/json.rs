//! The JSON dump, beside one that a JDK writes.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use qemu_tests::*;
use serde_json::Value;

use super::{HOSTILE, ask, ready};

fn zoo(machine: Machine) -> Result<Value> {
    Ok(serde_json::from_str(&ask(&mut ready(machine, "zoo")?, "dump json\n", "]}}")?)?)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("it is an array")
}

#[test]
fn scopes_and_executors_form_the_tree_and_frames_have_names_however_it_boots() -> Result<()> {
    for boot in [Boot::Direct, Boot::Bios, Boot::Uefi] {
        let dump = zoo(machine().boot_by(boot))?;
        let containers = list(&dump["threadDump"]["threadContainers"]);
        let find = |name: &str| {
            let mut all = containers.iter().flat_map(|it| list(&it["threads"]).iter().map(move |thread| (it, thread)));
            all.find(|(_, thread)| thread["name"] == name).unwrap_or_else(|| panic!("no {name:?} in {dump:#}"))
        };
        let [(root, main), (outer, keeper), (inner, sleeper), (executor, queuing), (_, hostile), (_, unstarted)] =
            ["main", "keeper", "sleeper", "queuing", HOSTILE, "unstarted"].map(find);
        assert!(root["container"] == "<root>" && root["parent"].is_null() && root["owner"].is_null());
        assert!(outer["parent"] == "<root>" && outer["owner"] == main["tid"]);
        assert!(inner["parent"] == outer["container"] && inner["owner"] == keeper["tid"]);
        assert!(executor["parent"] == "<root>" && executor["owner"].is_null());
        assert!(containers.iter().all(|it| it["threadCount"] == *list(&it["threads"]).len().to_string()));

        assert!(sleeper["state"] == "TIMED_WAITING" && hostile["state"] == "WAITING" && unstarted["state"] == "NEW");
        assert!(queuing["parkBlocker"]["object"].to_string().contains("zoo::GATE@"), "{queuing}");
        assert!(hostile["frozen"] == true && hostile["stack"].to_string().contains("stuck::wait_in_plain_sight("));
    }
    Ok(())
}

/// Each path in `value` with its type, as in `.threadDump.time: string`. Strings of digits and times count as types.
fn shape(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    let is_time = |text: &str| text.len() > 19 && text.as_bytes()[10] == b'T' && text.ends_with('Z');
    let kind = match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, field)| shape(&format!("{path}.{key}"), field, found));
        }
        Value::Array(items) => return items.iter().for_each(|item| shape(&format!("{path}[]"), item, found)),
        Value::String(text) if text.parse::<u64>().is_ok() => "digits",
        Value::String(text) if is_time(text) => "time",
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    found.insert(format!("{path}: {kind}"));
}

/// The `java` of a JDK 25: `JAVA_HOME`'s, the one on the path, or one from conda-forge, which CI installs.
fn java() -> Result<Option<PathBuf>> {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("jdk25");
    let installed = prefix.join("bin/java");
    let home = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin/java"));
    let is_25 = |java: &PathBuf| output_of(Command::new(java).arg("--version")).is_ok_and(|out| out.contains(" 25"));
    let found = home.into_iter().chain(["java".into(), installed.clone()]).find(is_25);
    if found.is_none() && env::var_os("CI").is_some() {
        output_of(
            Command::new("micromamba").args(["create", "-qy", "-c", "conda-forge", "openjdk=25", "-p"]).arg(prefix),
        )?;
        return Ok(Some(installed));
    }
    Ok(found)
}

#[test]
fn the_keys_and_types_are_those_of_jdk_25() -> Result<()> {
    let Some(java) = java()? else {
        return Ok(writeln!(io::stderr(), "SKIPPED the comparison with a JDK's dump: JAVA_HOME is not a JDK 25")?);
    };
    let folder = tempfile::tempdir()?;
    let (source, file) = (folder.path().join("Zoo.java"), folder.path().join("dump.json"));
    fs::write(&source, include_str!("Zoo.java"))?;
    output_of(Command::new(java).args(["--enable-preview", "--source", "25"]).args([&source, &file]))?;

    let [mut theirs, mut ours] = [BTreeSet::new(), BTreeSet::new()];
    shape("", &serde_json::from_slice(&fs::read(file)?)?, &mut theirs);
    shape("", &zoo(machine())?, &mut ours);
    // Hata has no monitors on objects.
    theirs.retain(|path| ![".monitorsOwned", ".waitingOn", ".blockedOn"].iter().any(|key| path.contains(key)));
    ours.retain(|path| ![".parkReason", ".parkedMillis", ".frozen", ".spawnSite"].iter().any(|key| path.contains(key)));
    assert_eq!(ours, theirs);
    Ok(())
}
