//! The real command under a real `kill -9`.

use std::fs;

use fastrand::Rng;

use crate::running::{pause, told};
use crate::shell::{FLAGS, Shell};

fn feeds(shell: &Shell, records: u64) {
    let mut rng = Rng::with_seed(1);
    for name in ["l.csv", "r.csv"] {
        let line = |nth: u64| match rng.u16(..500) {
            0 => String::new(),
            1 => format!("K{},{},other\n", nth % 5_000, nth / 100),
            _ => format!("K{},{},{nth}\n", nth % 5_000, nth / 100),
        };
        shell.write(name, "k,t,v\n".to_owned() + &(0..records).map(line).collect::<String>());
    }
}

/// Every file, without what may vary between runs.
fn results(shell: &Shell, out: &str) -> Vec<(String, Vec<u8>)> {
    let mut summary = shell.json(&format!("{out}/summary.json"));
    summary["peak_open"].take();
    let content = |name: &str| {
        if name == "summary.json" {
            summary.to_string().into()
        } else {
            fs::read(shell.path(&format!("{out}/{name}"))).unwrap()
        }
    };
    shell.list(out).into_iter().map(|name| (name.clone(), content(&name))).collect()
}

#[test]
fn killed_again_and_again_it_ends_with_the_files_of_an_unbroken_run() {
    let (shell, mut rng) = (Shell::with(&[]), Rng::with_seed(2));
    feeds(&shell, 200_000);
    // With the left file upside down, records are spilled.
    shell.run("{ head -1 l.csv; tail -n +2 l.csv | tac; } >unsorted.csv");
    let mut later_kills = 0;
    for (job, status) in [
        (format!("join l.csv r.csv {FLAGS} --disorder 1s --id v --report-after 1s --memory 64MiB"), 0),
        (format!("join unsorted.csv r.csv {FLAGS} --format jsonl --memory 8MiB"), 0),
        ("diff l.csv r.csv --key k --all".to_owned(), 1),
    ] {
        shell.run(&format!("rm -rf o s unbroken; abreast {job} --out unbroken")).exits(status);
        let (command, mut kills) = (format!("{job} --out o --state s --checkpoint-every 1ms"), 0);
        let checkpoint = || fs::metadata(shell.path("s/checkpoint")).and_then(|file| file.modified()).ok();
        while kills < 8 && !shell.path("o/summary.json").exists() {
            let (before, running) =
                (checkpoint(), shell.start(&format!("{command} --threads {}", rng.u8(1..5))));
            // The first kill comes as soon as there is anything to lose, since a sync may take as long as the run.
            let has_moved = || if kills == 0 { shell.path("o").exists() } else { checkpoint() != before };
            running.until(|| has_moved() || shell.path("o/summary.json").exists());
            pause(rng.u64(..=2 * u64::from(kills)));
            kills += u32::from(running.kill());
        }
        later_kills += kills.saturating_sub(1);
        shell.start(&command).wait().exits(status);
        assert!(results(&shell, "o") == results(&shell, "unbroken"), "{job}");
    }
    assert!(later_kills > 0, "no run was killed after a checkpoint");
}

#[test]
fn a_followed_file_is_found_again_after_it_was_rotated_while_the_run_was_down() {
    let shell = Shell::with(&[("l.csv", "k,t\nA,1\nB,"), ("r.csv", "k,t\nA,2\nB,3\nC,4\nZ,99\n")]);
    let command = format!(
        "join l.csv r.csv {FLAGS} --disorder 0 --follow --state s --checkpoint-every 10ms --metrics 0"
    );
    let running = shell.start(&command);
    running.until(|| shell.run("abreast state s").stdout.contains("= read            1      4"));
    assert!(running.kill());

    shell.run("echo 2 >>l.csv; mv l.csv .elsewhere; mkdir away; mv .elsewhere away; printf 'k,t\\nC,3\\nY,50\\n' >l.csv");
    shell.start(&command).wait().fails_with(&["l.csv was replaced", "Put the old file in its directory"]);
    shell.run("mv away/.elsewhere l.csv.1");
    let running = shell.start(&command);
    running.until_it_has_read([4, 4]);
    assert_eq!(
        told(&running.stop().exits(3).says(&["the same command resumes"]).rows()),
        "matched A, matched B, matched C"
    );

    // Without --follow it goes to the end.
    assert_eq!(
        told(&shell.join("l.csv r.csv --disorder 0 --state s").exits(0).rows()),
        "pending Y, orphaned Z"
    );
}

#[test]
fn a_full_disk_leaves_the_last_checkpoint_usable() {
    let shell = Shell::with(&[]);
    feeds(&shell, 60_000);
    let job = format!("abreast join l.csv r.csv {FLAGS} --disorder 1s --memory 16MiB");
    shell.run(&format!("{job} --out unbroken")).exits(0);
    let command = format!("{job} --out o --state s --checkpoint-every 1ms");
    shell
        .run(&format!("trap '' XFSZ; ulimit -f 1200; {command}"))
        .fails_with(&["cannot write o/matched.csv"]);
    shell.run("abreast state s").exits(0).says(&["will resume"]);
    shell.run(&command).exits(0);
    assert!(results(&shell, "o") == results(&shell, "unbroken"));
}
