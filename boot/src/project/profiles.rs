//! Default Cargo profiles for guest programs, which yield to every setting that the user has made.

use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::Table;

/// Optimising across the kernel and the program removes the calls between them; backtraces need only line tables.
const RELEASE: [(&str, &str); 3] = [("lto", "'fat'"), ("codegen-units", "1"), ("debug", "'line-tables-only'")];

/// A key of the `dev` profile, its value for dependencies, and its value for the user's own packages.
///
/// The general value serves dependencies, since `package."*"` would also optimise the procedural macros.
const DEV: [(&str, &str, &str); 2] = [("opt-level", "2", "0"), ("debug", "'line-tables-only'", "true")];

/// The files in which a user can set profiles.
pub struct UserProfiles(Vec<Table>);

impl UserProfiles {
    pub fn read(workspace: &Path, current: &Path) -> Self {
        let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
        let configs = current.ancestors().map(|dir| dir.join(".cargo")).chain(home);
        let files = configs.flat_map(|dir| [dir.join("config.toml"), dir.join("config")]);
        // Cargo reports a file that does not parse.
        let parse = |file| fs::read_to_string(file).ok()?.parse().ok();
        Self(files.chain([workspace.join("Cargo.toml")]).filter_map(parse).collect())
    }

    /// The values for Cargo's `--config`. `own` are the packages that a debug build leaves unoptimised.
    pub fn defaults(&self, own: &[&str]) -> Vec<String> {
        let mut settings = Vec::new();
        let mut offer = |path: &[&str], value| {
            let unset = !self.sets(path);
            settings.extend(unset.then(|| format!("profile.{}={value}", path.join("."))));
            unset
        };
        for (key, value) in RELEASE {
            offer(&["release", key], value);
        }
        for (key, dependencies, own_value) in DEV {
            if offer(&["dev", key], dependencies) {
                for package in own {
                    offer(&["dev", "package", package, key], own_value);
                }
            }
        }
        settings
    }

    fn sets(&self, path: &[&str]) -> bool {
        let variable = format!("CARGO_PROFILE_{}", path.join("_").replace('-', "_").to_ascii_uppercase());
        let in_file = |file: &Table| path.iter().try_fold(file.get("profile")?, |value, key| value.get(key)).map(drop);
        env::var_os(variable).is_some() || self.0.iter().any(|file| in_file(file).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn defaults(manifest: &str) -> String {
        UserProfiles(vec![manifest.parse().unwrap()]).defaults(&["app"]).join("\n")
    }

    #[test]
    fn a_users_setting_displaces_only_its_own_default() {
        assert!(defaults("").contains("profile.release.lto='fat'"));
        let settings = defaults("[profile.release]\nlto = false");
        assert!(!settings.contains("lto") && settings.contains("profile.release.codegen-units=1"), "{settings}");
    }

    #[test]
    fn a_general_setting_is_not_overridden_for_a_package() {
        assert!(defaults("").contains("profile.dev.package.app.opt-level=0"));
        assert!(!defaults("[profile.dev]\nopt-level = 1").contains("opt-level"));
        assert!(!defaults("[profile.dev.package.app]\nopt-level = 1").contains("app.opt-level"));
    }
}
