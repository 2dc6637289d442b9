//! One method for each route.

use std::fmt::Display;
use std::time::Duration;

use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use trtfarm_core::api::{
    Agents, Assignment, Build, Builds, CheckIn, Claim, Devices, Directive, Fill, Fills, Followers,
    Gauges, Held, History, IssuedToken, JobFilter, JobInputs, Jobs, Keys, LogPage, Lookup,
    Measurements, Moved, NewBenchmark, NewPins, NewRequest, NewToken, Newest, Pins, Plans, Release,
    Report, RequestState, Revision, Snapshot, SnapshotQuery, Submission, TagMove, TagMoves,
    TagStatus, Tags, Targets, Task, TaskResult, TaskState, Tokens, Welcome,
};
use trtfarm_core::fleet::AgentInfo;
use trtfarm_core::id::{AgentId, JobId, RequestId};
use trtfarm_core::name::DeviceName;
use trtfarm_core::name::{Name, Namespace, Reference, Tag};
use trtfarm_core::scope::{NamePattern, TagPattern};
use trtfarm_core::signing::PublicKey;
use trtfarm_core::target::{Target, TargetId};
use trtfarm_core::token::TokenRecord;
use trtfarm_core::wire::Frame;
use trtfarm_core::{Digest, Result};

use crate::{Body, Client};

const TASK_RETRY_DEADLINE: Duration = Duration::from_secs(120);

fn escape(value: impl Display) -> String {
    utf8_percent_encode(&value.to_string(), NON_ALPHANUMERIC).to_string()
}

/// A query string, without the parameters that have no value.
const DEVICES_PER_PAGE: usize = 1000;

fn query<const N: usize>(parameters: [(&str, Option<String>); N]) -> String {
    serde_urlencoded::to_string(parameters.as_slice()).expect("pairs of text can be encoded")
}

fn text(value: Option<impl Display>) -> Option<String> {
    value.map(|value| value.to_string())
}

fn tag_path(Name { namespace, model }: &Name, tag: &Tag) -> String {
    format!("/v1/namespaces/{namespace}/models/{}/tags/{}", escape(model), escape(tag))
}

impl Client {
    pub async fn targets(&self) -> Result<Targets> {
        self.get("/v1/targets").await
    }

    pub async fn agents(&self) -> Result<Agents> {
        self.get("/v1/agents").await
    }

    pub async fn submit(&self, submission: &Submission) -> Result<Builds> {
        self.json(Method::POST, "/v1/builds", Body::json(submission)).await
    }

    pub async fn look_up(&self, submission: &Submission) -> Result<Lookup> {
        self.json(Method::POST, "/v1/lookups?order=false", Body::json(submission)).await
    }

    pub async fn make_request(&self, request: &NewRequest) -> Result<RequestState> {
        self.json(Method::POST, "/v1/requests", Body::json(request)).await
    }

    pub async fn benchmark(&self, asked: &NewBenchmark) -> Result<RequestState> {
        self.json(Method::POST, "/v1/benchmarks", Body::json(asked)).await
    }

    pub async fn request(&self, id: &RequestId) -> Result<RequestState> {
        self.get(&format!("/v1/requests/{id}")).await
    }

    pub async fn cancel_request(&self, id: &RequestId) -> Result<RequestState> {
        self.json(Method::POST, &format!("/v1/requests/{id}/cancel"), Body::None).await
    }

    pub async fn retry_request(&self, id: &RequestId) -> Result<RequestState> {
        self.json(Method::POST, &format!("/v1/requests/{id}/retry"), Body::None).await
    }

    pub async fn measurements(&self, namespace: &Namespace, graph: Digest) -> Result<Measurements> {
        self.get(&format!("/v1/namespaces/{namespace}/graphs/{graph}")).await
    }

    /// A job's state, once it changes or `wait` seconds have passed.
    pub async fn job(&self, id: &JobId, wait: u64) -> Result<Build> {
        self.get(&format!("/v1/jobs/{id}?wait={wait}")).await
    }

    pub async fn job_inputs(&self, id: &JobId) -> Result<JobInputs> {
        self.get(&format!("/v1/jobs/{id}/inputs")).await
    }

    pub async fn jobs(
        &self,
        filter: &JobFilter,
        limit: usize,
        before: Option<&JobId>,
    ) -> Result<Jobs> {
        let page = query([
            ("limit", text(Some(limit))),
            ("before", text(before)),
            ("status", text(filter.status)),
            ("name", text(filter.name.as_ref())),
            ("target", text(filter.target.as_ref())),
        ]);
        self.get(&format!("/v1/jobs?{page}")).await
    }

    pub async fn cancel(&self, id: &JobId) -> Result<Build> {
        self.json(Method::POST, &format!("/v1/jobs/{id}/cancel"), Body::None).await
    }

    pub async fn retry(&self, id: &JobId) -> Result<Builds> {
        self.json(Method::POST, &format!("/v1/jobs/{id}/retry"), Body::None).await
    }

    pub async fn log(&self, id: &JobId, cursor: Option<&str>, wait: u64) -> Result<LogPage> {
        let tail = query([("wait", text(Some(wait))), ("cursor", text(cursor))]);
        self.get(&format!("/v1/jobs/{id}/log?{tail}")).await
    }

    pub async fn plans(&self, name: Option<&Name>, after: Option<&Name>) -> Result<Plans> {
        let filter = query([("name", text(name)), ("after", text(after))]);
        self.get(&format!("/v1/plans?{filter}")).await
    }

    pub async fn release(&self, reference: &Reference) -> Result<Release> {
        let path = match reference {
            Reference::Tagged(name, tag) => tag_path(name, tag),
            Reference::Plan(digest) => format!("/v1/plans/{digest}"),
        };
        self.get(&path).await
    }

    pub async fn release_at(&self, name: &Name, tag: &Tag, revision: u64) -> Result<Release> {
        self.get(&format!("{}?revision={revision}", tag_path(name, tag))).await
    }

    pub async fn snapshot(&self, query: &SnapshotQuery) -> Result<Snapshot> {
        self.json(Method::POST, "/v1/snapshots", Body::json(query)).await
    }

    /// Every tag that matches, of those that exist or of those that have been `deleted`.
    pub async fn tags(
        &self,
        name: Option<&NamePattern>,
        tag: Option<&TagPattern>,
        deleted: bool,
    ) -> Result<Vec<TagStatus>> {
        let mut all = Vec::new();
        let mut after = None;
        loop {
            let filter = query([
                ("name", text(name)),
                ("tag", text(tag)),
                ("deleted", text(Some(deleted))),
                ("after", text(after)),
            ]);
            let Tags { tags, next } = self.get(&format!("/v1/tags?{filter}")).await?;
            all.extend(tags);
            if next.is_none() {
                return Ok(all);
            }
            after = next;
        }
    }

    /// Up to `limit` revisions, from the newest or `from` down.
    pub async fn history(
        &self,
        name: &Name,
        tag: &Tag,
        from: Option<u64>,
        limit: u64,
    ) -> Result<History> {
        let page = query([("limit", text(Some(limit))), ("from", text(from))]);
        self.get(&format!("{}/revisions?{page}", tag_path(name, tag))).await
    }

    pub async fn move_tag(&self, name: &Name, tag: &Tag, asked: &TagMove) -> Result<Revision> {
        let path = format!("{}/revisions", tag_path(name, tag));
        self.for_one_call()?.json(Method::POST, &path, Body::json(asked)).await
    }

    pub async fn fill(&self, name: &Name, tag: &Tag, fill: &Fill) -> Result<Builds> {
        self.json(Method::POST, &format!("{}/fills", tag_path(name, tag)), Body::json(fill)).await
    }

    pub async fn move_tags(&self, asked: &TagMoves) -> Result<Moved> {
        self.for_one_call()?.json(Method::POST, "/v1/moves", Body::json(asked)).await
    }

    pub async fn fill_together(&self, fill: &Fills) -> Result<Builds> {
        self.json(Method::POST, "/v1/fills", Body::json(fill)).await
    }

    pub async fn followers(&self, target: Option<&TargetId>) -> Result<Followers> {
        let mut all = Followers { devices: Vec::new(), next: None };
        loop {
            let page = [
                ("target", text(target)),
                ("limit", text(Some(DEVICES_PER_PAGE))),
                ("after", all.next),
            ];
            let Followers { devices, next } =
                self.get(&format!("/v1/devices?{}", query(page))).await?;
            all.devices.extend(devices);
            all.next = next;
            if all.next.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn check_in(
        &self,
        name: &Name,
        tag: &Tag,
        check_in: &CheckIn,
        held: Held,
    ) -> Result<Newest> {
        let held = query([("digest", text(held.digest)), ("rejected", text(held.rejected))]);
        let path = format!("{}/devices?{held}", tag_path(name, tag));
        self.json(Method::POST, &path, Body::json(check_in)).await
    }

    pub async fn devices(&self, name: &Name, tag: &Tag) -> Result<Devices> {
        let page = async |after: Option<DeviceName>| {
            let page = query([("limit", text(Some(DEVICES_PER_PAGE))), ("after", text(after))]);
            self.get::<Devices>(&format!("{}/devices?{page}", tag_path(name, tag))).await
        };
        let mut all = page(None).await?;
        while all.next.is_some() {
            let Devices { devices, next, .. } = page(all.next).await?;
            all.devices.extend(devices);
            all.next = next;
        }
        all.devices.sort_by(|a, b| a.device.cmp(&b.device));
        Ok(all)
    }

    pub async fn keys(&self) -> Result<Keys> {
        self.get("/v1/keys").await
    }

    pub async fn add_key(&self, key: &PublicKey) -> Result<()> {
        self.call(Method::POST, "/v1/keys", Body::json(key)).await.map(drop)
    }

    /// Starts a task, and waits for its end.
    pub async fn perform(&self, task: &Task) -> Result<TaskResult> {
        let mut state: TaskState = self.json(Method::POST, "/v1/tasks", Body::json(task)).await?;
        loop {
            match state {
                TaskState { result: Some(result), .. } => return Ok(result),
                TaskState { error: Some(problem), .. } => return Err(problem),
                _ => {
                    state = self
                        .with_retries_for(TASK_RETRY_DEADLINE)
                        .get(&format!("/v1/tasks/{}", state.id))
                        .await?
                }
            }
        }
    }

    pub async fn pins(&self) -> Result<Pins> {
        self.get("/v1/pins").await
    }

    pub async fn pin(
        &self,
        namespace: &Namespace,
        label: &Tag,
        manifests: Vec<Digest>,
    ) -> Result<()> {
        let path = format!("/v1/namespaces/{namespace}/pins/{}", escape(label));
        self.call(Method::POST, &path, Body::json(&NewPins { manifests })).await.map(drop)
    }

    pub async fn unpin(&self, namespace: &Namespace, label: &Tag) -> Result<()> {
        self.call(
            Method::DELETE,
            &format!("/v1/namespaces/{namespace}/pins/{}", escape(label)),
            Body::None,
        )
        .await
        .map(drop)
    }

    pub async fn retire(&self, target: &TargetId) -> Result<Target> {
        self.json(Method::DELETE, &format!("/v1/targets/{target}"), Body::None).await
    }

    pub async fn create_token(&self, new: &NewToken) -> Result<IssuedToken> {
        self.for_one_call()?.json(Method::POST, "/v1/tokens", Body::json(new)).await
    }

    pub async fn tokens(&self) -> Result<Tokens> {
        self.get("/v1/tokens").await
    }

    pub async fn revoke_token(&self, id: &str) -> Result<TokenRecord> {
        self.json(Method::DELETE, &format!("/v1/tokens/{}", escape(id)), Body::None).await
    }

    pub async fn greet(&self, id: &AgentId, info: &AgentInfo) -> Result<Welcome> {
        self.json(Method::PUT, &format!("/v1/agents/{id}"), Body::json(info)).await
    }

    pub async fn leave(&self, id: &AgentId) -> Result<()> {
        self.call(Method::DELETE, &format!("/v1/agents/{id}"), Body::None).await.map(drop)
    }

    /// Waits some seconds for a job.
    pub async fn claim(&self, claim: &Claim) -> Result<Option<Assignment>> {
        self.json(Method::POST, "/v1/claims", Body::json(claim)).await
    }

    pub async fn send_frame(&self, frame: &Frame, gauges: Gauges) -> Result<Directive> {
        let gauges = query([("device_memory", text(gauges.device_memory))]);
        self.json(
            Method::POST,
            &format!("/v1/attempt/frames?{gauges}"),
            Body::Binary(frame.encode().into()),
        )
        .await
    }

    pub async fn report(&self, report: &Report) -> Result<()> {
        self.call(Method::POST, "/v1/attempt/report", Body::json(report)).await.map(drop)
    }
}
