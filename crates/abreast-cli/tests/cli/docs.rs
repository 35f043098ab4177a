//! Checks the README and the docs against the command. Every `console` block runs and prints what it shows,
//! and every flag is documented.

use std::collections::BTreeSet;
use std::fs;

use crate::shell::{Shell, repository};

/// Each command in a page's `console` blocks, with its expected output. A command starts with `$ `, and a
/// backslash continues it on the next line.
fn console_commands(page: &str) -> Vec<(String, String)> {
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

/// The path and the text of the README and of each page in `docs`.
fn pages() -> Vec<(String, String)> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([repository().join("README.md")]);
    paths.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn the_commands_print_what_the_pages_show() {
    let mut commands_run = 0;
    for (name, page) in pages() {
        let shell = Shell::with(&[]);
        std::os::unix::fs::symlink(repository().join("examples"), shell.path("examples")).unwrap();
        for (command, expected) in console_commands(&page) {
            let without_cargo = command.replace("cargo run --release --quiet --", "abreast");
            assert_eq!(
                shell.run(&format!("exec 2>&1\n{without_cargo}")).stdout,
                expected,
                "{name}: {command}"
            );
            commands_run += 1;
        }
    }
    assert!(commands_run >= 8, "only {commands_run} commands were found");
}

fn is_flag_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '-'
}

/// The flags in `help` that begin no code span in `docs`. Only a whole flag counts, so `--idle` does not
/// document `--id`. The `--left-` and `--right-` forms need no mention of their own.
fn undocumented_flags<'a>(help: &'a str, docs: &str) -> BTreeSet<&'a str> {
    let documented: BTreeSet<&str> = docs
        .split('`')
        .skip(1)
        .filter_map(|after_backtick| after_backtick.split(|c| !is_flag_character(c)).next())
        .collect();
    help.split(|c| !is_flag_character(c))
        .filter(|word| word.starts_with("--"))
        .filter(|flag| !flag.starts_with("--left-") && !flag.starts_with("--right-"))
        .filter(|flag| !documented.contains(flag))
        .collect()
}

#[test]
fn every_flag_is_in_the_docs() {
    let docs: String = pages().into_iter().map(|(_, page)| page).collect();
    let help = Shell::with(&[])
        .run("for command in join diff profile state; do abreast $command --help || exit; done")
        .exits(0)
        .says(&["Examples:", "Exit status:"])
        .stdout;
    assert_eq!(undocumented_flags(&help, &docs), BTreeSet::new());

    // The check can fail on the real pages: `--idle` and `--id-for` stay in them, and must not count.
    let without_id = docs.replace("`--id`", "").replace("`--id ", "");
    assert_eq!(undocumented_flags(&help, &without_id), BTreeSet::from(["--id"]));
}

#[test]
fn a_longer_flag_does_not_document_a_shorter_one() {
    let help = "--id <FIELD>  --id-for <N>  --idle <DURATION>  --left-id <FIELD>";
    assert_eq!(undocumented_flags(help, "`--idle 1m` and `--id-for`"), BTreeSet::from(["--id"]));
    assert_eq!(undocumented_flags(help, "`--id=n`"), BTreeSet::from(["--id-for", "--idle"]));
    assert_eq!(undocumented_flags(help, "`--id`, `--id-for N` and `--idle`"), BTreeSet::new());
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
