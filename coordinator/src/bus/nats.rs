//! The bus on NATS JetStream.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use async_nats::jetstream::kv::{self, Operation, UpdateErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{self, RawMessageErrorKind, Stream};
use async_nats::{ConnectOptions, Event, jetstream};
use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::Notify;
use trtfarm_core::id::{JobId, Serial};
use trtfarm_core::{Code, Context, Problem, Result};
use url::Url;

use super::Bus;
use crate::mirror::{Contents, Mirror};

const CHECK_EVERY: Duration = Duration::from_secs(2);
const LOG_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// Long enough for every connected watcher to have seen a deletion.
const TOMBSTONE_LIFETIME: Duration = Duration::from_secs(300);

pub struct NatsBus {
    jetstream: jetstream::Context,
    /// The prefix of this farm's streams and subjects.
    name: String,
    mirror: Mirror,
    /// Set while the mirror is following the bucket.
    streams: RwLock<Option<Arc<Streams>>>,
    disconnected: Arc<Notify>,
}

struct Streams {
    bucket: kv::Store,
    entries: Stream,
    logs: Stream,
}

trait OrUnavailable<T> {
    fn nats(self, action: &str) -> Result<T>;
}

impl<T, E: std::error::Error> OrUnavailable<T> for std::result::Result<T, E> {
    fn nats(self, action: &str) -> Result<T> {
        self.or_problem(Code::Unavailable, format_args!("NATS could not {action}"))
    }
}

impl NatsBus {
    /// Connects to a comma-separated list of servers, and follows `farm`'s bucket from then on.
    pub async fn connect(urls: &str, farm: &Serial) -> Result<Arc<Self>> {
        let disconnected = Arc::new(Notify::new());
        let notify = Arc::clone(&disconnected);
        let (servers, options) = parse(urls)?;
        let options = options
            .name("trtfarm")
            .reconnect_delay_callback(|tries| Duration::from_millis(100 * tries.min(10) as u64))
            .event_callback(move |event| {
                if matches!(event, Event::Disconnected) {
                    notify.notify_one();
                }
                std::future::ready(())
            });
        let client = options.connect(&servers).await.nats("be reached").map_err(|problem| {
            problem.hint(format!(
                "Check that a server listens at {}, and its credentials.",
                servers.join(",")
            ))
        })?;
        let bus = Arc::new(Self {
            jetstream: jetstream::new(client),
            name: format!("trtfarm_{farm}"),
            mirror: Mirror::default(),
            streams: RwLock::default(),
            disconnected,
        });
        bus.create_streams()
            .await
            .map_err(|problem| problem.hint("The server needs JetStream: start it with -js."))?;
        let mut position = bus.mirror.watch();
        tokio::spawn(Arc::clone(&bus).follow_forever());
        let filled = tokio::time::timeout(Duration::from_secs(60), position.changed()).await;
        filled.nats("deliver the jobs").map(|_| bus)
    }

    async fn create_streams(&self) -> Result<Streams> {
        let name = &self.name;
        // The client's own call to create a bucket fails against NATS 2.9, so this is that bucket's
        // stream spelt out.
        let entries = stream::Config {
            name: format!("KV_{name}"),
            subjects: vec![format!("$KV.{name}.>")],
            max_messages_per_subject: 1,
            allow_rollup: true,
            deny_delete: true,
            discard: stream::DiscardPolicy::New,
            ..Default::default()
        };
        let logs = stream::Config {
            name: format!("{name}_logs"),
            subjects: vec![format!("{name}.log.>")],
            max_age: LOG_LIFETIME,
            ..Default::default()
        };
        Ok(Streams {
            entries: self
                .jetstream
                .get_or_create_stream(entries)
                .await
                .nats("create the job bucket")?,
            logs: self.jetstream.get_or_create_stream(logs).await.nats("create the log stream")?,
            bucket: self.jetstream.get_key_value(name).await.nats("open the job bucket")?,
        })
    }

    async fn follow_forever(self: Arc<Self>) {
        loop {
            let Err(problem) = self.follow().await;
            if self.set_streams(None).is_some() {
                tracing::warn!("{problem}; reconnecting");
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// Fills the mirror from scratch and then keeps it current, until anything puts that in doubt.
    async fn follow(&self) -> Result<std::convert::Infallible> {
        let lost = |what: &str| Problem::new(Code::Unavailable, format!("NATS {what}"));
        let streams = Arc::new(self.create_streams().await?);
        let info = streams.entries.cached_info();
        let mut changes =
            streams.bucket.watch_all_from_revision(1).await.nats("watch the job bucket")?;
        let mut filling = Some(Contents::default());
        let (mut revision, mut caught_up) = (0, info.state.messages == 0);
        let mut check =
            tokio::time::interval_at(tokio::time::Instant::now() + CHECK_EVERY, CHECK_EVERY);
        loop {
            if let Some(contents) = filling.take_if(|_| caught_up) {
                self.set_streams(Some(Arc::clone(&streams)));
                self.mirror.replace(contents, revision);
            }
            tokio::select! {
                change = changes.next() => {
                    let entry = change.ok_or_else(|| lost("ended the watch"))?.nats("go on with the watch")?;
                    let value = (entry.operation == Operation::Put).then_some(&entry.value[..]);
                    (revision, caught_up) = (entry.revision, entry.delta == 0);
                    match &mut filling {
                        Some(contents) => contents.apply(&entry.key, value),
                        None => self.mirror.apply(&entry.key, value, revision),
                    }
                }
                _ = check.tick() => {
                    let current = streams.entries.get_info().await.nats("describe the job bucket")?;
                    streams.logs.get_info().await.nats("describe the log stream")?;
                    if current.created != info.created {
                        return Err(lost("lost the job bucket"));
                    }
                    caught_up |= current.state.messages == 0;
                }
                () = self.disconnected.notified() => return Err(lost("dropped the connection")),
            }
        }
    }

    fn set_streams(&self, streams: Option<Arc<Streams>>) -> Option<Arc<Streams>> {
        std::mem::replace(
            &mut self.streams.write().unwrap_or_else(PoisonError::into_inner),
            streams,
        )
    }

    fn streams(&self) -> Result<Arc<Streams>> {
        self.streams.read().unwrap_or_else(PoisonError::into_inner).clone().ok_or_else(|| {
            Problem::new(Code::Unavailable, "the coordinator has lost its connection to NATS")
                .hint("It reconnects by itself. Try again shortly.")
        })
    }

    fn log_subject(&self, job: &JobId) -> String {
        format!("{}.log.{job}", self.name)
    }
}

/// The servers' addresses, and the credentials in them, which the client does not read from URLs.
fn parse(urls: &str) -> Result<(Vec<String>, ConnectOptions)> {
    let (mut servers, mut options) = (Vec::new(), ConnectOptions::new());
    for text in urls.split(',').map(str::trim) {
        let full = if text.contains("://") { text.to_owned() } else { format!("nats://{text}") };
        let url = Url::parse(&full).or_problem(Code::BadInput, "the NATS URL is not valid")?;
        let decode =
            |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
        options = match (url.username(), url.password()) {
            ("", _) => options,
            (token, None) => options.token(decode(token)),
            (user, Some(password)) => options.user_and_password(decode(user), decode(password)),
        };
        servers.push(format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..]));
    }
    Ok((servers, options))
}

#[async_trait]
impl Bus for NatsBus {
    fn mirror(&self) -> &Mirror {
        &self.mirror
    }

    fn is_ready(&self) -> bool {
        self.streams().is_ok()
    }

    async fn read(&self, key: &str) -> Result<(Option<Bytes>, u64)> {
        Ok(match self.streams()?.bucket.entry(key).await.nats("read a job")? {
            Some(entry) => {
                ((entry.operation == Operation::Put).then_some(entry.value), entry.revision)
            }
            None => (None, 0),
        })
    }

    async fn swap(&self, key: &str, value: Option<Bytes>, revision: u64) -> Result<bool> {
        let streams = self.streams()?;
        let written = match value {
            Some(value) => streams.bucket.update(key, value, revision).await.map(Some),
            None => streams.bucket.delete_expect_revision(key, Some(revision)).await.map(|()| None),
        };
        let revision = match written {
            Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => return Ok(false),
            other => other.nats("write a job")?,
        };
        match revision {
            Some(revision) => self.mirror.reach(revision).await,
            None => {
                let (value, revision) = self.read(key).await?;
                self.mirror.reach(revision).await;
                if value.is_none() {
                    let subject = format!("$KV.{}.{key}", self.name);
                    tokio::spawn(async move {
                        tokio::time::sleep(TOMBSTONE_LIFETIME).await;
                        let _ =
                            streams.entries.purge().filter(subject).sequence(revision + 1).await;
                    });
                }
            }
        }
        Ok(true)
    }

    async fn append(&self, job: &JobId, id: &str, message: Bytes) -> Result<()> {
        self.streams()?;
        let message = PublishMessage::build().payload(message).message_id(id);
        let sent = self.jetstream.send_publish(self.log_subject(job), message).await;
        sent.nats("take a log")?.await.nats("store a log").map(drop)
    }

    async fn next(&self, job: &JobId, after: u64) -> Result<Option<(u64, Bytes)>> {
        match self
            .streams()?
            .logs
            .get_first_raw_message_by_subject(self.log_subject(job), after + 1)
            .await
        {
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
            other => {
                other.nats("read a log").map(|message| Some((message.sequence, message.payload)))
            }
        }
    }

    async fn forget(&self, job: &JobId) -> Result<()> {
        self.streams()?
            .logs
            .purge()
            .filter(self.log_subject(job))
            .await
            .nats("drop a log")
            .map(drop)
    }
}
