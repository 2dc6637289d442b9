//! Processes that a test starts. Each listens on loopback only, and ends with its value.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

use super::repository;
use super::user::Ran;
use super::{Disk, User, eventually, tool};

/// A port below the range that the kernel hands out, so that nothing takes it before its server.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 40) as u16 * 500;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub struct Daemon {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn stdout(&self) -> String {
        std::fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits for something that only the running process can bring about.
    #[track_caller]
    pub fn until(mut self, what: &str, check: impl Fn(&Self) -> bool) -> Self {
        eventually(what, || {
            let ended = self.child.try_wait().unwrap().is_some();
            let done = check(&self);
            assert!(done || !ended, "it ended before {what}");
            done.then_some(())
        });
        self
    }

    #[track_caller]
    pub fn until_it_says(self, words: &str) -> Self {
        self.until(words, |daemon| daemon.stderr().contains(words))
    }

    fn until_listening(self, port: u16) -> Self {
        self.until("it listens", |_| TcpStream::connect(("127.0.0.1", port)).is_ok())
    }

    /// Waits for the process to exit with `code`.
    #[track_caller]
    pub fn finish(mut self, code: i32) -> Ran {
        let ran = self.until_it_ends();
        assert_eq!(ran.code, Some(code), "{}", ran.stdout);
        ran
    }

    #[track_caller]
    pub fn until_it_ends(&mut self) -> Ran {
        let status = eventually("the command ends", || self.child.try_wait().unwrap());
        Ran { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let text = self.stderr();
            let end = &text[text.floor_char_boundary(text.len().saturating_sub(8000))..];
            eprintln!("---- stderr of process {} ----\n{end}", self.pid());
        }
    }
}

/// The status and body of a request made with curl.
pub fn curl(token: &str, arguments: &[&str]) -> (u16, Vec<u8>) {
    let mut command = Command::new("curl");
    command.args([
        "--silent",
        "--noproxy",
        "*",
        "--max-time",
        "120",
        "--write-out",
        "%{stderr}%{http_code}",
    ]);
    if !token.is_empty() {
        command.args(["--header", &format!("Authorization: Bearer {token}")]);
    }
    let output = command.args(arguments).output().unwrap();
    (String::from_utf8(output.stderr).unwrap().parse().unwrap(), output.stdout)
}

pub struct Nats {
    daemon: Daemon,
    program: PathBuf,
    data: TempDir,
    port: u16,
}

impl Nats {
    pub fn start(version: &str) -> Self {
        let program = tool(&format!("bin/nats-server-{version}"));
        let data = TempDir::new().unwrap();
        let port = free_port();
        Self { daemon: Self::launch(&program, data.path(), port), program, data, port }
    }

    fn launch(program: &Path, data: &Path, port: u16) -> Daemon {
        let options = [
            "-a",
            "127.0.0.1",
            "-p",
            &port.to_string(),
            "--user",
            "farm",
            "--pass",
            "p@ss",
            "-js",
            "-sd",
        ];
        Daemon::start(Command::new(program).args(options).arg(data))
            .until_it_says("Server is ready")
    }

    pub fn url(&self) -> String {
        format!("nats://farm:p%40ss@127.0.0.1:{}", self.port)
    }

    /// Kills the server, and starts it again with none of its data.
    pub fn wipe(&mut self) {
        self.daemon.kill();
        self.data = TempDir::new().unwrap();
        self.daemon = Self::launch(&self.program, self.data.path(), self.port);
    }
}

/// MinIO, with an empty bucket named `farm`.
pub struct Minio {
    pub daemon: Daemon,
    pub command: Command,
    pub port: u16,
    pub data: TempDir,
    url: String,
}

impl Minio {
    const KEY: &str = "test-key";
    const SECRET: &str = "test-secret";

    pub fn start() -> Self {
        let data = TempDir::new().unwrap();
        std::fs::create_dir_all(data.path().join("data/farm")).unwrap();
        Self::launch(Command::new(tool("bin/minio")), data)
    }

    /// With its objects on a disk of their own.
    pub fn on_a_disk(mebibytes: u32) -> (Self, Disk) {
        let data = TempDir::new().unwrap();
        let disk = Disk::at(data.path().join("data"), mebibytes);
        std::fs::create_dir(disk.path("farm")).unwrap();
        let mut command = Command::new("nsenter");
        command.args(disk.entry()).args(["env", "--chdir"]).arg(data.path()).arg(tool("bin/minio"));
        (Self::launch(command, data), disk)
    }

    fn launch(mut command: Command, data: TempDir) -> Self {
        let port = free_port();
        command.env_clear().env("HOME", data.path()).current_dir(data.path());
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        command.envs([("MINIO_ROOT_USER", Self::KEY), ("MINIO_ROOT_PASSWORD", Self::SECRET)]);
        command.args([
            "server",
            "data",
            "--certs-dir",
            "certs",
            "--address",
            &format!("127.0.0.1:{port}"),
        ]);
        let url = format!("http://127.0.0.1:{port}");
        let ready = |_: &Daemon| curl("", &[&format!("{url}/minio/health/cluster")]).0 == 200;
        Self {
            daemon: Daemon::start(&mut command).until("MinIO is ready", ready),
            command,
            port,
            data,
            url,
        }
    }

    /// Static credentials and an explicit endpoint, so that no client looks for others.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            ("AWS_ENDPOINT_URL", self.url.clone()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", Self::KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET.into()),
        ]
    }

    /// curl's arguments for a request about one object.
    pub fn signed(&self, key: &str) -> Vec<String> {
        let line = format!(
            "--aws-sigv4 aws:amz:us-east-1:s3 --user {}:{} --header x-amz-content-sha256:UNSIGNED-PAYLOAD {}/farm/{key}",
            Self::KEY,
            Self::SECRET,
            self.url
        );
        line.split(' ').map(str::to_owned).collect()
    }

    pub fn put(&self, key: &str, file: &Path) {
        let signed = self.signed(key);
        let mut arguments = vec!["--upload-file", file.to_str().unwrap()];
        arguments.extend(signed.iter().map(String::as_str));
        let (status, body) = curl("", &arguments);
        assert_eq!(status, 200, "{}", String::from_utf8_lossy(&body));
    }
}

/// nginx with its default limits, over TLS with a certificate of its own.
pub struct Nginx {
    _daemon: Daemon,
    folder: TempDir,
    pub url: String,
}

impl Nginx {
    pub fn start(locations: &str) -> Self {
        Self::with_block(|port| {
            format!(
                "server {{ listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; {locations} }}"
            )
        })
    }

    /// The site's cache as it is shipped, for the farm behind `front`.
    pub fn site_cache(front: &Self) -> Self {
        let shipped = std::fs::read_to_string(repository().join("deploy/site-cache.conf")).unwrap();
        let authority = front.folder.path().join("cert.pem");
        Self::with_block(|port| {
            shipped
                .replace("farm.example.com:443", front.url.trim_start_matches("https://"))
                .replace("farm.example.com", "test")
                .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
                .replace("/etc/ssl/certs/ca-certificates.crt", authority.to_str().unwrap())
                .replace("/etc/trtfarm/", "")
                .replace("/var/cache/nginx/", "")
                .replace("/run/", "")
        })
    }

    /// `block` gives what is in nginx's `http` block, for a port.
    fn with_block(block: impl FnOnce(u16) -> String) -> Self {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem";
        Daemon::start(
            Command::new("openssl").args(certificate.split_whitespace()).current_dir(&folder),
        )
        .finish(0);
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        let config = format!(
            "daemon off; master_process off; pid pid; events {{ worker_connections 8192; }}
             http {{ access_log access.log; {} {} }}",
            temporary.concat(),
            block(port)
        );
        std::fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let mut command = Command::new(tool("bin/nginx"));
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        Self {
            _daemon: Daemon::start(&mut command).until_listening(port),
            folder,
            url: format!("https://127.0.0.1:{port}"),
        }
    }

    /// Answers as the Hugging Face Hub does for MiniLM: with its version, and a redirect to its bytes.
    pub fn hub() -> Self {
        Self::start(&format!(
            "location = /Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx {{
               add_header X-Linked-Etag '\"v1\"'; return 302 /bytes; }}
             location = /bytes {{ etag off; alias {}; }}
             location / {{ return 404; }}",
            tool("minilm/model.onnx").display()
        ))
    }

    /// `user`, trusting this server and taking it for the Hub.
    pub fn trusted_by(&self, user: User) -> User {
        user.with("SSL_CERT_FILE", self.folder.path().join("cert.pem"))
            .with("HF_ENDPOINT", &self.url)
    }

    /// How many logged requests hold `words`.
    pub fn count(&self, words: &str) -> usize {
        std::fs::read_to_string(self.folder.path().join("access.log"))
            .unwrap()
            .matches(words)
            .count()
    }
}
