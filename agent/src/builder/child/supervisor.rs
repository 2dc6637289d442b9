//! Runs a child to its end, within a time limit, keeping its log and measuring its memory.

use std::process::Stdio;
use std::time::Duration;

use futures::future::maybe_done;
use tokio::time::Instant;
use trtfarm_base::problem::Detail;
use trtfarm_base::{size, time};
use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::record::PeakMemory;
use trtfarm_core::{Problem, Result};
use trtfarm_diagnosis::{Circumstances, Device, Reader};
use trtfarm_host::script::{BadEvent, EventFile};
use trtfarm_host::{Gpu, Kind, MemoryGauge, free_memory};
use trtfarm_process::ChildProcess;
use trtfarm_process::{Exit, Launch, each_line};

use super::Standby;
use super::finished::Finished;
use super::sandbox::Sandbox;
use crate::builder::protocol::Event;
use crate::builder::role::ChildRole;
use crate::journal::Journal;

const SIGTERM: i32 = 15;
/// How long output may trail a child's end. Only a process that escaped its keeper holds it longer.
const DRAIN_TIME: Duration = Duration::from_secs(5);
const TUNABLES: &str = "GLIBC_TUNABLES";

/// What one attempt's children share.
#[derive(Clone, Copy)]
pub struct Supervisor<'a> {
    pub journal: &'a Journal,
    pub gpu: Option<&'a Gpu>,
    sandbox: Sandbox<'a>,
    /// For all of the children together, counted from `started`.
    time_limit: Duration,
    started: Instant,
    /// In bytes of host memory.
    memory_limit: Option<u64>,
    /// Whether CUDA is told to load kernels only when they are used.
    lazy_loading: bool,
    /// Set if the host has memory to spare, as for children that only wait.
    standby: Option<&'a Standby>,
}

impl<'a> Supervisor<'a> {
    /// The time limit runs from now.
    pub fn new(
        journal: &'a Journal,
        gpu: Option<&'a Gpu>,
        sandbox: Sandbox<'a>,
        time_limit: Duration,
        memory_limit: Option<u64>,
    ) -> Self {
        Self {
            journal,
            gpu,
            sandbox,
            time_limit,
            started: Instant::now(),
            memory_limit,
            lazy_loading: false,
            standby: None,
        }
    }

    pub fn with_lazy_loading(self, lazy_loading: bool) -> Self {
        Self { lazy_loading, ..self }
    }

    pub fn with_standby(self, standby: Option<&'a Standby>) -> Self {
        Self { standby, ..self }
    }

    /// Starts a child that waits for `command`, if there is room. It only saves time, so whatever
    /// is wrong with it is left for the start that then takes its place.
    pub fn stand_by(
        &self,
        role: ChildRole,
        command: &'static str,
        launch: impl FnOnce() -> Result<Launch>,
    ) {
        if let Some(standby) = self.standby
            && let Ok(child) = launch().and_then(|launch| self.start(role, launch))
        {
            standby.add(command, child);
        }
    }

    /// The child that waits for `command`, if one does and it was started as one would be now.
    pub async fn take_ready(&self, command: &str) -> Option<ChildProcess> {
        let mut child = self.standby?.take(command).await?;
        if self.lazy_loading {
            child.kill().await;
            return None;
        }
        Some(child)
    }

    /// Runs a child on the job's GPU. `on_line` sees each line of its output.
    pub async fn run(
        &self,
        role: ChildRole,
        launch: Launch,
        events: Option<EventFile<Event>>,
        on_line: impl FnMut(&str) + Send,
    ) -> Result<Finished> {
        self.watch(role, self.start(role, launch)?, events, on_line).await
    }

    pub fn start(&self, role: ChildRole, mut launch: Launch) -> Result<ChildProcess> {
        // An empty list hides every GPU from a build that needs none.
        if let Some(pin) = self.gpu.map_or(Some(""), Gpu::pin) {
            launch.env("CUDA_VISIBLE_DEVICES", pin);
        }
        if self.lazy_loading {
            launch.env("CUDA_MODULE_LOADING", "LAZY");
        }
        // A build touches gigabytes once, and huge pages save most of its page faults. A verifier
        // gets none, since it runs a plan as production would.
        if role == ChildRole::Builder
            && self.standby.is_some()
            && std::env::var_os(TUNABLES).is_none()
        {
            launch.env(TUNABLES, "glibc.malloc.hugetlb=1");
        }
        launch.inherit_only(|variable| self.sandbox.passes_on(variable));
        launch.confine(&self.sandbox.words()).spawn(Stdio::piped())
    }

    /// Follows a child whose work has just begun, to its end.
    pub async fn watch(
        &self,
        role: ChildRole,
        mut child: ChildProcess,
        mut events: Option<EventFile<Event>>,
        mut on_line: impl FnMut(&str) + Send,
    ) -> Result<Finished> {
        let mut gauge = self.gpu.map(MemoryGauge::new);
        let mut reader = Reader::default();
        let mut output = Box::pin(maybe_done(each_line(child.output.take(), |line| {
            self.journal.line(line);
            reader.read(line);
            on_line(line);
        })));
        let mut output_has_ended = false;
        let mut peak = PeakMemory::default();
        let mut last_event = None;
        let end = loop {
            if let Some(limit) = self.limit_passed(peak) {
                break Err(limit);
            }
            tokio::select! {
                () = &mut output, if !output_has_ended => output_has_ended = true,
                () = tokio::time::sleep(Duration::from_secs(1)) => {}
                next = child.next() => match next {
                    Ok(usage) => {
                        self.journal.memory(Some(usage.memory));
                        peak.host = peak.host.max(Some(usage.memory));
                        if let Some(gauge) = &mut gauge {
                            let held = gauge.read(&usage.pids);
                            self.journal.device_memory(held);
                            peak.device = peak.device.max(held);
                        }
                    }
                    Err(exit) => break Ok(exit),
                },
            }
            if let Some(events) = &mut events {
                last_event = self.take_in(role, events.read()).or(last_event);
            }
        };
        child.kill().await;
        let _ = tokio::time::timeout(DRAIN_TIME, output).await;
        if let Some(events) = events {
            last_event = self.take_in(role, events.finish()).or(last_event);
        }
        self.journal.memory(None);
        self.sandbox.tidy();
        // A host that shuts down signals every process, and that is no fault of the job's.
        if let Ok(exit @ (Exit::Signal(SIGTERM) | Exit::Lost)) = &end {
            return Err(Problem::environment(format!("a child process {exit}"))
                .detail(Detail::ChildTerminated));
        }
        let device = self.gpu.map(|gpu| Device {
            memory: gpu.memory,
            free: free_memory(gpu),
            is_jetson: matches!(gpu.kind, Kind::Jetson { .. }),
        });
        let known = Circumstances { device, peak, ..Circumstances::default() };
        Ok(Finished { role, end, peak, log: reader, known, last_event })
    }

    /// Puts progress, and each bad event, in the journal. Returns the last result or failure.
    fn take_in(&self, role: ChildRole, events: Vec<Result<Event, BadEvent>>) -> Option<Event> {
        let mut last = None;
        for event in events {
            match event {
                Ok(Event::Phase { name }) => self.journal.phase(&name),
                // The script prints these too, so the log has them.
                Ok(Event::Error { .. }) => {}
                Ok(result) => last = Some(result),
                Err(bad) => self.journal.note(format_args!("the {role} sent {bad}")),
            }
        }
        last
    }

    fn limit_passed(&self, peak: PeakMemory) -> Option<Diagnosis> {
        if self.started.elapsed() >= self.time_limit {
            let summary = format!("the job was stopped after {}", time::span(self.time_limit));
            return Some(
                Diagnosis::new(Cause::Timeout, summary)
                    .hint("If it needs longer, raise --time-limit, on `build` and on the agent."),
            );
        }
        let limit = self.memory_limit.filter(|limit| peak.host > Some(*limit))?;
        let summary = format!(
            "the job was stopped at the agent's limit of {} of host memory",
            size::show(limit)
        );
        Some(
            Diagnosis::new(Cause::OutOfHostMemory, summary)
                .hint("Raise `memory_limit` in that agent's agent.toml."),
        )
    }
}
