//! Objects give the results that the same files give.

use super::{S3Shell, records};
use crate::shell::FLAGS;

/// The partitions that a location stands for, without their bucket.
fn sources(s3: &S3Shell, location: &str) -> String {
    let rows = s3.join(&format!("'{location}' none.csv --positions")).exits(0).rows();
    let names = rows.iter().map(|row| row["source"].as_str().unwrap().replace("s3://data/", ""));
    Vec::from_iter(names).join(" ")
}

#[test]
fn a_key_a_prefix_and_a_glob_select_what_they_would_among_files() {
    let s3 = S3Shell::with(&[("in/", ""), ("in/old/", ""), ("empty", "")]);
    for key in [
        "in/a.csv",
        "in/b +é%.csv",
        "in/old/c.csv",
        "in/old-d.csv",
        "in/.hidden.csv",
        "in/_temporary/e.csv",
        "in2/f.csv",
        "odd/[x].csv",
        "odd/x.csv",
    ] {
        s3.server.put(key, "k,t\nA,1\n");
    }
    let all = "in/a.csv in/b +é%.csv in/old/c.csv in/old-d.csv";
    for (location, expected) in [
        ("s3://data/in/a.csv", "in/a.csv"),
        ("s3:/data/in/b +é%.csv", "in/b +é%.csv"),
        ("s3://data/in", all),
        ("s3://data/in/", all),
        ("s3://data/in/*.csv", "in/a.csv in/b +é%.csv in/old-d.csv"),
        ("s3://data/in*/?.csv", "in/a.csv in2/f.csv"),
        ("s3://data/**/c.csv", "in/old/c.csv"),
        ("s3://data/odd/[x].csv", "odd/[x].csv"),
        ("s3://data/odd/[xy].csv", "odd/x.csv"),
        ("s3://data/empty", ""),
        ("s3://data", &format!("{all} in2/f.csv odd/[x].csv odd/x.csv")),
    ] {
        assert_eq!(sources(&s3, location), expected, "{location}");
    }
}

#[test]
fn all_three_commands_give_the_output_of_the_same_files() {
    let s3 = S3Shell::with(&[]);
    s3.shell.write("l/1.csv", records(0..90_000));
    s3.shell.write("l/2.csv", records(90_000..90_100));
    s3.shell.write("r.csv", records(50..90_150));
    s3.run("gzip l/2.csv").exits(0);
    for name in ["l/1.csv", "l/2.csv.gz", "r.csv"] {
        s3.server.put(name, std::fs::read(s3.shell.path(name)).unwrap());
    }
    for (command, flags) in [("join", FLAGS), ("diff", "--key k --all"), ("profile", "--key k --time t")] {
        let of_files = s3.run(&format!("abreast {command} l r.csv {flags}"));
        let of_objects = s3.run(&format!("abreast {command} s3://data/l s3://data/r.csv {flags}"));
        assert!(of_files.status < 2 && of_files.stdout.len() > 200, "{of_files:?}");
        // The profile wraps the command that it recommends by the length of its words.
        let words = |text: &str| text.replace("s3://data/", "").replace([' ', '\n', '\\'], "");
        assert_eq!(words(&of_objects.stdout), words(&of_files.stdout), "{}", of_objects.stderr);
        assert_eq!(of_objects.status, of_files.status);
    }
}

#[test]
fn parquet_is_fetched_by_ranges_with_no_temporary_copy() {
    let s3 = S3Shell::with(&[]);
    let mut rng = fastrand::Rng::with_seed(1);
    let rows = (0..40_000).map(|number| format!("{:x},{number}\n", rng.u128(..)));
    s3.shell.write("l.csv", String::from_iter(["k,t\n".to_owned()].into_iter().chain(rows)));
    s3.join("l.csv none.csv --out made --format parquet").exits(0);
    let parquet = std::fs::read(s3.shell.path("made/pending.parquet")).unwrap();
    s3.server.put("l.parquet", &parquet);
    s3.run("abreast diff s3://data/l.parquet l.csv --key k --temp-dir absent").exits(0).says(&["40,000"]);
    let downloads = &s3.server.contents().downloads;
    let (start, footer) = (&downloads[0].1, &downloads[1].1);
    assert!(start.end < footer.start && footer.end == parquet.len(), "{downloads:?}");
}

#[test]
fn a_download_goes_on_from_where_its_connection_was_dropped() {
    let text = records(0..100_000);
    let s3 = S3Shell::with(&[("l.csv", &text)]);
    s3.shell.write("l.csv", &text);
    s3.server.contents().drops_after = Some(50_001);
    s3.server.contents().unavailable_for = 3;
    s3.run("abreast diff s3://data/l.csv l.csv --key k").exits(0).says(&["100,000"]);
    let downloads = &s3.server.contents().downloads;
    assert!(downloads.iter().any(|(_, range)| range.start == 50_001), "{downloads:?}");
}

#[test]
fn one_object_is_read_without_the_right_to_list_its_bucket() {
    let s3 = S3Shell::with(&[("in/l.csv", "k,t\nA,1\n")]);
    s3.server.contents().refuses_listing = true;
    assert_eq!(s3.join("s3://data/in/l.csv s3://data/in/l.csv").kinds(), "matched");
    s3.join("s3://data/in none.csv").fails_with(&["refused access", "AccessDenied"]);
}

#[test]
fn a_profile_gives_the_credentials_and_the_endpoint() {
    let s3 = S3Shell::with(&[("l.csv", "k,t\nA,1\n")]);
    s3.shell
        .write(".aws/credentials", "[work]\naws_access_key_id = test-key-id\naws_secret_access_key = s\n");
    s3.shell.write(".aws/config", format!("[profile work]\nendpoint_url = {}\n", s3.server.endpoint()));
    // If the profile's endpoint were ignored, the request would go to this closed port rather than to Amazon.
    let command = format!(
        "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_ENDPOINT_URL; \
         HTTPS_PROXY=http://127.0.0.1:1 AWS_PROFILE=work abreast join s3://data/l.csv none.csv {FLAGS}"
    );
    assert_eq!(s3.run(&command).kinds(), "pending");
}
