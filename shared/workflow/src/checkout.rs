//! Finds the commit and the CI run that a command belongs to.

use std::path::Path;
use std::process::Stdio;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use trtfarm_core::provenance::Checkout;

/// Ours, and then those of GitHub Actions, GitLab, Buildkite and Jenkins.
const COMMIT: [&str; 5] =
    ["TRTFARM_COMMIT", "GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "GIT_COMMIT"];
const OTHER_RUNS: [&str; 3] = ["CI_PIPELINE_URL", "BUILDKITE_BUILD_URL", "BUILD_URL"];

/// What a CI system's variables say.
pub fn of_ci(variable: impl Fn(&str) -> Option<String>) -> Checkout {
    // They travel in headers, which take only printable ASCII.
    let read = |name: &str| {
        let text = utf8_percent_encode(variable(name)?.trim(), CONTROLS).to_string();
        (!text.is_empty()).then_some(text)
    };
    let of_github = || {
        let (server, repository) = (read("GITHUB_SERVER_URL")?, read("GITHUB_REPOSITORY")?);
        Some(format!("{server}/{repository}/actions/runs/{}", read("GITHUB_RUN_ID")?))
    };
    Checkout {
        commit: COMMIT.into_iter().find_map(read),
        ci_run: read("TRTFARM_CI_RUN")
            .or_else(of_github)
            .or_else(|| OTHER_RUNS.into_iter().find_map(read)),
    }
}

/// The commit of the Git repository that `file` is in, if it is in one.
pub async fn commit_of(file: &Path) -> Option<String> {
    let mut git = tokio::process::Command::new("git");
    git.current_dir(std::path::absolute(file).ok()?.parent()?);
    git.args(["describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]);
    let output = git.stdin(Stdio::null()).kill_on_drop(true).output().await.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> (Option<String>, Option<String>) {
        let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        let found = of_ci(|name| Some(pairs.clone().find(|it| it.0 == name)?.1.to_owned()));
        (found.commit, found.ci_run)
    }

    #[test]
    fn each_system_gives_its_commit_and_its_run() {
        let github =
            "GITHUB_SHA=ab GITHUB_SERVER_URL=https://x GITHUB_REPOSITORY=o/r GITHUB_RUN_ID=7";
        assert_eq!(read(github), (Some("ab".into()), Some("https://x/o/r/actions/runs/7".into())));
        let gitlab = "TRTFARM_COMMIT= CI_COMMIT_SHA=cd CI_PIPELINE_URL=https://y/é\n1";
        assert_eq!(read(gitlab), (Some("cd".into()), Some("https://y/%C3%A9%0A1".into())));
        assert_eq!(read("GITHUB_RUN_ID=7"), (None, None));
    }
}
