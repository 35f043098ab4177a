//! Rotations that a run does not see one by one, or that lose something.

use crate::running::{Running, told};
use crate::shell::{FLAGS, Shell};

const RIGHT: (&str, &str) = ("r.csv", "k,v\nA,1\nA,2\nA,3\nA,4\n");

/// Each file is written a little later than the last, as its time has to show.
const ROTATE: &str =
    "for v in 2 3 4; do sleep 0.02; mv in/l.csv in/l.csv.$v; printf 'k,v\\nA,%s\\n' $v >in/l.csv; done";

fn while_suspended(shell: &Shell, running: &Running, command: &str) {
    running.signal("STOP");
    shell.run(command).exits(0);
    running.signal("CONT");
}

#[test]
fn the_files_in_between_are_read_in_their_turn() {
    for left in ["in/l.csv", "in"] {
        for moment in ["suspended", "killed", "stopped"] {
            let shell = Shell::with(&[("in/l.csv", "k,v\nA,1\n"), RIGHT]);
            let command = format!("diff {left} r.csv --key k --follow --metrics 0 --state s");
            let mut running = shell.start(&command);
            running.until_it_has_read([1, 4]);
            match moment {
                "suspended" => while_suspended(&shell, &running, ROTATE),
                _ => {
                    assert!(if moment == "killed" { running.kill() } else { running.stop().status == 3 });
                    shell.run(ROTATE);
                    running = shell.start(&command);
                }
            }
            running.until_it_has_read([4, 4]);
            running.stop().exits(3).says(&["0 left, 0 right"]);
        }
    }
}

#[test]
fn a_run_that_is_closed_reads_the_rest_of_a_rotated_file() {
    for left in ["in/l.csv", "'in/*.csv'"] {
        let shell = Shell::with(&[("in/l.csv", "k,v\nA,1\n"), RIGHT]);
        let running = shell.start(&format!("diff {left} r.csv --key k --follow --metrics 0 --state s"));
        running.until_it_has_read([1, 4]);
        running.stop().exits(3);
        shell.run("echo A,2 >>in/l.csv; mv in/l.csv in/l.csv.1; printf 'k,v\\nA,3\\nA,4\\n' >in/l.csv");
        shell.diff(&format!("{left} r.csv --key k --state s")).exits(0);
    }
}

#[test]
fn after_a_truncation_it_goes_on_in_the_copy() {
    let shell = Shell::with(&[("in/l.csv.1", "k,v\nB,0\n"), ("in/l.csv", "k,v\nA,1\nA,"), RIGHT]);
    let running = shell.start("diff in r.csv --key k --follow --metrics 0");
    running.until_it_has_read([2, 4]);
    // The writer does not append, so it leaves a hole.
    while_suspended(
        &shell,
        &running,
        "printf '2\\nA,3\\n' >>in/l.csv; cp in/l.csv in/l.csv.1; (head -c 300000 /dev/zero; echo A,4) >in/l.csv",
    );
    running.until_it_has_read([5, 4]);
    running.stop().exits(3).says(&["1 left, 0 right"]);
}

#[test]
fn what_is_lost_is_told_and_half_a_line_is_no_record() {
    let shell = Shell::with(&[("l.csv", "k,t\nA,1\nB,1"), ("r.csv", "k,t\nA,2\nB,3\nZ,99\n")]);
    let running = shell.start(&format!("join l.csv r.csv {FLAGS} --disorder 0 --follow --metrics 0"));
    running.until_it_has_read([1, 3]);
    shell.write("l.csv", "X,50\n");
    running.until_it_says("at least 3 bytes that had not been read");
    shell.run("mv l.csv l.csv.1; echo Y,51 >l.csv");
    running.until_it_has_read([3, 3]);
    shell.append("l.csv.1", "W,52\n");
    running.until_it_says("the file that it replaced has been written to again");
    assert_eq!(told(&running.stop().rows()), "matched A, orphaned B");
}

#[test]
fn a_file_with_a_like_name_and_start_is_no_copy() {
    let shell = Shell::with(&[("in/part-1.csv", "k,v\nB,1\n"), RIGHT]);
    let running = shell.start("diff in r.csv --key k --follow --metrics 0");
    running.until_it_has_read([1, 4]);
    shell.write("in/part-10.csv", "k,v\nB,1\nB,2\n");
    running.until_it_has_read([3, 4]);
}
