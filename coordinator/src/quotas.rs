//! How many bytes of files each namespace may store.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use trtfarm_base::size;
use trtfarm_core::name::Namespace;
use trtfarm_core::{Code, Problem, Result};
use trtfarm_store::Store;

/// What other coordinators store goes uncounted for this long.
const TRUST: Duration = Duration::from_secs(300);
/// A refusal rests on a new count, unless the last is younger than this many times what it took.
const COUNT_REST: u32 = 20;

/// One `--quota`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    /// With none, it is for each namespace that has no quota of its own.
    namespace: Option<Namespace>,
    bytes: u64,
}

impl FromStr for Quota {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let (namespace, bytes) = match text.split_once('=') {
            Some((namespace, bytes)) => (Some(namespace.trim().parse()?), bytes),
            None => (None, text),
        };
        Ok(Self { namespace, bytes: size::parse(bytes.trim())? })
    }
}

pub struct Quotas {
    store: Arc<Store>,
    quotas: Vec<Quota>,
    usage: parking_lot::Mutex<HashMap<Namespace, Arc<Mutex<Usage>>>>,
}

struct Usage {
    /// The last count, and all that this coordinator has let in since.
    bytes: u64,
    admits_until: Instant,
    refuses_until: Instant,
}

impl Usage {
    fn unknown() -> Self {
        Self { bytes: 0, admits_until: Instant::now(), refuses_until: Instant::now() }
    }
}

impl Quotas {
    pub(crate) fn new(store: Arc<Store>, quotas: Vec<Quota>) -> Self {
        Self { store, quotas, usage: Default::default() }
    }

    pub(crate) fn limit(&self, namespace: &Namespace) -> Option<u64> {
        let given_for = |it| self.quotas.iter().rfind(|quota| quota.namespace.as_ref() == it);
        given_for(Some(namespace)).or_else(|| given_for(None)).map(|quota| quota.bytes)
    }

    fn usage(&self, namespace: &Namespace) -> Arc<Mutex<Usage>> {
        let unknown = || Arc::new(Mutex::new(Usage::unknown()));
        Arc::clone(self.usage.lock().entry(namespace.clone()).or_insert_with(unknown))
    }

    /// Fails unless the namespace is within its quota with `more` bytes.
    pub async fn check(&self, namespace: &Namespace, more: u64) -> Result<()> {
        let Some(limit) = self.limit(namespace) else { return Ok(()) };
        let usage = self.usage(namespace);
        let mut usage = usage.lock().await;
        let fits = |usage: &Usage| usage.bytes.saturating_add(more) <= limit;
        let started = Instant::now();
        let trusted_until = if fits(&usage) { usage.admits_until } else { usage.refuses_until };
        if started >= trusted_until {
            *usage = Usage {
                bytes: self.store.bytes_in(namespace).await?,
                admits_until: Instant::now() + TRUST,
                refuses_until: Instant::now() + COUNT_REST * started.elapsed(),
            };
        }
        if fits(&usage) {
            return Ok(());
        }
        let mut message = format!(
            "namespace `{namespace}` stores {}, and its quota is {}",
            size::show(usage.bytes),
            size::show(limit)
        );
        if more > 0 {
            message += &format!(", so {} more do not fit", size::show(more));
        }
        Err(Problem::new(Code::OverQuota, message)
            .hint("Ask the farm's admin to run `trtfarm gc`, or to raise `serve --quota`."))
    }

    /// Counts bytes that have been stored.
    pub async fn add(&self, namespace: &Namespace, bytes: u64) {
        if self.limit(namespace).is_some() {
            self.usage(namespace).lock().await.bytes += bytes;
        }
    }
}
