//! The command line that the action and the template make of their inputs.

use super::{ECHO, job_without_farm, log_of, write_program};
use crate::support::*;

fn with_echo() -> User {
    let user = User::new();
    write_program(&user, "bin/trtfarm", ECHO);
    let path = format!("{}:/usr/bin:/bin", user.path("bin").display());
    user.with("PATH", path)
}

#[test]
fn a_message_and_arguments_stay_text_and_no_tag_drops_the_tag() {
    let user = with_echo();
    for system in ["github", "gitlab"] {
        let inputs = ["message=-it's `id` $(id)", "arguments=--label=a=$(id) *\n\n--no-tag"];
        let log = log_of(job_without_farm(&user, system, &inputs), 0);
        assert_has(&log, "<-m=-it's `id` $(id)><--label=a=$(id) *><--no-tag>");
        assert!(!log.contains("--tag"), "{log}");
    }
}

#[test]
fn the_action_can_install_without_building_and_then_needs_no_token() {
    let user = with_echo();
    assert_eq!(log_of(super::job(&user, "github", &["build=false"]), 0), "");
}

#[test]
fn gitlab_gives_the_prefix_pr_to_all_but_lasting_refs() {
    let user = with_echo().with("CI_DEFAULT_BRANCH", "main");
    for (variables, tag) in [
        ("CI_COMMIT_REF_SLUG=main CI_COMMIT_BRANCH=main", "main"),
        ("CI_COMMIT_REF_SLUG=v1-2 CI_COMMIT_TAG=v1.2", "v1-2"),
        ("CI_COMMIT_REF_SLUG=lts CI_COMMIT_BRANCH=lts CI_COMMIT_REF_PROTECTED=true", "lts"),
        ("CI_COMMIT_REF_SLUG=prod CI_COMMIT_BRANCH=prod CI_COMMIT_REF_PROTECTED=false", "pr-prod"),
        ("CI_COMMIT_REF_SLUG=main CI_MERGE_REQUEST_IID=12", "pr-12"),
    ] {
        let mut job = job_without_farm(&user, "gitlab", &[]);
        job.envs(variables.split(' ').map(|it| it.split_once('=').unwrap()));
        assert_has(&log_of(job, 0), &format!("<build><--tag={tag}>"));
    }
}
