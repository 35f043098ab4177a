//! Every `console` block of the README and the docs runs, and prints what it shows.

use std::fs;

use crate::shell::{Shell, repository};

/// Each command with its output. A command starts with `$ `, and goes on after a backslash.
fn commands(page: &str) -> Vec<(String, String)> {
    let mut commands: Vec<(String, String)> = Vec::new();
    for block in page.split("```console\n").skip(1) {
        for line in block.split_once("```").unwrap().0.split_inclusive('\n') {
            match (line.strip_prefix("$ "), commands.last_mut()) {
                (Some(command), _) => commands.push((command.to_owned(), String::new())),
                (None, Some((command, _))) if command.ends_with("\\\n") => *command += line,
                (None, last) => last.unwrap().1 += line,
            }
        }
    }
    commands
}

fn pages() -> Vec<(String, String)> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([repository().join("README.md")]);
    paths.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn the_commands_print_what_the_pages_show() {
    let mut ran = 0;
    for (name, page) in pages() {
        let shell = Shell::with(&[]);
        std::os::unix::fs::symlink(repository().join("examples"), shell.path("examples")).unwrap();
        for (command, expected) in commands(&page) {
            let built = command.replace("cargo run --release --quiet --", "abreast");
            assert_eq!(shell.run(&format!("exec 2>&1\n{built}")).stdout, expected, "{name}: {command}");
            ran += 1;
        }
    }
    assert!(ran >= 8, "only {ran} commands were found");
}

#[test]
fn every_flag_is_in_the_docs() {
    let (shell, all_pages) =
        (Shell::with(&[]), pages().into_iter().map(|(_, page)| page).collect::<String>());
    let help = shell
        .run("abreast join --help; abreast diff --help; abreast profile --help")
        .exits(0)
        .says(&["Examples:", "Exit status:"])
        .stdout;
    let flags =
        help.split(|c: char| !c.is_ascii_lowercase() && c != '-').filter(|word| word.starts_with("--"));
    for flag in flags.filter(|flag| !flag.starts_with("--left-") && !flag.starts_with("--right-")) {
        assert!(all_pages.contains(&format!("`{flag}")), "{flag}");
    }
}

#[test]
fn completions_know_the_flags() {
    let shell = Shell::with(&[]);
    for name in ["bash", "zsh", "fish"] {
        shell.run(&format!("abreast completions {name}")).exits(0).says(&[
            "cardinality",
            "left-key",
            "many-to-many",
        ]);
    }
}
