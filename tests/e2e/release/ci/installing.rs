//! How a CI job gets the program. The files here hold a script in its place, and `tests/dist` tries
//! the real ones.

use super::{ECHO, job_without_farm, log_of, write_program};
use crate::support::*;

const ARCHIVE: &str = "trtfarm-0.1.0-linux-x86_64.tar.gz";
const WHEEL: &str = "trtfarm-0.1.0-py3-none-any.whl";

/// A user whose folder has an archive and a wheel, and a server of that folder.
fn with_release() -> (User, Nginx) {
    let user = User::new();
    write_program(&user, "trtfarm-0.1.0-linux-x86_64/trtfarm", ECHO);
    let pack = format!(
        "import tarfile, zipfile
with tarfile.open('{ARCHIVE}', 'w:gz') as archive:
    archive.add('trtfarm-0.1.0-linux-x86_64')
with zipfile.ZipFile('{WHEEL}', 'w') as wheel:
    wheel.write('trtfarm-0.1.0-linux-x86_64/trtfarm', 'trtfarm-0.1.0.data/scripts/trtfarm')
    wheel.writestr('trtfarm-0.1.0.dist-info/METADATA', 'Metadata-Version: 2.1\\nName: trtfarm\\nVersion: 0.1.0')
    wheel.writestr('trtfarm-0.1.0.dist-info/WHEEL', 'Wheel-Version: 1.0')
    wheel.writestr('trtfarm-0.1.0.dist-info/RECORD', '')
print(0)"
    );
    user.python("python", &pack);
    // The login is ci:p@ss.
    let server = Nginx::start(&format!(
        "root {};
         location = /latest {{ return 302 /{ARCHIVE}; }}
         location = /private {{
           if ($http_authorization != 'Basic Y2k6cEBzcw==') {{ return 401; }}
           return 302 /{ARCHIVE}; }}",
        user.path("").display()
    ));
    (server.trusted_by(user).with("PIP_NO_INDEX", "1"), server)
}

fn checksum(user: &User, file: &str) -> String {
    format!("sha256={}", sha256(&user.path(file)))
}

#[test]
fn an_archive_is_installed_only_with_its_own_checksum() {
    let (user, server) = with_release();
    let archive = format!("archive={}/latest", server.url);
    let gone = format!("archive={}/gone", server.url);
    let wheel_as_archive = format!("archive={WHEEL}");
    let right = checksum(&user, ARCHIVE);
    let other = checksum(&user, WHEEL);
    for system in ["github", "gitlab"] {
        assert_has(&log_of(job_without_farm(&user, system, &[&archive, &right]), 0), "<build>");
        let refusals: [(&[&str], &str); 6] = [
            (&[&archive, &other], "is not the input sha256"),
            (&[&archive], "needs the input sha256"),
            (&[&right], "archive and wheel are empty"),
            (&[&gone, &right], "could not be downloaded"),
            (&[&wheel_as_archive, &other], "is not an archive"),
            (&[&archive, &right, "wheel=a.whl"], "are both set"),
        ];
        for (inputs, words) in refusals {
            let log = log_of(job_without_farm(&user, system, inputs), 2);
            assert_has(&log, words);
            assert!(!log.contains("<--version>"), "{log}");
        }
    }
}

#[test]
fn a_wheel_is_installed_with_or_without_a_checksum() {
    let (user, server) = with_release();
    let url = format!("wheel={}/{WHEEL}?download=1", server.url);
    let path = format!("wheel={WHEEL}");
    let right = checksum(&user, WHEEL);
    let other = checksum(&user, ARCHIVE);
    for system in ["github", "gitlab"] {
        let run = |inputs: &[&str], code| {
            // This is the image's own Python, and each job has a new one.
            let site = tempfile::tempdir().unwrap();
            let folders = [site.path().join("bin"), tool("python/bin"), "/usr/bin".into()];
            let mut job = job_without_farm(&user, system, inputs);
            job.env("PIP_TARGET", site.path()).env("PATH", std::env::join_paths(folders).unwrap());
            log_of(job, code)
        };
        assert_has(&run(&[&path], 0), "<build>");
        assert_has(&run(&[&url, &right], 0), "<build>");
        assert_has(&run(&[&url, &other], 2), "is not the input sha256");
    }
}

#[test]
fn gitlabs_default_image_needs_no_curl_and_is_told_when_it_has_no_program() {
    let (user, server) = with_release();
    std::fs::create_dir(user.path("slim")).unwrap();
    let programs = ["cut", "gzip", "mktemp", "sha256sum", "tar", "tr"];
    for name in programs {
        std::os::unix::fs::symlink(format!("/usr/bin/{name}"), user.path("slim").join(name))
            .unwrap();
    }
    let path = std::env::join_paths([user.path("slim"), tool("python/bin")]).unwrap();
    let user = user.with("PATH", path);
    let private = format!("archive={}/private", server.url.replace("//", "//ci:p%40ss@"));
    let inputs = [&*private, &checksum(&user, ARCHIVE)];
    assert_has(&log_of(job_without_farm(&user, "gitlab", &inputs), 0), "<build>");
    assert_has(&log_of(job_without_farm(&user, "gitlab", &[]), 2), "Give the inputs archive");
}

#[test]
fn the_action_compiles_once_for_each_source_in_its_own_folder_and_without_the_token() {
    let user = User::new();
    let copy = r#"mkdir -p action/deploy/systemd action/agent action/cli action/coordinator action/shared
        cp -r "$0" action/deploy; touch action/Cargo.lock"#;
    let mut shell = user.program("sh");
    Daemon::start(shell.args(["-ec", copy]).arg(repository().join("deploy/github"))).finish(0);
    user.write("echo", ECHO);
    let cargo = r#"#!/bin/sh
        echo "${PWD##*/} ${TRTFARM_TOKEN-no token}" >>"$HOME/compiled"
        while [ "$1" != --root ]; do shift; done
        install "$HOME/echo" "$2/bin/trtfarm""#;
    write_program(&user, "bin/cargo", cargo);
    let path = format!("{}:/usr/bin:/bin", user.path("bin").display());
    let action = user.path("action/deploy/github");
    let user = user.with("PATH", path).with("GITHUB_ACTION_PATH", action);
    let user = user.with("TRTFARM_TOKEN", "the job's");
    let run = |code| log_of(job_without_farm(&user, "github", &[]), code);

    assert_has(&run(2), "has no source to compile");
    for (source, compilations) in [("first", 1), ("first", 1), ("second", 2)] {
        user.write("action/cli/Cargo.toml", source);
        assert_has(&run(0), "<build>");
        assert_eq!(user.text("compiled"), "action no token\n".repeat(compilations));
    }
}
