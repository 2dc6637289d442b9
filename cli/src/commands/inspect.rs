//! `trtfarm inspect`.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use trtfarm_base::size;
use trtfarm_base::text::{join, listing};
use trtfarm_core::shape::Tensor;
use trtfarm_core::target::Capabilities;
use trtfarm_core::version::{Flavor, TensorRtVersion};
use trtfarm_core::{Code, Context as _, Result};
use trtfarm_host::toolchain::{Interface, Toolchain};

use crate::context::Context;
use crate::ui::report::or_dash;
use crate::ui::table;
use trtfarm_workflow::deliver::bundle::Bundle;
use trtfarm_workflow::source::plan::{Found, find_plan};
use trtfarm_workflow::source::{self, Graph, Location};

#[derive(Serialize)]
struct PlanReport {
    kind: &'static str,
    size: u64,
    flavor: Flavor,
    tensorrt: Option<TensorRtVersion>,
    /// What a plan from TensorRT 8.5 or older has instead, and the releases known to write it.
    serialization_version: Option<u32>,
    known_releases: Vec<String>,
    /// Where the plan itself begins.
    offset: u64,
    ultralytics: Option<Value>,
    /// Null if this host cannot tell.
    loads_here: Option<bool>,
    reason: String,
}

pub async fn run(context: &Context<'_>, file: &str) -> Result<()> {
    let location = Location::parse(file)?;
    let path = source::any_file(context, &location).await?;
    let step = format!("could not read {location}");
    let size = path.metadata().or_problem(Code::BadInput, &step)?.len();
    if Bundle::is_at(&path) {
        return describe_bundle(context, &Bundle::open(&path)?, size);
    }
    let Some(found) = find_plan(&path).or_problem(Code::BadInput, &step)? else {
        return describe_model(context, &Graph::at(location, path)?, size);
    };

    let (loads_here, reason) = verdict(context, &path, &found).await?;
    let Found { header, offset, ultralytics } = found;
    let mut lines = vec![format!("{} plan, {}", header.flavor.title(), size::show(size))];
    lines.push(format!("built by: {}", header.release()));
    if ultralytics.is_some() {
        lines.push(format!("header: {offset} bytes of Ultralytics metadata come first. Ultralytics reads that; for any other"));
        lines.push(format!("  program, cut it off with `tail -c +{}`", offset + 1));
    }
    lines.push(format!(
        "loads here: {}: {reason}\n",
        loads_here.map_or("unknown", |yes| if yes { "yes" } else { "no" })
    ));
    let report = PlanReport {
        kind: "plan",
        size,
        flavor: header.flavor,
        tensorrt: header.version,
        serialization_version: header.serialization,
        known_releases: Vec::from_iter(header.known_release().map(|release| join(release, "."))),
        offset,
        ultralytics,
        loads_here,
        reason,
    };
    context.ui.result(&report, || lines.join("\n"));
    Ok(())
}

/// Whether the plan proper loads here. A header does not name the GPU, so only trying can say yes.
async fn verdict(
    context: &Context<'_>,
    path: &Path,
    found: &Found,
) -> Result<(Option<bool>, String)> {
    let host = context.host().await?;
    let name = |tools: &Toolchain| format!("{} {}", tools.flavor.title(), tools.version);
    let same_flavor = || host.toolchains.iter().filter(|tools| tools.flavor == found.header.flavor);
    let candidates: Vec<&Toolchain> =
        same_flavor().filter(|tools| found.header.is_from(tools.flavor, tools.version)).collect();
    if candidates.is_empty() {
        let is_later = |tools: &&Toolchain| {
            tools.flavor == Flavor::Classic
                && found.header.version.is_some_and(|built| {
                    Capabilities::of_release(Flavor::Classic, built).reaches(tools.version)
                })
        };
        if !host.gpus.is_empty()
            && let Some(later) = same_flavor().find(is_later)
        {
            return Ok((
                None,
                format!("{} loads it only if it was built version-compatible", name(later)),
            ));
        }
        let has = if host.toolchains.is_empty() {
            "no TensorRT".to_owned()
        } else {
            join(host.toolchains.iter().map(name), " and ")
        };
        return Ok((
            Some(false),
            format!("it needs the TensorRT that built it, and this host has {has}"),
        ));
    }
    if host.gpus.is_empty() {
        return Ok((Some(false), "its TensorRT is here, and there is no GPU".into()));
    }
    let mut verdict =
        (None, "its TensorRT is here, without the Python bindings that could try it".to_owned());
    for tools in candidates.into_iter().filter(|tools| tools.interface == Interface::Python) {
        match tools.try_to_load(path, found.offset).await? {
            None => {
                return Ok((
                    Some(true),
                    format!("{} loaded it on {}", name(tools), host.gpus[0].name),
                ));
            }
            // Loading that would run whatever code the file holds.
            Some(why) if why.contains("HostCodeAllowed") => {
                return Ok((
                    None,
                    "it is version-compatible, so it holds host code, which is not run here".into(),
                ));
            }
            Some(why) => verdict = (Some(false), why),
        }
    }
    Ok(verdict)
}

fn describe_bundle(context: &Context<'_>, bundle: &Bundle, size: u64) -> Result<()> {
    let (_, tag) = bundle.contents();
    let mut plans = Vec::new();
    let mut rows = Vec::new();
    for (name, manifest, _) in bundle.plans().into_iter().filter(|(.., is_held)| *is_held) {
        let (target, plan) = (manifest.target, manifest.product.plan);
        rows.push([
            format!("{name}:{tag}"),
            target.to_string(),
            size::show(plan.size),
            plan.sha256.short(),
        ]);
        plans.push(json!({"name": name, "target": target, "plan": plan}));
    }
    context.ui.result(&json!({"kind": "bundle", "size": size, "tag": tag, "plans": plans}), || {
        let plans = table(["NAME", "TARGET", "SIZE", "SHA-256"], rows);
        format!(
            "bundle, {}. `trtfarm fetch --bundle` checks its signatures.\n{plans}",
            size::show(size)
        )
    });
    Ok(())
}

fn describe_model(context: &Context<'_>, Graph { model, .. }: &Graph, size: u64) -> Result<()> {
    let external: Vec<_> = model.external.keys().collect();
    let report = json!({
        "kind": "onnx",
        "size": size,
        "producer": model.producer,
        "opset": model.opset,
        "precision": model.precision(),
        "inputs": model.inputs,
        "inputs_without_shape": model.shapeless,
        "outputs": model.outputs,
        "operators": model.operators,
        "external_files": external,
    });
    let input = |input: &Tensor| match model.shapeless.contains(&input.name) {
        true => format!("{}: {}, which declares no shape", input.name, input.dtype),
        false => input.to_string(),
    };
    let mut lines = vec![
        format!(
            "ONNX model, {}, opset {}, {}",
            size::show(size),
            or_dash(model.opset),
            model.precision()
        ),
        listing("inputs:", model.inputs.iter().map(input)),
        listing("outputs:", &model.outputs),
    ];
    lines.extend((!external.is_empty()).then(|| listing("external weights:", &external)));
    lines.push(format!(
        "operators: {}\n",
        join(model.operators.iter().map(|(name, count)| format!("{name} ({count})")), ", ")
    ));
    context.ui.result(&report, || lines.join("\n"));
    Ok(())
}
