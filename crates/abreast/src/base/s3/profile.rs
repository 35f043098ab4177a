//! Reads a profile from the files that AWS's own tools share, `~/.aws/credentials` and `~/.aws/config`.

use std::collections::HashMap;
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::PathBuf;

use configparser::ini::Ini;

use super::settings::Environment;

/// A profile with one of these gets its credentials in a way that needs AWS's own tools.
const INDIRECT_CREDENTIALS: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "credential_process"];

pub(super) struct Profile {
    pub name: String,
    /// Whether either file has a section for it.
    pub exists: bool,
    values: HashMap<String, String>,
}

impl Profile {
    /// The profile that `AWS_PROFILE` names, or else the default one.
    pub fn load(environment: &Environment) -> Result<Self, String> {
        let name = environment.get("AWS_PROFILE").map_or("default", String::as_str);
        let mut profile = Profile { name: name.to_owned(), exists: false, values: HashMap::new() };
        // A value of the credentials file overrules one of the config file, so that file is read last.
        if let Some(config) = read_file(environment, "AWS_CONFIG_FILE", "config")? {
            if name == "default" {
                profile.add_section(&config, name);
            }
            profile.add_section(&config, &format!("profile {name}"));
        }
        if let Some(credentials) = read_file(environment, "AWS_SHARED_CREDENTIALS_FILE", "credentials")? {
            profile.add_section(&credentials, name);
        }
        Ok(profile)
    }

    fn add_section(&mut self, file: &Ini, section: &str) {
        let Some(values) = file.get_map_ref().get(section) else { return };
        self.exists = true;
        for (key, value) in values {
            if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
                self.values.insert(key.to_ascii_lowercase(), value.clone());
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// The setting, if any, by which the profile gets credentials that are not written in it.
    pub fn indirect_credentials(&self) -> Option<&'static str> {
        INDIRECT_CREDENTIALS.into_iter().find(|key| self.get(key).is_some())
    }
}

/// Reads the file that `variable` names, or else the one called `name` in `~/.aws`. `None` if there is none.
fn read_file(environment: &Environment, variable: &str, name: &str) -> Result<Option<Ini>, String> {
    let home = environment.get("HOME").or_else(|| environment.get("USERPROFILE"));
    let path = match (environment.get(variable), home) {
        (Some(path), _) => PathBuf::from(path),
        (None, Some(home)) => PathBuf::from(home).join(".aws").join(name),
        (None, None) => return Ok(None),
    };
    let unreadable = |cause: String| format!("cannot read {}: {cause}", path.display());
    let text = match std::fs::read_to_string(&path) {
        Ok(text) => text,
        // A service often runs with a home directory that is not its own, and needs no profile.
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied) => return Ok(None),
        Err(cause) => return Err(unreadable(cause.to_string())),
    };
    let mut file = Ini::new_cs();
    // A secret may contain `#` or `;`.
    file.set_inline_comment_symbols(Some(&[]));
    file.read(text.trim_start_matches('\u{feff}').to_owned()).map_err(unreadable)?;
    Ok(Some(file))
}
