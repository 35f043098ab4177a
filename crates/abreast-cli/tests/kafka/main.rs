//! The command against Kafka, as users run it.
//!
//! By itself it uses librdkafka's mock cluster, and passes over what that cannot show.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `ABREAST_TEST_KAFKA=HOST:PORT` | Use this cluster, except to take a broker down or to inject errors |
//! | `ABREAST_TEST_KAFKA_EVICTS=no` | It keeps a dead member in its group, so such groups go to the mock |
//! | `ABREAST_TEST_S3=s3://BUCKET` | Test a state there too, with `--features full` and the `AWS_…` variables |

mod avro;
mod cluster;
mod delivery;
mod following;
mod groups;
mod reading;
mod refusals;
#[path = "../cli/running.rs"]
mod running;
#[path = "../cli/shell.rs"]
mod shell;
mod stored_states;
mod workload;

use libtest_mimic::{Arguments, Trial};

/// What a test needs besides the mock.
#[derive(Clone, Copy)]
enum Needs {
    Nothing,
    /// Transactions, offsets for times, or the making of partitions.
    Cluster,
    /// The same, and a process that can be told where to crash.
    Crashes,
    Bucket,
}

impl Needs {
    fn are_met(self) -> bool {
        match self {
            Needs::Nothing => true,
            Needs::Cluster => cluster::given().is_some(),
            Needs::Crashes => Needs::Cluster.are_met() && cfg!(debug_assertions),
            Needs::Bucket => groups::bucket().is_some(),
        }
    }
}

macro_rules! trials {
    ($($needs:ident $module:ident::$test:ident,)*) => {
        vec![$(
            Trial::test(concat!(stringify!($module), "::", stringify!($test)), || {
                $module::$test();
                Ok(())
            })
            .with_ignored_flag(!Needs::$needs.are_met())
        ),*]
    };
}

fn main() -> std::process::ExitCode {
    let trials = trials![
        Nothing groups::three_workers_with_one_late_and_one_killed_give_the_rows_of_one_process,
        Bucket groups::three_workers_do_the_same_with_their_state_in_s3,
        Bucket groups::one_process_resumes_from_s3,
        Cluster groups::a_worker_that_wakes_after_its_eviction_is_fenced,
        Nothing groups::a_task_keeps_its_clock_log_for_a_replay,
        Nothing groups::topics_that_place_keys_differently_get_a_warning,
        Nothing groups::a_diff_is_shared_out_too,
        Nothing groups::a_worker_that_is_stopped_at_once_has_read_nothing,
        Nothing groups::a_wrong_field_can_be_put_right,
        Nothing groups::a_side_whose_records_are_all_filtered_or_rejected_fails_in_a_group_too,
        Cluster groups::new_partitions_are_read_whole_until_the_job_has_ended,
        Nothing stored_states::a_state_of_format_2_is_listed_in_full,
        Nothing stored_states::a_worker_resumes_a_state_of_format_2,
        Nothing stored_states::a_worker_resumes_when_only_one_task_has_a_new_checkpoint,
        Nothing delivery::a_commit_outlasts_an_outage_and_can_be_stopped_in_one,
        Cluster delivery::a_zombie_whose_transaction_has_expired_does_not_take_the_job_back,
        Cluster following::a_topic_that_is_deleted_is_trouble,
        Crashes delivery::a_crash_at_any_step_loses_and_repeats_nothing,
        Cluster delivery::a_zombie_is_fenced,
        Nothing delivery::at_least_once_repeats_rows_under_their_ids,
        Nothing delivery::each_kind_has_its_topic_and_each_row_its_key_and_id,
        Nothing delivery::rows_of_files_have_ids_though_their_lines_repeat,
        Nothing delivery::rows_wait_for_a_broker_that_is_away,
        Nothing following::a_broker_that_is_away_is_not_silent,
        Nothing following::a_live_run_can_be_replayed,
        Nothing following::a_partition_that_is_ahead_is_paused,
        Nothing following::offsets_that_retention_has_removed_are_trouble,
        Nothing following::a_state_goes_on_from_its_offsets,
        Nothing following::a_diff_resumes_in_the_middle_of_a_block,
        Cluster following::a_new_partition_is_noticed,
        Nothing reading::a_backfill_gives_the_rows_of_the_same_partitions_in_files,
        Nothing reading::the_parts_of_a_message_are_fields,
        Nothing reading::a_mirror_is_checked_whatever_its_partitioner,
        Nothing reading::a_profile_recommends_a_command_that_runs,
        Cluster reading::only_committed_messages_are_read,
        Cluster reading::from_and_until_take_times,
        Nothing avro::values_and_keys_are_decoded_by_their_schemas,
        Nothing refusals::a_cluster_that_is_not_there_or_says_no_is_trouble,
        Nothing refusals::settings_that_cannot_work_are_refused,
        Nothing refusals::no_secret_is_shown_or_stored,
    ];
    let mut arguments = Arguments::from_args();
    // They mostly wait.
    arguments.test_threads = arguments.test_threads.or(Some(4));
    libtest_mimic::run(&arguments, trials).exit_code()
}
