//! Agents that speak the real protocol, for GPUs that do not exist. Their plans are a few bytes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{from_value, json};
use trtfarm_client::Client;
use trtfarm_client::split::LocalFile;
use trtfarm_client::transport::Http;
use trtfarm_core::api::{Assignment, Claim, Submission};
use trtfarm_core::file::Blob;
use trtfarm_core::fleet::AgentInfo;
use trtfarm_core::name::Namespace;
use trtfarm_core::target::Target;
use trtfarm_core::wire::Frame;

use crate::support::{PATIENCE, played};

/// One with connections of its own.
pub fn client(url: &str, token: &str) -> Client {
    Client::new(Arc::new(Http::new(url, None).unwrap()), Some(token.parse().unwrap()))
        .with_retries_for(PATIENCE)
}

pub fn target(number: usize) -> Target {
    let mut target = played::t4();
    target["gpu"] = format!("Simulated G{number}").into();
    from_value(target).unwrap()
}

/// Stores a file that holds `text`.
pub async fn upload(client: &Client, text: &str) -> Blob {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let local = LocalFile::read(file.path()).await.unwrap();
    client.upload(&Namespace::default(), &local, &|_| {}).await.unwrap();
    local.index.file
}

/// A request that `number` sets apart from the others for that model.
pub fn request(name: &str, model: Blob, number: u64, targets: &[Target]) -> Submission {
    let spec = json!({"sources": [{"role": "model", "file": model}], "options": {"workspace": number + 1}});
    Submission::new(name.parse().unwrap(), Default::default(), from_value(spec).unwrap(), targets)
}

pub struct Agent {
    client: Client,
    info: AgentInfo,
    claim: Claim,
}

impl Agent {
    pub async fn join(client: Client, name: &str, target: &Target) -> Self {
        let offer = json!({"target": target, "builder": {"name": "onnx", "revision": "1"}});
        let slot = json!({"name": "gpu0", "offers": [offer]});
        let info = from_value(json!({"name": name, "version": "0", "slots": [slot]})).unwrap();
        let claim = from_value(json!({"agent": name, "agent_name": name, "slot": slot})).unwrap();
        let agent = Self { client, info, claim };
        agent.greet().await;
        agent
    }

    async fn greet(&self) -> Duration {
        let welcome = self.client.greet(&self.claim.agent, &self.info).await.unwrap();
        Duration::from_millis(welcome.heartbeat_ms)
    }

    pub async fn stay_online(&self) {
        loop {
            tokio::time::sleep(self.greet().await).await;
        }
    }

    pub async fn take(&self) -> Assignment {
        loop {
            if let Some(assignment) = self.client.claim(&self.claim).await.unwrap() {
                return assignment;
            }
        }
    }

    /// Sends a line of log at each heartbeat, for about `span`.
    pub async fn work(&self, assignment: &Assignment, span: Duration) {
        let client = self.client.with_ticket(&assignment.ticket);
        let started = Instant::now();
        for sequence in 1.. {
            let phase = "building".into();
            let text = format!("step {sequence}\n");
            let frame = Frame { sequence, phase, host_memory: Some(1 << 30), text };
            client.send_frame(&frame, Default::default()).await.unwrap();
            let Some(left) = span.checked_sub(started.elapsed()) else { return };
            tokio::time::sleep(left.min(Duration::from_millis(assignment.heartbeat_ms))).await;
        }
    }

    pub async fn deliver(&self, assignment: &Assignment) {
        let client = self.client.with_ticket(&assignment.ticket);
        let plan = upload(&client, &format!("the plan of {}", assignment.job)).await;
        client.report(&from_value(played::built(&json!(plan))).unwrap()).await.unwrap();
    }
}

/// `count` times from submitting an uploaded model until an idle agent has the job.
pub async fn dispatch_times(url: &str, token: &str, count: usize) -> Vec<f64> {
    let ci = client(url, token);
    let targets = [target(0)];
    let agent = Agent::join(client(url, token), "idle", &targets[0]).await;
    let model = upload(&ci, &format!("{:?}", Instant::now())).await;
    let mut times = Vec::new();
    for number in 0..count as u64 {
        let submit = async {
            // Long enough for the claim to be waiting.
            tokio::time::sleep(Duration::from_millis(if count < 10 { 300 } else { 20 })).await;
            let started = Instant::now();
            ci.submit(&request("dispatched", model, number, &targets)).await.unwrap();
            started
        };
        let (started, (assignment, taken)) =
            tokio::join!(submit, async { (agent.take().await, Instant::now()) });
        times.push((taken - started).as_secs_f64());
        agent.deliver(&assignment).await;
    }
    times
}
