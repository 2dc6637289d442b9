//! From the finding that is the root cause to the words that the user reads.

use super::circumstances::{self, Circumstances};
use super::findings::{Finding, Findings};
use super::rules::{Hint, RULES, Role};
use super::tools::Tools;
use super::{Cause, Diagnosis, line, operators, remedies, verdict};
use trtfarm_base::size::{self, MIB};

/// A diagnosis, and how far it can be trusted.
pub struct Reading {
    pub diagnosis: Diagnosis,
    /// Whether a line shows the cause itself, and not only a failure that usually has it.
    pub is_proven: bool,
}

pub fn describe(findings: &Findings, root: &Finding, known: Option<&Circumstances>) -> Reading {
    let rule = circumstances::weigh(root, findings.limit, known);
    let tools = if known.is_some() { findings.tools.in_a_job() } else { findings.tools };
    let evidence = verdict::evidence(findings, root);
    let own_lines = Vec::from_iter(root.quotes.iter().map(|(_, line)| line.clone()));
    let mut remedy = remedies::find(rule.cause, tools, &own_lines);
    // A symptom says little by itself, so the lines round it may choose the remedy.
    if remedy.is_none() && root.role == Role::Symptom {
        remedy = remedies::find(rule.cause, tools, &evidence);
    }
    let (node, operator) = verdict::names(findings, root);

    let summary = remedy.as_ref().and_then(|remedy| remedy.summary).unwrap_or(&rule.summary);
    let hints = remedy.as_ref().map_or(&rule.hints, |remedy| &remedy.hints);
    let hints = spell_out(hints, tools, known);
    let signs = verdict::signs(&evidence);
    let mut diagnosis =
        Diagnosis { node, evidence, hints, signs, ..Diagnosis::new(rule.cause, summary) };

    if let Some(operator) = operator
        && rule.cause == Cause::UnsupportedOperator
    {
        let place = diagnosis.node.as_ref().map(|node| format!(", at node `{node}`"));
        let is_missing = ["missing-operator", "trying-plugin"].contains(&rule.name.as_str());
        diagnosis.summary = match is_missing {
            true => operators::summary(&operator),
            false => format!("{summary}: `{operator}`"),
        } + &place.unwrap_or_default();
        match (is_missing, &remedy) {
            (true, None) => diagnosis.hints = operators::hints(&operator, tools),
            // The name is from a plan, or from a model that is not ONNX.
            (true, Some(_)) => {
                let source = operators::plugin_source(&operator);
                diagnosis.hints = source.into_iter().chain(diagnosis.hints).collect();
            }
            // Only TensorRT-RTX builds with no GPU.
            (false, None) if known.is_some_and(|it| it.building && it.device.is_none()) => {
                diagnosis.hints = operators::lack_in_rtx(&operator).unwrap_or(diagnosis.hints);
            }
            (false, _) => {}
        }
        // Every log of a missing operator names it, and only some name the node.
        if diagnosis.node.is_none() || is_missing && known.is_none() {
            diagnosis.node = Some(operator);
        }
    }

    let mut lines = own_lines.iter().chain(&diagnosis.evidence);
    let own_words = if rule.quoted { lines.find_map(|line| line::own_words(line)) } else { None };
    if let Some(words) = verdict::reason(findings, root).or(own_words.as_deref()) {
        diagnosis.summary = format!("{} (\"{words}\")", diagnosis.summary);
    }

    add_workspace(&mut diagnosis, findings, root, known.is_some());
    diagnosis.hints.extend(known.and_then(|known| known.remark(rule.cause)));
    // A farm takes `environment` as the fault of a host, which a guess is not enough for.
    if known.is_some() && root.role == Role::Guess && rule.cause == Cause::Environment {
        diagnosis.cause = Cause::Unknown;
    }
    Reading { diagnosis, is_proven: root.role == Role::Proof }
}

/// The hints for a diagnosis that an agent recorded, and that the log's other lines do not show.
pub fn usual_hints(recorded: &Diagnosis) -> Vec<String> {
    let of_cause = || RULES.all.iter().filter(|rule| rule.cause == recorded.cause);
    let rule = of_cause().find(|rule| rule.summary == recorded.summary).or(of_cause().next());
    let tools = Tools::default().in_a_job();
    rule.map(|rule| spell_out(&rule.hints, tools, None)).unwrap_or_default()
}

/// What there is to say of `lines`, in a log that shows no failure.
pub fn remedy_for(cause: Cause, findings: &Findings, lines: &[String]) -> Vec<String> {
    let remedy = remedies::find(cause, findings.tools, lines);
    remedy.map(|remedy| spell_out(&remedy.hints, findings.tools, None)).unwrap_or_default()
}

fn add_workspace(diagnosis: &mut Diagnosis, findings: &Findings, root: &Finding, in_agent: bool) {
    if root.rule.cause == Cause::InsufficientWorkspace {
        let stated = findings.all().filter(|found| found.rule.cause == root.rule.cause);
        diagnosis.workspace_needed = root.size.or(stated.filter_map(|found| found.size).max());
    }
    if let Some(needed) = diagnosis.workspace_needed {
        let hint = format!(
            "That layer needs {}: allow at least --workspace {}MiB. A later one may need more.",
            size::show(needed),
            needed.div_ceil(MIB)
        );
        diagnosis.hints.insert(0, hint);
    }
    if diagnosis.cause == Cause::InsufficientWorkspace && !in_agent {
        let stated = |limit| format!("The log gives the limit as {}.", size::show(limit));
        diagnosis.hints.extend(findings.limit.map(stated));
    }
}

/// The hints that suit the host, in the terms of the program that wrote the log.
fn spell_out(hints: &[Hint], tools: Tools, known: Option<&Circumstances>) -> Vec<String> {
    let is_jetson = known.map(|known| known.device.is_some_and(|device| device.is_jetson));
    let text = |hint: &Hint| match hint {
        Hint::Where { jetson, .. } if is_jetson == Some(!jetson) => None,
        Hint::Always(text) | Hint::Where { text, .. } => Some(text.clone()),
        Hint::How { how } => Some(tools.how(how)),
    };
    hints.iter().filter_map(text).collect()
}
